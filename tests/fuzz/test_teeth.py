"""Breaks one of the compiler's rules at a time, and requires the fuzzer to notice.

The programs are only emulated, since native code from a broken compiler could corrupt this process.
"""

from collections import Counter
from dataclasses import replace

import pytest

from hybrid.ir import nodes as n
from hybrid.ir.analysis.dependence import Oracle
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.reductions import Selection
from hybrid.ir.obstacles import Conflict
from hybrid.ir.passes import unshelve, zero_fill
from hybrid.ir.schedule import driver, legality
from hybrid.ir.schedule.loops import checks, reorder
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads import places, private, scratch
from hybrid.ir.schedule.vectors import bundle, rows, vectorize
from hybrid.ir.traverse import rewrite
from tests.fuzz.judge import judge
from tests.fuzz.programs import program_from, woven_from

SEEDS = 400


def reads_never_conflict_with_writes(patch):
    may_meet = Oracle._may_meet
    patch.setattr(Oracle, "_may_meet", lambda self, a, b, *rest: a.writes and b.writes and may_meet(self, a, b, *rest))


def writes_never_conflict_with_themselves(patch):
    may_meet = Oracle._may_meet
    patch.setattr(Oracle, "_may_meet", lambda self, a, b, *rest: a is not b and may_meet(self, a, b, *rest))


def lanes_never_conflict(patch):
    def lax(nest, loop):
        verdict = legality.lockstep(nest, loop)
        return FREE if isinstance(verdict, Conflict) else verdict

    patch.setattr(vectorize, "lockstep", lax)


def every_loop_counts_up(patch):
    patch.setattr(reorder._Reordering, "by_value", lambda self, var, relation: [(var, relation)])


def arguments_never_overlap(patch):
    patch.setattr(driver, "_no_overlap", lambda *_: FREE)


def an_index_may_equal_the_extent(patch):
    def widen(node):
        if isinstance(node, n.Op) and node.name == "in_range":
            index, extent = node.args
            return n.Op("in_range", (index, n.Op("add", (extent, n.Const(1, extent.type)), extent.type)), node.type)
        return node

    patch.setattr(
        driver, "discharge_checks", lambda nest: checks.discharge_checks(nest.becomes(rewrite(nest.body, widen)))
    )


def no_scalar_outlives_an_iteration(patch):
    patch.setattr(Nest, "escaping", lambda self, block: [])


def a_branch_writes_what_either_side_does(patch):
    overwrites = zero_fill._Fill.statement_overwrites

    def lax(self, stmt, region, written):
        if isinstance(stmt, n.If):
            return self.overwrites(stmt.then, region, written)
        return overwrites(self, stmt, region, written)

    patch.setattr(zero_fill._Fill, "statement_overwrites", lax)


def a_loop_that_breaks_writes_everything(patch):
    patch.setattr(zero_fill, "may", lambda block, effect: effect != Effect.BREAK and may(block, effect))


def an_accumulator_is_always_written_back(patch):
    promote = driver.promote_accumulators
    patch.setattr(driver, "promote_accumulators", lambda nest: promote(replace(nest, given=frozenset())))


def private_copies_are_merged_whole(patch):
    add_array = private._Copies.add_array
    patch.setattr(private._Copies, "add_array", lambda *args: add_array(*args[:-1], given=False))


def scratch_is_always_written_first(patch):
    patch.setattr(scratch, "reads_only_its_own_writes", lambda *_: FREE)


def a_search_may_note_anything_about_its_winner(patch):
    patch.setattr(Selection, "reads", property(lambda self: (self.candidate,)))


def the_places_of_two_keys_never_meet(patch):
    scan = places._scan
    patch.setattr(places, "_scan", lambda *args: (*scan(*args), n.Assign(args[-1], n.Const(True, args[-1].type))))


def neighbours_never_share_a_row(patch):
    compared = bundle._Bundle.compared
    patch.setattr(bundle._Bundle, "compared", lambda *args: replace(compared(*args), body=()))


def a_copied_row_needs_no_check(patch):
    filling = rows._Copies.filling
    patch.setattr(rows._Copies, "filling", lambda *args: tuple(s for s in filling(*args) if type(s) is not n.Check))


def no_list_outlasts_an_iteration(patch):
    patch.setattr(unshelve, "mentions", lambda _: Counter())


# With each, a seed that is known to catch it. That only saves time: if the generator changes, others are tried.
MISTAKES = {
    reads_never_conflict_with_writes: 5525,
    writes_never_conflict_with_themselves: 146,
    lanes_never_conflict: 146,
    every_loop_counts_up: 653,
    arguments_never_overlap: 5480,
    an_index_may_equal_the_extent: 25,
    no_scalar_outlives_an_iteration: 5595,
    a_branch_writes_what_either_side_does: 184,
    a_loop_that_breaks_writes_everything: 79,
    an_accumulator_is_always_written_back: 297,
    private_copies_are_merged_whole: 468,
    scratch_is_always_written_first: 1594,
    a_search_may_note_anything_about_its_winner: 3976,
    the_places_of_two_keys_never_meet: 2136,
    neighbours_never_share_a_row: 687,
    a_copied_row_needs_no_check: 2707,
    no_list_outlasts_an_iteration: 806,
}
NEED_FEATURES = {no_list_outlasts_an_iteration}


@pytest.mark.long
@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.__name__)
def test_the_fuzzer_notices(mistake, monkeypatch):
    source = woven_from if mistake in NEED_FEATURES else program_from
    with monkeypatch.context() as patch:
        mistake(patch)
        seeds = (MISTAKES[mistake], *range(SEEDS))
        seed = next((seed for seed in seeds if judge(source(seed), native=False).kind == "passes"), None)
    assert seed is not None, f"{SEEDS} programs did not notice"
    assert not judge(source(seed), native=False).kind
