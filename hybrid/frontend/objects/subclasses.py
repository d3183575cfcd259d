"""Subclasses of ndarray, which serve as arrays if they have left alone the members that the kernel relies on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybrid.base import probes as p
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.inputs import ArgumentError
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import sources


def check_arrays(cx: Context, function: n.Function, positions: Sequence[int], written: Sequence[int]) -> None:
    """Adds the members that were relied on to each array's probe. `positions` are those of the parameters' probes."""
    inputs, memory = cx.inputs, sources(function)
    params = set(function.params)
    # What is asked of an array that is not plainly one parameter's memory may be asked of any parameter's class.
    needs: dict[n.Var | n.Array | None, set[str]] = {}
    for array, names in inputs.relied_on.items():
        origins = memory.get(array, set()) if array else set()
        for origin in origins if origins and origins <= params else [None]:
            needs.setdefault(origin, set()).update(names)
    for param, position in zip(function.params, positions, strict=True):
        probe = inputs.probes[position]
        if not isinstance(probe.expectation, p.IsArray):
            continue
        names = needs.get(param, set()) | needs.get(None, set())
        # NumPy makes new arrays in the class of its operands.
        if position in written or (cx.effects and "__array_wrap__" in names):
            names.add("__setitem__")
        if name := p.redefined(inputs.objects[position], names):
            kind = type(inputs.objects[position]).__name__
            problem = (
                "the kernel asks for its class" if name == "__class__" else f"a kernel cannot follow its own `{name}`"
            )
            raise ArgumentError(f"`{probe.name}` is a {kind}, and {problem}: convert it with np.asarray()", cx.span)
        inputs.probes[position] = replace(probe, expectation=replace(probe.expectation, relies_on=frozenset(names)))
