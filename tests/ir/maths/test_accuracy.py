"""The functions against mpmath, NumPy's special values, and the cases that must be exact."""

import math

import mpmath as mp
import numpy as np
import pytest

from hybrid import hybrid
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.maths import FUNCTIONS, python_function
from tests.frontend.agreement import agree
from tests.ir.maths import derive
from tests.ir.maths.samples import DTYPES, EXACT, edge_cases, inputs, kernel_for, results
from tests.scheduled import bits


@np.errstate(all="ignore")
def by_the_platform(name, *args):
    """In float64, where one last place does not matter to the kind of result."""
    wide = [arg.astype(float) for arg in args]
    if name == "sigmoid":
        return np.exp(-np.logaddexp(0, -wide[0]))
    return np.vectorize(getattr(math, name))(*wide) if name.startswith("erf") else getattr(np, name)(*wide)


@mp.workprec(120)
def ulps(got, exact):
    limits = np.finfo(got.dtype)
    place = max(mp.frexp(exact)[1] - 1, limits.minexp) - limits.nmant
    return abs(mp.ldexp(float(got) - exact, -place))


@mp.workprec(120)
@np.errstate(all="ignore")
def worst_error(name, args, got):
    """Zeros, infinities and NaNs must be the platform's."""
    rough = by_the_platform(name, *args).astype(got.dtype)
    ordinary = np.isfinite(rough) & ((rough != 0) | (got != 0))
    assert bits(got[~ordinary]) == bits(rough[~ordinary])
    assert (np.signbit(got) == np.signbit(rough))[ordinary].all()
    assert np.isfinite(got[ordinary]).all()
    special = np.any([(arg == 0) | ~np.isfinite(arg) for arg in args], axis=0)  # mpmath has other rules for these
    assert bits(got[special]) == bits(rough[special])
    cases = zip(*(array[ordinary & ~special] for array in (got, *args)), strict=True)
    return max((ulps(ours, EXACT[name](*(mp.mpf(float(x)) for x in xs))), xs) for ours, *xs in cases)


def cases_for(name, dtype):
    return [np.concatenate(parts) for parts in zip(inputs(name, dtype, 60), edge_cases(name, dtype), strict=True)]


def test_every_transcendental_intrinsic_is_covered():
    marked = {name for name, intrinsic in INTRINSICS.items() if intrinsic.transcendental}
    assert marked == FUNCTIONS.keys() == EXACT.keys() | {"math_pow", "log_to_base"}


def test_the_constants_are_those_that_are_derived():
    assert derive.TARGET.read_text() == derive.text()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_the_error_is_below_one_ulp(name, dtype):
    args = cases_for(name, dtype)
    error, where = worst_error(name, args, results(kernel_for(name).emulate, *args))
    assert error < 1, where


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "sin", "tanh", "sigmoid", "pow"])
def test_the_error_under_fastmath_is_below_three(name, dtype):
    args = cases_for(name, dtype)
    error, where = worst_error(name, args, results(kernel_for(name).with_options(fastmath=True), *args))
    assert error < 3, where


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_that_nearly_are_multiples_of_a_right_angle(name):
    nearest_of_all = math.ldexp(6381956970095103, 797)
    with mp.workprec(1200):
        multiples = [float(k * mp.pi / 2) for k in (*range(1, 60), 204551, 2670176, 2670177, 2670178)]
    x = np.array([nearest_of_all, *multiples, *(1.7 * 2.0**k for k in range(20, 1024))])
    assert worst_error(name, [x], results(kernel_for(name).emulate, x))[0] < 1


def exact_cases():
    yield from [("exp", (0,), 1), ("exp", (1,), math.e), ("log", (1,), 0), ("log", (math.e,), 1), ("cos", (0,), 1)]
    yield from [("acos", (-1,), math.pi), ("atan", (1,), math.pi / 4), ("asin", (1,), math.pi / 2)]
    for k in range(-1074, 1024):
        yield from [("log2", (2.0**k,), k), ("exp2", (k,), 2.0**k), ("pow", (2, k), 2.0**k)]
    for k in range(23):
        yield from [("log10", (10**k,), k), ("log10", (1 / 10**k,), -k), ("pow", (10, k), 10**k)]
    for k in range(1, 200):
        yield from [("cbrt", (-(k**3),), -k), ("pow", (k * k, 0.5), k), ("pow", (-k, 3), -(k**3))]
        yield from [("hypot", (k * k - 1, 2 * k), k * k + 1), ("pow", (k / 7, 1), k / 7)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_exact_cases_are_exact(dtype):
    for name, args, expected in exact_cases():
        if all(float(dtype(arg)) == arg for arg in args):
            assert python_function(name, dtype().itemsize)(*map(float, args)) == dtype(expected), (name, args)


@hybrid
def logarithm(x, base):
    return math.log(x, base)


@mp.workprec(120)
def test_a_logarithm_to_a_base_divides_correctly_rounded_ones():
    for base in range(2, 60):
        for n in (base**k + step for k in range(1, 9) for step in (-1, 0, 1)):
            assert logarithm(n, base) == logarithm.emulate(n, base) == float(mp.log(n)) / float(mp.log(base))


@pytest.mark.parametrize(
    ("x", "base", "raises"),
    [
        *((x, base, ValueError) for x, base in [(0.0, 2.0), (-1.0, 1.0), (2.0, 0.0), (2.0, -math.inf)]),
        (2.0, 1.0, ZeroDivisionError),
        *((x, base, None) for x, base in [(math.inf, 2.0), (2.0, math.inf), (math.nan, 2.0), (1.0, 0.5)]),
    ],
)
def test_a_logarithm_to_a_base_has_the_edges_of_cpython(x, base, raises):
    agree(logarithm, x, base, raises=raises)


def test_constants_fold_to_the_bits_that_a_variable_gives():
    @hybrid
    def both(x):
        return math.exp(AWKWARD), np.exp(AWKWARD), math.exp(x)

    assert both(AWKWARD) == (python_function("exp", 8)(AWKWARD),) * 3


def test_folded_functions_still_give_constants():
    @hybrid
    def picked():
        return (1, 2.5, "three", 4)[int(math.log2(8))], int(math.log10(10**400))

    agree(picked)


AWKWARD = next(k / 999 for k in range(9999) if python_function("exp", 8)(k / 999) != math.exp(k / 999))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_nearly_all_sines_are_the_nearest_double(name):
    """A kernel that truncates them to an index then nearly always agrees with plain Python."""
    angles, ours = np.random.default_rng(0).uniform(-10, 10, 3000), python_function(name, 8)
    with mp.workprec(120):
        assert sum(ours(angle) != float(EXACT[name](mp.mpf(angle))) for angle in angles.tolist()) <= 6
