"""Specialise a function for how its arguments lie in memory, so that later passes may go on believing in C order.

Elements are reached through a view, made once at entry, that has the dense axis last and no axis along which nothing
moves. Arguments that are the very same view share one. The parameters stay as they are, and so do the results and the
texts of the checks. Legal for any call that has these layouts, which is for the caller to test.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, having
from hybrid.ir.report import Decision, Report, Subject
from hybrid.ir.traverse import bound_by, bound_in, find, map_operands, rewrite, rewrite_statements, statements
from hybrid.ir.types import ArrayLayout, ArrayType, Layouts


class _Order(NamedTuple):
    """All the axes of an array variable, by falling stride."""

    axes: tuple[int, ...]
    unit_stride: bool

    @staticmethod
    def declared(array: n.Array) -> _Order:
        return _Order(tuple(range(array.type.rank)), array.type.unit_stride)


class _StandIn(NamedTuple):
    """The variable through which another's elements are reached, and which of that one's axes it has."""

    array: n.Array
    axes: tuple[int, ...]


def apply_layouts(function: n.Function, layouts: Layouts, report: Report) -> n.Function:
    params: Any = function.params
    given = {param: layout for param, layout in zip(params, layouts, strict=True) if layout}
    rebound = bound_in(function.body)
    fixed = {param: layout for param, layout in given.items() if param not in rebound}
    twins = {
        param: params[layout.same_as]
        for param, layout in fixed.items()
        if layout.same_as is not None and params[layout.same_as] not in rebound
    }
    # Of a variable that may stand for several arrays, only the order of the axes is kept.
    turned = {
        array: _StandIn(replace(array, type=replace(array.type, unit_stride=order.unit_stride)), order.axes)
        for array, order in _orders(function, given).items()
        if array not in fixed and order != _Order.declared(array)
    }
    stand_ins = turned | {param: _stand_in(param, layout) for param, layout in fixed.items() if param not in twins}
    entry = [
        _view_of(param, stand_ins[param], fixed[param].extents if param in fixed else (), function)
        for param in params
        if param in stand_ins
    ]
    stand_ins |= {twin: stand_ins.get(first, _as_it_is(first)) for twin, first in twins.items()}

    def access(node: Any) -> Any:
        match node:
            case n.Load(array, indices) if array in stand_ins:
                new, axes = stand_ins[array]
                return replace(node, array=new, indices=tuple(indices[axis] for axis in axes))
            case n.Extent(array, axis) if array in fixed and fixed[array].extents[axis]:
                return b.lift(fixed[array].extents[axis])
            case n.Extent(array, axis) if array in stand_ins:
                new, axes = stand_ins[array]
                return n.Extent(new, axes.index(axis)) if axis in axes else n.Extent(twins.get(array, array), axis)
            case n.Disjoint(arrays) if len({twins.get(array, array) for array in arrays}) < len(arrays):
                return b.FALSE
            case n.Disjoint(arrays):  # not of the other stand-ins, which hide that an element is repeated
                return replace(node, arrays=tuple(turned[each].array if each in turned else each for each in arrays))
        return node

    def statement(stmt: n.Stmt) -> n.Stmt | n.Block:
        stmt = map_operands(stmt, lambda part: rewrite(part, access))
        if isinstance(stmt, n.View) and not stmt.remap:
            return _between(stmt, *(turned.get(array, _as_it_is(array)) for array in (stmt.array, stmt.base)))
        return _in_own_axes(stmt, turned) if isinstance(stmt, n.Return) else stmt

    subject = Subject(function.span, function.name, is_loop=False)
    for param in params:
        for name, text in _findings(param, stand_ins.get(param), fixed.get(param), twins.get(param)):
            report.decisions[Decision(name, subject, text)] = None
    return replace(function, body=(*entry, *rewrite_statements(function.body, statement)))


def _as_it_is(array: n.Array) -> _StandIn:
    return _StandIn(array, tuple(range(array.type.rank)))


def _stand_in(param: n.Array, layout: ArrayLayout) -> _StandIn:
    row = layout.extents[layout.axes[-1]] if layout.is_packed else 0
    type = ArrayType(param.type.element, len(layout.axes), layout.unit_stride, row)
    return _StandIn(replace(param, type=type), layout.axes)


def _view_of(param: n.Array, stand_in: _StandIn, known: tuple[int, ...], function: n.Function) -> n.View:
    extents = [b.lift(known[axis]) if known and known[axis] else n.Extent(param, axis) for axis in stand_in.axes]
    axes = tuple(n.Axis(axis, extent, b.ONE) for axis, extent in zip(stand_in.axes, extents, strict=True))
    return n.View(stand_in.array, param, (b.ZERO,) * param.type.rank, axes, span=function.span)


def _orders(function: n.Function, given: Mapping[n.Array, ArrayLayout]) -> dict[n.Array, _Order]:
    """For each array variable, the order on which all that it is bound to agree, or else the declared one."""
    orders = {param: _Order.declared(param) for param in function.params if isinstance(param, n.Array)}
    for param, layout in given.items():
        still = [axis for axis in range(param.type.rank) if axis not in layout.axes]
        if list(layout.axes) != sorted(layout.axes):
            orders[param] = _Order((*still, *layout.axes), layout.unit_stride)
    bindings = [(s, array) for s in statements(function.body) for array in bound_by(s) if isinstance(array, n.Array)]
    # Some statements take an array as a whole, in its own axes.
    whole = [stmt for stmt in having(function.body, Effect.REBIND) if not isinstance(stmt, n.View) or stmt.remap]
    kept = [*find(tuple(whole), n.Array), *(test.array for test in find(function.body, n.Dense))]
    orders |= {array: _Order.declared(array) for array in kept}
    while True:
        before = dict(orders)
        for stmt, array in bindings:
            if isinstance(stmt, n.View) and stmt.base not in orders:
                continue
            order = _inherited(stmt, orders[stmt.base]) if isinstance(stmt, n.View) else _Order.declared(array)
            if orders.setdefault(array, order) != order:
                orders[array] = _Order.declared(array)
        if orders == before:
            return orders


def _inherited(view: n.View, base: _Order) -> _Order:
    if base == _Order.declared(view.base) or not view.axes:
        return _Order.declared(view.array)
    places = [-1 if axis.along is None else base.axes.index(axis.along) for axis in view.axes]
    axes = sorted(range(len(places)), key=places.__getitem__)
    last = view.axes[axes[-1]]
    return _Order(tuple(axes), base.unit_stride and last.along == base.axes[-1] and last.step == b.ONE)


def _between(view: n.View, array: _StandIn, base: _StandIn) -> n.View:
    axes = [view.axes[axis] for axis in array.axes]
    axes = [axis if axis.along is None else replace(axis, along=base.axes.index(axis.along)) for axis in axes]
    return replace(
        view, array=array.array, base=base.array, origin=tuple(view.origin[k] for k in base.axes), axes=tuple(axes)
    )


def _in_own_axes(stmt: n.Return, turned: Mapping[n.Array, _StandIn]) -> n.Block:
    views = {}
    for value in stmt.values:
        if isinstance(value, n.Array) and value in turned:
            whole = b.alias(replace(value), turned[value].array, stmt.span)
            back = [whole.axes[turned[value].axes.index(axis)] for axis in range(value.type.rank)]
            views[value] = replace(whole, axes=tuple(back))
    values = tuple(views[each].array if isinstance(each, n.Array) and each in views else each for each in stmt.values)
    return *views.values(), replace(stmt, values=values)


def _findings(
    param: n.Array, stand_in: _StandIn | None, layout: ArrayLayout | None, twin: n.Array | None
) -> Iterator[tuple[str, str]]:
    name = f"`{param.name}`"
    if twin:
        yield "layout_same", f"{name} is the same array as `{twin.name}`"
        return
    if stand_in and list(stand_in.axes) != sorted(stand_in.axes):
        yield "layout_order", f"{name} lies in memory with its axes in the order {', '.join(map(str, stand_in.axes))}"
    for axis, extent in enumerate(layout.extents if layout else ()):
        if extent:
            yield "layout_short", f"{name} has extent {extent} on axis {axis}"
        elif layout and axis not in layout.axes:
            yield "layout_repeated", f"{name} has stride 0 on axis {axis}"
