"""Follows which module or optimizer is running, so that a finding can name it."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)


@contextlib.contextmanager
def following_places(announce: Callable[[str], object]) -> Iterator[None]:
    """Announces each change of place on this thread, as in "ResNet.layer1.0.conv1"."""
    thread = threading.get_ident()
    names: dict[int, str] = {}  # by id, as a module need not be hashable
    places = ["outside any module"]

    def enter(part: Module | Optimizer, *_: object) -> None:
        if threading.get_ident() != thread:
            return
        kind = type(part).__name__
        if isinstance(part, Module) and id(part) not in names:
            names.update((id(inner), name) for name, inner in part.named_modules(prefix=kind))
        places.append(names.get(id(part), f"{kind}.step"))
        announce(places[-1])

    def leave(*_: object) -> None:
        if threading.get_ident() == thread and len(places) > 1:
            places.pop()
            announce(places[-1])

    with (
        register_module_forward_pre_hook(enter),
        register_module_forward_hook(leave, always_call=True),
        register_optimizer_step_pre_hook(enter),
        register_optimizer_step_post_hook(leave),
    ):
        announce(places[-1])
        yield
