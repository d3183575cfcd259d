"""NumPy functions of whole arrays, written in the language itself and compiled as helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _precedes(x: Any, y: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    return x < y or (y != y and x == x)


def _merge_sorted(items: Array, key: Any) -> Array:
    """Stable. It may overwrite `items`."""
    count, width, merged = len(items), 1, np.empty_like(items)
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for at in range(start, end):
                if left == middle or (right < end and _precedes(key(items[right]), key(items[left]))):
                    merged[at] = items[right]
                    right += 1
                else:
                    merged[at] = items[left]
                    left += 1
        items, merged, width = merged, items, 2 * width
    return items


def sort_in_place(a: Array) -> None:
    for row in np.ndindex(a.shape[:-1]):
        a[row] = _merge_sorted(a[row].copy(), lambda item: item)


def _order(a: Array) -> Array:
    return _merge_sorted(np.arange(len(a)), lambda position: a[position])


def argsort(a: Array) -> Array:
    order = np.empty(a.shape, np.int64)
    for row in np.ndindex(a.shape[:-1]):
        order[row] = _order(a[row])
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
