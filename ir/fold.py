"""Local rules that make an unchecked expression smaller without changing its value."""

from __future__ import annotations

from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import INTRINSICS, convert
from hybrid.ir.types import ScalarType

_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def fold(node: Any) -> Any:
    """One step, for a node whose parts are folded."""
    match node:
        case n.Op():
            name, args = node.name, node.args
            if isinstance(args[0], n.Const) and all(isinstance(arg, n.Const) for arg in args):
                values = [arg.value for arg in args if isinstance(arg, n.Const)]
                return b.constant(INTRINSICS[name].evaluate(args[0].type, node.type, *values), node.type)
            simpler = None if args[0].type.is_float else _exact_identity(name, args)
            return node if simpler is None else _retyped(simpler, node.type)
        case n.Cast():
            return node if (new := _retyped(node.value, node.type)) == node else new
        case n.Select(n.Const(chosen), if_true, if_false):
            return if_true if chosen else if_false
        case n.Select(_, if_true, if_false) if if_true == if_false:
            return if_true
        case n.Select(condition, if_true, if_false) if if_true.type.is_bool and (
            logic := _logic(condition, if_true, if_false)
        ):
            return _retyped(fold(logic), if_true.type)
    return node


def _retyped(value: n.Expr, type: ScalarType) -> n.Expr:
    if isinstance(value, n.Const):
        return b.constant(convert(value.value, value.type, type), type)
    if isinstance(value, n.Cast) and preserves_value(value):
        return _retyped(value.value, type)
    return b.cast(value, type)


def preserves_value(cast: n.Cast) -> bool:
    source, target = cast.value.type, cast.type
    return source.name == target.name or (source.is_integer and target.is_integer and target.holds(source))


def _logic(condition: n.Expr, if_true: n.Expr, if_false: n.Expr) -> n.Expr | None:
    if _is(if_false, 0) or if_false == condition:
        return b.all_of(condition, if_true)
    if _is(if_true, 1) or if_true == condition:
        return b.any_of(condition, if_false)
    return None


def _is(expr: n.Expr, value: int) -> bool:
    return isinstance(expr, n.Const) and expr.value == value


def _exact_identity(name: str, args: tuple[n.Expr, ...]) -> n.Expr | None:
    x, y = args[0], args[-1]
    if name == "not" and isinstance(x, n.Op):
        if x.name == "not":
            return x.args[0]
        if x.name in _OPPOSITES and not x.args[0].type.is_float:
            return b.test(_OPPOSITES[x.name], *x.args)
    if len(args) != 2:
        return None
    if x == y and name in _OPPOSITES:
        return b.TRUE if name in ("le", "ge", "eq") else b.FALSE
    if x == y and name in ("min", "max", "and", "or"):
        return x
    if name in ("add", "mul", "and", "or", "max") and isinstance(x, n.Const):
        x, y = y, x
    if not isinstance(y, n.Const):
        return b.constant(0, x.type) if name == "sub" and x == y else None
    if y.value == 0 and name in ("mul", "and"):
        return y
    if y.value == 0 and (
        name in ("add", "sub", "or", "xor", "shl", "shr") or (name == "max" and isinstance(x, n.Extent))
    ):
        return x
    if y.value == 1 and (name in ("mul", "floordiv", "quotient") or (name == "and" and y.type.is_bool)):
        return x
    return y if y.value == 1 and name == "or" and y.type.is_bool else None
