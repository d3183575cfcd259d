"""Thread a loop by giving each task its own copy of what the loop accumulates into, and merging the copies.

Legal when everything that iterations share is only ever updated, each by one operator or selection.
Tasks take successive parts of the loop and are merged in that order, so ties go as they do in the source.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import work
from hybrid.ir.analysis.reductions import Selection, identity
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.schedule.legality import Accumulators
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.tasks import portion, task_count, threaded
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import bound_in, map_blocks, renamed, rewrite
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
        self.merge.append(n.Assign(var, b.op(operator, var, self._copied(var, identity(operator, var.type)))))

    def add_selection(self, selection: Selection) -> n.Block:
        """Gives the statements that stand for it in a task."""
        parts = {var: self._copied(var, var) for var in selection.variables}
        wins, notes = selection.prefers(parts[selection.best], selection.best), []
        if not selection.is_strict:  # the value from before the loop must not win a tie
            notes.append(n.Assign(won := b.temporary("won", BOOL), b.TRUE))
            wins = b.all_of(self._copied(won, b.FALSE), wins)
        self.merge.append(n.If(wins, tuple(n.Assign(var, part) for var, part in parts.items())))
        return selection.written_out(*notes)

    def _copied(self, var: n.Var, first: n.Expr) -> n.Expr:
        """Gives the last value of the copy that is being merged."""
        parts, own = b.scratch(f"{var.name}_parts", var.type), self.of.setdefault(var, replace(var))
        self.make.append(n.Allocate(parts, (self.tasks,), zeroed=False, limit=self.limit))
        self.clear.append(n.Assign(own, first))
        self.hand_in.append(b.store(b.load(parts, self.task), own))
        return b.cast(b.load(parts, self.merged), var.type)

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


def price_of_copies(nest: Nest, state: Accumulators) -> n.Expr:
    """In cycles, for one task."""
    sizes = [b.product(nest.shape(place)) for place in state.merges if isinstance(place, n.Array)]
    elements = b.cast(b.combined("add", [b.ONE, *sizes]), FLOAT)
    return b.op("mul", elements, b.constant(_CYCLES_PER_COPIED_ELEMENT, FLOAT))


def thread_private(nest: Nest, state: Accumulators, loop: n.For, shared: n.Var) -> n.Block:
    """Runs this stretch of the loop and sets `shared`, unless it is too short or there is no memory."""
    copies, wanted = _Copies(nest.target.scratch_bytes), b.temporary("tasks")
    for place, operator in state.merges.items():
        if isinstance(place, n.Var):
            copies.add_scalar(place, operator)
        else:
            copies.add_array(place, nest.shape(place), operator, place in nest.given)

    def selecting(block: n.Block) -> n.Block:
        return tuple(
            new
            for stmt in block
            for selection in [state.selections.get(id(stmt))]
            for new in (copies.add_selection(selection) if selection else (map_blocks(stmt, selecting),))
        )

    body = selecting(loop.body)
    body = rewrite(
        renamed(body, [variable for variable in bound_in(body) if variable not in copies.of]), copies.redirect
    )
    repaid = b.op("div", work((loop,)), price_of_copies(nest, state))
    affordable = b.cast(b.op("min", b.cast(wanted, FLOAT), repaid), INT)
    if arrays := [place for place in state.merges if isinstance(place, n.Array)]:
        room = b.op("floordiv", copies.limit, b.op("max", nest.total_bytes(arrays), 1))
        affordable = b.op("min", affordable, room)
    bounds, first, last = portion(loop, copies.task, copies.tasks)
    part = replace(loop, start=first, stop=last, body=body)
    task = (*nest.tally("thread_private"), *bounds, *copies.clear, part, *copies.hand_in)
    merge = b.loop(copies.merged, 0, copies.tasks, *copies.merge)
    attempt = (
        *copies.make,
        n.Assign(shared, b.all_of(*(b.granted(allocation.array) for allocation in copies.make))),
        n.If(shared, (threaded(copies.task, copies.tasks, task, loop.span), merge)),
    )
    names = ", ".join(f"`{place.name}`" for place in (*state.merges, *(s.best for s in state.selections.values())))
    nest.did("thread_private", loop, f"threaded: each thread accumulates into its own copy of {names}", state.needs)
    return (
        *task_count(nest, loop, wanted),
        n.Assign(copies.tasks, wanted if nest.target.eager else affordable),
        n.If(b.test("gt", copies.tasks, 1), attempt, span=loop.span),
    )
