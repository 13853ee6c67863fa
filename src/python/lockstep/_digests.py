"""Small summaries that depend on every element of a tensor."""

import torch
from torch import Tensor

BINS = 251  # a prime, so that a row's elements fall in different bins
_SLAB = BINS << 14
_WORDS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.int64}


def folded(x: Tensor) -> Tensor:
    """(2, bins): the sum of the elements in each bin, and the root of the sum of their squares."""
    totals = torch.zeros(2, BINS, dtype=torch.float64, device="cpu" if x.is_mps else x.device)
    for slab in x.detach().reshape(-1).split(_SLAB):
        wide = slab.to(totals.device).double()
        rows = torch.nn.functional.pad(wide, (0, -len(wide) % BINS)).view(-1, BINS)
        totals += torch.stack([rows.sum(0), rows.square().sum(0)])
    totals[1].sqrt_()
    return totals


def checksum(x: Tensor) -> Tensor:
    """Of its bits and their order."""
    total = torch.zeros((), dtype=torch.int64, device=x.device)
    for slab in x.detach().contiguous().view(-1).view(_WORDS[x.itemsize]).split(_SLAB):
        total = (
            1000003 * total + (slab * torch.arange(1, 2 * len(slab) + 1, 2, device=x.device)).sum()
        )
    return total
