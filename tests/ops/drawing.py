"""What the operators' property tests draw, and the independent answers that several of them share.

The properties run in the emulator, where a new dtype or rank is cheap. test_compiled.py ties native code to it.
"""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid

NUMBERS = [np.dtype(code) for code in "fdqbhiBHIQe"]
DTYPES = [*NUMBERS, np.dtype(bool)]


def emulated_property(examples=60):
    def decorate(test):
        quiet = np.errstate(all="ignore")(hybrid.emulation()(test))
        return settings(max_examples=examples, deadline=None, derandomize=True)(given(data=st.data())(quiet))

    return decorate


def shape(data, least=1, most=3):
    return tuple(data.draw(st.lists(st.sampled_from([2, 3, 1, 4, 0]), min_size=least, max_size=most)))


def axis_of(data, size):
    return data.draw(st.integers(-len(size), len(size) - 1))


def _random(data):
    return np.random.default_rng(data.draw(st.integers(0, 999)))


def laid_out(data, values):
    """The same values, in any of several layouts."""
    match data.draw(st.sampled_from(["C", "C", "F", "reversed", "gapped"])) if values.ndim else "C":
        case "F":
            return np.asfortranarray(values)
        case "reversed":
            return np.flip(np.flip(values).copy())
        case "gapped":
            return np.repeat(values, 2, axis=-1)[..., ::2]
    return values


def array(data, size, dtype, special=False):
    """Small whole numbers, whose sums are exact in any order."""
    random, dtype = _random(data), np.dtype(dtype)
    values = random.integers(-3 if dtype.kind in "if" else 0, 2 if dtype.kind == "b" else 4, size).astype(dtype)
    if special and dtype.kind == "f":
        values = np.where(random.random(size) < 0.15, random.choice([np.nan, np.inf, -np.inf], size), values)
    return laid_out(data, values.astype(dtype))


def indices(data, size, bounds, wraparound=False):
    values = _random(data).random(size) * bounds - np.multiply(bounds, wraparound) * (_random(data).random(size) < 0.5)
    dtype = data.draw(st.sampled_from("qib" if wraparound else "qibBQ"))
    return laid_out(data, np.asarray(np.floor(values)).astype(dtype))


def window(data, dims):
    """A window, its options, and an image size that it fits in."""

    def each(low, high):
        return tuple(data.draw(st.integers(low, high)) for _ in range(dims))

    size, dilation, padding = each(1, 3), each(1, 2), tuple(zip(each(0, 2), each(0, 2), strict=True))
    least = [max((s - 1) * d + 1 - sum(p), 1) for s, d, p in zip(size, dilation, padding, strict=True)]
    options = {"stride": each(1, 3), "padding": padding, "dilation": dilation}
    return size, options, tuple(np.add(least, each(0, 3)).tolist())


def patches(x, size, stride, padding, dilation):
    """[N, C, *window, *blocks], by NumPy's sliding windows."""
    dims = len(size)
    reach = [(s - 1) * d + 1 for s, d in zip(size, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, ((0, 0), (0, 0), *padding)), reach, tuple(range(-dims, 0))
    )
    view = view[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    return np.moveaxis(view, range(-dims, 0), range(2, 2 + dims))


def dense_conv(x, weight, **options):
    """`weight` is [K, C, *window]."""
    axes = range(1, weight.ndim)
    return np.moveaxis(np.tensordot(weight, patches(x, weight.shape[2:], **options), (axes, axes)), 0, 1)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
