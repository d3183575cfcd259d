"""Gives each nest of a very long kernel a native function of its own, since LLVM's time on one grows too fast.

A threaded loop with a single task does just that: it runs on the calling thread and leaves the pool free.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import LEAVE, Effect, may
from hybrid.ir.analysis.variables import mentions
from hybrid.ir.traverse import bound_in, find, map_blocks

MAX_LOOPS = 100  # in one function, counting each version of a nest


def outline_nests(function: n.Function) -> n.Function:
    if len(find(function.body, n.For)) <= MAX_LOOPS:
        return function
    everywhere = mentions(function)

    def stands_alone(stmt: n.Stmt) -> bool:
        if may((stmt,), Effect.REBIND) or may((stmt,), LEAVE):
            return False
        inside = mentions(stmt)
        return all(inside[variable] == everywhere[variable] for variable in bound_in((stmt,)))

    def visit(stmt: n.Stmt) -> n.Stmt:
        loops = find(stmt, n.For)
        if not loops or (isinstance(stmt, n.For) and (stmt.threaded or stmt.lanes > 1)):
            return stmt
        # The call is nothing beside what these pay already.
        affordable = all(loop.cold for loop in loops) or any(loop.threaded for loop in loops)
        if affordable and len(loops) <= MAX_LOOPS and stands_alone(stmt):
            return replace(b.loop(b.temporary("task"), 0, 1, stmt, span=stmt.span), threaded=True)
        return map_blocks(stmt, lambda block: tuple(map(visit, block)))

    return replace(function, body=tuple(map(visit, function.body)))
