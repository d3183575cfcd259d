"""One loop nest while it is being scheduled: its current form, what is known of that, and the plan so far."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.dependence import Oracle
from hybrid.ir.analysis.effects import written_arrays
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.symbols import Symbols
from hybrid.ir.analysis.variables import Variable, mentions, reassigned
from hybrid.ir.passes.simplify import simplified
from hybrid.ir.report import Report
from hybrid.ir.target import Options, Target
from hybrid.ir.traverse import bound_in, find, map_blocks, renamed, same_or_new, statements


@dataclass
class Plan:
    """What has been decided for a nest, and the guard on which that rests."""

    guard: Guard = FREE
    report: Report = field(default_factory=Report)


@record(eq=False)
class Nest:
    """Questions leave it as it is. A transformation gives a new one, and adds to the plan that the two share."""

    body: n.Block
    outside: frozenset[Variable]  # the nest's variables that the rest of the function mentions
    options: Options
    target: Target
    shapes: dict[n.Array, tuple[n.Expr, ...]]  # of arrays that are bound once
    given: frozenset[n.Array]  # may be the caller's memory, which other threads of the caller may be using
    plan: Plan = field(default_factory=Plan)

    def draft(self) -> Nest:
        """The same nest with a plan of its own, on which to try what may not be kept."""
        plan = Plan(self.plan.guard)
        plan.report.include(self.report)
        return replace(self, plan=plan)

    @property
    def report(self) -> Report:
        return self.plan.report

    def rely_on(self, needs: Guard) -> None:
        self.plan.guard |= needs

    def did(self, transformation: str, stmt: n.Stmt, text: str, needs: Guard) -> None:
        """Commits to a transformation, and so to the guard under which it was found legal."""
        self.report.did(transformation, stmt, text)
        self.rely_on(needs)

    def becomes(self, body: n.Block) -> Nest:
        return self if body is self.body else replace(self, body=body)

    def tidied(self) -> Nest:
        frozen = {load.array for load in find(self.body, n.Load)} - self.written - self.symbols.local.keys()
        return self.becomes(simplified(self.body, self.changing, frozen, self.outside))

    @cached_property
    def changing(self) -> set[Variable]:
        return reassigned(self.body, self.outside)

    @cached_property
    def written(self) -> set[n.Array]:
        return written_arrays(self.body)

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self.body, self.changing)

    @cached_property
    def _facts(self) -> dict[int, Facts]:
        return {id(stmt): facts for stmt, facts in Facts(self.symbols).everywhere(self.body)}

    @cached_property
    def _oracles(self) -> dict[int, Oracle]:
        return {}

    @cached_property
    def _mentions(self) -> dict[Variable, int]:
        return mentions(self.body)

    def facts(self, stmt: n.Stmt) -> Facts:
        """What is known just before that very statement."""
        return self._facts[id(stmt)]

    def oracle(self, loop: n.For) -> Oracle:
        if id(loop) not in self._oracles:
            self._oracles[id(loop)] = Oracle(loop, self.facts(loop))
        return self._oracles[id(loop)]

    def path(self, stmt: n.Stmt) -> list[n.Stmt]:
        """The statements around that very one, outermost first."""
        return [
            outer
            for outer in statements(self.body)
            if outer is not stmt and any(s is stmt for s in statements((outer,)))
        ]

    def escaping(self, block: n.Block) -> list[Variable]:
        """The variables that `block` sets, and that code outside it mentions."""
        inside, counters = mentions(block), {loop.var for loop in find(block, n.For)}
        return [
            variable
            for variable in bound_in(block)
            if variable not in counters and (variable in self.outside or self._mentions[variable] > inside[variable])
        ]

    def copy(self, block: n.Block) -> n.Block:
        """`block` with variables of its own, so that both can stand in the nest. Loops keep theirs."""
        kept = {*self.escaping(block), *(loop.var for loop in find(block, n.For))}
        return renamed(block, [variable for variable in bound_in(block) if variable not in kept])

    def shape(self, array: n.Array) -> tuple[n.Expr, ...]:
        if array in self.symbols.local:  # tidying may have dropped the variables that its shape was first written in
            return next(stmt.shape for stmt in find(self.body, n.Allocate) if stmt.array is array)
        return self.shapes.get(array) or b.shape(array)

    def total_bytes(self, arrays: Iterable[n.Array]) -> n.Expr:
        return b.combined("add", [b.mul(b.product(self.shape(array)), array.type.element.size) for array in arrays])

    def each_loop(self, change: Callable[[n.For], n.Stmt | n.Block | None]) -> Nest:
        """Offers each loop, outermost first. Where `change` gives None, the loops inside are offered."""

        def visit(block: n.Block) -> n.Block:
            result: list[n.Stmt] = []
            for stmt in block:
                new = change(stmt) if isinstance(stmt, n.For) else None
                new = map_blocks(stmt, visit) if new is None else new
                result += new if isinstance(new, tuple) else (new,)
            return same_or_new(block, result)

        return self.becomes(visit(self.body))

    def tally(self, label: str) -> n.Block:
        """For tests, which must know that a fast path really ran."""
        return (n.Tally(label),) if self.target.eager else ()


def sole_loop(block: n.Block) -> n.For | None:
    return block[0] if len(block) == 1 and isinstance(block[0], n.For) else None


def not_empty(loop: n.For) -> n.Expr:
    forwards, backwards = b.test("lt", loop.start, loop.stop), b.test("gt", loop.start, loop.stop)
    if isinstance(loop.step, n.Const):
        return forwards if loop.step.value > 0 else backwards
    return n.Select(b.test("gt", loop.step, 0), forwards, backwards)
