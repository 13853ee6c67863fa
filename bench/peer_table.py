"""Ratios of our speed to the peer's, and their table.

A model's results map "lockstep" and each of the peer's modes to an object that holds either
"steps_per_second" or "error".
"""

from statistics import geometric_mean
from typing import Any

from peer_pool import TIMED_OUT

MODES = ("python", "graph", "compiled")
# What each ratio is taken against: the fastest of these modes.
BASELINES = {"python": ("python",), "tuned": ("graph", "compiled")}

Results = dict[str, dict[str, Any]]


def speed(results: Results, side: str) -> float | None:
    row = results.get(side, {})
    return None if "error" in row else row.get("steps_per_second")


def ratio(results: Results, baseline: str) -> float | None:
    ours = speed(results, "lockstep")
    theirs = max(speed(results, mode) or 0 for mode in BASELINES[baseline])
    return ours / theirs if ours and theirs else None


def summarize(models: dict[str, Results]) -> dict[str, dict[str, Any]]:
    summary = {}
    for baseline, modes in BASELINES.items():
        ratios = {name: r for name, results in models.items() if (r := ratio(results, baseline))}
        if ratios:
            summary[baseline] = {
                "ratios": ratios,
                "geometric_mean": geometric_mean(ratios.values()),
                "worst": min(ratios.values()),
                "worst_model": min(ratios, key=ratios.__getitem__),
                # With more time the peer might have been faster on these.
                "cut_short": [
                    name
                    for name in ratios
                    if any(models[name].get(mode, {}).get("error") == TIMED_OUT for mode in modes)
                ],
            }
    return summary


def speed_cell(results: Results, side: str) -> str:
    if value := speed(results, side):
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    if side not in results:
        return "-"
    return "too late" if results[side].get("error") == TIMED_OUT else "fails"


def render(models: dict[str, Results]) -> str:
    summary = summarize(models)
    sides = ["lockstep", *(mode for mode in MODES if any(mode in row for row in models.values()))]
    table = [["steps per second", *sides, *(f"over {baseline}" for baseline in summary)]]
    for name, results in models.items():
        ratios = [entry["ratios"].get(name) for entry in summary.values()]
        speeds = [speed_cell(results, side) for side in sides]
        table.append([name, *speeds, *(f"{r:.2f}x" if r else "-" for r in ratios)])
    lines = [f"{row[0]:<24}" + "".join(f"{cell:>12}" for cell in row[1:]) for row in table]

    lines.append("")
    for baseline, entry in summary.items():
        lines.append(
            f"Over {baseline}, on {len(entry['ratios'])} of {len(models)} models: geometric mean "
            f"{entry['geometric_mean']:.2f}x, worst {entry['worst']:.2f}x ({entry['worst_model']})"
        )
        if entry["cut_short"]:
            lines.append(f"  The deadline may flatter us on {', '.join(entry['cut_short'])}")
    for name, results in models.items():
        lines += [
            f"{name}, {side}: {row['error']}" for side, row in results.items() if "error" in row
        ]
    return "\n".join(lines)
