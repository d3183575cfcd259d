"""Keep in variables the elements that a search would load again, so that it reads as a choice between values.

Legal for arrays that the nest does not write. In `if x[j] > x[best]: best = j`, the element at `best` is carried
beside `best`, if every value that the loop gives `best` is known to be in range.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import read_by
from hybrid.ir.schedule.legality import in_bounds
from hybrid.ir.schedule.nest import Nest, not_empty
from hybrid.ir.traverse import bound_in, find, operands, rewrite_statements, substitute, variables


def reuse_loads(nest: Nest) -> Nest:
    while (carrying := nest.each_loop(lambda loop, nest=nest: _carrying(nest, loop))) is not nest:  # type: ignore[misc]
        nest = carrying
    return nest.becomes(rewrite_statements(nest.body, lambda stmt: _named(nest, stmt)))


def _is_frozen(nest: Nest, element: n.Load) -> bool:
    return element.array not in nest.written and element.array not in nest.symbols.local


def _carrying(nest: Nest, loop: n.For) -> n.Block | None:
    """For an element that each iteration reads before it could leave, or change the index."""
    inside = bound_in((loop,))
    checks: list[n.Check] = []
    for stmt in loop.body:
        for element in read_by(stmt) if isinstance(stmt, n.Assign | n.If) else ():
            moving = [variable for variable in variables(element) if variable in inside]
            is_carried = len(moving) == 1 and moving[0] in nest.escaping(loop.body)
            if is_carried and _is_frozen(nest, element) and not find(element.indices, n.Load):
                own = [check for check in checks if inside.keys() & variables(check) == {moving[0]}]
                if block := _carried(nest, loop, element, moving[0], own):
                    return block
        if isinstance(stmt, n.Check):
            checks.append(stmt)
        elif not isinstance(stmt, n.Assign) or stmt.var in nest.changing:
            break
    return None


def _carried(nest: Nest, loop: n.For, element: n.Load, index: n.Var | n.Array, checks: list[n.Check]) -> n.Block | None:
    bounds = [b.test("in_range", *pair) for pair in zip(element.indices, nest.shape(element.array), strict=True)]
    checks = [check for check in checks if check.condition in bounds and not find(operands(check), n.Load)]
    # Another axis's check may follow from nothing but a statement that stays in the loop.
    others = replace(element, indices=tuple(b.ZERO if index in variables(at) else at for at in element.indices))
    if len(checks) != sum(index in variables(at) for at in element.indices):
        return None
    if not (needs := in_bounds(nest, nest.facts(loop).given(not_empty(loop)), others)):
        return None
    held, updates = b.temporary(element.array.name, element.type), {}
    for stmt in (stmt for stmt in find(loop.body, n.Assign) if stmt.var is index):
        there = substitute(element, {index: stmt.value})
        if index in variables(stmt.value) or not (exists := in_bounds(nest, nest.facts(stmt), there)):
            return None
        needs, updates[id(stmt)] = needs | exists, n.Assign(held, there, span=stmt.span)

    def change(stmt: n.Stmt) -> n.Stmt | n.Block:
        return (
            () if any(stmt is check for check in checks) else (updates[id(stmt)], stmt) if id(stmt) in updates else stmt
        )

    nest.did("carry", loop, f"`{element.span.text or element.array.name}` is carried along with its index", needs)
    body = substitute(rewrite_statements(loop.body, change), {element: held})
    return (n.If(not_empty(loop), (*checks, n.Assign(held, element), replace(loop, body=body)), span=loop.span),)


def _named(nest: Nest, branch: n.Stmt) -> n.Stmt | n.Block:
    """Loads once what a branch both tests and assigns."""
    if not isinstance(branch, n.If) or not all(isinstance(stmt, n.Assign) for stmt in branch.then + branch.otherwise):
        return branch
    again, moving = find(branch.then + branch.otherwise, n.Load), bound_in((branch,)).keys()
    names = {
        element: b.temporary(element.array.name, element.type)
        for element in find(branch.condition, n.Load)
        if element in again and moving.isdisjoint(variables(element))
    }
    loads = [n.Assign(var, element, span=branch.span) for element, var in names.items()]
    return (*loads, substitute(branch, names)) if names else branch
