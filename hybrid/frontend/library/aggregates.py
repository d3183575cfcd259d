"""Python's `sum`, `min`, `any` and their like, which fold any iterable from left to right."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hybrid.frontend.library.elementwise import extreme
from hybrid.frontend.library.reductions import ONE, ZERO, Axes, accumulate
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, iteration, operators
from hybrid.frontend.operations.folds import fold
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.operations.variables import keepable, settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements
from hybrid.frontend.state.values import (
    ABSENT,
    FALSE,
    NONE,
    TRUE,
    Either,
    Generator,
    Group,
    Known,
    Lazy,
    Stored,
    Value,
    derived,
    is_kind,
    is_number,
    pack,
    type_of,
)
from hybrid.ir.types import INT


@implements(sum, consumes=True)
def _sum(cx: Context, iterable: Value, /, start: Value = ZERO) -> Value:
    if isinstance(iterable, Stored | Lazy) and len(iterable.shape) > 1 and start == ZERO:  # 0 joins with no row
        type = scalars.result_type(INT, iterable.element)
        return Axes(cx, iterable, ZERO, FALSE, type).reduce(partial(accumulate, cx, np.add, type))
    total = _add_up(cx, iterable, start)
    if is_number(total) and scalars.is_narrow(type_of(total)) and is_number(start) and type_of(start).weak:
        scalars.warn_of_narrow_sum(cx, "this", type_of(total))
    return total


def _add_up(cx: Context, iterable: Value, start: Value) -> Value:
    partial_sums: list[Value] = []

    def step(total: Value, item: Value) -> Value:
        partial_sums.append(operators.binary(cx, "+", total, item))
        return partial_sums[-1]

    position = len(cx.block)
    total = fold(cx, iterable, start, step)
    if not (is_kind(total, Either) and is_number(start) and isinstance(first := partial_sums[0], Lazy)):
        return total
    # So that the result is always an array, start from one of one element, which broadcasts as the number would.
    del cx.block[position:]
    seed = cx.call(Known(np.full), [pack(*[ONE] * len(first.shape)), start, Known(first.element.name)])
    return fold(cx, iterable, seed, step)


@implements(functools.reduce)
def _functools_reduce(cx: Context, function: Value, iterable: Value, initial: Value | None = None, /) -> Value:
    if initial is not None:
        return fold(cx, iterable, initial, lambda result, item: cx.call(function, [result, item]))
    return _fold_from_first(
        cx, iterable, lambda *pair: cx.call(function, pair), TypeError("reduce() of empty iterable")
    )


def _fold_from_first(
    cx: Context,
    iterable: Value,
    step: Callable[[Value, Value], Value],
    if_empty: Value | Exception,
    prepare: Callable[[Value], Value] = lambda item: item,
) -> Value:
    """A fold that starts from the first item."""

    def advance(state: Value, item: Value) -> Value:
        assert isinstance(state, Group)
        started, result = state.items
        item = settle(cx, prepare(settle(cx, keepable(cx, item))))
        if result == ABSENT:
            return pack(TRUE, item)
        return pack(TRUE, branch(cx, truth(cx, started), lambda: step(result, item), lambda: item))

    def empty() -> Value:
        if isinstance(if_empty, Exception):
            cx.fail(type(if_empty), str(if_empty))
        return if_empty

    final = fold(cx, iterable, pack(FALSE, ABSENT), advance)
    assert isinstance(final, Group)
    return branch(cx, truth(cx, final.items[0]), lambda: final.items[1], empty)


@implements(math.prod, consumes=True)
def _prod(cx: Context, iterable: Value, /, *, start: Value = ONE) -> Value:
    return fold(cx, iterable, start, partial(operators.binary, cx, "*"))


@implements(any, consumes=True)
def _any(cx: Context, iterable: Value, /) -> Value:
    return _decide(cx, iterable, FALSE, "|", lambda found: found)


@implements(all, consumes=True)
def _all(cx: Context, iterable: Value, /) -> Value:
    return _decide(cx, iterable, TRUE, "&", partial(operators.negate, cx))


def _decide(cx: Context, iterable: Value, start: Value, symbol: str, decided: Callable[[Value], Value]) -> Value:
    if isinstance(iterable, Generator) and isinstance(iterable.node, ast.ListComp):  # is evaluated to its end
        return fold(cx, iterable, start, lambda so_far, item: operators.binary(cx, symbol, so_far, truth(cx, item)))
    return fold(cx, iterable, start, lambda _, item: truth(cx, item), decided)


def _register_extreme(function: Callable[..., object], symbol: str) -> None:
    name = function.__name__

    @implements(function, consumes=True)
    def handler(cx: Context, first: Value, /, *others: Value, key: Value = NONE, default: Value | None = None) -> Value:
        candidates = (first, *others)
        if others and key == NONE and not any(isinstance(each, Group) for each in candidates):
            return arrays.elementwise(cx, partial(extreme, cx, name), *candidates)

        def ranked(item: Value) -> Value:
            return pack(item) if key == NONE else pack(item, cx.call(key, [item]))

        def better(best: Value, other: Value) -> Value:
            old, new = (iteration.items_of(cx, each)[-1] for each in (best, other))
            if key == NONE and is_number(old) and is_number(new):
                return pack(derived(extreme(cx, name, old, new), old, new))
            return branch(cx, truth(cx, operators.binary(cx, symbol, new, old)), lambda: other, lambda: best)

        empty: Value | Exception = ValueError(f"{name}() iterable argument is empty")
        if default is not None:
            empty = pack(settle(cx, default)) if key == NONE else pack(settle(cx, default), ABSENT)
        found = _fold_from_first(cx, pack(*candidates) if others else first, better, empty, ranked)
        return iteration.items_of(cx, found)[0]


_register_extreme(min, "<")
_register_extreme(max, ">")
