"""Reads integer expressions as polynomials, and collects what a nest's guard must test for that to be sound.

Note [Wrapping]. int64 arithmetic wraps, so an expression equals its polynomial only modulo 2**64. An
inequality may use the polynomial only if it is *bounded*: small, given that the values which stay the same
throughout the nest are. The guard tests those. Any other expression stands as one opaque atom.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.polynomials import Monomial, Poly
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.fold import preserves_value
from hybrid.ir.traverse import bound_in, find, substitute, variables
from hybrid.ir.types import FLOAT, INT

_TERM_LIMIT = 1 << 52  # with at most _MAX_TERMS terms, sums and differences stay far from 2**63
_MAX_TERMS = 64
_MAX_COEFFICIENT = 1 << 36


@dataclass
class Guard:
    """What the fast version of a nest assumes."""

    conditions: dict[n.Expr, str] = field(default_factory=dict)  # each with what its failure means
    factors: dict[tuple[n.Expr, ...], int] = field(default_factory=dict)  # products, and their largest coefficient
    ceilings: dict[n.Var, n.Expr] = field(default_factory=dict)  # for factors that are set only after the guard

    def assume(self, condition: n.Expr, otherwise: str) -> None:
        if condition != b.TRUE:
            self.conditions.setdefault(condition, otherwise)

    def clauses(self) -> dict[str, n.Expr]:
        """One condition for each way to fail."""
        grouped: dict[str, list[n.Expr]] = {}
        extents: dict[n.Expr, int] = {}
        small = []
        for factors, coefficient in self.factors.items():
            factors, limit = substitute(factors, self.ceilings), _TERM_LIMIT >> coefficient.bit_length()
            if len(factors) > 1:
                product = b.combined("mul", [b.cast(factor, FLOAT) for factor in factors])
                small.append(b.test("lt", b.op("abs", product), b.constant(limit, FLOAT)))
            elif isinstance(factors[0], n.Extent) and coefficient < 1024:
                extents[factors[0]] = limit
            else:
                small.append(b.test("in_range", b.add(b.cast(factors[0], INT), limit), 2 * limit))
        if extents:
            small.append(b.test("lt", b.combined("or", list(extents)), min(extents.values())))
        if small:
            grouped["index arithmetic might overflow"] = small
        for condition, otherwise in self.conditions.items():
            grouped.setdefault(otherwise, []).append(condition)
        return {otherwise: b.all_of(*conditions) for otherwise, conditions in grouped.items()}


def plain(expr: n.Expr) -> n.Expr:
    """Without the casts that change no value."""
    while isinstance(expr, n.Cast) and preserves_value(expr):
        expr = expr.value
    return expr


class Symbols:
    """For one state of a nest. Variables in `changing`, and loads, have no polynomial."""

    def __init__(self, nest: n.Block, changing: Collection[Variable], guard: Guard) -> None:
        self.guard, self.changing, self.local = guard, changing, bound_in(nest)
        self.loops: dict[Variable, list[n.For]] = {}
        for loop in find(nest, n.For):
            self.loops.setdefault(loop.var, []).append(loop)
        self.numbers: dict[n.Expr, int] = {}
        self.exprs: list[n.Expr] = [b.ZERO]
        self.inputs: list[list[Variable]] = [[]]  # for each atom, the nest's variables that it depends on
        self.sizes: dict[int, Poly | None] = {}
        self.polys: dict[n.Expr, Poly | None] = {}

    def is_invariant(self, expr: n.Expr) -> bool:
        return self.local.keys().isdisjoint(variables(expr)) and not find(expr, n.Load)

    def varies(self, monomial: Monomial) -> bool:
        return any(self.inputs[abs(atom)] for atom in monomial)

    def atom(self, expr: n.Expr) -> Poly | None:
        if expr not in self.numbers:
            inputs = [variable for variable in variables(expr) if variable in self.local]
            if find(expr, n.Load) or any(variable in self.changing for variable in inputs):
                return None
            self.numbers[expr] = len(self.exprs)
            self.exprs.append(expr)
            self.inputs.append(inputs)
        return {(self.numbers[expr],): 1}

    def modular(self, expr: n.Expr) -> Poly | None:
        """Equal to `expr` modulo 2**64."""
        if expr not in self.polys:
            self.polys[expr] = self._read(plain(expr))
        return self.polys[expr]

    def _read(self, expr: n.Expr) -> Poly | None:
        if not expr.type.is_integer or not INT.holds(expr.type):
            return None
        if isinstance(expr, n.Const):
            return ps.number(int(expr.value))
        if isinstance(expr, n.Op) and expr.name in ("add", "sub", "mul", "neg") and expr.type.name == "int64":
            x, y = self.modular(expr.args[0]), self.modular(expr.args[-1])
            if x is None or y is None:
                return None
            if expr.name != "mul":
                return ps.plus({} if expr.name == "neg" else x, y, 1 if expr.name == "add" else -1)
            if len(x) * len(y) <= _MAX_TERMS:
                return ps.times(x, y)
        return self.atom(expr)

    def exact(self, expr: n.Expr) -> Poly | None:
        """Equal to `expr`, under the guard."""
        p = self.modular(expr)
        if p is None or ps.constant_of(p) is not None or (len(p) == 1 and p.get((ps.atoms(p)[0],)) == 1):
            return p if p is None or abs(p.get((), 0)) < 1 << 63 else None
        return p if self.is_bounded(p) else self.atom(plain(expr))

    def is_bounded(self, p: Poly) -> bool:
        """Makes the guard see to it, if that is possible."""
        size = self._size(p)
        if size is None:
            return False
        for monomial, coefficient in size.items():
            if monomial:
                factors = tuple(self.exprs[atom] for atom in monomial)
                self.guard.factors[factors] = max(coefficient, self.guard.factors.get(factors, 0))
        return True

    def _size(self, p: Poly | None) -> Poly | None:
        """A bound on `abs(p)`, in the absolute values of invariant atoms."""
        if p is None:
            return None
        total: Poly = {}
        for monomial, coefficient in p.items():
            term = ps.number(abs(coefficient))
            for atom in map(abs, monomial):
                if atom not in self.sizes:
                    self.sizes[atom] = None  # a loop's bounds may mention another loop over the same variable
                    self.sizes[atom] = self._atom_size(atom)
                if (size := self.sizes[atom]) is None:
                    return None
                term = ps.times(term, size)
            total = ps.plus(total, term)
        fits = all(value < (_MAX_COEFFICIENT if monomial else _TERM_LIMIT) for monomial, value in total.items())
        return total if fits and len(total) <= _MAX_TERMS else None

    def _atom_size(self, atom: int) -> Poly | None:
        expr = self.exprs[atom]
        if not self.inputs[atom]:
            return {(atom,): 1}
        if expr.type.size < 8:
            return ps.number(1 << 8 * expr.type.size)
        match expr:
            case n.Var() if expr in self.loops:
                parts = [bound for loop in self.loops[expr] for bound in (loop.start, loop.stop)]
            case n.Op("min" | "max", args):
                parts = list(args)
            case n.Select(_, if_true, if_false):
                parts = [if_true, if_false]
            case n.Op("floordiv", (value, n.Const())) | n.Op("mod", (_, value)):
                parts = [value]
            case _:
                return None
        largest: Poly = {}
        for part in parts:
            if (size := self._size(self.modular(part))) is None:
                return None
            largest |= {monomial: max(value, largest.get(monomial, 0)) for monomial, value in size.items()}
        return largest

    def is_structural(self, p: Poly) -> bool:
        """Whether it depends on no data: only on invariants, and on loops whose bounds are the same."""

        def follows(variable: Variable, depth: int) -> bool:
            bounds = tuple((loop.start, loop.stop, loop.step) for loop in self.loops.get(variable, ()))
            inputs = [other for other in variables(bounds) if other in self.local]
            return bool(bounds) and depth < 8 and all(follows(other, depth + 1) for other in inputs)

        return all(follows(variable, 0) for atom in ps.atoms(p) for variable in self.inputs[atom])

    def expression(self, p: Poly) -> n.Expr:
        total: n.Expr = b.ZERO
        for monomial, coefficient in sorted(p.items(), key=lambda term: (term[1] < 0, not term[0])):
            term = reduce(b.mul, [b.cast(self.exprs[atom], INT) for atom in monomial], b.lift(abs(coefficient)))
            total = b.add(total, term) if coefficient > 0 else b.sub(total, term)
        return total

    def split(self, p: Poly, var: n.Var) -> tuple[int, Poly] | None:
        """`c` and `rest`, with `p = c * var + rest` and `rest` free of `var`."""
        own = (self.numbers.get(var, 0),)
        rest = {monomial: coefficient for monomial, coefficient in p.items() if monomial != own}
        return None if any(var in self.inputs[atom] for atom in ps.atoms(rest)) else (p.get(own, 0), rest)

    def lemmas(self, atom: int) -> list[Poly]:
        """What is true of an atom because of what it is."""
        expr = self.exprs[atom]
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
        if not self.is_invariant(expr.args[1]) or (self.is_invariant(expr) and not isinstance(expr.args[1], n.Const)):
            return []
        value, divisor = map(self.exact, expr.args)
        quotient, rest = (self.atom(replace(expr, name=name)) for name in ("floordiv", "mod"))
        if value is None or not divisor or not quotient or not rest or (ps.constant_of(divisor) or 1) < 0:
            return []
        if ps.constant_of(divisor) is None:
            self.guard.assume(b.test("gt", b.cast(expr.args[1], INT), 0), "a divisor in a subscript is below 1")
        error = ps.minus(ps.minus(value, ps.times(quotient, divisor)), rest)
        return [rest, ps.below(rest, divisor), error, ps.minus({}, error)]
