"""What the user says of custom operators and `autograd.Function`s."""

from collections.abc import Callable
from typing import Any

references: dict[str, Callable[..., Any]] = {}
deliberate_gradients: set[str] = set()


def _name(kernel: type | str) -> str:
    return kernel if isinstance(kernel, str) else kernel.__name__


def set_reference(kernel: type | str, reference: Callable[..., Any]) -> None:
    """Holds an `autograd.Function`, or an operator such as "mylib::attend", to `reference`.

    That gets the same arguments, in float64. Autograd's gradients of it are the expected ones.
    """
    references[_name(kernel)] = reference


def allow_gradient(kernel: type | str) -> None:
    """Declares that its gradient is not its slope by design, as in a straight-through estimator."""
    deliberate_gradients.add(_name(kernel))
