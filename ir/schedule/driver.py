"""Give each loop nest a fast version, under a guard whose other branch is the nest as it was."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.aliases import borrowed, sources
from hybrid.ir.analysis.effects import Effect, having
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.variables import Variable, mentions, reassigned
from hybrid.ir.errors import NOWHERE, ScheduleError
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.report import SERIAL, Report, Subject
from hybrid.ir.schedule.legality import line_of
from hybrid.ir.schedule.loops.borders import split_borders, split_clamps, split_pivots
from hybrid.ir.schedule.loops.checks import discharge_checks, gather_checks, report_checks, settle_expectations
from hybrid.ir.schedule.loops.hoist import hoist_invariants
from hybrid.ir.schedule.loops.order import interchange_loops, sink_row_loops
from hybrid.ir.schedule.loops.promote import promote_accumulators
from hybrid.ir.schedule.loops.reuse import reuse_loads
from hybrid.ir.schedule.loops.unroll import unroll_loops
from hybrid.ir.schedule.loops.windows import gather_windows, rebase_windows
from hybrid.ir.schedule.manual import Resolved, apply_steps, resolve_steps
from hybrid.ir.schedule.nest import Nest, Plan
from hybrid.ir.schedule.prefetch import prefetch_columns, prefetch_rows
from hybrid.ir.schedule.threads.choose import thread_loops
from hybrid.ir.schedule.threads.rebinding import thread_rebinding
from hybrid.ir.schedule.threads.scratch import privatize_scratch
from hybrid.ir.schedule.vectors.bundle import bundle_tiles
from hybrid.ir.schedule.vectors.jam import unroll_and_jam
from hybrid.ir.schedule.vectors.rows import copy_gathered_rows
from hybrid.ir.schedule.vectors.speculate import unmask_accesses
from hybrid.ir.schedule.vectors.split import drop_idle_splits, recast_loops
from hybrid.ir.schedule.vectors.vectorize import size_lanes_arrays, vectorize_loops
from hybrid.ir.target import Options, Step, Target
from hybrid.ir.traverse import blocks, bound_by, bound_in, cold, find, map_blocks, statements, variables

MAX_NEST_STATEMENTS = 600  # a longer nest is scheduled in parts, which keeps compile time linear
MAX_NEST_DEPTH = 10  # and of a deeper one only the inner levels, unless the user has asked for more
MAX_PAIRS = 32  # of arrays that a guard tests for overlap one by one, so that `explain()` can name them


def schedule_nests(
    function: n.Function, options: Options, target: Target, steps: tuple[Step, ...], report: Report
) -> n.Function:
    memory = sources(function)
    given = frozenset(array for array, origins in memory.items() if not origins.isdisjoint(function.params))
    around = Nest((), frozenset(function.params), options, target, {}, given)
    scheduler = _Scheduler(function.body, around, memory, resolve_steps(function, steps))
    return replace(function, body=scheduler.visit(function.body, report))


class _Scheduler:
    """For the nests of `code`. Its nests are made from `around`, whose `outside` are set before it."""

    def __init__(self, code: n.Block, around: Nest, memory: dict[n.Array, set[n.Array]], steps: list[Resolved]) -> None:
        self.code, self.memory, self.steps = code, memory, steps
        self.everywhere, self.changing = mentions((*around.outside, code)), reassigned(code, around.outside)
        shapes = {stmt.array: stmt.shape for stmt in find(code, n.Allocate) if stmt.array not in self.changing}
        for view in (view for view in find(code, n.View) if view.array not in self.changing):
            extents = zip(view.axes, b.shape(view.array), strict=True)
            shapes[view.array] = tuple(
                axis.extent if isinstance(axis.extent, n.Const) else own for axis, own in extents
            )
        self.around = replace(around, shapes=around.shapes | shapes)

    def visit(self, block: n.Block, report: Report) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if isinstance(stmt, n.If) and _expects_no_overlap(stmt.condition):
                then = self.visit(stmt.then, report)
                result.append(replace(stmt, then=then, otherwise=cold(stmt.otherwise), serves="usual"))
            elif isinstance(stmt, n.For) and not stmt.cold:
                result += self.with_own_scratch(stmt, report) or self.scheduled(stmt, report)
            else:
                result.append(map_blocks(stmt, partial(self.visit, report=report)))
        return tuple(result)

    def nest(self, loop: n.For) -> Nest:
        return replace(self.around, body=(loop,), outside=_outside(loop, self.everywhere), plan=Plan())

    def steps_in(self, loop: n.For) -> list[Resolved]:
        return [step for step in self.steps if step.origin in bound_in((loop,))]

    def scheduled(self, loop: n.For, report: Report) -> n.Block:
        verdict = _too_large(loop, self.steps) or self.versions(loop, self.nest(loop), report)
        if not isinstance(verdict, Obstacle):
            return verdict
        _refuse(loop, verdict, report, self.steps)
        return (map_blocks(loop, partial(self.visit, report=report)),)

    def with_own_scratch(self, loop: n.For, report: Report) -> n.Block | None:
        """Copies that would take too much memory leave the nest with the schedule that it has without them."""
        kinds = {resolved.step.kind for resolved in self.steps_in(loop)}
        asked = "parallel" in kinds or any(inner.request == "parallel" for inner in find(loop, n.For))
        if not (asked or (self.around.options.auto and not kinds)) or kinds & {"reorder", "fuse"}:
            return None
        if _too_large(loop, self.steps) or not (private := privatize_scratch(self.nest(loop), self.code)):
            return None
        if isinstance(block := self.versions(loop, private.nest, report), Obstacle):
            return None
        if private.has_room == b.TRUE:
            return block
        otherwise = cold((loop,)) if kinds else self.scheduled(loop, Report())
        return (n.If(private.has_room, block, otherwise, serves="usual", span=loop.span),)

    def versions(self, loop: n.For, nest: Nest, report: Report) -> n.Block | Obstacle:
        fast: n.Block | Obstacle
        if obstacle := _rebinding(loop, self.changing):
            fast = (self.wants_only_threads(loop) and thread_rebinding(nest, self.scheduler_inside)) or obstacle
        else:
            fast = _fast(nest, self.steps_in(loop))
        if isinstance(fast, Obstacle):
            return fast
        block = _guarded(loop, nest, fast, self.memory)
        report.include(nest.report)
        return block

    def wants_only_threads(self, loop: n.For) -> bool:
        steps = self.steps_in(loop)
        if kinds := {resolved.step.kind for resolved in steps if loop.var in resolved.loops}:
            return kinds == {"parallel"}
        elsewhere = any(resolved.step.kind == "parallel" for resolved in steps)
        return loop.request == "parallel" or (self.around.options.auto and not elsewhere)

    def scheduler_inside(self, nest: Nest) -> Callable[[n.Block], n.Block]:
        """For blocks of a nest that has been rewritten, and so may have variables that the function had not."""
        outer = tuple(array for array in variables(nest.body) if array not in nest.symbols.local)
        memory = {
            array: {block for origin in origins for block in (self.memory[origin] if origin in outer else [origin])}
            for array, origins in sources(n.Function("", outer, nest.body, ())).items()
        }
        given = nest.given | borrowed(nest.body)
        inside = _Scheduler(nest.body, replace(nest, given=given), memory, self.steps)
        return partial(inside.visit, report=nest.report)


def _fast(nest: Nest, steps: list[Resolved]) -> n.Block:
    auto = nest.options.auto
    nest = settle_expectations(nest.tidied())
    if steps:
        nest = apply_steps(discharge_checks(nest).tidied(), steps)
    nest = discharge_checks(unroll_loops(nest)).tidied()
    if auto and not steps:
        nest = gather_windows(sink_row_loops(interchange_loops(nest)))
        nest = split_pivots(nest)
    nest = hoist_invariants(nest).tidied()
    nest = gather_checks(rebase_windows(split_clamps(reuse_loads(nest)))) if auto else nest
    report_checks(nest)
    staged, nest = vectorize_loops(promote_accumulators(nest))
    if auto:
        pieces = split_borders(nest)
        nest = unmask_accesses(nest if pieces is nest else drop_idle_splits(pieces))
    if any(resolved.step.kind == "parallel" for resolved in steps):
        nest = replace(nest, options=replace(nest.options, auto=False))  # threads go where they were asked for
    nest = recast_loops(thread_loops(nest))
    nest = prefetch_rows(bundle_tiles(copy_gathered_rows(nest))) if auto else nest
    nest = unroll_and_jam(nest)
    body = size_lanes_arrays((prefetch_columns(nest) if auto else nest).body)
    for stages in staged:
        body = stages.expanded(body)
    return body


def _rebinding(loop: n.For, changing: set[Variable]) -> Obstacle | None:
    """Within a nest, an array variable stands for the same memory throughout its life."""
    binders = having(loop.body, Effect.REBIND | Effect.ALLOCATE)
    again = [stmt for stmt in binders if not changing.isdisjoint(bound_by(stmt))]
    if culprits := again or having(loop.body, Effect.REBIND):
        return o.Rebinds(line_of(next((stmt for stmt in culprits if stmt.span is not NOWHERE), loop), loop))
    return None


def _too_large(loop: n.For, steps: list[Resolved]) -> Obstacle | None:
    # The lanes of NumPy's sums are many statements, but leave little to decide.
    lanes = [inner for inner in find(loop.body, n.For) if inner.var.temporary and inner.request == "vectorize"]
    if len(statements(loop.body)) - sum(len(statements(inner.body)) for inner in lanes) > MAX_NEST_STATEMENTS:
        return o.TooLarge(f"{MAX_NEST_STATEMENTS} steps long, counting each check")
    asked = loop.request or any(loop.var in step.loops for step in steps)
    return o.TooLarge(f"{MAX_NEST_DEPTH} loops deep") if not asked and _depth((loop,)) > MAX_NEST_DEPTH else None


def _depth(block: n.Block) -> int:
    return max((isinstance(stmt, n.For) + _depth(inner) for stmt in block for inner in blocks(stmt)), default=0)


def _refuse(loop: n.For, obstacle: Obstacle, report: Report, steps: list[Resolved]) -> None:
    if any(loop.var in step.loops for step in steps):
        raise ScheduleError(f"`for {loop.var.name}` cannot be scheduled: {obstacle}", loop.span)
    report.refused("schedule", loop, obstacle)
    if loop.request:
        report.warn(f"`for {loop.var.name}` runs as written: {obstacle}", loop.span)


def _expects_no_overlap(condition: n.Expr) -> bool:
    return isinstance(condition, n.Op) and condition.name == "expected" and bool(find(condition, n.Disjoint))


def _outside(loop: n.For, everywhere: Counter[Variable]) -> frozenset[Variable]:
    inside = mentions(loop)
    return frozenset(variable for variable in bound_in((loop,)) if everywhere[variable] > inside[variable])


def _no_overlap(loop: n.For, nest: Nest, memory: dict[n.Array, set[n.Array]]) -> Guard:
    inside = bound_in((loop,))
    read = [*(load.array for load in find(loop, n.Load)), *(view.base for view in find(loop, n.View))]
    arrays = list(dict.fromkeys(array for array in read if array not in inside))
    written = [array for array in arrays if array in nest.written]
    ordered = (*written, *(array for array in arrays if array not in nest.written))
    pairs = [
        (array, other)
        for position, array in enumerate(written)
        for other in ordered[position + 1 :]
        if {array, other} <= nest.given or memory[array] & memory[other]
    ]
    tests: dict[n.Expr, str] = {
        n.Disjoint((array,)): f"`{array.name}` overlaps itself"
        for array in written
        if array in nest.given and array.type.rank
    }
    if len(pairs) > MAX_PAIRS:  # the code for them would grow with the square of the arrays
        return Guard(tests | {n.Disjoint(ordered, len(written)): "two of its arrays overlap"})
    return Guard(tests | {n.Disjoint(pair): f"`{pair[0].name}` and `{pair[1].name}` overlap" for pair in pairs})


def _guarded(loop: n.For, nest: Nest, fast: n.Block, memory: dict[n.Array, set[n.Array]]) -> n.Block:
    if fast == (loop,):
        return fast
    clauses = (nest.plan.guard | _no_overlap(loop, nest, memory)).clauses()
    if not clauses:
        return fast
    nest.report.did("guard", loop, "indices and overlap are tested once, before it starts")
    holds = [n.Assign(b.temporary("holds", b.TRUE.type), condition, span=loop.span) for condition in clauses.values()]
    where = f"{SERIAL}{Subject.of(loop).place}"
    blame = [
        n.If(b.negate(test.var), (n.Tally(f"{where}: {reason}"),)) for reason, test in zip(clauses, holds, strict=True)
    ]
    guard = b.all_of(*(test.var for test in holds))
    return *holds, n.If(guard, fast, (*blame, *cold((loop,))), serves="usual", span=loop.span)
