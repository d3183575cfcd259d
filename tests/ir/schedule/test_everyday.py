"""The benchmark's everyday kernels, in small, on every way of running that they get."""

import numpy as np
import pytest

from benchmarks import everyday_kernels as kernels
from hybrid.testing.agreement import using_threads
from tests.scheduled import agree, copied, eager, integers, normal

F64 = np.float64
TIED = integers(4, 19, 37, dtype=np.float32)
GAPS = np.where(normal(70) > 0.5, np.nan, normal(70)).astype(F64)
PIXELS = integers(256, 4, 23, 3, dtype=np.uint8)
STARTS = np.cumsum([0, *integers(4, 30)])
LANES_AND_RANGES = {"vectorize", "thread_disjoint"}

# Each with the paths that must run.
CASES = {
    "pair_forces": (
        (normal(9, 3, dtype=F64), integers(9, 70, 2), np.zeros((9, 3))),
        {"thread_computing", "vectorize_part"},
    ),
    "element_product": (
        (normal(6, 6, dtype=F64), integers(9, 40, 6), normal(9, dtype=F64), np.zeros(9)),
        {"thread_owned"},
    ),
    "push_rank": ((STARTS, integers(30, STARTS[-1]), normal(30), normal(30)), {"thread_owned"}),
    "kmeans_step": (
        (TIED.T[:, :6].astype(F64), TIED[:5, :6].astype(F64), np.zeros((5, 6)), integers(1, 5)),
        {"thread_computing", "vectorize_part"},
    ),
    "group_moments": ((GAPS, integers(5, 70), integers(1, 5), np.zeros(5), np.zeros(5)), {"filter", "thread_owned"}),
    "keep_above": ((GAPS, -0.5, np.zeros(70), integers(1, 1)), {"filter", "thread_places"}),
    "counting_sort": ((integers(6, 70), integers(1, 7), integers(1, 70)), {"thread_places", "thread_private"}),
    "escape_time": ((np.linspace(-2, 0.6, 37), np.linspace(-1, 1, 3), 20, integers(1, 3, 37)), LANES_AND_RANGES),
    "gravity": ((normal(21, 3, dtype=F64), normal(21, dtype=F64), np.zeros((21, 3))), LANES_AND_RANGES),
    "softmax_rows": ((normal(9, 19), normal(9, 19)), LANES_AND_RANGES),
    "row_argmax": ((TIED, integers(1, 19)), LANES_AND_RANGES),
    "matvec": ((normal(19, 37), normal(37), normal(19)), LANES_AND_RANGES),
    "forward_project": ((normal(9, 9, dtype=F64), np.linspace(0, 3, 4), np.zeros((4, 16))), LANES_AND_RANGES),
    "max_pool_backward": (
        (integers(3, 2, 5, 23, dtype=np.float32), normal(2, 2, 11), normal(2, 5, 23)),
        {"thread_disjoint", "vectorize_part"},
    ),
    "blur_colours": ((PIXELS, np.full((5, 5), 0.039, np.float32), PIXELS.copy()), LANES_AND_RANGES),
    "fortran_stencil": ((normal(5, 21).T, np.zeros((21, 5), np.float32, order="F")), LANES_AND_RANGES),
    "bisect_all": ((np.sort(normal(20, dtype=F64)), GAPS, integers(1, 70)), LANES_AND_RANGES),
    "waves": ((normal(19, dtype=F64), normal(6, dtype=F64), normal(6, dtype=F64), np.zeros(19)), LANES_AND_RANGES),
    "extremes": ((GAPS[1:], np.zeros(2)), {"thread_private", "vectorize_reduction"}),
    "time_warp": ((normal(11, 6, dtype=F64), normal(7, dtype=F64), np.zeros(11)), LANES_AND_RANGES),
}


@pytest.mark.parametrize("name", CASES)
def test_each_way_gives_the_serial_answer(name):
    kernel, (args, paths) = eager(getattr(kernels, name), "avx2", races=True), CASES[name]
    ran = {label for _ in range(4) for label in agree(kernel, *args)}  # the ways take turns
    assert ran >= paths
    assert not any(label.startswith("serial") for label in ran)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_at_full_size_no_choice_of_the_clock_changes_a_bit(name):
    kernel, args = getattr(kernels, name), getattr(kernels, f"{name}_args")()
    expected = copied(args)
    kernel.with_options(auto=False)(*expected)
    for threads in 1, 2, 2, 7:
        got = copied(args)
        with using_threads(threads):
            kernel(*got)
        assert [np.asarray(each).tobytes() for each in got] == [np.asarray(each).tobytes() for each in expected]
