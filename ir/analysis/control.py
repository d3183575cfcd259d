"""The ways in which control can leave a block."""

from __future__ import annotations

from hybrid.ir import nodes as n
from hybrid.ir.traverse import blocks, contains


def jumps(block: n.Block, kind: type[n.Stmt]) -> bool:
    """Whether a statement of this kind leaves `block`."""
    if kind is n.Return:
        return contains(block, n.Return)
    return any(
        isinstance(stmt, kind) or (isinstance(stmt, n.If) and jumps(stmt.then + stmt.otherwise, kind)) for stmt in block
    )


def never_ends(block: n.Block) -> bool:
    """Whether control cannot run off the end of `block`."""
    return any(
        isinstance(stmt, n.Return | n.Raise | n.Break | n.Continue)
        or (isinstance(stmt, n.If) and all(map(never_ends, blocks(stmt))))
        for stmt in block
    )


def may_leave(block: n.Block) -> bool:
    """Whether it holds a break, continue or return that skips what follows it."""
    return any(jumps(block, kind) for kind in (n.Break, n.Continue, n.Return))
