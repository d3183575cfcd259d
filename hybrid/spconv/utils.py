"""From points to voxels, and from the voxels' results back to the points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hybrid import hybrid, ops
from hybrid.ops.adapters.arguments import Array, as_int
from hybrid.ops.adapters.tensors import require_tensors
from hybrid.ops.grids.sites import MOST, numbered
from hybrid.spconv.core import between_graphs


@hybrid
def fill_voxels(points: Array, voxel: Array, voxels: int, room: int) -> tuple[Array, Array]:
    """The first points of each voxel, padded with -1, and how many those are."""
    members, counts = np.full((voxels, room), -1, np.int64), np.zeros(voxels, np.int32)
    for i in range(len(points)):
        if voxel[i] < voxels and counts[voxel[i]] < room:
            members[voxel[i], counts[voxel[i]]] = points[i]
            counts[voxel[i]] += 1
    return members, counts


class PointToVoxel:
    """Sizes and the range are given as x, y, z. Coordinates, and this object's own lists, are as z, y, x."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = "cpu",
    ) -> None:
        self.ndim, self.device = len(vsize_xyz), torch.device(device)
        if self.device.type != "cpu":
            raise ValueError(f"`device` is {self.device}, but must be the CPU")
        if not self.ndim or len(coors_range_xyz) != 2 * self.ndim:
            raise ValueError(f"`coors_range_xyz` needs the least and then the greatest of each of {self.ndim} axes")
        self.num_point_features = as_int("num_point_features", num_point_features, self.ndim)
        self.max_num_voxels = as_int("max_num_voxels", max_num_voxels, 0)
        self.max_num_points_per_voxel = as_int("max_num_points_per_voxel", max_num_points_per_voxel, 1)
        size, low, high = np.array([*vsize_xyz, *coors_range_xyz], np.float32).reshape(3, -1)[:, ::-1]
        if not (size > 0).all():
            raise ValueError(f"`vsize_xyz` is {vsize_xyz}, but must be positive")
        cells = np.floor(((high - low) / size).astype(np.float64) + 0.5)
        if not ((cells >= 1) & (cells <= MOST)).all():
            raise ValueError(f"`coors_range_xyz` is {coors_range_xyz}, but must span from 1 to {MOST} voxels each way")
        self.vsize, self.coors_range = size.tolist(), [*low.tolist(), *high.tolist()]
        self.grid_size = cells.astype(int).tolist()

    def __call__(self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False) -> tuple[Tensor, ...]:
        """The voxels' points [m, max_num_points_per_voxel, F], their coordinates, and how many points each holds."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    @between_graphs
    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also each point's voxel, or -1. Places without a point hold zeros or, with `empty_mean`, the voxel's mean."""
        require_tensors(pc=pc)
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features:
            raise ValueError(f"`pc` has shape {tuple(pc.shape)}, but must be [n, {self.num_point_features}]")
        pc = pc.float()
        low, size = (np.array(each[: self.ndim], np.float32) for each in (self.coors_range, self.vsize))
        with np.errstate(all="ignore"):
            cells = np.floor((pc.detach().numpy()[:, self.ndim - 1 :: -1] - low) / size)
        inside = np.flatnonzero(((cells >= 0) & (cells < self.grid_size)).all(axis=1))
        coords, voxel, _ = numbered(np.ascontiguousarray(cells[inside], np.int64))
        coords = coords[: self.max_num_voxels].astype(np.int32)
        ids = np.full(len(pc), -1, np.int64)
        ids[inside] = np.where(voxel < len(coords), voxel, -1)
        members, counts = map(torch.from_numpy, fill_voxels(inside, voxel, len(coords), self.max_num_points_per_voxel))
        voxels = gather_features_by_pc_voxel_id(pc, members)
        if empty_mean:
            voxels = voxels.where(members[..., None] >= 0, voxels.sum(1, keepdim=True) / counts[:, None, None])
        return voxels, torch.from_numpy(coords), counts, torch.from_numpy(ids)


@between_graphs
def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """The row of each point's voxel, and `invalid_value` for a point whose voxel is -1."""
    require_tensors(seg_res_features=seg_res_features, pc_voxel_id=pc_voxel_id)
    rows: Any = torch.cat(
        [seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value), seg_res_features]
    )
    if ((pc_voxel_id < -1) | (pc_voxel_id >= len(seg_res_features))).any():
        raise IndexError(f"`pc_voxel_id` must hold -1 or the number of one of {len(seg_res_features)} voxels")
    return ops.take(rows, pc_voxel_id + 1)  # type: ignore[return-value]
