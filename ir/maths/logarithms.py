"""Logarithms and inverse hyperbolic functions.

Each starts from x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). Then log(1 + f) is 2 atanh(s), where
s = f / (2 + f) is small enough for a short series.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from hybrid.ir.maths import constants as c
from hybrid.ir.maths.floats import exponent_field, leading, odd, polynomial
from hybrid.ir.maths.pairs import Pair, either, exact_sum, ordered_sum
from hybrid.ir.maths.steps import BIAS, DOUBLE, MANTISSA_BITS, SINGLE, Term, instead, where

_BITS_OF_SQRT_HALF = {SINGLE: 0x3F3504F3, DOUBLE: 0x3FE6A09E667F3BCD}
_HUGE = 2.0**30  # from here, sqrt(x * x + 1) is as good as x


def _split(x: Term) -> tuple[Term, Term]:
    """k and 1 + f, for a positive normal number."""
    width, least = MANTISSA_BITS[x.type], _BITS_OF_SQRT_HALF[x.type]
    moved = x.bits() + ((BIAS[x.type] << width) - least)
    return exponent_field(moved), ((moved & 2**width - 1) + least).as_float()


def _split_any(x: Term) -> tuple[Term, Term]:
    """Also for a subnormal one."""
    tiny = x < 2.0 ** (1 - BIAS[x.type])
    k, mantissa = _split(x * where(tiny, x.like(2.0**60), 1))
    return k - where(tiny, x.like(60), 0), mantissa


def _with_edges(x: Term, logarithm: Term) -> Term:
    """Puts right the logarithm of whatever is not positive and finite."""
    edge = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), logarithm, edge)


def _quick_log(k: Term, mantissa: Term) -> Term:
    """2s is f - h + s * h, where h = f * f / 2. So the error of the division falls only on small terms."""
    ln2, series = (c.LN2_SINGLE, c.LOG_SINGLE) if k.type == SINGLE else (c.LN2, c.LOG)
    f = mantissa - 1
    s, h = f / (mantissa + 1), 0.5 * f * f
    square = s * s
    small = s.multiply_add(square.multiply_add(polynomial(square, series), h), k * ln2[1])
    if k.type == SINGLE:
        return k.multiply_add(ln2[0], f + (small - h))
    return Pair(f, small - h).added_to(k * ln2[0]).rounded()


def _unusual_log(x: Term) -> Term:
    return _with_edges(x, _quick_log(*_split_any(x)))


def log(x: Term) -> Term:
    """In the type of `x`."""
    least = 1 << MANTISSA_BITS[x.type]
    unusual = (x.bits() - least).reaches(2 * BIAS[x.type] * least)  # anything but a positive normal number
    return instead(unusual, _unusual_log, [x], _quick_log(*_split(x)))


# float64


def _long_log1p(f: Pair) -> Pair:
    """Right to 64 bits, as `pow` needs.

    s is cut to 17 bits, so that its cube is exact. What that leaves out is 2 atanh(d), for a tiny d.
    """
    s = leading(f.high / (2 + f.high), 17)
    head, rest = f.split()
    d = ((f.high - 2 * s) - s * head - s * rest + f.low) / (2 + f.high - s * f.high)
    square = s * s
    cube = square * s
    third = leading(cube * (1 / 3))
    total = ordered_sum(s, third)
    small = total.low + (cube - 3 * third + d * d * d) * (1 / 3) + d
    return ordered_sum(total.high, (cube * square).multiply_add(polynomial(square, c.LONG_LOG), small)).times(2)


def _plus_ln2s(k: Term, rest: Pair) -> Pair:
    return Pair(rest.high, rest.low + k * c.LN2[1]).added_to(k * c.LN2[0])


def long_log(x: Term) -> Pair:
    """For a positive finite number."""
    k, mantissa = _split_any(x)
    return _plus_ln2s(k, _long_log1p(Pair.of(mantissa - 1)))


def _log_of_pair(x: Pair, doublings: Term | float = 0) -> Term:
    """Of `x * 2**doublings`, for a normalised pair."""
    k, mantissa = _split(x.high)
    f = ordered_sum(mantissa - 1, x.low * (mantissa / x.high))
    return _plus_ln2s(k + doublings, _long_log1p(f)).rounded()


def _log_times(x: Term, factor: Sequence[float]) -> Term:
    natural = long_log(x)
    return _with_edges(x, (natural * natural.like(factor)).rounded())


def log2(x: Term) -> Term:
    return _log_times(x, c.LOG2_E)


def log10(x: Term) -> Term:
    return _log_times(x, c.LOG10_E)


def rounded_log(x: Term) -> Term:
    """Correctly rounded, unless the logarithm is within a thousandth of a last place of a tie."""
    return _with_edges(x, long_log(x).rounded())


def log_to_base(x: Term, base: Term) -> Term:
    """CPython's quotient of two rounded logarithms. Programs truncate it, so its last bit matters."""
    return rounded_log(x) / rounded_log(base)


def log1p(x: Term) -> Term:
    whole = exact_sum(x, 1)
    return where(abs(x) < 2.0**-54, x, _with_edges(whole.high, _log_of_pair(whole)))


def _log_with_root(x: Term, square: Pair) -> Term:
    """log(x + sqrt(square)), where the root of a large square is x."""
    huge = x > _HUGE
    total = either(huge, Pair.of(x), (square.sqrt() + x).normalised())
    return where(x < math.inf, _log_of_pair(total, where(huge, 1, 0)), x)


def asinh(x: Term) -> Term:
    size = Pair.of(abs(x))
    return odd(x, _log_with_root(size.high, size * size + 1))


def acosh(x: Term) -> Term:
    return where(x < 1, math.nan, _log_with_root(x, exact_sum(x, -1) * exact_sum(x, 1)))


def atanh(x: Term) -> Term:
    size = abs(x)
    ratio = Pair.of(2 * size) / ordered_sum(x.like(1), -size) + 1
    edge = where(size.equals(1), math.inf, math.nan)
    return odd(x, where(size < 1, 0.5 * _log_of_pair(ratio.normalised()), edge))


# float32, by way of doubles that are right to 36 bits or so


def rough_log2(x: Term) -> Term:
    """For a positive normal double."""
    k, mantissa = _split(x)
    s = (mantissa - 1) / (mantissa + 1)
    return s.multiply_add(polynomial(s * s, c.ROUGH_LOG2), k)


def _rough_log1p(x: Term) -> Term:
    """Where the sum loses digits of x, it is near 1, and the logarithm's slope is too."""
    whole = 1 + x
    lost = where(x < 1, x - (whole - 1), 0)
    return rough_log2(whole).multiply_add(c.LN2[0] + c.LN2[1], lost)


def log2_single(x: Term) -> Term:
    return _with_edges(x, rough_log2(x.widened()).narrowed())


def log10_single(x: Term) -> Term:
    return _with_edges(x, (rough_log2(x.widened()) * (c.LOG10_E[0] / c.LOG2_E[0])).narrowed())


def log1p_single(x: Term) -> Term:
    return _with_edges(1 + x, _rough_log1p(x.widened()).narrowed().with_sign_of(x))


def asinh_single(x: Term) -> Term:
    size = abs(x).widened()
    square = size * size
    result = _rough_log1p(size + square / (1 + (1 + square).sqrt()))
    return where(abs(x) < math.inf, result.narrowed().with_sign_of(x), x)


def acosh_single(x: Term) -> Term:
    excess = x.widened() - 1
    result = _rough_log1p(excess + (excess * (excess + 2)).sqrt())
    return where(x < 1, math.nan, where(x < math.inf, result.narrowed(), x))


def atanh_single(x: Term) -> Term:
    size = abs(x).widened()
    result = (0.5 * _rough_log1p(2 * size / (1 - size))).narrowed()
    return where(abs(x) < 1, result, where(abs(x).equals(1), x.like(math.inf), math.nan)).with_sign_of(x)


def log_to_base_single(x: Term, base: Term) -> Term:
    return log_to_base(x.widened(), base.widened()).narrowed()
