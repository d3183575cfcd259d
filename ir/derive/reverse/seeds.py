"""Make the most of adjoints that are the caller's seeds, unchanged."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.derive.changes import Changes
from hybrid.ir.traverse import blocks, find, rewrite, rewrite_statements, statements


def read_in_place(body: n.Block, primal: n.Block, seeds: dict[n.Array, n.Array], adjoints: Changes) -> n.Block:
    """Reads a seed in place of an adjoint that is only a copy of it. `seeds` has one for each sum of `primal`."""
    for array, total in _delivered_whole(primal):
        adjoint = adjoints.arrays.get(array)
        stores = [stmt for stmt in find(body, n.Store) if stmt.target.array is adjoint]
        if total in seeds and len(stores) == 1:

            def moved(node: Any, old: n.Array | None = adjoint, seed: n.Array = seeds[total]) -> Any:
                is_its = isinstance(node, n.Load) and node.array is old
                return b.cast(replace(node, array=seed), node.type) if is_its else node

            body = rewrite(rewrite_statements(body, lambda stmt, copy=stores[0]: () if stmt is copy else stmt), moved)  # type: ignore[misc]
    return body


def _delivered_whole(body: n.Block) -> Iterator[tuple[n.Array, n.Array]]:
    """Each array that is added to another, element by element, in the block that made it."""
    for block in body, *(inner for stmt in statements(body) for inner in blocks(stmt)):
        shapes = {stmt.array: stmt.shape for stmt in block if isinstance(stmt, n.Allocate)}
        for stmt in block:
            loops: list[n.For] = []
            while isinstance(stmt, n.For) and len(stmt.body) == 1 and (stmt.start, stmt.step) == (b.ZERO, b.ONE):
                loops.append(stmt)
                stmt = stmt.body[0]
            match stmt:
                case n.Store(target, n.Op("add", (_, n.Load(array, at)))) if array in shapes:
                    whole = [*map(_unclamped, shapes[array])]
                    if at == target.indices == tuple(loop.var for loop in loops) and whole == [e.stop for e in loops]:
                        yield array, target.array


def _unclamped(extent: n.Expr) -> n.Expr:
    """As the bound of a loop over it is simplified."""
    return extent.args[0] if isinstance(extent, n.Op) and extent.name == "max" and extent.args[1] == b.ZERO else extent


def with_plain_products(body: n.Block, seeds: Iterable[Variable], fuses: bool) -> n.Block:
    """Zero need not win in the product of a seed and a value of the kernel's: no choice made that zero.

    With `fuses`, such a product is not rounded before it is added to an adjoint.
    """
    plain, changing = set(seeds), reassigned(body)
    made: dict[int, n.Op] = {}

    def is_plain(expr: n.Expr) -> bool:
        match expr:
            case n.Var():
                return expr in plain
            case n.Load(array):
                return array in plain
            case n.Cast(value) | n.Op("neg" | "mul", (value, *_)) | n.Op("add", (n.Const(), value)):
                return is_plain(value)
        return False

    def relaxed(node: Any) -> Any:
        if fuses and isinstance(node, n.Op) and node.name == "add" and id(product := node.args[1]) in made:
            return b.op("fma", *made[id(product)].args, node.args[0])
        if isinstance(node, n.Op) and node.name == "times" and is_plain(node.args[0]) and not find(node.args[1], n.Op):
            node = replace(node, name="mul")
            made[id(node)] = node
        return node

    def visit(stmt: n.Stmt) -> n.Stmt:
        if isinstance(stmt, n.Assign | n.Store):
            stmt = replace(stmt, value=rewrite(stmt.value, relaxed))
        if isinstance(stmt, n.Assign) and stmt.var not in changing and is_plain(stmt.value):
            plain.add(stmt.var)
        return stmt

    return rewrite_statements(body, visit)
