"""NumPy's reductions over axes: from left to right, but for its sums of floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hybrid.frontend.library.creation import flat_position, flatten
from hybrid.frontend.library.summation import FLOAT64, LeftToRight, Read, in_best_order
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, operators
from hybrid.frontend.operations.iteration import axis_number, axis_numbers
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.recipes.linear_algebra import norm_of_order
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import UFUNC_METHODS, implements, method
from hybrid.frontend.state.values import (
    FALSE,
    NONE,
    ArrayValue,
    Known,
    Scalar,
    Stored,
    Value,
    describe,
    from_expr,
    pack,
    shape_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import ScalarType

ZERO, ONE = Known(0), Known(1)
INT64 = ScalarType("int64")

Reducer = Callable[[Sequence[n.Expr], Read], n.Expr]  # of the shape to reduce, and its elements
Statistic = Callable[[LeftToRight, Sequence[n.Expr], Read], n.Expr]  # likewise, made of sums in that order


class Axes:
    """Some axes of an array to reduce, and the result."""

    def __init__(self, cx: Context, array: ArrayValue, axis: Value, keepdims: Value, type: ScalarType) -> None:
        self.cx, self.array, self.type = cx, array, type
        self.reduced = axis_numbers(cx, axis, len(array.shape))
        self.shape = [array.shape[number] for number in self.reduced]
        keep = scalars.known_integer(cx, keepdims, "`keepdims`")
        self.kept = [number for number in range(len(array.shape)) if keep or number not in self.reduced]
        extents = [ONE if number in self.reduced else shape_of(array)[number] for number in self.kept]
        self.result = arrays.allocate(cx, extents, type) if extents else Scalar(build.temporary("result", type))

    def reduce(self, reducer: Reducer) -> Value:
        def element(outer: Sequence[n.Expr]) -> n.Expr:
            def read(inner: Sequence[n.Expr]) -> n.Expr:
                position = dict(zip(self.kept, outer, strict=True)) | dict(zip(self.reduced, inner, strict=True))
                return self.array.at([position[number] for number in sorted(position)])

            return scalars.convert(self.cx, from_expr(reducer(self.shape, read)), self.type)

        if isinstance(self.result, Stored):
            return arrays.fill(self.cx, self.result, element)
        assert isinstance(self.result.expr, n.Var)
        self.cx.emit(n.Assign(self.result.expr, element(())))
        return self.result


def _statistic(
    cx: Context,
    array: ArrayValue,
    axis: Value,
    keepdims: Value,
    statistic: Statistic,
    type: ScalarType | None = None,
    join: str = "complex",
) -> Value:
    """Of complex numbers, it is that of each part, and the operation `join` makes one of the two."""
    if (type or array.element).is_complex:
        numbers = arrays.astype(cx, array, type) if type else array
        parts = [arrays.as_array(cx, cx.call(Known(part), [numbers])) for part in (np.real, np.imag)]
        results = [_statistic(cx, part, axis, keepdims, statistic, type and type.real) for part in parts]
        return arrays.elementwise(
            cx, lambda *pair: from_expr(scalars.op(cx, join, *(scalars.natural(cx, x) for x in pair))), *results
        )
    type = type or (array.element if array.element.is_float else FLOAT64)
    axes = Axes(cx, array, axis, keepdims, type)

    def emit(order: LeftToRight) -> None:
        def reducer(shape: Sequence[n.Expr], read: Read) -> n.Expr:
            return statistic(order, shape, lambda at: build.cast(build.cast(read(at), type), order.type))

        axes.reduce(reducer)

    in_best_order(cx, axes.shape, type, len(array.shape) - 1 in axes.reduced, emit)
    return axes.result


def _combined(cx: Context, ufunc: np.ufunc, total: n.Expr, term: n.Expr) -> n.Expr:
    operands = Scalar(total), from_expr(scalars.convert(cx, from_expr(term), total.type))
    return scalars.convert(cx, scalars.as_number(cx, cx.call(Known(ufunc), operands)), total.type)


def accumulate(
    cx: Context, ufunc: np.ufunc, type: ScalarType, shape: Sequence[n.Expr], read: Read, start: n.Expr | None = None
) -> n.Expr:
    """From left to right, beginning with `start` or else as NumPy does."""
    skipped = build.ZERO
    if start is None and ufunc.identity is not None:
        start = build.constant(ufunc.reduce(np.zeros(0, type.dtype), dtype=type.dtype).item(), type)
    elif start is None:
        _require_elements(cx, shape, f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        if ufunc in (np.minimum, np.maximum) and not type.is_complex:
            low, high = (-math.inf, math.inf) if type.is_float else type.limits
            start = build.constant(high if ufunc is np.minimum else low, type)
        else:  # with several axes it is an extreme, which may meet the first element twice
            start = scalars.convert(cx, from_expr(read([build.ZERO] * len(shape))), type)
            skipped = build.ONE if len(shape) == 1 else build.ZERO
    total = cx.copy(build.cast(start, type), "total")
    with cx.loops(shape, skipped) as indices:
        cx.emit(n.Assign(total, _combined(cx, ufunc, total, read(indices))))
    return total


def _require_elements(cx: Context, shape: Sequence[n.Expr], problem: str) -> None:
    cx.check(build.all_of(*(scalars.op(cx, "gt", extent, build.ZERO) for extent in shape)), ValueError, problem)


def _folded_type(cx: Context, ufunc: np.ufunc, name: str, element: ScalarType, dtype: Value, axes: int) -> ScalarType:
    """NumPy tries it on one element, and so says what it refuses too."""
    asked = None if dtype == NONE else scalars.element_type(cx, dtype).dtype
    try:
        tried = getattr(ufunc, name)(np.ones((1,) * max(axes, 1), element.dtype), None, asked)
    except (TypeError, ValueError, RuntimeError) as error:
        cx.misfit(type(error), f"np.{ufunc.__name__}.{name} of {element}: {error}")
    return ScalarType(tried.dtype.name)


def into_out(cx: Context, out: Value, result: Value) -> Value:
    if out == NONE:
        return result
    given = arrays.as_array(cx, result)
    if not isinstance(out, Stored) or out.is_list or (out.element, len(out.shape)) != (given.element, len(given.shape)):
        raise cx.error(f"`out` must be {describe(given)}, but is {describe(out)}", "Write `out[...] = ...` instead.")
    for pair in zip(out.shape, given.shape, strict=True):
        arrays.require_equal(cx, *pair, "`out` and the result differ in shape")
    arrays.store(cx, out, result)
    return out


@method(UFUNC_METHODS, "reduce")
def _reduce(
    cx: Context,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = ZERO,
    dtype: Value = NONE,
    out: Value = NONE,
    keepdims: Value = FALSE,
    initial: Value = NONE,
) -> Value:
    terms = arrays.as_array(cx, array)
    if not terms.shape and axis in (ZERO, Known(-1)):
        axis = NONE
    type = _folded_type(cx, ufunc, "reduce", terms.element, dtype, len(axis_numbers(cx, axis, len(terms.shape))))
    start = None if initial == NONE else cx.let(scalars.convert_for_store(cx, scalars.as_number(cx, initial), type))

    def total(order: LeftToRight, shape: Sequence[n.Expr], read: Read) -> n.Expr:
        added = order.total(shape, read)
        return added if start is None else scalars.op(cx, "add", build.cast(start, added.type), added)

    if ufunc is np.add and type.is_complex:
        added = _statistic(cx, terms, axis, keepdims, lambda order, *terms: order.total(*terms), type)
        return into_out(cx, out, added if start is None else operators.binary(cx, "+", from_expr(start), added))
    if ufunc is np.add and type.is_float:
        return into_out(cx, out, _statistic(cx, terms, axis, keepdims, total, type))
    # NumPy's own loops for these keep a running float16 in float32.
    working = type.working if ufunc in (np.multiply, np.subtract, np.divide, np.minimum, np.maximum) else type
    axes = Axes(cx, terms, axis, keepdims, type)
    return into_out(cx, out, axes.reduce(partial(accumulate, cx, ufunc, working, start=start)))


@method(UFUNC_METHODS, "accumulate")
def _running(
    cx: Context, ufunc: np.ufunc, array: Value, axis: Value = ZERO, dtype: Value = NONE, out: Value = NONE
) -> Value:
    terms = arrays.as_array(cx, array)
    along, type = (
        axis_number(cx, axis, len(terms.shape)),
        _folded_type(cx, ufunc, "accumulate", terms.element, dtype, 1),
    )
    totals = arrays.allocate(cx, shape_of(terms), type)

    def element(at: Sequence[n.Expr]) -> n.Expr:
        value = cx.let(scalars.convert(cx, from_expr(terms.at(at)), type))
        before = totals.at([build.sub(index, 1) if number == along else index for number, index in enumerate(at)])
        is_first = Scalar(build.test("eq", at[along], 0))
        chosen = branch(cx, is_first, lambda: Scalar(value), lambda: Scalar(_combined(cx, ufunc, before, value)))
        return scalars.natural(cx, scalars.as_number(cx, chosen))

    return into_out(cx, out, arrays.fill(cx, totals, element))


def _register_total(function: Callable[..., object], running: Callable[..., object], ufunc: np.ufunc) -> None:
    @implements(function, method=function.__name__)
    def total(
        cx: Context,
        a: Value,
        axis: Value = NONE,
        dtype: Value = NONE,
        out: Value = NONE,
        keepdims: Value = FALSE,
        initial: Value = NONE,
    ) -> Value:
        return _reduce(cx, ufunc, a, axis, dtype, out, keepdims, initial)

    @implements(running, method=running.__name__)
    def cumulative(cx: Context, a: Value, axis: Value = NONE, dtype: Value = NONE, out: Value = NONE) -> Value:
        array = arrays.as_array(cx, a)
        if axis == NONE and len(array.shape) != 1:
            array = flatten(cx, array)
        return _running(cx, ufunc, array, ZERO if axis == NONE else axis, dtype, out)


def _register_simple(functions: Sequence[Callable[..., object]], ufunc: np.ufunc) -> None:
    @implements(*functions, method=functions[0].__name__)
    def handler(
        cx: Context, a: Value, axis: Value = NONE, out: Value = NONE, keepdims: Value = FALSE, initial: Value = NONE
    ) -> Value:
        return _reduce(cx, ufunc, a, axis, NONE, out, keepdims, initial)


def _register_position(function: Callable[..., object], comparison: str) -> None:
    def first_best(cx: Context, type: ScalarType, shape: Sequence[n.Expr], read: Read) -> n.Expr:
        _require_elements(cx, shape, f"attempt to get {function.__name__} of an empty sequence")
        best, found = cx.copy(read([build.ZERO] * len(shape)), "best"), cx.copy(build.ZERO, "found")
        with cx.loops(shape) as indices:
            value = cx.let(read(indices))
            wins = build.test(comparison, value, best)
            if type.is_float:  # the first NaN wins
                wins = build.any_of(wins, build.all_of(build.test("ne", value, value), build.test("eq", best, best)))
            updates = n.Assign(best, value, span=cx.span), n.Assign(found, flat_position(indices, shape), span=cx.span)
            cx.emit(n.If(wins, updates))
        return found

    @implements(function, method=function.__name__)
    def handler(cx: Context, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
        array = arrays.as_array(cx, a)
        return Axes(cx, array, axis, keepdims, INT64).reduce(partial(first_best, cx, array.element))


_register_total(np.sum, np.cumsum, np.add)
_register_total(np.prod, np.cumprod, np.multiply)
_register_simple([np.min, np.amin], np.minimum)
_register_simple([np.max, np.amax], np.maximum)
_register_simple([np.any], np.logical_or)
_register_simple([np.all], np.logical_and)
_register_position(np.argmin, "lt")
_register_position(np.argmax, "gt")


def _square(cx: Context, value: n.Expr) -> n.Expr:
    value = cx.let(value)
    return scalars.op(cx, "mul", value, value)


def _float_type(cx: Context, dtype: Value) -> ScalarType | None:
    type = None if dtype == NONE else scalars.element_type(cx, dtype)
    if type and not (type.is_float or type.is_complex):
        raise cx.error(f"in a kernel, this `dtype` must be a float, not {type}", "Convert the result with `.astype()`.")
    return type


@implements(np.mean, method="mean")
def _mean(
    cx: Context, a: Value, axis: Value = NONE, dtype: Value = NONE, out: Value = NONE, keepdims: Value = FALSE
) -> Value:
    type = _float_type(cx, dtype)
    return into_out(cx, out, _statistic(cx, arrays.as_array(cx, a), axis, keepdims, LeftToRight.mean, type))


def _register_spread(function: Callable[..., object]) -> None:
    @implements(function, method=function.__name__)
    def handler(
        cx: Context,
        a: Value,
        axis: Value = NONE,
        dtype: Value = NONE,
        out: Value = NONE,
        ddof: Value = ZERO,
        keepdims: Value = FALSE,
    ) -> Value:
        lost = cx.let(scalars.convert(cx, scalars.as_number(cx, ddof), FLOAT64), "ddof")

        def spread(order: LeftToRight, shape: Sequence[n.Expr], read: Read) -> n.Expr:
            mean = cx.let(order.mean(shape, read), "mean")
            variance = order.mean(shape, lambda at: _square(cx, scalars.op(cx, "sub", read(at), mean)), lost)
            return variance if function is np.var else scalars.op(cx, "sqrt", variance)

        array, type, join = arrays.as_array(cx, a), _float_type(cx, dtype), "add" if function is np.var else "hypot"
        if type and (type.is_complex or array.element.is_complex):
            raise cx.error("a variance of complex numbers takes no `dtype` in a kernel", "Use `.astype()` first.")
        return into_out(cx, out, _statistic(cx, array, axis, keepdims, spread, type, join))


_register_spread(np.var)
_register_spread(np.std)


@implements(np.count_nonzero)
def _count_nonzero(cx: Context, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    return _reduce(cx, np.add, arrays.astype(cx, a, scalars.NUMPY_BOOL), axis, keepdims=keepdims)


@implements(np.allclose)
def _allclose(cx: Context, a: Value, b: Value, **tolerances: Value) -> Value:
    return truth(cx, cx.call(Known(np.all), [cx.call(Known(np.isclose), [a, b], tolerances)]))


@implements(np.array_equal)
def _array_equal(cx: Context, a1: Value, a2: Value) -> Value:
    left, right = (arrays.as_array(cx, operand) for operand in (a1, a2))
    alike = truth(cx, operators.binary(cx, "==", pack(*shape_of(left)), pack(*shape_of(right))))
    return branch(
        cx, alike, lambda: truth(cx, cx.call(Known(np.all), [operators.binary(cx, "==", left, right)])), lambda: FALSE
    )


@implements(np.linalg.norm)
def _norm(cx: Context, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE) -> Value:
    if ord != NONE:
        return cx.call(Known(norm_of_order), [x, ord, axis, keepdims])

    def length(order: LeftToRight, shape: Sequence[n.Expr], read: Read) -> n.Expr:
        return scalars.op(cx, "sqrt", build.cast(order.total(shape, lambda at: _square(cx, read(at))), order.type))

    return _statistic(cx, arrays.as_array(cx, x), axis, keepdims, length, join="hypot")
