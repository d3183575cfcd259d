"""The README's chart: each workload's speed over its fastest peer's."""

from __future__ import annotations

import matplotlib
from matplotlib.figure import Figure

_FASTER, _SLOWER = "#2a6fb0", "#c8772e"


def draw(ratios: list[tuple[str, float]], path: str) -> None:
    """Bars grow from 1 on a log scale, so that twice as fast and twice as slow look alike."""
    labels, values = zip(*sorted(ratios, key=lambda item: item[1]), strict=True)
    figure = Figure(figsize=(7.5, 1 + 0.28 * len(values)), layout="constrained", facecolor="white")
    axes = figure.subplots()
    colours = [_FASTER if value >= 1 else _SLOWER for value in values]
    bars = axes.barh(labels, [value - 1 for value in values], left=1, height=0.65, color=colours)
    axes.bar_label(bars, [f"{value:.2f}\N{MULTIPLICATION SIGN}" for value in values], padding=3)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(values[0], 1) / 1.5, max(values[-1], 1) * 1.5)
    axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    axes.axvline(1, color="#333333", linewidth=1)
    axes.set_xlabel("Speed over the fastest peer (in brackets)")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hybrid"}):
        figure.savefig(path, dpi=150, metadata={"Date": None} if path.endswith(".svg") else None)
