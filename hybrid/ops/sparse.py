"""Convolution over the occupied sites of a grid, and its gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid import hybrid
from hybrid.ops.adapters.arguments import Array, as_array, as_int, converted, require_rank, require_shape, working_dtype
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.adapters.windows import as_shape
from hybrid.ops.grids.sites import as_sites, row_at
from hybrid.ops.rulebooks import Rulebook, require_features
from hybrid.runtime.tensors.tracked import Tracked, lent_beside, made_beside


@hybrid
def convolve_pairs(features: Array, weight: Array, starts: Array, source: Array, target: Array, outputs: int) -> Array:
    filters, taps, channels = weight.shape
    out = np.zeros((outputs, filters), features.dtype)
    for t in range(taps):
        for p in range(starts[t], starts[t + 1]):
            for k in range(filters):
                for c in range(channels):
                    out[target[p], k] += features[source[p], c] * weight[k, t, c]
    return out


convolve_pairs_fused = convolve_pairs.with_options(fma=True)


@hybrid
def correlate_pairs(features: Array, grad_out: Array, starts: Array, source: Array, target: Array) -> Array:
    taps, channels, filters = len(starts) - 1, features.shape[1], grad_out.shape[1]
    grad_weight = np.zeros((taps, channels, filters), features.dtype)
    for t in range(taps):
        for p in range(starts[t], starts[t + 1]):
            for c in range(channels):
                for k in range(filters):
                    grad_weight[t, c, k] += features[source[p], c] * grad_out[target[p], k]
    return grad_weight


@hybrid
def place_sites(features: Array, sites: Array, dense: Array) -> None:
    for i, c in np.ndindex(features.shape):
        site = row_at(sites, i, dense.ndim - 1)
        dense[(site[0], c, *site[1:])] = features[i, c]


@tensors_for_tensors
def sparse_conv(
    features: ArrayLike, weight: ArrayLike, rules: Rulebook, bias: ArrayLike | None = None, *, fma: bool = False
) -> Array:
    """From `features` [n, C] and `weight` [K, *window, C], a row of K for each of `rules.out_coords`.

    `fma` is the kernel's option of that name.
    """
    rows, filters = _operands(features, weight, rules)
    dtype = np.result_type(rows, filters)
    if bias is not None:
        bias = converted("bias", as_array("bias", bias), working_dtype(dtype))
        require_shape("bias", bias, (len(filters),), "one number for each filter")
    starts, source, target = (lent_beside([rows, filters], part) for part in (rules.starts, rules.source, rules.target))
    out = convolve(rows, filters, starts, source, target, rules.outputs, fma)
    if bias is not None:
        out = np.add(out, bias, out=None if isinstance(bias, Tracked) else out)  # it alone may be a batch
    return out.astype(dtype, copy=False)


@tensors_for_tensors
def sparse_conv_backward(
    grad_out: ArrayLike, features: ArrayLike, weight: ArrayLike, rules: Rulebook
) -> tuple[Array, Array]:
    """The gradients of `features` and of `weight`, from that of the result. That of a bias is `grad_out.sum(0)`."""
    (rows, filters), grad = _operands(features, weight, rules), as_array("grad_out", grad_out)
    require_shape("grad_out", grad, (rules.outputs, len(filters)), "that of the convolution's result")
    dtype = np.result_type(rows, filters, grad)
    grad = grad.astype(dtype, copy=False)
    grad_features = convolve(grad, filters.swapaxes(0, -1), rules.starts, rules.target, rules.source, rules.inputs)
    grad_weight = weight_gradient(rows, grad, rules.starts, rules.source, rules.target).reshape(filters.shape)
    return grad_features.astype(dtype, copy=False), grad_weight.astype(dtype, copy=False)


@tensors_for_tensors
def to_dense(
    features: ArrayLike, coords: ArrayLike, spatial_shape: Sequence[int], *, batch_size: int | None = None
) -> Array:
    """[N, C, *spatial_shape], with `features` at `coords` and zeros elsewhere. N defaults to what `coords` needs."""
    rows, shape = as_array("features", features), as_shape("spatial_shape", spatial_shape)
    sites, _ = as_sites(coords, shape)
    require_rank("features", rows, "[n, C]")
    require_shape("features", rows, (len(sites), rows.shape[1]), "a row for each row of `coords`")
    needed = int(sites[:, 0].max(initial=-1)) + 1
    batch_size = needed if batch_size is None else as_int("batch_size", batch_size, 0)
    if batch_size < needed:
        i = sites[:, 0].argmax()
        raise IndexError(f"`coords[{i}]` is {sites[i].tolist()}, but `batch_size` is {batch_size}")
    dense: Array = made_beside([rows], np.zeros, (batch_size, rows.shape[1], *shape), rows.dtype)
    place_sites(rows, sites, dense)
    return dense


def convolve(
    features: Array, weight: Array, starts: Array, source: Array, target: Array, outputs: int, fma: bool = False
) -> Array:
    dtype = working_dtype(np.result_type(features, weight))
    by_tap = weight.reshape(weight.shape[0], math.prod(weight.shape[1:-1]), weight.shape[-1])
    rows, filters = _packed(features, dtype), _packed(by_tap, dtype)
    return (convolve_pairs_fused if fma else convolve_pairs)(rows, filters, starts, source, target, outputs)


def weight_gradient(features: Array, grad_out: Array, starts: Array, source: Array, target: Array) -> Array:
    """As [K, taps, C]."""
    dtype = working_dtype(np.result_type(features, grad_out))
    rows, grad = _packed(features, dtype), _packed(grad_out, dtype)
    return _packed(correlate_pairs(rows, grad, starts, source, target).transpose(2, 0, 1), dtype)


def _packed(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype, order="C", copy=False)


def require_operands(features: tuple[int, ...], weight: tuple[int, ...], rules: Rulebook) -> None:
    """Takes shapes, so that it serves tensors too."""
    require_features(features, rules)
    if weight[1:] != (*rules.window, features[1]):
        raise ValueError(
            f"`weight` has shape {weight}, but must be [K, *window, C] for the window {rules.window} "
            f"and the {features[1]} channels of `features`"
        )


def _operands(features: ArrayLike, weight: ArrayLike, rules: Rulebook) -> tuple[Array, Array]:
    rows, filters = as_array("features", features), as_array("weight", weight)
    require_operands(rows.shape, filters.shape, rules)
    return rows, filters
