"""Code that is specialised for a layout: what it gains, and that it serves only the calls that have that layout."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from hybrid import HybridWarning, hybrid, parallel
from hybrid.api.kernel import variant, versions_of
from hybrid.base.copies import fresh_copy
from hybrid.codegen.machine import host
from hybrid.emulator import emulator_for
from hybrid.ir import nodes as n
from hybrid.ir.traverse import find
from hybrid.ir.types import OF_DTYPE, ArrayType
from hybrid.runtime import gate, variants
from hybrid.runtime.fingerprints import fingerprints, layouts_of
from tests.runtime.test_calls import python_frames
from tests.scheduled import bits, fired, native, normal


def accumulate(x, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = out[i, j] * np.float32(0.5) + x[i, j]
    return x, out[::-1]


def increment(x, out):
    for i in range(x.shape[0]):
        out[i] = x[i] + 1


def shift(x, out):
    for i in range(1, x.shape[0]):
        out[i] = x[i - 1] + 1


def relax(old, new):
    for _ in range(3):
        for j in range(1, old.shape[1] - 1):
            for i in range(1, old.shape[0] - 1):
                new[i, j] = old[i - 1, j] + old[i, j + 1]
        old, new = new, old
    return old, new[1:, 2]


def columns(*shape):
    return normal(*shape[::-1]).T


def repeated(shape, *strides):
    return as_strided(normal(*shape), shape, strides)


def twice(array):
    return array, array


def made(kernel):
    return [layouts for version in versions_of(kernel).made for layouts in version.variants.made]


def observed(run, args):
    """All that a caller can tell, down to which memory each result is a view of."""
    args = fresh_copy(args)
    results = run(*args) or ()
    places = [[r.ctypes.data - a.ctypes.data for a in args if np.may_share_memory(a, r)] for r in results]
    steps = [
        [stride for stride, extent in zip(r.strides, r.shape, strict=True) if extent > 1] for r in results if r.size
    ]
    return [bits(each) for each in (*args, *results)], places, steps


def assert_as_in_python(kernel, *args):
    expected = observed(kernel.py_func, args)
    assert observed(kernel, args) == expected
    assert observed(emulator_for(native(kernel, *args).optimized, optimized=True), args) == expected


SQUARE, LONG = normal(48, 48), normal(2200)
# The arguments of `accumulate`, and what is made of them.
CASES = {
    "rows": ((normal(50, 45), normal(50, 45)), ""),
    "columns": ((columns(50, 45), columns(50, 45)), "order"),
    "one of each": ((columns(50, 45), normal(50, 45)), "order"),
    "columns backwards": ((columns(50, 45)[::-1], columns(50, 45)[:, ::-1]), "order"),
    "spaced columns": ((columns(100, 45)[::2], columns(50, 90)[:, ::2]), "order"),
    "xyz": ((normal(700, 3), normal(700, 3)), "short"),
    "xyz of four": ((normal(700, 4)[:, :3], normal(700, 3)[::-1]), "short"),
    "zyx": ((normal(700, 3)[:, ::-1], normal(700, 3)), "short"),
    "short columns": ((columns(2, 1100), columns(2, 1100)), "order short"),
    "one column": ((normal(2100, 1), normal(2100, 5)[:, 2:3]), "short"),
    "one row": ((normal(1, 2100), columns(1, 2100)), ""),
    "empty": ((columns(0, 3000), columns(3000, 3)[:0]), ""),
    "small": ((columns(9, 3), normal(9, 3)), ""),
    "a broadcast row": ((repeated((50, 45), 0, 4), normal(50, 45)), "repeated"),
    "a broadcast column": ((repeated((50, 45), 4, 0), normal(50, 45)), "repeated"),
    "written with stride 0": ((normal(50, 45), repeated((50, 45), 0, 4)), "repeated"),
    "one element written": ((normal(50, 45), repeated((50, 45), 0, 0)), "repeated"),
    "overlaps itself": ((normal(700, 3), sliding_window_view(normal(702), 3, writeable=True)), "short"),
    "columns that overlap": ((columns(50, 45), repeated((50, 45), 4, 8)), "order"),
    "the same": (twice(SQUARE), "same"),
    "the same columns": (twice(SQUARE.T), "order same"),
    "its transpose": ((SQUARE.T, SQUARE), "order"),
    "shifted": ((LONG[:2100].reshape(-1, 3), LONG[3:2103].reshape(-1, 3)), "short"),
    "part of it": ((SQUARE, SQUARE[:, :45]), ""),
}


@pytest.mark.parametrize("case", CASES)
def test_each_layout_gives_the_serial_answer(case):
    kernel, (args, expected) = hybrid(accumulate), CASES[case]
    assert_as_in_python(kernel, *args)
    assert {name[7:] for name in fired(kernel, *args) if name.startswith("layout_")} == set(expected.split())


def test_one_kernel_takes_one_layout_after_another_and_then_runs_no_python():
    kernel = variant(hybrid(accumulate), target=replace(host(), max_layouts=2))
    for args, _ in CASES.values():
        assert observed(kernel, args) == observed(accumulate, args)
    for args, _ in CASES.values():
        assert observed(kernel, args) == observed(accumulate, args)
        copies = fresh_copy(args)
        assert "_serve" not in python_frames(lambda: kernel(*copies))  # noqa: B023
    assert max(sum(map(bool, version.variants.made)) for version in versions_of(kernel).made) == 2


def test_past_the_last_route_the_gate_uses_the_general_code(monkeypatch):
    monkeypatch.setattr(variants, "MAX_ROUTES", 1)
    kernel = hybrid(accumulate)
    for case in "xyz", "the same":
        assert_as_in_python(kernel, *CASES[case][0])
    others = fresh_copy(CASES["a broadcast row"][0])
    assert "_serve" not in python_frames(lambda: kernel(*others))
    assert len(made(kernel)) == 2
    assert "layout_short" in fired(kernel, *CASES["xyz"][0])


def test_column_major_arrays_are_vectorised_down_their_columns_also_when_swapped():
    kernel, args = hybrid(relax), (columns(50, 45), columns(50, 45))
    assert_as_in_python(kernel, *args)
    assert {loop.var.name for loop in find(native(kernel, *args).optimized.body, n.For) if loop.lanes > 1} == {"i"}
    assert "`old` lies in memory with its axes in the order 1, 0" in kernel.explain(*args)
    assert kernel(*args)[0] is args[1]
    assert_as_in_python(kernel, columns(50, 45), normal(50, 45))


def test_an_array_passed_twice_keeps_its_fast_version_and_its_dependences():
    kernel, args = hybrid(increment), twice(LONG)
    assert_as_in_python(kernel, *args)
    assert fired(kernel, *args) >= {"vectorize", "thread_disjoint"}
    assert "No call so far fell back" in kernel.explain(*args)
    assert_as_in_python(hybrid(shift), *args)


def test_arrays_that_are_only_read_need_no_code_for_being_the_same():
    kernel = hybrid(lambda x, y: x[0] + y[1])
    assert kernel(LONG, LONG) == kernel(LONG, LONG.copy()) == LONG[0] + LONG[1]
    assert made(kernel) == [()]


@pytest.mark.parametrize("args", [twice(SQUARE), (normal(50, 45), repeated((50, 45), 0, 4))])
def test_array_statements_still_read_before_they_write(args):
    def mirror(x, out):
        out[:] = x[::-1] + out

    assert_as_in_python(hybrid(mirror), *args)


def test_only_rows_that_adjoin_are_called_packed():
    kernel, args = hybrid(accumulate), (normal(700, 4)[:, :3], normal(700, 3))
    arrays = {load.array for load in find(native(kernel, *args).optimized.body, n.Load)}
    assert {(array.name, array.type.packed_row) for array in arrays} == {("x", 0), ("out", 3)}


@pytest.mark.parametrize(
    ("x", "out", "message"),
    [
        (columns(50, 45), columns(50, 46), "index 45 is out of bounds for axis 1 with size 45"),
        (normal(700, 3), normal(700, 4), "index 3 is out of bounds for axis 1 with size 3"),
        (repeated((50, 45), 0, 4), normal(51, 45), "index 50 is out of bounds for axis 0 with size 50"),
    ],
)
def test_errors_name_the_axes_as_written(x, out, message):
    with pytest.raises(IndexError, match=message):
        hybrid(accumulate)(x, out)


def test_a_compiled_takes_every_layout_of_its_kind_without_compiling(monkeypatch):
    compiled = hybrid(accumulate).compile(*CASES["xyz"][0])
    monkeypatch.setattr(variants, "Native", None)
    assert "`x` has extent 3 on axis 1" in compiled.explain()
    for case in "xyz", "rows", "xyz of four", "one column", "the same", "written with stride 0":
        assert observed(compiled, CASES[case][0]) == observed(accumulate, CASES[case][0])
    assert observed(compiled, small := (normal(2, 2), normal(2, 2))) == observed(accumulate, small)


def test_a_manual_step_is_as_legal_for_an_array_passed_twice():
    assert_as_in_python(hybrid(shift).schedule().vectorize("i").build(), *twice(LONG))


def test_a_warning_is_given_once_for_all_layouts():
    def last(x, out):
        for i in parallel(x.shape[0] - 1):
            out[i + 1, 0] = out[i, 0] + x[i, 0]

    kernel = hybrid(last)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for width in 2, 3, 5:
            kernel(normal(1100, width), normal(1100, width))
    assert len(made(kernel)) == 3
    assert [warning.category for warning in caught] == [HybridWarning]


def test_arrays_that_python_converts_are_specialised_too():
    kernel, args = hybrid(accumulate), CASES["xyz"][0]
    assert observed(lambda x, out: kernel(memoryview(x), out), args) == observed(accumulate, args)
    assert all(made(kernel))


def test_the_cache_tells_layouts_apart():
    for case in ("xyz", "xyz of four", "rows") * 2:
        assert observed(hybrid(accumulate), CASES[case][0]) == observed(accumulate, CASES[case][0])


def drawn_array(random, memory):
    rank = random.choice([0, 1, 2, 2, 3, 3, 4, 9])
    shape = random.choice([1, 2, 3, 4, 5][: 2 if rank > 4 else 5], rank)
    strides, step = [0] * rank, memory.itemsize
    for axis in random.permutation(rank):
        strides[axis] = step * random.choice([1, 1, 1, 1, 1, -1, 0, 2])
        step = max(step, abs(strides[axis])) * random.choice([shape[axis]] * 3 + [1])
    return as_strided(memory, shape, strides)  # never read


def test_a_layout_is_true_of_the_array_that_it_came_from():
    random, memory = np.random.default_rng(0), np.zeros(1, np.int16)
    for array in (drawn_array(random, memory) for _ in range(3000)):
        type = ArrayType(OF_DTYPE[array.dtype], array.ndim)
        for layout in layouts_of(fingerprints([array], 1), [type], [], only_order=False):
            shape, strides = ([values[axis] for axis in layout.axes] for values in (array.shape, array.strides))
            assert all(known in (0, extent) for known, extent in zip(layout.extents, array.shape, strict=True))
            assert all(array.shape[k] == 1 or not array.strides[k] for k in {*range(array.ndim)} - {*layout.axes})
            assert sorted(map(abs, strides), reverse=True) == [*map(abs, strides)]
            assert layout.unit_stride == (strides[-1:] in ([], [2]))
            assert layout.is_packed == (len(shape) > 1 and shape[-1] <= 4 and strides[-2:] == [2 * shape[-1], 2])


def test_the_gate_and_python_take_the_same_fingerprints():
    """The gate is given one route, and refuses the call unless it finds just those words."""
    random, memory, kernel = np.random.default_rng(1), np.zeros(1, np.int16), hybrid(lambda x, k, y: k)
    for x in (drawn_array(random, memory) for _ in range(600)):
        y = [x, x.view(), x.T, x.view(np.uint16)][random.integers(4)]
        call = versions_of(kernel).call_for((x, 7, y), {})
        code, words = call.version.native, fingerprints(call.inputs, 4)
        routes = gate.Routes(None if any(words) else code, 4, {words: code}, is_closed=False)
        assert gate.direct_call(call.version.translation, [], routes)(call.inputs) == 7
