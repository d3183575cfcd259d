"""The little language of `arguments`, as in "float32[h + 2, w]", "int64[e] < n" or "1 <= int < 4"."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hybrid.ir.types import BOOL, DTYPES, FLOAT, INT, ScalarType

_TYPES = {name: ScalarType(name) for name in DTYPES} | {"int": INT, "float": FLOAT}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FORMS = 'write something like "float32[n, 3]", "int64[e] < n", "0 <= float64[n] <= 1", "int < 5" or "n + 1"'


@dataclass(frozen=True)
class Bound:
    value: ast.expr
    inclusive: bool

    def nearest(self, type: ScalarType, inward: int, sizes: Mapping[str, Any]) -> Any:
        """The value of this type that is nearest to the bound, and on its `inward` side."""
        bound = evaluate(self.value, sizes)
        near = float(type.dtype.type(bound)) if type.is_float else round(bound)
        if (near - bound) * inward > 0 or (near == bound and self.inclusive):
            return near
        if type.is_float:
            return float(np.nextafter(type.dtype.type(near), type.dtype.type(inward * np.inf)))
        return near + inward


@dataclass(frozen=True)
class Spec:
    """An array if it has a `shape`, and otherwise a number. Without a `type`, the number is `value`."""

    type: ScalarType | None
    shape: tuple[ast.expr, ...] | None = None
    low: Bound | None = None
    high: Bound | None = None
    value: ast.expr | None = None

    def expressions(self) -> list[ast.expr]:
        bounds = [bound.value for bound in (self.low, self.high) if bound]
        return [*(self.shape or ()), *bounds, *([self.value] if self.value else [])]

    def names(self) -> list[str]:
        return [node.id for expr in self.expressions() for node in ast.walk(expr) if isinstance(node, ast.Name)]

    def limits(self, sizes: Mapping[str, Any]) -> tuple[Any, Any]:
        """The least and the greatest value, or None for either. An integer with only an upper bound is an index."""
        assert self.type
        low = self.low.nearest(self.type, 1, sizes) if self.low else None
        high = self.high.nearest(self.type, -1, sizes) if self.high else None
        if self.type.is_float:
            return low, high
        least, greatest = self.type.limits
        if low is None:
            low = least if high is None else 0
        return max(low, least), greatest if high is None else min(high, greatest)


def evaluate(expr: ast.expr, sizes: Mapping[str, Any]) -> Any:
    match expr:
        case ast.Name(id=name):
            return sizes[name]
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](evaluate(left, sizes), evaluate(right, sizes))
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](evaluate(operand, sizes))
    return ast.literal_eval(expr)


def _is_arithmetic(expr: ast.expr) -> bool:
    allowed = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, *_OPERATORS)
    return all(
        type(node.value) in (int, float) if isinstance(node, ast.Constant) else isinstance(node, allowed)
        for node in ast.walk(expr)
    ) and not any(isinstance(node, ast.Name) and node.id in _TYPES for node in ast.walk(expr))


def _is_subject(expr: ast.expr) -> bool:
    return isinstance(expr, ast.Subscript) or (isinstance(expr, ast.Name) and expr.id in _TYPES)


def parse(name: str, text: str) -> Spec:
    def refuse(problem: str) -> ValueError:
        return ValueError(f"{name}={text!r}: {problem}")

    try:
        tree = ast.parse(text.strip().replace("[]", "[()]"), mode="eval").body
    except SyntaxError:
        raise refuse(_FORMS) from None
    terms, ops = ([tree.left, *tree.comparators], tree.ops) if isinstance(tree, ast.Compare) else ([tree], [])
    subjects = [position for position, term in enumerate(terms) if _is_subject(term)]
    if not subjects and _is_arithmetic(tree):
        return Spec(None, value=tree)
    if len(subjects) != 1:
        raise refuse(_FORMS)
    (at,), bounds = subjects, {}
    for position, op in enumerate(ops):
        if position not in (at - 1, at) or not isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            raise refuse(_FORMS)
        side = "low" if (position < at) == isinstance(op, ast.Lt | ast.LtE) else "high"
        if side in bounds:
            raise refuse(_FORMS)
        bounds[side] = Bound(terms[position if position < at else at + 1], isinstance(op, ast.LtE | ast.GtE))
    subject, shape = terms[at], None
    if isinstance(subject, ast.Subscript):
        shape = tuple(subject.slice.elts) if isinstance(subject.slice, ast.Tuple) else (subject.slice,)
        subject = subject.value
    if (type_name := ast.unparse(subject)) not in _TYPES:
        raise refuse(f"`{type_name}` is not one of {', '.join(_TYPES)}")
    spec = Spec(BOOL if type_name == "bool" else _TYPES[type_name], shape, bounds.get("low"), bounds.get("high"))
    if not all(map(_is_arithmetic, spec.expressions())):
        raise refuse("extents and bounds may use only names, numbers and + - * // % **")
    return spec
