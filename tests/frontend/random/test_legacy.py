"""The functions of `np.random` use NumPy's global state, or under Numba's rules a state like Numba's."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.random import rand

from hybrid import hybrid
from hybrid.numba import njit
from tests.frontend.random.drawn import assert_within_ulps, draws_alike, generator, returning

long = pytest.mark.long
POLAR_ULPS = 3  # from a logarithm that is rounded the other way


@pytest.fixture(autouse=True)
def seeded():
    before = np.random.get_state()
    np.random.seed(7)
    yield
    np.random.set_state(before)


def test_a_kernel_advances_the_global_state_under_any_spelling():
    @hybrid
    def draw(n):
        return rand() - np.random.ranf()

    draws_alike(draw, 3, compiled=False)


@long
@pytest.mark.parametrize(
    "expression",
    [
        "np.random.seed(n), np.random.rand(2, 400), np.random.sample(n), np.random.uniform(n, 0)",
        "np.random.randint(n), np.random.randint(-n, 2**40, 9), np.random.randint(n, size=9, dtype='u1')",
        "np.random.choice(n, 3), np.random.choice(np.arange(n), 2, False), np.random.choice(2, p=[0.3, 0.7])",
        "rng.permutation(n), rng.poisson(n, 9), np.random.random()",
    ],
)
def test_draws(expression):
    assert not isinstance(draws_alike(returning(expression), np.random.RandomState(1), 5, compiled=False), Exception)


@long
def test_the_spare_normal_number_passes_between_numpy_and_kernels():
    for rng in np.random.RandomState(1), np.random.RandomState(np.random.PCG64(1)):
        for count in 1, 2:
            draws_alike(returning("rng.randn(n), rng.exponential(2.0)"), rng, count, ulps=POLAR_ULPS, compiled=False)
            rng.randn()


@long
def test_a_seed_must_fit():
    for seed in -1, 2**32:
        assert isinstance(draws_alike(returning("np.random.seed(n)"), None, seed, compiled=False), ValueError)


def from_numpy(seed, n):
    np.random.seed(seed)
    first = np.random.randint(n), np.random.randint(np.int32(0), np.int32(n), 4), np.random.choice(n, None, False)
    return first, np.random.normal(1.0, -2.0), np.random.rand(n), np.random.poisson(n * 3.0)


def from_python(seed, n):
    random.seed(seed)
    first = random.randrange(n + 3), random.randrange(2**50, 0, -n), random.randint(-n, n)
    return first, random.gauss(1.0, 2.0), random.uniform(1, n)


@long
@pytest.mark.parametrize("function", [from_numpy, from_python])
def test_under_numbas_rules_the_stream_is_numbas(function):
    theirs, ours = pytest.importorskip("numba").njit(function), njit(function)
    before = np.random.get_state(), random.getstate()
    for seed in 0, 1, 2, -5, 2**32 + 9:
        for run in ours.emulate, ours:
            assert_within_ulps(run(seed, 5), theirs(seed, 5), POLAR_ULPS)
    np.testing.assert_equal((np.random.get_state(), random.getstate()), before)


def test_under_numbas_rules_functions_share_a_state_but_threads_do_not():
    seed, draw = njit(lambda: np.random.seed(3)).emulate, njit(lambda: np.random.random()).emulate
    seed()
    with ThreadPoolExecutor(1) as pool:
        elsewhere = pool.submit(draw).result()
    expected = np.random.RandomState(3).random(2).tolist()
    assert [draw(), draw()] == expected and elsewhere not in expected


def test_under_numbas_rules_a_float32_draw_stays_one():
    single = np.float32(generator().random(dtype=np.float32))
    tripled = njit(lambda rng: rng.random(dtype=np.float32) / np.float32(3))
    assert tripled.emulate(generator()) == float(single / np.float32(3))
