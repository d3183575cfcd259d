"""Copies the state of one of NumPy's generators into the words that `engines` works on, and back."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from hybrid.base.lent import Lent
from hybrid.frontend.random import engines
from hybrid.frontend.random.engines import HAS_GAUSS, HAS_HALF, LAYOUTS, OWN, POSITION, SPARE_GAUSS, SPARE_HALF

_COUNTS = {"has_uint32": HAS_HALF, "uinteger": SPARE_HALF, "has_gauss": HAS_GAUSS}
_COUNTS |= {"pos": POSITION, "buffer_pos": POSITION}
_writing = threading.Lock()


class Loan(NamedTuple):
    owner: Any
    original: bytes


def engine_of(owner: Any) -> Any:
    return owner.bit_generator if isinstance(owner, np.random.Generator) else owner._bit_generator


def _state_of(owner: Any) -> Any:
    return owner.bit_generator.state if isinstance(owner, np.random.Generator) else owner.get_state(legacy=False)


def _words_in(state: Any) -> Any:
    entries, layout, start = state | state["state"], LAYOUTS[state["bit_generator"]], OWN
    words = np.zeros(OWN + sum(layout.values()), np.uint64)
    words[engines.FACTOR], words[engines.SECOND_FACTOR] = engines.FACTORS.get(state["bit_generator"], (0, 0))
    for name, place in _COUNTS.items():
        if name in entries:
            words[place] = entries[name]
    words.view(np.float64)[SPARE_GAUSS] = entries.get("gauss", 0.0)
    for name, count in layout.items():
        entry = entries[name]
        words[start : start + count] = divmod(entry, 2**64)[::-1] if isinstance(entry, int) else entry
        start += count
    return words


def _update(state: Any, words: Any) -> None:
    new: dict[str, Any] = {name: int(words[place]) for name, place in _COUNTS.items()}
    new["gauss"], start = float(words.view(np.float64)[SPARE_GAUSS]), OWN
    for name, count in LAYOUTS[state["bit_generator"]].items():
        own = words[start : start + count].tolist()
        new[name] = own[0] | own[1] << 64 if isinstance(state["state"].get(name), int) else own
        start += count
    inner = state["state"]
    state |= {name: new[name] for name in state if name in new and name != "state"}
    inner |= {name: new[name] for name in inner}


def borrowed(owner: Any) -> Lent:
    words = _words_in(_state_of(owner))
    return Lent.of(words, Loan(owner, words.tobytes()))


def given_back(words: Lent) -> Any:
    """Gives the generator, which is now in this state."""
    (owner, original), now = words.lender, words.tobytes()
    if now == original:
        return owner
    with _writing:
        state = _state_of(owner)
        if _words_in(state).tobytes() != original:
            raise RuntimeError(
                f"a {type(owner).__name__} was used elsewhere while a kernel drew from it, so both got the same "
                "numbers: give each thread a generator of its own"
            )
        _update(state, np.asarray(words))
        if isinstance(owner, np.random.Generator):
            owner.bit_generator.state = state
        else:
            owner.set_state(state)
    words.lender = Loan(owner, now)  # it may be among the results too
    return owner
