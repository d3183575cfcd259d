"""Whole models: beside spconv, from a checkpoint, under PyTorch's modes, and when they are misused."""

import copy
import importlib
import inspect
import pickle
from contextlib import nullcontext
from pathlib import Path

import pytest

import hybrid
from hybrid.testing.agreement import using_threads
from tests.spconv.layers import network, scene, spconv, torch

# Made by spconv 2.3.8: the state of `network()`, an input, and what that model gave for it in evaluation.
CHECKPOINT = Path(__file__).parent.parent / "stored" / "network.pt"
assert_close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def emulated_unless_long(request):
    torch.manual_seed(0)
    with nullcontext() if request.node.get_closest_marker("long") else hybrid.emulation():
        yield


@pytest.fixture
def theirs(monkeypatch):
    """On one thread, since it races on more, and with no CUDA stream for its backward pass."""
    package, threads = pytest.importorskip("spconv.pytorch"), torch.get_num_threads()
    importlib.import_module("spconv.pytorch.utils")
    monkeypatch.setattr(package.ops, "get_current_stream", lambda: 0)
    torch.set_num_threads(1)
    yield package
    torch.set_num_threads(threads)


def step(model, x):
    y = model(x)
    return y.indices, y.features, *torch.autograd.grad(y.features.square().sum(), [x.features, *model.parameters()])


def test_a_stored_checkpoint_gives_what_it_gave():
    saved, model = torch.load(CHECKPOINT), network().eval()
    model.load_state_dict(saved["state"])
    assert_close(model.state_dict(), saved["state"], rtol=0, atol=0)
    assert_close(model(spconv.SparseConvTensor.from_dense(saved["input"])).dense(), saved["output"])


@pytest.mark.filterwarnings("ignore")
def test_a_model_starts_runs_and_learns_as_in_spconv(theirs):
    found = []
    for package in spconv, theirs:
        torch.manual_seed(0)
        model = network(package)
        found.append((step(model, scene(package=package)), model.state_dict()))
    assert_close(*found, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_every_class_takes_spconvs_arguments(theirs):
    def parameters(cls):
        found = inspect.signature(cls.__init__).parameters.values()
        return [(each.name, each.default) for each in found if each.kind is each.POSITIONAL_OR_KEYWORD]

    public = {name for name, value in vars(theirs).items() if callable(value) and value.__module__.startswith("spconv")}
    assert public | {"SparseAvgPool4d"} == set(spconv.__all__)
    for name in public - {"ConvAlgo", "assign_name_for_sparse_modules"}:
        assert parameters(getattr(spconv, name)) == parameters(getattr(theirs, name)), name


@pytest.mark.filterwarnings("ignore")
def test_points_fall_into_spconvs_voxels(theirs):
    points, settings = (torch.randn(300, 4) * 5).round() / 10, ([0.1, 0.3, 0.2], [-1, -0.7, -0.5, 0.85, 1, 1], 4, 99, 2)
    ours, other = (package.utils.PointToVoxel(*settings) for package in (spconv, theirs))
    assert_close(ours.generate_voxel_with_id(points), other.generate_voxel_with_id(points), rtol=0, atol=0)
    assert (ours.grid_size, ours.vsize, ours.coors_range) == (other.grid_size, other.vsize, other.coors_range)


@pytest.mark.long
def test_compiled_layers_have_the_emulators_bits_on_any_threads():
    model = spconv.SparseSequential(
        spconv.SubMConv2d(3, 18, 3),
        spconv.SparseConv2d(18, 7, 3, 2, indice_key="down"),
        spconv.SparseInverseConv2d(7, 5, 3, "down"),
        spconv.SparseAvgPool2d(3, 1),
        spconv.SparseMaxPool2d(2),
    )
    with hybrid.emulation():
        expected = step(model, scene((9, 9), 3))
    assert_close(step(model, scene((9, 9), 3)), expected, rtol=0, atol=0)
    results = []
    for threads in 1, 3:
        with using_threads(threads):
            results.append(step(model, scene((150, 150), 3)))
    assert_close(*results, rtol=0, atol=0)


def test_a_model_takes_a_scene_with_no_sites():
    model, x = network(), scene(density=0)
    _, features, *gradients = step(model, x)
    assert features.shape == (0, 3)
    assert not any(gradient.any() for gradient in gradients)
    assert all(buffer.isfinite().all() for buffer in model.buffers())


def test_autocast_lowers_convolutions_and_keeps_gradients_whole():
    model = network()
    _, expected, *gradients = step(model, scene())
    with torch.autocast("cpu"):
        _, features, *lowered = step(model, scene())
    assert features.dtype == torch.bfloat16
    assert_close(features.float(), expected, atol=0.01, rtol=0.05)
    assert {gradient.dtype for gradient in lowered} == {torch.float32}
    assert_close(lowered[-2], gradients[-2], atol=0.05, rtol=0.05)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model_follows_the_number_of_sites():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.pool = network(), spconv.SparseGlobalAvgPool()

        def forward(self, features, indices):
            x = self.body(spconv.SparseConvTensor(features, indices, [6, 5], 2))
            x = spconv.functional.sparse_add(x + x, x.replace_feature(x.features.tanh()))
            return self.pool(x) + x.dense().sum((2, 3))

    model = Model()
    compiled = torch.compile(model, backend="aot_eager")
    for density in 0.3, 0.6, 0.5, 0:
        x, found = scene(density=density), []
        for run in model, compiled:
            y = run(x.features, x.indices)
            found.append((y, torch.autograd.grad(y.square().sum(), [x.features, *model.parameters()])))
        assert_close(*found, atol=1e-3, rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", [torch.jit.trace, torch.export.export])
def test_a_recording_that_would_fix_the_sites_is_refused(record):
    class Model(torch.nn.Module):
        def forward(self, features, indices):
            return spconv.SparseMaxPool2d(2)(spconv.SparseConvTensor(features, indices, [6, 5], 2)).features

    x = scene()
    with pytest.raises(RuntimeError, match="cannot be traced or exported"):
        record(Model(), (x.features, x.indices))


def test_a_model_can_be_copied_and_pickled():
    model = network().eval()
    expected = model(scene()).features
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert torch.equal(other(scene()).features, expected)
    assert model[3].get_max_num_voxels() == len(model[:4](scene()).indices)
    model.load_state_dict({name: value for name, value in model.state_dict().items() if "voxels" not in name})


def test_what_programs_for_spconv_rely_on():
    x = scene()
    x = spconv.SparseConvTensor(x.features.half(), x.indices, torch.tensor([6.0, 5.0]).numpy(), 2)
    assert repr(x.spatial_shape) == "[6, 5]"
    assert subm()(x).features.dtype == torch.float16
    layers = subm(), spconv.SparseReLU(), torch.nn.ReLU()
    assert [*map(spconv.modules.is_spconv_module, layers)] == [True, True, False]
    assert isinstance(layers[0], spconv.conv.SparseConvolution)


def test_branches_from_one_tensor_may_use_one_key():
    x = scene()
    for size in 2, 3:
        assert [*spconv.SparseMaxPool2d(size, indice_key="key")(x).indice_dict] == ["key"]


def at(*indices):
    return spconv.SparseConvTensor(torch.ones(len(indices), 2), torch.tensor(indices), [4, 4], 2)


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        (
            [(0, 1, 1), (1, 1, 1), (0, 1, 1)],
            ValueError,
            r"`indices\[2\]` is \[0, 1, 1\], a duplicate",
        ),
        ([(0, 1, 1), (0, 4, 1)], IndexError, r"\[1\]` is \[0, 4, 1\]"),
        ([(0, -1, 1)], IndexError, r"\[0\]` is \[0, -1, 1\]"),
        ([(2, 1, 1)], IndexError, "`batch_size` is 2"),
    ],
)
def test_bad_coordinates_are_named(indices, error, message):
    layers = spconv.SubMConv2d(2, 2, 3), spconv.SubMConv2d(2, 2, 1), spconv.SparseConvTranspose2d(2, 2, 2)
    for use in (
        *layers,
        spconv.SparseAvgPool2d(2),
        spconv.SparseGlobalAvgPool(),
        spconv.ToDense(),
        spconv.functional.sparse_add,
    ):
        with pytest.raises(error, match=message):
            use(at(*indices))


def subm(size=3, **options):
    return spconv.SubMConv2d(2, 2, size, **{"indice_key": "key"} | options)


def down():
    return spconv.SparseConv2d(2, 2, 2, 1, indice_key="key")


class Mirror(spconv.SparseModule):
    def forward(self, x):
        x.indices[:, 1] = x.spatial_shape[0] - 1 - x.indices[:, 1]
        return x


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [subm((3, 1)), subm((1, 3))], r"the window \[3, 1\], not \[1, 3\]"),
        (lambda: [subm(), subm(dilation=2)], r"the dilation \[1, 1\], not \[2, 2\]"),
        (lambda: [subm(), spconv.SparseMaxPool2d(2), subm()], "other sites"),
        (lambda: [subm(), Mirror(), subm()], "other sites"),
        (lambda: [down(), subm()], "not a submanifold one"),
        (lambda: [down(), down()], "an earlier layer has it"),
        (lambda: [subm(indice_key="other"), spconv.SparseInverseConv2d(2, 2, 2, "key")], r"so far are \['other'\]"),
        (lambda: [subm(), spconv.SparseInverseConv2d(2, 2, 3, "key")], "nothing to undo"),
        (lambda: [down(), spconv.SparseInverseConv2d(2, 2, 3, "key")], r"the window \[2, 2\], not \[3, 3\]"),
        (lambda: [down(), Mirror(), spconv.SparseInverseConv2d(2, 2, 2, "key")], "other sites"),
    ],
)
def test_a_misused_key_is_explained(layers, message):
    model = spconv.SparseSequential(*layers())
    spconv.assign_name_for_sparse_modules(model)
    with pytest.raises(ValueError, match=f"'{len(model) - 1}' cannot use the indice_key 'key': .*{message}"):
        model(scene())


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: subm(2), ValueError, "needs odd sizes"),
        (lambda x: subm(groups=2), ValueError, "`groups` is 2"),
        (lambda x: subm()(x.features), TypeError, "SparseConvTensor, not torch.Tensor"),
        (lambda x: subm()(scene(channels=3)), ValueError, "takes 2 channels, but is given 3"),
        (lambda x: subm()(scene((3, 3, 3))), ValueError, "needs 2 spatial axes"),
        (lambda x: subm().double()(x), TypeError, "`weight` has dtype torch.float64"),
        (lambda x: subm()(x.replace_feature(x.features[1:])), ValueError, "rows of `indices`"),
        (lambda x: spconv.SparseConvTensor(x.features, x.indices[:, 1:], [6, 5], 2), ValueError, r"must be \[n, 3\]"),
        (lambda x: spconv.SparseConvTensor(x.features, x.indices / 1, [6, 5], 2), TypeError, "must be int32"),
        (lambda x: setattr(x, "features", x.features), ValueError, "replace_feature"),
        (lambda x: x + Mirror()(scene()), ValueError, "needs the same `indices`"),
        (lambda x: spconv.JoinTable()([x, Mirror()(scene())]), ValueError, "needs the same `indices`"),
        (lambda x: spconv.functional.sparse_add(x, scene((6, 6))), ValueError, "one `batch_size` and `spatial_shape`"),
        (lambda x: spconv.utils.PointToVoxel([1, 1], [0, 0, 4, 0], 2, 9, 9), ValueError, "must span from 1"),
    ],
)
def test_other_misuse_is_explained(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(scene())
