"""Padding, running totals, patches and the dense convolution."""

import numpy as np
from hypothesis import strategies as st

from hybrid import ops
from tests.ops import drawing as draw
from tests.ops.drawing import assert_same, emulated_property


def pairs(data, numbers, rank):
    pair = st.tuples(numbers, numbers)
    return data.draw(numbers | pair | (st.tuples(*[pair] * rank) | st.tuples(*[pair.map(list)] * rank)))


@emulated_property(120)
def test_pad_is_numpys(data):
    x = draw.array(data, draw.shape(data), data.draw(st.sampled_from(draw.DTYPES)))
    width = pairs(data, st.integers(0, 7 if x.ndim < 3 else 2), x.ndim)
    mode = data.draw(st.sampled_from(["constant", "edge", "reflect", "wrap"])) if x.size else "constant"
    values = {"constant_values": pairs(data, st.integers(0, 1), x.ndim)} if mode == "constant" else {}
    assert_same(ops.pad(x, width, mode, **values), np.pad(x, width, mode, **values))


def test_pad_keeps_special_constants(emulated):
    assert np.signbit(ops.pad([1.0], 1, constant_values=-0.0)).tolist() == [True, False, True]
    assert np.isnan(ops.pad([1.0], (0, 1), constant_values=np.nan)).tolist() == [False, True]
    assert ops.pad(np.ones(1, np.uint64), (1, 0), constant_values=2**64 - 1).tolist() == [2**64 - 1, 1]
    assert ops.pad([1.0], 1, "edge", 0.0).tolist() == [1, 1, 1]
    assert ops.pad(np.array(3), 2).tolist() == 3


@emulated_property(120)
def test_running_totals_are_numpys(data):
    x = draw.array(data, draw.shape(data), data.draw(st.sampled_from(draw.DTYPES)), special=True)
    dtype = data.draw(
        st.none() | st.sampled_from([d for d in draw.DTYPES if x.dtype.kind != "f" or np.dtype(d).kind in "fb"])
    )
    total = np.dtype(dtype or x.dtype)
    lowest = -np.inf if total.kind == "f" else False if total.kind == "b" else np.iinfo(total).min
    choices = [(ops.cumsum, np.cumsum, 0), (ops.cumprod, np.cumprod, 1), (ops.cummax, np.maximum.accumulate, lowest)]
    operator, reference, identity = data.draw(st.sampled_from(choices))
    axis, exclusive, reverse = draw.axis_of(data, x.shape), data.draw(st.booleans()), data.draw(st.booleans())
    expected = reference(np.flip(x, axis) if reverse else x, axis, dtype)
    if exclusive:
        expected = np.delete(np.insert(expected, 0, identity, axis), -1, axis)
    actual = operator(x, axis, exclusive=exclusive, reverse=reverse, dtype=dtype)
    assert_same(actual, np.flip(expected, axis) if reverse else expected)


@emulated_property()
def test_im2col_is_a_sliding_window(data):
    window, options, size = draw.window(data, data.draw(st.integers(1, 3)))
    x = draw.array(data, draw.shape(data, 2, 2) + size, data.draw(st.sampled_from(draw.DTYPES)), special=True)
    assert_same(ops.im2col(x, window, **options), draw.patches(x, window, **options))


@emulated_property(40)
def test_col2im_is_the_adjoint_of_im2col(data):
    window, options, size = draw.window(data, data.draw(st.integers(1, 3)))
    shape, dtype = draw.shape(data, 2, 2) + size, data.draw(st.sampled_from(draw.DTYPES))
    pixels = draw.patches(1 + np.arange(np.prod(shape)).reshape(shape), window, **options)  # 0 in the padding
    cols = draw.array(data, pixels.shape, dtype)
    add_to = draw.array(data, shape, dtype) if data.draw(st.booleans()) else None
    expected = np.insert(np.zeros(shape, dtype) if add_to is None else add_to, 0, 0)
    np.add.at(expected, pixels, cols)
    image = ops.col2im(cols, size, add_to=add_to, **options)
    assert add_to is None or image is add_to
    assert_same(image, expected[1:].reshape(shape))


def test_the_adjoint_identity_holds(emulated):
    random, options = np.random.default_rng(0), {"stride": (2, 1), "padding": (1, (0, 2)), "dilation": 2}
    x = random.normal(size=(2, 2, 6, 5))
    cols = ops.im2col(x, (2, 3), **options)
    y = random.normal(size=cols.shape)
    assert np.isclose(np.vdot(cols, y), np.vdot(x, ops.col2im(y, (6, 5), **options)), rtol=1e-12)


def test_an_image_of_no_pixels_has_no_blocks(emulated):
    cols = ops.im2col(np.zeros((1, 1, 0, 4)), 3)
    assert cols.shape == (1, 1, 3, 3, 0, 2)
    assert ops.col2im(cols, (0, 4)).shape == (1, 1, 0, 4)


@emulated_property()
def test_conv2d_is_a_product_with_the_patches(data):
    window, options, size = draw.window(data, 2)
    dtype, groups = data.draw(st.sampled_from(draw.DTYPES)), data.draw(st.integers(1, 2))
    batch, channels, filters = draw.shape(data, 3, 3)
    x = draw.array(data, (batch, groups * channels, *size), dtype)
    weight = draw.array(data, (groups * filters, channels, *window), dtype)
    parts = zip(np.split(x, groups, 1), np.split(weight, groups), strict=True)
    expected = np.concatenate([draw.dense_conv(*part, **options) for part in parts], 1)
    bias = draw.array(data, (len(weight),), dtype) if data.draw(st.booleans()) else None
    add_to = draw.array(data, expected.shape, dtype) if data.draw(st.booleans()) else None
    if bias is not None:
        expected += bias[:, None, None]
    if add_to is not None:
        expected += add_to
    out = ops.conv2d(x, weight, bias, groups=groups, add_to=add_to, **options)
    assert add_to is None or out is add_to
    assert_same(out, expected)


def test_a_float16_convolution_does_not_stall_at_2048(emulated):
    ones = np.ones((1, 3000, 1, 1), np.float16)
    assert_same(ops.conv2d(ones, ones), np.full((1, 1, 1, 1), 3000, np.float16))


def test_a_residual_convolution_may_add_to_its_input(emulated):
    x, weight = np.arange(12.0).reshape(1, 1, 3, 4), np.ones((1, 1, 3, 3))
    swap, planes = np.array([[0.0, 1], [1, 0]]).reshape(2, 2, 1, 1), np.arange(4.0).reshape(1, 2, 1, 2)
    expected = x + ops.conv2d(x, weight, padding=1)
    assert_same(ops.conv2d(x, weight, padding=1, add_to=x), expected)
    assert ops.conv2d(planes, swap, add_to=planes).ravel().tolist() == [2, 4, 2, 4]
