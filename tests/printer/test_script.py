"""`script()` reads like the kernel, and `from_source` reads it back with the same meaning."""

import collections
import dataclasses
import textwrap
import warnings

import numpy as np
import pytest

from hybrid import Const, from_source, hybrid, output_tensor
from hybrid.api.kernel import versions_of
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import INT
from hybrid.printer import optimized_script, script_of
from hybrid.testing.agreement import Trial
from hybrid.testing.outcomes import difference

Pair = collections.namedtuple("Pair", "left right")


class Refused(ValueError):
    pass


@dataclasses.dataclass
class Config:
    weights: list
    mode: str
    scale: float = 0.1


def text_of(kernel, *args, **kwargs):
    call = versions_of(kernel).call_for(args, kwargs, itemized=True)
    return script_of(call.version.translation, kernel.__wrapped__, call.arguments)


def assert_round_trips(kernel, *args, **kwargs):
    text = text_of(kernel, *args, **kwargs)
    trial = Trial(kernel, args, kwargs)
    again = trial.run("its script", from_source(text).emulate)
    assert difference(trial.emulated, again) is None, text
    assert type(again.error) is type(trial.emulated.error), text
    return text


X = np.array([1.5, -2.25, 0.0, 4.0], "float32")
K = np.array([3, 0, -2, 100], "int8")
M = np.arange(6.0).reshape(2, 3)

BODIES = [
    "return x[n] * 0.1 + n, k[0] / 2, n / 7, k[0] + x[0], 2.0 ** n, n ** 3, x[0] ** 2, -x[1] ** 3, (-n) ** 2",
    "return x[-1], x[-n], x[-1 - n], (1, 2, 3)[n - 2], [1.5, 2.5][n - 2]",
    "return x[n - 2]",
    "return x[int(-n)]",
    "return x[n - 2:].sum()",
    "return x[-n:].sum(), x[::-1][n], x[n::2].copy(), m[:, None, n].T.shape, m.T[n].sum()",
    "return k[3] + k[3], np.int8(np.int64(300 * n)), np.uint8(k[2]), int(np.uint64(k[0]))",
    "return k[0] + 300 * n",
    "k[0] = np.int64(300 * n)",
    "k[0] = x[0]; x[1] = n; x[2] = k[1]; m[0, 0] = n > 0",
    "return k[0] // k[1]",
    "return 1.0 / (n - 1)",
    "return x[0] / x[2], np.divide(1.0, n - 1), power(-1.0 * n, 0.5), sqrt(-1.0 * n), log(n - 1.0)",
    "return math.sqrt(-n)",
    "return math.exp(1000 * n)",
    "return math.erf(n), math.pow(n, 2.5), math.floor(x[0]), round(x[0]), math.isnan(x[0]), np.isnan(n * 1.0)",
    "return k[0] < 300 * n, k[2] < np.uint64(n), n < 1.5, not k[0], k[0] > 0 and n > 5, n or 2, ~(k[0] > 0)",
    "return max(x[0], 0), min(k[0], n), np.maximum(x[1], n), abs(k[2]), popcount(k[0]), sigmoid(x[0]), ceil_div(n, 2)",
    "return x[0] + np.inf, np.nan, -0.0 * x[0], np.uint64(2**64 - 1) - np.uint64(n), np.float16(0.1) * x[0]",
    "x[1:] += x[:-1]; m[0] = m[1] * 2; return m @ m.T, np.where(x > 0, x, 0), x.argmax()",
    "a, b = x, x[::-1]\nfor _ in range(n + 2):\n    a, b = b, a\nreturn a[0]",
    "t = 0.0\nfor v in x:\n    t += v\n    if t > 3:\n        break\nelse:\n    t = -1\nt = int(t)\nreturn t",
    "if n > 5:\n    late = 1\nreturn late",
    "i = 7\nfor i in range(n - 1):\n    pass\nwhile i > 2:\n    i -= 2\n    if i == 3:\n        continue\nreturn i",
    "assert n > 5, f'{n} is {x[0]:.2f} {{odd}} \\'\"'",
    "print('n', n, x[0], end='!'); print(f'{k[0]!r:>20}\\n')",
    "raise KeyError",
    "for i in parallel(4):\n    for j in unroll(2):\n        x[i] += j\nreturn None, 'text', [n, (2, x)]",
    "t = 0.0\nfor row in m:\n    t += row[n]\nreturn t, np.zeros((2, 3, 4)).transpose(1, 0, 2), m.T",
    "s = np.empty((), 'int8')\ns[()] = n\nreturn s[()], np.array([[n, 2], [3, 4]]), np.arange(n, 5)",
]


@pytest.mark.parametrize("wraparound", [False, True])
@pytest.mark.parametrize("body", BODIES)
def test_a_script_gives_the_same_results_and_errors(body, wraparound):
    kernel = from_source(f"import math, numpy as np\ndef f(x, k, m, n):\n{textwrap.indent(body, '    ')}")
    assert_round_trips(kernel.with_options(wraparound=wraparound), X, K, M, 1)


def test_captured_values_are_spelled_as_they_are_now():
    table, steps, factor = np.array([[0.1, np.nan], [-np.inf, 3]], "float32"), [5, 6], 2

    @hybrid
    def kernel(i):
        return table[i, 0] * factor + steps[i - 1]

    factor = 3
    assert "factor = 3\n" in assert_round_trips(kernel, 0)


def test_arguments_are_unpacked_as_the_kernel_did():
    @hybrid
    def kernel(config, pair, rows, /, *rest, combine=max, extra=(1, 2.5), dtype=np.float32):
        if config.mode != "add":
            raise Refused("only add")
        total = config.weights[1][0] * config.scale + pair.right + rows[pair.left][-1] + rest[1] + extra[1]
        return Pair(combine(total, 0), np.zeros(2, dtype))

    args = Pair(1, 2.0), [[1, 2], [3, 4]], 5, np.int8(6)
    assert_round_trips(kernel, Config([X, X[::-1]], "add"), *args)
    assert_round_trips(kernel, Config([X, X], "max"), *args, combine=lambda a, b: a - b, dtype=np.dtype("int8"))


def test_a_parameter_may_hide_a_name_that_the_script_needs():
    kernel = from_source("import numpy\ndef f(np, range, hybrid):\n    return numpy.ones(np) * range + hybrid")
    assert_round_trips(kernel, 2, 1.5, np.int8(3))


def test_a_script_refuses_other_values_of_what_it_has_built_in():
    @hybrid
    def kernel(x, step: Const):
        return x[step]

    again = from_source(assert_round_trips(kernel, X, 1))
    with pytest.raises(AssertionError):
        again.emulate(X, 2)


@pytest.mark.parametrize("size", [500, 5000])
def test_long_lines_are_wrapped_and_astor_does_not_warn(size):
    table = np.arange(size) * -1e-9
    with warnings.catch_warnings(action="error"):
        text = assert_round_trips(hybrid(lambda i: table[i]), 499)
    assert max(map(len, text.splitlines())) <= 120


def test_the_optimised_script_shows_what_the_scheduler_added():
    a, i, j = build.scratch("a", INT), n.Var("i", INT), n.Var("j", INT)
    check = n.Check(build.test("in_range", i, n.Extent(a, 0)), n.Fault(IndexError, ()))
    inner = dataclasses.replace(build.loop(j, 0, 8, build.store(build.load(a, j), i)), lanes=4)
    outer = dataclasses.replace(build.loop(i, 1, 9, check, n.Prefetch(a, (i,)), inner), threaded=True)
    assert optimized_script(n.Function("f", (a,), (n.If(n.Disjoint((a,)), (outer,)),), ())) == textwrap.dedent(
        """\
        def f(a: 'int64[:]'):
            if disjoint(a):
                for i in parallel(1, 9):
                    check(0 <= i < a.shape[0], IndexError)
                    prefetch(a[i])
                    for j in vectorize(8, lanes=4):
                        a[j] = i
        """
    )


# Scripts that were once printed, and that users may have saved. Add to these, but never change one.

SAVED_HISTOGRAM = """\
from hybrid import hybrid, output_tensor


@hybrid
def histogram(values: 'int32[:]', bins: 'int', step):
    assert step == 2
    counts = output_tensor((bins,), 'int64')
    for i in range(0, values.shape[0], 2):
        counts[values[i]] += 1
    return counts
"""

SAVED_WITH_HELPER = """\
import numpy as np
from hybrid import hybrid
gains = np.array([0.5, 2.0], np.float32)


def clip(v: 'float32'):
    if v < 0.0:
        return np.float32(0.0)
    return v


@hybrid(wraparound=True)
def rotate(x: 'float32[:]', shift: 'int'=1):
    if shift > x.shape[0]:
        raise ValueError(f'shift {shift} is too far')
    out = np.empty((x.shape[0],), np.float32)
    for i in range(x.shape[0]):
        result = clip(x[i - shift])
        out[i] = result * gains[i % 2]
    total = np.float32(0.0)
    for i_2 in range(out.shape[0]):
        total += out[i_2]
    return out, total
"""


def test_a_script_reads_like_its_kernel():
    @hybrid
    def histogram(values, bins, step: Const):
        counts = output_tensor((bins,), "int64")
        for i in range(0, len(values), step):
            counts[values[i]] += 1
        return counts

    assert histogram.compile(np.zeros(1, "int32"), 1, 2).script() == SAVED_HISTOGRAM


def test_saved_scripts_are_still_read():
    assert from_source(SAVED_HISTOGRAM)(np.array([2, 9, 2, 9, 0], "int32"), 3, 2).tolist() == [1, 0, 2]
    shifted, total = from_source(SAVED_WITH_HELPER)(X, 1)
    assert (shifted.tolist(), total, type(total)) == ([2, 3, 0, 0], 5, np.float32)
    with pytest.raises(ValueError, match="shift 9 is too far"):
        from_source(SAVED_WITH_HELPER)(X, 9)
