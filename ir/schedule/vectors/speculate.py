"""Take loads and stores out from under the masks of a vector loop.

A load may go ahead of a branch if its element exists whichever way the lanes go, and the nest does not write its array.
That asks nothing of the guard that is not tested already. A store may go behind one that ends in it either way, unless
the branch holds a check, on which the store may rely, or a jump.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import JUMP, Effect, may
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.lanes import differs, diverges, varying
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.schedule.costs import is_adjacent
from hybrid.ir.schedule.legality import in_bounds
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import blocks, bound_in, find, rewrite_statements, statements, substitute, variables


def unmask_accesses(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.For | None:
        if loop.lanes == 1 and loop.recast != "reduce":
            return None
        changing = varying(loop)
        if not _masked(loop.body, changing):
            return loop
        return replace(loop, body=_lifted(nest, loop, loop.body, nest.facts(loop).inside(loop), changing))

    def join(loop: n.For) -> n.For | None:
        if loop.lanes == 1:
            return None
        body = rewrite_statements(loop.body, partial(_stored_once, nest, loop))
        return loop if body == loop.body else replace(loop, body=body)

    return nest.each_loop(change).each_loop(join)


def _stored_once(nest: Nest, loop: n.For, branch: n.Stmt) -> n.Stmt | n.Block:
    match branch:
        case n.If(_, (*then, n.Store() as first), (*otherwise, n.Store() as second)) if first.target == second.target:
            target = first.target
            if may((branch,), Effect.FAULT | JUMP) or not bound_in((branch,)).keys().isdisjoint(variables(target)):
                return branch
            nest.did("join_stores", loop, f"stores to `{target.span.text or target.array.name}` once", FREE)
            value = b.temporary(target.array.name, target.type)
            sides = [
                (*side, n.Assign(value, b.cast(store.value, target.type), span=store.span))
                for side, store in ((then, first), (otherwise, second))
            ]
            return replace(branch, then=sides[0], otherwise=sides[1]), replace(first, value=value)
    return branch


def _masked(block: n.Block, changing: frozenset[Variable]) -> list[n.Load]:
    def parts_lanes(stmt: n.Stmt) -> bool:
        if isinstance(stmt, n.For | n.While):
            return diverges(stmt, changing)
        return isinstance(stmt, n.If) and differs(stmt.condition, changing)

    masked = tuple(
        stmt if isinstance(stmt, n.While) else tuple(blocks(stmt)) for stmt in statements(block) if parts_lanes(stmt)
    )
    return list(dict.fromkeys(find(masked, n.Load)))


def _lifted(nest: Nest, loop: n.For, block: n.Block, facts: Facts, changing: frozenset[Variable]) -> n.Block:
    result: list[n.Stmt] = []
    for stmt, here in facts.through(block):
        names, inside = {}, bound_in((stmt,)).keys()
        repeated = find((*find(stmt, n.For), *find(stmt, n.While)), n.Load)
        for element in _masked((stmt,), changing):
            is_frozen = element.array not in nest.written and element.array not in nest.symbols.local
            if not is_frozen or not inside.isdisjoint(variables(element)) or find(element.indices, n.Load):
                continue
            if element not in repeated and not is_adjacent(nest, element, loop, changing):
                continue  # dear, and perhaps seldom needed
            needs = in_bounds(nest, here, element)
            if needs and needs.conditions.keys() <= nest.plan.guard.conditions.keys():
                nest.did("speculate", loop, f"loads `{element.span.text or element.array.name}` in all lanes", needs)
                names[element] = b.temporary(element.array.name, element.type)
        result += [n.Assign(var, element, span=stmt.span) for element, var in names.items()]
        changing = changing | {var for element, var in names.items() if differs(element, changing)}
        inner = here.enter(stmt)
        stmt = substitute(stmt, names) if names else stmt
        changes: dict[str, Any] = {name: _lifted(nest, loop, getattr(stmt, name), its, changing) for name, its in inner}
        result.append(replace(stmt, **changes) if changes else stmt)
    return tuple(result)
