"""The operators of hybrid.ops beside the plain kernels of the workloads, and sparse convolution beside spconv."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks import inputs, kernels, peers
from benchmarks.timing import ms, race, table
from benchmarks.workloads import agree, arguments_for
from hybrid import ops

Call = Callable[[], Any]

_KERNEL_TARGET = 0.8
_CHANNELS = (4, 32, 64, 64)


def _coords() -> np.ndarray:
    return np.pad(inputs.occupied(inputs.VOXEL, 3), ((0, 0), (1, 0)))


def _sparse_conv(features: np.ndarray, weight: np.ndarray, *_: np.ndarray) -> Call:
    rules = ops.rulebook(_coords(), inputs.GRID, 3, submanifold=True)
    filters = np.ascontiguousarray(weight.transpose(2, 0, 1)).reshape(64, 3, 3, 3, 64)
    return lambda: ops.sparse_conv(features, filters, rules)


def _histogram(values: np.ndarray, bins: int) -> Call:
    return lambda: ops.scatter(np.zeros(bins, np.int64), values, np.broadcast_to(1, values.shape))


# For each workload, the operator that does its job, as a function from the workload's arguments to the call to time.
_OPERATORS: dict[str, tuple[str, Callable[..., Call]]] = {
    "col2im": ("col2im", lambda cols, *stride: lambda: ops.col2im(cols, (113, 113), stride=stride)),
    "rulebook_conv": ("sparse_conv", _sparse_conv),
    "conv2d": ("conv2d", lambda image, weight, out: lambda: ops.conv2d(image, weight, add_to=out)),
    "scatter_add_rows": ("scatter", lambda rows, index, out: lambda: ops.scatter(out, index, rows)),
    "scatter_max_rows": ("scatter", lambda rows, index, out: lambda: ops.scatter(out, index, rows, reduce="max")),
    "histogram": ("scatter", _histogram),
    "cumsum": ("cumsum", lambda x: lambda: ops.cumsum(x, 0)),
    "gather_rows": ("take", lambda x, index: lambda: ops.take(x, index)),
    "pad": ("pad", lambda x, m: lambda: ops.pad(x, ((0, 0), (0, 0), (m, m), (m, m)))),
}


def _row(names: Sequence[str], ours: Call, theirs: Call | None, right: bool, target: float) -> Sequence[object]:
    seconds = race({"ours": ours} | ({"theirs": theirs} if theirs else {}))
    versus = (ms(seconds["theirs"]), f"{seconds['theirs'] / seconds['ours']:.2f}") if theirs else ("skipped", "")
    return *names, ms(seconds["ours"]) + " (wrong)" * (not right), *versus, target


def _beside_kernels(verdicts: list[bool]) -> Iterator[Sequence[object]]:
    for name, (operator, bind) in _OPERATORS.items():
        ours = bind(*arguments_for(name))
        plain = peers.returning_its_output(getattr(kernels, name))(*arguments_for(name))
        verdicts.append(agree(ours(), plain()))
        yield _row((name, operator), ours, plain, verdicts[-1], _KERNEL_TARGET)


def _network(coords: np.ndarray, features: np.ndarray, weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    shape = inputs.GRID
    for weight, strided in zip(weights, (False, True, False), strict=True):
        rules = ops.rulebook(coords, shape, 3, stride=1 + strided, padding=1, submanifold=not strided)
        coords, shape, features = rules.out_coords, rules.out_shape, ops.sparse_conv(features, weight, rules)
    return coords, features


def _spconv_calls(coords: np.ndarray, features: np.ndarray, weights: list[np.ndarray]) -> tuple[Call, Call, Call]:
    """The submanifold rulebook, the strided one, and the network."""
    import spconv.pytorch as spconv
    import torch

    sites, grid = torch.from_numpy(coords), list(inputs.GRID)
    layers = spconv.SparseSequential(
        spconv.SubMConv3d(*_CHANNELS[0:2], 3, bias=False),
        spconv.SparseConv3d(*_CHANNELS[1:3], 3, stride=2, padding=1, bias=False),
        spconv.SubMConv3d(*_CHANNELS[2:4], 3, bias=False),
    )
    for layer, weight in zip(layers.eval().requires_grad_(False).children(), weights, strict=True):
        layer.weight.copy_(torch.from_numpy(weight))

    def pairs(stride: int) -> Call:
        geometry = [3] * 3, [stride] * 3, [1] * 3, [1] * 3, [0] * 3
        return lambda: spconv.ops.get_indice_pairs(sites, 1, grid, spconv.ConvAlgo.Native, *geometry, subm=stride == 1)

    def network() -> tuple[np.ndarray, np.ndarray]:
        out = layers(spconv.SparseConvTensor(torch.from_numpy(features), sites, grid, 1))
        return out.indices.numpy(), out.features.numpy()

    return pairs(1), pairs(2), network


def _by_site(coords: np.ndarray, features: np.ndarray) -> np.ndarray:
    return np.hstack([coords, features])[np.lexsort(coords.T)]


def _beside_spconv(verdicts: list[bool]) -> Iterator[Sequence[object]]:
    coords = _coords()
    features = inputs.normal(len(coords), _CHANNELS[0])
    weights = [inputs.normal(k, 3, 3, 3, c) / c**0.5 for c, k in pairwise(_CHANNELS)]
    ours = {
        "submanifold rulebook": lambda: ops.rulebook(coords, inputs.GRID, 3, submanifold=True),
        "strided rulebook": lambda: ops.rulebook(coords, inputs.GRID, 3, stride=2, padding=1),
        "network of three layers, with rulebooks": lambda: _network(coords, features, weights),
    }
    theirs: Sequence[Call | None] = [None] * 3
    result = _by_site(*_network(coords, features, weights))
    if peers.installed("spconv") and peers.installed("torch"):
        theirs = _spconv_calls(coords, features, weights)
        verdicts.append(agree(result, _by_site(*peers.on_one_thread(theirs[-1]))))
    right = not theirs[-1] or verdicts[-1]  # The network's result vouches for its rulebooks.
    for (name, call), peer, target in zip(ours.items(), theirs, (2.0, 2.0, 1.5), strict=True):
        yield _row((name,), call, peer, right, target)


def main() -> bool:
    """Whether all our results were right."""
    verdicts: list[bool] = []
    table(("Workload", "Operator", "Operator, ms", "Plain kernel, ms", "Ratio", "Target"), _beside_kernels(verdicts))
    table(("On the scan", "Ours, ms", "spconv, ms", "Ratio", "Target"), _beside_spconv(verdicts))
    return all(verdicts)
