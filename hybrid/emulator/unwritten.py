"""Finds the arrays through which a kernel might read memory that it never wrote."""

from __future__ import annotations

from collections import defaultdict

from hybrid.ir import nodes as n
from hybrid.ir.build import ONE, ZERO
from hybrid.ir.traverse import blocks, find, statements


def arrays_to_watch(entry: n.Function) -> set[n.Array]:
    """Those connected, by views, arguments and results, with an allocation that is not zeroed."""
    neighbours: defaultdict[n.Array, list[n.Array]] = defaultdict(list)
    pending: list[n.Array] = []
    lost: list[n.Array] = []  # a mask cannot follow them
    functions = {id(entry): entry}
    unvisited = [entry]
    while unvisited:
        body = unvisited.pop().body
        for block in (body, *(inner for stmt in statements(body) for inner in blocks(stmt))):
            for position, stmt in enumerate(block):
                if isinstance(stmt, n.Allocate) and not stmt.zeroed and not _fills(block[position + 1 :], stmt):
                    pending.append(stmt.array)
                if isinstance(stmt, n.Put | n.Take) or (isinstance(stmt, n.View) and stmt.remap):
                    lost.append(stmt.array)
                if isinstance(stmt, n.Call) and id(stmt.function) not in functions:
                    functions[id(stmt.function)] = stmt.function
                    unvisited.append(stmt.function)
                for one, other in _connections(stmt):
                    if isinstance(one, n.Array) and isinstance(other, n.Array):
                        neighbours[one].append(other)
                        neighbours[other].append(one)
    return _connected(pending, neighbours) - _connected(lost, neighbours)


def _connected(pending: list[n.Array], neighbours: defaultdict[n.Array, list[n.Array]]) -> set[n.Array]:
    found: set[n.Array] = set()
    while pending:
        if (array := pending.pop()) not in found:
            found.add(array)
            pending += neighbours[array]
    return found


def _connections(stmt: n.Stmt) -> list[tuple[object, object]]:
    if isinstance(stmt, n.View):
        return [(stmt.array, stmt.base)]
    if not isinstance(stmt, n.Call):
        return []
    pairs: list[tuple[object, object]] = [*zip(stmt.args, stmt.function.params, strict=True)]
    for exit in find(stmt.function.body, n.Return):
        pairs += zip(stmt.results, exit.values, strict=True)
    return pairs


def _fills(block: n.Block, allocation: n.Allocate) -> bool:
    """Whether `block` starts with the nest that the front end writes to give an array expression its value."""
    indices: list[n.Expr] = []
    for axis, extent in enumerate(allocation.shape):
        loop = next((stmt for stmt in block if not isinstance(stmt, n.Assign | n.Check)), None)
        if not isinstance(loop, n.For) or not loop.var.temporary or (loop.start, loop.step) != (ZERO, ONE):
            return False
        if loop.stop not in (extent, n.Extent(allocation.array, axis)):
            return False
        indices.append(loop.var)
        block = loop.body
    target = n.Load(allocation.array, tuple(indices))
    return any(isinstance(stmt, n.Store) and stmt.target == target for stmt in block)
