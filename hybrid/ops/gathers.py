"""Gathers: read slices or elements at computed positions."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from hybrid import hybrid
from hybrid.ops.adapters.arguments import Array, as_array, as_axis, as_int, merged_around, replaced
from hybrid.ops.adapters.indices import as_indices, checked_coordinates, checked_index, require_within, stretched
from hybrid.ops.adapters.tensors import tensors_for_tensors


@hybrid
def gather_slices(x: Array, index: Array, axis: int) -> Array:
    out = np.empty((*x.shape[:axis], len(index), *x.shape[axis + 1 :]), x.dtype)
    for at in np.ndindex(out.shape):
        out[at] = x[(*at[:axis], index[at[axis]], *at[axis + 1 :])]
    return out


@hybrid
def gather_elements(x: Array, index: Array, axis: int) -> Array:
    out = np.empty(index.shape, x.dtype)
    for at in np.ndindex(out.shape):
        out[at] = x[(*at[:axis], index[at], *at[axis + 1 :])]
    return out


@hybrid
def gather_coordinates(x: Array, indices: Array, depth: int) -> Array:
    """`indices` is [*batch, count, depth]."""
    batch_dims = indices.ndim - 2
    out = np.empty(indices.shape[:-1] + x.shape[batch_dims + depth :], x.dtype)
    for at in np.ndindex(out.shape):
        pick, rest = at[: batch_dims + 1], at[batch_dims + 1 :]
        out[at] = x[(*at[:batch_dims], *(indices[(*pick, d)] for d in range(depth)), *rest)]
    return out


@tensors_for_tensors
def take(x: ArrayLike, index: ArrayLike, *, axis: int = 0, wraparound: bool = False) -> Array:
    """The slices of `x` along `axis` that `index` names, as `np.take`. The index's axes replace that axis."""
    table = as_array("x", x)
    axis = as_axis(axis, "x", table)
    picks = checked_index(as_indices("index", index), table.shape[axis], f"axis {axis} of `x`", wraparound)
    merged_axis, (merged,) = merged_around(axis, table)
    return gather_slices(merged, picks.ravel(), merged_axis).reshape(replaced(table.shape, axis, *picks.shape))


@tensors_for_tensors
def gather(
    x: ArrayLike, index: ArrayLike, *, axis: int = 0, broadcast: bool = False, wraparound: bool = False
) -> Array:
    """As `torch.gather`: for axis 0 of a matrix, `out[i, j] = x[index[i, j], j]`.

    With `broadcast`, it is `np.take_along_axis`: on the other axes, a length of 1 in either array stretches.
    """
    table, picks = as_array("x", x), as_indices("index", index)
    axis = as_axis(axis, "x", table)
    if broadcast:
        if picks.ndim == table.ndim:
            wanted = tuple(new if old == 1 else old for old, new in zip(table.shape, picks.shape, strict=True))
            table = np.broadcast_to(table, replaced(wanted, axis, table.shape[axis]))
        picks = stretched(picks, replaced(table.shape, axis, *picks.shape[axis : axis + 1]), "the result")
    require_within(picks, "x", table.shape, axis)
    return gather_elements(table, checked_index(picks, table.shape[axis], f"axis {axis} of `x`", wraparound), axis)


@tensors_for_tensors
def gather_nd(x: ArrayLike, indices: ArrayLike, *, batch_dims: int = 0, wraparound: bool = False) -> Array:
    """As ONNX's GatherND: `out[i] = x[tuple(indices[i])]`, under `batch_dims` leading axes that both share."""
    table, picks = as_array("x", x), np.atleast_1d(as_indices("indices", indices))
    batch_dims = as_int("batch_dims", batch_dims, 0)
    batch, depth = table.shape[:batch_dims], picks.shape[-1]
    if batch_dims >= picks.ndim or picks.shape[:batch_dims] != batch or batch_dims + depth > table.ndim:
        raise ValueError(
            f"`indices` has shape {picks.shape}, but must start with the {batch_dims} batch axes of `x`, "
            f"which has shape {table.shape}, and end with a coordinate in its other axes"
        )
    picks = checked_coordinates(picks, "x", table.shape, batch_dims, wraparound)
    out = gather_coordinates(table, picks.reshape(*batch, math.prod(picks.shape[batch_dims:-1]), depth), depth)
    return out.reshape(picks.shape[:-1] + table.shape[batch_dims + depth :])
