"""NumPy's reductions that add are accurate, and have one answer. Other sums keep the order of the source."""

import math
from fractions import Fraction

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.frontend.library.summation import FEW, LANES, MANY, PART_TERMS
from tests.frontend.agreement import gives
from tests.scheduled import MACHINES, agree, eager, fired, normal

LENGTHS = 1, FEW - 1, FEW, MANY - 1, MANY, MANY + LANES + 1, 1000, 2 * PART_TERMS + 5


@hybrid
def statistics(x):
    return x.sum(), x.mean(), x.var(), np.std(x), np.linalg.norm(x), np.dot(x, x)


def exact_statistics(x):
    terms = [Fraction(float(each)) for each in x]
    total, squares = sum(terms), sum(each * each for each in terms)
    variance = squares / len(x) - (total / len(x)) ** 2
    return total, total / len(x), variance, math.sqrt(variance), math.sqrt(squares), squares


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_are_as_close_as_numpys_or_within_an_ulp(dtype):
    for length in LENGTHS:
        x = 100 + normal(length, dtype=dtype)
        for ours, theirs, exact in zip(statistics(x), statistics.py_func(x), exact_statistics(x), strict=True):
            assert type(ours) is dtype
            ours, theirs, ulp = (Fraction(float(each)) for each in (ours, theirs, np.spacing(theirs)))
            assert abs(ours - Fraction(exact)) <= max(abs(theirs - Fraction(exact)), ulp * (1 if length >= FEW else 2))


def test_millions_of_float32_terms_do_not_stall():
    count = 21_000_000
    total, mean, variance, _, norm, dot = statistics(np.broadcast_to(np.float32(1), count))
    assert (total, mean, variance, norm, dot) == (count, 1, 0, np.float32(math.sqrt(count)), count)
    columns = np.broadcast_to(np.float32(1), (count, 2))
    assert hybrid(lambda x: x.mean(axis=0))(columns).tolist() == [1, 1]


def test_float64_sums_survive_cancellation():
    x = np.tile([1e100, 1.0, -1e100], 1000)
    gives(np.float64(1000), hybrid(lambda x: x.sum()), x)


@pytest.mark.parametrize("machine", MACHINES)
def test_the_answer_depends_on_neither_threads_nor_the_machine(machine):
    kernel = eager(hybrid(lambda x, out: out.fill(x.sum())), machine)
    for length in LENGTHS:
        for threads in 1, 3:
            ran = agree(kernel, normal(length, dtype=np.float64) * 1e6 ** normal(length), np.zeros(1), threads=threads)
    assert {"vectorize", "thread_disjoint"} <= ran.keys()


def test_the_answer_does_not_depend_on_the_layout():
    kernel, x = hybrid(lambda x: x.sum()), (normal(70, 50) * 1e3 ** normal(70, 50)).astype(np.float32)
    assert kernel(x) == kernel(np.asfortranarray(x)) == kernel.emulate(x)


@pytest.mark.parametrize("axis", [0, 1])
def test_sums_along_an_axis_are_correctly_rounded(axis):
    @hybrid
    def along(x):
        return x.sum(axis=axis)

    for shape in (FEW, FEW), (MANY + 3, 300):
        x = normal(*shape)
        assert along(x).tolist() == [np.float32(math.fsum(line)) for line in (x if axis else x.T)]
        agree(eager(along), x)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_infinities_and_nan_come_out_as_in_numpy(dtype):
    kernel, largest = hybrid(lambda x: x.sum()), np.finfo(dtype).max
    for length in 3, FEW + 1, 100:
        for special in [np.inf], [-np.inf], [np.inf, -np.inf], [np.nan], [largest, largest]:
            x = np.ones(length, dtype)
            x[1 : 1 + len(special)] = special
            gives(x.sum(), kernel, x)


def test_a_loop_and_pythons_sum_keep_their_order():
    @hybrid
    def in_order(x):
        total = np.float32(0)
        for each in x:
            total += each
        return total, sum(x)

    x = np.array([2**24, *[1] * 99], np.float32)
    gives((np.float32(2**24),) * 2, in_order, x)


@hybrid
def row_norms(x, out):
    for i in range(x.shape[0]):
        out[i] = np.sum(x[i] ** 2)


def test_a_loop_around_short_sums_still_runs_in_vectors():
    for width in 3, FEW, MANY:
        assert {"vectorize", "thread_disjoint"} <= agree(eager(row_norms), normal(40, width), normal(40)).keys()


def test_a_manual_schedule_may_surround_a_sum():
    tiled = row_norms.schedule().split("i", 4, names=("io", "ii")).parallel("io").vectorize("ii").build()
    for width in 3, MANY + 1:
        agree(tiled, normal(10, width), normal(10))
    assert "thread_disjoint" in fired(tiled, normal(10, 3), normal(10))
