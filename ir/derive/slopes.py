"""The derivative of each operation. One table serves both modes, since a slope multiplies either way."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeGuard

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.types import ScalarType

Slope = Callable[[n.Expr], n.Expr]  # from a change in an operand to that in the result, and back


def change_type(type: ScalarType) -> ScalarType:
    """In which changes to a value of this type are held and added up."""
    return ScalarType(type.working.name)


def nothing(type: ScalarType) -> n.Const:
    """Negative, since adding that to a number is no work at all."""
    return b.constant(-0.0, change_type(type))


class _Term:
    """An expression that takes Python's operators."""

    def __init__(self, expr: n.Expr) -> None:
        self.expr = expr

    def lift(self, other: _Term | float) -> n.Expr:
        return other.expr if isinstance(other, _Term) else b.constant(other, self.expr.type)

    def op(self, name: str, *others: _Term | float) -> _Term:
        return _Term(b.op(name, self.expr, *map(self.lift, others)))

    def over(self, numerator: float) -> _Term:
        return _Term(self.lift(numerator)).op("div", self)

    def __add__(self, other: _Term | float) -> _Term:
        return self.op("add", other)

    def __sub__(self, other: _Term | float) -> _Term:
        return self.op("sub", other)

    def __mul__(self, other: _Term | float) -> _Term:
        return self.op("mul", other)

    def __truediv__(self, other: _Term | float) -> _Term:
        return self.op("div", other)

    def __neg__(self) -> _Term:
        return self.op("neg")


def _bell(x: _Term) -> _Term:
    return (-(x * x)).op("exp") * (2 / math.sqrt(math.pi))


def _one_less_square(x: _Term) -> _Term:
    return (-x + 1) * (x + 1)


def _by_base(x: _Term, y: _Term, _: _Term) -> _Term:
    return y.op("times", x.op("pow", y - 1))


def _by_exponent(x: _Term, _: _Term, result: _Term) -> _Term:
    return result.op("times", x.op("log"))


def _by_divisor(x: _Term, y: _Term, result: _Term) -> _Term:
    return ((result - x) / y).op("rint")


def _per_square(x: _Term, y: _Term) -> _Term:
    """x / (x * x + y * y), without overflow."""
    inverse = x.op("hypot", y).over(1)
    return x.op("times", inverse).op("times", inverse)


# For each operand: the partial derivative, from the operands and the result. None is for one that has no effect.
_PARTIALS: dict[str, tuple[Callable[..., _Term] | float | None, ...]] = {
    "add": (1, 1),
    "sub": (1, -1),
    "neg": (-1,),
    "mul": (lambda x, y, r: y, lambda x, y, r: x),
    "fma": (lambda x, y, z, r: y, lambda x, y, z, r: x, 1),
    "times": (lambda x, y, r: y, lambda x, y, r: x),
    "div": (lambda x, y, r: y.over(1), lambda x, y, r: -r / y),
    "mod": (1, _by_divisor),
    "fmod": (1, _by_divisor),
    "pow": (_by_base, _by_exponent),
    "math_pow": (_by_base, _by_exponent),
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "rint"), (None,)),
    "floordiv": (None, None),
    "abs": (lambda x, r: x.op("sign"),),
    "copysign": (lambda x, y, r: _Term(x.lift(1)).op("copysign", x) * _Term(x.lift(1)).op("copysign", y), None),
    "nextafter": (1, None),
    "sqrt": (lambda x, r: r.over(0.5),),
    "cbrt": (lambda x, r: (r * r * 3).over(1),),
    "exp": (lambda x, r: r,),
    "exp2": (lambda x, r: r * math.log(2),),
    "expm1": (lambda x, r: x.op("exp"),),
    "log": (lambda x, r: x.over(1),),
    "log2": (lambda x, r: x.over(1 / math.log(2)),),
    "log10": (lambda x, r: x.over(1 / math.log(10)),),
    "log1p": (lambda x, r: (x + 1).over(1),),
    "log_to_base": (lambda x, y, r: (x * y.op("log")).over(1), lambda x, y, r: -r / (y * y.op("log"))),
    "sin": (lambda x, r: x.op("cos"),),
    "cos": (lambda x, r: -x.op("sin"),),
    "tan": (lambda x, r: r * r + 1,),
    "sinh": (lambda x, r: x.op("cosh"),),
    "cosh": (lambda x, r: x.op("sinh"),),
    "tanh": (lambda x, r: _one_less_square(r),),
    "asin": (lambda x, r: _one_less_square(x).op("sqrt").over(1),),
    "acos": (lambda x, r: _one_less_square(x).op("sqrt").over(-1),),
    "atan": (lambda x, r: (x * x + 1).over(1),),
    "asinh": (lambda x, r: x.op("hypot", 1).over(1),),
    "acosh": (lambda x, r: ((x - 1).op("sqrt") * (x + 1).op("sqrt")).over(1),),
    "atanh": (lambda x, r: _one_less_square(x).over(1),),
    "atan2": (lambda y, x, r: _per_square(x, y), lambda y, x, r: -_per_square(y, x)),
    "hypot": (lambda x, y, r: x.op("times", r.over(1)), lambda x, y, r: y.op("times", r.over(1))),
    "erf": (lambda x, r: _bell(x),),
    "erfc": (lambda x, r: -_bell(x),),
    "sigmoid": (lambda x, r: r * (-r + 1),),
}

# When each gives its first operand, as `INTRINSICS` has it.
_CHOICES: dict[str, Callable[[n.Expr, n.Expr], n.Expr]] = {
    "min": lambda x, y: b.negate(b.test("lt", y, x)),
    "max": lambda x, y: b.negate(b.test("gt", y, x)),
    "minimum": lambda x, y: b.any_of(b.test("lt", x, y), b.test("isnan", x)),
    "maximum": lambda x, y: b.any_of(b.test("gt", x, y), b.test("isnan", x)),
    "fmin": lambda x, y: b.any_of(b.test("lt", x, y), b.test("isnan", y)),
    "fmax": lambda x, y: b.any_of(b.test("gt", x, y), b.test("isnan", y)),
}


def is_choice(expr: n.Expr) -> TypeGuard[n.Op]:
    return isinstance(expr, n.Op) and expr.name in _CHOICES


def takes_first(op: n.Op) -> n.Expr:
    """Whether a choice gives its first operand."""
    return _CHOICES[op.name](*op.args)


def inputs(expr: n.Expr) -> list[n.Expr | None]:
    """Its operands, with None for each whose small changes leave it as it is."""
    if not expr.type.is_float:
        return []
    match expr:
        case n.Cast(value):
            return [value if value.type.is_float else None]
        case n.Select(_, if_true, if_false):
            return [if_true, if_false]
        case n.Op(name, args) if name in _CHOICES:
            return list(args)
        case n.Op(name, args):
            if name not in _PARTIALS:
                raise InternalError(f"`{name}` has no derivative")
            return [None if partial is None else arg for arg, partial in zip(args, _PARTIALS[name], strict=True)]
    return []


def carriers(expr: n.Expr) -> Iterator[n.Var | n.Array]:
    """The variables and arrays through which a change can enter it."""
    if expr.type.is_float and isinstance(expr, n.Var | n.Load):
        yield expr if isinstance(expr, n.Var) else expr.array
    for operand in filter(None, inputs(expr)):
        yield from carriers(operand)


def slope(expr: n.Expr, position: int, result: n.Expr) -> Slope:
    """For that one of its `inputs`. The operands and the `result` are repeated, so they should be variables."""
    type = change_type(expr.type)
    if isinstance(expr, n.Select) or is_choice(expr):
        first = expr.condition if isinstance(expr, n.Select) else takes_first(expr)
        return lambda change: n.Select(first, *(change, nothing(type))[:: -1 if position else 1])
    partial = _PARTIALS[expr.name][position] if isinstance(expr, n.Op) else 1
    if not callable(partial):
        return lambda change: change if partial == 1 else b.op("neg", change)
    assert isinstance(expr, n.Op)
    factor = partial(*(_Term(_widened(value, type)) for value in (*expr.args, result))).expr
    is_tame = isinstance(factor, n.Const) and 0 < abs(factor.value) < math.inf
    return lambda change: b.op("mul" if is_tame else "times", change, factor)


def _widened(value: n.Expr, type: ScalarType) -> n.Expr:
    return b.constant(value.value, type) if isinstance(value, n.Const) else b.cast(value, type)


def increment(value: n.Expr, place: n.Expr) -> n.Expr | None:
    """What `place = value` adds to the place, if it is such a sum."""
    if value == place:
        return b.constant(0, value.type)
    if isinstance(value, n.Cast) and value.type.is_float and value.value.type.is_float:
        inner = increment(value.value, place)
        return inner and replace(value, value=inner)
    if isinstance(value, n.Op) and value.name == "fma" and (rest := increment(value.args[2], place)):
        return replace(value, args=(*value.args[:2], rest))
    if isinstance(value, n.Op) and value.name in ("add", "sub"):
        if left := increment(value.args[0], place):
            return replace(value, args=(left, value.args[1]))
        if value.name == "add" and (right := increment(value.args[1], place)):
            return replace(value, args=(value.args[0], right))
    return None
