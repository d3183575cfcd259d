"""The rules of a sparse convolution or pool: its grids, its sites, and the pairs of them under each tap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from hybrid.ops.adapters.arguments import LARGEST, Array, Shape
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.adapters.windows import Geometry, Padding, PerAxis, as_shape, geometry, per_axis
from hybrid.ops.grids.pairs import pairs_onwards, submanifold_pairs
from hybrid.ops.grids.sites import as_sites


@dataclass(frozen=True, eq=False)
class Rulebook:
    """For `p` from `starts[t]` to `starts[t + 1]`, tap `t` takes input row `source[p]` to output row `target[p]`."""

    out_coords: Array = field(repr=False)
    out_shape: Shape
    window: Shape
    inputs: int
    outputs: int
    starts: Array = field(repr=False)
    source: Array = field(repr=False)
    target: Array = field(repr=False)
    in_coords: Array = field(repr=False)
    in_shape: Shape

    def inverse(self) -> Rulebook:
        """The same pairs the other way round, which lead from the output's sites back to the input's."""
        ends = self.outputs, self.inputs, self.starts, self.target, self.source
        return Rulebook(self.in_coords, self.in_shape, self.window, *ends, self.out_coords, self.out_shape)


@tensors_for_tensors
def rulebook(
    coords: ArrayLike,
    spatial_shape: Sequence[int],
    window: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    submanifold: bool = False,
    transposed: bool = False,
    out_shape: Sequence[int] | None = None,
) -> Rulebook:
    """The rules for `sparse_conv` and `sparse_pool` over the sites `coords` [n, 1 + dims], batch first.

    The output has a site wherever the window covers an input site. In a submanifold convolution, the window is centred
    and the output sites are the input sites. In a transposed one, each input site spreads over a window of outputs.
    `.out_coords` lists them, on a grid of `.out_shape`. For a transposed one, that may be given.
    """
    shape = as_shape("spatial_shape", spatial_shape)
    g = geometry(len(shape), window, stride, padding, dilation)
    if submanifold and transposed:
        raise ValueError("a convolution cannot be both `submanifold` and `transposed`")
    if out_shape is not None and not transposed:
        raise ValueError("`out_shape` is only for a transposed convolution; in any other the window decides it")
    if submanifold:
        g = _centred(g)
    grid = _spread_over(g, shape, out_shape) if transposed else g.blocks("spatial_shape", shape)
    sites, table = as_sites(coords, shape)
    offsets = np.ascontiguousarray(np.indices(g.window).reshape(len(shape), -1).T * g.dilation - g.before)
    if submanifold:
        out_coords, (starts, source, target) = sites, submanifold_pairs(table, sites, offsets)
    else:
        out_coords, (starts, source, target) = pairs_onwards(sites, offsets, g.stride, bool(transposed), grid)
    return Rulebook(out_coords, grid, g.window, len(sites), len(out_coords), starts, source, target, sites, shape)


def _spread_over(g: Geometry, shape: Shape, asked: Sequence[int] | None) -> Shape:
    """The grid of a transposed convolution's output."""
    whole = tuple(
        (extent - 1) * stride + (window - 1) * dilation + 1 - before - after if extent else 0
        for extent, window, stride, before, after, dilation in zip(shape, *g, strict=True)
    )
    if not all(0 <= extent <= LARGEST for extent in whole):
        raise ValueError(f"`spatial_shape` {shape} would spread to {whole}, with this stride and padding")
    return whole if asked is None else per_axis("out_shape", asked, len(shape), 0)


def _centred(g: Geometry) -> Geometry:
    if any(size % 2 == 0 for size in g.window):
        raise ValueError(f"`window` is {g.window}, but a submanifold convolution needs odd sizes, to have a centre")
    if any(step != 1 for step in g.stride):
        raise ValueError(f"`stride` is {g.stride}, but a submanifold convolution keeps its sites, so it must be 1")
    half = tuple(size // 2 * step for size, step in zip(g.window, g.dilation, strict=True))
    if any(g.before + g.after) and not g.before == g.after == half:
        raise ValueError(
            f"`padding` is {tuple(zip(g.before, g.after, strict=True))}, but a submanifold convolution centres "
            f"its window: leave it out, or give {half}"
        )
    return g._replace(before=half, after=half)


def require_features(shape: Shape, rules: Rulebook) -> None:
    if not isinstance(rules, Rulebook):
        raise TypeError(f"`rules` must come from `rulebook`, not be {type(rules).__name__}")
    if len(shape) != 2 or shape[0] != rules.inputs:
        raise ValueError(f"`features` has shape {shape}, but must be [n, C] for the {rules.inputs} sites of `rules`")
