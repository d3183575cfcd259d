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


def emulator_for(function: n.Function, *, optimized: bool = False) -> Callable[..., tuple[Any, ...]]:
    """A callable from the values of `function.params` to those of its `Return`.

    `optimized` is for IR that passes have changed: it is run in the way most likely to expose their mistakes.
    """
    program = OptimizedProgram if optimized else Program
    return program(expose_checks(function)).run
