"""Pooling over the sites that are there. An empty cell takes no part, not even as a zero."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from torch import Tensor

from hybrid import ops
from hybrid.ops.adapters.arguments import Array, as_array
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.adapters.windows import PerAxis
from hybrid.ops.pooling import pooled
from hybrid.spconv.core import ConvAlgo, SparseConvTensor, between_graphs, checked_sites
from hybrid.spconv.modules import SparseModule
from hybrid.spconv.windows import SparseWindow


class _Pool(SparseWindow):
    reduce: Literal["max", "mean"]

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(self.ndim, kernel_size, stride, padding, dilation, False, indice_key, record_voxel_count, name)
        self.algo = algo

    @between_graphs
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self.require_input(input)
        rules, sites = self.rules_onwards(input)
        features: Any = ops.sparse_pool(input.features, rules, self.reduce)
        return sites.replace_feature(features)


@tensors_for_tensors
def _by_sample(features: Any, samples: Array, batch_size: int, reduce: str) -> Any:
    return pooled(as_array("features", features), np.arange(len(samples)), samples, batch_size, reduce)


class _GlobalPool(SparseModule):
    """Gives [batch_size, C], with zeros for a sample that has no site."""

    reduce: Literal["max", "mean"]

    @between_graphs
    def forward(self, input: SparseConvTensor) -> Tensor:
        samples = checked_sites(input, type(self).__name__)[:, 0].copy()
        return _by_sample(input.features, samples, input.batch_size, self.reduce)  # type: ignore[no-any-return]


class SparseGlobalMaxPool(_GlobalPool):
    reduce = "max"


class SparseGlobalAvgPool(_GlobalPool):
    reduce = "mean"


class SparseMaxPool1d(_Pool):
    ndim, reduce = 1, "max"


class SparseMaxPool2d(_Pool):
    ndim, reduce = 2, "max"


class SparseMaxPool3d(_Pool):
    ndim, reduce = 3, "max"


class SparseMaxPool4d(_Pool):
    ndim, reduce = 4, "max"


class SparseAvgPool1d(_Pool):
    ndim, reduce = 1, "mean"


class SparseAvgPool2d(_Pool):
    ndim, reduce = 2, "mean"


class SparseAvgPool3d(_Pool):
    ndim, reduce = 3, "mean"


class SparseAvgPool4d(_Pool):
    ndim, reduce = 4, "mean"
