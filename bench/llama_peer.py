"""Times pretrain's fused Llama beside its peers, one after another, and prints the ratios.

The peers:
  eager      PyTorch under bf16 autocast, with fused AdamW
  compiled   the same, with torch.compile on each layer and on the loss
  reference  pretrain's reference path, in fp32
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from llama_torch import time_training

PEERS = ("eager", "compiled", "reference")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    pretrain = Path(__file__).resolve().parents[1] / "build/pretrain"
    add("--pretrain", type=Path, default=pretrain, metavar="FILE", help="default: build/pretrain")
    add("--size", choices=("small", "medium", "large"), default="small")
    add("--device", help="cuda, cuda:N or cpu; default: pretrain's choice")
    add("--steps", type=int, default=20, help="timed on each side; default: 20")
    add("--peers", nargs="+", choices=PEERS, default=PEERS[:2], help="default: eager compiled")
    return parser.parse_args()


def run_pretrain(args: argparse.Namespace, *flags: str) -> Any:
    """Returns the run's manifest."""
    with tempfile.TemporaryDirectory(prefix="lockstep-peer-") as out:
        command = [str(args.pretrain.absolute()), "--out", out, "--only", "llama", "--no-verify"]
        command += ["--size", args.size, "--steps", str(args.steps), *flags]
        command += ["--device", args.device] if args.device else []
        if status := subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            sys.exit(f"llama_peer: pretrain ended with status {status}")
        return json.loads(Path(out, "manifest.json").read_text())


def figures_of(run: Any) -> dict[str, Any]:
    return {**run["models"][0]["speed"], "n_params": run["models"][0]["n_params"]}


def main() -> None:
    args = parse_arguments()
    run = run_pretrain(args, "--kernels", "fused")
    ours = figures_of(run)
    sides = {"fused": ours}
    # Our own programs first: PyTorch holds on to the device's memory.
    if "reference" in args.peers:
        sides["reference"] = figures_of(
            run_pretrain(args, "--kernels", "reference", "--precision", "fp32")
        )
    for peer in PEERS[:2]:
        if peer in args.peers:
            sides[peer] = time_training(run, peer == "compiled", args.steps)

    print(f"{run['device_name']}, torch {run['torch']}, --size {args.size}\n")
    print(f"{'':10}{'tokens/s':>10}{'MFU':>8}{'GiB':>7}  fused over it")
    for name, side in sides.items():
        if side["n_params"] != ours["n_params"]:
            sys.exit(
                f"llama_peer: {name} has {side['n_params']} parameters, not {ours['n_params']}"
            )
        ratio = ours["tokens_per_second"] / side["tokens_per_second"]
        mfu = f"{ours['mfu'] / ratio:.1%}" if ours["mfu"] else "-"
        memory = f"{side['peak_device_bytes'] / 2**30:.1f}" if side["peak_device_bytes"] else "-"
        print(f"{name:10}{side['tokens_per_second']:>10.0f}{mfu:>8}{memory:>7}  {ratio:.2f}")


if __name__ == "__main__":
    main()
