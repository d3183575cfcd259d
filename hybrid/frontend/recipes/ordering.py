"""Sorting, selecting and searching, and the sets that are made with them."""

from typing import Any

import numpy as np

from hybrid.frontend.recipes.primitives import Array, axis_number, fixed, is_inexact, misfit, option, vector, with_axis
from hybrid.frontend.state.registry import stands_for

_FEW_TO_SEARCH = 16  # are compared one by one
_DEEPEST_SPLIT = 64


def _precedes(x: Any, y: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    return x < y or (y != y and x == x)


def _move_one(columns: tuple[Array, ...], to: int, first: int, second: int, lesser: bool) -> int:
    """Moves the lesser of two items, or the greater, and gives 1 if they were out of order."""
    keys = columns[0]
    x, y = keys[first], keys[second]
    swapped = y < x
    keys[to] = (y if swapped else x) if lesser else (x if swapped else y)
    for column in columns[1:]:
        column[to] = column[(second if swapped else first) if lesser else (first if swapped else second)]
    return int(swapped)


def _merge(columns: tuple[Array, ...], start: int, middle: int, end: int, shift: int) -> None:
    """Merges two runs, whose lengths differ by at most one, into the place `shift` further on.

    Neither run can be used up in as many steps as the shorter one is long. So that many steps from each end need no
    test but the comparison, which feeds no branch, and the processor overlaps the two ends.
    """
    left, right, last_left, last_right = start, middle, middle - 1, end - 1
    steps = (end - start) >> 1
    for step in range(steps):
        from_right = _move_one(columns, start + shift + step, left, right, True)
        from_left = _move_one(columns, end + shift - 1 - step, last_left, last_right, False)
        left, right = left + 1 - from_right, right + from_right
        last_left, last_right = last_left - from_left, last_right - 1 + from_left
    if (end - start) & 1:
        odd = left if left <= last_left else right
        for column in columns:
            column[start + shift + steps] = column[odd]


def _merge_sorted(a: Array, with_positions: bool) -> Array:
    """Stable. It begins with the sorted items or their positions, and its second half is scratch."""
    length = len(a)
    keys = np.empty(2 * length, a.dtype)
    columns = (keys, np.empty(2 * length, np.int64)) if with_positions else (keys,)
    count = 0  # of the items other than NaN, which goes straight to its place and spares the merges a test
    for item in a:
        count += int(item == item)
    runs, levels = 1, 0
    while runs < count:
        runs, levels = 2 * runs, levels + 1
    half = length * (levels & 1)  # each level changes halves
    number_at, nan_at = half, count
    for position in range(length):
        item = a[position]
        at = number_at if item == item else nan_at
        keys[at] = item
        if with_positions:
            columns[-1][at] = position
        number_at, nan_at = number_at + int(item == item), nan_at + int(item != item)
    while levels:
        # Run k starts at `k * count // runs`. The product may overflow, so its remainder is carried along.
        end, excess = half, 0
        for _ in range(runs // 2):
            start, middle = end, end + int(np.right_shift(excess + count, levels))
            end += int(np.right_shift(excess + 2 * count, levels))
            excess = (excess + 2 * count) & (runs - 1)
            _merge(columns, start, middle, end, length - 2 * half)
        half, runs, levels = length - half, runs // 2, levels - 1
    return columns[-1]


# Every sort is stable, which serves for any `kind`.


@stands_for(method="sort")
def sort_in_place(a: Array, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    rows = np.swapaxes(a, axis, -1)
    for row in np.ndindex(rows.shape[:-1]):
        items = _merge_sorted(rows[row], False)
        for at in range(rows.shape[-1]):
            rows[(*row, at)] = items[at]


@stands_for(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    result = np.asarray(a).flatten() if axis is None else np.array(a)
    sort_in_place(result, 0 if axis is None else axis)
    return result


@stands_for(np.argsort, method="argsort")
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    array, along = with_axis(a, axis)
    order = np.empty(array.shape, np.int64)
    rows, orders = np.swapaxes(array, along, -1), np.swapaxes(order, along, -1)
    for row in np.ndindex(rows.shape[:-1]):
        positions = _merge_sorted(rows[row], True)
        for at in range(rows.shape[-1]):
            orders[(*row, at)] = positions[at]
    return order


# Selecting


def _swap(columns: tuple[Array, ...], first: int, second: int) -> None:
    for column in columns:
        column[first], column[second] = column[second], column[first]


def _split(columns: tuple[Array, ...], low: int, high: int, pivot: Any, with_equals: bool) -> int:
    """Moves the keys below the pivot to the front, with no branch, and gives their end."""
    for at in range(low, high):
        is_below = columns[0][at] <= pivot if with_equals else columns[0][at] < pivot
        _swap(columns, at, low)
        low += int(is_below)
    return low


def _heap_sort(columns: tuple[Array, ...], low: int, size: int) -> None:
    keys, unheaped = columns[0], size >> 1
    while size > 1:
        if unheaped:
            unheaped -= 1
        else:
            size -= 1
            _swap(columns, low, low + size)
        parent = unheaped
        while (child := 2 * parent + 1) < size:
            child += int(child + 1 < size and keys[low + child] < keys[low + child + 1])
            if keys[low + child] <= keys[low + parent]:
                break
            _swap(columns, low + parent, low + child)
            parent = child


def unsplit(count: int) -> Array:
    """What `select` knows of keys in no order."""
    depths = np.zeros(count + 1, np.uint8)
    depths[0] = depths[count] = 1
    return depths


def select(columns: tuple[Array, ...], depths: Array, rank: int) -> None:
    """Puts the key of this rank in its sorted place, with none greater before it. No key is NaN.

    Where `depths` is not 0, a stretch begins that has its final keys, in some order. So many ranks cost at most one
    sort. The value counts the splits that made the stretch; after too many, bad pivots give way to a heap.
    """
    keys, low, high = columns[0], rank, rank + 1
    while not depths[low]:
        low -= 1
    while not depths[high]:
        high += 1
    while high - low > 1:
        depth, quarter = depths[low] + 1, (high - low) >> 2
        x, y, z = keys[low + quarter], keys[(low + high) >> 1], keys[high - 1 - quarter]
        pivot = max(min(x, y), min(max(x, y), z))
        if depth > _DEEPEST_SPLIT:
            _heap_sort(columns, low, high - low)
            middle = settled = high
        else:
            middle, settled = _split(columns, low, high, pivot, False), low
            if middle == low:  # the pivot is the least key, so it and its equals are done
                middle = settled = _split(columns, low, high, pivot, True)
        for at in range(low, settled):
            depths[at] = depth
        if middle < high:
            depths[low] = depths[middle] = depth
        if rank < settled:
            return
        low, high = (low, middle) if rank < middle else (middle, high)


def _partition_rows(arrays: tuple[Array, ...], kth: Any, axis: int) -> None:
    ranks, views = np.asarray(kth), tuple(np.swapaxes(array, axis, -1) for array in arrays)
    if ranks.dtype.kind not in "iu" or ranks.ndim > 1:
        misfit(TypeError, "`kth` must be an integer or a sequence of integers")
    length = views[0].shape[-1]
    for rank in ranks.flat:
        if views[0].size and not -length <= rank < length:
            raise ValueError(f"kth(={rank}) out of bounds ({length})")
    for row in np.ndindex(views[0].shape[:-1]):
        columns, count = tuple(view[row] for view in views), length
        if is_inexact(columns[0].dtype):
            for at in range(length - 1, -1, -1):
                if columns[0][at] != columns[0][at]:
                    count -= 1
                    _swap(columns, at, count)
        depths = unsplit(count)
        for rank in ranks.flat:
            if 0 <= (place := int(rank) + length * int(rank < 0)) < count:
                select(columns, depths, place)


@stands_for(method="partition")
def partition_in_place(a: Array, kth: Any, axis: int = -1) -> None:
    _partition_rows((a,), kth, axis)


@stands_for(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    result = np.asarray(a).flatten() if axis is None else np.array(a)
    _partition_rows((result,), kth, 0 if axis is None else axis)
    return result


@stands_for(np.argpartition, method="argpartition")
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    keys = np.asarray(a).flatten() if axis is None else np.array(a)
    along, order = axis_number(0 if axis is None else axis, keys.ndim), np.empty(keys.shape, np.int64)
    for at in np.ndindex(keys.shape):
        order[at] = at[along]
    _partition_rows((keys, order), kth, along)
    return order


# Searching


def bisect(a: Array, value: Any, right: bool) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        is_after = not _precedes(value, a[middle]) if right else _precedes(a[middle], value)
        low, high = middle + 1 if is_after else low, high if is_after else middle
    return low


@stands_for(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    items, values, right = vector(a), np.asarray(v), option(side, "side", "left", "right") == "right"
    common = np.result_type(items, values).type
    if values.ndim == 0:
        return np.int64(bisect(items, common(values[()]), right))
    found = np.empty(values.shape, np.int64)
    for at in np.ndindex(values.shape):
        found[at] = bisect(items, common(values[at]), right)
    return found


@stands_for(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = vector(bins), "left" if fixed(right, "`right`") else "right"
    rises = falls = False
    for at in range(1, len(edges)):
        rises |= bool(edges[at - 1] < edges[at])
        falls |= bool(edges[at - 1] > edges[at] or (not rises and edges[at - 1] != edges[at]))
    if rises and falls:
        raise ValueError("bins must be monotonically increasing or decreasing")
    if falls:
        return len(edges) - searchsorted(edges[::-1], x, side)
    return searchsorted(edges, x, side)


# Sets


@stands_for(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    array, items = np.asarray(ar), np.ravel(ar)
    with_index, with_inverse = fixed(return_index, "`return_index`"), fixed(return_inverse, "`return_inverse`")
    with_counts, with_order = fixed(return_counts, "`return_counts`"), bool(with_index or with_inverse)
    ordered, length = _merge_sorted(items, with_order), len(items)
    values = np.empty(length, items.dtype) if with_order else ordered
    if with_index or with_counts:
        starts = np.empty(length + 1, np.int64)
    if with_inverse:
        inverse = np.empty(length, np.int64)
    count, last = 0, items.dtype.type(0)
    for at in range(length):
        item = items[ordered[at]] if with_order else ordered[at]
        values[count] = item
        if with_index or with_counts:
            starts[count] = at
        count += int(at == 0 or (item != last and not (equal_nan and last != last)))
        last = item
        if with_inverse:
            inverse[ordered[at]] = count - 1
    found: tuple[Array, ...] = (values[:count].copy(),)
    if with_index:
        found += (np.take(ordered, starts[:count]),)
    if with_inverse:
        found += (inverse.reshape(array.shape),)
    if with_counts:
        starts[count] = length
        found += (starts[1 : count + 1] - starts[:count],)
    return found if len(found) > 1 else found[0]


@stands_for(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    values, members = np.asarray(element), np.ravel(test_elements)
    found = np.zeros(values.shape, np.bool_)
    if min(len(members), values.size) <= _FEW_TO_SEARCH:
        for member in members:
            for at in np.ndindex(values.shape):
                found[at] |= values[at] == member
    else:
        ordered = _merge_sorted(members, False)[: len(members)]
        for at in np.ndindex(values.shape):
            found[at] = ordered[bisect(ordered[:-1], values[at], False)] == values[at]
    if invert:
        np.logical_not(found, out=found)
    return found


def _chosen(items: Array, marks: Array) -> Array:
    chosen, count = np.empty(np.count_nonzero(marks), items.dtype), 0
    for at in range(len(marks)):
        if marks[at]:
            chosen[count] = items[at]
            count += 1
    return chosen


@stands_for(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate((ar1, ar2), axis=None))


def _side_by_side(first: Any, second: Any, assume_unique: bool) -> Array:
    """Sorted, with each value twice if both have it."""
    sets = (first, second) if fixed(assume_unique, "`assume_unique`") else (unique(first), unique(second))
    return sort(np.concatenate(sets, axis=None))


@stands_for(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    both = _side_by_side(ar1, ar2, assume_unique)
    return _chosen(both, both[1:] == both[:-1])


@stands_for(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    both = _side_by_side(ar1, ar2, assume_unique)
    alone = np.ones(len(both), np.bool_)
    for at in range(1, len(both)):
        if both[at - 1] == both[at]:
            alone[at - 1] = alone[at] = False
    return _chosen(both, alone)


@stands_for(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    items = np.ravel(ar1) if fixed(assume_unique, "`assume_unique`") else unique(ar1)
    return _chosen(items, isin(items, ar2, invert=True))
