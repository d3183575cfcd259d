"""The record of what the scheduler did and refused, for `explain()`, warnings and tests."""

from __future__ import annotations

from dataclasses import dataclass, field

from hybrid.ir import nodes as n
from hybrid.ir.errors import Span

TRANSFORMATIONS = (
    "guard",
    "hoist",
    "hoist_range_check",
    "unroll",
    "remove_fill",
    "sink_fill",
    "interchange",
    "distribute",
    "split_border",
    "promote",
    "pack",
    "vectorize",
    "jam",
    "tile",
    "prefetch",
    "thread_disjoint",
    "thread_private",
    "thread_owned",
    "thread_bucketed",
)
SERIAL = "serial: "  # begins the tally of each way in which a guard can fail


@dataclass(frozen=True)
class Decision:
    transformation: str
    applied: bool
    span: Span
    subject: str  # such as "for i"
    text: str


def subject(stmt: n.Stmt) -> str:
    if isinstance(stmt, n.For):
        return f"for {stmt.var.name}"
    return stmt.array.name if isinstance(stmt, n.Allocate) else ""


@dataclass
class Report:
    decisions: list[Decision] = field(default_factory=list)
    warnings: list[tuple[str, Span]] = field(default_factory=list)

    def did(self, transformation: str, stmt: n.Stmt, text: str) -> None:
        self._add(Decision(transformation, True, stmt.span, subject(stmt), text))

    def refused(self, transformation: str, stmt: n.Stmt, text: str) -> None:
        self._add(Decision(transformation, False, stmt.span, subject(stmt), text))

    def warn(self, message: str, span: Span) -> None:
        if (message, span) not in self.warnings:
            self.warnings.append((message, span))

    def _add(self, decision: Decision) -> None:
        if decision not in self.decisions:
            self.decisions.append(decision)
