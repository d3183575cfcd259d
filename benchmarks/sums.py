"""NumPy's reductions inside a kernel, against NumPy itself."""

from __future__ import annotations

from functools import partial

import numpy as np

from benchmarks.timing import race, table
from hybrid import hybrid

CASES = {
    "`x.sum()` of 10 million": (lambda x: x.sum(), (10**7,)),
    "`x.var()` of 10 million": (lambda x: x.var(), (10**7,)),
    "`x @ x` of 10 million": (lambda x: x @ x, (10**7,)),
    "`x @ x` of 100,000": (lambda x: x @ x, (10**5,)),
    "`x.sum(axis=0)` of 2,000 x 2,000": (lambda x: x.sum(axis=0), (2000, 2000)),
    "`x.sum(axis=1)` of 2,000 x 2,000": (lambda x: x.sum(axis=1), (2000, 2000)),
    "`x.T.sum()` of 2,000 x 2,000": (lambda x: x.T.sum(), (2000, 2000)),
    "`x.sum()` of a million x 3": (lambda x: x.sum(), (10**6, 3)),
}


def main() -> bool:
    """Whether our results were right."""
    agree = []

    def ratio(function, shape, dtype):
        x, kernel = np.random.default_rng(0).random(shape, dtype), hybrid(function)
        agree.append(np.allclose(kernel(x), function(x.astype(np.float64)), rtol=100 * np.finfo(dtype).eps, atol=0))
        seconds = race({"ours": partial(kernel, x), "numpy": partial(function, x)}, rounds=5)
        return f"{seconds['numpy'] / seconds['ours']:.2f}" + " (wrong)" * (not agree[-1])

    rows = ((name, ratio(*case, np.float32), ratio(*case, np.float64)) for name, case in CASES.items())
    table(("Ratio to NumPy", "float32", "float64"), rows)
    return all(agree)
