"""The geometry of a sliding window, which the dense and the sparse operators share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from hybrid.ops.adapters.arguments import Shape, as_int

PerAxis = int | Sequence[int]
Padding = int | Sequence[int | Sequence[int]]


class Geometry(NamedTuple):
    """On each axis, tap `t` of block `b` lies at `b * stride + t * dilation - before`."""

    window: Shape
    stride: Shape
    before: Shape
    after: Shape
    dilation: Shape

    def blocks(self, name: str, size: Shape) -> Shape:
        """How many positions the window takes on each axis of `name`."""
        counts = []
        for extent, (window, stride, before, after, dilation) in zip(size, zip(*self, strict=True), strict=True):
            room = before + extent + after - (window - 1) * dilation - 1
            if room < 0 and extent:
                raise ValueError(
                    f"a window of {self.window} with dilation {self.dilation} does not fit in `{name}`, whose size "
                    f"is {size} with padding {tuple(zip(self.before, self.after, strict=True))}"
                )
            counts.append(max(room // stride + 1, 0))
        return tuple(counts)


def geometry(dims: int, window: PerAxis, stride: PerAxis, padding: Padding, dilation: PerAxis) -> Geometry:
    sides = [per_axis("padding", side, 2, 0, "sides") for side in _repeated("padding", padding, dims, "spatial axes")]
    return Geometry(
        per_axis("window", window, dims, 1),
        per_axis("stride", stride, dims, 1),
        tuple(before for before, _ in sides),
        tuple(after for _, after in sides),
        per_axis("dilation", dilation, dims, 1),
    )


def per_axis(name: str, value: Any, dims: int, least: int, of: str = "spatial axes") -> Shape:
    return tuple(as_int(name, item, least) for item in _repeated(name, value, dims, of))


def as_shape(name: str, value: Any) -> Shape:
    if not _is_sequence(value) or not len(value):
        raise TypeError(f"`{name}` must give the size of each spatial axis, not {value!r}")
    return per_axis(name, value, len(value), 0)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _repeated(name: str, value: Any, count: int, of: str) -> list[Any]:
    if not _is_sequence(value):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"`{name}` has {value!r}, but needs one number, or an entry for each of the {count} {of}")
    return list(value)
