"""The peer comparison: its arithmetic, and a short run beside the real pretrain."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH))

from peer_pool import TIMED_OUT  # noqa: E402
from peer_table import render, summarize  # noqa: E402


def results(**sides):
    return {
        side: {"error" if isinstance(value, str) else "steps_per_second": value}
        for side, value in sides.items()
    }


class Ratios(unittest.TestCase):
    def setUp(self):
        self.models = {
            "a": results(lockstep=800, python=10, graph=100, compiled=400),
            "b": results(lockstep=800, python=40, graph=100, compiled=TIMED_OUT),
            "c": results(lockstep=800, python=20, graph="no capture", compiled="no capture"),
        }

    def test_tuned_is_the_faster_mode_on_the_models_that_have_one(self):
        tuned = summarize(self.models)["tuned"]
        self.assertEqual(tuned["ratios"], {"a": 2, "b": 8})
        self.assertAlmostEqual(tuned["geometric_mean"], 4)
        self.assertEqual((tuned["worst"], tuned["worst_model"]), (2, "a"))

    def test_table_admits_failures_and_missed_deadlines(self):
        table = render(self.models)
        self.assertIn("Over python, on 3 of 3 models: geometric mean 40.00x, worst 20.00x", table)
        self.assertIn("Over tuned, on 2 of 3 models", table)
        self.assertIn("The deadline may flatter us on b\n", table)
        self.assertIn("c, graph: no capture", table)

    def test_a_model_that_we_failed_has_no_ratio(self):
        self.models["a"]["lockstep"]["error"] = "the loss is not finite"
        self.assertEqual(list(summarize(self.models)["python"]["ratios"]), ["b", "c"])


@unittest.skipUnless(importlib.util.find_spec("torch"), "needs Python's torch")
class Llama(unittest.TestCase):
    def test_each_peer_gets_its_ratio(self):
        pretrain = Path(os.environ["LOCKSTEP_BIN_DIR"]) / "pretrain"
        command = [sys.executable, "-B", BENCH / "llama_peer.py", "--pretrain", pretrain]
        command += ["--device", "cpu", "--steps", "2", "--peers", "eager", "reference"]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        rows = {line.split()[0]: line.split() for line in done.stdout.splitlines()[3:]}
        self.assertEqual(list(rows), ["fused", "reference", "eager"])
        for row in rows.values():
            ratio = float(rows["fused"][1]) / float(row[1])
            self.assertAlmostEqual(float(row[4]) / ratio, 1, delta=0.1)


@unittest.skipUnless(importlib.util.find_spec("torch_dimensions"), "needs torch-dimensions")
class SideBySide(unittest.TestCase):
    def test_rows_are_timed_and_a_late_one_is_recorded(self):
        pretrain = Path(os.environ["LOCKSTEP_BIN_DIR"]) / "pretrain"
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "peer.json"
            command = [sys.executable, "-B", BENCH / "peer.py", "--pretrain", pretrain]
            command += ["--json", output, "--device", "cpu", "--only", "cnn_2d_sparse"]

            def run(*flags):
                done = subprocess.run([*command, *flags], capture_output=True, text=True)
                return done, json.loads(output.read_text())

            done, report = run("--steps", "5", "--modes", "python,graph")
            self.assertEqual(done.returncode, 0, done.stderr)
            row = report["models"]["cnn_2d_sparse"]
            self.assertEqual((row["python"]["steps"], row["python"]["n_params"]), (5, 12736))
            self.assertAlmostEqual(
                report["summary"]["tuned"]["worst"],
                row["lockstep"]["steps_per_second"] / row["graph"]["steps_per_second"],
            )

            done, report = run("--steps", "1", "--modes", "compiled", "--deadline", "0.1")
            self.assertEqual(done.returncode, 1, done.stderr)
            self.assertEqual(report["models"]["cnn_2d_sparse"]["compiled"], {"error": TIMED_OUT})
