"""What the front end hands to the emulator and to the compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hybrid.base.probes import Probe
from hybrid.ir import record
from hybrid.ir.errors import CompileError, Span
from hybrid.ir.nodes import Function


@record
class Returned:
    """The value at this position of the IR function's `Return`."""

    position: int
    cls: type | None = None  # to convert it to, such as the enum whose member has that value


@record
class Fixed:
    """A result known when compiling, such as None."""

    value: Any


@record
class Packed:
    """A tuple, a named tuple or a list."""

    cls: type
    items: tuple[Layout, ...]


@record
class Boxed:
    """What a function makes of its parts."""

    make: Callable[..., Any]
    parts: tuple[Layout, ...]


@record
class Chosen:
    """The case whose number is the `tag`."""

    tag: Layout
    cases: tuple[Layout, ...]


@record
class Rows:
    """A list. Each position in `item` is that of a column, which may be longer than `count`."""

    count: Returned
    item: Layout
    is_shelved: bool = False  # the count and each column are the first items of what is at their positions


Layout = Returned | Fixed | Packed | Boxed | Chosen | Rows


def is_plain(layout: Layout) -> bool:
    """Whether it is only numbers, arrays and constants, in tuples and in lists of a fixed length."""
    return all(map(is_plain, layout.items)) if isinstance(layout, Packed) else isinstance(layout, Returned | Fixed)


@dataclass
class _Row:
    columns: Any
    number: int

    def __getitem__(self, position: int) -> Any:
        return self.columns[position][self.number]


def assemble(layout: Layout, values: Any) -> Any:
    """What the user's function returns, from what the IR function did."""
    match layout:
        case Returned(position, cls):
            return cls(values[position]) if cls else values[position]
        case Boxed(make, parts):
            return make(*(assemble(part, values) for part in parts))
        case Chosen(tag, cases):
            return assemble(cases[assemble(tag, values)], values)
        case Rows(count, item, is_shelved=True):
            return assemble(Rows(count, item), _Row(values, 0))
        case Rows(count, Returned(position, cls)):
            column = values[position][: assemble(count, values)]
            return column.tolist() if cls in (bool, int, float, complex) else list(map(cls, column) if cls else column)
        case Rows(count, item):
            return [assemble(item, _Row(values, number)) for number in range(assemble(count, values))]
        case Fixed(value):
            return value
        case Packed(cls, items):
            made = [assemble(item, values) for item in items]
            return made if cls is list else tuple.__new__(cls, made)  # its constructor has had its turn


@record
class Translation:
    """One version of a kernel, as typed IR."""

    function: Function
    probes: tuple[Probe, ...]
    layout: Layout
    warnings: tuple[tuple[str, Span], ...] = ()
    source: Function | None = None  # of a derivative: the form in which it is differentiated again
    notes: tuple[str, ...] = ()  # for `explain()`
    lent: tuple[str, ...] = ()  # the names of the inputs that Python has to take apart, such as lists of any length


def require_plain(translation: Translation, purpose: str) -> None:
    """For what can be done only if numbers and arrays alone go in and out."""
    function = translation.function
    if translation.lent or not is_plain(translation.layout):
        what = f"takes `{translation.lent[0]}`" if translation.lent else "returns more than numbers, arrays and tuples"
        advice = "Pass and return only numbers, arrays and tuples of them."
        raise CompileError(f"`{function.name}` cannot {purpose}, since it {what}", function.span, advice)
