"""Functions that make an array, or another view of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hybrid import keywords
from hybrid.frontend.kinds import records
from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import arrays, indexing, iteration, text
from hybrid.frontend.operations.indexing import EVERYTHING, Part
from hybrid.frontend.operations.iteration import axis_number, axis_numbers
from hybrid.frontend.recipes import sequences
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.registry import NUMBER_METHODS, implements, method
from hybrid.frontend.state.values import (
    NONE,
    SURE,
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
    from_expr,
    is_kind,
    is_number,
    pack,
    shape_of,
    size_of,
    strong,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import FLOAT, INT, ScalarType, common_dtype

C_ORDER, SINGLE, ZERO, ONE = Known("C"), Known("float32"), Known(0), Known(1)
FLOAT64 = strong(FLOAT)


def _dtype(cx: Context, dtype: Value, default: ScalarType) -> ScalarType:
    return default if dtype == NONE else scalars.element_type(cx, dtype)


def _new(cx: Context, shape: Sequence[Number], element: ScalarType, order: Value, contents: Value | None) -> Stored:
    """`contents` is None for an array that need not be initialised."""
    if text.constant_text(cx, order, "`order`") == "F":
        return arrays.permuted(cx, _new(cx, shape[::-1], element, C_ORDER, contents), range(len(shape))[::-1])
    array = arrays.allocate(cx, shape, element, zeroed=contents == ZERO)
    if contents is not None and contents != ZERO:
        _initialise(cx, array, contents)
    return array


def _initialise(cx: Context, array: Stored, contents: Value) -> None:
    value = arrays.as_operand(cx, contents)
    if isinstance(value, Stored | Lazy):
        arrays.store(cx, array, value)
    else:
        element = cx.let(scalars.convert(cx, value, array.element))
        arrays.fill(cx, array, lambda indices: element)


def _register_filled(function: object, like: object, contents: Value | None) -> None:
    @implements(function)
    def shaped(cx: Context, shape: Value, dtype: Value = NONE, order: Value = C_ORDER) -> Value:
        if contents != ONE and isinstance(dtype, Known) and records.is_record_dtype(dtype.value):
            return records.allocate(cx, iteration.extents(cx, shape), dtype.value)
        return _new(cx, iteration.extents(cx, shape), _dtype(cx, dtype, FLOAT64), order, contents)

    @implements(like)
    def alike(cx: Context, a: Value, dtype: Value = NONE, order: Value = C_ORDER, *, shape: Value = NONE) -> Value:
        if is_kind(a, records.Records):
            given = {"shape": shape, "dtype": dtype}.items()
            return shaped(cx, *(attributes.attribute(cx, a, name) if own == NONE else own for name, own in given))
        return _like(cx, a, contents, dtype, order, shape)


def _like(cx: Context, a: Value, contents: Value | None, dtype: Value, order: Value, shape: Value) -> Stored:
    model = arrays.as_array(cx, a)
    extents = shape_of(model) if shape == NONE else iteration.extents(cx, shape)
    return _new(cx, extents, _dtype(cx, dtype, model.element), order, contents)


_register_filled(np.zeros, np.zeros_like, ZERO)
_register_filled(np.ones, np.ones_like, ONE)
_register_filled(np.empty, np.empty_like, None)


@implements(np.full)
def _full(cx: Context, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    value = arrays.as_operand(cx, fill_value)
    default = value.element if isinstance(value, Stored | Lazy) else strong(type_of(value))
    return _new(cx, iteration.extents(cx, shape), _dtype(cx, dtype, default), C_ORDER, value)


@implements(np.full_like)
def _full_like(cx: Context, a: Value, fill_value: Value, dtype: Value = NONE, *, shape: Value = NONE) -> Value:
    return _like(cx, a, fill_value, dtype, C_ORDER, shape)


@implements(keywords.output_tensor)
def _output_tensor(cx: Context, shape: Value, dtype: Value = SINGLE) -> Value:
    return arrays.allocate(cx, iteration.extents(cx, shape), scalars.element_type(cx, dtype), zeroed=True)


@implements(keywords.allocate)
def _allocate(cx: Context, shape: Value, dtype: Value = SINGLE, scope: Value = NONE) -> Value:
    return _output_tensor(cx, shape, dtype)


@implements(np.eye)
def _eye(cx: Context, N: Value, M: Value = NONE, k: Value = ZERO, dtype: Value = NONE) -> Value:
    shape = iteration.extents(cx, pack(N, N if M == NONE else M))
    element, offset = _dtype(cx, dtype, FLOAT64), cx.let(scalars.as_index(cx, k, "`k`"))
    array = arrays.allocate(cx, shape, element)
    return arrays.fill(cx, array, lambda at: n.Cast(build.test("eq", build.add(at[0], offset), at[1]), element))


@implements(np.identity)
def _identity(cx: Context, n: Value, dtype: Value = NONE) -> Value:
    return _eye(cx, n, dtype=dtype)


@implements(np.arange)
def _arange(cx: Context, start: Value, stop: Value = NONE, step: Value = ONE, dtype: Value = NONE) -> Value:
    given = (ZERO, start, step) if stop == NONE else (start, stop, step)
    first, end, stride = bounds = [scalars.evaluated(cx, scalars.as_number(cx, bound)) for bound in given]
    natural = ScalarType(common_dtype(INT.dtype, *(type_of(bound).dtype for bound in bounds)).name)
    element = _dtype(cx, dtype, natural)
    if element.is_bool or element.working != element:
        raise cx.error(f"np.arange cannot make {element} in a kernel", "Convert the result with `.astype()`.")
    cx.check(scalars.convert(cx, stride, ScalarType("bool", weak=True)), ZeroDivisionError, "division by zero")
    if any(type_of(bound).is_float for bound in bounds):
        span = scalars.arithmetic(cx, "div", scalars.arithmetic(cx, "sub", end, first), stride)
        steps = scalars.convert(cx, from_expr(scalars.op(cx, "ceil", scalars.convert(cx, span, FLOAT))), INT)
        count = scalars.evaluated(cx, from_expr(scalars.op(cx, "max", steps, build.ZERO)))
    else:
        first, end, stride = (scalars.as_integer(cx, bound, "a bound") for bound in bounds)
        count = ZERO if stride == ZERO else iteration.range_length(cx, first, end, stride)
    # As NumPy does: the first two elements set the step.
    origin = cx.let(scalars.convert(cx, first, element, strict=True))
    following = scalars.arithmetic(cx, "add", first, stride)
    if not type_of(following).is_float:
        following = from_expr(scalars.convert(cx, following, strong(INT)))
    second = cx.let(scalars.convert(cx, following, element))
    delta = cx.let(scalars.op(cx, "sub", second, origin))

    def at(indices: Sequence[n.Expr]) -> n.Expr:
        index = build.cast(indices[0], element)
        value = scalars.op(cx, "add", origin, scalars.op(cx, "mul", index, delta))
        if element.is_float:
            return n.Select(build.test("eq", indices[0], 1), second, value)
        return index if (first, stride) == (ZERO, ONE) else value

    return Lazy(element, (scalars.natural(cx, count),), (size_of(count),), (), at)


# Copies


@implements(np.asarray, np.asanyarray)
def _asarray(cx: Context, a: Value, dtype: Value = NONE) -> ArrayValue:
    element = None if dtype == NONE else scalars.element_type(cx, dtype)
    if isinstance(a, Group) and a.cls is range:
        return _asarray(cx, _arange(cx, *a.items[:3]), dtype)
    if isinstance(a, Generator):
        return _comprehension(cx, a, dtype)
    array = arrays.as_array(cx, a, element)
    if element is None or element == array.element:
        return array
    if isinstance(a, Stored) and a.is_list:  # its Python ints must fit
        return _mapped(array, element, lambda x: scalars.convert(cx, indexing.as_python(x), element))
    return _mapped(array, element, lambda x: scalars.convert(cx, from_expr(x), element))


def _mapped(array: ArrayValue, element: ScalarType, change: Callable[[n.Expr], n.Expr]) -> Lazy:
    return Lazy(element, array.shape, array.sizes, array.reads, lambda indices: change(array.at(indices)))


@implements(np.array, consumes=True)
def _array(cx: Context, object: Value, dtype: Value = NONE) -> Value:
    array = _asarray(cx, object, dtype)
    return arrays.copy(cx, array) if array is object else array


def _comprehension(cx: Context, generator: Generator, dtype: Value) -> ArrayValue:
    """`np.array([... for ...])`, as a loop if its length is known only at run time."""
    if iteration.is_mapping(generator):
        with cx.into():
            steps = iteration.plan(cx, generator)
            counts = steps.known_counts()
            in_a_loop = len(steps.counts) == 1 and (counts is None or counts[0] > limits.SHORT_LOOP)
            in_a_loop = in_a_loop and is_number(steps.item([Scalar(build.temporary("i"))]))
        if in_a_loop:
            steps = iteration.plan(cx, generator)
            return _tabulate(cx, [scalars.evaluated(cx, steps.counts[0])], steps.item, dtype)
    return _asarray(cx, iteration.new_list(cx, generator), dtype)


@implements(np.copy, method="copy")
def _copy(cx: Context, a: Value) -> Value:
    if is_kind(a, records.Records):
        return cx.call(Known(records.Records.copy), [a])
    return arrays.copy(cx, arrays.as_array(cx, a))


@method(NUMBER_METHODS, "copy")
def _copy_number(cx: Context, self: Value) -> Value:
    return self


@implements(np.astype, method="astype")
def _astype(cx: Context, x: Value, dtype: Value, *, copy: Value = TRUE) -> Value:
    element = scalars.element_type(cx, dtype)
    if is_number(x):
        return from_expr(scalars.convert(cx, x, element))
    array = arrays.as_array(cx, x)
    if array.element == element and not scalars.known_integer(cx, copy, "`copy`"):
        return array
    return _mapped(array, element, lambda value: scalars.convert(cx, from_expr(value), element))


NUMBER_METHODS["astype"] = _astype


@implements(method="fill")
def _fill(cx: Context, self: Value, value: Value) -> Value:
    arrays.store(cx, indexing.writable(cx, self), scalars.as_number(cx, value))
    return NONE


def flat_position(indices: Sequence[n.Expr], shape: Sequence[n.Expr]) -> n.Expr:
    position = indices[0] if indices else build.ZERO
    for index, extent in zip(indices[1:], shape[1:], strict=True):
        position = build.add(build.mul(position, extent), index)
    return position


@implements(method="tolist")
def _tolist(cx: Context, self: Value) -> Value:
    return cx.call(Known(sequences.nested_lists), [self])


@implements(method="flatten")
def flatten(cx: Context, self: ArrayValue, order: Value = C_ORDER) -> Stored:
    if text.constant_text(cx, order, "`order`") != "C":
        return arrays.copy(cx, arrays.as_array(cx, cx.call(Known(np.ravel), [self, order])))
    flat = arrays.allocate(cx, [attributes.size(cx, self)], self.element)
    with cx.loops(self.shape) as indices:
        cx.emit(n.Store(n.Load(flat.array, (flat_position(indices, self.shape),)), self.at(indices)))
    return flat


# Views and properties


@implements(np.transpose, method="transpose")
def _transpose(cx: Context, a: Value, *order: Value, axes: Value = NONE) -> Value:
    array = arrays.as_array(cx, a)
    rank = len(array.shape)
    given = axes if not order else order[0] if len(order) == 1 and not is_number(order[0]) else pack(*order)
    numbers = range(rank)[::-1] if given == NONE else [axis_number(cx, x, rank) for x in iteration.items_of(cx, given)]
    if sorted(numbers) != list(range(rank)):
        cx.misfit(ValueError, "axes don't match array")
    return arrays.permuted(cx, array, numbers)


@implements(np.swapaxes, method="swapaxes")
def _swapaxes(cx: Context, a: Value, axis1: Value, axis2: Value) -> Value:
    array = arrays.as_array(cx, a)
    order = list(range(len(array.shape)))
    first, second = (axis_number(cx, axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return arrays.permuted(cx, array, order)


@implements(np.expand_dims)
def _expand_dims(cx: Context, a: Value, axis: Value) -> Value:
    array = arrays.as_array(cx, a)
    return indexing.subscript(
        cx, array, [*[Part(EVERYTHING)] * axis_number(cx, axis, len(array.shape) + 1), Part(NONE)]
    )


@implements(np.flip)
def _flip(cx: Context, m: Value, axis: Value = NONE) -> Value:
    array = arrays.as_array(cx, m)
    flipped = axis_numbers(cx, axis, len(array.shape))
    keys = [Group(slice, (NONE, NONE, Known(-1 if each in flipped else 1))) for each in range(len(array.shape))]
    return indexing.subscript(cx, array, list(map(Part, keys)))


def _register_property(function: object, name: str) -> None:
    @implements(function)
    def handler(cx: Context, a: Value, /) -> Value:
        return attributes.attribute(cx, arrays.as_array(cx, a), name)


_register_property(np.shape, "shape")
_register_property(np.ndim, "ndim")
_register_property(np.size, "size")


@implements(np.result_type)
def _result_type(cx: Context, first: Value, /, *others: Value) -> Value:
    def type_in(value: Value) -> ScalarType:
        if is_number(value):
            return type_of(scalars.evaluated(cx, value))
        return value.element if isinstance(value, Stored | Lazy) else scalars.element_type(cx, value)

    return Known(scalars.result_type(*map(type_in, (first, *others))).dtype)


# compute and scan


def _tabulate(
    cx: Context, shape: Sequence[Number], element: Callable[[Sequence[Number]], Value], dtype: Value
) -> Stored:
    """The loops come first, since the values decide what to allocate."""
    extents = [scalars.natural(cx, extent) for extent in shape]
    type = _dtype(cx, dtype, FLOAT64)
    array = None
    with cx.into() as nest, cx.loops(extents) as indices:
        try:
            value = scalars.as_number(cx, element([Scalar(index) for index in indices]))
            array = build.scratch("array", _dtype(cx, dtype, strong(type_of(value))), len(shape))
            cx.emit(n.Store(n.Load(array, indices), scalars.convert_for_store(cx, value, array.type.element)))
        except Unreachable:
            array = build.scratch("array", type, len(shape))
    cx.emit(n.Allocate(array, tuple(extents), zeroed=False))
    cx.block += nest
    return Stored(array, tuple(map(size_of, shape)), dense=SURE)


@implements(keywords.compute)
def _compute(cx: Context, shape: Value, element: Value, dtype: Value = NONE) -> Value:
    return _tabulate(cx, iteration.extents(cx, shape), lambda at: cx.call(element, at), dtype)


@implements(keywords.scan)
def _scan(cx: Context, shape: Value, first: Value, step: Value, dtype: Value = NONE) -> Value:
    extents = iteration.extents(cx, shape)
    if not extents:
        raise cx.error("a scan needs at least one axis")
    length, *rest = [scalars.natural(cx, extent) for extent in extents]
    with cx.into():
        sample = scalars.as_number(cx, cx.call(first, [Scalar(build.temporary("i")) for _ in rest]))
    element = _dtype(cx, dtype, strong(type_of(sample)))
    while True:  # a step that gives a wider type widens the array, and so its own input
        with cx.into() as attempt:
            out = arrays.allocate(cx, extents, element)
            with cx.loops([scalars.op(cx, "min", length, build.ONE), *rest]) as (t, *at):
                _set(cx, out, (t, *at), cx.call(first, list(map(Scalar, at))))
            with cx.loops([length, *rest], start=build.ONE) as (t, *at):
                previous = indexing.row(cx, out, [Scalar(build.sub(t, 1))])
                produced = _set(cx, out, (t, *at), cx.call(step, [previous, Scalar(t), *map(Scalar, at)]))
        wider = scalars.result_type(element, produced)
        if dtype != NONE or wider == element:
            cx.block += attempt
            return out
        element = wider


def _set(cx: Context, array: Stored, indices: tuple[n.Expr, ...], value: Value) -> ScalarType:
    number = scalars.as_number(cx, value)
    cx.emit(n.Store(n.Load(array.array, indices), scalars.convert_for_store(cx, number, array.element)))
    return type_of(number)
