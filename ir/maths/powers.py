"""Powers and roots. Their errors before the last rounding are so small that an exact result comes out exact."""

from __future__ import annotations

import math

from hybrid.ir.maths.exponentials import REACH, exp_parts, rough_exp2
from hybrid.ir.maths.floats import clamp, leading, polynomial, scaled
from hybrid.ir.maths.logarithms import long_log, rough_log2
from hybrid.ir.maths.pairs import Pair
from hybrid.ir.maths.steps import MANTISSA_BITS, Term, where

_VAST = 2.0**70  # to this power, any number but 1 overflows or vanishes


def _is_whole(size: Term) -> Term:
    limit = 1 << MANTISSA_BITS[size.type]
    return (size > limit) | (size + limit - limit).equals(size)


def _with_signs_and_edges(x: Term, y: Term, magnitude: Term) -> Term:
    """C's rules, given |x| ** y for a finite x that is not zero."""
    zero, infinite, whole = x.equals(0), abs(x).equals(math.inf), _is_whole(abs(y))
    result = where(zero | infinite, where(zero ^ (y > 0), x.like(math.inf), 0), magnitude)
    result = where(whole & ~_is_whole(0.5 * abs(y)), result.with_sign_of(x), result)
    undefined = x.is_nan() | y.is_nan() | ((x < 0) & ~infinite & ~whole)
    return where(y.equals(0) | x.equals(1), 1, where(undefined, math.nan, result))


def power(x: Term, y: Term) -> Term:
    product = (long_log(abs(x)) * Pair.of(clamp(y, -_VAST, _VAST))).normalised()
    k, p = exp_parts(Pair(clamp(product.high, -REACH, REACH), where(abs(product.high) < REACH, product.low, 0)))
    return _with_signs_and_edges(x, y, scaled(p.added_to(1).rounded(), k))


def power_single(x: Term, y: Term) -> Term:
    product = rough_log2(abs(x).widened()) * clamp(y, -_VAST, _VAST).widened()
    return _with_signs_and_edges(x, y, rough_exp2(clamp(product, -160, 160)).narrowed())


def _rough_cbrt(size: Term) -> Term:
    return rough_exp2(rough_log2(size) * (1 / 3))


def _signed_root(x: Term, root: Term) -> Term:
    return where((abs(x) > 0) & (abs(x) < math.inf), root.with_sign_of(x), x)


def cbrt(x: Term) -> Term:
    """A guess of 17 bits has an exact cube, and the binomial series mends it."""
    tiny = abs(x) < 2.0**-900
    size = abs(x) * where(tiny, 2.0**300, 1)
    guess = leading(_rough_cbrt(size), 17)
    cube = guess * guess * guess
    excess = (size - cube) / cube
    root = guess + guess * excess * polynomial(excess, (1 / 3, -1 / 9, 5 / 81, -10 / 243))
    return _signed_root(x, root * where(tiny, 2.0**-100, 1))


def cbrt_single(x: Term) -> Term:
    return _signed_root(x, _rough_cbrt(abs(x).widened()).narrowed())


def moderating_scale(size: Term) -> Term:
    """A power of two that takes a number to where its square neither overflows nor loses digits."""
    return where(size > 2.0**400, 2.0**-700, where(size < 2.0**-400, 2.0**700, 1))


def _infinite_if_either(x: Term, y: Term, result: Term) -> Term:
    return where(abs(x).equals(math.inf) | abs(y).equals(math.inf), math.inf, result)


def hypot(x: Term, y: Term) -> Term:
    scale = moderating_scale(abs(x) + abs(y))
    a, b = Pair.of(x * scale), Pair.of(y * scale)
    return _infinite_if_either(x, y, (a * a + b * b).sqrt().rounded() / scale)


def hypot_single(x: Term, y: Term) -> Term:
    a, b = x.widened(), y.widened()
    return _infinite_if_either(x, y, (a * a + b * b).sqrt().narrowed())
