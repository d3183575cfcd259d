"""Pooling over the occupied sites of a grid. An empty cell takes no part, not even as a zero."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hybrid import hybrid
from hybrid.ir.types import kind_of
from hybrid.ops.adapters.arguments import Array, as_array, lowest, working_dtype
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.rulebooks import Rulebook, require_features
from hybrid.runtime.tensors.tracked import lent_beside


@hybrid
def max_of_pairs(features: Array, source: Array, target: Array, counts: Array, least: Any) -> Array:
    out = np.empty((len(counts), features.shape[1]), features.dtype)
    for i, c in np.ndindex(out.shape):
        out[i, c] = least if counts[i] else 0
    for p in range(len(source)):
        for c in range(features.shape[1]):
            out[target[p], c] = np.maximum(out[target[p], c], features[source[p], c])
    return out


@hybrid
def mean_of_pairs(features: Array, source: Array, target: Array, counts: Array) -> Array:
    """In float64, since a window may be a whole scan."""
    sums = np.zeros((len(counts), features.shape[1]), np.float64)
    for p in range(len(source)):
        for c in range(features.shape[1]):
            sums[target[p], c] += features[source[p], c]
    return sums / np.maximum(counts, 1)[:, None]


@tensors_for_tensors
def sparse_pool(features: ArrayLike, rules: Rulebook, reduce: Literal["max", "mean"] = "max") -> Array:
    """From `features` [n, C], the greatest or the mean of those that lead to each of `rules.out_coords`."""
    rows = as_array("features", features)
    require_features(rows.shape, rules)
    return pooled(rows, rules.source, rules.target, rules.outputs, reduce)


def pooled(rows: Array, source: Array, target: Array, outputs: int, reduce: str) -> Array:
    """An output that no pair leads to is zero."""
    if reduce not in ("max", "mean"):
        raise ValueError(f"`reduce` is {reduce!r}, but must be 'max' or 'mean'")
    counts = np.bincount(target, minlength=outputs)
    source, target, counts = (lent_beside([rows], part) for part in (source, target, counts))
    packed = rows.astype(working_dtype(rows.dtype), order="C", copy=False)
    if reduce == "max":
        return max_of_pairs(packed, source, target, counts, lowest(packed.dtype)).astype(rows.dtype, copy=False)
    means = mean_of_pairs(packed, source, target, counts)
    return means.astype(rows.dtype, copy=False) if kind_of(rows.dtype) == "f" else means
