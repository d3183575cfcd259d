"""The passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from hybrid.ir import nodes as n
from hybrid.ir.passes.expose_checks import expose_checks
from hybrid.ir.passes.inline import inline_calls, remove_continues
from hybrid.ir.passes.layouts import apply_layouts
from hybrid.ir.passes.simplify import simplify, tidy
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.passes.unshelve import unshelve
from hybrid.ir.passes.unswitch import unswitch_allocations
from hybrid.ir.passes.views import resolve_views
from hybrid.ir.passes.zero_fill import trim_zero_fills
from hybrid.ir.report import Report
from hybrid.ir.schedule.driver import schedule_nests
from hybrid.ir.target import Options, Step, Target
from hybrid.ir.traverse import find
from hybrid.ir.types import Layouts
from hybrid.ir.verify import Form, is_verifying, verify


class Stage(NamedTuple):
    """A pass, and the forms that `verify` is to require, or no longer require, from then on."""

    run: Callable[[n.Function], n.Function]
    gives: tuple[Form, ...] = ()
    ends: tuple[Form, ...] = ()


def stages(
    function: n.Function,
    options: Options,
    target: Target,
    steps: tuple[Step, ...] = (),
    report: Report | None = None,
    layouts: Layouts = (),
) -> Iterator[tuple[str, n.Function]]:
    """The function after each pass, with that pass's name. The emulator can run any of them."""
    report = report or Report()
    for stmt in find(inline_calls(function).body, n.Breakpoint):
        report.warn(
            "breakpoint() does nothing in compiled code; use kernel.emulate(...) or HYBRID_EMULATE=1", stmt.span
        )
    schedule = partial(schedule_nests, options=options, target=target, steps=steps, report=report)
    schedules = bool(steps) or not options.debug  # gdb would break in only one copy of a line
    passes = [
        Stage(expose_checks, gives=(Form.EXPOSED,)),
        Stage(inline_calls, gives=(Form.INLINED,)),
        Stage(remove_continues, gives=(Form.WITHOUT_CONTINUE,)),
        Stage(split_variables, gives=(Form.SPLIT,)),
        Stage(unshelve),
        Stage(resolve_views),
        *[Stage(partial(apply_layouts, layouts=layouts, report=report))] * bool(layouts),
        Stage(simplify),
        *[Stage(unswitch_allocations)] * (options.auto and not steps and not options.debug),
        Stage(split_variables),
        *[Stage(partial(trim_zero_fills, report=report))] * (options.auto and not steps),
        *[Stage(schedule, ends=(Form.UNSCHEDULED, Form.SPLIT))] * schedules,  # a nest's versions share variables
        Stage(split_variables, gives=(Form.SPLIT,)),
        Stage(tidy),
    ]
    forms = {Form.UNSCHEDULED}
    for run, gives, ends in passes:
        function, name = run(function), getattr(run, "func", run).__name__
        forms = forms.union(gives).difference(ends)
        if is_verifying():
            verify(function, name, forms)
        yield name, function


def optimize(
    function: n.Function, options: Options, target: Target, steps: tuple[Step, ...] = (), layouts: Layouts = ()
) -> tuple[n.Function, Report]:
    report = Report()
    *_, (_, optimized) = stages(function, options, target, steps, report, layouts)
    return optimized, report
