"""Rough costs, in cycles: of statements, and of a nest for the sizes at hand."""

from __future__ import annotations

from collections.abc import Callable

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, effects, may, written_elements
from hybrid.ir.fold import fold
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.traverse import (
    blocks,
    bound_in,
    contains,
    find,
    operands,
    remembered,
    rewrite,
    substitute,
    variables,
    walk,
)
from hybrid.ir.types import FLOAT

UNKNOWN_TRIPS = 24
_LOAD_LATENCY = 5


def constant_trips(loop: n.For) -> int | None:
    start, stop, step = loop.start, loop.stop, loop.step
    if isinstance(start, n.Const) and isinstance(stop, n.Const) and isinstance(step, n.Const) and step.value:
        return max(0, -((int(start.value) - int(stop.value)) // int(step.value)))
    return None


def is_one_vector(loop: n.For) -> bool:
    """Whether all its iterations run in one step, which dividing it would spoil."""
    return loop.lanes > 1 and loop.lanes == constant_trips(loop)


def only_prefetches(loop: n.For | n.While) -> bool:
    return bool(loop.body) and all(isinstance(stmt, n.Prefetch) for stmt in loop.body)


def holds_fma(root: object) -> bool:
    return any(op.name == "fma" for op in find(root, n.Op))


def trip_count(loop: n.For) -> n.Expr:
    """For bounds far from overflow, and a positive or constant step. Negative for some empty loops."""
    if isinstance(loop.step, n.Const) and loop.step.value < 0:
        return rewrite(b.ceil_div(b.sub(loop.start, loop.stop), -int(loop.step.value)), fold)
    return rewrite(b.ceil_div(b.sub(loop.stop, loop.start), loop.step), fold)


def _operation(op: n.Op) -> tuple[float, bool]:
    """Its cost, and whether a vector of them costs no more."""
    divides = op.name in ("floordiv", "mod", "fmod", "gcd", "quotient", "remainder")
    if divides and not (op.type.is_integer and isinstance(op.args[1], n.Const)):
        return 15, False
    if INTRINSICS[op.name].transcendental:
        return 25, op.type.is_float
    return 4 if divides or op.name in ("div", "sqrt") else 0.5, True


def has_vector_form(op: n.Op) -> bool:
    return _operation(op)[1]


def own_cost(stmt: n.Stmt, element: Callable[[n.Load, bool], float], share: Callable[[n.Op], float]) -> float:
    total = 0.25
    for node in walk(stmt.condition if isinstance(stmt, n.Check) else operands(stmt)):
        if isinstance(node, n.Load):
            total += element(node, any(node is place for place in effects(stmt).writes))
        elif isinstance(node, n.Op) and (node.args[0].type.name != "int64" or _operation(node)[0] > 1):
            total += _operation(node)[0] * share(node)
    return total


@remembered
def scalar_cost(stmt: n.Stmt) -> float:
    """Of the statement itself, without its blocks."""
    return own_cost(stmt, lambda _, writes: 1 if writes else 0.5, lambda _: 1)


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


def latency(loop: n.For | n.While) -> float:
    """How long each iteration of an innermost loop waits for the one before."""
    if contains(loop.body, n.For, n.While):
        return 0
    ready: dict[object, float] = {}  # when each variable, and the last store to each array, is
    stored = written_elements(loop.body)

    def when(expr: n.Expr) -> float:
        match expr:
            case n.Load(array, indices):
                return max([ready.get(array, 0) * (expr not in stored), *map(when, indices)]) + _LOAD_LATENCY
            case n.Op(_, args):
                return max(map(when, args)) + max(2 * _operation(expr)[0], 3.5 if args[0].type.is_float else 1)
            case n.Cast(value):
                return when(value)
            case n.Select(condition, if_true, if_false):
                return max(map(when, (condition, if_true, if_false))) + 1
        return ready.get(expr, 0)

    def run(block: n.Block, decided: float) -> None:
        for stmt in block:
            if isinstance(stmt, n.Assign | n.Store):
                ready[stmt.var if isinstance(stmt, n.Assign) else stmt.target.array] = max(decided, when(stmt.value))
            elif isinstance(stmt, n.If):  # one that stores is a branch, past which the processor guesses its way
                is_select = not may((stmt,), Effect.WRITE)
                run(stmt.then + stmt.otherwise, max(decided, when(stmt.condition) * is_select))

    run(loop.body * 2, 0)
    before = dict(ready)
    run(loop.body, 0)
    return max((ready[place] - before[place] for place in ready), default=0)


def _segment_length(loop: n.For, around: n.Block) -> n.Expr | None:
    """Of `for p in range(starts[i], ...): ... items[p]`, if the segments share the items evenly. Never a low guess."""
    inner = bound_in(around)
    loaded = find(tuple(stmt.value for stmt in find(around, n.Assign) if stmt.var is loop.start), n.Load)
    starts = [load.array for load in loaded if len(load.indices) == 1 and load.array not in inner]
    counters = {(each.var,) for each in find(loop, n.For) if each is loop or each.start is loop.var}  # or its blocks'
    items = [e.array for e in find(loop.body, n.Load) if e.indices[:1] in counters and e.array not in inner]
    if not starts or not items or not isinstance(loop.step, n.Const) or loop.step.value < 1:
        return None
    segments = b.op("max", b.sub(n.Extent(starts[0], 0), 1), 1)
    mean = b.op("floordiv", b.op("floordiv", n.Extent(items[0], 0), segments), loop.step)
    return b.op("max", mean, UNKNOWN_TRIPS if loop.step == b.ONE else 1)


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
                    count = _segment_length(stmt, block) or b.lift(UNKNOWN_TRIPS)
                middle = b.add(substitute(stmt.start, outer), b.op("floordiv", count, 2))
                each = total(
                    stmt.body, outer | {stmt.var: middle}, max(lanes, stmt.lanes, 4 * (stmt.recast == "reduce"))
                )
                terms.append(b.op("mul", b.cast(b.op("max", count, 0), FLOAT), each))
            elif parts := [total(part, outer, lanes) for part in blocks(stmt) if part]:
                longest = b.combined("max", parts)
                terms.append(
                    b.op("mul", longest, b.constant(UNKNOWN_TRIPS, FLOAT)) if isinstance(stmt, n.While) else longest
                )
        return b.combined("add", terms)

    return rewrite(total(block, {}, 1), fold)
