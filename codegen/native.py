"""From a typed function to loaded machine code."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from hybrid.codegen import jit, machine
from hybrid.codegen.emit import ENTRY, Module, emit_module
from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.pipeline import optimize
from hybrid.ir.schedule.manual import Step
from hybrid.ir.schedule.report import Report
from hybrid.ir.target import Options, Target


@dataclass(frozen=True)
class Native:
    target: Target
    optimized: n.Function
    report: Report
    module: Module
    library: Any
    counters: ctypes.Array[ctypes.c_int64]  # one for each of the module's tallies

    @property
    def entry(self) -> int:
        return int(self.library[ENTRY])

    @property
    def warnings(self) -> list[tuple[str, Span]]:
        return self.report.warnings


def compile_native(function: n.Function, options: Options, target: Target | None, steps: tuple[Step, ...]) -> Native:
    target = target or machine.host()
    optimized, report = optimize(function, options, target, steps)
    module = emit_module(optimized, options, target)
    library = jit.load(machine.object_code(module.text, target), ENTRY)
    return Native(target, optimized, report, module, library, (ctypes.c_int64 * len(module.tallies))())
