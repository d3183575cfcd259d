"""What loops cost in fuel, and which are light enough to run without polls. `polling` has them pay."""

from __future__ import annotations

import math
from collections.abc import Set

from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, only_prefetches, scalar_cost
from hybrid.ir.analysis.effects import Effect, is_steady, may
from hybrid.ir.analysis.lanes import diverges
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.traverse import blocks, find, remembered

_HEAVIEST = 1 << 20  # cycles that one iteration is charged at most
_BRIEF = 1 << 12  # cycles, up to which a loop whose length is known counts as one statement
_LIGHT = 64  # cycles of one iteration, up to which setting up a strip would show


def _cycles(block: n.Block) -> tuple[float, bool]:
    """What the block costs apart from the loops that pay for themselves, and whether it has any."""
    parts = [_cycles_of(stmt) for stmt in block]
    return sum(cost for cost, _ in parts), any(found for _, found in parts)


@remembered
def _cycles_of(stmt: n.Stmt) -> tuple[float, bool]:
    inner, is_long = _cycles(tuple(each for part in blocks(stmt) for each in part))
    if isinstance(stmt, n.For | n.While):
        trips = _most_trips(stmt)
        is_long = is_long or trips is None or trips * (inner + 1) > _BRIEF
        inner = 0 if is_long or not trips else trips * (inner + 1)
    elif isinstance(stmt, n.Allocate):  # it pays by its size, and a strip would not look at the flag
        is_long = math.prod(e.value if isinstance(e, n.Const) else _BRIEF for e in stmt.shape) >= _BRIEF
    return scalar_cost(stmt) + inner, is_long


def _most_trips(loop: n.For | n.While) -> int | None:
    if isinstance(loop, n.While) or loop.threaded:
        return None
    if only_prefetches(loop):
        return 1  # a few lines of one row
    return constant_trips(loop)


def has_long_loops(block: n.Block) -> bool:
    return any(_cycles_of(stmt)[1] for stmt in block)


@remembered
def weight_of(loop: n.For | n.While) -> int:
    """Of one iteration. A power of two, so that it takes a shift."""
    own = scalar_cost(loop) if isinstance(loop, n.While) else 0
    return min(1 << int(own + _cycles(loop.body)[0]).bit_length(), _HEAVIEST)


def runs_in_strips(stmt: n.Stmt) -> bool:
    return isinstance(stmt, n.For) and not stmt.threaded and has_long_loops((stmt,)) and not has_long_loops(stmt.body)


def _is_foreseeable(inner: n.For, outer: n.For) -> bool:
    """Whether the inner loop's length can be computed before the outer one starts."""
    return isinstance(inner.step, n.Const) and is_steady((inner.start, inner.stop), (outer,))


def _is_light(loop: n.For) -> bool:
    return not has_long_loops(loop.body) and weight_of(loop) <= _LIGHT


def light_rows(loop: n.For) -> list[n.For]:
    """The long loops in its body, if they are all light and foreseeable, and there is little else."""
    if weight_of(loop) > _LIGHT or may(loop.body, Effect.STALL | Effect.ALLOCATE):
        return []
    rows = [inner for inner in find(loop.body, n.For) if has_long_loops((inner,))]
    return rows if all(not row.threaded and _is_light(row) and _is_foreseeable(row, loop) for row in rows) else []


def light_nest(loop: n.For, in_lanes: Set[Variable] | None) -> list[n.For]:
    """The loop, if it is light. In a tile, also the loops of a reduction that ends in a light one."""
    levels = [loop]
    while in_lanes and len(body := levels[-1].body) == 1 and isinstance(body[0], n.For):
        if diverges(body[0], in_lanes):
            break
        levels.append(body[0])
    return levels if _is_light(levels[-1]) and all(_is_foreseeable(inner, loop) for inner in levels[1:]) else []
