"""The scheduler's decisions, by source line and in the user's words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.obstacles import Obstacle, Unproven
from hybrid.ir.report import SERIAL, Decision, Refusal, Report, Subject

_OUTCOMES = {"schedule": "scheduled as a whole", "thread": "threaded", "vectorize": "vectorised", "unroll": "unrolled"}
_MOST_CHECKS = 3  # that are named for one loop
_LONGEST_HEADING = 80


@dataclass
class _Entry:
    """All that is on record for one subject. It may stand for several loops, or several copies of one."""

    decisions: list[Decision] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    def did(self, aim: str) -> list[Decision]:
        return [each for each in self.decisions if _aim(each) == aim]

    def refused(self, aim: str) -> list[Refusal]:
        return [each for each in self.refusals if each.aim == aim]

    def unmet(self, aim: str) -> str:
        """One stretch or version of a loop may fare better than the rest."""
        return f"only partly {_OUTCOMES[aim]}" if self.did(aim) else f"not {_OUTCOMES[aim]}"

    def in_full(self) -> Iterator[str]:
        by_obstacle: dict[Obstacle, list[Refusal]] = {}
        for aim in _OUTCOMES:
            if refusals := self.refused(aim):
                by_obstacle.setdefault(refusals[0].obstacle, []).append(refusals[0])
            else:
                yield from (each.text for each in self.did(aim))
        for obstacle, refusals in by_obstacle.items():
            outcome = ", ".join(self.unmet(each.aim) for each in refusals)
            yield "; ".join([f"{outcome}: {obstacle}", *(each.advice for each in refusals if each.advice)])
        yield from self.checks()
        yield from (each.text for each in self.decisions if _aim(each) not in _OUTCOMES)

    def checks(self) -> Iterator[str]:
        left = [each.obstacle for each in self.refusals if isinstance(each.obstacle, Unproven)]
        if texts := list(dict.fromkeys(f"`{check.text}`" for check in left)):
            more = f" and {len(texts) - _MOST_CHECKS} more" * (len(texts) > _MOST_CHECKS)
            errors = " or ".join(dict.fromkeys(check.error for check in left))
            yield f"still checks {', '.join(texts[:_MOST_CHECKS])}{more} for {errors} in each iteration"

    def in_brief(self) -> Iterator[str]:
        """For the loops behind an expression, whose variables and reasons would mean nothing to its author."""
        # A function that asks for lanes does so where they matter, and keeps its other loops short.
        is_by_design = any(each.subject.asks_for_lanes for each in self.decisions)
        outcomes, advice = [], []
        for aim in "thread", "vectorize":
            if not is_by_design and (refusals := self.refused(aim)):
                outcomes.append(self.unmet(aim))
                advice += [refusals[0].advice] if len({each.advice for each in refusals}) == 1 else []
            elif self.did(aim):
                outcomes.append(_OUTCOMES[aim])
        if outcomes:
            yield "; ".join([", ".join(outcomes), *filter(None, advice)])


def _aim(decision: Decision) -> str:
    return decision.transformation.partition("_")[0]


def explain(
    signature: str,
    report: Report,
    tallies: dict[str, int],
    by_llvm: Sequence[tuple[Subject, bool]],
    is_own: Callable[[str], bool],
) -> str:
    """`by_llvm` has each loop that was left to LLVM, and whether that vectorised it.

    What is in a file that `is_own` is shown at the line that called it.
    """
    entries: dict[Subject, _Entry] = {}

    def entry(subject: Subject) -> _Entry:
        span = next((frame for frame in reversed(subject.span.frames()) if not is_own(frame.file)), subject.span)
        shown = Subject(span, subject.name, is_loop=subject.is_loop) if span is subject.span else Subject(span, "")
        return entries.setdefault(shown if shown.is_written_out or not shown.is_loop else Subject(span, ""), _Entry())

    late = [Decision("vectorize", subject, "vectorised by LLVM") for subject, is_done in by_llvm if is_done]
    overtaken = {each.subject for each in late} - {subject for subject, is_done in by_llvm if not is_done}
    for decision in *report.decisions, *late:
        entry(decision.subject).decisions.append(decision)
    for refusal in report.refusals:
        if refusal.aim != "vectorize" or refusal.subject not in overtaken:
            entry(refusal.subject).refusals.append(refusal)
    # A helper's loop stands once for all the calls in which it fares alike.
    paragraphs: dict[tuple[Subject, tuple[str, ...]], list[Span]] = {}
    for subject in sorted(entries, key=lambda each: [(frame.line, frame.column) for frame in each.span.frames()]):
        is_implied = subject.is_loop and not subject.is_written_out
        body = tuple(dict.fromkeys(entries[subject].in_brief() if is_implied else entries[subject].in_full()))
        if body and subject.span is not NOWHERE:
            callers = paragraphs.setdefault((replace(subject, span=replace(subject.span, caller=None)), body), [])
            callers += [subject.span.caller] if subject.span.caller else []
    lines = [signature]
    for (subject, body), callers in paragraphs.items():
        lines += _heading(subject, callers), *(f"    {line}" for line in body)
    return "\n".join([*lines, *_fallbacks(tallies)])


def _heading(subject: Subject, callers: list[Span]) -> str:
    text = (
        subject.place.text
        if len(subject.place.text) <= _LONGEST_HEADING
        else subject.place.text[:_LONGEST_HEADING] + "..."
    )
    calls = ", ".join(map(str, dict.fromkeys(caller.line for caller in callers)))
    return f"line {subject.span.line}: {text}" + f" (in {subject.span.function}, from line {calls})" * bool(calls)


def _fallbacks(tallies: dict[str, int]) -> list[str]:
    return [
        f"The serial version ran {count} time{'s' * (count > 1)} for {label.removeprefix(SERIAL)}."
        for label, count in tallies.items()
        if label.startswith(SERIAL) and count
    ] or ["No call so far fell back to the serial version."]
