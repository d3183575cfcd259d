"""Thread what a loop's iterations compute by themselves, a block at a time; the caller then commits the block in order.

`fission` says when that is legal. No thread repeats another's work, as owners of a scatter would.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.schedule.costs import iteration_cost, plain_cost, vector_cost
from hybrid.ir.schedule.loops.fission import Parts, in_lanes
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.tasks import block_end, portion, task_count, threaded
from hybrid.ir.traverse import renamed

_BLOCK = 1 << 14  # iterations: enough to repay a job, and few enough for their values to stay in the cache
_HEAVY = 10  # cycles of computing, under which handing values to another core costs as much as it saves
_TASKS_PER_THREAD = 2


def computes_most(nest: Nest, parts: Parts, has_owners: bool) -> bool:
    """Whether threads would share most of the time. Owners would share the updates too, so they take more to beat."""
    loop = parts.computing
    computing = vector_cost(nest, loop) if parts.lanes(nest, {}) > 1 else iteration_cost(nest, loop, {})
    committing = plain_cost(nest, parts.commit, {}) * (2 if has_owners else 1)
    return computing >= nest.target.handover * max(_HEAVY, committing)


def thread_computing(nest: Nest, parts: Parts, loop: n.For, shared: n.Var) -> n.Block:
    """Runs this stretch of the loop and sets `shared`, unless it is too short or there is no memory."""
    scratch, lanes = parts.scratch(), parts.lanes(nest, {})
    begin, end, task, tasks = map(b.temporary, ("block", "end", "task", "tasks"))
    size = 11 if nest.target.eager else _BLOCK
    at, block = b.sub(loop.var, begin), replace(loop, start=begin, stop=end, recast="")
    computing = in_lanes(replace(block, body=renamed(parts.computed(scratch, at), parts.own)), lanes)
    bounds, first, last = portion(block, task, tasks, lanes)
    each = (*nest.tally("thread_computing"), *bounds, replace(computing, start=first, stop=last))
    body = (
        n.Assign(end, block_end(begin, size, loop.stop)),
        *task_count(nest, computing, tasks, _TASKS_PER_THREAD),
        threaded(task, tasks, each, loop.span),
        replace(block, body=parts.committed(scratch, at)),
    )
    limit = max(nest.target.scratch_bytes // max(len(scratch), 1), 1)
    nest.did("thread_computing", loop, "threaded: threads compute, and its updates then follow in order", parts.needs)
    return (
        *(n.Allocate(array, (b.lift(size),), zeroed=False, limit=limit) for array in scratch.values()),
        n.Assign(shared, b.all_of(*map(b.granted, scratch.values()))),
        n.If(shared, (b.loop(begin, loop.start, loop.stop, *body, step=size, span=loop.span),)),
    )
