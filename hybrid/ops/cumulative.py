"""Running sums, products and maxima along one axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hybrid import hybrid
from hybrid.ops.adapters.arguments import Array, as_array, as_axis, as_dtype, lowest, merged_around, sum_dtype
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.runtime.tensors.tracked import Tracked, made_beside

Combine = Callable[[Any, Any], Any]


@hybrid
def accumulate(x: Array, out: Array, axis: int, combine: Combine = np.add) -> None:
    for at in np.ndindex(x.shape[:axis] + x.shape[axis + 1 :]):
        outer, inner = at[:axis], at[axis:]
        out[(*outer, 0, *inner)] = x[(*outer, 0, *inner)]
        for t in range(1, x.shape[axis]):
            out[(*outer, t, *inner)] = combine(out[(*outer, t - 1, *inner)], x[(*outer, t, *inner)])


@tensors_for_tensors
def cumsum(
    x: ArrayLike, axis: int, *, exclusive: bool = False, reverse: bool = False, dtype: DTypeLike | None = None
) -> Array:
    """As `np.cumsum`. With `exclusive`, each sum leaves out its own element; with `reverse`, it runs from the end."""
    array, total = _terms(x, dtype, sum_dtype)
    return _running(array, axis, np.add, total.type(0), exclusive, reverse)


@tensors_for_tensors
def cumprod(
    x: ArrayLike, axis: int, *, exclusive: bool = False, reverse: bool = False, dtype: DTypeLike | None = None
) -> Array:
    """As `np.cumprod`, with the options of `cumsum`."""
    array, total = _terms(x, dtype, sum_dtype)
    return _running(array, axis, np.multiply, total.type(1), exclusive, reverse)


@tensors_for_tensors
def cummax(
    x: ArrayLike, axis: int, *, exclusive: bool = False, reverse: bool = False, dtype: DTypeLike | None = None
) -> Array:
    """As `np.maximum.accumulate`, with the options of `cumsum`. An exclusive one starts at the lowest value."""
    array, total = _terms(x, dtype, lambda own: own)
    return _running(array, axis, np.maximum, lowest(total), exclusive, reverse)


def _terms(
    x: ArrayLike, dtype: DTypeLike | None, default: Callable[[np.dtype[Any]], np.dtype[Any]]
) -> tuple[Array, np.dtype[Any]]:
    """The array, and the dtype of its totals. As in NumPy, `dtype` converts the terms first."""
    array = as_array("x", x)
    if dtype is None:
        return array, default(array.dtype)
    total = as_dtype(dtype)
    return array if np.can_cast(array.dtype, total) else array.astype(total), total


def _running(x: Array, axis: int, combine: Combine, identity: Any, exclusive: bool, reverse: bool) -> Array:
    axis = as_axis(axis, "x", x)
    if identity.dtype.kind == "V" and combine is not np.maximum:  # bfloat16, whose sum of ones would stop at 256
        wide = x.astype(np.float32)
        return _running(wide, axis, combine, wide.dtype.type(identity), exclusive, reverse).astype(identity.dtype)
    if reverse and isinstance(x, Tracked):  # no tensor is a flipped view of another
        return np.flip(_running(np.flip(x, axis), axis, combine, identity, exclusive, False), axis)
    result: Array = made_beside([x], np.empty, x.shape, identity.dtype)
    axis, (x, out) = merged_around(axis, x, result)
    if reverse:
        x, out = np.flip(x, axis), np.flip(out, axis)
    if exclusive:
        outer = (slice(None),) * axis
        out[(*outer, slice(1))] = identity
        x, out = x[(*outer, slice(-1))], out[(*outer, slice(1, None))]
    if out.size:
        accumulate(x, out, axis, combine)
    return result
