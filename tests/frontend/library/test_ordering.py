"""Sorting, searching, counting and joining, against NumPy."""

import numpy as np
import pytest

from hybrid import CompileError, hybrid
from tests.frontend.agreement import agree, numbers


def test_sorting_is_stable_and_puts_nan_last():
    kernel = hybrid(lambda a: (np.sort(a, stable=True), a.argsort(kind="stable")))
    agree(kernel, np.array([np.nan, 2, -0.0, np.inf, 0.0, np.nan, -0.0, -np.inf, 2], np.float32))
    for length in 0, 1, 2, 37, 64:
        agree(kernel, numbers(length))


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint64", "bool"])
def test_sorting_at_every_short_length_with_ties(dtype):
    kernel = hybrid(lambda a: (np.sort(a), np.argsort(a)))
    random = np.random.default_rng(0)
    for length in *range(70), 1023, 3001:
        a = random.choice([0.0, -0.0, 1, 2, 3, np.nan if dtype[0] == "f" else 4], length).astype(dtype)
        items, order = kernel(a)
        assert order.tolist() == np.argsort(a, kind="stable").tolist()
        assert items.tobytes() == a[order].tobytes()


@pytest.mark.parametrize("axis", [0, -1])
def test_sorting_along_an_axis_and_in_place(axis):
    @hybrid
    def kernel(a, axis):
        order = np.argsort(a, axis, "stable")
        a[1:].sort(axis)
        return order

    agree(kernel, numbers(6, 5, dtype="int8"), axis)


def test_searching_compares_in_the_type_that_numpy_does():
    kernel = hybrid(lambda a, v: (np.searchsorted(a, v), a.searchsorted(v, side="right")))
    edges = np.array([-1, 0.1, 0.1, 3, np.nan], np.float32)
    for sought in 0.1, 3.0, np.nan, np.array([[0.1, -5], [np.nan, 9]], np.float32):
        agree(kernel, edges, sought)
    agree(kernel, np.array([1, 5, 127], np.int8), 300)
    agree(kernel, edges[:0], 1.0)


def test_bincount():
    kernel = hybrid(lambda x, weights, least: (np.bincount(x), np.bincount(x, weights, minlength=least)))
    values = np.array([3, 0, 127, 3], np.int8)
    agree(kernel, values, numbers(4), 2)
    agree(kernel, values, numbers(4), 200)
    agree(kernel, -values, numbers(4), 0, raises=ValueError)
    agree(kernel, values, numbers(3), 0, raises=ValueError)
    agree(kernel, values, numbers(4), -1, raises=ValueError)


def test_diff_and_concatenate():
    agree(hybrid(lambda a: (np.diff(a), np.diff(a > 0, axis=0))), numbers(3, 4, dtype="uint8"))
    agree(hybrid(lambda counts: np.concatenate(([0], np.cumsum(counts)))), numbers(5, dtype="int32"))
    beside = hybrid(lambda a, b: np.concatenate([a, b], axis=-1))
    agree(beside, numbers(2, 3), numbers(2, 0, dtype="int32"))
    agree(beside, numbers(2, 3), numbers(2, 4, dtype="int32"))
    agree(beside, numbers(2, 3), numbers(1, 4, dtype="int32"), raises=ValueError)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: np.bincount(a[0]), "counts integers"),
        (lambda a: np.searchsorted(a, 1), "one axis"),
        (lambda a: np.searchsorted(a[0], 1, "middle"), "'left' or 'right'"),
        (lambda a: np.concatenate((a, a[0])), "one rank"),
        (lambda a: np.sort(a, 2), "out of bounds"),
    ],
)
def test_what_numpy_refuses(function, message):
    with pytest.raises(CompileError, match=message):
        hybrid(function)(numbers(2, 3))
