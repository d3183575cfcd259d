"""Scratch arrays, rebinding and slice statements do not keep a loop from its schedule, unless they must."""

import numpy as np
import pytest

from hybrid import HybridWarning, ScheduleError, hybrid, parallel
from hybrid.ir.report import SERIAL
from tests.scheduled import agree, eager, integers, native, normal

ROWS = normal(7, 12, dtype=np.float64)


def done(kernel, args, loop):
    decisions = native(kernel, *args).lowered.report.decisions
    return {each.transformation for each in decisions if each.subject.name == loop}


def check(function, *args):
    """What was done to the loop over `p`, whose fast version must run."""
    kernel = eager(hybrid(function))
    assert not any(label.startswith(SERIAL) for label in agree(kernel, *args))
    return done(kernel, args, "p")


# Rebinding


def edit_distances(s, t, out):
    for p in range(len(s)):
        previous, current = np.arange(t.shape[1] + 1), np.empty(t.shape[1] + 1, np.int64)
        for i in range(s.shape[1]):
            current[0] = i + 1
            for j in range(t.shape[1]):
                current[j + 1] = min(previous[j + 1] + 1, current[j] + 1, previous[j] + (s[p, i] != t[p, j]))
            previous, current = current, previous
        out[p] = previous[t.shape[1]]


def smoothed_rows(a, out):
    for p in range(len(a)):
        x, y = a[p].copy(), np.zeros(a.shape[1])
        for _ in range(3):
            for j in range(1, a.shape[1] - 1):
                y[j] = x[j - 1] + x[j + 1]
            x, y = y, x
        out[p] = x


def chosen_row(a, out):
    for p in range(len(a)):
        row = a[len(a) - 1 - p]
        if a[p, 0] > 0:
            row = a[p]
        for j in range(out.shape[1]):
            out[p, j] = row[j]


def counted(a, out):
    total = 0
    for p in range(len(a)):
        x, y = a[p].copy(), -a[p]
        for _ in range(p):
            x, y = y, x
        total += int(x[0] > y[1])
    return total


def sometimes_one_buffer(a, out):
    for p in range(len(a)):
        x, y = a[p].copy(), np.zeros(a.shape[1])
        if p % 2:
            y = x
        for j in range(1, a.shape[1]):
            y[j] = x[j - 1] + 1
        out[p] = y


def buffers_from_above(a, out):
    x, y = np.zeros(a.shape[1]), np.ones(a.shape[1])
    for p in range(len(a)):
        y[:] = x + a[p]
        x, y = y, x
        out[p] = x


def writes_through_a_view(a, out):
    for p in range(len(a)):
        row = np.zeros(a.shape[1])
        if p % 2:
            row = out[0]
        row[0] = row[0] * 0.5 + a[p, 0]


def views_what_is_written(a, out):
    for p in range(len(a)):
        row = a[p].copy()
        if p:
            row = out[p - 1]
        out[p, 0] = row[0] + 1


def neighbours_conflict(a, out):
    for p in range(1, len(a)):
        x, y = a[p].copy(), -a[p]
        for _ in range(p):
            x, y = y, x
        out[p, 0] = out[p - 1, 0] + x[0]


def test_rows_that_an_iteration_swaps_are_its_own():
    assert "thread_disjoint" in check(edit_distances, integers(3, 9, 6), integers(3, 9, 5), np.zeros(9, np.int64))
    assert "thread_disjoint" in check(chosen_row, ROWS, np.zeros_like(ROWS))
    assert "thread_private" in check(counted, ROWS, ROWS)


def test_the_loops_inside_are_still_scheduled():
    assert "thread_disjoint" in check(smoothed_rows, ROWS, np.zeros_like(ROWS))
    assert "vectorize" in done(eager(hybrid(smoothed_rows)), (ROWS, ROWS), "j")


def test_the_loops_inside_still_test_for_overlap():
    kernel, args = eager(hybrid(sometimes_one_buffer)), (ROWS, np.zeros_like(ROWS))
    assert any("overlap" in label for label in agree(kernel, *args))
    assert "thread_disjoint" in done(kernel, args, "p")


def test_a_view_of_an_input_that_overlaps_the_output_runs_serially():
    kernel = eager(hybrid(chosen_row))
    for step in 1, -1:
        ours, theirs = ROWS.copy(), ROWS.copy()
        kernel(ours, ours[::step])
        chosen_row(theirs, theirs[::step])
        assert (ours == theirs).all()
    assert "`out` and `a` overlap" in kernel.explain()


@pytest.mark.parametrize(
    "function", [buffers_from_above, writes_through_a_view, views_what_is_written, neighbours_conflict]
)
def test_rebinding_that_joins_iterations_is_refused(function):
    assert not check(function, ROWS, np.zeros_like(ROWS))


def test_a_manual_step_may_thread_a_loop_that_rebinds():
    kernel = eager(hybrid(smoothed_rows, auto=False).schedule().parallel("p").build())
    assert agree(kernel, ROWS, np.zeros_like(ROWS))["thread_disjoint"] == 3
    with pytest.raises(ScheduleError, match="same element"):
        hybrid(neighbours_conflict).schedule().parallel("p").build()(ROWS, ROWS.copy())
    with pytest.raises(ScheduleError, match="rebinds"):
        hybrid(smoothed_rows).schedule().split("p", 2).build()(ROWS, ROWS.copy())


def test_a_loop_that_sorts_is_threaded():
    def nearest(a, out):
        for p in range(len(a)):
            out[p] = np.argsort(a[p] ** 2)[: out.shape[1]]

    def in_place(a):
        for p in range(len(a)):
            a[p].sort()

    assert "thread_disjoint" in check(nearest, ROWS, np.zeros((7, 4), np.int64))
    assert "thread_disjoint" in check(in_place, ROWS)


# Scratch from above the loop


def overwritten(a, out):
    tmp = np.empty(a.shape[1])
    for p in range(len(a)):
        for j in range(a.shape[1]):
            tmp[j] = a[p, j] * 2
        out[p] = tmp.sum()


def refilled(a, out):
    tmp = np.ones(4)
    for p in range(len(a)):
        tmp[:] = 0
        for j in range(a.shape[1]):
            tmp[int(abs(a[p, j]) * 9) % 4] += 1
        out[p] = tmp.argmax()


def partly_used(a, out):
    tmp = np.zeros((50, 2))
    for p in range(len(a)):
        for j in range(a.shape[1]):
            tmp[j, 0], tmp[j, 1] = a[p, j], j
        for j in range(a.shape[1]):
            out[p] += tmp[a.shape[1] - 1 - j, 0] * tmp[j, 1]


def there_and_back(a, out):
    n = a.shape[1]
    up, down = np.empty(n), np.empty(n)
    for _ in range(2):
        for p in range(len(a)):
            up[0] = out[p]
            for j in range(1, n):
                up[j] = up[j - 1] * 0.5 + a[p, j]
            down[n - 1] = up[n - 1]
            for j in range(n - 2, -1, -1):
                down[j] = up[j] - down[j + 1] * 0.5
            out[p] = down[0]


def one_short(a, out):
    tmp = np.zeros(a.shape[1])
    for p in range(len(a)):
        for j in range(1, a.shape[1]):
            tmp[j] = a[p, j]
        out[p] = tmp.max()
        tmp[0] = p


def written_sometimes(a, out):
    tmp = np.zeros(a.shape[1])
    for p in range(len(a)):
        for j in range(a.shape[1]):
            if a[p, j] > 0:
                tmp[j] = a[p, j]
        out[p] = tmp.max()


def stops_early(a, out):
    tmp = np.zeros(a.shape[1])
    for p in range(len(a)):
        for j in range(a.shape[1]):
            tmp[j] = a[p, j]
            if a[p, j] > 0:
                break
        out[p] = tmp.max()


def reads_ahead(a, out):
    tmp = np.zeros(a.shape[1] + 1)
    for p in range(len(a)):
        for j in range(a.shape[1]):
            tmp[j] = tmp[j + 1] + a[p, j]
        out[p] = tmp[0]


def every_other(a, out):
    tmp = np.zeros(2 * a.shape[1])
    for p in range(len(a)):
        for j in range(a.shape[1]):
            tmp[2 * j] = a[p, j]
        out[p] = tmp[1]
        tmp[1] = p


def inner_loop_may_be_empty(a, out):
    tmp = np.zeros(1)
    for p in range(len(a)):
        for j in range(p % 2):
            tmp[0] = a[p, j]
        out[p] = tmp[0]


def read_afterwards(a, out):
    tmp = np.zeros(a.shape[1])
    for p in range(len(a)):
        tmp[:] = a[p]
        out[p] = tmp.max()
    return tmp[0]


def returned(a, out):
    tmp = np.zeros(a.shape[1])
    for p in range(len(a)):
        tmp[:] = a[p]
        out[p] = tmp.max()
    return tmp[1:]


def read_in_the_next_round(a, out):
    tmp, rounds = np.zeros(a.shape[1]), 0
    while rounds < 2:
        rounds += 1
        out[0] = tmp[0]
        for p in range(1, len(a)):
            tmp[:] = a[p]
            out[p] = tmp.max()


@pytest.mark.parametrize("function", [overwritten, refilled, partly_used, there_and_back])
def test_each_iteration_gets_its_own_scratch(function):
    assert {"privatize", "thread_disjoint"} <= check(function, ROWS, np.zeros(7))


@pytest.mark.parametrize(
    "function",
    [
        *(one_short, written_sometimes, stops_early, reads_ahead, every_other, inner_loop_may_be_empty),
        *(read_afterwards, returned, read_in_the_next_round),
    ],
)
def test_scratch_that_passes_something_on_is_shared(function):
    assert "privatize" not in check(function, ROWS, np.zeros(7))


def sized(a, out, n):
    tmp = np.empty(n)
    for p in parallel(len(a)):
        for j in range(n):
            tmp[j] = a[p, j]
        out[p] = tmp.max()


def test_scratch_is_allocated_even_if_the_loop_is_empty():
    kernel = eager(hybrid(sized))
    with pytest.raises(ValueError, match="negative"):
        kernel(ROWS[:0], np.zeros(0), -1)
    with pytest.raises(MemoryError):
        kernel(ROWS[:0], np.zeros(0), 2**58)


def test_copies_that_are_too_large_leave_the_inner_loops_their_schedule():
    kernel = eager(hybrid(sized), "avx2", scratch_bytes=200)
    assert agree(kernel, ROWS, np.zeros(7), 8)["thread_disjoint"] == 3
    assert agree(kernel, ROWS, np.zeros(7), 9)["thread_disjoint"] == 3 * len(ROWS)


def test_a_request_for_threads_still_warns_of_shared_scratch():
    @hybrid
    def kernel(a, out):
        tmp = np.zeros(1)
        for p in parallel(len(a)):
            tmp[0] = tmp[0] * 0.5 + a[p, 0]
            out[p] = tmp[0]

    with pytest.warns(HybridWarning, match="runs serially"):
        agree(kernel, ROWS, np.zeros(7))


# Slice statements


def diffuse(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.25 * (a[:-2] + 2 * a[1:-1] + a[2:])
        a[1:-1] = 0.25 * (b[:-2] + 2 * b[1:-1] + b[2:])


def relax(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[1:-1, 1:-1])
        a[:] = b


def swapping(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.25 * (a[:-2] + 2 * a[1:-1] + a[2:])
        a, b = b, a


@pytest.mark.parametrize(("function", "shape"), [(diffuse, (40,)), (relax, (6, 20)), (swapping, (40,))])
def test_slice_statements_in_a_time_loop_are_vectorised(function, shape):
    kernel, args = hybrid(function), (normal(*shape), np.zeros(shape, np.float32), 3)
    assert not agree(kernel, *args)
    assert not allocations(kernel, *args)
    assert "not vectorised" not in kernel.explain()
    assert "partly" not in kernel.explain()
    assert "threaded, vectorised" in kernel.explain()


def history(u):
    for t in range(len(u) - 1):
        u[t + 1, 1:-1] = u[t, :-2] - 2 * u[t, 1:-1] + u[t, 2:]


def mirrored_edges(u):
    for _ in range(2):
        u[0, :] = u[1, ::-1]
        u[:, -1] = u[::-1, -2]


def first_and_last(u):
    u[0] = u[-1, ::-1]


def named_earlier(u):
    for t in range(len(u) - 1):
        at = t + 1
        row = u[at, ::-1]
        at -= 1
        u[at + 1] = row


def allocations(kernel, *args):
    """In the version that runs when every test passes."""
    text = kernel.compile(*args).script(optimized=True)
    return text.split("tally(")[0].count("np.empty")


@pytest.mark.parametrize("function", [history, mirrored_edges])
def test_different_rows_of_one_array_need_no_buffer(function):
    kernel = hybrid(function)
    assert not agree(kernel, ROWS)
    assert not allocations(kernel, ROWS)
    ours, theirs = normal(30), normal(30)
    kernel(np.lib.stride_tricks.as_strided(ours, (7, 12), (4, 4)))
    function(np.lib.stride_tricks.as_strided(theirs, (7, 12), (4, 4)))
    assert (ours == theirs).all()


@pytest.mark.parametrize(("function", "rows"), [(first_and_last, 1), (named_earlier, 4)])
def test_rows_that_may_be_one_keep_their_buffer(function, rows):
    ours, theirs = ROWS[:rows].copy(), ROWS[:rows].copy()
    hybrid(function)(ours)
    function(theirs)
    assert (ours == theirs).all()


def test_slices_that_broadcast_or_overlap_take_the_other_version():
    kernel = hybrid(diffuse)
    ours, theirs = normal(41), normal(41)
    kernel(ours[1:], ours[:-1], 2)
    diffuse(theirs[1:], theirs[:-1], 2)
    assert (ours == theirs).all()
    assert any("broadcast" in label for label in agree(hybrid(swapping), normal(3), normal(9), 1))
