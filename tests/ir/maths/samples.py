"""The functions, as kernels write them and as mpmath does, and inputs that are hard for them."""

import itertools
from functools import cache

import mpmath as mp
import numpy as np

from hybrid import from_source

DTYPES = np.float16, np.float32, np.float64
EXACT = {
    **{name: getattr(mp, name) for name in ("exp", "expm1", "log", "log10", "log1p", "erf", "atan2", "hypot")},
    **{a + name + h: getattr(mp, a + name + h) for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")},
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "erfc": lambda x: mp.erfc(max(-50, min(x, 50))),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "pow": mp.power,
}
BINARY = "atan2", "hypot", "pow"


@cache
def kernel_for(name, loop="vectorize"):
    owner = "math" if name.startswith("erf") else "hybrid" if name == "sigmoid" else "np"
    operands = "x[i], y[i]" if name in BINARY else "x[i]"
    return from_source(
        "import math\nimport numpy as np\nimport hybrid\nfrom hybrid import vectorize\n"
        f"def apply(out, x{', y' * (name in BINARY)}):\n"
        f"    for i in {loop}(x.shape[0]):\n"
        f"        out[i] = {owner}.{name}({operands})\n"
    )


def results(run, *args):
    out = np.empty_like(args[0])
    run(out, *args)
    return out


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 2.5, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, 1 / limits.eps]
    sizes += [1 + limits.eps, 1 - limits.epsneg, 1 / limits.eps + 1, 2 / limits.eps - 1]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def edge_cases(name, dtype):
    return [
        np.array(column) for column in zip(*itertools.product(edges(dtype), repeat=1 + (name in BINARY)), strict=True)
    ]


@np.errstate(all="ignore")
def inputs(name, dtype, count, seed=0):
    """`count` of each kind."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    reach = -np.log(float(limits.smallest_subnormal))

    def spread():
        patterns = random.integers(0, 256, count * limits.bits // 8, np.uint8).view(dtype)
        small = random.choice([-1, 1], count) * 2 ** random.uniform(-limits.nmant - 8, 0, count)
        large = 2 ** random.uniform(0, 35, count)
        quarters = np.rint(2 ** random.uniform(0, 24, count)) * (np.pi / 2)
        even = [random.uniform(-size, size, count) for size in (1, 2, 5, 30, 1.02 * reach)]
        parts = patterns, small, 1 + small, large, quarters, *even
        return np.concatenate([part.astype(dtype) for part in parts])

    x = spread()
    if name not in BINARY:
        return [x]
    if name == "pow":  # so that results cover the whole range
        related = random.uniform(-reach, reach, len(x)) / np.log(abs(x.astype(float)))
        related = np.where(x < 0, np.rint(related), related)
    else:
        related = x * random.uniform(-3, 3, len(x))
    return [np.tile(x, 2), np.concatenate([random.permutation(spread()), related.astype(dtype)])]
