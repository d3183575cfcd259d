"""`a * b + c` rounded once, as IEEE 754 defines it, on any version of Python and any CPU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def fma(a: Any, b: Any, c: Any) -> Any:
    """Of three NumPy floats of one type. Those shorter than float32 work in that, as in all their arithmetic."""
    numbers = float(a), float(b), float(c)
    return type(c)(_in_double(*numbers) if c.itemsize == 8 else np.float32(_rounded_to_odd(*numbers)))


def _in_double(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):  # the product is exact
        return c + a * b
    if not math.isfinite(c):
        return c
    (c_top, c_bottom), (a_top, a_bottom), (b_top, b_bottom) = (x.as_integer_ratio() for x in (c, a, b))
    top = c_top * a_bottom * b_bottom + a_top * b_top * c_bottom
    try:
        return top / (a_bottom * b_bottom * c_bottom)
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def _rounded_to_odd(a: float, b: float, c: float) -> float:
    """The product of two singles is exact as a double. An inexact sum ends in a one, so that it is never a tie."""
    product = a * b
    total = c + product
    taken = total - c
    lost = (c - (total - taken)) + (product - taken)
    if lost and math.isfinite(total) and not total / math.ulp(total) % 2:
        return math.nextafter(total, math.copysign(math.inf, lost))
    return total
