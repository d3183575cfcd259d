"""A LiDAR scan through voxelisation and a sparse network, to a bird's-eye picture.

python examples/lidar_birds_eye.py [SCAN] [-o birds_eye.png]

The weights are random, so a colour means only that the shapes around two places are alike.
"""

import argparse
import sys

import numpy as np
from pictures import save_png
from scans import scan_or_exit

from hybrid import ops

VOXEL = 0.1  # metres
REACH = 80.0  # metres from the sensor, in any direction
SIDE = round(2 * REACH / VOXEL)


def network(features, coords, shape):
    """Submanifold 4 to 32 channels, strided 32 to 64, and submanifold 64 to 64."""
    random = np.random.default_rng(0)
    for filters, stride in (32, 1), (64, 2), (64, 1):
        rules = ops.rulebook(coords, shape, 3, stride=stride, padding=1, submanifold=stride == 1)
        weight = random.standard_normal((filters, 3, 3, 3, features.shape[1]), np.float32)
        features = np.maximum(ops.sparse_conv(features, weight, rules), 0)
        coords, shape = rules.out_coords, rules.out_shape
    return features, coords, shape


def colours(features):
    """The rank of each row along the three directions in which the rows differ most."""
    features = np.log1p(features)
    features -= features.mean(axis=0)
    components = features @ np.linalg.eigh(features.T @ features)[1][:, :-4:-1]
    return 0.2 + 0.8 * components.argsort(axis=0).argsort(axis=0) / len(features)


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", nargs="?", help=".npy, .npz or KITTI .bin; without it, a scan is generated")
    parser.add_argument("-o", "--output", default="birds_eye.png")
    options = parser.parse_args(argv)
    points = scan_or_exit(options.scan)[:, :3]
    points = points[(np.abs(points) < REACH - VOXEL).all(axis=1)]
    if not len(points):
        sys.exit(f"no point of {options.scan} is within {REACH:g} m of the origin, where the sensor should be")

    cells, centres, _ = ops.voxelize(points, VOXEL, origin=-REACH)
    features = np.hstack([centres / np.float32([REACH, REACH, 1]), np.ones((len(cells), 1), np.float32)])
    coords = np.pad(cells, ((0, 0), (1, 0)))  # one scan, so all are in batch 0
    features, coords, shape = network(features, coords, (SIDE,) * 3)

    # Seen from above, each column of voxels is one pixel.
    columns, means, _ = ops.voxelize(coords[:, :3], 1, origin=0, features=features)
    image = ops.to_dense(colours(means), columns, shape[:2])[0]
    save_png(options.output, image.transpose(2, 1, 0)[::-1])
    print(f"{len(points):,} points, {len(cells):,} voxels, {len(coords):,} output sites. Wrote {options.output}")


if __name__ == "__main__":
    main(sys.argv[1:])
