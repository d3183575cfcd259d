"""Give a register tile several iterations of a scatter at once, so that they share the vectors that it loads.

A block of iterations first only queues the numbers that its tiles need. Legal when that part writes nothing and reads
nothing that tiles write, and the tile updates one element in each lane. Entries whose elements differ may then be
interleaved, and lanes may be taken a tile's width at a time: each element keeps the order of its updates. A block in
which neighbours share an element runs one entry at a time.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, having, may, written_arrays, written_elements
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.lanes import differs, register_lanes
from hybrid.ir.analysis.variables import influenced
from hybrid.ir.schedule.costs import carried_inside
from hybrid.ir.schedule.legality import irregularity
from hybrid.ir.schedule.loops.tile import in_strips
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.prefetch import row_hints
from hybrid.ir.schedule.threads.tasks import block_end
from hybrid.ir.schedule.vectors.jam import interleaved, shares_vectors, tile_shape
from hybrid.ir.traverse import (
    bound_in,
    cold,
    contains,
    find,
    operands,
    renamed,
    statements,
    substitute,
    swap,
    variables,
)
from hybrid.ir.types import BOOL

_GROUPS = 16  # in a block: enough to repay loading a strip of the shared operand, and its rows still fit the cache
_MAX_QUEUES = 6


def bundle_tiles(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.Stmt | n.Block | None:
        if loop.cold or loop.lanes * loop.jam > 1 or loop.recast:
            return loop
        tile = _last_tile(loop.body)
        return _bundled(nest, loop, tile) if tile and _can_queue(nest, loop, tile) else None

    return nest.each_loop(change)


def _last_tile(block: n.Block) -> n.For | None:
    match block[-1:]:
        case (n.If(_, then, ()),):
            return _last_tile(then)
        case (n.For() as loop,) if loop.lanes > 1 and carried_inside(loop):
            return loop
    return None


def _can_queue(nest: Nest, loop: n.For, tile: n.For) -> bool:
    ahead, written = swap(loop.body, tile, ()), written_arrays(tile.body)
    if loop.threaded or loop.step != b.ONE or tile.step != b.ONE or irregularity(loop) or nest.escaping(loop.body):
        return False
    if may(ahead, Effect.WRITE) or contains(ahead, n.For) or not written.isdisjoint(variables(ahead)):
        return False
    if having(loop.body, Effect.STALL | Effect.ALLOCATE | Effect.REBIND | Effect.CONTINUE):
        return False
    own = {loop.var, *bound_in(ahead)}
    if not own.isdisjoint(bound_in((tile,))) or not 0 < len(own.intersection(variables(tile))) <= _MAX_QUEUES:
        return False
    changing = influenced((tile,), own)
    controls = [stmt for stmt in statements((tile,)) if isinstance(stmt, n.For | n.If)]
    if any(differs(operands(stmt), changing) for stmt in controls) or any(each.jam > 1 for each in find(tile, n.For)):
        return False
    return not contains(tile.body, n.Break) and bool(_keys(tile, own)) and shares_vectors(tile, changing)


def _keys(tile: n.For, own: set[n.Var | n.Array]) -> list[n.Expr]:
    """The indices that tell apart the elements of two iterations, if one other index tells apart the lanes."""
    element, *others = dict.fromkeys(written_elements(tile.body))
    if others or any(load != element for load in find(tile, n.Load) if load.array is element.array):
        return []
    inside = bound_in((tile,)).keys()
    across = [index for index in element.indices if not inside.isdisjoint(variables(index))]
    if len(across) != 1 or find(element.indices, n.Load) or differs(across[0], {*own, *inside} - {tile.var}):
        return []
    return [index for index in element.indices if differs(index, own)]


def _bundled(nest: Nest, loop: n.For, tile: n.For) -> n.Block | None:
    lanes = register_lanes(tile, nest.target)
    registers, jam = tile_shape(nest, tile, max(tile.lanes // lanes, 1))
    if jam < 2:
        return None
    nest.did("bundle", loop, f"{jam} iterations at a time, interleaved, where they update different elements", FREE)
    own = {loop.var, *bound_in(swap(loop.body, tile, ()))}
    size = jam * (2 if nest.target.eager else _GROUPS)
    queues = {var: b.scratch(var.name, var.type) for var in variables(tile) if var in own and isinstance(var, n.Var)}
    begin, count, whole, clash = *map(b.temporary, ("block", "count", "whole")), b.temporary("clash", BOOL)

    def queued(var: n.Var, at: n.Expr) -> n.Expr:
        return b.cast(b.load(queues[var], at), var.type)

    def entries(start: n.Expr, stop: n.Expr, tile: n.For, label: str) -> n.For:
        at = replace(loop.var)
        body = *nest.tally(label), *(n.Assign(var, queued(var, at)) for var in queues), tile
        return replace(b.loop(at, start, stop, *renamed(body, bound_in(body)), span=loop.span), prefetch="never")

    group, keys = b.temporary("group"), _keys(tile, own)
    members = [[b.temporary("key", key.type) for key in keys] for _ in range(jam)]
    compare: list[n.Stmt] = []
    for offset, member in enumerate(members):
        values = {var: queued(var, b.add(group, offset)) for var in queues}
        compare += [n.Assign(var, substitute(key, values)) for var, key in zip(member, keys, strict=True)]
    alike = (b.all_of(*map(partial(b.test, "eq"), *pair)) for pair in combinations(members, 2))
    compare.append(n.Assign(clash, b.any_of(clash, *alike)))

    put = (*(b.store(b.load(queue, count), var) for var, queue in queues.items()), n.Assign(count, b.add(count, 1)))
    fill = replace(loop, start=begin, stop=block_end(begin, size, loop.stop), prefetch="never")
    fill = replace(fill, body=swap(loop.body, tile, (*put, *row_hints(nest, loop, tile))))
    together = interleaved(entries(b.ZERO, whole, replace(tile, lanes=lanes * registers), "bundle"), jam)
    body = (
        n.Assign(count, b.ZERO),
        *cold((fill,)),
        n.Assign(whole, b.sub(count, b.op("mod", count, jam))),
        n.Assign(clash, b.FALSE),
        *cold((b.loop(group, 0, whole, *compare, step=jam),)),
        n.Assign(whole, b.select(clash, 0, whole)),
        n.If(b.test("gt", whole, 0), in_strips(together, _last_tile(together.body))),
        entries(whole, count, tile, "not bundled"),
    )
    made = (n.Allocate(queue, (b.lift(size),), zeroed=False, limit=n.SURE_BYTES) for queue in queues.values())
    return *made, b.loop(begin, loop.start, loop.stop, *body, step=size, span=loop.span)
