"""erf and erfc.

Near zero, erf is an odd polynomial. Further out, erfc(x) is exp(-x * x) / (x + 1/2) times a function that is almost
flat, and is a polynomial in (x - 3) / (x + 3).
"""

from __future__ import annotations

from hybrid.ir.maths import constants as c
from hybrid.ir.maths.exponentials import exp_parts, rough_exp2
from hybrid.ir.maths.floats import at_most, clamp, polynomial, scaled
from hybrid.ir.maths.pairs import Pair, exact_sum, long_polynomial
from hybrid.ir.maths.steps import Term, instead, where

_LIFT = 2.0**200  # keeps the low half of a tiny product from underflowing


def _central_erf(x: Term) -> Pair:
    """Times `_LIFT`, for |x| up to 1."""
    return long_polynomial(Pair.of(x) * Pair.of(x), c.ERF, c.ERF_CORRECTIONS) * Pair.of(x * _LIFT)


def _outer_erfc(x: Term) -> Term:
    """For x from 1/2."""
    x = clamp(x, 0.5, 27.5)
    k, p = exp_parts(-(Pair.of(x) * Pair.of(x)).normalised())
    flat = long_polynomial(exact_sum(x, -3) / exact_sum(x, 3), c.ERFC, c.ERFC_CORRECTIONS)
    return scaled((p.added_to(1) * flat / exact_sum(x, 0.5)).rounded(), k)


def erf(x: Term) -> Term:
    size = abs(x)
    outer = 1 - instead(size > 1, _outer_erfc, [size], size)
    return where(size > 1, outer, _central_erf(size).rounded() * (1 / _LIFT)).with_sign_of(x)


def erfc(x: Term) -> Term:
    central = _central_erf(x).times(-1 / _LIFT).added_to(1).rounded()
    result = instead((x > 0.5) | (x < -1), _outer_erfc, [abs(x)], central)
    return where(x < -1, 2 - result, result)


def erf_single(x: Term) -> Term:
    wide = clamp(x, -4, 4).widened()
    square = wide * wide
    return (wide * polynomial(square, c.ROUGH_ERF_ABOVE) / polynomial(square, c.ROUGH_ERF_BELOW)).narrowed()


def erfc_single(x: Term) -> Term:
    wide = at_most(abs(x), 10.5).widened()
    ratio = polynomial(wide, c.ROUGH_ERFC_ABOVE) / polynomial(wide, c.ROUGH_ERFC_BELOW)
    tail = rough_exp2(wide * wide * -c.LOG2_E[0]) * ratio
    return where(x.widened() < 0, 2 - tail, tail).narrowed()
