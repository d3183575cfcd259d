"""Each mistake gets an error that names the argument and the value, and the caller's array stays as it was."""

import re

import numpy as np
import pytest

from hybrid import ops

ROWS, IMAGE, WEIGHT, COLS = np.ones((2, 2)), np.ones((1, 1, 3, 2)), np.ones((1, 1, 1, 1)), np.ones((1, 1, 1, 1, 3, 2))
SITES, FILTERS = [[0, 0, 0], [0, 1, 1]], np.ones((1, 3, 3, 2))


def rules(coords=SITES, window=3, **options):
    return ops.rulebook(coords, (4, 4), window, **options)


# `out` is float64 [3, 2].
MISTAKES = {
    IndexError: {
        "`index[1]` is 3, which is out of bounds for axis 0 of `out` with size 3": lambda out: ops.scatter(
            out, [0, 3], ROWS
        ),
        "`index[1]` is -1; pass wraparound=True": lambda out: ops.scatter(out, [0, -1], ROWS, include_self=False),
        "`index[1]` is -4, which is out": lambda out: ops.scatter(out, [0, -4], ROWS, wraparound=True),
        "`index[1, 0]` is 2": lambda out: ops.scatter(out, [[0, 1], [2, 0]], ROWS, axis=1),
        "`index[0]` is 9": lambda out: ops.scatter(out[:, :0], [9], np.ones((1, 0))),
        "`index[0]` is 18446744073709551615": lambda out: ops.take(out, [2**64 - 1], wraparound=True),
        "`indices[1, 1]` is 2, which is out of bounds for axis 1": lambda out: ops.scatter_nd(
            out, [[2, 1], [0, 2]], [1, 1]
        ),
        "`indices[0]` is -1": lambda out: ops.gather_nd(out, [-1, 0]),
        "`index` is 3": lambda out: ops.take(out, 3),
        "`index[0, 1]` is -2": lambda out: ops.gather(out, [[0, -2]]),
        "`index[0]` is 2": lambda _: ops.scatter_argmax([2], [1.0], 2),
        "`axis` is 2, but `x` has shape (3, 2)": lambda out: ops.cumsum(out, 2),
        "`coords[1]` is [0, 4, 0]": lambda _: rules([[0, 0, 0], [0, 4, 0]]),
        "`coords[0]` is [-1, 0, 0]": lambda _: rules([[-1, 0, 0]]),
        "`coords[0]` is [1, 0], but `batch_size` is 1": lambda _: ops.to_dense([[1]], [[1, 0]], [1], batch_size=1),
    },
    TypeError: {
        "`index` must hold integers of at most 64 bits, not float64, such as 0.5": lambda out: ops.scatter(
            out, [0.5, 1], ROWS
        ),
        "`index` must hold integers of at most 64 bits, not bool": lambda out: ops.take(out, [True, False]),
        "`coords` must hold integers": lambda _: rules([[0.0, 1, 1]]),
        "`out` is updated in place, so it must be an array, not list": lambda _: ops.scatter([0], [0], [1]),
        "`values` has dtype float64, which a result of int64": lambda out: ops.scatter(out.view(int), [0, 1], ROWS),
        "`dtype` is 'U3'": lambda out: ops.cumsum(out, 0, dtype="U3"),
        "`out` has dtype bool": lambda _: ops.scatter(np.ones(1, bool), [0], [True], reduce="mean"),
        "`x` has dtype complex128": lambda _: ops.cumsum([1j], 0),
        "`x` is a masked array": lambda _: ops.cumsum(np.ma.array([1]), 0),
        "`axis` must be an integer, not None": lambda out: ops.cumsum(out, None),
        "`pad_width` must be an integer, not 1.5": lambda out: ops.pad(out, 1.5),
        "`stride` must be an integer, not 1.0": lambda _: ops.im2col(IMAGE, 1, stride=1.0),
        "`spatial_shape` must give the size of each spatial axis, not 4": lambda _: ops.rulebook(SITES, 4, 3),
        "`rules` must come from `rulebook`": lambda _: ops.sparse_conv(ROWS, FILTERS, SITES),
    },
    OverflowError: {
        "`values[1]` is 300, which a result of uint8": lambda _: ops.scatter(np.ones(1, "u1"), [0, 0], [1, 300]),
        "`points[1, 0]` is 1e+30": lambda _: ops.voxelize([[0.0], [1e30]], 1),
    },
    ValueError: {
        "`values` has shape (2, 2), but must have (1, 2)": lambda out: ops.scatter(out, [0], ROWS),
        "`index` has shape (3, 1), but must have that of `values`": lambda out: ops.scatter(out, [[0]] * 3, ROWS),
        "`index` has shape (1, 3), but must have that of": lambda out: ops.gather(out, [[0] * 3], broadcast=True),
        "`index` has shape (2,), but must have that of": lambda out: ops.gather(out, [0, 0], broadcast=True),
        "`index` has shape (1, 3), which does not fit in `out`": lambda out: ops.scatter(out, [[0] * 3], [[1] * 3]),
        "`values` has shape (2, 2), but must have (2,)": lambda out: ops.scatter_nd(out, [[0, 0], [1, 1]], ROWS),
        "`index` is the scalar 1": lambda out: ops.scatter(out, 1, [1, 1]),
        "`indices` has shape (1, 3)": lambda out: ops.scatter_nd(out, [[0, 0, 0]], [1]),
        "`indices` has shape (2, 1)": lambda out: ops.gather_nd(out, [[0], [1]], batch_dims=1),
        "`index` has shape (1,), which does not fit in `x`": lambda out: ops.gather(out, [0]),
        "`index` has shape (3,)": lambda _: ops.scatter_argmax([0, 0, 0], ROWS, 1),
        "`index` is not an array": lambda out: ops.take(out, [[0], [0, 1]]),
        "not 'amax'": lambda out: ops.scatter(out, [0, 1], ROWS, reduce="amax"),
        "`out` is read-only": lambda out: ops.scatter(np.broadcast_to(out, (3, 2)), [0, 1], ROWS),
        "the machine's byte order": lambda out: ops.scatter(out.view(out.dtype.newbyteorder()), [0, 1], ROWS),
        "`pad_width` must be at least 0, not -1": lambda out: ops.pad(out, ((0, 0), (0, -1))),
        "`pad_width` is too large": lambda out: ops.pad(out, 2**63 - 1),
        "`pad_width` is [1, 2, 3]": lambda out: ops.pad(out, [1, 2, 3]),
        "not 'symmetric'": lambda out: ops.pad(out, 1, "symmetric"),
        "axis 0 of `x` is empty": lambda out: ops.pad(out[:0], 1, "wrap"),
        "`constant_values` is 0.5, which `x` of int64": lambda _: ops.pad([1], 1, constant_values=0.5),
        "`constant_values` is 2, but mode 'edge'": lambda out: ops.pad(out, 1, "edge", 2),
        "a window of (3, 3) with dilation (1, 1) does not fit in `x`": lambda _: ops.im2col(IMAGE, 3),
        "`stride` must be at least 1, not 0": lambda _: ops.im2col(IMAGE, 1, stride=0),
        "`padding` has (1, 1, 1, 1)": lambda _: ops.im2col(IMAGE, 1, padding=(1, 1, 1, 1)),
        "`x` has shape (3, 2), but must be [N, C, *size]": lambda out: ops.im2col(out, 1),
        "`cols` has shape (3, 2)": lambda out: ops.col2im(out, 1),
        "but must have (1, 1, 1, 1, 2, 1)": lambda out: ops.col2im(COLS, (3, 2), stride=2, add_to=out[None, None]),
        "`add_to` has shape (3, 2), but must have (1, 1, 3, 2)": lambda out: ops.col2im(COLS, (3, 2), add_to=out),
        "`add_to` has shape (1, 3, 2)": lambda out: ops.conv2d(IMAGE, WEIGHT, [1], add_to=out[None]),
        "`bias` has shape (2,)": lambda out: ops.conv2d(IMAGE, WEIGHT, [1, 2], add_to=out[None, None]),
        "`groups`, which is 2": lambda _: ops.conv2d(IMAGE, WEIGHT, groups=2),
        "`points[1, 0]` is nan": lambda _: ops.voxelize([[0, 0], [np.nan, 0]], 1),
        "`voxel_size` must be positive, not 0": lambda out: ops.voxelize(out, 0),
        "`voxel_size` is [1, 1, 1]": lambda out: ops.voxelize(out, [1, 1, 1]),
        "`origin[1]` is inf": lambda out: ops.voxelize(out, 1, origin=[0, np.inf]),
        "`features` has shape (2, 2)": lambda out: ops.voxelize(out, 1, features=ROWS),
        "`coords[2]` is [0, 0, 0], a duplicate of `coords[0]`": lambda _: rules([*SITES, [0, 0, 0]]),
        "`coords[2]` is [0, 1, 1], a duplicate": lambda out: ops.to_dense(out, [*SITES, [0, 1, 1]], (2, 2)),
        "puts all in batch 0": lambda _: rules([[1, 1]]),
        "`window` is (2, 2)": lambda _: rules(window=2, submanifold=True),
        "`stride` is (2, 2)": lambda _: rules(stride=2, submanifold=True),
        "`padding` is ((2, 2), (2, 2))": lambda _: rules(padding=2, submanifold=True),
        "`features` has shape (3, 2), but must be [n, C]": lambda out: ops.sparse_conv(out, FILTERS, rules()),
        "`weight` has shape (1, 2, 3, 3)": lambda _: ops.sparse_conv(ROWS, np.ones((1, 2, 3, 3)), rules()),
        "`bias` has shape ()": lambda _: ops.sparse_conv(ROWS, FILTERS, rules(), 1),
        "`grad_out` has shape (3, 2)": lambda out: ops.sparse_conv_backward(out, ROWS, FILTERS, rules()),
    },
}


@pytest.mark.parametrize(("error", "message"), [(error, text) for error, calls in MISTAKES.items() for text in calls])
def test_the_mistake_is_named_and_nothing_is_written(error, message, emulated):
    out = np.full((3, 2), 7.0)
    with pytest.raises(error, match=re.escape(message)):
        MISTAKES[error][message](out)
    assert (out == 7).all()
