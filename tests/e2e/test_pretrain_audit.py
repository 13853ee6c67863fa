"""The operator audit of pretrain, with faults planted in LibTorch from outside."""

import sys
import unittest

from pretrain_case import BIN, DEVICE, PretrainCase, compare, finish, manifest_of, needs_module

FAULT_LIBRARY = BIN / "tests" / "libpreload_known_fault.so"
# Runs a script as it is, in a PyTorch that has the fault.
WITH_FAULT = (
    "import ctypes, runpy, sys, torch; ctypes.CDLL(sys.argv[1]); del sys.argv[:2];"
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


class AuditTest(PretrainCase):
    def audit(self):
        return manifest_of(self.out)["models"][0]["audit"]

    def pretrain_with(self, fault, *flags):
        preload = {"LD_PRELOAD": FAULT_LIBRARY.name, "LD_LIBRARY_PATH": str(FAULT_LIBRARY.parent)}
        return self.pretrain(
            *flags, "--threads", 1, env=preload | {"LOCKSTEP_FAULT": fault}, expect=1
        )

    def test_a_default_run_audits_the_first_step_and_a_late_one(self):
        self.pretrain()
        audit = self.audit()
        self.assertEqual((audit["passed"], audit["steps"], audit["findings"]), (True, [0, 20], []))
        names = {operator["name"] for operator in audit["operators"]}
        self.assertLessEqual(
            {"aten::convolution_backward", "aten::_fused_adamw_.tensor_lr", "aten::addcmul_"}, names
        )
        for operator in audit["operators"]:
            self.assertEqual(operator["judged"], operator["calls"], operator)
            self.assertLessEqual(operator["worst_share"], 1, operator)
        self.assertFalse((self.out / "a" / "audit").exists())

    def test_audit_steps_takes_the_first_steps(self):
        self.pretrain("--audit-steps", 3)
        self.assertEqual(self.audit()["steps"], [0, 1, 2, 20])
        self.pretrain("--audit-steps", 99, "--steps", 2)
        self.assertEqual(self.audit()["steps"], [0, 1, 2])
        self.assertIn("--audit-steps", self.pretrain("--audit-steps", 0, expect=2).stderr)
        self.assertIn(
            "--no-verify", self.pretrain("--audit-steps", 2, "--no-verify", expect=2).stderr
        )

    @unittest.skipUnless(sys.platform == "linux", "needs LD_PRELOAD")
    @needs_module("torch")
    def test_a_wrong_operator_fails_the_run_and_its_script_shows_it(self):
        self.write_zoo("a", width=32, lattice=[8])
        for fault, operator, flags in [
            ("ProductsTruncate", "addmm", ["--precision", "bf16"]),
            ("CastsTruncate", "_to_copy", ["--precision", "bf16"]),
            ("StepCountSticks", "_fused_adamw_.tensor_lr", ["--kernels", "reference"]),
            ("UpdateLostOnStridedTensor", "addcmul_", []),
            ("FactorMissingInBackward", "gelu_backward", []),
        ]:
            with self.subTest(fault):
                self.out = self.scratch / fault
                done = self.pretrain_with(fault, *flags)
                self.assertIn(f"aten::{operator} is wrong", done.stdout + done.stderr)
                self.assertFalse(self.audit()["passed"])
                compare(self.out, expect=1)

                script = self.out / "a" / "audit" / operator / "reproduce.py"
                faulty = finish(
                    [sys.executable, "-c", WITH_FAULT, FAULT_LIBRARY, script, DEVICE],
                    env={"LOCKSTEP_FAULT": fault},
                    expect=1,
                )
                self.assertIn("times what rounding explains", faulty.stdout)
                finish([sys.executable, script, DEVICE])
