"""Formatted text, for `print`, `assert` and `raise`."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Sequence
from enum import ReprEnum
from typing import Any

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.overrides import call_override, users_class
from hybrid.frontend.operations.variables import settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    Either,
    Group,
    Known,
    Lazy,
    Scalar,
    Stored,
    Value,
    describe,
    enum_of,
    is_constant,
    is_kind,
    is_list_input,
    is_sequence,
    is_text,
    modest,
    origins_of,
    python_value,
    type_of,
)
from hybrid.ir import nodes as n
from hybrid.ir.types import FLOAT, INT

_CONVERSIONS = {"": lambda value: value, "s": str, "r": repr, "a": ascii}
_FORMATTERS = {
    "": ("__format__", "__str__", "__repr__"),
    "s": ("__str__", "__repr__"),
    "r": ("__repr__",),
    "a": ("__repr__",),
}
_PERCENT = re.compile(r"%(?P<flags>[-+ #0]*)(?P<width>\d*)(?P<precision>\.\d+)?(?P<code>.?)")


def concatenate(pieces: Iterable[Value]) -> Value:
    """A string if all the pieces are; otherwise a group of strings and formatted numbers."""
    parts: list[Value] = []
    for piece in pieces:
        for part in piece.items if isinstance(piece, Group) and piece.cls is str else (piece,):
            if isinstance(part, Known) and parts and isinstance(last := parts[-1], Known):
                parts[-1] = Known(last.value + part.value)
            else:
                parts.append(part)
    return Group(str, tuple(parts)) if not all(map(is_constant, parts)) else parts[0] if parts else Known("")


def formatted(cx: Context, value: Value, conversion: str = "", spec: str = "") -> Value:
    """`f"{value!conversion:spec}"`."""

    def format_constant(constant: object) -> str:
        try:
            return format(_CONVERSIONS[conversion](constant), spec)
        except (ValueError, TypeError, KeyError) as error:
            raise cx.error(f"{describe(value)} cannot be formatted like this: {error}") from None

    if is_kind(value, Either):
        return each_case(cx, lambda case: formatted(cx, case, conversion, spec), value)
    for name in _FORMATTERS[conversion]:
        if (own := call_override(cx, value, name, *[Known(spec)] * (name == "__format__"))) is not None:
            return own if name == "__format__" else formatted(cx, own, "", spec)
        if isinstance(value, Known) or enum_of(value):  # neither falls back on the next
            break
    if isinstance(value, Known):
        return Known(format_constant(value.value))
    if (cls := enum_of(value)) and (conversion in ("r", "a") or not issubclass(cls, ReprEnum)):
        cx.try_to_fix(modest(origins_of(value)))
        raise cx.error(f"only a constant `{cls.__name__}` can be shown by its name", "Convert it with int().")
    if isinstance(value, Stored | Lazy) and not value.shape and conversion in ("", "s"):
        value = scalars.as_number(cx, value)
    if isinstance(value, Scalar) and value.expr.type.is_complex and not spec and conversion != "r":
        value = arrays.as_array(cx, value)  # whose text is the same
    if isinstance(value, Stored | Lazy) and not is_list_input(value) and not spec:
        return Group(str, (Group(n.Formatted, (arrays.copy(cx, value), Known(""), Known(conversion or "s"))),))
    if isinstance(value, Scalar) and not value.expr.type.is_complex:
        format_constant(type_of(value).python_class(1))
        return Group(str, (Group(n.Formatted, (settle(cx, value), Known(spec), Known(conversion))),))
    if is_text(value) and not spec and conversion in ("", "s"):
        return value
    if is_sequence(value) and not spec:
        return _formatted_sequence(cx, value)
    cx.try_to_fix(origins_of(value) if is_list_input(value) or is_text(value) else None)
    cx.try_to_fix(cx.length_origins(value.sites) if is_kind(value) else None)
    raise cx.error(f"{describe(value)} cannot be formatted", "Format numbers, such as an array's elements or shape.")


def _formatted_sequence(cx: Context, value: Group) -> Value:
    fields = getattr(value.cls, "_fields", None)
    opening, closing = "[]" if issubclass(value.cls, list) else (f"{value.cls.__name__}(" if fields else "(", ")")
    pieces: list[Value] = [Known(opening)]
    for i, item in enumerate(value.items):
        pieces += [Known((", " if i else "") + (f"{fields[i]}=" if fields else "")), formatted(cx, item, "r")]
    return concatenate([*pieces, Known(",)" if opening == "(" and len(value.items) == 1 else closing)])


def constant_text(cx: Context, value: Value, role: str) -> str:
    if not (isinstance(value, Known) and isinstance(value.value, str)):
        cx.try_to_fix(origins_of(value) if is_text(value) else None)
        raise cx.error(f"{role} must be a constant string, but this is {describe(value)}")
    return value.value


def percent_format(cx: Context, template: str, operand: Value) -> Value:
    if is_constant(operand) and not any(map(users_class, getattr(operand, "items", ()))):
        return scalars.fold(cx, template.__mod__, python_value(operand))
    values = list(operand.items) if is_sequence(operand) and operand.cls is not list else [operand]
    fields = [match for match in _PERCENT.finditer(template) if match["code"] != "%"]
    if len(fields) != len(values):
        raise cx.error(f"the format has {len(fields)} fields, but {len(values)} values are given")
    pieces: list[Value] = []
    done = 0
    for match, value in zip(fields, values, strict=True):
        pieces += [Known(template[done : match.start()].replace("%%", "%")), _percent_field(cx, match, value)]
        done = match.end()
    return concatenate([*pieces, Known(template[done:].replace("%%", "%"))])


def _percent_field(cx: Context, match: re.Match[str], value: Value) -> Value:
    if isinstance(value, Known):
        return scalars.fold(cx, match[0].__mod__, value.value)
    flags, width, precision, code = match["flags"], match["width"], match["precision"] or "", match["code"]
    if code in ("s", "r", "a"):
        return formatted(cx, value, code, ("<" if "-" in flags else ">") * bool(width) + width + precision)
    integer = code in tuple("diuxXo") and not precision
    if not integer and code not in tuple("eEfFgG"):
        raise cx.error(f"the format `{match[0]}` is not supported", "Use an f-string.")
    number = scalars.as_number(cx, value)
    if not (integer and type_of(number).is_integer):
        number = Scalar(scalars.convert(cx, number, INT if integer else FLOAT))
    sign = "+" if "+" in flags else " " * (" " in flags)
    options = "<" * ("-" in flags) + sign + "#" * ("#" in flags) + "0" * ("0" in flags and "-" not in flags)
    return formatted(cx, number, "", options + width + precision + ("d" if code in "iu" else code))


def brace_format(cx: Context, template: str, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    """`template.format(*args, **keywords)`."""
    values = {str(i): arg for i, arg in enumerate(args)} | keywords
    pieces: list[Value] = []
    automatic = 0
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise cx.error(str(error)) from None
    for literal, field, spec, conversion in parsed:
        pieces.append(Known(literal))
        if field == "":
            field, automatic = str(automatic), automatic + 1
        if field is not None:
            if field not in values:
                raise cx.error(f"no value is given for the field `{{{field}}}`", "An f-string can hold any expression.")
            pieces.append(formatted(cx, values[field], conversion or "", spec or ""))
    return concatenate(pieces)


def to_ir(cx: Context, value: Value, with_arrays: bool = False) -> n.Text:
    """`str(value)`. An exception outlives the kernel's arrays, so its message can have none."""
    text = formatted(cx, value, "" if is_text(value) else "s")
    parts: list[str | n.Formatted] = []
    for part in text.items if isinstance(text, Group) else (text,):
        if isinstance(part, Group):
            number, spec, conversion = part.items
            options: list[Any] = [python_value(spec), python_value(conversion)]
            if isinstance(number, Stored) and not with_arrays:
                raise cx.error("a message cannot show an array or a complex number", "Show its elements, or print it.")
            shown = number.array if isinstance(number, Stored) else scalars.natural(cx, scalars.as_number(cx, number))
            parts.append(n.Formatted(shown, *options))
        else:
            parts.append(python_value(part))
    return tuple(parts)
