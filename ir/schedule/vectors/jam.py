"""Unroll an outer loop and interleave the copies inside its inner loops, so that they share loaded values.

Legal when its iterations are independent: each copy's statements keep their order.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.cost import trip_count
from hybrid.ir.analysis.effects import Effect, having, may
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.lanes import holds_divergence, varying
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import Verdict, both, countable, lockstep
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import blocks, bound_in, contains, find, renamed, statements, substitute, variables

_MAX_STATEMENTS = 40


def jammable(nest: Nest, loop: n.For) -> Verdict:
    """Copies have no masks, so they must agree on every loop inside."""
    if having(loop.body, Effect.STALL | Effect.BREAK | Effect.ALLOCATE) or holds_divergence(loop, varying(loop)):
        return o.NoGain()
    counted = countable(nest, loop)
    return counted if isinstance(counted, Obstacle) else both(counted, lockstep(nest, loop))


def choose_jam(nest: Nest, vector: n.For) -> tuple[n.For, Guard] | None:
    """The loop nearest to `vector`'s reductions, inside it or around it, whose iterations load the same vectors."""
    in_lanes = varying(vector)
    if holds_divergence(vector, in_lanes) or contains(vector.body, n.While, n.Allocate):
        return None
    sums = tuple(inner for inner in find(vector.body, n.For) if not may(inner.body, Effect.WRITE))
    loads = [load for load in find(sums, n.Load) if not in_lanes.isdisjoint(variables(load))]
    within = [
        inner for inner in find(vector.body, n.For) if contains(inner.body, n.For) and may(inner.body, Effect.WRITE)
    ]
    for outer in reversed([*nest.path(vector), *within]):
        if (
            not isinstance(outer, n.For)
            or outer.request == "vectorize"
            or len(statements(outer.body)) > _MAX_STATEMENTS
        ):
            continue
        changing = varying(outer)
        shares = loads and all(changing.isdisjoint(variables(load)) for load in loads)
        diverges = any(
            contains((branch,), n.For) and not changing.isdisjoint(variables(branch.condition))
            for branch in find(outer.body, n.If)
        )
        if shares and not diverges and isinstance(needs := jammable(nest, outer), Guard):
            return outer, needs
    return None


def unroll_and_jam(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.Block | None:
        if loop.jam == 1:
            return None
        nest.did("jam", loop, f"{loop.jam} iterations at a time, interleaved", FREE)  # whoever marked it has asked
        changing, step = varying(loop) - {loop.var}, int(loop.step.value) if isinstance(loop.step, n.Const) else 1
        copies: list[dict[Variable, Any]] = [
            {var: replace(var) for var in changing} | {loop.var: b.add(loop.var, at * step)} for at in range(loop.jam)
        ]
        whole = b.temporary("jammed")
        count = b.op("max", trip_count(loop), 0)
        end = b.add(loop.start, b.mul(b.sub(count, b.op("mod", count, loop.jam)), step))
        rest = renamed(nest.copy((replace(loop, start=whole, jam=1),)), [inner.var for inner in find(loop, n.For)])
        body = _interleaved(loop.body, {loop.var, *changing}, copies)
        jammed = replace(loop, stop=whole, step=b.lift(step * loop.jam), body=body, jam=1)
        return n.Assign(whole, end, span=loop.span), jammed, *rest

    return nest.each_loop(change)


def _interleaved(block: n.Block, changing: set[Variable], copies: list[dict[Variable, Any]]) -> n.Block:
    result: list[n.Stmt] = []
    for stmt in block:
        if isinstance(stmt, n.If) and changing.isdisjoint(variables(stmt.condition)):
            then, otherwise = (_interleaved(side, changing, copies) for side in blocks(stmt))
            result.append(replace(stmt, then=then, otherwise=otherwise))
        elif isinstance(stmt, n.For):
            result.append(replace(stmt, body=_interleaved(stmt.body, changing, copies)))
        elif changing.isdisjoint(variables(stmt)):
            result.append(stmt)
        else:  # a branch that differs between the copies is repeated whole, each time with its own variables
            own = [variable for variable in bound_in((stmt,)) if variable not in changing]
            result += [renamed((substitute(stmt, copy),), own)[0] for copy in copies]
    return tuple(result)
