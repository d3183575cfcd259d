"""`explain()` says what is so, and advises only what works."""

import re

import numpy as np
import pytest

from benchmarks import second_tier_kernels as relatives
from hybrid import hybrid
from hybrid.api.kernel import variant
from hybrid.codegen.machine import describe, host
from hybrid.ir import obstacles as o
from tests.scheduled import integers, native, normal

X, GRID, INDEX = np.ones(9), np.ones((9, 9)), np.arange(9)


def clear_least(x):
    best, at = np.inf, -1
    for i in range(len(x)):
        if x[i] < best - 1:
            best, at = x[i], i
    return at


def total(x):
    result = 0
    for value in x:
        result += value
    return result


def decaying_total(x):
    result = 0.0
    for i in range(len(x)):
        result = result / 2 + x[i]
    return result


def first_large(x):
    for i in range(len(x)):
        if x[i] > 3:
            return i
    return -1


def noisy(x, shift):
    for i in range(len(x)):
        x[i] *= 2
        if shift:
            print(i)


def noisy_prefix(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]
        print(i)


def stepped(x, step):
    for i in range(0, len(x), step):
        x[i] = 0


def copy(x, out):
    for i in range(len(x)):
        out[i] = x[i] + 1


def column(x, out):
    for i in range(len(x)):
        out[i, 0] = x[i, 1]


def quotients(x, out):
    for i in range(len(x)):
        out[i] = 99 // x[i]


def swapping(a, b, steps):
    for _ in range(steps):
        b[1:-1] = a[2:] + a[:-2]
        a, b = b, a


def wandering(index, out):
    for i in range(len(index)):
        at = index[i]
        while out[at] > 1:
            out[at] /= 2


@pytest.mark.parametrize(
    ("function", "args", "thread", "vectorize"),
    [
        (clear_least, (X,), o.Carried, o.Carried),
        (decaying_total, (X,), o.Carried, o.Carried),
        (first_large, (X,), o.EndsEarly, o.EndsEarly),
        (noisy_prefix, (X,), o.Prints, o.Prints),
        (stepped, (X, 2), o.VariableStep, o.VariableStep),
        (column, (GRID, GRID), None, o.Scattered),
        (quotients, (INDEX, INDEX), None, o.ScalarOperation),
        (quotients, (INDEX[::2], INDEX), None, o.ScalarOperation),
        (wandering, (INDEX, X), o.MayStall, o.MayStall),
        (relatives.weighted_histogram, (INDEX, X, X), None, o.Conflict),
    ],
)
def test_each_refusal_has_its_obstacle_and_no_advice_that_would_not_help(function, args, thread, vectorize):
    refusals = native(hybrid(function), *args).lowered.report.refusals
    found = {refusal.aim: type(refusal.obstacle) for refusal in refusals}
    assert (found.get("thread"), found.get("vectorize")) == (thread, vectorize)
    assert not any(refusal.advice for refusal in refusals)


def test_one_obstacle_to_both_aims_is_one_line():
    line = clear_least.__code__.co_firstlineno
    assert hybrid(clear_least).explain(X).splitlines() == [
        "clear_least(x: float64[:])",
        f"line {line + 2}: for i",
        f"    not threaded, not vectorised: `best` (line {line + 4}) outlives an iteration",
        "No call so far fell back to the serial version.",
    ]


def test_a_scatter_is_told_what_was_done_and_what_is_still_checked():
    text = relatives.weighted_histogram.explain(integers(4, 9), normal(9), normal(4))
    assert "each thread owns part of `out`" in text
    assert "not vectorised: the write to `out[codes[i]]`" in text
    assert "still checks `out[codes[i]]` for IndexError" in text


def test_following_the_advice_lifts_the_obstacle():
    assert "fastmath=True would let threads share the sum" in hybrid(total).explain(X)
    assert "    threaded: " in hybrid(total, fastmath=True).explain(X)

    assert "without the print it would be threaded" in hybrid(noisy).explain(X, True)
    assert "    threaded: " in hybrid(noisy).explain(X, None)

    plain = variant(hybrid(copy), target=describe(host().triple))  # where there are gathers, LLVM may use them
    assert "contiguous `x` and `out` would let it be vectorised" in plain.explain(X[::2], X[::2])
    assert "    vectorised, " in plain.explain(X, X)


@pytest.mark.parametrize(("dtype", "fastmath"), [("int64", False), ("float64", False), ("float64", True)])
def test_a_sum_is_called_vectorised_if_its_code_is(dtype, fastmath):
    compiled = hybrid(total, fastmath=fastmath).compile(X.astype(dtype))
    is_wide = bool(re.search(r"add (reassoc contract )?<\d+ x ", compiled.llvm()))
    assert is_wide == (dtype == "int64" or fastmath)
    assert ("    vectorised by LLVM" in compiled.explain()) == is_wide != ("not vectorised" in compiled.explain())


def test_a_loop_is_not_called_threaded_for_the_sake_of_its_border():
    @hybrid
    def prefix(x, out):
        for i in range(len(x)):
            out[i] = x[i] if i == 0 else out[i - 1] + x[i]

    text = prefix.explain(X, X)
    assert "only partly threaded" in text and "`out[i - 1]`" in text
    assert "    threaded" not in text and "times the ways" not in text and "    vectorised" not in text


def test_the_loops_behind_an_expression_are_one_line_in_the_users_file():
    @hybrid
    def summary(x):
        return np.sum(x * x), np.sort(x)

    line = summary.__code__.co_firstlineno + 2
    assert summary.explain(X).splitlines()[1:-1] == [
        f"line {line}: np.sum(x * x)",
        "    threaded, vectorised",
        f"line {line}: np.sort(x)",
        "    only partly threaded, only partly vectorised",
    ]


def test_a_helpers_loop_is_named_with_the_lines_that_call_it():
    @hybrid
    def twice(x, y):
        first = total(x)
        return first + total(y)

    own, line = total.__code__.co_firstlineno + 2, twice.__code__.co_firstlineno
    assert f"line {own}: for value (in total, from line {line + 2}, {line + 3})" in twice.explain(X, X)


def test_a_swap_is_named_as_what_keeps_a_loop_from_being_scheduled():
    line = swapping.__code__.co_firstlineno + 3
    assert f"not scheduled as a whole: line {line} rebinds" in hybrid(swapping).explain(X, X, 3)


def test_a_kernel_explains_itself_without_running():
    kernel, x = hybrid(copy), np.zeros(4)
    with pytest.raises(TypeError, match="missing 2 required"):
        kernel.explain()
    assert kernel.explain(X[:4], out=x) == kernel.compile(X, x).explain()
    assert not x.any()
    kernel(INDEX[:4], x)
    assert re.findall(r"^copy\(x: (\w+)", kernel.explain(), re.MULTILINE) == ["float64", "int64"]
