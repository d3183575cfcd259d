"""Recognises updates whose order does not matter."""

from __future__ import annotations

from dataclasses import dataclass

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.types import ScalarType

_EXACT = ("add", "sub", "mul", "min", "max", "minimum", "maximum", "and", "or", "xor")
_MERGES = {"sub": "add", "minimum": "min", "maximum": "max"}


@dataclass(frozen=True)
class Update:
    """`place = operator(place, operand)`. Partial results are combined by `merge`."""

    merge: str
    operand: n.Expr


def _bare(expr: n.Expr) -> n.Expr:
    return _bare(expr.value) if isinstance(expr, n.Cast) and expr.value.type.name == expr.type.name else expr


def as_update(place: n.Var | n.Load, value: n.Expr, fastmath: bool) -> Update | None:
    """Integer operators wrap, so they commute exactly. Float sums do only under `fastmath`."""
    value = _bare(value)
    operators = _EXACT if not place.type.is_float else ("add", "sub") if fastmath else ()
    if not isinstance(value, n.Op) or value.name not in operators:
        return None
    left, right = value.args
    if _bare(left) == place:
        return Update(_MERGES.get(value.name, value.name), right)
    return Update(_MERGES.get(value.name, value.name), left) if _bare(right) == place and value.name != "sub" else None


def identity(merge: str, type: ScalarType) -> n.Const:
    if type.is_float:
        return b.constant(-0.0, type)
    low, high = type.limits
    return b.constant({"mul": 1, "min": high, "max": low, "and": -1 if low else high}.get(merge, 0), type)
