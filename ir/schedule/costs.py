"""Rough cycles for one iteration of a loop, as scalar code and in lanes, and how many lanes suit it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Set

from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import estimate, guessed_trips, has_vector_form, latency, own_cost, scalar_cost
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.lanes import (
    MAX_INTERLEAVE,
    differs,
    diverges,
    holds_divergence,
    register_lanes,
    row_reads,
    row_writes,
    varying,
)
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import blocks, contains, find, operands, variables, walk

MISPREDICTION = 5.0  # of a branch on data, on average
_IDLE_LANES = 1.4  # what waiting for the slowest lane makes of a loop's cost
_GATHER, _SCATTER, _UPDATE = 2.0, 2.5, 3.2
_TILE_BYTES = 256
_TILE_REGISTERS = 8
_LATENCY_REGISTERS = 4  # of independent work, which hide a chain of operations
_LONG_CHAIN, _MAX_DOUBLED = 40, 300  # cycles
_ROWS = 8  # that are read side by side; more would fight for the same sets of the cache


def is_unpredictable(nest: Nest, condition: n.Expr) -> bool:
    """Tests of an integer's range are taken to be borders, which nearly always go one way."""

    def is_data(root: object) -> bool:
        local = nest.symbols.local.keys() - nest.symbols.loops.keys()
        return bool(find(root, n.Load)) or not local.isdisjoint(variables(root))

    return any(
        is_data(node)
        for node in walk(condition)
        if (isinstance(node, n.Op) and node.type.is_bool and (node.args[0].type.is_float or node.name in ("eq", "ne")))
        or (isinstance(node, n.Load | n.Var) and node.type.is_bool)
        or (isinstance(node, n.Cast) and node.type.is_bool and not node.value.type.is_bool)
    )


def plain_cost(nest: Nest, block: n.Block, known: Mapping[int, float]) -> float:
    """`known` has, by id, the cost of an iteration of loops inside. The others run as they are marked."""
    total = 0.0
    for stmt in block:
        total += scalar_cost(stmt)
        if isinstance(stmt, n.For | n.While):
            total += guessed_trips(stmt) * (known.get(id(stmt)) or iteration_cost(nest, stmt, known))
        elif isinstance(stmt, n.If):
            total += sum(plain_cost(nest, side, known) for side in blocks(stmt))
            if is_unpredictable(nest, stmt.condition):  # LLVM may turn one that only assigns into selects
                total += MISPREDICTION * (1 if may((stmt,), Effect.WRITE | Effect.BREAK) else 0.4)
    return total


def iteration_cost(nest: Nest, loop: n.For | n.While, known: Mapping[int, float]) -> float:
    if isinstance(loop, n.For) and (loop.lanes > 1 or loop.recast == "reduce"):
        return vector_cost(nest, loop)
    own = scalar_cost(loop) if isinstance(loop, n.While) else 0
    return max(own + plain_cost(nest, loop.body, known), latency(loop))


def lane_gap(nest: Nest, element: n.Load, loop: n.For, changing: Set[Variable]) -> int | None:
    """How many elements lie from one iteration's to the next one's, if that is a known constant."""
    type, total = element.array.type, 0
    strides = {type.rank - 1: int(type.unit_stride), type.rank - 2: type.packed_row}
    for axis, index in enumerate(element.indices):
        if not differs(index, changing):
            continue
        p = nest.symbols.modular(index)
        parts = nest.symbols.split(p, loop.var) if p is not None else None
        if not parts or not parts[0] or not strides.get(axis) or differs(index, changing - {loop.var}):
            return None
        if not isinstance(loop.step, n.Const) or element.array in changing:
            return None
        total += parts[0] * int(loop.step.value) * strides[axis]
    return 1 if element.array in changing else total


def is_adjacent(nest: Nest, element: n.Load, loop: n.For, changing: Set[Variable]) -> bool:
    """Whether each iteration's element is the last one's, or its neighbour in memory."""
    return lane_gap(nest, element, loop, changing) in (-1, 0, 1)


def transposed_rows(nest: Nest, loop: n.For) -> list[n.Load]:
    """The elements that code generation will move as pieces of each lane's row."""
    changing = varying(loop)
    rows = [e for inner in find(loop.body, n.For) for e in row_reads(inner, changing) + row_writes(inner, changing)]
    return [element for element in rows if not is_adjacent(nest, element, loop, changing)]


def vector_cost(nest: Nest, loop: n.For, packed: Collection[n.Load] = ()) -> float:
    """When iterations run in lockstep. The elements `packed` count as contiguous."""
    changing, target = varying(loop), nest.target
    lanes = max(1, min(register_lanes(loop, target), guessed_trips(loop)))
    inner, transposed = {stmt.var for stmt in find(loop.body, n.For)}, transposed_rows(nest, loop)
    stores = () if target.cheap_masks else find(loop.body, n.Store)
    updated = [
        store.target for store in stores if isinstance(store.value, n.Op) and store.value.args[0] == store.target
    ]

    def element(load: n.Load, writes: bool) -> float:
        gap = 1 if load in packed else lane_gap(nest, load, loop, changing)
        if gap is not None and abs(gap) <= 1:
            # A window that slides along a row straddles cache lines.
            slides = gap and load not in packed and not inner.isdisjoint(variables(load.indices[-1:]))
            return (2 if slides and load.array not in changing else 1) / lanes
        if gap and abs(gap) <= MAX_INTERLEAVE and (target.cheap_masks or not writes):
            return 1.5 * abs(gap) / lanes
        if load in transposed:
            return 6 * load.type.size / LINE_BYTES
        if load in updated:
            return _UPDATE / 2
        return (_SCATTER if writes else _GATHER) * (0.7 if target.cheap_masks else 1)

    def share(op: n.Op) -> float:
        return 1 / lanes if has_vector_form(op) or not differs(op, changing) else 1.2

    def total(block: n.Block) -> float:
        cost = 0.0
        for stmt in block:
            own, inside = own_cost(stmt, element, share) - 0.25 * (1 - 1 / lanes), sum(map(total, blocks(stmt)))
            if isinstance(stmt, n.For | n.While):
                inside += own if isinstance(stmt, n.While) else 0
                inside *= guessed_trips(stmt) * (_IDLE_LANES if diverges(stmt, changing) else 1)
            cost += own + inside
        return cost

    return total(loop.body)


def carried_inside(loop: n.For | n.While) -> list[n.Var]:
    """The variables that the loops inside carry, and that take a vector register."""
    outside = _outside_loops(loop.body)
    inner = tuple(stmt for stmt in outside if isinstance(stmt, n.For | n.While))
    inside = {stmt.var for stmt in find(inner, n.Assign) if not stmt.var.type.is_bool}
    own = [stmt.var for stmt in outside if isinstance(stmt, n.Assign) and stmt.var in inside]
    return list(dict.fromkeys(own + [var for each in inner for var in carried_inside(each)]))


def sole_tile(block: n.Block) -> n.For | None:
    """The register tile that ends the block, perhaps under conditions, if there is no loop before it."""
    match block[-1:] if not contains(block[:-1], n.For, n.While) else ():
        case (n.If(_, then, ()),):
            return sole_tile(then)
        case (n.For() as loop,) if loop.lanes > 1 and carried_inside(loop):
            return loop
    return None


def _outside_loops(block: n.Block) -> list[n.Stmt]:
    return [
        s for stmt in block for s in (_outside_loops(stmt.then + stmt.otherwise) if isinstance(stmt, n.If) else [stmt])
    ]


def _is_long_chain(loop: n.For) -> bool:
    """Whether the processor cannot see from one iteration to the next."""
    return not contains(loop.body, n.For, n.While) and _LONG_CHAIN <= estimate(loop.body) <= _MAX_DOUBLED


def registers_for(nest: Nest, loop: n.For, packed: Collection[n.Load] = ()) -> int:
    """For each value, a power of two: what the loops inside carry waits on latency, so several go side by side."""
    changing, carried = varying(loop), len(carried_inside(loop))
    most = min(_TILE_REGISTERS, _TILE_BYTES // nest.target.vector_bytes)
    count = most // carried if carried else 1 + _is_long_chain(loop)
    if holds_divergence(loop, changing) or (contains(loop.body, n.Allocate) and contains(loop.body, n.For, n.While)):
        count = min(most, _LATENCY_REGISTERS) if carried <= _LATENCY_REGISTERS else 2
    else:
        innermost = [inner for inner in find(loop.body, n.For) if not contains(inner.body, n.For)]
        read = find(tuple(operands(stmt) for inner in innermost for stmt in inner.body), n.Load)
        gaps = [lane_gap(nest, element, loop, changing) for element in read if element not in packed]
        if any(gap is None or abs(gap) > MAX_INTERLEAVE for gap in gaps):
            count = min(count, _ROWS // register_lanes(loop, nest.target))
    return 1 << max(count, 1).bit_length() - 1
