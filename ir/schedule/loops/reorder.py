"""Put nested loops in the order that a manual schedule asks for.

Statements between the loops first get nests of their own, which is legal unless one of them then overtakes an
earlier iteration's access to its element. The permutation is legal unless two iterations whose order flips
touch one element. In both cases, two updates by the same exact operator may change places.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NoReturn

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.dependence import Access, Order
from hybrid.ir.analysis.effects import written_arrays
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.reductions import as_update
from hybrid.ir.errors import ScheduleError
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import accumulators, carried, irregularity
from hybrid.ir.schedule.loops.order import nested
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, find, rewrite_statements, statements, substitute, swap, variables
from hybrid.ir.types import FLOAT


def rectangular(loop: n.For) -> tuple[n.For, n.Expr] | None:
    """The inner loop of a split at its full length, and the condition on which an iteration then counts."""
    match loop.stop:
        case n.Op("min", (n.Const() as length, rest)) if loop.step == b.ONE:
            return replace(loop, stop=length), b.test("lt", loop.var, rest)
    return None


def reorder(nest: Nest, wanted: tuple[n.Var, ...]) -> Nest:
    """Loops between those named keep their places."""
    chain = _chain(nest, wanted)
    remaining = iter(wanted)
    order = [next(remaining) if loop.var in wanted else loop.var for loop in chain]
    moved = [position for position, loop in enumerate(chain) if loop.var is not order[position]]
    if not moved:
        return nest
    order = order[moved[0] : moved[-1] + 1]
    for depth in range(len(order) - 1):
        nest = _Reordering(nest, order).isolate(depth)
    return _Reordering(nest, order).permute()


def _chain(nest: Nest, wanted: tuple[n.Var, ...] | list[n.Var]) -> list[n.For]:
    for innermost in find(nest.body, n.For):
        chain = [*(stmt for stmt in nest.path(innermost) if isinstance(stmt, n.For)), innermost]
        if set(wanted) <= {loop.var for loop in chain}:
            return chain[min(at for at, loop in enumerate(chain) if loop.var in wanted) :]
    names = ", ".join(f"`{var.name}`" for var in wanted)
    raise ScheduleError(
        f"cannot reorder {names}: they are not nested in one another", nest.body[0].span if nest.body else None
    )


def _earlier(loops: list[n.Var]) -> Iterator[list[tuple[n.Var, str]]]:
    """The ways in which one iteration of a nest comes before another."""
    for depth, var in enumerate(loops):
        yield [*((outer, "=") for outer in loops[:depth]), (var, "<")]


class _Reordering:
    def __init__(self, nest: Nest, order: list[n.Var]) -> None:
        self.nest, self.order, self.chain = nest, order, _chain(nest, order)
        self.root = self.chain[0]
        for loop in self.chain:
            if reason := irregularity(loop):
                self.refuse(reason)

    def refuse(self, reason: str | Obstacle) -> NoReturn:
        raise ScheduleError(f"cannot reorder to {', '.join(var.name for var in self.order)}: {reason}", self.root.span)

    def require(self, order: Order, concerned: Callable[[Access, Access], bool] = lambda *_: True) -> None:
        def merge(access: Access) -> str | None:
            store = access.stmt
            if not access.writes or not isinstance(store, n.Store):
                return None
            update = as_update(store.target, store.value, self.nest.options.fastmath)
            return update.merge if update and store.target.array not in variables(update.operand) else None

        def matters(first: Access, second: Access) -> bool:
            return concerned(first, second) and (merge(first) is None or merge(first) != merge(second))

        for by_value in product(*(self.by_value(var, relation) for var, relation in order)):
            if isinstance(verdict := self.nest.oracle(self.root).conflict(by_value, matters), Obstacle):
                self.refuse(verdict)
            self.nest.rely_on(verdict)

    def by_value(self, var: n.Var, relation: str) -> Order:
        """How the values of `var` may compare, in two iterations that come in this order."""
        step = next(loop.step for loop in self.chain if loop.var is var)
        ascending, descending = (var, relation), (var, {"<": ">", ">": "<", "=": "="}[relation])
        if isinstance(step, n.Const) or relation == "=":
            return [descending if isinstance(step, n.Const) and step.value < 0 else ascending]
        if not self.nest.symbols.is_invariant(step):
            return [ascending, descending]
        self.nest.rely_on(Guard.testing(b.test("gt", step, 0), "a loop's step is negative"))
        return [ascending]

    def isolate(self, depth: int) -> Nest:
        """Leaves the next loop alone in the loop at `depth`. Those above that already hold only each other."""
        nest, outer, inner = self.nest, self.chain[: depth + 1], self.chain[depth + 1]
        body = outer[-1].body
        position = next(at for at, stmt in enumerate(body) if any(s is inner for s in statements((stmt,))))
        before, middle, after = body[:position], body[position], body[position + 1 :]
        if len(body) == 1 and middle is inner:
            return nest
        counters = [loop.var for loop in outer]
        passes_an_array = any(isinstance(each, n.Array) for each in nest.escaping(before + after))
        if passes_an_array or not bound_in(before).keys().isdisjoint(variables((inner.start, inner.stop, inner.step))):
            self.refuse(f"`{inner.var.name}` depends on what is computed just before it")
        if any(
            not self.nest.changing.isdisjoint(variables((loop.start, loop.stop, loop.step)))
            or find((loop.start, loop.stop), n.Load)
            for loop in self.chain
        ):
            self.refuse("the bounds of a loop change as the nest runs")
        if obstacle := carried(nest, self.root):
            self.refuse(obstacle)
        groups = [before, (middle,), after]
        group_of = {id(stmt): number for number, group in enumerate(groups) for stmt in statements(group)}
        for order in _earlier(counters):
            self.require(order, lambda first, second: group_of[id(first.stmt)] > group_of[id(second.stmt)])
        allocations, groups = self.expanded(outer, groups)
        main = self.sunk(groups[1][0], inner.var)
        nests = [nested(outer, group) for group in (groups[0], (main,), groups[2]) if group]
        return nest.becomes(swap(nest.body, self.root, (*allocations, *nests))).tidied()

    def sunk(self, stmt: n.Stmt, var: n.Var) -> n.For:
        """The loop over `var`, with the branch around it, if any, moved inside."""
        if isinstance(stmt, n.For):
            return stmt
        if isinstance(stmt, n.If) and len(stmt.then) == 1 and not stmt.otherwise:
            inner = self.sunk(stmt.then[0], var)
            stored = written_arrays(inner.body)
            read = [*find(stmt.condition, n.Var), *(load.array for load in find(stmt.condition, n.Load))]
            if stored.union(bound_in(inner.body)).isdisjoint(read):
                return replace(inner, body=(replace(stmt, then=inner.body),))
        self.refuse(f"`{var.name}` is inside a branch that cannot move into it")

    def expanded(self, outer: list[n.For], groups: list[n.Block]) -> tuple[n.Block, list[n.Block]]:
        """Gives each variable that passes from one group to another an element for each iteration."""
        boxes = [(rectangular(loop) or (loop,))[0] for loop in outer]
        allocations: list[n.Stmt] = []
        for var in dict.fromkeys(var for group in groups for var in self.nest.escaping(group)):
            steady = all(
                box.step == b.ONE and bound_in((self.root,)).keys().isdisjoint(variables((box.start, box.stop)))
                for box in boxes
            )
            if not isinstance(var, n.Var) or not steady:
                self.refuse(f"`{var.name}` passes between its statements, and the loops are not rectangular")
            array = b.scratch(var.name, var.type, len(boxes))
            shape = tuple(b.op("max", b.sub(box.stop, box.start), 0) for box in boxes)
            size = b.combined("mul", [b.cast(factor, FLOAT) for factor in (*shape, b.lift(var.type.size))])
            if self.nest.symbols.is_invariant(size):
                fits = b.test("le", size, b.constant(self.nest.target.scratch_bytes, FLOAT))
                otherwise = f"keeping `{var.name}` for each iteration would take too much memory"
                self.nest.rely_on(Guard.testing(fits, otherwise))
            allocations.append(n.Allocate(array, shape, zeroed=False, span=self.root.span))
            cell = b.load(array, *(b.sub(box.var, box.start) for box in boxes))
            groups = [_in_memory(group, var, cell) for group in groups]
        return tuple(allocations), groups

    def permute(self) -> Nest:
        nest, body = self.nest, self.chain[-1].body
        if (obstacle := carried(nest, self.chain[-1])) and not accumulators(nest, self.root):
            self.refuse(obstacle)
        for old in _earlier([loop.var for loop in self.chain]):
            for new in _earlier(self.order):
                self.require([*old, *new[:-1], (new[-1][0], ">")])
        loops = []
        for position, var in enumerate(self.order):
            loop = next(loop for loop in self.chain if loop.var is var)
            later = {*self.order[position:], *bound_in(body)}
            if not later.isdisjoint(variables((loop.start, loop.stop, loop.step))):
                if not (box := rectangular(loop)) or not later.isdisjoint(variables(loop.start)):
                    self.refuse(f"the bounds of `{var.name}` depend on a loop that would be inside it")
                loop, body = box[0], (n.If(box[1], body, span=loop.span),)
            loops.append(loop)
        return nest.becomes(swap(nest.body, self.root, nested(loops, body)))


def _in_memory(block: n.Block, var: n.Var, cell: n.Load) -> n.Block:
    def store(stmt: n.Stmt) -> n.Stmt:
        return (
            replace(b.store(cell, stmt.value), span=stmt.span)
            if isinstance(stmt, n.Assign) and stmt.var is var
            else stmt
        )

    return substitute(rewrite_statements(block, store), {var: b.cast(cell, var.type)})
