"""`hybrid.numba`, with Numba itself as the oracle."""

import copy
import itertools
import math
import operator
import pickle
from types import FunctionType

import cloudpickle
import numpy as np
import pytest

import hybrid
from hybrid.numba import get_num_threads, jit, njit, prange
from tests.frontend.agreement import assert_same, numbers

numba = pytest.importorskip("numba")

TYPES = [np.dtype(code).type for code in "?bhiqBHIQfdFD"]
BYTES = np.arange(0, 250, 7, dtype=np.uint8)
SINGLES = np.linspace(0.1, 3, 20, dtype=np.float32)


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        return function(*args), [a for a in args if isinstance(a, np.ndarray | list)]
    except (ArithmeticError, IndexError, ValueError, KeyError) as error:
        return error


def as_in_numba(function, *args, signature=None, close=False, **options):
    given = [signature] * bool(signature)
    expected, ours = outcome(numba.njit(*given, **options)(function), args), njit(*given, **options)(function)
    for run in ours.emulate, ours:
        assert_same(outcome(run, args), expected, close)


def numbas_type(function, *args):
    """None if it has no such operation."""
    context = numba.core.registry.cpu_target.typing_context
    numba.core.registry.cpu_target.target_context.refresh()
    try:
        found = context.resolve_function_type(context.resolve_value_type(function), (*map(numba.typeof, args),), {})
    except (numba.TypingError, NotImplementedError):
        return None
    return found and np.dtype(str(getattr(found.return_type, "dtype", found.return_type)))


def our_types(function, operands):
    return njit(lambda rows: tuple(np.asarray(function(*row)).dtype for row in rows)).emulate(tuple(operands))


BINARY = "add", "floordiv", "truediv", "pow", "and_", "rshift"


@pytest.mark.long
@pytest.mark.parametrize("function", [*(getattr(operator, name) for name in BINARY), max, np.maximum, np.arctan2])
@pytest.mark.parametrize("shape", [(), (1,)], ids=["numbers", "arrays"])
def test_each_pair_of_types_gives_numbas_type(function, shape):
    pairs = [(np.ones(shape, a)[()], b(1)) for a, b in itertools.product(TYPES, TYPES)]
    expected = {k: type for k, pair in enumerate(pairs) if (type := numbas_type(function, *pair))}
    ordered = function in (max, np.maximum, operator.floordiv)
    expected = {k: type for k, type in expected.items() if not (ordered and type.kind == "c")}
    if function is operator.pow and not shape:
        del expected[3]  # Numba takes a bool to the power of an int32 for a float32
    if expected:
        assert our_types(function, [pairs[k] for k in expected]) == tuple(expected.values())


@pytest.mark.long
@pytest.mark.parametrize("function", [operator.neg, operator.invert, math.sqrt, math.gamma, np.exp, float, complex])
def test_each_type_gives_numbas_type(function):
    expected = {cls: type for cls in TYPES if (type := numbas_type(function, cls(1)))}
    assert our_types(function, [(cls(1),) for cls in expected]) == tuple(expected.values())


@pytest.mark.long
@pytest.mark.parametrize("function", [np.sum, np.mean, np.var, np.std, np.median, np.nanmean, np.nanvar, np.cumsum])
def test_each_reduction_gives_numbas_type(function):
    arrays = [np.ones(2, cls) for cls in (np.uint8, np.int32, np.float32, np.float64)]
    assert our_types(function, [(a,) for a in arrays]) == tuple(numbas_type(function, a) for a in arrays)


def test_a_sign_applies_before_widening():
    as_in_numba(lambda a, b: (-a[0], ~a[0], -a[0] + 1, -b[0], ~b[0]), np.uint8([217]), np.int8([-128]))


def test_small_integers_widen_and_sums_are_float64():
    def histogram(a, x):
        h, total = np.zeros(800, np.int32), 0.0
        for i in range(len(a) - 1):
            h[a[i] * 2 + a[i + 1]] += 1
            total += x[i % len(x) - 3]
        return h, total, a * 2, x * 2, x * 2.0, a[0] - a[1], x[0]

    as_in_numba(histogram, BYTES, SINGLES)


@pytest.mark.long
def test_conversions_wrap_and_mathematics_does_not_raise():
    def edges(a, n, x):
        a[0], a[1], a[2] = n * 100, -n, x * 100
        a[3] += 250
        hashed = np.uint64(n) * np.uint64(0x9E3779B97F4A7C15) >> 7
        powers = n**-1, (-1) ** -n, x**3, x**-2, n**n
        return np.int8(n * 50), hashed, powers, math.log(x - x), math.sqrt(-x), a // (a - a), np.where(a > 9, a, 0.5)

    as_in_numba(edges, BYTES, 3, 3.5)


@pytest.mark.long
@pytest.mark.parametrize("model", ["python", "numpy"])
@pytest.mark.parametrize("zero", [0, np.float32(0)])
def test_the_error_model_decides_about_division(model, zero):
    as_in_numba(lambda x, zero: (x[0] / zero, 7 // zero), SINGLES, zero, error_model=model)


def halved(x, n):
    total = 0.1
    total += x * 0.1
    return total / n


@pytest.mark.long
@pytest.mark.parametrize(
    "signature",
    [
        "f4(f4, i2)",
        "int64(float64, float64)",
        numba.float64(numba.float32, numba.int8),
        (numba.int32, numba.int32),
        ["f4(f4, f4)", "f8(f8, i8)"],
    ],
    ids=str,
)
def test_signatures_and_locals_convert(signature):
    as_in_numba(halved, 77.7, 300, signature=signature)
    as_in_numba(halved, 77.7, 300, signature=signature, locals={"total": numba.float32})


def test_a_helper_keeps_its_own_signature_and_arrays_must_match():
    first = njit("i1(f4[:], i8)")(lambda x, k: x[k] * 100)
    assert njit(lambda x: first(x, -1.5)).emulate(SINGLES) == 300 - 256
    with pytest.raises(TypeError, match="no signature"):
        first(BYTES, 0)


@pytest.mark.long
def test_typed_containers_and_types_as_dtypes():
    pair = numba.types.UniTuple(numba.int64, 2)

    def tables(x, rows, weights):
        seen = numba.typed.Dict.empty(pair, numba.types.float32)
        kept, parts = numba.typed.List.empty_list(numba.int8), numba.typed.List()
        for i in prange(len(x)):
            seen[i % 3, 1] = 0.1 * i
            kept.append(i * 20)
            parts.append(rows[i % 2][i % 3 :].astype(numba.float32))
        weights[5] = 2**32 + 7
        rows.append(np.zeros(2, numba.float64))
        return seen[1, 1], sum(kept), parts[-1], numba.int32(x[9] * 9), len(rows), weights[5]

    def arguments():
        weights = numba.typed.Dict.empty(numba.int64, numba.int32)
        return SINGLES, numba.typed.List([np.ones(3), np.arange(4.0)]), weights

    ours, theirs = arguments(), arguments()
    original = FunctionType(tables.__code__, globals() | {"prange": range}, closure=tables.__closure__)
    assert_same(njit(tables)(*ours), numba.njit(original)(*theirs))
    assert_same([list(ours[1]), dict(ours[2])], [list(theirs[1]), dict(theirs[2])])


@pytest.mark.long
def test_code_that_stays_with_numba_calls_and_is_called():
    from numba.extending import overload

    def first(x):
        raise NotImplementedError

    overload(first)(lambda x: (lambda x: x[0]) if isinstance(x, numba.types.Array) else lambda x: x)
    doubled = numba.vectorize(["f4(f4)"])(lambda v: v * 2)
    narrow = numba.njit("i1(i8)")(lambda n: n)
    ours = njit(lambda x: (first(x) + first(1), doubled(x), narrow(300)))
    assert_same(ours(BYTES), (1, BYTES * np.float32(2), 44))

    @njit
    def total(x):
        found = 0
        for i in prange(len(x)):
            found += x[i]
        return found

    assert numba.njit(lambda x: total(x) + 1)(BYTES) == BYTES.sum() + 1


def test_what_it_adds_is_checks_and_the_serial_answer():
    @jit(nopython=True, parallel=True, cache=True, nogil=True, inline="always", boundscheck=False)
    def scatter(index, out):
        for i in prange(len(index)):
            out[index[i]] += get_num_threads() + numba.get_thread_id()

    scatter(np.arange(100_000) % 3, out := np.zeros(3))
    assert out.tolist() == [33334, 33333, 33333]
    with pytest.raises(IndexError):
        scatter(np.array([-4]), out)
    assert hybrid.grad(njit(lambda x: x[-1] ** 3)).emulate(numbers(2) * 0 + 2).tolist() == [0, 12]


def test_a_copy_keeps_the_rules_and_a_wrong_option_is_refused():
    kernel = njit(lambda a: a[-1 + 0] + a[-1])
    for again in pickle.loads(cloudpickle.dumps(kernel)), kernel.with_options(auto=False):
        assert again.emulate(BYTES) == 490
    with pytest.raises(TypeError, match="`paralel`"):
        njit(paralel=True)
