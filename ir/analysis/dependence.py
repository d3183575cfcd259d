"""Can two iterations touch one element? It gives the suspects, or a guard under which none can.

It takes different array variables to be different memory, and each to have distinct elements.
The nest's guard tests both. A variable that the loop rebinds is taken for memory of one iteration alone.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.effects import read_by, written_by
from hybrid.ir.analysis.facts import Facts, relevant
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.polynomials import Poly
from hybrid.ir.analysis.proofs import Proof
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.obstacles import Conflict, Place, Touch
from hybrid.ir.traverse import blocks, bound_in, find, variables

_MAX_PAIRS = 2000
_MAX_ROWS = 3  # variables with a run-time stride in one subscript, each of which triples the cases

# How a loop variable compares in the first and in the second of two iterations.
Order = Sequence[tuple[n.Var, str]]


@record
class Access:
    element: n.Load
    writes: bool
    facts: Facts
    loops: tuple[n.Var, ...]  # those that enclose it
    stmt: n.Stmt

    def touch(self, loop: Span) -> Touch:
        span = self.stmt.span if self.element.span is NOWHERE else self.element.span
        return Touch(Place.of(span, loop, self.element.span.text or f"{self.element.array.name}[...]"), self.writes)


def accesses(block: n.Block, facts: Facts, loops: tuple[n.Var, ...] = ()) -> list[Access]:
    found = []
    for stmt, here in facts.through(block):
        written = written_by(stmt)
        found += [Access(element, True, here, loops, stmt) for element in written]
        # A write stands for reads of the same element too.
        found += [Access(element, False, here, loops, stmt) for element in read_by(stmt) if element not in written]
        for name, inner in here.enter(stmt) if blocks(stmt) else ():
            found += accesses(getattr(stmt, name), inner, (*loops, stmt.var) if isinstance(stmt, n.For) else loops)
    return found


def _own_variables(root: n.For, written: set[n.Array], changing: Collection[Variable]) -> set[Variable]:
    """Those whose values may differ between iterations. One that is set once, from what stays the same, does not."""
    own = set(bound_in((root,)))
    for stmt in find(root, n.Assign):
        loaded = {element.array for element in find(stmt.value, n.Load)}
        if stmt.var not in changing and own.isdisjoint(variables(stmt.value)) and written.isdisjoint(loaded):
            own.discard(stmt.var)
    return own


class Oracle:
    """Answers for two iterations within one execution of `root`, at whose start `facts` hold."""

    def __init__(self, root: n.For, facts: Facts) -> None:
        self.symbols, self.span = facts.symbols, root.span
        every = accesses((root,), facts)
        written = {access.element.array for access in every if access.writes}
        self.own = _own_variables(root, written, facts.symbols.changing)
        self.accesses = [access for access in every if access.element.array in written]
        self.scopes = {
            stmt.array: loop.var for loop in find(root, n.For) for stmt in find(loop.body, n.Allocate)
        }  # the innermost loop around each allocation
        rebound = {*reassigned(root.body), *(view.array for view in find(root, n.View))}
        self.scopes |= {array: root.var for array in rebound if isinstance(array, n.Array)}

    def carried_by(self, var: n.Var) -> Conflict | Guard:
        """A conflict between iterations in which `var` differs, whatever the other loops in `root` are at."""
        return self.conflict([(var, "<")])

    def conflict(self, order: Order, matters: Callable[[Access, Access], bool] = lambda *_: True) -> Conflict | Guard:
        """Accesses outside a loop of `order` are not constrained by it."""
        pairs = [
            (first, second)
            for first in self.accesses
            for second in self.accesses
            if first.element.array is second.element.array
            and (first.writes or second.writes)
            and not self._is_fresh_each_time(first, order)
            and matters(first, second)
        ]
        proof = Proof(self.symbols)
        for count, (first, second) in enumerate(pairs):
            if count > _MAX_PAIRS or self._may_meet(first, second, order, proof):
                return Conflict(first.touch(self.span), second.touch(self.span))
        return proof.needs

    def _is_fresh_each_time(self, access: Access, order: Order) -> bool:
        scope = self.scopes.get(access.element.array)
        around = access.loops[: access.loops.index(scope) + 1] if scope in access.loops else ()
        return any(var in around and relation != "=" for var, relation in order)

    def _copy(self, p: Poly) -> Poly:
        """`p` in the second iteration."""
        inputs = self.symbols.inputs
        return {
            tuple(sorted(-atom if any(v in self.own for v in inputs[atom]) else atom for atom in monomial)): coefficient
            for monomial, coefficient in p.items()
        }

    def _may_meet(self, first: Access, second: Access, order: Order, proof: Proof) -> bool:
        symbols = self.symbols
        goal: list[Poly] = []
        for var, relation in order:
            if var in first.loops and var in second.loops:
                now = symbols.atom(var) or {}
                later = self._copy(now)
                low, high = (later, now) if relation == ">" else (now, later)
                goal += [ps.minus(now, later), ps.minus(later, now)] if relation == "=" else [ps.below(low, high)]
        for index, other in zip(first.element.indices, second.element.indices, strict=True):
            p, q = symbols.modular(index), symbols.modular(other)
            if p is None or q is None:
                continue
            gap = ps.minus(p, self._copy(q))
            # See Note [Wrapping]: equal modulo 2**64 is equal, for two plain variables or a bounded difference.
            is_plain = sorted(gap.values()) == [-1, 1] and all(len(monomial) == 1 for monomial in gap)
            if is_plain or proof.is_bounded(gap):
                goal += [gap, ps.minus({}, gap)]
        if ps.is_contradictory(goal):
            return False

        def context(access: Access) -> list[Poly]:
            proof.needs |= access.facts.needs
            known = [*access.facts.known, *filter(None, map(symbols.modular, access.element.indices))]
            return [*access.facts.known, *proof.with_lemmas(known)]

        system = goal + relevant(goal, context(first) + [self._copy(p) for p in context(second)])
        if ps.is_contradictory(system):
            return False
        strided = proof.strides(goal)
        return self._is_solvable(system, [atom for atom in strided if atom > 0 and -atom in strided], proof)

    def _is_solvable(self, system: list[Poly], rows: list[int], proof: Proof) -> bool:
        """In `i * s + j`, two values of `j` meet neither in one row nor in two, but only each case shows that."""
        if not (scaled := proof.scaled_copies([(p, False) for p in system])):
            return True
        if ps.is_contradictory([*system, *(p for p, _ in scaled)]):
            return False
        if not rows or len(rows) > _MAX_ROWS:
            return True
        gap: Poly = {(rows[0],): 1, (-rows[0],): -1}
        cases = [[gap, ps.minus({}, gap)], [ps.below(gap, {})], [ps.below({}, gap)]]
        return any(self._is_solvable(system + case, rows[1:], proof) for case in cases)
