"""Give a loop nest a second version, for the calls in which it takes no branch that allocates.

A temporary array keeps the loops around it out of vectors. Legal since the conditions are pure and do not change.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, having, may
from hybrid.ir.traverse import blocks, bound_in, contains, find, map_blocks, renamed, rewrite_statements, variables


def unswitch_allocations(function: n.Function) -> n.Function:
    def visit(block: n.Block) -> n.Block:
        return tuple((isinstance(stmt, n.For) and _unswitched(stmt)) or map_blocks(stmt, visit) for stmt in block)

    return replace(function, body=visit(function.body))


def _unswitched(loop: n.For) -> n.If | None:
    inside = bound_in((loop,)).keys()
    light: dict[n.Expr, bool] = {}  # the value of each condition that avoids its allocation
    for branch in find(loop.body, n.If):
        allocates = [may(side, Effect.ALLOCATE) for side in blocks(branch)]
        steady = inside.isdisjoint(variables(branch.condition)) and not find(branch.condition, n.Load)
        if steady and allocates[0] != allocates[1] and all(contains(side, n.For) for side in blocks(branch)):
            light.setdefault(branch.condition, allocates[1])
    fast = _taking(loop, light)
    if not light or having(fast, Effect.ALLOCATE | Effect.STALL | Effect.BREAK) or not may(fast, Effect.WRITE):
        return None
    others = _taking(loop, {condition: not value for condition, value in light.items() if len(light) == 1})
    test = b.all_of(*(condition if value else b.negate(condition) for condition, value in light.items()))
    return n.If(test, renamed(fast, [inner.var for inner in find(fast, n.For)]), others, span=loop.span)


def _taking(loop: n.For, values: dict[n.Expr, bool]) -> n.Block:
    def decide(stmt: n.Stmt) -> n.Stmt | n.Block:
        if isinstance(stmt, n.If) and stmt.condition in values:
            return stmt.then if values[stmt.condition] else stmt.otherwise
        return stmt

    return rewrite_statements((loop,), decide)
