"""pretrain on hosts that are made up: each test changes its own view of the system."""

import resource
import shutil
import sys
import unittest

from pretrain_case import BIN, PretrainCase, compare, finish, manifest_of

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


class MadeUpHosts(PretrainCase):
    def seeing(self, fake, real):
        """The start of a command to which `real` looks like `fake`."""
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        start = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", fake, real]
        if not shutil.which("unshare") or finish([*start, "true"], expect=None).returncode != 0:
            self.skipTest("cannot mount in a namespace")
        return start

    def with_dead_gpu(self):
        card = self.scratch / "pci/0000:3b:00.0"
        card.mkdir(parents=True)
        (card / "vendor").write_text("0x10de\n")
        (card / "class").write_text("0x030200\n")
        start = self.seeing(card.parent, "/sys/bus/pci/devices")
        return [*start, BIN / "pretrain", "--zoo", self.zoo, "--steps", 5, "--out", self.out]

    def test_the_cpu_stands_in_for_a_dead_gpu_only_when_asked(self):
        command = self.with_dead_gpu()
        done = finish(command, expect=2, env=NO_GPU)
        self.assertRegex(done.stderr, "PCI 0000:3b:00.0.*--device cpu")
        self.assertIn("Cause: wrong device", compare(self.out, expect=1))

        finish([*command, "--device", "cpu"], env=NO_GPU)
        run = manifest_of(self.out)
        self.assertEqual((run["machine"]["unusable_gpu"], run["device_requested"]), ("", "cpu"))

    def test_asking_for_a_dead_gpu_is_an_error_that_compare_sees(self):
        done = finish([*self.with_dead_gpu(), "--device", "cuda"], expect=2, env=NO_GPU)
        self.assertIn("PCI 0000:3b:00.0", done.stderr)
        run = manifest_of(self.out)
        self.assertEqual((run["complete"], run["stop"]["cause"]), (False, "unusable_gpu"))
        compare(self.out, expect=1)

    def test_a_model_past_the_free_memory_is_refused_and_the_others_train(self):
        meminfo = self.scratch / "meminfo"
        meminfo.write_text("MemTotal: 8000000 kB\nMemFree: 300000 kB\nMemAvailable: 300000 kB\n")
        self.write_zoo("abc")
        self.resize_model(1, mixer="gru", width=32, depth=16, lattice=[32, 32])
        for path in ("fused", "reference"):
            with self.subTest(path):
                flags = ("--device", "cpu", "--kernels", path, "--steps", 2, "--batch", 64)
                command = [
                    *self.seeing(meminfo, "/proc/meminfo"),
                    *self.tiny(*flags, "--threads", 1),
                ]
                self.assertRegex(
                    finish(command, expect=1).stdout,
                    r"\na  loss .*\nb  FAILED: .*0\.27 GiB that the host has free\nc  loss ",
                )


class Causes(PretrainCase):
    @unittest.skipUnless(sys.platform == "linux", "needs a limit on memory that covers stacks")
    def test_threads_that_do_not_fit_in_memory_are_named(self):
        def limit_memory():
            resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))
            resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

        flags = ("--device", "cpu", "--threads", 1024)
        message = self.pretrain(*flags, expect=2, preexec_fn=limit_memory).stderr
        self.assertRegex(message, "cannot start 1024 threads: .*limit on memory.*lower --threads")

    def test_a_dangling_link_in_out_is_named(self):
        self.out.symlink_to("unmounted/results")
        for out in (self.out, self.out / "today"):
            message = self.pretrain(out=out, expect=2).stderr
            self.assertIn("is a link to unmounted/results, which does not exist", message)
