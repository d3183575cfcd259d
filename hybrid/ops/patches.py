"""Cut an image into overlapping patches, and add patches back into an image, in any number of dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid import Const, hybrid
from hybrid.ops.adapters.arguments import Array, Shape, apart_from, as_array, as_target, converted, require_shape
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.adapters.windows import Padding, PerAxis, geometry, per_axis
from hybrid.ops.padding import inside


def _pixel(at: Shape, stride: Shape, before: Shape, dilation: Shape) -> Shape:
    """Where element `at` of the columns lies in a plane of the image."""
    dims = len(stride)
    return tuple(at[2 + dims + d] * stride[d] + at[2 + d] * dilation[d] - before[d] for d in range(dims))


@hybrid
def cut_patches(x: Array, shape: Shape, stride: Const, before: Shape, dilation: Const) -> Array:
    cols = np.empty(shape, x.dtype)
    for at in np.ndindex(shape):
        pixel = _pixel(at, stride, before, dilation)
        if inside(pixel, x.shape[2:]):
            cols[at] = x[at[:2] + pixel]
        else:
            cols[at] = 0
    return cols


@hybrid
def add_patches(cols: Array, size: Shape, stride: Const, before: Shape, dilation: Const, add_to: Array | None) -> Array:
    image = np.zeros(cols.shape[:2] + size, cols.dtype) if add_to is None else add_to
    for at in np.ndindex(cols.shape):
        pixel = _pixel(at, stride, before, dilation)
        if inside(pixel, image.shape[2:]):
            image[at[:2] + pixel] += cols[at]
    return image


@tensors_for_tensors
def im2col(x: ArrayLike, window: PerAxis, *, stride: PerAxis = 1, padding: Padding = 0, dilation: PerAxis = 1) -> Array:
    """The patches of `x`, from [N, C, *size] to [N, C, *window, *blocks]. The padding reads as zeros."""
    image = as_array("x", x)
    if image.ndim < 3:
        raise ValueError(f"`x` has shape {image.shape}, but must be [N, C, *size]")
    g = geometry(image.ndim - 2, window, stride, padding, dilation)
    return cut_patches(
        image, image.shape[:2] + g.window + g.blocks("x", image.shape[2:]), g.stride, g.before, g.dilation
    )


@tensors_for_tensors
def col2im(
    cols: ArrayLike,
    output_size: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    add_to: Any = None,
) -> Array:
    """The adjoint of `im2col`: adds up patches [N, C, *window, *blocks] into an image [N, C, *output_size].

    With `add_to`, they are added to what that array holds, and it is returned.
    """
    patches = as_array("cols", cols)
    if patches.ndim < 4 or patches.ndim % 2:
        raise ValueError(f"`cols` has shape {patches.shape}, but must be [N, C, *window, *blocks]")
    dims = patches.ndim // 2 - 1
    size = per_axis("output_size", output_size, dims, 0)
    g = geometry(dims, patches.shape[2 : 2 + dims], stride, padding, dilation)
    shape = patches.shape[:2] + g.window + g.blocks("output_size", size)
    require_shape("cols", patches, shape, f"[N, C, *window, *blocks] for `output_size` {size}")
    if add_to is None:
        return add_patches(patches, size, g.stride, g.before, g.dilation, None)
    image = as_target("add_to", add_to)
    require_shape("add_to", image, patches.shape[:2] + size, "[N, C, *output_size]")
    add_patches(apart_from(image, converted("cols", patches, image.dtype)), size, g.stride, g.before, g.dilation, image)
    return add_to  # type: ignore[no-any-return]
