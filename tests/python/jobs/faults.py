"""Faults that train.py plants in its last rank, by the name in $FAULT."""

import contextlib
import itertools
import os
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1]))
from audit_case import faulty, import_torch, one_element_doubled


@contextlib.contextmanager
def corrupt_all_reduce():
    own = torch.library.get_kernel("c10d::allreduce_", "CPU")

    def corrupt(keys, tensors, *others):
        results, work = own.call_boxed(keys, tensors, *others)
        torch.distributed.Work.unbox(work).wait()
        one_element_doubled(tensors[0])
        return results, work

    library = torch.library.Library("c10d", "IMPL")
    library.impl("allreduce_", corrupt, "CPU", with_keyset=True)
    yield


def plant(name):
    is_last = int(os.environ.get("RANK", 0)) + 1 == int(os.environ.get("WORLD_SIZE", 1))
    if not name or not is_last:
        return contextlib.nullcontext()
    import_torch()
    if name == "all_reduce":
        return corrupt_all_reduce()
    if name == "once":  # in the first batch of the second step
        calls = itertools.count()
        return faulty("gelu", lambda y: one_element_doubled(y) if next(calls) == 2 else y)
    return faulty(name, lambda y: 3 * y)
