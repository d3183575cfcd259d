import collections
import dataclasses
import warnings

import numpy as np
import pytest

from hybrid import HybridWarning, from_source, get_num_threads, hybrid
from hybrid.base.copies import fresh_copy
from hybrid.codegen.instructions.arithmetic import LOWERINGS
from hybrid.ir import nodes as n
from hybrid.ir import pipeline
from hybrid.ir.traverse import rewrite
from hybrid.testing import assert_agree
from hybrid.testing.agreement import Trial
from hybrid.testing.outcomes import differing


def kernel_of(body, params="x"):
    return from_source(f"import math, numpy as np\ndef f({params}):\n    " + body.replace("\n", "\n    "))


def test_copies_keep_strides_and_overlaps():
    Holder = dataclasses.make_dataclass("Holder", ["array"], frozen=True)
    Pair = collections.namedtuple("Pair", "a b")
    memory = np.arange(12.0).reshape(3, 4)
    repeated = np.broadcast_to(memory[1], (5, 4))
    pair, [holder], copied = fresh_copy((Pair(memory.T, memory[::-1, ::2]), [Holder(memory[2])], repeated))
    assert (pair.a.strides, pair.b.strides, copied.strides) == ((8, 32), (-32, 16), (0, 8))
    pair.a[0, 1:] = -1
    assert (pair.b[0, 0], holder.array[0], copied[4, 0], memory.min()) == (-1, -1, -1, 0)
    assert not copied.flags.writeable


def test_an_agreeing_kernel_passes_and_changes_nothing():
    seen = np.zeros(1)

    @hybrid
    def shift(source, target, *, by):
        for i in range(len(source)):
            target[i] += source[i] * by
            seen[0] += 1

    memory, threads = np.arange(40.0), get_num_threads()
    with warnings.catch_warnings(action="error"):
        assert_agree(shift, memory[:-1], memory[1:], by=0.1)
        assert_agree(shift, memory, memory[:5], by=0.1)  # all three raise
    assert (memory.tolist(), seen[0], get_num_threads()) == (list(range(40)), 0, threads)


def test_unwritten_elements_and_transcendental_functions_are_allowed_for():
    kernel = kernel_of("out = np.empty(len(x) + 50)\nfor i in range(len(x)):\n    out[i] = np.exp(x[i])\nreturn out")
    with warnings.catch_warnings(action="error"):
        assert_agree(kernel, np.linspace(-5, 5, 99, dtype="float32"))


def test_compiled_transcendental_functions_are_held_to_the_last_bit(monkeypatch):
    def one_place_off(self, x):
        return self.nextafter(self.transcendental(x, name="exp"), self.b.like(x, 0))

    monkeypatch.setitem(LOWERINGS, "exp", one_place_off)
    with pytest.raises(AssertionError, match="the fault is in code generation"):
        assert_agree(kernel_of("return np.exp(x)").with_options(cache=False), np.linspace(-5, 5, 9))


def test_a_last_place_that_the_kernel_magnifies_is_a_departure():
    kernel = kernel_of("return np.exp(x) * 2.0**52 % 2")
    with pytest.warns(HybridWarning, match="may differ in the last place"):
        assert_agree(kernel, np.linspace(0, 0.6, 5000))


@pytest.mark.parametrize(
    ("body", "argument", "line", "name"),
    [
        ("y = 1\nreturn x[len(x) - 3]", np.ones(2), 4, "a negative index raises"),
        ("return x * x", 2**40, 3, "Python ints are int64"),
        ("return x // (x - x)", np.int32(1), 3, "division of NumPy integers by zero"),
        ("t = 0.0\nfor v in x:\n    t += v\nreturn t", np.ones(0, "float32"), 4, "where paths meet"),
        ("return min(x, np.int8(1))", 7, 3, "where paths meet"),
        ("return x.sum()", np.full(1000, 0.1, "float32"), 3, "an order of their own"),
    ],
)
def test_a_departure_from_python_is_named_with_its_line(body, argument, line, name):
    with pytest.warns(HybridWarning) as caught:
        assert_agree(kernel_of(body), argument)
    (report,) = [warning for warning in caught if "departs" in str(warning.message)]
    assert name in str(report.message)
    assert report.lineno == line


def test_any_other_difference_from_python_fails(monkeypatch):
    kernel = kernel_of("return x + 1")
    monkeypatch.setattr(type(kernel), "py_func", staticmethod(lambda x: x + 2))
    with pytest.raises(AssertionError, match=r"result is 3 in plain Python, but 2 in the emulator\nNo listed"):
        assert_agree(kernel, 1)


def test_a_compiler_bug_is_pinned_on_its_pass(monkeypatch):
    def careless(function):
        return rewrite(function, lambda x: n.Const(3.0, x.type) if isinstance(x, n.Const) and x.value == 2.5 else x)

    monkeypatch.setattr(pipeline, "remove_continues", careless)
    kernel = kernel_of("for i in range(len(x)):\n    x[i] *= 2.5").with_options(cache=False)
    message = r"x\[2\] is 12.0 in compiled code on .*, but 10.0 in the emulator \(1 of 3 .*\n.*is `careless`"
    with pytest.raises(AssertionError, match=message):
        assert_agree(kernel, np.array([0.0, 0.0, 4.0]))


def test_it_takes_only_kernels():
    with pytest.raises(TypeError, match="decorated with @hybrid"):
        assert_agree(len, [])


def test_complex_numbers_are_compared_part_by_part():
    nan, zero = np.array([complex(np.nan, 1)]), np.array([0j])
    assert not differing(nan, nan.copy()).any()
    assert differing(nan, nan + 1j).all()
    assert differing(zero, zero.conj()).all()


@pytest.mark.parametrize("given", [[1], {1: 2}, {1}], ids=repr)
def test_a_container_is_copied_for_each_run_and_its_changes_are_compared(given):
    @hybrid
    def empty(items):
        items.clear()

    trial = Trial(empty, (given,), {})
    assert trial.difference(trial.run("a call that does nothing", lambda _: None))
    assert not trial.python_difference()[0]
    assert given
