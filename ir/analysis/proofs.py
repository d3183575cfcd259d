"""Turns conditions into inequalities, and keeps account of what the guard must test for those to be sound."""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.polynomials import Poly
from hybrid.ir.analysis.symbols import Symbols, plain
from hybrid.ir.types import INT

Cases = list[list[Poly]]  # one of these holds: each is a list of polynomials that are all at least 0
_MAX_CASES = 16


class Proof:
    """The steps towards one answer, which holds if the guard tests `needs`. A proof that is dropped leaves nothing."""

    def __init__(self, symbols: Symbols, needs: Guard = FREE) -> None:
        self.symbols, self.needs = symbols, needs

    def assume(self, condition: n.Expr, otherwise: str) -> None:
        self.needs |= Guard.testing(condition, otherwise)

    def is_bounded(self, p: Poly) -> bool:
        """Has the guard see to it, if that is possible."""
        if needs := self.symbols.bounded(p):
            self.needs |= needs
        return needs is not None

    def exact(self, expr: n.Expr) -> Poly | None:
        """Equal to `expr`, under the guard."""
        p = self.symbols.modular(expr)
        if p is None or ps.constant_of(p) is not None or (len(p) == 1 and p.get((ps.atoms(p)[0],)) == 1):
            return p if p is None or abs(p.get((), 0)) < 1 << 63 else None
        return p if self.is_bounded(p) else self.symbols.atom(plain(expr))

    def cases_of(self, condition: n.Expr, truth: bool) -> tuple[Cases, bool]:
        """What follows if `condition` is `truth`, and whether that also implies it."""
        match plain(condition):
            case n.Const(value):
                return [[]] if bool(value) == truth else [], True
            case n.Op("not" | "expected" as name, (inner,)):
                return self.cases_of(inner, truth == (name == "expected"))
            case n.Op("and" | "or" as name, (left, right)) if condition.type.is_bool:
                (x, x_exact), (y, y_exact) = self.cases_of(left, truth), self.cases_of(right, truth)
                joined = _both(x, y) if (name == "and") == truth else x + y
                if len(joined) <= _MAX_CASES:
                    return joined, x_exact and y_exact
            case n.Op("lt" | "le" | "gt" | "ge" | "eq" | "ne" | "in_range" as name, (left, right)):
                p, q = self.exact(left), self.exact(right)
                if p is not None and q is not None:
                    return _comparison(name, p, q, truth), True
        return [[]], False

    def without_extremes(self, case: list[Poly], depth: int = 0) -> Cases:
        """`min(a, b) <= c` means that `a <= c` or `b <= c`, which no single inequality can say."""
        for position, p in enumerate(case):
            for monomial, coefficient in p.items():
                expr = self.symbols.exprs[monomial[0]] if len(monomial) == 1 else None
                if isinstance(expr, n.Op) and expr.name == ("min" if coefficient < 0 else "max") and depth < 3:
                    options = [self.exact(arg) for arg in expr.args]
                    if None not in options:
                        rest, others = ps.minus(p, {monomial: coefficient}), case[:position] + case[position + 1 :]
                        variants = [[*others, ps.plus(rest, option or {}, coefficient)] for option in options]
                        return [each for variant in variants for each in self.without_extremes(variant, depth + 1)]
        return [case]

    def with_lemmas(self, system: list[Poly]) -> list[Poly]:
        """What else is true of the system's atoms. A negative atom is a second copy of the positive one."""
        lemmas: list[Poly] = []
        seen: set[int] = set()
        pending = [atom for p in system for atom in ps.atoms(p)]
        while pending:
            if (atom := pending.pop()) not in seen and atom > 0:
                seen.add(atom)
                lemmas += (new := self.lemmas(atom))
                pending += [other for p in new for other in ps.atoms(p)]
        return lemmas

    def strides(self, system: list[Poly]) -> dict[int, list[Poly]]:
        """The invariant sums, other than constants, by which each atom that follows the loops is multiplied."""
        symbols = self.symbols
        found: dict[int, list[Poly]] = {}
        for p in system:
            factors: dict[int, Poly] = {}
            for monomial, coefficient in p.items():
                changing = [atom for atom in monomial if symbols.varies((atom,))]
                if len(changing) == 1 and symbols.is_structural({(abs(changing[0]),): 1}):
                    factors.setdefault(changing[0], {})[tuple(a for a in monomial if a != changing[0])] = coefficient
            for atom, factor in factors.items():
                if ps.constant_of(factor) is None and (stride := ps.primitive(factor)) not in found.get(atom, ()):
                    found.setdefault(atom, []).append(stride)
        return found

    def scaled_copies(self, system: list[tuple[Poly, bool]]) -> list[tuple[Poly, bool]]:
        """Where `i * s` appears with an invariant `s`, the guard asks for `s >= 1`, and bounds on `i` bound it."""
        strides = self.strides([p for p, _ in system])
        given = [p for p, marked in system if not marked]
        copies = []
        for stride in {frozenset(each.items()): each for found in strides.values() for each in found}.values():
            scaled = [atom for atom, found in strides.items() if stride in found]
            if not (bounds := self._positive(stride, given)):
                continue
            copies += [(bound, False) for bound in bounds]
            for p, marked in system:
                linear = all(len(monomial) == 1 for monomial in p if self.symbols.varies(monomial))
                if linear and any((atom,) in p for atom in scaled):
                    copies.append((ps.times(p, ps.plus(bounds[0], 1)), marked))
        return copies

    def _positive(self, stride: Poly, given: list[Poly]) -> list[Poly]:
        """What the guard makes true of a stride: first that it, or else its negation, is at least 1."""
        symbols, otherwise = self.symbols, "a stride in a subscript is below 1"
        if len(stride) == 1:
            for atom in ps.atoms(stride):
                self.assume(b.test("gt", b.cast(symbols.exprs[atom], INT), 0), otherwise)
            return [ps.minus(stride, 1)]
        if not self.is_bounded(stride):
            return []
        if ps.is_contradictory([*given, ps.minus(stride, 1)]):
            stride = ps.minus({}, stride)
        bounds, terms = [ps.minus(stride, 1)], [term for term in stride if term]
        if all(stride[term] > 0 for term in terms):  # a row of `n + m` holds `n` only if `m` is not negative
            bounds += [{term: 1} for term in terms]
        for bound in bounds:
            self.assume(b.test("ge", symbols.expression(bound), 0), otherwise)
        return bounds

    def lemmas(self, atom: int) -> list[Poly]:
        """What is true of an atom because of what it is."""
        expr = self.symbols.exprs[atom]
        own: Poly = {(atom,): 1}
        match expr:
            case n.Extent():
                return [own]
            case n.Op("min" | "max" as name, args) if expr.type.name == "int64":
                bounds = [bound for bound in map(self.exact, args) if bound is not None]
                return [ps.minus(bound, own) if name == "min" else ps.minus(own, bound) for bound in bounds]
            case n.Op("floordiv" | "mod") if expr.type.name == "int64":
                return self._division(expr)
            case n.Op("and", (_, n.Const(int(limit)))) if limit > 0:
                return [own, ps.minus(ps.number(limit), own)]
        if expr.type.size < 8:
            return [ps.minus(own, expr.type.limits[0]), ps.minus(ps.number(expr.type.limits[1]), own)]
        return []

    def _division(self, expr: n.Op) -> list[Poly]:
        """`value = quotient * divisor + rest`, with `0 <= rest < divisor`. The guard sees to a positive divisor."""
        if not self.symbols.is_invariant(expr.args[1]) or (
            self.symbols.is_invariant(expr) and not isinstance(expr.args[1], n.Const)
        ):
            return []
        value, divisor = map(self.exact, expr.args)
        quotient, rest = (self.symbols.atom(replace(expr, name=name)) for name in ("floordiv", "mod"))
        if value is None or not divisor or not quotient or not rest or (ps.constant_of(divisor) or 1) < 0:
            return []
        if ps.constant_of(divisor) is None:
            self.assume(b.test("gt", b.cast(expr.args[1], INT), 0), "a divisor in a subscript is below 1")
        error = ps.minus(ps.minus(value, ps.times(quotient, divisor)), rest)
        return [rest, ps.below(rest, divisor), error, ps.minus({}, error)]


def _both(x: Cases, y: Cases) -> Cases:
    return [p + q for p in x for q in y]


def _comparison(name: str, p: Poly, q: Poly, truth: bool) -> Cases:
    if name in ("eq", "ne"):
        return [[ps.minus(p, q), ps.minus(q, p)]] if (name == "eq") == truth else [[ps.below(p, q)], [ps.below(q, p)]]
    if name == "in_range":
        return [[p, ps.below(p, q)]] if truth else [[ps.below(p, {})], [ps.minus(p, q)]]
    if name in ("gt", "le"):
        p, q = q, p
    return [[ps.below(p, q)]] if (name in ("lt", "gt")) == truth else [[ps.minus(p, q)]]
