"""Native code gives the emulator's bits, and at sizes that use the threads, one thread's bits."""

import numpy as np
import pytest

import hybrid
from hybrid import ops
from hybrid.ops.padding import extend
from hybrid.ops.patches import add_patches, cut_patches
from hybrid.testing.agreement import using_threads
from tests.ops.drawing import assert_same
from tests.scheduled import fired


def normal(*shape, dtype="float32"):
    values = np.random.default_rng(shape).standard_normal(shape)
    return (values * 50).astype(np.int64).astype(dtype) if np.dtype(dtype).kind != "f" else values.astype(dtype)


def with_nans(*shape, dtype="float32"):
    values = normal(*shape, dtype=dtype)
    values.flat[5::97] = np.nan
    return values


def index(high, *shape):
    return np.random.default_rng(shape).integers(0, high, shape)


def network(n):
    coords, features, voxel = ops.voxelize(np.abs(normal(4 * n, 3)) * (0.4, 1, 1), (1, 0.2, 0.2), origin=0)
    results = [voxel]
    for options in {"submanifold": True}, {"stride": 2, "padding": 1}:
        rules = ops.rulebook(coords, (40, 40), 3, **options)
        weight = normal(19, 3, 3, features.shape[1])
        out = ops.sparse_conv(features, weight, rules, normal(19))
        results += ops.sparse_conv_backward(out, features, weight, rules)
        coords, features = rules.out_coords, out
    return *results, ops.to_dense(features, coords, rules.out_shape)


# Each takes the extent of one axis.
CALLS = {
    "scatter sum": lambda n: ops.scatter(normal(n, 35), index(n, 3 * n), normal(3 * n, 35)),
    "scatter max": lambda n: ops.scatter(normal(n, 35), index(n, 3 * n), with_nans(3 * n, 35), reduce="max"),
    "scatter mean": lambda n: ops.scatter(
        normal(3, n, 9, dtype="int8"), index(n, 3 * n), normal(3, 3 * n, 9, dtype="int8"), axis=1, reduce="mean"
    ),
    "scatter assign": lambda n: ops.scatter(normal(9, n).T, index(n, 5 * n, 9), normal(5 * n, 9), reduce="assign"),
    "histogram": lambda n: ops.scatter(np.zeros(7, int), index(7, 99 * n), np.broadcast_to(1, 99 * n)),
    "scatter_nd": lambda n: ops.scatter_nd(
        normal(n, n % 9 + 1, 17, dtype="float16"), index((n, n % 9 + 1), 2 * n, 2), normal(2 * n, 17), reduce="prod"
    ),
    "scatter_argmax": lambda n: ops.scatter_argmax(index(n, 3 * n), with_nans(3 * n, 19).round(), n),
    "take": lambda n: ops.take(normal(n, 70, dtype="bool"), index(n, 2, n)),
    "gather": lambda n: ops.gather(normal(n, 21, dtype="uint16"), index(21, n, 33), axis=1),
    "gather_nd": lambda n: ops.gather_nd(normal(n, 3, 4, 9), index(3, n, 5, 2), batch_dims=1),
    "im2col": lambda n: ops.im2col(normal(1, 2, n, 37), (2, 3), stride=(1, 2), padding=(1, (2, 0))),
    "col2im": lambda n: ops.col2im(normal(n, 2, 3, 3, 2, 19), (3, 37), stride=2, padding=1),
    "col2im 1-D": lambda n: ops.col2im(
        normal(n, 2, 2, 18), 51, stride=3, padding=(2,), dilation=3, add_to=normal(n, 2, 51)
    ),
    "col2im 3-D": lambda n: ops.col2im(normal(n, 1, 2, 2, 2, 2, 2, 18), (3, 3, 17), padding=(0, 0, 1)),
    "pad": lambda n: ops.pad(normal(n, 2, 37), ((1, 0), (0, 2), (3, 18)), constant_values=2.5),
    "pad reflect": lambda n: ops.pad(normal(n, 19, dtype="int32")[:, ::-1], (3, 40), "reflect"),
    "cumsum": lambda n: ops.cumsum(normal(n, 70), 0, exclusive=True),
    "cummax": lambda n: ops.cummax(with_nans(n, 37, dtype="float64"), 1, reverse=True),
    "conv2d": lambda n: ops.conv2d(
        normal(1, 4, n, 13), normal(36, 2, 2, 3), normal(36), stride=(2, 1), padding=1, groups=2
    ),
    "sparse network": network,
}


def assert_all_same(actual, expected):
    for pair in zip(actual, expected, strict=True) if isinstance(expected, tuple) else [(actual, expected)]:
        assert_same(*pair)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_native_code_agrees_with_the_emulator_and_with_itself_on_threads(call):
    for size in 1, 7:
        with hybrid.emulation():
            expected = call(size)
        assert_all_same(call(size), expected)
    with using_threads(1):
        expected = call(3000)
    for threads in 2, 5:
        with using_threads(threads):
            assert_all_same(call(3000), expected)


@pytest.mark.parametrize(
    ("kernel", "args"),
    [
        (extend, (normal(2, 2, 2, 2), ((1, 1),) * 4, "constant", False)),
        (cut_patches, (normal(1, 2, 3, 37), (1, 2, 2, 3, 4, 19), (1, 2), (1, 2), (1, 1))),
        (add_patches, (normal(1, 2, 3, 3, 2, 19), (3, 37), (2, 2), (1, 1), (1, 1), None)),
    ],
)
def test_the_interior_runs_without_the_border_test(kernel, args):
    assert fired(kernel, *args) >= {"split_border", "vectorize", "thread_disjoint"}


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_no_mode_of_pad_falls_back_to_the_serial_version(mode):
    args = normal(5), ((7, 7),), mode, False
    compiled = extend.compile(*args)
    assert_same(compiled(*args), np.pad(args[0], 7, mode))
    assert "The serial version ran" not in compiled.explain()
