"""Our own exp, log, tanh and sigmoid."""

import numpy as np
import pytest

from hybrid import hybrid, sigmoid
from tests.scheduled import bits, eager, fired


@hybrid
def functions(x, out):
    for i in range(x.shape[0]):
        out[0, i] = np.exp(x[i])
        out[1, i] = np.log(x[i])
        out[2, i] = np.tanh(x[i])
        out[3, i] = sigmoid(x[i])


def samples(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    patterns = random.integers(0, 256, 20_000 * limits.bits // 8, np.uint8).view(dtype)
    edges = [0, -0.0, 1, np.inf, -np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    reach = np.log(float(limits.max))
    spread = [random.uniform(-size, size, 20_000) for size in (1e-3, 1, 20, 1.2 * reach)]
    return np.concatenate([patterns, *(np.array(part, dtype) for part in (edges, *spread, 1 + spread[0]))])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_scalar_and_vector_code_give_the_same_bits_within_4_ulp_of_numpy(dtype):
    x = samples(dtype)
    vector, scalar = np.empty((2, 4, len(x)), dtype)
    eager(functions)(x, vector)
    functions.with_options(auto=False)(x, scalar)
    assert "vectorize" in fired(eager(functions), x, vector)
    assert bits(vector) == bits(scalar)
    with np.errstate(all="ignore"):
        small = np.exp(-abs(x.astype(np.float64)))
        expected = np.array([np.exp(x), np.log(x), np.tanh(x), np.where(x >= 0, 1, small) / (1 + small)], dtype)
    assert (np.isnan(vector) == np.isnan(expected)).all()
    whole = f"int{8 * x.itemsize}"
    assert abs(vector.view(whole) - expected.view(whole))[~np.isnan(expected)].max() <= 4
