"""Dense convolution, which like PyTorch's does not flip the window."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid import Const, hybrid
from hybrid.ops.adapters.arguments import (
    Array,
    apart_from,
    as_array,
    as_int,
    as_target,
    converted,
    require_rank,
    require_shape,
    working_dtype,
)
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.adapters.windows import Padding, PerAxis, geometry
from hybrid.ops.padding import extend
from hybrid.runtime.tensors.tracked import made_beside


@hybrid
def correlate(image: Array, weight: Array, out: Array, stride: Const, dilation: Const) -> None:
    """Axis `g` is the group."""
    for n, g, k, y, x in np.ndindex(out.shape):
        for c, r, s in np.ndindex(weight.shape[2:]):
            row, column = y * stride[0] + r * dilation[0], x * stride[1] + s * dilation[1]
            out[n, g, k, y, x] += image[n, g, c, row, column] * weight[g, k, c, r, s]


@tensors_for_tensors
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    add_to: Any = None,
) -> Array:
    """As `torch.nn.functional.conv2d`, for `x` [N, C, H, W] and `weight` [K, C / groups, R, S].

    With `add_to`, the result is added to what that array holds, and it is returned.
    """
    image, filters, groups = as_array("x", x), as_array("weight", weight), as_int("groups", groups, 1)
    require_rank("x", image, "[N, C, H, W]")
    require_rank("weight", filters, "[K, C / groups, R, S]")
    if image.shape[1] != groups * filters.shape[1] or len(filters) % groups:
        raise ValueError(
            f"`weight` has shape {filters.shape}, but must be [K, C / groups, R, S] with K a multiple of `groups`, "
            f"which is {groups}; `x` has C = {image.shape[1]}"
        )
    g = geometry(2, filters.shape[2:], stride, padding, dilation)
    shape = (len(image), len(filters), *g.blocks("x", image.shape[2:]))
    if add_to is None:
        target: Array = made_beside([image, filters, bias], np.zeros, shape, np.result_type(image, filters))
    else:
        target = as_target("add_to", add_to)
    require_shape("add_to", target, shape, "that of the result")
    dtype = working_dtype(target.dtype)
    image = apart_from(target, converted("x", image, dtype))
    filters = apart_from(target, converted("weight", filters, dtype))
    if any(g.before + g.after):
        image = extend(image, ((0, 0), (0, 0), *zip(g.before, g.after, strict=True)), "constant", False)
    out = target.astype(dtype, copy=False)
    if bias is not None:
        offsets = converted("bias", as_array("bias", bias), dtype)
        require_shape("bias", offsets, (len(filters),), "one number for each filter")
        out += offsets[:, None, None]
    correlate(_grouped(image, 1, groups), _grouped(filters, 0, groups), _grouped(out, 1, groups), g.stride, g.dilation)
    if out is not target:
        target[...] = out
    return target if add_to is None else add_to


def _grouped(array: Array, axis: int, groups: int) -> Array:
    """Always a view, since splitting an axis needs no copy."""
    return array.reshape(*array.shape[:axis], groups, array.shape[axis] // groups, *array.shape[axis + 1 :])
