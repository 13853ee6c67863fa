"""Finds the calls of `autograd.Function`s, and Triton's kernels that run outside any."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.function import _SingleLevelFunction

from lockstep._kernels import KernelCall, Kernels
from lockstep._native import KEY, Mode, current_mode, replacing, request, set_mode
from lockstep._regions import own_work, uncompiled


def _is_audited() -> bool:
    """Not on another thread, nor inside a custom operator."""
    key = torch._C._dispatch_key_parse(KEY)
    keys = torch._C._dispatch_tls_local_include_set() - torch._C._dispatch_tls_local_exclude_set()
    return keys.has(key) and current_mode() == Mode.AUDITED


@contextlib.contextmanager
def judging_functions(kernels: Kernels) -> Iterator[None]:
    """PyTorch's own Functions, such as FSDP's, have effects and are made of operators."""

    @uncompiled
    def begin(kind: Any, arguments: Any) -> tuple[Mode, KernelCall | None]:
        mode, call = current_mode(), None
        if _is_audited() and not kind.__module__.startswith("torch."):
            with own_work(kind.__name__):
                call = KernelCall(kernels, kind.__name__, kind.apply, arguments)
            set_mode(Mode.IN_REGION)
        return mode, call

    @uncompiled
    def finish(call: KernelCall, returned: Any) -> None:
        with own_work(call.name), torch.no_grad():
            call.finish(returned)

    def apply(kind: Any, *arguments: Any, **named: Any) -> Any:
        mode, call = begin(kind, arguments)
        try:
            returned = super(_SingleLevelFunction, kind).apply(*arguments, **named)
        finally:
            restore(mode)
        if call:
            finish(call, returned)
        return returned

    def naming_triton_kernels(launch: Callable[..., Any]) -> Callable[..., Any]:
        def note(kernel: Any, grid: Any) -> Any:
            function = kernel
            while hasattr(function, "fn"):  # through an autotuner
                function = function.fn
            if _is_audited():
                name = getattr(function, "__name__", function)
                request("gap", f"the Triton kernel {name} ran outside any operator or Function")
            return launch(kernel, grid)

        return note

    restore = uncompiled(set_mode)
    torch._dynamo.eval_frame.skip_code(apply.__code__)
    with contextlib.ExitStack() as stack:
        # Below Function.apply, which programs bind to names of their own.
        stack.enter_context(replacing(_SingleLevelFunction, "apply", lambda _: classmethod(apply)))
        if importlib.util.find_spec("triton"):
            kernel_type = importlib.import_module("triton.runtime.jit").KernelInterface
            stack.enter_context(replacing(kernel_type, "__getitem__", naming_triton_kernels))
        try:
            yield
        finally:
            kernels.is_open = False
