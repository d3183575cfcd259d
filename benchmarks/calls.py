"""The cost of a call that does next to nothing."""

from __future__ import annotations

import timeit
from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.timing import race, table
from hybrid import hybrid

_BATCH = 10_000  # one call is too short for the clock


def add(a, b, out):
    for i in range(a.shape[0]):
        out[i] = a[i] + b[i]


def main() -> bool:
    """Whether our result was right."""
    contestants = {"ours": hybrid(add), "numpy.add": np.add}
    if peers.installed("numba"):
        import numba

        contestants["numba"] = numba.njit(add)
    batches, wrong = {}, set()
    for who, function in contestants.items():
        a, b, out = np.ones(4), np.arange(4.0), np.zeros(4)
        function(a, b, out)
        if not np.array_equal(out, a + b):
            wrong.add(who)
        timer = timeit.Timer("f(a, b, out)", globals={"f": function, "a": a, "b": b, "out": out})
        batches[who] = partial(timer.timeit, _BATCH)
    rows = [
        (who, f"{seconds / _BATCH * 1e9:.0f}" + " (wrong)" * (who in wrong)) for who, seconds in race(batches).items()
    ]
    table(("A call on three arrays of four elements", "ns"), rows)
    return "ours" not in wrong
