"""`for` and `while`: finding the types at a loop's head, or unrolling the loop."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hybrid.frontend.numbers import scalars
from hybrid.frontend.numbers.scalars import is_narrow, warn_of_narrow_sum
from hybrid.frontend.operations import iteration
from hybrid.frontend.operations.iteration import ONE, ZERO, Plan
from hybrid.frontend.operations.joins import DEAD, carry, join_bindings, merge
from hybrid.frontend.operations.variables import snapshot
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.liveness import bound_names, read_names
from hybrid.frontend.state.scope import Edge, Exits, Jump, Variables, resolve_jumps
from hybrid.frontend.state.values import (
    Group,
    Known,
    Number,
    Origin,
    Origins,
    Scalar,
    Value,
    is_number,
    is_sequence,
    origins_of,
    python_value,
    type_of,
    unite,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError, InternalError
from hybrid.ir.types import BOOL, INT

Loop = ast.For | ast.While
Bounds = tuple[Number, Number, Number]
_EXACT_VISITS = 8
_PASSES = 1000


@dataclass
class _Pass:
    """One translation of a loop's body, under one guess at the types at its head."""

    body: list[n.Stmt]
    exits: Exits
    back_edges: list[Edge]
    exhausted: Variables | None  # the state when the loop ends without a `break`, if it can
    wrap: Callable[[n.Block], n.Block]


def _key(cx: Context, node: Loop) -> Hashable:
    marker = node.target if isinstance(node, ast.For) else node
    return cx.scope.home.source.file, marker.lineno, marker.col_offset, marker.end_col_offset


def _run_body(cx: Context, node: Loop, exits: Exits, begin: Callable[[], None] = lambda: None) -> list[Edge]:
    """Translates the body into the current block. Gives the edge out of its end, if control gets there."""
    cx.scope.loops.append(exits)
    try:
        begin()
        cx.execute(node.body)
    except Unreachable:
        return []
    finally:
        cx.scope.loops.pop()
    return [Edge(cx.block, cx.scope.variables)]


# Loops that stay loops


def _emit_loop(cx: Context, node: Loop, one_pass: Callable[[], _Pass], choice: Origins) -> None:
    """Widens the types at the head until a pass over the body needs no more, and keeps that pass."""
    scope = cx.scope
    assigned = bound_names(node.target if isinstance(node, ast.For) else node.test, *node.body)
    carried = sorted(assigned & scope.liveness.at_head[node])
    entry = Edge(cx.block, scope.variables)
    head = entry.variables | dict.fromkeys(sorted(assigned.difference(carried)), DEAD)

    def widened(*states: Variables) -> Variables:
        joined = {name: join_bindings(cx, name, [s.get(name) for s in (head, *states)], choice) for name in carried}
        return {name: binding for name, binding in joined.items() if binding}

    # Each pass over an outer loop visits this one again. Starting afresh each time is exact, but exponential
    # in the depth; so after a few visits we start from the last answer.
    key = (_key(cx, node), cx.trail)
    visits, last = cx.loop_heads.get(key, (0, {}))
    if visits >= _EXACT_VISITS:
        head |= widened(head | {name: binding for name, binding in last.items() if is_number(binding.value)})
    returns = len(scope.returns)
    for _ in range(_PASSES):
        del scope.returns[returns:]
        scope.variables = dict(head)
        done = one_pass()
        wider = widened(*(edge.variables for edge in done.back_edges))
        if all(head.get(name) == binding for name, binding in wider.items()):
            break
        head |= wider
    else:
        raise InternalError(f"the types of the loop at line {node.lineno} do not settle")
    cx.loop_heads[key] = (visits + 1, wider)
    for name in carried:
        for edge in (entry, *done.back_edges):
            carry(cx, edge, name, head.get(name))
        if name in entry.variables:
            _check_narrowing(cx, node, name, entry.variables[name].value, head[name].value)
    for edge in done.exits.continues:
        edge.block.append(n.Continue())
    body = list(resolve_jumps(done.body, done.exits.continues))
    _finish(cx, node, replace(done, body=body), build.temporary("broke", BOOL))


def _finish(cx: Context, node: Loop, done: _Pass, broke: n.Var, flagged: bool = False) -> None:
    """Emits the loop and its `else`, and joins the ways out."""
    breaks = done.exits.breaks
    if not breaks:
        cx.block += done.wrap(tuple(done.body))
        if done.exhausted is None:
            raise Unreachable
        cx.scope.variables = done.exhausted
        cx.execute(node.orelse)
        return
    edges = list(breaks)
    with cx.into(conditional=True) as tail, suppress(Unreachable):
        if done.exhausted is not None:
            cx.scope.variables = done.exhausted
            cx.execute(node.orelse)
            edges.append(Edge(tail, cx.scope.variables))
    merge(cx, edges, cx.scope.liveness.after[node])
    for edge in breaks:
        edge.block += [n.Assign(broke, build.TRUE), n.Break()] if tail or flagged else [n.Break()]
    if tail or flagged:
        cx.emit(n.Assign(broke, build.FALSE))
    cx.block += done.wrap(resolve_jumps(done.body, breaks))
    if tail:
        cx.emit(n.If(build.negate(broke), tuple(tail)))


def _check_narrowing(cx: Context, node: Loop, name: str, before: Value, inside: Value) -> None:
    if cx.numba or not (
        is_number(before) and is_number(inside) and type_of(before).weak and is_narrow(type_of(inside))
    ):
        return
    for stmt in ast.walk(node):
        match stmt:
            case ast.AugAssign(ast.Name(target), ast.Add() | ast.Sub()) if target == name:
                pass
            case ast.Assign([ast.Name(target)], ast.BinOp(op=ast.Add() | ast.Sub())) if target == name:
                if name not in read_names(stmt):
                    continue
            case _:
                continue
        with cx.at(stmt):
            warn_of_narrow_sum(cx, f"`{name}`", type_of(inside))
        return


def while_loop(cx: Context, node: ast.While) -> None:
    def one_pass() -> _Pass:
        exits, span = Exits(), cx.span
        with cx.into() as body:
            try:
                test = cx.condition(node.test)
            except Unreachable:
                return _Pass(body, exits, [], None, lambda block: block)
            exhausted = None if test == Known(True) else dict(cx.scope.variables)
            if test == Known(False):
                return _Pass(body, exits, [], exhausted, lambda block: block)
            condition = scalars.natural(cx, test)
            if body and isinstance(test, Scalar):
                cx.emit(n.If(build.negate(condition), (n.Break(span=span),)))
                condition = build.TRUE
        with cx.into(body, conditional=isinstance(test, Scalar)):
            ends = _run_body(cx, node, exits)
        return _Pass(body, exits, ends + exits.continues, exhausted, lambda b: (n.While(condition, b, span=span),))

    _emit_loop(cx, node, one_pass, None)


def for_loop(cx: Context, node: ast.For) -> None:
    iterable = cx.evaluate(node.iter)
    with cx.at(node.iter):
        is_range = isinstance(iterable, Group) and iterable.cls is range
        with cx.into() as preparation:
            steps = iteration.plan(cx, snapshot(cx, iterable, bound_names(node.target, *node.body)))
    counts = steps.known_counts()
    trips = math.prod(counts) if counts is not None else None
    bounded = origins_of(*steps.counts)
    short = trips <= limits.SHORT_LOOP if trips is not None else all(o.kind == "items" for o in bounded or ())
    origin = Origin("loop" if short else "long loop", _key(cx, node))
    request = python_value(iterable.items[3]) if is_range and isinstance(iterable, Group) else ""
    if counts is not None and trips is not None:
        forced = any(Origin(kind, origin.key) in cx.fixed for kind in ("loop", "long loop"))
        if forced and trips * cx.copies > limits.FORCED_UNROLLING:
            raise cx.error(
                f"this loop's variable is needed as a constant, but that takes {trips * cx.copies} copies of its body",
                f"The limit is {limits.FORCED_UNROLLING}.",
            )
        if forced or trips == 0 or not counts or (steps.unroll and trips * cx.copies <= limits.UNROLLING):
            cx.block += preparation
            return _unroll(cx, node, steps, counts)
        if request == "const":
            cx.warn(f"this stays a loop: const_range makes at most {limits.UNROLLING} copies of a body")
    choice = unite(bounded, frozenset({origin}))
    if is_range and isinstance(iterable, Group):
        levels, steps = [iteration.range_parts(cx, iterable)], Plan((), lambda at: at[0])
    else:
        cx.block += preparation
        levels = [(ZERO, scalars.evaluated(cx, count), ONE) for count in steps.counts]
    resizes, resized = sum(cx.resized[site] for site in steps.sites), Origin("resized", origin.key)
    if resized in cx.fixed and steps.recount:
        levels, steps = [(ZERO, Known(INT.limits[1]), ONE)], _until_exhausted(cx, steps, steps.recount)
    try:
        _counted_loop(cx, node, levels, steps, "" if request == "const" else request, choice)
        if resizes != sum(cx.resized[site] for site in steps.sites):
            cx.try_to_fix(frozenset({resized}))
    except CompileError:
        if request == "const" or steps.unroll:  # perhaps each copy of the body makes sense by itself
            cx.try_to_fix(choice)
        raise


def _until_exhausted(cx: Context, steps: Plan, recount: Callable[[], Number]) -> Plan:
    """For a list that grows or shrinks as it is walked."""

    def item(at: Sequence[Number]) -> Value:
        is_past = build.test("ge", *(scalars.natural(cx, number) for number in (at[0], recount())))
        cx.emit(n.If(is_past, (n.Break(span=cx.span),)))
        return steps.item(at)

    return replace(steps, item=item)


def _counted_loop(cx: Context, node: ast.For, levels: list[Bounds], steps: Plan, request: Any, choice: Origins) -> None:
    scope, span = cx.scope, cx.span
    bounds = [[scalars.convert(cx, part, INT) for part in level] for level in levels]
    counters = _counters(cx, node, len(levels), steps, choice)
    stop = build.temporary("stop", BOOL)

    def one_pass() -> _Pass:
        exits, exhausted = Exits(), dict(scope.variables)

        def begin() -> None:
            cx.assign(node.target, steps.item([Scalar(counter, choice) for counter in counters]))

        with cx.into() as body:
            ends = _run_body(cx, node, exits, begin)
        # A `break` must leave every level.
        deep_break = bool(exits.breaks) and len(levels) > 1
        for edge in exits.breaks if deep_break else ():
            edge.block.append(n.Assign(stop, build.TRUE))
        leave = (n.If(stop, (n.Break(span=span),), span=span),) if deep_break else ()

        def wrap(block: n.Block) -> n.Block:
            for depth, (counter, (start, end, step)) in reversed(list(enumerate(zip(counters, bounds, strict=True)))):
                block = (n.For(counter, start, end, step, block, request, span=span), *(leave if depth else ()))
            return (n.Assign(stop, build.FALSE, span=span), *block) if deep_break else block

        return _Pass(body, exits, ends + exits.continues, exhausted, wrap)

    outer = scope.counters
    scope.counters = outer | {counter.name: counter for counter in counters if not counter.temporary or scope.hidden}
    try:
        _emit_loop(cx, node, one_pass, choice)
    finally:
        scope.counters = outer


def _counters(cx: Context, node: ast.For, count: int, steps: Plan, choice: Origins) -> list[n.Var]:
    """The IR loops' variables. One is the user's own, if the name stands for nothing else."""
    counters = [build.temporary("step") for _ in range(count)]
    with cx.into(), suppress(Unreachable):
        sample = steps.item([Scalar(counter, choice) for counter in counters])
        shared = bound_names(*node.body) | cx.scope.liveness.at_head[node] | cx.scope.liveness.after[node]
        names = [name.id for name in ast.walk(node.target) if isinstance(name, ast.Name)]
        for name, value in _names_for(node.target, sample):
            for level, counter in enumerate(counters):
                if value == Scalar(counter) and name not in shared and names.count(name) == 1:
                    counters[level] = n.Var(name, INT, temporary=cx.scope.hidden)
    return counters


def _names_for(target: ast.expr, value: Value) -> list[tuple[str, Value]]:
    if isinstance(target, ast.Tuple | ast.List) and is_sequence(value) and len(target.elts) == len(value.items):
        return [pair for part, item in zip(target.elts, value.items, strict=True) for pair in _names_for(part, item)]
    return [(target.id, value)] if isinstance(target, ast.Name) else []


# Unrolling


def _unroll(cx: Context, node: ast.For, steps: Plan, counts: Sequence[int]) -> None:
    """The IR has no `goto`, so a jump under a run-time condition becomes a `Break` from a loop that runs once."""
    exits, span = Exits(), cx.span
    broke, flagged = build.temporary("broke", BOOL), False
    exhausted: Variables | None = None

    def once(block: n.Block) -> n.Block:
        return (build.loop(build.temporary("once"), 0, 1, *block, span=span),)

    def copy(number: int, position: Sequence[Number]) -> None:
        nonlocal flagged
        exits.continues, breaks = [], len(exits.breaks)
        with cx.following((node.lineno, number), math.prod(counts)), cx.into() as body:
            ends = _run_body(cx, node, exits, lambda: cx.assign(node.target, steps.item(position))) + exits.continues
        if ends:
            merge(cx, ends, cx.scope.liveness.at_head[node])
        if not exits.continues or _only_ends_in(body, exits.continues):
            cx.block += resolve_jumps(body, exits.continues)
        else:
            for edge in exits.continues:
                edge.block.append(n.Break())
            cx.block += once(resolve_jumps(body, exits.continues))
            if len(exits.breaks) > breaks:
                flagged = True
                cx.emit(n.If(broke, (n.Break(span=span),)))
        if not ends:
            raise Unreachable

    with cx.into() as whole, suppress(Unreachable):
        for number, position in enumerate(steps.positions(counts)):
            cx.budget.repeat(node, partial(copy, number, position))
        exhausted = cx.scope.variables
    if _only_ends_in(whole, exits.breaks):
        cx.block += whole[:-1]
        cx.scope.variables = exits.breaks[0].variables
    else:
        _finish(cx, node, _Pass(whole, exits, [], exhausted, once if exits.breaks else tuple), broke, flagged)


def _only_ends_in(block: list[n.Stmt], edges: list[Edge]) -> bool:
    return len(edges) == 1 and isinstance(block[-1], Jump) and block[-1].edge is edges[0]
