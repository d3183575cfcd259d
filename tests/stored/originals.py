"""The kernels that release 0.1.0 made the other files here from. Those files are never made again."""

import math
from collections import namedtuple

import numpy as np

from hybrid import Const, allocate, const_range, hybrid, output_tensor

Range = namedtuple("Range", "low high")
WEIGHTS = np.array([1, 2, 1], np.int8)


def clamp(value, limits):
    if value < limits.low:
        return limits.low
    return min(value, limits.high)


@hybrid
def scatter(messages, index, rows, limits, scale: Const = 2):
    out = output_tensor((rows, messages.shape[1]), messages.dtype)
    for e in range(messages.shape[0]):
        out[clamp(index[e], limits)] += messages[e] * scale
    return out


@hybrid(wraparound=True)
def smooth(x, *, mode="wrap"):
    window, out = allocate((3,), "int64"), np.empty(len(x), np.int16)
    for i in range(len(x)):
        for k in const_range(3):
            window[k] = x[i - k] * WEIGHTS[k] if mode == "wrap" else 0
        out[i] = window.sum()
    return out[::-1], Range(out.min(), out.argmax())


@hybrid
def collatz(n, flag, small):
    if n < 1:
        raise ValueError(f"{n} is not positive")
    steps = 0
    while True:
        if n == 1:
            break
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, math.sqrt(steps * 2) / 8, not flag and steps > 3, (np.uint8(small) << 1) ^ 3, np.float32(n) / 4


@hybrid
def histogram(values, weights, bins, total, half, normalise):
    counts = output_tensor((bins,), "float32")
    for i in range(values.shape[0]):
        counts[values[i]] += weights[i] * half
        total[0] += 1
    return counts, counts[0] / 2 if normalise else counts[0]


ARGUMENTS = {
    "scatter": (np.arange(6, dtype=np.float32).reshape(3, 2), np.array([-5, 1, 9]), 2, Range(0, 1)),
    "smooth": (np.array([1, 2, 3, 4], np.int32),),
    "collatz": (6, False, np.int8(100)),
    "histogram": (np.array([0, 2, 0], np.int32), np.ones(6)[::2], 3, np.zeros(1, np.uint64), np.float16(0.5), True),
}
