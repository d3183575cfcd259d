"""`fma=True` rounds once where the source says so, and nowhere else, however the kernel is run."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hybrid
from hybrid.api.kernel import variant
from hybrid.codegen.machine import host
from hybrid.testing import assert_agree
from tests.scheduled import agree, bits, eager, normal

# (1 + E)(1 - E) rounds to 1, so only a fused sum sees that it is less.
E = 2.0**-30
LOST = -(E**2)


def product(a, b):
    return a * b


def difference(a, b, c):
    return a * b - c


unfused_difference = hybrid(difference)


def spellings(a, b, one):
    up = down = -one
    up += a * b
    down -= -a * b
    rows = np.full(2, -one)
    rows[0] += a * b
    rows[1:] += np.full(1, a) * b
    fused = a * b - one, -one + a * b, -(one - a * b), up, down, rows[0], rows[1], -one * one + a * b
    named = a * b
    rounded = named - one, product(a, b) - one, a * b - one * one, unfused_difference(a, b, one)
    matrix = np.array([[-one, a]]) @ np.array([[one], [b]])
    return (*fused, difference(a, b, one), matrix[0, 0]), rounded


def matmul(a, b):
    out = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


fused_matmul = hybrid(matmul, fma=True)


@hybrid
def each(a, b, c):
    return hybrid.fma(a, b, c)


def test_the_source_fixes_what_is_fused():
    kernel, args = hybrid(spellings, fma=True), (1 + E, 1 - E, 1.0)
    for run in kernel, kernel.emulate, hybrid.from_source(kernel.compile(*args).script()):
        assert run(*args) == ((LOST,) * 10, (0,) * 4)
    assert hybrid(spellings).emulate(*args) == ((0,) * 10, (0,) * 4)


@pytest.mark.parametrize("dtypes", ["ffd", "eee", "qqq", "DDD"])
def test_only_a_product_of_the_sums_own_type_is_fused(dtypes):
    args = [(9 * normal(200 + at)[:200]).astype(dtype) for at, dtype in enumerate(dtypes)]
    assert bits(hybrid(difference, fma=True).emulate(*args)) == bits(unfused_difference.emulate(*args))


def nearest(exact, dtype):
    """By search, with ties to even."""
    guess = dtype(float(exact))
    around = [guess, *(np.nextafter(guess, dtype(way)) for way in (-np.inf, np.inf))]
    return min(around, key=lambda x: (abs(Fraction(float(x)) - exact), int(x.view(f"u{x.itemsize}")) & 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-(2.0**40), 2.0**40)] * 3), st.booleans())
@example((1 + 2.0**-12, 1 + 2.0**-12, 2.0**-70), False)  # in float32, a tie that rounding twice would break wrongly
@example((2.0**-75, 2.0**-75 * (1 + 2.0**-20), 0.0), False)  # and just over half of the least number
def test_the_result_is_the_nearest_float(dtype, operands, cancels):
    a, b, c = map(dtype, operands)
    c = -(a * b) if cancels else c
    expected = nearest(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)), dtype)
    assert hybrid.fma(a, b, c) == each.emulate(a, b, c) == each(a, b, c) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_edge_values_have_the_machines_answers(dtype):
    info = np.finfo(dtype)
    edges = np.array([0, 1, 1.5, info.smallest_subnormal, info.tiny, info.max, math.inf], dtype)
    grids = np.meshgrid(*[np.concatenate([edges, -edges, [dtype(math.nan)]])] * 3)
    with np.errstate(all="ignore"):
        agree(each, *(grid.ravel() for grid in grids))


def test_integers_are_refused():
    with pytest.raises(hybrid.CompileError, match="`fma` takes floats"):
        each(1, 2, 3)
    with pytest.raises(TypeError, match="`fma` takes floats"):
        hybrid.fma(1, 2, 3)


def test_a_tile_takes_any_number_of_rows():
    """They go in sixes, then fours, then alone."""
    for rows in range(19):
        agree(eager(fused_matmul, "avx2"), normal(rows, 6), normal(6, 17), threads=1)


@pytest.mark.skipif(not host().triple.startswith("x86_64"), reason="every ARM CPU fuses")
def test_a_cpu_without_the_instruction_gives_the_same_bits():
    old = variant(fused_matmul, target=replace(host(), cpu="x86-64", features="", vector_bytes=16, fma=False))
    args = normal(7, 9), normal(9, 11)
    assert "vfmadd" not in old.compile(*args).asm()
    agree(old, *args)
    assert not np.array_equal(old(*args), matmul(*args))


def test_plain_python_may_differ_in_a_check():
    assert_agree(fused_matmul, normal(3, 9), normal(9, 4))


def test_the_gradient_is_fused_too():
    a, b = np.array([[1.0]]), np.array([[1.0, 1 - E]])
    for kernel, expected in (fused_matmul, LOST), (hybrid(matmul), 0):
        with hybrid.emulation():
            assert hybrid.vjp(kernel, a, b)[1](np.array([[-1, 1 + E]]))[0] == expected
