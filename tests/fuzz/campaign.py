"""Many programs, and what they add up to."""

from collections import Counter
from typing import get_args

from hybrid.ir.report import TRANSFORMATIONS
from hybrid.ir.target import Kind
from tests.fuzz.programs import program_from, tangle_from
from tests.fuzz.shrink import shrink
from tests.fuzz.slopes import MECHANISMS

LEAST_PRODUCTIVE = 0.7
EXPECTED = (*TRANSFORMATIONS, *(f"schedule().{kind}" for kind in get_args(Kind)))


class Campaign:
    expected, least_productive = EXPECTED, LEAST_PRODUCTIVE

    def __init__(self, worker, shrink_seconds=60):
        self.worker, self.shrink_seconds = worker, shrink_seconds
        self.statuses, self.fired, self.ran = Counter(), Counter(), Counter()
        self.departures = 0
        self.failures = []

    def program_from(self, seed):
        return program_from(seed)

    def try_seed(self, seed):
        """Gives the story of the failure, if there is one."""
        program = self.program_from(seed)
        verdict = self.worker.judge(program)
        self.statuses[verdict.status] += 1
        self.fired.update(verdict.fired)
        self.ran.update(verdict.ran)
        self.departures += verdict.departs
        if not verdict.kind and verdict.status != "invalid":
            return None
        if verdict.kind not in ("", "hang"):
            program = shrink(program, lambda p: self.worker.judge(p).kind == verdict.kind, self.shrink_seconds)
        self.failures.append(f"Seed {seed}: {self.worker.judge(program).failure or verdict.failure}\n{program!r}\n")
        return self.failures[-1]

    def weaknesses(self):
        """The fuzzer's own failures."""
        found = [f"`{name}` never fired" for name in self.expected if not self.fired[name]]
        if self.statuses["wrote"] < self.least_productive * self.statuses.total():
            found.append(f"under {self.least_productive:.0%} of the programs finished and wrote something")
        return found

    def report(self):
        total = self.statuses.total()
        shares = ", ".join(f"{count / total:.1%} {status}" for status, count in self.statuses.most_common())
        lines = [f"{total} programs, {len(self.failures)} failures: {shares}"]
        lines.append(f"{self.departures} differed from plain Python by a listed departure")
        lines.append("Programs in which each transformation fired:")
        lines += [f"{self.fired[name]:8}  {name}" for name in self.expected]
        lines.append("Programs in which each path ran:")
        lines += [f"{count:8}  {label}" for label, count in self.ran.most_common()]
        return "\n".join(lines + self.weaknesses())


class SlopeCampaign(Campaign):
    """For a worker that has `judge_slopes`."""

    expected, least_productive = tuple(MECHANISMS), 0.5

    def program_from(self, seed):
        return tangle_from(seed) if seed % 2 else program_from(seed)
