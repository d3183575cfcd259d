"""The record of what the scheduler did and refused, for `explain()`, warnings and tests."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.errors import Span
from hybrid.ir.obstacles import Obstacle, Place
from hybrid.ir.traverse import bound_by

TRANSFORMATIONS = (
    "guard",
    "hoist",
    "hoist_range_check",
    "unroll",
    "remove_fill",
    "sink_fill",
    "interchange",
    "block_gathers",
    "distribute",
    "split_border",
    "promote",
    "pack",
    "carry",
    "split_clamps",
    "split_pivot",
    "rebase_window",
    "gather_window",
    "vectorize",
    "vectorize_reduction",
    "vectorize_part",
    "filter",
    "speculate",
    "join_stores",
    "jam",
    "bundle",
    "copy_rows",
    "tile",
    "prefetch",
    "thread_disjoint",
    "thread_private",
    "thread_owned",
    "thread_bucketed",
    "thread_computing",
    "thread_places",
    "privatize",
    "race",
)
SERIAL = "serial: "  # begins the tally of each way in which a guard can fail

Aim = Literal["schedule", "thread", "vectorize", "unroll", "check"]


@record
class Subject:
    """A loop or an allocation."""

    span: Span
    name: str  # of its variable, or "" for a loop whose counter the compiler made up
    asks_for_lanes: bool = False
    is_loop: bool = True

    @staticmethod
    def of(stmt: n.Stmt) -> Subject:
        if isinstance(stmt, n.For):
            return Subject(stmt.span, "" if stmt.var.temporary else stmt.var.name, stmt.request == "vectorize")
        return Subject(stmt.span, bound_by(stmt)[0].name, is_loop=False)

    @property
    def is_written_out(self) -> bool:
        """Whether it is a `for` in the source, and not one of the loops behind an expression."""
        return self.is_loop and self.span.text.startswith(("for ", "for("))

    @property
    def place(self) -> Place:
        if not self.is_written_out:
            return Place(self.span.text, self.span.line)
        return Place(f"for {self.name}" if self.name else self.span.text.partition(" in ")[0], self.span.line)


@record
class Decision:
    transformation: str
    subject: Subject
    text: str


@record
class Refusal:
    aim: Aim
    subject: Subject
    obstacle: Obstacle
    advice: str = ""


@dataclass
class Report:
    """Its dicts are ordered sets."""

    decisions: dict[Decision, None] = field(default_factory=dict)
    refusals: dict[Refusal, None] = field(default_factory=dict)
    warnings: dict[tuple[str, Span], None] = field(default_factory=dict)

    def did(self, transformation: str, stmt: n.Stmt, text: str) -> None:
        self.decisions[Decision(transformation, Subject.of(stmt), text)] = None

    def refused(self, aim: Aim, loop: n.For, obstacle: Obstacle, advice: str = "") -> None:
        self.refusals[Refusal(aim, Subject.of(loop), obstacle, advice)] = None

    def warn(self, message: str, span: Span) -> None:
        self.warnings[message, span] = None

    def include(self, other: Report) -> None:
        self.decisions |= other.decisions
        self.refusals |= other.refusals
        self.warnings |= other.warnings
