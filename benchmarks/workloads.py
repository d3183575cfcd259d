"""The reference workloads beside their fastest peers, and beside the limits of the machine."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import inputs, kernels, machine, peers
from benchmarks.chart import Bars
from benchmarks.timing import ms, race, table

# The fastest peer's time over ours.
TARGETS = {
    "col2im": 1.5,
    "sparse_conv2d": 1.4,
    "rulebook_conv": 1.3,
    "conv2d": 0.5,
    "conv2d+fastmath": 0.8,
    "scatter_add_rows": 2.0,
    "scatter_max_rows": 1.5,
    "histogram": 1.5,
    "deposit": 2.0,
    "cumsum": 8.0,
    "gather_rows": 0.9,
    "pad": 0.9,
}


@dataclass(frozen=True)
class Result:
    label: str
    seconds: dict[str, float]
    wrong: set[str]
    share: str

    @property
    def fastest_peer(self) -> str | None:
        return min((who for who in self.seconds if who != "ours"), key=self.seconds.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return self.seconds[self.fastest_peer] / self.seconds["ours"] if self.fastest_peer else None

    def time_of(self, who: str) -> str:
        return ms(self.seconds[who]) + " (wrong)" * (who in self.wrong)


def kernel_for(label: str) -> Any:
    name, _, fastmath = label.partition("+")
    kernel = getattr(kernels, name)
    return kernel.with_options(fastmath=True) if fastmath else kernel


def arguments_for(label: str) -> tuple[Any, ...]:
    return getattr(inputs, label.partition("+")[0])()


def agree(result: Any, expected: Any) -> bool:
    """Loose enough for float32 sums in another order."""
    return np.shape(result) == np.shape(expected) and np.allclose(result, expected, rtol=1e-3, atol=2e-3)


def _traffic(name: str, args: tuple[Any, ...], result: np.ndarray) -> tuple[int, int]:
    """The bytes that must cross the memory bus if nothing starts in a cache, and the float operations."""
    read = sum(arg.nbytes for arg in args if isinstance(arg, np.ndarray))
    match name:
        case "gather_rows":
            return args[1].nbytes + len(np.unique(args[1])) * args[0][0].nbytes + result.nbytes, 0
        case "sparse_conv2d":
            touched = int(result.any(axis=2).sum()) * result[0, 0].nbytes
            return read - result.nbytes + 2 * touched, 2 * len(args[0]) * args[2].size
        case "rulebook_conv":
            flops = 2 * len(args[3]) * args[1][0].size
        case "conv2d":
            flops = 2 * result.size * args[1][0].size
        case "deposit":
            flops = 38 * len(args[1])
        case "histogram" | "pad":
            flops = 0
        case _:
            flops = args[0].size
    return read + result.nbytes, flops


def _measure(label: str, limits: machine.Limits) -> Result:
    name, kernel = label.partition("+")[0], kernel_for(label)
    contestants = peers.of(name) | {"ours": peers.returning_its_output(kernel)}
    calls = {who: bind(*arguments_for(label)) for who, bind in contestants.items()}
    results = {who: np.array(call()) for who, call in calls.items()}
    args = arguments_for(label)
    # With no peer to trust, the loops as written are the reference.
    unscheduled = peers.returning_its_output(kernel.with_options(auto=False))(*args)
    expected = next(iter(results.values())) if len(results) > 1 else unscheduled()
    wrong = {who for who, result in results.items() if not agree(result, expected)}
    seconds = race(calls)
    return Result(label, seconds, wrong, limits.share(*_traffic(name, args, expected), seconds["ours"]))


def main(labels: Sequence[str], bars: Bars) -> bool:
    """Whether all our results were right."""
    limits, results = machine.measure_limits(), []

    def rows() -> Iterator[Sequence[object]]:
        for label in labels:
            results.append(result := _measure(label, limits))
            fastest = result.fastest_peer
            others = [f"{who} {result.time_of(who)}" for who in result.seconds if who not in ("ours", fastest)]
            versus = (f"{fastest} {result.time_of(fastest)}", f"{result.ratio:.2f}") if fastest else ("none", "")
            yield label, result.time_of("ours"), *versus, TARGETS[label], result.share, ", ".join(others)

    table(("Workload", "Ours, ms", "Fastest peer, ms", "Ratio", "Target", "Share of the machine", "Others, ms"), rows())
    ratios = {result.label: result.ratio for result in results if result.ratio}
    if ratios:
        short = ", ".join(label for label, ratio in ratios.items() if ratio < TARGETS[label]) or "none"
        print(f"Geometric mean of the ratios: {statistics.geometric_mean(ratios.values()):.2f}. Under target: {short}.")
    print(limits, "A workload that fits in a cache can pass 100% of bandwidth.\n")
    if drawn := [(f"{r.label} ({r.fastest_peer})", r.ratio) for r in results if r.ratio and "ours" not in r.wrong]:
        bars["Reference workloads, over the fastest peer"] += drawn
    return not any("ours" in result.wrong for result in results)
