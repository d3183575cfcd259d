"""Which variables change, and which belong to a piece of code alone. Relies on `split_variables`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from hybrid.ir import nodes as n
from hybrid.ir.traverse import bound_by, bound_in, find, statements, used_by, variables, walk

Variable = n.Var | n.Array


def reassigned(block: n.Block, already_set: Iterable[Variable] = ()) -> set[Variable]:
    """The variables that are set in more than one place. Loops may share a variable without that counting."""
    bound = [variable for stmt in statements(block) if not isinstance(stmt, n.For) for variable in bound_by(stmt)]
    return {variable for variable, count in Counter([*already_set, *bound]).items() if count > 1}


def mentions(root: object) -> Counter[Variable]:
    return Counter([node for node in walk(root) if type(node) is n.Var or type(node) is n.Array])


def set_in(stmt: n.Stmt) -> list[Variable]:
    """At any depth, but for the variables of loops."""
    counters = {loop.var for loop in find(stmt, n.For)}
    return [variable for variable in bound_in((stmt,)) if variable not in counters]


def outliving(stmt: n.Stmt, everywhere: Counter[Variable]) -> list[Variable]:
    """Those that it sets and that other code mentions. `everywhere` has the mentions in the whole function."""
    inside = mentions(stmt)
    return [variable for variable in set_in(stmt) if everywhere[variable] > inside[variable]]


def influenced(block: n.Block, seeds: Iterable[Variable]) -> set[Variable]:
    """`seeds`, and the variables of `block` whose values may depend on them."""
    found, changing = set(seeds), reassigned(block)

    def spread(inner: n.Block, controlled: bool) -> None:
        for stmt in inner:
            depends = not found.isdisjoint(used_by(stmt))
            found.update(v for v in bound_by(stmt) if depends or (controlled and v in changing))
            if isinstance(stmt, n.If):
                spread(stmt.then + stmt.otherwise, controlled or depends)
            elif isinstance(stmt, n.For | n.While):
                spread(stmt.body, controlled or depends)

    size = -1
    while size != len(found):
        size = len(found)
        spread(block, False)
    return found


def picked_by(loop: n.For) -> set[Variable]:
    """The variables of the body that depend on values loaded at the loop's own variable."""
    reading = [s.var for s in find(loop.body, n.Assign) if loop.var in variables(tuple(find(s.value, n.Load)))]
    return influenced(loop.body, reading)


def in_picked_row(element: n.Load, picked: set[Variable]) -> bool:
    """Whether an index before its last depends on one of `picked`."""
    return not picked.isdisjoint(variables(element.indices[:-1]))
