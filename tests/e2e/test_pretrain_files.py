"""What pretrain writes and loads, read by the tools that people will read it with."""

import json
import math
import shutil
import struct
import tempfile
import unittest
from pathlib import Path

from pretrain_case import (
    PEER_RUNS,
    PretrainCase,
    command_for,
    compare,
    files_below,
    finish,
    hashes_of,
    manifest_of,
    needs_module,
    needs_peer_runs,
)

INIT = PEER_RUNS / "init weights"


def float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


class WholeZoo(unittest.TestCase):
    """One run of all sixteen models: the published one if its starting weights are at hand."""

    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(tempfile.mkdtemp(prefix="lockstep é "))
        cls.addClassCleanup(shutil.rmtree, cls.scratch)
        cls.out = cls.scratch / "whole zoo"
        start = ["--init", INIT] if INIT.is_dir() else ["--steps", 20]
        cls.shown = finish(command_for(cls.out, *start, "--tensorboard")).stdout
        cls.manifest = manifest_of(cls.out)
        cls.models = {model["name"]: model for model in cls.manifest["models"]}

    def test_every_model_passes_its_check(self):
        self.assertEqual((len(self.models), self.manifest["complete"]), (16, True))
        for name, model in self.models.items():
            self.assertTrue(model["verification"]["passed"], name)
            self.assertEqual(json.loads((self.out / name / "metrics.json").read_text()), model)
        self.assertRegex(self.shown.splitlines()[-1], "^PASS: 16 models")
        self.assertIn("lstm_3d", compare(self.out))

    def test_the_manifest_describes_the_machine(self):
        run = self.manifest
        self.assertEqual((run["torch_dimensions"], run["size"]), ("0.3.1", "small"))
        self.assertRegex(run["started"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")
        facts = [run[key] for key in ("device_name", "platform", "torch", "numerics_version")]
        facts += [run["machine"][key] for key in ("host", "cpu", "instruction_set", "threads")]
        self.assertTrue(all([*facts, *run["build"].values()]), run | {"models": None})
        if run["device"].startswith("cuda") and run["torch_cuda"]:
            self.assertRegex(run["machine"]["driver"], r"^\d+\.\d+")

    @needs_peer_runs
    def test_final_losses_are_near_the_published_ones(self):
        for published in ("CPU bench", "CUDA bench", "MPS bench"):
            for theirs in manifest_of(PEER_RUNS / published)["models"]:
                ours = self.models[theirs["name"]]
                with self.subTest(published=published, model=theirs["name"]):
                    self.assertEqual(ours["weights_from"], "loaded")
                    self.assertAlmostEqual(ours["loss_final"], theirs["loss_final"], delta=0.02)
            compare(PEER_RUNS / published, self.out)

    @needs_peer_runs
    def test_every_key_of_the_published_files_is_there(self):
        def check(theirs, ours, where):
            self.assertLessEqual(theirs.keys(), ours.keys(), where)
            for key, value in theirs.items():
                if value is not None and ours[key] is not None:
                    kind = (int, float) if isinstance(value, float) else type(value)
                    self.assertIsInstance(ours[key], kind, f"{where}: {key}")

        for published in ("CPU bench", "CUDA bench", "MPS bench"):
            theirs = manifest_of(PEER_RUNS / published)
            check(theirs, self.manifest, published)
            check(theirs["precision"], self.manifest["precision"], published)
            for model in theirs["models"]:
                metrics = PEER_RUNS / published / model["name"] / "metrics.json"
                for record in (model, json.loads(metrics.read_text())):
                    ours = self.models[model["name"]]
                    check(record, ours, model["name"])
                    for key in record.keys() & {"mixer", "n_params", "recipe", "lr", "steps"}:
                        self.assertEqual(ours[key], record[key])

    @needs_module("torch")
    def test_python_loads_the_weights(self):
        import torch

        def layout(weights):
            return {
                (part, name): (tensor.shape, tensor.dtype)
                for part, tensors in weights.items()
                for name, tensor in tensors.items()
            }

        for name, model in self.models.items():
            ours = torch.load(self.out / name / "weights.pt", weights_only=True)
            floats = [tensor for tensor in ours["model"].values() if tensor.is_floating_point()]
            self.assertEqual(sum(tensor.numel() for tensor in floats), model["n_params"])
            norm = math.sqrt(sum(tensor.double().square().sum() for tensor in floats))
            self.assertAlmostEqual(norm, model["final_weight_norm"], places=9)
            if (theirs := PEER_RUNS / "CPU bench" / name / "weights.pt").exists():
                self.assertEqual(layout(ours), layout(torch.load(theirs, weights_only=True)))

    @needs_module("tensorboard")
    def test_tensorboard_reads_the_curves(self):
        from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

        runs = EventMultiplexer().AddRunsFromDirectory(str(self.out)).Reload()
        self.assertCountEqual(runs.Runs(), self.models)
        for name, model in self.models.items():
            curve = [(event.step, event.value) for event in runs.Scalars(name, "loss")]
            self.assertEqual(curve, list(enumerate(map(float32, model["losses"]))))


class Traces(PretrainCase):
    def test_a_trace_has_timed_events_and_changes_no_bit(self):
        self.pretrain("--profile")
        for name in "ab":
            events = json.loads((self.out / name / "trace.json").read_text())["traceEvents"]
            spans = [event for event in events if event["ph"] == "X"]
            self.assertGreater(len(spans), 3)
            for span in spans:
                self.assertLessEqual({"name", "ts", "pid", "tid"}, span.keys())
                self.assertGreaterEqual(span["dur"], 0)
        self.pretrain(out=self.scratch / "plain")
        self.assertEqual(hashes_of(self.out), hashes_of(self.scratch / "plain"))


class StartingWeights(PretrainCase):
    def setUp(self):
        super().setUp()
        self.init = self.scratch / "init weights"
        self.written = self.pretrain("--init", self.init)

    def sources(self, run):
        return [model["weights_from"] for model in manifest_of(run)["models"]]

    def test_absent_files_are_written_and_then_loaded(self):
        self.assertRegex(self.written.stderr, "no starting weights for a, b. Wrote new ones")
        self.assertEqual(self.sources(self.out), ["written", "written"])
        files = files_below(self.init)
        self.assertCountEqual(files, ["a.pt", "a.head.pt", "b.pt", "b.head.pt"])

        # A process that was killed between the two files left the head alone.
        (self.init / "b.pt").unlink()
        again = self.scratch / "again"
        self.pretrain("--init", self.init, out=again)
        self.assertEqual(self.sources(again), ["loaded", "written"])
        self.assertEqual((hashes_of(again), files_below(self.init)), (hashes_of(self.out), files))

    def test_files_win_over_the_seed(self):
        other = self.scratch / "other seed"
        done = self.pretrain("--init", self.init, "--seed", 1, out=other)
        self.assertNotIn("Wrote", done.stderr)
        first, second = (manifest_of(run)["models"][0] for run in (self.out, other))
        self.assertEqual(first["init_sha256"], second["init_sha256"])
        self.assertNotEqual(first["data_sha256"], second["data_sha256"])

    def test_the_last_models_files_are_checked_before_anything_is_written(self):
        def refused(message, *flags):
            before = files_below(self.scratch)
            self.assertRegex(self.pretrain("--init", self.init, *flags, expect=2).stderr, message)
            self.assertEqual(files_below(self.scratch), before)

        model, head = self.init / "b.pt", self.init / "b.head.pt"
        whole = model.read_bytes()
        model.write_bytes(whole[:-40])
        refused(r"b\.pt")
        model.write_bytes(head.read_bytes())
        refused(r"b\.pt.* is missing")
        model.unlink()
        refused(r"b\.head\.pt is there without b\.pt", "--seed", 1)
        model.write_bytes(whole)
        head.unlink()
        refused(r"b\.pt is there without b\.head\.pt")

    def test_resume_notices_replaced_files(self):
        self.assertIn("kept 2", self.pretrain("--init", self.init, "--resume").stderr)
        shutil.rmtree(self.init)
        self.pretrain("--init", self.init, "--seed", 1, out=self.scratch / "other seed")
        message = self.pretrain("--init", self.init, "--resume", expect=2).stderr
        self.assertRegex(message, "the starting weights of a in .* have changed")

    @needs_module("torch")
    def test_a_model_that_overflows_fails_alone(self):
        import torch

        head = torch.load(self.init / "a.head.pt", weights_only=True)
        torch.save(head | {"bias": torch.tensor([1e30])}, self.init / "a.head.pt")
        shown = self.pretrain("--init", self.init, expect=1).stdout
        self.assertRegex(
            shown, r"\na  FAILED: the loss is not finite .* step 0.*\nb  loss .*\nFAIL: 1 of"
        )
        run = manifest_of(self.out)
        self.assertEqual(["error" in model for model in run["models"]], [True, False])
        compare(self.out, expect=1)
