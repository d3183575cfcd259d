"""Check a whole array of indices before any is used."""

from __future__ import annotations

import numpy as np

from hybrid.ops.adapters.arguments import Array, Shape, as_array, first_of, viewed
from hybrid.runtime.tensors.tracked import Tracked


def as_indices(name: str, value: object) -> Array:
    """As int32 or int64, so that few versions of a kernel are compiled."""
    array = viewed(name, value)
    if array.size == 0 and isinstance(value, list | tuple | range):
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        example = f", such as {array.flat[0]}" if array.size and not isinstance(array, Tracked) else ""
        raise TypeError(f"`{name}` must hold integers of at most 64 bits, not {array.dtype}{example}")
    array = as_array(name, array)
    if array.dtype == np.uint64 and (huge := array >= 1 << 63).any():
        raise IndexError(f"{first_of(name, array, huge)}, which is out of bounds")
    return array if array.dtype in (np.int32, np.int64) else array.astype(np.int64)


def checked_index(index: Array, size: int, where: str, wraparound: bool) -> Array:
    """The index with every element in range(size). `where` is such as "axis 0 of `out`"."""
    if (values := _known(index)) is not None:
        if all_below(values, size):
            return index
        _refuse_strays("index", values, np.array(size), [where], wraparound)
    return np.where(index < 0, index + np.int64(size), index) if wraparound else index


def checked_coordinates(indices: Array, name: str, shape: Shape, first_axis: int, wraparound: bool) -> Array:
    """The same for indices whose last axis runs over the axes of the array `name`, from `first_axis` on."""
    axes = range(first_axis, first_axis + indices.shape[-1])
    sizes = np.array([shape[axis] for axis in axes], np.int64)
    if (values := _known(indices)) is not None:
        if all(all_below(values[..., column], shape[axis]) for column, axis in enumerate(axes)):
            return indices
        _refuse_strays("indices", values, sizes, [f"axis {axis} of `{name}`" for axis in axes], wraparound)
    return np.where(indices < 0, indices + sizes, indices) if wraparound else indices


def _known(index: Array) -> Array | None:
    """An index whose values are not known yet is left for the kernel to check."""
    return index.values() if isinstance(index, Tracked) else index


def all_below(index: Array, size: int) -> bool:
    """One pass finds both kinds of stray: seen as unsigned, a negative number is huge."""
    if not index.size:
        return True
    if 0 in index.strides:
        index = index[tuple(slice(None if stride else 1) for stride in index.strides)]
    return int(index.view(f"u{index.itemsize}").max()) < min(size, 1 << 8 * index.itemsize - 1)


def _refuse_strays(name: str, index: Array, sizes: Array, places: list[str], wraparound: bool) -> None:
    outside = (index < -sizes) | (index >= sizes)
    if outside.any():
        column = int(outside.argmax()) % len(places)
        raise IndexError(
            f"{first_of(name, index, outside)}, which is out of bounds for {places[column]} "
            f"with size {sizes.flat[column]}"
        )
    if not wraparound:
        raise IndexError(f"{first_of(name, index, index < 0)}; pass wraparound=True if it is to count from the end")


def require_within(index: Array, name: str, shape: Shape, axis: int) -> None:
    """An index that picks elements has the array's rank, and is no longer than it on the other axes."""
    if index.ndim != len(shape) or any(index.shape[d] > shape[d] for d in range(index.ndim) if d != axis):
        raise ValueError(
            f"`index` has shape {index.shape}, which does not fit in `{name}` with shape {shape} "
            f"on the axes other than {axis}"
        )


def stretched(index: Array, shape: Shape, whose: str) -> Array:
    """A view. No axis is added, since NumPy would add it in front and torch_scatter behind."""
    if index.ndim != len(shape) or any(own not in (1, full) for own, full in zip(index.shape, shape, strict=True)):
        raise ValueError(
            f"`index` has shape {index.shape}, but must have that of {whose}, {shape}, or 1 for any of its sizes"
        )
    return index if index.shape == shape else np.broadcast_to(index, shape)
