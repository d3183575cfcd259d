"""Functions of numbers: NumPy's, `math`'s, Python's and the maths keywords. Each also applies to arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from hybrid import keywords
from hybrid.frontend import arrays, joins, operators, scalars
from hybrid.frontend.context import Context
from hybrid.frontend.library.registry import ARRAY_METHODS, FUNCTIONS, NUMBER_METHODS, implements, method
from hybrid.frontend.scalars import NUMPY_BOOL, arithmetic, convert, evaluated, natural, numpy_operation
from hybrid.frontend.values import (
    NONE,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    describe,
    from_expr,
    is_number,
    pack,
    strong,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import Intrinsic
from hybrid.ir.types import BOOL, FLOAT, INT, ScalarType

Rule = Callable[..., Number]  # of the context and numbers
ZERO = Known(0)


def folds_exactly(function: object, args: Sequence[Value]) -> bool:
    """Whether calling the real function on these constants is quick."""
    grows = function in (math.factorial, math.comb, math.perm)
    return not grows or all(isinstance(arg, Known) and is_number(arg) and abs(arg.value) < 5000 for arg in args)


def _register(function: object, arity: int, rule: Rule) -> None:
    @implements(function)
    def handler(cx: Context, *x: Value, out: Value = NONE) -> Value:
        if isinstance(function, np.ufunc) and len(x) == arity + 1 and out == NONE:
            x, out = x[:-1], x[-1]
        if len(x) != arity:
            raise cx.error(f"this function takes {arity} argument{'s' * (arity != 1)}, but is given {len(x)}")
        result = arrays.elementwise(cx, partial(rule, cx), *x)
        if out == NONE:
            return result
        if not isinstance(out, Stored) or out.is_list:
            raise cx.error(f"`out` must be an array, but this is {describe(out)}")
        arrays.store(cx, out, result, lambda _, new: new)
        return out


def _cast(cx: Context, x: Number, type: ScalarType, strict: bool = False) -> Number:
    return from_expr(convert(cx, x, type, strict))


def _where(cx: Context, condition: Number, if_true: Number, if_false: Number) -> Number:
    return from_expr(scalars.select(convert(cx, condition, BOOL), natural(cx, if_true), natural(cx, if_false)))


# NumPy


def _ufunc(ufunc: np.ufunc) -> Rule:
    return lambda cx, *operands: numpy_operation(cx, ufunc, *operands)


@dataclass(frozen=True)
class _In:
    """Writes formulas in one type."""

    cx: Context
    type: ScalarType

    def __call__(self, name: str, *args: n.Expr | float, checked: bool = False) -> n.Expr:
        return scalars.op(self.cx, name, *map(self.lift, args), checked=checked)

    def lift(self, value: n.Expr | float) -> n.Expr:
        return convert(self.cx, Known(value), self.type) if isinstance(value, int | float) else value

    def where(self, condition: n.Expr, if_true: n.Expr | float, if_false: n.Expr | float) -> n.Expr:
        return scalars.select(condition, self.lift(if_true), self.lift(if_false))


def _composed(ufunc: np.ufunc, formula: Callable[..., n.Expr], in_single: bool = False) -> None:
    """A ufunc made of intrinsics. With `in_single`, float16 is computed as float32, as NumPy does."""

    def rule(cx: Context, *operands: Number) -> Number:
        args = scalars.promoted(cx, ufunc, operands)
        type = args[0].type
        working = ScalarType("float32") if in_single and type.name == "float16" else type
        result = formula(_In(cx, working), *(cx.let(convert(cx, from_expr(arg), working)) for arg in args))
        return from_expr(result) if working == type else _cast(cx, from_expr(result), type)

    _register(ufunc, ufunc.nin, rule)


def _lcm(f: _In, a: n.Expr, b: n.Expr) -> n.Expr:
    divisor = f.cx.let(f("gcd", a, b))
    return f.where(f("eq", divisor, 0), 0, f("mul", f("floordiv", f("abs", a), divisor), f("abs", b)))


def _logaddexp(f: _In, a: n.Expr, b: n.Expr) -> n.Expr:
    general = f("add", f("maximum", a, b), f("log1p", f("exp", f("neg", f("abs", f("sub", a, b))))))
    return f.where(f("eq", a, b), f("add", a, math.log(2)), general)


def _heaviside(f: _In, x: n.Expr, at_zero: n.Expr) -> n.Expr:
    return f.where(f("isnan", x), x, f.where(f("eq", x, 0), at_zero, f.where(f("lt", x, 0), 0, 1)))


def _reciprocal(f: _In, x: n.Expr) -> n.Expr:
    if not f.type.is_float:
        raise f.cx.error("np.reciprocal of an integer is nearly always 0", "Write `1 / x` or `1 // x`.")
    return f("div", 1, x)


def _logical(name: str) -> Rule:
    return lambda cx, a, b: from_expr(scalars.op(cx, name, convert(cx, a, NUMPY_BOOL), convert(cx, b, NUMPY_BOOL)))


for _function in scalars.UFUNCS:
    _register(_function, _function.nin, _ufunc(_function))
for _function, _name in (np.logical_and, "and"), (np.logical_or, "or"), (np.logical_xor, "xor"):
    _register(_function, 2, _logical(_name))
for _function in np.deg2rad, np.radians:
    _composed(_function, lambda f, x: f("mul", x, f("div", math.pi, 180)), in_single=True)
for _function in np.rad2deg, np.degrees:
    _composed(_function, lambda f, x: f("mul", x, f("div", 180, math.pi)), in_single=True)
_composed(np.square, lambda f, x: f("mul", x, x))
_composed(np.positive, lambda f, x: x)
_composed(np.conjugate, lambda f, x: x)
_composed(np.float_power, lambda f, a, b: f("pow", a, b))
_composed(np.bitwise_count, lambda f, x: build.cast(f("popcount", x), ScalarType("uint8")))
_composed(np.reciprocal, _reciprocal)
_composed(np.lcm, _lcm)
_composed(np.heaviside, _heaviside)
_composed(np.logaddexp, _logaddexp, in_single=True)
_register(np.isposinf, 1, lambda cx, x: numpy_operation(cx, np.equal, x, Known(math.inf)))
_register(np.isneginf, 1, lambda cx, x: numpy_operation(cx, np.equal, x, Known(-math.inf)))
_register(np.fix, 1, _ufunc(np.trunc))


def _register_scalar_type(cls: type) -> None:
    @implements(cls)
    def handler(cx: Context, value: Value = ZERO, /) -> Value:
        type = ScalarType(np.dtype(cls).name)
        if isinstance(value, Known) and isinstance(value.value, str):
            return scalars.fold(cx, cls, value.value)
        return arrays.astype(cx, value if is_number(value) else arrays.as_array(cx, value, type), type)


for _code in "?bBhHiIlLqQefd":
    _register_scalar_type(np.dtype(_code).type)


@implements(np.where)
def _np_where(cx: Context, condition: Value, x: Value | None = None, y: Value | None = None, /) -> Value:
    if x is None or y is None:
        raise cx.error("np.where needs three arguments in a kernel", "To find the positions, loop and count.")

    def rule(test: Number, *sides: Number) -> Number:
        examples = [type_of(side).python_class() if type_of(side).weak else type_of(side).dtype for side in sides]
        type = ScalarType(np.result_type(*examples).name)
        return _where(cx, test, *(_cast(cx, side, type) for side in sides))

    # Numbers are evaluated whichever is chosen, as any argument is.
    return arrays.elementwise(cx, rule, condition, *(evaluated(cx, v) if is_number(v) else v for v in (x, y)))


@implements(np.clip, method="clip")
def _clip(
    cx: Context, a: Value, a_min: Value = NONE, a_max: Value = NONE, *, min: Value = NONE, max: Value = NONE
) -> Value:
    bounds = {np.maximum: a_min if min == NONE else min, np.minimum: a_max if max == NONE else max}
    given = {ufunc: bound for ufunc, bound in bounds.items() if bound != NONE}

    def rule(x: Number, *limits: Number) -> Number:
        x, pairs = _cast(cx, x, strong(type_of(x))), []
        for ufunc, limit in zip(given, limits, strict=True):
            if type_of(x).is_integer and type_of(limit) == INT:  # a bound beyond the type's range does nothing
                low, high = type_of(x).limits
                edge = Known(low if ufunc is np.maximum else high if high in range(2**63) else 2**63 - 1)
                if type_of(x).size < 8 or ufunc is np.maximum:
                    limit = extreme(cx, "max" if ufunc is np.maximum else "min", limit, edge)
            pairs.append((ufunc, limit))
        common = np.result_type(*(t.python_class() if t.weak else t.dtype for t in map(type_of, (x, *limits))))
        x = _cast(cx, x, ScalarType(common.name))
        for ufunc, limit in pairs:
            x = numpy_operation(cx, ufunc, _cast(cx, limit, type_of(x)), x)
        return x

    return arrays.elementwise(cx, rule, a, *given.values())


@implements(np.round, np.around, method="round")
def _np_round(cx: Context, a: Value, decimals: Value = ZERO) -> Value:
    digits = scalars.known_integer(cx, decimals, "the number of decimals")
    if abs(digits) > 22:
        raise cx.error("a kernel can round to at most 22 decimals")

    def rule(x: Number) -> Number:
        type = strong(type_of(x))
        if type.is_integer and digits >= 0:
            return _cast(cx, x, type)
        if digits == 0:
            return numpy_operation(cx, np.rint, x)
        there, back = ("mul", "div") if digits > 0 else ("div", "mul")
        scale = Known(10.0 ** abs(digits))
        rounded = numpy_operation(cx, np.rint, arithmetic(cx, there, _cast(cx, x, type), scale))
        return _cast(cx, arithmetic(cx, back, rounded, scale), type)

    return arrays.elementwise(cx, rule, a)


@implements(np.isclose)
def _isclose(cx: Context, a: Value, b: Value, rtol: Value = Known(1e-5), atol: Value = Known(1e-8)) -> Value:  # noqa: B008
    def rule(x: Number, y: Number, relative: Number, absolute: Number) -> Number:
        x, y = evaluated(cx, x), evaluated(cx, arithmetic(cx, "mul", y, Known(1.0)))
        allowed = arithmetic(cx, "add", absolute, arithmetic(cx, "mul", relative, arithmetic(cx, "abs", y)))
        near = numpy_operation(cx, np.less_equal, arithmetic(cx, "abs", arithmetic(cx, "sub", x, y)), allowed)
        near = arithmetic(cx, "and", near, numpy_operation(cx, np.isfinite, y))
        return arithmetic(cx, "or", near, numpy_operation(cx, np.equal, x, y))

    return arrays.elementwise(cx, rule, a, b, rtol, atol)


@implements(np.divmod)
def _np_divmod(cx: Context, x1: Value, x2: Value, /) -> Value:
    operands = [_reusable(cx, operand) for operand in (x1, x2)]
    return pack(*(cx.call(Known(ufunc), operands) for ufunc in (np.floor_divide, np.remainder)))


def _reusable(cx: Context, value: Value) -> Value:
    return evaluated(cx, value) if is_number(value) else value


# Python's own


def extreme(cx: Context, name: str, *numbers: Number) -> Number:
    """`min` or `max`."""
    type = joins.common_type(numbers)
    if type is None:
        kinds = " and ".join(dict.fromkeys(str(type_of(number)) for number in numbers))
        raise cx.error(f"no integer type holds both {kinds}", "Convert an operand first, as in int64(x).")
    if type == INT and all(isinstance(number, Known) for number in numbers):
        return Known(
            (min if name == "min" else max)(int(number.value) for number in numbers if isinstance(number, Known))
        )
    result, *others = [convert(cx, number, type, strict=True) for number in numbers]
    for count, other in enumerate(others, 1):
        result = scalars.op(cx, name, cx.let(result) if count % 16 == 0 else result, other)
    return from_expr(result)


@implements(int)
def _int(cx: Context, x: Value = ZERO, /) -> Value:
    if isinstance(x, Known):
        return scalars.fold(cx, int, x.value)
    return arrays.elementwise(cx, lambda number: _cast(cx, number, INT, strict=True), x)


@implements(float)
def _float(cx: Context, x: Value = ZERO, /) -> Value:
    return scalars.fold(cx, float, x.value) if isinstance(x, Known) else arrays.astype(cx, x, FLOAT)


@implements(operator.index)
def _index(cx: Context, a: Value, /) -> Value:
    return scalars.as_integer(cx, a, "an index")


def _to_int(name: str) -> Rule:
    def rule(cx: Context, x: Number) -> Number:
        if type_of(x).is_float:
            x = from_expr(scalars.op(cx, name, natural(cx, x)))
        return Known(int(x.value)) if isinstance(x, Known) and math.isfinite(x.value) else _cast(cx, x, INT, True)

    return rule


@implements(round)
def _round(cx: Context, number: Value, ndigits: Value = NONE) -> Value:
    if ndigits == NONE:
        return arrays.elementwise(cx, partial(_to_int("rint"), cx), number)
    if not (is_number(number) and type_of(number).weak):
        return _np_round(cx, number, ndigits)
    digits = scalars.known_integer(cx, ndigits, "the number of digits")
    if isinstance(number, Known):
        return scalars.fold(cx, round, number.value, digits)
    if not type_of(number).is_float and digits >= 0:
        return _cast(cx, number, INT)
    if not type_of(number).is_float or not 0 <= digits <= 22:
        raise cx.error("a Python number can be rounded only to between 0 and 22 digits", "Use np.round().")
    return from_expr(_round_decimal(_In(cx, FLOAT), cx.let(number.expr), 10.0**digits))


def _round_decimal(f: _In, x: n.Expr, scale: float) -> n.Expr:
    """Python rounds the exact product `x * scale`, so we recover its rounding error by Dekker's method."""

    def split(value: n.Expr) -> tuple[n.Expr, n.Expr]:
        big = f.cx.let(f("mul", value, 2.0**27 + 1))
        high = f.cx.let(f("sub", big, f("sub", big, value)))
        return high, f.cx.let(f("sub", value, high))

    product = f.cx.let(f("mul", x, scale))
    error = f("neg", product)
    for left, right in [(a, b) for factors in [split(f.lift(scale))] for a in split(x) for b in factors]:
        error = f("add", error, f("mul", left, right))
    error, nearest = f.cx.let(error), f.cx.let(f("rint", product))
    excess = f.cx.let(f("sub", product, nearest))
    false_tie = build.all_of(f("eq", f("abs", excess), 0.5), f("gt", f("mul", excess, error), 0))
    whole = f.where(false_tie, f("add", nearest, f("mul", excess, 2)), nearest)
    return f.where(f("lt", f("abs", product), 2.0**53), f("copysign", f("div", whole, scale), x), x)


@implements(abs, operator.abs)
def _abs(cx: Context, x: Value, /) -> Value:
    return arrays.elementwise(cx, partial(arithmetic, cx, "abs"), x)


@implements(divmod)
def _divmod(cx: Context, x: Value, y: Value, /) -> Value:
    x, y = _reusable(cx, x), _reusable(cx, y)
    return pack(*(_reusable(cx, operators.binary(cx, symbol, x, y)) for symbol in ("//", "%")))


@implements(pow)
def _pow(cx: Context, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if mod == NONE:
        return operators.binary(cx, "**", base, exp)
    if not all(isinstance(each, Known) for each in (base, exp, mod)):
        raise cx.error("pow() takes a modulus only when all three are constants", "Square and multiply in a loop.")
    return scalars.fold(cx, pow, *(scalars.known_integer(cx, each, "an operand") for each in (base, exp, mod)))


@method(NUMBER_METHODS, "item")
def _item(cx: Context, self: Value) -> Value:
    if isinstance(self, Stored | Lazy):
        for extent in self.shape:
            one = scalars.op(cx, "eq", extent, build.ONE)
            cx.check(one, ValueError, "can only convert an array of size 1 to a Python scalar")
        self = from_expr(self.at([build.ZERO] * len(self.shape)))
    number = scalars.as_number(cx, self)
    return _cast(cx, number, _weak(type_of(number)), strict=True)


def _weak(type: ScalarType) -> ScalarType:
    return FLOAT if type.is_float else BOOL if type.is_bool else INT


@method(NUMBER_METHODS, "bit_count")
def _bit_count(cx: Context, self: Value) -> Value:
    return _cast(cx, _popcount(cx, scalars.as_number(cx, self)), INT)


@method(NUMBER_METHODS, "bit_length")
def _bit_length(cx: Context, self: Value) -> Value:
    number, f = scalars.as_integer(cx, self, "what has a bit length"), _In(cx, scalars.UINT64)
    if isinstance(number, Known):
        return Known(number.value.bit_length())
    bits = cx.let(n.Cast(scalars.op(cx, "abs", number.expr), f.type))
    for shift in 1, 2, 4, 8, 16, 32:
        bits = cx.let(f("or", bits, f("shr", bits, shift)))
    return Scalar(n.Cast(f("popcount", bits), INT))


ARRAY_METHODS["item"] = _item

# math


def _math(intrinsic: Intrinsic) -> Rule:
    def rule(cx: Context, *operands: Number) -> Number:
        args = [convert(cx, operand, FLOAT) for operand in operands]
        return from_expr(scalars.op(cx, intrinsic.name, *args, checked=True))

    return rule


for _spelling, _intrinsic in scalars.SPELLED.items():
    if _spelling.startswith("math."):
        _register(getattr(math, _spelling.removeprefix("math.")), _intrinsic.arity, _math(_intrinsic))
for _rounding in "floor", "ceil", "trunc":
    _register(getattr(math, _rounding), 1, _to_int(_rounding))
_register(math.degrees, 1, lambda cx, x: arithmetic(cx, "mul", _cast(cx, x, FLOAT), Known(180 / math.pi)))
_register(math.radians, 1, lambda cx, x: arithmetic(cx, "mul", _cast(cx, x, FLOAT), Known(math.pi / 180)))
_natural_log = FUNCTIONS[id(math.log)]


@implements(math.log)
def _log(cx: Context, x: Value, base: Value | None = None, /) -> Value:
    result = _natural_log(cx, x)
    return result if base is None else operators.binary(cx, "/", result, _natural_log(cx, base))


def _register_variadic(function: object, type: ScalarType, start: float, step: Callable[..., n.Expr]) -> None:
    @implements(function)
    def handler(cx: Context, *values: Value) -> Value:
        def rule(*numbers: Number) -> Number:
            f = _In(cx, type)
            given = [x if type.is_float else scalars.as_integer(cx, x, "each argument") for x in numbers]
            args = [cx.let(convert(cx, x, type)) for x in given]
            args = [f.lift(start)] * (2 - len(args)) + args
            return from_expr(reduce(lambda a, b: cx.let(step(f, a, b)), args))

        return arrays.elementwise(cx, rule, *values)


_register_variadic(math.hypot, FLOAT, 0.0, lambda f, a, b: f("hypot", a, b))
_register_variadic(math.gcd, INT, 0, lambda f, a, b: f("gcd", a, b))
_register_variadic(math.lcm, INT, 1, _lcm)


def _isqrt(cx: Context, x: Number) -> Number:
    f, value = _In(cx, INT), cx.let(scalars.as_index(cx, x, "the argument of isqrt"))
    cx.check(f("ge", value, 0), ValueError, "isqrt() argument must be nonnegative")
    root = cx.let(n.Cast(scalars.op(cx, "sqrt", n.Cast(value, FLOAT)), INT))
    # Rounding to a float can only make the root too large, and by no more than one.
    return Scalar(f.where(f("gt", f("mul", root, root), value), f("sub", root, 1), root))


_register(math.isqrt, 1, _isqrt)


@implements(math.isclose)
def _math_isclose(cx: Context, a: Value, b: Value, *, rel_tol: Value = Known(1e-9), abs_tol: Value = ZERO) -> Value:  # noqa: B008
    f = _In(cx, FLOAT)
    x, y, relative, absolute = (cx.let(convert(cx, scalars.as_number(cx, v), FLOAT)) for v in (a, b, rel_tol, abs_tol))
    cx.check(
        f("not", build.any_of(f("lt", relative, 0), f("lt", absolute, 0))),
        ValueError,
        "tolerances must be non-negative",
    )
    allowed = f("max", f("mul", relative, f("max", f("abs", x), f("abs", y))), absolute)
    near = build.all_of(f("isfinite", x), f("isfinite", y), f("le", f("abs", f("sub", x, y)), allowed))
    return Scalar(build.any_of(f("eq", x, y), near))


@implements(math.modf)
def _modf(cx: Context, x: Value, /) -> Value:
    f, value = _In(cx, FLOAT), cx.let(convert(cx, scalars.as_number(cx, x), FLOAT))
    fraction = f("copysign", f.where(f("isinf", value), 0, f("sub", value, f("trunc", value))), value)
    return pack(from_expr(fraction), from_expr(f("trunc", value)))


# Keywords


def _register_keyword(function: object, arity: int, rule: Rule) -> None:
    def keeping_weak(cx: Context, *operands: Number) -> Number:
        result = rule(cx, *operands)
        return _cast(cx, result, _weak(type_of(result))) if all(type_of(x).weak for x in operands) else result

    _register(function, arity, keeping_weak)


def _popcount(cx: Context, x: Number) -> Number:
    if not type_of(x).is_integer:
        raise cx.error(f"bits can be counted only in an integer, but this is {describe(x)}")
    if isinstance(x, Known) and type_of(x).weak:
        return Known(x.value.bit_count())
    return from_expr(scalars.op(cx, "popcount", natural(cx, x)))


def _sigmoid(cx: Context, x: Number) -> Number:
    return from_expr(scalars.op(cx, "sigmoid", *scalars.promoted(cx, np.exp, [x])))


for _function in np.log, np.exp, np.sqrt, np.tanh, np.power:
    _register_keyword(getattr(keywords, _function.__name__), _function.nin, _ufunc(_function))
_register_keyword(keywords.rsqrt, 1, lambda cx, x: arithmetic(cx, "div", Known(1), numpy_operation(cx, np.sqrt, x)))
_register_keyword(keywords.sigmoid, 1, _sigmoid)
_register_keyword(keywords.popcount, 1, _popcount)


@implements(keywords.ceil_div)
def _ceil_div(cx: Context, a: Value, b: Value) -> Value:
    b = _reusable(cx, b)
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
