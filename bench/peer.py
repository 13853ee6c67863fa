"""Times pretrain beside the same models from torch-dimensions 0.3.1, and prints the ratios.

The peer's modes:
  python    an eager loop with the recipe, as its own benchmark trains
  graph     a fixed batch and fused AdamW, the whole step replayed as one CUDA graph
  compiled  torch.compile under that graph
"Tuned" is the faster of the last two. Away from CUDA they run without a graph.

Exit status: 0, even where the peer fails; 1 if pretrain failed a model or no ratio could be
taken; 2 for bad usage.
"""

import argparse
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peer_pool import Settings, Worker, run_rows
from peer_table import MODES, Results, render, speed, speed_cell, summarize

PEER_VERSION = "0.3.1"
MACHINE_KEYS = ("device", "device_name", "torch", "machine", "build", "started", "warnings")


class UsageError(Exception):
    pass


def names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    pretrain = Path(__file__).resolve().parents[1] / "build/pretrain"
    add("--pretrain", type=Path, default=pretrain, metavar="FILE", help="default: build/pretrain")
    add("--device", help="cuda, cuda:N, mps or cpu; default: pretrain's choice")
    add("--only", metavar="A,B", help="these models only")
    add("--modes", type=names, metavar="A,B", help="default: all three on CUDA, otherwise python")
    add("--no-compile", type=names, default=[], metavar="A,B", help="models not to compile")
    add("--threads", type=int, help="for both sides; default: pretrain's choice")
    add("--steps", type=int, default=300, help="default: 300")
    add("--seconds", type=float, default=10, help="cap on timing a row of the peer; default: 10")
    add("--jobs", type=int, default=cores, help="rows prepared at once; default: one a core")
    add(
        "--wave",
        type=int,
        help="rows kept in memory until they are timed, each with about 2 GB of the host's and "
        "0.7 GB of a GPU's; default: all on CUDA, otherwise --jobs",
    )
    add("--deadline", type=float, default=900, help="seconds for a wave to compile; default: 900")
    add("--json", type=Path, metavar="FILE", help="rewritten after every row")
    add("--logs", type=Path, metavar="DIR", help="keep each row's output here")
    args = parser.parse_args()

    for flag in ("threads", "steps", "seconds", "jobs", "wave", "deadline"):
        if (value := getattr(args, flag)) is not None and not value > 0:
            parser.error(f"--{flag} must be above 0")
    if args.modes is not None and not (args.modes and set(args.modes) <= set(MODES)):
        parser.error(f"--modes takes some of {','.join(MODES)}")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    return args


def require_peer() -> None:
    try:
        version = importlib.metadata.version("torch-dimensions")
    except importlib.metadata.PackageNotFoundError:
        version = "none"
    if version != PEER_VERSION:
        raise UsageError(
            f"{sys.executable} needs torch-dimensions {PEER_VERSION}, and has {version}: "
            f"pip install 'torch-dimensions[upstream]=={PEER_VERSION}'"
        )


def run_pretrain(args: argparse.Namespace, out: Path) -> Any:
    """Returns the run's manifest."""
    command = [str(args.pretrain.absolute()), "--out", str(out), "--no-verify"]
    for flag in ("device", "only", "threads", "steps"):
        if (value := getattr(args, flag)) is not None:
            command += [f"--{flag}", str(value)]
    status = subprocess.run(command, stdout=sys.stderr, check=False).returncode
    if status not in (0, 1):
        raise UsageError(f"{args.pretrain} ended with status {status}")
    return json.loads((out / "manifest.json").read_text())


def our_results(manifest: Any) -> dict[str, Results]:
    keys = ("steps_per_second", "n_params", "path", "error")
    return {
        model["name"]: {"lockstep": {key: model[key] for key in keys if model.get(key)}}
        for model in manifest["models"]
    }


def save(path: Path, document: dict[str, Any]) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(document, indent=1) + "\n")
    partial.replace(path)


def compare(args: argparse.Namespace, scratch: Path) -> dict[str, Results]:
    start = time.monotonic()
    logs = args.logs or scratch
    logs.mkdir(parents=True, exist_ok=True)
    manifest = run_pretrain(args, scratch / "run")
    models = our_results(manifest)
    if unknown := set(args.no_compile) - set(models):
        raise UsageError(f"--no-compile names what is not being run: {', '.join(sorted(unknown))}")

    def save_progress(complete: bool) -> None:
        if args.json:
            header = {key: manifest.get(key) for key in MACHINE_KEYS}
            progress = {"complete": complete, "models": models, "summary": summarize(models)}
            save(args.json, {"command": sys.argv[1:], **header, **progress})

    def report(worker: Worker) -> None:
        results = models[worker.model]
        results[worker.mode] = worker.result
        ours, theirs = results["lockstep"].get("n_params"), worker.result.get("n_params")
        if ours and theirs and ours != theirs:
            worker.result["error"] = f"a different model: {theirs} parameters, not {ours}"
        outcome = worker.result.get("error") or f"{speed_cell(results, worker.mode)} steps/s"
        elapsed = time.monotonic() - start
        print(f"[{elapsed:4.0f} s] {worker.model}, {worker.mode}: {outcome}", file=sys.stderr)
        save_progress(complete=False)

    device = args.device or manifest["device"]
    on_cuda = device.startswith("cuda")
    rows = [
        (name, mode)
        for name in models
        for mode in args.modes or (MODES if on_cuda else ["python"])
        if not (mode == "compiled" and name in args.no_compile)
    ]
    threads = args.threads or manifest["machine"]["threads"]
    settings = Settings(device, args.steps, args.seconds, threads, args.jobs, args.deadline, logs)
    wave = args.wave or max(1, len(rows) if on_cuda else args.jobs)
    save_progress(complete=False)
    for first in range(0, len(rows), wave):
        run_rows(rows[first : first + wave], settings, report)
    save_progress(complete=True)
    print(f"{manifest['device_name']}, {threads} threads, torch {manifest['torch']}\n")
    return models


def main() -> int:
    args = parse_arguments()
    # The rows have their own process groups, so they must be stopped on the way out.
    for name in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, signal.default_int_handler)
    try:
        require_peer()
        with tempfile.TemporaryDirectory(prefix="lockstep-peer-") as scratch:
            models = compare(args, Path(scratch))
    except (UsageError, OSError) as error:
        print(f"peer: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("peer: interrupted", file=sys.stderr)
        return 130
    print(render(models))
    we_trained_all = all(speed(results, "lockstep") for results in models.values())
    return 0 if we_trained_all and summarize(models) else 1


if __name__ == "__main__":
    sys.exit(main())
