"""Sparse networks beside spconv, from one source, and the dense products that they are built like."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import inputs, kernels, peers, second_tier_kernels
from benchmarks.timing import ms, race, table

Call = Callable[[], Sequence[Any]]
Row = Sequence[object]

# Voxel size, width of the U-Net or else of a lone layer, and the targets for inference and for a training step.
MODELS = {
    "U-Net, width 16": (0.3, 16, 2.5, 2.0),
    "U-Net, width 64": (1.0, 64, 1.4, 1.4),
    "one layer, 256 wide": (1.0, 256, 1.1, 1.1),
}


def _u_net(sp: Any, width: int) -> Any:
    """Three levels, reached by a strided convolution and by a pool."""
    from torch import nn

    def block(conv: Any, before: int, after: int, *window: int, key: str) -> Any:
        layer = conv(before * width or 3, after * width, *window, bias=False, indice_key=key)
        return sp.SparseSequential(layer, nn.BatchNorm1d(after * width), nn.ReLU())

    def same(before: int, after: int, key: str) -> Any:
        return block(sp.SubMConv3d, before, after, 3, key=key)

    def beside_its_input(*layers: Any) -> Any:
        branches = sp.ConcatTable().add(sp.SparseSequential(*layers)).add(sp.Identity())
        return sp.SparseSequential(branches, sp.JoinTable())

    pool, unpool = sp.SparseMaxPool3d(2, 2, indice_key="pool"), block(sp.SparseInverseConv3d, 4, 2, 2, key="pool")
    coarse = beside_its_input(pool, same(2, 4, "coarse"), same(4, 4, "coarse"), unpool)
    down, up = block(sp.SparseConv3d, 1, 2, 3, 2, 1, key="down"), block(sp.SparseInverseConv3d, 2, 1, 3, key="down")
    middle = beside_its_input(down, same(2, 2, "middle"), coarse, same(4, 2, "middle"), up)
    return sp.SparseSequential(same(0, 1, "fine"), same(1, 1, "fine"), middle, same(2, 1, "fine"))


def _steps(sp: Any, name: str) -> tuple[Call, Call]:
    """Inference and a training step, on the scan and its mirror image. Both packages draw the same weights."""
    import torch

    torch.manual_seed(0)
    size, width, _, _ = MODELS[name]
    is_deep = name.startswith("U-Net")
    model = _u_net(sp, width) if is_deep else sp.SubMConv3d(width, width, 3, bias=False)
    voxels = inputs.occupied(size, 3)
    coords = np.concatenate([np.insert(v, 0, sample, 1) for sample, v in enumerate([voxels, voxels[:, [1, 0, 2]]])])
    shape = [int(extent) // 8 * 8 + 8 for extent in coords[:, 1:].max(0)]
    features = torch.from_numpy(inputs.normal(len(coords), 3 if is_deep else width)).requires_grad_()

    def forward() -> Any:
        return model(sp.SparseConvTensor(features, torch.from_numpy(coords), shape, 2)).features

    def train() -> Any:
        return torch.autograd.grad(forward().square().mean(), [features, *model.parameters()])

    return torch.no_grad()(lambda: [forward()]), train


def _row(label: str, ours: Call, theirs: Call, target: float, verdicts: list[bool]) -> Row:
    pairs = zip(ours(), peers.on_one_thread(theirs), strict=True)
    verdicts.append(all(np.linalg.norm(got - wanted) <= 5e-3 * np.linalg.norm(wanted) for got, wanted in pairs))
    mine, other = race({"ours": ours, "peer": theirs}, rounds=5).values()
    return label, ms(mine) + " (wrong)" * (not verdicts[-1]), ms(other), f"{other / mine:.2f}", target


def _networks(verdicts: list[bool]) -> Iterator[Row]:
    import spconv.pytorch

    from hybrid import spconv as ours

    spconv.pytorch.ops.get_current_stream = lambda: 0  # its backward pass asks CUDA for one, even on the CPU
    for name, (_, _, *targets) in MODELS.items():
        both = zip(_steps(ours, name), _steps(spconv.pytorch, name), strict=True)
        for step, calls, target in zip(("inference", "training step"), both, targets, strict=True):
            yield _row(f"{name}: {step}", *calls, target, verdicts)


def _products(verdicts: list[bool]) -> Iterator[Row]:
    import torch

    matmul = second_tier_kernels.matmul.with_options(fma=True)
    for dtype in np.float32, np.float64:
        a, b = inputs.normal(2, 1024, 1024).astype(dtype)
        calls = lambda a=a, b=b: [matmul(a, b)], lambda a=a, b=b: [a @ b]
        yield _row(f"matmul of 1,024 cubed, {a.dtype}, against NumPy", *calls, 0.8, verdicts)
    (image, weight, out), conv2d = inputs.conv2d(), kernels.conv2d.with_options(fma=True)
    tensors = torch.from_numpy(image), torch.from_numpy(weight)
    calls = lambda: [conv2d(image, weight, out) or out], lambda: [torch.conv2d(*tensors).numpy()]
    yield _row("conv2d, against PyTorch", *calls, 0.9, verdicts)


def main() -> bool:
    """Whether all our results were right."""
    verdicts: list[bool] = []
    if not peers.installed("torch"):
        print("These need PyTorch.\n")
        return True
    if peers.installed("spconv"):
        table(("With its rulebooks", "Ours, ms", "spconv, ms", "Ratio", "Target"), _networks(verdicts))
    table(("Plain loops with `fma=True`", "Ours, ms", "Peer, ms", "Ratio", "Target"), _products(verdicts))
    return all(verdicts)
