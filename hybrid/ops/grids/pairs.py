"""Work out which input site meets which output site under each tap of a window.

`offsets` has a row for each tap. The order of a tap's pairs is that of a weight gradient's sum, so it must not change.
"""

from __future__ import annotations

import numpy as np

from hybrid import Const, const_range, hybrid
from hybrid.ops.adapters.arguments import Array, Shape
from hybrid.ops.grids.sites import MOST, empty_table, number_of, slot_of

Pairs = tuple[Array, Array, Array]  # where each tap's pairs start, their sources, and their targets

_BITS_PER_SITE = 16
_MOST_BITS = 1 << 30


@hybrid
def list_marks(marks: Array) -> tuple[Array, Array]:
    """Where each row's marks start, and the column of each."""
    count = np.count_nonzero(marks)
    if count >= MOST:
        raise ValueError(f"the convolution has {count} pairs of sites, which is more than the limit of {MOST}")
    starts, columns = np.zeros(len(marks) + 1, np.int32), np.empty(count + 1, np.int32)
    p = 0
    for t in range(len(marks)):
        for i in range(marks.shape[1]):
            columns[p] = i  # always writing, and keeping only some, spares a branch that cannot be predicted
            p += int(marks[t, i])
        starts[t + 1] = p
    return starts, columns[:count]


def _wound(places: Array, i: int, bits: int) -> int:
    """A place's bit when the grid is wound round so many. It is linear, so the same offset is always the same step."""
    bit = 0
    for d in range(places.shape[1]):
        bit = (bit * 0x9E3779B1 + places[i, d]) & (bits - 1)
    return bit


@hybrid
def mark_candidates(sites: Array, offsets: Array, bits: int) -> Array:
    """For each tap and site, whether there may be a site at that offset. It is far cheaper than a search."""
    own, taken = np.empty(len(sites), np.int32), np.zeros(bits // 8, np.uint8)
    for i in range(len(sites)):
        own[i] = bit = _wound(sites, i, bits)
        taken[bit >> 3] |= 1 << (bit & 7)
    marks = np.empty((len(offsets), len(sites)), np.bool_)
    for t in range(len(offsets)):
        step = _wound(offsets, t, bits)
        for i in range(len(sites)):
            bit = (int(own[i]) + step) & (bits - 1)
            marks[t, i] = int(taken[bit >> 3]) >> (bit & 7) & 1
    return marks


@hybrid
def find_neighbours(table: Array, sites: Array, offsets: Array, dims: int, starts: Array, site: Array) -> Array:
    """A row for each tap: for each of its candidates, the number of the site at the offset; -1 for none."""
    neighbour = np.full((len(offsets), np.max(np.diff(starts), initial=0)), -1, np.int32)
    for t in range(len(offsets)):
        for p in range(starts[t], starts[t + 1]):
            wanted = (sites[site[p], 0], *(sites[site[p], 1 + d] + offsets[t, d] for d in range(dims)))
            neighbour[t, p - starts[t]] = table[slot_of(table, sites, wanted)]
    return neighbour


@hybrid
def with_mirror_images(candidates: Array, site: Array, neighbour: Array, sites: int) -> Pairs:
    """From the taps before the centre. Those after it have the same pairs, the other way round and backwards."""
    half = np.count_nonzero(neighbour >= 0)
    total, taps = 2 * half + sites, 2 * len(candidates) - 1
    if total > MOST:
        raise ValueError(f"the convolution has {total} pairs of sites, which is more than the limit of {MOST}")
    starts, source, target = np.zeros(taps + 1, np.int32), np.empty(total, np.int32), np.empty(total, np.int32)
    p = 0
    for t in range(len(candidates) - 1):
        for q in range(candidates[t + 1] - candidates[t]):
            source[p], target[p] = neighbour[t, q], site[candidates[t] + q]
            p += int(neighbour[t, q] >= 0)
        starts[t + 1] = p
    for t in range(len(candidates)):
        starts[taps - t] = total - starts[t]
    for i in range(sites):
        source[half + i] = target[half + i] = i
    for p in range(half):
        source[total - 1 - p], target[total - 1 - p] = target[p], source[p]
    return starts, source, target


def submanifold_pairs(table: Array, sites: Array, offsets: Array) -> Pairs:
    before, bits = offsets[: len(offsets) // 2], min(8 << (_BITS_PER_SITE // 8 * len(sites)).bit_length(), _MOST_BITS)
    starts, site = list_marks(mark_candidates(sites, before, bits))
    neighbour = find_neighbours(table, sites, before, offsets.shape[1], starts, site)
    return with_mirror_images(starts, site, neighbour, len(sites))


def _led_to(position: int, offset: int, stride: int, transposed: bool) -> tuple[int, bool]:
    """On one axis: where in the output a tap takes an input, and whether it meets that input at all."""
    if transposed:
        return position * stride + offset, True
    return (position - offset) // stride, (position - offset) % stride == 0


@hybrid
def mark_reached(sites: Array, offsets: Array, stride: Const, transposed: Const, out_shape: Shape) -> Array:
    """For each tap and site, whether the tap takes the site into the output."""
    marks = np.empty((len(offsets), len(sites)), np.bool_)
    for i in range(len(sites)):
        for t in range(len(offsets)):
            lands = True
            for d in const_range(len(stride)):
                position, meets = _led_to(sites[i, 1 + d], offsets[t, d], stride[d], transposed)
                lands &= meets & (position >= 0) & (position < out_shape[d])
            marks[t, i] = lands
    return marks


@hybrid
def number_reached(
    table: Array, sites: Array, offsets: Array, stride: Const, transposed: Const, starts: Array, source: Array
) -> tuple[Array, Array]:
    """The output's sites, in the order that pairs first reach them, and each pair's number among them."""
    reached, target, count = np.empty((len(source), 1 + len(stride)), np.int64), np.empty(len(source), np.int32), 0
    for t in range(len(offsets)):
        for p in range(starts[t], starts[t + 1]):
            i = source[p]
            place = [_led_to(sites[i, 1 + d], offsets[t, d], stride[d], transposed)[0] for d in range(len(stride))]
            target[p] = number_of(table, reached, count, (sites[i, 0], *place))
            count += int(target[p] == count)
    return reached[:count].copy(), target


def pairs_onwards(sites: Array, offsets: Array, stride: Shape, transposed: bool, grid: Shape) -> tuple[Array, Pairs]:
    """Also gives the output's sites."""
    starts, source = list_marks(mark_reached(sites, offsets, stride, transposed, grid))
    reached, target = number_reached(empty_table(len(source)), sites, offsets, stride, transposed, starts, source)
    return reached, (starts, source, target)
