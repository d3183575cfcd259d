"""Keep an element in a variable while a loop updates it again and again.

Legal when the loop reaches the array only through that element, the element exists even if no iteration
touches it, and the loop ends only by running out, breaking or faulting.
"""

from __future__ import annotations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import (
    bound_in,
    contains,
    find,
    map_blocks,
    rewrite_statements,
    same_or_new,
    substitute,
    variables,
)


def promote_accumulators(nest: Nest) -> Nest:
    def visit(block: n.Block, taken: frozenset[n.Array]) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            chosen = _accumulators(nest, stmt, taken) if isinstance(stmt, n.For) else []
            inner = taken.union(element.array for element in chosen)
            new = map_blocks(stmt, lambda part: visit(part, inner))  # noqa: B023
            after: list[n.Stmt] = []
            for element in chosen:
                nest.report.did("promote", stmt, f"`{element.span.text or element.array.name}` stays in a register")
                held = b.temporary(element.array.name, element.type)
                last = result[-1] if result else None
                if isinstance(last, n.Store) and last.target == element:  # the first value need not go through memory
                    result[-1] = n.Assign(held, last.value, span=last.span)
                else:
                    result.append(n.Assign(held, element, span=stmt.span))
                after.append(n.Store(element, held, span=stmt.span))
                new = _through(new, element, held)
            result += [new, *after]
        return same_or_new(block, result)

    return nest.becomes(visit(nest.body, frozenset()))


def _accumulators(nest: Nest, loop: n.For, taken: frozenset[n.Array]) -> list[n.Load]:
    if contains(loop.body, n.Return, n.Print):
        return []
    inside, elements = bound_in((loop,)), find(loop.body, n.Load)
    return [
        element
        for element in dict.fromkeys(store.target for store in find(loop.body, n.Store))
        if element.array not in taken
        and not any(variable in inside for variable in variables(element))
        and not find(element.indices, n.Load)
        and all(other == element for other in elements if other.array is element.array)
        and nest.in_bounds(nest.facts(loop), element)
    ]


def _through(loop: n.Stmt, element: n.Load, held: n.Var) -> n.Stmt:
    def assign(stmt: n.Stmt) -> n.Stmt:
        if isinstance(stmt, n.Store) and stmt.target == element:
            return n.Assign(held, stmt.value, span=stmt.span)
        return stmt

    return map_blocks(loop, lambda body: substitute(rewrite_statements(body, assign), {element: held}))
