"""Joining, splitting, repeating and padding arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hybrid.frontend.recipes.primitives import (
    Array,
    as_tuple,
    axis_number,
    fixed,
    integer,
    misfit,
    option,
    refuse,
    replaced,
    sliced,
    vector,
    with_axis,
    with_rank,
)
from hybrid.frontend.state.registry import stands_for


def _paste(target: Array, source: Array, axis: int, start: int) -> None:
    for at in np.ndindex(source.shape):
        target[replaced(at, axis, start + at[axis])] = target.dtype.type(source[at])


def _joined(parts: Any, shaped: Callable[[Any], Array], axis: int | None, dtype: Any) -> Array:
    """`shaped` makes each part an array. No axis stands for the second, or the only one."""
    if len(parts) == 0:
        raise ValueError("need at least one array to concatenate")
    first = shaped(parts[0])
    if first.ndim == 0:
        misfit(ValueError, "zero-dimensional arrays cannot be concatenated")
    along = min(1, first.ndim - 1) if axis is None else axis_number(axis, first.ndim)
    length, common = 0, first.dtype
    for part in parts:
        array = shaped(part)
        if array.ndim != first.ndim:
            misfit(ValueError, "the arrays to join must all be of one rank")
        if dtype is not None and not np.can_cast(array.dtype, dtype, "same_kind"):
            refuse(f"NumPy will not join an array of {array.dtype} into this `dtype`", "Use `.astype()` first.")
        if replaced(array.shape, along) != replaced(first.shape, along):
            raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
        length, common = length + array.shape[along], np.result_type(common, array)
    joined, start = np.empty(replaced(first.shape, along, length), common if dtype is None else dtype), 0
    for part in parts:
        array = shaped(part)
        _paste(joined, array, along, start)
        start += array.shape[along]
    return joined


@stands_for(np.concatenate)
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Array:
    return _joined(arrays, np.ravel if axis is None else np.asarray, axis, dtype)


@stands_for(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    return _joined(arrays, lambda part: np.expand_dims(part, axis), axis, dtype)


@stands_for(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Array:
    return _joined(tup, lambda part: with_rank(part, 1), None, dtype)


@stands_for(np.vstack, getattr(np, "row_stack", np.vstack))
def vstack(tup: Any, *, dtype: Any = None) -> Array:
    return _joined(tup, lambda part: with_rank(part, 2), 0, dtype)


def _thickened(part: Any, rank: int) -> Array:
    """With a last axis of length 1, if it has too few."""
    array = with_rank(part, rank - 1)
    return array[..., None] if array.ndim < rank else array


@stands_for(np.dstack)
def dstack(tup: Any) -> Array:
    return _joined(tup, lambda part: _thickened(part, 3), 2, None)


@stands_for(np.column_stack)
def column_stack(tup: Any) -> Array:
    return _joined(tup, lambda part: _thickened(part, 2), 1, None)


@stands_for(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return concatenate((arr, values), axis)


def _from_start(index: Any, length: int, last: int) -> int:
    if not -length <= index <= last:
        raise IndexError(f"index {index} is out of bounds for an axis with size {length}")
    return int(index) + length * int(index < 0)


def _whole_numbers(obj: Any) -> Array:
    indices = np.asarray(obj)
    if indices.dtype.kind not in "iu":
        misfit(IndexError, f"these indices must be integers, not {indices.dtype}")
    return indices


@stands_for(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    array, along = with_axis(arr, axis)
    length = array.shape[along]
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        place = _from_start(_whole_numbers(obj)[()], length, length - 1)
        return concatenate((sliced(array, along, 0, place), sliced(array, along, place + 1, None)), along)
    gone = np.zeros(length, np.bool_)
    if isinstance(obj, slice):
        back = None if obj.start is None else -obj.start  # so that a negative start counts from the end
        gone[-back if back is not None else None : obj.stop : obj.step] = True
    elif np.asarray(obj).dtype == np.bool_:
        if np.shape(obj) != (length,):
            raise ValueError("a mask for delete must have one axis, as long as the array's")
        gone = np.asarray(obj)
    else:
        for index in _whole_numbers(obj).flat:
            gone[_from_start(index, length, length - 1)] = True
    result = np.empty(replaced(array.shape, along, length - np.count_nonzero(gone)), array.dtype)
    for outer in np.ndindex(array.shape[:along]):
        count = 0
        for place in range(length):
            if not gone[place]:
                for inner in np.ndindex(array.shape[along + 1 :]):
                    result[(*outer, count, *inner)] = array[(*outer, place, *inner)]
                count += 1
    return result


@stands_for(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    array, along = with_axis(arr, axis)
    indices, length = _whole_numbers(obj), array.shape[along]
    given = with_rank(np.asarray(values, array.dtype), array.ndim)
    if indices.ndim > 1:
        misfit(ValueError, "the index of insert must be a number or have one axis")
    if indices.ndim == 0:
        given = np.moveaxis(given, 0, along)
    count = given.shape[along] if indices.size == 1 else indices.size
    new, places = np.empty(replaced(array.shape, along, count), array.dtype), np.empty(count, np.int64)
    new[...] = given
    for k in range(count):
        places[k] = _from_start(indices[(min(k, indices.size - 1),) * indices.ndim], length, length)
    order = np.argsort(places) if indices.ndim else np.arange(count)
    result, start = np.empty(replaced(array.shape, along, length + count), array.dtype), 0
    for done, k in enumerate(order):
        _paste(result, sliced(array, along, start, places[k]), along, start + done)
        start = int(places[k])
        _paste(result, sliced(new, along, k, k + 1), along, start + done)
    _paste(result, sliced(array, along, start, None), along, start + count)
    return result


# Splitting


@stands_for(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    array = np.asarray(ary)
    along = axis_number(axis, array.ndim)
    length = array.shape[along]
    if isinstance(indices_or_sections, (tuple, list)) or np.ndim(indices_or_sections):
        given = tuple(integer(cut, "a place to split at") for cut in indices_or_sections)
        cuts = (0, *(max(cut + length, 0) if cut < 0 else cut for cut in given), length)
    else:
        count = fixed(indices_or_sections, "the number of sections")
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        cuts = tuple(k * (length // count) + min(k, length % count) for k in range(count + 1))
    return [sliced(array, along, cuts[k], cuts[k + 1]) for k in range(len(cuts) - 1)]


@stands_for(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    is_count = not isinstance(indices_or_sections, (tuple, list)) and np.ndim(indices_or_sections) == 0
    if is_count and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@stands_for(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, int(np.ndim(ary) > 1))


@stands_for(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    if np.ndim(ary) < 2:
        misfit(ValueError, "vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@stands_for(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, axis_number(2, np.ndim(ary)))


@stands_for(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb") -> Array:
    items, ends = vector(filt), option(trim, "trim", "fb", "bf", "f", "b")
    if not isinstance(filt, np.ndarray):
        refuse("in a kernel, np.trim_zeros takes an array", "Wrap this in np.array().")
    start, stop = 0, len(items)
    while ends != "b" and start < stop and items[start] == 0:
        start += 1
    while ends != "f" and start < stop and items[stop - 1] == 0:
        stop -= 1
    return items[start:stop]


# Repeating


def _times(length: int, count: int) -> int:
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    if float(length) * count >= 2.0**62:
        raise ValueError("array is too big")
    return length * count


@stands_for(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Array:
    array, along = with_axis(a, axis)
    counts, length = np.asarray(repeats), array.shape[along]
    if counts.dtype.kind not in "biu" or counts.ndim > 1:
        misfit(TypeError, "`repeats` must be an integer or a sequence of integers")
    if counts.ndim == 0:
        each = int(counts[()])
        result = np.empty(replaced(array.shape, along, _times(length, each)), array.dtype)
        result.reshape(replaced(array.shape, along, length, each))[...] = np.expand_dims(array, along + 1)
        return result
    if len(counts) != length and len(counts) != 1:
        raise ValueError(f"there are {len(counts)} repeats for an axis of size {length}")
    stride, total = int(len(counts) > 1), 0
    for place in range(length):
        total = _times(1, total + _times(1, int(counts[place * stride])))
    result = np.empty(replaced(array.shape, along, total), array.dtype)
    for outer in np.ndindex(array.shape[:along]):
        start = 0
        for place in range(length):
            end = start + int(counts[place * stride])
            for copy in range(start, end):
                for inner in np.ndindex(array.shape[along + 1 :]):
                    result[(*outer, copy, *inner)] = array[(*outer, place, *inner)]
            start = end
    return result


@stands_for(np.tile)
def tile(A: Any, reps: Any) -> Array:
    given = tuple(integer(count, "a number of repeats") for count in as_tuple(reps))
    array = with_rank(A, len(given))
    counts, axes = (1,) * (array.ndim - len(given)) + given, range(array.ndim)
    result = np.empty(tuple(_times(array.shape[d], counts[d]) for d in axes), array.dtype)
    for at in np.ndindex(tuple(n for d in axes for n in (counts[d], array.shape[d]))):
        result[tuple(at[2 * d] * array.shape[d] + at[2 * d + 1] for d in axes)] = array[at[1::2]]
    return result


@stands_for(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    items, result = np.ravel(a), np.zeros(new_shape, np.asarray(a).dtype)
    turn = 0
    for at in np.ndindex(result.shape):
        if len(items):
            result[at] = items[turn]
            turn = turn + 1 if turn + 1 < len(items) else 0
    return result


def _rolled(array: Array, shift: Any, axis: int) -> Array:
    result, length = np.empty(array.shape, array.dtype), array.shape[axis]
    moved = integer(shift, "`shift`") % max(length, 1)
    for outer in np.ndindex(array.shape[:axis]):
        for source, target, count in (length - moved, 0, moved), (0, moved, length - moved):
            for at in np.ndindex(count, *array.shape[axis + 1 :]):
                result[(*outer, target + at[0], *at[1:])] = array[(*outer, source + at[0], *at[1:])]
    return result


@stands_for(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    array, shifts = np.asarray(a), as_tuple(shift)
    if axis is None:
        flat = _rolled(np.ravel(array), sum(shifts), 0)
        return flat if array.ndim == 1 else flat.reshape(array.shape)
    axes = as_tuple(axis)
    if not (axes and shifts) or (len(axes) != len(shifts) and 1 not in (len(axes), len(shifts))):
        misfit(ValueError, "`shift` and `axis` must be numbers, or sequences of one length")
    for step, along in zip(shifts * len(axes), axes * len(shifts) if len(axes) == 1 else axes, strict=False):
        array = _rolled(array, step, axis_number(along, array.ndim))
    return array


def _padded_from(place: int, length: int, mode: str) -> int:
    """The index that a place outside `range(length)` takes its value from."""
    if mode == "edge":
        return min(max(place, 0), length - 1)
    if mode == "wrap":
        return place % length
    period = max(2 * length - 2, 1) if mode == "reflect" else 2 * length
    phase = place % period
    return phase if phase < length else period - phase - int(mode == "symmetric")


@stands_for(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Array:
    source, how = np.asarray(array), option(mode, "mode", "constant", "edge", "reflect", "symmetric", "wrap")
    if np.asarray(pad_width).dtype.kind != "i":
        misfit(TypeError, "`pad_width` must be of integral type")
    if constant_values is not None and how != "constant":
        misfit(ValueError, "`constant_values` is only for the mode 'constant'")
    widths, fills = np.empty((source.ndim, 2), np.int64), np.zeros((source.ndim, 2), source.dtype)
    widths[...] = pad_width
    if constant_values is not None:
        fills[...] = constant_values
    axes = tuple(range(source.ndim))
    before, after = tuple(_times(1, int(widths[d, 0])) for d in axes), tuple(_times(1, int(widths[d, 1])) for d in axes)
    result = np.empty(tuple(before[d] + source.shape[d] + after[d] for d in axes), source.dtype)
    for at in np.ndindex(source.shape):
        result[tuple(before[d] + at[d] for d in axes)] = source[at]
    for axis in axes:  # each fills its corners with the axes before it
        length, width = source.shape[axis], before[axis] + after[axis]
        if how != "constant" and width and not length:
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant'")
        for at in np.ndindex(*result.shape[:axis], width, *source.shape[axis + 1 :]):
            side = int(at[axis] >= before[axis])
            place = at[axis] + side * length
            to = tuple(at[d] if d < axis else place if d == axis else before[d] + at[d] for d in axes)
            if how == "constant":
                result[to] = fills[axis, side]
            else:
                result[to] = result[replaced(to, axis, before[axis] + _padded_from(place - before[axis], length, how))]
    return result
