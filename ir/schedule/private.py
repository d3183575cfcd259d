"""Thread a loop by giving each task its own copy of what the loop accumulates into, and merging the copies.

Legal when everything that iterations share is only ever updated, each by one operator whose order does not matter.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import work
from hybrid.ir.analysis.reductions import as_update, identity
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.pack import LINE_BYTES
from hybrid.ir.schedule.tasks import has_countable_trips, portion, task_count, threaded
from hybrid.ir.traverse import bound_in, find, operands, rewrite, statements, substitute
from hybrid.ir.types import FLOAT

_CYCLES_PER_COPIED_ELEMENT = 8  # to clear and merge it, with a margin


def accumulators(nest: Nest, loop: n.For) -> dict[Variable, str] | None:
    """The merge operator of each variable and array that iterations share, or None if one has none."""
    if nest.irregularity(loop) or not has_countable_trips(nest, loop):
        return None
    inside = bound_in(loop.body)
    shared = {
        *nest.escaping(loop.body),
        *(s.target.array for s in find(loop.body, n.Store) if s.target.array not in inside),
    }
    merges: dict[Variable, str] = {}
    for stmt in statements(loop.body):
        place = stmt.var if isinstance(stmt, n.Assign) else stmt.target if isinstance(stmt, n.Store) else None
        owner = place.array if isinstance(place, n.Load) else place
        read: object = operands(stmt)
        if place and owner in shared and isinstance(stmt, n.Assign | n.Store):
            # Float sums into arrays keep their order even under fastmath, since ownership threads those.
            update = as_update(place, stmt.value, nest.options.fastmath and isinstance(place, n.Var))
            if not update or merges.setdefault(owner, update.merge) != update.merge:
                return None
            read = update.operand, getattr(place, "indices", ())
        if not shared.isdisjoint([*find(read, n.Var), *(load.array for load in find(read, n.Load))]):
            return None
    return merges if merges and merges.keys() == shared else None


def thread_private(nest: Nest, loop: n.For, merges: dict[Variable, str]) -> n.Block:
    tasks, task, other = b.temporary("tasks"), b.temporary("task"), b.temporary("task")
    before: list[n.Stmt] = []
    start: list[n.Stmt] = []
    finish: list[n.Stmt] = []
    merge: list[n.Stmt] = []
    copies: dict[Variable, Any] = {}
    size: n.Expr = b.constant(0, FLOAT)
    for place, operator in merges.items():
        if isinstance(place, n.Var):
            partial, own = b.scratch(f"{place.name}_parts", place.type), replace(place)
            before.append(n.Allocate(partial, (tasks,), zeroed=False, span=loop.span))
            start.append(n.Assign(own, identity(operator, place.type)))
            finish.append(b.store(b.load(partial, task), own))
            merge.append(n.Assign(place, b.op(operator, place, b.cast(b.load(partial, other), place.type))))
            copies[place] = own
            continue
        shape, element = nest.shape(place), place.type.element
        copy = copies[place] = b.scratch(f"{place.name}_parts", element, len(shape) + 2)
        # The axis of two keeps neighbouring tasks off each other's cache lines, for small arrays too.
        gap = b.select(b.test("lt", reduce(b.mul, shape, b.ONE), 16 * LINE_BYTES), 1 + LINE_BYTES // element.size, 1)
        before.append(n.Allocate(copy, (tasks, gap, *shape), zeroed=False, span=loop.span))
        start.append(_over(shape, lambda at: b.store(b.load(copy, task, 0, *at), identity(operator, element))))  # noqa: B023
        merge.append(
            _over(
                shape,
                lambda at: b.store(b.load(place, *at), b.op(operator, b.load(place, *at), b.load(copy, other, 0, *at))),
            )
        )
        size = b.op("add", size, reduce(lambda x, y: b.op("mul", x, b.cast(y, FLOAT)), shape, b.constant(1, FLOAT)))

    def redirect(node: Any) -> Any:
        if isinstance(node, n.Load) and node.array in copies:
            return replace(node, array=copies[node.array], indices=(task, b.ZERO, *node.indices))
        return node

    scalars = {place: own for place, own in copies.items() if isinstance(place, n.Var)}
    bounds, first, last = portion(loop, task, tasks)
    body = substitute(rewrite(nest.copy(loop.body), redirect), scalars)
    own_part = (
        *nest.tally("thread_private"),
        *bounds,
        *start,
        replace(loop, start=first, stop=last, body=body),
        *finish,
    )
    shared_work = (*before, threaded(task, tasks, own_part, loop.span), b.loop(other, 0, tasks, *merge))
    affordable = b.op(
        "div",
        work((loop,)),
        b.op("mul", b.op("add", size, b.constant(1, FLOAT)), b.constant(_CYCLES_PER_COPIED_ELEMENT, FLOAT)),
    )
    count = task_count(nest, loop)
    if not nest.target.eager:
        count = b.cast(b.op("min", b.cast(count, FLOAT), affordable), count.type)
    names = ", ".join(f"`{place.name}`" for place in merges)
    nest.report.did("thread_private", loop, f"threaded: each thread accumulates into its own copy of {names}")
    return n.Assign(tasks, count), n.If(b.test("gt", tasks, 1), shared_work, (loop,), span=loop.span)


def _over(shape: tuple[n.Expr, ...], body: Any) -> n.Stmt:
    counters = [b.temporary("at") for _ in shape]
    stmt: n.Stmt = body(counters)
    for counter, extent in reversed(list(zip(counters, shape, strict=True))):
        stmt = b.loop(counter, 0, extent, stmt)
    return stmt
