"""Which of the IR's conversions a script may leave out, because reading it back puts them in again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from hybrid.ir import nodes as n
from hybrid.ir.types import BOOL, FLOAT, INT, ScalarType, common_dtype, kind_of
from hybrid.printer.vocabulary import shortest


def is_plain(cast: n.Cast, strict: bool = False) -> bool:
    """Whether it raises just when calling its type would or, if `strict`, whenever the value does not fit."""
    source, target = cast.value.type, cast.type
    if not target.is_integer or source.is_float or target.holds(source):
        return True
    return cast.checked == (strict or source.weak or target.weak)


def unconverted(expr: n.Expr, strict: bool = False) -> n.Expr:
    """What an implicit conversion would make `expr` from."""
    match expr:
        case n.Cast(n.Cast(value, wide), narrow) if (value.type, wide) == (INT, FLOAT) and narrow.is_float:
            return value
        case n.Cast(value) if is_plain(expr, strict):
            return value
        case n.Const(value, type) if not type.weak and (type.is_float or value <= INT.limits[1]):
            return n.Const(shortest(type.dtype.type(value)), FLOAT if type.is_float else BOOL if type.is_bool else INT)
    return expr


def bare_operands(op: n.Op) -> Sequence[n.Expr]:
    """The operands of a binary operator, with as few conversions as still give it the same type."""
    for operands in product(*((unconverted(arg), arg) for arg in op.args)):
        constants = [isinstance(operand, n.Const) and operand.type.weak for operand in operands]
        if not all(constants) and _working_type(op.name, [operand.type for operand in operands]) == op.args[0].type:
            return operands
    return op.args


def compared_operands(op: n.Op) -> Sequence[n.Expr]:
    if op.args[0].type.is_float:
        return bare_operands(op)
    # Integers compare exactly, so any conversion that keeps the value can go.
    bare = [unconverted(arg) for arg in op.args]
    return [
        inner if isinstance(inner, n.Const) or (not inner.type.is_float and arg.type.holds(inner.type)) else arg
        for inner, arg in zip(bare, op.args, strict=True)
    ]


def _working_type(name: str, types: Sequence[ScalarType]) -> ScalarType | None:
    if all(type.weak for type in types):
        widest = max(types, key=(BOOL, INT, FLOAT).index)
        return FLOAT if name == "div" else widest
    dtype = common_dtype(*(type.python_class() if type.weak else type.dtype for type in types))
    if kind_of(dtype) != "f" and name == "div":
        return ScalarType("float64")
    mixes_signs = kind_of(dtype) == "f" and not any(type.is_float for type in types)
    return None if mixes_signs else ScalarType(dtype.name)
