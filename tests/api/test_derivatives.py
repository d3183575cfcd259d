import pickle
from typing import NamedTuple

import numpy as np
import pytest

import hybrid
from hybrid import CompileError, Const, testing

X, INDEX = np.array([1.0, 2.0, 3.0]), np.array([1, 0, 1])


class Pair(NamedTuple):
    first: np.ndarray
    second: float


@hybrid
def energy(x, index, scale=1.0):
    total = 0.0
    for e in range(len(x)):
        total += scale * x[e] ** 2 * x[index[e]]
    return total


@hybrid
def add_squares(x, index, out):
    for e in range(len(x)):
        out[index[e]] += x[e] * x[e]


@hybrid
def several(pair, shape, power: Const):
    return pair.first * pair.second, len(shape), [pair.second**power]


@pytest.fixture
def emulated():
    with hybrid.emulation():
        yield


def test_grad_gives_a_kernel_with_the_gradients_that_are_asked_for():
    gradient = hybrid.grad(energy)
    assert gradient(X, INDEX).tolist() == gradient.emulate(X, INDEX).tolist() == [8, 14, 12]
    assert pickle.loads(pickle.dumps(gradient)).emulate(X, INDEX, scale=2.0).tolist() == [16, 28, 24]
    value, (by_scale, by_x) = hybrid.value_and_grad(energy, (2, 0)).emulate(X.astype("f4"), INDEX, 2.0)
    assert (value, by_scale, type(by_scale), by_x.dtype) == (48, 24, float, np.float32)
    assert "The gradient reads `x`, `index` again.\nIt saves nothing." in gradient.explain()
    assert hybrid.from_source(gradient.compile(X, INDEX).script()).emulate(X, INDEX).tolist() == [8, 14, 12]


def test_a_gradient_raises_and_prints_as_the_kernel_does(capsys, emulated):
    @hybrid
    def noisy(x, index):
        print("once")
        x *= x
        return x[index[0]]

    x = X.copy()
    assert hybrid.grad(noisy)(x, INDEX).tolist() == [0, 4, 0]
    assert (x.tolist(), capsys.readouterr().out) == ([1, 4, 9], "once\n")
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        hybrid.grad(noisy)(x, INDEX + 2)


def test_a_gradient_can_be_differentiated_again_in_both_modes(emulated):
    forces, direction = hybrid.grad(energy), np.array([1.0, 0, 0])
    assert hybrid.jvp(forces, (X, INDEX), (direction, None))[1].tolist() == [4, 6, 0]
    assert hybrid.vjp(forces, X, INDEX)[1](direction)[0].tolist() == [4, 6, 0]


def test_a_written_argument_is_seeded_by_name_and_its_tangent_is_updated():
    out, tangent = np.ones(2), np.array([5.0, 7.0])
    result, pullback = hybrid.vjp(add_squares, X, INDEX, out)
    assert (result, out.tolist()) == (None, [5, 11])
    by_x, by_index, by_out = pullback(out=[10, 100])
    assert (by_x.tolist(), by_index, by_out.tolist()) == ([200, 40, 600], None, [10, 100])
    assert "It saves nothing." in pullback.explain()
    assert hybrid.jvp(add_squares, (X, INDEX, out), (np.ones(3), None, tangent)) == (None, None)
    assert tangent.tolist() == [9, 15]


def test_a_pullback_keeps_the_inputs_as_they_were(emulated):
    x, index = np.repeat(X, 2)[::2], INDEX.copy()
    _, pullback = hybrid.vjp(energy, x, index)
    x[:], index[:] = 0, 99
    assert pullback(1.0)[0].tolist() == pullback(1)[0].tolist() == [8, 14, 12]


def test_tuples_keep_their_structure_and_constants_get_none(emulated):
    args = Pair(X, 2.0), (3, 4), 3.0
    _, pullback = hybrid.vjp(several, *args)
    (by_array, by_number), *others = whole = pullback((np.ones(3), None, [1.0]))
    assert (type(whole[0]), by_array.tolist(), by_number, others) == (Pair, [2, 2, 2], 18, [None, None])
    assert pullback((None, None, [1.0]))[0].first.tolist() == [0, 0, 0]
    array, count, listed = hybrid.jvp(several, args, ((None, 1.0), None, None))[1]
    assert (array.tolist(), count, listed) == ([1, 2, 3], None, [12])


def test_methods_and_variadic_kernels_count_arguments_as_the_caller_does(emulated):
    class Spring:
        stiffness = 3.0

        @hybrid
        def energy(self, *ends):
            return self.stiffness * (ends[1] - ends[0]) ** 2

    assert hybrid.grad(Spring().energy, 1)(1.0, 2.0) == 6
    assert hybrid.vjp(Spring().energy, 1.0, 2.0)[1](1.0) == (-6, 6)


def test_empty_arrays_have_empty_gradients():
    _, pullback = hybrid.vjp(add_squares, np.zeros(0), np.zeros(0, int), np.zeros(0))
    assert pullback(out=np.zeros(0))[0].shape == (0,)


@hybrid
def halves(x, out):
    out[:] = x / 2
    return out[0]


@hybrid
def calls_a_gradient(x, index):
    return FORCES(x, index)


FORCES = hybrid.grad(energy)


def pullback_of(*args):
    return hybrid.vjp(add_squares, *args)[1]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (CompileError, "(?s)returns no number.*def add_squares", lambda x: hybrid.grad(add_squares)(x, INDEX, x)),
        (TypeError, "argument 1, `index`, has no gradient", lambda x: hybrid.grad(energy, 1)(x, INDEX)),
        (TypeError, "argument 7 has no gradient", lambda x: hybrid.grad(energy, 7)(x, INDEX)),
        (ValueError, "cannot be -1", lambda x: hybrid.grad(energy, -1)),
        (TypeError, "decorated with @hybrid", lambda x: hybrid.grad(len)),
        (CompileError, "(?s)cannot call a gradient.*FORCES", lambda x: calls_a_gradient(x, INDEX)),
        (ValueError, "both `out` and `x`", lambda x: pullback_of(x, INDEX, x[1:])),
        (ValueError, "both `out` and `x`", lambda x: hybrid.grad(halves)(x, x)),
        (ValueError, "two elements of `out`", lambda x: pullback_of(X, INDEX, np.ndarray(2, float, x, 0, (0,)))),
        (TypeError, "`x` is not an argument that the kernel writes", lambda x: pullback_of(X, INDEX, x)(x=x)),
        (TypeError, "no float output has a seed.*`out=`", lambda x: pullback_of(X, INDEX, x)(x)),
        (ValueError, r"shape \(2,\), but must have \(3,\)", lambda x: pullback_of(X, INDEX, x)(out=[1, 2])),
        (TypeError, "2 arguments, but 1 tangents", lambda x: hybrid.jvp(energy, (x, INDEX), (x,))),
        (TypeError, r"tangents\[1\] must be None", lambda x: hybrid.jvp(energy, (x, INDEX), (x, x))),
        (
            TypeError,
            r"tangents\[2\] must be None",
            lambda x: hybrid.jvp(several, (Pair(x, 1.0), (), 2.0), (None, None, 1)),
        ),
    ],
)
def test_what_has_no_derivative_is_refused(error, message, call, emulated):
    with pytest.raises(error, match=message):
        call(X.copy())


def test_testing_checks_gradients_as_it_checks_values():
    testing.check_gradients(energy, x="float32[n]", index="int64[n] < n", max_examples=3)
    testing.assert_agree(FORCES, X, INDEX)
    with pytest.raises(AssertionError, match="the reference"):
        testing.check(FORCES, lambda x, index: 3 * x * x + 1, x="float64[n]", index="int64[n] < n", max_examples=5)
