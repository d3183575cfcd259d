"""What a caller sees of a kernel: its arguments, options, versions and results."""

import asyncio
import gc
import itertools
import threading

import numpy as np
import pytest

from hybrid import Const, emulation, hybrid, output_tensor
from tests.scheduled import native


@hybrid
def scale(out, values, factor):
    for i in range(values.shape[0]):
        out[i] = values[i] * factor


@pytest.fixture(params=["compiled", "emulated"])
def run(request):
    return lambda kernel, *args: (kernel if request.param == "compiled" else kernel.emulate)(*args)


def test_a_wrong_count_names_the_parameter(run):
    run(scale, np.zeros(2), np.ones(2), 2.0)
    with pytest.raises(TypeError, match="'factor'"):
        run(scale, np.zeros(2), np.ones(2))
    with pytest.raises(TypeError, match="takes 3 positional arguments but 4"):
        run(scale, np.zeros(2), np.ones(2), 2.0, 3.0)


@pytest.mark.parametrize(
    "values",
    [np.ones(2, object), np.array(["a"]), np.ma.ones(2), {"a": 1.0}, iter(())],
    ids=lambda value: type(value).__name__,
)
def test_a_wrong_type_names_the_parameter(run, values):
    run(scale, np.zeros(2), np.ones(2), 2.0)
    with pytest.raises(TypeError, match="`values`"):
        run(scale, np.zeros(2), values, 2.0)


def test_only_an_array_that_is_written_must_be_writable(run):
    out, frozen = np.zeros(2), np.ones(2)
    frozen.flags.writeable = False
    run(scale, out, frozen, 2.0)
    with pytest.raises(ValueError, match="`out` is read-only"):
        run(scale, frozen, out, 2.0)
    assert (out.tolist(), frozen.tolist()) == ([2, 2], [1, 1])


def test_a_const_parameter_has_a_version_for_each_value():
    @hybrid
    def affine(x, factor: Const, offset):
        return x * factor + offset

    triple = affine.compile(1, 3, 0)
    assert (triple(5, 3, 1), affine(5, 4, 1), affine(5, 3, 2)) == (16, 21, 17)
    assert type(affine(5, 3.0, 1)) is float
    with pytest.raises(TypeError, match="constant"):
        triple(5, 4, 1)


def test_with_options_leaves_the_original_alone():
    pick = hybrid(lambda a, i: a[i])
    assert pick.with_options(wraparound=True).with_options(auto=False)(np.arange(4), -1) == 3
    with pytest.raises(IndexError, match="wraparound=True"):
        pick(np.arange(4), -1)
    with pytest.raises(TypeError, match="`wrap` is not an option"):
        pick.with_options(wrap=True)


@pytest.fixture
def runs_natively():
    """Makes a call, and says whether it was the native code that counted the overlap of its arguments."""
    a = np.ones(8)
    code = native(scale, a, a, 1.0)

    def call():
        before = code.tallies()
        scale(a[1:], a[:-1], 1.0)
        return code.tallies() != before

    return call


def test_emulation_holds_in_one_thread_and_ends_with_its_block(runs_natively):
    elsewhere = []
    with pytest.raises(KeyError), emulation():
        with emulation():
            assert not runs_natively()
        assert not runs_natively()
        raise KeyError
    assert runs_natively()

    entered, finished = threading.Event(), threading.Event()

    def emulate():
        with emulation():
            entered.set()
            finished.wait()
            elsewhere.append(runs_natively())

    thread = threading.Thread(target=emulate)
    thread.start()
    entered.wait()
    here = runs_natively()
    finished.set()
    thread.join()
    assert (here, elsewhere) == (True, [False])


def test_emulation_holds_in_one_task(runs_natively):
    async def emulated():
        with emulation():
            await asyncio.sleep(0)
            return runs_natively()

    async def plain():
        return runs_natively()

    async def both():
        return await asyncio.gather(emulated(), plain())

    assert asyncio.run(both()) == [False, True]


def test_compile_runs_nothing_and_shows_the_code():
    out = np.zeros(2)
    compiled = scale.compile(out, np.ones(2), 2.0)
    assert not out.any()
    assert "@hybrid_entry(" in compiled.llvm()
    assert "fmul" in compiled.llvm()
    assert "hybrid_entry:" in compiled.asm()
    compiled(out := np.zeros(5), np.arange(5.0), factor=3.0)
    assert out.tolist() == [0, 3, 6, 9, 12]
    with pytest.raises(TypeError, match="dtype"):
        compiled(out, np.arange(5), 3.0)


def test_the_three_imports_work_in_any_order(run_python):
    orders = list(itertools.permutations(["import hybrid", "from hybrid import hybrid", "import hybrid.ops"]))
    run_python(f"""
        import sys

        for order in {orders}:
            for name in [name for name in sys.modules if name.split(".")[0] == "hybrid"]:
                del sys.modules[name]
            exec("\\n".join(order))
            assert hybrid.hybrid is hybrid is sys.modules["hybrid"]
            assert hybrid.ops is sys.modules["hybrid.ops"]
            for decorate in hybrid, hybrid.script, hybrid(auto=False):
                assert decorate(lambda x: x + 1).py_func(1) == 2
    """)


@hybrid
def counting(n):
    out = output_tensor((n,), "int64")
    for i in range(n):
        out[i] = i
    return out


def test_a_result_is_an_ordinary_array(run):
    first, second = run(counting, 4), run(counting, 4)
    assert type(first) is np.ndarray
    assert first.flags.owndata
    first[0] = 7
    first.resize(6, refcheck=False)
    assert (first.tolist(), second.tolist()) == ([7, 1, 2, 3, 0, 0], [0, 1, 2, 3])


def test_a_returned_view_keeps_its_memory(run):
    view = run(hybrid(lambda n: counting(n)[::-2]), 1001)
    gc.collect()
    others = [np.full(1001, -1) for _ in range(8)]
    assert not any(np.shares_memory(view, other) for other in others)
    assert view.tolist() == list(range(1000, -1, -2))


def test_an_array_returned_twice_is_one_array(run):
    @hybrid
    def twice(n):
        out = counting(n)
        return out, out, out[1:]

    first, second, tail = run(twice, 3)
    tail[0] = 9
    assert first is second
    assert first.tolist() == [0, 9, 2]


def test_a_returned_argument_is_that_argument(run):
    both = hybrid(lambda a: (a, a[1:]))
    given = np.arange(3)
    same, tail = run(both, given)
    tail[0] = 9
    assert same is given
    assert given.tolist() == [0, 9, 2]
    given.flags.writeable = False
    assert not run(both, given)[1].flags.writeable


def test_other_threads_run_during_a_call(run_python):
    """The kernel ends only if a Python thread answers it. Its loop polls for Ctrl-C, so it rereads the flag."""
    run_python("""
        import threading
        import numpy as np
        from hybrid import hybrid

        @hybrid
        def wait(flags):
            while flags[1] == 0:
                flags[0] += 1

        def answer():
            while flags[0] == 0:
                pass
            flags[1] = 1

        flags = np.zeros(2, np.int64)
        threading.Thread(target=answer).start()
        wait(flags)
    """)
