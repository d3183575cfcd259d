"""Index arrays, masks and `ufunc.at`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid
from tests.frontend.agreement import Cases, assert_same, numbers, outcome, refused

case = Cases()
A, CUBE, I = numbers(7), numbers(4, 5, 3, dtype="int32"), np.array([3, 0, -1, 3])  # noqa: E741


@case(A, I)
@case(A, I.astype(np.int8).reshape(2, 2))
@case(CUBE, I)
@case(A, np.array([7]), raises=IndexError)
@case(A, np.array([-8]), raises=IndexError)
@case(A, np.array([2**64 - 9], np.uint64), raises=IndexError)
@case(A, [1, 1, 4])
@case(A, [])
@case(A, A > 0)
@case(A, np.ones(6, bool), raises=IndexError)
@case(CUBE, CUBE[:, :, 0] > 0)
def read(a, index):
    return a[index]


@case(CUBE, I, I[::-1] % 3)
@case(CUBE, I, I[:3], raises=IndexError)
def mixed(a, i, j):
    return a[i, j], a[i, :, j], a[1:, i], a[..., j], a[2, :, j], a[i[:, None], j], a[None, i, None, 1], a[:, [0, 2], 1]


@case(numbers(6), np.array([5, 0, 1, 2, 3, 4]))
def permuted_in_place(a, p):
    a[:] = a[p]
    a[p] = a
    p[p] = p


@case(A, I, numbers(4))
@case(CUBE, I, numbers(3, dtype="int32"))
def repeats(a, i, v):
    once, every, top = a.copy(), a.copy(), a.copy()
    once[i] += v
    np.add.at(every, i, v)
    np.maximum.at(top, i, v)
    a[i] = v
    return once, every, top


@case(CUBE, I, I % 3)
def at_with_tuples(a, i, j):
    np.subtract.at(a, (i, 1, j), 2)
    np.negative.at(a, (slice(None), j))
    np.multiply.at(a, 2, 3)
    np.add.at(a, a[:, 0, 0] > 0, 1)


try:
    np.add.at(np.zeros(1, np.uint8), 0, -1)
    TENTH, DOWN = 0.1, -1
except OverflowError:  # a later NumPy takes them for weak: a listed departure
    TENTH, DOWN = np.float64(0.1), np.int64(-1)


@case(np.linspace(0, 1, 9, dtype=np.float32), np.zeros(9, np.uint8), I)
def at_with_python_numbers(a, counts, i):
    np.add.at(a, i, TENTH)
    np.add.at(counts, i, 200)
    np.add.at(counts, i, DOWN)


@case(A)
@case(CUBE)
def masks(a):
    b = a.copy()
    b[b < 0] = 0
    b[b > 3] *= 2
    b[a == 1] = a[a == 1] + 5
    a[a[::-1] > 0] = 7
    return b, np.nonzero(a), np.where(a > 2), np.flatnonzero(a), np.argwhere(a > 0), np.extract(a > 0, b)


@case(CUBE, np.array([True, False, True]))
def mask_on_one_axis(a, keep):
    a[1:, :, keep] = -1
    return a[:, :, keep], np.compress(keep, a, axis=2)


def test_at_broadcasts_a_row_of_values():
    totals = np.zeros(4)
    hybrid(lambda a, i, v: np.add.at(a, i, v)).emulate(totals, np.array([[0, 1], [2, 3]]), np.array([5.0, 7.0]))
    assert totals.tolist() == [5, 7, 5, 7]  # NumPy 2.4 reads past the end of the row


def test_of_repeated_stores_the_last_in_c_order_stays():
    @hybrid
    def store(a, i, v):
        a[i] = v

    store.emulate(a := np.zeros(2), np.asfortranarray([[0, 1], [1, 0]]), np.array([[1.0, 2.0], [3.0, 4.0]]))
    assert a.tolist() == [4, 3]


def test_an_empty_mask_must_match_too():
    with pytest.raises(IndexError, match="size 0 instead of 3"):
        hybrid(lambda a: a[a[:0] > 0]).emulate(np.ones(3))


@case(A, np.array([True] * 7), raises=ValueError)
def wrong_number_of_values(a, mask):
    a[mask] = a[:3]


@case(CUBE[:, ::2], I * 7)
@case(A, I * 7, raises=IndexError)
def by_flat_position(a, i):
    a.flat[i[0]] += a.flat[-2]
    np.put(a, i, [50, 51])
    np.putmask(a, a < 0, a[0] * 2)
    return np.broadcast_shapes(a.shape, (2, 1, 1, 1))


@case(np.ones(1), np.zeros((1, 1)))
@case(np.ones(2), np.zeros(1), raises=ValueError)
def truth_of_one_element(a, b):
    return 1 if a > 0 and not b else 2


test_as_in_python = case.test()

PARTS = st.sampled_from(["i", "j", "i[:, None]", "m", "1", ":", "1:", "::-2", "None", "..."])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(PARTS, min_size=1, max_size=4).filter(lambda parts: {"i", "j", "m"} & set(parts)))
def test_any_mix_of_indices_reads_and_writes_what_numpy_does(parts):
    key = ", ".join(parts)
    kernel = hybrid.from_source(f"def f(a, i, j, m):\n    old = a[{key}]\n    a[{key}] = old * 2\n    return old")
    args = numbers(4, 4, 4, 4), np.array([2, -4]), np.array([1, 3], np.uint8), np.array([False, True, True, False])
    expected = outcome(kernel.py_func, args, {})
    if isinstance(expected, Exception):
        with pytest.raises((hybrid.CompileError, type(expected))):
            kernel.emulate(*args)
    else:
        assert_same(outcome(kernel.emulate, args, {}), expected)


def test_an_index_array_of_floats_is_refused():
    refused("must hold integers or bools", lambda a: a[a], A)


def test_ufunc_at_is_scheduled_as_its_loop_is():
    @hybrid.script
    def scatter(out, index, rows):
        np.add.at(out, index, rows)

    text = scatter.explain(np.zeros((9, 64), np.float32), np.zeros(99, np.int64), np.zeros((99, 64), np.float32))
    assert "threaded, vectorised" in text


def test_gathers_and_scatters_have_gradients():
    @hybrid.script
    def loss(x, index):
        out = np.zeros(len(x))
        np.add.at(out, index, x[index] ** 2)
        return out.sum() + x[x > 2].sum()

    np.testing.assert_array_equal(hybrid.grad(loss).emulate(np.arange(5.0), I), [0, 0, 0, 13, 9])
