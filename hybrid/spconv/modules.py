"""The base of sparse layers, their sequence, and layers that look at no coordinates."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from hybrid.spconv.core import SparseConvTensor


class SparseModule(nn.Module):
    """`SparseSequential` gives such a module the whole sparse tensor, and any other only its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


def _on_features(function: Callable[[Any], Any], x: Any) -> Any:
    return x.replace_feature(function(x.features)) if isinstance(x, SparseConvTensor) else function(x)


class SparseSequential(SparseModule):
    """Takes modules in order, or one dict of them, and then more by name."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in (*(args[0].items() if is_named else enumerate(args)), *kwargs.items()):
            self.add(module, str(name))

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"there is already a module named {name!r}")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, idx: int | slice) -> Any:
        chosen = [*self._modules.items()][idx]
        return SparseSequential(OrderedDict(chosen)) if isinstance(chosen, list) else chosen[1]

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            if module is None:
                continue
            # Not by `_on_features`, which `torch.compile` would compile again for every layer.
            if isinstance(input, SparseConvTensor) and not is_spconv_module(module):
                input = input.replace_feature(module(input.features))
            else:
                input = module(input)
        return input


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x = x.shadow_copy()
        x.grid = None
        return x


class SparseBatchNorm(nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseReLU(nn.ReLU):
    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseIdentity(nn.Identity):
    """Passes on whatever it is given."""


class Identity(nn.Identity):
    """spconv has it under both names."""


def is_spconv_module(module: nn.Module) -> bool:
    """Whether it takes a sparse tensor, and not just the features."""
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Names each sparse layer that has no name by its path, so that its errors say which it is."""
    for path, layer in module.named_modules():
        if isinstance(layer, SparseModule):
            layer.name = layer.name or path
