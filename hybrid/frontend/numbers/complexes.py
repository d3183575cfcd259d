"""Turns complex numbers into pairs of floats, and their arrays into arrays with a last axis of 2.

The front end writes them in variables, elements, selects and casts, takes them apart with the operations "real" and
"imag", and makes them with "complex". Only the kernel's own arguments and results stay complex, behind a view.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError, Span
from hybrid.ir.traverse import find, map_blocks, map_bound, map_operands, map_parts, walk
from hybrid.ir.types import ArrayType, Type

TWO = b.lift(2)
_PARTS = "real", "imag"


def without_complex(function: n.Function) -> n.Function:
    return _Lowering().function(function, is_entry=True) if _has_any(function) else function


def _has_any(function: n.Function) -> bool:
    typed = (node.type for node in walk(function) if isinstance(node, n.Var | n.Array | n.Const | n.Cast | n.Op))
    return any(map(_is_complex, typed)) or any(_has_any(call.function) for call in find(function.body, n.Call))


def _is_complex(type: Type) -> bool:
    """A shelf keeps its arrays as they are, since it may come in or go out."""
    return (type.element if isinstance(type, ArrayType) else type).is_complex


def _pairs_type(type: ArrayType) -> ArrayType:
    return ArrayType(type.element.real, type.rank + 1)


class _Lowering:
    def __init__(self) -> None:
        self._vars: dict[n.Var, tuple[n.Var, ...]] = {}
        self._arrays: dict[n.Array, n.Array] = {}

    def array(self, array: n.Array) -> n.Array:
        if not _is_complex(array.type):
            return array
        return self._arrays.setdefault(array, replace(array, type=_pairs_type(array.type)))

    def variables(self, variable: n.Var | n.Array) -> tuple[Any, ...]:
        if isinstance(variable, n.Array):
            return (self.array(variable),)
        if not variable.type.is_complex:
            return (variable,)
        parts = tuple(replace(variable, name=f"{variable.name}_{part}", type=variable.type.real) for part in _PARTS)
        return self._vars.setdefault(variable, parts)

    def values(self, values: tuple[n.Expr | n.Array, ...]) -> tuple[Any, ...]:
        def parts(value: n.Expr | n.Array) -> tuple[Any, ...]:
            if isinstance(value, n.Array) or not value.type.is_complex:
                return (self.node(value),)
            return self.part(value, 0), self.part(value, 1)

        return tuple(part for value in values for part in parts(value))

    def node(self, node: Any) -> Any:
        """For anything but a complex expression."""
        match node:
            case n.Array():
                return self.array(node)
            case n.Op("real" | "imag" as name, (value,)):
                return self.part(value, _PARTS.index(name))
            case n.Cast(value, type) if value.type.is_complex and type.is_bool:
                return b.combined("or", [n.Cast(self.part(value, k), type) for k in (0, 1)])
            case n.Dense(array, (_, *_) as shape) if _is_complex(array.type):
                return replace(node, array=self.array(array), shape=(*self.node(shape), TWO))
            case n.Var() | n.Const() | n.Op() | n.Cast() | n.Select() | n.Load() if node.type.is_complex:
                raise _Unsupported
        return map_parts(node, self.node)

    def part(self, expr: n.Expr, k: int) -> n.Expr:
        real = expr.type.real
        match expr:
            case n.Var():
                return self.variables(expr)[k]  # type: ignore[no-any-return]
            case n.Const(value):
                return n.Const((value.real, value.imag)[k], real)
            case n.Op("complex", parts):
                return self.node(parts[k])  # type: ignore[no-any-return]
            case n.Cast(value) if value.type.is_complex:
                return b.cast(self.part(value, k), real)
            case n.Cast(value):
                return b.constant(0, real) if k else b.cast(self.node(value), real)
            case n.Select(condition, if_true, if_false):
                return n.Select(self.node(condition), self.part(if_true, k), self.part(if_false, k))
            case n.Load(array, indices, rules):
                rules = rules and (*rules, n.Negative.RAISES)
                return n.Load(self.array(array), (*self.node(indices), b.lift(k)), rules, expr.span)
        raise _Unsupported

    def function(self, function: n.Function, is_entry: bool = False) -> n.Function:
        body = self.block(function.body, is_entry)
        if not is_entry:
            results = tuple(part.type for type in function.results for part in self.variables(_of_type(type)))
            return replace(function, params=self.values(function.params), body=body, results=results)
        given = [param for param in function.params if isinstance(param, n.Array) and _is_complex(param.type)]
        params = tuple(replace(param) if param in given else param for param in function.params)
        entry = [
            stmt
            for old, new in zip(function.params, params, strict=True)
            if isinstance(old, n.Array) and isinstance(new, n.Array) and old is not new
            for stmt in _as_pairs(self.array(old), new, function.span)
        ]
        return replace(function, params=params, body=(*entry, *body))

    def block(self, block: n.Block, is_entry: bool) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            try:
                lowered = self.statement(map_blocks(stmt, lambda inner: self.block(inner, is_entry)), is_entry)
            except _Unsupported:
                advice = "Apply it to the `.real` and `.imag` parts, or to `abs()`."
                raise CompileError("this does not apply to complex numbers", stmt.span, advice) from None
            result += (replace(each, span=stmt.span) for each in lowered)
        return tuple(result)

    def statement(self, stmt: n.Stmt, is_entry: bool) -> n.Block:
        before: list[n.Stmt] = []

        def named(expr: n.Expr) -> n.Expr:
            if isinstance(expr, n.Const):
                return expr
            before.append(n.Assign(var := b.temporary("part", expr.type), expr))
            return var

        def whole(node: Any) -> Any:
            """As the complex array that it was."""
            if not isinstance(node, n.Array):
                return self.node(node) if isinstance(node, n.Expr) else map_parts(node, whole)
            if not _is_complex(node.type):
                return node
            before.extend(_as_complex(array := replace(node, temporary=True), self.array(node)))
            return array

        new: n.Block
        match stmt:
            case n.Assign(var, value) if var.type.is_complex:
                new = tuple(map(n.Assign, self.variables(var), [*map(named, self.values((value,)))]))
            case n.Store(target, value) if target.type.is_complex:
                parts = [*map(named, self.values((value,)))]
                indices = tuple(named(self.node(i)) if find(i, n.Load) else i for i in target.indices)
                new = tuple(map(n.Store, self.values((replace(target, indices=indices),)), parts))
            case n.Allocate(array, shape) if _is_complex(array.type):
                new = (replace(stmt, array=self.array(array), shape=(*self.node(shape), TWO)),)
            case n.Subscript(array, base, items) if _is_complex(array.type):
                new = (n.Subscript(self.array(array), self.array(base), (*self.node(items), n.Slice())),)
            case n.View(array, remap="dtype") | n.Take(array):
                made = replace(array, temporary=True) if _is_complex(array.type) else array
                rest = _as_pairs(self.array(array), made, stmt.span) if made is not array else ()
                new = (replace(map_operands(stmt, whole), array=made), *rest)
            case n.View(array, base) if _is_complex(array.type):
                last = n.Axis(None if stmt.remap else base.type.rank, n.Extent(self.array(base), base.type.rank), b.ONE)
                view = map_operands(stmt, self.node)
                new = (replace(view, array=self.array(array), origin=(*view.origin, b.ZERO), axes=(*view.axes, last)),)
            case n.Put() | n.Print():
                new = (map_operands(stmt, whole),)
            case n.Return(values):
                new = (n.Return(whole(values) if is_entry else self.values(values)),)
            case n.Call(function, args, results):
                new = (n.Call(self.function(function), self.values(args), self.values(results)),)
            case _:
                new = (map_bound(map_operands(stmt, self.node), self.node),)
        return *before, *new


class _Unsupported(Exception):
    pass


def _of_type(type: Type) -> n.Var | n.Array:
    return n.Array("", type) if isinstance(type, ArrayType) else n.Var("", type)


def _as_pairs(pairs: n.Array, array: n.Array, span: Span) -> n.Block:
    """`pairs = array[..., None].view(real)`."""
    column = n.Array("column", ArrayType(array.type.element, pairs.type.rank), temporary=True)
    return (
        n.Subscript(column, array, (*[n.Slice()] * array.type.rank, None), span=span),
        b.remapped(pairs, column, (*b.shape(array), TWO), "dtype", span),
    )


def _as_complex(array: n.Array, pairs: n.Array) -> n.Block:
    """`array = pairs.view(complex)[..., 0]`."""
    column = n.Array("column", ArrayType(array.type.element, pairs.type.rank), temporary=True)
    items: tuple[n.Slice | n.Index, ...] = *[n.Slice()] * array.type.rank, n.Index(b.ZERO, n.Negative.RAISES)
    return b.remapped(column, pairs, (*b.shape(pairs)[:-1], b.ONE), "dtype"), n.Subscript(array, column, items)
