"""Choose where and how a nest is threaded. No way uses atomics, so none can change a result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.effects import Effect, may, written_arrays, written_elements
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.variables import in_picked_row, picked_by
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import accumulators, both, countable, independence, irregularity, may_stall, reductions
from hybrid.ir.schedule.loops.fission import parts_of
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.prefetch import worth_prefetching
from hybrid.ir.schedule.threads.commit import computes_most, thread_computing
from hybrid.ir.schedule.threads.disjoint import Separable, is_row_loop, separable_loops, thread_disjoint
from hybrid.ir.schedule.threads.ownership import as_scatter
from hybrid.ir.schedule.threads.partition import holds_tile, thread_owned
from hybrid.ir.schedule.threads.places import as_places, price_of_counters, thread_places
from hybrid.ir.schedule.threads.private import price_of_copies, thread_private
from hybrid.ir.schedule.threads.race import raced, tried
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import contains, find, rewrite_statements, swap


def thread_loops(nest: Nest) -> Nest:
    shared: set[n.Var] = set()

    def change(loop: n.For) -> n.Stmt | n.Block | None:
        if loop.cold:
            return loop
        if block := _threaded(nest, loop, shared):
            return block
        if loop.lanes * loop.jam > 1:
            return loop
        if nest.options.auto:
            obstacle = _obstacle(nest, loop)
            nest.report.refused("thread", loop, obstacle, _advice(nest, loop, obstacle))
        if loop.recast in ("split", "trial") or (_is_last_resort(nest, loop) and worth_prefetching(nest, loop)):
            return raced(nest, loop, None)
        return loop if loop.recast else None

    result = nest.each_loop(change)
    for loop in find(nest.body, n.For):
        asked = loop.request == "parallel" and loop.var not in shared
        if asked and isinstance(verdict := independence(nest, loop), Obstacle):
            nest.report.warn(f"`for {loop.var.name}` runs serially: {verdict}", loop.span)
    return result


def _is_last_resort(nest: Nest, loop: n.For) -> bool:
    """Whether it can be run in stretches, and holds no loop that threads could share."""
    return nest.options.auto and _can_cut(loop) and not irregularity(loop) and not contains(loop.body, n.For, n.While)


def _obstacle(nest: Nest, loop: n.For) -> Obstacle:
    if may_stall(nest, loop) and as_scatter(nest, loop):
        return o.MayStall()
    if obstacle := irregularity(loop):
        return obstacle
    # Without a count there is no way but ownership, so what else it could get round is beside the point.
    verdict = both(countable(nest, loop), independence(nest, loop))
    return verdict if isinstance(verdict, Obstacle) else o.StoresNothing()


def _advice(nest: Nest, loop: n.For, obstacle: Obstacle) -> str:
    """Only a change that has been tried, on a draft, and found to be enough."""
    match obstacle:
        case o.Carried() if not nest.options.fastmath:
            relaxed = replace(nest.draft(), options=replace(nest.options, fastmath=True))
            return "fastmath=True would let threads share the sum" if accumulators(relaxed, loop) else ""
        case o.Prints():
            (quiet,) = rewrite_statements((loop,), lambda stmt: () if isinstance(stmt, n.Print) else stmt)
            draft = nest.draft().becomes(swap(nest.body, loop, quiet))
            is_enough = isinstance(quiet, n.For) and _threaded(draft, quiet, set())
            return "without the print it would be threaded" if is_enough else ""
    return ""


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
    separable = separable_loops(nest, root) if may(root.body, Effect.WRITE) else Separable([], FREE)
    loops = separable.loops
    if (not loops or (loops[0] is not root and is_row_loop(loops[0]))) and (
        nest.options.auto or root.request == "parallel"
    ):
        if loops and _picks_each_element(loops[0]) and _can_cut(root):
            return raced(nest, root, partial(_by_columns, nest, separable))
        if block := _in_spite_of_conflicts(nest, root, is_separable=bool(loops)):
            shared.add(root.var)
            return block
        if loops and as_scatter(nest, root):
            return None
    return thread_disjoint(nest, root, separable) if loops else None


def _can_cut(loop: n.For) -> bool:
    return loop.step == b.ONE and loop.lanes * loop.jam == 1


def _picks_each_element(row: n.For) -> bool:
    """Whether the row that it stores to is loaded anew for each column, so that owners could skip nothing."""
    return any(in_picked_row(element, picked_by(row)) for element in written_elements(row.body))


def _by_columns(nest: Nest, separable: Separable, loop: n.For, shared: n.Var) -> n.Block:
    per_line = LINE_BYTES // min(element.type.size for element in written_elements(loop.body))
    return n.Assign(shared, b.TRUE), *thread_disjoint(nest, loop, separable, per_line)


def _in_spite_of_conflicts(nest: Nest, loop: n.For, is_separable: bool) -> n.Block | None:
    if not is_separable and (state := reductions(nest, loop, written_arrays(loop.body))):
        attempt = partial(thread_private, nest, state)
        if all(isinstance(place, n.Var) for place in state.merges):
            return tried(nest, loop, attempt)
        return raced(nest, loop, attempt, price_of_copies(nest, state))
    scatter = as_scatter(nest, loop)
    if scatter and (may_stall(nest, loop) or _has_better_stream(nest, loop)):
        scatter = None
    if (
        nest.options.auto
        and loop.lanes * loop.jam == 1
        and (parts := parts_of(nest, loop))
        and computes_most(nest, parts, has_owners=bool(scatter and scatter.keeps_iterations_whole()))
    ):
        return raced(nest, loop, partial(thread_computing, nest, parts))
    if nest.options.auto and _can_cut(loop) and (places := as_places(nest, loop)):
        return raced(nest, loop, partial(thread_places, nest, places), price_of_counters(nest, places))
    if not scatter:
        return None
    # A register tile takes long to compile, and so long to run that one task may as well filter.
    return (
        thread_owned(nest, scatter, loop)
        if holds_tile(loop)
        else raced(nest, loop, partial(thread_owned, nest, scatter))
    )
