"""Rough costs, in cycles: of a loop as scalar or as vector code, and of a nest for the sizes at hand."""

from __future__ import annotations

from collections.abc import Callable, Collection

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import effects
from hybrid.ir.analysis.lanes import MAX_INTERLEAVE, register_lanes, varying
from hybrid.ir.analysis.symbols import Symbols
from hybrid.ir.fold import fold
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.target import Target
from hybrid.ir.traverse import blocks, bound_in, find, operands, rewrite, substitute, variables, walk
from hybrid.ir.types import FLOAT

UNKNOWN_TRIPS = 24
_VECTOR_FUNCTIONS = ("exp", "log", "tanh", "sigmoid")


def constant_trips(loop: n.For) -> int | None:
    start, stop, step = loop.start, loop.stop, loop.step
    if isinstance(start, n.Const) and isinstance(stop, n.Const) and isinstance(step, n.Const) and step.value:
        return max(0, -((int(start.value) - int(stop.value)) // int(step.value)))
    return None


def is_one_vector(loop: n.For) -> bool:
    """Whether all its iterations run in one step, which dividing it would spoil."""
    return loop.lanes > 1 and loop.lanes == constant_trips(loop)


def trip_count(loop: n.For) -> n.Expr:
    """For bounds far from overflow, and a positive or constant step. Negative for some empty loops."""
    if isinstance(loop.step, n.Const) and loop.step.value < 0:
        return rewrite(b.ceil_div(b.sub(loop.start, loop.stop), -int(loop.step.value)), fold)
    return rewrite(b.ceil_div(b.sub(loop.stop, loop.start), loop.step), fold)


def _operation(op: n.Op) -> tuple[float, bool]:
    """Its cost, and whether a vector of them costs no more."""
    divides = op.name in ("floordiv", "mod", "fmod", "gcd")
    if divides and not (op.type.is_integer and isinstance(op.args[1], n.Const)):
        return 15, False
    if INTRINSICS[op.name].transcendental:
        return 25, op.name in _VECTOR_FUNCTIONS
    return 4 if divides or op.name in ("div", "sqrt") else 0.5, True


def has_vector_form(op: n.Op) -> bool:
    return _operation(op)[1]


def _own_cost(stmt: n.Stmt, element: Callable[[n.Load, bool], float], share: Callable[[n.Op], float]) -> float:
    total = 0.25
    for node in walk(stmt.condition if isinstance(stmt, n.Check) else operands(stmt)):
        if isinstance(node, n.Load):
            total += element(node, any(node is place for place in effects(stmt).writes))
        elif isinstance(node, n.Op) and (node.args[0].type.name != "int64" or _operation(node)[0] > 1):
            total += _operation(node)[0] * share(node)
    return total


def scalar_cost(stmt: n.Stmt) -> float:
    """Of the statement itself, without its blocks."""
    return _own_cost(stmt, lambda _, writes: 1 if writes else 0.5, lambda _: 1)


def estimate(block: n.Block, own: Callable[[n.Stmt], float] = scalar_cost) -> float:
    """With a guess for each trip count that is not known."""
    total = 0.0
    for stmt in block:
        inner = sum(estimate(part, own) for part in blocks(stmt))
        total += own(stmt) + inner * (guessed_trips(stmt) if isinstance(stmt, n.For | n.While) else 1)
    return total


def guessed_trips(loop: n.For | n.While) -> int:
    known = constant_trips(loop) if isinstance(loop, n.For) else None
    return UNKNOWN_TRIPS if known is None else min(known, UNKNOWN_TRIPS)


def lane_gap(element: n.Load, loop: n.For, changing: Collection[n.Var], symbols: Symbols) -> int | None:
    """How many elements lie from one iteration's to the next one's, if that is a known constant."""
    moving = [axis for axis, index in enumerate(element.indices) if any(v in changing for v in variables(index))]
    if not moving:
        return 0
    if moving != [len(element.indices) - 1] or not element.array.type.unit_stride or not isinstance(loop.step, n.Const):
        return None
    index = element.indices[-1]
    p = symbols.modular(index)
    parts = symbols.split(p, loop.var) if p is not None else None
    if not parts or any(v in changing and v is not loop.var for v in variables(index)):
        return None
    return parts[0] * int(loop.step.value) or None


def is_adjacent(element: n.Load, loop: n.For, changing: Collection[n.Var], symbols: Symbols) -> bool:
    """Whether each iteration's element is the last one's, or its neighbour in memory."""
    return lane_gap(element, loop, changing, symbols) in (-1, 0, 1)


def vector_cost(loop: n.For, symbols: Symbols, target: Target, packed: Collection[n.Load]) -> float:
    """Of one iteration, when they run in lockstep. The elements `packed` count as contiguous."""
    changing = varying(loop)
    lanes = max(1, min(register_lanes(loop, target), guessed_trips(loop)))

    inner = {stmt.var for stmt in find(loop.body, n.For)}

    def element(load: n.Load, writes: bool) -> float:
        gap = 1 if load in packed else lane_gap(load, loop, changing, symbols)
        if gap is not None and abs(gap) <= 1:
            # A window that slides along a row straddles cache lines.
            slides = gap and load not in packed and not inner.isdisjoint(variables(load.indices[-1]))
            return (2 if slides else 1) / lanes
        if gap and abs(gap) <= MAX_INTERLEAVE and (target.cheap_masks if writes else target.masked_memory):
            return 2 * abs(gap) / lanes
        return (2 if writes else 1.2) if target.cheap_masks else 2.5

    def share(op: n.Op) -> float:
        return 1 / lanes if has_vector_form(op) or changing.isdisjoint(variables(op)) else 1.2

    return estimate(loop.body, lambda stmt: _own_cost(stmt, element, share) - 0.25 * (1 - 1 / lanes))


def work(block: n.Block) -> n.Expr:
    """The cost of `block`, as a FLOAT expression that can be evaluated just before it."""
    inner = bound_in(block)

    def total(statements: n.Block, outer: dict[n.Var, n.Expr], lanes: int) -> n.Expr:
        # Vector code soon waits for memory, so its gain is capped.
        terms: list[n.Expr] = [b.constant(round(sum(map(scalar_cost, statements)) / min(lanes, 6), 2), FLOAT)]
        for stmt in statements:
            if isinstance(stmt, n.For):
                count = substitute(trip_count(stmt), outer)
                if any(variable in inner for variable in variables(count)) or find(count, n.Load):
                    count = b.lift(UNKNOWN_TRIPS)
                middle = b.add(substitute(stmt.start, outer), b.op("floordiv", count, 2))
                each = total(stmt.body, outer | {stmt.var: middle}, max(lanes, stmt.lanes))
                terms.append(b.op("mul", b.cast(b.op("max", count, 0), FLOAT), each))
            elif parts := [total(part, outer, lanes) for part in blocks(stmt) if part]:
                longest = b.combined("max", parts)
                terms.append(
                    b.op("mul", longest, b.constant(UNKNOWN_TRIPS, FLOAT)) if isinstance(stmt, n.While) else longest
                )
        return b.combined("add", terms)

    return rewrite(total(block, {}, 1), fold)
