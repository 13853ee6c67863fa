"""pretrain among what other programs and libraries have set up."""

import os
import shutil
import sys
import unittest

from pretrain_case import BIN, PretrainCase, finish, manifest_of

linux_only = unittest.skipUnless(sys.platform == "linux", "needs Linux's affinity and LD_PRELOAD")


def preload(name):
    return {"LD_PRELOAD": f"libpreload_{name}.so", "LD_LIBRARY_PATH": str(BIN / "tests")}


@linux_only
class OpenMpBinding(PretrainCase):
    def threads(self, rank="", **variables):
        self.pretrain("--no-verify", "--steps", 1, env=variables)
        return manifest_of(self.out / rank)["machine"]["threads"]

    def test_it_takes_no_cores_from_a_run(self):
        cores = sorted(os.sched_getaffinity(0))
        unbound = self.threads()
        if unbound == 1:
            self.skipTest("needs two cores")
        self.assertEqual(self.threads(OMP_PROC_BIND="true"), unbound)
        self.assertEqual(self.threads(OMP_PLACES="threads"), unbound)
        self.assertEqual(self.threads(OMP_PLACES=f"{{{cores[-1]}}}"), 1)
        mpirun = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"}
        self.assertEqual(self.threads("rank-0", OMP_PROC_BIND="spread", **mpirun), unbound)

    @unittest.skipUnless(shutil.which("torchrun"), "needs torchrun")
    def test_under_torchrun_it_is_named(self):
        torchrun = ["torchrun", "--standalone", "--no-python"]
        finish([*torchrun, *self.tiny("--steps", 1)], env={"OMP_PROC_BIND": "true"})
        warnings = manifest_of(self.out / "rank-0")["warnings"]
        self.assertRegex("\n".join(warnings), "OMP_PROC_BIND .*torchrun")


@linux_only
class FloatMode(PretrainCase):
    def test_a_changed_rounding_mode_is_recorded_and_blamed(self):
        changed = self.scratch / "changed"
        self.pretrain()
        done = self.pretrain(out=changed, env=preload("rounding"), expect=None)
        self.assertEqual(manifest_of(self.out)["machine"]["float_mode"], "nearest")
        self.assertEqual(manifest_of(changed)["machine"]["float_mode"], "toward zero")
        cause = r"rounding\s+mode\s+from\s+.nearest.\s+to\s+.toward\s+zero."
        self.assertRegex(done.stdout + done.stderr, cause)
        verdict = finish([BIN / "compare", self.out, changed], expect=None)
        self.assertNotEqual(verdict.returncode, 0)
        self.assertRegex(verdict.stdout, cause)
        self.assertNotIn("--init", verdict.stdout)


@linux_only
class UselessMps(PretrainCase):
    def run_on(self, *flags, **options):
        no_gpu = {"CUDA_VISIBLE_DEVICES": "", "ZE_AFFINITY_MASK": "99"}
        command = [BIN / "pretrain", "--out", self.out, "--zoo", self.zoo, "--steps", 1, *flags]
        return finish(command, env=preload("useless_mps") | no_gpu, **options).stderr

    def test_the_cpu_does_not_stand_in_unasked(self):
        self.assertRegex(self.run_on(expect=2), "MPS is reported but cannot be used.*--device cpu")
        self.assertEqual(manifest_of(self.out)["stop"]["cause"], "unusable_gpu")

    def test_a_named_device_is_never_replaced(self):
        self.assertIn("the device mps cannot be used", self.run_on("--device", "mps", expect=2))
        manifest = manifest_of(self.out)
        self.assertEqual((manifest["stop"]["cause"], manifest["models"]), ("unusable_gpu", []))
        self.run_on("--device", "cpu")
        self.assertEqual(manifest_of(self.out)["earlier_failures"], [])
