"""Which arrays share memory, which carry a derivative, and how a loop uses each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar, cast

from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.derive.slopes import carriers, increment
from hybrid.ir.traverse import bound_in, find, operands, statements, variables

V = TypeVar("V", bound=Variable)


class Memory:
    """Names one array for all those that views connect: the base, if they have only one.

    Opaque views that were taken outside the block share nothing, as `arenas` sees to.
    """

    def __init__(self, block: n.Block) -> None:
        self._bases: dict[Variable, Variable] = {}
        for view in find(block, n.View):
            if (own := self(view.array)) is not (base := self(view.base)):
                self._bases[own] = base

    def __call__(self, variable: V) -> V:
        found: Variable = variable
        while found in self._bases:
            found = self._bases[found]
        return cast(V, found)


def active(block: n.Block, sources: Iterable[Variable], sinks: Iterable[Variable]) -> set[Variable]:
    """The variables and arrays on a path by which a change in one of `sources` may reach one of `sinks`."""
    memory, sources, sinks = Memory(block), list(sources), list(sinks)
    links = [
        (memory(carrier), memory(stmt.var) if isinstance(stmt, n.Assign) else memory(stmt.target.array))
        for stmt in statements(block)
        if isinstance(stmt, n.Assign | n.Store)
        for carrier in carriers(stmt.value)
    ]
    found = _reached(map(memory, sources), links) & _reached(map(memory, sinks), [link[::-1] for link in links])
    return {variable for variable in (*sources, *sinks, *variables(block)) if memory(variable) in found}


def _reached(start: Iterable[Variable], links: list[tuple[Variable, Variable]]) -> set[Variable]:
    onward: dict[Variable, list[Variable]] = {}
    for source, target in links:
        onward.setdefault(source, []).append(target)
    found, pending = set(), list(start)
    while pending:
        if (variable := pending.pop()) not in found:
            found.add(variable)
            pending += onward.get(variable, ())
    return found


def private_to_iterations(loop: n.For, memory: Memory) -> set[n.Array]:
    """The memory of which, by its subscripts alone, no two iterations touch the same element."""
    inside, counters, changing = bound_in((loop,)), {loop.var}, reassigned(loop.body)

    def is_fixed(expr: n.Expr) -> bool:
        return not find(expr, n.Load) and inside.keys().isdisjoint(variables(expr))

    def counts(index: n.Expr) -> bool:
        match index:
            case n.Op("add" | "sub", (x, y)):
                return (counts(x) and is_fixed(y)) or (counts(y) and is_fixed(x))
            case n.Op("mul", (x, n.Const(factor)) | (n.Const(factor), x)):
                return 0 < abs(factor) < 1 << 16 and counts(x)
        return index in counters

    for stmt in loop.body:
        if isinstance(stmt, n.Assign) and stmt.var not in changing and counts(stmt.value):
            counters.add(stmt.var)
    by_memory: dict[n.Array, list[n.Load]] = {}
    for element in find(loop.body, n.Load):
        by_memory.setdefault(memory(element.array), []).append(element)
    return {
        root
        for root, (first, *others) in by_memory.items()
        if first.array not in inside
        and all(other.array is first.array for other in others)
        and any(
            counts(index) and all(other.indices[axis] == index for other in others)
            for axis, index in enumerate(first.indices)
        )
    }


def read_apart_from_sums(block: n.Block, memory: Memory) -> set[Variable]:
    """The variables and the memory whose values `block` reads, other than to add to them."""
    read: list[object] = []
    for stmt in statements(block):
        if isinstance(stmt, n.Assign):
            read.append(increment(stmt.value, stmt.var) or stmt.value)
        elif isinstance(stmt, n.Store):
            read += increment(stmt.value, stmt.target) or stmt.value, stmt.target.indices
        else:
            read.append(operands(stmt))
    return {*find(tuple(read), n.Var), *(memory(element.array) for element in find(tuple(read), n.Load))}


def only_added_to(block: n.Block, memory: Memory) -> set[Variable]:
    """The variables and the memory that `block` adds to, and neither reads nor overwrites."""
    added, spoilt = set[Variable](), read_apart_from_sums(block, memory)
    for stmt in statements(block):
        if isinstance(stmt, n.Assign):
            (added if increment(stmt.value, stmt.var) else spoilt).add(stmt.var)
        elif isinstance(stmt, n.Store):
            (added if increment(stmt.value, stmt.target) else spoilt).add(memory(stmt.target.array))
    return added - spoilt
