"""Replace a loop with a few, known iterations by copies of its body. Always legal, if it does not jump."""

from __future__ import annotations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.cost import constant_trips
from hybrid.ir.analysis.effects import Effect, may, written_elements
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.variables import in_picked_row, influenced, picked_by
from hybrid.ir.schedule.nest import Nest, not_empty
from hybrid.ir.traverse import contains, find, renamed, statements, substitute, variables

_SHORT = 5  # iterations, and
_SMALL = 256  # statements after unrolling, up to which nobody has to ask
MAX_UNROLLED = 4096  # statements


def unroll_loops(nest: Nest) -> Nest:
    """Innermost first, until nothing more is to be unrolled."""

    def change(loop: n.For) -> n.Block | None:
        if any(map(wanted, find(loop.body, n.For))) or not wanted(loop):
            return None
        nest.did("unroll", loop, "unrolled", FREE)
        return unrolled(nest, loop)

    def wanted(loop: n.For) -> bool:
        trips = _trips(nest, loop)
        if trips is None or may(loop.body, Effect.BREAK):
            return False
        size = trips * len(statements(loop.body))
        if loop.request:
            return loop.request == "unroll" and size <= MAX_UNROLLED
        is_small = trips <= _SHORT and size <= _SMALL and not contains(loop.body, n.For, n.While)
        return nest.options.auto and is_small and not _belongs_to_tile(nest, loop)

    while (smaller := nest.each_loop(change)) is not nest:
        nest = smaller.tidied()
    for loop in find(nest.body, n.For):
        if loop.request == "unroll" and constant_trips(loop) is not None:
            why = "it may break" if may(loop.body, Effect.BREAK) else f"that would take over {MAX_UNROLLED} statements"
            nest.report.warn(f"`for {loop.var.name}` is not unrolled: {why}", loop.span)
        elif loop.request == "unroll":
            nest.report.refused("unroll", loop, o.VariableLength())
    return nest


def _belongs_to_tile(nest: Nest, loop: n.For) -> bool:
    """Whether it makes a register tile with two longer loops around it."""
    around = [outer for outer in nest.path(loop) if isinstance(outer, n.For)][-2:]
    if len(around) < 2 or any(_trips(nest, outer) is not None for outer in around):
        return False
    return _ends_deep_sum(nest, around, loop) or _spans_gathered_product(around[0], around[1], loop)


def _spans_gathered_product(picks: n.For, along: n.For, loop: n.For) -> bool:
    """Whether it gives the columns of a product with picked rows. They are all that such a tile has for lanes."""
    picked, stores = picked_by(picks), written_elements(loop.body)
    rows = [element for element in find(loop.body, n.Load) if in_picked_row(element, picked)]
    is_last = bool(stores) and all(element.indices[-1:] == (loop.var,) for element in stores)
    return is_last and len(along.body) == 1 and any(element.indices[-1] is along.var for element in rows)


def _ends_deep_sum(nest: Nest, around: list[n.For], loop: n.For) -> bool:
    """Whether all three feed the same sums. Their tile has no room for its copies."""
    body, stores = around[0].body, written_elements(loop.body)
    changing = influenced(body, [each.var for each in (*around, loop)])
    stay_put = stores == written_elements(body) and all(changing.isdisjoint(variables(e.indices)) for e in stores)
    return stay_put and set(nest.escaping(loop.body)) == set(nest.escaping(body))


def _trips(nest: Nest, loop: n.For) -> int | None:
    """Also of `range(i - 1, i + 2)`, which has that many unless a bound wraps and leaves it empty."""
    start, stop = map(nest.symbols.modular, (loop.start, loop.stop))
    if (trips := constant_trips(loop)) is not None or loop.step != b.ONE or start is None or stop is None:
        return trips
    gap = ps.constant_of(ps.minus(stop, start))
    return gap if gap and gap > 0 else None


def unrolled(nest: Nest, loop: n.For) -> n.Block:
    counters = [inner.var for inner in find(loop.body, n.For)]
    copies = [renamed(nest.copy(loop.body), counters) for _ in range(_trips(nest, loop) or 0)]
    block = tuple(
        stmt
        for at, copy in enumerate(copies)
        for stmt in substitute(copy, {loop.var: b.add(loop.start, b.mul(at, loop.step))})
    )
    if constant_trips(loop) is not None:
        return block
    if not (runs := nest.facts(loop).proves(not_empty(loop))):
        return (n.If(not_empty(loop), block, span=loop.span),)
    nest.rely_on(runs)
    return block
