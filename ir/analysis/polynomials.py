"""Integer polynomials, and Fourier-Motzkin elimination on systems of them.

An atom is a nonzero int. Elimination treats each monomial as an unknown of its own, which only adds solutions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import gcd

Monomial = tuple[int, ...]
Poly = dict[Monomial, int]  # never changed once made, and without zero coefficients

_MAX_CONSTRAINTS = 200


def number(value: int) -> Poly:
    return {(): value} if value else {}


def constant_of(p: Poly) -> int | None:
    return p.get((), 0) if p.keys() <= {()} else None


def plus(p: Poly, q: Poly | int, factor: int = 1) -> Poly:
    """`p + factor * q`."""
    total = dict(p)
    for monomial, coefficient in (number(q) if isinstance(q, int) else q).items():
        total[monomial] = total.get(monomial, 0) + factor * coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def minus(p: Poly, q: Poly | int) -> Poly:
    return plus(p, q, -1)


def below(p: Poly, q: Poly) -> Poly:
    """The constraint `p < q`, as something that is at least 0."""
    return minus(minus(q, p), 1)


def times(p: Poly, q: Poly) -> Poly:
    total: Poly = {}
    for monomial, coefficient in p.items():
        total = plus(total, {tuple(sorted(monomial + other)): value for other, value in q.items()}, coefficient)
    return total


def atoms(p: Poly) -> list[int]:
    return [atom for monomial in p for atom in monomial]


def primitive(p: Poly) -> Poly:
    """`p` over the gcd of its coefficients, and with the first term of the highest degree positive."""
    divisor = gcd(*p.values()) * (1 if p[min(p, key=lambda monomial: (-len(monomial), monomial))] > 0 else -1)
    return {monomial: coefficient // divisor for monomial, coefficient in p.items()}


def _tightened(p: Poly) -> Poly:
    """Rounds the constant down after dividing by the gcd. With both halves of an equation, this is the GCD test."""
    divisor = gcd(*(coefficient for monomial, coefficient in p.items() if monomial))
    if divisor <= 1:
        return p
    return {monomial: quotient for monomial, coefficient in p.items() if (quotient := coefficient // divisor)}


def eliminate(
    system: Iterable[tuple[Poly, bool]], unwanted: Callable[[Monomial], bool]
) -> list[tuple[Poly, bool]] | None:
    """Consequences of constraints `p >= 0` that are free of the unwanted monomials, or None if they contradict.

    Each constraint has a mark, which those derived from it inherit.
    """
    pending = list(system)
    while True:
        tightest: dict[frozenset[tuple[Monomial, int]], tuple[Poly, bool]] = {}
        for p, marked in pending:
            p = _tightened(p)
            terms = frozenset(term for term in p.items() if term[0])
            if not terms:
                if p.get((), 0) < 0:
                    return None
            elif terms not in tightest or (p.get((), 0), marked) < (tightest[terms][0].get((), 0), tightest[terms][1]):
                tightest[terms] = p, marked
        kept = list(tightest.values())[:_MAX_CONSTRAINTS]
        signs: dict[Monomial, list[int]] = {}
        for p, _ in kept:
            for monomial, coefficient in p.items():
                if monomial:
                    signs.setdefault(monomial, [0, 0])[coefficient < 0] += 1
        growth = {monomial: up * down for monomial, (up, down) in signs.items() if unwanted(monomial)}
        if not growth:
            return kept
        if one_sided := {monomial for monomial, size in growth.items() if not size}:
            pending = [constraint for constraint in kept if one_sided.isdisjoint(constraint[0])]
            continue
        # With a coefficient of 1 on either side, eliminating it adds no fractional solutions.
        steep = {(monomial, value > 0) for p, _ in kept for monomial, value in p.items() if abs(value) > 1}
        chosen = min(growth, key=lambda each: ({(each, True), (each, False)} <= steep, growth[each]))
        pending = [constraint for constraint in kept if chosen not in constraint[0]]
        lower = [constraint for constraint in kept if constraint[0].get(chosen, 0) > 0]
        upper = [constraint for constraint in kept if constraint[0].get(chosen, 0) < 0]
        for low, low_marked in lower:
            for high, high_marked in upper:
                pending.append((plus(plus({}, low, -high[chosen]), high, low[chosen]), low_marked or high_marked))


def is_contradictory(system: Iterable[Poly]) -> bool:
    return eliminate([(p, False) for p in system], lambda _: True) is None
