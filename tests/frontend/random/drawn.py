"""Compares what a kernel draws, and the state that it leaves, with CPython."""

import copy
from functools import cache

import numpy as np

import hybrid
from tests.frontend.agreement import assert_same

ENGINES = "PCG64", "PCG64DXSM", "SFC64", "MT19937", "Philox"


@cache
def returning(expression, parameters="rng, n"):
    return hybrid.from_source(f"import numpy as np, random\n@hybrid\ndef draw({parameters}):\n    return {expression}")


def generator(seed=1, engine="PCG64"):
    return np.random.Generator(getattr(np.random, engine)(seed))


def state_of(value):
    value = getattr(value, "__self__", value)
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state(legacy=False)
    return [*map(state_of, value)] if isinstance(value, tuple | list) else value


def assert_within_ulps(got, expected, ulps):
    if isinstance(expected, tuple) and ulps:
        for pair in zip(got, expected, strict=True):
            assert_within_ulps(*pair, ulps)
    elif ulps and np.asarray(expected).dtype.kind == "f":
        assert (type(got), np.shape(got)) == (type(expected), np.shape(expected))
        np.testing.assert_array_max_ulp(got, expected, ulps)
    else:
        assert_same(got, expected)


def draws_alike(kernel, *args, ulps=0, emulated=True, compiled=True):
    """Gives CPython's result or exception. The states must be equal, whatever `ulps` allows in the results."""
    start = np.random.get_state(legacy=False)

    def outcome(function):
        own = copy.deepcopy(args)
        np.random.set_state(start)
        try:
            result = function(*own)
        except (ValueError, OverflowError) as error:
            return error, None
        return result, (state_of(own), np.random.get_state(legacy=False))

    expected, states = outcome(kernel.py_func)
    for run in [kernel.emulate] * emulated + [kernel] * compiled:
        got, left = outcome(run)
        assert_within_ulps(got, expected, ulps)
        np.testing.assert_equal(left, states)
    return expected
