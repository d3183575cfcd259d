"""Move out of each loop the values and checks that are the same in every iteration.

A check may run early if it would run anyway, faults aside: of several faults, any may be reported.
So it passes neither a jump, a `while` nor a print, and leaves only a loop that is not empty.
A load may run early if its element exists there and the loop does not store into its array.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, may, written_arrays
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.schedule.legality import in_bounds, irregularity
from hybrid.ir.schedule.nest import Nest, not_empty
from hybrid.ir.traverse import bound_in, find, operands, substitute, used_by, variables


def hoist_invariants(nest: Nest) -> Nest:
    def visit(block: n.Block, facts: Facts) -> n.Block:
        result: list[n.Stmt] = []
        for stmt, here in facts.through(block):
            changes: dict[str, Any] = {name: visit(getattr(stmt, name), inner) for name, inner in here.enter(stmt)}
            stmt = replace(stmt, **changes) if changes else stmt
            result += _hoisted(nest, stmt, here) if isinstance(stmt, n.For) else (stmt,)
        return tuple(result)

    return nest.becomes(visit(nest.body, Facts(nest.symbols)))


def _hoisted(nest: Nest, loop: n.For, facts: Facts) -> n.Block:
    if irregularity(loop) or may(loop.body, Effect.CONTINUE):
        return (loop,)
    moving: set[Variable] = {loop.var, *bound_in(loop.body)}
    stored = written_arrays(loop.body)
    runs = not_empty(loop)
    ahead = facts.branch(runs, True) if not nest.symbols.is_invariant(runs) else facts.given(runs)
    before: list[n.Stmt] = []
    body: list[n.Stmt] = []
    needs = FREE
    for stmt in loop.body:
        loads = find(operands(stmt), n.Load)
        movable = isinstance(stmt, n.Check) or (isinstance(stmt, n.Assign) and stmt.var not in nest.changing)
        if not movable or may(body, Effect.STALL) or any(load.array in stored for load in loads):
            body.append(stmt)
        elif moving.isdisjoint(used_by(stmt)) and (exist := in_bounds(nest, ahead, *loads)):
            needs |= exist
            before.append(stmt)
            if isinstance(stmt, n.Assign):
                moving.remove(stmt.var)
            elif isinstance(stmt, n.Check):
                ahead = ahead.given(stmt.condition)
        elif isinstance(stmt, n.Check) and (ends := _at_both_ends(nest, stmt, loop, moving)):
            nest.did("hoist_range_check", loop, f"`{stmt.span.text}` is checked once, for the whole range", FREE)
            before += ends
        else:
            body.append(stmt)
    if not before:
        return (loop,)
    nest.did("hoist", loop, "what is the same in each iteration is done before it", needs)
    block = (*before, replace(loop, body=tuple(body)))
    empty = f"`for {loop.var.name}` (line {loop.span.line}) is empty"
    is_invariant = nest.symbols.is_invariant(runs)
    if not (sure := replace(facts, chancy=False).ensuring(runs, empty) if is_invariant else facts.proves(runs)):
        return (n.If(runs, block, span=loop.span),)
    nest.rely_on(sure)
    return block


def _at_both_ends(nest: Nest, check: n.Check, loop: n.For, moving: set[Variable]) -> n.Block:
    """For an index that goes up by one each time. It reports the first that is out of range, as the loop would."""
    match check.condition:
        case n.Op("in_range", (index, extent)) if loop.step == b.ONE:
            p = nest.symbols.modular(index)
            parts = nest.symbols.split(p, loop.var) if p is not None else None
            others = [variable for variable in used_by(check) if variable is not loop.var]
            if parts and parts[0] == 1 and moving.isdisjoint(others) and loop.var not in variables(extent):
                room = b.sub(extent, substitute(index, {loop.var: loop.start}))
                fits = b.test("in_range", b.sub(b.sub(loop.stop, loop.start), 1), room)
                beyond = substitute(check.fault, {loop.var: b.add(loop.start, room)})
                if not find(operands(check), n.Load):
                    return substitute(check, {loop.var: loop.start}), replace(check, condition=fits, fault=beyond)
    return ()
