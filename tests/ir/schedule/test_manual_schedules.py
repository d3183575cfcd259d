"""Manual schedules give the emulator's bits, or are refused."""

import itertools

import numpy as np
import pytest

from benchmarks import kernels
from benchmarks import second_tier_kernels as relatives
from hybrid import Const, ScheduleError, hybrid
from hybrid.ir import nodes as n
from hybrid.ir.traverse import find
from tests.scheduled import agree, eager, integers, native, normal

CONVOLUTION = normal(2, 2, 5, 23), normal(3, 2, 2, 3), normal(2, 3, 4, 21)
PRODUCT = normal(7, 5), normal(5, 11), normal(7, 11)


@hybrid(auto=False)
def initialised_first(a, b, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 1
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


@hybrid(auto=False)
def summed_aside(a, b, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@hybrid
def wavefront(u):
    for i in range(1, u.shape[0]):
        for j in range(u.shape[1] - 1):
            u[i, j] += u[i - 1, j + 1]
    for i in range(u.shape[0]):
        u[i, 0] = i


def fast_loops(kernel, *args):
    guard = next(stmt for stmt in native(kernel, *args).optimized.body if isinstance(stmt, n.If))
    return [loop.var.name for loop in find(guard.then, n.For) if not loop.var.temporary]


@pytest.mark.parametrize("auto", [True, False])
def test_a_tiled_convolution(auto):
    schedule = eager(kernels.conv2d.with_options(auto=auto)).schedule().split("x", 8, names=("xo", "xi"))
    kernel = schedule.reorder("k", "y", "xo", "c", "r", "s", "xi").vectorize("xi").parallel("k").build()
    assert agree(kernel, *CONVOLUTION).keys() == {"vectorize", "thread_disjoint"}
    assert fast_loops(kernel, *CONVOLUTION) == ["b", "k", "y", "xo", "c", "r", "s", "xi"]


@pytest.mark.parametrize("kernel", [initialised_first, summed_aside])
def test_a_reduction_moves_outside_the_outputs(kernel):
    moved = kernel.schedule().reorder("k", "i", "j").build()
    assert not agree(moved, *PRODUCT)
    assert fast_loops(moved, *PRODUCT)[:5] == ["i", "j", "k", "i", "j"]


@pytest.mark.parametrize(
    ("steps", "loops"),
    [
        (lambda s: s.tile("i", "j", 4, 3), ["i_outer", "j_outer", "i_inner", "j_inner", "k"]),
        (lambda s: s.split("j", 4).reorder("j_inner", "j_outer"), ["i", "j_inner", "j_outer", "k"]),
        (lambda s: s.split("k", 2).unroll("k_inner"), ["i", "j", "k_outer"]),
        (lambda s: s.fuse("i", "j", name="both").parallel("both"), ["both", "k"]),
        (lambda s: s.fuse("i", "j").split("i_j", 5).parallel("i_j_outer"), ["i_j_outer", "i_j_inner", "k"]),
    ],
)
def test_sizes_need_not_divide(steps, loops):
    kernel = steps(eager(summed_aside).schedule()).build()
    assert not any(label.startswith("serial") for label in agree(kernel, *PRODUCT))
    assert fast_loops(kernel, *PRODUCT) == loops


def test_a_scatter_may_be_asked_to_thread():
    kernel = eager(kernels.scatter_add_rows.with_options(auto=False)).schedule().parallel("e").vectorize("f").build()
    assert agree(kernel, normal(30, 20), integers(4, 30), normal(4, 20)).keys() >= {"thread_owned", "vectorize"}


def test_integer_sums_may_change_order_and_float_sums_may_not():
    kernel = relatives.depthwise_conv.schedule().reorder("s", "r").build()
    agree(kernel, integers(9, 2, 4, 5), integers(9, 2, 3, 3), integers(9, 2, 2, 3))
    with pytest.raises(ScheduleError, match=r"write to `out\[c, y, x\]`"):
        kernel.compile(normal(2, 4, 5), normal(2, 3, 3), normal(2, 2, 3))


@pytest.mark.parametrize(
    "steps", [lambda s: s.reorder("j", "i"), lambda s: s.parallel("i"), lambda s: s.tile("i", "j", 2, 2)]
)
def test_a_step_that_could_change_the_result_shows_both_accesses(steps):
    with pytest.raises(ScheduleError) as caught:
        steps(wavefront.schedule()).build().compile(normal(4, 4))
    assert "write to `u[i, j]`" in str(caught.value) and "read of `u[i - 1, j + 1]`" in str(caught.value)


def test_the_second_loop_of_a_name():
    assert "thread_disjoint" in agree(eager(wavefront).schedule().parallel("i#2").build(), normal(9, 4))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda s: s.parallel("q"), "there is no loop `q`; the loops are: i, j, i#2"),
        (lambda s: s.split("j", 2).parallel("j"), "there is no loop `j`"),
        (lambda s: s.split("j", 2, names=("i", "z")), "already a loop `i`"),
        (lambda s: s.split("j", 0), "factor must be an integer"),
        (lambda s: s.reorder("j", "j"), "distinct"),
        (lambda s: s.reorder("j", "i#2"), "not nested"),
        (lambda s: s.fuse("j", "i"), "cannot fuse"),
        (lambda s: s.unroll("j"), "split it first"),
    ],
)
def test_steps_that_do_not_apply(steps, message):
    with pytest.raises(ScheduleError, match=message):
        steps(wavefront.schedule()).build().compile(np.zeros((4, 4)))


def skewed(u, rows: Const, columns: Const, di: Const, dj: Const):
    for i in range(1, 5) if rows > 0 else range(4, 0, -1):
        for j in range(1, 5) if columns > 0 else range(4, 0, -1):
            u[i, j] = u[i + di, j + dj] * 2 + 1


@pytest.mark.parametrize(("rows", "columns"), list(itertools.product((1, -1), repeat=2)))
def test_a_reorder_knows_which_way_each_loop_runs(rows, columns):
    kernel = hybrid(skewed, auto=False).schedule().reorder("j", "i").build()
    for di, dj in itertools.product((1, -1), repeat=2):
        args = normal(6, 6), rows, columns, di, dj
        if di * rows == dj * columns:  # the neighbour comes first, or last, in either order
            agree(kernel, *args)
        else:
            with pytest.raises(ScheduleError, match="may touch the same element"):
                kernel(*args)


def test_a_reorder_with_steps_known_only_at_run_time_keeps_the_answer():
    def given(u, start, stop, step):
        for i in range(1, 5):
            for j in range(start, stop, step):
                u[i, j] = u[i - 1, j - 1] * 2 + 1

    def loaded(u, steps):
        for t in range(len(steps)):
            step = steps[t]
            for i in range(1, 5):
                for j in range(3, 3 + 2 * step, step):
                    u[i, j] = u[i - 1, j - 1] * 2 + 1

    swapped = [hybrid(function).schedule().reorder("j", "i").build() for function in (given, loaded)]
    assert not agree(swapped[0], normal(6, 6), 1, 5, 1)
    assert any("step is negative" in label for label in agree(swapped[0], normal(6, 6), 4, 0, -1))
    with pytest.raises(ScheduleError, match="may touch the same element"):
        swapped[1](normal(6, 6), np.array([-1]))


def test_a_statement_does_not_overtake_an_earlier_iteration_of_a_descending_loop():
    @hybrid
    def upwards(u):
        for i in range(u.shape[0] - 2, 0, -1):
            u[i, 0] = u[i + 1, 1] + 1
            for j in range(1, u.shape[1]):
                u[i, j] = u[i, 0] + j

    with pytest.raises(ScheduleError, match="may touch the same element"):
        upwards.schedule().reorder("j", "i").build()(normal(6, 6))
