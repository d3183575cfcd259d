"""Counts the statements that a translation makes, so that a kernel with too many is refused, and soon.

Counting to the limit takes most of a minute. So a translation that turns out to be long is first rehearsed: of the
calls of each helper, and the copies of each unrolled body, only a few are translated, and they stand for the rest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hybrid.frontend.state import limits

T = TypeVar("T")
_PATIENCE = 5000  # expressions evaluated before a rehearsal is worth its time


class Exhausted(Exception):
    """There are too many statements. Not a `CompileError`, which would send the front end looking for another way."""


class Lengthy(Exception):
    """The translation should be rehearsed before it goes on."""


class Budget:
    def __init__(self, rehearsed: bool = True) -> None:
        self.rehearsed = rehearsed
        self.statements = 0
        self.expressions = 0

    def spend(self, statements: int, ahead: int = 0) -> None:
        self.statements += statements
        if self.statements + ahead > limits.STATEMENTS:
            raise Exhausted

    def repeat(self, kind: Hashable, translate: Callable[[], T]) -> T:
        """Translates one more copy of some code. Copies of one kind are much alike."""
        if not self.rehearsed and self.expressions > _PATIENCE:
            raise Lengthy
        return translate()


@dataclass
class _Samples:
    copies: int = 0
    costs: list[int] = field(default_factory=list)
    result: Any = None


class Rehearsal(Budget):
    """Translates the first, second, fourth, eighth copy and so on. The IR that comes of it is of no use."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: defaultdict[Hashable, _Samples] = defaultdict(_Samples)

    def repeat(self, kind: Hashable, translate: Callable[[], T]) -> T:
        samples, before = self.samples[kind], self.statements
        samples.copies += 1
        if samples.copies.bit_count() == 1 or not samples.costs:
            samples.result = translate()
            samples.costs.append(self.statements - before)
        else:
            self.spend(min(samples.costs[-2:]))
        result: T = samples.result
        return result
