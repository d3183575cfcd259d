"""What the fast version of a nest assumes, and must therefore test before it starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.traverse import substitute
from hybrid.ir.types import FLOAT, INT

TERM_LIMIT = 1 << 52  # see Note [Wrapping] in `symbols`

Term = tuple[int, tuple[n.Expr, ...]]  # a coefficient and its factors


@record
class Guard:
    """A value: questions give the guard under which their answer holds, and `|` joins those that are relied on."""

    conditions: Mapping[n.Expr, str] = field(default_factory=dict)  # each with what its failure means
    small: Mapping[Term, None] = field(default_factory=dict)  # each is under TERM_LIMIT
    ceilings: Mapping[n.Var, n.Expr] = field(default_factory=dict)  # for factors that are set only after the guard

    @staticmethod
    def testing(condition: n.Expr, otherwise: str) -> Guard:
        return FREE if condition == b.TRUE else Guard({condition: otherwise})

    def __or__(self, other: Guard) -> Guard:
        if self is FREE or other is FREE or other is self:
            return other if self is FREE else self
        conditions = {**self.conditions, **other.conditions, **self.conditions}  # the first reason stands
        return Guard(conditions, {**self.small, **other.small}, {**self.ceilings, **other.ceilings})

    def clauses(self) -> dict[str, n.Expr]:
        """One condition for each way to fail."""
        grouped = {"index arithmetic might overflow": small} if (small := self._are_small()) else {}
        for condition, otherwise in self.conditions.items():
            grouped.setdefault(otherwise, []).append(condition)
        return {otherwise: b.all_of(*conditions) for otherwise, conditions in grouped.items()}

    def _are_small(self) -> list[n.Expr]:
        largest: dict[tuple[n.Expr, ...], int] = {}
        for coefficient, factors in self.small:
            largest[factors] = max(coefficient, largest.get(factors, 0))
        extents: dict[n.Expr, int] = {}
        tests = []
        for factors, coefficient in largest.items():
            factors, limit = substitute(factors, self.ceilings), TERM_LIMIT >> coefficient.bit_length()
            if len(factors) > 1:
                product = b.combined("mul", [b.cast(factor, FLOAT) for factor in factors])
                tests.append(b.test("lt", b.op("abs", product), b.constant(limit, FLOAT)))
            elif isinstance(factors[0], n.Extent) and coefficient < 1024:
                extents[factors[0]] = min(limit, extents.get(factors[0], limit))
            else:
                tests.append(b.test("in_range", b.add(b.cast(factors[0], INT), limit), 2 * limit))
        if extents:
            tests.append(b.test("lt", b.combined("or", list(extents)), min(extents.values())))
        return tests


FREE = Guard()  # assumes nothing
