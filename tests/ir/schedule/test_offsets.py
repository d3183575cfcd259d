"""Offsets and strides that only look like conflicts, and their neighbours that are."""

import numpy as np
import pytest

from hybrid import ScheduleError, hybrid
from hybrid.ir.report import SERIAL
from tests.scheduled import agree, eager, fired, native, normal

X = normal(40)
BOTH = {"thread_disjoint", "vectorize"}


def shifted(x, offsets, out):
    for i in range(len(x)):
        out[offsets[1] + i] += x[i]


def named_and_conditional(x, offsets, out):
    for i in range(len(x)):
        if x[i] > 0:
            at = offsets[1] + 2 * i
            out[at] = x[i]
            out[at + 1] = -x[i]


def varying_offset(x, offsets, out):
    for i in range(len(x)):
        out[offsets[i % 2] + i] = x[i]


def two_offsets(x, offsets, out):
    for i in range(len(x)):
        out[offsets[1] + i] = out[offsets[0] + i] + x[i]


def written_offset(x, offsets, out):
    for i in range(len(x)):
        out[offsets[1] + i] = x[i]
        offsets[1] = i % 2


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
@pytest.mark.parametrize("function", [shifted, named_and_conditional])
def test_an_offset_that_is_loaded_but_never_written(function, dtype):
    assert agree(eager(hybrid(function)), X, np.array([2, 3], dtype), normal(90)).keys() == BOTH


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
@pytest.mark.parametrize("function", [varying_offset, two_offsets, written_offset])
def test_an_offset_that_differs_is_a_conflict(function, dtype):
    kernel, args = eager(hybrid(function)), (X, np.array([2, 3], dtype), normal(90))
    agree(kernel, *args)
    assert not BOTH & fired(kernel, *args)


def test_an_int32_argument_as_offset():
    def kernel(x, offset, out):
        for i in range(len(x)):
            out[offset + i] = x[i]

    assert agree(eager(hybrid(kernel)), X, np.int32(5), normal(45)).keys() == BOTH


@pytest.mark.filterwarnings("ignore:.*wraps around")
@pytest.mark.parametrize("offset", [-1, 60, 2**31 - 1, -(2**31)])
def test_an_int32_offset_out_of_range_raises_as_the_serial_loop_does(offset):
    kernel, args = eager(hybrid(shifted)), (X, np.array([0, offset], np.int32), normal(90))
    with pytest.raises(IndexError) as expected:
        kernel.emulate(*args)
    with pytest.raises(IndexError) as got:
        kernel(*args)
    assert str(got.value) == str(expected.value)


@pytest.mark.filterwarnings("ignore:.*wraps around")
def test_int32_sums_that_wrap_into_range_are_not_widened():
    def two_loaded(x, offsets, out):
        for i in range(len(x)):
            out[offsets[0] + i + offsets[1]] = x[i]

    def scaled(x, offset, out):
        for i in range(len(x)):
            out[offset * 4 + i] = x[i]

    def long_rows(x, stride, out):
        for i in range(len(x)):
            out[stride * i * 4] = x[i]

    agree(eager(hybrid(two_loaded)), X, np.full(2, -(2**31), np.int32), normal(40))
    agree(eager(hybrid(scaled)), X, np.int32(2**30), normal(40))
    agree(eager(hybrid(long_rows)), X, np.int32(2**30), normal(40))


def rows(out, count, n, m):
    for i in range(count):
        for j in range(n + m):
            out[i * (n + m) + j] += i - j


def left_part(out, count, n, m):
    for i in range(count):
        for j in range(n):
            out[i * (n + m) + j] = i - j


def difference(out, count, n, m):
    for i in range(count):
        for j in range(n - m):
            out[i * (n - m) + j] = i - j


def planes(out, count, n, m):
    for i in range(count):
        for k in range(m + 2):
            for j in range(n + 1):
                out[(i * (m + 2) + k) * (n + 1) + j] = i - j * k


def one_too_long(out, count, n, m):
    for i in range(count):
        for j in range(n + m + 1):
            out[i * (n + m) + j] = i - j


def done(kernel, args):
    return {(each.subject.name, each.transformation) for each in native(kernel, *args).lowered.report.decisions}


@pytest.mark.parametrize("function", [rows, left_part, difference, planes])
@pytest.mark.parametrize("m", [0, 3])
def test_a_stride_that_is_a_sum(function, m):
    kernel, args = eager(hybrid(function)), (np.zeros(400), 5, 11, m)
    assert agree(kernel, *args).keys() == BOTH
    assert {("i", "thread_disjoint"), ("j", "vectorize")} <= done(kernel, args)
    assert not {"interchange", "distribute"} & fired(kernel, *args)


@pytest.mark.filterwarnings("ignore:.*wraps around")
@pytest.mark.parametrize(("n", "m"), [(11, -2), (4, -4), (3, 2**63 - 3)])
def test_rows_that_overlap_or_wrap_run_serially(n, m):
    count = 5 if m < 0 else 1
    assert all(label.startswith(SERIAL) for label in agree(eager(hybrid(left_part)), np.zeros(99), count, n, m))


def test_rows_longer_than_their_stride_conflict():
    kernel, args = eager(hybrid(one_too_long)), (np.zeros(99), 5, 11, 3)
    agree(kernel, *args)
    assert ("i", "thread_disjoint") not in done(kernel, args)


def test_the_inner_half_of_a_split_may_go_outside_and_to_threads():
    def plus_one(x, out):
        for i in range(len(x)):
            out[i] = x[i] + 1

    def in_pairs(x, out):
        for i in range(len(x)):
            out[i] = out[i + 1] + x[i]

    def cyclic(function):
        steps = hybrid(function).schedule().split("i", 4, names=("io", "ii")).reorder("ii", "io").parallel("ii")
        return eager(steps.build())

    assert "thread_disjoint" in agree(cyclic(plus_one), X[:37], normal(37))
    with pytest.raises(ScheduleError, match="same element"):
        cyclic(in_pairs)(X, normal(41))
