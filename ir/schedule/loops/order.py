"""Put loops in the order that suits memory: the last axis innermost, with only reductions inside it.

A loop is *free* in a perfect nest if iterations in which its variable differs never conflict. It can then
stand anywhere in that nest; the other loops keep their order, and so each element keeps that of its updates.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, having, may, written_elements
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.variables import in_picked_row, influenced, picked_by
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import independence, irregularity, may_stall
from hybrid.ir.schedule.nest import Nest, sole_loop
from hybrid.ir.traverse import bound_in, contains, find, variables

_SHORT_STRIDE = 8  # elements, too few to be a row of their own
_GATHERED_ROWS = 128


def perfect_nest(root: n.For) -> list[n.For]:
    """The loops from `root` down that hold nothing but each other, with bounds that do not depend on each other."""
    chain, inside = [root], bound_in((root,))
    while (inner := sole_loop(chain[-1].body)) and _has_steady_bounds(inner, set(inside)):
        chain.append(inner)
    return chain


def _has_steady_bounds(loop: n.For, changing: set[n.Var | n.Array]) -> bool:
    return changing.isdisjoint(variables((loop.start, loop.stop, loop.step)))


def nested(loops: list[n.For], body: n.Block) -> n.For:
    return replace(loops[0], body=(nested(loops[1:], body),) if loops[1:] else body)


def is_reduction(loop: n.For, body: n.Block) -> bool:
    """Whether every iteration stores into the same elements."""
    moving = influenced(body, (loop.var,))
    return all(moving.isdisjoint(variables(element.indices)) for element in written_elements(body))


def _depth(var: n.Var, body: n.Block) -> float:
    """How far from the last axis the variable moves the stores. The rows of a flattened axis count as a fraction."""
    targets = [element.indices[::-1] for element in written_elements(body)]
    moved = [(at, index) for indices in targets for at, index in enumerate(indices) if var in variables(index)]
    return max((at + 1 - 0.5 ** _long_strides(var, index) for at, index in moved), default=99)


def _long_strides(var: n.Var, index: n.Expr) -> int:
    products = [op.args for op in find(index, n.Op) if op.name == "mul" and var in variables(op)]
    return sum(not any(isinstance(x, n.Const) and abs(x.value) <= _SHORT_STRIDE for x in args) for args in products)


def _runs_along_rows(var: n.Var, body: n.Block) -> bool:
    """Whether the variable moves the stores, and most other accesses, along the last axis only."""
    elements = [element for element in dict.fromkeys(find(body, n.Load)) if var in variables(element.indices)]
    across = [element for element in elements if var in variables(element.indices[:-1])]
    return _depth(var, body) == 0 and 2 * len(across) < len(elements)


def _streams(reduction: n.For, var: n.Var, around: list[n.Var], body: n.Block) -> bool:
    """Whether the reduction reads each row of some array just once, so that rows are best read whole."""
    return any(
        reduction.var in element.indices[:-1]
        and var in variables(element.indices[-1])
        and all(outer in variables(element.indices) for outer in around)
        for element in find(body, n.Load)
    )


def _enclosing(nest: Nest, loop: n.For) -> list[n.Var]:
    return [outer.var for outer in nest.path(loop) if isinstance(outer, n.For)]


def _gathers_rows(reduction: n.For, body: n.Block) -> bool:
    picked = picked_by(replace(reduction, body=body))
    return reduction.step == b.ONE and any(in_picked_row(element, picked) for element in find(body, n.Load))


def _in_blocks(nest: Nest, reduction: n.For, order: list[n.For], body: n.Block) -> n.For:
    """The free loops sweep the gathered rows many times, so they take a few at a time, which then stay in the cache."""
    size = 3 if nest.target.eager else _GATHERED_ROWS
    begin, span = b.temporary("block"), reduction.span
    end = b.add(begin, b.op("min", b.sub(reduction.stop, begin), size))
    part = [replace(loop, start=begin, stop=end) if loop is reduction else loop for loop in order]
    nest.did("block_gathers", reduction, "runs in blocks whose rows stay in the cache", FREE)
    return b.loop(begin, reduction.start, reduction.stop, nested(part, body), step=size, span=span)


def interchange_loops(nest: Nest) -> Nest:
    def change(root: n.For) -> n.For | None:
        chain = perfect_nest(root)
        body = chain[-1].body
        if len(chain) == 1 or any(loop.request for loop in chain) or not may(body, Effect.WRITE):
            return None
        if any(irregularity(loop) for loop in chain) or having(body, Effect.CONTINUE) or may_stall(nest, root):
            return None
        free, needs = [], FREE
        for loop in chain:
            if _depth(loop.var, body) < 99 and isinstance(verdict := independence(nest, root, loop.var), Guard):
                free.append(loop)
                needs |= verdict
        bound = [loop for loop in chain if not any(loop is other for other in free)]
        free.sort(key=lambda loop: -_depth(loop.var, body))
        order = free + bound
        if free and _depth(free[-1].var, body) == 0:
            last, inner = free[-1], len(bound)
            around = _enclosing(nest, root) + [loop.var for loop in chain if not is_reduction(loop, body)]
            while (
                inner
                and is_reduction(bound[inner - 1], body)
                and not _streams(bound[inner - 1], last.var, around, body)
            ):
                inner -= 1
            order = [*free[:-1], *bound[:inner], last, *bound[inner:]]
        if all(new is old for new, old in zip(order, chain, strict=True)):
            return None
        nest.did("interchange", root, f"loops reordered to {', '.join(loop.var.name for loop in order)}", needs)
        if bound and len(free) > 1 and order[len(free)] is bound[0] and _gathers_rows(bound[0], body):
            blocks = _in_blocks(nest, bound[0], order[len(free) - 2 :], body)
            return nested(free[:-2], (blocks,)) if free[:-2] else blocks
        return nested(order, body)

    return nest.each_loop(change)


def sink_row_loops(nest: Nest) -> Nest:
    """Splits a loop over the last axis, whose iterations are independent, to move it inside the loops that it holds."""

    def sunk(loop: n.For, body: n.Block, around: list[n.Var]) -> n.Block | None:
        moving = influenced(body, (loop.var,))

        def belongs_outside(stmt: n.Stmt) -> bool:
            if not isinstance(stmt, n.For) or not _has_steady_bounds(stmt, moving) or irregularity(stmt):
                return False
            streams = _streams(stmt, loop.var, around, stmt.body)
            return may(stmt.body, Effect.WRITE) and (streams or not is_reduction(stmt, stmt.body))

        groups: list[n.Block] = []
        for stmt in body:
            joins = groups and not belongs_outside(stmt) and not belongs_outside(groups[-1][-1])
            groups.append((*groups.pop(), stmt) if joins else (stmt,))
        if not any(map(belongs_outside, body)) or any(map(nest.escaping, groups)):
            return None
        result: list[n.Stmt] = []
        for group in groups:
            if isinstance(inner := group[0], n.For) and belongs_outside(inner):
                deeper = sunk(loop, inner.body, [*around, inner.var])
                result.append(replace(inner, body=deeper or (replace(loop, body=inner.body),)))
            else:
                result.append(replace(loop, body=group))
        return tuple(result)

    def change(loop: n.For) -> n.Block | None:
        if loop.request or not contains(loop.body, n.For) or having(loop.body, Effect.CONTINUE | Effect.ALLOCATE):
            return None
        if not _runs_along_rows(loop.var, loop.body) or not _has_steady_bounds(loop, set(bound_in(loop.body))):
            return None
        block = sunk(loop, loop.body, _enclosing(nest, loop))
        if not block or may_stall(nest, loop) or isinstance(needs := independence(nest, loop), Obstacle):
            return None
        nest.did("distribute", loop, "moved inside the loops that it held, to run along rows", needs)
        return block

    return nest.each_loop(change)
