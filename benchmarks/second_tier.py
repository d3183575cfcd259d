"""Kernels that the scheduler was not shaped around, against the same source under Numba."""

import statistics
import sys
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks import second_tier_kernels as kernels
from benchmarks.inputs import integers, normal
from benchmarks.timing import ms, race, table


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def skewed(high, count):
    """Half of the draws fall on the first 6% of the values."""
    return (np.random.default_rng(count).random(count) ** 4 * high).astype(np.int64)


def csr(rows, per_row):
    starts = np.cumsum([0, *np.random.default_rng(rows).poisson(per_row, rows)])
    return starts, integers(rows, starts[-1], np.int32), normal(starts[-1])


# What is particular about each, the loop that Numba can run with prange, and the arguments.
CASES = {
    "matmul": ("500 x 300 x 400", "i", lambda: (normal(500, 300), normal(300, 400))),
    "matmul_ikj": ("float64, 512 cubed", "i", lambda: (normal(512, 512, dtype=np.float64),) * 2),
    "conv_nhwc": (
        "3 to 50 channels, run-time stride, `ndindex`",
        "y",
        lambda: (normal(229, 229, 3), normal(5, 5, 3, 50), 2, zeros(113, 113, 50)),
    ),
    "conv_padded": ("border `if`, ReLU", "k", lambda: (normal(32, 50, 50), normal(32, 32, 3, 3), zeros(32, 50, 50))),
    "depthwise_conv": ("50 channels", "c", lambda: (normal(50, 114, 114), normal(50, 3, 3), zeros(50, 112, 112))),
    "transposed_conv": (
        "run-time stride",
        "k",
        lambda: (normal(32, 40, 40), normal(32, 32, 4, 4), 2, zeros(32, 82, 82)),
    ),
    "csr_matvec": ("16 a row", "i", lambda: (*csr(200_000, 16), normal(200_000))),
    "csr_matmul": ("50 columns", "i", lambda: (*csr(100_000, 10), normal(100_000, 50))),
    "weighted_histogram": (
        "float64, 1,000 bins",
        None,
        lambda: (integers(1000, 5_000_000), normal(5_000_000, dtype=np.float64), zeros(1000, dtype=np.float64)),
    ),
    "message_passing": (
        "slices, skewed targets",
        None,
        lambda: (
            normal(50_000, 50),
            integers(50_000, 500_001)[1:],
            skewed(50_000, 500_000),
            normal(500_000),
            zeros(50_000, 50),
        ),
    ),
    "sorted_segments": (
        "sorted indices, columns first",
        "f",
        lambda: (normal(200_000, 32), np.sort(integers(10_000, 200_000)), zeros(10_000, 32)),
    ),
    "splat_colours": (
        "3 channels, two indices",
        None,
        lambda: (integers(1000, 4_000_000, np.int32).reshape(-1, 2), normal(2_000_000, 3), zeros(1000, 1000, 3)),
    ),
    "stencil": (
        "float64, border `if`",
        "i",
        lambda: (normal(1000, 1000, dtype=np.float64), zeros(1000, 1000, dtype=np.float64)),
    ),
    "column_sums": (
        "int32 into int64",
        "j",
        lambda: (integers(99, 4_000_000, np.int32).reshape(2000, -1), zeros(2000, dtype=np.int64)),
    ),
    "activation": ("`exp`, `log`, `tanh`", "i", lambda: (normal(1000, 500), normal(500), zeros(1000, 500))),
    "distances": ("50 dimensions", "i", lambda: (normal(600, 50), normal(700, 50), zeros(600, 700))),
}


def measure(name):
    """Seconds for us and for the faster Numba, and whether the results agree."""
    _, prange, make = CASES[name]
    source = Path(kernels.__file__)
    contestants = {"ours": peers.returning_its_output(getattr(kernels, name))}
    for loop in dict.fromkeys((None, prange)):
        contestants[f"numba {loop}"] = peers.same_source_in_numba(name, source, loop)
    calls = {who: bind(*make()) for who, bind in contestants.items()}
    ours, *theirs = (np.array(call()) for call in calls.values())
    seconds = race(calls, rounds=5)
    return seconds.pop("ours"), min(seconds.values()), np.allclose(ours, theirs[0], rtol=1e-4, atol=1e-4)


def main(names=CASES):
    if not peers.installed("numba"):
        print("Skipped: Numba is not installed.\n")
        return True
    ratios, agree = [], []

    def row(name):
        ours, numba, right = measure(name)
        ratios.append(numba / ours)
        agree.append(right)
        return name, CASES[name][0], ms(ours) + " (wrong)" * (not right), ms(numba), f"{ratios[-1]:.2f}"

    table(("Kernel", "Notes", "hybrid, ms", "Numba, ms", "Ratio"), map(row, names))
    print(f"Median ratio {statistics.median(ratios):.1f}, least {min(ratios):.2f}.\n")
    return all(agree)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or CASES))
