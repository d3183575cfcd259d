"""What convolutions and pools share: a window, and the rules that it keeps under its `indice_key`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hybrid import ops
from hybrid.ops.adapters.windows import PerAxis, per_axis
from hybrid.ops.rulebooks import Rulebook
from hybrid.spconv.core import SparseConvTensor, on_behalf_of, require_in_batch, require_sparse
from hybrid.spconv.modules import SparseModule

_VOXEL_COUNT = "max_num_voxels_during_training"


@dataclass(frozen=True)
class Kept:
    """An entry of `indice_dict`. Its tensors are copies, since a program may change its own in place."""

    rules: Rulebook
    indices: Tensor
    out_indices: Tensor
    spatial_shape: list[int]
    dilation: list[int]
    is_subm: bool


class SparseWindow(SparseModule):
    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        subm: bool,
        indice_key: str | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim, self.subm, self.indice_key = ndim, subm, indice_key
        self.kernel_size = [*per_axis("kernel_size", kernel_size, ndim, 1)]
        self.stride = [*per_axis("stride", stride, ndim, 1)]
        self.padding = [*per_axis("padding", padding, ndim, 0)]
        self.dilation = [*per_axis("dilation", dilation, ndim, 1)]
        if subm and not all(size % 2 for size in self.kernel_size):
            raise ValueError(f"`kernel_size` is {self.kernel_size}, but a submanifold window needs odd sizes")
        self.record_voxel_count = record_voxel_count and not subm
        if self.record_voxel_count:
            self.register_buffer(_VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))
            self.register_load_state_dict_pre_hook(_with_voxel_count)  # type: ignore[no-untyped-call]

    def extra_repr(self) -> str:
        shown = ("kernel_size", "stride", "padding", "dilation", *["indice_key"] * (self.indice_key is not None))
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def get_max_num_voxels(self) -> Tensor | None:
        return getattr(self, _VOXEL_COUNT, None)

    @property
    def label(self) -> str:
        return f"{type(self).__name__} {self.name!r}" if self.name else type(self).__name__

    def require_input(self, x: SparseConvTensor) -> None:
        require_sparse(x, self.label)
        if len(x.spatial_shape) != self.ndim:
            raise ValueError(f"{self.label} needs {self.ndim} spatial axes, but `spatial_shape` is {x.spatial_shape}")

    def rules_within(self, x: SparseConvTensor, key: str | None) -> tuple[Rulebook, SparseConvTensor]:
        """For a window that stays on the input's sites, whatever its stride and padding. Also gives those sites."""
        if not (kept := x.find_indice_pair(key)):
            return self._new_rules(x, key, submanifold=True)
        if not kept.is_subm:
            raise self._misused("it belongs to a layer that is not a submanifold one")
        if kept.dilation != self.dilation:
            raise self._misused(f"it was made for the dilation {kept.dilation}, not {self.dilation}")
        self._require_fit(kept.rules, kept.indices, x)
        return kept.rules, x

    def rules_onwards(self, x: SparseConvTensor, **options: Any) -> tuple[Rulebook, SparseConvTensor]:
        """For a window that makes new sites. Also gives those."""
        if x.find_indice_pair(self.indice_key):
            raise self._misused("an earlier layer has it, and only submanifold layers may share one")
        rules, x = self._new_rules(x, self.indice_key, stride=self.stride, padding=self.padding, **options)
        if (most := self.get_max_num_voxels()) is not None:
            most.clamp_(min=rules.outputs)
        return rules, x

    def rules_back(self, x: SparseConvTensor) -> tuple[Rulebook, SparseConvTensor]:
        """For undoing the layer that has the same key. Also gives the sites that that layer started from."""
        if not (kept := x.find_indice_pair(self.indice_key)):
            raise self._misused(f"no earlier layer has it; the keys so far are {[*x.indice_dict]}")
        if kept.is_subm:
            raise self._misused("it belongs to a submanifold layer, which has nothing to undo")
        self._require_fit(rules := kept.rules.inverse(), kept.out_indices, x)
        x = x.shadow_copy()
        x.indices, x.spatial_shape = kept.indices.clone(), [*kept.spatial_shape]
        return rules, x

    def _new_rules(self, x: SparseConvTensor, key: str | None, **options: Any) -> tuple[Rulebook, SparseConvTensor]:
        with on_behalf_of(self.label):
            require_in_batch(x)
            rules = ops.rulebook(x.indices, x.spatial_shape, self.kernel_size, dilation=self.dilation, **options)
        out = x.shadow_copy()
        if not options.get("submanifold"):
            if max(rules.out_shape) - 1 > torch.iinfo(x.indices.dtype).max:
                raise OverflowError(f"{self.label} gives a grid of {rules.out_shape}, which needs int64 `indices`")
            out.indices, out.spatial_shape = torch.tensor(rules.out_coords, dtype=x.indices.dtype), [*rules.out_shape]
        if key is not None:  # in a new dict, since another branch of the network may start from the same tensor
            kept = Kept(rules, x.indices.clone(), out.indices.clone(), x.spatial_shape, self.dilation, self.subm)
            out.indice_dict = x.indice_dict | {key: kept}
        return rules, out

    def _require_fit(self, rules: Rulebook, sites: Tensor, x: SparseConvTensor) -> None:
        if [*rules.window] != self.kernel_size:
            raise self._misused(f"it was made for the window {[*rules.window]}, not {self.kernel_size}")
        if not torch.equal(sites, x.indices):
            raise self._misused(f"its rules start from {rules.inputs} other sites than this input's {len(x.indices)}")

    def _misused(self, reason: str) -> ValueError:
        return ValueError(f"{self.label} cannot use the indice_key {self.indice_key!r}: {reason}")


def _with_voxel_count(layer: SparseWindow, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """A checkpoint may come from a model that did not count."""
    state.setdefault(prefix + _VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))
