"""What the optimiser may know about the machine, and what the user asked of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

LINE_BYTES = 64  # of the cache


@dataclass(frozen=True)
class Target:
    """The defaults describe a modest machine. `codegen.machine` describes real ones."""

    triple: str = ""
    cpu: str = ""
    features: str = ""
    vector_bytes: int = 16
    vector_registers: int = 16
    masked_memory: bool = False  # loads and stores can leave out lanes
    cheap_masks: bool = False  # and doing so costs nothing
    converts_words: bool = False  # vectors of int64 to and from floats
    fma: bool = False
    cores: int = 2
    cache_bytes: int = 1 << 19  # what one core keeps to itself
    scratch_bytes: int = 1 << 25  # the most that one transformation of a nest may allocate
    fuel: int = 1 << 20  # cycles between polls, a power of two. It leaves room for a cache miss in each
    max_layouts: int = 8  # for which one version of a kernel gets code of their own
    least_piece: int = 64  # lines of LLVM that are worth leaving until they first run
    far: bool = False  # code and its constants may be loaded any distance apart
    handover: float = 1.0  # what it costs to pass values to another core, against the usual
    races: bool = True  # the clock chooses where the model cannot
    eager: bool = False  # for tests: thread, vectorise and specialise whatever is legal, and tally what runs


@dataclass(frozen=True)
class Options:
    """The decorator's options."""

    fastmath: bool = False
    fma: bool = False
    wraparound: bool = False
    auto: bool = True
    cache: bool = True
    debug: bool = False

    @property
    def fuses(self) -> bool:
        """At places that the source fixes. `fastmath` leaves the places to LLVM, so that sums stay free to move."""
        return self.fma and not self.fastmath


Kind = Literal["split", "fuse", "reorder", "vectorize", "parallel", "unroll"]


@dataclass(frozen=True)
class Step:
    """Of a manual schedule."""

    kind: Kind
    loops: tuple[str, ...]
    names: tuple[str, ...] = ()  # of the loops that it makes
    factor: int = 0
