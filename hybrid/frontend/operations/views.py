"""Views that no subscript gives: of another shape or dtype, or with repeated elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    SURE,
    ArrayValue,
    Lazy,
    Number,
    Size,
    Stored,
    from_expr,
    shape_of,
    size_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import reaching
from hybrid.ir.errors import CompileError
from hybrid.ir.passes.inline import inline_calls
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.traverse import find
from hybrid.ir.types import FLOAT, ArrayType, ScalarType


def is_dense(cx: Context, array: Stored) -> bool:
    """Whether it is sure to lie in C order with no gaps. That may take a version for each layout of an argument."""
    if len(array.sizes) <= 1:
        return array.array.type.unit_stride
    cx.try_to_fix(array.dense)
    return array.dense == SURE


def _new(element: ScalarType, sizes: Sequence[Size], dense: bool) -> Stored:
    array = n.Array("view", ArrayType(element, len(sizes), dense or not sizes), temporary=True)
    return Stored(array, tuple(sizes), dense=SURE if dense else None)


def _view_or_copy(cx: Context, test: n.Dense, view: n.View, copy: Callable[[], n.Stmt]) -> None:
    with cx.into() as shared:
        cx.emit(view)
    with cx.into() as copied:
        cx.emit(copy())
    cx.emit(n.If(replace(test, only_saves_a_copy=True), tuple(shared), tuple(copied)))


def contiguous(cx: Context, source: ArrayValue) -> Stored:
    """The array itself if it is dense, and otherwise a copy."""
    base = arrays.stored(cx, source)
    if is_dense(cx, base):
        return base
    result = _new(base.element, base.sizes, dense=True)
    view = build.remapped(result.array, base.array, base.shape, "flat")
    _view_or_copy(cx, n.Dense(base.array), view, lambda: build.alias(result.array, arrays.copy(cx, base).array))
    return result


def reshaped(cx: Context, source: ArrayValue, shape: Sequence[Number]) -> Stored:
    """A view wherever NumPy's is. The shape has as many elements as the array."""
    base, extents = arrays.stored(cx, source), [scalars.natural(cx, extent) for extent in shape]
    if len(base.sizes) == len(shape) <= 1:
        return base
    dense = is_dense(cx, base)
    result = _new(base.element, [*map(size_of, shape)], dense)
    if len(base.sizes) == 1 or not shape:  # the analyses can see through these
        steps = [cx.let(build.product(extents[axis + 1 :]), "step") for axis in range(len(extents))]
        axes = tuple(n.Axis(0, extent, step) for extent, step in zip(extents, steps, strict=True))
        cx.emit(n.View(result.array, base.array, (build.ZERO,) * len(base.sizes), axes))
    elif dense:
        cx.emit(build.remapped(result.array, base.array, extents, "flat"))
    else:
        _view_or_copy(
            cx,
            n.Dense(base.array, tuple(extents)),
            build.remapped(result.array, base.array, extents, "strided"),
            lambda: build.remapped(result.array, arrays.copy(cx, base).array, extents, "flat"),
        )
    return result


def reinterpreted(cx: Context, base: Stored, element: ScalarType) -> Stored:
    """`base.view(element)`."""
    old, new, shape = base.element.size, element.size, list(shape_of(base))
    if element == base.element:
        return base
    if old != new:
        if not shape:
            cx.misfit(ValueError, "the dtype of a 0-d array can be changed only to one of the same size")
        last = base.shape[-1]
        if not base.array.type.unit_stride:
            row = n.Array("row", ArrayType(base.element, 1, unit_stride=False), temporary=True)
            problem = "to change to a dtype of a different size, the last axis must be contiguous"
            with cx.into() as checks:  # an empty array has no first row
                first = [n.Index(build.ZERO, n.Negative.RAISES)] * (len(shape) - 1)
                cx.emit(n.Subscript(row, base.array, (*first, n.Slice())))
                cx.check(n.Dense(row), ValueError, problem)
            cx.emit(n.If(scalars.op(cx, "ne", build.product(base.shape), build.ZERO), tuple(checks)))
        size = scalars.op(cx, "mul", last, build.lift(old))
        if old < new:
            divides = scalars.op(cx, "eq", scalars.op(cx, "mod", size, build.lift(new)), build.ZERO)
            cx.check(divides, ValueError, "the size of the new dtype must divide the bytes of the last axis")
        shape[-1] = from_expr(cx.let(scalars.op(cx, "floordiv", size, build.lift(new)), "extent"))
    view = n.Array("view", ArrayType(element, len(shape), base.array.type.unit_stride or old != new), temporary=True)
    cx.emit(build.remapped(view, base.array, [scalars.natural(cx, extent) for extent in shape], "dtype"))
    return Stored(view, tuple(map(size_of, shape)), dense=base.dense)


def part_of(cx: Context, array: ArrayValue, name: str) -> ArrayValue:
    """`array.real` or `array.imag`, of a complex array."""
    real = array.element.real
    if isinstance(array, Lazy):
        return replace(array, element=real, at=lambda at: scalars.op(cx, name, array.at(at)))
    part = _new(real, array.sizes, dense=False)
    last = n.Index(build.lift(int(name == "imag")), n.Negative.RAISES)  # of the pairs that it will become
    cx.emit(n.Subscript(part.array, array.array, (*[n.Slice()] * len(array.sizes), last)))
    return part


def _repeating(cx: Context, base: Stored, axes: Sequence[n.Axis], sizes: Sequence[Size], unit_stride: bool) -> Stored:
    view = n.Array("view", ArrayType(base.element, len(axes), unit_stride), temporary=True)
    cx.emit(n.View(view, base.array, (build.ZERO,) * len(base.sizes), tuple(axes), read_only=True))
    cx.repeats_elements = True
    return Stored(view, tuple(sizes))


def read_only(cx: Context, base: Stored) -> Stored:
    axes = [n.Axis(axis, extent, build.ONE) for axis, extent in enumerate(base.shape)]
    return _repeating(cx, base, axes, base.sizes, base.array.type.unit_stride)


def broadcast(cx: Context, base: Stored, shape: Sequence[Number]) -> Stored:
    """The shape has as many axes as the array."""
    axes = []
    for axis, (own, wanted) in enumerate(zip(base.shape, shape, strict=True)):
        extent = scalars.natural(cx, wanted)
        same, single = scalars.op(cx, "eq", own, extent), scalars.op(cx, "eq", own, build.ONE)
        stretches = build.all_of(single, scalars.op(cx, "ge", extent, build.ZERO))
        cx.check(build.any_of(same, stretches), ValueError, "cannot broadcast an axis of size ", own, " to ", extent)
        axes.append(n.Axis(axis, extent, cx.let(scalars.select(single, build.ZERO, build.ONE), "step")))
    factors = [n.Cast(scalars.op(cx, "max", axis.extent, build.ONE), FLOAT) for axis in axes]
    elements = build.combined("mul", [build.constant(base.element.size, FLOAT), *factors])
    cx.check(build.test("lt", elements, build.constant(2**63, FLOAT)), ValueError, "the shape is too big")
    return _repeating(cx, base, axes, [*map(size_of, shape)], unit_stride=not axes)


def windows(cx: Context, base: Stored, axis: int, width: Number) -> Stored:
    """With a new last axis that slides along this one."""
    size, extent = scalars.natural(cx, width), base.shape[axis]
    cx.check(scalars.op(cx, "ge", size, build.ZERO), ValueError, "`window_shape` cannot contain negative values")
    cx.check(scalars.op(cx, "le", size, extent), ValueError, "window shape cannot be larger than input array shape")
    count = cx.let(scalars.op(cx, "add", scalars.op(cx, "sub", extent, size), build.ONE), "windows")
    axes = [n.Axis(along, count if along == axis else own, build.ONE) for along, own in enumerate(base.shape)]
    sizes = [size_of(from_expr(count)) if along == axis else own for along, own in enumerate(base.sizes)]
    unit_stride = base.array.type.unit_stride and axis == len(axes) - 1
    return _repeating(cx, base, [*axes, n.Axis(axis, size, build.ONE)], [*sizes, size_of(width)], unit_stride)


def require_unwritten(function: n.Function) -> None:
    """Refuses a store through a view that repeats elements."""
    function = split_variables(inline_calls(function))
    derived = reaching(function, [view.array for view in find(function.body, n.View) if view.read_only])
    for store in find(function.body, n.Store):
        if derived.get(store.target.array):
            problem = "this may write to a broadcast, a diagonal or sliding windows, which are read-only"
            raise CompileError(problem, store.span, "Take a `.copy()` first.")
