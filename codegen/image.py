"""A kernel's object code and all that its caller must know of it, and that as the bytes of a cache entry."""

from __future__ import annotations

import builtins
import io
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.errors import Span
from hybrid.ir.types import ArrayType, ScalarType

ENTRY = "hybrid_entry"
SCALAR_LOOPS = '"hybrid-scalar-loops"'  # a function attribute
LOOP_TAG = "hybrid.loop"  # in a loop's metadata, with its number

# When a piece runs, given that its user does: always, in any race, in many calls, or only as a fallback.
Need = Literal["always", "race", "likely", "rare"]


@record
class Site:
    """A place where native code hands values to its caller, to raise or to print."""

    span: Span
    action: n.Fault | n.Text


@record
class Piece:
    """One module. See Note [Pieces] in llvm/pieces.py."""

    text: str
    need: Need = "always"
    uses: tuple[int, ...] = ()  # other pieces


def symbol_of(piece: int) -> str:
    return f"task.{piece}" if piece else ENTRY


@record
class Image:
    sources: dict[int, bytes]  # the compressed text of each piece that has no code yet
    codes: dict[int, bytes]
    needs: tuple[Need, ...]  # of each piece
    uses: tuple[tuple[int, ...], ...]
    sites: tuple[Site, ...]  # site 1 is the first
    tallies: tuple[str, ...]
    warnings: tuple[tuple[str, Span], ...]
    lines: tuple[int, ...]  # where the kernel's spans lay when those two were put into words


def encode(image: Image, classes: Sequence[type], spans: Sequence[Span]) -> bytes:
    """`classes` and `spans` are the kernel's own. The compiler adds only built-in classes, and callers to spans."""
    numbers = {replace(span, caller=None): number for number, span in enumerate(spans)}

    def frames(span: Span) -> list[int]:
        return [numbers[replace(frame, caller=None)] for frame in span.frames()]

    def action(what: n.Fault | n.Text) -> dict[str, Any]:
        if not isinstance(what, n.Fault):
            return {"text": _encode_text(what)}
        error = classes.index(what.error) if what.error in classes else what.error.__name__
        return {"text": _encode_text(what.message), "error": error, "if_negative": what.if_negative}

    notes = {
        "sites": [[frames(site.span), action(site.action)] for site in image.sites],
        "tallies": image.tallies,
        "warnings": [[message, frames(span)] for message, span in image.warnings],
        "lines": image.lines,
        "needs": image.needs,
        "uses": image.uses,
        "sizes": [[[piece, len(data)] for piece, data in part.items()] for part in (image.sources, image.codes)],
    }
    return b"".join([json.dumps(notes).encode(), b"\n", *image.sources.values(), *image.codes.values()])


def decode(entry: bytes, classes: Sequence[type], spans: Sequence[Span]) -> Image:
    def placed(frames: list[int]) -> Span:
        *callers, own = frames
        return replace(spans[own], caller=placed(callers) if callers else None)

    def action(text: list[Any], error: int | str | None = None, if_negative: str = "") -> n.Fault | n.Text:
        if error is None:
            return _decode_text(text)
        cls: Any = classes[error] if isinstance(error, int) else getattr(builtins, error)
        return n.Fault(cls, _decode_text(text), if_negative)

    stream = io.BytesIO(entry)
    notes = json.loads(stream.readline())
    sources, codes = ({piece: stream.read(size) for piece, size in part} for part in notes["sizes"])
    return Image(
        sources,
        codes,
        tuple(notes["needs"]),
        tuple(map(tuple, notes["uses"])),
        tuple(Site(placed(span), action(**what)) for span, what in notes["sites"]),
        tuple(notes["tallies"]),
        tuple((message, placed(span)) for message, span in notes["warnings"]),
        tuple(notes["lines"]),
    )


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
