"""Optimised IR runs its vector loops in lockstep, so a wrong vectorisation shows without native code."""

from dataclasses import replace

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.ir import nodes as n
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.schedule.vectors import vectorize
from hybrid.ir.traverse import rewrite_statements
from hybrid.testing.agreement import Trial
from tests.scheduled import eager, integers, normal


def in_lanes(function, args, lanes):
    """How the answer changes if each loop over `i` is marked, legal or not."""
    trial = Trial(hybrid(function), args, {})
    normal_form = dict(trial.stages(trial.kernel.with_options(debug=True)))["tidy"]

    def mark(stmt):
        return replace(stmt, lanes=lanes) if isinstance(stmt, n.For) and stmt.var.name == "i" else stmt

    marked = replace(normal_form, body=rewrite_statements(normal_form.body, mark))
    assert (marked == normal_form) == (lanes == 1)
    return trial.difference(trial.after_pass("lockstep", marked))


def running_sum(x, index):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def reads_what_a_later_statement_wrote(x, index):
    for i in range(1, len(x)):
        index[i] = x[i - 1] > 0
        x[i] = -x[i]


def counts(x, index):
    for i in range(len(x)):
        x[index[i]] += 1


def last_writer_wins(x, index):
    for i in range(len(x)):
        x[index[i]] = i


def carries_a_total(x, index):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


@pytest.mark.parametrize(
    "function", [running_sum, reads_what_a_later_statement_wrote, counts, last_writer_wins, carries_a_total]
)
def test_dependent_iterations_give_another_answer(function):
    args = normal(19, dtype=np.float64), np.arange(19) // 4
    assert not in_lanes(function, args, 1)
    assert in_lanes(function, args, 4)


def branches_and_loops(x, index, out):
    for i in range(len(out) - 1, -1, -2):
        total = 0.0
        if index[i] > 0:  # the other lanes would divide by zero, and read before the start
            for k in range(index[0]):
                total += x[index[i] - 1] * (k // index[i]) if k % 2 else x[k]
        elif x[i] > 0:
            total = -1.0
        out[i] = total


@pytest.mark.parametrize("length", [1, 7, 8, 9, 33])
def test_independent_iterations_keep_theirs(length):
    args = normal(40, dtype=np.float64), np.array([5, *integers(3, 40)]), np.zeros(length)
    assert not in_lanes(branches_and_loops, args, 4)


def test_lanes_may_leave_the_loops_inside_one_by_one():
    def triangle(x):
        for i in range(len(x)):
            for k in range(i):
                if x[i] > 9:
                    break
                x[i] += k
            while x[i] > 2:
                x[i] /= 2

    assert not in_lanes(triangle, (np.zeros(9),), 4)


def test_a_planted_wrong_vectorisation_is_blamed_on_the_scheduler(monkeypatch):
    trial = Trial(hybrid(running_sum), (normal(19), None), {})
    assert "every pass keeps the answer" in trial.blame(eager(trial.kernel), 1)
    monkeypatch.setattr(vectorize, "lockstep", lambda nest, loop: FREE)
    assert trial.blame(eager(trial.kernel), 1) == "the first pass that changes the answer is `schedule_nests`"
