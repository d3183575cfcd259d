"""The methods of lists, and the functions of `heapq` and `bisect`. A list has `truncate` for recipes alone."""

import bisect
import heapq
from typing import Any

import numpy as np

from hybrid.frontend.state.registry import stands_for


def _positions(items: Any, key: slice) -> range:
    length, step = len(items), 1 if key.step is None else key.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start = (low if step > 0 else high) if key.start is None else key.start + length * (key.start < 0)
    stop = (high if step > 0 else low) if key.stop is None else key.stop + length * (key.stop < 0)
    return range(int(max(low, min(start, high))), int(max(low, min(stop, high))), step)


def sliced(items: Any, key: slice) -> Any:
    return [items[position] for position in _positions(items, key)]


def replace_slice(items: Any, key: slice, given: Any) -> None:
    positions, new = _positions(items, key), [item for item in given]
    if positions.step == 1:
        rest = items[max(positions.start, positions.stop) :]
        items.truncate(positions.start)
        items.extend(new)
        items.extend(rest)
    elif len(new) != len(positions):
        raise ValueError("a sequence cannot be assigned to an extended slice of another size")
    else:
        for number, position in enumerate(positions):
            items[position] = new[number]


def delete(items: Any, key: Any) -> None:
    if not isinstance(key, slice):
        items.pop(key)
        return
    dropped, kept = _positions(items, key), 0
    for position in range(len(items)):
        if position not in dropped:
            items[kept] = items[position]
            kept += 1
    items.truncate(kept)


def copy(items: Any) -> Any:
    return [item for item in items]


def clear(items: Any) -> None:
    items.truncate(0)


def extend(items: Any, others: Any) -> None:
    if isinstance(others, list):  # which may be the same list
        for position in range(len(others)):
            items.append(others[position])
    else:
        for item in others:
            items.append(item)


def insert(items: Any, index: int, item: Any) -> None:
    place = int(max(0, min(index + len(items) * (index < 0), len(items))))
    items.append(item)
    for position in range(len(items) - 1, place, -1):
        items[position] = items[position - 1]
    items[place] = item


def pop(items: Any, index: int | None = None) -> Any:
    item = items[-1 if index is None else index]
    if index is not None:
        for position in range(index + len(items) * (index < 0), len(items) - 1):
            items[position] = items[position + 1]
    items.truncate(len(items) - 1)
    return item


def index(items: Any, value: Any, start: int = 0, stop: int | None = None) -> int:
    for position in _positions(items, slice(start, stop)):
        if items[position] == value:
            return position
    raise ValueError("the value is not in the list")


def remove(items: Any, value: Any) -> None:
    items.pop(items.index(value))


def count(items: Any, value: Any) -> int:
    return sum(1 for item in items if item == value)


def contains(items: Any, value: Any) -> bool:
    return any(item == value for item in items)


def equal(items: Any, others: Any) -> Any:
    if isinstance(others, np.ndarray):
        return NotImplemented
    return isinstance(others, list) and len(items) == len(others) and all(x == y for x, y in zip(items, others))  # noqa: B905


def unequal(items: Any, others: Any) -> Any:
    return NotImplemented if isinstance(others, np.ndarray) else not equal(items, others)


def _both(first: Any, second: Any) -> Any:
    if not isinstance(first, list) or not isinstance(second, list):
        return NotImplemented
    both: Any = []
    both.extend(first)
    both.extend(second)
    return both


def joined(items: Any, others: Any) -> Any:
    return _both(items, others)


def joined_to(items: Any, others: Any) -> Any:
    return _both(others, items)


def add_in_place(items: Any, others: Any) -> Any:
    items.extend(others)
    return items


def repeated(items: Any, times: Any) -> Any:
    if not isinstance(times, (int, np.integer)):
        return NotImplemented
    return [items[position % len(items)] for position in range(_repeated_length(items, times))]


def _repeated_length(items: Any, times: Any) -> int:
    if float(times) * len(items) > 2.0**60:
        raise MemoryError
    return len(items) * max(int(times), 0)


def repeat_in_place(items: Any, times: int) -> Any:
    length = _repeated_length(items, times)
    for position in range(length - len(items)):
        items.append(items[position])
    items.truncate(length)
    return items


def reverse(items: Any) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


def nested_lists(array: Any) -> Any:
    return [nested_lists(row) for row in array] if array.ndim else array.item()


def show(items: Any) -> None:
    print(end="[")
    for position, item in enumerate(items):
        if position:
            print(end=", ")
        if isinstance(item, list):
            print(item, end="")
        else:
            print(f"{item!r}", end="")
    print(end="]")


def _sorted_order(keys: Any, descending: bool) -> Any:
    """Stable: runs of each width in turn are merged into the other half."""
    length = len(keys)
    order, old, new, width = np.arange(2 * length), 0, length, 1
    while width < length:
        for start in range(0, length, 2 * width):
            middle, end = min(start + width, length), min(start + 2 * width, length)
            left, right = start, middle
            for place in range(start, end):
                from_right = left == middle
                if left < middle and right < end:
                    first, second = keys[order[old + left]], keys[order[old + right]]
                    from_right = bool(first < second if descending else second < first)
                order[new + place] = order[old + (right if from_right else left)]
                left, right = left + (not from_right), right + from_right
        old, new, width = new, old, 2 * width
    return order[old : old + length]


def sort(items: Any, *, key: Any = None, reverse: bool = False) -> None:
    if len(items) < 2:
        return
    old = items.copy()
    keys = old if key is None else [key(item) for item in old]
    if not np.isscalar(keys[0]):
        order = _sorted_order(keys, reverse)
    elif reverse:  # equal keys keep their order
        order = len(keys) - 1 - np.argsort(np.asarray(keys)[::-1])[::-1]
    else:
        order = np.argsort(np.asarray(keys))
    for position in range(len(order)):
        items[position] = old[order[position]]


# A heap is left in the order in which CPython leaves it, since a program may read that.


def _rise(heap: Any, top: int, position: int, item: Any) -> None:
    while position > top and item < heap[(position - 1) >> 1]:
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """The gap goes all the way down, along the lesser children, and the item rises from there."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _rise(heap, top, position, item)


@stands_for(heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, heap[-1])


@stands_for(heapq.heappop)
def _heappop(heap: Any) -> Any:
    last = heap.pop()
    return heapq.heapreplace(heap, last) if heap else last


@stands_for(heapq.heapreplace)
def _heapreplace(heap: Any, item: Any) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@stands_for(heapq.heappushpop)
def _heappushpop(heap: Any, item: Any) -> Any:
    return heapq.heapreplace(heap, item) if heap and heap[0] < item else item


@stands_for(heapq.heapify)
def _heapify(heap: Any) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


def _bisect(items: Any, goes_before: Any, low: int, high: int | None, key: Any) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    low, high = int(low), len(items) if high is None else int(high)
    while low < high:
        middle = (low + high) // 2
        if goes_before(items[middle] if key is None else key(items[middle])):
            high = middle
        else:
            low = middle + 1
    return low


@stands_for(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _bisect(a, lambda item: not item < x, lo, hi, key)


@stands_for(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _bisect(a, lambda item: x < item, lo, hi, key)


@stands_for(bisect.insort_left)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(bisect.bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


@stands_for(bisect.insort_right)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(bisect.bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)
