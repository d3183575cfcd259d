"""NumPy's bit generators. A stream has the name of its `engine`, and all its state in the uint64 array `words`."""

from typing import Any

import numpy as np

from hybrid.frontend.random.words import GOLDEN, HALF, high_product, rotated_right, unit_double, word

# Places in `words`. From OWN on they are the engine's, in the order of `LAYOUTS`.
HAS_HALF, SPARE_HALF, HAS_GAUSS, SPARE_GAUSS, POSITION, FACTOR, SECOND_FACTOR, OWN = range(8)
TWISTER_WORDS = 624
# The entries of NumPy's `state`, and the number of words in each. An int has its low word first.
LAYOUTS = {
    "PCG64": {"state": 2, "inc": 2},
    "PCG64DXSM": {"state": 2, "inc": 2},
    "SFC64": {"state": 4},
    "MT19937": {"key": TWISTER_WORDS},
    "Philox": {"counter": 4, "key": 2, "buffer": 4},
}
# These are among the words because LLVM does not recognise a `high_product` by a constant.
FACTORS = {
    "PCG64": (0x4385DF649FCCF645, 0),
    "PCG64DXSM": (0xDA942042E4DD58B5, 0),
    "Philox": (0xD2E7470EE14C6C93, 0xCA5A826395121157),
}


def _step_congruence(words: Any, factor_high: Any) -> None:
    low, high, addend, factor_low = words[OWN], words[OWN + 1], words[OWN + 2], words[FACTOR]
    new_low = low * factor_low + addend
    upper = high_product(low, factor_low) + low * factor_high + high * factor_low
    words[OWN], words[OWN + 1] = new_low, upper + words[OWN + 3] + (new_low < addend)


def _pcg(words: Any) -> Any:
    _step_congruence(words, np.uint64(0x2360ED051FC65DA4))
    return rotated_right(words[OWN] ^ words[OWN + 1], words[OWN + 1] >> 58)


def _pcg_dxsm(words: Any) -> Any:
    low, high, factor = words[OWN], words[OWN + 1], words[FACTOR]
    _step_congruence(words, np.uint64(0))
    high = (high ^ (high >> 32)) * factor
    return (high ^ (high >> 48)) * (low | 1)


def _sfc(words: Any) -> Any:
    a, b, c, count = words[OWN], words[OWN + 1], words[OWN + 2], words[OWN + 3]
    result = a + b + count
    words[OWN], words[OWN + 1] = b ^ (b >> 11), c * 9
    words[OWN + 2], words[OWN + 3] = rotated_right(c, 40) + result, count + 1
    return result


def _philox(words: Any) -> Any:
    key, buffer = OWN + 4, OWN + 6
    if words[POSITION] >= 4:
        for place in range(OWN, key):
            words[place] += 1
            if words[place]:
                break
        a, b, c, d = words[OWN], words[OWN + 1], words[OWN + 2], words[OWN + 3]
        left, right = words[FACTOR], words[SECOND_FACTOR]
        first, second = words[key], words[key + 1]
        for _ in range(10):
            a, b, c, d = high_product(c, right) ^ b ^ first, c * right, high_product(a, left) ^ d ^ second, a * left
            first, second = first + GOLDEN, second + 0xBB67AE8584CAA73B
        words[buffer], words[buffer + 1], words[buffer + 2], words[buffer + 3] = a, b, c, d
        words[POSITION] = 0
    words[POSITION] += 1
    return words[buffer - 1 + np.int64(words[POSITION])]


def _twister(words: Any) -> Any:
    if words[POSITION] >= TWISTER_WORDS:
        place = 0
        while place < TWISTER_WORDS:  # a `for` would be scheduled, and shown by `explain`, at each draw
            after = place + 1 - TWISTER_WORDS * (place == TWISTER_WORDS - 1)
            far = place + 397 - TWISTER_WORDS * (place >= TWISTER_WORDS - 397)
            both = (words[OWN + place] & 0x8000_0000) | (words[OWN + after] & 0x7FFF_FFFF)
            words[OWN + place] = words[OWN + far] ^ (both >> 1) ^ ((both & 1) * 0x9908B0DF)
            place += 1
        words[POSITION] = 0
    bits = words[OWN + np.int64(words[POSITION])]
    words[POSITION] += 1
    bits ^= bits >> 11
    bits ^= (bits << 7) & 0x9D2C5680
    bits ^= (bits << 15) & 0xEFC60000
    return bits ^ (bits >> 18)


def seed_twister(words: Any, seed: Any) -> None:
    bits = word(seed) & HALF
    for place in range(TWISTER_WORDS):
        words[OWN + place] = bits
        bits = ((bits ^ (bits >> 30)) * 1812433253 + word(place + 1)) & HALF
    words[POSITION], words[HAS_GAUSS], words[SPARE_GAUSS] = TWISTER_WORDS, 0, 0


def next_word(stream: Any) -> Any:
    words, engine = stream.words, stream.engine
    if engine == "MT19937":
        return (_twister(words) << 32) | _twister(words)
    if engine == "Philox":
        return _philox(words)
    if engine == "SFC64":
        return _sfc(words)
    return _pcg(words) if engine == "PCG64" else _pcg_dxsm(words)


def next_half(stream: Any) -> Any:
    """32 bits, in a uint64."""
    words = stream.words
    if stream.engine == "MT19937":
        return _twister(words)
    if words[HAS_HALF]:
        words[HAS_HALF] = 0
        return words[SPARE_HALF]
    bits = next_word(stream)
    words[HAS_HALF], words[SPARE_HALF] = 1, bits >> 32
    return bits & HALF


def next_double(stream: Any) -> Any:
    bits = next_word(stream)
    if stream.engine == "MT19937":  # the upper 27 bits of one half, and 26 of the other
        bits = (bits >> 37 << 37) | ((bits & HALF) << 5)
    return unit_double(bits)


def next_fraction(stream: Any, dtype: Any) -> Any:
    if dtype is np.float64:
        return next_double(stream)
    return np.float32(np.int32(next_half(stream) >> 8)) * 2.0**-24
