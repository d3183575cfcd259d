"""Bugs that the fuzzer found, each cut down to its essence."""

import textwrap

from hybrid import hybrid
from tests.fuzz.draft import HEADER
from tests.fuzz.judge import judge
from tests.fuzz.programs import Program


def assert_agrees(arguments, kernel, **settings):
    text = f"{HEADER}\ndef arguments():\n    return [{arguments}]\n{textwrap.dedent(kernel)}"
    verdict = judge(Program(text, exact=True, **settings))
    assert not verdict.failure, verdict.failure


def test_a_vector_loop_in_which_only_one_iteration_stores_to_a_fixed_element():
    assert_agrees(
        "numbers(0, 'float64', (4, 3)), 2",
        """
        def kernel(a, n):
            for i in vectorize(1):
                for j in range(n):
                    a[1, 0] = a[i, j]
            for i in range(n):
                if i == 1:
                    a[0, 0] = a[2, i]
        """,
    )


def test_copies_of_empty_arrays_keep_their_layout():
    assert_agrees(
        "*overlapping(np.zeros((8, 0, 50)), np.zeros((1, 0, 52)), 0)",
        """
        def kernel(a, b):
            a[0, 0, 0] = b[0, 0, 0]
        """,
    )


def test_a_recursive_call_between_two_loops():
    assert_agrees(
        "np.arange(3.0), 2",
        """
        def descend(row, depth):
            if depth == 0:
                return row[0]
            y = descend(row, depth - 1)
            return y + descend(row + y, depth - 1)

        def kernel(a, depth):
            return descend(a, depth)
        """,
    )


def test_a_tuple_of_ints_that_may_be_none():
    assert_agrees(
        "np.array([5, 7])",
        """
        def kernel(a):
            pair = None
            if a[0]:
                pair = int(a[0]), int(a[1]), int(a[0] + a[1])
            x, y, z = pair
            return x, y, z
        """,
    )


def test_views_of_another_shape_or_dtype_in_code_for_a_layout():
    assert_agrees(
        "laid_out(numbers(0, 'int32', (4, 6)), 'columns'), numbers(1, 'int32', (2, 6))",
        """
        def kernel(a, b):
            flat, halves = b.reshape(-1), b.view(np.int16)
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    a[i, j] += flat[i + j] + halves[1, j]
        """,
    )


def test_assigning_to_one_part_of_a_complex_array():
    assert_agrees(
        "numbers(0, 'complex64', (2, 3))",
        """
        def kernel(z):
            z.real = z.imag[::-1]
            z.imag += 1
        """,
    )


def test_another_dtype_for_an_array_with_no_rows():
    assert_agrees(
        "np.zeros(0, 'int32')",
        """
        def kernel(a):
            return a[:, None].view(np.int16)
        """,
    )


def test_the_script_of_a_strided_view_as_another_dtype():
    assert_agrees(
        "np.arange(16).reshape(4, 4)",
        """
        def kernel(a):
            return a[..., None].view(np.int16)
        """,
    )


def test_the_script_of_windows_of_complex_numbers():
    assert_agrees(
        "np.arange(5) * (1 + 2j)",
        """
        def kernel(a):
            return np.lib.stride_tricks.sliding_window_view(a, 3).ravel(), np.broadcast_to(a, (2, 5)) + 1
        """,
    )


def test_the_script_of_a_squeeze_accepts_its_own_arguments():
    assert_agrees(
        "np.ones((1, 3))",
        """
        def kernel(a):
            return a.squeeze()
        """,
    )


def test_a_proper_subset():
    @hybrid
    def compare(small, large):
        return small < large, large > small, large > large, large < small

    assert compare.emulate({1}, {1, 2}) == (True, True, False, False)
