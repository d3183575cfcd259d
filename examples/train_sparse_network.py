"""Train a sparse U-Net to tell ground, buildings, trees and cars apart in a LiDAR scan, and draw what it finds.

python examples/train_sparse_network.py [SCAN] [-o segments.png] [--steps 120]      needs PyTorch and tqdm

It learns from generated streets, whose classes are known. It then labels your scan, or else a street that it has not
seen, which is drawn beside the truth.
"""

import argparse
import sys

import numpy as np
import torch
from pictures import save_png, side_by_side
from scans import CLASSES, REACH, labelled_scan, scan_or_exit
from torch import nn
from tqdm import trange

import hybrid.spconv as spconv

VOXEL, PIXEL = 0.4, 0.2  # metres
VOXELIZER = spconv.utils.PointToVoxel([VOXEL] * 3, [-76.8, -76.8, -2.2, 76.8, 76.8, 10.6], 3, 200_000, 4)
COLOURS = np.array([[0.45, 0.45, 0.45], [1, 0.75, 0.2], [0.2, 0.8, 0.3], [0.3, 0.6, 1]])


def block(layer):
    return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())


class UNet(spconv.SparseModule):
    """One level. It holds the next, which is twice as coarse."""

    def __init__(self, channels, width, *wider):
        super().__init__()
        here, down = f"level {len(wider)}", f"down {len(wider)}"
        self.first = block(spconv.SubMConv3d(channels, width, 3, bias=False, indice_key=here))
        self.last = block(spconv.SubMConv3d(width * (2 if wider else 1), width, 3, bias=False, indice_key=here))
        self.coarser = wider and spconv.SparseSequential(
            block(spconv.SparseConv3d(width, wider[0], 2, 2, bias=False, indice_key=down)),
            UNet(wider[0], *wider),
            block(spconv.SparseInverseConv3d(wider[0], width, 2, down, bias=False)),
        )

    def forward(self, x):
        x = self.first(x)
        return self.last(spconv.JoinTable()([x, self.coarser(x)]) if self.coarser else x)


def scores_of(network, points):
    """A row for each point. The network sees heights and counts, but not where on the map a voxel is."""
    voxels, coords, counts, voxel_of_point = VOXELIZER.generate_voxel_with_id(torch.from_numpy(points))
    features = torch.stack([voxels[..., 2].sum(1) / counts, counts / 4], 1)
    x = spconv.SparseConvTensor(features, nn.functional.pad(coords, (1, 0)), VOXELIZER.grid_size, 1)
    return spconv.utils.gather_features_by_pc_voxel_id(network(x).features, voxel_of_point)


def turned_and_warped(points, random):
    """Real streets run any way, and are not level."""
    (x, y, z), angle = points.T, random.uniform(0, 2 * np.pi)
    z = z + random.uniform(-0.3, 0.3) + random.uniform(0, 0.8) * np.sin(x / 25 + angle) * np.sin(y / 20)
    return np.stack([x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle), z], 1)


def trained(steps):
    torch.manual_seed(0)
    random, streets = np.random.default_rng(0), [labelled_scan(turns=1600, seed=seed) for seed in range(1, 7)]
    network = spconv.SparseSequential(UNet(2, 16, 32, 48, 64), nn.Linear(16, len(CLASSES)))
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for step in (bar := trange(steps, desc="training", unit="scan")):
        points, labels = streets[step % len(streets)]
        scores = scores_of(network, turned_and_warped(points, random))
        loss = nn.functional.cross_entropy(scores, torch.from_numpy(labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
    return network.eval()


def from_above(points, labels):
    """With x to the right and y up. The highest point gives a pixel its colour."""
    side, order = round(2 * REACH / PIXEL), points[:, 2].argsort()
    image, (column, row) = np.zeros((side, side, 3)), ((points[order, :2] + REACH) // PIXEL).astype(int).T
    image[row.clip(0, side - 1), column.clip(0, side - 1)] = COLOURS[labels[order]]
    return image[::-1]


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", nargs="?", help=".npy, .npz or KITTI .bin, in metres from the sensor, with z up")
    parser.add_argument("-o", "--output", default="segments.png")
    parser.add_argument("--steps", type=int, default=120)
    options = parser.parse_args(argv)
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    points, truth = (scan_or_exit(options.scan)[:, :3], None) if options.scan else labelled_scan()
    if options.scan:
        points = points[(np.abs(points) < REACH).all(axis=1)]
        if not len(points):
            sys.exit(f"no point of {options.scan} is within {REACH:g} m of the origin, where the sensor should be")
        points[:, 2] -= np.quantile(points[:, 2], 0.1)  # the ground goes to height 0

    network = trained(options.steps)
    with torch.no_grad():
        found = scores_of(network, points).argmax(1).numpy()
    save_png(options.output, side_by_side(*(from_above(points, each) for each in (found, truth) if each is not None)))
    print(f"Wrote {options.output}: ground is grey, buildings yellow, trees green and cars blue")
    if truth is None:
        return None
    overlaps = [np.sum((found == k) & (truth == k)) / np.sum((found == k) | (truth == k)) for k in range(len(CLASSES))]
    print("Intersection over union:", ", ".join(map("{} {:.0%}".format, CLASSES, overlaps)))
    return overlaps


if __name__ == "__main__":
    main(sys.argv[1:])
