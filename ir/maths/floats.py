"""Takes floats apart and puts them together, in steps that every vector unit has.

AVX2 can neither convert between doubles and 64-bit integers nor shift those with their sign. So a whole number is
kept as a float, and added to a large constant when its bits are wanted.
"""

from __future__ import annotations

from collections.abc import Sequence

from hybrid.ir.maths.steps import BIAS, MANTISSA_BITS, Term, where


def at_most(x: Term, limit: float) -> Term:
    """Keeps NaN, as do the next two."""
    return where(x > limit, limit, x)


def at_least(x: Term, limit: float) -> Term:
    return where(x < limit, limit, x)


def clamp(x: Term, low: float, high: float) -> Term:
    return at_most(at_least(x, low), high)


def _rounder(x: Term) -> float:
    return 1.5 * (1 << MANTISSA_BITS[x.type])


def low_bits(x: Term, offset: int = 0) -> Term:
    """An integer that ends in the bits of `round(x) + offset`."""
    return (x + (_rounder(x) + offset)).bits()


def nearest(x: Term, offset: int = 0) -> tuple[Term, Term]:
    """The nearest whole number, and its `low_bits`. Good up to a quarter of where floats become whole."""
    shifted = x + (_rounder(x) + offset)
    return shifted - (_rounder(x) + offset), shifted.bits()


def with_exponent(biased: Term) -> Term:
    """The power of two whose exponent field is the low bits of an integer."""
    return (biased << MANTISSA_BITS[biased.as_float().type]).as_float()


def two_to(k: Term) -> Term:
    """The result must be a normal number."""
    return with_exponent(low_bits(k, BIAS[k.type]))


def scaled_by_bits(x: Term, twice_biased: Term) -> Term:
    """In two steps, since the power itself may be out of range."""
    half = twice_biased >> 1
    return x * with_exponent(half) * with_exponent(twice_biased - half)


def scaled(x: Term, k: Term) -> Term:
    """`x * 2**k`."""
    return scaled_by_bits(x, low_bits(k, 2 * BIAS[k.type]))


def exponent_field(bits: Term) -> Term:
    """Without its bias, as a float, given the bits of a positive number."""
    type = bits.as_float().type
    width = MANTISSA_BITS[type]
    return ((bits >> width) | (BIAS[type] + width) << width).as_float() - ((1 << width) + BIAS[type])


def leading(x: Term, count: int = 26) -> Term:
    """The first bits of a double. A product of such parts is exact if they have 53 bits or fewer in all."""
    return (x.bits() & (-1 << 53 - count) % 2**64).as_float()


def is_negative(x: Term) -> Term:
    """By the sign bit."""
    return x.like(1).with_sign_of(x) < 0


def odd(x: Term, magnitude: Term) -> Term:
    """An odd function of slope 1, given its value at `abs(x)`, which may have underflowed on the way if x is tiny."""
    return where(abs(x) < 2.0**-28, x, magnitude.with_sign_of(x))


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Lowest power first. In a long one even and odd terms go separately, which halves the latency."""
    if len(coefficients) < 5:
        return _horner(x, coefficients)
    square = x * x
    rest = _horner(square, coefficients[2::2]).multiply_add(x, _horner(square, coefficients[1::2]))
    return rest.multiply_add(x, coefficients[0])


def _horner(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total
