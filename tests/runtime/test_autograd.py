"""Kernels on tensors that PyTorch is following."""

import numpy as np
import pytest

import hybrid

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad  # noqa: E402

INDEX = torch.tensor([1, 0, 1])


@hybrid
def deposit(x, weight, index):
    out = np.zeros(2)
    for e in range(len(x)):
        out[index[e]] += np.sin(x[e]) * weight[e]
    return out


def deposit_torch(x, weight, index):
    return torch.zeros(2, dtype=x.dtype).index_add(0, index, x.sin() * weight)


@hybrid
def grow(u, rate):
    for i in range(1, len(u)):
        u[i] += rate * u[i] * u[i - 1]
    return u, u.sum(), len(u)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def test_gradients_of_every_order_match_finite_differences():
    args = normal(3), normal(6)
    assert torch.autograd.gradcheck(lambda x, w: deposit(x, w[::2], INDEX), args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x, w: deposit(x, w[::2], INDEX), args, check_fwd_over_rev=True)


def test_only_the_needed_gradients_are_computed_and_explained():
    kernel = deposit.with_options()
    kernel(torch.ones(3, dtype=torch.float64), normal(3), INDEX).sum().backward()
    assert "The gradient reads `x`, `index` again." in kernel.explain()
    assert "reads `x`, `weight`, `index` again" in kernel.explain(normal(3), normal(3), INDEX)


def test_writing_an_argument_is_an_in_place_operation():
    def function(u, rate):
        whole = u.clone()
        same, total, count = grow(part := whole[1:], rate)
        assert (same is part, total.shape, type(count)) == (True, (), int)
        return whole, total

    assert torch.autograd.gradcheck(function, (normal(4), normal()), check_forward_ad=True)
    leaf = normal(3)
    before = leaf.detach().clone()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        grow(leaf, 0.5)
    assert torch.equal(leaf, before)
    with torch.no_grad():
        assert type(grow(leaf, 0.5)[1]) is np.float64
    assert not torch.equal(leaf, before)


def test_a_0_d_tensor_serves_where_only_a_number_will_do():
    @hybrid
    def stepped(start, pair):
        value = start if pair[1] > 0 else 1.0
        return value * pair[0] + round(start, 1)

    with hybrid.emulation():
        start, factor = normal(), normal()
        assert torch.autograd.grad(stepped(start, (factor, 1)), (start, factor)) == (factor, start)
        assert stepped(start.detach(), (2.0, 1)) == stepped(start.item(), (2.0, 1))


@pytest.mark.parametrize("changed", ["x", "index"])
def test_changing_a_saved_input_raises(changed):
    args = {"x": normal(3) * 1, "weight": normal(3), "index": INDEX.clone()}
    out = deposit(**args)
    args[changed].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_an_index_that_is_changed_behind_pytorchs_back_cannot_crash_and_an_array_is_kept():
    index, array, x = INDEX.clone(), INDEX.numpy().copy(), normal(3)
    outs = [deposit(x, normal(3), each).sum() for each in (index, array)]
    index.data[0] = array[0] = 10**12
    outs[1].backward()
    with pytest.raises(IndexError):
        outs[0].backward()


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.func.grad(lambda *args: f(*args).square().sum(), (0, 1)),
        torch.func.jacrev,
        torch.func.jacfwd,
        torch.func.hessian,
        lambda f: lambda x, *rest: torch.func.jvp(lambda x: f(x, *rest), (x,), (x,)),
        lambda f: lambda x, w, i: torch.vmap(f, (1, None, 0))(torch.stack([x, w], 1), w, torch.stack([i, 1 - i])),
        lambda f: (
            lambda x, w, i: torch.vmap(torch.func.grad(lambda i, x: f(x, w, i)[0], 1))(
                torch.stack([i, 1 - i]), torch.stack([x, w])
            )
        ),
        lambda f: torch.func.grad(lambda x, w, i: torch.vmap(f, (0, None, None))(torch.stack([x, w]), x, i).sum()),
    ],
    ids=["grad", "jacrev", "jacfwd", "hessian", "jvp", "vmap", "vmap of grad", "grad of vmap"],
)
def test_a_transform_gives_what_it_gives_for_pytorchs_own_operators(transform):
    args = normal(3).detach(), normal(3).detach(), INDEX
    torch.testing.assert_close(transform(deposit)(*args), transform(deposit_torch)(*args))


def test_a_dual_tensor_that_is_written_has_its_tangent_written():
    with forward_ad.dual_level():
        u = forward_ad.make_dual(torch.tensor([2.0, 3.0]).double(), torch.tensor([1.0, 0.0]).double())
        grow(u, 1.0)
        assert [part.tolist() for part in forward_ad.unpack_dual(u)] == [[2, 9], [1, 3]]


def test_results_that_are_views_stay_views():
    @hybrid
    def views(x, other):
        out = x * x
        return out, out[::-1], other[1:], out[:2]

    def function(x):
        out, flipped, tail, head = views(x, other := x.clone())
        return head.mul_(2), out, flipped, tail.mul_(3), other

    x = normal(3)
    with hybrid.emulation():
        assert torch.autograd.gradcheck(function, (x,), check_forward_ad=True)
        torch.testing.assert_close(function(x), function(x.detach()))


@pytest.mark.filterwarnings("ignore")
def test_a_jit_trace_records_the_call():
    x, other = torch.ones(2, 3, dtype=torch.float64).cumsum(0)
    traced = torch.jit.trace(lambda x: deposit(x, x, INDEX), x)
    torch.testing.assert_close(traced(other), deposit_torch(other, other, INDEX))


def test_batched_gradients_are_pointed_to_torch_func():
    with pytest.raises(TypeError, match=r"torch\.func\.jacrev"):
        torch.autograd.functional.jacobian(lambda x: deposit(x, x, INDEX), normal(3), vectorize=True)


@pytest.mark.long
def test_an_export_that_makes_the_first_call_keeps_its_derivatives(run_python):
    source = """
        import torch
        import hybrid

        @hybrid
        def clipped_squares(x):
            for i in range(len(x)):
                x[i] = min(x[i] * x[i], 5)

        class Model(torch.nn.Module):
            def forward(self, x):
                clipped_squares(y := x.clone())
                return (y + x).sum()

        x = torch.tensor([1.0, 2.0, 3.0])
        exported = torch.export.export(Model(), (x,)).module()
        assert torch.func.grad(exported)(x).tolist() == [3, 5, 1]
        assert torch.autograd.grad(exported(x.requires_grad_()), x)[0].tolist() == [3, 5, 1]
    """
    run_python(source)


def test_what_would_lose_a_derivative_is_refused():
    @hybrid
    def fill(x, out, power: hybrid.Const):
        out[:] = x**power

    with hybrid.emulation():
        with pytest.raises(TypeError, match="`out` is written, but PyTorch cannot follow an array"):
            fill(normal(3), np.zeros(3), 2)
        with pytest.raises(ValueError, match="both `out` and `x`"):
            fill(x := normal(3) * 1, x, 2)
        with pytest.raises(TypeError, match="`x` requires grad"):
            hybrid.vjp(deposit, normal(3), normal(3), INDEX)


def test_a_call_leaves_its_tensors_free_to_be_resized():
    x = torch.ones(3, dtype=torch.float64)
    for _ in range(2):
        deposit(x, x, INDEX)
    assert len(x.resize_(100)) == 100


def test_kernels_follow_pytorchs_thread_count_and_use_its_threads(run_python):
    source = """
        import os
        import numpy as np
        import hybrid

        @hybrid
        def wave(x):
            return np.sin(x)

        def threads_after_a_call():
            assert (wave(x) == expected).all()
            return len(os.listdir("/proc/self/task"))

        wave(np.ones(2))  # the gate has not met PyTorch
        import torch
        x = np.arange(1e6)
        torch.set_num_threads(1)
        expected, alone = wave(x), len(os.listdir("/proc/self/task"))
        assert (hybrid.get_num_threads(), threads_after_a_call()) == (1, alone)
        torch.set_num_threads(2)
        torch.ones(10**6).sin()
        with_team = len(os.listdir("/proc/self/task"))
        assert threads_after_a_call() == with_team > alone
        hybrid.set_num_threads(3)
        assert (hybrid.get_num_threads(), threads_after_a_call()) == (3, with_team + 2)
        hybrid.set_num_threads(2)
        if not (child := os.fork()):
            os._exit(threads_after_a_call() != 2)  # on threads of its own, since the team is gone
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(source, HYBRID_NUM_THREADS="")
