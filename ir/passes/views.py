"""Turn accesses through a view into accesses to its base, so that analyses see one array.

A view is left in place where it is rebound, or its base is while it lives; `simplify` drops the
views that nothing needs any more.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import sources
from hybrid.ir.analysis.variables import reassigned
from hybrid.ir.traverse import bound_in, map_blocks, map_operands, rewrite, variables


def resolve_views(function: n.Function) -> n.Function:
    changing, memory = reassigned(function.body, function.params), sources(function)
    views: dict[n.Array, n.View] = {}

    def root(array: n.Array) -> n.Array:
        return root(views[array].base) if array in views else array

    def disjoint(arrays: tuple[n.Array, ...]) -> n.Expr:
        roots: Any = tuple(map(root, arrays))
        blocks = [memory.get(array, set()) for array in roots]
        fresh = [block.isdisjoint(function.params) for block in blocks]
        if len(roots) == 1:  # no view of a fresh array that is written repeats an element
            return b.TRUE if fresh[0] or roots[0].type.rank == 0 else n.Disjoint(roots)
        if roots[0] is roots[1]:
            return b.FALSE
        return b.TRUE if any(fresh) and blocks[0].isdisjoint(blocks[1]) else n.Disjoint(roots)

    def resolve(node: Any) -> Any:
        match node:
            case n.Load(array, indices) if array in views:
                view = views[array]
                at = list(view.origin)
                for index, axis in zip(indices, view.axes, strict=True):
                    if axis.along is not None:
                        at[axis.along] = b.add(at[axis.along], b.mul(index, axis.step))
                return resolve(n.Load(view.base, tuple(at), span=node.span))
            case n.Extent(array) if array in views:
                return views[array].axes[node.axis].extent
            case n.Disjoint(arrays):
                return disjoint(arrays)
        return node

    def visit(block: n.Block) -> n.Block:
        result: list[n.Stmt] = []

        @cache
        def last_use() -> dict[n.Var | n.Array, int]:
            return {variable: position for position, stmt in enumerate(block) for variable in variables(stmt)}

        def frozen(expr: n.Expr) -> n.Expr:
            if isinstance(expr, n.Const):
                return expr
            result.append(n.Assign(var := b.temporary("bound"), expr, span=stmt.span))
            return var

        for position, stmt in enumerate(block):
            stmt = map_operands(stmt, lambda part: rewrite(part, resolve))
            if isinstance(stmt, n.View) and stmt.array not in changing and not (stmt.opaque or stmt.remap):
                base = root(stmt.base)
                if base not in changing or base not in bound_in(block[position + 1 : last_use()[stmt.array] + 1]):
                    axes = tuple(n.Axis(axis.along, frozen(axis.extent), frozen(axis.step)) for axis in stmt.axes)
                    stmt = views[stmt.array] = replace(stmt, origin=tuple(map(frozen, stmt.origin)), axes=axes)
            stmt = map_blocks(stmt, visit)
            result.append(stmt)
        return tuple(result)

    return replace(function, body=visit(function.body))
