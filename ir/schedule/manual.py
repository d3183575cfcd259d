"""Apply the steps of a manual schedule. One that could change the result is a `ScheduleError`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir import record
from hybrid.ir.analysis.cost import constant_trips, trip_count
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.errors import ScheduleError
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import Verdict, accumulators, countable, independence
from hybrid.ir.schedule.loops.reorder import rectangular, reorder
from hybrid.ir.schedule.nest import Nest, sole_loop
from hybrid.ir.schedule.threads.ownership import as_scatter
from hybrid.ir.schedule.vectors.vectorize import vector_request
from hybrid.ir.target import Kind, Step
from hybrid.ir.traverse import bound_in, find, rewrite_statements, substitute, variables
from hybrid.ir.types import INT


@record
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
                advice = "; split it first" * isinstance(obstacle, o.VariableLength)
                raise ScheduleError(f"cannot {resolved.step.kind} `{loop.var.name}`: {obstacle}{advice}", loop.span)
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


def _obstacle(nest: Nest, loop: n.For, kind: Kind) -> Obstacle | None:
    """The transformations that meet the request come later, and rely on their own answers."""
    verdict: Verdict = FREE
    if kind == "vectorize":
        verdict = vector_request(nest, loop)
    elif kind == "unroll" and constant_trips(loop) is None:
        verdict = o.VariableLength()
    elif kind == "parallel" and not accumulators(nest, loop) and not as_scatter(nest, loop):
        verdict = independence(nest, loop)
    return verdict if isinstance(verdict, Obstacle) else None


def _count(nest: Nest, loop: n.For, action: str) -> n.Expr:
    if may(loop.body, Effect.BREAK):
        raise ScheduleError(f"cannot {action} `{loop.var.name}`: it may break", loop.span)
    if isinstance(verdict := countable(nest, loop), Obstacle):
        raise ScheduleError(f"cannot {action} `{loop.var.name}`: {verdict}", loop.span)
    nest.rely_on(verdict)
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
    if isinstance(needs := countable(nest, b.loop(var, 0, total)), Obstacle):
        raise ScheduleError(f"cannot fuse `{outer.var.name}` and `{second.name}`: the count may overflow", outer.span)
    nest.rely_on(needs)
    places = {
        outer.var: _at(outer, b.op("floordiv", var, columns)),
        inner.var: _at(inner, b.op("mod", var, columns)),
    }
    return b.loop(var, 0, total, *substitute(inner.body, places), span=outer.span)
