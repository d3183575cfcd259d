"""Find occupied sites by their coordinates, through a hash table whose size follows their number.

A table has a power of two of slots. Each holds -1, or the number of a row in the array of sites.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hybrid import hybrid
from hybrid.ops.adapters.arguments import Array, Shape, values_of
from hybrid.ops.adapters.indices import all_below, as_indices

MOST = 2**31 - 1  # sites and pairs are numbered in int32, which halves the memory that a convolution walks


def row_at(rows: Array, i: int, width: int) -> tuple[Any, ...]:
    return tuple(rows[i, d] for d in range(width))


def slot_of(table: Array, sites: Array, site: tuple[Any, ...]) -> int:
    """The slot that holds this site, or else the empty one where it belongs."""
    scrambled = 0
    for coordinate in site:
        scrambled = ((scrambled ^ int(coordinate) ^ int(coordinate) >> 31) & 0x7FFFFFFF) * 0x9E3779B1  # fits in int64
        scrambled ^= scrambled >> 27
    slot = scrambled & (len(table) - 1)
    while table[slot] >= 0 and row_at(sites, table[slot], len(site)) != site:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@hybrid
def number_rows(rows: Array, width: int, table: Array) -> tuple[Array, Array]:
    """Fills an empty table. Gives the distinct rows in the order that they first appear, and each row's number."""
    sites = np.empty(rows.shape, np.int64)
    numbers = np.empty(len(rows), np.int32)
    count = 0
    for i in range(len(rows)):
        slot = slot_of(table, sites, row_at(rows, i, width))
        if table[slot] < 0:
            table[slot] = count
            for d in range(width):
                sites[count, d] = rows[i, d]
            count += 1
        numbers[i] = table[slot]
    return sites[:count], numbers


def numbered(rows: Array, slots_per_row: int = 2) -> tuple[Array, Array, Array]:
    """The distinct rows, each row's number among them, and their table."""
    if len(rows) > MOST:
        raise ValueError(f"{len(rows):,} sites are more than the limit of {MOST:,}")
    table = np.full(1 << (slots_per_row * len(rows)).bit_length(), -1, np.int32)
    sites, numbers = number_rows(rows, rows.shape[1], table)
    return sites if len(sites) == len(rows) else sites.copy(), numbers, table


def as_sites(coords: object, shape: Shape) -> tuple[Array, Array]:
    """A copy of the caller's coordinates once they are known to be distinct and on the grid, and its table."""
    rows = values_of("coords", as_indices("coords", coords))
    if rows.shape == (0,):
        rows = rows.reshape(0, 1 + len(shape))
    if rows.ndim != 2 or rows.shape[1] != 1 + len(shape):
        hint = "; np.pad(coords, ((0, 0), (1, 0))) puts all in batch 0" * (rows.shape[1:] == (len(shape),))
        raise ValueError(
            f"`coords` has shape {rows.shape}, but must be [n, {1 + len(shape)}]: the batch, "
            f"then a position in `spatial_shape` {shape}{hint}"
        )
    rows = np.ascontiguousarray(rows, np.int64)
    if not all(all_below(rows[:, column], size) for column, size in enumerate((1 << 63, *shape))):
        i = ((rows < 0).any(axis=1) | (rows[:, 1:] >= shape).any(axis=1)).argmax()
        raise IndexError(
            f"`coords[{i}]` is {rows[i].tolist()}, which is not a batch and a position in `spatial_shape` {shape}"
        )
    # Most searches of this table are for an absent neighbour, and end sooner where it is sparse.
    sites, numbers, table = numbered(rows, slots_per_row=4)
    if len(sites) < len(rows):
        i = (numbers != np.arange(len(rows))).argmax()
        raise ValueError(f"`coords[{i}]` is {rows[i].tolist()}, a duplicate of `coords[{numbers[i]}]`")
    return sites, table
