"""Thread a loop that rebinds array variables, as `previous, current = current, previous` does.

Legal when no such variable outlives an iteration, and each stands only for memory that its iteration allocated or
that the loop never writes. The other arrays are judged as in any loop. Variables inside may share memory, so
nothing else is done to the loop as a whole.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import borrowed
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import accumulators, both, countable, independence
from hybrid.ir.schedule.loops.checks import settle_expectations
from hybrid.ir.schedule.nest import Nest, sole_loop
from hybrid.ir.schedule.threads.disjoint import Separable, thread_disjoint
from hybrid.ir.schedule.threads.private import thread_private
from hybrid.ir.schedule.threads.race import tried
from hybrid.ir.traverse import map_blocks, rewrite_statements, substitute


def thread_rebinding(
    nest: Nest, scheduler: Callable[[Nest], Callable[[n.Block], n.Block]]
) -> n.Block | Obstacle | None:
    """None if the rebinding itself is in the way. `scheduler` gives what schedules blocks of the threaded nest."""
    if any(isinstance(variable, n.Array) for variable in nest.outside) or may(nest.body, Effect.SHELVE):
        return None
    nest = settle_expectations(nest.tidied())
    if not (loop := sole_loop(nest.body)) or not nest.written.isdisjoint(borrowed(nest.body)):
        return None
    if isinstance(needs := both(countable(nest, loop), independence(nest, loop)), Guard):
        block = thread_disjoint(nest, loop, Separable([loop], needs))
    elif state := accumulators(nest, loop):
        block = tried(nest, loop, partial(thread_private, nest, state))
    else:
        return needs
    schedule = scheduler(nest.becomes(block))

    def finish(stmt: n.Stmt) -> n.Stmt:
        if isinstance(stmt, n.For) and stmt.threaded:  # only a task that runs alone leaves the pool to its loops
            threads = b.select(b.test("gt", stmt.stop, 1), 1, n.ThreadCount())
            return replace(stmt, body=substitute(stmt.body, {n.ThreadCount(): threads}))
        return map_blocks(stmt, schedule) if isinstance(stmt, n.For) and stmt.var is loop.var else stmt

    return rewrite_statements(block, finish)
