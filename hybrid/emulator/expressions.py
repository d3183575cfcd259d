"""IR expressions as Python expressions.

A value is always an instance of its type's `python_class`. Each snippet here is a faster spelling of what
`ir.intrinsics` defines.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from hybrid.emulator import runtime
from hybrid.emulator.naming import Variable
from hybrid.emulator.templates import Templates
from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE, InternalError, Span
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.types import BOOL, FLOAT, INT, ScalarType

_ANY_TYPE = {
    "min": "y if (x := a) > (y := b) else x",
    "max": "y if (x := a) < (y := b) else x",
    "minimum": "x if ((x := a) < (y := b)) or x != x else y",
    "maximum": "x if ((x := a) > (y := b)) or x != x else y",
    "fmin": "x if ((x := a) < (y := b)) or y != y else y",
    "fmax": "x if ((x := a) > (y := b)) or y != y else y",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "invert": "~a",
}
_TESTS = {
    "lt": "a < b",
    "le": "a <= b",
    "gt": "a > b",
    "ge": "a >= b",
    "eq": "a == b",
    "ne": "a != b",
    "in_range": "0 <= a < b",
    "isnan": "isnan(a)",
    "isinf": "isinf(a)",
    "isfinite": "isfinite(a)",
}
_LOGIC = {"and": "a and b", "or": "a or b", "not": "not a", "expected": "a"}
_FLOAT_ARITHMETIC = {"add": "a + b", "sub": "a - b", "mul": "a * b", "neg": "-a", "abs": "abs(a)"}
_NUMPY_FLOAT = {"div": "a / b", "floordiv": "a // b", "mod": "a % b"}
_PYTHON_FLOAT = {
    "div": "x / y if ((x := a), (y := b))[1] else float(float64(x) / y)",
    "sqrt": "sqrt(x) if (x := a) >= 0 else nan",
}
# On Python ints, giving the exact result.
_MAY_OVERFLOW = _FLOAT_ARITHMETIC | {"floordiv": "a // y if (y := b) else 0"}
_PYTHON_INT = {"mod": "a % y if (y := b) else 0", "shr": "a >> (y if (y := b) >= 0 else 63)"}
_NAMED = {name: getattr(math, name) for name in ("isnan", "isinf", "isfinite", "sqrt", "nan")} | {"float64": np.float64}


class Expressions:
    """Spells the expressions of one function."""

    def __init__(
        self, templates: Templates, names: Mapping[Variable, str], masks: Mapping[n.Array, ast.expr], warns: bool
    ) -> None:
        """A mask is a bool array that says which of an array's elements have been written."""
        self.templates, self.names, self.masks, self._warns = templates, names, masks, warns
        self.fill = templates.expression
        self.span = NOWHERE  # of the statement at hand
        self._sites: dict[tuple[Span, str], runtime.Site] = {}

    def value(self, expr: n.Expr | n.Array) -> ast.expr:
        match expr:
            case n.Var() | n.Array():
                return ast.Name(self.names[expr], ast.Load())
            case n.Const(value, type):
                return self.templates.part(type.python_class(value))
            case n.Op(name) if INTRINSICS[name].tests:
                return self.fill("yes if a else no", a=self.truth(expr), **self._bools(expr.type))
            case n.Op():
                return self.operation(expr, [self.value(arg) for arg in expr.args])
            case n.Cast():
                return self.cast(expr)
            case n.Select(condition, if_true, if_false):
                return ast.IfExp(self.truth(condition), self.value(if_true), self.value(if_false))
            case n.Load():
                return self.load(expr)
            case n.Extent(array) if array.type.item:
                return self.fill("len(a)", a=self.value(array))
            case n.Extent(array, axis):
                return self.fill("a.shape[axis]", a=self.value(array), axis=axis)
            case n.Disjoint(arrays, leading):
                test = partial(runtime.overlap, leading) if len(arrays) > 1 else runtime.overlaps_itself
                return self.fill("not test(*arrays)", test=test, arrays=[self.value(array) for array in arrays])
            case n.Dense(array, ()):
                return self.fill("a.flags.c_contiguous", a=self.value(array))
            case n.Dense(array, shape):
                return self.fill("test(a, b)", test=runtime.can_view, a=self.value(array), b=[*map(self.value, shape)])
        raise InternalError(f"cannot emulate {expr}")

    def truth(self, expr: n.Expr) -> ast.expr:
        """As `value`, but of any class with the right truth."""
        match expr:
            case n.Op(name, args, type) if type.is_bool and name in _LOGIC:
                return self._apply(_LOGIC[name], [self.truth(arg) for arg in args])
            case n.Op(name, args) if name in _TESTS:
                return self._apply(_TESTS[name], [self.value(arg) for arg in args])
            case n.Op(name, args) if INTRINSICS[name].tests:
                return self._reference(expr, [self.value(arg) for arg in args])
            case n.Cast(value, type) if type.is_bool:
                return self.truth(value)
        return self.value(expr)

    def text(self, text: n.Text) -> ast.expr:
        def piece(part: str | n.Formatted) -> ast.expr:
            if isinstance(part, str):
                return ast.Constant(part)
            spec = ast.JoinedStr([ast.Constant(part.spec)]) if part.spec else None
            return ast.FormattedValue(self.value(part.value), ord(part.conversion) if part.conversion else -1, spec)

        return ast.JoinedStr([piece(part) for part in text])

    def index(self, indices: tuple[n.Expr, ...]) -> ast.expr:
        values = [self.value(index) for index in indices]
        return values[0] if len(values) == 1 else self.templates.part(values)

    def load(self, load: n.Load) -> ast.expr:
        array, index = self.value(load.array), self.index(load.indices)
        if load.array not in self.masks:
            return self.fill("a[i]", a=array, i=index)
        warn = self._site(self.span if load.span is NOWHERE else load.span, runtime.NEVER_WRITTEN).warn
        return self.fill(
            "a[t] if mask[(t := i)] else warn(a[t])", a=array, i=index, mask=self.masks[load.array], warn=warn
        )

    def cast(self, cast: n.Cast) -> ast.expr:
        source, target = cast.value.type, cast.type
        if target.is_bool:
            return self.fill("yes if a else no", a=self.truth(cast.value), **self._bools(target))
        value, to = self.value(cast.value), target.python_class
        if source.is_float and target.is_integer:
            low, high = target.limits
            snippet = "to(int(t) if below < (t := float(a)) < above else 0)"
            return self.fill(snippet, a=value, to=to, below=low - 1, above=high + 1)
        if target.is_integer and not target.holds(source):
            if source.weak:
                value = self.fill("int64(a)", a=value, int64=np.int64)
            value = self.fill("to(a)", a=value, to=target.dtype.type)
            return self.fill("int(a)", a=value) if target.weak else value
        if source == INT and target.name == "float32":
            value = self.fill("int64(a)", a=value, int64=np.int64)  # or it would be rounded twice, through a double
        return self.fill("to(a)", a=value, to=to)

    def operation(self, op: n.Op, args: list[ast.expr]) -> ast.expr:
        """One that is not a test."""
        name, type = op.name, op.args[0].type
        if name in _ANY_TYPE:
            result = self._apply(_ANY_TYPE[name], args)
        elif type.is_integer and (name in _MAY_OVERFLOW or name == "pow" or (name == "shl" and type.weak)):
            result = self._wrapping(op, args)
        elif type == INT and name in _PYTHON_INT:
            result = self._apply(_PYTHON_INT[name], args)
        elif type.is_float and INTRINSICS[name].transcendental:
            return self._transcendental(op, args)
        elif type.is_float and name in _FLOAT_ARITHMETIC:
            result = self._apply(_FLOAT_ARITHMETIC[name], args)
        elif type.is_float and name in (table := _PYTHON_FLOAT if type == FLOAT else _NUMPY_FLOAT):
            result = self._apply(table[name], args)
        elif type.is_integer and not type.weak and name in ("shl", "shr"):
            result = self._apply("a << b" if name == "shl" else "a >> b", args)
        else:
            result = self._reference(op, args)
            return self.fill("to(a)", a=result, to=op.type.python_class) if op.type.weak else result
        return result if op.type == type else self.fill("to(a)", a=result, to=op.type.python_class)

    def overflow_site(self, op: n.Op) -> runtime.Site | None:
        """Arithmetic that the compiler wrote has no position, and wraps on purpose if at all."""
        type = "int64" if op.type.weak else op.type
        return None if op.span is NOWHERE else self._site(op.span, f"{runtime.OVERFLOWS} {type}, and wraps around")

    def _wrapping(self, op: n.Op, args: list[ast.expr]) -> ast.expr:
        type = op.args[0].type
        wrapper = runtime.Wrapper(type, self.overflow_site(op))
        if not type.weak:
            args = [self.fill("index(a)", a=arg, index=operator.index) for arg in args]
        low, high = type.limits
        if op.name in ("pow", "shl"):
            # Exact only while that is cheap.
            small = (
                f"0 <= ((x := a), (y := b))[1] < 64 and low <= (t := x {'**' if op.name == 'pow' else '<<'} y) <= high"
            )
            slow = wrapper.power if op.name == "pow" else wrapper.shift
            return self._apply(
                f"to(t) if {small} else slow(x, y)", args, to=type.python_class, low=low, high=high, slow=slow
            )
        exact = self._apply(_MAY_OVERFLOW[op.name], args)
        snippet = f"{'t' if type.weak else 'to(t)'} if low <= (t := a) <= high else wrap(t)"
        return self.fill(snippet, a=exact, to=type.python_class, low=low, high=high, wrap=wrapper.wrap)

    def _transcendental(self, op: n.Op, args: list[ast.expr]) -> ast.expr:
        from hybrid.ir.maths import python_function  # most kernels need not wait for it

        function = self.templates.part(python_function(op.name, op.type.size))
        call = ast.Call(function, [self.fill("float(a)", a=arg) for arg in args], [])
        return self.fill("to(a)", a=call, to=op.type.python_class)

    def _reference(self, op: n.Op, args: list[ast.expr]) -> ast.expr:
        type = op.args[0].type
        if type.weak and not (type == FLOAT and isinstance(INTRINSICS[op.name].reference, np.ufunc)):
            args = [self.fill("to(a)", a=arg, to=type.dtype.type) for arg in args]
        return ast.Call(self.templates.part(INTRINSICS[op.name].reference), args, [])

    def _apply(self, snippet: str, args: list[ast.expr], **parts: Any) -> ast.expr:
        return self.fill(snippet, **dict(zip("ab", args, strict=False)), **_NAMED, **parts)

    def _bools(self, type: ScalarType) -> dict[str, Any]:
        return {"yes": True, "no": False} if type == BOOL else {"yes": np.True_, "no": np.False_}

    def _site(self, span: Span, problem: str) -> runtime.Site:
        return self._sites.setdefault((span, problem), runtime.Site(span, problem, self._warns))
