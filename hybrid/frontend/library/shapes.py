"""Functions that give an array another shape or dtype, and those that find or pick its elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from hybrid.frontend.library.creation import flat_position
from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import arrays, indexing, iteration, picking, text, views
from hybrid.frontend.operations.indexing import ELLIPSIS, EVERYTHING, Part
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import ARRAY_METHODS, UFUNC_METHODS, implements, method
from hybrid.frontend.state.values import (
    NONE,
    ArrayValue,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    as_element,
    from_expr,
    is_number,
    is_sequence,
    pack,
    shape_of,
    strong,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import FLOAT

C_ORDER, ZERO, ONE = Known("C"), Known(0), Known(1)


def _stored(cx: Context, value: Value) -> Stored:
    return arrays.stored(cx, arrays.as_array(cx, value))


def _reversed_axes(cx: Context, array: ArrayValue) -> Stored:
    return arrays.permuted(cx, array, range(len(array.shape))[::-1])


def is_fortran(cx: Context, order: Value) -> bool:
    if (letter := text.constant_text(cx, order, "`order`")) not in ("C", "F"):
        raise cx.error(f"`order` must be 'C' or 'F' in a kernel, not {letter!r}")
    return letter == "F"


def _completed(cx: Context, shape: Sequence[Number], size: Number) -> list[Number]:
    """With the one negative extent, if there is one, worked out from the size."""
    given, total = [scalars.natural(cx, extent) for extent in shape], scalars.natural(cx, size)
    op = partial(scalars.op, cx)
    unknown = [build.FALSE if isinstance(extent, n.Extent) else op("lt", extent, build.ZERO) for extent in given]
    factors = [scalars.select(flag, build.ONE, extent) for flag, extent in zip(unknown, given, strict=True)]
    known = cx.let(reduce(partial(op, "mul"), factors, build.lift(1)), "size")
    count = reduce(partial(op, "add"), (scalars.select(flag, build.ONE, build.ZERO) for flag in unknown), build.lift(0))
    divisor = op("max", known, build.ONE)
    divides = build.all_of(op("gt", known, build.ZERO), op("eq", op("mod", total, divisor), build.ZERO))
    inferable = build.all_of(op("eq", count, build.ONE), divides)
    fits = scalars.select(op("eq", count, build.ZERO), op("eq", known, total), inferable)
    # A product that wraps around could seem to fit.
    if len(factors) > 1:
        whole = build.combined("mul", [n.Cast(op("max", factor, build.ONE), FLOAT) for factor in factors])
        fits = build.all_of(fits, build.test("lt", whole, build.constant(2**60, FLOAT)))
    extents = [part for extent in given[: limits.SHOWN_EXTENTS] for part in (extent, ", ")][:-1]
    cx.check(fits, ValueError, "cannot reshape array of size ", total, " into shape (", *extents, ")")
    rest = op("floordiv", total, divisor)
    return [
        own if flag == build.FALSE else from_expr(cx.let(scalars.select(flag, rest, extent), "extent"))
        for own, flag, extent in zip(shape, unknown, given, strict=True)
    ]


@implements(np.reshape)
def _reshape(cx: Context, a: Value, /, shape: Value, order: Value = C_ORDER) -> Value:
    array = arrays.as_array(cx, a)
    extents = _completed(cx, iteration.extents(cx, shape), scalars.evaluated(cx, attributes.size(cx, array)))
    if is_fortran(cx, order):
        return _reversed_axes(cx, views.reshaped(cx, _reversed_axes(cx, array), extents[::-1]))
    return views.reshaped(cx, array, extents)


@method(ARRAY_METHODS, "reshape")
def _reshape_method(cx: Context, self: Value, first: Value, /, *others: Value, order: Value = C_ORDER) -> Value:
    return _reshape(cx, self, pack(first, *others) if others else first, order)


@implements(np.ravel, method="ravel")
def _ravel(cx: Context, a: Value, order: Value = C_ORDER) -> Value:
    array = arrays.as_array(cx, a)
    dense = views.contiguous(cx, _reversed_axes(cx, array) if is_fortran(cx, order) else array)
    return views.reshaped(cx, dense, [scalars.evaluated(cx, attributes.size(cx, dense))])


def _padded(cx: Context, array: Stored, before: int, after: int = 0) -> Stored:
    """With so many more axes of extent 1."""
    view = indexing.locate(cx, array, [*[Part(NONE)] * before, Part(ELLIPSIS), *[Part(NONE)] * after])
    assert isinstance(view, Stored)
    return view


@implements(np.ascontiguousarray)
def _ascontiguousarray(cx: Context, a: Value, dtype: Value = NONE) -> Stored:
    array = _stored(cx, cx.call(Known(np.asarray), [a, dtype]))
    return views.contiguous(cx, array if array.sizes else _padded(cx, array, 1))


@implements(np.asfortranarray)
def _asfortranarray(cx: Context, a: Value, dtype: Value = NONE) -> Value:
    return _reversed_axes(cx, _ascontiguousarray(cx, _reversed_axes(cx, arrays.as_array(cx, a)), dtype))


def _register_at_least(function: object, rank: int) -> None:
    def padded(cx: Context, value: Value) -> Value:
        array = _stored(cx, value)
        missing = max(rank - len(array.sizes), 0)
        after = min(missing, int(rank == 3))
        return _padded(cx, array, missing - after, after)

    @implements(function)
    def handler(cx: Context, first: Value, /, *others: Value) -> Value:
        return pack(*(padded(cx, each) for each in (first, *others))) if others else padded(cx, first)


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    _register_at_least(_function, _rank)


def _is_single(cx: Context, extent: Number) -> bool:
    if isinstance(extent, Scalar) and isinstance(extent.expr, n.Extent) and extent.expr.array in cx.inputs.params:
        (origin,) = extent.origins or (None,)
        if origin and origin.kind == "extent":
            return cx.inputs.is_single(origin)
    return scalars.known_integer(cx, extent, "unless `axis` is given, each extent") == 1


@implements(np.squeeze, method="squeeze")
def _squeeze(cx: Context, a: Value, axis: Value = NONE) -> Value:
    array = _stored(cx, a)
    if axis == NONE:  # the rank of the result depends on them
        dropped = [number for number, extent in enumerate(shape_of(array)) if _is_single(cx, extent)]
    else:
        dropped = iteration.axis_numbers(cx, axis, len(array.sizes))
    for number in dropped:
        problem = "cannot select an axis to squeeze out which has size not equal to one"
        cx.check(scalars.op(cx, "eq", array.shape[number], build.ONE), ValueError, problem)
    parts = [Part(ZERO if number in dropped else EVERYTHING) for number in range(len(array.sizes))]
    return indexing.subscript(cx, array, [*parts, Part(ELLIPSIS)])


@implements(np.broadcast_to)
def _broadcast_to(cx: Context, array: Value, shape: Value) -> Value:
    base, extents = _stored(cx, array), iteration.extents(cx, shape)
    if len(extents) < len(base.sizes):
        cx.misfit(ValueError, "input operand has more dimensions than allowed by the axis remapping")
    return views.broadcast(cx, _padded(cx, base, len(extents) - len(base.sizes)), extents)


@implements(np.broadcast_arrays)
def _broadcast_arrays(cx: Context, first: Value, /, *others: Value) -> Value:
    given = [_stored(cx, each) for each in (first, *others)]
    shape = pack(*shape_of(arrays.broadcast(cx, given)[0]))
    return pack(*(_broadcast_to(cx, each, shape) for each in given))


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(cx: Context, x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    array, widths = _stored(cx, x), iteration.extents(cx, window_shape)
    rank = len(array.sizes)
    named = map(Known, range(rank)) if axis == NONE else [axis] if is_number(axis) else iteration.items_of(cx, axis)
    axes = [iteration.axis_number(cx, each, rank) for each in named]
    if len(axes) != len(widths):
        cx.misfit(ValueError, f"`window_shape` has {len(widths)} items, but there are {len(axes)} axes to slide along")
    for number, width in zip(axes, widths, strict=True):
        array = views.windows(cx, array, number, width)
    return array


@implements(method="view")
def _view(cx: Context, self: Value, dtype: Value = NONE) -> Value:
    array = _stored(cx, self)
    view = array if dtype == NONE else views.reinterpreted(cx, array, scalars.element_type(cx, dtype))
    return as_element(view) if is_number(self) else view


def _register_part(function: object, name: str) -> None:
    @implements(function)
    def handler(cx: Context, val: Value) -> Value:
        return attributes.attribute(cx, val if is_number(val) else arrays.as_array(cx, val), name)


_register_part(np.real, "real")
_register_part(np.imag, "imag")


# Finding and picking


@implements(np.nonzero, method="nonzero")
def nonzero(cx: Context, a: Value) -> Value:
    array = arrays.as_array(cx, a)
    if not array.shape:
        cx.misfit(ValueError, "nonzero() is not allowed on a 0-d array")
    return pack(*picking.nonzero(cx, array))


@implements(np.flatnonzero)
def _flatnonzero(cx: Context, a: Value) -> Value:
    array = arrays.as_array(cx, a)
    return picking.compressed(cx, array, partial(flat_position, shape=array.shape))[0]


@implements(np.argwhere)
def _argwhere(cx: Context, a: Value) -> Value:
    return _reversed_axes(cx, arrays.as_array(cx, nonzero(cx, a)))


@implements(np.extract)
def _extract(cx: Context, condition: Value, arr: Value) -> Value:
    return picking.gather(cx, _stored(cx, _ravel(cx, arr)), [Part(_flatnonzero(cx, condition))])


@implements(np.compress)
def _compress(cx: Context, condition: Value, a: Value, axis: Value = NONE) -> Value:
    array = _stored(cx, _ravel(cx, a) if axis == NONE else a)
    before = 0 if axis == NONE else iteration.axis_number(cx, axis, len(array.sizes))
    return picking.gather(cx, array, [*[Part(EVERYTHING)] * before, Part(_flatnonzero(cx, condition))])


@method(UFUNC_METHODS, "at")
def _at(cx: Context, ufunc: np.ufunc, a: Value, indices: Value, b: Value | None = None, /) -> Value:
    if (b is None) != (ufunc.nin == 1):
        raise cx.error(f"np.{ufunc.__name__}.at takes an array, its indices{' and values' * (ufunc.nin > 1)}")
    target = indexing.writable(cx, a)
    parts = [*map(Part, indices.items if is_sequence(indices) and indices.cls is not list else (indices,))]
    if not picking.picks(target, parts):  # then no element is named twice
        parts = parts if any(part.value == ELLIPSIS for part in parts) else [*parts, Part(ELLIPSIS)]
        target = _padded(cx, _stored(cx, indexing.subscript(cx, target, [Part(p.value, True) for p in parts])), 1)
        parts = [Part(pack(ZERO))]

    def update(old: Number, new: Number) -> Number:
        return scalars.as_number(cx, cx.call(Known(ufunc), [old] if b is None else [old, new]))

    values = ZERO if b is None else arrays.as_operand(cx, b)
    if is_number(values):  # here no number is weak
        values = from_expr(scalars.convert(cx, values, strong(type_of(values))))
    given = values.element if isinstance(values, Stored | Lazy) else type_of(values)
    is_exact = scalars.result_type(given, target.element).is_integer
    if ufunc in (np.add, np.subtract) and target.element.is_integer and is_exact:
        values = arrays.astype(cx, values, target.element)  # the same bits, in the form that the scheduler knows
    picking.scatter(cx, picking.locate(cx, target, parts), values, update)
    return NONE
