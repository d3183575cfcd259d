"""Every layer, and its gradients, against PyTorch's dense operators. The emulator runs them."""

import math

import pytest
from hypothesis import strategies as st

from tests.ops.drawing import emulated_property
from tests.spconv.layers import scene, spconv, torch

F = torch.nn.functional
DIMS = pytest.mark.parametrize("dims", [2, *(pytest.param(dims, marks=pytest.mark.long) for dims in (1, 3, 4))])
EXAMPLES = 12


def drawn_scene(data, shape, channels=None):
    channels, density = channels or data.draw(st.integers(1, 3)), data.draw(st.sampled_from([0.3, 0.8, 0]))
    seed = data.draw(st.integers(0, 999))
    torch.manual_seed(seed)
    return scene(shape, channels, min(density, 12 / math.prod(shape)), torch.float64, seed)


def drawn_window(data, dims, odd=False):
    """Its size, its other options, and a grid that it fits in."""

    def each(*values):
        return [data.draw(st.sampled_from(values)) for _ in range(dims)]

    size = each(3, 1) if odd else each(2, 3, 1) if dims < 4 else each(2, 1)
    options = {"stride": each(2, 1, 3), "dilation": each(1, 2)}
    options["padding"] = [min(pad, extent // 2) for pad, extent in zip(each(0, 1), size, strict=True)]
    reach = [(extent - 1) * step + 1 for extent, step in zip(size, options["dilation"], strict=True)]
    return size, options, [least + more for least, more in zip(reach, each(1, 0, 2), strict=True)]


def on_grid(x, features=None):
    features = x.features if features is None else features
    grid = features.new_zeros(x.batch_size, *x.spatial_shape, features.shape[1])
    return grid.index_put(tuple(x.indices.long().T), features).movedim(-1, 1)


def occupancy(x):
    return on_grid(x, x.features.new_ones(len(x.indices), 1))


def windows(grid, size, stride, padding, dilation, fill=0.0):
    """[N, C, *blocks, *size]."""
    grid = F.pad(grid, [pad for pad in reversed(padding) for _ in "ab"], value=fill)
    for axis, (extent, step, gap) in enumerate(zip(size, stride, dilation, strict=True), 2):
        grid = grid.unfold(axis, (extent - 1) * gap + 1, step)[..., ::gap]
    return grid


def convolved(grid, weight, **options):
    """`weight` is [K, *size, C]. PyTorch has no convolution in four dimensions."""
    dims, weight = grid.ndim - 2, weight.movedim(-1, 1)
    if dims < 4:
        return getattr(F, f"conv{dims}d")(grid, weight, **options)
    return torch.einsum("ncabdepqrs,kcpqrs->nkabde", windows(grid, weight.shape[2:], **options), weight)


def spread(grid, weight, shape, **options):
    """The transpose of a convolution from `shape`."""
    start = grid.new_zeros(len(grid), len(weight), *shape, requires_grad=True)
    forwards = convolved(start, weight.transpose(0, -1), **options)
    return torch.autograd.grad(forwards, start, grid, create_graph=True)[0]


def weight_of(layer):
    """A pointwise layer keeps [in, out] in its memory."""
    if math.prod(layer.kernel_size) > 1 or not (layer.subm or math.prod(layer.stride) == 1):
        return layer.weight
    return layer.weight.view(layer.in_channels, -1).T.reshape(layer.weight.shape)


def with_bias(grid, layer):
    return grid if layer.bias is None else grid + layer.bias.view(-1, *[1] * layer.ndim)


def assert_same(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    seed = torch.randn_like(expected)
    ours, theirs = (torch.autograd.grad(y, inputs, seed, retain_graph=True) for y in (actual, expected))
    torch.testing.assert_close(ours, theirs)


def assert_at_sites(y, expected, reached, inputs):
    assert y.indices.dtype == torch.int32
    assert y.spatial_shape == [*expected.shape[2:]]
    assert sorted(y.indices.tolist()) == reached[:, 0].nonzero().tolist()
    assert_same(y.features, expected.movedim(1, -1)[tuple(y.indices.long().T)], inputs)


def made(data, name, x, size, *args, **options):
    kind, filters = getattr(spconv, f"{name}{len(size)}d"), data.draw(st.integers(1, 3))
    return kind(x.features.shape[1], filters, size, *args, bias=data.draw(st.booleans()), **options).double()


@DIMS
@emulated_property(EXAMPLES)
def test_a_convolution(dims, data):
    size, options, shape = drawn_window(data, dims)
    layer = made(data, "SparseConv", x := drawn_scene(data, shape), size, **options)
    expected = with_bias(convolved(on_grid(x), weight_of(layer), **options), layer)
    reached = convolved(occupancy(x), torch.ones(1, *size, 1).double(), **options)
    assert_at_sites(layer(x), expected, reached, [x.features, *layer.parameters()])


@DIMS
@emulated_property(EXAMPLES)
def test_a_submanifold_convolution(dims, data):
    size, options, shape = drawn_window(data, dims, odd=True)
    layer = made(data, "SubMConv", x := drawn_scene(data, shape), size, **options)
    padding = [extent // 2 * gap for extent, gap in zip(size, options["dilation"], strict=True)]
    expected = convolved(on_grid(x), weight_of(layer), stride=[1] * dims, padding=padding, dilation=options["dilation"])
    y = layer(x)
    assert torch.equal(y.indices, x.indices)
    assert_at_sites(y, with_bias(expected, layer), occupancy(x), [x.features, *layer.parameters()])


@DIMS
@emulated_property(EXAMPLES)
def test_a_transposed_convolution(dims, data):
    """spconv's grid is the first part of PyTorch's, as large as that would be without dilation."""
    size, options, shape = drawn_window(data, dims)
    layer = made(data, "SparseConvTranspose", x := drawn_scene(data, shape), size, **options)
    axes = [*zip(shape, size, options["stride"], options["padding"], options["dilation"], strict=True)]
    whole = [(n - 1) * step - 2 * pad + (extent - 1) * gap + 1 for n, extent, step, pad, gap in axes]
    part = (..., *(slice((n - 1) * step - 2 * pad + extent) for n, extent, step, pad, _ in axes))
    expected = with_bias(spread(on_grid(x), weight_of(layer), whole, **options), layer)
    reached = spread(occupancy(x), torch.ones(1, *size, 1).double(), whole, **options)
    assert_at_sites(layer(x), expected[part], reached[part], [x.features, *layer.parameters()])


@DIMS
@emulated_property(EXAMPLES)
def test_an_inverse_convolution(dims, data):
    size, options, shape = drawn_window(data, dims)
    size[0], shape[0] = 2, shape[0] + 2  # a pointwise one stays where it is
    fine = drawn_scene(data, shape)
    if data.draw(st.booleans()):
        x = getattr(spconv, f"SparseMaxPool{dims}d")(size, indice_key="key", **options)(fine)
    else:
        x = made(data, "SparseConv", fine, size, indice_key="key", **options)(fine)
    layer = made(data, "SparseInverseConv", x, size, "key")
    expected = with_bias(spread(on_grid(x), layer.weight, shape, **options), layer)
    y = layer(x)
    assert torch.equal(y.indices, fine.indices)
    assert_at_sites(y, expected, occupancy(fine), [fine.features, *layer.parameters()])


@DIMS
@emulated_property(EXAMPLES)
def test_the_pools(dims, data):
    size, options, shape = drawn_window(data, dims)
    x = drawn_scene(data, shape)
    counts, sums = (windows(grid, size, **options).flatten(-dims).sum(-1) for grid in (occupancy(x), on_grid(x)))
    greatest = windows(on_grid(x).where(occupancy(x) > 0, -math.inf), size, **options, fill=-math.inf)
    for name, expected in ("Max", greatest.flatten(-dims).max(-1).values), ("Avg", sums / counts.clamp(min=1)):
        assert_at_sites(getattr(spconv, f"Sparse{name}Pool{dims}d")(size, **options)(x), expected, counts, [x.features])


@emulated_property(EXAMPLES)
def test_the_global_pools(data):
    x = drawn_scene(data, drawn_window(data, data.draw(st.integers(1, 4)))[2])
    grid, present = on_grid(x).flatten(2), occupancy(x).flatten(2) > 0
    greatest = grid.where(present, -math.inf).max(-1).values.where(present.any(-1), 0)
    assert_same(spconv.SparseGlobalMaxPool()(x), greatest, [x.features])
    assert_same(spconv.SparseGlobalAvgPool()(x), grid.sum(-1) / present.sum(-1).clamp(min=1), [x.features])


@emulated_property(EXAMPLES)
def test_to_and_from_dense(data):
    x = drawn_scene(data, drawn_window(data, data.draw(st.integers(1, 4)))[2])
    assert_same(spconv.ToDense()(x), on_grid(x), [x.features])
    last = x.dense(channels_first=False)
    assert last.is_contiguous()
    assert_at_sites(spconv.SparseConvTensor.from_dense(last), on_grid(x), occupancy(x), [x.features])


@emulated_property(EXAMPLES)
def test_sums_and_tables(data):
    shape = drawn_window(data, data.draw(st.integers(1, 4)))[2]
    terms = [drawn_scene(data, shape, 2) for _ in range(data.draw(st.integers(1, 3)))]
    for total in spconv.functional.sparse_add(*terms), spconv.tables.AddTableMisaligned()(terms):
        assert_at_sites(total, sum(map(on_grid, terms)), sum(map(occupancy, terms)), [x.features for x in terms])
    x, branches = terms[0], spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    parts = on_grid(x), on_grid(x).relu()
    for table, expected in (spconv.AddTable(), sum(parts)), (spconv.JoinTable(), torch.cat(parts, 1)):
        assert_at_sites(spconv.SparseSequential(branches, table)(x), expected, occupancy(x), [x.features])


@emulated_property(40)
def test_points_go_to_their_voxels_up_to_the_caps(data):
    dims, most, room = (data.draw(st.integers(*limits)) for limits in ((1, 4), (0, 9), (1, 3)))
    random = torch.Generator().manual_seed(data.draw(st.integers(0, 999)))
    points = torch.randint(-5, 7, (data.draw(st.integers(0, 40)), dims + 1), generator=random) / 4
    points[3:5, 0] = torch.tensor([math.nan, math.inf])[: len(points[3:5])]
    sizes = [0.5, 1, 2, 1][:dims]
    groups, ids = {}, []
    for i, point in enumerate(points.requires_grad_().tolist()):
        cell = tuple((value + 1) // size for value, size in zip(point, sizes, strict=False))
        if all(-1 <= value < 1 for value in point[:dims]) and (cell in groups or len(groups) < most):
            groups.setdefault(cell, []).append(i)
        ids.append([*groups].index(cell) if i in groups.get(cell, ()) else -1)

    generator = spconv.utils.PointToVoxel(sizes, [-1] * dims + [1] * dims, dims + 1, most, room)
    empty_mean = data.draw(st.booleans())
    voxels, coords, counts, found = generator.generate_voxel_with_id(points, empty_mean=empty_mean)
    assert (coords.tolist(), found.tolist()) == ([[*cell[::-1]] for cell in groups], ids)
    assert counts.tolist() == [min(len(members), room) for members in groups.values()]
    assert voxels.shape == (len(groups), room, dims + 1)
    for voxel, members in zip(voxels, groups.values(), strict=True):
        kept = points[members[:room]]
        assert_same(voxel, torch.cat([kept, (kept.mean(0) * empty_mean).expand(room - len(kept), -1)]), [points])
    back = spconv.utils.gather_features_by_pc_voxel_id(counts, found, -7)
    assert back.tolist() == [counts[voxel] if voxel >= 0 else -7 for voxel in ids]
