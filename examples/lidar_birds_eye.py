"""A LiDAR scan through voxelisation and a sparse network, to a bird's-eye picture.

python examples/lidar_birds_eye.py [SCAN] [-o birds_eye.png]      needs PyTorch

The weights are random, so a colour means only that the shapes around two places are alike.
"""

import argparse
import sys

import numpy as np
import torch
from pictures import save_png
from scans import scan_or_exit
from torch import nn

import hybrid.spconv as spconv

VOXEL = 0.1  # metres
REACH, HEIGHT = 80.0, 12.8  # metres from the sensor, either way


def network():
    """The last layer's window spans each column of voxels, which makes that one pixel."""
    torch.manual_seed(0)
    return spconv.SparseSequential(
        spconv.SubMConv3d(4, 32, 3, bias=False),
        nn.ReLU(),
        spconv.SparseConv3d(32, 64, 3, stride=2, padding=1, bias=False),
        nn.ReLU(),
        spconv.SubMConv3d(64, 64, 3, bias=False),
        nn.ReLU(),
        spconv.SparseAvgPool3d((round(HEIGHT / VOXEL), 1, 1)),
    )


def colours(features):
    """The rank of each row along the three directions in which the rows differ most."""
    features = np.log1p(features / max(features.mean(), 1e-30))
    features -= features.mean(axis=0)
    components = features @ np.linalg.eigh(features.T @ features)[1][:, :-4:-1]
    return 0.2 + 0.8 * components.argsort(axis=0).argsort(axis=0) / len(features)


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", nargs="?", help=".npy, .npz or KITTI .bin; without it, a scan is generated")
    parser.add_argument("-o", "--output", default="birds_eye.png")
    options = parser.parse_args(argv)
    points = torch.from_numpy(scan_or_exit(options.scan)[:, :3])
    bounds = [-REACH, -REACH, -HEIGHT, REACH, REACH, HEIGHT]
    voxelizer = spconv.utils.PointToVoxel([VOXEL] * 3, bounds, 3, len(points), 4)
    voxels, coords, counts = voxelizer(points)
    if not len(coords):
        sys.exit(f"no point of {options.scan} is within {REACH:g} m of the origin, where the sensor should be")

    centres = voxels.sum(1) / counts[:, None] / torch.tensor([REACH, REACH, 1])
    indices = nn.functional.pad(coords, (1, 0))  # one scan, so all are in sample 0
    x = spconv.SparseConvTensor(nn.functional.pad(centres, (0, 1), value=1), indices, voxelizer.grid_size, 1)
    with torch.no_grad():
        x = network()(x)
    image = x.replace_feature(torch.from_numpy(colours(x.features.numpy()))).dense(channels_first=False)[0, 0]
    save_png(options.output, image.numpy()[::-1])
    print(f"{len(points):,} points, {len(coords):,} voxels, {len(x.indices):,} pixels. Wrote {options.output}")


if __name__ == "__main__":
    main(sys.argv[1:])
