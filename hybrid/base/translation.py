"""What the front end hands to the emulator and to the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hybrid.base.probes import Probe
from hybrid.ir.errors import Span
from hybrid.ir.nodes import Function


@dataclass(frozen=True)
class Returned:
    """The value at this position of the IR function's `Return`."""

    position: int
    enum: type | None = None  # the class whose member has that value


@dataclass(frozen=True)
class Fixed:
    """A result known when compiling, such as None."""

    value: Any


@dataclass(frozen=True)
class Packed:
    """A tuple, a named tuple or a list."""

    cls: type
    items: tuple[Layout, ...]


Layout = Returned | Fixed | Packed


def assemble(layout: Layout, values: Sequence[Any]) -> Any:
    """What the user's function returns, from what the IR function did."""
    match layout:
        case Returned(position, enum):
            return enum(values[position]) if enum else values[position]
        case Fixed(value):
            return value
        case Packed(cls, items):
            parts = [assemble(item, values) for item in items]
            return parts if cls is list else tuple.__new__(cls, parts)  # its constructor has had its turn


@dataclass(frozen=True)
class Translation:
    """One version of a kernel, as typed IR."""

    function: Function
    probes: tuple[Probe, ...]
    layout: Layout
    warnings: tuple[tuple[str, Span], ...] = ()
    source: Function | None = None  # of a derivative: the form in which it is differentiated again
    notes: tuple[str, ...] = ()  # for `explain()`
