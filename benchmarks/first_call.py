"""First calls, beside serial Numba on the same source.

A cold one is in a fresh process with an empty cache, and includes whatever either compiler imports on first use.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import ms, table

_ROUNDS = _CALLS = 3


def _small_arguments(name: str) -> tuple[Any, ...]:
    """Of the same kinds as the full-size ones, so that next to nothing runs."""

    def floats(*shape: int) -> np.ndarray:
        return np.ones(shape, np.float32)

    index, narrow = np.arange(2), np.arange(2, dtype=np.int32)
    return {
        "col2im": (floats(2, 2, 3, 3, 2, 2), 2, 2),
        "sparse_conv2d": (floats(2, 2), np.ones((2, 2), np.int32), floats(2, 3, 3, 2), floats(4, 4, 2)),
        "rulebook_conv": (floats(2, 2), floats(1, 2, 2), narrow, narrow, narrow),
        "conv2d": (floats(2, 2, 4, 4), floats(2, 2, 3, 3), floats(2, 2, 2, 2)),
        "scatter_add_rows": (floats(2, 2), index, floats(2, 2)),
        "scatter_max_rows": (floats(2, 2), index, floats(2, 2)),
        "histogram": (narrow, 2),
        "deposit": (np.zeros((2, 3)), np.ones(2), np.zeros((2, 2, 2))),
        "cumsum": (floats(2, 2),),
        "gather_rows": (floats(2, 2), index),
        "pad": (floats(2, 2, 2, 2), 1),
    }[name]


def _compile_time(kernel: Any, args: tuple[Any, ...]) -> float:
    """How much longer the first calls take than as many later ones. Several, since a race may compile in any."""
    marks = [time.perf_counter()]
    for _ in range(2):
        for _ in range(_CALLS):
            kernel(*args)
        marks.append(time.perf_counter())
    return (marks[1] - marks[0]) - (marks[2] - marks[1])


def _in_a_warm_process(label: str, cases: Sequence[tuple[Any, Callable[[], Any]]]) -> Sequence[str]:
    """The medians over kernels, each with a maker of full-size arguments."""
    import numba

    times = [
        [_compile_time(each, args()) for each in (kernel.with_options(cache=False), numba.njit(kernel.__wrapped__))]
        for kernel, args in cases
    ]
    return label, *map(ms, np.median(times, axis=0))


def _warm_rows() -> Iterator[Sequence[str]]:
    from benchmarks import cavity, everyday_kernels

    own = vars(everyday_kernels)
    cases = [(kernel, own[f"{name}_args"]) for name, kernel in own.items() if f"{name}_args" in own]
    _in_a_warm_process("", cases[:1])
    yield _in_a_warm_process("everyday kernels, median", cases)
    yield _in_a_warm_process(
        "cavity flow, as long slice statements in a time loop", [(cavity.cavity_flow, cavity.cavity_flow_args)]
    )


def _time_here(who: str, label: str) -> float:
    name = label.partition("+")[0]
    if who == "numba":
        from benchmarks.peers import same_source_in_numba

        call = same_source_in_numba(name, fastmath=name != label)(*_small_arguments(name))
    else:
        from benchmarks import kernels

        kernel, args = getattr(kernels, name).with_options(fastmath=name != label), _small_arguments(name)

        def call() -> object:
            return kernel(*args)

    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _time_in_fresh_process(who: str, label: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "benchmarks.first_call", who, label]
        environment = os.environ | {"HYBRID_CACHE_DIR": cache}
        return float(subprocess.check_output(command, env=environment, cwd=Path(__file__).parent.parent))


def main(labels: Sequence[str]) -> None:
    from benchmarks.peers import installed

    seconds: dict[str, list[float]] = {who: [] for who in ("ours", "numba") if who == "ours" or installed(who)}

    def rows() -> Iterator[Sequence[str]]:
        for label in labels:
            rounds = [{who: _time_in_fresh_process(who, label) for who in seconds} for _ in range(_ROUNDS)]
            for who, times in seconds.items():
                times.append(statistics.median(each[who] for each in rounds))
            yield label, *(ms(times[-1]) for times in seconds.values())
        yield "median", *(ms(statistics.median(times)) for times in seconds.values())

    table(("First call, cold", *(f"{who.capitalize()}, ms" for who in seconds)), rows())
    if "numba" in seconds:
        table(("Compiling, in a warm process", "Ours, ms", "Numba, ms"), _warm_rows())


if __name__ == "__main__":
    print(_time_here(*sys.argv[1:]))
