"""What drawn arguments seldom reach in NumPy's functions: worst cases, rounding, refusals and derivatives."""

import numpy as np
import pytest

import hybrid
from hybrid.frontend.recipes import ordering
from tests.frontend.agreement import agree, assert_same, numbers, outcome

RANDOM = np.random.default_rng(0)
START = np.array([[0.3, -1.2, 0.8], [1.5, 0.4, -0.6], [-0.2, 0.9, 1.7]])


def emulates(function, *args, raises=tuple, close=False):
    expected = outcome(function, args, {})
    assert isinstance(expected, raises)
    assert_same(outcome(hybrid.hybrid(function).emulate, args, {}), expected, close)


class Adversary:
    """Keys that get their values only as they are compared, so that each pivot turns out among the least."""

    def __init__(self, count):
        self.values, self.given, self.suspect, self.comparisons = [count] * count, 0, 0, 0

    def compare(self, first, second):
        self.comparisons += 1
        open_ones = [key for key in (first, second) if self.values[key] == len(self.values)]
        if len(open_ones) == 2:
            self.values[first if first == self.suspect else second] = self.given
            self.given += 1
        self.suspect = next((key for key in open_ones if self.values[key] == len(self.values)), self.suspect)
        return self.values[first] - self.values[second]

    def keys(self):
        compare = self.compare

        class Key(int):
            def __lt__(self, other):
                return compare(int(self), int(other)) < 0

            def __le__(self, other):
                return compare(int(self), int(other)) <= 0

            def __gt__(self, other):
                return compare(int(self), int(other)) > 0

        return [Key(key) for key in range(len(self.values))]


@pytest.mark.long
def test_selection_is_not_quadratic_on_its_worst_input():
    count = 3000
    adversary = Adversary(count)
    keys, depths = adversary.keys(), ordering.unsplit(count)
    for rank in range(count // 2):
        ordering.select((keys,), depths, rank)
    assert 50 * count < adversary.comparisons < 160 * count  # it got as far as the heap, and no further
    worst = np.array(adversary.values)
    agree(hybrid.hybrid(lambda a: a[np.argpartition(a, (1499, 2000))[1499]]), worst)


@pytest.mark.parametrize("kinds", [2, 20, 1000])
def test_a_partition_keeps_the_items_and_parts_them_at_each_rank(kinds):
    kernel, ranks = partitions.emulate, np.array([150, 0, 17, -3, 18])
    a = RANDOM.integers(0, kinds, (200, 2)).astype(float)
    a[RANDOM.integers(0, 200, 9), 1] = np.nan
    parted, order = kernel(a, ranks)
    for result in parted, np.take_along_axis(a, order, 0):
        stretches = np.split(result, [1, 17, 18, 19, 150, 151, 197, 198])
        assert_same(np.concatenate([np.sort(stretch, 0) for stretch in stretches]), np.sort(a, 0))


@hybrid.hybrid
def partitions(a, ranks):
    order = a.argpartition(ranks, 0)
    a = a.copy()
    a.partition(ranks, 0)
    return a, order


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_bits_are_numpys_where_every_step_rounds(dtype):
    def function(x, y):
        grid = np.linspace(x.min(), x.max(), 14)
        ranks = np.percentile(x, np.arange(0, 100, 0.7)), np.quantile(x, 0.77), np.median(x)
        return grid, ranks, np.interp(y, np.sort(x), y), np.histogram(np.append(x, grid), 13), np.isin(x, x[::3])

    emulates(function, *RANDOM.normal(size=(2, 300)).astype(dtype))


@pytest.mark.long
def test_a_convolution_longer_than_its_blocks():
    emulates(lambda a, v: (np.convolve(a, v, "same"), np.correlate(v, a, "same")), numbers(2500), numbers(6))


def test_a_determinant_whose_partial_products_are_out_of_range():
    det = hybrid.hybrid(lambda a: np.linalg.det(a)).emulate
    assert det(np.diag([1e200, -1e200, 1e-150, 1e-250])) == pytest.approx(-1, rel=1e-12)
    assert det(np.diag([1e200, 1e200, 0])) == det(np.diag([0, 1e200, 1e200])) == 0


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: np.linalg.solve(a, a[0]), np.linalg.LinAlgError),
        (lambda a: np.linalg.inv(a[1:]), np.linalg.LinAlgError),
        (lambda a: np.linalg.cholesky(a), np.linalg.LinAlgError),
        (lambda a: np.nanargmax(a * np.nan), ValueError),
        (lambda a: np.average(a[0], weights=a[0] - 1), ZeroDivisionError),
        (lambda a: np.einsum("ij,ij", a[:2], a), ValueError),
        (lambda a: a[None, :, :1] @ a[None], ValueError),
        (lambda a: np.dot(a, a, out=a[1:]), ValueError),
    ],
)
def test_numpys_errors(function, error):
    emulates(function, np.ones((3, 3)), raises=error)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: np.unique(a, axis=0), r"it takes \(ar, return_index"),
        (lambda a: np.median(a, 0, a[0]), r"it takes \(a, axis"),
        (lambda a: np.pad(a, 1, "mean"), "'symmetric' or 'wrap'"),
        (lambda a: np.quantile(a, 0.5, method="hazen"), "'linear', 'lower'"),
        (lambda a: np.histogram(a, "auto"), "Pass a number"),
        (lambda a: np.linalg.norm(a, 2), "Use 'fro'"),
        (lambda a: np.mean(a, dtype=int), "must be a float"),
        (lambda a: np.subtract.reduce(a, None), "not reorderable"),
        (lambda a: np.einsum("ij->k", a), "one of the inputs'"),
        (lambda a: np.einsum("i", a), "do not fit"),
        (lambda a: np.cumsum(a, out=a), "`out` must be"),
        (lambda a: np.take(a, a), "must be integers"),
        (lambda a: np.concatenate((a, a), dtype=int), "astype"),
    ],
)
def test_what_is_not_supported_is_refused(function, message):
    with pytest.raises(hybrid.CompileError, match=message):
        hybrid.hybrid(function).emulate(numbers(2, 3))


@pytest.mark.long
@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.stack((np.roll(a, 1), np.pad(a, 1, "reflect")[2:, :3], np.tile(a[0], (3, 1)))),
        lambda a: np.interp(a[0], np.linspace(a[1, 0] - 4, 4, 3), a[2]),
        lambda a: np.linalg.solve(a, a[0] ** 2),
        lambda a: np.linalg.cholesky(a @ a.T),
        lambda a: np.linalg.det(a),
        lambda a: np.linalg.det(np.column_stack((a[0] - START[0], a[1], a[2]))),  # singular, by a first column of 0
        lambda a: np.median(a, 0) + np.percentile(a, 30),
        lambda a: np.einsum("ij,jk,k->i", a, a, a[0]),
        lambda a: np.nanmean(np.where(a > 1, np.nan, a), 0) + np.maximum.accumulate(a),
        lambda a: np.convolve(a[0], a[1]),
    ],
)
def test_derivatives_are_those_of_numpys_results(function):
    def loss(a):
        return np.sum(np.sin(function(a)))

    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    expected = [(loss(START + step) - loss(START - step)) / 2e-6 for step in steps]
    with hybrid.emulation():
        np.testing.assert_allclose(hybrid.grad(hybrid.hybrid(loss))(START).ravel(), expected, atol=1e-7)
