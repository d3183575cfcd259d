"""The passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from hybrid.ir import nodes as n
from hybrid.ir.passes.expose_checks import expose_checks
from hybrid.ir.passes.inline import inline_calls, remove_continues
from hybrid.ir.passes.simplify import simplify, tidy
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.passes.unswitch import unswitch_allocations
from hybrid.ir.passes.views import resolve_views
from hybrid.ir.passes.zero_fill import trim_zero_fills
from hybrid.ir.report import Report
from hybrid.ir.schedule.driver import schedule_nests
from hybrid.ir.target import Options, Step, Target
from hybrid.ir.traverse import find

Pass = Callable[[n.Function], n.Function]


def stages(
    function: n.Function, options: Options, target: Target, steps: tuple[Step, ...] = (), report: Report | None = None
) -> Iterator[tuple[str, n.Function]]:
    """The function after each pass, with that pass's name. The emulator can run any of them."""
    report = report or Report()
    for stmt in find(inline_calls(function).body, n.Breakpoint):
        report.warn(
            "breakpoint() does nothing in compiled code; use kernel.emulate(...) or HYBRID_EMULATE=1", stmt.span
        )
    schedule = partial(schedule_nests, options=options, target=target, steps=steps, report=report)
    passes: list[Pass] = [
        expose_checks,
        inline_calls,
        remove_continues,
        split_variables,
        resolve_views,
        simplify,
        *([unswitch_allocations] if options.auto and not steps and not options.debug else []),
        split_variables,
        *([partial(trim_zero_fills, report=report)] if options.auto and not steps else []),
        *([schedule] if steps or not options.debug else []),  # gdb would break in only one copy of a line
        split_variables,
        tidy,
    ]
    for run in passes:
        function = run(function)
        yield getattr(run, "func", run).__name__, function


def optimize(
    function: n.Function, options: Options, target: Target, steps: tuple[Step, ...] = ()
) -> tuple[n.Function, Report]:
    report = Report()
    *_, (_, optimized) = stages(function, options, target, steps, report)
    return optimized, report
