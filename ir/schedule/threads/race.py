"""Leave the choice between ways to run a loop to the clock, where no model can know whether one pays.

Legal because each way gives the same bits, and a loop that does not leave early may be cut anywhere.
Under `fastmath` the ways may differ, so there the model's choice stands.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import trip_count, work
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.prefetch import worth_prefetching
from hybrid.ir.schedule.threads.tasks import TASK_CYCLES
from hybrid.ir.traverse import find, renamed
from hybrid.ir.types import BOOL, FLOAT, INT

Attempt = Callable[[n.For, n.Var], n.Block]  # runs a stretch on threads and sets the flag, or declines

_FAIR_CYCLES = 3e6  # of a stretch on trial, in which threads reach their stride


def tried(nest: Nest, loop: n.For, attempt: Attempt) -> n.Block:
    """Without a race: the attempt, or else the loop."""
    shared = b.temporary("shared", BOOL)
    return (
        n.Assign(shared, b.FALSE),
        *attempt(loop, shared),
        n.If(b.negate(shared), _copy(nest, loop), serves="short", span=loop.span),
    )


def raced(nest: Nest, loop: n.For, attempt: Attempt | None, overhead: n.Expr | None = None) -> n.Block:
    """Between the attempt, which spends `overhead` cycles on any stretch, and the loop's serial forms."""
    if nest.options.fastmath or not nest.options.auto or not nest.target.races or loop.request == "parallel":
        return tried(nest, loop, attempt) if attempt else (loop,)
    begin, first, last, way, count, remaining = map(b.temporary, ("begin", "first", "last", "way", "count", "left"))
    shared, total, cycles = b.temporary("shared", BOOL), b.temporary("work", FLOAT), b.temporary("cycles", FLOAT)
    stretch = replace(loop, start=first, stop=last)
    # The first is for short loops, and where the attempt declines.
    plain = replace(stretch, recast="" if loop.recast in ("split", "trial") else loop.recast, prefetch="never")
    forms = [plain]
    if plain.recast != loop.recast:
        forms.insert(loop.recast == "trial", replace(plain, recast="split"))
    ways: n.Expr = b.lift(len(forms))
    if outgrows_cache := worth_prefetching(nest, loop):
        forms.append(replace(plain, prefetch="always"))
        ways = b.add(ways, b.cast(outgrows_cache, INT))
    run, serial_ways = _copy(nest, forms[0]), ways
    for number, form in enumerate(forms[1:], 1):
        is_due = b.all_of(b.test("eq", way, number), b.test("lt", number, serial_ways))
        run = (n.If(is_due, _copy(nest, form), run, serves="long", span=loop.span),)
    if attempt:
        ways = b.add(ways, b.cast(b.test("gt", n.ThreadCount(), 1), INT))
        tries = n.If(b.test("eq", way, serial_ways), attempt(stretch, shared), serves="long")
        run = n.Assign(shared, b.FALSE), tries, n.If(b.negate(shared), run, span=loop.span)
    least: n.Expr = b.constant(0 if nest.target.eager else _FAIR_CYCLES, FLOAT)
    if overhead and not nest.target.eager:
        least = b.op("max", least, b.op("mul", overhead, b.constant(8, FLOAT)))
    is_long = b.TRUE if nest.target.eager else b.test("ge", total, b.constant(2 * TASK_CYCLES, FLOAT))
    each = b.op("div", total, b.cast(b.op("max", _remaining(loop), 1), FLOAT))
    body = (
        n.Assign(remaining, _remaining(replace(loop, start=begin))),
        n.Assign(way, b.ZERO),
        n.Assign(count, remaining),
        n.If(is_long, (n.Assign(cycles, each), n.Pick(way, count, ways, remaining, cycles, least))),
        n.If(b.test("le", remaining, 0), (n.Break(),)),
        n.Assign(first, begin),
        n.Assign(last, b.add(first, b.mul(count, loop.step))),
        *run,
        n.Assign(begin, last),
    )
    nest.did("race", loop, "times the ways to run it as it goes, and keeps the quickest", FREE)
    return n.Assign(total, work((loop,))), n.Assign(begin, loop.start), n.While(b.TRUE, body, span=loop.span)


def _remaining(loop: n.For) -> n.Expr:
    """A loop that goes up by one may have any bounds, so that their difference wraps."""
    if loop.step != b.ONE:
        return trip_count(loop)
    gap = b.sub(loop.stop, loop.start)
    return b.select(b.test("lt", loop.start, loop.stop), b.select(b.test("gt", gap, 0), gap, INT.limits[1]), 0)


def _copy(nest: Nest, loop: n.For) -> n.Block:
    return renamed((replace(loop, body=nest.copy(loop.body)),), [inner.var for inner in find(loop, n.For)])
