"""Drop whatever the results do not need: stores, allocations and whole loops too.

The sweeps save and restore everything, and this decides what is really kept. The code is known to end without a fault.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.derive.memory import Memory, private_to_iterations
from hybrid.ir.traverse import blocks, bound_by, find, map_blocks, operands, used_by


@record
class _Contents:
    """The elements of some memory, as opposed to the variables through which they are reached."""

    memory: n.Array


Live = set[Variable | _Contents]


@dataclass
class _Node:
    stmt: n.Stmt
    reads: Live
    inner: list[list[_Node]]
    private: Live = field(default_factory=set)
    carried: Live = field(default_factory=set)  # what a later iteration needs
    is_needed: bool = False


class _Liveness:
    def __init__(self, block: n.Block) -> None:
        self.memory, self.grew = Memory(block), True
        # Several allocations may live in one memory, if a variable is bound to each in turn.
        self.shared = {self.memory(view.array) for view in find(block, n.View) if not view.opaque}
        self.nodes = self.build(block)

    def contents(self, array: n.Array) -> _Contents:
        return _Contents(self.memory(array))

    def build(self, block: n.Block) -> list[_Node]:
        nodes = []
        for stmt in block:
            parts = (stmt.value, stmt.target.indices) if isinstance(stmt, n.Store) else operands(stmt)
            loaded = [element.array for element in find(parts, n.Load)]
            loaded += [value for value in stmt.values if isinstance(value, n.Array)] if type(stmt) is n.Return else []
            reads: Live = {*used_by(stmt), *map(self.contents, loaded)}
            nodes.append(node := _Node(stmt, reads, [self.build(inner) for inner in blocks(stmt)]))
            if isinstance(stmt, n.For):
                node.private = set(map(_Contents, private_to_iterations(stmt, self.memory)))
        return nodes

    def need(self, node: _Node, is_needed: bool) -> bool:
        if is_needed and not node.is_needed:
            node.is_needed = self.grew = True
        return node.is_needed

    def before(self, nodes: list[_Node], live: Live, after_loop: Live | None) -> Live:
        """Turns `live` from what is needed after these statements into that before. It is None for an idle loop."""
        for node in reversed(nodes):
            match stmt := node.stmt:
                case n.If():
                    live = self.before(node.inner[0], set(live), after_loop) | self.before(
                        node.inner[1], live, after_loop
                    )
                    is_needed = any(inner.is_needed for side in node.inner for inner in side)
                case n.For() | n.While():
                    again = node.carried | node.reads if node.is_needed and type(stmt) is n.While else node.carried
                    first = self.before(node.inner[0], live | again, live if node.is_needed else None)
                    first.difference_update(bound_by(stmt))
                    if not (carried := first - node.private) <= node.carried:
                        node.carried |= carried
                        self.grew = True
                    live = live | first
                    is_needed = any(inner.is_needed for inner in node.inner[0])
                case n.Break():
                    is_needed = after_loop is not None
                    live = live if after_loop is None else set(after_loop)
                case n.Store(n.Load(array)) | n.Reserve(array):
                    is_needed = self.contents(array) in live or (type(stmt) is n.Reserve and array in live)
                case n.Assign(variable) | n.View(variable) | n.Allocate(variable):
                    is_needed = variable in live
                    live.discard(variable)
                    if isinstance(stmt, n.Allocate) and self.memory(stmt.array) not in self.shared:
                        live.discard(self.contents(stmt.array))
                case _:
                    is_needed = True
            if self.need(node, is_needed):
                live |= node.reads
        return live


def _needed(nodes: list[_Node]) -> n.Block:
    def rebuilt(node: _Node) -> n.Stmt:
        inner = map(_needed, node.inner)
        return map_blocks(node.stmt, lambda _: next(inner))

    return tuple(rebuilt(node) for node in nodes if node.is_needed)


def pruned(block: n.Block, wanted: Iterable[Variable] = ()) -> n.Block:
    """What is needed to compute the variables and arrays `wanted`, and what it returns."""
    liveness = _Liveness(block)
    live: Live = set(wanted)
    live |= {liveness.contents(array) for array in live if isinstance(array, n.Array)}
    while liveness.grew:
        liveness.grew = False
        liveness.before(liveness.nodes, set(live), None)
    return _needed(liveness.nodes)
