"""Exponentials and hyperbolic functions. Each starts from exp(x) = 2**k * exp(r), with |r| at most ln(2) / 2."""

from __future__ import annotations

from hybrid.ir.maths import constants as c
from hybrid.ir.maths.floats import (
    at_least,
    at_most,
    clamp,
    leading,
    nearest,
    odd,
    polynomial,
    scaled,
    scaled_by_bits,
    two_to,
    with_exponent,
)
from hybrid.ir.maths.pairs import Pair, either, exact_sum, ordered_sum
from hybrid.ir.maths.steps import BIAS, DOUBLE, SINGLE, Term, where

REACH = 750  # beyond this, the exponential of a double is 0 or infinite
_NEGLIGIBLE = 200  # 2**-this vanishes beside 1, even in a pair, and its square is still a normal number


def _reduced(x: Term) -> tuple[Term, Pair]:
    """The bits of k, twice biased, and exp(r) - 1."""
    ln2, series, limit = (c.LN2_SINGLE, c.EXP_SINGLE, 170) if x.type == SINGLE else (c.LN2, c.EXP, 1400)
    x = clamp(x, -limit, limit)  # far past the subnormal results, which some CPUs are slow to make
    k, exponent = nearest(x * c.LOG2_E[0], 2 * BIAS[x.type])
    head, tail = k.multiply_add(-ln2[0], x), k * -ln2[1]
    r = head + tail
    return exponent, Pair(head, (r * r).multiply_add(polynomial(r, series), tail))


def exp(x: Term) -> Term:
    """In the type of `x`. A double spends three more steps, to agree more often with a correctly rounded libm."""
    exponent, p = _reduced(x)
    return scaled_by_bits(1 + p.rounded() if x.type == SINGLE else p.added_to(1).rounded(), exponent)


# float64


def _small_expm1(r: Pair) -> Pair:
    x, head = r.high, leading(r.high)
    total = ordered_sum(x, 0.5 * head * head)
    small = total.low + 0.5 * (x - head) * (x + head) + r.low * (1 + total.high)
    return ordered_sum(total.high, (x * x * x).multiply_add(polynomial(x, c.EXPM1), small))


def exp_parts(x: Pair) -> tuple[Term, Pair]:
    """k and p, with exp(x) = 2**k * (1 + p)."""
    k, _ = nearest(x.high * c.LOG2_E[0])
    return k, _small_expm1(ordered_sum(x.high - k * c.LN2[0], x.low - k * c.LN2[1]))


def _hyperbolic_parts(x: Term) -> tuple[Term, Term, Pair, Pair]:
    """k, then 1, exp(x) and exp(x) - 1, each over 2**k."""
    k, p = exp_parts(Pair.of(x))
    one = two_to(-at_most(k, _NEGLIGIBLE))
    return k, one, p.added_to(1), exact_sum(-one, 1) + p


def exp2(x: Term) -> Term:
    x = clamp(x, -1100, 1100)
    k, _ = nearest(x)
    r = Pair.of(x - k)
    return scaled(_small_expm1((r * r.like(c.LN2)).normalised()).added_to(1).rounded(), k)


def expm1(x: Term) -> Term:
    k, _, _, less_one = _hyperbolic_parts(clamp(x, -50, REACH))
    return where(abs(x) < 2.0**-54, x, scaled(less_one.rounded(), k))


def sinh(x: Term) -> Term:
    k, one, whole, less_one = _hyperbolic_parts(at_most(abs(x), REACH))
    return odd(x, scaled((less_one + (less_one / whole).times(one)).rounded(), k - 1))


def cosh(x: Term) -> Term:
    k, one, whole, _ = _hyperbolic_parts(at_most(abs(x), REACH))
    return scaled((whole + Pair.of(one * one) / whole).rounded(), k - 1)


def tanh(x: Term) -> Term:
    _, one, whole, less_one = _hyperbolic_parts(2 * at_most(abs(x), 20))
    return odd(x, (less_one / (whole + one)).rounded())


def sigmoid(x: Term) -> Term:
    k, p = exp_parts(Pair.of(-at_most(abs(x), REACH)))
    whole = p.added_to(1)
    divisor = whole.times(two_to(at_least(k, -_NEGLIGIBLE))).added_to(1)
    quotient = either(x < 0, whole, whole.like((1, 0))) / divisor
    return scaled(quotient.rounded(), where(x < 0, k, 0))


def quick_tanh(x: Term) -> Term:
    exponent, p = _reduced(2 * at_most(abs(x), 20))
    scale = with_exponent(exponent - BIAS[DOUBLE])
    less_one = scale.multiply_add(p.rounded(), scale - 1)
    return (less_one / (less_one + 2)).with_sign_of(x)


def quick_sigmoid(x: Term) -> Term:
    small = exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


# float32, by way of doubles that are right to 30 bits or so


def _rough_split(t: Term) -> tuple[Term, Term]:
    """2**k, and t - k."""
    k, exponent = nearest(t, BIAS[DOUBLE])
    return with_exponent(exponent), t - k


def rough_exp2(t: Term) -> Term:
    """For |t| below 1000."""
    scale, r = _rough_split(t)
    return scale * r.multiply_add(polynomial(r, c.ROUGH_EXP2), 1)


def _rough_expm1(x: Term) -> Term:
    scale, r = _rough_split(x.widened() * c.LOG2_E[0])
    return (scale * r).multiply_add(polynomial(r, c.ROUGH_EXP2), scale - 1)


def _rough_ratio(t: Term) -> tuple[Term, Term, Term]:
    """s, e and o, with 2**t = s * (e + o) / (e - o). It suits a function that has to divide anyway."""
    scale, r = _rough_split(t)
    square = r * r
    return scale, square + c.ROUGH_TANH_BELOW[0], r * polynomial(square, c.ROUGH_TANH_ABOVE)


def exp2_single(x: Term) -> Term:
    return rough_exp2(clamp(x, -160, 160).widened()).narrowed()


def expm1_single(x: Term) -> Term:
    return _rough_expm1(clamp(x, -30, 90)).narrowed().with_sign_of(x)


def sinh_single(x: Term) -> Term:
    less_one = _rough_expm1(at_most(abs(x), 91))
    return (0.5 * (less_one + less_one / (less_one + 1))).narrowed().with_sign_of(x)


def cosh_single(x: Term) -> Term:
    whole = rough_exp2(at_most(abs(x), 91).widened() * c.LOG2_E[0])
    return (0.5 * whole + 0.5 / whole).narrowed()


def tanh_single(x: Term) -> Term:
    scale, even, uneven = _rough_ratio(at_most(abs(x), 10).widened() * (2 * c.LOG2_E[0]))
    less, more = scale - 1, scale + 1
    quotient = less.multiply_add(even, more * uneven) / more.multiply_add(even, less * uneven)
    return quotient.narrowed().with_sign_of(x)


def sigmoid_single(x: Term) -> Term:
    scale, even, uneven = _rough_ratio(clamp(x, -105, 20).widened() * -c.LOG2_E[0])
    below = even - uneven
    return (below / scale.multiply_add(even + uneven, below)).narrowed()
