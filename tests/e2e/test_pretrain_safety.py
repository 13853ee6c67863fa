"""No result is lost or misread, whatever happens to the process or the disk."""

import ctypes
import json
import os
import random
import resource
import shutil
import signal
import sys
import time
import unittest

from pretrain_case import (
    DEVICE,
    PretrainCase,
    compare,
    files_below,
    finish,
    has_models,
    hashes_of,
    manifest_of,
    wait_until,
)

ENDLESS = ("--duration", "1d")


def obey_permissions():
    """Takes from root its right to write anywhere."""
    drop_from_bounding_set, override_permissions = 24, 1
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(
        drop_from_bounding_set, *map(ctypes.c_ulong, (override_permissions, 0, 0, 0))
    ):
        raise OSError("cannot drop the capability")


class EarlierRuns(PretrainCase):
    def test_an_earlier_run_moves_aside_and_other_files_stay(self):
        self.pretrain()
        earlier = files_below(self.out)
        (self.out / "a/notes.txt").write_text("mine")
        done = self.pretrain("--only", "b", "--seed", 1)
        self.assertIn(f"moved the earlier results to {self.out}/.previous/1", done.stderr)
        self.assertEqual(files_below(self.out / ".previous/1"), earlier)
        self.assertEqual(files_below(self.out / "a"), {"notes.txt": b"mine"})
        self.assertEqual(manifest_of(self.out)["requested"], ["b"])

    def test_keep_deletes_the_oldest_runs(self):
        for seed in range(4):
            self.pretrain("--only", "a", "--no-verify", "--seed", seed, "--keep", 2)
        kept = {run.name: manifest_of(run)["seed"] for run in (self.out / ".previous").iterdir()}
        self.assertEqual(kept, {"2": 1, "3": 2})

    def test_resume_keeps_finished_models_and_refuses_changed_settings(self):
        self.pretrain()
        first, before = manifest_of(self.out), files_below(self.out)
        message = self.pretrain("--resume", "--batch", 2, expect=2).stderr
        self.assertIn("--batch was 4 and is now 2", message)
        self.assertEqual(files_below(self.out), before)

        (self.out / "a/weights.pt").write_bytes(before["a/weights.pt"][:100])
        self.assertIn("kept 1 finished model", self.pretrain("--resume").stderr)
        self.assertEqual(manifest_of(self.out)["models"][1], first["models"][1])
        self.assertEqual(manifest_of(self.out)["run_id"], first["run_id"])
        self.assertEqual((self.out / "a/weights.pt").read_bytes(), before["a/weights.pt"])

    def test_a_second_writer_is_refused(self):
        first = self.start(self.tiny(*ENDLESS))
        wait_until(lambda: has_models(self.out, 2), first)
        self.assertIn("another run is writing", self.pretrain(expect=2).stderr)
        self.assertIsNone(first.poll())
        self.assertFalse((self.out / ".previous").exists())


class Signals(PretrainCase):
    def test_a_signal_during_training_leaves_an_unfinished_manifest(self):
        self.write_zoo("ab", width=64, lattice=[16, 16])
        for number in (signal.SIGINT, signal.SIGTERM):
            with self.subTest(number):
                out = self.scratch / number.name
                process = self.start(self.tiny("--steps", 1_000_000, out=out))
                wait_until(lambda out=out: has_models(out, 0), process)
                time.sleep(0.3)
                process.send_signal(number)
                shown, _ = process.communicate()
                self.assertEqual(process.returncode, -number)
                self.assertIn("INTERRUPTED after 0 of 2 models", shown)
                run = manifest_of(out)
                self.assertEqual((run["complete"], run["models"]), (False, []))
                self.assertEqual(os.listdir(out), ["manifest.json"])

    def test_an_interrupted_burn_in_does_not_pass(self):
        process = self.start(self.tiny(*ENDLESS))
        wait_until(lambda: has_models(self.out, 2), process)
        process.terminate()
        self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertIn("unfinished", compare(self.out, expect=1))

    def test_sigkill_at_random_moments_leaves_whole_files_and_resume_finishes(self):
        names = "abcdefgh"
        self.write_zoo(names)
        self.pretrain(out=self.scratch / "undisturbed")
        expected = hashes_of(self.scratch / "undisturbed")
        moments = random.Random(4)
        for attempt in range(8):
            # Odd attempts start again, so that kills also land while a run is being moved.
            process = self.start(self.tiny(*([] if attempt % 2 else ["--resume"])))
            lock = self.out / ".lockstep-lock"
            wait_until(lambda: lock.exists() or process.poll() == 0, process)  # noqa: B023
            time.sleep(moments.random() ** 3)
            process.kill()
            process.wait()
            lock.unlink(missing_ok=True)
            for file in self.out.glob("**/m*.json"):
                json.loads(file.read_text())
            if (self.out / "manifest.json").exists():
                if manifest_of(self.out)["complete"]:
                    self.assertEqual(hashes_of(self.out), expected)
                self.assertLessEqual(hashes_of(self.out).items(), expected.items())
                for name in hashes_of(self.out):
                    self.assertEqual(
                        (self.out / name / "weights.pt").read_bytes(),
                        (self.scratch / "undisturbed" / name / "weights.pt").read_bytes(),
                    )
        self.pretrain("--resume")
        self.assertEqual(list(hashes_of(self.out).items()), list(expected.items()))
        self.assertIn("identical", compare(self.out, self.scratch / "undisturbed"))
        self.assertEqual(list(self.out.rglob("*.lockstep-partial")), [])


class Disks(PretrainCase):
    def test_a_write_that_finds_no_room_loses_nothing(self):
        self.resize_model(1, width=256)

        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

        message = self.pretrain(expect=2, preexec_fn=limit_files).stderr
        self.assertRegex(message, r"cannot write .*/b/weights\.pt")
        self.assertCountEqual(
            files_below(self.out), ["manifest.json", "a/metrics.json", "a/weights.pt"]
        )
        self.assertFalse(manifest_of(self.out)["complete"])
        self.assertIn("kept 1 finished model", self.pretrain("--resume").stderr)

    def test_a_disk_that_fills_keeps_the_finished_models(self):
        disk = self.scratch / "disk"
        disk.mkdir()
        # The small disk exists only in this shell's own namespace, so the results are copied out.
        script = """mount -t tmpfs -o size=500k tmpfs "$1" || exit
                    disk=$1 copy=$2 && shift 2 && "$@"
                    status=$? && cp -r "$disk" "$copy" && exit $status"""
        on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", disk]
        trial = [*on_small_disk, self.scratch / "trial", "true"]
        if not shutil.which("unshare") or finish(trial, expect=None).returncode != 0:
            self.skipTest("cannot mount a small disk")
        self.resize_model(1, width=256)
        message = finish([*on_small_disk, self.out, *self.tiny(out=disk)], expect=2).stderr
        self.assertRegex(message, r"cannot write .*/b/weights\.pt: No space left")
        self.assertCountEqual(
            files_below(self.out), ["manifest.json", "a/metrics.json", "a/weights.pt"]
        )
        self.assertIn("unfinished", compare(self.out, expect=1))

    @unittest.skipUnless(sys.platform == "linux", "drops a capability of Linux")
    def test_read_only_directories_are_refused(self):
        self.pretrain()
        before = files_below(self.out)
        self.out.chmod(0o555)
        self.addCleanup(self.out.chmod, 0o755)
        refused = {"expect": 2, "preexec_fn": obey_permissions}
        self.assertRegex(self.pretrain(**refused).stderr, "cannot write in .*Permission denied")
        other = self.scratch / "other"
        message = self.pretrain("--init", self.out / "init", out=other, **refused).stderr
        self.assertRegex(message, "--init: .* cannot be written: Permission denied")
        self.assertEqual((files_below(self.out), other.exists()), (before, False))


@unittest.skipUnless(sys.platform == "linux", "needs a limit on memory that binds")
class Memory(PretrainCase):
    def test_a_model_that_does_not_fit_fails_alone(self):
        self.write_zoo("abc")
        # Each of its layers keeps several activations of 600 MB.
        self.resize_model(1, mixer="gru", width=32, depth=64, lattice=[32, 32])

        def limit_memory():
            resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

        options = {"preexec_fn": limit_memory} if DEVICE == "cpu" else {}
        for path in ("fused", "reference"):
            with self.subTest(path):
                flags = ("--kernels", path, "--steps", 2, "--batch", 768, "--threads", 2)
                shown = self.pretrain(*flags, expect=1, **options).stdout
                self.assertRegex(shown, r"\na  loss .*\nb  FAILED: .*memory.*\nc  loss .* ok: ")
