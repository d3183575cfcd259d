"""sin, cos and tan. Each starts from x = k * pi / 2 + r, with |r| at most pi / 4."""

from __future__ import annotations

from hybrid.ir.maths import constants as c
from hybrid.ir.maths.floats import exponent_field, low_bits, nearest, polynomial, two_to
from hybrid.ir.maths.pairs import Pair, either, ordered_sum
from hybrid.ir.maths.steps import Term, instead, look_up, where

_FAR = 2.0**22  # up to here, k times each but the last of the parts of pi / 2 is exact
_GRID = 1.5 * 2.0**42  # adding it rounds to a multiple of 2**-10
_QUARTIC_HEAD = round(c.COS[0] * 2**13) / 2**13
_SIXTH_HEAD = round(c.MINUS_SIXTH[0] * 2**14) / 2**14
_SIXTH_REST = c.MINUS_SIXTH[0] - _SIXTH_HEAD + c.MINUS_SIXTH[1]
_DIGIT = 2.0**24
_DIGITS, _COLUMNS = 4, 8  # of x, and of its product with 2 / pi. No double is within 2**-62 of a multiple of pi / 2


def _near_quarters(x: Term, ahead: int = 0) -> tuple[Term, Pair]:
    """The low bits of k + ahead, and r."""
    k, quarters = nearest(x * c.TWO_OVER_PI[0], ahead)
    first, second, third, last = c.HALF_PI_PARTS
    r = ordered_sum(x - k * first - k * second, k * -third)
    return quarters, Pair(r.high, r.low - k * last)


def _far_quarters(x: Term) -> tuple[Term, Pair]:
    """k modulo 4, and r, by long multiplication in base 2**24.

    The digits of 2 / pi that would only add whole turns are skipped. Digits may be negative, so that the fraction
    comes out between -1/2 and 1/2 with nothing left to cancel.
    """
    skipped, _ = nearest((exponent_field(x.bits()) - 63.5) * (1 / 24))
    rest, digits = x * two_to(-24 * skipped), {}
    for place in reversed(range(_DIGITS)):
        digits[place], _ = nearest(rest * 2.0 ** (-24 * place))
        rest = rest - digits[place] * 2.0 ** (24 * place)
    start = low_bits(skipped, 2)  # the table opens with the three zeros before the point
    window = [look_up(c.TWO_OVER_PI_DIGITS, start + offset) for offset in range(_DIGITS + _COLUMNS - 1)]

    def column(position: int, carry: Term) -> Term:
        return sum((digit * window[place + position] for place, digit in digits.items()), carry)

    carry, fraction = x.like(0), Pair.of(x.like(0))
    for position in range(_COLUMNS - 1, 0, -1):
        total = column(position, carry)
        carry, _ = nearest(total * (1 / _DIGIT))
        fraction = fraction.added_to(total - carry * _DIGIT).times(1 / _DIGIT)
    return column(0, carry), (fraction * fraction.like(c.HALF_PI)).normalised()


def _is_odd(quarters: Term) -> Term:
    return (quarters << 63).reaches(2**63)


def _negated_if_odd(x: Term, count: Term) -> Term:
    return (x.bits() ^ (count << 63)).as_float()


def _sine(quarters: Term, r: Pair) -> Term:
    """The first terms of each series are exact for a short head of r, so nearly every result is the nearest."""
    x = r.high
    head = (x + _GRID) - _GRID
    tail, squared = (x - head) + r.low, head * head
    cubed, more = squared * head, tail * (x + head)
    z = squared + more
    fourth, bent = z * z, ordered_sum(x, cubed * _SIXTH_HEAD)
    rest = x.multiply_add(more, tail * squared).multiply_add(c.MINUS_SIXTH[0], cubed * _SIXTH_REST)
    sine = bent.high + (fourth * x).multiply_add(polynomial(z, c.SIN), rest + (bent.low + r.low))
    bowed = squared.multiply_add(squared.multiply_add(_QUARTIC_HEAD, -0.5), 1)
    slope = (z + squared).multiply_add(_QUARTIC_HEAD, -0.5)
    cosine = bowed + fourth.multiply_add(polynomial(z, (c.COS[0] - _QUARTIC_HEAD, *c.COS[1:])), more * slope)
    return _negated_if_odd(where(_is_odd(quarters), cosine, sine), quarters >> 1)


def _tangent(quarters: Term, r: Pair) -> Term:
    square = r * r
    z = square.rounded()
    slope = Pair(z.like(c.MINUS_SIXTH[0]), z.multiply_add(polynomial(z, c.SIN), c.MINUS_SIXTH[1]))
    sine = r + r * square * slope
    cosine = square.times(-0.5).added_to(1)
    cosine = Pair(cosine.high, (z * z).multiply_add(polynomial(z, c.COS), cosine.low))
    sine, cosine, turned = sine.normalised(), cosine.normalised(), _is_odd(quarters)
    return (either(turned, -cosine, sine) / either(turned, sine, cosine)).rounded()


def _times_sign(result: Term, x: Term) -> Term:
    return (result.bits() ^ (x.bits() & 2**63)).as_float()


def _far_sine(x: Term, ahead: Term) -> Term:
    """sin(x + ahead * pi / 2)."""
    k, r = _far_quarters(abs(x))
    return _times_sign(_sine(low_bits(k + _times_sign(ahead, x)), r), x)


def _far_tangent(x: Term) -> Term:
    k, r = _far_quarters(abs(x))
    return _times_sign(_tangent(low_bits(k), r), x)


def sin(x: Term) -> Term:
    return instead(abs(x) > _FAR, _far_sine, [x, x.like(0)], _times_sign(_sine(*_near_quarters(abs(x))), x))


def cos(x: Term) -> Term:
    return instead(abs(x) > _FAR, _far_sine, [x, x.like(1)], _sine(*_near_quarters(abs(x), ahead=1)))


def tan(x: Term) -> Term:
    return instead(abs(x) > _FAR, _far_tangent, [x], _times_sign(_tangent(*_near_quarters(abs(x))), x))


# float32, by way of doubles. One polynomial serves half a turn, which saves choosing between two.


def _rough_sine(x: Term, ahead: int) -> Term:
    halves = x.multiply_add(c.TWO_OVER_PI[0] / 2, 0.5) if ahead else x * (c.TWO_OVER_PI[0] / 2)
    k, count = nearest(halves)
    k = k - 0.5 if ahead else k
    r = x - k * c.PI_PARTS[0] - k * c.PI_PARTS[1]
    return _negated_if_odd(r * polynomial(r * r, c.ROUGH_SIN), count)


def _far_sine_single(x: Term, ahead: Term) -> Term:
    return _far_sine(x.widened(), ahead.widened()).narrowed()


def _far_tangent_single(x: Term) -> Term:
    return _far_tangent(x.widened()).narrowed()


def sin_single(x: Term) -> Term:
    return instead(abs(x) > _FAR, _far_sine_single, [x, x.like(0)], _rough_sine(x.widened(), 0).narrowed())


def cos_single(x: Term) -> Term:
    return instead(abs(x) > _FAR, _far_sine_single, [x, x.like(1)], _rough_sine(x.widened(), 1).narrowed())


def tan_single(x: Term) -> Term:
    wide = x.widened()
    return instead(abs(x) > _FAR, _far_tangent_single, [x], (_rough_sine(wide, 0) / _rough_sine(wide, 1)).narrowed())
