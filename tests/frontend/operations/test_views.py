"""Views of another shape or dtype."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import hybrid
from tests.frontend.agreement import Cases, numbers, refused

case = Cases()
GRID = numbers(4, 6)


@case(GRID, 3, -1)
@case(np.asfortranarray(GRID), 3, -1)
@case(GRID[:0], 0, 5)
@case(GRID, 5, -1, raises=ValueError)
@case(GRID, -1, -1, raises=ValueError)
@case(GRID[:0], 2**32, 2**32, raises=ValueError)
def written_through(a, rows, columns):
    b = a.reshape(rows, columns)
    b += 1
    return b, np.reshape(a, (columns, rows), order="F")


@case(GRID)
def views_and_copies(a):
    a[:, :1].reshape(-1)[1] = 50
    a[:, :1].ravel()[2] = 51
    a[1:3].ravel()[2] = 52
    a[:, :4].reshape(4, 2, 2)[3, 1, 1] = 53
    a[:, :4].reshape(16)[0] = 54
    np.ascontiguousarray(a[:, :])[0, 2] = 55
    np.ascontiguousarray(a.T)[3, 0] = 56
    a.T.ravel("F")[23] = 57
    a[0, 4:5].reshape(())[()] = 58
    return a.flatten("F"), (a + 1).reshape(2, -1)


@case(numbers(3), numbers(1, 3, 1))
def other_ranks(a, b):
    np.squeeze(b)[0] = 5
    np.atleast_2d(a)[0, 1] = 6
    return np.atleast_3d(a), np.atleast_1d(2.5, b), b.squeeze(axis=2), np.asfortranarray(b[0])


@case(numbers(4, 1), 5)
@case(numbers(4, 2), 5, raises=ValueError)
def broadcasts(a, n):
    return np.broadcast_to(a, (2, 4, n)).sum(axis=2), np.broadcast_arrays(a, a.T)[1].copy()


@case(GRID, 3)
@case(GRID, 7, raises=ValueError)
def windows(a, n):
    return sliding_window_view(a, n, axis=1).sum(axis=-1), sliding_window_view(a, (2, n)).copy()


@case(GRID)
@case(GRID[:, :5].copy(), raises=ValueError)
def other_dtypes(a):
    a.view(np.uint32)[0] ^= 1 << 31
    return a.view(np.int32), a.view(np.uint8), a.view(np.int64), a[1, 1].view(np.int32), a.view()


@case(GRID, np.arange(2000))
def printed(a, long):
    print(a, a[1] > 0, f"{long!r}", a[:0], sep="|")


test_as_in_python = case.test()


@hybrid.script
def reshaped(a, i, j, k):
    return a.reshape(i, j, k)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_a_reshape_is_a_view_just_where_numpys_is(data):
    key = tuple(data.draw(st.sampled_from([slice(None), slice(2), slice(1), slice(None, None, -2)])) for _ in range(3))
    a = numbers(4, 6, 8)[key].transpose(data.draw(st.permutations(range(3))))
    i = data.draw(st.sampled_from([d for d in range(1, a.size + 1) if a.size % d == 0]))
    j = data.draw(st.sampled_from([d for d in range(1, a.size + 1) if a.size // i % d == 0]))
    got, expected = reshaped(a, i, j, -1), a.reshape(i, j, -1)
    np.testing.assert_array_equal(got, expected, strict=True)
    assert np.shares_memory(got, a) == np.shares_memory(expected, a)


def test_a_view_that_repeats_elements_cannot_be_written():
    def clear(row):
        row[0] = 0

    refused("read-only", lambda a: clear(np.broadcast_to(a, (2, 4, 6))[1]), GRID)
    refused("read-only", lambda a: clear(sliding_window_view(a, 2, 0)), GRID)


def test_a_reshape_has_a_gradient_unless_the_layout_decides_what_it_means():
    @hybrid.script
    def loss(x):
        y = x * 1
        y.ravel()[1] *= 3
        return y.reshape(-1, 2)[:, 1].sum() + x.T.reshape(-1)[1]

    np.testing.assert_array_equal(hybrid.grad(loss).emulate(np.ones((2, 2))), [[0, 3], [1, 1]])
    assert hybrid.jvp(loss, (np.ones((2, 2)),), (np.arange(4.0).reshape(2, 2).T,))[1] == 10

    @hybrid.script
    def unclear(x):
        y = x * 1
        y[:, :1].reshape(-1)[0] = 0
        return y.sum()

    with pytest.raises(hybrid.CompileError, match="may be a view or a copy"):
        hybrid.grad(unclear)(np.ones((2, 2)))
