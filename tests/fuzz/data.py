"""What a generated program's `arguments()` calls to make its arrays."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hybrid.ir.types import kind_of

__all__ = ["filled", "indices", "laid_out", "numbers", "offsets", "overlapping", "planted"]


def numbers(seed, dtype, shape, special=False):
    """Floats of mixed magnitude, so that adding them in another order shows; or small integers."""
    random = np.random.default_rng(seed)
    kind = kind_of(np.dtype(dtype))
    if kind == "c":  # short, so that their products are exact
        return np.array(random.integers(-20, 21, shape) / 4 + 1j * random.integers(-20, 21, shape) / 4, dtype)
    if kind != "f":
        return np.asarray(random.integers(-6 * (kind == "i"), 2 if kind == "b" else 10, shape)).astype(dtype)
    values = random.standard_normal(shape) * 4.0 ** random.integers(-1, 2, shape)
    if special:
        odd = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.0, -0.0, 1.0, 1.0], shape)
        values = np.where(random.random(shape) < 0.15, odd, values)
    return np.array(values, dtype)


def indices(seed, dtype, shape, below, pattern="uniform"):
    random = np.random.default_rng(seed)
    fraction = random.random(shape) ** (4 if pattern == "skewed" else 1)
    if pattern == "sorted":
        fraction = np.sort(fraction, axis=None).reshape(shape)
    if pattern == "negative":
        return np.array(np.floor((2 * fraction - 1) * below), dtype)
    return np.array(fraction * below, dtype)


def filled(seed, dtype, count):
    """An array of records."""
    array = np.zeros(count, dtype)
    for position, name in enumerate(dtype.names):
        array[name] = numbers(seed + position, dtype[name], count)
    return array


def offsets(seed, dtype, count, total):
    """Where each row of a CSR matrix starts."""
    inner = np.sort(np.random.default_rng(seed).integers(0, total + 1, count + 1))
    inner[0], inner[-1] = 0, total
    return inner.astype(dtype)


def planted(array, position, value):
    if array.size:
        array.flat[position % array.size] = np.int64(value).astype(array.dtype)
    return array


def laid_out(array, layout):
    """An array of the same shape with other strides. Unless it overlaps itself, it has the same values."""
    if array.ndim == 0:
        return array
    *outer, last = array.shape
    match layout:
        case "columns":
            return np.asfortranarray(array)
        case "planes":  # the last axis outermost
            return np.moveaxis(np.moveaxis(array, -1, 0).copy(), 0, -1)
        case "padded":
            result = np.zeros((*outer, last + 3), array.dtype)[..., :last]
        case "spaced":
            result = np.zeros((*outer, last * 2), array.dtype)[..., ::2]
        case "backwards":
            result = np.zeros_like(array)[..., ::-1]
        case "upside down":
            result = np.zeros_like(array)[::-1]
        case "one row":
            return as_strided(array, strides=(0, *array.strides[1:]))
        case "one column":
            return as_strided(array, strides=(*array.strides[:-1], 0))
        case "one value":
            return as_strided(array, strides=(0,) * array.ndim)
        case "windows":
            return as_strided(array, strides=(array.itemsize,) * array.ndim)
    result[...] = array
    return result


def overlapping(first, second, shift):
    """Both in one buffer, `second` starting `shift` elements after `first`, and with its own values."""
    memory = np.zeros(first.size + second.size + 2 * abs(shift), first.dtype)
    starts = abs(shift), abs(shift) + shift
    views = [memory[at : at + old.size].reshape(old.shape) for at, old in zip(starts, (first, second), strict=True)]
    views[0][...] = first
    views[1][...] = second
    return views
