"""Turn every checked form into `Check` statements and an unchecked form.

This is the one place that says when an index, a division or a conversion fails. Afterwards expressions are
pure and total, no `Subscript` is left, and neither side of a `Select` loads, so both may be evaluated.
A checked value is first put in a variable: the value used is then the one that was checked.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.intrinsics import INTRINSICS, Faults
from hybrid.ir.traverse import find, map_blocks, map_operands, map_parts
from hybrid.ir.types import FLOAT, INT, ScalarType

_WRAP_HINT = "; for negative indices to count from the end, use @hybrid(wraparound=True)"


def _versus(test: str, bound: int, by_size: bool = False) -> Callable[[n.Expr], n.Expr]:
    return lambda x: b.test(test, b.op("abs", x) if by_size else x, b.constant(bound, x.type))


_OUTSIDE_DOMAIN: dict[str, Callable[[n.Expr], n.Expr]] = {
    "sqrt": _versus("lt", 0),
    **dict.fromkeys(("log", "log2", "log10"), _versus("le", 0)),
    **dict.fromkeys(("sin", "cos"), lambda x: b.test("isinf", x)),
    **dict.fromkeys(("asin", "acos"), _versus("gt", 1, by_size=True)),
}


def expose_checks(function: n.Function) -> n.Function:
    return replace(function, body=_block(function.body))


def _block(block: n.Block) -> n.Block:
    return tuple(new for stmt in block for new in _Statement(stmt.span).expose(stmt))


def _is_negated(index: n.Expr) -> bool:
    return isinstance(index, n.Op) and index.name == "neg"


def _from_end(index: n.Expr, written: n.Expr, wrapped: n.Expr, plain: n.Expr) -> n.Expr:
    """`wrapped` if `index` is negative, which is unlikely unless it was `written` with a minus."""
    if isinstance(index, n.Const):
        return wrapped if index.value < 0 else plain
    ahead = b.test("ge", index, 0)
    return n.Select(ahead if _is_negated(written) else b.test("expected", ahead), plain, wrapped)


class _Statement:
    """Collects what must run before one statement."""

    def __init__(self, span: Span, known: dict[n.Expr, n.Expr] | None = None) -> None:
        self.span = span
        self.before: list[n.Stmt] = []
        self.known = known or {}  # nothing is stored within a statement, so equal expressions have equal values

    def expose(self, stmt: n.Stmt) -> n.Block:
        stmt = map_blocks(stmt, _block)
        stmt = self.view(stmt) if isinstance(stmt, n.Subscript) else map_operands(stmt, self.part)
        match stmt:
            case n.While(condition, body) if self.before:
                leave = n.If(b.negate(condition), (n.Break(span=stmt.span),), span=stmt.span)
                return (n.While(b.TRUE, (*self.before, leave, *body), span=stmt.span),)
            case n.For(step=step) if not isinstance(step, n.Const) or step.value == 0:
                step = self.named(step)
                self.check(b.test("ne", step, 0), ValueError, NOWHERE, "range() arg 3 must not be zero")
                stmt = replace(stmt, step=step)
            case n.Call(function):
                stmt = replace(stmt, function=expose_checks(function))
        return (*self.before, stmt)

    def part(self, node: object) -> object:
        return self.value(node) if isinstance(node, n.Expr) else map_parts(node, self.part)

    def value(self, expr: n.Expr) -> n.Expr:
        if isinstance(expr, n.Var | n.Const | n.Extent):
            return expr
        if expr not in self.known:
            self.known[expr] = self.unchecked(expr)
        return self.known[expr]

    def unchecked(self, expr: n.Expr) -> n.Expr:
        match expr:
            case n.Load(array, indices, rules, span) if rules:
                checked = [self.index(array, axis, indices[axis], rule, span) for axis, rule in enumerate(rules)]
                return n.Load(array, tuple(checked), span=span)
            case n.Select():
                return self.choice(expr)
            case n.Cast(value, target, checked=True):
                return self.conversion(self.value(value), target, expr.span)
            case n.Op(checked=True):
                return self.operation(replace(expr, args=tuple(map(self.value, expr.args)), checked=False))
        return map_parts(expr, self.part)

    def named(self, expr: n.Expr) -> n.Expr:
        if isinstance(expr, n.Var | n.Const | n.Extent):
            return expr
        for stmt in self.before:
            if isinstance(stmt, n.Assign) and stmt.value == expr:
                return stmt.var
        var = b.temporary("value", expr.type)
        self.before.append(n.Assign(var, expr, span=self.span))
        return var

    def check(
        self, condition: n.Expr, error: type[Exception], span: Span, *message: str | n.Expr, if_negative: str = ""
    ) -> None:
        text = tuple(part if isinstance(part, str) else n.Formatted(part) for part in message)
        stmt = n.Check(condition, n.Fault(error, text, if_negative), span=self.span if span is NOWHERE else span)
        if stmt not in self.before:
            self.before.append(stmt)

    def choice(self, select: n.Select) -> n.Expr:
        condition = self.value(select.condition)
        sides = [_Statement(self.span, dict(self.known)) for _ in range(2)]
        values = sides[0].value(select.if_true), sides[1].value(select.if_false)
        if not any(side.before for side in sides) and not find(values, n.Load):
            return n.Select(condition, *values)
        var = b.temporary("chosen", select.type)
        then, otherwise = ((*s.before, n.Assign(var, v, span=self.span)) for s, v in zip(sides, values, strict=True))
        self.before.append(n.If(condition, then, otherwise, span=self.span))
        return var

    def index(self, array: n.Array, axis: int, written: n.Expr, rule: n.Negative, span: Span) -> n.Expr:
        given, extent = self.value(written), n.Extent(array, axis)
        if INT.holds(given.type):
            given = index = self.named(b.cast(given, INT))
            if rule is n.Negative.WRAPS:
                index = self.named(_from_end(given, written, b.add(given, extent), given))
        else:
            given = self.named(given)
            index = self.named(b.cast(given, INT))
        self.check(
            b.test("in_range", index, extent),
            IndexError,
            span,
            f"{span.text or array.name}: index ",
            given,
            f" is out of bounds for axis {axis} with size ",
            extent,
            if_negative=_WRAP_HINT if rule is n.Negative.RAISES else "",
        )
        return index

    def view(self, stmt: n.Subscript) -> n.View:
        origin: list[n.Expr] = []
        axes: list[n.Axis] = []
        for item in stmt.items:
            if item is None:
                axes.append(n.Axis(None, b.ONE, b.ONE))
            elif isinstance(item, n.Index):
                origin.append(self.index(stmt.base, len(origin), item.value, item.rule, stmt.span))
            else:
                start, extent, step = self.slice(item, n.Extent(stmt.base, len(origin)), stmt.span)
                axes.append(n.Axis(len(origin), extent, step))
                origin.append(start)
        return n.View(stmt.array, stmt.base, tuple(origin), tuple(axes), span=stmt.span)

    def slice(self, item: n.Slice, size: n.Expr, span: Span) -> tuple[n.Expr, n.Expr, n.Expr]:
        """Start, length and step. A start past the end is left there, since the view is then empty."""
        start, stop, step = (part and self.named(self.value(part)) for part in (item.start, item.stop, item.step))
        step = step or b.ONE
        if not isinstance(step, n.Const) or step.value == 0:
            self.check(b.test("ne", step, 0), ValueError, span, "slice step cannot be zero")
        if start and item.rule is n.Negative.RAISES:
            message = f"{span.text}: slice start ", start, " is negative"
            self.check(b.test("ge", start, 0), IndexError, span, *message, if_negative=_WRAP_HINT)

        def bound(given: n.Expr, written: n.Expr | None, least: int, plain: n.Expr) -> n.Expr:
            return _from_end(given, written or given, b.op("max", b.add(given, size), least), plain)

        def first(default: n.Expr, least: int, plain: n.Expr) -> n.Expr:
            if not start:
                return default
            return self.named(plain if item.rule is n.Negative.RAISES else bound(start, item.start, least, plain))

        def forward() -> tuple[n.Expr, n.Expr]:
            begin = first(b.ZERO, 0, start or b.ZERO)
            gap = b.sub(bound(stop, item.stop, 0, b.op("min", stop, size)) if stop else size, begin)
            if (
                isinstance(begin, n.Const)
                and isinstance(stop, n.Const)
                and begin.value - 2**62 < stop.value < 0 <= begin.value
            ):
                gap = b.sub(size, int(begin.value - stop.value))  # so `a[1:-1]` is plainly as long as `a[2:]`
            if step == b.ONE:
                return begin, gap if gap == size else b.op("max", gap, 0)
            return begin, b.op("max", b.add(b.op("floordiv", b.sub(gap, 1), step), 1), 0)

        def backward() -> tuple[n.Expr, n.Expr]:
            last = b.sub(size, 1)
            begin = first(last, -1, b.op("min", start or last, last))
            end = bound(stop, item.stop, -1, b.op("min", stop, last)) if stop else b.lift(-1)
            if step == b.lift(-1):
                return begin, b.op("max", b.sub(begin, end), 0) if start or stop else size
            return begin, b.op("max", b.add(b.op("floordiv", b.add(b.sub(end, begin), 1), step), 1), 0)

        if isinstance(step, n.Const):
            return *(forward() if step.value > 0 else backward()), step
        ascends = b.test("expected", b.test("gt", step, 0))
        begin, length = (n.Select(ascends, up, down) for up, down in zip(forward(), backward(), strict=True))
        return begin, length, step

    def conversion(self, value: n.Expr, target: ScalarType, span: Span) -> n.Expr:
        if not target.is_integer or (not value.type.is_float and target.holds(value.type)):
            return n.Cast(value, target)
        value = self.named(value)
        low, high = target.limits
        if value.type.is_float:
            wide = b.cast(value, FLOAT)
            self.check(b.test("eq", value, value), ValueError, span, "cannot convert float NaN to integer")
            # Below -2**63 the next float is far off, so the bound itself is the least that fits.
            above = b.test("gt" if float(low - 1) < low else "ge", wide, b.constant(low - 1, FLOAT))
            fits = b.all_of(above, b.test("lt", wide, b.constant(high + 1, FLOAT)))
        else:
            least, greatest = value.type.limits
            fits = b.all_of(
                b.test("ge", value, b.constant(low, value.type)) if least < low else b.TRUE,
                b.test("le", value, b.constant(high, value.type)) if high < greatest else b.TRUE,
            )
        self.check(
            fits, OverflowError, span, f"{span.text}: " * bool(span.text), value, f" does not fit in {target.name}"
        )
        return n.Cast(value, target)

    def operation(self, op: n.Op) -> n.Expr:
        faults, operand = INTRINSICS[op.name].faults, op.args[0].type
        match faults:
            case Faults.DOMAIN | Faults.RANGE if operand.is_float:
                return self.math_function(op, faults)
            case Faults.POWER if op.type == FLOAT:
                return self.math_function(op, faults)
            case Faults.DIVISION | Faults.DOMAIN if operand.is_integer or op.type.weak:
                return self.require(op, "ne", ZeroDivisionError, "division by zero")
            case Faults.POWER if operand.is_signed:
                return self.require(op, "ge", ValueError, "integer to a negative power")
            case Faults.SHIFT if op.type.weak:
                return self.require(op, "ge", ValueError, "negative shift count")
        return op

    def require(self, op: n.Op, test: str, error: type[Exception], message: str) -> n.Expr:
        """Compares the second operand with zero."""
        left, right = op.args[0], self.named(op.args[1])
        condition = b.test(test, right, b.constant(0, right.type))
        if not isinstance(right, n.Const) or not INTRINSICS[test].reference(right.value, 0):
            self.check(condition, error, op.span, f"{op.span.text}: " * bool(op.span.text) + message)
        return replace(op, args=(left, right))

    def math_function(self, op: n.Op, faults: Faults) -> n.Expr:
        """CPython's rule: an error is a NaN that came from numbers, or an infinity that came from finite ones."""
        op = replace(op, args=tuple(map(self.named, op.args)))
        if op.name in _OUTSIDE_DOMAIN:  # the argument tells sooner than the result
            self.check(b.negate(_OUTSIDE_DOMAIN[op.name](*op.args)), ValueError, op.span, "math domain error")
            return op
        result, zero = self.named(op), b.constant(0, op.type)
        if op.name in ("pow", "math_pow"):
            base, exponent = op.args
            finite_negative = b.all_of(
                b.test("lt", exponent, zero), b.test("gt", exponent, b.constant(-math.inf, op.type))
            )
            pole = b.all_of(b.test("eq", base, zero), finite_negative)
            if faults is Faults.POWER:
                self.check(b.negate(pole), ZeroDivisionError, op.span, "0.0 cannot be raised to a negative power")
            else:
                self.check(b.negate(pole), ValueError, op.span, "math domain error")
        if faults is Faults.DOMAIN or op.name == "math_pow":
            made_nan = b.all_of(b.test("isnan", result), *(b.test("eq", arg, arg) for arg in op.args))
            self.check(b.negate(made_nan), ValueError, op.span, "math domain error")
        made_infinity = b.all_of(b.test("isinf", result), *(b.test("isfinite", arg) for arg in op.args))
        if faults is Faults.DOMAIN:
            self.check(b.negate(made_infinity), ValueError, op.span, "math domain error")
        else:
            self.check(b.negate(made_infinity), OverflowError, op.span, "math range error")
        return result
