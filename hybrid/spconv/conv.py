"""Sparse convolutions. Each has `weight` [out_channels, *kernel_size, in_channels], and maybe `bias`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn

from hybrid import ops
from hybrid.ops.adapters.arguments import as_int
from hybrid.ops.adapters.tensors import autocast, require_dtype
from hybrid.ops.adapters.windows import PerAxis, per_axis
from hybrid.ops.rulebooks import Rulebook
from hybrid.spconv.core import ConvAlgo, SparseConvTensor, between_graphs
from hybrid.spconv.windows import SparseWindow


class SparseConvolution(SparseWindow):
    """The base of them all. `algo`, `fp32_accum` and `large_kernel_fast_algo` change nothing."""

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        counts = record_voxel_count and not inverse
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm, indice_key, counts, name)
        if groups != 1:
            raise ValueError(f"`groups` is {groups}, but must be 1")
        self.in_channels = as_int("in_channels", in_channels, 1)
        self.out_channels = as_int("out_channels", out_channels, 1)
        self.output_padding = [*per_axis("output_padding", output_padding, ndim, 0)]
        self.groups, self.transposed, self.inverse, self.algo = groups, transposed, inverse, algo
        self.conv1x1 = math.prod(self.kernel_size) == 1 and (subm or math.prod(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"`padding` is {self.padding}, but must be 0 where `kernel_size` and `stride` are 1")
        shape = self.out_channels, *self.kernel_size, self.in_channels
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(self.weight.new_empty(shape[0])) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = (math.prod(self.kernel_size) * self.in_channels) ** -0.5
        for parameter in self.weight, self.bias:
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}{', bias=False' * (self.bias is None)}"

    @between_graphs
    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        self.require_input(input)
        features: Any = input.features
        weight: Any = self.weight
        bias: Any = self.bias
        if features.shape[1] != self.in_channels:
            raise ValueError(f"{self.label} takes {self.in_channels} channels, but is given {features.shape[1]}")
        if torch.is_autocast_enabled("cpu"):
            features, weight, bias = autocast(torch.get_autocast_dtype("cpu"), features, weight, bias)
        elif features.is_floating_point() and features.itemsize == 2:  # as after a block that ran under autocast
            weight, bias = autocast(features.dtype, weight, bias)
        require_dtype("features", features, weight=weight, bias=bias)
        if self.conv1x1:  # spconv reads this one's memory as [in, out], and so its checkpoints hold that
            weight = weight.reshape(self.in_channels, self.out_channels).T.reshape(weight.shape)
        rules, sites = self._rules(input)
        features = ops.sparse_conv(features, weight, rules, bias, fma=True)
        return sites.replace_feature(features) if add_input is None else sites.replace_feature(features) + add_input

    def _rules(self, x: SparseConvTensor) -> tuple[Rulebook, SparseConvTensor]:
        if self.conv1x1 or self.subm:
            return self.rules_within(x, None if self.conv1x1 else self.indice_key)
        if self.inverse:
            return self.rules_back(x)
        if not self.transposed:
            return self.rules_onwards(x)
        # Unlike PyTorch's, spconv's grid does not grow with the dilation.
        axes = zip(x.spatial_shape, self.stride, self.padding, self.kernel_size, self.output_padding, strict=True)
        shape = [(extent - 1) * stride - 2 * padding + size + extra for extent, stride, padding, size, extra in axes]
        return self.rules_onwards(x, transposed=True, out_shape=shape)


class _Onwards(SparseConvolution):
    """The output has a site wherever the window covers one of the input's or, if transposed, spreads from one."""

    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        dense = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(
            *dense,
            transposed=self.transposed,
            indice_key=indice_key,
            algo=algo,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Within(SparseConvolution):
    """The output has the input's sites. The window is centred on each, so `stride` and `padding` change nothing."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        dense = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(*dense, subm=True, indice_key=indice_key, algo=algo, name=name)


class _Back(SparseConvolution):
    """The output has the sites from which the layer with the same `indice_key` started."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = self.ndim, in_channels, out_channels, kernel_size
        super().__init__(*sizes, bias=bias, inverse=True, indice_key=indice_key, algo=algo, name=name)


class SubMConv1d(_Within):
    ndim = 1


class SubMConv2d(_Within):
    ndim = 2


class SubMConv3d(_Within):
    ndim = 3


class SubMConv4d(_Within):
    ndim = 4


class SparseConv1d(_Onwards):
    ndim = 1


class SparseConv2d(_Onwards):
    ndim = 2


class SparseConv3d(_Onwards):
    ndim = 3


class SparseConv4d(_Onwards):
    ndim = 4


class SparseConvTranspose1d(_Onwards):
    ndim, transposed = 1, True


class SparseConvTranspose2d(_Onwards):
    ndim, transposed = 2, True


class SparseConvTranspose3d(_Onwards):
    ndim, transposed = 3, True


class SparseConvTranspose4d(_Onwards):
    ndim, transposed = 4, True


class SparseInverseConv1d(_Back):
    ndim = 1


class SparseInverseConv2d(_Back):
    ndim = 2


class SparseInverseConv3d(_Back):
    ndim = 3


class SparseInverseConv4d(_Back):
    ndim = 4
