"""Functions that call themselves."""

import threading

import numpy as np
import pytest

import hybrid
from tests.frontend.agreement import Cases, numbers, refused

case = Cases()


@case(12)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def _odd(n):
    return n != 0 and even(n - 1)


@case(91)
def even(n):
    return True if n == 0 else _odd(n - 1)


@case(numbers(41))
def merge_sort(a):
    if len(a) < 2:
        return a.copy()
    left, right = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :])
    return np.sort(np.concatenate((left, right)))


def _place(board, row, found):
    if row == len(board):
        found.append(board.copy())
        return
    for column in range(len(board)):
        if any(board[r] == column or abs(board[r] - column) == row - r for r in range(row)):
            continue
        board[row] = column
        _place(board, row + 1, found)
        if len(found) == 3:
            break


@case(6)
def queens(n):
    found = []
    _place(np.zeros(n, np.int64), 0, found)
    return found


def _halved(x, depth, parent=None):
    if depth == 0:
        return x, parent
    return _halved(x / 2, depth - 1, depth)


@case(np.float32(5), 3)
def types_widen(x, depth):
    return _halved(x, depth)


@case(numbers(2, 3, 4))
def by_rank(a):
    return sum(by_rank(row) for row in a) if a.ndim else a


@case(5)
def nested(n):
    def paths(i, j):
        return 1 if i == n or j == n else paths(i + 1, j) + paths(i, j + 1)

    return paths(0, 0)


@case(1, raises=RecursionError)
def endless(n):
    return endless(n + 1)


test_as_in_python = case.test()


@hybrid.script
def depth_of(n):
    return 0 if n == 0 else 1 + depth_of(n - 1)


def test_depth_takes_none_of_a_threads_stack_and_has_a_limit():
    found = [depth_of(1)]
    before = threading.stack_size(1 << 17)
    try:
        (thread := threading.Thread(target=lambda: found.append(depth_of(100_000)))).start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert found == [1, 100_000]
    with pytest.raises(RecursionError):
        depth_of(10**9)


@hybrid.script
def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def test_recursion_has_a_gradient():
    assert hybrid.grad(power).emulate(2.0, 5) == 80


def test_a_tuple_that_grows_with_each_call_is_refused():
    def longer(path, n):
        return len(path) if n == 0 else longer((*path, n), n - 1)

    refused("arguments of the same kinds", longer, (), 3)
