"""Loops that are recast for lanes or threads, and their neighbours that must not be."""

import numpy as np
import pytest

from hybrid import hybrid
from tests.scheduled import agree, eager, fired, integers, normal

X = normal(70)


def compact(x, out):
    count = 0
    for i in range(len(x)):
        if x[i] > 0:
            out[count] = x[i]
            count += 1
    return count


def compact_until_full(x, out):
    count = 0
    for i in range(len(x)):
        if x[i] > 0 and count < 9:
            out[count] = x[i]
            count += 1
    return count


def place(keys, starts, order):
    for i in range(len(keys)):
        order[starts[keys[i]]] = i
        starts[keys[i]] += 1


def test_compaction_is_threaded_unless_the_count_decides():
    assert "thread_places" in agree(eager(hybrid(compact)), X, normal(70))
    assert "thread_places" not in agree(eager(hybrid(compact_until_full)), X, normal(70))


def test_compaction_into_too_little_room_raises():
    with pytest.raises(IndexError, match="with size 5"):
        eager(hybrid(compact))(X, normal(5))


@pytest.mark.parametrize("threads", [2, 5])
def test_a_counting_sort_is_threaded_unless_its_places_meet(threads):
    kernel, keys = eager(hybrid(place)), integers(4, 70)
    assert "thread_places" in agree(kernel, keys, np.arange(4) * 70, integers(9, 280), threads=threads)
    agree(kernel, keys, np.arange(4) * 3, integers(9, 280), threads=threads)


def first_least(x):
    best, at = np.inf, -1
    for i in range(len(x)):
        if x[i] < best:
            best, at = x[i], i
    return at


def last_least(x):
    best, at = np.inf, -1
    for i in range(len(x)):
        if x[i] <= best:
            best, at = x[i], i
    return at


@pytest.mark.parametrize(("function", "expected"), [(first_least, 13), (last_least, 58)])
def test_ties_go_as_they_do_in_order(function, expected):
    x = np.ones(70)
    x[[13, 14, 30, 58]], x[[0, 20, 69]] = (0.0, -0.0, 0.0, -0.0), np.nan
    kernel = eager(hybrid(function))
    assert agree(kernel, x).keys() >= {"thread_private", "vectorize_reduction"}
    assert kernel(x) == expected


@pytest.mark.parametrize("taps", [3, 6, 9])
def test_overlapping_windows_add_up_in_their_order(taps):
    def transposed(x, w, out):
        for c in range(x.shape[0]):
            for t in range(x.shape[1]):
                for r in range(w.shape[1]):
                    out[4 * t + r] += x[c, t] * w[c, r]

    kernel, args = eager(hybrid(transposed), max_layouts=0), (normal(2, 37), normal(2, taps), normal(160))
    assert "vectorize" in agree(kernel, *args)
    assert "gather_window" in fired(kernel, *args)


def test_a_pivot_that_changes_is_read_as_the_serial_loop_reads_it():
    def shortest(d):
        for k in range(len(d)):
            for i in range(len(d)):
                for j in range(len(d)):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])

    kernel = eager(hybrid(shortest))
    assert "vectorize" in agree(kernel, normal(13, 13))  # negative, so the pivot's own row changes too
    assert "split_pivot" in fired(kernel, normal(13, 13))


@pytest.mark.parametrize("threads", [2, 7, 32])
def test_no_thread_repeats_the_heavy_part(threads):
    def energy(x):
        total = 0.0
        for i in range(len(x)):
            total += np.exp(np.sin(x[i]))
        return total

    ran = agree(eager(hybrid(energy), "avx2", cores=64), normal(70, dtype=np.float64), threads=threads)
    assert "thread_computing" in ran and "keys inspected" not in ran


@pytest.mark.parametrize("machine", ["avx2", "avx512"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanes_convert_words_of_any_size(machine, dtype):
    def there_and_back(words, floats, out):
        for i in range(len(words)):
            out[i] = int(floats[i])
            floats[i] = words[i]

    edges = [0, 1, 2**24 + 1, 2**31 - 1, 2**31, 2**32 + 1, 2**53 + 1, 2**62 + 2**38 + 1, 2**63 - 2**40]
    words = np.array([*edges, *(-edge for edge in edges), -(2**63), *range(20)])
    kernel = eager(hybrid(there_and_back), machine)
    assert "vectorize" in agree(kernel, words, words.astype(dtype), words.copy())
    for bad, error in (np.nan, ValueError), (2.0**63, OverflowError), (-np.inf, OverflowError):
        with pytest.raises(error):
            kernel(words, np.where(words == 7, bad, 1).astype(dtype), words.copy())


def test_a_store_that_each_side_makes_needs_no_mask():
    def grade(x, out):
        for i in range(len(x)):
            if x[i] > 1:
                out[i] = 2
            elif x[i] > 0:
                out[i] += 1
            else:
                out[i] = 0

    kernel, args = eager(hybrid(grade), "avx2"), (X, integers(9, 70, dtype=np.uint8))
    assert "vectorize" in agree(kernel, *args)
    fast = kernel.compile(*args).script(optimized=True).partition("vectorize(")[2].partition("\n    else:")[0]
    assert fast.count("out[i] = ") == 1


def test_a_counting_sort_may_fill_from_the_ends():
    def backwards(keys, ends, order):
        for i in range(len(keys)):
            ends[keys[i]] -= 1
            order[ends[keys[i]]] = i

    keys = integers(4, 70)
    assert "thread_places" in agree(eager(hybrid(backwards)), keys, np.bincount(keys).cumsum(), integers(9, 70))
