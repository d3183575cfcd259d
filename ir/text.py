"""Turns the IR's messages into strings and exceptions, given the values that they show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hybrid.ir import nodes as n

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda value: value, "s": str, "r": repr, "a": ascii}


def shown(text: n.Text) -> list[n.Expr | n.Array]:
    return [part.value for part in text if isinstance(part, n.Formatted)]


def render(text: n.Text, values: Sequence[Any]) -> str:
    """`values` are those of `shown(text)`."""
    remaining = iter(values)
    return "".join(
        part if isinstance(part, str) else format(_CONVERSIONS[part.conversion](next(remaining)), part.spec)
        for part in text
    )


def exception(fault: n.Fault, values: Sequence[Any]) -> BaseException:
    if not fault.message:
        return fault.error()
    return fault.error(render(fault.message, values) + (fault.if_negative if values and values[0] < 0 else ""))
