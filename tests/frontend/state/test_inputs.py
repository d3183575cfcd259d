"""Arguments, captured values and helpers."""

import collections
import dataclasses
import enum
import functools
import math
import operator
import sys
import types
import typing

import numpy as np
import pytest

from hybrid import CompileError, Const, const_range, hybrid
from hybrid.api.kernel import versions_of
from tests.frontend.agreement import agree, gives, numbers

Window = collections.namedtuple("Window", "size stride", defaults=[1])
SCALE = 2
TABLE = np.arange(4.0)
settings = types.SimpleNamespace(mode="add", weights=[1, 2])


class Mode(enum.Enum):
    SUM = 1
    MAX = 2


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    window: Window
    mode: Mode

    @property
    def width(self):
        return self.window.size * 2

    def apply(self, x):
        return x * self.weight[0]


def versions(kernel):
    return len(versions_of(kernel).made)


def test_lists_of_numbers_are_run_time_values():
    @hybrid
    def weigh(x, weights, k):
        total = x[0]
        for w in weights:
            total += w * x[1]
        return total, weights[k] if weights else 0.0, len(weights), sum(weights[1:], 0.0), 2.0 in weights

    agree(weigh, numbers(2), [1.0, 2.0], -1)
    agree(weigh, numbers(2), [3.0, 4.0, 5.0], 0)
    assert versions(weigh) == 1
    agree(weigh, numbers(2), [], 0)
    agree(weigh, numbers(2), [3.0], 1, raises=IndexError)


def test_nested_lists():
    @hybrid
    def trace(b):
        total = 0
        for i in range(len(b)):
            for j in range(len(b[i])):
                total += b[i][j] * (i + j)
        return total

    for b in [[1, 2], [3, 4]], [], [[], []], [[1], [2, 3], []], ((1, 2), (3, 4)):
        agree(trace, b)
    gives(3, hybrid(lambda b, i: b[i, 0]), [[1, 2], [3, 4]], 1)
    gives(3, hybrid(lambda b, i: b[i, 0]), ((1, 2), (3, 4)), 1)


def test_a_list_may_serve_as_a_shape_or_as_axes():
    @hybrid
    def reshape(a, shape, axes):
        size = 1
        for axis in axes:
            size *= a.shape[axis]
        return np.zeros(shape), a.transpose(axes), shape + [size], shape == [2, 3]  # noqa: RUF005

    agree(reshape, numbers(2, 3), [2, 3], [1, 0])
    agree(reshape, numbers(2, 3), [4], [0, 1])


def test_lists_of_arrays():
    @hybrid
    def concatenate(parts):
        out, at = np.zeros(sum(len(part) for part in parts)), 0
        for k in const_range(len(parts)):
            for i in range(len(parts[k])):
                out[at + i] = parts[k][i]
            at += len(parts[k])
        return out

    agree(concatenate, [numbers(2), numbers(3, dtype="int8"), numbers(0)])
    agree(concatenate, ())


def test_const_range_over_a_run_time_length_unrolls_only_if_it_must():
    @hybrid
    def plain(n):
        total = 0
        for i in const_range(n):
            total += i
        return total

    @hybrid
    def needed(parts, n):
        for i in const_range(n):
            print(parts[i].shape)

    for n in 2, 3:
        agree(plain, n)
        agree(needed, (numbers(1), numbers(2, 2), numbers(3)), n)
    assert (versions(plain), versions(needed)) == (1, 2)


def test_objects_are_read_by_their_attributes():
    @hybrid
    def forward(layer, x):
        size, stride = layer.window
        doubled = Window(layer.width)
        y = layer.apply(x[:size:stride])
        return (y.sum() if layer.mode is Mode.SUM else y.max()), doubled, layer.mode.value

    agree(forward, Layer(numbers(2), Window(4, 2), Mode.SUM), numbers(9))
    agree(forward, Layer(numbers(5), Window(7, 1), Mode.SUM), numbers(9))
    assert versions(forward) == 1
    agree(forward, Layer(numbers(5), Window(7, 1), Mode.MAX), numbers(9))


def test_const_parameters_make_versions_and_others_do_not():
    @hybrid
    def scale(x, factor: Const, offset=1, *more, last: "Const" = (1, 2)):
        return x * factor + offset + len(more) + last[1]

    for factor, offset in (2, 1), (2, 5), (3, 1):
        agree(scale, 1.5, factor, offset)
    assert versions(scale) == 2
    agree(scale, 1.5, np.int8(2), 0, "a", None, last=[0, 4])


def test_nothing_captured_goes_stale(monkeypatch):
    offset = 1

    def helper(x, power=1):
        return x**power * SCALE

    @hybrid
    def captures(x):
        y = helper(x) + TABLE[1] + offset + abs(x) + settings.weights[-1]
        return y if settings.mode == "add" else -y

    module = sys.modules[__name__]
    agree(captures, 3.0)
    monkeypatch.setattr(module, "SCALE", 5)
    monkeypatch.setattr(module, "TABLE", np.ones(9))
    monkeypatch.setattr(settings, "weights", [4, 5, 6])
    offset = 7
    agree(captures, 3.0)
    assert versions(captures) == 1
    for change in (
        lambda: monkeypatch.setattr(settings, "mode", "negate"),
        lambda: monkeypatch.setattr(module, "abs", math.sqrt, raising=False),
        lambda: monkeypatch.setattr(helper, "__defaults__", (2,)),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda x, power: x - power).__code__),
    ):
        change()
        agree(captures, 3.0)


@hybrid
def reduce_with(a, combine):
    result = a[0]
    for x in a[1:]:
        result = combine(result, x)
    return result


def weighted(a, b, *, weight=2):
    return a + weight * b


@pytest.mark.parametrize(
    "combine", [max, np.minimum, operator.mul, weighted, functools.partial(weighted, weight=3), hybrid(weighted)]
)
def test_a_function_may_be_an_argument(combine):
    gives(functools.reduce(combine, numbers(5)), hybrid(lambda a: reduce_with(a, combine)), numbers(5))


def test_lambdas_with_the_same_code_share_a_version():
    kernel = reduce_with.with_options()
    for weight in 2, 3, 4:
        agree(kernel, numbers(5), lambda a, b: a + weight * b)  # noqa: B023
    assert versions(kernel) == 1


def test_nested_functions_see_variables_as_they_are_when_called():
    def twice(f, x):
        return f(f(x))

    @hybrid
    def outer(a, x):
        def shifted(y, fixed=x):
            if y > 100:
                return fixed
            a[0] += 1
            return y + x

        x *= 2
        for i in range(3):
            x += twice(lambda y: twice(shifted, y) + i, x)  # noqa: B023
        return x

    agree(outer, numbers(2), 1)


def test_a_kernel_gets_arrays_back_from_a_kernel_that_keeps_its_own_options():
    @hybrid(wraparound=True)
    def rolled(a, k):
        if k == 0:
            return a[::-1], 0
        out = np.empty_like(a)
        for i in range(len(a)):
            out[i] = a[i - k]
        return out, k

    @hybrid
    def outer(a, k):
        b, moved = rolled(rolled(a, k)[0], k=k)
        return b, a[1 - moved]

    agree(outer, numbers(5), 0)
    agree(outer, numbers(5), 1)
    gives(IndexError, outer, numbers(5), 2)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (np.zeros(2, object), "astype"),
        (np.ma.zeros(2), "`.data` and `.mask`"),
        (np.zeros(2, "i4,O"), "each field"),
        (np.zeros(2, ">f4"), "byte order"),
        (np.zeros(9, np.uint8)[1:].view(np.float32), "aligned"),
        ({"a": 1}, "named tuple"),
        ({1, 2.5}, "alike"),
        (iter([1]), "pass a list"),
    ],
)
def test_an_unusable_argument_is_named(value, advice):
    with pytest.raises(TypeError, match=f"`data.*{advice}") as caught:
        hybrid(lambda data: 0).emulate(value)
    assert isinstance(caught.value, CompileError)
    with pytest.raises(CompileError, match=f"`value.*{advice}"):
        hybrid(lambda: value).emulate()


def test_tuples_in_a_list_serve_as_indices():
    offsets = [(0, 1), (1, 0)]
    agree(hybrid(lambda m: (sum(m[at] for at in offsets), sys.float_info.max)), numbers(2, 2))


def test_a_named_tuple_keeps_its_methods():
    class Box(typing.NamedTuple):
        low: float
        high: float

        @property
        def size(self):
            return self.high - self.low

        def scaled(self, factor=2):
            return self._replace(high=self.low + factor * self.size)

    agree(hybrid(lambda box: (box.scaled().size, box.scaled(3))), Box(1.0, 2.5))
