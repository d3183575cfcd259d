"""Train a small sparse network to tell spheres, cubes and cylinders apart, from points on their surfaces.

python examples/train_sparse_network.py      needs PyTorch
"""

import numpy as np
import torch

from hybrid import ops
from hybrid.torch import scatter_add, sparse_conv

SIDE, POINTS, BATCH = 20, 1500, 12
NORMS = (  # a shape's surface is where its norm is 1
    lambda p: np.linalg.norm(p, axis=1),
    lambda p: np.abs(p).max(axis=1),
    lambda p: np.maximum(np.hypot(p[:, 0], p[:, 1]), np.abs(p[:, 2])),
)


def batch(random, count):
    """The occupied voxels of `count` shapes, as [sample, x, y, z], and each shape's class."""
    labels, clouds = random.integers(len(NORMS), size=count), []
    for sample, label in enumerate(labels):
        points = random.standard_normal((POINTS, 3))
        points *= random.uniform(4, 7, 3) / NORMS[label](points)[:, None]
        clouds.append(np.insert(points + SIDE / 2 + random.uniform(-2, 2, 3), 0, sample, axis=1))
    coords, _, _ = ops.voxelize(np.concatenate(clouds), 1, origin=0)
    return coords, torch.from_numpy(labels)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fine = torch.nn.Parameter(torch.randn(16, 3, 3, 3, 1) * 0.3)
        self.coarse = torch.nn.Parameter(torch.randn(32, 3, 3, 3, 16) * 0.1)
        self.fine_bias = torch.nn.Parameter(torch.zeros(16))
        self.classify = torch.nn.Sequential(torch.nn.BatchNorm1d(32), torch.nn.Linear(32, len(NORMS)))

    def forward(self, coords, count):
        fine = ops.rulebook(coords, (SIDE,) * 3, 3, submanifold=True)
        coarse = ops.rulebook(coords, (SIDE,) * 3, 3, stride=2, padding=1)
        features = sparse_conv(torch.ones(len(coords), 1), self.fine, fine, self.fine_bias).relu()
        features = sparse_conv(features, self.coarse, coarse).relu()
        sample = torch.from_numpy(coarse.out_coords[:, 0])
        totals = scatter_add(torch.zeros(count, features.shape[1]), 0, sample, features)
        return self.classify(totals / sample.bincount()[:, None])


def main(steps=60):
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), Network()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    for step in range(1, steps + 1):
        coords, labels = batch(random, BATCH)
        loss = torch.nn.functional.cross_entropy(network(coords, BATCH), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    coords, labels = batch(random, 90)
    with torch.no_grad():
        accuracy = (network(coords, len(labels)).argmax(dim=1) == labels).float().mean().item()
    print(f"{accuracy:.0%} of {len(labels)} new shapes are classified correctly")
    return accuracy


if __name__ == "__main__":
    main()
