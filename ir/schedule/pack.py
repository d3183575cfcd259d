"""Copy an operand that a nest reads many times, so that a vector loop reads it along aligned rows.

Legal because the nest does not write the operand, and the copy covers whatever the nest can read of it.
"""

from __future__ import annotations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.lanes import varying
from hybrid.ir.analysis.variables import influenced
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import contains, find, variables

LINE_BYTES = 64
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
    if not around:
        return []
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
        reused = any(influenced(outer.body, (outer.var,)).isdisjoint(used) for outer in around)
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
        stmt: n.Stmt = b.store(b.load(copy, *counters), source)
        # A transposition goes a line of the copy at a time, so that the rows that it reads stay in cache.
        block = b.temporary("pack")
        stmt = b.loop(counters[-1], block, b.op("min", b.add(block, per_line), extents[-1]), stmt)
        if lane_axis == len(axes) - 1:
            stmt = b.loop(counters[-1], 0, extents[-1], *stmt.body)
        for counter, extent in reversed(list(zip(counters[:-1], extents, strict=False))):
            stmt = b.loop(counter, 0, extent, stmt)
        if lane_axis != len(axes) - 1:
            stmt = b.loop(block, 0, extents[-1], stmt, step=per_line)
        prologue += [n.Allocate(copy, (*extents[:-1], b.mul(lines, per_line)), zeroed=False, span=loop.span), stmt]
        replacements |= {e: n.Load(copy, tuple(e.indices[axis] for axis in axes), span=e.span) for e in group}
        nest.report.did("pack", loop, f"reads `{array.name}` from an aligned copy with this axis last")
    return tuple(prologue), replacements
