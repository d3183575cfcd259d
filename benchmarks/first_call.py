"""The first call of each workload, in a fresh process with an empty cache, beside Numba on the same source.

The time includes whatever either compiler imports or sets up on first use.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import ms, table

_ROUNDS = 3


def _small_arguments(name: str) -> tuple[Any, ...]:
    """Of the same kinds as the full-size ones, so that the same code is compiled and next to none of it runs."""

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


if __name__ == "__main__":
    print(_time_here(*sys.argv[1:]))
