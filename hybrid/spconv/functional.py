"""Sums of sparse tensors whose sites differ."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from hybrid import ops
from hybrid.ops.grids.sites import numbered
from hybrid.spconv.core import SparseConvTensor, between_graphs, checked_sites, require_same_grid


@between_graphs
def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum has the sites of the largest, and then any others. If there are none, it keeps that one's rules."""
    require_same_grid(tens, "`sparse_add`")
    if len(widths := {x.features.shape[1] for x in tens}) > 1:
        raise ValueError(f"`sparse_add` needs one number of channels, but has {sorted(widths)}")
    tensors = sorted(tens, key=lambda x: -len(x.indices))
    sites, rows, _ = numbered(np.concatenate([checked_sites(x, "`sparse_add`") for x in tensors]))
    terms: Any = torch.cat([x.features for x in tensors])
    total = tensors[0].replace_feature(ops.scatter(terms.new_zeros(len(sites), *widths), torch.from_numpy(rows), terms))
    if len(sites) > len(total.indices):
        dtype = max((x.indices.dtype for x in tensors), key=lambda dtype: dtype.itemsize)
        total.indices, total.indice_dict = torch.tensor(sites, dtype=dtype), {}
    return total


sparse_add_hash_based = sparse_add
