"""How a list lies in memory: its length and its room in one array, and a column for each part of an item.

A column of arrays is a shelf. Each column is itself on a shelf of one place, so that all the list's names see it grow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybrid.frontend.kinds import sites
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.operations.joins import temporaries
from hybrid.frontend.operations.variables import keepable, paired, placed, transfer
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    Group,
    Known,
    Scalar,
    Sites,
    Stored,
    Value,
    from_expr,
    is_number,
    map_leaves,
    operands_of,
    strong,
)
from hybrid.ir import build, traverse
from hybrid.ir import nodes as n
from hybrid.ir.types import INT, ArrayType, Type, shelf_of

LENGTH, ROOM = 0, 1
COUNTS = ArrayType(strong(INT), 1)
_FIRST_ROOM = 8


def whole_model(cx: Context, model: Value, depth: int = 0) -> Value:
    """With the parts of each container in it."""
    if depth > limits.LIST_DEPTH:
        raise cx.error(f"this list holds itself, or lists more than {limits.LIST_DEPTH} deep")
    if not isinstance(model, Group):
        return model
    if model.sites:
        return replace(model, items=model.cls.part_models(cx, model.sites, depth + 1))  # type: ignore[attr-defined]
    return replace(model, items=tuple(whole_model(cx, item, depth) for item in model.items))


def item_of(cx: Context, family: Sites, depth: int = 0) -> Value:
    return whole_model(cx, sites.item_model(cx, family), depth)


def _column_type(part: Type) -> ArrayType:
    return shelf_of(part) if isinstance(part, ArrayType) else ArrayType(strong(part), 1)


def column_types(cx: Context, family: Sites, depth: int = 0) -> list[ArrayType]:
    return [_column_type(part.type) for part in operands_of(item_of(cx, family, depth))]


def _counts(of: Group) -> n.Array:
    counts = of.items[0]
    assert isinstance(counts, Stored)
    return counts.array


def _cells(of: Group) -> list[n.Array]:
    return [cell.array for cell in of.items[1:] if isinstance(cell, Stored)]


def count(of: Group, which: int = LENGTH) -> n.Expr:
    return n.Cast(build.load(_counts(of), which), INT)


def set_count(cx: Context, of: Group, value: n.Expr, which: int = LENGTH) -> None:
    cx.effects += 1
    cx.resized.update(of.sites)
    cx.emit(build.store(build.load(_counts(of), which), value))


def columns(cx: Context, of: Group) -> list[n.Array]:
    """As they are now."""
    found = [n.Array("column", cell.type.item, temporary=True) for cell in _cells(of) if cell.type.item]
    for column, cell in zip(found, _cells(of), strict=True):
        cx.emit(n.Take(column, cell, build.ZERO))
    return found


def _new_columns(cx: Context, family: Sites, room: n.Expr) -> list[n.Array]:
    made = [n.Array("column", type, temporary=True) for type in column_types(cx, family)]
    for column in made:
        cx.emit(n.Allocate(column, (room,), zeroed=False))
    return made


def new(cx: Context, cls: type, family: Sites, room: n.Expr, given: Sequence[n.Array] | None = None) -> Group:
    """An empty list or, if columns are `given`, a full one."""
    room, counts = cx.let(room, "room"), arrays.allocate(cx, [Known(2)], COUNTS.element)
    cells = []
    for column in _new_columns(cx, family, room) if given is None else given:
        cells.append(cell := n.Array("items", shelf_of(column.type), temporary=True))
        cx.emit(n.Allocate(cell, (build.ONE,), zeroed=True))
        cx.emit(n.Put(cell, build.ZERO, column))
    cx.emit(build.store(build.load(counts.array, LENGTH), build.ZERO if given is None else room))
    cx.emit(build.store(build.load(counts.array, ROOM), room))
    return Group(cls, (Stored(counts.array, (None,)), *(Stored(cell, (None,)) for cell in cells)), family)


def make_room(cx: Context, of: Group, needed: n.Expr) -> None:
    """By doubling, so that growing takes linear time."""
    with cx.into() as growth:
        room = cx.let(build.op("max", needed, build.add(build.mul(count(of, ROOM), 2), _FIRST_ROOM)), "room")
        length = cx.let(count(of), "length")
        for cell, old, larger in zip(_cells(of), columns(cx, of), _new_columns(cx, of.sites, room), strict=True):
            cx.block += traverse.cold((build.copy(larger, old, (length,), cx.span),))
            cx.emit(n.Put(cell, build.ZERO, larger))
        set_count(cx, of, room, ROOM)
    cx.emit(n.If(build.test("gt", needed, count(of, ROOM)), tuple(growth)))


def read(cx: Context, model: Value, sources: Sequence[n.Array], index: n.Expr) -> Value:
    """The item at an index that is known to be in range."""
    remaining = iter(sources)

    def part(leaf: Value) -> Value:
        if isinstance(leaf, Scalar):
            return replace(leaf, expr=build.cast(build.load(next(remaining), index), leaf.expr.type), origins=None)
        if isinstance(leaf, Stored):
            cx.emit(n.Take(array := replace(leaf.array, name="item"), next(remaining), index))
            return replace(leaf, array=array)
        return leaf

    return map_leaves(model, part)


def conformed(cx: Context, family: Sites, item: Value) -> Value:
    """The item, evaluated, in the type of those in these lists."""
    sites.learn(cx, family, item := keepable(cx, item))
    held, wraps = placed(item_of(cx, family), temporaries("item")), sites.is_declared(cx, family)
    for part, given in paired(held, item):
        if wraps and isinstance(part, Scalar) and part.expr.type.is_integer and is_number(given):
            given = from_expr(scalars.wrapped(cx, given, part.expr.type))
        transfer(cx, part, given)
    return held


def write(cx: Context, of: Group, index: n.Expr, item: Value) -> None:
    """Of a conformed item, at an index for which there is room."""
    cx.effects += 1
    for column, part in zip(columns(cx, of), operands_of(item), strict=True):
        is_array = isinstance(part, n.Array)
        cx.emit(n.Put(column, index, part) if is_array else build.store(build.load(column, index), part))  # type: ignore[arg-type]
