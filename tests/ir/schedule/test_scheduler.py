"""What the automatic scheduler does, and the places where doing it could go wrong in silence."""

import itertools
import traceback
import warnings
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from benchmarks import kernels
from benchmarks import second_tier_kernels as relatives
from hybrid import HybridWarning, from_source, hybrid, output_tensor, parallel, unroll, vectorize
from hybrid.ir import nodes as n
from hybrid.ir.traverse import find
from hybrid.testing.agreement import using_threads
from tests.fuzz.guards import Guarded
from tests.scheduled import agree, copied, eager, fired, integers, native, normal

CSR = np.array([0, 3, 3, 9]), integers(5, 9), normal(9)
RELATIVES = {
    "matmul": ((normal(13, 6), normal(6, 70)), {"sink_fill", "promote", "pack", "jam", "thread_disjoint"}),
    "matmul_ikj": ((normal(13, 4), normal(4, 70)), {"interchange", "promote", "jam"}),
    "conv_nhwc": ((normal(5, 17, 3), normal(2, 2, 3, 20), 2, normal(2, 8, 20)), {"interchange", "vectorize", "jam"}),
    "conv_padded": ((normal(2, 3, 20), normal(7, 2, 3, 3), normal(7, 3, 20)), {"vectorize", "jam"}),
    "depthwise_conv": ((normal(3, 4, 22), normal(3, 3, 3), normal(3, 2, 20)), {"promote", "vectorize"}),
    "transposed_conv": ((normal(2, 3, 4), normal(2, 3, 3, 3), 2, normal(3, 7, 9)), {"thread_disjoint"}),
    "csr_matvec": ((*CSR, normal(5)), {"hoist_range_check", "promote", "thread_disjoint"}),
    "csr_matmul": ((*CSR, normal(5, 20)), {"vectorize", "thread_disjoint", "prefetch"}),
    "weighted_histogram": ((integers(4, 40), normal(40), normal(4)), {"thread_owned"}),
    "message_passing": (
        (normal(5, 20), integers(5, 30), integers(4, 30), normal(30), normal(4, 20)),
        {"thread_owned", "prefetch"},
    ),
    "sorted_segments": ((normal(30, 20), np.sort(integers(4, 30)), normal(4, 20)), {"interchange", "thread_owned"}),
    "splat_colours": ((integers(3, 30, 2), normal(30, 3), normal(3, 3, 3)), {"thread_owned"}),
    "stencil": ((normal(5, 21), normal(5, 21)), {"split_border", "vectorize"}),
    "column_sums": ((normal(5, 40), normal(40)), {"interchange", "vectorize"}),
    "distances": ((normal(7, 3), normal(40, 3), normal(7, 40)), {"pack", "vectorize"}),
}


@pytest.mark.parametrize("name", RELATIVES)
def test_other_spellings_reach_the_fast_paths(name):
    kernel, (args, transformations) = eager(getattr(relatives, name)), RELATIVES[name]
    ran = agree(kernel, *args)
    assert fired(kernel, *args) >= transformations
    assert any(label.startswith("thread") for label in ran)
    assert not any(label.startswith("serial") for label in ran)


def test_a_reduction_under_a_scatter_stays_in_registers():
    args = normal(5, 4), normal(1, 4, 20), np.array([0, 9]), integers(5, 9), integers(5, 9)
    assert fired(kernels.rulebook_conv, *args) >= {"promote", "vectorize", "thread_owned", "prefetch"}
    assert agree(eager(kernels.rulebook_conv), *args)["keys inspected"] == 3 * 9  # pair by pair, on three threads


@pytest.mark.parametrize("machine", ["avx512", "avx2", "neon"])
def test_rows_of_every_width_stay_within_their_arrays(machine):
    """Each width ends in another mix of whole, masked and scalar steps."""
    for width in range(140):
        jobs = {
            relatives.csr_matmul: (*CSR[:1], np.array([4, 0, 4, 1, 2, 3, 4, 0, 4]), CSR[2], normal(5, width)),
            kernels.scatter_max_rows: (normal(3, width), np.array([1, 0, 1]), normal(2, width)),
        }
        for kernel, args in jobs.items():
            ours, theirs = Guarded(at_end=True).copy(args), copied(args)
            np.testing.assert_array_equal(eager(kernel, machine)(*ours), kernel.py_func(*theirs))
            np.testing.assert_array_equal(ours[-1], theirs[-1])


@pytest.mark.parametrize("starts", [[0, 3, 2**40], [0, -(2**40), 9], [0, 2**63 - 2, 2**63 - 1], [0, 9, 10]])
def test_looking_ahead_to_a_stray_row_reads_nothing(starts):
    args = Guarded(at_end=True).copy((np.array([0, 0, 0, 0, *starts]), *CSR[1:], normal(5, 20)))
    with using_threads(1), pytest.raises(IndexError):
        eager(relatives.csr_matmul)(*args)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_running_maximum_is_not_stored_under_a_slow_mask(dtype):
    @hybrid
    def raise_to(x, floor):
        for i in range(len(x)):
            x[i] = max(x[i], floor[i])

    assembly = eager(raise_to, "avx2").compile(normal(9, dtype=dtype), normal(9, dtype=dtype)).asm()
    assert "maskmov" not in assembly


def test_a_short_checked_loop_stops_at_the_very_iteration_that_fails():
    @hybrid
    def running(start, index, out):
        for i in range(start, len(index)):
            out[index[i]] = out[index[i]] * 2 + i

    for start, length, stray in itertools.product((0, 1, 12), range(11), range(12)):
        index, got, expected = np.arange(length) % 3, np.zeros(3), np.zeros(3)
        index[stray : stray + 1] = 3
        for run, out in (running, got), (running.py_func, expected):
            with pytest.raises(IndexError) if start <= stray < length else nullcontext():
                run(start, index, out)
        np.testing.assert_array_equal(got, expected)


def test_a_loose_bound_does_not_send_valid_calls_to_the_serial_version():
    @hybrid
    def reflect(x, out):
        period = max(2 * (len(x) - 1), 1)
        for i in range(len(out)):
            out[i] = x[min((i - 2) % period, (2 - i) % period)]

    assert agree(eager(reflect), normal(5), normal(9)).keys() == {"thread_disjoint", "vectorize"}


def test_affine_nests_keep_no_check_in_their_fast_version():
    for kernel, args in (kernels.conv2d, [normal(1, 1, 1, 1)] * 3), (kernels.pad, (normal(1, 1, 2, 2), 1)):
        guard = next(stmt for stmt in native(kernel, *args).optimized.body if isinstance(stmt, n.If))
        assert not find(guard.then, n.Check)
        assert find(guard.otherwise, n.Check)


def test_overlapping_arguments_give_the_serial_answer_and_say_so():
    kernel, index = eager(kernels.scatter_add_rows), integers(20, 20)
    got, expected = normal(21, 30), normal(21, 30)
    kernel(got[1:], index, got[:-1])
    kernel.py_func(expected[1:], index, expected[:-1])
    np.testing.assert_array_equal(got, expected)
    assert "serial version ran 1 time for `for e`" in (text := kernel.compile(got, index, got).explain())
    assert "`out` and `messages` overlap" in text


def test_an_array_that_overlaps_itself_gives_the_serial_answer():
    got, expected = normal(60), normal(60)
    for run, memory in (eager(kernels.scatter_add_rows), got), (kernels.scatter_add_rows.py_func, expected):
        run(normal(50, 30), integers(20, 50), as_strided(memory, (20, 30), (4, 4)))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("cores", [2, 64])
@pytest.mark.parametrize("stray", [7, -1, 2**40, -(2**63)])
def test_a_stray_index_raises_from_whichever_thread_meets_it(stray, cores):
    index = integers(7, 300)
    index[222] = stray
    with using_threads(6), pytest.raises(IndexError) as caught:
        eager(kernels.scatter_add_rows, cores=cores)(normal(300, 20), index, normal(7, 20))
    assert f"out[index[e], f]: index {stray} is out of bounds for axis 0 with size 7" in str(caught.value)
    assert ("wraparound=True" in str(caught.value)) == (stray < 0)
    assert traceback.extract_tb(caught.tb)[-1].line == "out[index[e], f] += messages[e, f]"


def test_nothing_is_checked_for_an_iteration_that_does_not_run():
    agree(eager(kernels.scatter_add_rows), normal(3, 0), np.array([99, -5, 99]), normal(2, 0))
    agree(eager(relatives.csr_matvec), np.array([50, 50, 7]), integers(5, 0), normal(0), normal(5))


def test_a_range_check_names_the_first_index_that_is_out():
    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with size 9"):
        relatives.csr_matvec(np.array([0, 500]), *CSR[1:], normal(5))


def test_an_index_array_that_the_loop_writes_is_read_afresh():
    @hybrid
    def chase(links, out):
        for i in range(links.shape[0]):
            for f in range(out.shape[1]):
                out[links[i], f] += f
            links[(i + 1) % links.shape[0]] = (links[i] + i) % out.shape[0]

    agree(eager(chase), integers(5, 40), normal(5, 20))


@pytest.mark.parametrize("offset", [2**63 - 3, -(2**63), 2**62])
def test_index_arithmetic_that_wraps_is_not_trusted(offset):
    @hybrid
    def shifted(out, offset):
        for i in range(out.shape[0]):
            if i + offset < out.shape[0] + offset:
                out[i] = 1
            out[(i * offset) & 3] += 1

    with warnings.catch_warnings(action="ignore"):
        agree(eager(shifted), normal(40), offset)


def test_a_fill_is_dropped_only_if_nothing_reads_it():
    @hybrid
    def looks_ahead(x):
        out = output_tensor(x.shape, x.dtype)
        for i in range(x.shape[0]):
            out[i] = x[i] + (out[i + 1] if i + 1 < x.shape[0] else 0)
        return out

    assert "remove_fill" not in fired(looks_ahead, normal(9))
    assert "remove_fill" in fired(kernels.cumsum, normal(3, 3)) & fired(kernels.pad, normal(1, 1, 2, 2), 1)
    agree(looks_ahead, normal(9))


@pytest.mark.parametrize("index", ["i{}", "0"])
@pytest.mark.parametrize("step", [1, 2])
def test_the_fill_of_an_array_of_many_axes_is_judged_without_trying_every_order(index, step):
    rank = 13
    loops = [f"for i{axis} in range(0, x.shape[{axis}], {step if axis == rank - 1 else 1}):" for axis in range(rank)]
    place = ", ".join(index.format(axis) for axis in range(rank))
    nest = "".join(f"{'    ' * depth}{line}\n" for depth, line in enumerate([*loops, f"out[{place}] = x[{place}]"], 1))
    kernel = from_source(f"import numpy as np\ndef f(x):\n    out = np.zeros(x.shape)\n{nest}    return out\n")
    x = normal(*(1,) * (rank - 2), 2, 3)
    assert ("remove_fill" in fired(kernel, x)) == (index != "0" and step == 1)
    assert np.array_equal(kernel(x), kernel.__wrapped__(x))


@pytest.mark.parametrize(("rows", "columns"), [(1, 9), (9, 2), (1, 2)])
def test_what_a_break_leaves_unwritten_is_zero(rows, columns):
    @hybrid
    def corner(x, rows, columns):
        out = np.zeros(x.shape, x.dtype)
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                out[i, j] = x[i, j]
                if j == columns:
                    break
            if i == rows:
                break
        return out

    x, expected = normal(4, 5), np.zeros((4, 5))
    expected[: rows + 1, : columns + 1] = x[: rows + 1, : columns + 1]
    assert "remove_fill" not in fired(corner, x, rows, columns)
    assert np.array_equal(corner(x, rows, columns), expected)


@pytest.mark.parametrize("threads", [5, 8, 33, 64])
def test_partitioning_looks_at_each_key_once_above_four_threads(threads):
    skewed = (np.random.default_rng(0).random(1000) ** 3 * 300).astype(int)
    ran = agree(eager(kernels.scatter_add_rows, cores=64), normal(1000, 3), skewed, normal(300, 3), threads=threads)
    assert (ran["keys inspected"], ran["thread_owned"]) == (1000, threads)
    position = np.random.default_rng(1).uniform(0, 30, (200, 3))
    ran = agree(eager(kernels.deposit, cores=64), position, normal(200), normal(31, 31, 31), threads=threads)
    assert ran["keys inspected"] == 200


@pytest.mark.parametrize("machine", ["neon", "avx2", "avx512"])
def test_owners_share_a_scatter_whose_updates_are_much_of_its_work(machine):
    position = np.random.default_rng(1).uniform(0, 30, (200, 3))
    ran = agree(eager(kernels.deposit, machine), position, normal(200), normal(31, 31, 31))
    assert "thread_owned" in ran and "thread_computing" not in ran


def test_more_threads_than_cores_do_not_multiply_the_partitioning():
    ran = agree(eager(kernels.scatter_add_rows), normal(100, 3), integers(30, 100), normal(30, 3), threads=64)
    assert ran["keys inspected"] == 4 * 100


def test_only_large_calls_wake_the_pool(run_python):
    counts = run_python("""
        import ctypes, numpy as np, hybrid
        from benchmarks.kernels import scatter_add_rows
        from hybrid.codegen.loading.jit import runtime

        hybrid.set_num_threads(2)
        for rows in 100, 100_000:
            for _ in range(8):  # enough for each way to be tried
                scatter_add_rows(np.ones((rows, 64)), np.arange(rows) % 50, np.zeros((50, 64)))
            print(ctypes.c_int64.from_address(runtime()["hybrid_jobs"]).value > 0)
    """)
    assert counts.split() == ["False", "True"]


def test_a_request_that_cannot_be_honoured_warns_once_with_both_accesses():
    @hybrid
    def prefix(x, out):
        for i in parallel(1, x.shape[0]):
            out[i] = out[i - 1] + x[i]
        for i in vectorize(1, x.shape[0]):
            x[i] = x[i - 1] * 2

    with pytest.warns(HybridWarning) as caught:
        agree(prefix, normal(20), normal(20))
        agree(prefix, normal(30), normal(30))
    serial, scalar = (str(warning.message) for warning in caught)
    assert "runs serially" in serial and "`out[i]`" in serial and "`out[i - 1]`" in serial
    assert "not vectorised" in scalar and "`x[i - 1]`" in scalar


def test_an_enormous_unroll_is_a_warning():
    @hybrid
    def count(out):
        for i in unroll(10**9):
            out[0] += i

    with pytest.warns(HybridWarning, match="not unrolled"):
        count.compile(np.zeros(1, np.int64))


def test_without_auto_only_requests_are_followed():
    @hybrid(auto=False)
    def double(x):
        for i in parallel(x.shape[0]):
            for j in range(x.shape[1]):
                x[i, j] *= 2

    assert agree(eager(double), normal(9, 40)).keys() == {"thread_disjoint"}
    assert not agree(eager(kernels.cumsum.with_options(auto=False)), normal(9, 40))


def test_sums_are_threaded_only_where_order_cannot_matter():
    @hybrid
    def total(x):
        result = 0
        for i in range(x.shape[0]):
            result += x[i]
        return result

    assert "thread_private" in agree(eager(total), integers(2**50, 99))
    assert not agree(eager(total), normal(99))
    relaxed = eager(total.with_options(fastmath=True))
    assert "thread_private" in fired(relaxed, normal(99))
    assert relaxed(normal(99)) == pytest.approx(normal(99).sum(), abs=1e-4)


def test_a_border_on_a_strided_subscript_is_split():
    @hybrid
    def sample(x, offset, count):
        out = output_tensor((2, count), x.dtype)
        for i in range(count):
            if 0 <= 3 * i - offset < x.shape[0]:
                out[0, i] = x[3 * i - offset]
        for i in range(count):
            if 0 <= offset - 2 * i < x.shape[0]:
                out[1, i] = x[offset - 2 * i]
        return out

    kernel = eager(sample)
    for offset in range(-12, 50, 5):
        agree(kernel, normal(10), offset, 20)
    assert kernel.compile(normal(10), 0, 20).explain().count("split at the borders") == 2
