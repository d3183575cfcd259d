"""Which checks can share one branch, and the least that it must test."""

from __future__ import annotations

from collections.abc import Set

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.traverse import find

_USUAL = 2.0**31  # a float that becomes an integer is smaller


def leading_checks(block: n.Block, in_lanes: Set[Variable] | None) -> list[n.Check]:
    """In vectors, any that differ between lanes. In scalar code branches are cheap, so only those of one value."""
    run: list[n.Check] = []
    for stmt in block:
        if not isinstance(stmt, n.Check) or find(stmt.condition, n.Load):
            break
        if in_lanes is not None and in_lanes.isdisjoint(find(stmt.condition, n.Var)):
            break
        if in_lanes is None and run and _subject(stmt.condition) != _subject(run[0].condition):
            break
        run.append(stmt)
    return run


def _subject(condition: n.Expr) -> n.Expr:
    """The first number that it compares, before any widening."""
    while isinstance(condition, n.Op) and condition.type.is_bool:
        condition = condition.args[0]
    while isinstance(condition, n.Cast) and condition.value.type.is_float and condition.type.name == "float64":
        condition = condition.value
    return condition


def enough_for(checks: list[n.Check]) -> tuple[list[n.Expr], bool]:
    """Conditions that imply all of these, and whether they also follow from them."""
    limits: dict[n.Expr, list[n.Expr]] = {}  # of each index
    others: list[n.Expr] = []
    is_exact = True
    for check in checks:
        match check.condition:
            case n.Op("in_range", (index, extent)):
                limits.setdefault(index, []).append(extent)
            case n.Op("and", (n.Op("gt" | "ge", (value, n.Const(low))), n.Op("lt", (same, n.Const(high))))) if (
                value == same and value.type.is_float
            ):
                number = _subject(value)
                others = [other for other in others if other != b.test("eq", number, number)]  # NaN is in no range
                if low < -_USUAL and high > _USUAL and number.type.size >= 4:
                    others.append(b.test("lt", b.op("abs", number), b.constant(_USUAL, number.type)))
                    is_exact = False
                else:
                    others.append(check.condition)
            case condition:
                others.append(condition)
    return others + [b.test("in_range", index, b.combined("min", each)) for index, each in limits.items()], is_exact
