"""Large array expressions go to NumPy, and give what they would one element at a time."""

import itertools
import sys
import warnings

import numpy as np
import pytest

from hybrid import HybridWarning, hybrid
from hybrid.emulator import emulator_for, wholesale
from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import INTRINSICS, convert
from hybrid.ir.maths import FUNCTIONS, python_function, routine_for
from hybrid.ir.maths.python import on_arrays
from hybrid.ir.types import ScalarType
from tests.emulator.test_expressions import TYPES, edge_values
from tests.scheduled import bits

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 3000))
TABLE, INDEX = RANDOM.normal(size=(50, 70)), RANDOM.integers(0, 3000, 3000)


@pytest.fixture
def left(monkeypatch):
    """For each nest that NumPy was offered, the iterations that it left."""
    seen, call = [], wholesale.Wholesale.__call__

    def noted(self, bounds, *args):
        result = call(self, bounds, *args)
        seen.append(bounds[0][1] - result[0])
        return result

    monkeypatch.setattr(wholesale.Wholesale, "__call__", noted)
    monkeypatch.setattr(wholesale, "_BLOCK", 1024)
    monkeypatch.setattr(sys, "gettrace", lambda: None)  # for coverage
    return seen


def stencil(x, y):
    y[1:-1] = 0.5 * (x[2:] + x[:-2]) - y[1:-1]
    y[::-2] *= x[::2]
    y[x > 0.5] = 0
    return y


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (stencil, (X, Y)),
        (lambda t: t * t[0] + t[:, :1], (TABLE.astype(np.float16),)),
        (lambda t: t.T - np.arange(50), (TABLE,)),
        (lambda x, y: np.where(x > y, np.exp(-x * x) * np.sin(y * 1e9), np.maximum(x, y) ** 1.5), (X, Y)),
        (lambda x, i: x[i] * (i // 7), (X, INDEX)),
        (lambda x, y: ((x * y).sum(), (x * y).max(), (x > y).sum()), (X, Y)),
        (lambda x: (x * x).sum(), (X.astype(np.float32),)),
    ],
)
def test_numpy_takes_all_of_it_and_gives_the_native_bits(left, function, args):
    kernel = hybrid(function)
    assert bits(kernel.emulate(*map(np.copy, args))) == bits(kernel(*map(np.copy, args)))
    assert left and not any(left)


def test_operands_that_overlap_keep_numpys_meaning():
    def shift(x, y):
        x[1:] += y[:-1]

    ours, theirs = X.copy(), X.copy()
    hybrid(shift).emulate(ours, ours)
    shift(theirs, theirs)
    assert np.array_equal(ours, theirs)


def test_a_variable_that_has_no_value_before_the_loop_is_left_alone():
    assert np.array_equal(hybrid(lambda x: np.sort(x, kind="stable")).emulate(X), np.sort(X))


def test_a_fault_is_left_to_the_loop(left):
    index = INDEX.copy()
    index[2500] = 3000
    with pytest.raises(IndexError, match="3000"):
        hybrid(lambda x, i: x[i]).emulate(X, index)
    assert left == [3000 - 2048]


def test_overflow_and_unwritten_elements_still_warn():
    def half_written(x):
        y = np.empty(len(x))
        y[:-1] = x[:-1]
        return y + 1

    with pytest.warns(HybridWarning, match="never written"):
        hybrid(half_written).emulate(X)
    with pytest.warns(HybridWarning, match="overflows int64"):
        assert np.array_equal(hybrid(lambda i: i * 2**52).emulate(INDEX), INDEX * 2**52)
    with warnings.catch_warnings(action="error"):
        hybrid(lambda i: i * 2**51).emulate(INDEX)


def elementwise(value, result, *columns):
    """Runs `value` of the columns' elements as a loop of the compiler's own."""
    arrays = [b.scratch("x", ScalarType(column.dtype.name)) for column in columns]
    out, at = b.scratch("out", result), b.temporary("i")
    store = n.Store(b.load(out, at), value(*(b.load(array, at) for array in arrays)))
    function = n.Function("f", (out, *arrays), (b.loop(at, 0, n.Extent(out, 0), store),), ())
    emulator_for(function, least_at_once=1)(found := np.zeros(len(columns[0]), result.dtype), *columns)
    return found


STORED = [type for type in TYPES if not type.weak]


@pytest.mark.parametrize("name", INTRINSICS)
def test_an_operation_matches_its_reference(name):
    intrinsic = INTRINSICS[name]
    for type in (type for type in STORED if type.dtype.kind in intrinsic.kinds):
        result = ScalarType("bool") if intrinsic.tests else type
        rows = list(itertools.product(edge_values(type), repeat=intrinsic.arity))
        found = elementwise(
            lambda *args, result=result: n.Op(name, args, result), result, *np.array(rows, type.dtype).T.copy()
        )
        assert bits(found) == bits(np.array([intrinsic.evaluate(type, result, *row) for row in rows], result.dtype)), (
            type
        )


def test_a_cast_matches_its_reference():
    for source, target in itertools.product(STORED, STORED):
        values = np.array(edge_values(source), source.dtype)
        found = elementwise(lambda value, target=target: n.Cast(value, target), target, values)
        assert bits(found) == bits(np.array([convert(each, source, target) for each in values.tolist()], target.dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_routines_on_arrays_have_the_bits_of_those_on_numbers(dtype):
    for name in FUNCTIONS:
        routine = routine_for(name, size := np.dtype(dtype).itemsize)
        args = (RANDOM.normal(size=(len(routine.parameters), 60)) * 10.0 ** RANDOM.integers(-3, 12, 60)).astype(dtype)
        with np.errstate(all="ignore"):
            expected = np.array([python_function(name, size)(*row) for row in args.T.tolist()], dtype)
            assert bits(on_arrays(routine, *args).astype(dtype)) == bits(expected), name
