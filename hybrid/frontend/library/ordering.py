"""Sorting, searching, counting and joining. Each checks its arguments and calls a recipe."""

from __future__ import annotations

import numpy as np

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, indexing, iteration, text
from hybrid.frontend.operations.iteration import ZERO, axis_number
from hybrid.frontend.recipes import ordering as recipes
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements
from hybrid.frontend.state.values import NONE, Known, Stored, Value, describe, pack

LAST, LEFT = Known(-1), Known("left")


def _stored(cx: Context, value: Value) -> Stored:
    return arrays.stored(cx, arrays.as_array(cx, value))


def _vector(cx: Context, value: Value) -> Stored:
    array = _stored(cx, value)
    if len(array.shape) != 1:
        cx.misfit(ValueError, f"this takes an array with one axis, not {describe(array)}")
    return array


def _swapped_with_last(cx: Context, array: Stored, axis: Value) -> Stored:
    order = list(range(len(array.shape)))
    number = axis_number(cx, axis, len(order))
    order[number], order[-1] = order[-1], order[number]
    return array if number == len(order) - 1 else arrays.permuted(cx, array, order)


# Every sort is stable, which serves for any `kind`.


@implements(method="sort")
def _sort_in_place(cx: Context, self: Value, axis: Value = LAST, kind: Value = NONE, *, stable: Value = NONE) -> Value:
    return cx.call(Known(recipes.sort_in_place), [_swapped_with_last(cx, indexing.writable(cx, self), axis)])


@implements(np.sort)
def _sort(cx: Context, a: Value, axis: Value = LAST, kind: Value = NONE, *, stable: Value = NONE) -> Value:
    result = arrays.copy(cx, arrays.as_array(cx, a))
    _sort_in_place(cx, result, axis)
    return result


@implements(np.argsort, method="argsort")
def _argsort(cx: Context, a: Value, axis: Value = LAST, kind: Value = NONE, *, stable: Value = NONE) -> Value:
    order = cx.call(Known(recipes.argsort), [_swapped_with_last(cx, _stored(cx, a), axis)])
    return _swapped_with_last(cx, _stored(cx, order), axis)


@implements(np.searchsorted, method="searchsorted")
def _searchsorted(cx: Context, a: Value, v: Value, side: Value = LEFT) -> Value:
    chosen = text.constant_text(cx, side, "`side`")
    if chosen not in ("left", "right"):
        raise cx.error(f"`side` must be 'left' or 'right', not {chosen!r}")
    return cx.call(Known(recipes.searchsorted), [_vector(cx, a), _stored(cx, v), Known(chosen == "right")])


@implements(np.bincount)
def _bincount(cx: Context, x: Value, /, weights: Value = NONE, minlength: Value = ZERO) -> Value:
    values = _vector(cx, x)
    if values.element.is_float:
        raise cx.error(f"np.bincount counts integers, but this is {describe(values)}")
    shares = weights if weights == NONE else _vector(cx, weights)
    return cx.call(Known(recipes.bincount), [values, shares, scalars.as_integer(cx, minlength, "`minlength`")])


@implements(np.diff)
def _diff(cx: Context, a: Value, *, axis: Value = LAST) -> Value:
    array = _stored(cx, a)
    return cx.call(Known(recipes.diff), [array, Known(axis_number(cx, axis, len(array.shape)))])


@implements(np.concatenate)
def _concatenate(cx: Context, arrays: Value, /, axis: Value = ZERO) -> Value:
    parts = [_stored(cx, part) for part in iteration.items_of(cx, arrays)]
    if len({len(part.shape) for part in parts}) != 1:
        cx.misfit(ValueError, "np.concatenate takes one or more arrays, all of one rank")
    return cx.call(Known(recipes.concatenate), [pack(*parts), Known(axis_number(cx, axis, len(parts[0].shape)))])
