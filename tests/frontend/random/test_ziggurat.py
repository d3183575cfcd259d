"""Each entry of the tables is NumPy's, as draws from crafted bits show."""

import math
from bisect import bisect_left

import numpy as np
import pytest

from hybrid.frontend.random.ziggurat import tables
from tests.frontend.random.drawn import draws_alike, generator, returning

CASES = [(density, dtype) for density in ("normal", "exponential") for dtype in (np.float64, np.float32)]
RIGGED = generator(engine="Philox")  # whose next four words can be set


def rig(density, dtype, layer, draw, fraction=0.5):
    is_single = dtype is np.float32
    bits = draw << 9 | layer if density == "normal" else (draw << 8 | layer) << (1 if is_single else 3)
    words = [int(fraction * 2**32) << 32 | bits, 0] if is_single else [bits, int(fraction * 2**64)]
    state = RIGGED.bit_generator.state
    state["state"]["counter"][:] = 0
    RIGGED.bit_generator.state = state | {"buffer": [0, *words, 0], "buffer_pos": 1, "has_uint32": 0}
    return RIGGED


def outcome(density, dtype, *crafted):
    """What NumPy draws, and how many times it asks for bits."""
    value = getattr(rig(density, dtype, *crafted), f"standard_{density}")(dtype=dtype)
    state = RIGGED.bit_generator.state
    words = 4 * int(state["state"]["counter"][0]) + state["buffer_pos"] - 1
    return value, words * (2 if dtype is np.float32 else 1) - state["has_uint32"]


@pytest.mark.parametrize(("density", "dtype"), CASES)
def test_steps_and_limits(density, dtype):
    limits, steps, _ = tables(density, dtype)
    for layer, limit in enumerate(limits.tolist()):
        assert outcome(density, dtype, layer, 1)[0] == steps[layer]
        assert not limit or outcome(density, dtype, layer, limit - 1)[1] == 1
        assert outcome(density, dtype, layer, limit)[1] > 1


@pytest.mark.long
@pytest.mark.parametrize(("density", "dtype"), CASES)
def test_heights(density, dtype):
    """They show only in which draws are kept, so NumPy must turn from keeping to dropping just where they say."""
    limits, steps, heights = tables(density, dtype)
    draws = range(2 ** (23 if dtype is np.float32 else 52 if density == "normal" else 53))
    for layer in range(1, 256):
        for fraction in 0.125, 0.5, 0.875:
            height = float((heights[layer - 1] - heights[layer]) * dtype(fraction) + heights[layer])

            def is_dropped(draw, step=steps[layer], height=height):
                x = float(dtype(draw) * step)
                return height >= (math.exp(-0.5 * x * x) if density == "normal" else float(dtype(math.exp(-x))))

            first = bisect_left(draws, True, int(limits[layer]), key=is_dropped)
            # The C library's `expf` is not always the rounded `exp`, which is worth this many draws.
            doubt = math.ceil(2**-23 / steps[layer]) if (density, dtype) == ("exponential", np.float32) else 0
            assert outcome(density, dtype, layer, first - 1 - doubt, fraction)[1] == 2
            assert outcome(density, dtype, layer, first + doubt, fraction)[1] > 2


@pytest.mark.long
@pytest.mark.parametrize(("density", "dtype"), CASES)
def test_only_the_tail_may_differ_and_only_in_the_last_place(density, dtype):
    kernel = returning(f"rng.standard_{density}(n, np.{dtype.__name__})")
    expected = draws_alike(kernel, generator(), 500_000, ulps=1, emulated=False)
    in_tail = abs(expected) > (3.654 if density == "normal" else 7.697)
    assert in_tail.sum() > 100
    np.testing.assert_array_equal(kernel(generator(), 500_000)[~in_tail], expected[~in_tail])
    draws_alike(kernel, rig(density, dtype, 0, int(tables(density, dtype)[0][0])), 50, ulps=1)
