"""Holds what activation checkpointing recomputes to what the first pass made."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import checkpoint

from lockstep._digests import folded
from lockstep._native import Mode, current_mode, replacing
from lockstep._regions import Output, judge, own_work, tensors_in, uncompiled

_NAME = "a checkpoint's recomputation"
_ANOTHER_ORDER_OF_SUMS = 2**-8


def _digest(value: Tensor) -> Tensor | None:
    """None for what may never have been written, such as attention's seeds."""
    x = getattr(value, "_local_tensor", value)
    if type(x) is not Tensor or x.layout != torch.strided or x.dim() == 0:
        return None
    is_number = x.is_floating_point() or x.dtype == torch.bool
    return folded(x.nan_to_num(0, 0, 0)) if is_number else None


def _judge(first: list[Tensor | None], second: list[Tensor | None]) -> None:
    def twin(_: int) -> Iterator[Output]:
        for i, (old, new) in enumerate(zip(first, second, strict=False)):
            if old is not None and new is not None:
                sums, sizes = old
                yield (
                    f"the sums of its tensor {i}",
                    new[0],
                    sums,
                    sums + _ANOTHER_ORDER_OF_SUMS * sizes,
                )

    judge(_NAME, twin, tries=1)


@contextlib.contextmanager
def judging_checkpoints() -> Iterator[None]:
    is_open = True

    def watch_saved_tensors(begin: Callable[..., None]) -> Callable[..., None]:
        def begin_frame(frame: Any, *arguments: Any, **named: Any) -> None:
            begin(frame, *arguments, **named)
            if current_mode() >= Mode.PAUSED:
                return
            describe = frame.metadata_fn
            digests: list[Tensor | None] = []

            @uncompiled
            def describe_and_digest(x: Tensor) -> Any:
                if is_open:
                    with own_work(_NAME):
                        digests.append(_digest(x))
                return describe(x) if describe else None

            frame.metadata_fn = describe_and_digest
            frame.lockstep_digests = digests

        return begin_frame

    def check_saved_tensors(check: Callable[..., None]) -> Callable[..., None]:
        @uncompiled
        def check_frame(frame: Any, *arguments: Any) -> None:
            digests = getattr(frame, "lockstep_digests", [])
            saved = len(digests)
            check(frame, *arguments)  # describes each recomputed tensor, in the same order
            if len(digests) > saved:
                with own_work(_NAME):
                    _judge(digests[:saved], digests[saved:])
                del digests[saved:]

        return check_frame

    def watch_results(forward: Callable[..., Any]) -> Any:
        def begin(context: Any, function: Callable[..., Any], *arguments: Any) -> Any:
            passes: list[list[Tensor | None]] = []

            @uncompiled
            def note(results: Any) -> None:
                if is_open and current_mode() < Mode.PAUSED:
                    with own_work(_NAME):
                        passes.append([_digest(x) for x in tensors_in(results)])
                        if len(passes) > 1:
                            _judge(passes[0], passes.pop())

            def run(*given: Any) -> Any:
                results = function(*given)
                note(results)
                return results

            return forward(context, run, *arguments)

        return staticmethod(begin)

    with (
        replacing(checkpoint._CheckpointFrame, "__init__", watch_saved_tensors),
        replacing(
            checkpoint._CheckpointFrame, "check_recomputed_tensors_match", check_saved_tensors
        ),
        replacing(checkpoint.CheckpointFunction, "forward", watch_results),
    ):
        try:
            yield
        finally:
            is_open = False
