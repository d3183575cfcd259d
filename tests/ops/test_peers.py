"""The operators mean what PyTorch's and spconv's do, and take tensors."""

import numpy as np
import pytest

from hybrid import ops

torch = pytest.importorskip("torch")
F = torch.nn.functional
assert_close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def repeatable(emulated):
    """On several threads, spconv gets some rows wrong."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("reduce", ["sum", "prod", "min", "max", "mean"])
def test_scatter_is_scatter_reduce(reduce, dtype, include_self):
    out, values = (9 * torch.randn(4, 5)).to(dtype), (9 * torch.randn(3, 6)).to(dtype)
    index, name = torch.randint(5, (3, 6)), {"min": "amin", "max": "amax"}.get(reduce, reduce)
    expected = out.scatter_reduce(1, index, values, name, include_self=include_self)
    assert ops.scatter(out, index, values, axis=1, reduce=reduce, include_self=include_self) is out
    assert_close(out, expected)


def test_gather_and_cummax_are_pytorchs():
    x, index = torch.randn(4, 5), torch.randint(4, (6, 3))
    assert_close(ops.gather(x, index), torch.gather(x, 0, index))
    assert_close(ops.cummax(x, 1), torch.cummax(x, 1).values)


def test_windows_are_pytorchs():
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    x, weight, bias = torch.randn(2, 4, 6, 5), torch.randn(6, 2, 3, 2), torch.randn(6)
    assert_close(ops.conv2d(x, weight, bias, groups=2, **options), F.conv2d(x, weight, bias, groups=2, **options))
    cols, flat = ops.im2col(x, (3, 2), **options), F.unfold(x, (3, 2), **options)
    assert_close(cols.reshape(flat.shape), flat)
    assert_close(ops.col2im(cols, (6, 5), **options), F.fold(flat, (6, 5), (3, 2), **options))


def test_an_array_cannot_take_values_that_require_grad():
    with pytest.raises(TypeError, match="`out` is written, but PyTorch cannot follow an array"):
        ops.scatter(np.zeros(2, np.float32), [0], torch.ones(1, requires_grad=True))


def test_autograd_notices_a_scatter_into_a_tensor_that_it_saved():
    saved = torch.ones(2)
    loss = (torch.ones(2, requires_grad=True) * saved).sum()
    ops.scatter(saved, [0], [1.0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{"dilation": 2}, {"stride": 2, "padding": 1}])
def test_sparse_conv_is_spconvs(options):
    spconv = pytest.importorskip("spconv.pytorch")
    submanifold, shape = "stride" not in options, [6, 7, 8]
    coords = torch.nonzero(torch.rand(2, *shape) < 0.15).int().contiguous()
    features = torch.randn(len(coords), 2)
    layer = (spconv.SubMConv3d if submanifold else spconv.SparseConv3d)(2, 3, 3, bias=False, **options)
    expected = layer.requires_grad_(False)(spconv.SparseConvTensor(features, coords, shape, 2))
    rules = ops.rulebook(coords, shape, 3, submanifold=submanifold, **options)
    assert sorted(rules.out_coords.tolist()) == sorted(expected.indices.tolist())
    out = ops.sparse_conv(features, layer.weight, rules)
    assert_close(ops.to_dense(out, torch.from_numpy(rules.out_coords), rules.out_shape), expected.dense())


def test_arrays_give_arrays():
    assert isinstance(ops.take(torch.ones(2), np.array([0])), np.ndarray)
