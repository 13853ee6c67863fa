"""Notices the work of a block that no operator does, and that is therefore not judged."""

import contextlib
import importlib.util
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch._dynamo import eval_frame


def _callers_line() -> str:
    """The innermost that is neither PyTorch's nor ours."""
    libraries = Path(torch.__file__).parent, Path(__file__).parent
    for frame, line in traceback.walk_stack(None):
        file = Path(frame.f_code.co_filename)
        if not any(file.is_relative_to(library) for library in libraries):
            return f"{file.name}:{line}"
    return "an unknown line"


@contextlib.contextmanager
def _watching(owner: object, name: str, watch: Callable[[Any], None]) -> Iterator[None]:
    """Shows `watch` the first argument of each call of that function."""
    function = getattr(owner, name)

    def watched(first: Any, *others: Any, **named: Any) -> Any:
        watch(first)
        return function(first, *others, **named)

    setattr(owner, name, watched)
    try:
        yield
    finally:
        setattr(owner, name, function)


@contextlib.contextmanager
def noticing_gaps(gaps: set[str]) -> Iterator[None]:
    """Adds to `gaps`. Compiled code runs uncompiled meanwhile."""

    def enter_region(compiler: object) -> None:
        if compiler not in (None, False):  # which stand for regions that are not compiled
            gaps.add(f"compiled code, called at {_callers_line()}, ran uncompiled")

    def launch(kernel: Any) -> None:
        while hasattr(kernel, "fn"):  # through an autotuner, to the function
            kernel = kernel.fn
        gaps.add(f"the Triton kernel {getattr(kernel, '__name__', kernel)} is not an operator")

    with contextlib.ExitStack() as stack:
        # Tracing would call operators on tensors without values, and compiled kernels call none.
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(_watching(eval_frame, "_callback_from_stance", enter_region))
        if importlib.util.find_spec("triton"):
            kernels = importlib.import_module("triton.runtime.jit").KernelInterface
            stack.enter_context(_watching(kernels, "__getitem__", launch))
        yield
