"""Which memory a piece of code may touch."""

from __future__ import annotations

from hybrid.ir import nodes as n
from hybrid.ir.traverse import statements


def sources(function: n.Function) -> dict[n.Array, set[n.Array]]:
    """For each array variable, the parameters and allocations whose memory it may refer to."""
    found = {param: {param} for param in function.params if isinstance(param, n.Array)}
    links: list[tuple[n.Array, n.Array]] = []
    for stmt in statements(function.body):
        if isinstance(stmt, n.Allocate):
            found.setdefault(stmt.array, set()).add(stmt.array)
        elif isinstance(stmt, n.View | n.Subscript):
            links.append((stmt.array, stmt.base))
        elif isinstance(stmt, n.Call):
            links += _returned_arguments(stmt)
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


def written_parameters(function: n.Function) -> list[int]:
    """The positions of the parameters that the function may store into."""
    origins = sources(function)
    written: set[n.Array] = set()
    for stmt in statements(function.body):
        if isinstance(stmt, n.Store):
            written |= origins.get(stmt.target.array, set())
        elif isinstance(stmt, n.Call):
            for position in written_parameters(stmt.function):
                if isinstance(arg := stmt.args[position], n.Array):
                    written |= origins.get(arg, set())
    return [position for position, param in enumerate(function.params) if param in written]
