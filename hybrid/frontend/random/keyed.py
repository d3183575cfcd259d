"""The keyword `random_at`. Its bits are those of the plain function, and must never change."""

from typing import Any

import numpy as np

from hybrid import keywords
from hybrid.frontend.random.words import GOLDEN, unit_double, word
from hybrid.frontend.recipes.primitives import refuse
from hybrid.frontend.state.registry import stands_for


def _mixed(bits: Any) -> Any:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _as_words(number: Any) -> Any:
    if isinstance(number, (int, np.integer, np.bool_)):
        return word(number)
    if not isinstance(number, np.ndarray) or number.dtype.kind not in "biu":
        refuse("`random_at` takes only integers and arrays of them", "Use int(), or `*` before a tuple.")
    return number.astype(np.uint64)


def _absorbed(bits: Any, number: Any) -> Any:
    return _mixed(_mixed(bits + _as_words(number) * GOLDEN) ^ bits)


@stands_for(keywords.random_at)
def random_at(key: Any, /, *counters: Any) -> Any:
    bits = _absorbed(np.uint64(0x243F6A8885A308D3), key)
    for place in keywords.const_range(len(counters)):
        bits = _absorbed(bits, counters[place])
    return unit_double(bits)
