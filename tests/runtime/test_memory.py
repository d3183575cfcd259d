import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybrid import allocate, hybrid, output_tensor


@hybrid
def matrix(rows, columns):
    return output_tensor((rows, columns), "float64")


def test_an_impossible_allocation_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"shape \(268435456, 268435456\)"):
        matrix(2**28, 2**28)
    assert matrix(1, 2).tolist() == [[0, 0]]


@pytest.mark.parametrize("shape", [(-1, 2), (-1, -1), (2**32, 2**32), (2**61, 1), (0, 2**62)])
def test_a_negative_or_overflowing_shape_is_a_value_error(shape):
    with pytest.raises(ValueError, match="negative or too big"):
        matrix(*shape)


def test_large_scratch_arrays_do_not_overflow_a_small_stack():
    @hybrid
    def through_scratch(index):
        total = 0.0
        for turn in range(100_000):
            small = allocate((500,), "float64", "local")
            small[index[0]] = turn
            total += small[index[1]]
        large = allocate((4096, 4096), "float64", "local")
        large[index[0], 4095] = total
        return large[index[1], 4095]

    compiled, usual = through_scratch.compile(np.array([7, 7])), threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(compiled, np.array([7, 7])).result() == sum(range(100_000))
    finally:
        threading.stack_size(usual)


def test_arrays_of_more_than_two_billion_elements_index_correctly():
    @hybrid
    def mark(index, size):
        out = output_tensor((size,), "uint8")  # its pages are not touched until they are used
        for i in range(index.shape[0]):
            out[index[i]] += 1
        return out

    @hybrid
    def row_sum(x, row):
        total = 0
        for j in range(x.shape[1]):
            total += int(x[row, j])
        return total

    places = np.array([5, 2**31 + 5, 2**32 - 1], np.uint32)
    out = mark(places, 2**32 + 2**16)
    assert out[places].tolist() == [1, 1, 1]
    rows = out.reshape(-1, 2**16)
    assert [row_sum(rows, np.int32(row)) for row in (0, 1, 2**15, 2**16 - 1, 2**16)] == [1, 0, 1, 1, 0]
    with pytest.raises(IndexError, match=f"index {2**32 - 1} is out of bounds for axis 0 with size {2**32 - 1}"):
        mark(places, 2**32 - 1)


def test_calls_keep_no_reference_to_their_arguments():
    @hybrid
    def views(x, i):
        return x, x[i:], x[i]

    x = np.arange(3.0)
    views(x, 0)
    before = sys.getrefcount(x)
    for _ in range(10):
        views(x, 1)
        with pytest.raises(IndexError):
            views(x, 3)
    assert sys.getrefcount(x) == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.long
def test_memory_is_flat_over_calls_failures_and_dropped_kernels(run_python):
    printed = run_python("""
        import contextlib, gc
        from tests.runtime.stressed import *

        @hybrid
        def pieces(x, i):
            scratch = x * 2
            out = scratch + x[i]
            return out, out[1:], scratch[i]

        def fail():
            with contextlib.suppress(IndexError):
                pieces(x, 100)

        def fail_in_a_task():
            with contextlib.suppress(IndexError):
                scatter(values, index, 50)

        def compile_and_drop():
            hybrid(lambda x: x + 1, cache=False)(1)
            gc.collect(0)

        def growth(action, times):
            for _ in range(times // 10):
                action()
            before = resident_kib()
            for _ in range(times):
                action()
            return resident_kib() - before

        x, values, index = np.arange(20.0), np.ones((60, 8), np.float32), np.arange(60)
        print(growth(lambda: pieces(x, 1), 1_000_000), growth(fail, 20_000), growth(fail_in_a_task, 5_000))
        print(growth(compile_and_drop, 1000))
    """)
    *calls, kernels = map(int, printed.split())
    assert max(calls) < 1024
    assert kernels < 4096  # llvmlite keeps about 1.5 KiB of each run of LLVM's passes
