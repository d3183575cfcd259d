"""Scatters: each element's updates are applied in the order of `values`, on any number of threads."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hybrid import hybrid
from hybrid.ir.types import kind_of
from hybrid.ops.adapters.arguments import (
    Array,
    Shape,
    apart_from,
    as_array,
    as_axis,
    as_int,
    as_target,
    converted,
    highest,
    lowest,
    merged_around,
    replaced,
    require_shape,
    sum_dtype,
)
from hybrid.ops.adapters.indices import as_indices, checked_coordinates, checked_index, require_within, stretched
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.rounding import lost_in_sum
from hybrid.runtime.tensors.tracked import Tracked, made_beside

Out = TypeVar("Out")
Reduction = Literal["sum", "prod", "min", "max", "mean", "assign"]
Combine = Callable[[Any, Any], Any]


def _latest(old: Any, new: Any) -> Any:
    return new


# How each reduction combines two values, and the value that changes nothing.
_REDUCTIONS: dict[str, tuple[Combine, Callable[[np.dtype[Any]], Any]]] = {
    "sum": (np.add, lambda dtype: dtype.type(0)),
    "prod": (np.multiply, lambda dtype: dtype.type(1)),
    "min": (np.minimum, highest),
    "max": (np.maximum, lowest),
}


def _apply(out: Array, to: Any, value: Any, combine: Combine, lost: Array | None) -> None:
    if lost is not None:
        lost[to] += lost_in_sum(out[to], value)
    out[to] = combine(out[to], value)


@hybrid
def scatter_slices(out: Array, index: Array, values: Array, axis: int, combine: Combine, lost: Array | None) -> None:
    for at in np.ndindex(values.shape):
        _apply(out, (*at[:axis], index[at[axis]], *at[axis + 1 :]), values[at], combine, lost)


@hybrid
def scatter_elements(out: Array, index: Array, values: Array, axis: int, combine: Combine, lost: Array | None) -> None:
    for at in np.ndindex(values.shape):
        _apply(out, (*at[:axis], index[at], *at[axis + 1 :]), values[at], combine, lost)


@hybrid
def scatter_coordinates(out: Array, indices: Array, values: Array, combine: Combine, lost: Array | None) -> None:
    depth = out.ndim - values.ndim + 1
    for at in np.ndindex(values.shape):
        _apply(out, (*(indices[at[0], d] for d in range(depth)), *at[1:]), values[at], combine, lost)


@hybrid
def find_winners(index: Array, values: Array, size: int) -> Array:
    winner = np.full((size, *values.shape[1:]), -1, np.int64)
    best = np.zeros(winner.shape, values.dtype)
    for at in np.ndindex(values.shape):
        to = (index[at[: index.ndim]], *at[1:])
        if winner[to] < 0 or not (values[at] <= best[to] or np.isnan(best[to])):
            winner[to] = at[0]
            best[to] = values[at]
    return winner


@tensors_for_tensors
def scatter(
    out: Out,
    index: ArrayLike,
    values: ArrayLike,
    *,
    axis: int = 0,
    reduce: Reduction = "sum",
    include_self: bool = True,
    wraparound: bool = False,
) -> Out:
    """Combines `values` into `out` at the positions along `axis` that `index` gives, and returns `out`.

    A 1-D index picks slices, as in `Tensor.index_add_`. An index of the rank of `values` picks elements, as in
    `Tensor.scatter_reduce_`, and its axes of length 1 broadcast. Without `include_self`, an element that is hit
    forgets its old value.
    """
    target = as_target("out", out)
    axis = as_axis(axis, "out", target)
    picks, source = apart_from(target, as_indices("index", index)), _as_values(values, target, reduce)
    if not picks.ndim:
        raise ValueError(f"`index` is the scalar {picks}, but must be 1-D or have the rank of `values`")
    if picks.ndim == 1:
        shape = replaced(target.shape, axis, len(picks))
        require_shape("values", source, shape, f"a slice of `out` along axis {axis} for each of {len(picks)} indices")
    else:
        picks = stretched(picks, source.shape, "`values`")
        require_within(picks, "out", target.shape, axis)
        target = target[tuple(slice(None if d == axis else size) for d, size in enumerate(picks.shape))]
        if picks.size and not any(replaced(picks.strides, axis)):  # a 1-D index, broadcast as PyTorch asks
            picks = picks[tuple(slice(None) if d == axis else 0 for d in range(picks.ndim))]

    def update(into: Array, updates: Array, combine: Combine, lost: Array | None) -> None:
        if picks.ndim == 1:
            merged_axis, (merged, updates) = merged_around(axis, into, updates)
            lost = None if lost is None else lost.reshape(merged.shape)
            scatter_slices(merged, picks, updates, merged_axis, combine, lost)
        else:
            scatter_elements(into, picks, updates, axis, combine, lost)

    shapes = target.shape, source.shape
    if picks.ndim == 1:
        ones = (1,) * target.ndim
        shapes = replaced(ones, axis, target.shape[axis]), replaced(ones, axis, len(picks))
    is_plain = not any(isinstance(array, Tracked) for array in (target, source, picks))
    if is_plain and target.flags.c_contiguous and source.size and 8 * target.nbytes < picks.nbytes and not wraparound:
        # As in a histogram, trying on a copy of the target costs less than reading the index twice.
        with suppress(IndexError):
            before, bits = target.copy(), f"u{target.itemsize}"
            _reduce(update, trial := before.copy(), source, reduce, include_self, *shapes)
            np.copyto(target, trial, where=trial.view(bits) != before.view(bits))  # the rest may be another thread's
            return out
    picks = checked_index(picks, target.shape[axis], f"axis {axis} of `out`", wraparound)
    _reduce(update, target, source, reduce, include_self, *shapes)
    return out


@tensors_for_tensors
def scatter_nd(
    out: Out,
    indices: ArrayLike,
    values: ArrayLike,
    *,
    reduce: Reduction = "sum",
    include_self: bool = True,
    wraparound: bool = False,
) -> Out:
    """Combines `values[i]` into `out[tuple(indices[i])]` for each `i`, and returns `out`."""
    target = as_target("out", out)
    picks, source = apart_from(target, as_indices("indices", indices)), _as_values(values, target, reduce)
    if not picks.ndim or picks.shape[-1] > target.ndim:
        raise ValueError(
            f"`indices` has shape {picks.shape}, but its last axis must be a coordinate in `out`, "
            f"which has shape {target.shape}"
        )
    depth, count = picks.shape[-1], math.prod(picks.shape[:-1])
    rest = target.shape[depth:]
    require_shape("values", source, picks.shape[:-1] + rest, "a slice of `out` for each coordinate in `indices`")
    picks = checked_coordinates(picks, "out", target.shape, 0, wraparound).reshape(count, depth)

    def update(into: Array, updates: Array, combine: Combine, lost: Array | None) -> None:
        scatter_coordinates(into, picks, updates, combine, lost)

    ones = (1,) * len(rest)
    _reduce(
        update, target, source.reshape(count, *rest), reduce, include_self, target.shape[:depth] + ones, (count, *ones)
    )
    return out


@tensors_for_tensors
def scatter_argmax(index: ArrayLike, values: ArrayLike, size: int, *, wraparound: bool = False) -> Array:
    """For each of `size` groups, the position along axis 0 of its largest value: the first on ties, -1 for none.

    `index` gives the group of each row of `values`, or of each element. NaN counts as the largest, as in `np.argmax`.
    """
    picks, source, size = as_indices("index", index), as_array("values", values), as_int("size", size, 0)
    if not source.ndim or picks.shape not in (source.shape[:1], source.shape):
        raise ValueError(
            f"`index` has shape {picks.shape}, but must give a group for each row or each element of `values`, "
            f"which has shape {source.shape}"
        )
    return find_winners(checked_index(picks, size, "the result", wraparound), source, size)


def _as_values(values: ArrayLike, target: Array, reduce: str) -> Array:
    if reduce not in (*_REDUCTIONS, "mean", "assign"):
        raise ValueError(f"`reduce` must be one of {', '.join(_REDUCTIONS)}, mean and assign, not {reduce!r}")
    if reduce == "mean" and target.dtype == bool:
        raise TypeError("`out` has dtype bool, which cannot hold a mean")
    return apart_from(target, converted("values", as_array("values", values), target.dtype))


def _reduce(
    update: Callable[[Array, Array, Combine, Array | None], None],
    target: Array,
    source: Array,
    reduce: str,
    include_self: bool,
    counts_shape: Shape,
    picks_shape: Shape,
) -> None:
    """The last two shapes are those of the target and the source, with 1 on the axes that the index ignores."""
    if reduce == "assign":
        update(target, source, _latest, None)
    elif reduce == "mean":
        # A mean always fits in the dtype of its terms, but their sum may not, or may stop growing.
        is_float = kind_of(target.dtype) == "f"
        wide = np.dtype(np.float64) if is_float else sum_dtype(target.dtype)
        zeros = partial(made_beside, [target], np.zeros)
        totals = target.astype(wide) if include_self else zeros(target.shape, wide)
        counts = zeros(counts_shape, np.int64)
        lost = zeros(target.shape, wide) if target.dtype == np.float64 else None
        update(totals, source, np.add, lost)
        update(counts, np.broadcast_to(np.int64(1), picks_shape), np.add, None)
        if lost is not None:
            np.add(totals, lost, out=totals, where=np.isfinite(lost))
        divide: Any = np.divide if is_float else np.floor_divide
        terms = counts + 1 if include_self else np.maximum(counts, 1)
        divide(totals, terms.astype(wide), out=target, where=counts > 0, casting="unsafe")
    else:
        combine, identity = _REDUCTIONS[reduce]
        if not include_self:
            update(target, np.broadcast_to(identity(target.dtype), source.shape), _latest, None)
        update(target, source, combine, None)
