"""`audit`, over the C functions of audit_interface.cpp."""

import contextlib
import ctypes
import dataclasses
import functools
import json
import os
import shlex
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lockstep._installed import NATIVE, torch_libraries

_PROGRESS_SECONDS = 5.0


@dataclasses.dataclass(frozen=True)
class Operator:
    """What the audit saw of one operator."""

    name: str
    """As in "aten::addmm"."""
    calls: int
    judged: int
    """The other calls never count as passed, and `not_judged` says why."""
    sampled: int
    """How many of the judged calls were so large that only some of their rows were."""
    worst_share: float
    """The largest error over what rounding explains. Above 1 is wrong; NaN if none was judged."""
    not_judged: str


@dataclasses.dataclass
class Report:
    """Filled in when the `with` block ends. `str` gives its table."""

    passed: bool = False
    """All arithmetic in the block was judged, random draws aside, and none was wrong."""
    seconds: float = 0.0
    operators: list[Operator] = dataclasses.field(default_factory=list)
    findings: list[str] = dataclasses.field(default_factory=list)
    """A message for each wrong operator, earliest first."""
    reproducers: list[Path] = dataclasses.field(default_factory=list)
    """Scripts that show the findings with PyTorch alone."""
    gaps: list[str] = dataclasses.field(default_factory=list)
    """The arithmetic that was not judged, and why."""
    first_not_finite: list[str] = dataclasses.field(default_factory=list)
    """Which calls made the first NaN and the first infinity, rightly or not, and where."""
    text: str = dataclasses.field(default="", repr=False)

    @property
    def calls(self) -> int:
        return sum(operator.calls for operator in self.operators)

    @property
    def judged(self) -> int:
        return sum(operator.judged for operator in self.operators)

    def __str__(self) -> str:
        return self.text


class AuditError(RuntimeError):
    """An operator was wrong."""

    __module__ = "lockstep"  # for tracebacks

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report or Report()


@functools.cache
def _library() -> ctypes.CDLL:
    torch_libraries()
    import torch  # it loads the libraries that ours needs

    # flex_attention, torch.cond and their like are dispatched in Python, and must pass the audit's
    # key by. The calls that they make are then seen. The list serves those not yet imported.
    key = torch._C._dispatch_key_parse("DeferredInit")
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(key)

    # CDLL lets go of the GIL in each call, so none can deadlock with autograd's threads.
    return ctypes.CDLL(str(NATIVE / "audit.so"))


def _call(name: str, *arguments: bytes | int) -> dict[str, Any]:
    function = getattr(_library(), f"lockstep_audit_{name}")
    function.restype = ctypes.c_char_p
    answer: dict[str, Any] = json.loads(function(*arguments))
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer


def _end(report: Report, gaps: set[str]) -> None:
    fields = _call("end", json.dumps(sorted(gaps)).encode())
    fields["operators"] = [
        Operator(**row | {"worst_share": float(row["worst_share"] if row["judged"] else "nan")})
        for row in fields["operators"]
    ]
    vars(report).update(fields)


def _failure(report: Report, out: str | os.PathLike[str] | None) -> AuditError:
    """Saves the reproducers, and names them in the error."""
    try:
        folder = Path(tempfile.mkdtemp(prefix="lockstep-audit-") if out is None else out)
        scripts = _call("save_reproducers", os.fsencode(folder))["scripts"]
        report.reproducers = [folder / script for script in scripts]
        advice = [
            f"To see it with PyTorch alone: python {shlex.quote(str(script))}"
            for script in report.reproducers
        ]
        if advice:
            advice.append(
                "The tensors.pt beside it holds the call's inputs, which may be your data."
            )
    except (OSError, RuntimeError) as error:
        advice = [f"The reproducers could not be saved: {error}"]
    return AuditError("\n".join(report.findings + advice), report)


@contextlib.contextmanager
def audit(
    *, out: str | os.PathLike[str] | None = None, sample: bool = False, quiet: bool = False
) -> Iterator[Report]:
    """Holds every operator that the block calls to float64, on the very inputs that it got.

    It covers this thread and its backward passes, on any device, and changes no result. At the end
    it prints a table, unless `quiet`. If an operator was wrong, it saves a script that shows the
    fault, in the folder `out` or a new temporary one, and raises `AuditError`. If some arithmetic
    could not be judged, the table ends in PARTIAL, and the report has not `passed`.

    With `sample`, a large call is judged by some of its rows. It is quicker, but may miss a fault.
    """
    _library()
    from lockstep._gaps import noticing_gaps
    from lockstep._places import following_places

    report = Report()
    gaps: set[str] = set()
    _call("begin", bool(sample))
    try:
        with noticing_gaps(gaps), _showing_progress(quiet) as show:

            def enter(place: str) -> None:
                _call("enter_layer", place.encode())
                show(place)

            with following_places(enter):
                yield report
    except BaseException as error:
        _end(report, gaps | {f"the block ended early, by {type(error).__name__}"})
        if not report.findings:
            raise
        # A wrong operator may be why the block failed, and must not end in a clean exit.
        if isinstance(error, Exception | SystemExit):
            _conclude(report, out, quiet)
        print(_failure(report, out), file=sys.stderr, flush=True)
        raise
    _end(report, gaps)
    _conclude(report, out, quiet)


@contextlib.contextmanager
def _showing_progress(quiet: bool) -> Iterator[Callable[[str], None]]:
    """Every few seconds, prints the last place that it was given."""
    place, start, ended = "", time.monotonic(), threading.Event()

    def reach(new_place: str) -> None:
        nonlocal place
        place = new_place

    def show() -> None:
        while not quiet and not ended.wait(_PROGRESS_SECONDS):
            seconds = time.monotonic() - start
            print(f"lockstep: auditing for {seconds:.0f} s; last seen: {place}", file=sys.stderr)

    thread = threading.Thread(target=show)
    thread.start()
    try:
        yield reach
    finally:
        ended.set()
        thread.join()


def _conclude(report: Report, out: str | os.PathLike[str] | None, quiet: bool) -> None:
    if not quiet:
        print(report, flush=True)
    if report.findings:
        raise _failure(report, out)
