"""Copy an operand that a nest reads many times, so that a vector loop reads it along aligned rows.

Legal because the nest does not write the operand, and the copy covers whatever the nest can read of it.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.lanes import varying
from hybrid.ir.analysis.variables import influenced
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.tasks import portion, threaded
from hybrid.ir.traverse import contains, find, variables

LINE_BYTES = 64
_TASK_ELEMENTS = 1 << 15
_ALIASING_LINES = 8  # rows that are a multiple of this many lines apart fight for the same cache sets


def _reach(nest: Nest, index: n.Expr) -> n.Expr | None:
    """An invariant bound above the index, which the nest comes close to using up."""
    if isinstance(index, n.Const):
        return b.add(index, 1)
    loops = nest.symbols.loops.get(index, []) if isinstance(index, n.Var) else []
    simple = loops and all(loop.step == b.ONE and loop.stop == loops[0].stop for loop in loops)
    return (
        loops[0].stop
        if simple and isinstance(loops[0].start, n.Const) and nest.symbols.is_invariant(loops[0].stop)
        else None
    )


def packable(nest: Nest, loop: n.For) -> list[n.Load]:
    """The elements read in the loop that would be better read from a copy."""
    around = [outer for outer in nest.path(loop) if isinstance(outer, n.For)]
    changing, found = varying(loop), []
    in_reductions = find(tuple(find(loop.body, n.For)), n.Load)
    for element in dict.fromkeys(find(loop.body, n.Load)):
        moving = [index for index in element.indices if not changing.isdisjoint(variables(index))]
        if moving != [loop.var] or element.array in nest.written or element.array in nest.symbols.local:
            continue
        contiguous = element.indices[-1] is loop.var and element.array.type.unit_stride
        if contiguous and (element not in in_reductions or len(element.indices) == 1):
            continue
        used = variables(element.indices).keys()
        within = [
            inner
            for inner in find(loop.body, n.For)
            if contains(inner.body, n.Store) and element in find(inner.body, n.Load)
        ]
        reused = any(influenced(other.body, (other.var,)).isdisjoint(used) for other in around + within)
        if reused and all(_reach(nest, index) is not None for index in element.indices):
            found.append(element)
    return found if contains(loop.body, n.Store) else []


def pack(nest: Nest, loop: n.For, elements: list[n.Load]) -> tuple[n.Block, dict[n.Load, n.Load]]:
    """The statements that make the copies, to run before the nest, and what to read in place of each element."""
    groups: dict[tuple[n.Array, int], list[n.Load]] = {}
    for element in elements:
        groups.setdefault((element.array, element.indices.index(loop.var)), []).append(element)
    prologue: list[n.Stmt] = []
    replacements: dict[n.Load, n.Load] = {}
    for (array, lane_axis), group in groups.items():
        axes = [*(axis for axis in range(array.type.rank) if axis != lane_axis), lane_axis]
        extents = []
        for axis in axes:
            reach: n.Expr = b.ZERO
            for bound in dict.fromkeys(_reach(nest, element.indices[axis]) or b.ZERO for element in group):
                reach = b.op("max", bound, reach)
            extents.append(b.op("min", reach, nest.shape(array)[axis]))
        per_line = LINE_BYTES // array.type.element.size
        lines = b.ceil_div(extents[-1], per_line)
        lines = b.select(b.test("eq", b.op("mod", lines, _ALIASING_LINES), 0), b.add(lines, 1), lines)
        copy = b.scratch(f"{array.name}_packed", array.type.element, len(axes))
        counters = [b.temporary("pack") for _ in axes]
        source = b.load(array, *(counters[axes.index(axis)] for axis in range(len(axes))))
        # A transposition goes a line of the copy at a time, so that the rows that it reads stay in cache.
        block, transposes = b.temporary("pack"), lane_axis != len(axes) - 1
        row = (block, b.op("min", b.add(block, per_line), extents[-1])) if transposes else (b.ZERO, extents[-1])
        rows = replace(b.loop(counters[-1], *row, b.store(b.load(copy, *counters), source)), cold=True)
        if not transposes and array.type.unit_stride:
            rows = replace(rows, lanes=nest.target.vector_bytes // array.type.element.size)
        for counter, extent in reversed(list(zip(counters[:-1], extents, strict=False))):
            rows = b.loop(counter, 0, extent, rows)
        whole = b.loop(block, 0, extents[-1], rows, step=per_line) if transposes else rows
        prologue.append(n.Allocate(copy, (*extents[:-1], b.mul(lines, per_line)), zeroed=False, span=loop.span))
        prologue += _shared_out(nest, whole, b.product(extents))
        replacements |= {e: n.Load(copy, tuple(e.indices[axis] for axis in axes), span=e.span) for e in group}
        nest.report.did("pack", loop, f"reads `{array.name}` from an aligned copy with this axis last")
    return tuple(prologue), replacements


def _shared_out(nest: Nest, loop: n.For, elements: n.Expr) -> n.Block:
    task, tasks = b.temporary("task"), b.temporary("tasks")
    deserved = n.ThreadCount() if nest.target.eager else b.op("max", b.op("floordiv", elements, _TASK_ELEMENTS), 1)
    bounds, first, last = portion(loop, task, tasks)
    part = (*bounds, replace(loop, start=first, stop=last))
    return n.Assign(tasks, b.op("min", deserved, n.ThreadCount())), threaded(task, tasks, part, loop.span)
