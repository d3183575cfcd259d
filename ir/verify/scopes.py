"""Where variables may be read and set, and where control may go."""

from __future__ import annotations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import JUMP, Effect, first_with, may, never_ends
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.traverse import blocks, bound_by, bound_in, find, used_by
from hybrid.ir.verify.forms import Breaches, Form


def scope_breaches(function: n.Function, is_split: bool) -> Breaches:
    """Once split, a variable that is set once must be in scope at each use, like a `let`."""
    body, params = function.body, function.params
    counters: set[Variable] = {loop.var for loop in find(body, n.For)}
    known, changing = {*params, *bound_in(body)}, reassigned(body, params)

    def visit(block: n.Block, in_scope: set[Variable]) -> Breaches:
        for stmt in block:
            for variable in used_by(stmt).keys() - in_scope:
                if variable in counters:
                    yield stmt, f"`{variable.name}` is read outside its loop"
                elif variable not in known:
                    yield stmt, f"`{variable.name}` is never set"
                elif is_split and variable not in changing:
                    yield stmt, f"{Form.SPLIT.value}: `{variable.name}`"
            own = bound_by(stmt)
            for variable in own:
                if variable in (in_scope if isinstance(stmt, n.For) else counters):
                    yield stmt, f"`{variable.name}` belongs to a loop, and is set again"
            for inner in blocks(stmt):
                yield from visit(inner, in_scope.union(own))
            if not isinstance(stmt, n.For):
                in_scope.update(own)

    if len(set(params)) < len(params):
        yield function, "a parameter is repeated"
    if stray := first_with(body, JUMP):
        yield stray, "it is in no loop"
    if function.results and not _always_leaves(body):
        yield function, "it may end without its results"
    yield from visit(body, set(params))


def _always_leaves(block: n.Block) -> bool:
    return never_ends(block) or any(
        all(map(_always_leaves, blocks(stmt)))
        if isinstance(stmt, n.If)
        else isinstance(stmt, n.While) and stmt.condition == b.TRUE and not may(stmt.body, Effect.BREAK)
        for stmt in block
    )
