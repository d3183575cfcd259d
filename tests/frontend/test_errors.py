"""What is outside the language is refused at its line, with advice, and before anything runs."""

import time

import numpy as np
import pytest

import hybrid
from hybrid import CompileError, HybridWarning

PREAMBLE = """\
import math, random, logging
import numpy as np
log = logging.getLogger()
def countdown(n): return countdown(n - 1) if n else 0
def maker(n): return lambda: n
def power(x): return {x: x}[x:]
def kernel(a, m, n):
    a[0] = 1
"""

# The statement, the part that the carets mark, and words of the message.
REFUSED = [
    ("x = m[0, n, 0]", "m[0, n, 0]", "`m` has 2 dimensions, but 3 indices are given"),
    ("x = a[0][1]", "a[0][1]", "cannot be indexed"),
    ("x = a.shape[1]", "a.shape[1]", "out of range"),
    ("x, y, z = m.shape", "x, y, z", "expected 3 values"),
    ("a[0] = m[0]", "a[0] = m[0]", "is one element"),
    ("a[:] += m", "a[:] += m", "does not fit"),
    ("x = a[n / 2]", "a[n / 2]", "Use `//`"),
    ("x = a[n > 0]", "a[n > 0]", "Use int()"),
    ("x = a[a]", "a[a]", "integers or bools"),
    ("if np.ones(2): pass", "np.ones(2)", ".any()"),
    ("x = {'a': 2}", "{'a': 2}", "named tuple"),
    ("x = []; x.truncate(1)", "x.truncate", "no attribute"),
    ("a[0] = 2j", "a[0] = 2j", "`.real`"),
    ("x = np.fft.fft(a)", "np.fft.fft(a)", "outside the kernel"),
    ("assert n, f'{a}'", None, "cannot show an array"),
    ("m[0] += 1.5", "m[0] += 1.5", "in place"),
    ("x = np.uint64(n) & m[0, 0]", "np.uint64(n) & m[0, 0]", "uint64 and int64"),
    ("x = dict(a=1)", "dict(a=1)", "takes (iterable)"),
    ("x = (0, 0); x[n] = 1", "x[n]", "cannot be changed"),
    ("x = np.zeros(n, 'flaot')", "np.zeros(n, 'flaot')", "not a dtype"),
    ("x = np.zeros(n, size=3)", "np.zeros(n, size=3)", "takes (shape, dtype, order)"),
    ("x = np.zeroes(n)", "np.zeroes", "Did you mean `zeros`?"),
    ("x = output_tenser(n)", "output_tenser", "Did you mean `output_tensor`?"),
    ("x = random.random()", "random.random()", "default_rng"),
    ("x = math.sqrt(1, 2)", "math.sqrt(1, 2)", "argument"),
    ("x = math.sqrt('a')", "math.sqrt('a')", "number"),
    ("x = log(n)", "log(n)", "hides the keyword"),
    ("x = power(n)", "power(n)", "hides the keyword"),
    ("x = countdown()", "countdown()", "argument `n`"),
    ("x = maker(n)()", "maker(n)()", "has returned"),
    ("x = a.shape[0:int(a[0])]", "a.shape[0:int(a[0])]", "known when compiling"),
    ("x = zip(a, a)", "x = zip(a, a)", "Loop over it"),
    ("x = None + n", "None + n", "does not apply"),
    ("print(f'{a[0]:d}')", None, "cannot be formatted"),
    ("a.size = 3", "a.size", "attribute"),
    ("yield n", "yield n", "Store the values"),
    ("global g", "global g", "return the value"),
    ("with a: pass", "with a: pass", "around the call"),
    ("raise n", "raise n", "class of exception"),
    ("for i in n: pass", "n", "cannot be iterated"),
    ("for i in range(n, 1, 2, 3): pass", "range(n, 1, 2, 3)", "1 to 3"),
]


@pytest.mark.parametrize(("statement", "marked", "words"), REFUSED, ids=[case[0] for case in REFUSED])
def test_a_mistake_is_shown_where_it_is(statement, marked, words):
    a = np.zeros(4)
    with pytest.raises(CompileError) as caught:
        hybrid.from_source(f"{PREAMBLE}    {statement}\n")(a, np.zeros((2, 2), np.int64), 1)
    span = caught.value.span.frames()[0]
    assert span.line == PREAMBLE.count("\n") + 1
    assert marked in (span.text, None)
    assert words in str(caught.value)
    assert "^" in str(caught.value)
    assert not a.any()


def test_returns_must_agree():
    with pytest.raises(CompileError, match=r"the result of `f` is a number \(float64\) on one path and a tuple"):
        hybrid.from_source("def f(a):\n    for x in a:\n        if x: return x\n    return 1, 2").emulate(np.ones(2))


def kernel_of(*lines):
    return hybrid.from_source("def kernel(a, n):\n" + "".join(f"    {line}\n" for line in lines))


def test_a_huge_const_range_stays_a_loop():
    kernel = kernel_of("for i in const_range(10**9):", "    if i == n: return i", "return -1")
    with pytest.warns(HybridWarning, match="at most 256 copies"):
        assert kernel.emulate(None, 3) == 3


@pytest.mark.parametrize(
    "lines",
    [
        ["for i in range(10**9): a[0] = (a, 1, 'x')[i][0]"],
        ["x = tuple(i for i in range(10**9))"],
        ["x = tuple(tuple(i + j for i in range(4000)) for j in range(4000))"],
        ["x = (0,) * 10**9"],
        ["return " + "-" * 150 + "(n if n else " * 120 + "n" + ")" * 120],
    ],
)
def test_too_much_work_is_refused(lines):
    with pytest.raises(CompileError, match=r"limit|more than|too deeply"):
        kernel_of(*lines).emulate(np.zeros(2), 1)


def test_a_huge_constant_raises():
    with pytest.raises(OverflowError):
        kernel_of("return 2 ** 10 ** 10").emulate(None, 1)


def test_long_chains_are_not_deep():
    assert kernel_of("return " + " + ".join(["n"] * 900)).emulate(None, 2) == 1800
    assert kernel_of("return " + " and ".join(f"n > {i}" for i in range(300))).emulate(None, 300) is True
    assert kernel_of("return " + " + ".join(["a"] * 200)).emulate(np.ones(1), 0) == 200
    arms = [f"{'el' * bool(i)}if n == {i}: x = {i * i}" for i in range(80)]
    assert kernel_of(*arms, "return x").emulate(None, 70) == 4900


def test_nested_loops_settle_without_exponential_work():
    depth = 16
    lines = [
        f"{' ' * d}{line}" for d in range(depth) for line in (f"c{d} = 0", f"for i{d} in range(n):", f" c{d} += 1")
    ]
    innermost = " " * depth + "a[0] += " + " + ".join(f"c{d}" for d in range(depth))
    a, start = np.zeros(1), time.process_time()
    kernel_of(*lines, innermost).emulate(a, 1)
    assert a[0] == depth
    assert time.process_time() - start < 20  # 2**16 passes would take minutes
