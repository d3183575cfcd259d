"""Functions that pick elements by their positions, or make arrays of positions."""

import math
from typing import Any

import numpy as np

from hybrid.frontend.recipes.primitives import (
    Array,
    Shape,
    as_tuple,
    axis_number,
    common_shape,
    fixed,
    integer,
    misfit,
    on_constants,
    option,
    replaced,
    spread,
    vector,
    with_axis,
    with_rank,
)
from hybrid.frontend.state.registry import stands_for


def _integers(x: Any, error: type[Exception]) -> Array:
    indices = np.asarray(x)
    if indices.dtype.kind not in "biu":
        misfit(error, f"these indices must be integers, not {indices.dtype}")
    return indices


def _within(index: Any, length: int, mode: str) -> int:
    if mode == "raise":
        return int(index) + length if index < 0 else int(index)
    return int(index) % length if mode == "wrap" else min(max(int(index), 0), length - 1)


@stands_for(np.take, method="take")
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    array, along = with_axis(a, axis)
    picks, how, length = (
        _integers(indices, TypeError),
        option(mode, "mode", "raise", "wrap", "clip"),
        array.shape[along],
    )
    result = np.empty(replaced(array.shape, along, *picks.shape), array.dtype)
    if result.size and not length:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    if how == "raise" and not result.size and math.prod(array.shape[:along]):
        for index in picks.flat:
            if not -length <= index < length:
                raise IndexError(f"index {index} is out of bounds for axis {along} with size {length}")
    for at in np.ndindex(result.shape):
        place = _within(picks[at[along : along + picks.ndim]], length, how)
        result[at] = array[(*at[:along], place, *at[along + picks.ndim :])]
    return result[()]


@stands_for(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
    array, along = with_axis(arr, axis)
    picks = np.asarray(indices)
    if picks.dtype.kind not in "iu":
        misfit(IndexError, "`indices` must be an integer array")
    if picks.ndim != array.ndim:
        misfit(ValueError, "`indices` and `arr` must have the same number of dimensions")
    others = replaced(array.shape, along, 1)
    for m, n in zip(others, picks.shape, strict=True):
        if m != n and m != 1 and n != 1:
            raise IndexError(f"shape mismatch: an axis has size {m} in the array and {n} in the indices")
    result = np.empty(common_shape(others, picks.shape), array.dtype)
    for at in np.ndindex(result.shape):
        place = _within(picks[spread(at, picks.shape)], array.shape[along], "raise")
        result[at] = array[replaced(spread(at, others), along, place)]
    return result


@stands_for(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select takes one or more conditions, and as many choices")
    choices = tuple(each if np.isscalar(each) else np.asarray(each) for each in (*choicelist, default))
    common = np.result_type(*choices)
    result = np.asarray(choices[-1]).astype(common)
    for condition, choice in tuple(zip(condlist, choices, strict=False))[::-1]:
        if np.asarray(condition).dtype != np.bool_:
            misfit(TypeError, "each condition must be an array of bools")
        result = np.asarray(np.where(condition, np.asarray(choice).astype(common), result))
    return result


# Flat positions and grids


def _extents(shape: Any, order: str) -> Shape:
    """From the axis that changes most slowly."""
    extents = tuple(integer(extent, "an extent") for extent in as_tuple(shape))
    if any(extent < 0 for extent in extents) or math.prod(float(extent) for extent in extents) >= 2.0**63:
        raise ValueError("invalid dims: an extent is negative, or the array would be too large")
    return extents if option(order, "order", "C", "F") == "C" else extents[::-1]


def _unravelled(index: int, extents: Shape) -> Shape:
    if not 0 <= index < math.prod(extents):
        raise ValueError(f"index {index} is out of bounds for array with size {math.prod(extents)}")
    position: Shape = ()
    for extent in extents[:0:-1]:
        index, position = index // extent, (index % extent, *position)
    return (index, *position)[: len(extents)]


@stands_for(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    flat, extents = _integers(indices, TypeError), _extents(shape, order)
    if flat.ndim == 0:
        found: tuple[Any, ...] = tuple(np.int64(index) for index in _unravelled(int(flat[()]), extents))
    else:
        found = tuple(np.empty(flat.shape, np.int64) for _ in extents)
        for at in np.ndindex(flat.shape):
            for column, index in zip(found, _unravelled(int(flat[at]), extents), strict=True):
                column[at] = index
    return found if order == "C" else found[::-1]


@stands_for(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    extents, how = _extents(dims, order), option(mode, "mode", "raise", "wrap", "clip")
    if len(multi_index) != len(extents):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(extents)}")
    columns = tuple(_integers(multi_index[d], TypeError) for d in range(len(extents)))[:: 1 if order == "C" else -1]
    shape: Shape = ()
    for column in columns:
        shape = common_shape(shape, column.shape)
    flat = np.empty(shape, np.int64)
    for at in np.ndindex(shape):
        position = 0
        for column, extent in zip(columns, extents, strict=True):
            index = column[spread(at, column.shape)]
            if not extent or (how == "raise" and not 0 <= index < extent):
                raise ValueError("invalid entry in coordinates array")
            position = position * extent + _within(index, extent, how)
        flat[at] = position
    return flat[()]


def _stretched(values: Array, shape: Shape, axis: int, sparse: int) -> Array:
    grid = np.empty(replaced((1,) * len(shape), axis, shape[axis]) if sparse else shape, values.dtype)
    for at in np.ndindex(grid.shape):
        grid[at] = values[at[axis]]
    return grid


@stands_for(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    lines, axes = tuple(np.ravel(x) for x in xi), tuple(range(len(xi)))
    if option(indexing, "indexing", "xy", "ij") == "xy" and len(xi) > 1:
        axes = (1, 0, *axes[2:])
    shape = tuple(len(lines[axis]) for axis in axes)
    return tuple(_stretched(x, shape, axis, fixed(sparse, "`sparse`")) for x, axis in zip(lines, axes, strict=True))


def _positions_in(sequence: Any) -> Array:
    line = vector(sequence)
    return np.flatnonzero(line) if line.dtype == np.bool_ else line


@stands_for(np.ix_)
def ix_(*args: Any) -> tuple[Array, ...]:
    return meshgrid(*(_positions_in(each) for each in args), sparse=True, indexing="ij")


@stands_for(np.indices)
def indices(dimensions: Any, dtype: Any = int) -> Array:
    shape = tuple(dimensions)
    grids = np.empty((len(shape), *shape), dtype)
    for axis in tuple(range(len(shape))):
        for at in np.ndindex(shape):
            grids[(axis, *at)] = np.int64(at[axis]).astype(dtype)
    return grids


# Views


@on_constants
def _moved_order(rank: int, sources: Shape, destinations: Shape) -> Shape:
    return np.moveaxis(np.empty(tuple(range(rank))), sources, destinations).shape


@stands_for(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    rank = np.ndim(a)
    ends = tuple(tuple(axis_number(axis, rank) for axis in as_tuple(axes)) for axes in (source, destination))
    return np.transpose(a, _moved_order(rank, *ends))


@stands_for(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@stands_for(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@stands_for(np.rot90)
def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Any:
    array, turns, (first, second) = np.asarray(m), integer(k, "`k`") % 4, axes
    upside_down = np.flip(array, (first, second))
    if turns % 2 == 0:
        return upside_down if turns else array
    return np.swapaxes(np.flip(array, second) if turns == 1 else np.flip(array, first), first, second)


# Diagonals and triangles


@stands_for(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    planes, above = moveaxis(a, (axis1, axis2), (-2, -1)), integer(offset, "the offset")
    row, column = max(-above, 0), max(above, 0)
    length = max(min(planes.shape[-2] - row, planes.shape[-1] - column), 0)
    result = np.empty((*planes.shape[:-2], length), planes.dtype)
    for at in np.ndindex(result.shape):
        result[at] = planes[(*at[:-1], row + at[-1], column + at[-1])]
    return result


@stands_for(np.trace, method="trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@stands_for(np.diag)
def diag(v: Any, k: int = 0) -> Array:
    array, above = np.asarray(v), integer(k, "`k`")
    if array.ndim == 2:
        return diagonal(array, above)
    if array.ndim != 1:
        misfit(ValueError, "the input of diag must have one or two axes")
    result = np.zeros((len(array) + abs(above),) * 2, array.dtype)
    for at in range(len(array)):
        result[max(-above, 0) + at, max(above, 0) + at] = array[at]
    return result


@stands_for(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Array:
    return diag(np.ravel(v), k)


@stands_for(np.fill_diagonal)
def fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim < 2:
        misfit(ValueError, "array must be at least 2-d")
    if a.ndim > 2 and min(a.shape) != max(a.shape):
        raise ValueError("All dimensions of input must be of equal length")
    values, turn = np.array(val, a.dtype).flatten(), 0
    for at in range(min(a.shape) if len(values) else 0):
        a[(at,) * a.ndim] = values[turn]
        turn = turn + 1 if turn + 1 < len(values) else 0


@stands_for(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    places = np.arange(n)
    return (places,) * ndim


@stands_for(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    result = np.empty((max(N, 0), max(N if M is None else M, 0)), dtype)
    for row, column in np.ndindex(result.shape):
        result[row, column] = result.dtype.type(1) if column - row <= k else result.dtype.type(0)
    return result


def _triangle(m: Any, k: int, upper: bool) -> Array:
    array = with_rank(m, 2)
    if np.ndim(m) == 0:
        misfit(TypeError, "a triangle is taken of an array with one or more axes")
    result = np.empty(np.shape(m) * 2 if np.ndim(m) == 1 else array.shape, array.dtype)
    for at in np.ndindex(result.shape):
        value, above = array[(0, at[1]) if np.ndim(m) == 1 else at], at[-1] - at[-2]
        result[at] = value if (above >= k if upper else above <= k) else array.dtype.type(0)
    return result


@stands_for(np.triu)
def triu(m: Any, k: int = 0) -> Array:
    return _triangle(m, k, True)


@stands_for(np.tril)
def tril(m: Any, k: int = 0) -> Array:
    return _triangle(m, k, False)


def _band_indices(rows: int, columns: int, low: int, high: int) -> tuple[Array, Array]:
    """Of the diagonals in `range(low, high)`."""
    count = sum(max(min(row + high, columns) - max(row + low, 0), 0) for row in range(rows))
    down, across, done = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for row in range(rows):
        first = max(row + low, 0)
        length = max(min(row + high, columns) - first, 0)
        for at in range(length):
            down[done + at], across[done + at] = row, first + at
        done += length
    return down, across


@stands_for(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]:
    columns = integer(n if m is None else m, "a size")
    return _band_indices(n, columns, integer(k, "`k`"), columns)


@stands_for(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, Array]:
    return _band_indices(n, integer(n if m is None else m, "a size"), -integer(n, "a size"), integer(k, "`k`") + 1)


@stands_for(np.triu_indices_from)
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, Array]:
    rows, columns = arr.shape
    return triu_indices(rows, k, columns)


@stands_for(np.tril_indices_from)
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, Array]:
    rows, columns = arr.shape
    return tril_indices(rows, k, columns)


@stands_for(np.put, method="put")
def _put(a: Array, ind: Any, v: Any) -> None:
    positions, values = _integers(ind, TypeError).flatten(), np.asarray(v).flatten()
    for k in range(len(positions) if len(values) else 0):
        a.flat[positions[k]] = values[k % len(values)]


@stands_for(np.putmask)
def _putmask(a: Array, mask: Any, values: Any) -> None:
    chosen, given = np.asarray(mask).flatten(), np.asarray(values).flatten()
    if len(chosen) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    for k, at in enumerate(np.ndindex(a.shape)):
        if chosen[k] and len(given):
            a[at] = given[k % len(given)]


@stands_for(np.broadcast_shapes)
def _broadcast_shapes(*args: Any) -> Any:
    return np.broadcast_arrays(*[np.broadcast_to(False, shape) for shape in args])[0].shape
