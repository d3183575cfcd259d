"""What the functions of numbers share. Each of them also applies to arrays, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from hybrid.frontend.numbers import numba_rules, scalars
from hybrid.frontend.numbers.scalars import convert, evaluated, natural, numpy_operation
from hybrid.frontend.operations import arrays, joins
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements
from hybrid.frontend.state.values import (
    NONE,
    Known,
    Number,
    Scalar,
    Stored,
    Value,
    describe,
    enum_of,
    from_expr,
    is_number,
    type_of,
)
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.types import BOOL, COMPLEX, FLOAT, INT, ScalarType

Rule = Callable[..., Value]  # of the context and numbers; gives a number
ZERO = Known(0)


def register(function: object, arity: int, rule: Rule) -> None:
    @implements(function)
    def handler(cx: Context, *x: Value, out: Value = NONE) -> Value:
        if isinstance(function, np.ufunc) and len(x) == arity + 1 and out == NONE:
            x, out = x[:-1], x[-1]
        if len(x) != arity:
            raise cx.error(f"this function takes {arity} argument{'s' * (arity != 1)}, but is given {len(x)}")

        def apply(*numbers: Number) -> Number:
            if cx.numba and isinstance(function, np.ufunc):
                numbers = tuple(numba_rules.for_ufunc(cx, function, numbers))
            return scalars.as_number(cx, rule(cx, *numbers))

        result = arrays.elementwise(cx, apply, *x)
        if out == NONE:
            return result
        if not isinstance(out, Stored) or out.is_list:
            raise cx.error(f"`out` must be an array, but this is {describe(out)}")
        arrays.store(cx, out, result, lambda _, new: new)
        return out


def cast(cx: Context, x: Number, type: ScalarType, strict: bool = False) -> Number:
    return from_expr(convert(cx, x, type, strict))


@record
class Formulas:
    """Writes formulas in one type."""

    cx: Context
    type: ScalarType

    def __call__(self, name: str, *args: n.Expr | float, checked: bool = False) -> n.Expr:
        return scalars.op(self.cx, name, *map(self.lift, args), checked=checked)

    def lift(self, value: n.Expr | float) -> n.Expr:
        return convert(self.cx, Known(value), self.type) if isinstance(value, int | float) else value

    def where(self, condition: n.Expr, if_true: n.Expr | float, if_false: n.Expr | float) -> n.Expr:
        return scalars.select(condition, self.lift(if_true), self.lift(if_false))


def lcm(f: Formulas, a: n.Expr, b: n.Expr) -> n.Expr:
    divisor = f.cx.let(f("gcd", a, b))
    return f.where(f("eq", divisor, 0), 0, f("mul", f("floordiv", f("abs", a), divisor), f("abs", b)))


def split(f: Formulas, x: n.Expr) -> tuple[n.Expr, n.Expr]:
    """`modf`: the fraction and the whole part."""
    return f("copysign", f.where(f("isinf", x), 0, f("sub", x, f("trunc", x))), x), f("trunc", x)


def extreme(cx: Context, name: str, *numbers: Number) -> Number:
    """`min` or `max`."""
    type = joins.common_type(cx, numbers)
    if type is None:
        kinds = " and ".join(dict.fromkeys(str(type_of(number)) for number in numbers))
        raise cx.error(f"no integer type holds both {kinds}", "Convert an operand first, as in int64(x).")
    if type == INT and all(isinstance(number, Known) for number in numbers):
        values = [number.value for number in numbers if isinstance(number, Known)]
        return Known((min if name == "min" else max)(values if enum_of(*numbers) else map(int, values)))
    result, *others = [convert(cx, number, type, strict=True) for number in numbers]
    for count, other in enumerate(others, 1):
        result = scalars.op(cx, name, cx.let(result) if count % 16 == 0 else result, other)
    return Scalar(result, None, cls) if (cls := enum_of(*numbers)) else from_expr(result)


def reusable(cx: Context, value: Value) -> Value:
    return evaluated(cx, value) if is_number(value) else value


def weak(type: ScalarType) -> ScalarType:
    return COMPLEX if type.is_complex else FLOAT if type.is_float else BOOL if type.is_bool else INT


def popcount(cx: Context, x: Number) -> Number:
    if type_of(x).is_bool:
        return cast(cx, x, INT) if type_of(x).weak else x
    if type_of(x).is_float:
        raise cx.error(f"bits can be counted only in an integer, but this is {describe(x)}")
    if isinstance(x, Known) and type_of(x).weak:
        return Known(x.value.bit_count())
    return from_expr(scalars.op(cx, "popcount", natural(cx, x)))


def to_int(name: str) -> Callable[[Context, Number], Number]:
    def rule(cx: Context, x: Number) -> Number:
        if name in ("floor", "ceil") and not type_of(x).weak:  # `math` takes any NumPy number as a float
            x = cast(cx, x, FLOAT)
        if type_of(x).is_float:
            x = from_expr(scalars.op(cx, name, natural(cx, x)))
        return Known(int(x.value)) if isinstance(x, Known) and math.isfinite(x.value) else cast(cx, x, INT, True)

    return rule


def ufunc_rule(ufunc: np.ufunc) -> Rule:
    return lambda cx, *operands: numpy_operation(cx, ufunc, *operands)


def by_recipe(recipe: Callable[..., object], *types: ScalarType) -> Callable[..., Value]:
    """Calls one of `recipes` with Python numbers of these types."""

    def rule(cx: Context, *values: Value) -> Value:
        def converted(value: Value, type: ScalarType) -> Number:
            number = scalars.as_number(cx, value)
            return cast(cx, number, type) if type.is_float else scalars.as_integer(cx, number, "this argument")

        return cx.call(Known(recipe), list(map(converted, values, types)))

    return rule
