"""Apply the steps of a manual schedule. One that could change the result is a `ScheduleError`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, trip_count
from hybrid.ir.analysis.effects import (
    Effect,
    may,
)
from hybrid.ir.errors import ScheduleError
from hybrid.ir.schedule.loops.reorder import rectangular, reorder
from hybrid.ir.schedule.nest import Nest, sole_loop
from hybrid.ir.schedule.threads.ownership import as_scatter
from hybrid.ir.schedule.threads.private import accumulators
from hybrid.ir.schedule.threads.tasks import has_countable_trips
from hybrid.ir.schedule.vectors.jam import vector_request_obstacle
from hybrid.ir.target import Kind, Step
from hybrid.ir.traverse import bound_in, find, rewrite_statements, substitute, variables
from hybrid.ir.types import INT


@dataclass(frozen=True)
class Resolved:
    step: Step
    loops: tuple[n.Var, ...]
    made: tuple[n.Var, ...]
    origin: n.Var  # a loop of the source, which tells the nest


def resolve_steps(function: n.Function, steps: tuple[Step, ...]) -> list[Resolved]:
    known: dict[str, tuple[n.Var, n.Var]] = {}
    seen: Counter[str] = Counter()
    for loop in find(function.body, n.For) if steps else ():
        if not loop.var.temporary:
            seen[name := loop.var.name] += 1
            known[name if seen[name] == 1 else f"{name}#{seen[name]}"] = loop.var, loop.var
    resolved = []
    for step in steps:
        names = [name.removesuffix("#1") for name in step.loops]
        if missing := [name for name in names if name not in known]:
            loops = ", ".join(known) or "none"
            raise ScheduleError(f"{step.kind}: there is no loop `{missing[0]}`; the loops are: {loops}", function.span)
        made, origin = tuple(n.Var(name, INT) for name in step.names), known[names[0]][1]
        resolved.append(Resolved(step, tuple(known[name][0] for name in names), made, origin))
        for name in names if made else ():
            del known[name]
        for var in made:
            if var.name in known:
                raise ScheduleError(f"{step.kind}: there is already a loop `{var.name}`", function.span)
            known[var.name] = var, origin
    return resolved


def apply_steps(nest: Nest, steps: list[Resolved]) -> Nest:
    for resolved in steps:
        step, first = resolved.step, resolved.loops[0]
        if step.kind == "reorder":
            nest = reorder(nest, resolved.loops)
            continue

        def change(stmt: n.Stmt, nest: Nest = nest, resolved: Resolved = resolved) -> n.Stmt:
            is_named = isinstance(stmt, n.For) and stmt.var is resolved.loops[0]
            return _applied(nest, stmt, resolved) if is_named and isinstance(stmt, n.For) else stmt

        if first not in bound_in(nest.body):
            raise ScheduleError(
                f"{step.kind}: the loop `{step.loops[0]}` does nothing", nest.body[0].span if nest.body else None
            )
        nest = nest.becomes(rewrite_statements(nest.body, change))
    for resolved in steps:
        for loop in find(nest.body, n.For):
            if loop.var is resolved.loops[0] and (obstacle := _obstacle(nest, loop, resolved.step.kind)):
                raise ScheduleError(f"cannot {resolved.step.kind} `{loop.var.name}`: {obstacle}", loop.span)
    return nest.tidied()


def _applied(nest: Nest, loop: n.For, resolved: Resolved) -> n.For:
    kind = resolved.step.kind
    if kind == "split":
        return split(nest, loop, resolved.step.factor, *resolved.made)
    if kind == "fuse":
        return fuse(nest, loop, resolved.loops[1], resolved.made[0])
    if kind == "unroll" and (box := rectangular(loop)):
        loop = replace(box[0], body=(n.If(box[1], loop.body, span=loop.span),))
    return loop if kind == "reorder" else replace(loop, request=kind)


def _obstacle(nest: Nest, loop: n.For, kind: Kind) -> str | None:
    if kind == "vectorize":
        return vector_request_obstacle(nest, loop)
    if kind == "unroll":
        return "its length is not a constant; split it first" if constant_trips(loop) is None else None
    if kind == "parallel" and not accumulators(nest, loop) and not as_scatter(nest, loop):
        return nest.obstacle(loop)
    return None


def _count(nest: Nest, loop: n.For, action: str) -> n.Expr:
    if may(loop.body, Effect.BREAK):
        raise ScheduleError(f"cannot {action} `{loop.var.name}`: it may break", loop.span)
    if not has_countable_trips(nest, loop):
        reason = "its step is not a constant, or its bounds come from 64-bit data or change as it runs"
        raise ScheduleError(f"cannot {action} `{loop.var.name}`: {reason}", loop.span)
    return trip_count(loop)


def _at(loop: n.For, position: n.Expr) -> n.Expr:
    return b.add(loop.start, b.mul(position, loop.step))


def split(nest: Nest, loop: n.For, factor: int, outer: n.Var, inner: n.Var) -> n.For:
    """The same iterations in the same order, so always legal."""
    count, done = _count(nest, loop, "split"), b.mul(outer, factor)
    body = substitute(loop.body, {loop.var: _at(loop, b.add(done, inner))})
    piece = b.loop(inner, 0, b.op("min", factor, b.sub(count, done)), *body, span=loop.span)
    return b.loop(outer, 0, b.ceil_div(count, factor), piece, span=loop.span)


def fuse(nest: Nest, outer: n.For, second: n.Var, var: n.Var) -> n.For:
    """The same iterations in the same order, if the inner loop is the outer one's whole body and of one length."""
    inner = sole_loop(outer.body)
    if not inner or inner.var is not second or outer.var in variables((inner.start, inner.stop, inner.step)):
        reason = f"`{second.name}` must be all that `{outer.var.name}` holds, with bounds that do not depend on it"
        raise ScheduleError(f"cannot fuse `{outer.var.name}` and `{second.name}`: {reason}", outer.span)
    rows, columns = (b.op("max", _count(nest, loop, "fuse"), 0) for loop in (outer, inner))
    total = b.mul(rows, columns)
    if not has_countable_trips(nest, b.loop(var, 0, total)):
        raise ScheduleError(f"cannot fuse `{outer.var.name}` and `{second.name}`: the count may overflow", outer.span)
    places = {
        outer.var: _at(outer, b.op("floordiv", var, columns)),
        inner.var: _at(inner, b.op("mod", var, columns)),
    }
    return b.loop(var, 0, total, *substitute(inner.body, places), span=outer.span)
