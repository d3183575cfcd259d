"""What is known at a point of a nest, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.effects import LEAVE, may
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.polynomials import Poly
from hybrid.ir.analysis.proofs import Cases, Proof
from hybrid.ir.analysis.symbols import Symbols
from hybrid.ir.traverse import find

_MAX_GUARD_COEFFICIENT = 1 << 30


def relevant(goal: list[Poly], known: list[Poly]) -> list[Poly]:
    """The constraints of `known` that are linked to the goal through shared atoms."""
    reached, found = {atom for p in goal for atom in ps.atoms(p)}, []
    rest = [(p, ps.atoms(p)) for p in known]
    while linked := [entry for entry in rest if not reached.isdisjoint(entry[1])]:
        rest = [entry for entry in rest if reached.isdisjoint(entry[1])]
        for p, its_atoms in linked:
            found.append(p)
            reached.update(its_atoms)
    return found


@record
class Facts:
    """No question changes anything. An answer that rests on the guard comes with what the guard must test."""

    symbols: Symbols
    known: tuple[Poly, ...] = ()  # each is at least 0
    needs: Guard = FREE  # for those to hold
    conditions: tuple[n.Expr, ...] = ()  # the invariant conditions under which control gets here
    chancy: bool = False  # whether getting here also depends on something that is not among the facts

    def proof(self) -> Proof:
        return Proof(self.symbols, self.needs)

    def possible(self, cases: Cases, proof: Proof) -> Cases:
        """`proof` is one that these facts began."""

        def holds_somewhere(case: list[Poly]) -> bool:
            system = case + relevant(case + proof.with_lemmas(case), list(self.known))
            return not ps.is_contradictory(system + proof.with_lemmas(system))

        return [case for case in cases if holds_somewhere(case)]

    def given(self, condition: n.Expr, truth: bool = True) -> Facts:
        """After a check, which makes nothing conditional."""
        proof = self.proof()
        cases, _ = proof.cases_of(condition, truth)
        cases = self.possible(cases, proof) if len(cases) > 1 else cases
        return replace(self, known=(*self.known, *cases[0]), needs=proof.needs) if len(cases) == 1 else self

    def branch(self, condition: n.Expr, truth: bool) -> Facts:
        inside = self.given(condition, truth)
        if self.symbols.is_invariant(condition):
            return replace(inside, conditions=(*self.conditions, condition if truth else b.negate(condition)))
        captured = inside is not self and Proof(self.symbols).cases_of(condition, truth)[1]
        new = inside.known[len(self.known) :]
        return inside if captured and all(map(self.symbols.is_structural, new)) else replace(inside, chancy=True)

    def inside(self, loop: n.For | n.While) -> Facts:
        if isinstance(loop, n.While):
            return replace(self, chancy=True)
        symbols, proof = self.symbols, self.proof()
        var, start, stop = symbols.atom(loop.var) or {}, proof.exact(loop.start), proof.exact(loop.stop)
        if isinstance(loop.step, n.Const):
            step = int(loop.step.value)
        elif symbols.is_invariant(loop.step):
            proof.assume(b.test("gt", loop.step, 0), "a loop's step is negative")
            step = 1
        else:
            return replace(self, chancy=True)
        sign, known = 1 if step > 0 else -1, list(self.known)
        if start is not None:
            known.append(ps.plus({}, ps.minus(var, start), sign))
        if stop is not None:
            known.append(ps.minus(ps.plus({}, ps.minus(stop, var), sign), 1))
        if start is not None and abs(step) > 1:
            # Stands for the number of the iteration; it only has to be an atom that changes with the variable.
            count = symbols.atom(b.op("xor", loop.var, loop.var)) or {}
            gap = ps.plus(ps.minus(var, start), count, -step)
            known += [gap, ps.minus({}, gap)]
        return replace(self, known=tuple(known), needs=proof.needs, chancy=self.chancy or may(loop.body, LEAVE))

    def _failures(self, condition: n.Expr, proof: Proof) -> Cases:
        cases, _ = proof.cases_of(condition, False)
        return self.possible([each for case in cases for each in proof.without_extremes(case)], proof)

    def proves(self, condition: n.Expr) -> Guard | None:
        """None unless `condition` follows from the facts."""
        proof = self.proof()
        return None if self._failures(condition, proof) else proof.needs

    def ensuring(self, condition: n.Expr, otherwise: str) -> Guard | None:
        """A guard under which `condition` holds here, if there is one that is likely to pass."""
        proof = self.proof()
        if not (failures := self._failures(condition, proof)):
            return proof.needs
        if self.symbols.is_invariant(condition):
            clauses: list[n.Expr | None] = [condition] if not self.chancy or _is_bounds_check(condition) else [None]
            proof = Proof(self.symbols)  # it is tested as it stands
        else:
            clauses = [self._excluding(case, proof) for case in failures]
        for clause in clauses:
            if clause is None:
                return None
            proof.assume(b.any_of(*map(b.negate, self.conditions), clause), otherwise)
        return proof.needs

    def _excluding(self, failure: list[Poly], proof: Proof) -> n.Expr | None:
        """An invariant condition under which no iteration meets the constraints `failure`."""
        symbols = self.symbols
        if not failure or not all(map(symbols.is_structural, failure)):
            return None
        parts = find(tuple(symbols.exprs[atom] for p in failure for atom in ps.atoms(p)), n.Op)
        if len({op for op in parts if op.name in ("mod", "and") and not symbols.is_invariant(op)}) > 1:
            return None  # remainders that move together are far from their separate worst cases
        if self.chancy and any(p.get((), 0) not in (0, -1) or len(p) > 2 for p in failure):
            return None  # a subscript with an offset is likely what the condition protects
        context = [
            p for p in relevant(failure + proof.with_lemmas(failure), list(self.known)) if symbols.is_structural(p)
        ]
        system = [(p, True) for p in failure] + [(p, False) for p in context + proof.with_lemmas(failure + context)]
        left = ps.eliminate(system + proof.scaled_copies(system), symbols.varies)
        if left is None:
            return b.TRUE
        needed = [
            p for p, marked in left if marked and all(abs(p[term]) < _MAX_GUARD_COEFFICIENT for term in p if term)
        ]
        # Escaping one of these only by leaving a loop empty would make a guard that never passes.
        unmarked = [p for p, marked in left if not marked]
        needed = [p for p in needed if not ps.is_contradictory([*unmarked, ps.below(p, {})])]
        escapes = [b.test("lt", symbols.expression(p), 0) for p in needed if proof.is_bounded(p)]
        return b.any_of(*escapes) if escapes else None

    def through(self, block: n.Block) -> Iterator[tuple[n.Stmt, Facts]]:
        """Each statement of the block, with what is known just before it. Nothing is learnt from nested blocks."""
        facts = self
        for stmt in block:
            yield stmt, facts
            if isinstance(stmt, n.Check):
                facts = facts.given(stmt.condition)

    def enter(self, stmt: n.Stmt) -> list[tuple[str, Facts]]:
        """The fields of `stmt` that are blocks, with what is known at the start of each."""
        if isinstance(stmt, n.If):
            return [
                (name, self.branch(stmt.condition, name == "then"))
                for name in ("then", "otherwise")
                if getattr(stmt, name)
            ]
        return [("body", self.inside(stmt))] if isinstance(stmt, n.For | n.While) else []

    def everywhere(self, block: n.Block) -> Iterator[tuple[n.Stmt, Facts]]:
        for stmt, facts in self.through(block):
            yield stmt, facts
            for name, inner in facts.enter(stmt):
                yield from inner.everywhere(getattr(stmt, name))


def _is_bounds_check(condition: n.Expr) -> bool:
    return isinstance(condition, n.Op) and condition.name == "in_range" and isinstance(condition.args[0], n.Const)
