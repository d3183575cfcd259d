"""The reference kernels: compiled against emulated, bit for bit, and both against independent answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import kernels
from tests.scheduled import agree, eager, integers, normal

SMALL = st.integers(0, 3)
ROWS = st.sampled_from([0, 1, 2, 9, 20])
WIDTH = st.sampled_from([0, 1, 3, 7, 8, 9, 15, 16, 17, 33, 64, 70])


class Maker:
    """Few kinds of array, since each costs a compilation."""

    def __init__(self, draw):
        self.draw, self.random = draw, np.random.default_rng(draw(st.integers(0, 2**32)))
        kinds = [("float32", "int64", 1), ("float64", "int32", 1), ("float32", "int64", -2)]
        self.dtype, self.index_dtype, self.step = draw(st.sampled_from(kinds))

    def floats(self, *shape):
        if self.step != 1:
            shape = (*shape[:-1], max(shape[-1], 2))
        values = self.random.standard_normal((*shape[:-1], shape[-1] * abs(self.step))).astype(self.dtype)
        return values[..., :: self.step]

    def width(self):
        return max(self.draw(WIDTH), 2 * (self.step != 1))

    def small(self, least=0):
        return max(self.draw(SMALL), least, 2 * (self.step != 1))

    def index(self, high, *shape):
        return self.random.integers(0, high, shape).astype(self.index_dtype)


def col2im(m):
    return m.floats(m.small(), m.small(), m.small(1), m.small(1), m.small(1), max(m.width(), 1)), 1, 2


def sparse_conv2d(m):
    sites, filters, channels = m.draw(ROWS), m.width(), m.small()
    return (
        m.floats(sites, channels),
        m.index(6, sites, 2),
        m.floats(filters, m.small(), 2, channels),
        m.floats(5, 4, filters),
    )


def rulebook_conv(m):
    pairs, channels = m.draw(ROWS), m.small()
    starts = np.sort(m.index(pairs + 1, 4))
    return m.floats(5, channels), m.floats(3, channels, m.width()), starts, m.index(5, pairs), m.index(5, pairs)


def conv2d(m):
    filters, channels, width = m.draw(st.sampled_from([0, 1, 7, 13])), m.small(), m.width()
    return m.floats(1, channels, 2, width + 1), m.floats(filters, channels, 1, 2), m.floats(1, filters, 2, width)


def scatter_add_rows(m):
    rows, width = m.draw(ROWS), m.width()
    return m.floats(rows, width), m.index(4, rows), m.floats(4, width)


def scatter_max_rows(m):
    features, index, out = scatter_add_rows(m)
    features[m.random.random(features.shape) < 0.1] = np.nan
    return features, index, out


def histogram(m):
    return m.index(5, 2 * m.width())[:: m.step], 5 + m.small()


def deposit(m):
    count = max(m.draw(ROWS), 2 * (m.step != 1))
    position = m.floats(count, 3)
    position[...] = m.random.uniform(0, 2.9, position.shape)
    return position, m.floats(count), m.floats(4, 5, 4)


def cumsum(m):
    return (m.floats(m.small(1), m.width()),)


def gather_rows(m):
    return m.floats(4, m.width()), m.index(4, m.draw(ROWS))


def pad(m):
    return m.floats(m.small(), m.small(), m.small(), m.width()), m.draw(SMALL)


PATHS = {
    col2im: {"thread_disjoint", "vectorize"},
    sparse_conv2d: {"thread_owned", "vectorize"},
    rulebook_conv: {"thread_owned", "vectorize"},
    conv2d: {"thread_disjoint", "vectorize"},
    scatter_add_rows: {"thread_owned", "vectorize"},
    scatter_max_rows: {"thread_owned", "vectorize"},
    histogram: {"thread_private"},
    deposit: {"thread_owned"},
    cumsum: {"thread_disjoint", "vectorize"},
    gather_rows: {"thread_disjoint", "vectorize"},
    pad: {"thread_disjoint", "vectorize"},
}


@pytest.mark.long
@pytest.mark.parametrize("make", PATHS)
def test_compiled_equals_emulated_on_the_fast_paths(make):
    kernel, ran = eager(getattr(kernels, make.__name__)), set()

    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(st.data(), st.integers(1, 4))
    def check(data, threads):
        ran.update(agree(kernel, *make(Maker(data.draw)), threads=threads))

    check()
    assert ran >= PATHS[make]


@pytest.mark.parametrize("machine", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize("width", [5, 37, 77])
def test_tiles_and_tails_of_other_machines(machine, width):
    convolution = normal(1, 2, 3, width + 2), normal(7, 2, 2, 3), normal(1, 7, 2, width)
    assert "vectorize" in agree(eager(kernels.conv2d, machine), *convolution)
    assert "vectorize" in agree(eager(kernels.col2im, machine), normal(1, 2, 2, 3, 2, width), 2, 2)


def test_large_scatters_equal_numpy_at():
    messages, index = normal(30_000, 40), integers(500, 30_000)
    for kernel, ufunc in (kernels.scatter_add_rows, np.add), (kernels.scatter_max_rows, np.maximum):
        got, expected = normal(500, 40), normal(500, 40)
        kernel(messages, index, got)
        ufunc.at(expected, index, messages)
        np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(kernels.histogram(integers(99, 500_000), 99), np.bincount(integers(99, 500_000)))


def test_large_copies_and_scans_equal_numpy():
    x, index = normal(300, 700), integers(300, 900)
    np.testing.assert_array_equal(kernels.cumsum(x), x.cumsum(0))
    np.testing.assert_array_equal(kernels.gather_rows(x, index), x[index])
    np.testing.assert_array_equal(kernels.pad(x[None, None], 3)[0, 0], np.pad(x, 3))


def dense_convolution(image, weight):
    windows = np.lib.stride_tricks.sliding_window_view(image, weight.shape[2:], axis=(1, 2))
    return np.einsum("cyxrs,kcrs->kyx", windows.astype(np.float64), weight)


def test_convolutions_equal_a_dense_one():
    coords = np.unique(integers(40, 600, 2), axis=0)
    features, weight, out = normal(len(coords), 6), normal(20, 3, 3, 6), np.zeros((40, 40, 20), np.float32)
    image = np.zeros((6, 42, 42), np.float32)
    image[:, coords[:, 0] + 1, coords[:, 1] + 1] = features.T
    filters = np.ascontiguousarray(weight.transpose(0, 3, 1, 2))
    expected = dense_convolution(image, filters)

    kernels.sparse_conv2d(features, coords, weight, out)
    np.testing.assert_allclose(out.transpose(2, 0, 1), expected, atol=1e-4)
    for kernel in kernels.conv2d, kernels.conv2d.with_options(fastmath=True):
        dense = np.zeros((1, 20, 40, 40), np.float32)
        kernel(image[None], filters, dense)
        np.testing.assert_allclose(dense[0], expected, atol=1e-4)


def test_col2im_is_the_adjoint_of_taking_windows():
    cols, image = normal(2, 3, 3, 3, 20, 30, dtype=np.float64), normal(2, 3, 41, 61, dtype=np.float64)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(2, 3))[:, :, ::2, ::2]
    assert np.vdot(kernels.col2im(cols, 2, 2), image) == pytest.approx(np.einsum("ncrshw,nchwrs", cols, windows))


def test_deposit_keeps_mass_and_its_centre():
    position, mass = np.random.default_rng(0).uniform(0, 15, (20_000, 3)), normal(20_000, dtype=np.float64) ** 2
    grid = np.zeros((16, 16, 16))
    kernels.deposit(position, mass, grid)
    assert grid.sum() == pytest.approx(mass.sum())
    np.testing.assert_allclose((np.indices(grid.shape) * grid).sum((1, 2, 3)), mass @ position)
