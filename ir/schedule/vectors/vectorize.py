"""Choose the loops whose iterations run in lockstep, and the shape of their register tiles.

Legal when the iterations are independent. The loop may hold anything that `out_of_step` allows: where lanes part
ways, masks keep them apart. A loop whose iterations do depend on each other may be marked to be recast instead.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.cost import constant_trips, has_vector_form
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.lanes import register_lanes, varying
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.costs import carried_inside, is_adjacent, iteration_cost, registers_for, vector_cost
from hybrid.ir.schedule.legality import Verdict, independence, lockstep
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.vectors.jam import choose_jam, jammable, tile_shape
from hybrid.ir.schedule.vectors.pack import packable
from hybrid.ir.schedule.vectors.reduce import is_left_to_llvm, reducible
from hybrid.ir.schedule.vectors.split import split_cost
from hybrid.ir.schedule.vectors.stage import Stages
from hybrid.ir.traverse import blocks, contains, find, map_blocks, rewrite_statements, substitute, variables

_WORTHWHILE = 0.7  # of the scalar cost
_WORTH_A_TRIAL = 1.1
_LIGHT = 8.0  # cycles
_MERGE = 1.0  # cycles that merging the lanes of a reduction adds to each iteration of a short loop
_SHARED_LOADS = 0.6  # of its cost is left to a tile that is interleaved with others
_WHOLE_TRIPS = (2, 4, 8, 16)


class _Choice(NamedTuple):
    loop: n.For
    cost: float  # of an iteration
    needs: Guard
    recast: n.Recast = ""


def vectorize_loops(nest: Nest) -> tuple[list[Stages], Nest]:
    """Also gives what must be put around the loops that read packed copies, once the nest is scheduled."""
    choices = _best(nest, nest.body, {})
    chosen = [choice.loop for choice in choices]
    chosen_ids = set(map(id, chosen))
    _report_refusals(nest, chosen)
    recasts = {id(choice.loop): choice.recast for choice in choices if choice.recast}
    jams: dict[int, int] = {}
    widths: dict[int, int] = {}
    wanted: dict[int, list[tuple[n.For, int, list[n.Load]]]] = {}  # by outermost loop
    for loop, _, needs, recast in choices:
        elements = packable(nest, loop) if nest.options.auto else []
        root = next((outer for outer in nest.path(loop) if isinstance(outer, n.For)), loop)
        if recast:
            nest.rely_on(needs)
            if recast == "split" and elements and not any(id(inner) in chosen_ids for inner in find(loop.body, n.For)):
                wanted.setdefault(id(root), []).append((loop, register_lanes(loop, nest.target), elements))
            continue
        lanes, registers = register_lanes(loop, nest.target), registers_for(nest, loop, elements)
        carried = carried_inside(loop)
        if carried and nest.options.auto and (jam := choose_jam(nest, loop)) and id(outer := jam[0]) not in jams:
            needs |= jam[1]
            registers, copies = tile_shape(nest, loop, registers)
            jams[id(outer)] = min(copies, constant_trips(outer) or copies)
        lanes *= registers
        if (trips := constant_trips(loop)) in _WHOLE_TRIPS and loop.request and not contains(loop.body, n.For):
            lanes = trips  # in one step, so that its indices are constants and a small array can live in registers
        if elements:
            wanted.setdefault(id(root), []).append((loop, lanes, elements))
        nest.did("vectorize", loop, f"vectorised, {lanes} wide", needs)
        widths[id(loop)] = lanes
    roots = [root for root in find(nest.body, n.For) if id(root) in wanted]
    staged = {id(root): Stages(nest, root, wanted[id(root)]) for root in roots}
    replacements = {loop: each for stages in staged.values() for loop, each in stages.replacements.items()}
    for loop in _serial_sums(nest, chosen) if nest.options.auto else ():
        if isinstance(verdict := jammable(nest, loop), Guard):
            nest.rely_on(verdict)
            jams[id(loop)] = 4

    def annotate(block: n.Block, is_jammed: bool) -> n.Block:
        result = []
        for stmt in block:
            jam = jams.get(id(stmt), 1)
            new = map_blocks(stmt, partial(annotate, is_jammed=is_jammed or jam > 1))
            if id(stmt) in replacements and isinstance(new, n.For):
                new = replace(new, body=substitute(new.body, replacements[id(stmt)]))
            if id(stmt) in widths and isinstance(new, n.For):
                new = replace(new, lanes=widths[id(stmt)], body=(*nest.tally("vectorize"), *new.body))
            if jam > 1 and isinstance(new, n.For):
                new = replace(new, jam=jam)
            elif id(stmt) in recasts and isinstance(new, n.For) and not is_jammed:
                new = replace(new, recast=recasts[id(stmt)])
            result.append(staged[id(stmt)].narrowed(new) if id(stmt) in staged else new)
        return tuple(result)

    return list(staged.values()), nest.becomes(annotate(nest.body, False)) if choices or jams else nest


def size_lanes_arrays(block: n.Block) -> n.Block:
    """Names the shapes of a vector loop's arrays before it, where they are made for all lanes at once."""

    def size(loop: n.Stmt) -> n.Stmt | n.Block:
        made = find(loop.body, n.Allocate) if isinstance(loop, n.For) and loop.lanes > 1 else []
        names = {each: b.temporary("extent") for stmt in made for each in stmt.shape if not isinstance(each, n.Const)}
        return (*(n.Assign(var, extent) for extent, var in names.items()), substitute(loop, names)) if names else loop

    return rewrite_statements(block, size)


def _serial_sums(nest: Nest, chosen: list[n.For]) -> list[n.For]:
    """Loops around one float sum that stays scalar. Several such sums at once hide each addition's latency."""
    vector = {id(inner) for loop in chosen for inner in find(loop, n.For)}
    return [
        loop
        for loop in find(nest.body, n.For)
        if not nest.options.fastmath
        and not loop.request
        and not any(id(inner) in vector for inner in find(loop, n.For))
        and any(isinstance(stmt, n.For) for stmt in loop.body)
        and [var.type.is_float for var in carried_inside(loop)] == [True]
        and any(isinstance(stmt, n.Assign) and stmt.var in carried_inside(loop) for stmt in loop.body)
    ]


def _best(nest: Nest, block: n.Block, costs: dict[int, float]) -> list[_Choice]:
    """The choices that make the block cheapest. Notes in `costs`, by id, what an iteration of each loop then takes."""
    chosen: list[_Choice] = []
    for stmt in block:
        inside = [choice for part in blocks(stmt) for choice in _best(nest, part, costs)]
        if isinstance(stmt, n.For) and stmt.cold:
            continue
        if isinstance(stmt, n.For):
            costs[id(stmt)] = iteration_cost(nest, stmt, costs)
            settled = any(choice.loop.request == "vectorize" for choice in inside)
            if own := not settled and (_as_vector(nest, stmt, costs, inside) or _as_recast(nest, stmt, costs, inside)):
                costs[id(stmt)], inside = own.cost, [own, *inside * (own.recast in ("split", "trial"))]
        chosen += inside
    return chosen


def _as_vector(nest: Nest, loop: n.For, costs: dict[int, float], inside: list[_Choice]) -> _Choice | None:
    """If this loop is a better choice than what is inside it."""
    asked = loop.request == "vectorize"
    meant_for_threads = loop.request == "parallel" and contains(loop.body, n.For)
    if not asked and (not nest.options.auto or meant_for_threads or not may(loop.body, Effect.WRITE)):
        return None
    if isinstance(needs := lockstep(nest, loop), Obstacle):
        return None
    cost = vector_cost(nest, loop, packable(nest, loop))
    if carried_inside(loop) and choose_jam(nest, loop):
        cost *= _SHARED_LOADS
    forced = asked or (nest.target.eager and not inside)
    return _Choice(loop, cost, needs) if forced or (cost < costs[id(loop)] and _pays(nest, cost, loop)) else None


def _as_recast(nest: Nest, loop: n.For, costs: dict[int, float], inside: list[_Choice]) -> _Choice | None:
    if not nest.options.auto or loop.request or not (nest.escaping(loop.body) or may(loop.body, Effect.WRITE)):
        return None
    limit = math.inf if nest.target.eager and not inside else _WORTHWHILE * costs[id(loop)]
    if nest.escaping(loop.body) and (needs := reducible(nest, loop)):
        cost = vector_cost(nest, loop) + _MERGE * (not contains(loop.body, n.For))
        if is_left_to_llvm(nest, loop):
            costs[id(loop)] = min(costs[id(loop)], vector_cost(nest, loop))
            return None
        return _Choice(loop, cost, needs, "reduce") if cost < limit else None
    if not (split := split_cost(nest, loop, costs)):
        return None
    if split[0] < limit:
        return _Choice(loop, *split, "split")
    is_outermost = not any(isinstance(outer, n.For | n.While) for outer in nest.path(loop))
    is_close = is_outermost and not nest.options.fastmath and split[0] < _WORTH_A_TRIAL * costs[id(loop)]
    is_simple = not contains(loop.body, n.For, n.While) and costs[id(loop)] > _LIGHT
    return _Choice(loop, costs[id(loop)], split[1], "trial") if is_close and is_simple else None


def _pays(nest: Nest, cost: float, loop: n.For) -> bool:
    return cost < _WORTHWHILE * iteration_cost(nest, loop, {})


def vector_request(nest: Nest, loop: n.For) -> Verdict:
    """A long NumPy sum has vector loops of its own, which then meet the request."""
    has_lanes = any(inner.var.temporary and inner.request == "vectorize" for inner in find(loop.body, n.For))
    return independence(nest, loop) if has_lanes else lockstep(nest, loop)


def _report_refusals(nest: Nest, chosen: list[n.For]) -> None:
    """Only an innermost loop owes a reason."""
    covered = {id(inner) for loop in chosen for inner in find(loop, n.For)}
    for loop in find(nest.body, n.For):
        asked = loop.request == "vectorize" and not loop.var.temporary
        if asked and isinstance(verdict := vector_request(nest, loop), Obstacle):
            nest.report.warn(f"`for {loop.var.name}` is not vectorised: {verdict}", loop.span)
        if nest.options.auto and id(loop) not in covered and not loop.cold and not contains(loop.body, n.For):
            nest.report.refused("vectorize", loop, *_why_scalar(nest, loop))


def _why_scalar(nest: Nest, loop: n.For) -> tuple[Obstacle, str]:
    """With advice only if following it would be enough."""
    if isinstance(verdict := lockstep(nest, loop), Obstacle):
        return verdict, ""
    if not may(loop.body, Effect.WRITE):
        return o.StoresNothing(), ""
    changing, elements = varying(loop), find(loop.body, n.Load)
    apart = [element for element in elements if not is_adjacent(nest, element, loop, changing)]
    dense = {e.array: replace(e.array, type=replace(e.array.type, unit_stride=True)) for e in apart}
    strided = [e for e in apart if is_adjacent(nest, replace(e, array=dense[e.array]), loop, changing)]
    if strided and _pays(nest, vector_cost(nest, loop, strided), loop):
        names = " and ".join(dict.fromkeys(f"`{element.array.name}`" for element in strided))
        return o.Strided(strided[0].array.name), f"contiguous {names} would let it be vectorised"
    for op in find(loop.body, n.Op):
        if not has_vector_form(op) and not changing.isdisjoint(variables(op)):
            return o.ScalarOperation(o.Place.of(op.span, loop.span, op.span.text or op.name)), ""
    for element in apart:
        return o.Scattered(o.Place.of(element.span, loop.span, element.span.text or element.array.name)), ""
    return o.NoGain(), ""
