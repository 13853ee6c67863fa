"""What the end-to-end tests of pretrain share. LOCKSTEP_TEST_DEVICE names the device."""

import importlib.util
import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BIN = Path(os.environ["LOCKSTEP_BIN_DIR"]).resolve()
DEVICE = os.environ.get("LOCKSTEP_TEST_DEVICE") or "cpu"
# What every rank is given, so that a host with one GPU can run them all.
RANK_FLAGS = () if DEVICE == "cpu" else ("--share-gpus",)
PEER_RUNS = Path(os.environ.get("LOCKSTEP_PEER_RUNS") or "absent").resolve()
# Only ends a test that hangs.
TIMEOUT_SECONDS = 600
# Tests may themselves run under a launcher.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("SLURM_", "OMPI_COMM_", "PMI_")) and name not in ("RANK", "WORLD_SIZE")
}

needs_peer_runs = unittest.skipUnless(
    (PEER_RUNS / "CPU bench").is_dir(), "LOCKSTEP_PEER_RUNS does not name the published runs"
)


def needs_module(name):
    return unittest.skipUnless(importlib.util.find_spec(name), f"needs Python's {name}")


def manifest_of(run):
    return json.loads((run / "manifest.json").read_text())


def hashes_of(run):
    return {model["name"]: model["weights_sha256"] for model in manifest_of(run)["models"]}


def files_below(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def command_for(out, *flags):
    return [str(word) for word in (BIN / "pretrain", "--out", out, "--device", DEVICE, *flags)]


def finish(command, expect=0, env=None, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        env=ENVIRONMENT | (env or {}),
        **options,
    )
    if expect is not None and done.returncode != expect:
        raise AssertionError(
            f"{command} exited {done.returncode}, not {expect}:\n{done.stdout}{done.stderr}"
        )
    return done


def compare(*arguments, expect=0):
    return finish([BIN / "compare", *arguments], expect).stdout


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if process.poll() is not None and not condition():
            raise AssertionError(f"ended early: {process.returncode} {process.communicate()}")
        if time.monotonic() > deadline:
            raise AssertionError("gave up waiting")
        time.sleep(0.005)


def rank_variables(rank, world_size):
    return {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(world_size)}


def children_of(process):
    return [int(word) for word in finish(["pgrep", "-P", process.pid]).stdout.split()]


def has_models(run, count):
    return (run / "manifest.json").exists() and len(manifest_of(run)["models"]) >= count


class PretrainCase(unittest.TestCase):
    """Gives each test a folder, and in it a zoo of tiny models named a, b, c and so on."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="lockstep é ")
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.out = self.scratch / "CPU bench"
        self.zoo = self.scratch / "zoo.json"
        self.write_zoo("ab")

    def write_zoo(self, names, **sizes):
        row = {"mixer": "cnn", "width": 8, "depth": 2, "lattice": [3]} | sizes
        self.zoo.write_text(json.dumps([row | {"name": name} for name in names]))

    def resize_model(self, index, **sizes):
        rows = json.loads(self.zoo.read_text())
        rows[index] |= sizes
        self.zoo.write_text(json.dumps(rows))

    def tiny(self, *flags, out=None):
        return command_for(out or self.out, "--zoo", self.zoo, "--steps", 20, *flags)

    def pretrain(self, *flags, out=None, **options):
        return finish(self.tiny(*flags, out=out), **options)

    def start(self, command, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, env=ENVIRONMENT | (env or {}), **(pipes | options))
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process
