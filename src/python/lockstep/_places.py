"""Finds which module or optimizer is running, so that a finding can name it. It reads the stack,
since hooks on modules would change what torch.compile makes of them."""

import traceback

from torch.nn import Module
from torch.optim import Optimizer


class Places:
    def __init__(self) -> None:
        self._names: dict[int, str] = {}  # by id, as a module need not be hashable
        self.last = "outside any module"

    def find(self) -> str:
        """As in "ResNet.layer1.0.conv1"."""
        parts = [
            frame.f_locals.get("self")
            for frame, _ in traceback.walk_stack(None)
            if frame.f_code.co_name in ("_call_impl", "step")
        ]
        place = "outside any module"
        for part in reversed(parts):
            kind = type(part).__name__
            if isinstance(part, Optimizer):
                place = f"{kind}.step"
            elif isinstance(part, Module):
                if id(part) not in self._names:
                    inside = part.named_modules(prefix=kind)
                    self._names |= {id(inner): name for name, inner in inside} | self._names
                place = self._names[id(part)]
        self.last = place
        return place
