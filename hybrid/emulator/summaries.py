"""What one iteration of a nest that the compiler wrote does, as expressions of the values that it begins with."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import is_steady
from hybrid.ir.analysis.variables import Variable, outliving
from hybrid.ir.traverse import bound_in, find, read_in, rewrite, statements, variables, walk
from hybrid.ir.types import BFLOAT16

Place = n.Var | n.Load

_MAX_NODES = 2000  # of one value, written out


class Change(NamedTuple):
    value: n.Expr
    condition: n.Expr  # under which there is any


class Summary(NamedTuple):
    loops: tuple[n.For, ...]  # outermost first, each the only statement of the one before
    changes: dict[Place, Change]  # of elements, and of the variables that outlive the nest
    checks: tuple[n.Expr, ...]
    inputs: tuple[Variable, ...]
    stores_last: bool  # nothing is read after its one store


def summarize(root: n.For, everywhere: Counter[Variable]) -> Summary | None:
    """None unless it is such a nest, around nothing but branches, checks, assignments and stores."""
    loops = [root]
    while len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], n.For):
        loops.append(inner)
    if not all(
        loop.var.temporary and loop.step == b.ONE and is_steady((loop.start, loop.stop), (root,)) for loop in loops
    ):
        return None
    inside = statements(loops[-1].body)
    if not all(isinstance(stmt, n.Assign | n.Store | n.Check | n.If) for stmt in inside):
        return None
    if any(getattr(node, "type", None) == BFLOAT16 for node in walk(root)):
        return None  # its arrays and its scalars convert differently
    changes: dict[Place, Change] = {}
    checks: list[n.Expr] = []

    def now(root: Any) -> Any:
        return rewrite(root, lambda node: changes[node].value if isinstance(node, Place) and node in changes else node)

    def run(block: n.Block, condition: n.Expr) -> bool:
        for stmt in block:
            if isinstance(stmt, n.If):
                test = now(stmt.condition)
                if not run(stmt.then, b.all_of(condition, test)):
                    return False
                if not run(stmt.otherwise, b.all_of(condition, b.negate(test))):
                    return False
            elif isinstance(stmt, n.Check):
                checks.append(b.select(condition, now(stmt.condition), b.TRUE))
            elif isinstance(stmt, n.Assign | n.Store):
                place: Place = stmt.var if isinstance(stmt, n.Assign) else stmt.target
                if isinstance(place, n.Load) and (
                    find(place.indices, n.Load) or not own.isdisjoint(variables(place.indices))
                ):
                    return False
                value, old = now(stmt.value), changes.get(place, Change(place, b.FALSE))
                if condition != b.TRUE and (place in changes or isinstance(place, n.Load) or place in lasting):
                    value = n.Select(condition, value, old.value)
                changes[place] = Change(value, b.any_of(old.condition, condition))
                if len(walk(value)) > _MAX_NODES:
                    return False
        return True

    lasting, own = outliving(root, everywhere), bound_in(loops[-1].body).keys()
    if not run(loops[-1].body, b.TRUE):
        return None
    changes = {place: each for place, each in changes.items() if isinstance(place, n.Load) or place in lasting}
    if not changes or not (own - lasting).isdisjoint(variables((*checks, *map(tuple, changes.values())))):
        return None
    if not all(
        isinstance(last := changes[var].value, n.Op) and last.args[0] is var
        for var in lasting
        if isinstance(var, n.Var)
    ):
        return None  # only a running total can be followed, and any other may have no value yet
    inputs = [*lasting, *(variable for variable in read_in((root,)) if variable not in bound_in((root,)))]
    stores_last = len(find(root, n.Store)) == 1 and isinstance(inside[-1], n.Store)
    return Summary(tuple(loops), changes, tuple(checks), tuple(inputs), stores_last)
