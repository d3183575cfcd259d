"""What is known at a point of a nest, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.effects import (
    LEAVE,
    may,
)
from hybrid.ir.analysis.polynomials import Poly
from hybrid.ir.analysis.symbols import Symbols, plain
from hybrid.ir.traverse import find
from hybrid.ir.types import INT

Cases = list[list[Poly]]  # one of these holds: each is a list of polynomials that are all at least 0
_MAX_CASES = 16
_MAX_GUARD_COEFFICIENT = 1 << 30


def _both(x: Cases, y: Cases) -> Cases:
    return [p + q for p in x for q in y]


def cases_of(symbols: Symbols, condition: n.Expr, truth: bool) -> tuple[Cases, bool]:
    """What follows if `condition` is `truth`, and whether that also implies it."""
    match plain(condition):
        case n.Const(value):
            return [[]] if bool(value) == truth else [], True
        case n.Op("not" | "expected" as name, (inner,)):
            return cases_of(symbols, inner, truth == (name == "expected"))
        case n.Op("and" | "or" as name, (left, right)) if condition.type.is_bool:
            (x, x_exact), (y, y_exact) = cases_of(symbols, left, truth), cases_of(symbols, right, truth)
            joined = _both(x, y) if (name == "and") == truth else x + y
            if len(joined) <= _MAX_CASES:
                return joined, x_exact and y_exact
        case n.Op("lt" | "le" | "gt" | "ge" | "eq" | "ne" | "in_range" as name, (left, right)):
            p, q = symbols.exact(left), symbols.exact(right)
            if p is not None and q is not None:
                return _comparison(name, p, q, truth), True
    return [[]], False


def _comparison(name: str, p: Poly, q: Poly, truth: bool) -> Cases:
    if name in ("eq", "ne"):
        return [[ps.minus(p, q), ps.minus(q, p)]] if (name == "eq") == truth else [[ps.below(p, q)], [ps.below(q, p)]]
    if name == "in_range":
        return [[p, ps.below(p, q)]] if truth else [[ps.below(p, {})], [ps.minus(p, q)]]
    if name in ("gt", "le"):
        p, q = q, p
    return [[ps.below(p, q)]] if (name in ("lt", "gt")) == truth else [[ps.minus(p, q)]]


def _without_extremes(symbols: Symbols, case: list[Poly], depth: int = 0) -> Cases:
    """`min(a, b) <= c` means that `a <= c` or `b <= c`, which no single inequality can say."""
    for position, p in enumerate(case):
        for monomial, coefficient in p.items():
            expr = symbols.exprs[monomial[0]] if len(monomial) == 1 else None
            if isinstance(expr, n.Op) and expr.name == ("min" if coefficient < 0 else "max") and depth < 3:
                options = [symbols.exact(arg) for arg in expr.args]
                if None not in options:
                    rest, others = ps.minus(p, {monomial: coefficient}), case[:position] + case[position + 1 :]
                    variants = [[*others, ps.plus(rest, option or {}, coefficient)] for option in options]
                    return [each for variant in variants for each in _without_extremes(symbols, variant, depth + 1)]
    return [case]


def with_lemmas(symbols: Symbols, system: list[Poly]) -> list[Poly]:
    """What else is true of the system's atoms. A negative atom is a second copy of the positive one."""
    lemmas: list[Poly] = []
    seen: set[int] = set()
    pending = [atom for p in system for atom in ps.atoms(p)]
    while pending:
        if (atom := pending.pop()) not in seen and atom > 0:
            seen.add(atom)
            lemmas += (new := symbols.lemmas(atom))
            pending += [other for p in new for other in ps.atoms(p)]
    return lemmas


def scaled_copies(symbols: Symbols, system: list[tuple[Poly, bool]]) -> list[tuple[Poly, bool]]:
    """Where `i * s` appears with an invariant `s`, the guard asks for `s >= 1`, and bounds on `i` bound it."""
    products: dict[ps.Monomial, set[int]] = {}
    for p, _ in system:
        for monomial in p:
            changing = [atom for atom in monomial if symbols.varies((atom,))]
            if len(changing) == 1 and len(monomial) > 1 and symbols.is_structural({(abs(changing[0]),): 1}):
                products.setdefault(tuple(atom for atom in monomial if atom != changing[0]), set()).update(changing)
    copies = []
    for factor, scaled in products.items():
        for atom in factor:
            symbols.guard.assume(
                b.test("gt", b.cast(symbols.exprs[atom], INT), 0), "a stride in a subscript is below 1"
            )
        copies.append((ps.minus({factor: 1}, 1), False))
        for p, marked in system:
            linear = all(len(monomial) == 1 for monomial in p if symbols.varies(monomial))
            if linear and any((atom,) in p for atom in scaled):
                copies.append((ps.times(p, {factor: 1}), marked))
    return copies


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


@dataclass(frozen=True)
class Facts:
    symbols: Symbols
    known: tuple[Poly, ...] = ()  # each is at least 0
    conditions: tuple[n.Expr, ...] = ()  # the invariant conditions under which control gets here
    chancy: bool = False  # whether getting here also depends on something that is not among the facts

    def possible(self, cases: Cases) -> Cases:
        def holds_somewhere(case: list[Poly]) -> bool:
            system = case + relevant(case + with_lemmas(self.symbols, case), list(self.known))
            return not ps.is_contradictory(system + with_lemmas(self.symbols, system))

        return [case for case in cases if holds_somewhere(case)]

    def given(self, condition: n.Expr, truth: bool = True) -> Facts:
        """After a check, which makes nothing conditional."""
        cases, _ = cases_of(self.symbols, condition, truth)
        cases = self.possible(cases) if len(cases) > 1 else cases
        return replace(self, known=(*self.known, *cases[0])) if len(cases) == 1 else self

    def branch(self, condition: n.Expr, truth: bool) -> Facts:
        inside = self.given(condition, truth)
        if self.symbols.is_invariant(condition):
            return replace(inside, conditions=(*self.conditions, condition if truth else b.negate(condition)))
        captured = inside is not self and cases_of(self.symbols, condition, truth)[1]
        new = inside.known[len(self.known) :]
        return inside if captured and all(map(self.symbols.is_structural, new)) else replace(inside, chancy=True)

    def inside(self, loop: n.For | n.While) -> Facts:
        symbols = self.symbols
        chancy = self.chancy or may(loop.body, LEAVE)
        if isinstance(loop, n.While):
            return replace(self, chancy=True)
        var, start, stop = symbols.atom(loop.var) or {}, symbols.exact(loop.start), symbols.exact(loop.stop)
        if isinstance(loop.step, n.Const):
            step = int(loop.step.value)
        elif symbols.is_invariant(loop.step):
            symbols.guard.assume(b.test("gt", loop.step, 0), "a loop's step is negative")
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
        return replace(self, known=tuple(known), chancy=chancy)

    def failures(self, condition: n.Expr) -> Cases:
        cases, _ = cases_of(self.symbols, condition, False)
        return [each for case in cases for each in _without_extremes(self.symbols, case)]

    def proves(self, condition: n.Expr) -> bool:
        return not self.possible(self.failures(condition))

    def ensure(self, condition: n.Expr, otherwise: str) -> bool:
        """Proves `condition` here, or adds to the guard what would. False if neither can be done."""
        symbols = self.symbols
        failures = self.possible(self.failures(condition))
        if not failures:
            return True
        if symbols.is_invariant(condition):
            clauses = [condition] if not self.chancy or _is_bounds_check(condition) else None
        else:
            projected = [self._excluding(case) for case in failures]
            clauses = None if None in projected else [clause for clause in projected if clause]
        for clause in clauses or ():
            symbols.guard.assume(b.any_of(*map(b.negate, self.conditions), clause), otherwise)
        return clauses is not None

    def _excluding(self, failure: list[Poly]) -> n.Expr | None:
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
            p for p in relevant(failure + with_lemmas(symbols, failure), list(self.known)) if symbols.is_structural(p)
        ]
        system = [(p, True) for p in failure] + [(p, False) for p in context + with_lemmas(symbols, failure + context)]
        left = ps.eliminate(system + scaled_copies(symbols, system), symbols.varies)
        if left is None:
            return b.TRUE
        needed = [
            p for p, marked in left if marked and all(abs(p[term]) < _MAX_GUARD_COEFFICIENT for term in p if term)
        ]
        # Escaping one of these only by leaving a loop empty would make a guard that never passes.
        unmarked = [p for p, marked in left if not marked]
        needed = [p for p in needed if not ps.is_contradictory([*unmarked, ps.below(p, {})])]
        escapes = [b.test("lt", symbols.expression(p), 0) for p in needed if symbols.is_bounded(p)]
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
