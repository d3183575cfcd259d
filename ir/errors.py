"""Source positions, and the errors that point at them."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of the user's source. Columns are UTF-8 offsets, as in `ast`."""

    file: str
    function: str
    line: int
    column: int
    end_line: int
    end_column: int
    source_line: str  # the whole of line `line`
    text: str  # the stretch itself, on one line
    caller: Span | None = None  # where the enclosing helper was called

    def frames(self) -> list[Span]:
        """This span and its callers, outermost first."""
        return [*self.caller.frames(), self] if self.caller else [self]

    def show(self) -> str:
        """The position as a traceback shows it, with carets."""
        encoded = self.source_line.rstrip().encode()
        end = self.end_column if self.end_line == self.line else len(encoded)
        before = encoded[: self.column].decode(errors="ignore").lstrip()
        marked = encoded[self.column : end].decode(errors="ignore")
        return (
            f'  File "{self.file}", line {self.line}, in {self.function}\n'
            f"    {self.source_line.strip()}\n"
            f"    {' ' * _width(before)}{'^' * max(_width(marked), 1)}"
        )


NOWHERE = Span("<generated>", "<generated>", 1, 0, 1, 0, "", "")


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class CompileError(Exception):
    """The function cannot be compiled as written, for these arguments."""

    __module__ = "hybrid"

    def __init__(self, message: str, span: Span | None = None, *notes: str) -> None:
        super().__init__(message, span, *notes)
        self.message, self.span, self.notes = message, span, notes

    def __str__(self) -> str:
        frames = [frame.show() for frame in self.span.frames()] if self.span else []
        return "\n".join([self.message, *frames, *(f"  {note}" for note in self.notes)])


class ScheduleError(CompileError):
    """A step of a manual schedule does not apply, or could change the result."""

    __module__ = "hybrid"


class HybridWarning(UserWarning):
    """The kernel gives the right answer, but perhaps not in the way that its author meant."""

    __module__ = "hybrid"


def warn_at(found: Iterable[tuple[str, Span]]) -> None:
    for message, span in found:
        warnings.warn_explicit(message, HybridWarning, span.file, span.line)


class InternalError(Exception):
    """A bug in the compiler."""

    def __str__(self) -> str:
        return f"this is a bug in hybrid, not in your kernel; please report it: {super().__str__()}"
