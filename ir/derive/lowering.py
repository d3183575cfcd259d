"""Put a derivative into the terms that the rest of the compiler knows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.derive.normal import transparent
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.passes.views import resolve_views
from hybrid.ir.traverse import cold, find, map_operands, rewrite, rewrite_statements

_CHANGED = n.Fault(IndexError, ("an input was changed before its derivative was taken",))
_FIRST_ROWS = 32


def lowered(function: n.Function, for_script: bool = False) -> n.Function:
    """Every access is checked again, since nothing can stop a caller from changing an index between the two passes.

    `for_script` leaves out what has no spelling, and makes no difference to a call that succeeds.
    """

    def lower(stmt: n.Stmt) -> n.Stmt | n.Block:
        if isinstance(stmt, n.Call):
            return replace(stmt, function=lowered(stmt.function, for_script))
        if isinstance(stmt, n.Reserve):
            return _doubling(stmt)
        if isinstance(stmt, n.Check) and for_script and find(stmt.condition, n.Disjoint):
            return ()
        if isinstance(stmt, n.View) and stmt.opaque:
            return n.Check(_lies_within(stmt), _CHANGED, span=stmt.span), stmt
        before: list[n.Stmt] = []

        def named(value: n.Expr) -> n.Expr:
            if not isinstance(value, n.Var | n.Const):
                before.append(n.Assign(var := b.temporary("slope", value.type), value, span=stmt.span))
                return var
            return value

        def spelled(node: Any) -> Any:
            if isinstance(node, n.Op) and node.name == "times":
                args, zero = [*map(named, node.args)], b.constant(0, node.type)
                return n.Select(b.any_of(*(b.test("eq", arg, zero) for arg in args)), zero, b.op("mul", *args))
            return replace(node, rules=(n.Negative.RAISES,) * len(node.indices)) if isinstance(node, n.Load) else node

        stmt = map_operands(stmt, lambda part: rewrite(part, spelled))
        return *before, stmt

    if not function.is_derived:
        return function
    if for_script and any(view.opaque for view in find(function.body, n.View)):
        function = resolve_views(split_variables(replace(function, body=transparent(function.body))))
        function = replace(function, body=live_part(function.body))
    return replace(function, body=rewrite_statements(function.body, lower))


def _doubling(reserve: n.Reserve) -> n.Stmt:
    """So that growing takes linear time."""
    array, larger, span = reserve.array, replace(reserve.array), reserve.span
    rows, *others = shape = b.shape(array)
    made = n.Allocate(larger, (b.op("max", reserve.rows, b.add(b.mul(rows, 2), _FIRST_ROWS)), *others), True, span=span)
    grow = made, *cold((b.copy(larger, array, shape, span),)), b.alias(array, larger, span)
    return n.If(b.test("gt", reserve.rows, rows), grow, span=span)


def _lies_within(view: n.View) -> n.Expr:
    """Of a view of an arena."""
    reaches = [b.mul(b.sub(axis.extent, 1), axis.step) for axis in view.axes]
    ends = (b.combined("add", [*view.origin, *(b.op(name, each, 0) for each in reaches)]) for name in ("min", "max"))
    inside = b.all_of(*(b.test("in_range", end, n.Extent(view.base, 0)) for end in ends))
    return b.any_of(inside, *(b.test("eq", axis.extent, 0) for axis in view.axes))
