"""Medians and quantiles, reductions that skip NaN, histograms, and weighted and joint moments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hybrid.frontend.operations import arrays
from hybrid.frontend.recipes.ordering import bisect, select, unsplit
from hybrid.frontend.recipes.primitives import (
    Array,
    DType,
    axis_number,
    axis_numbers,
    fixed,
    inexact,
    integer,
    is_inexact,
    misfit,
    option,
    refuse,
    vector,
    with_rank,
    working,
)
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import primitive, stands_for
from hybrid.frontend.state.values import Known, Value

# Medians and quantiles


def _neighbours(keys: Array, depths: Array, low: int, high: int) -> tuple[Any, Any]:
    """The keys of two ranks, which are equal or adjacent."""
    for rank in range(low, high + 1):
        select((keys,), depths, rank)
    return keys[low], keys[high]


def _by_rank(
    a: Array, shares: Array, axis: Any, keepdims: bool, skip_nan: bool, dtype: DType, statistic: Callable[..., Any]
) -> Any:
    """`statistic(keys, depths, count, share)` of each slice, for each share."""
    if a.dtype.kind == "c":
        refuse("complex numbers have no median or quantile in a kernel", "Take the real part or `abs` first.")
    reduced, keep = axis_numbers(axis, a.ndim), fixed(keepdims, "`keepdims`")
    slices = tuple(1 if d in reduced else n for d, n in enumerate(a.shape))
    kept = tuple(d for d in range(a.ndim) if keep or d not in reduced)
    result = np.empty((*shares.shape, *(slices[d] for d in kept)), dtype)
    for at in np.ndindex(slices):
        part = a[(*(slice(None) if d in reduced else i for d, i in enumerate(at)), ...)]
        keys, count = np.empty(part.size, a.dtype), 0
        for item in part.flat:
            keys[count] = item
            count += int(item == item) if is_inexact(a.dtype) else 1
        depths = unsplit(count)
        for which in np.ndindex(shares.shape):
            to = (*which, *(at[d] for d in kept))
            if count and (skip_nan or count == part.size):
                result[to] = statistic(keys, depths, count, shares[which])
            elif is_inexact(dtype):
                result[to] = math.nan
            else:
                raise IndexError("an empty array has no quantile")
    return result[()]


def _middle(keys: Array, depths: Array, count: int, _: Any) -> Any:
    low, high = _neighbours(keys, depths, (count - 1) >> 1, count >> 1)
    wide = working(inexact(keys.dtype)).type
    return wide(low) + 0 if count & 1 else (wide(low) + 0 + wide(high)) / 2  # a mean starts from +0


@stands_for(np.median)
def median(a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    array = np.asarray(a)
    return _by_rank(array, np.zeros(()), axis, keepdims, False, inexact(array.dtype), _middle)


@stands_for(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    array = np.asarray(a)
    return _by_rank(array, np.zeros(()), axis, keepdims, True, inexact(array.dtype), _middle)


def _quantile(a: Any, q: Any, whole: int, axis: Any, method: str, keepdims: bool, skip_nan: bool) -> Any:
    """`q` is out of `whole`."""
    array, is_weak = np.asarray(a), type(q) is int or type(q) is float
    shares = np.asarray(q if whole == 1 else np.true_divide(q, whole))
    how = option(method, "method", "linear", "lower", "higher", "midpoint", "nearest")
    picks_one = how != "midpoint" and (how != "linear" or not is_inexact(shares.dtype))
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(f"{'Quantiles' if whole == 1 else 'Percentiles'} must be in the range [0, {whole}]")
    if not skip_nan and any(array.shape[d] == 0 for d in axis_numbers(axis, array.ndim)):
        raise IndexError("an empty array has no quantile")

    def at_share(keys: Array, depths: Array, count: int, share: Any) -> Any:
        place = (count - 1) * (share if is_inexact(shares.dtype) else float(share))
        rounded = np.rint(place) if how == "nearest" else np.ceil(place) if how == "higher" else np.floor(place)
        rank = min(int(rounded), count - 1)
        low, high = _neighbours(keys, depths, rank, rank if picks_one else min(rank + 1, count - 1))
        if picks_one:
            return low
        rest = place - rounded if how == "linear" else np.ceil(place - rounded) / 2
        weight = float(rest) if is_weak else rest
        return low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight)

    blended = inexact(array.dtype) if is_weak else np.result_type(array, inexact(shares.dtype))
    return _by_rank(array, shares, axis, keepdims, skip_nan, array.dtype if picks_one else blended, at_share)


@stands_for(np.quantile)
def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q, 1, axis, method, keepdims, False)


@stands_for(np.percentile)
def percentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q, 100, axis, method, keepdims, False)


@stands_for(np.nanquantile)
def nanquantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q, 1, axis, method, keepdims, True)


@stands_for(np.nanpercentile)
def nanpercentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
    return _quantile(a, q, 100, axis, method, keepdims, True)


# Without NaN


@primitive
def _instead_of_nan(cx: Context, a: Value, fill: Value) -> Value:
    """No recipe, whose result would get memory."""
    array = arrays.as_array(cx, a)
    if not is_inexact(array.element.dtype):
        return array
    return cx.call(Known(np.where), [cx.call(Known(np.isnan), [array]), fill, array])


@stands_for(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    return np.sum(_instead_of_nan(a, 0), axis, dtype, keepdims=keepdims, initial=initial)


@stands_for(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    return np.prod(_instead_of_nan(a, 1), axis, dtype, keepdims=keepdims, initial=initial)


@stands_for(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_instead_of_nan(a, 0), axis, dtype)


@stands_for(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_instead_of_nan(a, 1), axis, dtype)


def _extreme(reduce: Callable[..., Any], worst: float, a: Any, axis: Any, keepdims: Any, initial: Any) -> Any:
    start = None if initial is None else worst if is_inexact(np.asarray(a).dtype) and initial != initial else initial
    found = reduce(_instead_of_nan(a, worst), axis, keepdims=keepdims, initial=start)
    if is_inexact(found.dtype) and (initial is None or initial != initial) and np.any(found == worst):
        return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), math.nan, found)
    return found


@stands_for(np.nanmin)
def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme(np.min, math.inf, a, axis, keepdims, initial)


@stands_for(np.nanmax)
def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme(np.max, -math.inf, a, axis, keepdims, initial)


def _place_of_extreme(find: Callable[..., Any], worst: float, a: Any, axis: Any, keepdims: bool) -> Any:
    found = find(_instead_of_nan(a, worst), axis, keepdims=keepdims)
    if is_inexact(np.asarray(a).dtype) and np.any(found == 0) and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return found


@stands_for(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of_extreme(np.argmin, math.inf, a, axis, keepdims)


@stands_for(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _place_of_extreme(np.argmax, -math.inf, a, axis, keepdims)


@stands_for(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    array = np.asarray(a)
    if not is_inexact(array.dtype):
        return np.mean(array, axis, dtype, keepdims=keepdims)
    if dtype is not None and not is_inexact(np.dtype(dtype)):
        misfit(TypeError, "the `dtype` of a mean of floats must be a float")
    total = nansum(array, axis, dtype, keepdims=keepdims)
    return (total / np.sum(array == array, axis, keepdims=keepdims)).astype(total.dtype)


@stands_for(np.nanvar)
def nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: Any = False) -> Any:
    array = np.asarray(a)
    if not is_inexact(array.dtype):
        return np.var(array, axis, dtype, ddof=ddof, keepdims=keepdims)
    mean = nanmean(array, axis, dtype, keepdims=axis is not None)
    total = np.sum(
        np.square(np.abs(np.where(array == array, array - mean, 0).astype(array.dtype))), axis, dtype, keepdims=keepdims
    )
    freedom = np.sum(array == array, axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, total / freedom, math.nan).astype(total.dtype)


@stands_for(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims))


# Counting


@stands_for(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    values, shares, length = vector(x), None if weights is None else vector(weights), integer(minlength, "`minlength`")
    if is_inexact(values.dtype):
        refuse(f"np.bincount counts integers, but this is an array of {values.dtype}")
    if length < 0:
        raise ValueError("'minlength' must not be negative")
    if shares is not None and len(shares) != len(values):
        raise ValueError("The weights and list don't have the same length.")
    for value in values:
        if value < 0:
            raise ValueError("'list' argument must have no negative elements")
        length = max(length, int(value) + 1)
    totals = np.zeros(length, np.int64 if shares is None else np.float64)
    for i in range(len(values)):
        totals[int(values[i])] += 1 if shares is None else shares[i]
    return totals


def _even_edges(a: Array, count: int, limits: Any) -> tuple[Array, Any, Any]:
    """The edges, and the least and the greatest value that count."""
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        low, high = limits
    else:
        low, high = (a.min(), a.max()) if a.size else (a.dtype.type(0), a.dtype.type(1))
    dtype, first, last = inexact(np.result_type(low, high, a)), low * 1.0, high * 1.0
    if not (first <= last and np.isfinite(first) and np.isfinite(last)):
        raise ValueError(f"the range of a histogram must be finite and in order, but it is [{first}, {last}]")
    if first == last:
        first, last = first - 0.5, last + 0.5
    edges = np.linspace(first, last, count + 1, dtype=dtype)
    if limits is None and dtype != np.float64 and not a.size:  # Python's 0 and 1, so in float64
        edges = np.linspace(0, 1, count + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges, first, last


@stands_for(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array]:
    if isinstance(bins, str):
        refuse("a kernel cannot estimate the number of bins", "Pass a number, or the edges.")
    array, is_even = np.asarray(a), np.asarray(bins).ndim == 0
    if is_even:
        edges, first, last = _even_edges(array, integer(bins, "`bins`"), range)
        origin = float(edges[0])
        scale = (len(edges) - 1) / (np.float64(edges[-1]) - origin)
    else:
        edges = vector(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        first, last = (edges[0], edges[-1]) if len(edges) else (edges.dtype.type(0),) * 2
    shares = None if weights is None else np.asarray(weights)
    if shares is not None and shares.shape != array.shape:
        raise ValueError("weights should have the same shape as a.")
    dtype, top = np.dtype(np.int64) if shares is None else shares.dtype, len(edges) - 2
    totals = np.zeros(max(top + 1, 0), np.result_type(dtype, np.float64) if is_inexact(dtype) else dtype)
    for at in np.ndindex(array.shape):
        if top >= 0 and first <= array[at] <= last:
            if is_even:  # a guess, which the edges correct
                value = edges.dtype.type(array[at])
                guess = (float(value) - origin) * scale
                place = int(guess) if 0 <= guess < top else top
                if not edges[place] <= value < edges[place + 1]:
                    place = bisect(edges[1:-1], value, True)
            else:
                place = bisect(edges[1:-1], array[at], True)
            totals[place] += 1 if shares is None else shares[at]
    counts = totals.astype(dtype, copy=False)
    if density is not None and fixed(density, "`density`"):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges


# Moments


@stands_for(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@stands_for(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False) -> Any:
    array = np.asarray(a)
    if weights is None:
        mean = array.mean(axis, keepdims=keepdims)
        total = mean.dtype.type(math.prod(array.shape[d] for d in axis_numbers(axis, array.ndim)))
    else:
        shares = np.asarray(weights)
        if shares.ndim == 1 and array.ndim > 1 and axis is not None and np.ndim(axis) == 0:
            along = axis_number(axis, array.ndim)
            if len(shares) != array.shape[along]:
                raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
            shares = shares[tuple(slice(None) if d == along else None for d in range(array.ndim))]
        elif shares.ndim != array.ndim:
            refuse("these weights do not fit the array", "Give them its shape, or one axis and name that `axis`.")
        elif shares.shape != array.shape:
            if axis is None:
                raise TypeError("Axis must be specified when shapes of a and weights differ.")
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        dtype = np.result_type(inexact(array.dtype), shares)
        total = shares.sum(axis, dtype, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(array.astype(dtype) * shares.astype(dtype), axis, keepdims=keepdims) / total
    return (mean, np.full(mean.shape, total)[()]) if fixed(returned, "`returned`") else mean


def _variables(x: Any, rowvar: bool) -> Array:
    if np.ndim(x) > 2:
        misfit(ValueError, "the variables have more than 2 dimensions")
    return with_rank(x, 2) if fixed(rowvar, "`rowvar`") or np.ndim(x) < 2 else np.transpose(x)


@stands_for(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    given: tuple[Array, ...] = (_variables(m, rowvar),)
    if y is not None:  # NumPy takes a single row of `y` for one variable, whatever `rowvar` says
        given += (with_rank(y, 2) if not rowvar and len(with_rank(y, 2)) == 1 else _variables(y, rowvar),)
    rows = np.concatenate(given, dtype=np.result_type(np.float64, *given))
    rows -= rows.mean(axis=1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else integer(ddof, "`ddof`"))
    result: Array = rows @ np.conjugate(rows.T) * (1 / np.float64(max(freedom, 0)))
    return result[0, 0, ...] if y is None and np.ndim(m) < 2 else result


@stands_for(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    deviation = np.sqrt(np.diagonal(covariance).real)
    return np.clip(covariance / deviation[:, None] / deviation, -1, 1)
