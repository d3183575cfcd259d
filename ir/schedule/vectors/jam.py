"""Unroll an outer loop and interleave the copies inside its inner loops, so that they share loaded values.

Legal when its iterations are independent: each copy's statements keep their order.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.cost import holds_fma, trip_count
from hybrid.ir.analysis.effects import Effect, having, may
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.lanes import differs, holds_divergence, varying
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.costs import carried_inside
from hybrid.ir.schedule.legality import Verdict, both, countable, lockstep
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import blocks, bound_in, contains, find, renamed, statements, substitute, variables

_MAX_STATEMENTS = 40
_MOST_COPIES = 6


def jammable(nest: Nest, loop: n.For) -> Verdict:
    """Copies have no masks, so they must agree on every loop inside."""
    if having(loop.body, Effect.STALL | Effect.BREAK | Effect.ALLOCATE) or holds_divergence(loop, varying(loop)):
        return o.NoGain()
    counted = countable(nest, loop)
    return counted if isinstance(counted, Obstacle) else both(counted, lockstep(nest, loop))


def loaded_vectors(vector: n.For) -> tuple[n.Load, ...]:
    """Those of its reductions, which copies may share. None can be where lanes part ways."""
    if holds_divergence(vector, in_lanes := varying(vector)):
        return ()
    sums = tuple(inner for inner in find(vector.body, n.For) if not may(inner.body, Effect.WRITE))
    return tuple(load for load in find(sums, n.Load) if differs(load, in_lanes))


def tile_shape(nest: Nest, vector: n.For, registers: int) -> tuple[int, int]:
    """How many of the `registers` that one iteration would take are left to each copy, and how many copies fit."""
    registers = max(1, min(registers, nest.target.vector_registers // 8))
    spare = nest.target.vector_registers - registers - 2
    return registers, min(_MOST_COPIES, spare // (registers * len(carried_inside(vector))))


def choose_jam(nest: Nest, vector: n.For) -> tuple[n.For, Guard] | None:
    """The loop nearest to `vector`'s reductions, inside it or around it, whose iterations load the same vectors."""
    if contains(vector.body, n.While, n.Allocate) or not (loads := loaded_vectors(vector)):
        return None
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
        diverges = any(
            contains((branch,), n.For) and not changing.isdisjoint(variables(branch.condition))
            for branch in find(outer.body, n.If)
        )
        if not differs(loads, changing) and not diverges and isinstance(needs := jammable(nest, outer), Guard):
            return outer, needs
    return None


def unroll_and_jam(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.Block | None:
        if loop.jam == 1:
            return None
        nest.did("jam", loop, f"{loop.jam} iterations at a time, interleaved", FREE)  # whoever marked it has asked
        whole, count = b.temporary("jammed"), b.op("max", trip_count(loop), 0)

        def short_of_end(left: n.Expr) -> n.Expr:
            return b.add(loop.start, b.mul(b.sub(count, left), loop.step))

        def part(start: n.Expr, stop: n.Expr) -> n.For:
            copy = nest.copy((replace(loop, start=start, stop=stop, jam=1),))
            return find(renamed(copy, [inner.var for inner in find(loop, n.For)]), n.For)[0]

        left, jammed = b.op("mod", count, loop.jam), interleaved(replace(loop, stop=whole), loop.jam)
        if loop.jam != _MOST_COPIES or not (nest.options.fastmath or holds_fma(loop)):
            return n.Assign(whole, short_of_end(left), span=loop.span), jammed, part(whole, loop.stop)
        # A lone copy waits on latency, which shows at this speed. Sixes and fours make up any even count from four on.
        fours, odd = b.temporary("jammed"), b.op("mod", left, 4)
        borrows = b.all_of(b.test("ge", odd, 2), b.test("gt", count, loop.jam))
        left = b.select(borrows, b.add(left, loop.jam), left)
        bounds = n.Assign(whole, short_of_end(left)), n.Assign(fours, short_of_end(b.op("mod", left, 4)))
        return *bounds, jammed, interleaved(part(whole, fours), 4), part(fours, loop.stop)

    return nest.each_loop(change)


def interleaved(loop: n.For, count: int) -> n.For:
    """For a loop whose length is a multiple of `count`."""
    changing, step = varying(loop) - {loop.var}, int(loop.step.value) if isinstance(loop.step, n.Const) else 1
    copies: list[dict[Variable, Any]] = [
        {var: replace(var) for var in changing} | {loop.var: b.add(loop.var, at * step)} for at in range(count)
    ]
    body = _interleaved(loop.body, {loop.var, *changing}, copies)
    return replace(loop, step=b.lift(step * count), body=body, jam=1)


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
