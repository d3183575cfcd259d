"""Evenly spaced samples, and functions of sampled data: interpolation, differences, convolution and windows."""

import math
from typing import Any

import numpy as np

from hybrid.frontend.recipes.primitives import (
    Array,
    axis_number,
    fixed,
    inexact,
    integer,
    is_inexact,
    misfit,
    option,
    refuse,
    replaced,
    sliced,
    vector,
    with_rank,
    working,
)
from hybrid.frontend.state.registry import stands_for

_BLOCK = 1024  # of a convolution's results, which stay in the cache while each tap passes over them


def _operand(x: Any) -> Any:
    """A Python number stays weak."""
    return x if np.isscalar(x) else np.asarray(x)[()]


@stands_for(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    count, ends = integer(num, "`num`"), (_operand(start), _operand(stop))
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    own, steps = inexact(np.result_type(*ends)), count - int(bool(endpoint))
    first, last = own.type(ends[0]), own.type(ends[1])
    span = last - first
    step, samples = span / max(steps, 1), np.empty((count, *span.shape), own)
    if steps > 0 and np.any(step == 0):  # it may have underflowed
        for i in range(count):
            samples[i] = own.type(i) / steps * span + first
    else:
        for i in range(count):
            samples[i] = own.type(i) * step + first
    if endpoint and count > 1:
        samples[-1] = last
    if dtype is not None:
        samples = (np.floor(samples) if np.dtype(dtype).kind in "iu" else samples).astype(dtype, copy=False)
    if axis_number(axis, samples.ndim):
        samples = np.moveaxis(samples, 0, axis)
    return (samples, step if steps > 0 else step * math.nan) if fixed(retstep, "`retstep`") else samples


@stands_for(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None) -> Any:
    if np.ndim(base):
        refuse("`base` must be a number in a kernel", "Write `base ** np.linspace(...)`.")
    powers = np.power(base, linspace(start, stop, num, endpoint))
    return powers if dtype is None else powers.astype(dtype)


@stands_for(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None) -> Any:
    first, last = np.asarray(start), np.asarray(stop)
    if np.any(first == 0) or np.any(last == 0):
        raise ValueError("Geometric sequence cannot include zero")
    own = inexact(np.result_type(first, last, np.float64 if dtype is None else dtype))
    sign = np.sign(first.astype(own))
    samples = logspace(np.log10(first / sign), np.log10(last / sign), num, endpoint) * sign
    if num > 0:
        samples[0] = first
    if num > 1 and endpoint:
        samples[-1] = last
    return samples if dtype is None else samples.astype(dtype)


@stands_for(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points, knots, heights = np.asarray(x), vector(xp), vector(fp)
    wide = np.result_type(heights, np.float64).type
    if len(knots) != len(heights):
        raise ValueError("fp and xp are not of the same length.")
    if not len(knots):
        raise ValueError("array of sample points is empty")
    result, last, j = np.empty(points.shape, wide), len(knots) - 1, 0
    for at in np.ndindex(points.shape):
        point = np.float64(points[at])
        if not (j < last and knots[j] <= point < knots[j + 1]):  # sorted points mostly stay in the interval
            if point < knots[0]:
                result[at] = heights[0] if left is None else left
                continue
            if not point < knots[last] or last == 0:
                beyond = right is not None and point > knots[last]
                result[at] = wide(right) if beyond else point if last and point != point else wide(heights[last])
                continue
            if j + 1 < last and knots[j + 1] <= point < knots[j + 2]:
                j += 1
            else:
                j, size = 0, last
                while size > 1:
                    half = size >> 1
                    j, size = j + half * int(knots[j + half] <= point), size - half
        before, after = wide(heights[j]), wide(heights[j + 1])
        slope = (after - before) / (np.float64(knots[j + 1]) - knots[j])
        value = slope * (point - knots[j]) + before
        if value != value:  # an infinite height may still leave an answer
            value = slope * (point - knots[j + 1]) + after
            if point == knots[j] or (value != value and before == after):
                value = before
        result[at] = value
    return result[()]


@stands_for(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = vector(p), np.asarray(x)
    result = np.empty(points.shape, np.result_type(coefficients, points))
    for at in np.ndindex(points.shape):
        value = result.dtype.type(0)
        for coefficient in coefficients:
            value = value * points[at] + coefficient
        result[at] = value
    return result[()]


@stands_for(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    points = vector(x)
    count = len(points) if N is None else N
    powers = np.empty((len(points), count), np.result_type(points, np.int64))
    for row in range(len(points)):
        power = powers.dtype.type(1)
        for exponent in range(count):
            powers[row, exponent if increasing else count - 1 - exponent] = power
            power *= points[row]
    return powers


# Differences


def _difference(a: Array, axis: int) -> Any:
    later, earlier = sliced(a, axis, 1, None), sliced(a, axis, None, -1)
    return later != earlier if a.dtype == np.bool_ else later - earlier


@stands_for(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    array = np.asarray(a)
    along, order = axis_number(axis, array.ndim), integer(n, "`n`")
    if order < 0:
        raise ValueError(f"order must be non-negative but got {order}")
    if prepend is not None or append is not None:
        if fixed(order, "`n`") == 0:
            return array
        given, slab = (
            tuple(part for part in (prepend, array, append) if part is not None),
            replaced(array.shape, along, 1),
        )
        array = np.concatenate(tuple(part if np.ndim(part) else np.full(slab, part) for part in given), along)
    if order == 1:
        return _difference(array, along)
    for _ in range(order):
        array = _difference(array, along)
    return array


@stands_for(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = np.ravel(ary)
    steps = flat[1:] - flat[:-1]
    if to_begin is None and to_end is None:
        return steps
    parts = tuple(np.ravel(part).astype(flat.dtype) for part in (to_begin, steps, to_end) if part is not None)
    for part in to_begin, to_end:
        if part is not None and not np.can_cast(np.asarray(part).dtype, flat.dtype, "same_kind"):
            misfit(TypeError, "`to_begin` and `to_end` must be of the same kind as the array")
    return np.concatenate(parts)


@stands_for(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.asarray(y)
    along = axis_number(axis, heights.ndim)
    if x is None:
        widths = dx
    elif np.ndim(x) == 1:
        widths = diff(x)[replaced((None,) * heights.ndim, along, slice(None))]
    else:
        widths = diff(x, axis=axis)
    later, earlier = sliced(heights, along, 1, None), sliced(heights, along, None, -1)
    return np.sum(widths * (later + earlier) / 2.0, axis)


@stands_for(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    phases = np.asarray(p)
    along, result = axis_number(axis, phases.ndim), phases.astype(np.result_type(phases, period))
    half, least = period / 2 if is_inexact(result.dtype) else period // 2, period / 2 if discont is None else discont
    for row in np.ndindex(replaced(phases.shape, along)):
        key = (*row[:along], slice(None), *row[along:])
        line, unwrapped, correction = phases[key], result[key], result.dtype.type(0)
        for at in range(1, len(line)):
            jump = line[at] - line[at - 1]
            if not abs(jump) < least:
                wrapped = (jump + half) % period - half
                correction += (half if wrapped == -half and jump > 0 and 2 * half == period else wrapped) - jump
            unwrapped[at] = line[at] + correction
    return result


# Convolution


def _convolved(a: Array, v: Array, mode: str, leans_right: bool) -> Array:
    """With an even number of taps, 'same' has no centre, and must lean."""
    how, fewer, more = option(mode, "mode", "full", "same", "valid"), min(len(a), len(v)), max(len(a), len(v))
    if not fewer:
        raise ValueError("an operand of a convolution cannot be empty")
    skipped = 0 if how == "full" else fewer - 1 if how == "valid" else (fewer - 1 + int(leans_right)) >> 1
    dtype = np.result_type(a, v)
    sums = np.zeros(more if how == "same" else more + fewer - 1 - 2 * skipped, working(dtype))
    for start in range(skipped, skipped + len(sums), _BLOCK):
        end = min(start + _BLOCK, skipped + len(sums))
        for tap in range(max(start - len(a) + 1, 0), min(end, len(v))):
            weight = sums.dtype.type(v[tap])
            for at in range(max(start, tap), min(end, tap + len(a))):
                sums[at - skipped] += weight * sums.dtype.type(a[at - tap])
    return sums.astype(dtype, copy=False)


@stands_for(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    return _convolved(vector(with_rank(a, 1)), vector(with_rank(v, 1)), mode, False)


@stands_for(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    signal, pattern = vector(a), vector(v)[::-1]
    taps = np.conjugate(pattern) if pattern.dtype.kind == "c" else pattern
    return _convolved(signal, taps, mode, len(signal) < len(taps))


def _cosine_window(length: int, level: float, first: float, second: float) -> Array:
    count = integer(length, "the length of a window")
    window = np.empty(max(count, 0))
    for at in range(count):
        angle = math.pi * (2 * at + 1 - count) / max(count - 1, 1)
        value = level + first * np.cos(angle)
        window[at] = 1.0 if count == 1 else value + second * np.cos(2 * angle) if second else value
    return window


@stands_for(np.hanning)
def hanning(M: int) -> Array:
    return _cosine_window(M, 0.5, 0.5, 0.0)


@stands_for(np.hamming)
def hamming(M: int) -> Array:
    return _cosine_window(M, 0.54, 0.46, 0.0)


@stands_for(np.blackman)
def blackman(M: int) -> Array:
    return _cosine_window(M, 0.42, 0.5, 0.08)


@stands_for(np.bartlett)
def bartlett(M: int) -> Array:
    count = integer(M, "the length of a window")
    return 1 - np.abs(np.arange(1 - count, count, 2)) / max(count - 1, 1)
