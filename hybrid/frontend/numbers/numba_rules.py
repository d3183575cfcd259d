"""Numba's typing of numbers, for functions that are decorated by `hybrid.numba`.

No number is weak there. Python's types stand for int64, float64 and complex128, in which they are held anyway.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from hybrid.frontend.numbers import scalars
from hybrid.frontend.numbers.scalars import UINT64, convert
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import Known, Number, from_expr, strong, type_of, weakened
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.types import BOOL, FLOAT, INT, OF_DTYPE, ScalarType

_BITWISE = "and", "or", "xor", "invert"
_SQUARED_UP_TO = 1 << 16
_STATISTICS = "var", "std", "median", "percentile", "quantile"
# The functions that give float64 where NumPy's keep float32, and how many of their arguments are data.
IN_FLOAT64 = {
    **dict.fromkeys((*_STATISTICS, *(f"nan{name}" for name in _STATISTICS), "nanmean"), 1),
    **dict.fromkeys(("ptp", "histogram", "trace", "det", "trapezoid", "unwrap"), 1),
    **dict.fromkeys(("linspace", "logspace"), 2),
}


def _type_of(number: Number) -> ScalarType:
    is_huge = isinstance(number, Known) and type(number.value) is int and number.value > INT.limits[1]
    return UINT64 if is_huge else type_of(number)


def _as_rated(type: ScalarType) -> ScalarType:
    """Numba's operators take float32 to be too narrow for any unsigned integer but a byte."""
    return UINT64 if type.traits.kind == "u" and type.size > 1 else type


def _operator_type(name: str, types: Sequence[ScalarType]) -> ScalarType:
    if name == "pow" and types[0].is_float and not (types[1].is_float or types[1].is_complex):
        return weakened(types[0])
    if any(type.is_float or type.is_complex for type in types):
        return scalars.lossless_type([*map(_as_rated, types)])
    if name == "div":
        return FLOAT
    if name in _BITWISE and all(type.is_bool for type in types):
        return BOOL
    deciding = types[:1] if name in ("shl", "shr") else types
    return UINT64 if all(type.traits.kind == "u" for type in deciding) else INT


def operator(cx: Context, name: str, *operands: Number) -> Number:
    """One of Python's, on numbers."""
    types = [*map(_type_of, operands)]
    if all(isinstance(each, Known) and type_of(each).weak for each in operands) and name not in ("invert", "div"):
        return scalars.arithmetic(cx, name, *operands)  # CPython has folded it before Numba looks
    if name in scalars.COMPARISONS and all(type.is_integer or type.is_bool for type in types):
        return scalars.arithmetic(cx, name, *operands)
    type = _operator_type(name, types)
    if not type.is_complex and type.traits.kind not in INTRINSICS["not" if type.is_bool else name].kinds:
        raise cx.error(f"`{INTRINSICS[name].spellings[0]}` needs integers, but is given a float", "Use int().")
    if name in ("neg", "invert") and types[0].is_integer:  # it widens the result, and not the operand
        return from_expr(convert(cx, from_expr(scalars.op(cx, name, convert(cx, operands[0], types[0]))), type))
    args = [convert(cx, operand, type) for operand in operands]
    if name == "pow" and not type.is_complex:
        return from_expr(_power(cx, cx.let(args[0]), cx.let(args[1]), operands[1]))
    if name in ("div", "floordiv", "mod") and cx.numba and cx.numba.checks_division:
        args[1] = cx.let(args[1])
        cx.check(convert(cx, from_expr(args[1]), BOOL), ZeroDivisionError, "division by zero")
    return from_expr(scalars.op(cx, "not" if (name, type) == ("invert", BOOL) else name, *args))


def _power(cx: Context, base: n.Expr, exponent: n.Expr, given: Number) -> n.Expr:
    one = build.constant(1, base.type)
    least = -_SQUARED_UP_TO if base.type.is_float else 0
    if isinstance(given, Known) and type_of(given).is_integer and least <= given.value <= _SQUARED_UP_TO:
        result: n.Expr = one
        for place, bit in enumerate(reversed(f"{abs(given.value):b}")):
            base = cx.let(scalars.op(cx, "mul", base, base)) if place else base
            result = result if bit == "0" else base if result is one else cx.let(build.op("mul", result, base))
        return result if given.value >= 0 else scalars.op(cx, "div", one, result)
    if not base.type.is_signed:
        return scalars.op(cx, "pow", base, exponent)
    is_negative, size = scalars.op(cx, "lt", exponent, build.ZERO), scalars.op(cx, "abs", base)
    pole = build.all_of(is_negative, build.test("eq", base, 0))
    cx.check(build.negate(pole), ZeroDivisionError, "0 cannot be raised to a negative power")
    vanishes = build.all_of(is_negative, build.test("ne", size, 1))
    return n.Select(vanishes, build.ZERO, scalars.op(cx, "pow", base, scalars.op(cx, "abs", exponent)))


def _is_numbas(code: str) -> bool:
    return np.dtype(code) in OF_DTYPE and (type := OF_DTYPE[np.dtype(code)]).working == type


@cache
def _loop(ufunc: np.ufunc, types: tuple[ScalarType, ...]) -> tuple[ScalarType, ...]:
    """The first that takes these. Beside a float, an integer goes to any float."""
    is_mixed = any(type.is_float or type.is_complex for type in types)

    def takes(code: str, type: ScalarType) -> bool:
        return np.can_cast(type.dtype, code) or (is_mixed and type.is_integer and np.dtype(code).kind in "fc")

    for signature in ufunc.types:
        codes = signature[: ufunc.nin]
        if all(map(_is_numbas, codes)) and all(map(takes, codes, types)):
            return tuple(OF_DTYPE[np.dtype(code)] for code in codes)
    return tuple(map(strong, types))


def for_ufunc(cx: Context, ufunc: np.ufunc, operands: Sequence[Number]) -> list[Number]:
    """In the types of the loop that Numba picks, which NumPy's rules then keep."""
    types = tuple(strong(_type_of(operand)) for operand in operands)
    if scalars.UFUNCS.get(ufunc) in scalars.COMPARISONS and not any(type.is_float for type in types):
        return list(operands)
    return [from_expr(convert(cx, *pair)) for pair in zip(operands, _loop(ufunc, types), strict=True)]


def on_elements(cx: Context, name: str, *operands: Number) -> Number:
    """An operator, on the elements of arrays."""
    ufunc = scalars.UFUNC_OF[name]
    return scalars.numpy_operation(cx, ufunc, *for_ufunc(cx, ufunc, operands))


def math_type(operands: Sequence[Number]) -> ScalarType:
    """In which a function of `math` works."""
    single = ScalarType("float32")
    return single if all(type_of(operand) == single for operand in operands) else FLOAT
