"""Questions leave a nest as it was, so that plans can be tried and compared."""

import copy

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.ir import nodes as n
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.obstacles import Conflict
from hybrid.ir.schedule import driver, legality
from hybrid.ir.schedule.loops.checks import discharge_checks
from hybrid.ir.schedule.threads.choose import thread_loops
from hybrid.ir.schedule.threads.disjoint import separable_loops
from hybrid.ir.schedule.threads.ownership import as_scatter
from hybrid.ir.schedule.vectors.jam import choose_jam
from hybrid.ir.schedule.vectors.vectorize import vectorize_loops
from hybrid.ir.traverse import find
from tests.scheduled import agree, eager, integers, normal


def strided_rows(x, out, stride):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i * stride, j] = x[i, j]


@pytest.fixture
def nest(monkeypatch):
    """As it comes to the scheduler."""
    found = []
    monkeypatch.setattr(driver, "_fast", lambda nest, steps: found.append(nest) or nest.body)
    eager(hybrid(strided_rows, cache=False)).compile(normal(3, 9), normal(9, 9), 2)
    return found[0]


def test_a_yes_comes_with_its_guard_and_no_question_leaves_a_trace(nest):
    outer, inner = find(nest.body, n.For)
    verdict = legality.independence(nest, outer)
    assert isinstance(verdict, Guard) and "a stride in a subscript is below 1" in verdict.clauses()
    assert "a stride in a subscript is below 1" not in legality.independence(nest, inner).clauses()
    questions = legality.countable, legality.lockstep, legality.accumulators, separable_loops, as_scatter, choose_jam
    for loop in outer, inner:
        for question in questions:
            question(nest, loop)
        legality.in_bounds(nest, nest.facts(loop.body[-1]), *find(loop.body[-1:], n.Load))
    assert nest.plan.guard is FREE and not nest.report.decisions and not nest.report.refusals
    assert legality.independence(nest, outer) == verdict


def test_two_plans_can_be_tried_and_one_kept(nest):
    nest = discharge_checks(nest)
    before = nest.plan.guard, copy.copy(nest.report.decisions)
    threads, (_, lanes) = thread_loops(nest.draft()), vectorize_loops(nest.draft())
    assert (nest.plan.guard, nest.report.decisions) == before
    assert {each.transformation for each in threads.report.decisions} == {"thread_disjoint"}
    assert {each.transformation for each in lanes.report.decisions} == {"vectorize"}
    assert nest.plan.guard.conditions.keys() <= threads.plan.guard.conditions.keys()


def test_a_candidate_that_was_turned_down_sends_no_call_to_the_serial_version():
    @hybrid
    def chained(x, out, at, stride):
        for i in range(x.shape[0]):
            if at[i] > 0:
                for j in range(x.shape[1]):
                    out[i * stride + 9, j] = out[i * stride + 8, j] + x[i, j]

    args = normal(3, 20), normal(20, 20), integers(5, 3) + 1
    for stride in 1, 0, -1:
        ran = agree(eager(chained), *args, stride)
        assert "vectorize" in ran and not any(label.startswith("serial") for label in ran)


def test_a_no_is_an_obstacle_that_names_both_accesses(monkeypatch):
    def prefix(x):
        for i in range(1, len(x)):
            x[i] = x[i - 1]

    found = []
    monkeypatch.setattr(driver, "_fast", lambda nest, _: found.append(legality.lockstep(nest, *nest.body)) or nest.body)
    hybrid(prefix, cache=False).compile(np.ones(3))
    assert isinstance(found[0], Conflict)
    assert {(touch.element.text, touch.writes) for touch in vars(found[0]).values()} == {
        ("x[i]", True),
        ("x[i - 1]", False),
    }
