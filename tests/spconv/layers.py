"""What the tests of the layers share."""

import pytest

torch = pytest.importorskip("torch")

from hybrid import spconv  # noqa: E402


def scene(shape=(6, 5), channels=2, density=0.4, dtype=torch.float32, seed=0, package=spconv):
    """Two samples, whose sites are in no order."""
    random = torch.Generator().manual_seed(seed)
    indices = (torch.rand(2, *shape, generator=random) < density).nonzero()
    indices = indices[torch.randperm(len(indices), generator=random)].int()
    features = torch.randn(len(indices), channels, generator=random, dtype=torch.float64).to(dtype)
    return package.SparseConvTensor(features.requires_grad_(), indices, [*shape], 2)


def network(package=spconv):
    """Each kind of layer that spconv can run on a CPU."""
    return package.SparseSequential(
        package.SubMConv2d(2, 3, 3, padding=1, indice_key="fine"),
        torch.nn.BatchNorm1d(3),
        package.SubMConv2d(3, 4, 1, indice_key="fine"),
        package.SparseConv2d(4, 3, (3, 2), 2, (1, 0), bias=False, indice_key="down", record_voxel_count=True),
        torch.nn.Softplus(),
        package.SparseMaxPool2d(2, 1, indice_key="pool"),
        package.SparseInverseConv2d(3, 2, 2, "pool"),
        package.SparseInverseConv2d(2, 3, (3, 2), "down"),
        package.SubMConv2d(3, 3, 3, bias=False, indice_key="fine"),
        up=package.SparseConvTranspose2d(3, 2, 3, 2, 1, 2),
        thin=package.SparseConv2d(2, 3, 1, 2),
    )
