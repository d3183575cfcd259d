"""Give each loop nest a fast version, under a guard whose other branch is the nest as it was."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.aliases import sources
from hybrid.ir.analysis.effects import Effect, having
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.variables import Variable, mentions, reassigned
from hybrid.ir.errors import NOWHERE, ScheduleError
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.report import SERIAL, Report, Subject
from hybrid.ir.schedule.legality import line_of
from hybrid.ir.schedule.loops.borders import split_borders, split_clamps
from hybrid.ir.schedule.loops.checks import discharge_checks, report_checks, settle_expectations
from hybrid.ir.schedule.loops.hoist import hoist_invariants
from hybrid.ir.schedule.loops.order import interchange_loops, sink_row_loops
from hybrid.ir.schedule.loops.promote import promote_accumulators
from hybrid.ir.schedule.loops.reuse import reuse_loads
from hybrid.ir.schedule.loops.unroll import unroll_loops
from hybrid.ir.schedule.manual import Resolved, apply_steps, resolve_steps
from hybrid.ir.schedule.nest import Nest, cold
from hybrid.ir.schedule.threads.choose import thread_loops
from hybrid.ir.schedule.vectors.jam import unroll_and_jam
from hybrid.ir.schedule.vectors.prefetch import prefetch_rows
from hybrid.ir.schedule.vectors.split import recast_loops
from hybrid.ir.schedule.vectors.vectorize import size_lanes_arrays, vectorize_loops
from hybrid.ir.target import Options, Step, Target
from hybrid.ir.traverse import blocks, bound_by, bound_in, find, map_blocks, statements

MAX_NEST_STATEMENTS = 600  # a longer nest is scheduled in parts, which keeps compile time linear
MAX_NEST_DEPTH = 10  # and of a deeper one only the inner levels, unless the user has asked for more
MAX_PAIRS = 32  # of arrays that a guard tests for overlap one by one, so that `explain()` can name them


def schedule_nests(
    function: n.Function, options: Options, target: Target, steps: tuple[Step, ...], report: Report
) -> n.Function:
    everywhere, changing = mentions(function), reassigned(function.body, function.params)
    shapes = {stmt.array: stmt.shape for stmt in find(function.body, n.Allocate) if stmt.array not in changing}
    memory, resolved = sources(function), resolve_steps(function, steps)
    given = frozenset(array for array, origins in memory.items() if not origins.isdisjoint(function.params))

    def visit(block: n.Block) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if isinstance(stmt, n.If) and _expects_no_overlap(stmt.condition):
                result.append(replace(stmt, then=visit(stmt.then), otherwise=cold(stmt.otherwise)))
            elif not isinstance(stmt, n.For):
                result.append(map_blocks(stmt, visit))
            elif obstacle := _not_a_nest(stmt, changing, resolved):
                _refuse(stmt, obstacle, report, resolved)
                result.append(map_blocks(stmt, visit))
            else:
                nest = Nest((stmt,), _outside(stmt, everywhere), options, target, shapes, given)
                own = [step for step in resolved if step.origin in bound_in((stmt,))]
                result += _guarded(stmt, nest, _fast(nest, own), memory)
                report.include(nest.report)
        return tuple(result)

    return replace(function, body=visit(function.body))


def _fast(nest: Nest, steps: list[Resolved]) -> n.Block:
    auto = nest.options.auto
    nest = settle_expectations(nest.tidied())
    if steps:
        nest = apply_steps(discharge_checks(nest).tidied(), steps)
    nest = discharge_checks(unroll_loops(nest)).tidied()
    if auto and not steps:
        nest = sink_row_loops(interchange_loops(nest))
    nest = hoist_invariants(nest).tidied()
    nest = split_clamps(reuse_loads(nest)) if auto else nest
    report_checks(nest)
    staged, nest = vectorize_loops(promote_accumulators(nest))
    nest = split_borders(nest) if auto else nest
    if any(resolved.step.kind == "parallel" for resolved in steps):
        nest = replace(nest, options=replace(nest.options, auto=False))  # threads go where they were asked for
    nest = recast_loops(thread_loops(nest))
    nest = prefetch_rows(nest) if auto else nest
    body = size_lanes_arrays(unroll_and_jam(nest).body)
    for stages in staged:
        body = stages.expanded(body)
    return body


def _not_a_nest(loop: n.For, changing: set[Variable], steps: list[Resolved]) -> Obstacle | None:
    """Within a nest, an array variable stands for the same memory throughout its life."""
    binders = having(loop.body, Effect.REBIND | Effect.ALLOCATE)
    again = [stmt for stmt in binders if not changing.isdisjoint(bound_by(stmt))]
    if culprits := again or having(loop.body, Effect.REBIND):
        return o.Rebinds(line_of(next((stmt for stmt in culprits if stmt.span is not NOWHERE), loop), loop))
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
    arrays = list(dict.fromkeys(load.array for load in find(loop, n.Load) if load.array not in inside))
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
    return *holds, n.If(guard, fast, (*blame, *cold((loop,))), span=loop.span)
