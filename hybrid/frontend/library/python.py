"""Python's built-in functions that do not work on numbers, and its `operator` module."""

from __future__ import annotations

import ast
import numbers
import operator
from typing import Any

import numpy as np

from hybrid import keywords
from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import operators, text
from hybrid.frontend.operations.joins import truth
from hybrid.frontend.operations.overrides import override, refuse_overrides
from hybrid.frontend.operations.variables import settle
from hybrid.frontend.source.outsiders import package_of
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements
from hybrid.frontend.state.values import (
    FALSE,
    NONE,
    Group,
    Known,
    Lazy,
    Record,
    Stored,
    Value,
    describe,
    enum_of,
    is_constant,
    is_kind,
    is_list_input,
    is_number,
    leaves,
    origins_of,
    python_value,
    type_of,
)
from hybrid.ir import nodes as n

_NOTHING = Known("")


@implements(bool)
def _bool(cx: Context, x: Value = FALSE, /) -> Value:
    return truth(cx, x)


@implements(keywords.likely)
def _likely(cx: Context, condition: Value) -> Value:
    return condition


@implements(keywords.max_num_threads)
def _max_num_threads(cx: Context, allow_none: Value = NONE) -> Value:
    return Known(keywords.max_num_threads())


@implements(print)
def _print(cx: Context, *values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE) -> Value:
    separator = Known(" ") if sep == NONE else sep
    for position, value in enumerate(values):
        if is_kind(value) and (show := override(cx, value, "show")):
            before, after = values[:position], values[position + 1 :]
            _print(cx, *before, sep=sep, end=separator if before else _NOTHING)
            cx.call(show, [value])
            return _print(cx, *[_NOTHING] * bool(after), *after, sep=sep, end=end)
    pieces = [piece for value in values for piece in (separator, text.formatted(cx, value, "s"))]
    pieces = [text.formatted(cx, piece) for piece in (*pieces[1:], Known("\n") if end == NONE else end)]
    cx.effects += 1
    cx.emit(n.Print(text.to_ir(cx, text.concatenate(pieces), with_arrays=True)))
    return NONE


@implements(breakpoint)
def _breakpoint(cx: Context) -> Value:
    cx.emit(n.Breakpoint())
    return NONE


@implements(str)
def _str(cx: Context, object: Value = _NOTHING) -> Value:
    return text.formatted(cx, object, "s")


@implements(repr)
def _repr(cx: Context, object: Value, /) -> Value:
    return text.formatted(cx, object, "r")


@implements(format)
def _format(cx: Context, value: Value, spec: Value = _NOTHING, /) -> Value:
    return text.formatted(cx, value, "", text.constant_text(cx, spec, "a format"))


def _class_of(cx: Context, value: Value) -> type:
    settle(cx, value)
    if isinstance(value, Known):
        return type(value.value)
    if is_number(value):
        return enum_of(value) or type_of(value).python_class
    if is_list_input(value):
        cx.try_to_fix(None if cx.scope.home.is_library else origins_of(value))
        return list
    if is_kind(value):
        return value.cls.python_class  # type: ignore[attr-defined, no-any-return]
    if isinstance(value, Group | Record):
        return value.cls
    return np.ndarray if isinstance(value, Stored | Lazy) else type(_class_of)


@implements(type)
def _type(cx: Context, object: Value, /) -> Value:
    override(cx, object, "__class__")
    return Known(_class_of(cx, object))


@implements(isinstance)
def _isinstance(cx: Context, object: Value, classes: Value, /) -> Value:
    try:
        wanted: Any = python_value(classes) if is_constant(classes) else None
        for cls in leaves(classes) if wanted else ():
            kind = python_value(cls)
            if package_of(type(kind)) not in ("builtins", "abc", "enum", "typing"):
                refuse_overrides(cx, cls, "__instancecheck__")
            is_other = kind is not np.ndarray and isinstance(kind, type) and package_of(kind) != "builtins"
            if is_other and isinstance(object, Stored | Lazy) and not issubclass(kind, np.generic | numbers.Number):
                override(cx, object, "__class__")
        return Known(issubclass(_class_of(cx, object), wanted))
    except TypeError:
        raise cx.error(f"isinstance() needs a class or a tuple of them, but is given {describe(classes)}") from None


@implements(np.isscalar)
def _isscalar(cx: Context, element: Value) -> Value:
    return Known(issubclass(_class_of(cx, element), int | float | complex | str | np.generic))


@implements(getattr)
def _getattr(cx: Context, object: Value, name: Value, default: Value | None = None, /) -> Value:
    wanted = text.constant_text(cx, name, "the name of an attribute")
    if default is not None and isinstance(object, Record):
        return attributes.find_attribute(cx, object, wanted, optional=True) or default
    return attributes.attribute(cx, object, wanted)


@implements(hasattr)
def _hasattr(cx: Context, object: Value, name: Value, /) -> Value:
    wanted = text.constant_text(cx, name, "the name of an attribute")
    if isinstance(object, Record | Known):
        return Known(attributes.find_attribute(cx, object, wanted, optional=True) is not None)
    cls = _class_of(cx, object)
    if not override(cx, object, wanted) and not hasattr(cls, wanted):
        refuse_overrides(cx, object, "__getattr__")
    if issubclass(cls, tuple | list) and cls.__dictoffset__ and not hasattr(cls, wanted):
        raise cx.error(f"a kernel cannot tell whether {describe(object)} has an attribute that its class lacks")
    return Known(hasattr(cls, wanted))


def _register_binary(function: object, symbol: str) -> None:
    @implements(function)
    def handler(cx: Context, a: Value, b: Value, /) -> Value:
        return operators.binary(cx, symbol, a, b)


def _register_unary(function: object, op: ast.unaryop) -> None:
    @implements(function)
    def handler(cx: Context, a: Value, /) -> Value:
        return operators.negate(cx, a) if isinstance(op, ast.Not) else operators.unary(cx, op, a)


for _symbol in operators.SYMBOLS.values():
    if _symbol in scalars.SPELLED:
        _register_binary(scalars.python_operator(scalars.SPELLED[_symbol].name), _symbol)
_register_binary(operator.matmul, "@")
_register_unary(operator.neg, ast.USub())
_register_unary(operator.pos, ast.UAdd())
_register_unary(operator.invert, ast.Invert())
_register_unary(operator.not_, ast.Not())
