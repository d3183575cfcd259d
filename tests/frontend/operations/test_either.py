"""Values that are None on some paths, or a number on one and an array on another."""

import enum

import numpy as np

import hybrid
from hybrid.api.kernel import versions_of
from tests.frontend.agreement import Cases, numbers, refused

case = Cases()
X = np.array([3, -1, 4, -1, 5])


@case(X, 4)
@case(X, 9)
def found_or_none(x, wanted):
    for i in range(len(x)):
        if x[i] == wanted:
            return i, x[:i]
    return None


@case(X)
@case(-abs(X), raises=TypeError)
def used_without_a_test(x):
    best = None
    for v in x:
        if v > 0 and (best is None or v > best):
            best = v
    return best + 1


@case(X)
@case(-X)
def none_means_something(x):
    limit = x[0] if x[0] > 0 else None
    print(limit, limit == None, limit or 7, isinstance(limit, np.integer))  # noqa: E711
    return x[:limit], np.clip(x, 0, limit), [limit for _ in range(len(x))]


@case(numbers(100, 3), 100)
@case(numbers(100, 3), 0)
def sum_of_rows(rows, n):
    total = 0
    for i in range(n):
        total += rows[i]
    return total


@case(X, 3)
@case(X, 0)
def widened(x, n):
    y = x
    for _ in range(n):
        y = y * 0.5 + 1
    y[0] = 7
    return y, y.sum() > 13, [v for v in y][1:] == [-1, 4, -1, 5]


@case(numbers(5, 2))
def previous_row(rows):
    previous, steps = None, []
    for row in rows:
        if previous is not None:
            steps.append((row - previous).max())
        previous = row
    return steps, previous.shape


Status = enum.Enum("Status", "RUNNING NEGATIVE LARGE DONE FAILED")


@case(X)
@case(abs(X))
def constants_chosen_by_data(x):
    status, notes = Status.RUNNING, []
    for v in x:
        if status is Status.RUNNING and (v < 0 or v > 4):
            status = Status.NEGATIVE if v < 0 else Status.LARGE
        notes.append("odd" if v % 2 else "even")
    return status, status == Status.LARGE, status.value, notes, f"{notes[-1]}!"


test_as_in_python = case.test()


def test_an_argument_that_decides_between_none_and_a_number_makes_no_versions():
    kernel = hybrid.script(lambda x: None if x < 0 else x)
    assert [kernel.emulate(x) for x in (-1.0, 2.0, 3.0)] == [None, 2.0, 3.0]
    assert len(versions_of(kernel).made) == 1


def test_a_rank_that_grows_without_end_is_refused():
    def deeper(x, n):
        for _ in range(n):
            x = x[None]
        return x

    refused("on one path", deeper, X, 2)
