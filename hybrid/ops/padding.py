"""Extend an array beyond its borders."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hybrid import hybrid
from hybrid.ir.types import kind_of
from hybrid.ops.adapters.arguments import LARGEST, Array, Shape, as_array, as_int, first_of
from hybrid.ops.adapters.tensors import tensors_for_tensors

Mode = Literal["constant", "edge", "reflect", "wrap"]
Widths = tuple[tuple[int, int], ...]  # before and after, on each axis


def inside(at: Shape, shape: Shape) -> bool:
    # A list and `&` make one test with no branches, which the compiler can split a loop at.
    return all([(i >= 0) & (i < size) for i, size in zip(at, shape, strict=True)])


def _stand_in(i: int, size: int, mode: str) -> int:
    """The position on an axis whose element serves for position `i`."""
    if mode == "edge":
        return min(max(i, 0), size - 1)
    if mode == "wrap":
        return i % size
    period = max(2 * (size - 1), 1)
    return size - 1 - abs(i % period - (size - 1))


@hybrid
def extend(x: Array, widths: Widths, mode: str, constant: Any) -> Array:
    out = np.empty(tuple(widths[d][0] + x.shape[d] + widths[d][1] for d in range(x.ndim)), x.dtype)
    for at in np.ndindex(out.shape):
        source = tuple(at[d] - widths[d][0] for d in range(x.ndim))
        if inside(source, x.shape):
            out[at] = x[source]
        elif mode == "constant":
            out[at] = constant
        else:
            out[at] = x[tuple(_stand_in(source[d], x.shape[d], mode) for d in range(x.ndim))]
    return out


@tensors_for_tensors
def pad(x: ArrayLike, pad_width: ArrayLike, mode: Mode = "constant", constant_values: ArrayLike = 0) -> Array:
    """As `np.pad`. `pad_width` and `constant_values` are a number, a (before, after) pair, or a pair for each axis."""
    array = as_array("x", x)
    widths = _widths(pad_width, array.ndim)
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise ValueError(f"`mode` must be one of constant, edge, reflect and wrap, not {mode!r}")
    if mode != "constant" and not array.size:
        for axis, size in enumerate(array.shape):
            if not size and any(widths[axis]):
                raise ValueError(f"axis {axis} of `x` is empty, so mode {mode!r} has nothing to extend it with")
    if type(constant_values) is int and constant_values == 0:
        return extend(array, widths, mode, False)
    constants = _constants(constant_values, array.dtype)
    if mode != "constant" and constants.any():
        raise ValueError(f"`constant_values` is {constant_values!r}, but mode {mode!r} uses no constant")
    if mode != "constant":
        return extend(array, widths, mode, False)
    if not constants.ndim:
        return extend(array, widths, mode, constants[()])
    pairs = _pairs("constant_values", constants, array.ndim)
    out = extend(array, widths, mode, False)
    for axis, (first, last) in enumerate(pairs):  # The corners belong to the later axis.
        along, (before, after) = np.moveaxis(out, axis, 0), widths[axis]
        along[:before], along[len(along) - after :] = first, last
    return out


def _widths(pad_width: Any, rank: int) -> Widths:
    """The usual spellings skip NumPy, whose overhead would exceed the time to pad a small array."""
    if type(pad_width) is int:
        pad_width = ((pad_width, pad_width),) * rank
    if type(pad_width) in (tuple, list) and len(pad_width) == rank:
        for pair in pad_width:
            if type(pair) is not tuple or len(pair) != 2:
                break
            first, last = pair
            if not (type(first) is type(last) is int and 0 <= first | last < LARGEST):
                break
        else:
            return tuple(pad_width)
    pairs = _pairs("pad_width", as_array("pad_width", pad_width), rank).tolist()
    return tuple((as_int("pad_width", before, 0), as_int("pad_width", after, 0)) for before, after in pairs)


def _pairs(name: str, array: Array, rank: int) -> Array:
    try:
        return np.broadcast_to(array, (rank, 2))
    except ValueError:
        raise ValueError(
            f"`{name}` is {array.tolist()}, but must be a number, a (before, after) pair, "
            f"or a pair for each of the {rank} axes of `x`"
        ) from None


def _constants(values: ArrayLike, dtype: np.dtype[Any]) -> Array:
    given = as_array("constant_values", values)
    with np.errstate(invalid="ignore"):
        constants = given.astype(dtype)
    if kind_of(dtype) != "f" and (changed := constants != given).any():
        raise ValueError(f"{first_of('constant_values', given, changed)}, which `x` of {dtype} cannot hold")
    return constants
