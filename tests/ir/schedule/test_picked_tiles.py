"""Register tiles whose rows are picked by loaded indices: a scatter of products, and a sum over gathered rows."""

import numpy as np
import pytest

from hybrid import hybrid
from tests.fuzz.guards import Guarded
from tests.scheduled import agree, eager, fired, integers, normal

LONG, OTHERS = pytest.mark.long, ("avx512", "neon")


@hybrid(fma=True)
def spread(x, w, source, target, out):
    for p in range(len(source)):
        if source[p] != -1:
            for k in range(w.shape[1]):
                for c in range(w.shape[0]):
                    out[target[p], k] += x[source[p], c] * w[c, k]


@hybrid
def spread_over_pixels(x, w, at, out):
    for p in range(len(at)):
        for k in range(w.shape[1]):
            total = 0.0
            for c in range(w.shape[0]):
                total += x[p, c] * w[c, k]
            out[at[p, 0], at[p, 1], k] = 0.5 * out[at[p, 0], at[p, 1], k] + total


@hybrid
def spread_shifted(x, w, target, shift, out):
    for p in range(len(target)):
        for k in range(w.shape[1]):
            for c in range(w.shape[0]):
                out[target[p], k + shift[p]] += x[p, c] * w[c, k]


@hybrid
def spread_where_small(x, w, target, out):
    for p in range(len(target)):
        if out[target[p], 0] < 0:
            for k in range(w.shape[1]):
                for c in range(w.shape[0]):
                    out[target[p], k] += x[p, c] * w[c, k]


@hybrid(fma=True)
def correlate(x, y, source, target, out):
    for p in range(len(source)):
        for k in range(y.shape[1]):
            for c in range(x.shape[1]):
                out[k, c] += y[target[p], k] * x[source[p], c]


def spreading(target, width=37):
    return normal(9, 6), normal(6, width), integers(10, len(target)) - 1, np.array(target), normal(40, width)


@pytest.mark.parametrize(("machine", "cores"), [("avx2", 64), *(pytest.param(name, 2, marks=LONG) for name in OTHERS)])
def test_distinct_rows_share_a_tile_and_repeated_ones_keep_their_order(machine, cores):
    kernel = eager(spread, machine, cores)
    for width in 5, 16, 37, 70:
        assert agree(kernel, *spreading(range(40), width), threads=1)["bundle"]
    assert agree(kernel, *spreading([*range(20), *range(20)]), threads=1)["bundle"]
    assert "bundle" not in agree(kernel, *spreading([0, 1, 2, 3, 4] * 8), threads=1)
    for threads in 2, 5:
        agree(kernel, *spreading(integers(40, 100)), threads=threads)


def test_any_two_entries_of_a_group_may_clash():
    for first, second in zip(*np.triu_indices(6, 1), strict=True):
        x, w, _, target, out = spreading(range(6))
        target[second] = target[first]
        assert "bundle" not in agree(eager(spread, "avx2", 64), x, w, np.arange(6), target, out, threads=1)


def test_elements_differ_if_any_of_their_keys_does():
    for at, shares in (np.argwhere(np.ones((3, 4))), True), (np.argwhere(np.ones((3, 4))) // 2, False):
        args = normal(12, 6), normal(6, 20), at.copy(), normal(3, 4, 20)
        assert ("bundle" in agree(eager(spread_over_pixels), *args, threads=1)) == shares


def test_rows_that_overlap_or_steer_the_loop_are_not_bundled():
    x, w, target = normal(24, 6), normal(6, 40), np.arange(24) % 6
    for kernel, rest in (spread_shifted, [integers(9, 24), normal(6, 49)]), (spread_where_small, [normal(6, 40)]):
        assert "bundle" not in fired(eager(kernel), x, w, target, *rest)
        agree(eager(kernel), x, w, target, *rest)


def correlating(pairs=8, filters=11, channels=19):
    return normal(9, channels), normal(7, filters), integers(9, pairs), integers(7, pairs), normal(filters, channels)


@pytest.mark.parametrize("machine", ["avx2", *(pytest.param(name, marks=LONG) for name in OTHERS)])
def test_gathered_rows_are_copied_within_their_arrays(machine):
    kernel = eager(correlate, machine, max_layouts=0)
    for sizes in (8, 11, 19), (1, 1, 1), (7, 16, 33), (4, 8, 5):
        assert agree(kernel, *correlating(*sizes))["copy_rows"]
        kernel(*Guarded(at_end=True).copy(correlating(*sizes)))


def test_without_room_for_copies_the_rows_are_read_in_place():
    kernel = eager(correlate, scratch_bytes=16)
    assert "copy_rows" in fired(kernel, *correlating())
    assert "copy_rows" not in agree(kernel, *correlating())


def test_a_few_columns_stay_a_tile():
    args = normal(900, 3), normal(900, 16), integers(900, 8), integers(900, 8), normal(16, 3)
    assert fired(correlate, *args) >= {"vectorize", "promote", "jam"}
    agree(correlate, *args)


@pytest.mark.parametrize("which", [2, 3])
@pytest.mark.parametrize("stray", [-2, 2**40])
def test_a_stray_index_raises_unless_no_iteration_uses_it(which, stray):
    for kernel, args, empty in (
        (eager(spread, "avx2", 64), spreading(range(40)), spreading(range(40), 0)),
        (eager(correlate, "avx2", max_layouts=0), correlating(), correlating(filters=0)),
    ):
        for each in args, empty:
            each[2][5], each[which][5] = 0, stray
        with pytest.raises(IndexError, match=str(stray)):
            kernel(*args)
        agree(kernel, *empty)
