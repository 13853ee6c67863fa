"""Holds what each rank got from a collective to what the ranks gave. They trade digests through
their store when the audit ends, so the job's own groups carry nothing more."""

import collections
import dataclasses
import datetime
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from lockstep._digests import BINS, checksum, folded
from lockstep._regions import NotJudgedError, Output, judge, pass_over, tensors_in

_PATIENCE = datetime.timedelta(minutes=10)  # for a rank whose audit is slower
_earlier_keys: list[str] = []  # which the others have read by the time of the next audit


@dataclasses.dataclass
class _Transfer:
    name: str
    reduction: str  # such as SUM; empty if pieces are only moved
    dtype: torch.dtype
    is_short: bool  # each bin holds one element
    sent: list[Any]  # digests
    got: list[Any]
    sources: list[list[tuple[int, int]]]  # of each piece got: the ranks, and which of their pieces


def _digests(pieces: list[Tensor], reduction: str) -> list[Any]:
    """What is only moved is judged by its bits alone."""
    return [[checksum(x), folded(x) if reduction else None] for x in pieces]


def _route(
    name: str, arguments: Any, rank: int, size: int
) -> tuple[list[Tensor], list[Tensor], Any]:
    """The pieces sent, those got, and their sources."""
    first, second, ranks = tensors_in(arguments[0]), tensors_in(arguments[1]), range(size)

    def parts(wholes: list[Tensor], count: int) -> list[Tensor]:
        split = len(wholes) == count  # else it is given as a list of its parts
        return [part for x in wholes for part in (x.view(size, -1) if split else [x])]

    if "allreduce" in name:
        return first, first, [[(r, i) for r in ranks] for i in range(len(first))]
    if "broadcast" in name:
        return first, first, [[(arguments[2], 0)]] * len(first)
    if "allgather" in name:
        return (
            second,
            parts(first, len(second)),
            [[(r, i)] for i in range(len(second)) for r in ranks],
        )
    if "reduce_scatter" in name:
        return (
            parts(second, len(first)),
            first,
            [[(r, i * size + rank) for r in ranks] for i in range(len(first))],
        )
    raise NotJudgedError("this kind of collective is not followed")


def _unboxed(values: Any, kind: Any) -> Any:
    boxes: Iterator[Any] = (value for value in values if isinstance(value, torch.ScriptObject))
    return next((box for box in boxes if box._type().name() == kind), None)


class Collectives:
    """Those of one audit."""

    def __init__(self) -> None:
        self._groups: dict[str, tuple[str, int, int, list[_Transfer]]] = {}

    def begin(self, name: str, arguments: Any) -> Callable[[Any], None] | None:
        """Returns what to call with its results."""
        if "barrier" in name:
            return None
        group: Any = dist.ProcessGroup.unbox(_unboxed(arguments, "ProcessGroup"))
        try:
            sent, got, sources = _route(name, arguments, group.rank(), group.size())
        except NotJudgedError as reason:
            pass_over(name, str(reason))
            return None
        if group.group_name not in self._groups:
            # Its count of collectives is the same on each rank, however many audits each has made.
            key = f"lockstep/{group.group_name}/{group._get_sequence_number_for_group()}"
            self._groups[group.group_name] = key, group.rank(), group.size(), []
            _store().set(f"{key}/{group.rank()}/begun", "")
        operation = _unboxed(arguments, "ReduceOp")
        reduction = dist.ReduceOp.RedOpType(operation.op()).name if operation is not None else ""
        is_short = all(x.numel() <= BINS for x in got)
        transfer = _Transfer(
            name, reduction, got[0].dtype, is_short, _digests(sent, reduction), [], sources
        )
        self._groups[group.group_name][3].append(transfer)

        def finish(results: Any) -> None:
            box = _unboxed(results, "Work")
            if box is not None and (work := dist.Work.unbox(box)):
                work.wait()
            transfer.got = _digests(got, reduction)

        return finish

    def publish(self) -> None:
        for key, rank, _, transfers in self._groups.values():
            rows = [[t.name, t.sent, t.got] for t in transfers]
            _store().set(f"{key}/{rank}", json.dumps(rows, default=Tensor.tolist))

    def judge(self) -> None:
        while self._groups and _earlier_keys:
            _store().delete_key(_earlier_keys.pop())
        for key, rank, size, transfers in self._groups.values():
            keys = [f"{key}/{r}" for r in range(size)]
            _earlier_keys.extend([keys[rank], f"{keys[rank]}/begun"])
            if not _store().check([f"{each}/begun" for each in keys]):
                for transfer in transfers:
                    pass_over(transfer.name, "not every rank audited it")
                continue
            _store().wait(keys, _PATIENCE)
            records = [json.loads(_store().get(each)) for each in keys]
            for turn, transfer in enumerate(transfers):
                rows = [record[turn] for record in records if turn < len(record)]
                judge(transfer.name, functools.partial(_twin, transfer, rows, rank, size), tries=1)


def _store() -> Any:
    return dist.distributed_c10d._get_default_store()


def _twin(transfer: _Transfer, rows: list[Any], rank: int, size: int, _: int) -> Iterator[Output]:
    """`rows` has each rank's name, pieces sent and pieces got."""
    if [(name, bool(got)) for name, _, got in rows] != [(transfer.name, True)] * size:
        raise NotJudgedError("not every rank audited it")

    def tensor(values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.int64 if isinstance(values, int) else torch.float64)

    adds = transfer.reduction in ("SUM", "AVG")
    choose = (
        {"MAX": torch.amax, "MIN": torch.amin}.get(transfer.reduction)
        if transfer.is_short
        else None
    )
    for piece, sources in enumerate(transfer.sources):
        bits, folds = rows[rank][2][piece]
        sent = [rows[source][1][index] for source, index in sources]
        if not transfer.reduction:
            label = f"the checksum of what rank {sources[0][0]} sent"
            yield label, tensor(bits), tensor(sent[0][0]), tensor(sent[0][0])
            continue
        given = tensor([digest[1] for digest in sent])  # (ranks, 2, bins)
        sums = given[:, 0].sum(0) / (size if transfer.reduction == "AVG" else 1)
        if choose:
            sums = choose(given[:, 0], 0)
            yield f"tensor {piece}", tensor(folds[0]), sums, sums
        if adds:
            stray = torch.zeros_like(sums)
            if transfer.dtype.is_floating_point:
                limits, terms = torch.finfo(transfer.dtype), given[:, 1].sum(0)
                stray = (limits.eps * size * (terms + sums.abs())).where(
                    terms < limits.max, torch.inf
                )
            yield f"the sums of tensor {piece}", tensor(folds[0]), sums, sums + stray + 1e-30
        if "allreduce" in transfer.name:
            others = [row[2][piece] for row in rows]
            usual, count = collections.Counter(other[0] for other in others).most_common(1)[0]
            if 2 * count <= size:
                # Without a majority, only a far larger error elsewhere clears this rank.
                errors = {other[0]: (tensor(other[1][0]) - sums).norm() for other in others}
                own = errors.pop(bits)
                usual = next((each for each, e in errors.items() if not e > 8 * own), bits)
            yield f"the checksum of tensor {piece}", tensor(bits), tensor(usual), tensor(usual)
    if transfer.reduction and not adds and not choose:
        raise NotJudgedError(f"{transfer.reduction} is only compared between the ranks")
