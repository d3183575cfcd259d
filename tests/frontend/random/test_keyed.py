"""`random_at` is one function, in Python and in kernels, and its numbers look independent."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybrid import CompileError, hybrid, random_at
from tests.frontend.agreement import agree
from tests.frontend.random.drawn import returning

INT64 = st.integers(-(2**63), 2**63 - 1)


def test_its_bits_never_change():
    cases = (0,), (0, 0), (1, 2, 3), (-1, 2**63, 7, 0)
    assert [random_at(*case).hex() for case in cases] == [
        "0x1.030375fc5654cp-3",
        "0x1.bd4d3dc9e1822p-2",
        "0x1.97e7970962f4cp-1",
        "0x1.56110072f5cb5p-1",
    ]


@pytest.mark.long
@settings(max_examples=30, deadline=None, derandomize=True)
@given(INT64, INT64, st.integers(-128, 127))
def test_kernels_agree_and_only_the_values_count(key, counter, small):
    kernel = returning("random_at(a, b, c), random_at(a, 2**64 - 1, True)", "a, b, c")
    agree(kernel, key, counter, np.int8(small))
    assert kernel(key, counter, np.int8(small))[0] == random_at(np.int64(key), counter, small)


@pytest.mark.long
def test_arrays_broadcast():
    rows, columns = np.arange(-2, 2, dtype=np.int16)[:, None], np.arange(3, dtype=np.uint64)
    agree(returning("random_at(a, b)", "a, b"), rows, columns)
    assert random_at(5, rows, columns).tolist() == [[random_at(5, i, j) for j in range(3)] for i in range(-2, 2)]


def test_only_integers_of_64_bits_are_taken():
    with pytest.raises(TypeError, match="only integers"):
        random_at(1, 2.0)
    with pytest.raises(CompileError, match="only integers"):
        returning("random_at(1, n)").emulate(None, 2.0)
    agree(returning("random_at(n, 2**64)"), None, 1, raises=OverflowError)


def test_neighbours_and_permutations_are_independent():
    i = np.arange(1, 1 << 16)
    pairs = [
        (random_at(0, i), random_at(0, i + 1)),
        (random_at(0, i), random_at(1, i)),
        (random_at(i, 0), random_at(i + 1, 0)),
        (random_at(0, i), random_at(i, 0)),
        (random_at(0, 0, i), random_at(0, i, 0)),
        (random_at(0, i), random_at(0, i, 0)),
        (random_at(0, i), random_at(0, -i)),
        (random_at(0, i << 40), random_at(0, i << 40 | 1 << 62)),
    ]
    for pair in pairs:
        for shift in 0, 49:  # the first bits and the last
            first, second = ((each * 2**53).astype(np.int64) >> shift & 15 for each in pair)
            counts, mean = np.bincount(16 * first + second, minlength=256), len(i) / 256
            assert abs(((counts - mean) ** 2 / mean).sum() - 255) < 4 * (2 * 255) ** 0.5


def test_a_count_of_hits_is_threaded():
    @hybrid
    def hits(key, n):
        count = 0
        for i in range(n):
            count += random_at(key, i, 0) ** 2 + random_at(key, i, 1) ** 2 < 1
        return count

    i = np.arange(200_000)
    assert hits(1, len(i)) == (random_at(1, i, 0) ** 2 + random_at(1, i, 1) ** 2 < 1).sum()
    assert "threaded: " in hits.explain(1, len(i)) and "not threaded" not in hits.explain(1, len(i))


def test_a_programs_own_name_is_kept():
    source = "def random_at(x):\n    return -x\nfrom hybrid import *\n@hybrid\ndef f(x):\n    return random_at(x)"
    assert hybrid.from_source(source).emulate(3) == -3
