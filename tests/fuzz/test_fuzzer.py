"""A short, seeded run of the fuzzer, and tests of the fuzzer itself."""

import ast
import re
import textwrap
from contextlib import suppress
from itertools import chain, takewhile

import pytest
from hypothesis import HealthCheck, given, settings

from hybrid import from_source
from tests.fuzz.campaign import Campaign, SlopeCampaign
from tests.fuzz.draft import HEADER
from tests.fuzz.features import DIFFERENTIABLE_FEATURES, FEATURES
from tests.fuzz.programs import (
    Program,
    mixed_for_slopes,
    mixed_from,
    plain_for_slopes,
    program_from,
    programs,
    woven_from,
    woven_tangle_from,
)
from tests.fuzz.shrink import shrink
from tests.fuzz.slopes import judge_slopes
from tests.fuzz.worker import Worker

PROGRAMS = 65
# Tried only while something has not fired.
MORE_SEEDS = (110, 274, 327, 467, 479, 922, 5021, 5421, 5424, 5446, 5623, *range(PROGRAMS, 1000))
FAST_PATHS = (
    *("vectorize", "vectorize_reduction", "vectorize_part", "filter", "block", "bundle", "copy_rows"),
    *("thread_disjoint", "thread_private", "thread_owned", "thread_bucketed", "thread_computing", "thread_places"),
)
# How each feature shows in a program's text, which is no part of how the generator counts it.
SIGNS = {
    "index arrays": r"\[(index\d+|p)\]",
    "masks": r"\[\(\S+ [<>]=? \S+\)\]",
    "reshapes": r"\.reshape\(",
    "lists": r"\.append\(",
    "complex numbers": r"numbers\(\d+, 'complex",
    "dicts and sets": r"= (\{\}|set\(\))",
    "None": r"is not None",
    "widening": r"total1 = total1 \+",
    "recursion": r"y \+= descend",
    "records": r"= filled\(",
}


@pytest.mark.long
def test_generated_programs_agree_and_reach_every_transformation(worker):
    campaign = Campaign(worker, program_from, shrink_seconds=20)

    def is_weak():
        return campaign.weaknesses() or not all(campaign.ran[path] for path in FAST_PATHS)

    for seed in chain(range(PROGRAMS), takewhile(lambda _: is_weak(), MORE_SEEDS)):
        if story := campaign.try_seed(seed):
            pytest.fail(story, pytrace=False)
    assert not is_weak(), campaign.report()


@pytest.mark.long
def test_generated_programs_have_right_derivatives_and_reach_every_mechanism():
    with Worker(judge=judge_slopes) as worker:
        campaign = SlopeCampaign(worker, plain_for_slopes, shrink_seconds=20)
        seeds = (seed for seed in range(2000) if campaign.program_from(seed).kernel_lines <= 16)
        for seed in takewhile(lambda _: campaign.statuses.total() < PROGRAMS or campaign.weaknesses(), seeds):
            if story := campaign.try_seed(seed):
                pytest.fail(story, pytrace=False)
    assert not campaign.weaknesses(), campaign.report()


@pytest.mark.parametrize(
    ("source", "names"), [(mixed_from, FEATURES), (mixed_for_slopes, DIFFERENTIABLE_FEATURES)], ids=["values", "slopes"]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_feature_is_generated_in_programs_that_python_can_run(source, names):
    missing = set(names)
    for program in map(source, range(400)):
        if shown := {name for name in missing.intersection(program.features) if re.search(SIGNS[name], program.text)}:
            exec(program.text, module := {})
            with suppress(IndexError, ValueError, ArithmeticError):
                module["kernel"](*module["arguments"]())
                missing -= shown
    assert not missing


@pytest.mark.long
@pytest.mark.parametrize("name", FEATURES)
def test_a_short_program_with_each_feature_agrees(worker, name):
    woven = map(woven_from, range(1000))
    for program in (each for each in woven if each.features == (name,) and each.exact and each.kernel_lines <= 10):
        verdict = worker.judge(program)
        assert not verdict.kind, f"{verdict.failure}\n{program!r}"
        if verdict.status == "wrote":
            return
    pytest.fail("none finished and wrote something")


@pytest.mark.long
def test_a_short_tangle_with_each_feature_has_right_derivatives():
    missing = set(DIFFERENTIABLE_FEATURES)
    for program in map(woven_tangle_from, range(1000)):
        if missing.intersection(program.features) and program.kernel_lines <= 9:
            verdict = judge_slopes(program, native=False)
            assert not verdict.kind, f"{verdict.failure}\n{program!r}"
            missing -= set(program.features if verdict.status == "wrote" else ())
    assert not missing


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(programs)
def test_programs_that_hypothesis_draws_agree(worker, program):
    verdict = worker.judge(program)
    assert verdict.status != "invalid", verdict.failure
    assert not verdict.kind, verdict.failure


def test_a_seed_always_gives_the_same_program():
    assert program_from(7) == program_from(7) != program_from(8)


@pytest.mark.parametrize(("at_end", "offset"), [(True, "a.nbytes"), (False, "-1")])
def test_one_byte_outside_an_array_is_a_crash_and_the_worker_recovers(worker, at_end, offset):
    stray_read = f"""
        import ctypes
        from tests.fuzz.guards import Guarded

        a = Guarded({at_end}).copy(np.zeros(5, "int16"))
        ctypes.string_at(a.ctypes.data + {offset}, 1)

        def kernel(): pass
    """
    assert worker.judge(Program(HEADER + textwrap.dedent(stray_read))).kind == "crash"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_shrinking_keeps_only_what_the_failure_needs():
    def raises(program):
        try:
            kernel = from_source(program.text)
            kernel.py_func(*kernel.__wrapped__.__globals__["arguments"]())
        except Exception as error:
            return isinstance(error, IndexError)
        return False

    def size(program):
        return sum(1 for _ in ast.walk(ast.parse(program.text)))

    large = next(p for p in map(program_from, range(1000)) if "planted(" in p.text and size(p) > 200 and raises(p))
    small = shrink(large, raises)
    assert raises(small)
    assert size(small) < size(large) * 0.7
