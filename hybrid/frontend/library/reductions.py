"""Sums, extremes and products of iterables and of arrays: from left to right, but for NumPy's sums of floats."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hybrid.frontend.library.creation import flat_position, flatten
from hybrid.frontend.library.elementwise import extreme
from hybrid.frontend.library.summation import FLOAT64, LeftToRight, Read, in_best_order
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, iteration, loops, operators
from hybrid.frontend.operations.folds import fold
from hybrid.frontend.operations.iteration import axis_number, axis_numbers
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.operations.variables import keepable, settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements
from hybrid.frontend.state.values import (
    ABSENT,
    FALSE,
    NONE,
    TRUE,
    ArrayValue,
    Generator,
    Group,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    derived,
    describe,
    from_expr,
    is_number,
    pack,
    shape_of,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError
from hybrid.ir.types import INT, ScalarType, common_dtype

ZERO, ONE = Known(0), Known(1)
INT64 = ScalarType("int64")

# Python's, over any iterable


@implements(sum, consumes=True)
def _sum(cx: Context, iterable: Value, /, start: Value = ZERO) -> Value:
    if isinstance(iterable, Stored | Lazy) and len(iterable.shape) > 1 and start == ZERO:  # 0 joins with no row
        type = scalars.result_type(INT, iterable.element)
        return _Axes(cx, iterable, ZERO, FALSE, type).reduce(partial(_accumulate, cx, "add", type))
    total = _add_up(cx, iterable, start)
    if is_number(total) and loops.is_narrow(type_of(total)) and is_number(start) and type_of(start).weak:
        loops.warn_of_narrow_sum(cx, "this", type_of(total))
    return total


def _add_up(cx: Context, iterable: Value, start: Value) -> Value:
    partial_sums: list[Value] = []

    def step(total: Value, item: Value) -> Value:
        partial_sums.append(operators.binary(cx, "+", total, item))
        return partial_sums[-1]

    position = len(cx.block)
    try:
        return fold(cx, iterable, start, step)
    except CompileError:
        if not (is_number(start) and partial_sums and isinstance(first := partial_sums[0], Lazy)):
            raise
    # A number does not join with arrays, but an array of one element does, and broadcasts as the number would.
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

# NumPy's, over axes

Reducer = Callable[[Sequence[n.Expr], Read], n.Expr]  # of the shape to reduce, and its elements
Statistic = Callable[[LeftToRight, Sequence[n.Expr], Read], n.Expr]  # likewise, made of sums in that order


class _Axes:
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
    cx: Context, array: ArrayValue, axis: Value, keepdims: Value, statistic: Statistic, type: ScalarType | None = None
) -> Value:
    type = type or (array.element if array.element.is_float else FLOAT64)
    axes = _Axes(cx, array, axis, keepdims, type)

    def emit(order: LeftToRight) -> None:
        def reducer(shape: Sequence[n.Expr], read: Read) -> n.Expr:
            return statistic(order, shape, lambda at: build.cast(build.cast(read(at), type), order.type))

        axes.reduce(reducer)

    in_best_order(cx, axes.shape, type, len(array.shape) - 1 in axes.reduced, emit)
    return axes.result


def _accumulate(cx: Context, name: str, type: ScalarType, shape: Sequence[n.Expr], read: Read) -> n.Expr:
    if name in ("minimum", "maximum"):
        _require_elements(cx, shape, f"zero-size array to reduction operation {name} which has no identity")
        low, high = (-math.inf, math.inf) if type.is_float else type.limits
        start = high if name == "minimum" else low
    else:
        start = name in ("mul", "and")
    total = cx.copy(build.constant(start, type), "total")
    with cx.loops(shape) as indices:
        cx.emit(n.Assign(total, scalars.op(cx, name, total, scalars.convert(cx, from_expr(read(indices)), type))))
    return total


def _require_elements(cx: Context, shape: Sequence[n.Expr], problem: str) -> None:
    cx.check(build.all_of(*(scalars.op(cx, "gt", extent, build.ZERO) for extent in shape)), ValueError, problem)


def _reduce(cx: Context, array: ArrayValue, axis: Value, keepdims: Value, name: str, type: ScalarType) -> Value:
    return _Axes(cx, array, axis, keepdims, type).reduce(partial(_accumulate, cx, name, type.working))


def _total_type(cx: Context, array: ArrayValue, dtype: Value) -> ScalarType:
    return (
        ScalarType(np.zeros(0, array.element.dtype).sum().dtype.name)
        if dtype == NONE
        else scalars.element_type(cx, dtype)
    )


def _register_total(function: Callable[..., object], running: Callable[..., object], name: str) -> None:
    @implements(function, method=function.__name__)
    def total(cx: Context, a: Value, axis: Value = NONE, dtype: Value = NONE, *, keepdims: Value = FALSE) -> Value:
        array = arrays.as_array(cx, a)
        type = _total_type(cx, array, dtype)
        if name == "add" and type.is_float:
            return _statistic(cx, array, axis, keepdims, lambda order, shape, read: order.total(shape, read), type)
        return _reduce(cx, array, axis, keepdims, name, type)

    @implements(running, method=running.__name__)
    def cumulative(cx: Context, a: Value, axis: Value = NONE, dtype: Value = NONE) -> Value:
        array = arrays.as_array(cx, a)
        if axis == NONE and len(array.shape) != 1:
            array = arrays.as_array(cx, flatten(cx, array))
        along = 0 if axis == NONE else axis_number(cx, axis, len(array.shape))
        type = _total_type(cx, array, dtype)
        out = arrays.allocate(cx, shape_of(array), type)

        def element(at: Sequence[n.Expr]) -> n.Expr:
            value = cx.let(scalars.convert(cx, from_expr(array.at(at)), type))
            before = out.at([build.sub(index, 1) if number == along else index for number, index in enumerate(at)])
            return n.Select(build.test("eq", at[along], 0), value, scalars.op(cx, name, before, value))

        return arrays.fill(cx, out, element)


def _register_simple(functions: Sequence[Callable[..., object]], name: str) -> None:
    @implements(*functions, method=functions[0].__name__)
    def handler(cx: Context, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
        array = arrays.as_array(cx, a)
        return _reduce(cx, array, axis, keepdims, name, scalars.NUMPY_BOOL if name in ("and", "or") else array.element)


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
        return _Axes(cx, array, axis, keepdims, INT64).reduce(partial(first_best, cx, array.element))


_register_total(np.sum, np.cumsum, "add")
_register_total(np.prod, np.cumprod, "mul")
_register_simple([np.min, np.amin], "minimum")
_register_simple([np.max, np.amax], "maximum")
_register_simple([np.any], "or")
_register_simple([np.all], "and")
_register_position(np.argmin, "lt")
_register_position(np.argmax, "gt")


def _square(cx: Context, value: n.Expr) -> n.Expr:
    value = cx.let(value)
    return scalars.op(cx, "mul", value, value)


def _variance(order: LeftToRight, shape: Sequence[n.Expr], read: Read) -> n.Expr:
    mean = order.cx.let(order.mean(shape, read), "mean")
    return order.mean(shape, lambda at: _square(order.cx, scalars.op(order.cx, "sub", read(at), mean)))


def _register_statistic(function: Callable[..., object], statistic: Statistic) -> None:
    @implements(function, method=function.__name__)
    def handler(cx: Context, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
        return _statistic(cx, arrays.as_array(cx, a), axis, keepdims, statistic)


_register_statistic(np.mean, LeftToRight.mean)
_register_statistic(np.var, _variance)
_register_statistic(np.std, lambda order, *terms: scalars.op(order.cx, "sqrt", _variance(order, *terms)))


@implements(np.count_nonzero)
def _count_nonzero(cx: Context, a: Value, axis: Value = NONE) -> Value:
    return _reduce(cx, arrays.as_array(cx, arrays.astype(cx, a, scalars.NUMPY_BOOL)), axis, FALSE, "add", INT64)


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
def _norm(cx: Context, x: Value, *, axis: Value = NONE, keepdims: Value = FALSE) -> Value:
    def length(order: LeftToRight, shape: Sequence[n.Expr], read: Read) -> n.Expr:
        return scalars.op(cx, "sqrt", build.cast(order.total(shape, lambda at: _square(cx, read(at))), order.type))

    return _statistic(cx, arrays.as_array(cx, x), axis, keepdims, length)


# Products


@implements(np.matmul)
def _matmul(cx: Context, x1: Value, x2: Value, /) -> Value:
    left, right = (arrays.as_array(cx, operand) for operand in (x1, x2))
    for operand in left, right:
        if len(operand.shape) > 2:
            raise cx.error(
                f"a matrix product takes at most 2 axes, but this is {describe(operand)}", "Loop over the rest."
            )
        if not operand.shape:
            cx.misfit(ValueError, "matmul: an operand has no dimensions")
    arrays.require_equal(cx, left.shape[-1], right.shape[0], "the inner dimensions of a matrix product differ")
    type = ScalarType(common_dtype(left.element.dtype, right.element.dtype).name)
    shape, rows = (*shape_of(left)[:-1], *shape_of(right)[1:]), len(left.shape) - 1
    if shape:  # each element is read more than once
        left, right = arrays.stored(cx, left), arrays.stored(cx, right)

    def products(outer: Sequence[n.Expr], precision: ScalarType) -> Read:
        def product(inner: Sequence[n.Expr]) -> n.Expr:
            factors = left.at([*outer[:rows], *inner]), right.at([*inner, *outer[rows:]])
            return scalars.op(cx, "mul", *(build.cast(factor, precision.working) for factor in factors))

        return product

    def element(outer: Sequence[n.Expr]) -> n.Expr:
        return build.cast(_accumulate(cx, "add", type.working, left.shape[-1:], products(outer, type)), type)

    if shape or not type.is_float:
        return arrays.fill(cx, arrays.allocate(cx, shape, type), element) if shape else Scalar(element(()))
    result = build.temporary("dot", type)

    def emit(order: LeftToRight) -> None:
        cx.emit(n.Assign(result, build.cast(order.total(left.shape, products((), order.type)), type)))

    in_best_order(cx, left.shape, type, True, emit)
    return Scalar(result)


@implements(np.dot, method="dot")
def _dot(cx: Context, a: Value, b: Value) -> Value:
    left, right = (arrays.as_array(cx, operand) for operand in (a, b))
    return _matmul(cx, left, right) if left.shape and right.shape else operators.binary(cx, "*", left, right)


@implements(np.outer)
def _outer(cx: Context, a: Value, b: Value) -> Value:
    left, right = (flatten(cx, arrays.as_array(cx, operand)) for operand in (a, b))
    return operators.binary(cx, "*", cx.call(Known(np.expand_dims), [left, ONE]), right)


@implements(np.cross)
def _cross(cx: Context, a: Value, b: Value) -> Value:
    vectors = [arrays.stored(cx, arrays.as_array(cx, operand)) for operand in (a, b)]
    for vector in vectors:
        if len(vector.shape) != 1:
            raise cx.error(f"np.cross takes two vectors in a kernel, but this is {describe(vector)}")
        arrays.require_equal(cx, vector.shape[0], build.lift(3), "np.cross needs vectors of length 3")

    def term(i: int, j: int) -> Number:
        first, second = (Scalar(vector.at([build.lift(k % 3)])) for vector, k in zip(vectors, (i, j), strict=True))
        return scalars.arithmetic(cx, "mul", first, second)

    return arrays.as_array(
        cx, pack(*(scalars.arithmetic(cx, "sub", term(i, i + 1), term(i + 1, i)) for i in (1, 2, 3)))
    )
