"""Reads integer expressions as polynomials.

Note [Wrapping]. int64 arithmetic wraps, so an expression equals its polynomial only modulo 2**64. An
inequality may use the polynomial only if it is *bounded*: small, given that the values which stay the same
throughout the nest are. The guard tests those. Any other expression stands as one opaque atom.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.guard import FREE, TERM_LIMIT, Guard
from hybrid.ir.analysis.polynomials import Monomial, Poly
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.fold import preserves_value
from hybrid.ir.traverse import bound_in, find, variables
from hybrid.ir.types import INT

_MAX_TERMS = 64  # each under TERM_LIMIT, so that sums and differences stay far from 2**63
_MAX_COEFFICIENT = 1 << 36


def plain(expr: n.Expr) -> n.Expr:
    """Without the casts that change no value."""
    while isinstance(expr, n.Cast) and preserves_value(expr):
        expr = expr.value
    return expr


class Symbols:
    """For one state of a nest. Variables in `changing`, and loads, have no polynomial."""

    def __init__(self, nest: n.Block, changing: Collection[Variable]) -> None:
        self.changing, self.local = changing, bound_in(nest)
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

    def bounded(self, p: Poly) -> Guard | None:
        """The guard under which `p` is bounded, if there is one."""
        if (size := self._size(p)) is None:
            return None
        terms = [
            (factor, tuple(self.exprs[atom] for atom in monomial)) for monomial, factor in size.items() if monomial
        ]
        return Guard(small=dict.fromkeys(terms)) if terms else FREE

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
        fits = all(value < (_MAX_COEFFICIENT if monomial else TERM_LIMIT) for monomial, value in total.items())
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
