"""What ./run chooses on machines other than this one. Nothing is downloaded."""

import shutil
import subprocess
import sys
import unittest

from machine import ROOT, MachineCase

linux_only = unittest.skipUnless(sys.platform == "linux", "the made-up machine runs Linux")


@linux_only
class Pythons(MachineCase):
    def test_another_python_serves_when_python3_has_no_wheel(self):
        self.install_python("python3", "3.15")
        self.install("python3.14", "exit 127")  # as a shim of pyenv's does
        self.install_python("python3.12", "3.12")
        self.assertIn("torch=" + str(self.home / ".deps/pypi"), self.pretrain())
        self.assertRegex(self.downloads(), r"^python3\.12 .*torch==")

    def test_the_versions_that_work_are_named(self):
        for version in ("3.9", "3.15"):
            self.install_python("python3", version)
            said = self.pretrain(expect=2)
            self.assertRegex(said, rf"needs Python 3\.10 to 3\.14.*python3 is Python {version}")
        self.assertEqual(self.downloads(), "")

    def test_conda_supplies_one_where_there_is_none(self):
        self.install_conda()
        self.assertIn("torch=" + str(self.home / ".deps/pypi"), self.pretrain())
        self.assertRegex(self.downloads(), r"^micromamba .*python=.*\npython3\.12 .*torch==")


@linux_only
class Refusals(MachineCase):
    def torch(self, minor):
        folder = self.home / f"torch-{minor}"
        subprocess.run([self.bin / "make-torch", folder, "13", "75", str(minor)], check=True)
        return {"LOCKSTEP_LIBTORCH": str(folder)}

    def test_a_version_that_is_not_known_to_work_is_refused_before_anything_is_built(self):
        for minor in (9, 99):
            said = " ".join(self.pretrain(expect=2, **self.torch(minor)).split())
            self.assertRegex(said, rf"is LibTorch 2\.{minor}\.0\..* known to work with 2\.10, ")
        for minor in (10, 16):
            self.assertIn(f"torch-{minor} ", self.pretrain(**self.torch(minor)))
        self.pretrain(LOCKSTEP_CMAKE_ARGS="-DLOCKSTEP_ANY_TORCH=ON", **self.torch(99))

    def test_a_missing_header_is_named(self):
        (self.home / "src/audit").mkdir(parents=True)
        (self.home / "src/audit/a.cpp").write_text("#include <ATen/Moved.h>\n")
        said = " ".join(self.pretrain(expect=2, **self.torch(11)).split())
        self.assertIn("has no ATen/Moved.h", said)


@linux_only
class Gpus(MachineCase):
    CUDA_12 = r"torch=\S*pypi-cuda12\S* nvcc=\S*nvcc-12/bin/nvcc "

    def setUp(self):
        super().setUp()
        self.install_conda()
        self.install_python("python3", "3.12")

    def test_an_older_driver_gets_its_own_libtorch_and_nvcc_which_are_then_kept(self):
        self.pretrain()
        self.plug_in("9.0", driver="550.54")
        self.assertRegex(self.pretrain(), "(?s)needs CUDA 13.*" + self.CUDA_12)
        self.assertNotIn("run:", self.pretrain())
        self.unplug()
        self.assertRegex(self.pretrain(), "^" + self.CUDA_12)

    def test_a_gpu_node_without_a_network_is_served_from_the_login_node(self):
        offline = self.home / "offline"
        self.pretrain()
        self.plug_in("8.0", driver="550.54")
        offline.touch()
        self.assertIn("LOCKSTEP_FOR_GPU", self.pretrain(expect=2))

        self.unplug()
        offline.unlink()
        self.assertIn("such as 580,9.0", self.pretrain(expect=2, LOCKSTEP_FOR_GPU="A100"))
        self.pretrain(LOCKSTEP_FOR_GPU="550,8.0")
        self.plug_in("8.0", driver="550.54")
        offline.touch()
        self.assertRegex(self.pretrain(), self.CUDA_12)

    def test_the_users_libtorch_stays_and_every_run_says_that_it_misfits(self):
        subprocess.run([self.bin / "make-torch", self.home / "mine", "12", "70"], check=True)
        self.pretrain(LOCKSTEP_LIBTORCH=str(self.home / "mine"))
        self.plug_in("6.1")
        for _ in range(2):
            self.assertRegex(
                self.pretrain(), r"capability 7\.0, and the GPU has 6\.1.*\ntorch=\S*/mine "
            )

    def test_pascal_gets_no_wheel_that_cannot_run_on_it(self):
        self.plug_in("6.0")
        self.assertRegex(self.pretrain(expect=2), r"older than Volta.*CUDA 12\.6")
        self.assertEqual(self.downloads(), "")

    @unittest.skipUnless(shutil.which("nvcc"), "needs nvcc")
    def test_each_new_gpu_is_compiled_for_and_there_is_always_ptx(self):
        with_cuda = {"CUDACXX": shutil.which("nvcc")}
        self.plug_in("9.0")
        first = self.pretrain(LOCKSTEP_CMAKE_ARGS="-DLOCKSTEP_WITH_CUDA=ON", **with_cuda)
        self.assertIn("for=90-real;75-virtual.", first)
        self.plug_in("8.0")
        self.assertIn("for=90-real;80-real;75-virtual.", self.pretrain(**with_cuda))
        self.unplug()
        elsewhere = self.pretrain(LOCKSTEP_FOR_GPU="580.65,8.6", **with_cuda)
        self.assertIn("for=90-real;80-real;86-real;75-virtual.", elsewhere)
        named = self.pretrain(LOCKSTEP_CMAKE_ARGS="-DCMAKE_CUDA_ARCHITECTURES=89-real", **with_cuda)
        self.assertIn("for=89-real;89-virtual.", named)


@linux_only
class Jobs(MachineCase):
    V1 = (
        "30 2 0:3 /docker/a /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "31 2 0:4 /docker/a /cg/memory rw shared:9 - cgroup cgroup rw,memory\n"
    )
    V2 = "30 2 0:3 / /cg rw shared:9 - cgroup2 cgroup2 rw\n"

    def jobs(self, mounts, groups, files):
        """On a host with 64 cores and 100 GiB to spare."""
        self.install("nproc", "echo 64")
        system = self.home / "system"
        shutil.rmtree(system, ignore_errors=True)
        files = {f"cg/{name}": text for name, text in files.items()} | {
            "proc/meminfo": f"MemAvailable: {100 << 20} kB",
            "proc/self/mountinfo": mounts.rstrip(),
            "proc/self/cgroup": groups,
        }
        for name, text in files.items():
            (system / name).parent.mkdir(parents=True, exist_ok=True)
            (system / name).write_text(f"{text}\n")
        script = 'set -euo pipefail; source "$0"; build_jobs "$1"'
        command = ["bash", "-c", script, ROOT / "cmake/setup/jobs.sh", system]
        return int(subprocess.check_output(command, env={"PATH": str(self.bin)}))

    def test_the_tightest_limit_above_a_nested_group_counts(self):
        free = {"a/b/memory.max": "max", "a/b/cpu.max": "max 100000", "c/memory.max": 1}
        for limit, jobs in (
            ({}, 64),
            ({"a/memory.max": 6 << 30, "memory.max": 9 << 30}, 6),
            ({"a/memory.max": 1 << 29}, 1),
            ({"a/cpu.max": "250000 100000"}, 3),
        ):
            self.assertEqual(self.jobs(self.V2, "0::/a/b", free | limit), jobs, limit)

    def test_version_1_in_a_container(self):
        groups = "4:memory:/docker/a/b\n3:cpuset:/other\n2:cpu,cpuacct:/docker/a\n0::/"
        free = {
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        }
        for limit, jobs in (
            ({}, 64),
            ({"memory/b/memory.limit_in_bytes": 4 << 30}, 4),
            ({"cpu,cpuacct/cpu.cfs_quota_us": 500000}, 5),
        ):
            self.assertEqual(self.jobs(self.V1, groups, free | limit), jobs, limit)


if __name__ == "__main__":
    unittest.main()
