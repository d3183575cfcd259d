"""Run in lanes a loop whose iterations share only exact reductions: each lane has its own, and they are merged after.

A lane notes when its winner of a selection was met, so that ties go as they do in order.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, trip_count
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.lanes import register_lanes
from hybrid.ir.analysis.reductions import Selection, identity
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.schedule.legality import Accumulators, may_stall, out_of_step, reductions, shared_updates
from hybrid.ir.schedule.loops.fission import in_lanes
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, cold, contains, find, map_blocks, renamed, substitute
from hybrid.ir.types import INT, ScalarType

_REGISTERS = 2  # each waits on its last comparison, but more would leave a longer scalar tail
_INT32 = ScalarType("int32")


def reducible(nest: Nest, loop: n.For) -> Guard | None:
    if out_of_step(nest, loop) or may_stall(nest, loop) or may(loop.body, Effect.ALLOCATE):
        return None
    if not (found := reductions(nest, loop, set())):
        return None
    apart = nest.oracle(loop).carried_by(loop.var)
    return found.needs | apart if isinstance(apart, Guard) else None


def is_left_to_llvm(nest: Nest, loop: n.For) -> bool:
    """Of a loop that is `reducible`. LLVM does well with plain sums."""
    found = shared_updates(nest, loop, set())
    if not found or found.selections or nest.target.eager or contains(loop.body, n.Check, n.For, n.While):
        return False
    return not any(INTRINSICS[op.name].transcendental for op in find(loop.body, n.Op))


def reduced(nest: Nest, loop: n.For) -> n.Block | None:
    """For all or part of a loop that was found `reducible`."""
    if not (found := shared_updates(nest, loop, set())):
        return None
    lanes = 4 if nest.target.eager else register_lanes(loop, nest.target) * _REGISTERS
    names = ", ".join(sorted(f"`{variable.name}`" for variable in nest.escaping(loop.body) if not variable.temporary))
    nest.did("vectorize_reduction", loop, f"vectorised, {lanes} wide: each lane has its own {names or 'result'}", FREE)
    own = [variable for variable in bound_in(loop.body) if variable not in nest.escaping(loop.body)]
    return spread(replace(loop, body=(*nest.tally("vectorize_reduction"), *loop.body)), found, lanes, own)


def spread(loop: n.For, found: Accumulators, lanes: int, own: list[Variable]) -> n.Block:
    """The variables `own` belong to one iteration. What does not fill the lanes runs last, in order."""
    step, lane, steps = map(b.temporary, ("step", "lane", "steps"))
    timed: list[tuple[Selection, n.Var]] = []

    def noting(block: n.Block) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if selection := found.selections.get(id(stmt)):
                # As wide as the values, so that one mask serves both.
                when = b.temporary("when", INT if selection.best.type.size == 8 else _INT32)
                timed.append((selection, when))
                result += selection.written_out(n.Assign(when, b.cast(step, when.type)))
            else:
                result.append(map_blocks(stmt, noting))
        return tuple(result)

    at = b.add(loop.start, b.mul(b.add(b.mul(step, lanes), lane), loop.step))
    body = n.Assign(loop.var, at), *noting(loop.body)
    firsts: dict[n.Var, n.Expr] = {
        var: identity(merge, var.type) for var, merge in found.merges.items() if isinstance(var, n.Var)
    }
    for selection, when in timed:
        firsts |= {var: var for var in selection.variables} | {when: b.constant(-1, when.type)}
    copies = {var: replace(var) for var in firsts}
    lasts: dict[n.Var, n.Expr] = {**copies}
    lasts |= {when: b.add(b.mul(b.cast(copies[when], INT), lanes), lane) for _, when in timed}
    parts = {var: b.scratch(f"{var.name}_lanes", last.type) for var, last in lasts.items()}
    each_lane = (
        *(n.Assign(copies[var], first) for var, first in firsts.items()),
        b.loop(step, 0, steps, *renamed(substitute(body, copies), [loop.var, *own]), span=loop.span),
        *(b.store(b.load(parts[var], lane), last) for var, last in lasts.items()),
    )
    whole = (
        *(n.Allocate(array, (b.lift(lanes),), zeroed=False, limit=n.SURE_BYTES) for array in parts.values()),
        in_lanes(b.loop(lane, 0, lanes, *each_lane, span=loop.span), lanes),
        *(_halved(parts, found, timed, lanes >> level) for level in range(1, lanes.bit_length())),
        *(
            n.Assign(var, b.op(merge, var, result) if (merge := found.merges.get(var)) else result)
            for var in firsts
            if all(var is not when for _, when in timed)
            for result in [b.cast(b.load(parts[var], 0), var.type)]
        ),
    )
    if (trips := constant_trips(loop)) and trips % lanes == 0 and trips < _INT32.limits[1]:
        return n.Assign(steps, b.lift(trips // lanes)), *whole
    count = b.op("min", b.op("floordiv", b.op("max", trip_count(loop), 0), lanes), _INT32.limits[1])
    rest = replace(loop, start=b.add(loop.start, b.mul(b.mul(steps, lanes), loop.step)), recast="")
    return n.Assign(steps, count), n.If(b.test("gt", steps, 0), whole), *cold((rest,))


def _halved(parts: dict[n.Var, n.Array], found: Accumulators, timed: list[tuple[Selection, n.Var]], half: int) -> n.For:
    """Merges the lanes from `half` on into those before."""
    lane = b.temporary("lane")
    low = {var: b.load(array, lane) for var, array in parts.items()}
    high = {var: b.load(array, b.add(lane, half)) for var, array in parts.items()}
    body: list[n.Stmt] = [
        b.store(low[var], b.op(found.merges[var], low[var], high[var])) for var in parts if var in found.merges
    ]
    for selection, when in timed:
        wins, first, second = b.temporary("wins", selection.test.type), low[selection.best], high[selection.best]
        keeps = b.cast(b.negate(selection.prefers(first, second)), wins.type)
        body.append(
            n.Assign(wins, b.select(b.test("lt", low[when], high[when]), selection.prefers(second, first), keeps))
        )
        body += [b.store(low[var], b.select(wins, high[var], low[var])) for var in (*selection.variables, when)]
    return replace(b.loop(lane, 0, half, *body), lanes=half, cold=True)
