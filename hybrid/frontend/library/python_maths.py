"""Python's own functions of numbers: the built-in ones and those of `math`."""

from __future__ import annotations

import cmath
import itertools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce

from hybrid.frontend.library.elementwise import (
    ZERO,
    Formulas,
    Rule,
    by_recipe,
    cast,
    lcm,
    popcount,
    register,
    reusable,
    split,
    to_int,
    weak,
)
from hybrid.frontend.library.numpy_maths import numpy_round
from hybrid.frontend.numbers import numba_rules, scalars
from hybrid.frontend.numbers.scalars import arithmetic, convert
from hybrid.frontend.operations import arrays, iteration, operators
from hybrid.frontend.recipes import numbers as recipes
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import ARRAY_METHODS, FUNCTIONS, NUMBER_METHODS, implements, method
from hybrid.frontend.state.values import (
    NONE,
    Group,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    from_expr,
    is_number,
    pack,
    python_value,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import INTRINSICS, Intrinsic
from hybrid.ir.types import COMPLEX, FLOAT, INT, ScalarType

RELATIVE = Known(1e-9)
_MATH = {
    getattr(math, spelling.removeprefix("math.")): intrinsic
    for spelling, intrinsic in scalars.SPELLED.items()
    if spelling.startswith("math.")
}


def folds_exactly(function: object, args: Sequence[Value]) -> bool:
    """Whether calling the real function on these constants is quick, and gives what a kernel would."""
    if function in _MATH and _MATH[function].transcendental and function is not math.hypot:  # that one is not libm's
        return not all(is_number(arg) and not abs(python_value(arg)) > sys.float_info.max for arg in args)
    grows = function in (math.factorial, math.comb, math.perm)
    return not grows or all(is_number(arg) and abs(python_value(arg)) < 5000 for arg in args)


@implements(int)
def _int(cx: Context, x: Value = ZERO, /) -> Value:
    if isinstance(x, Known):
        return scalars.fold(cx, int, x.value)
    if cx.numba and is_number(x) and type_of(x).is_integer:
        return x
    return arrays.elementwise(cx, lambda number: cast(cx, number, INT, strict=True), x)


@implements(float)
def _float(cx: Context, x: Value = ZERO, /) -> Value:
    if cx.numba and is_number(x) and type_of(x).is_float:
        return x
    return scalars.fold(cx, float, x.value) if isinstance(x, Known) else arrays.astype(cx, x, FLOAT)


@implements(complex)
def _complex(cx: Context, real: Value = ZERO, imag: Value | None = None) -> Value:
    given = [scalars.as_number(cx, part) for part in ((real,) if imag is None else (real, imag))]
    part = numba_rules.math_type(given) if cx.numba else FLOAT
    if imag is None:
        return cast(cx, given[0], COMPLEX if part == FLOAT else ScalarType("complex64"))
    return from_expr(scalars.op(cx, "complex", *(convert(cx, each, part) for each in given)))


def _register_cmath(name: str) -> None:
    @implements(getattr(cmath, name))
    def handler(cx: Context, z: Value, /) -> Value:
        number = cx.let(scalars.natural(cx, scalars.as_number(cx, _complex(cx, z))))
        result = cx.let(scalars.op(cx, name, number))
        if result.type.is_complex and not cx.numba:
            overflows = build.all_of(scalars.op(cx, "isfinite", number), scalars.op(cx, "isinf", result))
            error = (ValueError, "math domain error") if "log" in name else (OverflowError, "math range error")
            cx.check(build.negate(overflows), *error)
        return from_expr(result)


for _name in "exp log log10 sqrt sin cos tan sinh cosh tanh isnan isinf isfinite".split():  # noqa: SIM905
    _register_cmath(_name)


@implements(operator.index)
def _index(cx: Context, a: Value, /) -> Value:
    return scalars.as_integer(cx, a, "an index")


@implements(round)
def _round(cx: Context, number: Value, ndigits: Value = NONE) -> Value:
    if ndigits == NONE:
        return arrays.elementwise(cx, partial(to_int("rint"), cx), number)
    if not (is_number(number) and type_of(number).weak):
        return numpy_round(cx, number, ndigits)
    digits = scalars.known_integer(cx, ndigits, "the number of digits")
    if isinstance(number, Known):
        return scalars.fold(cx, round, number.value, digits)
    if not type_of(number).is_float:
        whole = cast(cx, number, INT)
        return (
            whole
            if digits >= 0
            else by_recipe(recipes.round_to_multiple, INT, INT)(cx, whole, Known(10 ** min(-digits, 19)))
        )
    if not 0 <= digits <= 22:
        raise cx.error("a Python float can be rounded only to between 0 and 22 digits", "Use np.round().")
    return from_expr(_round_decimal(Formulas(cx, FLOAT), cx.let(number.expr), 10.0**digits))


def _round_decimal(f: Formulas, x: n.Expr, scale: float) -> n.Expr:
    """Python rounds the exact product `x * scale`, so we recover its rounding error by Dekker's method."""

    def halves(value: n.Expr) -> tuple[n.Expr, n.Expr]:
        big = f.cx.let(f("mul", value, 2.0**27 + 1))
        high = f.cx.let(f("sub", big, f("sub", big, value)))
        return high, f.cx.let(f("sub", value, high))

    product = f.cx.let(f("mul", x, scale))
    error = f("neg", product)
    for left, right in itertools.product(halves(x), halves(f.lift(scale))):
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
    x, y = reusable(cx, x), reusable(cx, y)
    return pack(*(reusable(cx, operators.binary(cx, symbol, x, y)) for symbol in ("//", "%")))


@implements(pow)
def _pow(cx: Context, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if mod == NONE:
        return operators.binary(cx, "**", base, exp)
    if all(isinstance(each, Known) for each in (base, exp, mod)):
        return scalars.fold(cx, pow, *map(python_value, (base, exp, mod)))
    return by_recipe(recipes.power_modulo, INT, INT, INT)(cx, base, exp, mod)


@method(NUMBER_METHODS, "item")
def _item(cx: Context, self: Value) -> Value:
    if isinstance(self, Stored | Lazy):
        for extent in self.shape:
            one = scalars.op(cx, "eq", extent, build.ONE)
            cx.check(one, ValueError, "can only convert an array of size 1 to a Python scalar")
        self = from_expr(self.at([build.ZERO] * len(self.shape)))
    number = scalars.as_number(cx, self)
    return cast(cx, number, weak(type_of(number)), strict=True)


@method(NUMBER_METHODS, "bit_count")
def _bit_count(cx: Context, self: Value) -> Value:
    return cast(cx, popcount(cx, scalars.as_number(cx, self)), INT)


@method(NUMBER_METHODS, "bit_length")
def _bit_length(cx: Context, self: Value) -> Value:
    number, f = scalars.as_integer(cx, self, "what has a bit length"), Formulas(cx, scalars.UINT64)
    if isinstance(number, Known):
        return Known(number.value.bit_length())
    bits = cx.let(n.Cast(scalars.op(cx, "abs", number.expr), f.type))
    for shift in 1, 2, 4, 8, 16, 32:
        bits = cx.let(f("or", bits, f("shr", bits, shift)))
    return Scalar(n.Cast(f("popcount", bits), INT))


ARRAY_METHODS["item"] = _item


# math


def _folded(cx: Context, function: Callable[..., float], intrinsic: Intrinsic, operands: Sequence[Number]) -> Number:
    """It raises as CPython does, but its last bit is ours, and not that of this machine's libm."""
    values = list(map(python_value, operands))
    scalars.fold(cx, function, *values)
    return Known(intrinsic.evaluate(FLOAT, FLOAT, *values))


def _math(function: Callable[..., float], intrinsic: Intrinsic) -> Rule:
    def rule(cx: Context, *operands: Number) -> Number:
        if intrinsic.transcendental and all(isinstance(operand, Known) for operand in operands):
            return _folded(cx, function, intrinsic, operands)
        args = [convert(cx, operand, numba_rules.math_type(operands) if cx.numba else FLOAT) for operand in operands]
        return from_expr(scalars.op(cx, intrinsic.name, *args, checked=not cx.numba))

    return rule


def _scaled(factor: float, cx: Context, x: Number) -> Number:
    return arithmetic(cx, "mul", cast(cx, x, numba_rules.math_type([x]) if cx.numba else FLOAT), Known(factor))


for _function, _intrinsic in _MATH.items():
    register(_function, _intrinsic.arity, _math(_function, _intrinsic))
for _rounding in "floor", "ceil", "trunc":
    register(getattr(math, _rounding), 1, to_int(_rounding))
register(math.degrees, 1, partial(_scaled, 180 / math.pi))
register(math.radians, 1, partial(_scaled, math.pi / 180))
_natural_log = FUNCTIONS[id(math.log)]


def _log_to_base(cx: Context, *operands: Number) -> Number:
    if all(isinstance(operand, Known) for operand in operands):
        return _folded(cx, math.log, INTRINSICS["log_to_base"], operands)
    f = Formulas(cx, FLOAT)
    x, base = (cx.let(convert(cx, operand, FLOAT)) for operand in operands)
    for each in x, base:
        cx.check(f("not", f("le", each, 0)), ValueError, "math domain error")
    cx.check(f("ne", base, 1), ZeroDivisionError, "division by zero")
    return from_expr(f("log_to_base", x, base))


@implements(math.log)
def _log(cx: Context, x: Value, base: Value | None = None, /) -> Value:
    return _natural_log(cx, x) if base is None else arrays.elementwise(cx, partial(_log_to_base, cx), x, base)


def _register_variadic(function: object, type: ScalarType, start: float, step: Callable[..., n.Expr]) -> None:
    @implements(function)
    def handler(cx: Context, *values: Value) -> Value:
        def rule(*numbers: Number) -> Number:
            f = Formulas(cx, numba_rules.math_type(numbers) if cx.numba and type.is_float else type)
            if type == INT and scalars.NUMPY_BOOL in map(type_of, numbers):
                raise cx.error("a NumPy bool is not an integer", "Use int().")
            given = [x if type.is_float else scalars.as_integer(cx, x, "each argument") for x in numbers]
            args = [cx.let(convert(cx, x, f.type)) for x in given]
            args = [f.lift(start)] * (2 - len(args)) + args
            return from_expr(reduce(lambda a, b: cx.let(step(f, a, b)), args))

        return arrays.elementwise(cx, rule, *values)


_register_variadic(math.hypot, FLOAT, 0.0, lambda f, a, b: f("hypot", a, b))
_register_variadic(math.gcd, INT, 0, lambda f, a, b: f("gcd", a, b))
_register_variadic(math.lcm, INT, 1, lcm)


@implements(math.dist)
def _dist(cx: Context, p: Value, q: Value, /) -> Value:
    pairs = iteration.items_of(cx, Group(zip, (Known(True), p, q)))
    differences = [
        arithmetic(cx, "sub", *(cast(cx, scalars.as_number(cx, x), FLOAT) for x in iteration.items_of(cx, pair)))
        for pair in pairs
    ]
    return cx.call(Known(math.hypot), differences)


def _isqrt(cx: Context, x: Number) -> Number:
    f, value = Formulas(cx, INT), cx.let(scalars.as_index(cx, x, "the argument of isqrt"))
    cx.check(f("ge", value, 0), ValueError, "isqrt() argument must be nonnegative")
    root = cx.let(n.Cast(scalars.op(cx, "sqrt", n.Cast(value, FLOAT)), INT))
    # Rounding to a float can only make the root too large, and by no more than one.
    return Scalar(f.where(f("gt", f("mul", root, root), value), f("sub", root, 1), root))


register(math.isqrt, 1, _isqrt)


@implements(math.isclose)
def _math_isclose(cx: Context, a: Value, b: Value, *, rel_tol: Value = RELATIVE, abs_tol: Value = ZERO) -> Value:
    f = Formulas(cx, FLOAT)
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
    f, value = Formulas(cx, FLOAT), cx.let(convert(cx, scalars.as_number(cx, x), FLOAT))
    return pack(*map(from_expr, split(f, value)))


def _in_numbas_type(rule: Rule) -> Rule:
    def narrowed(cx: Context, *operands: Number) -> Number:
        result = scalars.as_number(cx, rule(cx, *operands))
        return (
            cast(cx, result, numba_rules.math_type(operands[:1])) if cx.numba and type_of(result).is_float else result
        )

    return narrowed


_RECIPES: dict[Callable[..., object], list[ScalarType]] = {
    recipes.factorial: [INT],
    recipes.perm: [INT, INT],
    recipes.comb: [INT, INT],
    recipes.ldexp: [FLOAT, INT],
    recipes.remainder: [FLOAT, FLOAT],
    recipes.ulp: [FLOAT],
    recipes.gamma: [FLOAT],
    recipes.lgamma: [FLOAT],
}
for _recipe, _types in _RECIPES.items():
    register(getattr(math, _recipe.__name__), len(_types), _in_numbas_type(by_recipe(_recipe, *_types)))


@implements(math.frexp)
def _frexp(cx: Context, x: Value, /) -> Value:
    return by_recipe(recipes.frexp, FLOAT)(cx, x)
