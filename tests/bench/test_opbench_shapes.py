"""opbench's shaped cases and precisions. Nothing here depends on how long anything takes."""

import json
import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from test_opbench import DEVICE, OPBENCH, opbench

QUICK = ("--threads", "1", "--warmup", "0", "--iter", "1")
SHAPED = (
    *("matmul", "causal_attention", "decode_attention", "plain_layer_norm", "plain_rms_norm"),
    *("softmax", "cross_entropy"),
)
BYTES = {"fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1}
MODES = ("fwd", "bwd", "fwd_bwd")
SHAPE = (
    "m=24,n=32,k=48,batch=2,heads=4,kv_heads=2,length=64,head_width=64,rows=12,width=40,classes=50"
)


def sweep(*flags, expect=0, **options):
    """The table, and the rows by their case, precision and mode."""
    with tempfile.TemporaryDirectory() as folder:
        done = opbench(*QUICK, *flags, "--json", Path(folder, "rows.json"), **options)
        if done.returncode != expect:
            raise AssertionError(done.stdout + done.stderr)
        rows = json.loads(Path(folder, "rows.json").read_text())["rows"]
    return done.stdout, {(row["op"], row["precision"], row["mode"]): row for row in rows}


class EveryPrecision(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.table, cls.rows = sweep(
            *("--op", ",".join(["linear", *SHAPED]), "--precision", ",".join(BYTES)),
            *("--mode", ",".join(MODES), "--shape", SHAPE),
        )
        products = {name: cls.rows["matmul", name, "fwd"] for name in BYTES}
        cls.had = {name for name, row in products.items() if row["reference_status"] == "ok"}

    def test_a_precision_is_missing_only_where_the_device_lacks_it(self):
        self.assertLessEqual({"fp32", "fp16"}, self.had)
        if DEVICE == "cpu":
            self.assertEqual(self.had, {"fp32", "fp16", "bf16"})
            self.assertRegex(self.table, r"tf32 +fwd +unsupported: a CPU has no tf32")
            self.assertRegex(self.table, r"fp8 +fwd +unsupported: a CPU only imitates fp8")
        if re.search(r"NVIDIA G?[HB][12]00", self.table):
            self.assertEqual(self.had, set(BYTES))

    def test_each_row_passes_its_check_or_says_why_it_did_not_run(self):
        self.assertEqual(len(self.rows), (1 + len(SHAPED)) * len(BYTES) * len(MODES))
        for (op, precision, mode), row in self.rows.items():
            with self.subTest(op=op, precision=precision, mode=mode):
                if precision == "fp8" and op != "matmul":
                    self.assert_not_run(row, "only matmul runs in fp8")
                elif mode != "fwd" and (precision == "fp8" or op == "decode_attention"):
                    self.assert_not_run(row, "has no backward pass")
                elif precision not in self.had:
                    self.assert_not_run(row, precision)
                else:
                    self.assertEqual((row["reference_status"], row["reference_samples"]), ("ok", 1))
                    self.assertLessEqual(row["reference_error_over_budget"], 1)
                    self.assertEqual(row["reference_graph"], DEVICE.startswith("cuda"))

    def assert_not_run(self, row, reason):
        self.assertEqual((row["reference_status"], row["reference_seconds"]), ("unsupported", None))
        self.assertIn(reason, row["problem"])

    def test_libtorch_is_rated_where_we_have_no_kernel(self):
        ours = {("linear", "fp32")}
        if "bf16" in self.had:
            ours |= {("linear", "bf16"), ("causal_attention", "bf16")}
        for (op, precision, _), row in self.rows.items():
            status = "ok" if (op, precision) in ours else "unsupported"
            self.assertEqual((row["status"], row["fused_status"]), (status, status))
        row = self.rows["matmul", "fp16", "fwd"]
        self.assertRegex(row["problem"], "^fused: we have no kernel")
        rate = row["flops"] / row["reference_seconds"] / 1e9
        self.assertAlmostEqual(row["reference_gflop_per_second"], rate)
        self.assertIn("matmul at m=24,n=32,k=48\nfused is unsupported: ", self.table)
        self.assertRegex(self.table, r"\nfp16 +fwd +- +- +[\d.]+ +\S+ +-( +[\d.]+){3}\n")
        self.assertLessEqual(max(map(len, self.table.splitlines())), 100)

    def test_flops_and_bytes_follow_from_the_shape(self):
        query, key, x = 2 * 4 * 64 * 64, 2 * 2 * 64 * 64, 12 * 40
        for op, flops, operands, output in [
            ("matmul", 2 * 24 * 32 * 48, (24 + 32) * 48, 24 * 32),
            ("causal_attention", 4 * query * 64 / 2, query + 2 * key, query),
            ("decode_attention", 4 * query, query / 64 + 2 * key, query / 64),
            ("plain_layer_norm", None, x + 2 * 40, x),
            ("plain_rms_norm", None, x + 40, x),
            ("softmax", None, x, x),
            ("cross_entropy", None, 12 * 50, 12),
        ]:
            targets = 8 * 12 if op == "cross_entropy" else 0
            for precision in self.had - {"fp8"}:
                with self.subTest(op=op, precision=precision):
                    size = BYTES[precision]
                    forward, backward, both = (self.rows[op, precision, mode] for mode in MODES)
                    self.assertEqual(forward["flops"], flops)
                    self.assertEqual(forward["bytes"], size * (operands + output) + targets)
                    if op != "decode_attention":
                        self.assertEqual(both["flops"], flops and 3 * flops)
                        self.assertEqual(backward["bytes"], forward["bytes"] + size * operands)
        if "fp8" in self.had:  # with a scale in fp32 and a result in bf16
            self.assertEqual(self.rows["matmul", "fp8", "fwd"]["bytes"], 56 * 48 + 4 + 2 * 24 * 32)

    def test_a_product_is_timed_without_casts(self):
        for precision in self.had:
            called = self.rows["matmul", precision, "fwd"]["reference_operators"]
            self.assertEqual(called, "aten::_scaled_mm" if precision == "fp8" else "aten::mm")

    def test_a_lattice_case_narrows_under_its_own_budget(self):
        """fp32's own errors are under a ten-thousandth of fp16's budget."""
        row = self.rows["linear", "fp16", "fwd"]
        self.assertGreater(row["reference_error_over_budget"], 1e-3)
        self.assertEqual(row["problem"], "fused: our kernels are fp32 and bf16 only")

    def test_our_own_kernels_narrow_to_bf16(self):
        if "bf16" not in self.had:
            self.skipTest("the device has no bf16")
        for op in ("linear", "causal_attention"):
            row = self.rows[op, "bf16", "fwd_bwd"]
            self.assertTrue(1e-3 < row["fused_error_over_budget"] <= 1, row)
        self.assertRegex(self.table, r"causal_attention at \S+\nprecision .*\nbf16 +fwd +\d")
        self.assertRegex(self.table, r"operators at \S+ in bf16\nop +mode")


@unittest.skipUnless(sys.platform == "linux", "needs LD_PRELOAD")
class Faults(unittest.TestCase):
    def sweep_with(self, fault, *flags):
        folders = [str(OPBENCH.parent / "tests"), os.environ.get("LD_LIBRARY_PATH")]
        env = os.environ | {
            "LD_PRELOAD": "libpreload_machine_fault.so",
            "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
            "LOCKSTEP_FAULT": fault,
        }
        return sweep(*flags, env=env, expect=1)[1]

    def assert_failed(self, row, reason):
        self.assertEqual((row["status"], row["reference_seconds"]), ("failed", None))
        self.assertIn(reason, row["problem"])

    def test_a_wrong_operator_fails_its_row_alone(self):
        flags = ("--op", "matmul", "--precision", "bf16,fp32", "--shape", "m=24,n=32,k=48")
        rows = self.sweep_with("OneOutputAlways", *flags)
        self.assert_failed(rows["matmul", "bf16", "fwd_bwd"], "aten::mm is wrong")
        self.assertEqual(rows["matmul", "fp32", "fwd_bwd"]["reference_status"], "ok")

    def test_a_nan_fails_before_the_timing_and_during_it(self):
        flags = ("--op", "softmax,cross_entropy", "--shape", "rows=12,width=40,classes=50")
        rows = self.sweep_with("NansInSoftmaxes", *flags)
        self.assert_failed(rows["softmax", "fp32", "fwd_bwd"], "aten::_softmax is wrong")
        self.assert_failed(rows["cross_entropy", "fp32", "fwd_bwd"], "timed")


class Shapes(unittest.TestCase):
    """Flags mean the same on any device, and a CPU starts soonest."""

    def test_each_shape_goes_to_the_cases_that_it_names(self):
        flags = ("--op", "matmul,decode_attention", "--shape", "m=1,k=3", "--shape", "n=5")
        done = opbench(*QUICK, *flags, "--json", "-", device="cpu")
        rows = json.loads(done.stdout)["rows"]
        self.assertEqual(
            [(row["size"], row["mode"], row["reference_status"]) for row in rows],
            [
                ("m=1,n=256,k=3", "fwd_bwd", "ok"),
                ("m=256,n=5,k=256", "fwd_bwd", "ok"),
                ("batch=1,heads=4,kv_heads=2,length=1024,head_width=64", "fwd", "ok"),
            ],
        )

    def test_the_list_names_the_sizes(self):
        self.assertRegex(opbench("--list").stdout, r"\nmatmul .*--shape m,n,k\n")

    def test_bad_usage_names_its_cause(self):
        for flags, cause in [
            ("--precision fp4", "choose from fp32, tf32, fp16, bf16, fp8"),
            ("--shape 8,8,8", "is not NAME=N"),
            ("--shape m=0", "m must be a whole number"),
            ("--shape row=8", "did you mean rows"),
            ("--op layer_norm --shape rows=8", "only for matmul"),
            ("--op softmax --width 8", "--shape rows="),
            ("--shape heads=3", "kv_heads must divide heads"),
            ("--shape m=2000000000,n=2000000000", "GiB is free"),
        ]:
            with self.subTest(flags=flags):
                done = opbench(*flags.split(), device="cpu")
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(cause, done.stderr)


if __name__ == "__main__":
    unittest.main()
