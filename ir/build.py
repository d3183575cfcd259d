"""Shorthand for writing IR. A Python int stands for an INT constant."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.types import BOOL, INT, ArrayType, ScalarType, Type

Operand = n.Expr | int

TRUE = n.Const(True, BOOL)
FALSE = n.Const(False, BOOL)
ZERO = n.Const(0, INT)
ONE = n.Const(1, INT)


def lift(value: Operand) -> n.Expr:
    return n.Const(value, INT) if isinstance(value, int) else value


def constant(value: float, type: ScalarType) -> n.Const:
    if type.is_complex:
        return n.Const(complex(value), type)  # type: ignore[arg-type]
    return n.Const(bool(value) if type.is_bool else float(value) if type.is_float else int(value), type)


def op(name: str, *args: Operand) -> n.Expr:
    """An operation whose result has its operands' type."""
    operands = tuple(map(lift, args))
    return n.Op(name, operands, operands[0].type)


def test(name: str, *args: Operand) -> n.Expr:
    """An operation that gives a bool."""
    return n.Op(name, tuple(map(lift, args)), BOOL)


def add(a: Operand, b: Operand) -> n.Expr:
    return lift(a) if lift(b) == ZERO else lift(b) if lift(a) == ZERO else op("add", a, b)


def sub(a: Operand, b: Operand) -> n.Expr:
    return lift(a) if lift(b) == ZERO else op("sub", a, b)


def mul(a: Operand, b: Operand) -> n.Expr:
    return lift(a) if lift(b) == ONE else lift(b) if lift(a) == ONE else op("mul", a, b)


def ceil_div(a: Operand, b: Operand) -> n.Expr:
    """For a positive `b` and an `a` far from overflow."""
    return lift(a) if lift(b) == ONE else op("floordiv", add(a, sub(b, 1)), b)


def select(condition: n.Expr, if_true: Operand, if_false: Operand) -> n.Expr:
    return n.Select(condition, lift(if_true), lift(if_false))


def cast(value: n.Expr, type: ScalarType) -> n.Expr:
    return value if value.type == type else n.Cast(value, type)


def negate(condition: n.Expr) -> n.Expr:
    return test("not", condition)


def combined(name: str, operands: Sequence[n.Expr]) -> n.Expr:
    """As a balanced tree, since passes recurse into it."""
    half = len(operands) // 2
    return op(name, combined(name, operands[:half]), combined(name, operands[half:])) if half else operands[0]


def all_of(*conditions: n.Expr) -> n.Expr:
    """Evaluates every condition."""
    return combined("and", [cast(c, BOOL) for c in conditions if c != TRUE] or [TRUE])


def any_of(*conditions: n.Expr) -> n.Expr:
    return combined("or", [cast(c, BOOL) for c in conditions if c != FALSE] or [FALSE])


def temporary(name: str, type: ScalarType = INT) -> n.Var:
    return n.Var(name, type, temporary=True)


def scratch(name: str, element: ScalarType, rank: int = 1) -> n.Array:
    return n.Array(name, ArrayType(ScalarType(element.name), rank), temporary=True)


def granted(array: n.Array) -> n.Expr:
    """Whether an allocation with a limit got its memory."""
    return test("gt", n.Extent(array, array.type.rank - 1), 0)


def shape(array: n.Array) -> tuple[n.Expr, ...]:
    return tuple(n.Extent(array, axis) for axis in range(array.type.rank))


def load(array: n.Array, *indices: Operand) -> n.Load:
    return n.Load(array, tuple(map(lift, indices)))


def store(target: n.Load, value: Operand) -> n.Store:
    return n.Store(target, cast(lift(value), target.type))


def loop(var: n.Var, start: Operand, stop: Operand, *body: n.Stmt, step: Operand = 1, span: Span = NOWHERE) -> n.For:
    return n.For(var, lift(start), lift(stop), lift(step), body, span=span)


def product(factors: Iterable[n.Expr]) -> n.Expr:
    return reduce(mul, factors, lift(1))


def over(extents: Sequence[n.Expr], body: Callable[[list[n.Var]], n.Stmt], span: Span = NOWHERE) -> n.Stmt:
    """A nest over every position of an array of that shape."""
    counters = [temporary("element") for _ in extents]
    stmt = body(counters)
    for counter, extent in reversed(list(zip(counters, extents, strict=True))):
        stmt = loop(counter, 0, extent, stmt, span=span)
    return stmt


def copy(target: n.Array, source: n.Array, extents: Sequence[n.Expr], span: Span = NOWHERE) -> n.Stmt:
    if item := source.type.item:
        index, each = temporary("element"), n.Array("item", item, temporary=True)
        moves = n.Take(each, source, index, span=span), n.Put(target, index, each, span=span)
        return loop(index, 0, extents[0], *moves, span=span)
    return over(extents, lambda at: replace(store(load(target, *at), load(source, *at)), span=span), span)


def remapped(array: n.Array, base: n.Array, extents: Sequence[n.Expr], remap: Any, span: Span = NOWHERE) -> n.View:
    axes = tuple(n.Axis(None, extent, ONE) for extent in extents)
    return n.View(array, base, (ZERO,) * base.type.rank, axes, remap=remap, span=span)


def alias(array: n.Array, base: n.Array, span: Span = NOWHERE) -> n.View:
    """`array = base`."""
    axes = tuple(n.Axis(axis, extent, ONE) for axis, extent in enumerate(shape(base)))
    return n.View(array, base, (ZERO,) * base.type.rank, axes, span=span)


def new_variable(name: str, type: Type, temporary: bool = True) -> n.Var | n.Array:
    return n.Array(name, type, temporary) if isinstance(type, ArrayType) else n.Var(name, type, temporary)
