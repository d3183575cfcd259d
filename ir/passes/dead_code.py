"""Drop assignments and views that nothing reads, and the loops and branches that this leaves empty."""

from __future__ import annotations

from collections.abc import Iterable

from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.traverse import blocks, bound_by, rewrite_statements, statements, used_by

_BINDERS = n.Assign, n.View, n.Take


def live_part(block: n.Block, needed_after: Iterable[Variable] = ()) -> n.Block:
    needed_after = list(needed_after)
    while (smaller := _sweep(block, needed_after)) is not block:
        block = smaller
    return block


def _sweep(block: n.Block, needed_after: list[Variable]) -> n.Block:
    feeds: dict[Variable, list[Variable]] = {}
    pending = list(needed_after)
    for stmt in statements(block):
        readers = feeds.setdefault(bound_by(stmt)[0], []) if isinstance(stmt, _BINDERS) else pending
        readers += used_by(stmt)
    live: set[Variable] = set()
    while pending:
        if (variable := pending.pop()) not in live:
            live.add(variable)
            pending += feeds.get(variable, ())

    def keep(stmt: n.Stmt) -> n.Stmt | n.Block:
        if isinstance(stmt, _BINDERS):
            return stmt if bound_by(stmt)[0] in live else ()
        return () if isinstance(stmt, n.If | n.For) and not any(blocks(stmt)) else stmt

    return rewrite_statements(block, keep)
