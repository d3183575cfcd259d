"""Arithmetic on 64 bits without a sign."""

from typing import Any

import numpy as np

from hybrid.frontend.numbers import scalars
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import primitive
from hybrid.frontend.state.values import Known, Value, from_expr
from hybrid.ir import build
from hybrid.ir.types import INT

HALF = 0xFFFF_FFFF
GOLDEN = 0x9E3779B97F4A7C15


@primitive
def word(cx: Context, integer: Value) -> Value:
    """Its two's complement, as a uint64."""
    number = scalars.as_number(cx, integer)
    if not isinstance(number, Known):
        return from_expr(build.cast(number.expr, scalars.UINT64))
    if not INT.limits[0] <= int(number.value) <= scalars.UINT64.limits[1]:
        cx.fail(OverflowError, f"{number.value} does not fit in 64 bits")
    return Known(np.uint64(int(number.value) % 2**64))


def high_product(a: Any, b: Any) -> Any:
    """The upper word of `a * b`, in a form that LLVM's whole pipeline turns into one instruction."""
    a_low, a_high, b_low, b_high = a & HALF, a >> 32, b & HALF, b >> 32
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & HALF)
    return a_high * b_high + (first >> 32) + (second >> 32)


def rotated_right(bits: Any, count: Any) -> Any:
    return (bits >> count) | (bits << ((64 - count) & 63))


def covering_mask(bits: Any) -> Any:
    """The least `2**n - 1` that is no less."""
    for shift in 1, 2, 4, 8, 16, 32:
        bits |= bits >> shift
    return bits


def unit_double(bits: Any) -> Any:
    """The upper 53 bits, as a fraction."""
    top = bits >> 11
    return (top.astype(np.int64) if isinstance(top, np.ndarray) else int(np.int64(top))) * 2.0**-53
