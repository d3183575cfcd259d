"""Thread a loop by giving each task its own copy of what the loop accumulates into, and merging the copies.

Legal when everything that iterations share is only ever updated, each by one operator whose order does not matter.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import work
from hybrid.ir.analysis.reductions import identity
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.schedule.legality import Accumulators
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.tasks import portion, task_count, threaded
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import rewrite
from hybrid.ir.types import BOOL, FLOAT, INT

_CYCLES_PER_COPIED_ELEMENT = 8  # to clear and merge it, with a margin


@dataclass
class _Copies:
    """The statements that make, clear, hand in and merge the tasks' copies."""

    limit: int
    tasks: n.Var = field(default_factory=lambda: b.temporary("tasks"))
    task: n.Var = field(default_factory=lambda: b.temporary("task"))
    merged: n.Var = field(default_factory=lambda: b.temporary("task"))
    make: list[n.Allocate] = field(default_factory=list)
    clear: list[n.Stmt] = field(default_factory=list)
    hand_in: list[n.Stmt] = field(default_factory=list)
    merge: list[n.Stmt] = field(default_factory=list)
    of: dict[Variable, Any] = field(default_factory=dict)

    def add_scalar(self, var: n.Var, operator: str) -> None:
        parts, own = b.scratch(f"{var.name}_parts", var.type), self.of.setdefault(var, replace(var))
        self.make.append(n.Allocate(parts, (self.tasks,), zeroed=False, limit=self.limit))
        self.clear.append(n.Assign(own, identity(operator, var.type)))
        self.hand_in.append(b.store(b.load(parts, self.task), own))
        self.merge.append(n.Assign(var, b.op(operator, var, b.cast(b.load(parts, self.merged), var.type))))

    def add_array(self, array: n.Array, shape: tuple[n.Expr, ...], operator: str, given: bool) -> None:
        element = array.type.element
        parts = self.of[array] = b.scratch(f"{array.name}_parts", element, len(shape) + 2)
        # An unused second axis keeps small copies off each other's cache lines.
        gap = b.select(b.test("lt", b.product(shape), 16 * LINE_BYTES), 1 + LINE_BYTES // element.size, 1)
        self.make.append(n.Allocate(parts, (self.tasks, gap, *shape), zeroed=False, limit=self.limit))
        self.clear.append(
            b.over(shape, lambda at: b.store(b.load(parts, self.task, 0, *at), identity(operator, element)))
        )

        def merge(at: list[n.Var]) -> n.Stmt:
            whole, part = b.load(array, *at), b.load(parts, self.merged, 0, *at)
            update = b.store(whole, b.op(operator, whole, part))
            # An element that the loop never touched may belong to another thread of the caller.
            return n.If(b.test("ne", part, identity(operator, element)), (update,)) if given else update

        self.merge.append(b.over(shape, merge))

    def redirect(self, node: Any) -> Any:
        if isinstance(node, n.Load) and node.array in self.of:
            return replace(node, array=self.of[node.array], indices=(self.task, b.ZERO, *node.indices))
        return self.of.get(node, node) if isinstance(node, n.Var) else node


def thread_private(nest: Nest, loop: n.For, shared_state: Accumulators) -> n.Block:
    merges, needs = shared_state
    copies, wanted = _Copies(nest.target.scratch_bytes), b.temporary("tasks")
    elements: n.Expr = b.ONE
    for place, operator in merges.items():
        if isinstance(place, n.Var):
            copies.add_scalar(place, operator)
        else:
            copies.add_array(place, nest.shape(place), operator, place in nest.given)
            elements = b.add(elements, b.product(nest.shape(place)))
    price = b.op("mul", b.cast(elements, FLOAT), b.constant(_CYCLES_PER_COPIED_ELEMENT, FLOAT))
    affordable = b.cast(b.op("min", b.cast(wanted, FLOAT), b.op("div", work((loop,)), price)), INT)
    if arrays := [place for place in merges if isinstance(place, n.Array)]:
        room = b.op("floordiv", copies.limit, b.op("max", nest.total_bytes(arrays), 1))
        affordable = b.op("min", affordable, room)
    bounds, first, last = portion(loop, copies.task, copies.tasks)
    part = replace(loop, start=first, stop=last, body=rewrite(nest.copy(loop.body), copies.redirect))
    task = (*nest.tally("thread_private"), *bounds, *copies.clear, part, *copies.hand_in)
    merge = b.loop(copies.merged, 0, copies.tasks, *copies.merge)
    shared = b.temporary("shared", BOOL)
    attempt = (
        *copies.make,
        n.Assign(shared, b.all_of(*(b.granted(allocation.array) for allocation in copies.make))),
        n.If(shared, (threaded(copies.task, copies.tasks, task, loop.span), merge)),
    )
    names = ", ".join(f"`{place.name}`" for place in merges)
    nest.did("thread_private", loop, f"threaded: each thread accumulates into its own copy of {names}", needs)
    return (
        *task_count(nest, loop, wanted),
        n.Assign(copies.tasks, wanted if nest.target.eager else affordable),
        n.Assign(shared, b.FALSE),
        n.If(b.test("gt", copies.tasks, 1), attempt, span=loop.span),
        n.If(b.negate(shared), (loop,), span=loop.span),
    )
