"""Find occupied sites by their coordinates, through a hash table whose size follows their number.

A table has a power of two of slots. Each holds -1, or the number of a row in the array of sites.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hybrid import const_range, hybrid
from hybrid.ops.adapters.arguments import Array, Shape, values_of
from hybrid.ops.adapters.indices import all_below, as_indices

MOST = 2**31 - 1  # sites and pairs are numbered in int32, which halves the memory that a convolution walks


def row_at(rows: Array, i: int, width: int) -> tuple[Any, ...]:
    return tuple(rows[i, d] for d in range(width))


def _folded(number: int) -> int:
    """Into 31 bits, so that a product fits in int64."""
    return (number ^ number >> 31) & 0x7FFFFFFF


def slot_of(table: Array, sites: Array, site: tuple[Any, ...]) -> int:
    """The slot that holds this site, or else the empty one where it belongs."""
    scrambled = 0
    for d, coordinate in enumerate(site):  # no product waits for another
        scrambled ^= _folded(int(coordinate)) * (0x9E3779B1 ** (d + 2) % 2**32)
    slot = _folded(scrambled) * 0x9E3779B1 >> 29 & (len(table) - 1)
    while table[slot] >= 0 and row_at(sites, table[slot], len(site)) != site:
        slot = (slot + 1) & (len(table) - 1)
    return slot


def number_of(table: Array, sites: Array, count: int, site: tuple[Any, ...]) -> int:
    """A site that is new gets the number `count`, and goes into the table and into that row of `sites`."""
    slot = slot_of(table, sites, site)
    if table[slot] < 0:
        table[slot] = count
        for d in const_range(len(site)):
            sites[count, d] = site[d]
    return int(table[slot])


@hybrid
def number_rows(rows: Array, width: int, table: Array) -> tuple[Array, Array]:
    """Fills an empty table. Gives the distinct rows in the order that they first appear, and each row's number."""
    sites, numbers, count = np.empty(rows.shape, np.int64), np.empty(len(rows), np.int32), 0
    for i in range(len(rows)):
        numbers[i] = number_of(table, sites, count, row_at(rows, i, width))
        count += int(numbers[i] == count)
    return sites[:count], numbers


def empty_table(rows: int) -> Array:
    if rows > MOST:
        raise ValueError(f"{rows:,} sites are more than the limit of {MOST:,}")
    return np.full(1 << (2 * rows).bit_length(), -1, np.int32)


def numbered(rows: Array) -> tuple[Array, Array, Array]:
    """The distinct rows, each row's number among them, and their table."""
    sites, numbers = number_rows(rows, rows.shape[1], table := empty_table(len(rows)))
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
    rows = np.ascontiguousarray(rows, np.int32 if rows.dtype == np.int32 else np.int64)
    if not all(all_below(rows[:, column], size) for column, size in enumerate((1 << 63, *shape))):
        i = ((rows < 0).any(axis=1) | (rows[:, 1:] >= shape).any(axis=1)).argmax()
        raise IndexError(
            f"`coords[{i}]` is {rows[i].tolist()}, which is not a batch and a position in `spatial_shape` {shape}"
        )
    sites, numbers, table = numbered(rows)
    if len(sites) < len(rows):
        i = (numbers != np.arange(len(rows))).argmax()
        raise ValueError(f"`coords[{i}]` is {rows[i].tolist()}, a duplicate of `coords[{numbers[i]}]`")
    return sites, table
