"""Array expressions. `elementwise` builds them lazily; `stored` and `store` turn them into one loop nest."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations.overrides import CONVERSION_HOOKS, call_override, refuse_overrides
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    ANYWHERE,
    SURE,
    ArrayValue,
    Known,
    Lazy,
    Number,
    Scalar,
    Size,
    Stored,
    Value,
    describe,
    from_expr,
    is_kind,
    is_number,
    is_sequence,
    map_leaves,
    shape_of,
    size_of,
    strong,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.analysis.polynomials import constant_of, minus
from hybrid.ir.analysis.symbols import Symbols
from hybrid.ir.types import BOOL, INT, ArrayType, ScalarType, common_dtype

Operand = Number | ArrayValue
IndexMap = Callable[[n.Expr], n.Expr]


def allocate(cx: Context, shape: Sequence[Number], element: ScalarType, zeroed: bool = False) -> Stored:
    array = build.scratch("array", element, len(shape))
    cx.emit(n.Allocate(array, tuple(scalars.convert(cx, extent, INT) for extent in shape), zeroed))
    return Stored(array, tuple(map(size_of, shape)), dense=SURE)


def fill(cx: Context, target: Stored, element: Callable[[Sequence[n.Expr]], n.Expr]) -> Stored:
    with cx.loops(target.shape) as indices:
        cx.emit(n.Store(n.Load(target.array, indices), element(indices)))
    return target


def copy(cx: Context, source: ArrayValue) -> Stored:
    return fill(cx, allocate(cx, shape_of(source), source.element), source.at)


def stored(cx: Context, array: ArrayValue) -> Stored:
    return array if isinstance(array, Stored) else copy(cx, array)


def in_memory(cx: Context, value: Value) -> Value:
    return map_leaves(value, lambda leaf: copy(cx, leaf) if isinstance(leaf, Lazy) else leaf)


def permuted(cx: Context, source: ArrayValue, order: Sequence[int]) -> Stored:
    base = stored(cx, source)
    rank = len(order)
    unit_stride = base.array.type.unit_stride and (rank == 0 or order[-1] == rank - 1)
    view = n.Array("view", ArrayType(base.element, rank, unit_stride), temporary=True)
    axes = tuple(n.Axis(axis, n.Extent(base.array, axis), build.ONE) for axis in order)
    cx.emit(n.View(view, base.array, (build.ZERO,) * rank, axes))
    return Stored(view, tuple(base.sizes[axis] for axis in order))


def as_array(cx: Context, value: Value, element: ScalarType | None = None) -> ArrayValue:
    """As `np.asarray` does, except that `element` applies only to what is not yet an array."""
    value = scalars.present(cx, value)
    if is_kind(value) and (converted := call_override(cx, value, "__array__")) is not None:
        value = converted
    if isinstance(value, Stored) and value.is_list:
        return Lazy(value.element, value.shape, value.sizes, (), value.at)
    if isinstance(value, Stored | Lazy):
        return value
    parts: dict[tuple[int, ...], Operand] = {}
    outer = _gather(cx, value, (), parts)
    if element is None:
        dtypes = [_default_dtype(part) for part in parts.values()]
        element = ScalarType(common_dtype(*dtypes).name) if dtypes else ScalarType("float64")
    rows = [part for part in parts.values() if isinstance(part, Stored | Lazy)]
    inner = shape_of(rows[0]) if rows else ()
    if any(len(part.shape if isinstance(part, Stored | Lazy) else ()) != len(inner) for part in parts.values()):
        raise cx.error("the items of this array differ in rank")
    result = allocate(cx, [*map(Known, outer), *inner], element)
    for position, part in parts.items():
        prefix = tuple(map(build.lift, position))
        if not isinstance(part, Stored | Lazy):
            cx.emit(n.Store(n.Load(result.array, prefix), scalars.convert_for_store(cx, part, element)))
            continue
        for extent, expected in zip(part.shape, rows[0].shape, strict=True):
            require_equal(cx, extent, expected, "the items of an array differ in length")
        with cx.loops(rows[0].shape) as indices:
            item = scalars.convert(cx, from_expr(part.at(indices)), element)
            cx.emit(n.Store(n.Load(result.array, (*prefix, *indices)), item))
    return result


def _default_dtype(part: Operand) -> np.dtype[np.generic]:
    return part.element.dtype if isinstance(part, Stored | Lazy) else type_of(part).dtype


def _gather(
    cx: Context, value: Value, position: tuple[int, ...], parts: dict[tuple[int, ...], Operand]
) -> tuple[int, ...]:
    """Collects the leaves of nested sequences, and gives the shape of the nest."""
    if is_sequence(value):
        refuse_overrides(cx, value, *CONVERSION_HOOKS)
        shapes = {_gather(cx, item, (*position, i), parts) for i, item in enumerate(value.items)}
        if len(shapes) > 1:
            raise cx.error("the rows of this array differ in length")
        return (len(value.items), *next(iter(shapes), ()))
    if is_kind(value) and position:
        value = as_array(cx, value)
    if isinstance(value, Stored | Lazy) and value.shape:
        parts[position] = value
    elif is_number(value) or isinstance(value, Stored | Lazy):
        parts[position] = scalars.as_number(cx, value)
    else:
        raise cx.error(f"an array or a number is needed here, but this is {describe(value)}")
    return ()


def as_operand(cx: Context, value: Value) -> Operand:
    """A number, or an array with at least one axis."""
    if is_number(value):
        return value
    array = as_array(cx, value)
    return array if array.shape else scalars.as_number(cx, array)


# Broadcasting


def require_equal(cx: Context, left: n.Expr, right: n.Expr, problem: str) -> None:
    if left != right:
        cx.check(scalars.op(cx, "eq", left, right), ValueError, f"{problem}: ", left, " and ", right)


def _expect_equal(left: n.Expr, right: n.Expr) -> n.Expr:
    return build.test("expected", build.test("eq", left, right))


def _stretch(extent: n.Expr, full: n.Expr) -> IndexMap:
    """The index into an axis whose extent is either `full` or 1."""
    if extent == build.ONE:
        return lambda index: build.ZERO
    if extent == full or isinstance(extent, n.Const):
        return lambda index: index
    return lambda index: n.Select(_expect_equal(extent, full), index, build.ZERO)


def _broadcast_extents(cx: Context, left: n.Expr, right: n.Expr, error: type[Exception]) -> n.Expr:
    if right in (left, build.ONE) or left == build.ONE:
        return right if left == build.ONE else left
    is_one = [scalars.op(cx, "eq", extent, build.ONE) for extent in (left, right)]
    agree = n.Select(_expect_equal(left, right), build.TRUE, build.any_of(*is_one))
    cx.check(agree, error, "operands could not be broadcast together: an axis has sizes ", left, " and ", right)
    if isinstance(left, n.Const) or isinstance(right, n.Const):
        return left if isinstance(left, n.Const) else right
    return cx.let(n.Select(_expect_equal(left, right), left, n.Select(is_one[0], right, left)), "extent")


def reader(operand: Operand, shape: Sequence[n.Expr]) -> Callable[[Sequence[n.Expr]], Number]:
    """Reads an operand that is known to broadcast to `shape`."""
    if not isinstance(operand, Stored | Lazy):
        return lambda indices: operand
    skipped = len(shape) - len(operand.shape)
    padding = [build.ZERO] * -skipped
    maps = [_stretch(*pair) for pair in zip(operand.shape[len(padding) :], shape[max(skipped, 0) :], strict=True)]

    def read(indices: Sequence[n.Expr]) -> Number:
        own = [stretch(index) for stretch, index in zip(maps, indices[max(skipped, 0) :], strict=True)]
        return from_expr(operand.at([*padding, *own]))

    return read


_FUSED_READS = 24  # a longer expression is computed in parts, which keeps the IR shallow


def _common_shape(
    cx: Context, arrays: Sequence[ArrayValue], error: type[Exception]
) -> tuple[tuple[n.Expr, ...], tuple[Size, ...]]:
    shape: list[n.Expr] = []
    sizes: list[Size] = []
    for axis in range(-max(len(array.shape) for array in arrays), 0):
        first, *others = [array for array in arrays if len(array.shape) >= -axis]
        extent = first.shape[axis]
        for other in others:
            extent = _broadcast_extents(cx, extent, other.shape[axis], error)
        shape.append(extent)
        sizes.append(int(extent.value) if isinstance(extent, n.Const) else None if others else first.sizes[axis])
    return tuple(shape), tuple(sizes)


def broadcast(cx: Context, arrays: Sequence[ArrayValue], error: type[Exception] = ValueError) -> tuple[Lazy, ...]:
    """Each in the shape that they have together."""
    shape, sizes = _common_shape(cx, arrays, error)

    def stretched(array: ArrayValue) -> Lazy:
        read = reader(array, shape)
        return Lazy(array.element, shape, sizes, array.reads, lambda indices: scalars.natural(cx, read(indices)))

    return tuple(map(stretched, arrays))


def elementwise(cx: Context, function: Callable[..., Number], *values: Value) -> Operand:
    """`function` of numbers, or of the elements of arrays broadcast together."""
    operands = [as_operand(cx, value) for value in values]
    if not any(isinstance(operand, Stored | Lazy) for operand in operands):
        return function(*operands)
    operands = [_ready(cx, operand) for operand in operands]
    arrays = [operand for operand in operands if isinstance(operand, Stored | Lazy)]
    shape, sizes = _common_shape(cx, arrays, ValueError)
    with cx.into():  # only to learn the type
        samples = [Scalar(build.temporary("x", o.element)) if isinstance(o, Stored | Lazy) else o for o in operands]
        element = strong(type_of(function(*samples)))
    readers = [reader(operand, shape) for operand in operands]
    node, scope = cx.node, cx.scope

    def at(indices: Sequence[n.Expr]) -> n.Expr:
        with cx.at(node, scope):
            return scalars.convert(cx, function(*(read(indices) for read in readers)), element)

    return Lazy(element, shape, sizes, tuple(read for array in arrays for read in array.reads), at)


def _ready(cx: Context, operand: Operand) -> Operand:
    if isinstance(operand, Stored | Lazy):
        return copy(cx, operand) if len(operand.reads) > _FUSED_READS else operand
    return scalars.evaluated(cx, operand)


def astype(cx: Context, value: Value, element: ScalarType) -> Operand:
    return elementwise(cx, lambda x: from_expr(scalars.convert(cx, x, element)), value)


# Slice statements


def fitted(cx: Context, target: ArrayValue, value: Value, in_place: bool) -> Operand:
    """A value that is to be stored in the target, or to update it in place."""
    literal = is_sequence(value) and not in_place
    source = _ready(cx, as_operand(cx, as_array(cx, value, target.element) if literal else value))
    if isinstance(source, Stored | Lazy):
        _require_broadcast(cx, source, target, in_place)
    elif not in_place:
        convert = scalars.convert if isinstance(value, Stored | Lazy) else scalars.convert_for_store
        source = from_expr(cx.let(convert(cx, source, target.element)))
    return source


def in_place(cx: Context, result: Number, element: ScalarType) -> n.Expr:
    """The result of an augmented assignment, as an element of its target."""
    if not np.can_cast(type_of(result).dtype, element.dtype, "same_kind") and not cx.numba:
        raise cx.error(
            f"the result is {type_of(result)}, which NumPy will not store in place in an array of {element}",
            "Write `a[...] = a + b` to convert it anyway.",
        )
    return scalars.convert(cx, result, element)


def store(cx: Context, target: Stored, value: Value, update: Callable[[Number, Number], Number] | None = None) -> None:
    """`target[...] = value`, or `target[...] = update(target, value)` in place."""
    cx.effects += 1
    source = fitted(cx, target, value, in_place=update is not None)
    read = reader(source, target.shape)

    def element(indices: Sequence[n.Expr]) -> n.Expr:
        if update is None:
            return scalars.convert(cx, read(indices), target.element)
        return in_place(cx, update(Scalar(target.at(indices)), read(indices)), target.element)

    def buffered() -> None:
        fill(cx, target, copy(cx, Lazy(target.element, target.shape, target.sizes, (), element)).at)

    reads = (*(source.reads if isinstance(source, Stored | Lazy) else ()), *[target] * bool(update))
    unless_overlapping(cx, _apart(target, reads), lambda: fill(cx, target, element), buffered)


def store_where(cx: Context, target: Stored, mask: ArrayValue, change: Callable[[Number], Number]) -> None:
    """Changes each element for which the mask, of the same shape, holds."""
    cx.effects += 1

    def emit(mask: ArrayValue, old: ArrayValue) -> None:
        with cx.loops(target.shape) as at:
            holds = scalars.convert(cx, from_expr(mask.at(at)), BOOL)
            with cx.into() as then:
                cx.emit(n.Store(n.Load(target.array, at), in_place(cx, change(from_expr(old.at(at))), target.element)))
            cx.emit(n.If(holds, tuple(then)))

    apart = _apart(target, (*mask.reads, target))
    unless_overlapping(cx, apart, lambda: emit(mask, target), lambda: emit(copy(cx, mask), copy(cx, target)))


def _apart(target: Stored, reads: Sequence[Stored]) -> list[n.Disjoint]:
    """When no store to the target changes what is read for a later element."""
    conditions = [_kept_apart(target, read) for read in reads if not _same_view(read, target)]
    reads_itself = target.shape and any(_same_view(read, target) for read in reads)
    return conditions + [n.Disjoint((target.array,))] * bool(reads_itself)


def unless_overlapping(
    cx: Context, conditions: Sequence[n.Disjoint], direct: Callable[[], object], buffered: Callable[[], object]
) -> None:
    if not conditions:
        direct()
        return
    with cx.into() as usual:
        direct()
    with cx.into() as rare:
        buffered()
    cx.emit(n.If(build.test("expected", build.all_of(*dict.fromkeys(conditions))), tuple(usual), tuple(rare)))


def _same_view(left: Stored, right: Stored) -> bool:
    if left.subscript is ANYWHERE:
        return False
    return left.array is right.array or (left.subscript is not None and left.subscript == right.subscript)


def _kept_apart(target: Stored, other: Stored) -> n.Disjoint:
    """Two rows of one array, such as `u[t + 1]` and `u[t]`, share memory only if that array overlaps itself."""
    match target.subscript, other.subscript:
        case (n.Array() as base, tuple(items)), (other_base, tuple(other_items)) if base is other_base:
            if any(map(_differ, filter(None, items), filter(None, other_items))):
                return n.Disjoint((base,))
    return n.Disjoint((target.array, other.array))


def _differ(left: n.Index | n.Slice, right: n.Index | n.Slice) -> bool:
    if not isinstance(left, n.Index) or not isinstance(right, n.Index):
        return False
    p, q = map(Symbols((), ()).modular, (left.value, right.value))
    if p is None or q is None or _from_end(left) is None or _from_end(left) != _from_end(right):
        return False
    return bool((constant_of(minus(p, q)) or 0) % 2**64)


def _from_end(index: n.Index) -> bool | None:
    """None if that is not known until it runs."""
    if isinstance(index.value, n.Const):
        return index.value.value < 0
    return None if index.rule is n.Negative.WRAPS else False


def _require_broadcast(cx: Context, source: ArrayValue, target: ArrayValue, in_place: bool) -> None:
    extra = len(source.shape) - len(target.shape)
    if extra > 0 and (in_place or any(size != 1 for size in source.sizes[:extra] if isinstance(size, int))):
        cx.misfit(ValueError, f"{describe(source)} does not fit into {describe(target)}")
    padded = (*[build.ONE] * extra, *target.shape)
    for extent, full in zip(reversed(source.shape), reversed(padded), strict=False):
        if extent not in (full, build.ONE):
            agree = n.Select(_expect_equal(extent, full), build.TRUE, scalars.op(cx, "eq", extent, build.ONE))
            cx.check(agree, ValueError, "could not broadcast an axis of size ", extent, " into one of size ", full)
