"""Group points by the cell of a grid that they lie in."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid import hybrid
from hybrid.ir.types import kind_of
from hybrid.ops.adapters.arguments import Array, as_array, first_of, require_rank, values_of
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.grids.sites import numbered
from hybrid.ops.rounding import lost_in_sum

_CROWDED = 32  # points in a voxel. The mean of fewer is added up from left to right, as NumPy adds rows.


@hybrid
def cells_of(points: Array, origin: Array, size: Array) -> Array:
    cells = np.empty(points.shape, np.int64)
    for p in range(len(points)):
        for d in range(len(origin)):
            cells[p, d] = int(np.floor((points[p, d] - origin[d]) / size[d]))
    return cells


@hybrid
def mean_by_voxel(features: Array, voxel: Array, voxels: int) -> Array:
    """In float64, since a voxel may hold millions of points."""
    means = np.zeros((voxels, features.shape[1]), np.float64)
    counts = np.zeros(voxels, np.int64)
    lost = np.zeros(means.shape) if features.itemsize == 8 else None
    for p in range(len(features)):
        counts[voxel[p]] += 1
        for f in range(features.shape[1]):
            if lost is not None:
                lost[voxel[p], f] += lost_in_sum(means[voxel[p], f], features[p, f])
            means[voxel[p], f] += features[p, f]
    for v, f in np.ndindex(means.shape):
        if lost is not None and counts[v] >= _CROWDED and np.isfinite(lost[v, f]):
            means[v, f] += lost[v, f]
        means[v, f] /= counts[v]
    return means


@tensors_for_tensors
def voxelize(
    points: ArrayLike, voxel_size: ArrayLike, *, origin: ArrayLike | None = None, features: ArrayLike | None = None
) -> tuple[Array, Array, Array]:
    """The occupied voxels' coordinates [m, dims], their mean features [m, F], and each point's voxel [n].

    A point lies in `np.floor((point - origin) / voxel_size)`, and voxels come in the order that points first hit them.
    `origin` defaults to the points' least value on each axis, and `features` to the points themselves.
    """
    cloud = values_of("points", values := as_array("points", points))
    require_rank("points", cloud, "[n, dims]")
    _require_finite("points", cloud)
    values = values if features is None else as_array("features", features)
    if values.shape[:1] != cloud.shape[:1]:
        raise ValueError(f"`features` has shape {values.shape}, but must have a row for each of {len(cloud)} points")
    if cloud.dtype != np.float32:
        cloud = cloud.astype(np.float64, copy=False)
    if origin is None:
        origin = np.array([column.min() if column.size else 0 for column in cloud.T], cloud.dtype)
    start = _per_column("origin", origin, cloud, cloud.dtype)
    size = _per_column("voxel_size", voxel_size, cloud, start.dtype)
    if (size <= 0).any():
        raise ValueError(f"`voxel_size` must be positive, not {voxel_size!r}")
    try:
        cells = cells_of(cloud, start, size)
    except OverflowError:
        with np.errstate(over="ignore"):
            far = np.abs((cloud - start) / size) >= 2.0**63
        raise OverflowError(f"{first_of('points', cloud, far)}, more than 2**63 voxels from the origin") from None
    coords, voxel, _ = numbered(cells)
    means = mean_by_voxel(values.reshape(len(values), math.prod(values.shape[1:])), voxel, len(coords))
    dtype = values.dtype if kind_of(values.dtype) == "f" else means.dtype
    return coords, means.astype(dtype, copy=False).reshape(len(coords), *values.shape[1:]), voxel.astype(np.int64)


def _per_column(name: str, value: ArrayLike, points: Array, dtype: np.dtype[Any]) -> Array:
    """In the dtype that NumPy would compute in, so that a point on a border falls on the same side."""
    array = values_of(name, as_array(name, value))
    if array.shape not in ((), points.shape[1:]):
        raise ValueError(
            f"`{name}` is {array.tolist()}, but must be one number, or one for each of the {points.shape[1]} columns "
            "of `points`; columns that are not positions belong in `features`"
        )
    _require_finite(name, array)
    return np.full(points.shape[1], array, dtype if type(value) in (int, float) else np.result_type(dtype, array))


def _require_finite(name: str, array: Array) -> None:
    if not (finite := np.isfinite(array)).all():
        raise ValueError(f"{first_of(name, array, ~finite)}, but must be finite")
