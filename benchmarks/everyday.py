"""The loops that people give to Numba, beside the same source there, and beside our own code with less done to it."""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import everyday_kernels, irregular_kernels, peers
from benchmarks.chart import Bars
from benchmarks.timing import ms, race, table
from hybrid.testing.agreement import using_threads

GROUPS = {"Everyday kernels": (everyday_kernels, 2.5), "Irregular kernels": (irregular_kernels, 1.6)}
FLOOR = 0.9  # of the best other way


def names_in(module: ModuleType) -> list[str]:
    return [name for name in vars(module) if hasattr(module, f"{name}_args")]


def _in_numba(module: ModuleType, threaded: bool) -> dict[str, Any]:
    import numba

    source = Path(str(module.__file__)).read_text().replace("from hybrid import hybrid", "")
    if threaded:
        source = re.sub(r" in range(\(.*# prange)", r" in prange\1", source)
    scope = {"hybrid": numba.njit(parallel=threaded), "prange": numba.prange}
    exec(source, scope)
    return scope


def _on_one_thread(kernel: Callable[..., object]) -> Callable[..., object]:
    def call(*args: object) -> object:
        with using_threads(1):
            return kernel(*args)

    return call


def _is_close(ours: Any, theirs: Any) -> bool:
    """Numba's transcendental functions differ in their last bits."""
    dtype = np.asarray(theirs).dtype
    tolerance = 1000 * np.finfo(dtype).eps if dtype.kind == "f" else 0
    return np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def _measure(module: ModuleType, name: str, in_numba: dict[str, dict[str, Any]]) -> tuple[dict[str, float], bool]:
    kernel = getattr(module, name)
    kernels = {"ours": kernel, "alone": _on_one_thread(kernel), "plain": kernel.with_options(auto=False)}
    kernels |= {who: scope[name] for who, scope in in_numba.items()}
    if "prange" not in kernels["prange"].py_func.__code__.co_names:
        del kernels["prange"]
    args = {who: getattr(module, f"{name}_args")() for who in kernels}
    calls = {who: lambda who=who: kernels[who](*args[who]) for who in kernels}
    for call in calls.values():
        call()
    is_right = all(map(_is_close, args["ours"], args["numba"]))
    seconds = race(calls, rounds=5)
    seconds["numba"] = min(seconds["numba"], seconds.pop("prange", np.inf))
    return seconds, is_right


def _group(title: str, module: ModuleType, target: float, bars: Bars) -> bool:
    in_numba = {"numba": _in_numba(module, False), "prange": _in_numba(module, True)}
    ratios, behind, wrong = {}, [], []

    def row(name: str) -> tuple[str, ...]:
        seconds, is_right = _measure(module, name, in_numba)
        ratios[name] = seconds["numba"] / seconds["ours"]
        behind.extend([name] * (min(seconds.values()) < FLOOR * seconds["ours"]))
        wrong.extend([name] * (not is_right))
        times = [ms(seconds[who]) for who in ("ours", "alone", "plain", "numba")]
        return name + " (wrong)" * (not is_right), *times, f"{ratios[name]:.2f}"

    table((title, "Ours, ms", "One thread, ms", "`auto=False`, ms", "Numba, ms", "Ratio"), map(row, names_in(module)))
    print(f"Geometric mean {statistics.geometric_mean(ratios.values()):.2f}, with a target of {target}.", end=" ")
    print(f"Under {FLOOR} of the best other way: {', '.join(behind) or 'none'}.\n")
    bars["Everyday loops, over Numba"] += [(name, ratio) for name, ratio in ratios.items() if name not in wrong]
    return not wrong


def main(bars: Bars) -> bool:
    """Whether all our results were right."""
    if not peers.installed("numba"):
        print("Skipped: Numba is not installed.\n")
        return True
    outcomes = [_group(title, module, target, bars) for title, (module, target) in GROUPS.items()]
    return all(outcomes)
