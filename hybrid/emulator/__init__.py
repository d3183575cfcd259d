"""Runs typed IR in CPython.

The IR is turned back into a Python `ast` that carries the user's file, lines and names, so that pdb, tracebacks
and coverage work unaided.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hybrid.emulator.optimized import OptimizedProgram
from hybrid.emulator.statements import Program
from hybrid.ir import nodes as n
from hybrid.ir.passes.expose_checks import expose_checks


def emulator_for(
    function: n.Function, *, optimized: bool = False, least_at_once: int = 512
) -> Callable[..., tuple[Any, ...]]:
    """A callable from the values of `function.params` to those of its `Return`.

    `optimized` is for IR that passes have changed: it is run in the way most likely to expose their mistakes.
    Otherwise array expressions of `least_at_once` elements, which repay it, are run by NumPy.
    """
    function = expose_checks(function)
    return (OptimizedProgram(function) if optimized else Program(function, least_at_once)).run
