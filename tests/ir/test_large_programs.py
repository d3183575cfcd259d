"""The work of compiling grows with the program and no faster. It is counted here, since time would be noisy."""

from itertools import pairwise

import numpy as np
import pytest

from hybrid import CompileError, from_source
from hybrid.codegen.llvm import statements
from hybrid.frontend.state import budget, limits
from hybrid.ir import nodes as n
from hybrid.ir.obstacles import TooLarge
from hybrid.ir.schedule.driver import MAX_NEST_DEPTH
from hybrid.ir.traverse import find
from tests.frontend import agreement
from tests.scheduled import agree, eager, native, normal


def kernel_of(parameters, *lines):
    return from_source(f"def kernel({parameters}):\n" + "".join(f"    {line}\n" for line in lines))


def doubling_helpers(depth):
    helpers = [f"def h{i}(x):\n    y = h{i - 1}(x)\n    return h{i - 1}(y + {i})\n" for i in range(1, depth + 1)]
    return from_source("".join(["def h0(x):\n    return x * 3 % 1001\n", *helpers]))


@pytest.mark.parametrize(
    "kernel",
    [
        doubling_helpers(17),
        doubling_helpers(30),
        kernel_of("x", "for i in range(4000):", *["    x += (1, 2.0, 'x')[i % 2]"] * 50, "return x"),
    ],
    ids=["just too many helpers", "far too many", "unrolled"],
)
def test_too_many_statements_are_refused_without_translating_them(kernel, monkeypatch):
    spend, translated = budget.Budget.spend, []
    monkeypatch.setattr(budget.Budget, "spend", lambda *args, **more: translated.append(1) or spend(*args, **more))
    with pytest.raises(CompileError, match=f"more than {limits.STATEMENTS} statements"):
        kernel.emulate(1)
    assert len(translated) < limits.STATEMENTS / 10


def test_a_rehearsal_leaves_no_trace_in_the_kernel(monkeypatch):
    monkeypatch.setattr(budget, "_PATIENCE", 10)
    agreement.agree(doubling_helpers(4), 5)


def test_only_the_inner_levels_of_a_deep_nest_are_scheduled():
    kernel, depth = kernel_of("a, out", "out += a"), MAX_NEST_DEPTH + 6
    a = normal(2, *[1] * (depth - 3), 3, 20)
    assert "vectorize" in agree(eager(kernel), a, a + 1)
    assert TooLarge(f"{MAX_NEST_DEPTH} loops deep") in {
        r.obstacle for r in native(eager(kernel), a, a).lowered.report.refusals
    }


def test_the_test_for_overlap_grows_with_the_arrays_and_not_with_their_pairs():
    names = [f"a{i}" for i in range(12)]
    updates = [f"    {name}[i] += {other}[i]" for name, other in pairwise(names)]
    kernel = eager(kernel_of(", ".join(names), "for i in range(len(a0)):", *updates))
    arrays = [normal(40) + i for i in range(12)]
    assert "vectorize" in agree(kernel, *arrays)
    assert len(find(native(kernel, *arrays).optimized.body, n.Disjoint)) <= len(names)
    for first, second in (0, 1), (3, 11), (10, 11):
        results = []
        for run in kernel, kernel.py_func:
            given, shared = [array.copy() for array in arrays], normal(41)
            given[first], given[second] = shared[1:], shared[:-1]
            run(*given)
            results.append(given)
        np.testing.assert_array_equal(*results)
    assert "two of its arrays overlap" in kernel.compile(*arrays).explain()


def test_each_of_a_long_run_of_checks_still_raises():
    count = statements._KNOWN_CHECKS + 12
    kernel = kernel_of("a", "return " + " + ".join(f"a[{i}]" for i in range(count)))
    assert kernel(np.ones(count)) == count
    for length in range(count):
        with pytest.raises(IndexError, match=f"index {length} is out of bounds"):
            kernel(np.ones(length))
