"""Divide a loop's body in two: what any iteration can *compute* by itself, and what must be *committed* in order.

The *state* is the variables that iterations hand on, and the arrays in which they may meet. A statement computes if it
touches neither the state nor anything that an earlier statement of the commit sets, and sets nothing that one reads.
So a block of iterations may all compute before any commits. Values pass between the two through scratch arrays.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.cost import estimate, scalar_cost
from hybrid.ir.analysis.effects import Effect, having, may, written_arrays
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.lanes import register_lanes
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.schedule.costs import is_unpredictable, iteration_cost, registers_for, vector_cost
from hybrid.ir.schedule.legality import irregularity, may_stall, out_of_step
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, find, map_operands, map_parts, renamed, rewrite_statements, walk
from hybrid.ir.types import BOOL

MAX_HANDED = 24
_WORTH_HANDING = 2.0  # cycles of an expression


@record
class Parts:
    loop: n.For
    compute: n.Block
    commit: n.Block
    handed: list[n.Var]
    own: list[Variable]  # to an iteration
    chancy: set[n.Var]  # the flags of branches that the processor cannot foresee
    needs: Guard

    @property
    def computing(self) -> n.For:
        """For the cost model, to which the handing over looks like stores."""
        return replace(self.loop, body=self.computed(self.scratch(), self.loop.var), recast="")

    def scratch(self) -> dict[n.Var, n.Array]:
        return {var: b.scratch(var.name, var.type) for var in self.handed}

    def computed(self, scratch: dict[n.Var, n.Array], at: n.Expr, *more: n.Stmt) -> n.Block:
        """One iteration's computing, which leaves its values at this position."""
        kept = [b.store(b.load(array, at), var) for var, array in scratch.items()]
        return (*self.compute, *more, *kept)

    def committed(self, scratch: dict[n.Var, n.Array], at: n.Expr) -> n.Block:
        fetched = [n.Assign(var, b.cast(b.load(array, at), var.type)) for var, array in scratch.items()]
        return renamed((*fetched, *self.commit), self.own)

    def filtered(self) -> tuple[n.Var, Parts] | None:
        """If the whole commit hangs on chance: the flag that calls for it, and the parts without that test."""
        commit = self.commit
        flags: list[n.Var] = []
        while len(commit) == 1 and isinstance(branch := commit[0], n.If) and not branch.otherwise:
            if not isinstance(branch.condition, n.Var) or branch.condition not in self.handed:
                break
            if not branch.condition.temporary or branch.condition.name != _FLAG:
                break
            commit, flags = branch.then, [*flags, branch.condition]
        if self.chancy.isdisjoint(flags):
            return None
        return flags[-1], replace(self, commit=commit, handed=[var for var in self.handed if var not in flags])

    def lanes(self, nest: Nest, known: dict[int, float], packed: Collection[n.Load] = ()) -> int:
        """In which to compute, or 1."""
        loop = self.computing
        if out_of_step(nest, loop):
            return 1
        pays = nest.target.eager or vector_cost(nest, loop, packed) < iteration_cost(nest, loop, known)
        return register_lanes(loop, nest.target) * registers_for(nest, loop) if pays else 1


_FLAG = "taken"  # false unless its branch is reached and taken


def in_lanes(loop: n.For, lanes: int) -> n.For:
    """With the marks of the loops inside taken off, unless it stays scalar."""

    def unmarked(stmt: n.Stmt) -> n.Stmt:
        return replace(stmt, lanes=1, jam=1, recast="") if isinstance(stmt, n.For) else stmt

    return loop if lanes == 1 else replace(loop, lanes=lanes, body=rewrite_statements(loop.body, unmarked))


def parts_of(nest: Nest, loop: n.For) -> Parts | None:
    if loop.step != b.ONE or irregularity(loop) or having(loop.body, Effect.CONTINUE | Effect.REBIND):
        return None
    escaping, inside, needs = nest.escaping(loop.body), bound_in(loop.body), FREE
    state: set[Variable] = set(escaping)
    for array in dict.fromkeys(load.array for load in find(loop.body, n.Load)):
        if array in nest.written and array not in inside:
            verdict = nest.oracle(loop).conflict([(loop.var, "<")], lambda one, _, a=array: one.element.array is a)  # type: ignore[misc]
            if isinstance(verdict, Guard):
                needs |= verdict
            else:
                state.add(array)
    divider = _Divider(nest, state)
    compute, commit = divider.divide(loop.body) if state else ((), ())
    computed, used = bound_in(compute), _touched(commit)
    passing = [variable for variable in computed if variable in used]
    handed = [variable for variable in passing if isinstance(variable, n.Var)]
    if not commit or not estimate(compute) or len(handed) < len(passing) or len(handed) > MAX_HANDED:
        return None
    if may(commit, Effect.FAULT) and may_stall(nest, replace(loop, body=(*compute, *having(commit, Effect.FAULT)))):
        return None
    surely_set = {stmt.var for stmt in compute if isinstance(stmt, n.Assign)} - reassigned(compute)
    cleared = [n.Assign(var, b.constant(0, var.type)) for var in handed if var not in surely_set]
    own = [variable for variable in bound_in((*compute, *commit)) if variable not in escaping]
    return Parts(loop, (*cleared, *compute), commit, handed, own, divider.chancy, needs)


def _touched(root: object) -> set[Variable]:
    """An array's extents are no part of its contents."""
    found: set[Variable] = set()
    for node in walk(root):
        if isinstance(node, n.Var):
            found.add(node)
        elif isinstance(node, n.Load | n.Allocate | n.Prefetch):
            found.add(node.array)
        elif isinstance(node, n.Disjoint):
            found.update(node.arrays)
    return found


@dataclass
class _Divider:
    nest: Nest
    bound: set[Variable]  # the state, and what the commit has set so far
    read: set[Variable] = field(default_factory=set)  # by the commit so far
    chancy: set[n.Var] = field(default_factory=set)
    is_behind_check: bool = False  # of the commit, on which a later load may rely

    def is_free(self, root: object) -> bool:
        if self.is_behind_check and find(root, n.Load):
            return False
        return self.bound.isdisjoint([*_touched(root), *(e.array for e in find(root, n.Extent) if self.is_made(e))])

    def is_made(self, extent: n.Extent) -> bool:
        return extent.array in self.nest.symbols.local

    def divide(self, block: n.Block) -> tuple[n.Block, n.Block]:
        compute: list[n.Stmt] = []
        commit: list[n.Stmt] = []
        for stmt in block:
            sets = {*bound_in((stmt,)), *written_arrays((stmt,))}
            if self.is_free(stmt) and self.read.isdisjoint(sets) and not isinstance(stmt, n.Tally):
                compute.append(stmt)
            elif isinstance(stmt, n.If) and self.is_free(stmt.condition):
                self.divide_branch(stmt, compute, commit)
            else:
                if isinstance(stmt, n.Assign | n.Store | n.If):
                    stmt = map_operands(stmt, lambda part, stmt=stmt: self.lifted(part, stmt, compute))  # type: ignore[misc]
                commit.append(stmt)
                self.bound |= sets
                self.read |= _touched(stmt)
                self.is_behind_check |= may((stmt,), Effect.FAULT) and not _checks_only_state(stmt, self.nest)
        return tuple(compute), tuple(commit)

    def divide_branch(self, branch: n.If, compute: list[n.Stmt], commit: list[n.Stmt]) -> None:
        (then, first), (otherwise, second) = self.divide(branch.then), self.divide(branch.otherwise)
        flag, condition = b.temporary(_FLAG, BOOL), b.cast(branch.condition, BOOL)
        if not first:
            condition, then, first, otherwise, second = b.negate(condition), otherwise, second, then, first
        if is_unpredictable(self.nest, condition):
            self.chancy.add(flag)
        compute.append(n.Assign(flag, condition, span=branch.span))
        compute += [n.If(flag, then, otherwise, span=branch.span)] * bool(then or otherwise)
        commit.append(n.If(flag, first, second, span=branch.span))

    def lifted(self, node: Any, stmt: n.Stmt, compute: list[n.Stmt]) -> Any:
        """With a computed variable for each of its greatest parts that is free, and worth it."""
        if isinstance(node, n.Op | n.Cast | n.Select) and self.is_free(node):
            assignment = n.Assign(b.temporary("value", node.type), node, span=stmt.span)
            if scalar_cost(assignment) < _WORTH_HANDING:
                return node
            compute.append(assignment)
            return assignment.var
        return map_parts(node, lambda part: self.lifted(part, stmt, compute))


def _checks_only_state(stmt: n.Stmt, nest: Nest) -> bool:
    """Whether it is a check from which no fact about other values can follow."""
    return isinstance(stmt, n.Check) and all(var in nest.changing for var in find(stmt.condition, n.Var))
