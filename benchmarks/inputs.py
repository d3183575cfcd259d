"""Full-size arguments for each kernel in kernels.py, from a fixed seed and one LiDAR scan."""

from functools import cache
from itertools import product

import numpy as np

from examples.scans import scan_or_exit

ORIGIN = np.array([-80, -80, -2], np.float32)
VOXEL = 0.1  # metres
GRID = (1600, 1600, 80)

scan_file = None  # set by --scan; without one, a scan is generated


@cache
def points():
    """The part of the scan that lies on the grid."""
    every = scan_or_exit(scan_file)[:, :3]
    voxels = np.floor((every - ORIGIN) / VOXEL)
    inside = every[((voxels >= 0) & (voxels < GRID)).all(axis=1)]
    if not len(inside):
        raise SystemExit(f"no point of {scan_file} is within 80 m of the origin, where the sensor should be")
    return inside


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape, dtype)


def uniform(count):
    return np.random.default_rng(count).random(count)


def integers(high, count, dtype=np.int64):
    return np.random.default_rng(count).integers(0, high, count).astype(dtype)


def cells(size, dims):
    """The cell of every point of the scan, on a grid of `size` metres."""
    return np.floor((points() - ORIGIN)[:, :dims] / size).astype(np.int32)


def occupied(size, dims):
    """Occupied cells, in the order that the scan first hits them."""
    every = cells(size, dims)
    return every[np.sort(np.unique(every, axis=0, return_index=True)[1])]


def rulebook(voxels):
    """(starts, source, target) of a 3x3x3 submanifold convolution."""
    radix = np.array([4096 * 4096, 4096, 1])
    keys = (voxels + 1) @ radix
    order = np.argsort(keys)
    sources, targets = [], []
    for offset in product((-1, 0, 1), repeat=3):
        wanted = keys + np.array(offset) @ radix
        found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
        hit = keys[found] == wanted
        sources.append(found[hit])
        targets.append(np.flatnonzero(hit))
    starts = np.cumsum([0] + [len(s) for s in sources])
    return tuple(a.astype(np.int32) for a in (starts, np.concatenate(sources), np.concatenate(targets)))


def col2im():
    return normal(8, 64, 3, 3, 56, 56), 2, 2


def sparse_conv2d():
    coords = occupied(0.32, 2)
    return normal(len(coords), 64), coords, normal(64, 3, 3, 64), np.zeros((500, 500, 64), np.float32)


def rulebook_conv():
    voxels = occupied(VOXEL, 3)
    return normal(len(voxels), 64), normal(27, 64, 64), *rulebook(voxels)


def conv2d():
    return normal(1, 128, 58, 58), normal(128, 128, 3, 3), np.zeros((1, 128, 56, 56), np.float32)


def scatter_add_rows():
    return normal(1_000_000, 64), integers(100_000, 1_000_000), np.zeros((100_000, 64), np.float32)


def scatter_max_rows():
    pillar = np.unique(cells(0.32, 2), axis=0, return_inverse=True)[1].ravel()
    return normal(len(pillar), 64), pillar, np.full((pillar.max() + 1, 64), -np.inf, np.float32)


def histogram():
    return integers(4096, 20_000_000, np.int32), 4096


def deposit():
    position = np.random.default_rng(0).uniform(0, 127, (2_000_000, 3))
    return position, normal(2_000_000, dtype=np.float64), np.zeros((128, 128, 128))


def cumsum():
    return (normal(2000, 3000),)


def gather_rows():
    return normal(50_000, 400), integers(50_000, 16_000)


def pad():
    return normal(1, 2, 80, 600), 1
