"""Replace a shelf of one place by a plain array variable, which is how most lists come to need no shelf.

Legal when the shelf is only named, put on and taken from, and all its names stand for the one that was made last.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import mentions
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.traverse import blocks, find, rewrite_statements, statements


def unshelve(function: n.Function) -> n.Function:
    """Relies on `split_variables`, and keeps its form."""
    made = [(stmt, scope) for stmt, scope in _allocations(function.body, function.body) if stmt.array.type.item]
    if not made:
        return function
    names = _names(function.body)
    fixed: set[object] = {
        *function.params,
        *(s.array for s in statements(function.body) if isinstance(s, n.Put | n.Take)),
    }
    fixed.update(value for stmt in find(function.body, n.Return) for value in stmt.values)
    everywhere, places = mentions(function.body), dict[n.Array, n.Array]()
    for stmt, scope in made:
        own = names.get(stmt.array, {stmt.array})
        is_alone = sum(other.array in own for other, _ in made) == 1
        if stmt.shape == (b.ONE,) and is_alone and fixed.isdisjoint(own) and (item := stmt.array.type.item):
            inside = everywhere if scope is function.body else mentions(scope)
            if all(inside[name] == everywhere[name] for name in own):  # so no name outlasts an iteration
                places |= dict.fromkeys(own, n.Array(stmt.array.name, item, temporary=True))

    def lower(stmt: n.Stmt) -> n.Stmt | n.Block:
        match stmt:
            case n.Put(shelf, _, array) if shelf in places:
                return b.alias(places[shelf], array, stmt.span)
            case n.Take(array, shelf) if shelf in places:
                return b.alias(array, places[shelf], stmt.span)
            case n.Allocate(array) | n.View(array) if array in places:
                return ()
        return stmt

    return split_variables(replace(function, body=rewrite_statements(function.body, lower))) if places else function


def _allocations(block: n.Block, scope: n.Block) -> list[tuple[n.Allocate, n.Block]]:
    """Each with the body of the innermost loop around it. An empty one only stands for a variable that is not set."""
    found = []
    for stmt in block:
        if isinstance(stmt, n.Allocate) and stmt.shape != (b.ZERO,):
            found.append((stmt, scope))
        for inner in blocks(stmt):
            found += _allocations(inner, scope if isinstance(stmt, n.If) else inner)
    return found


def _names(block: n.Block) -> dict[n.Array, set[n.Array]]:
    """For each variable of a shelf, all those that assignments connect it with."""
    names: dict[n.Array, set[n.Array]] = {}
    for view in find(block, n.View):
        if view.array.type.item:
            united = names.get(view.array, {view.array}) | names.get(view.base, {view.base})
            names |= dict.fromkeys(united, united)
    return names
