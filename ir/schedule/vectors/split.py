"""Run a loop a few iterations at a time: compute them in lanes, then commit them in order. `fission` says when.

Where the commit hangs on chance, the lanes set a bit each, and only the set bits are visited. That leaves no branch
to mispredict, which is most of what a filter or a compaction costs.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, estimate, latency
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.costs import iteration_cost, plain_cost, vector_cost
from hybrid.ir.schedule.legality import Accumulators, lockstep
from hybrid.ir.schedule.loops.fission import Parts, in_lanes, parts_of
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.prefetch import streamed
from hybrid.ir.schedule.vectors.pack import packable
from hybrid.ir.schedule.vectors.reduce import reduced, spread
from hybrid.ir.traverse import cold, contains, map_blocks, renamed, same_or_new
from hybrid.ir.types import INT, ScalarType

_BLOCK = 8  # short, so that the processor overlaps one block's commits with the next one's computing
_BITS = 64
_LIGHT = 16  # cycles, up to which computing is cheap enough for a long tail to be left scalar
_FETCH = 0.4  # cycles to take over a value
_VISIT = 1.5  # to set a bit and find it again
_UNSIGNED = ScalarType("uint64")


def _filter(parts: Parts) -> tuple[n.Var, Parts] | None:
    return None if may(parts.compute, Effect.ALLOCATE) or contains(parts.compute, n.For, n.While) else parts.filtered()


def split_cost(nest: Nest, loop: n.For, known: dict[int, float]) -> tuple[float, Guard] | None:
    """Of one iteration, if the loop can be split to some purpose."""
    trips = constant_trips(loop)
    if (trips is not None and trips < _BLOCK) or not (parts := parts_of(nest, loop)):
        return None
    packed = packable(nest, loop)
    filtered, lanes = _filter(parts), parts.lanes(nest, known, packed)
    if lanes == 1 and not filtered:
        return None
    parts = filtered[1] if filtered else parts
    computing = (
        vector_cost(nest, parts.computing, packed) if lanes > 1 else iteration_cost(nest, parts.computing, known)
    )
    committing = plain_cost(nest, parts.commit, known) + _FETCH * len(parts.handed) + _VISIT * bool(filtered)
    return max(computing + committing, latency(replace(loop, body=parts.commit))), parts.needs


def drop_idle_splits(nest: Nest) -> Nest:
    """A piece of a marked loop may have lost the branch that was its reason."""

    def change(loop: n.For) -> n.For | None:
        if loop.recast not in ("split", "trial") or split_cost(nest, loop, {}):
            return None
        if isinstance(verdict := lockstep(nest, loop), Obstacle):
            nest.report.refused("vectorize", loop, verdict)
        return replace(loop, recast="")

    return nest.each_loop(change)


def recast_loops(nest: Nest) -> Nest:
    """Carries out the marks, now that threads have their parts of the loops."""

    def visit(block: n.Block) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            new = None
            if isinstance(stmt, n.For) and stmt.recast:
                reshape = {"reduce": reduced, "split": _split}.get(stmt.recast)
                new = (reshape and reshape(nest, stmt)) or (replace(stmt, recast=""),)
            result += new or (map_blocks(stmt, visit),)
        return same_or_new(block, result)

    while (body := visit(nest.body)) is not nest.body:
        nest = nest.becomes(body)
    return nest


def _split(nest: Nest, loop: n.For) -> n.Block | None:
    if not (parts := parts_of(nest, loop)):
        return None
    lanes, filtered = parts.lanes(nest, {}), _filter(parts)
    is_inner = any(
        isinstance(outer, n.For) and not outer.threaded and not outer.var.temporary for outer in nest.path(loop)
    )
    begin, end, at = map(b.temporary, ("block", "whole", "at"))
    index = n.Assign(loop.var, b.add(begin, at))
    if filtered:
        flag, parts = filtered
        size = _BITS if estimate(parts.compute) <= _LIGHT or contains(parts.commit, n.For) else _BITS // 2
        size, lanes = (8, min(lanes, 4)) if nest.target.eager else (size, min(lanes, size))
        scratch, bits = parts.scratch(), b.temporary("bits")
        note = n.Assign(bits, b.op("or", bits, b.op("shl", b.cast(flag, INT), b.op("and", at, _BITS - 1))))
        computing = b.loop(at, 0, size, *_own(parts, index, *parts.computed(scratch, at, note)), span=loop.span)
        found = Accumulators({bits: "or"}, {}, FREE)
        lowest = b.op("popcount", b.cast(b.op("and", b.sub(bits, 1), b.op("invert", bits)), _UNSIGNED))
        visit = (
            n.Assign(at, b.cast(lowest, INT)),
            n.Assign(bits, b.op("and", bits, b.sub(bits, 1))),
            *_own(parts, index, *parts.committed(scratch, at)),
        )
        body: n.Block = (
            n.Assign(bits, b.ZERO),
            *(spread(computing, found, lanes, []) if lanes > 1 else cold((computing,))),
            n.While(b.test("ne", bits, 0), renamed(visit, [at]), span=loop.span),
        )
        name, text = "filter", "finds the iterations that pass its test without branching, then runs those in order"
    elif lanes > 1:
        size = lanes = _BLOCK if is_inner else max(lanes, _BLOCK)  # an inner loop may be short, and all tail
        scratch = parts.scratch()
        computing = b.loop(at, 0, size, *_own(parts, index, *parts.computed(scratch, at)), span=loop.span)
        committing = b.loop(at, 0, size, *_own(parts, index, *parts.committed(scratch, at)), span=loop.span)
        body = in_lanes(computing, lanes), replace(committing, cold=not contains(parts.commit, n.For))
        name, text = "vectorize_part", f"vectorised, {lanes} wide, but for its updates, which follow in order"
    else:
        return None
    nest.did(name, loop, text, parts.needs)
    made = [n.Allocate(array, (b.lift(size),), zeroed=False, limit=n.SURE_BYTES) for array in scratch.values()]
    # The difference may wrap, but its last bits are right.
    odd = b.op("and", b.sub(loop.stop, loop.start), size - 1)
    rest = replace(loop, start=end, recast="", cold=True)
    return (
        *made,
        n.Assign(end, b.select(b.test("lt", loop.start, loop.stop), b.sub(loop.stop, odd), loop.start)),
        b.loop(
            begin,
            loop.start,
            end,
            *nest.tally(name),
            *streamed(nest, loop, begin, size),
            *body,
            step=size,
            span=loop.span,
        ),
        rest,
    )


def _own(parts: Parts, *body: n.Stmt) -> n.Block:
    return renamed(body, [parts.loop.var, *parts.own])
