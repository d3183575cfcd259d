"""Choose where and how a nest is threaded. No way uses atomics, so none can change a result."""

from __future__ import annotations

from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import (
    Effect,
    may,
)
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.disjoint import is_row_loop, separable_loops, thread_disjoint
from hybrid.ir.schedule.threads.ownership import as_scatter
from hybrid.ir.schedule.threads.partition import holds_tile, thread_owned
from hybrid.ir.schedule.threads.private import accumulators, thread_private
from hybrid.ir.traverse import contains, find

_UNCOUNTABLE = "its step is not a constant, or its bounds come from 64-bit data"
_MAY_STALL = "threads could run ahead of an error, into a loop inside that never ends"


def thread_loops(nest: Nest) -> Nest:
    shared: set[n.Var] = set()

    def change(loop: n.For) -> n.Stmt | n.Block | None:
        if block := _threaded(nest, loop, shared):
            return block
        if loop.lanes * loop.jam > 1:
            return loop
        if nest.options.auto and not loop.var.temporary:
            nest.report.refused("thread", loop, f"not threaded: {nest.obstacle(loop) or _UNCOUNTABLE}")
        return None

    result = nest.each_loop(change)
    for loop in find(nest.body, n.For):
        if loop.request == "parallel" and loop.var not in shared and (obstacle := nest.obstacle(loop)):
            nest.report.warn(f"`for {loop.var.name}` runs serially: {obstacle}", loop.span)
    return result


def _has_better_stream(nest: Nest, root: n.For) -> bool:
    """A segment of heavy updates repays threads by itself, and is then filtered and balanced one update at a time."""
    return root.request != "parallel" and any(
        not nest.symbols.is_invariant(inner.stop) and holds_tile(inner) and as_scatter(nest, inner)
        for inner in find(root.body, n.For)
    )


def _threaded(nest: Nest, root: n.For, shared: set[n.Var]) -> n.Block | None:
    """In order of preference. Dividing rows among threads comes last, since they then share every index."""
    if not may(root.body, Effect.WRITE) and not contains(root.body, n.Assign):
        return None
    separable = separable_loops(nest, root) if may(root.body, Effect.WRITE) else []
    if (not separable or (separable[0] is not root and is_row_loop(separable[0]))) and (
        nest.options.auto or root.request == "parallel"
    ):
        if not separable and (merges := accumulators(nest, root)):
            shared.add(root.var)
            return thread_private(nest, root, merges)
        if scatter := as_scatter(nest, root):
            if nest.may_stall(root):
                nest.report.refused("thread", root, f"not threaded: {_MAY_STALL}")
                return None
            if _has_better_stream(nest, root):
                return None
            shared.add(root.var)
            return thread_owned(nest, scatter)
    return thread_disjoint(nest, root, separable) if separable else None
