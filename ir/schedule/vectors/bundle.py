"""Give a register tile several iterations of a scatter at once, so that they share the vectors that it loads.

A block of iterations first only queues the numbers that its tiles need. Legal when that part writes nothing and reads
nothing that tiles write, and the tile updates one element in each lane. Entries whose elements differ may then be
interleaved, and the lanes taken a part at a time: each element keeps the order of its updates. A block in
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
from hybrid.ir.analysis.variables import Variable, influenced
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.schedule.costs import sole_tile
from hybrid.ir.schedule.legality import irregularity
from hybrid.ir.schedule.loops.tile import Tiling, cached_part, tiled
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.prefetch import row_hints
from hybrid.ir.schedule.threads.tasks import block_end
from hybrid.ir.schedule.vectors.jam import interleaved, loaded_vectors, tile_shape
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import (
    bound_in,
    cold,
    contains,
    find,
    operands,
    renamed,
    rewrite_statements,
    statements,
    substitute,
    swap,
    variables,
)
from hybrid.ir.types import BOOL

_GROUPS = 64  # in a block, whose last few entries run alone
_MAX_QUEUES = 6


def bundle_tiles(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.Stmt | n.Block | None:
        if loop.cold or loop.lanes * loop.jam > 1 or loop.recast:
            return loop
        tile = sole_tile(loop.body)
        bundle = _Bundle(nest, loop, tile) if tile and _can_queue(nest, loop, tile) else None
        return bundle.written_out() if bundle and bundle.jam > 1 else None

    return nest.each_loop(change)


def _set_ahead(loop: n.For, tile: n.For) -> set[Variable]:
    return {loop.var, *bound_in(swap(loop.body, tile, ()))}


def _can_queue(nest: Nest, loop: n.For, tile: n.For) -> bool:
    ahead, written = swap(loop.body, tile, ()), written_arrays(tile.body)
    if loop.threaded or loop.step != b.ONE or tile.step != b.ONE or irregularity(loop) or nest.escaping(loop.body):
        return False
    if may(ahead, Effect.WRITE) or any(load.array in written for load in find(ahead, n.Load)):
        return False
    if having(loop.body, Effect.STALL | Effect.ALLOCATE | Effect.REBIND | Effect.CONTINUE):
        return False
    own = _set_ahead(loop, tile)
    if not own.isdisjoint(bound_in((tile,))) or not 0 < len(own.intersection(variables(tile))) <= _MAX_QUEUES:
        return False
    changing = influenced((tile,), own)
    controls = [stmt for stmt in statements((tile,)) if isinstance(stmt, n.For | n.If)]
    if any(differs(operands(stmt), changing) for stmt in controls) or any(each.jam > 1 for each in find(tile, n.For)):
        return False
    loads = loaded_vectors(tile)
    return not contains(tile.body, n.Break) and bool(_keys(tile, own) and loads) and not differs(loads, changing)


def _keys(tile: n.For, own: set[Variable]) -> list[n.Expr]:
    """The indices that tell apart the elements of two iterations, if one other index is the lane."""
    written, inside = written_arrays(tile.body), bound_in((tile,)).keys()
    if len(touched := {load for load in find(tile, n.Load) if load.array in written}) != 1:
        return []
    (element,) = touched
    across = [index for index in element.indices if not inside.isdisjoint(variables(index))]
    if across != [tile.var] or find(element.indices, n.Load):
        return []
    return [index for index in element.indices if differs(index, own)]


class _Bundle:
    def __init__(self, nest: Nest, loop: n.For, tile: n.For) -> None:
        self.nest, self.loop, self.tile = nest, loop, tile
        lanes = register_lanes(tile, nest.target)
        registers, self.jam = tile_shape(nest, tile, max(tile.lanes // lanes, 1))
        self.lanes, self.own = lanes * registers, _set_ahead(loop, tile)
        self.queues = {var: b.scratch(var.name, var.type) for var in find(tile, n.Var) if var in self.own}
        self.count, self.hints = b.temporary("count"), row_hints(nest, loop, tile)

    def written_out(self) -> n.Block:
        nest, loop, count, jam = self.nest, self.loop, self.count, self.jam
        nest.did("bundle", loop, f"{jam} iterations at a time, interleaved, where they update different elements", FREE)
        size = jam * (2 if nest.target.eager else _GROUPS)
        begin, whole, clash = b.temporary("block"), b.temporary("whole"), b.temporary("clash", BOOL)
        put = (b.store(b.load(queue, count), var) for var, queue in self.queues.items())
        queue = n.If(b.test("lt", count, jam), self.hints), *put, n.Assign(count, b.add(count, 1))
        fill = replace(
            loop, start=begin, stop=block_end(begin, size, loop.stop), body=swap(loop.body, self.tile, queue)
        )
        body = (
            n.Assign(count, b.ZERO),
            *cold((fill,)),
            n.Assign(whole, b.sub(count, b.op("mod", count, jam))),
            n.Assign(clash, b.FALSE),
            *cold((self.compared(whole, clash),)),
            n.Assign(whole, b.select(clash, 0, whole)),
            *self.together(whole),
            self.entries(whole, count, (*nest.tally("not bundled"), self.tile)),
        )
        made = (n.Allocate(queue, (b.lift(size),), zeroed=False, limit=n.SURE_BYTES) for queue in self.queues.values())
        return *made, b.loop(begin, loop.start, loop.stop, *body, step=size, span=loop.span)

    def queued(self, at: n.Expr) -> dict[n.Var, n.Expr]:
        return {var: b.cast(b.load(queue, at), var.type) for var, queue in self.queues.items()}

    def entries(self, start: n.Expr, stop: n.Expr, body: n.Block, at: n.Var | None = None) -> n.For:
        at = at or replace(self.loop.var)
        body = *(n.Assign(var, value) for var, value in self.queued(at).items()), *body
        return b.loop(at, start, stop, *renamed(body, bound_in(body)), span=self.loop.span)

    def compared(self, whole: n.Var, clash: n.Var) -> n.For:
        """Raises `clash` if two entries of one group have the same element."""
        group, keys = b.temporary("group"), _keys(self.tile, self.own)
        members = [[b.temporary("key", key.type) for key in keys] for _ in range(self.jam)]
        loads = [
            n.Assign(var, substitute(key, self.queued(b.add(group, offset))))
            for offset, member in enumerate(members)
            for var, key in zip(member, keys, strict=True)
        ]
        alike = (b.all_of(*map(partial(b.test, "eq"), *pair)) for pair in combinations(members, 2))
        return b.loop(group, 0, whole, *loads, n.Assign(clash, b.any_of(clash, *alike)), step=self.jam)

    def together(self, whole: n.Var) -> n.Block:
        """Each group asks for the rows of the next: at once for those that it reads, piece by piece for the others."""
        nest, jam, at = self.nest, self.jam, replace(self.loop.var)
        each = self.entries(b.ZERO, whole, (*nest.tally("bundle"), *self.looking_ahead(at)), at)
        tile, written = find(each.body, n.For)[0], written_arrays(self.tile.body)

        def if_read(stmt: n.Stmt) -> n.Stmt | n.Block:
            return () if isinstance(stmt, n.Prefetch) and stmt.array in written else stmt

        hints = live_part(rewrite_statements(self.hints, if_read))
        following = self.entries(b.add(at, jam), b.op("min", b.add(at, 2 * jam), self.count), hints)
        groups = interleaved(each, jam)
        groups = replace(groups, body=(*cold((following,)), *groups.body), prefetch="never")
        size = cached_part(nest, replace(each, jam=jam), tile)
        return tiled((groups,), Tiling(at, tile.var, size)) if size else (groups,)

    def looking_ahead(self, at: n.Var) -> n.Block:
        """The narrowed tile, which also asks for the same lanes of a later entry. A burst of hints would be dropped."""
        tile, element = self.tile, written_elements(self.tile.body)[0]
        values = self.queued(b.op("min", b.add(at, self.jam), b.sub(self.count, 1)))
        later: dict[n.Var, n.Expr] = {var: replace(var) for var in values}
        hints = (
            n.Prefetch(element.array, substitute(element.indices, later | {tile.var: b.add(tile.var, lane)}))
            for lane in range(0, self.lanes, LINE_BYTES // element.type.size)
        )
        named = substitute(tuple(n.Assign(var, value) for var, value in values.items()), later)
        return *named, replace(tile, lanes=self.lanes, body=(*hints, *tile.body))
