import numpy as np
import pytest
from hypothesis import strategies as st

from hybrid import ops
from tests.ops import drawing as draw
from tests.ops.drawing import assert_same, emulated_property


def table(data):
    return draw.array(data, draw.shape(data), data.draw(st.sampled_from(draw.DTYPES))), data.draw(st.booleans())


@emulated_property()
def test_take_is_numpys(data):
    x, wraparound = table(data)
    axis = draw.axis_of(data, x.shape)
    index = draw.indices(data, draw.shape(data, 0, 2) if x.shape[axis] else (0,), x.shape[axis], wraparound)
    assert_same(ops.take(x, index, axis=axis, wraparound=wraparound), np.take(x, index.astype(int), axis))


@emulated_property()
def test_gather_takes_along_an_axis(data):
    x, wraparound = table(data)
    axis = draw.axis_of(data, x.shape)
    size = [extent - data.draw(st.integers(0, min(extent, 1))) for extent in x.shape]
    corner = [slice(extent) for extent in size]
    size[axis], corner[axis] = data.draw(st.integers(0, 5)) * bool(x.shape[axis]), slice(None)
    index = draw.indices(data, size, x.shape[axis], wraparound)
    expected = np.take_along_axis(x[*corner], index.astype(int), axis)
    assert_same(ops.gather(x, index, axis=axis, wraparound=wraparound), expected)


@emulated_property(40)
def test_gather_broadcasts_as_numpy_does_when_asked(data):
    x, wraparound = table(data)
    axis = draw.axis_of(data, x.shape)
    size = [data.draw(st.sampled_from([1, 3 if extent == 1 else extent])) for extent in x.shape]
    size[axis] = data.draw(st.integers(0, 5)) * bool(x.shape[axis])
    index = draw.indices(data, size, x.shape[axis], wraparound)
    actual = ops.gather(x, index, axis=axis, broadcast=True, wraparound=wraparound)
    assert_same(actual, np.take_along_axis(x, index.astype(int), axis))


@emulated_property()
def test_gather_nd_indexes_by_coordinates(data):
    x, wraparound = table(data)
    batch_dims = data.draw(st.integers(0, x.ndim - 1))
    end = data.draw(st.integers(batch_dims, x.ndim))
    lead = x.shape[:batch_dims] + (draw.shape(data, 0, 2) if all(x.shape[batch_dims:end]) else (0,))
    indices = draw.indices(data, (*lead, end - batch_dims), x.shape[batch_dims:end], wraparound)
    expected = np.empty(lead + x.shape[end:], x.dtype)
    for at in np.ndindex(lead):
        expected[at] = x[*at[:batch_dims], *indices[at]]
    assert_same(ops.gather_nd(x, indices, batch_dims=batch_dims, wraparound=wraparound), expected)


@pytest.mark.parametrize("operator", [ops.take, ops.gather_nd])
@pytest.mark.parametrize("index", [1, np.uint8(1), np.array(1)])
def test_a_scalar_index_selects_one_row(operator, index, emulated):
    assert operator([[1, 2], [3, 4]], index).tolist() == [3, 4]


def test_lists_ranges_and_byte_swapped_arrays_are_accepted(emulated):
    x = np.arange(4, dtype=">f4")
    assert ops.take(x, []).shape == (0,)
    assert ops.take(x, range(1, 3)).tolist() == ops.take(x, np.array([1, 2], ">i2")).tolist() == [1, 2]


def test_a_narrow_negative_index_is_not_taken_for_a_large_one(emulated):
    x = np.broadcast_to(np.int8(7), (2**33,))
    with pytest.raises(IndexError, match=r"`index\[0\]` is -1"):
        ops.take(x, np.array([-1], np.int32))
    assert ops.take(x, np.array([-1], np.int32), wraparound=True).tolist() == [7]
