"""Which memory each array variable may stand for, also through helpers."""

from __future__ import annotations

from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, effects, having
from hybrid.ir.traverse import bound_by, bound_in, find, statements


def sources(function: n.Function) -> dict[n.Array, set[n.Array]]:
    """For each array variable, the parameters and allocations whose memory it may refer to."""
    found = {param: {param} for param in function.params if isinstance(param, n.Array)}
    links: list[tuple[n.Array, n.Array]] = []
    for stmt in having(function.body, Effect.ALLOCATE | Effect.REBIND):
        if isinstance(stmt, n.Call):
            links += _returned_arguments(stmt)
            continue
        own = effects(stmt)
        for array in (variable for variable in bound_by(stmt) if isinstance(variable, n.Array)):
            links += [(array, base) for base in own.shares]
            if own.does & Effect.ALLOCATE:
                found.setdefault(array, set()).add(array)
    changed = True
    while changed:
        changed = False
        for view, base in links:
            if not found.setdefault(base, set()) <= found.setdefault(view, set()):
                found[view] |= found[base]
                changed = True
    return found


def _returned_arguments(call: n.Call) -> list[tuple[n.Array, n.Array]]:
    if not any(isinstance(result, n.Array) for result in call.results):
        return []
    inner = sources(call.function)
    passed = dict(zip(call.function.params, call.args, strict=True))
    return [
        (result, arg)
        for stmt in statements(call.function.body)
        if isinstance(stmt, n.Return)
        for result, value in zip(call.results, stmt.values, strict=True)
        if isinstance(result, n.Array) and isinstance(value, n.Array)
        for source in inner.get(value, ())
        if isinstance(arg := passed.get(source), n.Array)
    ]


def borrowed(block: n.Block) -> set[n.Array]:
    """The arrays from outside `block` of which it takes views, and its variables that may stand for those."""
    views = find(block, n.View)
    found = {view.base for view in views}.difference(bound_in(block))
    while more := {view.array for view in views if view.base in found} - found:
        found |= more
    return found


def written_parameters(function: n.Function) -> list[int]:
    """The positions of the parameters that the function may store into."""
    origins = sources(function)
    written: set[n.Array] = set()
    for stmt in having(function.body, Effect.WRITE):
        places = effects(stmt).writes
        if isinstance(stmt, n.Call):
            passed = [stmt.args[position] for position in written_parameters(stmt.function)]
            places = tuple(place for place in places if place in passed)
        for place in places:
            written |= origins.get(place.array if isinstance(place, n.Load) else place, set())
    return [position for position, param in enumerate(function.params) if param in written]
