"""Integers within bounds, orders and samples, by NumPy's algorithms. A span is the greatest result, as a uint64."""

from typing import Any

import numpy as np

from hybrid.frontend.random.engines import next_double, next_half, next_word
from hybrid.frontend.random.words import HALF, covering_mask, high_product, word


def _kept(bits: Any, span: Any, width: int, is_masked: bool) -> tuple[Any, Any]:
    """What `width` random bits give, and whether it may be used without a bias."""
    if is_masked:
        result = bits & covering_mask(span)
        return result, result <= span
    full, count = np.uint64(2**width - 1), span + 1
    if span == full:
        return bits, np.True_
    result, rest = high_product(bits, count) if width == 64 else bits * count >> width, bits * count & full
    return result, rest >= count or rest >= (full - span) % count


def up_to(stream: Any, span: Any, is_masked: bool) -> Any:
    """By masking, or else by Lemire's product."""
    while span:
        if span <= HALF:
            result, is_fair = _kept(next_half(stream), span, 32, is_masked)
        else:
            result, is_fair = _kept(next_word(stream), span, 64, is_masked)
        if is_fair:
            return result
    return span


def narrow_up_to(stream: Any, span: Any, width: int, is_masked: bool, pool: Any) -> tuple[Any, Any]:
    """Several draws share 32 bits. The `pool` has those that are left, under a one. It is given back too."""
    while span:
        if pool == 1:
            pool = next_half(stream) | 2**32
        result, is_fair = _kept(pool & (2**width - 1), span, width, is_masked)
        pool >>= width
        if is_fair:
            return result, pool
    return span, pool


def below(stream: Any, count: int, is_masked: bool) -> int:
    return int(np.int64(up_to(stream, word(count - 1), is_masked)))


def below_by_upper_bits(stream: Any, count: int) -> int:
    """As Python's `random` draws."""
    width = np.uint64(np.bitwise_count(covering_mask(word(count))))
    while True:
        bits = next_half(stream)
        bits = bits >> (32 - width) if width <= 32 else bits | (next_half(stream) >> (64 - width) << 32)
        if bits < word(count):
            return int(np.int64(bits))


def shuffle(items: Any, pick: Any, first: int = 1) -> None:
    """From the last down to the `first`, each changes places with `pick(count)` of those up to itself."""
    for place in range(len(items) - 1, first - 1, -1):
        other = pick(place + 1)
        if isinstance(items, np.ndarray) and items.dtype.names:  # a record is a view
            items[place], items[other] = items[other].copy(), items[place].copy()
        elif isinstance(items, np.ndarray) and items.ndim > 1:
            for at in np.ndindex(items.shape[1:]):
                items[place][at], items[other][at] = items[other][at], items[place][at]
        else:
            items[place], items[other] = items[other], items[place]


def distinct(stream: Any, population: int, count: int) -> Any:
    """Floyd's sample, shuffled. If it is much of a large population, the end of a shuffle of that."""
    if population > 10_000 and count > population // 50:
        chosen, first = np.arange(population), max(population - count, 1)
    else:
        chosen, first, seen = np.empty(count, np.int64), 1, set()
        for place in range(count):
            last = population - count + place
            pick = below(stream, last + 1, False)
            pick = last if pick in seen else pick
            seen.add(pick)
            chosen[place] = pick
    shuffle(chosen, lambda among: below(stream, among, False), first)
    return chosen[len(chosen) - count :]


def cumulative_shares(weights: Any, population: int) -> Any:
    if weights.ndim != 1 or len(weights) != population:
        raise ValueError("`p` must have one dimension, and the size of `a`")
    if not np.all(weights >= 0):
        raise ValueError("`p` has a probability that is negative or NaN")
    exact = weights.astype(np.float64)
    precision = np.finfo(weights.dtype if weights.dtype.kind == "f" else np.float64).eps
    if not abs(exact.sum() - 1) <= np.sqrt(precision):
        raise ValueError("the probabilities in `p` do not add up to 1")
    sums = exact.cumsum()
    return sums / sums[-1]


def weighted(stream: Any, shares: Any) -> int:
    return int(np.searchsorted(shares, next_double(stream), side="right"))
