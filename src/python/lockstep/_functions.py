"""Finds the calls of `autograd.Function`s, and Triton's kernels that run outside any."""

import contextlib
import importlib.util
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from lockstep._kernels import KernelCall, Kernels
from lockstep._native import KEY, Mode, current_mode, replacing, request, set_mode
from lockstep._regions import own_work, uncompiled


def _is_audited() -> bool:
    """Not on another thread, nor inside a custom operator."""
    key = torch._C._dispatch_key_parse(KEY)
    keys = torch._C._dispatch_tls_local_include_set() - torch._C._dispatch_tls_local_exclude_set()
    return keys.has(key) and current_mode() == Mode.AUDITED


def _watch_forward(kernels: Kernels, node: Any) -> None:
    """Wraps the `forward` of a Function for the one call that has just made this node. Programs
    bind `apply` to names of their own, and Dynamo must not find a wrapper on `forward`."""
    kind, thread = node._forward_cls, threading.get_ident()
    forward, with_gradients = kind.forward, torch.is_grad_enabled()
    once = contextlib.ExitStack()

    @uncompiled
    def begin(arguments: Any, named: Any) -> KernelCall | None:
        once.close()
        call = None
        with own_work(kind.__name__), torch.set_grad_enabled(with_gradients):
            given = [value for value in arguments if value is not node], named
            call = KernelCall(kernels, kind.__name__, lambda a, n: kind.apply(*a, **n), given, node)
        set_mode(Mode.IN_REGION)
        return call

    @uncompiled
    def finish(call: KernelCall | None, returned: Any) -> None:
        set_mode(Mode.AUDITED)
        if call and returned is not None:
            with own_work(call.name):
                call.finish(returned)

    def watched(*arguments: Any, **named: Any) -> Any:
        if threading.get_ident() != thread:
            return forward(*arguments, **named)
        call, returned = begin(arguments, named), None
        try:
            returned = forward(*arguments, **named)
        finally:
            finish(call, returned)
        return returned

    torch._dynamo.eval_frame.skip_code(watched.__code__)
    once.enter_context(replacing(kind, "forward", lambda _: staticmethod(watched)))


@contextlib.contextmanager
def judging_functions(kernels: Kernels) -> Iterator[None]:
    @uncompiled
    def begin_node(node: Any) -> None:
        # PyTorch's own, such as FSDP's, have effects and are made of operators.
        if _is_audited() and not node._forward_cls.__module__.startswith("torch."):
            _watch_forward(kernels, node)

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

    with contextlib.ExitStack() as stack:
        stack.enter_context(replacing(BackwardCFunction, "__init__", lambda _: begin_node))
        if importlib.util.find_spec("triton"):
            kernel_type = importlib.import_module("triton.runtime.jit").KernelInterface
            stack.enter_context(replacing(kernel_type, "__getitem__", naming_triton_kernels))
        try:
            yield
        finally:
            kernels.is_open = False
