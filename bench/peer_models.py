"""The zoo, the task and the recipe, built from the public classes of torch-dimensions."""

import importlib
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

SEED = 20260803
BATCH = 4
T_LEN = 6
LEARNING_RATE = 3e-3
PRESENT_CELLS = "11101110 11111111 01111111 10111110 01101011 11100110"


def import_peer(device: torch.device) -> Any:
    os.environ["TD_NO_AUTO_INSTALL"] = "1"
    if device.type != "cuda":
        # Wherever Triton can be imported, Mamba-2 and Mamba-3 give it their CPU tensors, and fail.
        sys.modules["triton"] = None  # type: ignore[assignment]
    return importlib.import_module("torch_dimensions")


def sparse_2d(td: Any) -> Any:
    valid = torch.tensor([[cell == "1" for cell in row] for row in PRESENT_CELLS.split()])
    return td.Lattice(shape=(6, 8), names=("h", "w"), valid=valid, time=True)


def dense_3d(td: Any) -> Any:
    return td.Lattice(shape=(4, 5, 6), names=("d", "h", "w"), time=True)


@dataclass(frozen=True)
class Definition:
    model_class: str
    options: dict[str, Any]
    width: int = 32
    layers: int = 4
    lattice: Callable[[Any], Any] = sparse_2d


MAMBA3_MIXER = {"headdim": 32}
# Mamba-2's other route needs the kernels of mamba-ssm, which is no dependency of the peer.
MAMBA2_MIXER = {"headdim": 32, "use_mem_eff_path": False}
ZOO = {
    "lstm_2d_sparse": Definition("LSTM", {}, layers=6),
    "gru_2d_sparse": Definition("GRU", {}, layers=6),
    "s4d_portable_2d": Definition("S4D", {"d_state": 16, "portable": True}),
    "s4d_upstream_2d": Definition("S4D", {"d_state": 16}),
    "s4_upstream_2d": Definition("S4", {"d_state": 16}),
    "mamba_portable_2d": Definition("Mamba", {"d_state": 8, "portable": True}),
    "mamba_upstream_2d": Definition("Mamba", {"d_state": 8}),
    "mamba2_2d": Definition("Mamba2", {"d_state": 16, "mixer_kwargs": MAMBA2_MIXER}, width=64),
    "mamba3_2d": Definition("Mamba3", {"d_state": 64, "mixer_kwargs": MAMBA3_MIXER}, width=64),
    "transformer_scan_2d": Definition("Transformer", {}),
    "transformer_cafa_2d": Definition("Transformer", {"method": "cafa"}),
    "transformer_flatten_2d": Definition("Transformer", {"method": "flatten"}),
    "cnn_2d_sparse": Definition("CNN", {}),
    "tcn_2d_sparse": Definition("TCN", {}),
    "mamba_upstream_3d": Definition("Mamba", {"d_state": 8}, layers=6, lattice=dense_3d),
    "lstm_3d": Definition("LSTM", {}, layers=6, lattice=dense_3d),
}


def is_state_space_parameter(name: str) -> bool:
    leaf = name.rpartition(".")[2]
    if ".block.layer.kernel." in name:
        return leaf in ("inv_dt", "A_real", "A_imag", "B", "P")
    return name.endswith((".block.A_log", ".block.D", ".block.dt_bias"))


def rate_factor(step: int, steps: int) -> float:
    warmup = max(1, steps // 10)
    if step < warmup:
        return (step + 1) / warmup
    return 0.5 * (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup)))


class Problem:
    """One model of the zoo with its head and its stream of batches."""

    def __init__(self, name: str, device: torch.device) -> None:
        row = ZOO[name]
        td = import_peer(device)
        lattice = row.lattice(td)
        build = getattr(td, row.model_class)
        torch.manual_seed(SEED)
        self.model: nn.Module = build(row.width, row.layers, lattice, d_input=1, **row.options)
        self.model.to(device)
        self.head = nn.Linear(row.width, 1).to(device)
        self.parameters = [*self.model.parameters(), *self.head.parameters()]
        self.device = device
        present = torch.ones(lattice.shape) if lattice.valid is None else lattice.valid
        self._mask = present.float().unsqueeze(-1).to(device)
        self._noise = torch.Generator().manual_seed(SEED + 1)

    def n_params(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    def next_batch(self) -> tuple[Tensor, Tensor]:
        noise = torch.randn(BATCH, T_LEN, *self._mask.shape, generator=self._noise).to(self.device)
        return noise * self._mask, noise.cumsum(-2) * self._mask

    def loss(self, inputs: Tensor, target: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.head(self.model(inputs)), target)

    def optimizer(self, **options: Any) -> torch.optim.AdamW:
        groups = {(LEARNING_RATE, 0.1): list(self.head.parameters())}
        for name, parameter in self.model.named_parameters():
            if is_state_space_parameter(name):
                rate_and_decay = (1e-3, 0.0)
            else:
                rate_and_decay = (LEARNING_RATE, 0.0 if parameter.dim() == 1 else 0.1)
            groups.setdefault(rate_and_decay, []).append(parameter)
        return torch.optim.AdamW(
            [
                {"params": members, "lr": rate, "weight_decay": decay}
                for (rate, decay), members in groups.items()
            ],
            betas=(0.9, 0.95),
            eps=1e-8,
            **options,
        )

    def train_step(
        self,
        loss_of: Callable[[Tensor, Tensor], Tensor],
        batch: tuple[Tensor, Tensor],
        optimizer: torch.optim.Optimizer,
    ) -> Tensor:
        optimizer.zero_grad(set_to_none=True)
        loss = loss_of(*batch)
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        optimizer.step()
        return loss.detach()
