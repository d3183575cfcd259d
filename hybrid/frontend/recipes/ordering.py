"""Sorting, searching, counting and joining."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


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


def sort_in_place(a: Array) -> None:
    for row in np.ndindex(a.shape[:-1]):
        items = _merge_sorted(a[row], False)
        for at in range(a.shape[-1]):
            a[(*row, at)] = items[at]


def argsort(a: Array) -> Array:
    order = np.empty(a.shape, np.int64)
    for row in np.ndindex(a.shape[:-1]):
        positions = _merge_sorted(a[row], True)
        for at in range(a.shape[-1]):
            order[(*row, at)] = positions[at]
    return order


def _bisect(a: Array, value: Any, right: bool) -> np.int64:
    common = np.result_type(a.dtype, value.dtype).type
    low, high, sought = 0, len(a), common(value)
    while low < high:
        middle = (low + high) >> 1
        item = common(a[middle])
        if not _precedes(sought, item) if right else _precedes(item, sought):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def searchsorted(a: Array, values: Array, right: bool) -> Any:
    if values.ndim == 0:
        return _bisect(a, values[()], right)
    found = np.empty(values.shape, np.int64)
    for at in np.ndindex(values.shape):
        found[at] = _bisect(a, values[at], right)
    return found


def bincount(x: Array, weights: Array | None, minlength: int) -> Array:
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None and len(weights) != len(x):
        raise ValueError("The weights and list don't have the same length.")
    length = minlength
    for value in x:
        if value < 0:
            raise ValueError("'list' argument must have no negative elements")
        length = max(length, int(value) + 1)
    totals = np.zeros(length, np.int64 if weights is None else np.float64)
    for i in range(len(x)):
        totals[int(x[i])] += 1 if weights is None else weights[i]
    return totals


def diff(a: Array, axis: int) -> Array:
    before = (slice(None),) * axis
    later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
    return later != earlier if a.dtype == np.bool_ else later - earlier


def concatenate(parts: tuple[Array, ...], axis: int) -> Array:
    shape = parts[0].shape
    length = 0
    for part in parts:
        if part.shape[:axis] != shape[:axis] or part.shape[axis + 1 :] != shape[axis + 1 :]:
            raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
        length += part.shape[axis]
    joined = np.empty((*shape[:axis], length, *shape[axis + 1 :]), np.result_type(*parts))
    start = 0
    for part in parts:
        joined[(*(slice(None),) * axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return joined
