"""The Llama as a PyTorch user who wants speed would write it: fp32 weights, under bf16 autocast."""

import statistics
import time
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Layer(nn.Module):
    def __init__(self, row: dict[str, Any]) -> None:
        super().__init__()
        width, hidden = row["width"], row["hidden"]
        self.head_width = width // row["heads"]
        self.heads = [row["heads"], row["kv_heads"], row["kv_heads"]]
        self.attention_norm = nn.RMSNorm(width, 1e-5)
        self.attention_in = nn.Linear(width, sum(self.heads) * self.head_width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, 1e-5)
        self.mlp_in = nn.Linear(width, 2 * hidden, bias=False)
        self.mlp_out = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def turned(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)

        heads = self.attention_in(self.attention_norm(x)).unflatten(-1, (-1, self.head_width))
        query, key, value = heads.transpose(1, 2).split(self.heads, 1)
        attended = functional.scaled_dot_product_attention(
            turned(query), turned(key), value, is_causal=True, enable_gqa=True
        )
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        gate, up = self.mlp_in(self.mlp_norm(x)).chunk(2, -1)
        out: Tensor = x + self.mlp_out(functional.silu(gate) * up)
        return out


class Head(nn.Module):
    def __init__(self, row: dict[str, Any]) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(row["width"], 1e-5)
        self.table = nn.Embedding(row["vocabulary"], row["width"])

    def forward(self, x: Tensor, targets: Tensor) -> Tensor:
        scores = functional.linear(self.norm(x), self.table.weight)
        return functional.cross_entropy(scores.flatten(0, 1).float(), targets.flatten())


def time_training(run: dict[str, Any], compiled: bool, steps: int) -> dict[str, Any]:
    """Trains the model of one of pretrain's manifests, at its sizes and on its device."""
    row, device = run["models"][0]["definition"], torch.device(run["device"])
    torch.set_num_threads(run["machine"]["threads"])
    with device:
        head = Head(row)
        layers = [Layer(row) for _ in range(row["depth"])]
        tokens = torch.randint(row["vocabulary"], (run["batch"], run["t_len"] + 1))
        half = layers[0].head_width // 2
        angles = torch.arange(run["t_len"])[:, None] / 500_000 ** (torch.arange(half) / half)
    weights = [weight for module in (head, *layers) for weight in module.parameters()]
    for weight in weights:
        if weight.dim() > 1:
            nn.init.normal_(weight, std=0.02)
    for module in (head, *layers) if compiled else ():
        module.compile()
    optimizer = torch.optim.AdamW(weights, row["lr"], fused=True)
    circle = angles.cos(), angles.sin()

    def timed_step() -> float:
        start = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16):
            x = head.table(tokens[:, :-1])
            for layer in layers:
                x = layer(x, *circle)
            loss = head(x, tokens[:, 1:])
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()
        if not loss.isfinite():  # which also waits for the device
            raise RuntimeError("the loss is not finite")
        return time.perf_counter() - start

    timed_step()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    seconds = statistics.median(timed_step() for _ in range(steps))
    return {
        "tokens_per_second": run["batch"] * run["t_len"] / seconds,
        "n_params": sum(weight.numel() for weight in weights),
        "peak_device_bytes": torch.cuda.max_memory_allocated(device)
        if device.type == "cuda"
        else None,
    }
