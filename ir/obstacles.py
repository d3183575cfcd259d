"""The reasons for which a transformation is not made. `str` gives one in the user's words."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from hybrid.ir import record
from hybrid.ir.errors import Span


class Place(NamedTuple):
    """A piece of the user's source."""

    text: str
    line: int

    @staticmethod
    def of(span: Span, loop: Span, text: str = "") -> Place:
        """As seen from the loop's file, where code from another file is a call. `text` stands for the span's own."""
        for frame in reversed(span.frames()):
            if frame.file == loop.file:
                return Place(text if text and frame is span else frame.text, frame.line)
        return Place(text or loop.text, loop.line)

    def __str__(self) -> str:
        return f"`{self.text}` (line {self.line})"


@record
class Obstacle:
    wording: ClassVar[str]  # with a field in each pair of braces

    def __str__(self) -> str:
        return self.wording.format_map(vars(self))


# It could change the result.


class Touch(NamedTuple):
    element: Place
    writes: bool

    def __str__(self) -> str:
        return f"the {'write to' if self.writes else 'read of'} {self.element}"


@record
class Conflict(Obstacle):
    first: Touch
    second: Touch

    def __str__(self) -> str:
        accesses = " and ".join(map(str, dict.fromkeys((self.first, self.second))))
        return f"{accesses} may touch the same element in different iterations"


@record
class Carried(Obstacle):
    variable: Place
    wording = "{variable} outlives an iteration"


@record
class EndsEarly(Obstacle):
    line: int
    wording = "it may end early, on line {line}"


@record
class Prints(Obstacle):
    line: int
    wording = "it prints, on line {line}"


class MayStall(Obstacle):
    wording = "later iterations could run ahead of an error, into a loop inside that never ends"


@record
class Unproven(Obstacle):
    """A check stays in its loop."""

    text: str
    error: str
    wording = "`{text}` may raise {error}"


# The compiler has no way to do it.


class VariableStep(Obstacle):
    wording = "its step is not a small constant"


class VariableLength(Obstacle):
    wording = "its length is not a constant"


class WideBounds(Obstacle):
    wording = "its bounds come from 64-bit data, or from a variable that changes"


@record
class Holds(Obstacle):
    """Something that lanes cannot do together."""

    what: str
    line: int
    wording = "it holds {what}, on line {line}"


@record
class Ragged(Obstacle):
    line: int
    wording = "the step of the loop on line {line} differs between its iterations"


@record
class Rebinds(Obstacle):
    line: int
    wording = "line {line} rebinds an array variable, or keeps a view"


@record
class TooLarge(Obstacle):
    limit: str
    wording = "it is over {limit}"


# It would not pay.


class StoresNothing(Obstacle):
    wording = "it stores nothing"


@record
class Strided(Obstacle):
    array: str
    wording = "`{array}` is not contiguous along its last axis"


@record
class Scattered(Obstacle):
    element: Place
    wording = "{element} does not step from each element to its neighbour"


@record
class ScalarOperation(Obstacle):
    operation: Place
    wording = "{operation} has no vector form"


class NoGain(Obstacle):
    wording = "it would not pay"
