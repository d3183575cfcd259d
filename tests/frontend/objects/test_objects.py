"""Objects with behaviour of their own: a kernel does what Python does, or says why it cannot."""

import enum
import itertools
import json
from collections import namedtuple
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytest

from hybrid import CompileError, hybrid
from tests.frontend.agreement import agree


class Doubled:
    def __get__(self, owner, cls):
        return 2 * owner.count[0]


class Stack:
    doubled = Doubled()

    def __init__(self):
        self.items, self.count = np.zeros(12), np.zeros(1, np.int64)

    @property
    def size(self):
        return self.count[0]

    @property
    def total(self):
        return self.items.sum()

    @property
    def ticket(self):
        self.count[0] += 1
        return self.count[0]

    @property
    def parsed_size(self):
        return json.loads(str(self.count[0]))

    def __getattr__(self, name):
        if name != "room":
            raise AttributeError(name)
        return 11 - self.count[0]


@pytest.mark.parametrize(
    "read",
    [lambda s: s.size, lambda s: s.doubled, lambda s: s.room, lambda s: s.ticket, lambda s: int(s.total) % 12],
    ids=["property", "descriptor", "__getattr__", "with an effect", "with a loop"],
)
def test_a_getter_sees_what_the_kernel_has_written(read):
    @hybrid
    def push_all(stack, values):
        for value in values:
            stack.items[read(stack)] = value
            stack.count[0] += 1
        return stack.items, read(stack)

    agree(push_all, Stack(), np.arange(1.0, 5.0))


def test_a_getter_that_must_run_inside_but_cannot_be_compiled_is_refused():
    @hybrid
    def push(stack):
        stack.count[0] += 1
        return stack.parsed_size

    stack = Stack()
    with pytest.raises(CompileError, match=r"`stack\.parsed_size` must be computed inside the kernel"):
        push(stack)
    assert stack.count[0] == 0


@dataclass
class Body:
    mass: float

    @property
    def inverse(self):
        return 1 / self.mass

    @property
    def looked_up(self):
        return {1.0: 10.0, 2.0: 20.0}[self.mass]

    @cached_property
    def cached(self):
        return 1 / self.mass


@pytest.mark.parametrize(
    ("name", "error"), [("inverse", ZeroDivisionError), ("looked_up", KeyError), ("cached", ZeroDivisionError)]
)
def test_a_getter_raises_only_if_it_is_reached(name, error):
    @hybrid
    def read_if(body, wanted):
        return getattr(body, name) if wanted else -1.0

    for mass, wanted in (0.0, False), (2.0, True), (1.0, True), (0.0, False):
        agree(read_if, Body(mass), wanted)
    agree(read_if, Body(0.0), True, raises=error)


def test_a_cached_property_is_filled_only_where_python_fills_it():
    always, never = Body(4.0), Body(4.0)
    assert hybrid(lambda body: body.cached)(always) == 0.25
    assert hybrid(lambda body, wanted: body.cached if wanted else 0.0)(never, False) == 0
    assert (vars(always), vars(never)) == ({"mass": 4.0, "cached": 0.25}, {"mass": 4.0})


def test_a_getter_that_gives_a_new_value_each_time_is_refused():
    class Source:
        def __init__(self):
            self.numbers = itertools.count()

        @property
        def fresh(self):
            return next(self.numbers)

    source = Source()
    with pytest.raises(CompileError, match=r"source\.fresh"):
        hybrid(lambda source: source.fresh + source.fresh)(source)
    assert source.fresh == 0


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return Vector(-self.x, -self.y)

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __eq__(self, other):
        return self.x == other.x

    def __bool__(self):
        return self.x != 0

    def __contains__(self, value):
        return self.x <= value <= self.y


def added_in_place(p, q):
    p += q
    return p.x, p.y


@pytest.mark.parametrize(
    "function",
    [
        lambda p, q: (p + q)[0],
        lambda p, q: (2 * p).y,
        lambda p, q: (-p).y,
        lambda p, q: abs(q),
        lambda p, q: p < q,
        lambda p, q: p == q,
        lambda p, q: 1 if p else 2,
        lambda p, q: 3.0 in p,
        added_in_place,
    ],
    ids=["+", "reflected *", "unary -", "abs", "<", "==", "truth", "in", "+="],
)
def test_a_named_tuple_keeps_its_own_operators(function):
    agree(hybrid(function), Vector(0.0, 9.0), Vector(0.0, -20.0))


def test_a_named_tuple_keeps_its_own_constructor_and_subscripts():
    class Span(namedtuple("Span", "low high")):
        def __new__(cls, one, other=0):
            return super().__new__(cls, min(one, other), max(one, other))

    class Ring(namedtuple("Ring", "even odd")):
        def __getitem__(self, index):
            return self.odd if index % 2 else self.even

    agree(hybrid(lambda a, b: (Span(a, b).low, Span(-a).high, Ring(a, b)[a])), 9, 4)


def test_an_override_that_a_library_function_would_call_is_refused():
    class Money(NamedTuple):
        cents: int

        def __round__(self):
            return self.cents // 100

    with pytest.raises(CompileError, match="`Money` has its own `__round__`"):
        hybrid(lambda money: round(money))(Money(250))


def test_an_array_subclass_serves_unless_the_kernel_needs_what_it_overrides():
    class Saturating(np.ndarray):
        def __setitem__(self, index, value):
            super().__setitem__(index, min(value, 1.0))

    class Labelled(np.ndarray):
        label = "pixels"

    @hybrid
    def brighten(source, out):
        for i in range(len(out)):
            out[i] = source[i] + 0.75

    brighten(np.full(3, 0.5).view(Saturating), out := np.zeros(3).view(Labelled))
    assert out.tolist() == [1.25] * 3
    for run in brighten, brighten.emulate:  # a version that is compiled already must not let it through
        with pytest.raises(
            CompileError, match="`out` is a Saturating, and a kernel cannot follow its own `__setitem__`"
        ):
            run(np.ones(3), np.zeros(3).view(Saturating))


class Gain(enum.IntEnum):
    TRIPLE = 3


@pytest.mark.parametrize(
    "function",
    [lambda x, g: x * g, lambda x, g: x[0] * g, lambda x, g: x * (g + 0), lambda x, g: np.maximum(x, Gain.TRIPLE)],
    ids=["array", "scalar", "after arithmetic", "ufunc"],
)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_numpy_takes_an_int_enum_for_an_int64(function, dtype):
    agree(hybrid(function), np.array([100, 50], dtype), Gain.TRIPLE)
