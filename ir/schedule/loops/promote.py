"""Keep an element in a variable while a loop updates it again and again.

Legal when the loop reaches the array only through that element, the element exists even if no iteration
touches it, and the loop ends only by running out, breaking or faulting. An argument's element is
written back only if the loop stored to it, since it may otherwise belong to another thread.
"""

from __future__ import annotations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, may, written_elements
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.schedule.legality import in_bounds
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, find, map_blocks, rewrite_statements, same_or_new, substitute, variables
from hybrid.ir.types import BOOL


def promote_accumulators(nest: Nest) -> Nest:
    def visit(block: n.Block, taken: frozenset[n.Array]) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            chosen = _accumulators(nest, stmt, taken) if isinstance(stmt, n.For) else {}
            inner = taken.union(element.array for element in chosen)
            new = map_blocks(stmt, lambda part: visit(part, inner))  # noqa: B023
            after: list[n.Stmt] = []
            for element, needs in chosen.items():
                nest.did("promote", stmt, f"`{element.span.text or element.array.name}` stays in a register", needs)
                held = b.temporary(element.array.name, element.type)
                last = result[-1] if result else None
                write_back: n.Stmt = n.Store(element, held, span=stmt.span)
                note: n.Block = ()
                if isinstance(last, n.Store) and last.target == element:  # the first value need not go through memory
                    result[-1] = n.Assign(held, last.value, span=last.span)
                else:
                    result.append(n.Assign(held, element, span=stmt.span))
                    if element.array in nest.given:
                        stored = b.temporary("stored", BOOL)
                        result.append(n.Assign(stored, b.FALSE, span=stmt.span))
                        note, write_back = (_raised(stored),), n.If(stored, (write_back,), span=stmt.span)
                after.append(write_back)
                new = _through(new, element, held, note)
            result += [new, *after]
        return same_or_new(block, result)

    return nest.becomes(visit(nest.body, frozenset()))


def _accumulators(nest: Nest, loop: n.For, taken: frozenset[n.Array]) -> dict[n.Load, Guard]:
    if may(loop.body, Effect.RETURN | Effect.PRINT):
        return {}
    inside, elements = bound_in((loop,)), find(loop.body, n.Load)
    return {
        element: needs
        for element in dict.fromkeys(written_elements(loop.body))
        if element.array not in taken
        and not any(variable in inside for variable in variables(element))
        and not find(element.indices, n.Load)
        and all(other == element for other in elements if other.array is element.array)
        and (needs := in_bounds(nest, nest.facts(loop), element))
    }


def _raised(flag: n.Var) -> n.Assign:
    """As an update, which threads can merge."""
    return n.Assign(flag, b.op("or", flag, b.TRUE))


def _through(loop: n.Stmt, element: n.Load, held: n.Var, note: n.Block) -> n.Stmt:
    def assign(stmt: n.Stmt) -> n.Stmt | n.Block:
        if isinstance(stmt, n.Store) and stmt.target == element:
            return n.Assign(held, stmt.value, span=stmt.span), *note
        return stmt

    return map_blocks(loop, lambda body: substitute(rewrite_statements(body, assign), {element: held}))
