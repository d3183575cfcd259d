"""Inverse trigonometric functions. Each is the angle of a point: a multiple of pi / 4, give or take a small atan."""

from __future__ import annotations

import math

from hybrid.ir.maths import constants as c
from hybrid.ir.maths.floats import at_most, is_negative, odd, polynomial
from hybrid.ir.maths.pairs import Pair, either, ordered_sum
from hybrid.ir.maths.powers import moderating_scale
from hybrid.ir.maths.steps import Term, where

_TAN_EIGHTH = math.sqrt(2) - 1  # of pi
_STEEP = 2.0**70  # a slope whose angle rounds to pi / 2


def _sector(rise: Term, run: Term, leftward: Term | None) -> tuple[Term, Term, Term, Term]:
    """Whether the point is nearest the vertical or a diagonal, how many times pi / 4 that is, and the atan's sign."""
    steep, sloping = run < _TAN_EIGHTH * rise, rise > _TAN_EIGHTH * run
    eighths, sign = where(steep, 2, where(sloping, 1, 0)), where(steep, -1, 1)
    if leftward is not None:
        eighths, sign = where(leftward, 4 - eighths, eighths), where(leftward, -sign, sign)
    return steep, sloping, eighths, sign


def _angle(rise: Pair, run: Pair, leftward: Term | None = None) -> Term:
    """For lengths of moderate size, not both zero."""
    steep, sloping, eighths, sign = _sector(rise.rounded(), run.rounded(), leftward)
    above = either(steep, run, either(sloping, rise + -run, rise))
    below = either(steep, rise, either(sloping, rise + run, run))
    t = (above / below).normalised().times(sign)
    square = t.high * t.high
    small = t.low.multiply_add(1 - square, eighths * c.QUARTER_PI[1])
    rest = (square * t.high).multiply_add(polynomial(square, c.ATAN), small)
    return Pair(t.high, rest).added_to(eighths * c.QUARTER_PI[0]).rounded()


def _other_side(x: Term) -> Pair:
    """sqrt(1 - x * x)."""
    return (ordered_sum(x.like(1), x) * ordered_sum(x.like(1), -x)).sqrt().normalised()


def _finite_sides(y: Term, x: Term) -> tuple[Term, Term]:
    """A rise and a run with the angle that C gives to zeros and infinities."""
    rise, run = abs(y), abs(x)
    endless = rise.equals(math.inf) | run.equals(math.inf)
    rise, run = (where(endless, where(side.equals(math.inf), 1, side * 0), side) for side in (rise, run))
    return rise, where((rise + run).equals(0), 1, run)


def atan(x: Term) -> Term:
    return odd(x, _angle(Pair.of(at_most(abs(x), _STEEP)), Pair.of(x.like(1))))


def asin(x: Term) -> Term:
    return odd(x, _angle(Pair.of(abs(x)), _other_side(x)))


def acos(x: Term) -> Term:
    return _angle(_other_side(x), Pair.of(abs(x)), x < 0)


def atan2(y: Term, x: Term) -> Term:
    (rise, run), leftward = _finite_sides(y, x), is_negative(x)
    scale, slope = moderating_scale(rise + run), rise / run
    angle = _angle(Pair.of(rise * scale), Pair.of(run * scale), leftward)
    return where((slope < 1 / _STEEP) & ~leftward, slope, angle).with_sign_of(y)  # a pair would underflow


# float32, by way of doubles


def _rough_angle(rise: Term, run: Term, leftward: Term | None = None) -> Term:
    steep, sloping, eighths, sign = _sector(rise, run, leftward)
    t = where(steep, run, where(sloping, rise - run, rise)) / where(steep, rise, where(sloping, rise + run, run))
    return (sign * t).multiply_add(polynomial(t * t, c.ROUGH_ATAN), eighths * (math.pi / 4)).narrowed()


def atan_single(x: Term) -> Term:
    rise = at_most(abs(x), _STEEP).widened()
    return _rough_angle(rise, rise.like(1)).with_sign_of(x)


def asin_single(x: Term) -> Term:
    rise = abs(x).widened()
    return _rough_angle(rise, (1 - rise * rise).sqrt()).with_sign_of(x)


def acos_single(x: Term) -> Term:
    wide = x.widened()
    return _rough_angle((1 - wide * wide).sqrt(), abs(wide), wide < 0)


def atan2_single(y: Term, x: Term) -> Term:
    rise, run = _finite_sides(y, x)
    return _rough_angle(rise.widened(), run.widened(), is_negative(x.widened())).with_sign_of(y)
