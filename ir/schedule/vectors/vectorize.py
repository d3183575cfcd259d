"""Choose the loops whose iterations run in lockstep, and the shape of their register tiles.

Legal when the iterations are independent. The loop may hold others, as long as all lanes agree on their bounds.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.cost import (
    constant_trips,
    estimate,
    guessed_trips,
    has_vector_form,
    is_adjacent,
    scalar_cost,
    vector_cost,
)
from hybrid.ir.analysis.effects import Effect, may, written_elements
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.lanes import register_lanes, varying
from hybrid.ir.analysis.variables import in_picked_row, picked_by
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import Verdict, independence, lockstep
from hybrid.ir.schedule.loops.promote import notes_a_store
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.vectors.jam import choose_jam, jammable
from hybrid.ir.schedule.vectors.pack import packable
from hybrid.ir.schedule.vectors.stage import Stages
from hybrid.ir.traverse import blocks, contains, find, map_blocks, substitute, variables

_WORTHWHILE = 0.7  # of the scalar cost
_LIGHT = 8.0  # cycles
_SHARED_LOADS = 0.6  # of its cost is left to a tile that is interleaved with others
_TILE_BYTES = 256
_TILE_REGISTERS = 8
_WHOLE_TRIPS = (2, 4, 8, 16)
_ROW_BYTES = 128  # in one step along a picked row: fewer instructions a row leave more rows in flight


def vectorize_loops(nest: Nest) -> tuple[list[Stages], Nest]:
    """Also gives what must be put around the loops that read packed copies, once the nest is scheduled."""
    _, choices = _best(nest, nest.body)
    chosen = [loop for loop, _ in choices]
    _report_refusals(nest, chosen)
    jams: dict[int, int] = {}
    widths: dict[int, int] = {}
    wanted: dict[int, list[tuple[n.For, int, list[n.Load]]]] = {}  # by outermost loop
    for loop, needs in choices:
        lanes = register_lanes(loop, nest.target)
        if _accumulators(loop):
            registers = min(_TILE_REGISTERS, _TILE_BYTES // nest.target.vector_bytes) // len(_accumulators(loop))
            if nest.options.auto and (jam := choose_jam(nest, loop)) and id(outer := jam[0]) not in jams:
                needs |= jam[1]
                registers = max(1, min(registers, nest.target.vector_registers // 8))
                spare = nest.target.vector_registers - registers - 2
                jams[id(outer)] = min(6, spare // (registers * len(_accumulators(loop))))
            lanes *= 1 << max(registers, 1).bit_length() - 1
        elif _along_picked_row(nest, loop):
            lanes *= max(_ROW_BYTES // nest.target.vector_bytes, 1)
        if (trips := constant_trips(loop)) in _WHOLE_TRIPS and loop.request and not contains(loop.body, n.For):
            lanes = trips  # in one step, so that its indices are constants and a small array can live in registers
        if nest.options.auto and (elements := packable(nest, loop)):
            root = next((outer for outer in nest.path(loop) if isinstance(outer, n.For)), loop)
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

    def annotate(block: n.Block) -> n.Block:
        result = []
        for stmt in block:
            new = map_blocks(stmt, annotate)
            if id(stmt) in widths and isinstance(new, n.For):
                body = substitute(new.body, replacements.get(id(stmt), {}))
                new = replace(new, lanes=widths[id(stmt)], body=(*nest.tally("vectorize"), *body))
            if jams.get(id(stmt), 1) > 1 and isinstance(new, n.For):
                new = replace(new, jam=jams[id(stmt)])
            result.append(staged[id(stmt)].narrowed(new) if id(stmt) in staged else new)
        return tuple(result)

    return list(staged.values()), nest.becomes(annotate(nest.body)) if widths or jams else nest


def _along_picked_row(nest: Nest, loop: n.For) -> bool:
    """Whether it is a light loop that stores to a row which a loaded index picks."""
    if not nest.options.auto or contains(loop.body, n.For, n.If) or estimate(loop.body) > _LIGHT:
        return False
    picked = {var for outer in nest.path(loop) if isinstance(outer, n.For) for var in picked_by(outer)}
    return any(in_picked_row(element, picked) for element in written_elements(loop.body))


def _accumulators(loop: n.For | n.While) -> list[n.Var]:
    """The variables that the loops inside carry, and that take a vector register."""
    outside = _outside_loops(loop.body)
    inner = tuple(stmt for stmt in outside if isinstance(stmt, n.For | n.While))
    inside = {stmt.var for stmt in find(inner, n.Assign) if not notes_a_store(stmt)}
    own = [stmt.var for stmt in outside if isinstance(stmt, n.Assign) and stmt.var in inside]
    return list(dict.fromkeys(own + [var for each in inner for var in _accumulators(each)]))


def _outside_loops(block: n.Block) -> list[n.Stmt]:
    return [
        s for stmt in block for s in (_outside_loops(stmt.then + stmt.otherwise) if isinstance(stmt, n.If) else [stmt])
    ]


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
        and [var.type.is_float for var in _accumulators(loop)] == [True]
        and any(isinstance(stmt, n.Assign) and stmt.var in _accumulators(loop) for stmt in loop.body)
    ]


def _best(nest: Nest, block: n.Block) -> tuple[float, list[tuple[n.For, Guard]]]:
    """The least cost of the block, and the loops to vectorise for it."""
    total, chosen = 0.0, []
    for stmt in block:
        parts = [_best(nest, part) for part in blocks(stmt)]
        cost, loops = sum(cost for cost, _ in parts), [loop for _, found in parts for loop in found]
        settled = any(loop.request == "vectorize" for loop, _ in loops)
        if isinstance(stmt, n.For) and not settled and (own := _as_vector(nest, stmt, cost, bool(loops))):
            cost, loops = own[0], [(stmt, own[1])]
        total += scalar_cost(stmt) + cost * (guessed_trips(stmt) if isinstance(stmt, n.For | n.While) else 1)
        chosen += loops
    return total, chosen


def _as_vector(nest: Nest, loop: n.For, otherwise: float, holds_vector_loops: bool) -> tuple[float, Guard] | None:
    """The cost of an iteration, if this loop is a better choice than what is inside it."""
    asked = loop.request == "vectorize"
    meant_for_threads = loop.request == "parallel" and contains(loop.body, n.For)
    if not asked and (not nest.options.auto or meant_for_threads or not may(loop.body, Effect.WRITE)):
        return None
    if isinstance(needs := lockstep(nest, loop), Obstacle):
        return None
    cost = vector_cost(loop, nest.symbols, nest.target, packable(nest, loop))
    if _accumulators(loop) and choose_jam(nest, loop):
        cost *= _SHARED_LOADS
    forced = asked or (nest.target.eager and not holds_vector_loops)
    return (cost, needs) if forced or (cost < otherwise and _pays(cost, loop)) else None


def _pays(cost: float, loop: n.For) -> bool:
    return cost < _WORTHWHILE * estimate(loop.body)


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
        if nest.options.auto and id(loop) not in covered and not contains(loop.body, n.For):
            nest.report.refused("vectorize", loop, *_why_scalar(nest, loop))


def _why_scalar(nest: Nest, loop: n.For) -> tuple[Obstacle, str]:
    """With advice only if following it would be enough."""
    if isinstance(verdict := lockstep(nest, loop), Obstacle):
        return verdict, ""
    if not may(loop.body, Effect.WRITE):
        return o.StoresNothing(), ""
    changing, elements = varying(loop), find(loop.body, n.Load)
    apart = [element for element in elements if not is_adjacent(element, loop, changing, nest.symbols)]
    dense = {e.array: replace(e.array, type=replace(e.array.type, unit_stride=True)) for e in apart}
    strided = [e for e in apart if is_adjacent(replace(e, array=dense[e.array]), loop, changing, nest.symbols)]
    if strided and _pays(vector_cost(loop, nest.symbols, nest.target, strided), loop):
        names = " and ".join(dict.fromkeys(f"`{element.array.name}`" for element in strided))
        return o.Strided(strided[0].array.name), f"contiguous {names} would let it be vectorised"
    for op in find(loop.body, n.Op):
        if not has_vector_form(op) and not changing.isdisjoint(variables(op)):
            return o.ScalarOperation(o.Place.of(op.span, loop.span, op.span.text or op.name)), ""
    for element in apart:
        return o.Scattered(o.Place.of(element.span, loop.span, element.span.text or element.array.name)), ""
    return o.NoGain(), ""
