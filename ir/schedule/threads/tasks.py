"""What the ways of threading share: how many tasks a piece of work deserves, and each task's part of a loop."""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import trip_count, work
from hybrid.ir.errors import Span
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.types import FLOAT, INT

TASK_CYCLES = 25_000  # the least work that repays handing it to another thread


def task_count(nest: Nest, loop: n.For, tasks: n.Var, per_thread: int = 1) -> n.Block:
    """Sets `tasks`: from 1 up to `per_thread` for each thread."""
    threads, deserved = n.ThreadCount(), b.temporary("deserved")
    if nest.target.eager:
        return (n.Assign(tasks, threads),)
    most = threads if per_thread == 1 else b.select(b.test("gt", threads, 1), b.mul(threads, per_thread), 1)
    ratio = b.op("min", b.op("mul", work((loop,)), b.constant(1 / TASK_CYCLES, FLOAT)), b.cast(most, FLOAT))
    # A multiple of the threads, so that none is left with a last task alone.
    even = b.select(b.test("gt", deserved, threads), b.sub(deserved, b.op("remainder", deserved, threads)), deserved)
    return n.Assign(deserved, b.op("max", b.cast(ratio, INT), 1)), n.Assign(
        tasks, deserved if per_thread == 1 else even
    )


def threaded(task: n.Var, count: n.Expr, body: n.Block, span: Span) -> n.For:
    return replace(b.loop(task, 0, count, *body, span=span), threaded=True)


def block_end(begin: n.Expr, size: b.Operand, stop: n.Expr) -> n.Expr:
    return b.select(b.test("in_range", b.sub(stop, begin), size), stop, b.add(begin, size))


def units(loop: n.For, granule: int) -> n.Expr:
    return b.ceil_div(b.op("max", trip_count(loop), 0), granule)


def portion(loop: n.For, part: n.Expr, parts: n.Expr, granule: int = 1) -> tuple[n.Block, n.Var, n.Var]:
    """Statements that find the start and the stop of one of `parts` near-equal runs of the loop's iterations."""
    each, spare, start, stop = map(b.temporary, ("each", "spare", "first", "last"))

    def edge(at: n.Expr) -> n.Expr:
        iterations = b.mul(b.add(b.mul(each, at), b.op("min", spare, at)), granule)
        if granule > 1:
            iterations = b.op("min", iterations, b.op("max", trip_count(loop), 0))
        return b.add(loop.start, b.mul(iterations, loop.step))

    total = units(loop, granule)
    shares = n.Assign(each, b.op("quotient", total, parts)), n.Assign(spare, b.op("remainder", total, parts))
    return (*shares, n.Assign(start, edge(part)), n.Assign(stop, edge(b.add(part, 1)))), start, stop
