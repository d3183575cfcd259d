import warnings

import numpy as np
import pytest

from hybrid import HybridWarning, from_source


def warnings_of(source, *args):
    """The result, and the line and text of each warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = from_source(f"import numpy as np\n{source}").emulate(*args)
    assert all(warning.category is HybridWarning for warning in caught)
    return result, [(warning.lineno - 1, str(warning.message)) for warning in caught]


@pytest.mark.parametrize(
    ("expression", "value", "wrapped", "type"),
    [
        ("x * x", 2**32 + 1, 2**33 + 1, "int64"),
        ("x << 62", 2, -(2**63), "int64"),
        ("x ** 70", 2, 0, "int64"),
        ("x + x", np.int8(100), -56, "int8"),
        ("x - 2", np.uint8(1), 255, "uint8"),
        ("-x", np.int16(-(2**15)), -(2**15), "int16"),
    ],
)
def test_integer_overflow_warns_once_with_its_line(expression, value, wrapped, type):
    result, found = warnings_of(f"def f(x):\n    for _ in range(5):\n        y = {expression}\n    return y", value)
    assert result == wrapped
    assert found == [(3, f"`{expression}` overflows {type}, and wraps around")]


def test_floats_and_deliberate_casts_do_not_warn():
    source = "def f(x, k):\n    return x * x, x / 0, np.sqrt(-x), np.int8(k)"
    result, found = warnings_of(source, np.float32(1e30), np.int64(300))
    assert (str(result[:3]), result[3], found) == ("(np.float32(inf), np.float32(inf), np.float32(nan))", 44, [])


UNWRITTEN = """\
def f(k):
    a = np.empty((2, 3))
    fill(a[0, ::-1])
    b = a.T
    return b[1, k]

def fill(row):
    for i in range(len(row)):
        row[i] = 0

def main(k):
    return f(k)
"""


def test_reading_what_was_never_written_warns_through_views_and_helpers():
    assert warnings_of(UNWRITTEN, 0) == (0, [])
    assert warnings_of(UNWRITTEN, 1)[1] == [(5, "`b[1, k]` reads an element that was never written")]


def test_accumulating_into_np_empty_warns():
    source = "def f(x):\n    out = np.empty(2)\n    for v in x:\n        out[0] += v\n    return out"
    assert [line for line, _ in warnings_of(source, np.ones(3))[1]] == [4]


def test_an_array_that_may_be_an_argument_or_scratch_warns_only_as_scratch():
    source = "def f(x, fresh):\n    a = x\n    if fresh:\n        a = np.empty(2)\n    return a[0]"
    assert warnings_of(source, np.ones(2), False) == (1, [])
    assert len(warnings_of(source, np.ones(2), True)[1]) == 1


def test_array_expressions_and_fills_count_as_written():
    source = "def f(x):\n    a = x + 1\n    b = np.empty(3)\n    b[:] = np.full(3, 2.0)\n    return (a * b).sum()"
    assert warnings_of(source, np.ones(3)) == (12, [])
