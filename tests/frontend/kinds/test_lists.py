"""Lists that change, or whose length is not a constant."""

import bisect
import heapq
import sys

import numpy as np
import pytest

import hybrid
from hybrid.api.kernel import versions_of
from tests.frontend.agreement import Cases, numbers, refused

case = Cases()
X = numbers(23, dtype="int64")
RAGGED = [numbers(n, dtype="float64") for n in (3, 0, 5, 1)]


@case(X)
def methods(x):
    items = [int(v) for v in x if v % 3]
    items.insert(2, 77), items.insert(-99, 78), items.remove(77), items.reverse(), items.extend(range(3))
    items += items[-4::-3]
    items[1:3] = [5, 6, 7]
    items[::7] = [0] * len(items[::7])
    del items[0], items[2:9:3]
    items[-1] += items.pop(1) + items.pop()
    print(items, "and", [[v] for v in items[:2]])
    joined = items[:2] + items * 2
    return items, items.index(0), items.count(0), 5 in items, items == items.copy(), joined, [1, *items, 2]


@case(0, raises=IndexError)
@case(2)
def out_of_range(n):
    items = list(range(n))
    items.pop()
    return items[-1]


def _add(items, value):
    items.append(value)
    return items


@case(40)
def identity(n):
    a = []
    b = a
    rows = [a, a, []]
    for i in range(n):
        _add(b, i).append(-i)
        rows[i % 3].append(len(a))
    return a, rows


@case(30)
def frontiers(n):
    current, sizes = [1], []
    while current:
        following = []
        for v in current:
            following += [w for w in (2 * v, 2 * v + 1) if w < n]
        sizes.append(len(current))
        current = following
    return sizes


@case(30)
def growing_while_walked(n):
    queue = [(1, 0.0)]
    for count, (v, depth) in enumerate(queue):
        if 2 * v < n:
            queue.append((2 * v, depth + 1))
            queue.append((2 * v + 1, depth + count))
    else:
        queue.pop(0)
    return queue, np.array(queue)


@case(numbers(6, 3))
def arrays_keep_their_identity(a):
    rows, scratch = [], np.zeros(3, a.dtype)
    for row in a:
        rows.append(row if row[0] > 0 else scratch)
    rows[1][1] = rows[2][2] = 50
    scratch += 1
    return rows, np.array(rows)


@case(X % 5, X[::-1] % 5)
def adjacency(sources, targets):
    near = [[] for _ in range(sources.max() + 1)]
    for s, t in zip(sources, targets, strict=True):
        near[s].append(t)
    table = [[0] * len(near) for _ in near]
    table[1][2] += 3
    return near, [len(row) for row in near], table


@case(X)
def ordering(x):
    pairs = [(int(v) % 4, i) for i, v in enumerate(x)]
    by_key = sorted(pairs, key=lambda pair: pair[0], reverse=True)
    heap = pairs[:9]
    heapq.heapify(heap)
    for pair in pairs[9:]:
        heapq.heappush(heap, pair), heapq.heappushpop(heap, (pair[0] + 1, 0))
    return by_key, sorted(pairs, reverse=True), [heapq.heappop(heap) for _ in range(5)], heap, max(pairs), x.tolist()


@case(X, 0)
@case(X, -1, raises=ValueError)
def bisection(x, lo):
    ordered, pairs = [], []
    for i, v in enumerate(x % 5):
        bisect.insort(ordered, v)
        bisect.insort_left(pairs, (v, i), key=lambda pair: pair[0])
    return ordered, pairs, bisect.bisect_left(ordered, 2, lo), bisect.bisect(np.sort(x % 5), 2, hi=20)


@case(RAGGED)
@case([a[::-1] for a in RAGGED])
@case(RAGGED[:1])
def list_of_arrays(parts):
    for part in parts:
        part += 1
    return parts[-1], sum(len(part) for part in parts)


@case([1, 2], [(1, 0.5)], [[1], [], [2, 3]], RAGGED)
def arguments_change(counts, pairs, rows, parts):
    counts.append(counts[0] + 5)
    pairs[0] = (7, 1.5)
    rows[1].append(9)
    parts.append(parts.pop(0)[1:] * 2)


@case([], 3)
def empty_argument(out, n):
    for i in range(n):
        out.append(i / 2)


@case(numbers(2, 3, 4), 1)
def constant_where_needed(a, axis):
    others = [k for k in range(a.ndim) if k != axis]
    first, second = others
    return a.transpose(axis, *others), np.zeros([a.shape[k] for k in others]), a.sum(axis=others[1]), first + second


@case(X)
@case(X[:0])
def early_return(x):
    if len(x) == 0:
        return []
    return [v for v in x if v > 0]


test_as_in_python = case.test()


def test_a_list_of_like_arrays_compiles_once_and_gives_back_the_same_objects():
    last = hybrid.script(lambda parts: [parts[-1], parts[0][1:]])
    for length in 1, 2, 9, 5000:
        parts = [np.arange(3.0) for _ in range(length)]
        whole, view = last(parts)
        assert whole is parts[-1] and view.base is parts[0]
    assert len(versions_of(last).made) == 1


@hybrid.script
def blocks(n, fails):
    kept = [[np.ones(1 << 17)] for _ in range(n)]
    for row in kept:
        row.append(row[0][1:])
        row[0] = np.ones(1 << 17)
    assert not fails
    return kept[1:], kept[1][1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_arrays_in_lists_live_as_long_as_they_are_held_and_no_longer():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    rows, view = blocks(4, False)
    del rows
    before = resident()
    for _ in range(40):
        blocks(4, False)
        with pytest.raises(AssertionError):
            blocks(4, True)
    assert view.sum() == (1 << 17) - 1
    assert resident() - before < 60 << 20


def test_a_read_only_array_in_a_list_is_not_written():
    with pytest.raises(ValueError, match="read-only"):
        hybrid.script(list_of_arrays).emulate([np.ones(2), np.broadcast_to(np.ones(2), 2)])


def test_what_a_copy_could_not_follow_is_refused():
    def both(a, b):
        a.append(1)
        return len(b)

    same = [1]
    refused("two names", both, same, same)
    refused("one list twice", lambda rows: rows[0].append(1), [same, same])
    refused("an item of this list", lambda x: [(v, v) if v > 0 else (v,) for v in x], X)


def test_a_list_of_numbers_has_a_gradient_and_so_has_a_list_argument():
    @hybrid.script
    def loss(parts):
        kept = []
        for part in parts:
            for v in part:
                if v > 0:
                    kept.append(v * v)
        return sum(kept)

    for got, part in zip(hybrid.grad(loss).emulate(RAGGED), RAGGED, strict=True):
        np.testing.assert_array_equal(got, np.maximum(2 * part, 0))


def test_a_loop_with_a_list_of_its_own_is_threaded():
    @hybrid.script
    def spread(a, out):
        for i in hybrid.parallel(len(a)):
            kept = [v for v in a[i] if v > 0]
            out[i] = len(kept) and kept[-1] - kept[0]

    assert "thread" in spread.explain(numbers(50, 9), np.zeros(50)).split("for i")[1].splitlines()[1]
