"""The judge, which is in C++: see audit_interface.cpp."""

import contextlib
import ctypes
import enum
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from lockstep._installed import NATIVE, torch_libraries

KEY = "DeferredInit"  # the dispatch key on which the audit sees calls


class Mode(enum.IntEnum):
    """What a thread's calls are, as in audit/session.h."""

    AUDITED = 0
    IN_REGION = 1
    PAUSED = 2
    TWIN = 3


@functools.cache
def library() -> ctypes.CDLL:
    torch_libraries()
    import torch  # it loads the libraries that ours needs

    # flex_attention, torch.cond and their like are dispatched in Python, and must pass the audit's
    # key by. The calls that they make are then seen. The list serves those not yet imported.
    key = torch._C._dispatch_key_parse(KEY)
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(key)

    # CDLL lets go of the GIL in each call, so none can deadlock with autograd's threads.
    return ctypes.CDLL(str(NATIVE / "audit.so"))


def call(name: str, *arguments: object) -> Any:
    function = getattr(library(), f"lockstep_{name}")
    function.restype = ctypes.c_char_p
    answer = json.loads(function(*arguments))
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer["result"]


def request(name: str, *arguments: object) -> Any:
    text = json.dumps(arguments, ensure_ascii=False)
    return call("request", name.encode(), text.encode(errors="replace"))


def set_mode(mode: Mode) -> Mode:
    """Returns the one before."""
    return Mode(library().lockstep_set_mode(mode))


def current_mode() -> Mode:
    mode = set_mode(Mode.PAUSED)
    set_mode(mode)
    return mode


@contextlib.contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    before = set_mode(mode)
    try:
        yield
    finally:
        set_mode(before)


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


@contextlib.contextmanager
def forgiving(what: str) -> Iterator[None]:
    """A fault of ours leaves a gap, and never ends the job."""
    try:
        yield
    except Exception as error:
        request("gap", f"{what} could not be audited: {first_line(error)}")


@contextlib.contextmanager
def replacing(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Puts `wrap(function)` in the place of a module's or class's function."""
    own = vars(owner).get(name)
    setattr(owner, name, wrap(getattr(owner, name)))
    try:
        yield
    finally:
        delattr(owner, name) if own is None else setattr(owner, name, own)
