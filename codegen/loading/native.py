"""From a typed function to loaded machine code, by way of the disk cache."""

from __future__ import annotations

import ctypes
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from hybrid.codegen import machine
from hybrid.codegen.image import ENTRY, Image, decode, encode
from hybrid.codegen.loading import jit, store
from hybrid.codegen.loading.keys import Key
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError
from hybrid.ir.target import Options, Step, Target
from hybrid.ir.types import Layouts

if TYPE_CHECKING:
    from hybrid.codegen.llvm.emit import Module
    from hybrid.ir.report import Report, Subject


class Lowered(NamedTuple):
    optimized: n.Function
    report: Report
    module: Module


def lower(
    function: n.Function, options: Options, target: Target, steps: tuple[Step, ...], layouts: Layouts = ()
) -> Lowered:
    # Late, since a process that finds all its kernels in the cache needs neither.
    from hybrid.codegen.llvm.emit import emit_module
    from hybrid.ir.pipeline import optimize

    try:
        optimized, report = optimize(function, options, target, steps, layouts)
        return Lowered(optimized, report, emit_module(optimized, options, target))
    except RecursionError:
        advice = "Flatten its branches and those of its helpers, or raise sys.setrecursionlimit()."
        raise CompileError(f"`{function.name}` is nested too deeply to compile", function.span, advice) from None


class Native:
    """Make one only while holding the compile lock."""

    def __init__(
        self, function: n.Function, options: Options, target: Target, steps: tuple[Step, ...], layouts: Layouts
    ) -> None:
        self.target, self.effort = replace(target, far=options.debug), machine.effort_for(options)
        self._recipe = function, options, self.target, steps, layouts
        self._lowered: Lowered | None = None
        jit.start_runtime(options.cache)
        inputs = function, options, steps, layouts
        self.image = self._cached(Key(self.target, *inputs)) if options.cache else self._compiled()
        self.library = jit.Library(self.image.code, ENTRY, self.target.far)
        self.counters = (ctypes.c_int64 * len(self.image.tallies))()

    @property
    def lowered(self) -> Lowered:
        """After a hit in the cache, worked out only if somebody looks."""
        self._lowered = self._lowered or lower(*self._recipe)
        return self._lowered

    @property
    def optimized(self) -> n.Function:
        return self.lowered.optimized

    def tallies(self) -> dict[str, int]:
        """How often each was reached, in all calls so far."""
        return dict(zip(self.image.tallies, self.counters, strict=True))

    def vectorised_by_llvm(self) -> list[tuple[Subject, bool]]:
        """For each loop that the scheduler left scalar. Only LLVM knows, so its passes are run again."""
        module = self.lowered.module
        tags = machine.vectorised_loops(module.text, self.target, self.effort) if module.scalar_loops else {}
        return [(module.scalar_loops[tag], tags[tag]) for tag in sorted(tags)]

    def _compiled(self) -> Image:
        _, report, module = self.lowered
        code = machine.object_code(module.text, self.target, self.effort)
        return Image(code, module.sites, module.tallies, tuple(report.warnings))

    def _cached(self, key: Key) -> Image:
        if entry := store.read(key.digest):
            return decode(entry, key.classes)
        image = self._compiled()
        store.write(key.digest, encode(image, key.classes))
        return image
