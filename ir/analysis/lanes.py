"""How values differ between the iterations of a loop that run in lockstep."""

from __future__ import annotations

from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import written_elements
from hybrid.ir.analysis.variables import influenced
from hybrid.ir.target import Target

MAX_INTERLEAVE = 4  # elements from one lane to the next, up to which one wide access serves


def varying(loop: n.For) -> set[n.Var]:
    return {variable for variable in influenced(loop.body, (loop.var,)) if isinstance(variable, n.Var)}


def register_lanes(loop: n.For, target: Target) -> int:
    """How many of the loop's widest stored or floating-point values a register holds."""
    stored = [element.type for element in written_elements(loop.body)]
    changing = varying(loop)
    computed = [var.type for var in changing if var.type.is_float]
    widest = max((type.working.size for type in stored + computed), default=8)
    return min(target.vector_bytes // widest, 32)
