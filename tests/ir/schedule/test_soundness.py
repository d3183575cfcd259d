"""Kernels written against the fine print of one transformation each, which random programs rarely meet."""

import sys

import numpy as np
import pytest

from hybrid import CompileError, from_source, hybrid
from hybrid.codegen.llvm import outlining
from tests.scheduled import agree, eager, integers, native, normal


@pytest.mark.parametrize(("cores", "threads"), [(2, 3), (8, 6)])
def test_a_scatter_whose_key_variable_changes_between_two_updates(cores, threads):
    @hybrid
    def deposit(out, cell, moved, weight):
        for p in range(cell.shape[0]):
            at = int(cell[p])
            out[at] += weight[p]
            if weight[p] > 0:
                at = int(moved[p])
            out[at] += weight[p]

    args = normal(40), integers(40, 300), integers(40, 301), normal(300)
    assert "thread_owned" in agree(eager(deposit, cores=cores), *args, threads=threads)


def test_a_scatter_whose_keys_come_from_a_cursor_in_a_local_array():
    @hybrid
    def trail(out, cell, weight, length):
        for p in range(cell.shape[0]):
            offset = np.zeros(2, np.int64)
            for _ in range(length):
                out[cell[p] + offset[0]] += weight[p]
                offset[1] += 1
                offset[0] += offset[1]

    assert "thread_owned" in agree(eager(trail), normal(64), integers(30, 300), normal(300), 7)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_looking_ahead_stops_at_the_end_of_a_loop_that_moves_its_own_bound(run_python):
    run_python("""
        import ctypes, mmap
        import numpy as np
        from hybrid import hybrid

        @hybrid
        def visit(out, queue, rows, tail):
            for i in range(tail):
                tail += 1
                node = queue[i]
                for c in range(rows.shape[1]):
                    out[c] += rows[node, c]
            return tail

        pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
        fence = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        queue, out = pages[: mmap.PAGESIZE].view(np.int64), np.zeros(32)
        assert visit(out, queue, np.ones((4, 32)), len(queue)) == 2 * len(queue)
        assert (out == len(queue)).all()
    """)


def test_many_small_arrays_do_not_overflow_a_small_stack(run_python):
    run_python("""
        import threading
        import numpy as np
        from hybrid import const_range, hybrid

        @hybrid
        def tables(at):
            total = 0.0
            for k in const_range(80):
                table = np.zeros(512)
                table[at[0]] = k
                total += table[at[1]]
            return total

        at, results = np.array([3, 3]), []
        tables.compile(at)
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=lambda: results.append(tables(at)))
        thread.start()
        thread.join()
        assert results == [sum(range(80))]
    """)


def test_the_guard_does_not_ask_about_a_size_that_each_iteration_computes():
    @hybrid
    def fourth(rows, lengths, out):
        for i in range(len(rows)):
            length = int(lengths[i])
            sums = np.zeros(int(lengths[i]), np.float32)
            for k in range(rows.shape[1]):
                if length > 3:
                    sums[3] += rows[i, k]
            out[i] = sums[-1]

    assert "thread_disjoint" in agree(eager(fourth), normal(4, 5), np.array([1, 4, 6, 4]), normal(4))


def test_nests_in_functions_of_their_own_still_share_values_and_raise(monkeypatch):
    def steps(a, b, index):
        total = 0.0
        for _ in range(9):
            for i in range(len(a)):
                b[i] = a[i] * 0.5 + total
            for i in range(len(a)):
                total += b[i]
            for i in range(len(a)):
                a[i] -= b[index[i]]
            a, b = b, a
        return total

    def functions(kernel):
        return sum("i64 %task)" in piece.text for piece in native(kernel, *args).lowered.module.pieces)

    args = normal(99), normal(99), integers(99, 99)
    usual = functions(eager(hybrid(steps, cache=False)))
    monkeypatch.setattr(outlining, "MAX_LOOPS", 6)
    kernel = eager(hybrid(steps, cache=False))
    assert functions(kernel) > usual
    assert agree(kernel, *args)["thread_disjoint"] == 2 * 9 * 3  # nests, steps, threads
    shared = normal(99)
    assert kernel(shared, shared, args[2]) == kernel.emulate(shared := normal(99), shared, args[2])
    with pytest.raises(IndexError, match="index 99"):
        kernel(*args[:2], np.full(99, 99))


def indented(lines, depth=1):
    return "".join(f"{'    ' * depth}{line}\n" for line in lines)


def test_a_long_run_of_continues():
    steps = [line for k in range(150) for line in (f"if a[i] == {2 * k}: continue", f"total = total + {k}")]
    head = "def kernel(a, out):\n    for i in range(len(a)):\n"
    kernel = from_source(head + indented(["total = 0", *steps, "out[i] = total"], 2))
    agree(kernel, integers(400, 50), integers(9, 50))


def test_a_helper_with_a_long_run_of_returns():
    helper = "def square(x):\n" + indented([*(f"if x == {k}: return {k * k}" for k in range(150)), "return -1"])
    kernel = from_source(helper + "def kernel(a):\n    for i in range(len(a)):\n        a[i] = square(a[i])\n")
    agree(kernel, integers(200, 50))


def test_nesting_that_only_inlining_makes_too_deep_is_a_compile_error():
    def helper(level):
        exits = [f"if a[{at}] > {level}: return" for at in range(12)]
        return f"def step{level}(a):\n" + indented([*exits, f"step{level - 1}(a)"])

    text = "def step0(a):\n    a[0] = 1\n" + "".join(map(helper, range(1, 31)))
    with pytest.raises(CompileError, match="too deeply to compile"):
        from_source(text).compile(np.zeros(12))
