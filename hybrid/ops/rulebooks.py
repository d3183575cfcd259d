"""Work out which input site meets which output site under each tap of a sparse convolution's window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from hybrid import Const, const_range, hybrid
from hybrid.ops.adapters.arguments import Array, Shape
from hybrid.ops.adapters.tensors import tensors_for_tensors
from hybrid.ops.sites import MOST, as_sites, numbered, slot_of
from hybrid.ops.windows import Geometry, Padding, PerAxis, as_shape, geometry

Pairs = tuple[Array, Array, Array]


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


@hybrid
def find_neighbours(table: Array, sites: Array, offsets: Array, dims: int) -> Array:
    """The number of the site at each offset from each site, or -1."""
    neighbour = np.empty((len(offsets), len(sites)), np.int32)
    for i in range(len(sites)):
        for t in range(len(offsets)):
            wanted = (sites[i, 0], *(sites[i, 1 + d] + offsets[t, d] for d in range(dims)))
            neighbour[t, i] = table[slot_of(table, sites, wanted)]
    return neighbour


@hybrid
def find_reached(sites: Array, offsets: Array, stride: Const, out_shape: Shape) -> Array:
    """For each tap and site, 0 if the tap lies on the site in some block of the output, or else -1."""
    reached = np.empty((len(offsets), len(sites)), np.int32)
    for i in range(len(sites)):
        for t in range(len(offsets)):
            lands = True
            for d in const_range(len(stride)):
                corner = sites[i, 1 + d] - offsets[t, d]
                lands &= (corner % stride[d] == 0) & (corner >= 0) & (corner // stride[d] < out_shape[d])
            reached[t, i] = 0 if lands else -1
    return reached


@hybrid
def list_entries(matrix: Array) -> Pairs:
    """Where each row's entries start, and the column and value of each entry that is not -1."""
    count = np.count_nonzero(matrix >= 0)
    if count >= MOST:
        raise ValueError(f"the convolution has {count} pairs of sites, which is more than the limit of {MOST}")
    starts = np.zeros(len(matrix) + 1, np.int32)
    columns, values = np.empty(count + 1, np.int32), np.empty(count + 1, np.int32)
    p = 0
    for t in range(len(matrix)):
        for i in range(matrix.shape[1]):
            # Always writing, and keeping only some, spares a branch that cannot be predicted.
            columns[p], values[p] = i, matrix[t, i]
            p += int(matrix[t, i] >= 0)
        starts[t + 1] = p
    return starts, columns[:count], values[:count]


@hybrid
def blocks_reached(sites: Array, offsets: Array, stride: Const, starts: Array, source: Array) -> Array:
    """The coordinates of each pair's output site."""
    blocks = np.empty((len(source), 1 + len(stride)), np.int64)
    for t in range(len(offsets)):
        for p in range(starts[t], starts[t + 1]):
            blocks[p, 0] = sites[source[p], 0]
            for d in const_range(len(stride)):
                blocks[p, 1 + d] = (sites[source[p], 1 + d] - offsets[t, d]) // stride[d]
    return blocks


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
) -> Rulebook:
    """The rules for `sparse_conv` over the sites `coords` [n, 1 + dims], batch first. They serve any weights.

    The output has a site wherever the window covers an input site. In a submanifold convolution, the window is centred
    and the output sites are the input sites. `.out_coords` lists them, on a grid of `.out_shape`.
    """
    shape = as_shape("spatial_shape", spatial_shape)
    g = geometry(len(shape), window, stride, padding, dilation)
    if submanifold:
        g = _centred(g)
    out_shape = g.blocks("spatial_shape", shape)
    sites, table = as_sites(coords, shape)
    offsets = np.ascontiguousarray(np.indices(g.window).reshape(len(shape), -1).T * g.dilation - g.before)
    if submanifold:
        out_coords, (starts, source, target) = sites, _submanifold_pairs(table, sites, offsets)
    else:
        starts, source, _ = list_entries(find_reached(sites, offsets, g.stride, out_shape))
        out_coords, target, _ = numbered(blocks_reached(sites, offsets, g.stride, starts, source))
    return Rulebook(out_coords, out_shape, g.window, len(sites), len(out_coords), starts, source, target)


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


def _submanifold_pairs(table: Array, sites: Array, offsets: Array) -> Pairs:
    """Only the taps before the centre are searched: their mirror images have the same pairs the other way round."""
    starts, site, neighbour = list_entries(
        find_neighbours(table, sites, offsets[: len(offsets) // 2], offsets.shape[1])
    )
    total, itself = 2 * len(site) + len(sites), np.arange(len(sites), dtype=np.int32)
    if total > MOST:
        raise ValueError(f"the convolution has {total} pairs of sites, which is more than the limit of {MOST}")
    return (
        np.concatenate([starts, total - starts[::-1]]),
        np.concatenate([neighbour, itself, site[::-1]]),
        np.concatenate([site, itself, neighbour[::-1]]),
    )
