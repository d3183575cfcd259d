"""The sparse tensor."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from hybrid import ops
from hybrid.ops.adapters.arguments import Array, as_int
from hybrid.ops.adapters.indices import all_below
from hybrid.ops.adapters.tensors import require_tensors
from hybrid.ops.adapters.windows import as_shape
from hybrid.ops.grids.sites import as_sites

P = ParamSpec("P")
R = TypeVar("R")


class ConvAlgo(Enum):
    """spconv's ways to run a layer on a GPU. Here they are all the same."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


def between_graphs(function: Callable[P, R]) -> Callable[P, R]:
    """For work whose sizes depend on coordinates, which `torch.compile` cannot trace."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined,no-untyped-call]
            raise RuntimeError("a sparse layer cannot be traced or exported, since that would fix its sites for good")
        return function(*args, **kwargs)

    return torch.compiler.disable(call)  # type: ignore[no-any-return,no-untyped-call]


@contextmanager
def on_behalf_of(user: str) -> Iterator[None]:
    """Puts an operator's complaint in the terms of the model's source."""
    try:
        yield
    except (IndexError, ValueError) as error:
        raise type(error)(f"{user}: {str(error).replace('`coords', '`indices')}") from None


class SparseConvTensor:
    """`features` [n, C] at the sites `indices` [n, 1 + dims], each a sample's number and a place in `spatial_shape`."""

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[str, Any] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        self.indices, self.grid, self.voxel_num = indices, grid, voxel_num
        self.benchmark = benchmark
        self.benchmark_record: dict[str, Any] = {}  # layers of other projects copy these two
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.spatial_shape, self.batch_size = _checked_grid(indices, spatial_shape, batch_size)
        require_rows(features, indices)
        self._features = features

    @classmethod
    @between_graphs
    def from_dense(cls, x: Tensor) -> SparseConvTensor:
        """From [N, *spatial_shape, C], with a site wherever some channel is not zero."""
        require_tensors(x=x)
        if x.ndim < 3:
            raise ValueError(f"`x` has shape {tuple(x.shape)}, but must be [N, *spatial_shape, C]")
        occupied = x.ne(0).any(-1)
        return cls(x[occupied], occupied.nonzero().int().contiguous(), x.shape[1:-1], len(x))

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, value: Tensor) -> None:
        raise ValueError("`features` cannot be set, since other layers may hold this tensor: use `replace_feature`")

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def shadow_copy(self) -> SparseConvTensor:
        """Another tensor with the same parts."""
        return copy.copy(self)

    def replace_feature(self, feature: Tensor) -> SparseConvTensor:
        """These features on the same sites. They are checked when used, so `indices` may be replaced next."""
        other = self.shadow_copy()
        other._features = feature
        return other

    def select_by_index(self, valid_indices: Tensor) -> SparseConvTensor:
        """Only these sites. The rules that were kept for all of them are left behind."""
        other = self.replace_feature(self.features[valid_indices])
        other.indices, other.indice_dict = self.indices[valid_indices], {}
        return other

    def find_indice_pair(self, key: str | None) -> Any:
        """What a layer kept under this `indice_key`, or None."""
        return None if key is None else self.indice_dict.get(key)

    @between_graphs
    def dense(self, channels_first: bool = True) -> Tensor:
        """[N, C, *spatial_shape], or [N, *spatial_shape, C], with zeros where there is no site."""
        with on_behalf_of("`dense`"):
            dense: Any = ops.to_dense(self.features, self.indices, self.spatial_shape, batch_size=self.batch_size)
        return dense if channels_first else dense.movedim(1, -1).contiguous()  # type: ignore[no-any-return]

    def minus(self) -> SparseConvTensor:
        return self.replace_feature(-self.features)

    def __add__(self, other: SparseConvTensor | Tensor) -> SparseConvTensor:
        if isinstance(other, SparseConvTensor):
            require_same_sites([self, other], "`+`")
            other = other.features
        return self.replace_feature(self.features + other)

    __radd__ = __add__

    def __repr__(self) -> str:
        parts = f"features={tuple(self.features.shape)}, spatial_shape={self.spatial_shape}"
        return f"SparseConvTensor({parts}, batch_size={self.batch_size})"


@between_graphs
def _checked_grid(indices: Tensor, spatial_shape: Sequence[int], batch_size: int) -> tuple[list[int], int]:
    require_tensors(indices=indices)
    sizes = np.asarray(spatial_shape)
    is_whole = sizes.dtype.kind == "f" and (sizes == sizes.round()).all()  # as `np.round(extent / voxel)` gives
    shape = [*as_shape("spatial_shape", [*map(int, sizes.flat)] if is_whole else spatial_shape)]
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"`indices` has dtype {indices.dtype}, but must be int32 or int64")
    if indices.ndim != 2 or indices.shape[1] != 1 + len(shape):
        raise ValueError(
            f"`indices` has shape {tuple(indices.shape)}, but must be [n, {1 + len(shape)}]: the sample's number, "
            f"then a position in `spatial_shape` {shape}"
        )
    return shape, as_int("batch_size", batch_size, 0)


def require_rows(features: Tensor, indices: Tensor) -> None:
    require_tensors(features=features)
    if features.ndim != 2 or len(features) != len(indices):
        raise ValueError(
            f"`features` has shape {tuple(features.shape)}, but must be [n, C] for the {len(indices)} rows of `indices`"
        )


def require_sparse(x: object, user: str) -> None:
    if not isinstance(x, SparseConvTensor):
        raise TypeError(f"{user} takes hybrid's SparseConvTensor, not {type(x).__module__}.{type(x).__name__}")
    require_rows(x.features, x.indices)


def require_in_batch(x: SparseConvTensor) -> None:
    samples = x.indices.numpy()[:, 0]
    if not all_below(samples, x.batch_size):
        i = ((samples < 0) | (samples >= x.batch_size)).argmax()
        raise IndexError(f"`indices[{i}]` is {x.indices[i].tolist()}, but `batch_size` is {x.batch_size}")


def checked_sites(x: SparseConvTensor, user: str) -> Array:
    """Its `indices`, once they are known to be distinct and on the grid."""
    require_sparse(x, user)
    with on_behalf_of(user):
        require_in_batch(x)
        return as_sites(x.indices, (*x.spatial_shape,))[0]


def require_same_grid(tensors: Sequence[SparseConvTensor], user: str) -> None:
    if not tensors:
        raise ValueError(f"{user} needs at least one tensor")
    for x in tensors:
        require_sparse(x, user)
    if len(grids := {(x.batch_size, *x.spatial_shape) for x in tensors}) > 1:
        raise ValueError(f"{user} needs tensors of one `batch_size` and `spatial_shape`, but has {sorted(grids)}")


@between_graphs
def require_same_sites(tensors: Sequence[SparseConvTensor], user: str) -> None:
    require_same_grid(tensors, user)
    first = tensors[0].indices
    if not all(x.indices is first or torch.equal(x.indices, first) for x in tensors):
        raise ValueError(f"{user} needs the same `indices`, in the same order; `functional.sparse_add` takes any")
