"""Result directories written from docs/result-format.md alone, for tests to damage one way each."""

import hashlib
import io
import json
import math
import os
import struct
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path

STEPS = 40
PEER_RUNS = Path(os.environ.get("LOCKSTEP_PEER_RUNS") or "absent").resolve()
needs_peer_runs = unittest.skipUnless(
    (PEER_RUNS / "CPU bench").is_dir(), "LOCKSTEP_PEER_RUNS does not name the published runs"
)


def compare_program():
    return Path(os.environ["LOCKSTEP_BIN_DIR"]).resolve() / "compare"


def float32(value, steps_up=0):
    (bits,) = struct.unpack("<I", struct.pack("<f", value))
    return struct.unpack("<f", struct.pack("<I", bits + steps_up))[0]


def float32_bytes(values):
    return struct.pack(f"<{len(values)}f", *values)


def weights_of(first=1.0):
    return {"model": {"in_proj.weight": [first, 2.0, 2.0]}, "head": {"bias": [0.5]}}


def weights_sha256(weights):
    digest = hashlib.sha256()
    for part in ("head", "model"):
        for name, values in sorted(weights[part].items()):
            digest.update(f"{part}/{name}\0float32\0".encode())
            digest.update(struct.pack("<qq", 1, len(values)) + float32_bytes(values))
    return digest.hexdigest()


def checkpoint_bytes(weights):
    """What torch.save writes for two dicts of float32 vectors."""

    def text(word):
        return b"X" + struct.pack("<I", len(word.encode())) + word.encode()

    storages = []
    pickled = b"\x80\x02}("
    for part, tensors in weights.items():
        pickled += text(part) + b"}("
        for name, values in tensors.items():
            size = b"J" + struct.pack("<i", len(values))
            pickled += text(name) + b"ctorch._utils\n_rebuild_tensor_v2\n(("
            pickled += text("storage") + b"ctorch\nFloatStorage\n" + text(str(len(storages)))
            pickled += text("cpu") + size + b"tQK\x00" + size + b"\x85K\x01\x85\x89"
            pickled += b"ccollections\nOrderedDict\n)RtR"
            storages.append(float32_bytes(values))
        pickled += b"u"
    entries = {"data.pkl": pickled + b"u.", "version": b"3\n"}
    entries.update((f"data/{key}", storage) for key, storage in enumerate(storages))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in entries.items():
            archive.writestr(zipfile.ZipInfo(f"weights/{name}"), contents)
    return file.getvalue()


def check_of(path):
    layers = [("forward", "in_proj", "output", 0.01), ("backward", "layer 0", "norm.weight", 0.2)]
    keys = ("phase", "layer", "tensor", "error_over_budget")
    return {
        "path": path,
        "weights": "trained",
        "budget": "fp32",
        "passed": True,
        "repeatable": True,
        "worst_error_over_budget": 0.2,
        "layers": [dict(zip(keys, layer, strict=True)) for layer in layers],
    }


def set_step_seconds(model, seconds):
    model["speed"] = {
        "median": seconds,
        "median_low": 0.99 * seconds,
        "median_high": 1.01 * seconds,
    }
    model["steps_per_second"] = 1 / seconds


def fail_check(model):
    check = model["verification"]["checks"][1]
    check["layers"][1]["error_over_budget"] = 25
    check.update(passed=False, worst_error_over_budget=25, first_failure=check["layers"][1])
    model["verification"]["passed"] = False
    model["error"] = "the float64 check failed"


def flip_loss_bit(model, step):
    model["losses"][step] = float32(model["losses"][step], steps_up=1)


def model_of(name, step_seconds):
    model = {
        "name": name,
        "mixer": "LSTMMixer",
        "n_params": 3,
        "lr": 0.003,
        "losses": [float32(0.7 + 3 * math.exp(-0.2 * step)) for step in range(STEPS)],
        "path": "fused",
        "init_sha256": weights_sha256(weights_of(0.0)),
        "weights_sha256": weights_sha256(weights_of()),
        "verification": {"passed": True, "checks": [check_of("fused"), check_of("reference")]},
    }
    set_step_seconds(model, step_seconds)
    return model


def manifest_of(names=("lstm", "gru"), step_seconds=0.002, **changes):
    return {
        "format_version": 1,
        "numerics_version": 1,
        "device": "cpu",
        "device_name": "Sample CPU",
        "torch": "2.11.0",
        "seed": 7,
        "steps": STEPS,
        "batch": 4,
        "t_len": 6,
        "complete": True,
        "requested": list(names),
        "models": [model_of(name, step_seconds) for name in names],
        **changes,
    }


class CompareTestCase(unittest.TestCase):
    """Runs `compare` in a scratch directory, so that runs go by short relative names."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="lockstep é ")
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)

    def write_run(self, name, manifest=None, weights=None):
        manifest = manifest or manifest_of()
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))
        for model in manifest["models"]:
            if "/" not in model["name"]:
                (folder / model["name"]).mkdir(exist_ok=True)
                file = folder / model["name"] / "weights.pt"
                file.write_bytes(checkpoint_bytes(weights or weights_of()))
        return name

    def compare(self, *arguments, code):
        result = subprocess.run(
            [compare_program(), *arguments],
            cwd=self.root,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        return result

    def report(self, *arguments, code):
        """The JSON report, with `by_name` added for its models."""
        text = self.compare(*arguments, "--json", "-", code=code).stdout
        report = json.loads(text, parse_constant=self.fail)
        self.assertEqual(report["exit_code"], code)
        report["by_name"] = {model["name"]: model for model in report["models"]}
        return report

    def assert_says(self, text, phrase):
        """Ignores where lines were wrapped."""
        self.assertIn(phrase, " ".join(text.split()))
