"""A kernel's object code and all that its caller must know of it, and that as the bytes of a cache entry."""

from __future__ import annotations

import builtins
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.types import ArrayType, ScalarType

ENTRY = "hybrid_entry"
SCALAR_LOOPS = '"hybrid-scalar-loops"'  # a function attribute
LOOP_TAG = "hybrid.loop"  # in a loop's metadata, with its number


@dataclass(frozen=True)
class Site:
    """A place where native code hands values to its caller, to raise or to print."""

    span: Span
    action: n.Fault | n.Text


@dataclass(frozen=True)
class Image:
    code: bytes
    sites: tuple[Site, ...]  # site 1 is the first
    tallies: tuple[str, ...]
    warnings: tuple[tuple[str, Span], ...]


def encode(image: Image, classes: Sequence[type]) -> bytes:
    """`classes` are those that the kernel's own `raise` statements name. The compiler adds only built-in ones."""

    def action(what: n.Fault | n.Text) -> dict[str, Any]:
        if not isinstance(what, n.Fault):
            return {"text": _encode_text(what)}
        error = classes.index(what.error) if what.error in classes else what.error.__name__
        return {"text": _encode_text(what.message), "error": error, "if_negative": what.if_negative}

    notes = {
        "sites": [[_encode_span(site.span), action(site.action)] for site in image.sites],
        "tallies": image.tallies,
        "warnings": [[message, _encode_span(span)] for message, span in image.warnings],
    }
    return json.dumps(notes).encode() + b"\n" + image.code


def decode(entry: bytes, classes: Sequence[type]) -> Image:
    def action(text: list[Any], error: int | str | None = None, if_negative: str = "") -> n.Fault | n.Text:
        if error is None:
            return _decode_text(text)
        cls: Any = classes[error] if isinstance(error, int) else getattr(builtins, error)
        return n.Fault(cls, _decode_text(text), if_negative)

    line, _, code = entry.partition(b"\n")
    notes = json.loads(line)
    return Image(
        code,
        tuple(Site(_decode_span(span), action(**what)) for span, what in notes["sites"]),
        tuple(notes["tallies"]),
        tuple((message, _decode_span(span)) for message, span in notes["warnings"]),
    )


def _encode_span(span: Span) -> list[Any]:
    place = [span.file, span.function, span.line, span.column, span.end_line, span.end_column]
    return [*place, span.source_line, span.text, span.caller and _encode_span(span.caller)]


def _decode_span(fields: list[Any]) -> Span:
    parts: list[Any] = [*fields[:-1], fields[-1] and _decode_span(fields[-1])]
    return Span(*parts)


def _encode_text(text: n.Text) -> list[Any]:
    """Of a value, only its type matters: native code supplies the rest."""

    def field(part: n.Formatted) -> list[Any]:
        type = part.value.type
        element, rank = (type.element, type.rank) if isinstance(type, ArrayType) else (type, None)
        return [element.name, element.weak, rank, part.spec, part.conversion]

    return [part if isinstance(part, str) else field(part) for part in text]


def _decode_text(parts: list[Any]) -> n.Text:
    def field(name: str, weak: bool, rank: int | None, *options: Any) -> n.Formatted:
        type = ScalarType(name, weak)
        return n.Formatted(n.Var("value", type) if rank is None else n.Array("value", ArrayType(type, rank)), *options)

    return tuple(part if isinstance(part, str) else field(*part) for part in parts)
