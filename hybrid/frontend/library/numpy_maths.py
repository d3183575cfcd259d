"""NumPy's functions of numbers, and the maths keywords, which are made of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hybrid import keywords
from hybrid.frontend.library.elementwise import (
    ZERO,
    Formulas,
    Rule,
    by_recipe,
    cast,
    extreme,
    lcm,
    popcount,
    register,
    reusable,
    split,
    ufunc_rule,
    weak,
)
from hybrid.frontend.library.reductions import into_out
from hybrid.frontend.numbers import scalars
from hybrid.frontend.numbers.scalars import NUMPY_BOOL, arithmetic, convert, evaluated, natural, numpy_operation
from hybrid.frontend.operations import arrays, iteration, operators
from hybrid.frontend.recipes import numbers as recipes
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import ARRAY_METHODS, FUNCTIONS, NUMBER_METHODS, implements, method
from hybrid.frontend.state.values import (
    NONE,
    Known,
    Lazy,
    Number,
    Stored,
    Value,
    from_expr,
    is_number,
    pack,
    strong,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import BOOL, FLOAT, INT, OF_NUMPY_CLASS, ScalarType, float_info

RELATIVE, ABSOLUTE = Known(1e-5), Known(1e-8)
_SINC_TERMS = 7


def _composed(ufunc: np.ufunc, formula: Callable[..., n.Expr], widened: bool = False) -> None:
    """A ufunc made of intrinsics. If `widened`, all its steps are done in the working type, as in NumPy."""

    def rule(cx: Context, *operands: Number) -> Number:
        args = scalars.promoted(cx, ufunc, operands)
        type = args[0].type
        working = type.working if widened else type
        result = formula(Formulas(cx, working), *(cx.let(convert(cx, from_expr(arg), working)) for arg in args))
        return from_expr(result) if working == type else cast(cx, from_expr(result), type)

    register(ufunc, ufunc.nin, rule)


def _above_larger(f: Formulas, a: n.Expr, b: n.Expr, excess: Callable[[n.Expr], n.Expr]) -> n.Expr:
    """A tie takes the general formula too, or its derivative would be wrong."""
    larger, smaller = (f.cx.let(f.where(f("gt", a, b), *pair)) for pair in ((a, b), (b, a)))
    gap = f.where(f("eq", a, b), f.where(f("isinf", a), 0, f("sub", smaller, larger)), f("sub", smaller, larger))
    return f("add", larger, excess(gap))


def _logaddexp(f: Formulas, a: n.Expr, b: n.Expr) -> n.Expr:
    return _above_larger(f, a, b, lambda gap: f("log1p", f("exp", gap)))


def _logaddexp2(f: Formulas, a: n.Expr, b: n.Expr) -> n.Expr:
    return _above_larger(f, a, b, lambda gap: f("mul", f("log1p", f("exp2", gap)), math.log2(math.e)))


def _heaviside(f: Formulas, x: n.Expr, at_zero: n.Expr) -> n.Expr:
    return f.where(f("isnan", x), x, f.where(f("eq", x, 0), at_zero, f.where(f("lt", x, 0), 0, 1)))


def _conjugate(f: Formulas, x: n.Expr) -> n.Expr:
    return f("complex", f("real", x), f("neg", f("imag", x))) if x.type.is_complex else x


def _reciprocal(f: Formulas, x: n.Expr) -> n.Expr:
    if not (f.type.is_float or f.type.is_complex):
        raise f.cx.error("np.reciprocal of an integer is nearly always 0", "Write `1 / x` or `1 // x`.")
    return f("div", 1, x)


def _logical(name: str) -> Rule:
    return lambda cx, a, b: from_expr(scalars.op(cx, name, convert(cx, a, NUMPY_BOOL), convert(cx, b, NUMPY_BOOL)))


for _function in scalars.UFUNCS:
    register(_function, _function.nin, ufunc_rule(_function))
for _function, _name in (np.logical_and, "and"), (np.logical_or, "or"), (np.logical_xor, "xor"):
    register(_function, 2, _logical(_name))
for _function in np.deg2rad, np.radians:
    _composed(_function, lambda f, x: f("mul", x, f("div", math.pi, 180)), widened=True)
for _function in np.rad2deg, np.degrees:
    _composed(_function, lambda f, x: f("mul", x, f("div", 180, math.pi)), widened=True)
_composed(np.square, lambda f, x: f("mul", x, x))
_composed(np.positive, lambda f, x: x)
_composed(np.conjugate, _conjugate)
for _name in "conj", "conjugate":
    ARRAY_METHODS[_name] = FUNCTIONS[id(np.conjugate)]
_composed(np.float_power, lambda f, a, b: f("pow", a, b))
_composed(np.bitwise_count, lambda f, x: build.cast(f("popcount", x), ScalarType("uint8")))
_composed(np.reciprocal, _reciprocal)
_composed(np.lcm, lcm)
_composed(np.heaviside, _heaviside)
_composed(np.logaddexp2, _logaddexp2, widened=True)
_composed(np.logaddexp, _logaddexp, widened=True)
register(np.isposinf, 1, lambda cx, x: numpy_operation(cx, np.equal, x, Known(math.inf)))
register(np.isneginf, 1, lambda cx, x: numpy_operation(cx, np.equal, x, Known(-math.inf)))
register(np.fix, 1, ufunc_rule(np.trunc))


@method(NUMBER_METHODS, "conjugate")
def _conjugate_method(cx: Context, self: Number) -> Value:
    return from_expr(_conjugate(Formulas(cx, type_of(self)), cx.let(natural(cx, self))))


def register_scalar_type(cls: type) -> None:
    @implements(cls)
    def handler(cx: Context, value: Value = ZERO, /) -> Value:
        type = ScalarType(np.dtype(cls).name)
        if isinstance(value, Known) and isinstance(value.value, str):
            return scalars.fold(cx, cls, value.value)
        return arrays.astype(cx, value if is_number(value) else arrays.as_array(cx, value, type), type)


for _cls in OF_NUMPY_CLASS:
    register_scalar_type(_cls)


@implements(np.where)
def _np_where(cx: Context, condition: Value, x: Value | None = None, y: Value | None = None, /) -> Value:
    if x is None:
        return cx.call(Known(np.nonzero), [condition])
    if y is None:
        raise cx.error("np.where takes one argument or three")

    def rule(test: Number, *sides: Number) -> Number:
        type = scalars.result_type(*(strong(type_of(side)) if cx.numba else type_of(side) for side in sides))
        if_true, if_false = (convert(cx, side, type) for side in sides)
        return from_expr(scalars.select(convert(cx, test, BOOL), if_true, if_false))

    # Numbers are evaluated whichever is chosen, as any argument is.
    return arrays.elementwise(cx, rule, condition, *(evaluated(cx, v) if is_number(v) else v for v in (x, y)))


@implements(np.clip, method="clip")
def _clip(
    cx: Context,
    a: Value,
    a_min: Value = NONE,
    a_max: Value = NONE,
    out: Value = NONE,
    *,
    min: Value = NONE,
    max: Value = NONE,
) -> Value:
    bounds = {np.maximum: a_min if min == NONE else min, np.minimum: a_max if max == NONE else max}
    given = {ufunc: bound for ufunc, bound in bounds.items() if bound != NONE}

    def rule(x: Number, *limits: Number) -> Number:
        own = strong(type_of(x))
        common = own if cx.numba else scalars.result_type(own, *map(type_of, limits))
        x = cast(cx, x, common)
        for ufunc, limit in zip(given, limits, strict=True):
            if own.is_integer and type_of(limit) == INT:  # a bound beyond the type's range does nothing
                name, edge = ("max", own.limits[0]) if ufunc is np.maximum else ("min", own.limits[1])
                limit = extreme(cx, name, limit, Known(edge)) if edge <= INT.limits[1] else limit
            x = numpy_operation(cx, ufunc, cast(cx, limit, common), x)
        return x

    return into_out(cx, out, arrays.elementwise(cx, rule, a, *given.values()))


@implements(np.round, np.around, method="round")
def numpy_round(cx: Context, a: Value, decimals: Value = ZERO, out: Value = NONE) -> Value:
    digits = scalars.known_integer(cx, decimals, "the number of decimals")
    if abs(digits) > 22:
        raise cx.error("a kernel can round to at most 22 decimals")

    def rule(x: Number) -> Number:
        type = strong(type_of(x))
        if type.is_integer and digits >= 0:
            return cast(cx, x, type)
        if type.is_complex:
            raise cx.error("a kernel cannot round complex numbers", "Round their `.real` and `.imag`.")
        if digits == 0:
            return numpy_operation(cx, np.rint, x)
        there, back = ("mul", "div") if digits > 0 else ("div", "mul")
        scale = Known(10.0 ** abs(digits))
        rounded = numpy_operation(cx, np.rint, arithmetic(cx, there, cast(cx, x, type), scale))
        return cast(cx, arithmetic(cx, back, rounded, scale), type)

    return into_out(cx, out, arrays.elementwise(cx, rule, a))


@implements(np.isclose)
def _isclose(cx: Context, a: Value, b: Value, rtol: Value = RELATIVE, atol: Value = ABSOLUTE) -> Value:
    def rule(x: Number, y: Number, relative: Number, absolute: Number) -> Number:
        x, y = evaluated(cx, x), evaluated(cx, arithmetic(cx, "mul", y, Known(1.0)))
        allowed = arithmetic(cx, "add", absolute, arithmetic(cx, "mul", relative, arithmetic(cx, "abs", y)))
        near = numpy_operation(cx, np.less_equal, arithmetic(cx, "abs", arithmetic(cx, "sub", x, y)), allowed)
        near = arithmetic(cx, "and", near, numpy_operation(cx, np.isfinite, y))
        return arithmetic(cx, "or", near, numpy_operation(cx, np.equal, x, y))

    return arrays.elementwise(cx, rule, a, b, rtol, atol)


@implements(np.divmod)
def _np_divmod(cx: Context, x1: Value, x2: Value, /) -> Value:
    operands = [reusable(cx, operand) for operand in (x1, x2)]
    return pack(*(cx.call(Known(ufunc), operands) for ufunc in (np.floor_divide, np.remainder)))


def _ldexp(cx: Context, x: Number, exponent: Number) -> Number:
    type = scalars.promoted(cx, np.exp, [x])[0].type
    return cast(cx, scalars.as_number(cx, by_recipe(recipes.scaled, FLOAT, INT)(cx, x, exponent)), type)


def _sinc(cx: Context, x: Number) -> Number:
    angle = evaluated(cx, arithmetic(cx, "mul", cast(cx, x, strong(type_of(x))), Known(math.pi)))
    f, value = Formulas(cx, type_of(angle)), natural(cx, angle)
    # Near zero, the slope of the quotient would be lost in rounding.
    near, square = Formulas(cx, value.type.working), cx.let(build.cast(value, value.type.working))
    square, series = cx.let(near("mul", square, square)), build.constant(1, square.type)
    for k in range(_SINC_TERMS, 0, -1):
        series = near("sub", 1, near("mul", series, near("mul", square, 1 / (2 * k * (2 * k + 1)))))  # type: ignore[assignment]
    is_small = f("lt", f("abs", value), 0.25)
    return from_expr(f.where(is_small, build.cast(series, value.type), f("div", f("sin", value), value)))


register(np.ldexp, 2, _ldexp)
register(np.sinc, 1, _sinc)


@implements(np.modf)
def _modf(cx: Context, x: Value, /) -> Value:
    def part(which: int, number: Number) -> Number:
        value = cx.let(scalars.promoted(cx, np.modf, [number])[0])
        return from_expr(split(Formulas(cx, value.type), value)[which])

    return pack(*(arrays.elementwise(cx, partial(part, which), x) for which in (0, 1)))


@implements(np.frexp)
def _frexp(cx: Context, x: Value, /) -> Value:
    def part(which: int, number: Number) -> Number:
        value = from_expr(scalars.promoted(cx, np.frexp, [number])[0])
        parts = iteration.items_of(cx, by_recipe(recipes.frexp, FLOAT)(cx, value))
        type = ScalarType("int32") if which else type_of(value)
        return cast(cx, scalars.as_number(cx, parts[which]), type)

    return pack(*(arrays.elementwise(cx, partial(part, which), x) for which in (0, 1)))


@implements(np.nan_to_num)
def _nan_to_num(cx: Context, x: Value, *, nan: Value = ZERO, posinf: Value = NONE, neginf: Value = NONE) -> Value:
    array = arrays.as_operand(cx, x)
    type = array.element if isinstance(array, Stored | Lazy) else strong(type_of(array))
    if type.is_complex:
        raise cx.error("np.nan_to_num does not take complex numbers in a kernel", "Give it their `.real` and `.imag`.")
    if not type.is_float:
        return arrays.astype(cx, array, type)
    largest = float(float_info(type.dtype).max)

    def rule(*numbers: Number) -> Number:
        f = Formulas(cx, type)
        value, for_nan, high, low = (cx.let(convert(cx, number, type)) for number in numbers)
        finite = f.where(f("isinf", value), f.where(f("gt", value, 0), high, low), value)
        return from_expr(f.where(f("isnan", value), for_nan, finite))

    high, low = Known(largest) if posinf == NONE else posinf, Known(-largest) if neginf == NONE else neginf
    return arrays.elementwise(cx, rule, array, nan, high, low)


# Keywords


def _register_keyword(function: object, arity: int, rule: Rule) -> None:
    def keeping_weak(cx: Context, *operands: Number) -> Number:
        result = scalars.as_number(cx, rule(cx, *operands))
        return cast(cx, result, weak(type_of(result))) if all(type_of(x).weak for x in operands) else result

    register(function, arity, keeping_weak)


def _sigmoid(cx: Context, x: Number) -> Number:
    return from_expr(scalars.op(cx, "sigmoid", *scalars.promoted(cx, np.exp, [x])))


def _fma(cx: Context, *operands: Number) -> Number:
    type = scalars.result_type(*map(type_of, operands))
    if not type.is_float:
        raise cx.error(f"`fma` takes floats, but these operands are {type}", "Write `a * b + c`.")
    return from_expr(scalars.op(cx, "fma", *(convert(cx, operand, type) for operand in operands)))


for _function in np.log, np.exp, np.sqrt, np.tanh, np.power:
    _register_keyword(getattr(keywords, _function.__name__), _function.nin, ufunc_rule(_function))
_register_keyword(keywords.rsqrt, 1, lambda cx, x: arithmetic(cx, "div", Known(1), numpy_operation(cx, np.sqrt, x)))
_register_keyword(keywords.sigmoid, 1, _sigmoid)
_register_keyword(keywords.fma, 3, _fma)
_register_keyword(keywords.popcount, 1, popcount)


@implements(keywords.ceil_div)
def _ceil_div(cx: Context, a: Value, b: Value) -> Value:
    b = reusable(cx, b)
    return operators.binary(cx, "//", operators.binary(cx, "-", operators.binary(cx, "+", a, b), Known(1)), b)


def _register_limit(function: Callable[[str], object]) -> None:
    @implements(function)
    def handler(cx: Context, dtype: Value) -> Value:
        type = scalars.element_type(cx, dtype)
        if type.is_bool:
            raise cx.error("this needs an integer or float dtype")
        return Known(function(type.name))


_register_limit(keywords.inf)
_register_limit(keywords.ninf)
