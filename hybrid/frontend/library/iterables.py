"""Functions that make something to loop over, or a tuple from it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from hybrid import keywords
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, iteration, operators, text
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.operations.overrides import refuse_overrides
from hybrid.frontend.operations.variables import settle
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import SEQUENCE_METHODS, implements, method
from hybrid.frontend.state.values import (
    FALSE,
    NONE,
    Generator,
    Group,
    Known,
    Lazy,
    Scalar,
    Stored,
    Value,
    describe,
    is_number,
    is_sequence,
    pack,
    shape_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n

ZERO, ONE, EMPTY = Known(0), Known(1), pack()


def make_range(cx: Context, request: str, bounds: Sequence[Value]) -> Group:
    if not 1 <= len(bounds) <= 3:
        raise cx.error(f"a range takes 1 to 3 arguments, but is given {len(bounds)}")
    parts = [scalars.as_integer(cx, bound, "a bound of a range") for bound in bounds]
    start, stop, step = (ZERO, *parts, ONE) if len(parts) == 1 else (*parts, ONE)[:3]
    step = scalars.evaluated(cx, step)
    if step == ZERO:
        cx.fail(ValueError, "range() arg 3 must not be zero")
    if isinstance(step, Scalar):
        cx.check(build.test("ne", step.expr, 0), ValueError, "range() arg 3 must not be zero")
    return Group(range, (start, stop, step, Known(request)))


def _register_range(function: object, request: str) -> None:
    @implements(function)
    def handler(cx: Context, *bounds: Value) -> Value:
        return make_range(cx, request, bounds)


_register_range(range, "")
_register_range(keywords.serial, "")
_register_range(keywords.parallel, "parallel")
_register_range(keywords.vectorize, "vectorize")
_register_range(keywords.unroll, "unroll")
_register_range(keywords.const_range, "const")


@implements(keywords.bind)
def _bind(cx: Context, thread: Value, extent: Value) -> Value:
    text.constant_text(cx, thread, "the name of a thread axis")
    return make_range(cx, "parallel", [extent])


@implements(enumerate)
def _enumerate(cx: Context, iterable: Value, start: Value = ZERO) -> Value:
    return Group(enumerate, (iterable, scalars.as_integer(cx, start, "`start`")))


@implements(zip)
def _zip(cx: Context, *iterables: Value, strict: Value = FALSE) -> Value:
    return Group(zip, (Known(bool(scalars.known_integer(cx, strict, "`strict`"))), *iterables))


@implements(map)
def _map(cx: Context, function: Value, iterable: Value, /, *others: Value) -> Value:
    return Group(map, (function, iterable, *others))


@implements(reversed)
def _reversed(cx: Context, sequence: Value, /) -> Value:
    refuse_overrides(cx, sequence, "__getitem__", "__len__")
    if isinstance(sequence, Group) and sequence.cls is range and sequence.items[2] == ONE:
        start, stop, _ = iteration.range_parts(cx, sequence)
        last, before = (iteration.calculate(cx, "sub", bound, ONE) for bound in (stop, start))
        return Group(range, (last, before, Known(-1), sequence.items[3]))
    return Group(reversed, (sequence,))


@implements(itertools.product)
def _product(cx: Context, *iterables: Value, repeat: Value = ONE) -> Value:
    # `product` reads its arguments to the end before the loop begins.
    copies = [_frozen(cx, each) for each in iterables]
    times = scalars.known_integer(cx, repeat, "`repeat`")
    if not 0 <= times * len(copies) <= limits.RANK:
        raise cx.error(f"a product must have 0 to {limits.RANK} factors")
    return Group(itertools.product, tuple(copies) * times)


def _frozen(cx: Context, value: Value) -> Value:
    if isinstance(value, Generator) or (isinstance(value, Group) and value.cls is map):
        return _tuple(cx, value)
    if isinstance(value, Lazy) or (isinstance(value, Stored) and len(value.sizes) == 1 and not value.is_list):
        return arrays.copy(cx, value)
    return value


@implements(np.ndindex)
def _ndindex(cx: Context, *shape: Value) -> Value:
    extents = iteration.extents(cx, shape[0] if len(shape) == 1 else pack(*shape))
    for extent in extents:
        if not isinstance(length := scalars.natural(cx, extent), n.Extent):
            cx.check(scalars.op(cx, "ge", length, build.ZERO), ValueError, "negative dimensions are not allowed")
    return Group(np.ndindex, tuple(extents))


@implements(np.ndenumerate)
def _ndenumerate(cx: Context, arr: Value) -> Value:
    return Group(np.ndenumerate, (arr,))


@implements(slice)
def _slice(cx: Context, first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Group(slice, (NONE, first, NONE) if stop is None else (first, stop, step))


@implements(tuple)
def _tuple(cx: Context, iterable: Value = EMPTY, /) -> Value:
    return Group(tuple, iteration.items_of(cx, iterable))


@implements(len)
def _len(cx: Context, sized: Value, /) -> Value:
    if isinstance(sized, Stored | Lazy) and sized.shape:
        return shape_of(sized)[0]
    if is_number(sized) or isinstance(sized, Stored | Lazy):
        cx.misfit(TypeError, f"{describe(sized)} has no len()")
    if is_sequence(sized):
        return Known(len(sized.items))
    if isinstance(sized, Known) or (isinstance(sized, Group) and sized.cls is range):
        return iteration.plan(cx, sized).counts[0]
    raise cx.error(f"{describe(sized)} has no len()")


@method(SEQUENCE_METHODS, "_replace")
def _replace(cx: Context, self: Value, /, **changes: Value) -> Value:
    fields = getattr(self.cls, "_fields", ()) if isinstance(self, Group) else ()
    if not isinstance(self, Group) or not fields or not changes.keys() <= set(fields):
        raise cx.error(f"{describe(self)} does not have these fields")
    refuse_overrides(cx, self, "_make", "__iter__")
    items = (changes.get(field, item) for field, item in zip(fields, self.items, strict=True))
    return settle(cx, Group(self.cls, tuple(items)))


@method(SEQUENCE_METHODS, "index")
def _index(cx: Context, sequence: Value, value: Value, /) -> Value:
    items, wanted = iteration.items_of(cx, sequence), settle(cx, value)

    def search(position: int) -> Value:
        if position == len(items):
            cx.fail(ValueError, f"{cx.span.text}: the value is not among the items")
        found = truth(cx, operators.binary(cx, "==", items[position], wanted))
        return branch(cx, found, lambda: Known(position), lambda: search(position + 1))

    return search(0)
