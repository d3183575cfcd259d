import gc
import tracemalloc

import numpy as np
import pytest

from hybrid import HybridWarning, hybrid, output_tensor
from hybrid.emulator import recording, trace


def line_of(kernel, offset):
    """Counting the decorator as 0."""
    return kernel.__wrapped__.__code__.co_firstlineno + offset


@hybrid
def scatter(values, index, out):
    for e in range(values.shape[0]):
        for f in range(values.shape[1]):
            out[index[e], f] += values[e, f]


@hybrid
def histogram(values, bins):
    counts = output_tensor((bins,), "int64")
    for value in values:
        counts[value] += 1
    return counts


def test_it_lists_the_writes_to_an_element_of_an_argument():
    out = np.ones((3, 2))
    traced = scatter.trace(np.arange(8.0).reshape(4, 2), np.array([2, 0, 2, 2]), out)
    writes = traced.writes(out, (2, 1))
    assert [(w.loops, w.old, w.new) for w in writes] == [
        ({"e": 0, "f": 1}, 1, 2),
        ({"e": 2, "f": 1}, 2, 7),
        ({"e": 3, "f": 1}, 7, 14),
    ]
    assert {(w.file, w.line) for w in writes} == {(__file__, line_of(scatter, 4))}
    assert repr(writes[0]) == f"<line {line_of(scatter, 4)}, e=0, f=1: 1.0 -> 2.0>"
    assert traced.writes(out, (1, 0)) == []
    assert traced.writes(out, (-1, -1)) == traced.writes(out[2], 1) == writes
    assert out[2, 1] == 14


def test_it_counts_the_writes_to_a_result():
    traced = histogram.trace(np.array([3, 1, 3]), 4)
    assert traced.counts(traced.result).tolist() == traced.result.tolist() == [0, 1, 0, 2]
    assert [w.loops for w in traced.writes(traced.result, 3)] == [{"value": 3}] * 2


def test_counts_follow_strides_and_overlap():
    memory = np.zeros((3, 4))
    values, index = np.ones((2, 2)), np.array([0, 0])
    traced = scatter.trace(values, index, out := memory[::-1, ::2])
    assert traced.counts(out).tolist() == [[2, 2], [0, 0], [0, 0]]
    one_cell = np.lib.stride_tricks.as_strided(memory, (3, 2), (0, 0))
    assert (scatter.trace(values, index, one_cell).counts(one_cell) == 4).all()


def add_row(row, amount):
    for i in range(len(row)):
        row[i] += amount


def test_a_write_in_a_helper_shows_the_loops_around_the_call():
    @hybrid
    def kernel(out):
        for i in range(out.shape[0]):
            add_row(out[i], i)
        out[1, :] = 9

    out = np.zeros((2, 3))
    first, second = kernel.trace(out).writes(out, (1, 2))
    assert (first.line, first.loops) == (add_row.__code__.co_firstlineno + 2, {"i": 1, "add_row.i": 2})
    assert (second.line, second.loops, second.new) == (line_of(kernel, 4), {}, 9)


def test_a_tuple_of_loop_variables_shows_item_by_item():
    @hybrid
    def kernel(out):
        for at in np.ndindex(out.shape):
            out[at] = 1

    out = np.zeros((2, 3))
    assert [write.loops for write in kernel.trace(out).writes(out, (1, 2))] == [{"at_0": 1, "at_1": 2}]


@hybrid
def ratios(a, b, out):
    for i in range(len(a)):
        out[i] = 1 + a[i] / b[i]


def test_it_finds_where_the_first_nan_or_infinity_is_made():
    a, b = np.array([np.nan, np.inf, 0, 1]), np.array([1.0, 1, 0, 0])
    found = ratios.trace(a, b, np.zeros(4)).first_nonfinite
    assert (found.line, found.loops, found.expression) == (line_of(ratios, 3), {"i": 2}, "a[i] / b[i]")
    assert found.operands == (0, 0)
    assert np.isnan(found.value)
    assert ratios.trace(a[:2], b[:2], np.zeros(2)).first_nonfinite is None
    assert ratios.trace(np.array([1e9]), np.ones(1), np.zeros(1, "float16")).first_nonfinite.value == np.inf


@pytest.fixture
def small_cap(monkeypatch):
    for module in (recording, trace):
        monkeypatch.setattr(module, "KEPT_WRITES", 10)


def test_past_the_cap_an_element_still_has_all_its_writes(small_cap):
    out = np.full((20, 1), 100.0)
    traced = scatter.trace(np.ones((60, 1)), np.arange(60) % 20, out)
    assert [(w.loops["e"], w.old) for w in traced.writes(out, (19, 0))] == [(19, 100), (39, 101), (59, 102)]
    assert (out == 103).all()
    counted = histogram.trace(np.arange(60) % 20, 20)
    assert [w.new for w in counted.writes(counted.result, 15)] == [1, 2, 3]


def test_an_element_with_more_writes_than_the_cap_says_so(small_cap):
    traced = histogram.trace(np.zeros(25, int), 1)
    with pytest.warns(HybridWarning, match="first 10 of 25"):
        assert len(traced.writes(traced.result, 0)) == 10


def test_memory_does_not_grow_with_the_number_of_writes(small_cap):
    @hybrid
    def busy(out, n):
        for i in range(n):
            scratch = np.zeros(64)
            scratch[0] = i
            out[0] += scratch[0]

    def peak(n):
        gc.collect()
        tracemalloc.start()
        try:
            busy.trace(np.zeros(1), n)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    # Now and then CPython rebuilds its table of interned strings, which NumPy's array interface churns.
    assert any(peak(1000) < peak(20) + 50_000 for _ in range(4))


def test_a_wrong_question_gets_a_clear_error():
    traced = histogram.trace(np.array([1]), 4)
    with pytest.raises(ValueError, match="not an argument or a result"):
        traced.counts(traced.result.copy())
    with pytest.raises(TypeError, match="give an array"):
        traced.writes("counts", 0)
    with pytest.raises(IndexError, match="takes 1 indices, not 2"):
        traced.writes(traced.result, (0, 0))
    with pytest.raises(IndexError, match="out of bounds"):
        traced.writes(traced.result, 4)


def test_it_plots_the_counts():
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    out = np.zeros((3, 2))
    traced = scatter.trace(np.ones((3, 2)), np.array([2, 0, 2]), out)
    assert traced.plot(out).axes[0].images[0].get_array().tolist() == [[1, 1], [0, 0], [2, 2]]
    assert traced.plot(out[:, 0]).axes[0].patches[0].get_data().values.tolist() == [1, 0, 2]
    pyplot.close("all")
