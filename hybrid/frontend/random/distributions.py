"""One draw from each distribution, by NumPy's algorithms."""

import math
from typing import Any

import numpy as np

from hybrid.frontend.random.engines import HAS_GAUSS, SPARE_GAUSS, next_double, next_fraction, next_half, next_word
from hybrid.frontend.random.ziggurat import EXPONENTIAL_TAIL, NORMAL_TAIL, layers

# Of Stirling's series, from the last.
_STIRLING = 43867 / 244188, -3617 / 122400, 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12


def _log(x: Any) -> Any:
    """With a base it is correctly rounded, as the C library's nearly always is."""
    return math.log(x, math.e)


def _by_inversion(stream: Any, dtype: Any) -> Any:
    return dtype(-_log(1.0 - float(next_fraction(stream, dtype))))


def _is_under(stream: Any, heights: Any, layer: Any, density: Any) -> Any:
    """Whether a point in the part of a layer that the curve crosses is kept."""
    fraction = next_fraction(stream, heights.dtype.type)
    return (heights[layer - 1] - heights[layer]) * fraction + heights[layer] < density


def _normal_tail(stream: Any, dtype: Any) -> Any:
    while True:
        beyond = dtype(0.27366123732975827203338247596) * _by_inversion(stream, dtype)
        if 2 * _by_inversion(stream, dtype) > beyond * beyond:
            return dtype(NORMAL_TAIL) + beyond


def ziggurat_normal(stream: Any, dtype: Any) -> Any:
    limits, steps, heights = layers("normal", dtype)
    while True:
        bits = next_half(stream) if dtype is np.float32 else next_word(stream)
        layer, draw = np.int64(bits & 255), (bits >> 9) & (2**52 - 1)
        x = dtype(np.int64(draw)) * steps[layer]
        if draw >= limits[layer]:
            if layer == 0:
                x = _normal_tail(stream, dtype)
                return -x if draw & 256 else x
            if not _is_under(stream, heights, layer, np.exp(-0.5 * np.float64(x) * x)):
                continue
        return -x if bits & 256 else x


def ziggurat_exponential(stream: Any, dtype: Any) -> Any:
    limits, steps, heights = layers("exponential", dtype)
    while True:
        bits = next_half(stream) >> 1 if dtype is np.float32 else next_word(stream) >> 3
        layer, draw = np.int64(bits & 255), bits >> 8
        x = dtype(np.int64(draw)) * steps[layer]
        if draw >= limits[layer]:
            if layer == 0:
                return dtype(EXPONENTIAL_TAIL) + _by_inversion(stream, dtype)
            if not _is_under(stream, heights, layer, np.exp(-x)):
                continue
        return x


def inverse_exponential(stream: Any, dtype: Any) -> Any:
    return _by_inversion(stream, dtype)


def polar_normal(stream: Any, dtype: Any) -> Any:
    """They come in pairs, of which one waits in the state."""
    words = stream.words
    if words[HAS_GAUSS]:
        spare = words[SPARE_GAUSS].view(np.float64)
        words[HAS_GAUSS], words[SPARE_GAUSS] = 0, 0
        return dtype(spare)
    while True:
        x, y = 2.0 * next_double(stream) - 1.0, 2.0 * next_double(stream) - 1.0
        if 0.0 < (square := x * x + y * y) < 1.0:
            factor = np.sqrt(-2.0 * _log(square) / square)
            words[HAS_GAUSS], words[SPARE_GAUSS] = 1, (factor * x).view(np.uint64)
            return dtype(factor * y)


def _log_factorial(count: int) -> Any:
    """Rounded as in NumPy, since for a large mean the test that uses it is a difference of huge numbers."""
    x, series, surplus = float(max(count + 1, 7)), 0.0, 1.0
    for coefficient in _STIRLING:
        series = series / (x * x) + coefficient
    for factor in range(count + 1, 7):
        surplus *= factor
    return series / x + 0.5 * math.log(math.tau) + (x - 0.5) * _log(x) - x - np.log(surplus)


def _transformed_rejection(stream: Any, mean: float) -> int:
    """Hörmann's PTRS."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = next_double(stream) - 0.5, next_double(stream)
        margin = np.float64(0.5 - abs(u))
        guess = np.floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return int(guess)
        if 0 <= guess < 2.0**63 and (margin >= 0.013 or v <= margin):
            height = np.log(v) + np.log(1.1239 + 1.1328 / (b - 3.4)) - np.log(a / (margin * margin) + b)
            if height <= -mean + guess * _log(mean) - _log_factorial(int(guess)):
                return int(guess)


def poisson(stream: Any, mean: float) -> int:
    if mean >= 10:
        return _transformed_rejection(stream, mean)
    count, product, least = 0, 1.0, math.exp(-mean)
    while mean and (product := product * next_double(stream)) > least:
        count += 1
    return count
