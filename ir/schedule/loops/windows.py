"""Reshape a window that slides with the loop around it, so that one of the two can run in lanes."""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.cost import trip_count
from hybrid.ir.analysis.effects import Effect, is_steady, may, written_elements
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import both, countable, irregularity, may_stall
from hybrid.ir.schedule.nest import Nest, cold, not_empty, sole_loop
from hybrid.ir.traverse import contains, find, map_blocks, renamed, same_or_new, substitute, variables

_MAX_SHIFT = 16


def rebase_windows(nest: Nest) -> Nest:
    """A loop that reads `range(i - w, i)` counts from 0 instead, so that all lanes of `i` agree on its bounds."""

    def visit(block: n.Block) -> n.Block:
        return same_or_new(block, [_rebased(nest, stmt, map_blocks(stmt, visit)) for stmt in block])

    return nest.becomes(visit(nest.body))


def _rebased(nest: Nest, old: n.Stmt, loop: n.Stmt) -> n.Stmt:
    symbols = nest.symbols
    if not isinstance(loop, n.For) or loop.step != b.ONE or loop.request or may(loop.body, Effect.WRITE):
        return loop
    start, stop = map(symbols.modular, (loop.start, loop.stop))
    if start is None or stop is None or symbols.is_invariant(loop.start):
        return loop
    length = symbols.expression(ps.minus(stop, start))
    if not symbols.is_invariant(length) or isinstance(needs := countable(nest, loop), Obstacle):
        return loop
    nest.did("rebase_window", old, "counts from the start of its window", needs)
    var = replace(loop.var)
    return replace(
        loop, var=var, start=b.ZERO, stop=length, body=substitute(loop.body, {loop.var: b.add(loop.start, var)})
    )


def turn_windows(nest: Nest) -> Nest:
    """In `out[s * t + r] += ...`, each window overlaps the last, so a vector along `r` must wait for that one's stores.

    So `r` goes outside, `s` at a time and last first. That is legal when, of two iterations that meet, the later
    has the smaller `r` or the same.
    """

    def change(outer: n.For) -> n.Block | None:
        inner = sole_loop(outer.body)
        if not inner or contains(inner.body, n.For, n.While) or not (shift := _shift(nest, outer, inner)):
            return None
        if not isinstance(needs := _turnable(nest, outer, inner), Guard):
            return None
        nest.did("turn_window", outer, "runs inside the loop over its window, if that is the shorter", needs)
        is_longer = b.test("gt", trip_count(outer), trip_count(inner))
        return (n.If(is_longer, _turned(nest, outer, inner, shift), (outer,), span=outer.span),)

    return nest.each_loop(change)


def _shift(nest: Nest, outer: n.For, inner: n.For) -> int | None:
    """How many elements the stores move with the outer loop, if they move by one with the inner."""
    shifts = set()
    for element in written_elements(inner.body):
        last = nest.symbols.modular(element.indices[-1]) if element.indices else None
        if last is None or not {outer.var, inner.var}.isdisjoint(variables(element.indices[:-1])):
            return None
        along, across = (nest.symbols.split(last, loop.var) for loop in (inner, outer))
        shifts.add(across[0] if along and across and along[0] == 1 else 0)
    return shift if len(shifts) == 1 and 0 < (shift := shifts.pop()) <= _MAX_SHIFT else None


def _turnable(nest: Nest, outer: n.For, inner: n.For) -> Guard | Obstacle | None:
    if any(loop.request or loop.step != b.ONE or irregularity(loop) for loop in (outer, inner)):
        return None
    if nest.escaping(outer.body) or may_stall(nest, outer) or not is_steady((inner.start, inner.stop), (outer,)):
        return None
    oracle = nest.oracle(outer)
    if isinstance(oracle.carried_by(outer.var), Guard):  # the windows do not overlap
        return None
    upright = both(*(oracle.conflict([(outer.var, order), (inner.var, "<")]) for order in "<="))
    return both(upright, both(countable(nest, outer), countable(nest, inner)))


def _turned(nest: Nest, outer: n.For, inner: n.For, shift: int) -> n.Block:
    def sweep(*body: n.Stmt) -> n.Block:
        loop = replace(outer, body=body)
        return renamed((loop,), [each.var for each in find(loop, n.For)])

    first, lane = replace(inner.var), b.temporary("lane")
    count = b.op("max", trip_count(inner), 0)
    whole = inner.stop if shift == 1 else b.sub(inner.stop, b.op("mod", count, shift))
    piece = substitute(nest.copy(inner.body), {inner.var: first if shift == 1 else b.add(first, lane)})
    if shift > 1:
        piece = (replace(b.loop(lane, 0, shift, *piece, span=inner.span), request="vectorize"),)
    rest = replace(inner, start=whole, body=nest.copy(inner.body))
    return (
        *nest.tally("turn_window"),
        *[n.If(not_empty(rest), cold(sweep(rest)))] * (shift > 1),
        b.loop(first, b.sub(whole, shift), b.sub(inner.start, 1), *sweep(*piece), step=-shift, span=inner.span),
    )
