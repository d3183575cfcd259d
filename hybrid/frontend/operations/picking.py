"""Subscripts with index arrays and masks: reading one is a gather, and writing it a scatter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, indexing
from hybrid.frontend.operations.indexing import ELLIPSIS, EVERYTHING, Part
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    NONE,
    ArrayValue,
    Group,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    anywhere,
    describe,
    from_expr,
    is_kind,
    is_number,
    is_sequence,
)
from hybrid.ir import build, record, traverse
from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.types import BOOL, INT, ScalarType

T = TypeVar("T")
INT64 = ScalarType("int64")
Update = Callable[[Number, Number], Number]


def _is_many(value: Value) -> bool:
    is_list = is_kind(value) and hasattr(value.cls, "__array__")
    return is_list or _is_range(value) or is_sequence(value) or (isinstance(value, Stored | Lazy) and bool(value.shape))


def _is_integer(value: Value) -> bool:
    """Of an index that is not many."""
    return value not in (NONE, ELLIPSIS) and not (isinstance(value, Group) and value.cls is slice)


def picks(base: Value, parts: Sequence[Part]) -> bool:
    is_array = isinstance(base, Lazy) or (isinstance(base, Stored) and not base.is_list)
    return is_array and any(_is_many(part.value) for part in parts)


def _is_range(value: Value) -> bool:
    return isinstance(value, Group) and value.cls is range


def _index_array(cx: Context, value: Value) -> ArrayValue:
    if _is_range(value):
        value = cx.call(Known(np.asarray), [value])
    array = arrays.as_array(cx, value)
    if array.sizes == (0,) and not isinstance(value, Stored | Lazy):  # an empty list has no dtype of its own
        return arrays.allocate(cx, [Known(0)], INT64)
    if not (array.element.is_integer or array.element.is_bool):
        raise cx.error(f"an index must hold integers or bools, but this is {describe(array)}", "Use `.astype(int)`.")
    return array


def compressed(cx: Context, mask: ArrayValue, *items: Callable[[Sequence[n.Expr]], n.Expr]) -> list[Stored]:
    """For each of `items`, its values at the positions where the mask holds."""
    if isinstance(mask, Lazy) and len(mask.reads) > 2:
        mask = arrays.copy(cx, mask)
    count = cx.copy(build.ZERO, "count")
    with cx.loops(mask.shape) as at:
        cx.emit(n.Assign(count, build.add(count, n.Cast(scalars.convert(cx, from_expr(mask.at(at)), BOOL), INT))))
    with cx.into():
        types = [ScalarType(item([build.temporary("i")] * len(mask.shape)).type.name) for item in items]
    found = [arrays.allocate(cx, [Scalar(count)], type) for type in types]
    place = cx.copy(build.ZERO, "place")
    with cx.loops(mask.shape) as at:
        holds = scalars.convert(cx, from_expr(mask.at(at)), BOOL)
        with cx.into() as kept:
            for array, item in zip(found, items, strict=True):
                # Checked, since another thread of the user's may have changed the mask.
                target = n.Load(array.array, (place,), (n.Negative.RAISES,), cx.span)
                cx.emit(n.Store(target, build.cast(item(at), array.element)))
            cx.emit(n.Assign(place, build.add(place, 1)))
        cx.emit(n.If(holds, tuple(kept)))
    return found


def nonzero(cx: Context, mask: ArrayValue) -> list[Stored]:
    return compressed(cx, mask, *map(operator.itemgetter, range(len(mask.shape))))


def _require_match(cx: Context, mask: ArrayValue, extents: Sequence[n.Expr]) -> None:
    for own, extent in zip(mask.shape, extents, strict=True):
        if own != extent:
            problem = "boolean index did not match indexed array: its axis has size ", own, " instead of ", extent
            cx.check(scalars.op(cx, "eq", own, extent), IndexError, *problem)


def _whole_mask(cx: Context, base: ArrayValue, parts: Sequence[Part]) -> ArrayValue | None:
    """If that is all there is between the brackets."""
    mask = parts[0].value
    if len(parts) > 1 or not isinstance(mask, Stored | Lazy) or not mask.element.is_bool:
        return None
    if len(mask.shape) != len(base.shape):
        return None
    _require_match(cx, mask, base.shape)
    return arrays.as_array(cx, mask)


@record
class Picked:
    """The elements of `base` that `indices`, which have one shape, name on `axes`. That shape goes at axis `first`."""

    base: Stored
    axes: tuple[int, ...]
    indices: tuple[ArrayValue, ...]
    first: int
    span: Span

    def element(self, at: Sequence[n.Expr]) -> n.Load:
        end = self.first + len(self.indices[0].shape)
        picked, others = dict(zip(self.axes, self.indices, strict=True)), iter((*at[: self.first], *at[end:]))
        axes = range(len(self.base.sizes))
        position = tuple(picked[axis].at(at[self.first : end]) if axis in picked else next(others) for axis in axes)
        rules = tuple(n.Negative.WRAPS if axis in picked else n.Negative.RAISES for axis in axes)
        return n.Load(self.base.array, position, rules, self.span)

    @property
    def index_reads(self) -> tuple[Stored, ...]:
        return tuple(anywhere(read) for index in self.indices for read in index.reads)

    @property
    def values(self) -> Lazy:
        def placed(own: Sequence[T], picked: Sequence[T]) -> tuple[T, ...]:
            others = [each for axis, each in enumerate(own) if axis not in self.axes]
            return *others[: self.first], *picked, *others[self.first :]

        base, index = self.base, self.indices[0]
        shape, sizes = placed(base.shape, index.shape), placed(base.sizes, index.sizes)
        return Lazy(base.element, shape, sizes, (anywhere(base), *self.index_reads), self.element)


def locate(cx: Context, base: Stored, parts: Sequence[Part]) -> Picked:
    """Applies the rest of the subscript as a view, in which the picked axes are whole."""
    many = {at: _index_array(cx, p.value) for at, p in enumerate(parts) if _is_many(p.value)}
    widths = {at: len(index.shape) if index.element.is_bool else 1 for at, index in many.items()}
    used = sum(widths.get(at, part.value not in (NONE, ELLIPSIS)) for at, part in enumerate(parts))
    rest: list[Part] = []
    starts, axis = {}, 0
    for at, part in enumerate(parts):
        starts[at] = axis
        rest += [Part(EVERYTHING)] * widths[at] if at in many else [part]
        axis += len(base.sizes) - used if part.value == ELLIPSIS else widths.get(at, not _is_integer(part.value))
    view = indexing.locate(cx, base, rest)
    assert isinstance(view, Stored)
    axes: list[int] = []
    indices: list[ArrayValue] = []
    for at, index in many.items():
        axes += range(starts[at], starts[at] + widths[at])
        if index.element.is_bool:
            _require_match(cx, index, view.shape[starts[at] : starts[at] + widths[at]])
        indices += nonzero(cx, index) if index.element.is_bool else [index]
    # Beside an index array, an integer is one too. If anything stands between them, their axes go first.
    advanced = [at for at, part in enumerate(parts) if at in many or _is_integer(part.value)]
    first = axes[0] if advanced[-1] - advanced[0] == len(advanced) - 1 else 0
    return Picked(view, tuple(axes), arrays.broadcast(cx, indices, IndexError), first, cx.span)


def gather(cx: Context, base: ArrayValue, parts: Sequence[Part]) -> ArrayValue:
    if mask := _whole_mask(cx, base, parts):
        return compressed(cx, mask, base.at)[0]
    picked = locate(cx, arrays.stored(cx, base), parts)
    if len(picked.axes) < len(picked.base.sizes):  # an index is wrong even if the rows that it picks are empty
        _check_if_empty(cx, picked)
    return picked.values


def _check_if_empty(cx: Context, picked: Picked) -> None:
    others = [extent for axis, extent in enumerate(picked.base.shape) if axis not in picked.axes]
    with cx.into() as checks, cx.loops(picked.indices[0].shape) as at:
        for axis, index in zip(picked.axes, picked.indices, strict=True):
            value, extent = cx.let(build.cast(index.at(at), INT)), picked.base.shape[axis]
            inside = build.all_of(build.test("lt", value, extent), build.test("ge", build.add(value, extent), 0))
            cx.check(inside, IndexError, "index ", value, f" is out of bounds for axis {axis} with size ", extent)
    cx.emit(n.If(scalars.op(cx, "eq", build.product(others), build.ZERO), traverse.cold(tuple(checks))))


def assign(cx: Context, base: Stored, parts: Sequence[Part], value: Value) -> None:
    """Of several values for one element, the last stays."""
    if is_number(value) and (mask := _whole_mask(cx, base, parts)):
        new = from_expr(cx.let(scalars.convert_for_store(cx, value, base.element)))
        arrays.store_where(cx, base, mask, lambda _: new)
    else:
        scatter(cx, locate(cx, base, parts), value)


def scatter(cx: Context, picked: Picked, value: Value, update: Update | None = None) -> None:
    """An `update` is applied each time that an element is picked. Values and indices are read before any store."""
    cx.effects += 1
    source = arrays.fitted(cx, picked.values, value, in_place=update is not None)

    def emit(picked: Picked, source: arrays.Operand) -> None:
        shape = picked.values.shape
        read = arrays.reader(source, shape)
        with cx.loops(shape) as at:
            target, new = picked.element(at), read(at)
            cx.emit(n.Store(target, scalars.convert(cx, update(Scalar(target), new) if update else new, target.type)))

    def buffered() -> None:
        copies = tuple(arrays.copy(cx, index) for index in picked.indices)
        emit(replace(picked, indices=copies), arrays.copy(cx, source) if isinstance(source, Stored | Lazy) else source)

    reads = (*picked.index_reads, *(source.reads if isinstance(source, Stored | Lazy) else ()))
    apart = [n.Disjoint((picked.base.array, read.array)) for read in reads]
    arrays.unless_overlapping(cx, apart, lambda: emit(picked, source), buffered)
