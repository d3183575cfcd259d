"""The scheduler's decisions, by source line and in the user's words."""

from __future__ import annotations

from hybrid.ir.report import SERIAL, Decision, Report

_REMEDIES = {
    "may touch the same element": "give each iteration elements of its own, or only update through one loaded index",
    "outlives an iteration": "set it afresh in each iteration, or keep it in an array; fastmath frees a float sum",
    "may end early": "move the search into a loop of its own",
    "it would not pay": "let it index the last axis, and pass C-ordered arrays",
    "it prints": "print after the loop",
    "length of a loop inside": "give the inner loop fixed bounds, with an `if` inside",
}


def _importance(decision: Decision) -> int:
    kinds = ("thread", "vectorize", "check", "")
    return next(rank for rank, kind in enumerate(kinds) if decision.transformation.startswith(kind))


def explain(signature: str, report: Report, tallies: dict[str, int]) -> str:
    groups: dict[tuple[str, int, str], list[Decision]] = {}
    for decision in report.decisions:
        groups.setdefault((decision.span.file, decision.span.line, decision.subject), []).append(decision)
    lines = [signature]
    for (_, line, subject), decisions in sorted(groups.items(), key=lambda group: group[0][:2]):
        lines.append(f"line {line}: {subject or decisions[0].span.source_line.strip()}")
        done = {decision.transformation.partition("_")[0] for decision in decisions if decision.applied}
        for decision in sorted(decisions, key=_importance):
            if decision.applied or decision.transformation not in done:
                remedy = next((text for cause, text in _REMEDIES.items() if cause in decision.text), "")
                lines.append(f"    {decision.text}" + f". To lift this, {remedy}" * bool(remedy))
    serial = {
        label.removeprefix(SERIAL): count for label, count in tallies.items() if label.startswith(SERIAL) and count
    }
    lines += [f"The serial version ran {count} time{'s' * (count > 1)} for {why}." for why, count in serial.items()]
    return "\n".join(lines if serial else [*lines, "No call so far fell back to the serial version."])
