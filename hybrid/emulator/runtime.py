"""What emulated code calls on its rare paths.

The usual paths call nothing written in Python, so that `step` in a debugger enters only the user's helpers.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from hybrid.ir.errors import HybridWarning, Span
from hybrid.ir.types import ScalarType

NDArray = np.ndarray[Any, Any]

OVERFLOWS = "overflows"
NEVER_WRITTEN = "reads an element that was never written"

# The sites that have warned during this call: a hash function overflows on every iteration.
warned: ContextVar[set[Site]] = ContextVar("warned")


class Site:
    """A place in the user's code that may warn."""

    def __init__(self, span: Span, problem: str, is_heard: bool) -> None:
        self.span, self._is_heard = span, is_heard
        self.message = f"`{span.text}` {problem}" if span.text else f"this line {problem}"
        self._registry: dict[Any, Any] = {}

    def warn(self, result: Any) -> Any:
        if self._is_heard and self not in (seen := warned.get()):
            seen.add(self)
            warnings.warn_explicit(self.message, HybridWarning, self.span.file, self.span.line, registry=self._registry)
        return result


class Wrapper:
    """Arithmetic that is exact until its result has to fit an integer type."""

    def __init__(self, type: ScalarType, site: Site | None) -> None:
        self._class, self._bits, self._site = type.python_class, 8 * type.size, site
        self._low = type.limits[0]

    def wrap(self, exact: int) -> Any:
        wrapped = (exact - self._low) % (1 << self._bits) + self._low
        if wrapped != exact and self._site:
            self._site.warn(None)
        return self._class(wrapped)

    def power(self, base: int, exponent: int) -> Any:
        if exponent <= self._bits or abs(base) < 2:
            return self.wrap(base ** max(exponent, 0))
        return self.wrap(pow(base, exponent, 1 << self._bits) + (1 << self._bits))

    def shift(self, value: int, count: int) -> Any:
        return self.wrap(value << (count if 0 <= count < self._bits else self._bits))


def view(base: NDArray, origin: Sequence[int], axes: Sequence[tuple[int | None, int, int]]) -> NDArray:
    """A `View`, whose axes are (along, extent, step)."""
    shape = [extent for _, extent, _ in axes]
    if 0 in shape:
        return np.empty(shape, base.dtype)
    strides = [0 if along is None or extent == 1 else base.strides[along] * step for along, extent, step in axes]
    corner: Any = (*[slice(start, start + 1) for start in origin], ...)
    return np.lib.stride_tricks.as_strided(base[corner], shape, strides)


def can_view(array: NDArray, shape: Sequence[int]) -> bool:
    return not array.size or np.may_share_memory(array, array.reshape(shape))


def remapped(base: NDArray, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray:
    return base.reshape(shape) if base.dtype == dtype else base.view(dtype)


def overlap(leading: int, *arrays: NDArray) -> bool:
    """Whether one of the leading arrays may share memory with an array after it."""
    return any(np.may_share_memory(arrays[at], other) for at in range(leading) for other in arrays[at + 1 :])


def overlaps_itself(array: NDArray) -> bool:
    """May be true when unsure."""
    reach = array.itemsize
    for stride, extent in sorted(
        (abs(stride), extent) for stride, extent in zip(array.strides, array.shape, strict=True)
    ):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False
