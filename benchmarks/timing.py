"""Time calls against each other, and print the results as Markdown."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

_TURN_SECONDS = 0.1
_HOPELESS = 5  # a contestant this many times slower than the best sits out the later rounds


def race(calls: dict[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """Median seconds a call. Rounds are interleaved, so that drift hits every contestant alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if samples[name] and min(samples[name]) > _HOPELESS * min(min(s) for s in samples.values() if s):
                continue
            time.sleep(0.05)  # The last contestant's threads may still be spinning.
            samples[name].append(_turn(call))
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def _turn(call: Callable[[], object]) -> float:
    stop = time.perf_counter() + _TURN_SECONDS
    times: list[float] = []
    while (start := time.perf_counter()) < stop or not times:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:,.0f}"
