"""The memory that the scheduler takes for itself is bounded, and a kernel can do without it."""

import sys

import numpy as np
import pytest

from benchmarks import kernels
from benchmarks import second_tier_kernels as relatives
from hybrid import hybrid
from tests.scheduled import agree, eager, integers, normal


def test_a_large_operand_is_packed_block_by_block_or_read_in_place():
    kernel = eager(relatives.distances, "avx2", scratch_bytes=1 << 15)
    ran = agree(kernel, normal(3, 4), normal(3000, 4), normal(3, 3000))
    assert ran["block"] > 1 and "not packed" not in ran
    assert "not packed" in agree(kernel, normal(3, 2000), normal(40, 2000), normal(3, 40))


def test_updates_are_bucketed_in_rounds():
    kernel = eager(kernels.scatter_add_rows, cores=8, scratch_bytes=4096)
    few, many = (agree(kernel, normal(count, 2), integers(90, count), normal(90, 2), threads=6) for count in (50, 900))
    assert many["thread_bucketed"] > 4 * few["thread_bucketed"]


def test_private_copies_are_made_only_if_they_fit():
    @hybrid
    def count(keys, table):
        for i in range(len(keys)):
            table[keys[i]] += 1

    kernel, keys = eager(count, scratch_bytes=20_000), integers(10, 500)
    assert "thread_private" in agree(kernel, keys, np.zeros(10, int))
    assert "thread_private" not in agree(kernel, keys, np.zeros(2000, int))


def test_a_reordering_that_would_keep_too_many_scalars_runs_as_written():
    @hybrid(auto=False)
    def row_sums(x, out):
        for i in range(x.shape[0]):
            total = 0.0
            for j in range(x.shape[1]):
                total += x[i, j]
            out[i] = total

    kernel = eager(row_sums.schedule().reorder("j", "i").build(), scratch_bytes=400)
    assert not agree(kernel, normal(10, 3), normal(10))
    (reason,) = agree(kernel, normal(200, 3), normal(200))
    assert "keeping `total` for each iteration would take too much memory" in reason


@pytest.mark.skipif(sys.platform != "linux", reason="counts on Linux's limits")
def test_a_kernel_that_allocates_nothing_needs_no_memory(run_python):
    printed = run_python("""
        import resource
        import numpy as np
        from numpy.lib.stride_tricks import sliding_window_view
        from hybrid import set_num_threads
        from tests.runtime.stressed import resident_kib, threaded

        @threaded
        def filter_bank(taps, windows, out):
            for f in range(taps.shape[0]):
                for t in range(windows.shape[0]):
                    for k in range(windows.shape[1]):
                        out[f, t] += taps[f, k] * windows[t, k]

        @threaded
        def count(keys, table):
            for i in range(len(keys)):
                table[keys[i]] += 1

        def data_bytes():
            return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if "VmData" in line)

        set_num_threads(2)
        taps, windows, out = np.ones((2, 512)), sliding_window_view(np.ones(100_511), 512), np.ones((2, 100_000))
        keys, table = np.arange(10**6), np.ones(10**6, int)
        filter_bank(taps, windows[:40], out), count(keys[:9], table[:9])
        usual = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (data_bytes() + (1 << 20), usual[1]))
        filter_bank(taps, windows, out), count(keys, table)
        resource.setrlimit(resource.RLIMIT_DATA, usual)
        before = resident_kib()
        filter_bank(taps, windows, out)
        peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
        print(out[1, -1], table[-1], peak - before < 100 << 10)  # a whole copy would take 400 MB
    """)
    assert printed == "1025.0 2 True\n"
