import numpy as np
import pytest

import hybrid
from hybrid import ops
from hybrid.testing import assert_agree

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
EVERY = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)


@hybrid
def mixed(x, y):
    return x * y + x / 3, np.maximum(x, y), np.nextafter(x, y), np.sqrt(x), x < y


@hybrid
def narrowed(x):
    return x.astype(bfloat16)


def same(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))
    assert actual.dtype == expected.dtype


def test_arithmetic_on_every_value_is_that_of_ml_dtypes():
    other = np.random.default_rng(0).permutation(EVERY)
    with np.errstate(all="ignore"):
        for actual, expected in zip(mixed(EVERY, other), mixed.py_func(EVERY, other), strict=True):
            same(actual, expected)


def test_a_double_is_rounded_once():
    ties = np.array([1 + 2.0**-8, 1 + 3 * 2.0**-8, 2.0**-134, 2.0**128 - 2.0**119])
    below, even, above = (narrowed(ties * factor).astype(float) for factor in (1 - 2.0**-40, 1, 1 + 2.0**-40))
    assert below.tolist() == [1, 1 + 2.0**-7, 0, 2.0**128 - 2.0**120]
    assert even.tolist() == [1, 1 + 2.0**-6, 0, np.inf]
    assert above.tolist() == [1 + 2.0**-7, 1 + 2.0**-6, 2.0**-133, np.inf]


def test_scalars_constants_and_promotion_agree_with_python_and_the_script_reads_back():
    @hybrid
    def scatter(x, index, scale):
        out, total = np.zeros(3, x.dtype), bfloat16(0.1)
        for e in range(len(x)):
            out[index[e]] += x[e] * scale + 0.3
            total += x[e]
        return out, total, x * index, int(total)

    args = np.linspace(-2, 9, 7).astype(bfloat16), np.arange(7) % 3, bfloat16(1.7)
    assert_agree(scatter, *args)
    same(hybrid.from_source(scatter.compile(*args).script()).emulate(*args)[0], scatter(*args)[0])
    with pytest.raises(TypeError, match="dtype"):
        scatter(args[0].view("V2"), *args[1:])


def test_sums_and_gradients_are_added_up_in_a_wider_type():
    @hybrid
    def total(x, w):
        return np.sum(x * w[0])

    ones = np.ones(1000, bfloat16)
    value, gradient = hybrid.value_and_grad(total, 1).emulate(ones, ones[:1])
    assert (type(value), float(value), gradient.dtype, float(gradient[0])) == (bfloat16, 1000, bfloat16, 1000)
    with hybrid.emulation():
        assert ops.scatter(np.zeros(1, bfloat16), np.zeros(1000, int), ones, reduce="mean", include_self=False) == 1
        assert ops.cumsum(ones, 0)[-1] == 1000


def test_tensors_need_no_import_by_the_user(run_python):
    pytest.importorskip("torch")
    source = """
        import torch
        import hybrid

        @hybrid
        def square(x):
            return x * x

        x = torch.tensor([1.5, 3.1], dtype=torch.bfloat16, requires_grad=True)
        square(x).sum().backward()
        assert torch.equal(x.grad, 2 * x) and torch.equal(square(x.detach()), x * x)
    """
    run_python(source)
