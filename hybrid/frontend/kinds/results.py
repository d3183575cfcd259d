"""A kernel's result as the values that its IR function returns, and the layout by which Python assembles those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from itertools import count
from types import FunctionType
from typing import Any

from hybrid.base import probes
from hybrid.base.translation import Boxed, Chosen, Fixed, Layout, Packed, Returned, Rows
from hybrid.frontend.kinds import columns
from hybrid.frontend.kinds.lists import List
from hybrid.frontend.numbers import scalars
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    ABSENT,
    Either,
    Group,
    Kind,
    Known,
    Scalar,
    Stored,
    Value,
    describe,
    enum_of,
    from_expr,
    is_kind,
    is_list_input,
    is_number,
    is_sequence,
    is_text,
    origins_of,
    type_of,
    weakened,
)
from hybrid.ir.types import COMPLEX, FLOAT, INT, ScalarType


class _Opened(Kind):
    """The length of a list, and its columns. Its shelves stay behind, so that they can be optimised away."""


class _Complex(Kind):
    """The class, and the two parts."""


class _First(Kind):
    """The result, and then the inputs that write themselves back."""

    @staticmethod
    def boxed(result: Any, *_: Any) -> Any:
        return result


def outgoing(cx: Context, result: Value) -> Value:
    """Emits what makes the result, and the inputs that have changed, ready to go out."""
    returned = cx.inputs.returned.values()
    return _opened(cx, Group(_First, (result, *returned)) if returned else result)


def _opened(cx: Context, value: Value, may_be_absent: bool = False) -> Value:
    if is_kind(value, List):
        cx.try_to_fix(cx.length_origins(value.sites) if cx.itemized else None)
        if may_be_absent:
            return value
        taken = [Stored(column, (None,)) for column in columns.columns(cx, value)]
        return Group(_Opened, (Scalar(cx.let(columns.count(value))), *taken), value.sites)
    if isinstance(value, Group):
        items = (_opened(cx, item, may_be_absent or value.cls is Either) for item in value.items)
        return replace(value, items=tuple(items))
    if is_number(value) and cx.numba and not enum_of(value) and type_of(value) != scalars.UINT64:
        converted = scalars.convert(cx, value, _python_type(type_of(value)))
        value = from_expr(converted) if isinstance(value, Known) else Scalar(converted)  # every return must be alike
    if isinstance(value, Scalar) and value.expr.type.is_complex:
        whole = cx.let(value.expr)
        halves = (Scalar(scalars.op(cx, part, whole)) for part in ("real", "imag"))
        return Group(_Complex, (Known(whole.type.python_class), *halves))
    return value


def _python_type(type: ScalarType) -> ScalarType:
    return COMPLEX if type.is_complex else FLOAT if type.is_float else INT if type.is_integer else weakened(type)


def layout_of(cx: Context, value: Value) -> Layout:
    """Of a value that is `outgoing`."""
    return _layout(cx, value, count(), in_column=False)


def _layout(cx: Context, value: Value, positions: Iterator[int], in_column: bool) -> Layout:
    def each(items: tuple[Value, ...]) -> tuple[Layout, ...]:
        return tuple(_layout(cx, item, positions, in_column) for item in items)

    if is_sequence(value):
        _require_rebuildable(cx, value)
        return Packed(value.cls, each(value.items))
    if is_list_input(value) or is_text(value):
        cx.try_to_fix(origins_of(value))
    match value:
        case Group(cls, _, family) if cls in (List, _Opened):
            length, item = Returned(next(positions)), columns.item_of(cx, family)
            return Rows(length, Fixed(None) if item == ABSENT else _layout(cx, item, positions, True), cls is List)
        case Group(cls, (tag, *cases)) if cls is Either:
            return Chosen(each((tag,))[0], each(tuple(cases)))
        case Group(cls, (Known(type), *halves)) if cls is _Complex:
            number = Boxed(complex, each(tuple(halves)))
            return number if type is complex else Boxed(type, (number,))
        case Group(cls, items) if hasattr(cls, "boxed"):
            return Boxed(cls.boxed, each(items))
        case Scalar(expr):
            wanted = _python_type(expr.type) if cx.numba else expr.type
            is_converted = wanted.weak and (in_column or not expr.type.weak)
            enum = None if enum_of(value) is IntEnum else enum_of(value)
            return Returned(next(positions), enum or (wanted.python_class if is_converted else None))
        case Stored(is_list=False):
            return Returned(next(positions))
        case Known(known) if not isinstance(known, FunctionType):
            return Fixed(known)
    raise cx.error(f"a kernel cannot return {describe(value)}", "Return numbers, arrays, and tuples or lists of them.")


def _require_rebuildable(cx: Context, value: Group) -> None:
    """A result is made anew from its items, so it must consist of nothing else."""
    inputs, cls = cx.inputs, value.cls
    extras = False
    for position, seen in enumerate(inputs.objects[:] if cls.__dictoffset__ else ()):
        if type(seen) is cls:
            inputs.probe("__dict__", probes.Attribute(position, "__dict__"), probes.IsInstance(dict, 0))
            extras |= bool(vars(seen))
    if extras or (cls is not list and issubclass(cls, list)):
        raise cx.error(f"a kernel cannot return {describe(value)}, which is more than its items", "Return a tuple.")
