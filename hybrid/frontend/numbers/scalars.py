"""Numbers: conversions, and the typing of operations by Python's rules and by NumPy's."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import KEEP, Flag
from functools import cache
from typing import Any, TypeVar

import numpy as np

from hybrid.base.dialect import dtype_named
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import COMPLEX_RECIPES
from hybrid.frontend.state.values import (
    NONE,
    Either,
    Group,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    constant,
    describe,
    enum_of,
    from_expr,
    is_kind,
    is_number,
    is_sequence,
    modest,
    origins_of,
    strong,
    type_of,
    weakened,
)
from hybrid.ir import build, intrinsics
from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE
from hybrid.ir.fold import preserves_value
from hybrid.ir.intrinsics import INTRINSICS, Faults
from hybrid.ir.types import BOOL, COMPLEX, DTYPES, FLOAT, INT, OF_DTYPE, ScalarType, common_dtype

V = TypeVar("V", bound=Value)
NUMPY_BOOL = ScalarType("bool")
UINT64 = ScalarType("uint64")

SPELLED = {spelling: intrinsic for intrinsic in INTRINSICS.values() for spelling in intrinsic.spellings}
UFUNCS: dict[np.ufunc, str] = {
    getattr(np, spelling.removeprefix("numpy.")): intrinsic.name
    for spelling, intrinsic in SPELLED.items()
    if spelling.startswith("numpy.")
}
UFUNC_OF = {name: ufunc for ufunc, name in reversed(UFUNCS.items())}
PYTHON_TYPES = BOOL, INT, FLOAT, COMPLEX
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_PYTHON_NAMES = {"div": "truediv", "and": "and_", "or": "or_", "shl": "lshift", "shr": "rshift"}

# Conversions


def present(cx: Context, value: Value) -> Value:
    """Of a value that may be None, the other case."""
    if not is_kind(value, Either) or value.items[1:-1] != (NONE,):
        return value
    tag = natural(cx, as_number(cx, value.items[0]))
    cx.check(build.test("ne", tag, 0), TypeError, f"{describe(value.items[-1])} is needed here, but this is None")
    return value.items[-1]


def as_number(cx: Context, value: Value) -> Number:
    value = present(cx, value)
    if is_number(value):
        return value
    if isinstance(value, Stored | Lazy):
        if not value.shape:
            return from_expr(value.at(()))
        cx.misfit(TypeError, f"a number is needed here, but this is {describe(value)}", "Give an index for each axis.")
    raise cx.error(f"a number is needed here, but this is {describe(value)}")


def as_integer(cx: Context, value: Value, role: str) -> Number:
    """As a Python int."""
    number = as_number(cx, value)
    if type_of(number).is_float or type_of(number).is_complex:
        raise cx.error(f"{role} must be an integer, but this is {describe(number)}", "Use `//` or int().")
    if isinstance(number, Known):
        return Known(int(number.value))
    return Scalar(convert(cx, number, INT, strict=True), number.origins)


def as_index(cx: Context, value: Value, role: str) -> n.Expr:
    return convert(cx, as_integer(cx, value, role), INT)


def known_integer(cx: Context, value: Value, role: str) -> int:
    number = as_integer(cx, value, role)
    if isinstance(number, Scalar):
        cx.try_to_fix(number.origins)
        raise cx.error(f"{role} must be known when compiling", "Compute it from arguments, shapes and constants only.")
    return int(number.value)


def result_type(*types: ScalarType) -> ScalarType:
    """As `np.result_type`, in which a Python number gives way to a NumPy type of its kind."""
    return ScalarType(common_dtype(*(type.python_class() if type.weak else type.dtype for type in types)).name)


def lossless_type(types: Sequence[ScalarType]) -> ScalarType:
    """As for the items of `np.array`, where no number is weak. It is Python's if any of its size is."""
    common = result_type(*map(strong, types))
    return weakened(common) if weakened(common) in types else common


def fits(number: Number, type: ScalarType) -> bool:
    """Whether the integer type is sure to hold the integer."""
    if isinstance(number, Known):
        return type.limits[0] <= int(number.value) <= type.limits[1]
    return type.holds(number.expr.type)


def convert(cx: Context, number: Number, target: ScalarType, strict: bool = False) -> n.Expr:
    """A float or a Python int that an integer type cannot hold raises. A NumPy integer wraps, unless `strict`."""
    source = type_of(number)
    if source.is_complex and not (target.is_complex or target.is_bool):
        raise cx.error(f"a complex number cannot become {target}", "Take its `.real`, its `.imag` or its `abs()`.")
    if target.is_complex and not source.is_complex:
        return op(cx, "complex", convert(cx, number, target.real), build.constant(0, target.real))
    if cx.numba and target.is_integer and target != source:
        return wrapped(cx, number, target)
    return _converted(cx, number, target, strict)


def wrapped(cx: Context, number: Number, target: ScalarType) -> n.Expr:
    """As Numba converts. Only a float that no 64 bits can hold raises."""
    if type_of(number).is_float:
        number = from_expr(_converted(cx, number, target if target == UINT64 else INT, strict=True))
    if isinstance(number, Known):
        low, high = target.limits
        return n.Const((int(number.value) - low) % (high - low + 1) + low, target)
    return _narrowed(number.expr, target)


def _narrowed(expr: n.Expr, target: ScalarType) -> n.Expr:
    """The low bits of a sum need only those of its terms, and the scheduler knows `a[i] += 1` in that form."""
    if isinstance(expr, n.Cast) and expr.value.type.is_integer and not expr.checked and target.size <= expr.type.size:
        return _narrowed(expr.value, target)
    if isinstance(expr, n.Const):
        return n.Const(intrinsics.convert(expr.value, expr.type, target), target)
    if isinstance(expr, n.Op) and expr.name in ("add", "sub") and target.size <= expr.type.size and not target.weak:
        return n.Op(expr.name, tuple(_narrowed(arg, target) for arg in expr.args), target)
    return build.cast(expr, target)


def _converted(cx: Context, number: Number, target: ScalarType, strict: bool) -> n.Expr:
    source = type_of(number)
    checked = target.is_integer and (source.is_float or ((strict or source.weak) and not fits(number, target)))
    if isinstance(number, Known):
        return _convert_constant(cx, number.value, source, target, checked)
    expr = number.expr
    if source == target:
        return expr
    if source.is_bool and target.is_bool:
        return _retype_condition(expr, target)
    if source == INT and target.is_float and target.size < 8:
        expr = n.Cast(expr, FLOAT)  # NumPy rounds twice
    return n.Cast(expr, target, checked, cx.span)


def _retype_condition(expr: n.Expr, target: ScalarType) -> n.Expr:
    """Without a cast where possible, so that the analyses see the comparison."""
    if isinstance(expr, n.Op) and INTRINSICS[expr.name].tests:
        return replace(expr, type=target)
    return n.Cast(expr, target)


def _convert_constant(cx: Context, value: Any, source: ScalarType, target: ScalarType, checked: bool) -> n.Expr:
    try:
        if target.is_bool:
            return n.Const(bool(value), target)
        if checked:
            if not target.limits[0] <= int(value) <= target.limits[1]:
                shown = value if abs(int(value)) < 1 << 256 else "of more than 256 bits"
                kind = "float" if source.is_float else "Python integer"
                raise OverflowError(f"{kind} {shown} out of bounds for {target.name}")
            return n.Const(int(value), target)
        if target.is_complex:
            return n.Const(complex(target.dtype.type(value)), target)  # type: ignore[arg-type]
        if source == INT:
            if target.is_integer:
                return n.Const(int(value), target)
            value, source = float(value), FLOAT
        return n.Const(intrinsics.convert(value, source, target), target)
    except (OverflowError, ValueError) as error:
        cx.check(build.FALSE, type(error), str(error))
        return build.constant(0, target)


def convert_for_store(cx: Context, number: Number, element: ScalarType) -> n.Expr:
    return convert(cx, number, element, strict=element.is_signed)


def natural(cx: Context, number: Number) -> n.Expr:
    return convert(cx, number, type_of(number))


def evaluated(cx: Context, number: Number) -> Number:
    """The number, computed here and now, so that it may be used any number of times."""
    return replace(number, expr=cx.let(number.expr)) if isinstance(number, Scalar) else number


def for_numpy(cx: Context, value: V) -> V | Number:
    """To NumPy only an exact `int` is weak. An enum's member is an int64."""
    if not (enum_of(value) and is_number(value)):
        return value
    return from_expr(convert(cx, value, strong(INT), strict=True), origins_of(value))


def element_type(cx: Context, value: Value) -> ScalarType:
    """What a `dtype` argument names."""
    if isinstance(value, Known):
        try:
            dtype = np.dtype(dtype_named(value.value) or value.value)
        except (TypeError, ValueError, SyntaxError):
            pass
        else:
            if dtype in OF_DTYPE:
                return OF_DTYPE[dtype]
    advice = "Make a record dtype outside the kernel." if is_sequence(value) else f"Use one of {', '.join(DTYPES)}."
    raise cx.error(f"{describe(value)} is not a dtype that a kernel can use", advice)


# Operations


def op(cx: Context, name: str, *args: n.Expr, checked: bool = False) -> n.Expr:
    """One intrinsic on operands of one type, folded if they are constants and it cannot raise."""
    if name == "complex" or args[0].type.is_complex:
        return _on_complex(cx, name, args, checked)
    intrinsic, operand = INTRINSICS[name], args[0].type
    result = ScalarType("bool", operand.weak) if intrinsic.tests else operand
    checked = checked and not _cannot_fault(intrinsic.faults, args[-1])
    values = [arg.value for arg in args if isinstance(arg, n.Const)]
    if len(values) == len(args) and not checked:
        return n.Const(intrinsic.evaluate(operand, result, *values), result)
    wraps_on_purpose = result.is_integer and not checked and cx.scope.home.is_library
    return n.Op(name, args, result, checked, NOWHERE if wraps_on_purpose else cx.span)


def fused(expr: n.Expr) -> n.Expr:
    """A sum or a difference with a product of its own type, as one rounding. Of two products, the second is fused."""
    if not isinstance(expr, n.Op) or expr.name not in ("add", "sub") or expr.type.name not in ("float32", "float64"):
        return expr
    for at in 1, 0:
        product, other = expr.args[at], expr.args[1 - at]
        while isinstance(product, n.Cast) and preserves_value(product):
            product = product.value
        if isinstance(product, n.Op) and product.name == "mul":
            x, y = (build.cast(factor, expr.type) for factor in product.args)
            if expr.name == "sub":
                x, other = (build.op("neg", x), other) if at else (x, build.op("neg", other))
            return replace(expr, name="fma", args=(x, y, other))
    return expr


def _on_complex(cx: Context, name: str, args: Sequence[n.Expr], checked: bool) -> n.Expr:
    """In terms of the three operations that `complexes` knows."""
    type, first = args[0].type, args[0]
    if name == "complex":
        type = ScalarType(f"complex{16 * type.size}", type.weak)
        values: list[Any] = [arg.value for arg in args if isinstance(arg, n.Const)]
        return n.Const(complex(*values), type) if len(values) == 2 else n.Op(name, tuple(args), type)  # type: ignore[arg-type]
    if name in ("real", "imag"):
        is_constant = isinstance(first, n.Const)
        return n.Const(getattr(first.value, name), type.real) if is_constant else n.Op(name, (first,), type.real)  # type: ignore[union-attr]
    if name not in COMPLEX_RECIPES:
        shown = INTRINSICS[name].spellings[0].rpartition(".")[2]
        raise cx.error(f"`{shown}` does not apply to complex numbers", "Use their `.real`, `.imag` or `abs()`.")
    args = [cx.let(arg) for arg in args]
    if checked and name == "div" and type.weak:
        cx.check(convert(cx, from_expr(args[1]), BOOL), ZeroDivisionError, "complex division by zero")
    name = "python_div" if name == "div" and (type.weak or cx.numba) else name
    parts = [convert(cx, from_expr(op(cx, part, arg)), strong(type.real)) for arg in args for part in ("real", "imag")]
    result = cx.call(Known(COMPLEX_RECIPES[name]), [*map(from_expr, parts)])
    if is_number(result):
        return convert(cx, result, ScalarType("bool", type.weak) if type_of(result).is_bool else type.real)
    assert isinstance(result, Group)
    return op(cx, "complex", *(convert(cx, as_number(cx, part), type.real) for part in result.items))


def _cannot_fault(faults: Faults, last: n.Expr) -> bool:
    if faults is Faults.NEVER or not isinstance(last, n.Const):
        return faults is Faults.NEVER
    if faults is Faults.DIVISION:
        return last.value != 0
    return faults in (Faults.SHIFT, Faults.POWER) and last.type.is_integer and last.value >= 0


def select(condition: n.Expr, if_true: n.Expr, if_false: n.Expr) -> n.Expr:
    if isinstance(condition, n.Const):
        return if_true if condition.value else if_false
    return n.Select(condition if condition.type == BOOL else _retype_condition(condition, BOOL), if_true, if_false)


def fold(cx: Context, function: Callable[..., Any], *args: Any, **keywords: Any) -> Value:
    """Calls a pure function on constants. What it raises for their values is raised at run time."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*args, **keywords)
    except (ArithmeticError, ValueError, IndexError) as error:
        cx.fail(type(error), str(error))
    except (TypeError, KeyError, AttributeError) as error:
        raise cx.error(str(error)) from None
    is_stray = isinstance(result, complex) and function is operator.pow and complex not in map(type, args)
    return Known(math.nan) if is_stray else constant(result)


def python_operator(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, _PYTHON_NAMES.get(name, name))
    return function


def arithmetic(cx: Context, name: str, *operands: Number) -> Number:
    """A Python operator, by the name of its intrinsic."""
    if not all(type_of(operand).weak for operand in operands):
        return numpy_operation(cx, UFUNC_OF[name], *operands)
    values = [operand.value for operand in operands if isinstance(operand, Known)]
    if len(values) == len(operands):
        return _fold_operator(cx, name, values)
    if name in COMPARISONS:
        return _compare(cx, name, operands[0], operands[1], BOOL)
    flags = [cls for cls in map(enum_of, operands) if cls and issubclass(cls, Flag)]
    if flags and name in ("and", "or", "xor", "invert") and FLOAT not in map(type_of, operands):
        return _on_flags(cx, name, flags[0], operands)
    common = max(map(type_of, operands), key=PYTHON_TYPES.index)
    last = operands[-1]
    if common == COMPLEX:
        return from_expr(_apply(cx, name, [convert(cx, operand, common) for operand in operands], checked=True))
    if name == "div" or (name == "pow" and isinstance(last, Known) and last.value < 0):
        common = FLOAT
    elif common == BOOL and name not in ("and", "or", "xor"):
        common = INT
    if common.traits.kind not in INTRINSICS[name].kinds:
        raise cx.error(f"`{INTRINSICS[name].spellings[0]}` needs integers, but is given a float", "Use int().")
    return from_expr(_apply(cx, name, [convert(cx, operand, common) for operand in operands], checked=True))


def _on_flags(cx: Context, name: str, cls: type[Flag], operands: Sequence[Number]) -> Number:
    """These operators give a flag again. What becomes of bits that it does not name is up to its class."""
    if name == "invert" or (cls._boundary_ is not KEEP and any(enum_of(each) is not cls for each in operands)):  # type: ignore[attr-defined]
        cx.try_to_fix(modest(origins_of(*operands)))
        raise cx.error(f"this operator applies only to a constant `{cls.__name__}`", "Convert it with int().")
    bits = cx.let(op(cx, name, *(convert(cx, operand, INT) for operand in operands)), "flags")
    if name != "and" and not enum_of(*operands):
        cx.check(build.test("ge", bits, 0), ValueError, f"a kernel cannot make a negative `{cls.__name__}`")
    return Scalar(bits, None, cls if type_of(operands[0]) != BOOL else None)


def _fold_operator(cx: Context, name: str, values: list[Any]) -> Number:
    if name in ("pow", "shl", "mul") and all(isinstance(value, int) for value in values):
        bits, right = values[0].bit_length(), values[1]
        growth = (bits - 1) * right if name == "pow" else bits + (right if name == "shl" else right.bit_length())
        if bits and growth > limits.CONSTANT_BITS:
            cx.fail(OverflowError, f"this integer has more than {limits.CONSTANT_BITS} bits")
    return as_number(cx, fold(cx, python_operator(name), *values))


def _apply(cx: Context, name: str, args: Sequence[n.Expr], checked: bool) -> n.Expr:
    if name == "pow" and isinstance(args[1], n.Const) and args[1].value == 2:
        base = cx.let(args[0], "base")
        return op(cx, "mul", base, base)
    return op(cx, name, *args, checked=checked)


@cache
def _resolve(ufunc: np.ufunc, types: tuple[ScalarType, ...]) -> tuple[ScalarType, ...] | None:
    if all(type.weak for type in types):
        types = tuple(map(strong, types))
    given = [type.python_class if type.weak and not type.is_bool else type.dtype for type in types]
    try:
        dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    except TypeError:
        return None
    return tuple(OF_DTYPE[dtype] for dtype in dtypes[: ufunc.nin]) if all(each in OF_DTYPE for each in dtypes) else None


def promoted(cx: Context, ufunc: np.ufunc, operands: Sequence[Number]) -> list[n.Expr]:
    """The operands, in the types that NumPy computes this function in."""
    operands = [for_numpy(cx, operand) for operand in operands]
    types = tuple(map(type_of, operands))
    resolved = _resolve(ufunc, types)
    if resolved is None:
        shown = " and ".join(map(str, types))
        raise cx.error(f"NumPy has no `{ufunc.__name__}` for {shown}", "Convert an operand first, as in int64(x).")
    return [convert(cx, operand, type) for operand, type in zip(operands, resolved, strict=True)]


def numpy_operation(cx: Context, ufunc: np.ufunc, *operands: Number) -> Number:
    name = UFUNCS[ufunc]
    if name in COMPARISONS:
        return _compare(cx, name, operands[0], operands[1], NUMPY_BOOL)
    if name == "not":
        return from_expr(op(cx, name, convert(cx, operands[0], NUMPY_BOOL)))
    args = promoted(cx, ufunc, operands)
    type = args[0].type
    if type.is_complex or type.traits.kind in INTRINSICS[name].kinds:
        checked = type.is_integer and name in ("floordiv", "mod", "pow") and not cx.numba
        return from_expr(_apply(cx, name, args, checked))
    if name == "invert":
        return from_expr(op(cx, "not", args[0]))
    if INTRINSICS[name].tests:  # no integer is NaN or infinite
        cx.let(args[0])
        return Known(np.bool_(name == "isfinite"))
    return from_expr(args[0])  # nor does one need rounding


def _compare(cx: Context, name: str, left: Number, right: Number, result: ScalarType) -> Number:
    types = type_of(left), type_of(right)
    if any(type.is_float or type.is_complex for type in types):
        if result.weak:
            args = [convert(cx, side, COMPLEX if COMPLEX in types else FLOAT) for side in (left, right)]
        else:
            args = promoted(cx, np.less, (left, right))
        return from_expr(op(cx, name, *args))
    # Integers compare exactly, whatever their types.
    if isinstance(left, Known) and isinstance(right, Known):
        return Known(result.python_class(python_operator(name)(int(left.value), int(right.value))))
    for common in (*sorted(types, key=lambda type: type.size), INT):
        if fits(left, common) and fits(right, common):
            test = op(cx, name, convert(cx, left, common), convert(cx, right, common))
            return Scalar(_retype_condition(test, result))
    left, right = evaluated(cx, left), evaluated(cx, right)
    if isinstance(left, Known) or isinstance(right, Known):  # beyond the other's range, so any value of that will do
        values = [int(side.value) if isinstance(side, Known) else 0 for side in (left, right)]
        if not all(map(fits, (left, right), types[::-1])):
            return Known(result.python_class(python_operator(name)(*values)))
    signed = left if types[0].is_signed else right
    negative = op(cx, "lt", natural(cx, signed), build.constant(0, type_of(signed)))
    if_negative = python_operator(name)(*((-1, 0) if signed is left else (0, -1)))
    unsigned = op(cx, name, *(build.cast(natural(cx, side), UINT64) for side in (left, right)))
    return Scalar(select(negative, n.Const(if_negative, result), _retype_condition(unsigned, result)))


def is_narrow(type: ScalarType) -> bool:
    return type.size < 4 and not type.is_bool


def warn_of_narrow_sum(cx: Context, subject: str, type: ScalarType) -> None:
    danger, wider = ("lose precision", "float32(0)") if type.is_float else ("overflow", "int64(0)")
    cx.warn(f"{subject} is summed in {type} and may {danger}: start it as {wider}, or as {type}(0) if that is meant")
