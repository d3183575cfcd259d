import numpy as np
import pytest

import hybrid
from hybrid import ops

torch = pytest.importorskip("torch")
from hybrid.torch import fold, op, scatter_add, sparse_conv  # noqa: E402

COORDS = [[0, 0, 0], [0, 0, 1], [0, 2, 1], [1, 3, 3], [1, 2, 2]]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_gradients(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs)
    plain = [each.detach() for each in inputs]
    expected = torch.autograd.functional.jacobian(function, inputs)[-1]
    for jacobian in torch.func.jacrev, torch.func.jacfwd:
        torch.testing.assert_close(jacobian(function, len(inputs) - 1)(*plain), expected)
    batch = torch.stack([plain[-1], 2 * plain[-1]])
    mapped = torch.vmap(lambda last: function(*plain[:-1], last))(batch)
    torch.testing.assert_close(mapped, torch.stack([function(*plain[:-1], each) for each in batch]))


def test_fold_is_pytorchs_and_has_its_gradients():
    options = (4, 5), (2, 3), (2, 1), 1, (1, 2)
    x = normal(2, 6, 12)
    torch.testing.assert_close(fold(x, *options), torch.nn.functional.fold(x, *options))
    torch.testing.assert_close(fold(x[0], *options), torch.nn.functional.fold(x[0], *options))
    assert_gradients(lambda x: fold(x, *options), normal(1, 6, 12))


def test_fold_takes_one_and_three_dimensions():
    with hybrid.emulation():
        assert fold(torch.ones(1, 2, 3), (4,), 2).tolist() == [[[1, 2, 2, 1]]]
        assert fold(torch.ones(1, 8, 2), (2, 2, 3), 2)[0, 0].tolist() == [[[1, 2, 1]] * 2] * 2


def test_scatter_add_is_pytorchs_and_has_its_gradients():
    x, elements, slices = normal(3, 4), torch.randint(4, (2, 5)), [3, -1, 0]
    src = normal(2, 5)
    torch.testing.assert_close(scatter_add(x, -1, elements, src), torch.scatter_add(x, -1, elements, src))
    assert_gradients(lambda x, src: scatter_add(x, -1, elements, src), x, src)
    src = normal(3, 3)
    expected = torch.index_add(x, 1, torch.tensor(slices) % 4, src)
    torch.testing.assert_close(scatter_add(x, 1, slices, src, wraparound=True), expected)
    assert_gradients(lambda x, src: scatter_add(x, 1, slices, src, wraparound=True), x, src)


@pytest.mark.parametrize("options", [{"submanifold": True}, {"stride": 2, "padding": 1}])
def test_sparse_conv_is_the_dense_one_and_has_its_gradients(options):
    with hybrid.emulation():
        rules = ops.rulebook(COORDS, (4, 4), 3, **options)
    features, weight, bias = normal(5, 2), normal(3, 3, 3, 2), normal(3)
    image = torch.zeros(2, 4, 4, 2, dtype=torch.float64).index_put(tuple(torch.tensor(COORDS).T), features)
    dense = torch.nn.functional.conv2d(image.movedim(-1, 1), weight.movedim(-1, 1), bias, options.get("stride", 1), 1)
    torch.testing.assert_close(sparse_conv(features, weight, rules, bias), dense.movedim(1, -1)[*rules.out_coords.T])
    assert_gradients(lambda features, weight, bias: sparse_conv(features, weight, rules, bias), features, weight, bias)


def pairs():
    with hybrid.emulation():
        rules = ops.rulebook(COORDS, (4, 4), 3, submanifold=True)
    return map(torch.from_numpy, (rules.starts, rules.source, rules.target))


GEOMETRY = [1, 2], [1, 1], [1, 1], [2, 1]
SAMPLES = {
    "col2im": lambda: (normal(2, 1, 2, 3, 4, 3), [4, 5], *GEOMETRY),
    "im2col": lambda: (normal(2, 1, 4, 5), [2, 3], *GEOMETRY),
    "scatter_add": lambda: (normal(4, 3).T, 1, torch.randint(4, (2, 5)), normal(2, 5), False),
    "gather": lambda: (normal(3, 4), 1, torch.tensor([3, 3, 0]), False),
    "sparse_conv": lambda: (normal(5, 2), normal(3, 9, 2), *pairs(), 5),
    "sparse_conv_weight_gradient": lambda: (normal(5, 2), normal(5, 3), *pairs()),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_custom_ops_pass_opcheck(name):
    assert set(torch.library.opcheck(getattr(torch.ops.hybrid, name), SAMPLES[name]()).values()) == {"SUCCESS"}


def test_a_function_of_all_three_compiles_to_one_graph():
    with hybrid.emulation():
        rules = ops.rulebook(COORDS, (4, 4), 3, submanifold=True)

    def model(features, weight, index):
        pooled = scatter_add(features.new_zeros(5, 4), 1, index, sparse_conv(features, weight, rules))
        return fold(pooled[None], (4, 2), (5, 1), padding=(1, 0))

    args = normal(5, 2), normal(3, 3, 3, 2), torch.tensor([3, 3, 0])
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(*args), model(*args))


@hybrid
def deposit(values, index, size, scale=2.0):
    out = np.zeros((size + 1, values.shape[1] // 2), values.dtype)
    for e in range(len(index)):
        for f in range(out.shape[1]):
            out[index[e], f] += scale * values[e, f] ** 2
    return out, out.sum()


@hybrid
def positive(x):
    out, count = np.empty_like(x), 0
    for value in x:
        if value > 0:
            out[count] = value * value
            count += 1
    return out[:count]


@hybrid
def square_in_place(x):
    x *= x


def test_a_kernel_becomes_an_op_that_passes_opcheck():
    custom, args = op(deposit), (normal(5, 4), torch.tensor([0, 2, 2, 1, 0]), 3)
    assert custom is op(deposit)
    assert set(torch.library.opcheck(custom, args).values()) == {"SUCCESS"}
    torch.testing.assert_close(custom(*args, scale=0.5), deposit(*args, 0.5))
    gradient = torch.func.grad(lambda values: custom(values, *args[1:])[1])(args[0].detach())
    torch.testing.assert_close(gradient, 4 * args[0] * torch.tensor([1, 1, 0, 0]))


def compiled_once(function, *calls):
    """Compares values and gradients with eager mode's, and requires one graph for all the calls."""
    from torch._dynamo.testing import CompileCounterWithBackend

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for args in calls:
        values = [each(*args) for each in (compiled, function)]
        torch.testing.assert_close(*values)
        torch.testing.assert_close(*(torch.autograd.grad(value, args[0]) for value in values))
    assert counter.frame_count == 1


def test_an_ops_shapes_follow_those_of_its_arguments_in_one_graph():
    custom = op(deposit)

    def model(values, index, size):
        out, total = custom(values, index, size)
        return out.reshape(size + 1, values.shape[1] // 2).sin().sum() + total

    compiled_once(model, (normal(5, 4), torch.arange(5) % 3, 3), (normal(9, 6), torch.arange(9) % 7, 7))


def test_an_op_may_write_an_argument_or_give_a_length_that_depends_on_the_data():
    keep, square = op(positive), op(square_in_place)

    def model(x):
        square(y := x + 1)
        return keep(y - 1).sum()

    compiled_once(model, (normal(6),), (normal(9),))


def test_under_torch_compile_a_plain_kernel_or_an_operator_is_a_graph_break():
    def model(x):
        return positive(ops.cumsum(x + 1, 0)).sum() + positive(np.ones(2)).sum()

    x = normal(4)
    value = torch.compile(model, backend="aot_eager")(x)
    torch.testing.assert_close(torch.autograd.grad(value, x), torch.autograd.grad(model(x), x))


def test_autocast_lowers_a_convolution_and_widens_a_scatter():
    with hybrid.emulation():
        rules = ops.rulebook(COORDS, (4, 4), 3, submanifold=True)
        features, weight = torch.randn(5, 2), torch.randn(3, 3, 3, 2, requires_grad=True)
        with torch.autocast("cpu"):
            low = sparse_conv(features, weight, rules)
            pooled = scatter_add(torch.zeros(2, 3), 0, torch.arange(5) % 2, low)
        assert (low.dtype, pooled.dtype) == (torch.bfloat16, torch.float32)
        gradients = [torch.autograd.grad(out.sum(), weight) for out in (pooled, sparse_conv(features, weight, rules))]
    torch.testing.assert_close(*gradients, atol=0.05, rtol=0.02)


def test_no_sites_give_no_rows_and_zero_gradients():
    with hybrid.emulation():
        rules = ops.rulebook([], (4, 4), 3)
    weight = normal(3, 3, 3, 2)
    out = sparse_conv(normal(0, 2), weight, rules)
    out.sum().backward()
    assert out.shape == (0, 3)
    assert not weight.grad.any()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (IndexError, r"`index\[0\]` is -1", lambda x: scatter_add(x, 0, [-1, 0], x)),
        (IndexError, "`dim` is 2", lambda x: scatter_add(x, 2, [0, 0], x)),
        (TypeError, "`index` must hold integers", lambda x: scatter_add(x, 0, x, x)),
        (TypeError, "`src` has dtype torch.float64", lambda x: scatter_add(x, 0, [0, 1], x.double())),
        (TypeError, "complex64", lambda x: scatter_add(x.cfloat(), 0, [0, 1], x.cfloat())),
        (TypeError, "`input` is on the device meta", lambda x: fold(x.to("meta"), 2, 1)),
        (TypeError, "`input` must be a tensor", lambda x: fold(x.numpy(), 2, 1)),
        (ValueError, r"`input` has shape \(2, 2\), but must be \[N, C \* 1, 4\]", lambda x: fold(x, 2, 1)),
    ],
)
def test_mistakes_are_named(error, message, call):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 2))


def test_without_pytorch_the_import_says_what_to_install(run_python):
    source = """
        import sys
        sys.modules["torch"] = None
        import hybrid.ops
        try:
            import hybrid.torch
        except ImportError as error:
            print(error)
    """
    assert "pip install torch" in run_python(source)
