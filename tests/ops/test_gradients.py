"""Every float operator on tensors that require grad: the same values, and derivatives in both modes."""

import pytest

import hybrid
from hybrid import ops

torch = pytest.importorskip("torch")

ROWS, ELEMENTS = torch.tensor([2, 0, 2, -3]), torch.tensor([[2, 0], [2, 1], [0, 1], [2, 2]])
COORDS = torch.tensor([[0, 0, 0], [0, 0, 1], [1, 2, 1]])


def rules():
    return ops.rulebook(COORDS, (3, 3), 3, submanifold=True)


def scattering(reduce, include_self):
    options = {"reduce": reduce, "include_self": include_self, "wraparound": True}
    return lambda out, values: ops.scatter(out.clone(), ROWS, values, **options), (3, 2), (4, 2)


CASES = {
    **{
        f"scatter {reduce} {include_self}": scattering(reduce, include_self)
        for reduce in ("sum", "prod", "min", "max", "mean", "assign")
        for include_self in (True, False)
    },
    "scatter elements": (lambda out, values: ops.scatter(out.clone().T, ELEMENTS.T, values, axis=1), (3, 3), (2, 4)),
    "scatter_nd": (lambda out, values: ops.scatter_nd(out.clone(), ELEMENTS, values, reduce="mean"), (3, 3), (4,)),
    "take": (lambda x: ops.take(x, ROWS.view(2, 2), axis=1, wraparound=True), (2, 3)),
    "gather": (lambda x: ops.gather(x, ELEMENTS), (3, 2)),
    "gather broadcast": (lambda x: ops.gather(x, ELEMENTS[:, :, None], broadcast=True), (3, 1, 2)),
    "scatter broadcast": (
        lambda out, values: ops.scatter(out.clone(), ELEMENTS[..., None], values),
        (3, 2, 2),
        (4, 2, 2),
    ),
    "gather_nd": (lambda x: ops.gather_nd(x, ELEMENTS.tolist()), (3, 3, 2)),
    "cumsum": (lambda x: ops.cumsum(x, 1, reverse=True, exclusive=True), (2, 3)),
    "cumprod": (lambda x: ops.cumprod(x * torch.tensor([1, 0, 1]), 1), (2, 3)),
    "cummax": (lambda x: ops.cummax(x, 0, reverse=True), (3, 2)),
    "pad": (lambda x: ops.pad(x, (1, 2), "reflect"), (3,)),
    "pad with a number": (lambda x, fill: ops.pad(x, 1, constant_values=fill), (2,), ()),
    "pad with a pair": (lambda x, fill: ops.pad(x, 1, constant_values=fill), (1, 2), (2,)),
    "im2col": (lambda x: ops.im2col(x, 2, padding=1), (1, 1, 3)),
    "col2im": (lambda cols: ops.col2im(cols, 3), (1, 1, 2, 2)),
    "col2im onto": (lambda cols, image: ops.col2im(cols, 3, add_to=image.clone()), (1, 1, 2, 2), (1, 1, 3)),
    "conv2d": (lambda x, w, bias: ops.conv2d(x, w, bias, padding=(1, 0), groups=2), (1, 2, 1, 2), (2, 1, 2, 2), (2,)),
    "sparse_conv": (lambda x, w, bias: ops.sparse_conv(x, w, rules(), bias), (3, 1), (2, 3, 3, 1), (2,)),
    "sparse_conv_backward": (lambda g, x, w: ops.sparse_conv_backward(g, x, w, rules()), (3, 1), (3, 1), (1, 3, 3, 1)),
    "to_dense": (lambda x: ops.to_dense(x, COORDS, (3, 2)), (3, 2)),
    "voxelize": (lambda points: ops.voxelize(points, 1.5, origin=-9)[1], (5, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_keeps_its_values_and_has_derivatives(name):
    function, *shapes = CASES[name]
    torch.manual_seed(0)
    args = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    plain = [arg.detach() for arg in args]
    with hybrid.emulation():
        torch.testing.assert_close(function(*args), function(*plain), rtol=0, atol=0)
        assert torch.autograd.gradcheck(function, args, check_forward_ad=True, fast_mode=True)
        torch.testing.assert_close(torch.func.jacrev(function)(*plain), torch.func.jacfwd(function)(*plain))
        if name != "voxelize" and "pad with" not in name:
            mapped = torch.vmap(function)(*(torch.stack([arg, -arg]) for arg in plain))
            second = tuple(part[1] for part in mapped) if isinstance(mapped, tuple) else mapped[1]
            torch.testing.assert_close(second, function(*(-arg for arg in plain)))


def test_a_bad_index_is_named_and_a_batch_of_indices_is_checked_by_the_kernel():
    x = torch.ones(3, requires_grad=True)
    with hybrid.emulation():
        with pytest.raises(IndexError, match=r"`index\[3\]` is -3"):
            ops.take(x, ROWS)
        assert (
            torch.vmap(lambda index: ops.take(x.cumsum(0), index, wraparound=True))(ROWS.view(2, 2)).tolist()
            == [[3, 1]] * 2
        )
        with pytest.raises(IndexError):
            torch.vmap(lambda index: ops.take(x, index))(ROWS.view(2, 2))
        with pytest.raises(TypeError, match="the values of `points` decide the shape"):
            torch.vmap(lambda points: ops.voxelize(points, 1)[1])(torch.ones(2, 3, 2))


@pytest.mark.parametrize(("given", "asked"), [(torch.float32, torch.float64), (torch.float64, torch.bfloat16)])
def test_a_running_total_in_another_dtype_has_derivatives(given, asked, emulated):
    x = torch.tensor([1.0, 2.0, 3.0], dtype=given, requires_grad=True)
    totals = ops.cumprod(x, 0, dtype=asked)
    totals.sum().backward()
    assert (totals.dtype, totals.tolist(), x.grad.tolist()) == (asked, [1, 2, 6], [9, 4, 2])
