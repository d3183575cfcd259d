"""Branches of a network: one layer makes a list of tensors, and the others join one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from hybrid.spconv.core import SparseConvTensor, require_same_sites
from hybrid.spconv.functional import sparse_add
from hybrid.spconv.modules import SparseModule


class ConcatTable(SparseModule):
    """Gives its input to each of its modules, and lists their results."""

    def add(self, module: nn.Module) -> ConcatTable:
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]


class JoinTable(SparseModule):
    """Puts side by side the features of tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        require_same_sites(input, "JoinTable")
        return input[0].replace_feature(torch.cat([x.features for x in input], 1))


class AddTable(SparseModule):
    """Adds tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        require_same_sites(input, "AddTable")
        return input[0].replace_feature(sum((x.features for x in input[1:]), input[0].features))


class AddTableMisaligned(SparseModule):
    """Adds tensors that have any sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)
