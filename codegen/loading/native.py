"""From a typed function to loaded machine code, by way of the disk cache."""

from __future__ import annotations

import ctypes
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hybrid.codegen import machine
from hybrid.codegen.helpers import Batch
from hybrid.codegen.image import LOOP_TAG, Image, decode, encode, symbol_of
from hybrid.codegen.loading import jit, store
from hybrid.codegen.loading.batches import batch_for
from hybrid.codegen.loading.keys import Key
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError, Span
from hybrid.ir.target import Options, Step, Target
from hybrid.ir.types import Layouts

if TYPE_CHECKING:
    from hybrid.codegen.llvm.emit import Module
    from hybrid.ir.report import Report, Subject

_MOST_THREADS = 8  # each keeps a machine of its own


class Lowered(NamedTuple):
    optimized: n.Function
    report: Report
    module: Module


def lower(
    function: n.Function,
    options: Options,
    target: Target,
    steps: tuple[Step, ...],
    layouts: Layouts = (),
    in_pieces: bool = False,
) -> Lowered:
    # Late, since a process that finds all its kernels in the cache needs neither.
    from hybrid.codegen.llvm.emit import emit_module
    from hybrid.ir.pipeline import optimize

    try:
        optimized, report = optimize(function, options, target, steps, layouts)
        return Lowered(optimized, report, emit_module(optimized, options, target, in_pieces))
    except RecursionError:
        advice = "Flatten its branches and those of its helpers, or raise sys.setrecursionlimit()."
        raise CompileError(f"`{function.name}` is nested too deeply to compile", function.span, advice) from None


class Native:
    """Making one, and loading, need the compile lock. `threads` is how many LLVM may use."""

    def __init__(
        self, function: n.Function, options: Options, target: Target, steps: tuple[Step, ...], layouts: Layouts
    ) -> None:
        self.target, self.effort = replace(target, far=target.far or options.debug), machine.effort_for(options)
        self._recipe = function, options, self.target, steps, layouts, not options.debug
        self._lowered: Lowered | None = None
        jit.start_runtime(options.cache)
        self._key = (
            Key(self.target, function, options, steps, layouts, is_placed=options.debug) if options.cache else None
        )
        self._lines = tuple(span.line for span in self._key.spans) if self._key else ()
        self.image = self._cached() or self._fresh()
        self._libraries: list[jit.Library] = []
        # As runtime/core.ll has it: the code of each piece, last first, and then the tallies.
        self._pieces = len(self.image.needs)
        self._words = (ctypes.c_uint64 * (self._pieces + len(self.image.tallies)))()
        self.table = ctypes.addressof(self._words) + 8 * self._pieces

    def start(self, threads: int, is_long: bool) -> Native:
        """Loads all that has code, and what the first call is sure or likely to need."""
        self.load([0, *self.image.codes], threads, is_long)
        return self

    @property
    def entry(self) -> int:
        return self._address(0)

    @property
    def lowered(self) -> Lowered:
        """Worked out again if somebody looks, since it is many times as large as the code."""
        self._lowered = self._lowered or lower(*self._recipe)
        return self._lowered

    @property
    def optimized(self) -> n.Function:
        return self.lowered.optimized

    @property
    def warnings(self) -> Iterable[tuple[str, Span]]:
        has_moved = self.image.lines != self._lines
        return self.lowered.report.warnings if has_moved and self.image.warnings else self.image.warnings

    def tallies(self) -> dict[str, int]:
        """How often each was reached, in all calls so far."""
        labels = self.image.tallies if self.image.lines == self._lines else self.lowered.module.tallies
        return dict(zip(labels, self._words[self._pieces :], strict=True))

    def vectorised_by_llvm(self) -> list[tuple[Subject, bool]]:
        """For each loop that the scheduler left scalar. Only LLVM knows, so its passes are run again."""
        module, tags = self.lowered.module, dict[int, bool]()
        for piece in module.pieces:
            tags |= machine.vectorised_loops(piece.text, self.target, self.effort) if LOOP_TAG in piece.text else {}
        return [(module.scalar_loops[tag], tags[tag]) for tag in sorted(tags)]

    def load_all(self, threads: int) -> None:
        self.load(range(self._pieces), threads)

    def load(self, pieces: Iterable[int], threads: int, is_long: bool = False) -> None:
        """Makes these pieces ready to run. `is_long` says that the call probably has long loops."""
        loaded = {piece: address for piece in range(self._pieces) if (address := self._address(piece))}
        threads = min(threads, _MOST_THREADS)
        if not (batch := batch_for(self.image, pieces, loaded, threads, is_long)):
            return
        image = self._with_code([piece for piece in batch if piece not in self.image.codes], threads)
        imports = {symbol_of(used): loaded[used] for piece in batch for used in image.uses[piece] if used in loaded}
        library = jit.Library({symbol_of(piece): image.codes[piece] for piece in batch}, imports, self.target.far)
        self._libraries.append(library)
        for piece, address in zip(batch, library.addresses, strict=True):
            self._words[self._pieces - 1 - piece] = address

    def _with_code(self, pieces: list[int], threads: int) -> Image:
        image = self.image
        if not pieces:
            return image
        pieces.sort(key=lambda piece: -len(image.sources[piece]))
        texts = [zlib.decompress(image.sources[piece]).decode() for piece in pieces]
        jobs = [partial(machine.object_code, text, self.target, self.effort) for text in texts]
        codes = image.codes | dict(zip(pieces, Batch(jobs, min(threads, len(jobs)) - 1).results(), strict=True))
        sources = {piece: source for piece, source in image.sources.items() if piece not in codes}
        image = self.image = replace(image, sources=sources, codes=codes)
        if key := self._key:
            store.write(key.digest, encode(image, key.classes, key.spans))
        return image

    def _address(self, piece: int) -> int:
        return int(self._words[self._pieces - 1 - piece])

    def _fresh(self) -> Image:
        _, report, module = self.lowered if self.target.eager else lower(*self._recipe)  # most are never looked at
        sources = {number: zlib.compress(piece.text.encode(), 1) for number, piece in enumerate(module.pieces)}
        needs, uses = zip(*((piece.need, piece.uses) for piece in module.pieces), strict=True)
        return Image(sources, {}, needs, uses, module.sites, module.tallies, tuple(report.warnings), self._lines)

    def _cached(self) -> Image | None:
        if (key := self._key) and (entry := store.read(key.digest)):
            return decode(entry, key.classes, key.spans)
        return None
