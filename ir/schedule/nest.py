"""One loop nest while it is being scheduled: its current form, and the questions that transformations ask."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.dependence import Oracle
from hybrid.ir.analysis.effects import (
    Effect,
    may,
    written_arrays,
)
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.symbols import Guard, Symbols
from hybrid.ir.analysis.variables import Variable, mentions, reassigned
from hybrid.ir.passes.simplify import simplified
from hybrid.ir.report import Report
from hybrid.ir.target import Options, Target
from hybrid.ir.traverse import (
    bound_in,
    find,
    map_blocks,
    renamed,
    rewrite_statements,
    same_or_new,
    statements,
    variables,
)


@dataclass(frozen=True, eq=False)
class Nest:
    body: n.Block
    outside: frozenset[Variable]  # the nest's variables that the rest of the function mentions
    options: Options
    target: Target
    report: Report
    shapes: dict[n.Array, tuple[n.Expr, ...]]  # of arrays that are allocated once
    given: frozenset[n.Array]  # may be the caller's memory, which other threads of the caller may be using
    guard: Guard = field(default_factory=Guard)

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
        return Symbols(self.body, self.changing, self.guard)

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

    def irregularity(self, loop: n.For) -> str | None:
        """Why the iterations must run in order, whatever they read and write."""
        if may(loop.body, Effect.BREAK) or may(loop.body, Effect.RETURN):
            return "it may end early (break or return)"
        return "it prints" if may(loop.body, Effect.PRINT) else None

    def may_stall(self, loop: n.For) -> bool:
        """Whether running its work out of order could meet an endless loop, from which a fault saves the serial run.

        Ranges of the outermost loop are safe: the first to fault starts before the later ones, and stops them.
        """
        endless = any(map(self._may_be_endless, find(loop.body, n.For))) or may(loop.body, Effect.STALL)
        return endless and may(loop.body, Effect.FAULT)

    def _may_be_endless(self, loop: n.For) -> bool:
        """Whether data gives its length, and no array's end would stop it."""
        bounds = variables((loop.start, loop.stop, loop.step))
        if all(variable not in self.symbols.local or variable in self.symbols.loops for variable in bounds):
            return False
        return loop.var not in variables(tuple(element.indices for element in find(loop.body, n.Load)))

    def obstacle(self, root: n.For, var: n.Var | None = None) -> str | None:
        """Why iterations with different values of `var` cannot run in any order, within one run of `root`."""
        loops = [root, *(loop for loop in find(root.body, n.For) if loop.var is var)]
        for loop in loops:
            if reason := self.irregularity(loop):
                return reason
            if carried := self.escaping(loop.body):
                lines = [s.span.line for s in find(loop.body, n.Assign) if s.var is carried[0]]
                return f"`{carried[0].name}` (set on line {min(lines, default=loop.span.line)}) outlives an iteration"
        conflict = self.oracle(root).carried_by(var or root.var)
        return str(conflict) if conflict else None

    def shape(self, array: n.Array) -> tuple[n.Expr, ...]:
        if array in self.symbols.local:  # tidying may have dropped the variables that its shape was first written in
            return next(stmt.shape for stmt in find(self.body, n.Allocate) if stmt.array is array)
        return self.shapes.get(array) or b.shape(array)

    def total_bytes(self, arrays: Iterable[n.Array]) -> n.Expr:
        return b.combined("add", [b.mul(b.product(self.shape(array)), array.type.element.size) for array in arrays])

    def in_bounds(self, facts: Facts, element: n.Load) -> bool:
        """Whether the element may be touched where `facts` hold, even if the source would not have."""
        return all(
            facts.ensure(b.test("in_range", index, extent), f"an index of `{element.array.name}` may be out of range")
            for index, extent in zip(element.indices, self.shape(element.array), strict=True)
        )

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


def cold(block: n.Block) -> n.Block:
    return rewrite_statements(block, lambda stmt: replace(stmt, cold=True) if isinstance(stmt, n.For) else stmt)


def sole_loop(block: n.Block) -> n.For | None:
    return block[0] if len(block) == 1 and isinstance(block[0], n.For) else None


def not_empty(loop: n.For) -> n.Expr:
    forwards, backwards = b.test("lt", loop.start, loop.stop), b.test("gt", loop.start, loop.stop)
    if isinstance(loop.step, n.Const):
        return forwards if loop.step.value > 0 else backwards
    return n.Select(b.test("gt", loop.step, 0), forwards, backwards)
