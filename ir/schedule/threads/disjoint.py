"""Thread a nest by giving each task a range of the loops whose iterations touch different elements.

Such a loop need not be outermost: each task runs the loops around it in full. Legal when no two accesses in
the nest conflict across different values of its variable, and every store is inside it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import is_one_vector
from hybrid.ir.analysis.effects import is_steady, written_elements
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import countable, independence, may_stall
from hybrid.ir.schedule.loops.tile import choose_tiling, tiled
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.tasks import portion, task_count, threaded, units
from hybrid.ir.traverse import contains, find, rewrite_statements

_TASKS_PER_THREAD = 4  # evens out iterations, and cores, of unequal speed
_SEGMENT_FACTOR = 4  # times as many, where each iteration runs over a stretch of its own
_ROW_GRANULE = 256  # tasks that share rows each need a stretch long enough to keep off the others' cache lines
_MAX_LEVELS = 4


class Separable(NamedTuple):
    loops: list[n.For]  # one for each variable by which a loop can be divided, outermost first
    needs: Guard


def separable_loops(nest: Nest, root: n.For) -> Separable:
    needs = FREE
    found: list[n.For] = []
    stores = len(written_elements(root.body))
    for var in [root.var] if may_stall(nest, root) else dict.fromkeys(loop.var for loop in find(root, n.For)):
        loops = [loop for loop in find(root, n.For) if loop.var is var]
        bounds = {(loop.start, loop.stop, loop.step) for loop in loops}
        if len(written_elements(loops)) < stores or len(bounds) > 1 or len(found) == _MAX_LEVELS:
            continue
        if is_one_vector(loops[0]) or (not nest.options.auto and loops[0].request != "parallel"):
            continue
        if not is_steady(bounds.pop(), (root,)) or isinstance(counted := countable(nest, loops[0]), Obstacle):
            continue
        if isinstance(apart := independence(nest, root, var), Guard):
            found.append(loops[0])
            needs |= counted | apart
    return Separable(found, needs)


def is_row_loop(loop: n.For) -> bool:
    return loop.lanes > 1 or not contains(loop.body, n.For)


def thread_disjoint(nest: Nest, root: n.For, separable: Separable, row_granule: int = _ROW_GRANULE) -> n.Block:
    """Outer loops are divided first, and inner ones only if that gives too few tasks."""
    loops, needs = separable
    shares_rows = loops[0] is not root and is_row_loop(loops[0])
    wanted, task = b.temporary("tasks"), b.temporary("task")
    is_uneven = any(not nest.symbols.is_invariant(inner.start) for inner in loops[0].body if isinstance(inner, n.For))
    per_thread = 1 if shares_rows else _TASKS_PER_THREAD * (_SEGMENT_FACTOR if is_uneven else 1)
    setup: list[n.Stmt] = [*task_count(nest, root, wanted, per_thread)]
    prologue: list[n.Stmt] = []
    ranges: dict[n.Var, tuple[n.Var, n.Var]] = {}
    count: n.Expr = b.ONE
    for loop in loops:
        granule = loop.jam * loop.lanes
        if is_row_loop(loop) and not contains(loop.body, n.For) and not nest.target.eager:
            granule = max(granule, row_granule if loop is not root or loop.lanes > 1 else 1)
        parts = b.temporary("parts")
        setup.append(
            n.Assign(parts, b.op("max", b.op("min", units(loop, granule), b.op("quotient", wanted, count)), 1))
        )
        own, quotient = b.temporary("part"), b.op("quotient", task, count)
        block, start, stop = portion(loop, own, parts, granule)
        prologue += n.Assign(own, quotient if loop is loops[-1] else b.op("remainder", quotient, parts)), *block
        ranges[loop.var] = start, stop
        count = b.mul(count, parts)
    nest.did("thread_disjoint", loops[0], "threaded: its iterations touch different elements", needs)
    for loop in loops[1:]:
        nest.did("thread_disjoint", loop, "threaded too, when the loops around it are short", needs)

    def narrow(stmt: n.Stmt) -> n.Stmt:
        if isinstance(stmt, n.For) and stmt.var in ranges:
            return replace(stmt, start=ranges[stmt.var][0], stop=ranges[stmt.var][1])
        return stmt

    part = rewrite_statements((root,), narrow)
    tiling = choose_tiling(nest, loops) if nest.options.auto else None
    body = (*nest.tally("thread_disjoint"), *prologue, *(tiled(part, tiling) if tiling else part))
    return *setup, threaded(task, count, body, root.span)
