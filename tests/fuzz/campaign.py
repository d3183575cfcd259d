"""Many programs, and what they add up to."""

from collections import Counter
from typing import get_args

from hybrid.ir.report import TRANSFORMATIONS
from hybrid.ir.target import Kind
from tests.fuzz.features import DIFFERENTIABLE_FEATURES, FEATURES
from tests.fuzz.shrink import shrink
from tests.fuzz.slopes import MECHANISMS

LEAST_PRODUCTIVE = 0.7
EXPECTED = (*TRANSFORMATIONS, *(f"schedule().{kind}" for kind in get_args(Kind)))


class Campaign:
    expected, least_productive, features = EXPECTED, LEAST_PRODUCTIVE, tuple(FEATURES)
    expected_of_features = ("unshelve",)

    def __init__(self, worker, program_from, shrink_seconds=60):
        self.worker, self.program_from, self.shrink_seconds = worker, program_from, shrink_seconds
        self.used, self.used_productively = Counter(), Counter()
        self.statuses, self.fired, self.ran = Counter(), Counter(), Counter()
        self.departures, self.has_plain = 0, False
        self.failures = []

    def try_seed(self, seed):
        """Gives the story of the failure, if there is one."""
        program = self.program_from(seed)
        verdict = self.worker.judge(program)
        self.statuses[verdict.status] += 1
        self.fired.update(verdict.fired)
        self.ran.update(verdict.ran)
        self.departures += verdict.departs
        self.has_plain |= not program.features
        self.used.update(program.features)
        self.used_productively.update(program.features * (verdict.status == "wrote"))
        if not verdict.kind and verdict.status != "invalid":
            return None
        if verdict.kind not in ("", "hang"):
            program = shrink(program, lambda p: self.worker.judge(p).kind == verdict.kind, self.shrink_seconds)
        self.failures.append(f"Seed {seed}: {self.worker.judge(program).failure or verdict.failure}\n{program!r}\n")
        return self.failures[-1]

    def weaknesses(self):
        """The fuzzer's own failures. Programs without features answer for the transformations."""
        found = [f"`{name}` never fired" for name in self.expected if not self.fired[name]] if self.has_plain else []
        if self.used:
            found += [f"`{name}` never fired" for name in self.expected_of_features if not self.fired[name]]
            found += [f"no program with {name} finished" for name in self.features if not self.used_productively[name]]
        if self.statuses["wrote"] < self.least_productive * self.statuses.total():
            found.append(f"under {self.least_productive:.0%} of the programs finished and wrote something")
        return found

    def report(self):
        total = self.statuses.total()
        shares = ", ".join(f"{count / total:.1%} {status}" for status, count in self.statuses.most_common())
        lines = [f"{total} programs, {len(self.failures)} failures: {shares}"]
        lines.append(f"{self.departures} differed from plain Python by a listed departure")
        lines.append("Programs in which each transformation fired:")
        lines += [f"{self.fired[name]:8}  {name}" for name in (*self.expected, *self.expected_of_features)]
        lines.append("Programs that used each feature, and those of them that finished and wrote something:")
        lines += [f"{self.used[name]:8}{self.used_productively[name]:8}  {name}" for name in self.features]
        lines.append("Programs in which each path ran:")
        lines += [f"{count:8}  {label}" for label, count in self.ran.most_common()]
        return "\n".join(lines + self.weaknesses())


class SlopeCampaign(Campaign):
    """For a worker that has `judge_slopes`."""

    expected, least_productive, features = tuple(MECHANISMS), 0.5, DIFFERENTIABLE_FEATURES
    expected_of_features = ()
