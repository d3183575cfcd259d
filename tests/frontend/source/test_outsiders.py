"""Bodies that are not the function, and how other packages' functions appear in messages."""

import copy
import pkgutil
import re
import statistics

import numpy as np
import pytest

from hybrid import CompileError, hybrid
from tests.frontend.agreement import agree, gives


def refusal(kernel, *args):
    """The message, which must point at this file alone."""
    with pytest.raises(CompileError) as caught:
        hybrid(kernel).emulate(*args)
    assert {frame.file for frame in caught.value.span.frames()} == {__file__}
    return str(caught.value)


def rows(x):
    if x.ndim == 2:
        yield from x


def nests_a_generator(x):
    def inner():
        return 1
        yield

    return inner()


async def coroutine(x):
    return x


def test_a_generator_is_refused_even_if_it_never_yields():
    for kernel in rows, lambda x: rows(x), nests_a_generator, lambda x: 1 if x.ndim == 1 else (yield):
        assert "a generator" in refusal(kernel, np.ones(2))
    assert "asynchronous" in refusal(lambda x: coroutine(x), 1)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (np.linalg.svd, "numpy.linalg.svd"),
        (np.fft.fft, "numpy.fft.fft"),
        (np.random.default_rng, "numpy.random.default_rng"),
        (np.ma.median, "numpy.ma.median"),
        (np.roots, "numpy.roots"),
        (np.add.reduceat, "numpy.add.reduceat"),
        (statistics.variance, "statistics.variance"),
        (copy.deepcopy, "copy.deepcopy"),
    ],
)
def test_a_library_function_goes_by_a_name_that_exists(function, name):
    assert re.match("`(.*?)` cannot be called", refusal(lambda x: function(x), np.ones((2, 2))))[1] == name
    assert pkgutil.resolve_name(name) == function


def test_a_mistake_in_a_call_of_a_recipe_is_shown_at_the_call():
    refusal(lambda x: np.diff(x, axis=3), np.ones(2))
    refusal(lambda x: np.searchsorted(x, x) + np.bincount(x), np.ones(2))


def test_a_stub_for_numba_is_refused_but_a_real_body_runs():
    extending = pytest.importorskip("numba.extending")

    def clear(a):
        """Implemented below."""

    def size(a):
        raise NotImplementedError

    def double(a):
        return 2 * a

    @extending.register_jitable
    def seven(a):
        return 7

    for function in clear, size, double:
        extending.overload(function)(lambda a: lambda a: 2 * a)
    for kernel in clear, lambda a: clear(a), lambda a: size(a):
        assert "@overload" in refusal(kernel, np.ones(2))
    agree(hybrid(lambda a: double(a) + seven(a)), np.ones(2))


def test_what_numba_has_compiled_is_named():
    numba = pytest.importorskip("numba")

    @numba.experimental.jitclass([("count", numba.int64)])
    class Bag:
        def __init__(self, count):
            self.count = count

        def grown(self, more):
            return self.count + more

    def spread(x, out):
        out[0] = x

    for function, words in [
        (numba.vectorize(lambda x: x), "@vectorize"),
        (numba.guvectorize("()->()")(spread), "@guvectorize"),
        (numba.extending.intrinsic(lambda context, x: None), "@intrinsic"),
        (numba.cfunc("int64(int64)")(lambda x: x), "@cfunc"),
        (numba.stencil(lambda x: x[0]), "@stencil"),
        (Bag, "`Bag` is a Numba jitclass"),
        (Bag(1).grown, "`grown` is a method of an instance of a Numba jitclass"),
    ]:
        assert words in refusal(lambda f, x: f(x), function, 1).partition("\n")[0]
    bag, compiled = Bag(4), numba.njit(lambda x: x + 1)
    gives(5, hybrid(lambda: compiled(bag.count)))
