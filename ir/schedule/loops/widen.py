"""Compute an int32 subscript in int64, where analyses can read it.

The two values are equal modulo 2**32. If the extent is at most 2**31 and the wide value lies in
`range(extent - 2**32, 2**32)`, then either both are out of range, or both are in range and equal. That holds for
any one int32 that comes from data, plus a rest that lies between `extent - 2**31` and 2**31.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.symbols import plain
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import find, map_operands, substitute, variables
from hybrid.ir.types import INT

_HALF = 1 << 31


def widen_indices(nest: Nest) -> Nest:
    if not any(map(_is_narrow_arithmetic, find(nest.body, n.Op))):
        return nest
    definitions: dict[n.Expr, n.Expr] = {
        stmt.var: stmt.value
        for stmt in find(nest.body, n.Assign)
        if _is_narrow_arithmetic(plain(stmt.value))
        and nest.changing.isdisjoint(variables(stmt))
        and not find(stmt.value, n.Load)
    }

    def defined(expr: n.Expr) -> n.Expr:
        return plain(definitions.get(plain(expr), expr))

    def widened(expr: n.Expr) -> n.Expr:
        """Equal to `expr` modulo 2**32."""
        value = defined(expr)
        if isinstance(value, n.Cast) and value.type.name == "int32" and value.value.type.name == "int64":
            return b.cast(value.value, INT)
        if isinstance(value, n.Op) and _is_narrow_arithmetic(value):
            wide = b.op(value.name, *map(widened, value.args))
            if value.name != "mul" or ((p := nest.symbols.modular(wide)) is not None and nest.symbols.is_structural(p)):
                return wide
        return b.cast(expr, INT)

    def visit(block: n.Block, facts: Facts, wider: dict[n.Expr, n.Expr]) -> n.Block:
        """`wider` has the indices that were checked, and so are known to equal their wide forms."""
        result: list[n.Stmt] = []
        for stmt, here in facts.through(block):
            changes: dict[str, Any] = {
                name: visit(getattr(stmt, name), inner, wider) for name, inner in here.enter(stmt)
            }
            stmt = map_operands(replace(stmt, **changes), partial(substitute, replacements=wider))
            match stmt:
                case n.Check(n.Op("in_range", (index, extent))) if _is_narrow_arithmetic(narrow := defined(index)):
                    wide = widened(index)
                    if plain(wide) != plain(index) and (needs := _cannot_wrap_into_range(here, wide, extent, stmt)):
                        nest.rely_on(needs)
                        wider = wider | {index: b.cast(wide, index.type)}
                        fault = substitute(stmt.fault, {index: b.cast(b.cast(wide, narrow.type), index.type)})
                        stmt = replace(stmt, condition=b.test("in_range", wide, extent), fault=fault)
            result.append(stmt)
        return tuple(result)

    return nest.becomes(visit(nest.body, Facts(nest.symbols), {})).tidied()


def _is_narrow_arithmetic(expr: n.Expr) -> bool:
    return isinstance(expr, n.Op) and expr.name in ("add", "sub", "mul") and expr.type.name == "int32"


def _cannot_wrap_into_range(facts: Facts, wide: n.Expr, extent: n.Expr, check: n.Check) -> Guard | None:
    symbols = facts.symbols
    if (rest := symbols.modular(wide)) is None or not symbols.is_invariant(extent):
        return None
    for term, coefficient in rest.items():
        is_int32 = len(term) == 1 and symbols.exprs[term[0]].type.name == "int32"
        if is_int32 and coefficient == 1 and not symbols.is_structural({term: 1}):
            rest = ps.minus(rest, {term: 1})
            break
    otherwise = f"`{check.span.text}` (line {check.span.line}) may overflow int32"
    is_short, value = b.test("le", extent, _HALF), symbols.expression(rest)
    facts = replace(facts, chancy=False).given(is_short)
    low = facts.ensuring(b.test("ge", value, b.sub(extent, _HALF)), otherwise)
    high = facts.ensuring(b.test("le", value, _HALF), otherwise)
    return low | high | Guard.testing(is_short, otherwise) if low and high else None
