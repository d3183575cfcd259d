"""A short, seeded run of the fuzzer, and tests of the fuzzer itself."""

import ast
import textwrap
from itertools import chain, takewhile

import pytest
from hypothesis import HealthCheck, given, settings

from hybrid import from_source
from tests.fuzz.campaign import Campaign, SlopeCampaign
from tests.fuzz.draft import HEADER
from tests.fuzz.programs import Program, plain_for_slopes, program_from, programs
from tests.fuzz.shrink import shrink
from tests.fuzz.slopes import judge_slopes
from tests.fuzz.worker import Worker

PROGRAMS = 65
# Tried only while something has not fired.
MORE_SEEDS = (110, 274, 479, 922, 5021, 5421, 5424, 5446, 5623, *range(PROGRAMS, 1000))
FAST_PATHS = (
    *("vectorize", "vectorize_reduction", "vectorize_part", "filter", "block"),
    *("thread_disjoint", "thread_private", "thread_owned", "thread_bucketed", "thread_computing", "thread_places"),
)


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

    large = next(p for p in map(program_from, range(1000)) if "planted(" in p.text and raises(p))
    small = shrink(large, raises)
    assert raises(small)
    assert size(small) < size(large) * 0.7
