"""Prepares one of the peer's models in one mode, then times it when told to.

peer.py starts one such process a row, so that a crash or a failed graph capture spoils no other.
It writes a line of JSON once prepared, waits for a line on standard input, and writes another.
"""

import argparse
import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from peer_models import Problem, rate_factor

Step = Callable[[], object]

# Compiling, cuDNN's choice of algorithms and the optimizer's state all settle within these.
WARMUP_STEPS = 3
TUNED_TIMINGS = 5
TUNED_TIMING_SECONDS = 0.1


def eager_step(problem: Problem, steps: int) -> Step:
    """The loop of an ordinary script: a new batch, a scheduled rate and the loss read back."""
    optimizer = problem.optimizer()
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, partial(rate_factor, steps=steps))

    def step() -> float:
        loss = problem.train_step(problem.loss, problem.next_batch(), optimizer)
        schedule.step()
        return loss.item()

    step()
    return step


def avoid_transfers(problem: Problem) -> None:
    """Puts two tensors where they are read, since a CUDA graph cannot wait for a transfer."""
    for module in problem.model.modules():
        if (lattice := getattr(module, "lattice", None)) is not None:
            module.lattice = lattice.to(problem.device)  # cafa masks with it in every pass
        if (length := getattr(module, "l_kernel", None)) is not None:
            module.l_kernel = length.cpu()  # S4 branches on it in every pass


def tuned_step(problem: Problem, compiled: bool) -> Step:
    """A step on a fixed batch with fused AdamW. On CUDA it is one graph."""
    on_cuda = problem.device.type == "cuda"
    batch = problem.next_batch()
    loss_of: Callable[[Tensor, Tensor], Tensor] = problem.loss
    if compiled:
        loss_of = torch.compile(loss_of, dynamic=False)
    step = partial(
        problem.train_step, loss_of, batch, problem.optimizer(fused=True, capturable=on_cuda)
    )

    def warm_up() -> None:
        with torch.no_grad():
            problem.loss(*batch)  # S4 converts its weights in its first pass.
        avoid_transfers(problem)
        for _ in range(WARMUP_STEPS):
            step()

    if not on_cuda:
        warm_up()
        return step

    # Autograd's nodes remember their stream, so warm-up and capture must share one.
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        warm_up()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()

    # The graph holds bare addresses. `keep` stops the batch and the moments from being freed.
    def replay(keep: Step = step) -> None:
        graph.replay()

    replay()
    return replay


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def time_eager(step: Step, device: torch.device, steps: int, seconds: float) -> dict[str, Any]:
    start = time.perf_counter()
    done = 0
    while done == 0 or (done < steps and time.perf_counter() - start < seconds):
        step()
        done += 1
    wait_for(device)
    return {"steps": done, "steps_per_second": done / (time.perf_counter() - start)}


def time_tuned(step: Step, device: torch.device, seconds: float) -> dict[str, Any]:
    def rate(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        wait_for(device)
        return count / (time.perf_counter() - start)

    rate(1)  # The device has idled since this row was prepared.
    count = max(1, round(rate(1) * min(TUNED_TIMING_SECONDS, seconds / TUNED_TIMINGS)))
    rates = [rate(count) for _ in range(TUNED_TIMINGS)]
    return {
        "steps": count * TUNED_TIMINGS,
        "steps_per_second": statistics.median(rates),
        "timings": rates,
    }


def serve(args: argparse.Namespace, reply: Callable[[dict[str, Any]], None]) -> None:
    start = time.perf_counter()
    if args.threads:
        torch.set_num_threads(args.threads)
    device = torch.device(args.device)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    problem = Problem(args.model, device)
    if args.mode == "python":
        step = eager_step(problem, args.steps)
        measure = partial(time_eager, step, device, args.steps, args.seconds)
    else:
        step = tuned_step(problem, compiled=args.mode == "compiled")
        measure = partial(time_tuned, step, device, args.seconds)
    wait_for(device)
    reply(
        {
            "n_params": problem.n_params(),
            "torch": torch.__version__,
            "threads": torch.get_num_threads(),
            "setup_seconds": time.perf_counter() - start,
        }
    )
    if sys.stdin.readline():
        reply(measure())
        # Leaving frees the device's memory, which would disturb the next row's timing.
        sys.stdin.readline()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("mode")
    parser.add_argument("device")
    parser.add_argument("steps", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()

    # Libraries print too, so the replies get the real standard output to themselves.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def reply(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=replies, flush=True)

    try:
        serve(args, reply)
    except Exception as error:
        traceback.print_exc()
        # A failed capture raises again on leaving the graph; the first error names the cause.
        while isinstance(error.__context__, Exception) and error.__cause__ is None:
            error = error.__context__
        first_line = str(error).strip().partition("\n")[0]
        reply({"error": f"{type(error).__name__}: {first_line}"[:300]})


if __name__ == "__main__":
    main()
