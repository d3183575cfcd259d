"""The README's chart: each kernel's speed over its peer's."""

from __future__ import annotations

from collections import defaultdict

Bars = defaultdict[str, list[tuple[str, float]]]  # by the title of their panel

_FASTER, _SLOWER = "#2a6fb0", "#c8772e"


def draw(panels: Bars, path: str) -> None:
    """Bars grow from 1 on a log scale, so that twice as fast and twice as slow look alike."""
    import matplotlib
    from matplotlib.figure import Figure

    every = [ratio for bars in panels.values() for _, ratio in bars]
    height = 1 + 0.22 * max(map(len, panels.values()))
    figure = Figure(figsize=(5.5 * len(panels), height), layout="constrained", facecolor="white")
    for axes, (title, bars) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        labels, values = zip(*sorted(bars, key=lambda bar: bar[1]), strict=True)
        colours = [_FASTER if value >= 1 else _SLOWER for value in values]
        drawn = axes.barh(labels, [value - 1 for value in values], left=1, height=0.65, color=colours)
        axes.bar_label(drawn, [f"{value:.2f}\N{MULTIPLICATION SIGN}" for value in values], padding=3)
        axes.set_xscale("log", base=2)
        axes.set_xlim(min(*every, 1) / 2, max(*every, 1) * 2)
        axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
        axes.axvline(1, color="#333333", linewidth=1)
        axes.set_title(title, fontsize=11)
        axes.margins(y=0.01)
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hybrid"}):
        figure.savefig(path, dpi=150, metadata={"Date": None} if path.endswith(".svg") else None)
