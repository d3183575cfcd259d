"""Run a nest on one block of an inner loop at a time, so that what it reuses is still in the cache.

Legal for a loop by which the nest could be divided among threads: blocks are such parts, run in turn.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.effects import written_elements
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import contains, find, rewrite_statements, variables

_TRANSPOSED_BLOCK = 32  # rows of which a transposition keeps one line each in the first-level cache


@record
class Tiling:
    around: n.Var  # the loop that reuses; the loop over blocks goes just outside it
    blocked: n.Var
    size: n.Expr


def choose_tiling(nest: Nest, separable: list[n.For]) -> Tiling | None:
    """The plan already relies on those loops' being separable."""
    for position, outer in enumerate(separable):
        if any(loop.var is outer.var and loop is not outer for loop in find(nest.body, n.For)):
            continue
        for inner in separable[position + 1 :] if outer.lanes == 1 else ():
            loops = [loop for loop in find(outer.body, n.For) if loop.var is inner.var]
            confined = loops and len(written_elements(loops)) == len(written_elements(outer.body))
            if confined and inner.step == b.ONE and (size := cached_part(nest, outer, inner)):
                text = "runs in blocks that stay in the cache while the loop around it goes by"
                nest.did("tile", inner, text, FREE)
                return Tiling(outer.var, inner.var, size)
    return None


def cached_part(nest: Nest, outer: n.For, inner: n.For) -> n.Expr | None:
    """How many iterations of `inner` to take at a time, if `outer` reuses what they read."""
    size = _block_size(nest, outer, inner)
    return b.lift(2 * inner.lanes * inner.jam) if size and nest.target.eager else size


def _block_size(nest: Nest, outer: n.For, inner: n.For) -> n.Expr | None:
    elements = [element for element in find(inner.body, n.Load) if inner.var in variables(element.indices)]
    if not contains(inner.body, n.For):
        crosses = any(
            inner.var in variables(e.indices[:-1]) and outer.var in variables(e.indices[-1]) for e in elements
        )
        return b.lift(max(_TRANSPOSED_BLOCK, inner.lanes)) if crosses else None
    within = {loop.var for loop in find(inner.body, n.For)}
    for element in elements if outer.jam > 1 else ():
        swept = [
            not within.isdisjoint(variables(index)) and inner.var not in variables(index) for index in element.indices
        ]
        if outer.var not in variables(element.indices) and any(swept) and element.array not in nest.symbols.local:
            extents = [extent for extent, counts in zip(nest.shape(element.array), swept, strict=True) if counts]
            each = b.op("max", b.mul(b.product(extents), element.type.size), 1)
            granule = inner.lanes * inner.jam
            return b.mul(b.op("max", b.op("floordiv", nest.target.cache_bytes // 2 // granule, each), 1), granule)
    return None


def tiled(block: n.Block, tiling: Tiling) -> n.Block:
    def wrap(stmt: n.Stmt) -> n.Stmt | n.Block:
        if not isinstance(stmt, n.For) or stmt.var is not tiling.around:
            return stmt
        inner = next((loop for loop in find(stmt.body, n.For) if loop.var is tiling.blocked), None)
        if inner is None:
            return stmt
        size, begin, end = b.temporary("size"), b.temporary("block"), b.temporary("end")

        def narrow(loop: n.Stmt) -> n.Stmt:
            return replace(loop, start=begin, stop=end) if isinstance(loop, n.For) and loop.var is inner.var else loop

        body = n.Assign(end, b.op("min", b.add(begin, size), inner.stop)), *rewrite_statements((stmt,), narrow)
        # At least one block, since the rest of the nest may hold checks.
        blocks = b.loop(begin, inner.start, b.op("max", inner.stop, b.add(inner.start, 1)), *body, step=size)
        return n.Assign(size, tiling.size), blocks

    return rewrite_statements(block, wrap)
