import pickle

import numpy as np
from hypothesis import strategies as st

from hybrid import ops
from tests.ops import drawing as draw
from tests.ops.drawing import assert_same, emulated_property


def layer(data):
    """Which sites are occupied, their coordinates in some order, the rules, and the dense convolution's options."""
    window, options, size = draw.window(data, data.draw(st.integers(2, 3)))
    random = np.random.default_rng(data.draw(st.integers(0, 999)))
    occupied = random.random((2, *size)) < data.draw(st.sampled_from([0.2, 0.6, 0]))
    coords = draw.laid_out(data, random.permutation(np.argwhere(occupied)).astype(data.draw(st.sampled_from("qiB"))))
    if data.draw(st.booleans()):
        return occupied, coords, ops.rulebook(coords, size, window, **options), options, False
    window, dilation = [extent | 1 for extent in window], options["dilation"]
    rules = ops.rulebook(coords, size, window, dilation=dilation, submanifold=True)
    padding = [(extent // 2 * step,) * 2 for extent, step in zip(window, dilation, strict=True)]
    return occupied, coords, rules, {"stride": (1,) * len(size), "padding": padding, "dilation": dilation}, True


@emulated_property(80)
def test_a_sparse_convolution_is_the_dense_one_at_its_sites(data):
    occupied, coords, rules, options, submanifold = layer(data)
    dtype, (channels, filters) = data.draw(st.sampled_from(draw.DTYPES)), draw.shape(data, 2, 2)
    features = draw.array(data, (len(coords), channels), dtype)
    weight, bias = draw.array(data, (filters, *rules.window, channels), dtype), draw.array(data, (filters,), dtype)
    dense = np.zeros((*occupied.shape, channels), dtype)
    dense[*coords.T] = features
    dense = np.moveaxis(dense, -1, 1)
    assert_same(ops.to_dense(features, coords, occupied.shape[1:], batch_size=2), dense)

    reached = draw.dense_conv(occupied[:, None], np.ones((1, 1, *rules.window)), **options)[:, 0]
    assert rules.out_shape == reached.shape[1:]
    if submanifold:
        assert rules.out_coords.tolist() == coords.tolist()
    else:
        assert sorted(rules.out_coords.tolist()) == np.argwhere(reached).tolist()
    expected = np.moveaxis(draw.dense_conv(dense, np.moveaxis(weight, -1, 1), **options), 1, -1)
    assert_same(ops.sparse_conv(features, weight, rules, bias), expected[*rules.out_coords.T] + bias)


@emulated_property(25)
def test_the_gradients_match_finite_differences(data):
    _, coords, rules, _, _ = layer(data)
    shapes = (len(coords), 2), (3, *rules.window, 2)
    features, weight, features_step, weight_step = (draw.array(data, shape, float) for shape in shapes * 2)
    grad_out = draw.array(data, (len(rules.out_coords), 3), float)

    def loss(features, weight):
        return np.vdot(ops.sparse_conv(features, weight, rules), grad_out)

    # The loss is linear in each, so a step of any size gives the derivative exactly.
    grad_features, grad_weight = ops.sparse_conv_backward(grad_out, features, weight, rules)
    assert (grad_features.shape, grad_weight.shape) == shapes
    assert loss(features + features_step, weight) - loss(features, weight) == np.vdot(grad_features, features_step)
    assert loss(features, weight + weight_step) - loss(features, weight) == np.vdot(grad_weight, weight_step)


def test_a_grid_of_more_cells_than_int64_counts_costs_nothing(emulated):
    far = 2**40 - 2
    coords = [[0, 0, 0, 0], [0, far, far, far], [0, far, far, far + 1], [2**40, far, far, far]]
    rules = ops.rulebook(coords, (2**40,) * 3, 3, submanifold=True)
    assert ops.sparse_conv([[1], [2], [4], [8]], np.ones((1, 3, 3, 3, 1), int), rules).ravel().tolist() == [1, 6, 6, 8]
    assert len(ops.rulebook(coords, (2**40,) * 3, 2, stride=2).out_coords) == 3


def test_a_rulebook_outlives_its_coordinates_and_pickles(emulated):
    coords = np.array([[0, 1, 1], [0, 1, 2]])
    rules = ops.rulebook(coords, (4, 4), 3, padding=1, submanifold=True)
    coords[:] = 0
    rules = pickle.loads(pickle.dumps(rules))
    assert rules.out_coords.tolist() == [[0, 1, 1], [0, 1, 2]]
    assert ops.sparse_conv([[1.0], [2.0]], np.ones((1, 3, 3, 1)), rules).tolist() == [[3], [3]]


@emulated_property()
def test_voxelize_groups_points_as_numpy_does(data):
    count, dims = data.draw(st.integers(0, 30)), data.draw(st.integers(1, 3))
    points = draw.array(data, (count, dims), data.draw(st.sampled_from("fd")))
    points *= 0.3  # onto the borders of the voxels, where the precision of the division shows
    size = data.draw(st.sampled_from([0.1, 0.3, 2, np.float32(0.3), np.float64(0.1), [0.3, 0.1, 0.6][:dims]]))
    origin = data.draw(st.sampled_from([None, 0, -0.9, [-0.9, 0, 0.3][:dims]]))
    features = draw.array(data, (count, *draw.shape(data, 0, 2)), data.draw(st.sampled_from(draw.DTYPES)))
    features = data.draw(st.sampled_from([None, features]))
    coords, means, voxel = ops.voxelize(points, size, origin=origin, features=features)

    cells = np.floor((points - (points.min(0, initial=9) if origin is None else origin)) / size).astype(np.int64)
    assert_same(coords, cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])])
    assert_same(coords[voxel], cells)
    values = points if features is None else features
    assert means.shape == (len(coords), *values.shape[1:])
    assert means.dtype == (values.dtype if values.dtype.kind == "f" else float)
    for number, mean in enumerate(means):
        assert_same(mean, values[voxel == number].mean(0, dtype=float).astype(means.dtype))


@emulated_property(40)
def test_inverse_and_transposed_rules_give_the_transposed_convolution(data):
    occupied, coords, rules, options, submanifold = layer(data)
    weight, features = draw.array(data, (3, *rules.window, 2), float), draw.array(data, (len(coords), 2), float)
    coarse = draw.array(data, (len(rules.out_coords), 3), float)
    back = ops.sparse_conv(coarse, weight.swapaxes(0, -1), inverse := rules.inverse())
    assert (inverse.out_coords.tolist(), inverse.out_shape) == (coords.tolist(), occupied.shape[1:])
    assert np.vdot(back, features) == np.vdot(coarse, ops.sparse_conv(features, weight, rules))

    sites = rules.out_coords, rules.out_shape, rules.window
    up = ops.rulebook(*sites, transposed=True, out_shape=occupied.shape[1:], **options)
    everywhere = ops.sparse_conv(coarse, weight.swapaxes(0, -1), up, fma=True)
    grid = ops.to_dense(everywhere, up.out_coords, up.out_shape, batch_size=2)
    assert_same(np.moveaxis(grid, 1, -1)[*coords.T], back)
    if submanifold:
        assert ops.rulebook(*sites, transposed=True, **options).out_shape == occupied.shape[1:]


@emulated_property(40)
def test_a_pool_takes_only_the_sites_that_are_there(data):
    _, _, rules, _, _ = layer(data)
    rules = rules.inverse() if data.draw(st.booleans()) else rules
    features = draw.array(data, (rules.inputs, 2), data.draw(st.sampled_from(draw.DTYPES)), special=True)
    greatest, means = (ops.sparse_pool(features, rules, reduce) for reduce in ("max", "mean"))
    assert (greatest.dtype, means.dtype) == (features.dtype, features.dtype if features.dtype.kind == "f" else float)
    for site in range(rules.outputs):
        members = features[rules.source[rules.target == site]]
        members = members if len(members) else np.zeros((1, 2), features.dtype)
        assert_same(greatest[site], members.max(0))
        assert_same(means[site], members.mean(0, dtype=float).astype(means.dtype))


def test_sites_and_pairs_keep_the_order_on_which_the_bits_of_a_sum_depend(emulated):
    coords = [[0, 5], [0, 1], [0, 2], [0, 4]]
    within, down = ops.rulebook(coords, (8,), 3, submanifold=True), ops.rulebook(coords, (8,), 3, stride=2, padding=1)
    assert (within.source.tolist(), within.target.tolist()) == ([3, 1, 0, 1, 2, 3, 2, 0], [0, 2, 0, 1, 2, 3, 1, 3])
    assert (down.source.tolist(), down.out_coords[:, 1].tolist()) == ([0, 1, 2, 3, 0, 1], [3, 1, 2, 0])


def test_sites_that_share_a_bit_of_the_filter_are_told_apart(emulated):
    rules = ops.rulebook([[0, 1], [0, 2 + 2**20], [0, 3 + 2**20]], (2**21,), 3, submanifold=True)
    assert ops.sparse_conv([[1], [2], [4]], np.ones((1, 3, 1), int), rules).ravel().tolist() == [1, 6, 6]
