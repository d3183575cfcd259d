"""Reshape a window that slides with the loop around it, so that one of the two can run in lanes."""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.cost import trip_count
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.fold import fold
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import both, countable
from hybrid.ir.schedule.loops.order import nested, perfect_nest
from hybrid.ir.schedule.nest import Nest, not_empty
from hybrid.ir.traverse import (
    bound_in,
    cold,
    find,
    map_blocks,
    renamed,
    rewrite,
    rewrite_statements,
    same_or_new,
    substitute,
    variables,
)

_MAX_SHIFT = 16
_WINDOWS = 4  # lengths of a window that the outer loop must have, since the edges stay scalar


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


def gather_windows(nest: Nest) -> Nest:
    """Turns `out[s * t + r] += ...` round, so that each element collects its own updates, in their order.

    As written, each window overlaps the last, and a vector along `r` must wait for that one's stores.
    Legal when the body surely stores to one element, touches no other of that array, and has no other effect.
    """

    def change(root: n.For) -> n.Block | None:
        *around, outer, inner = chain if len(chain := perfect_nest(root)) > 1 else (root, root)
        if outer is inner or not (window := _window(nest, around, outer, inner)):
            return None
        if isinstance(needs := both(countable(nest, outer), countable(nest, inner)), Obstacle):
            return None
        nest.did("gather_window", outer, "each element collects its updates, where the windows are short", needs)
        is_long = b.test("gt", trip_count(outer), b.mul(trip_count(inner), _WINDOWS))
        gathers = b.all_of(is_long, *map(not_empty, chain))
        return (n.If(gathers, (*nest.tally("gather_window"), *window.gathered(nest)), (root,), span=root.span),)

    return nest.each_loop(change)


@record
class _Window:
    around: list[n.For]  # over which the element stays the same
    outer: n.For
    inner: n.For
    element: n.Load
    shift: int

    def gathered(self, nest: Nest) -> n.Block:
        """Element `place` of a `phase` gets the updates with `t = place - back` and `r = phase + shift * back`."""
        outer, inner, phase = self.outer, self.inner, b.temporary("phase")
        offset = b.add(inner.start, phase) if self.shift > 1 else inner.start
        reach = rewrite(b.sub(b.ceil_div(b.sub(inner.stop, offset), self.shift), 1), fold)

        def sweep(start: n.Expr, stop: n.Expr, is_edge: bool) -> n.Block:
            place, back, held = b.temporary("place"), replace(inner.var), b.temporary("sum", self.element.type)
            values = {outer.var: b.sub(place, back), inner.var: b.add(offset, b.mul(back, self.shift))}
            kept = rewrite_statements(
                nest.copy(inner.body), lambda s: n.Assign(held, s.value, span=s.span) if isinstance(s, n.Store) else s
            )
            body = substitute(substitute(kept, {self.element: held}), values)
            first = b.op("min", reach, b.sub(place, outer.start)) if is_edge else reach
            last = b.op("max", b.sub(place, outer.stop), -1) if is_edge else b.lift(-1)
            loop = b.loop(back, first, last, *body, step=-1, span=inner.span)
            element = substitute(self.element, {outer.var: place, inner.var: offset})
            updates = renamed((nested([*self.around, loop], body),), [each.var for each in self.around])
            whole = b.loop(
                place, start, stop, n.Assign(held, element), *updates, b.store(element, held), span=outer.span
            )
            return cold((whole,)) if is_edge else (replace(whole, request="vectorize"),)

        full = b.add(outer.start, reach)
        body = (
            *sweep(outer.start, full, is_edge=True),
            *sweep(full, outer.stop, is_edge=False),
            *sweep(outer.stop, b.add(outer.stop, reach), is_edge=True),
        )
        phases = b.op("min", trip_count(inner), self.shift)
        return (b.loop(phase, 0, phases, *body, span=outer.span),) if self.shift > 1 else body


def _window(nest: Nest, around: list[n.For], outer: n.For, inner: n.For) -> _Window | None:
    if any(loop.request or loop.cold for loop in (*around, outer, inner)) or not outer.step == inner.step == b.ONE:
        return None
    stores = [stmt for stmt in inner.body if isinstance(stmt, n.Store)]
    if len(stores) != 1 or not all(isinstance(stmt, n.Assign | n.Store) for stmt in inner.body):
        return None
    element, own = stores[0].target, {*bound_in(inner.body), *(loop.var for loop in around)}
    if nest.escaping(inner.body) or not element.indices or not own.isdisjoint(variables(element)):
        return None
    if any(other.array is element.array and other != element for other in find(inner.body, n.Load)):
        return None
    last = nest.symbols.modular(element.indices[-1])
    if last is None or not {outer.var, inner.var}.isdisjoint(variables(element.indices[:-1])):
        return None
    along, across = (nest.symbols.split(last, loop.var) for loop in (inner, outer))
    if not along or not across or along[0] != 1 or not 0 < across[0] <= _MAX_SHIFT:
        return None
    overlaps = isinstance(nest.oracle(outer).carried_by(outer.var), Obstacle)
    return _Window(around, outer, inner, element, across[0]) if overlaps else None
