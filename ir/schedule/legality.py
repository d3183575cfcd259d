"""The questions that transformations share. None has a side effect, so any number of plans can be weighed.

A yes is the guard under which the answer holds. The transformation that acts on it hands that to `Nest.did`.
"""

from __future__ import annotations

from typing import NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.effects import Effect, first_with, having, is_steady, may, written_arrays
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.lanes import before_any_store, differs, varying
from hybrid.ir.analysis.reductions import Selection, as_selection, as_update
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import blocks, bound_by, bound_in, find, operands, statements, variables

Verdict = Guard | Obstacle

_MAX_STEP = 1 << 20


def both(first: Verdict, second: Verdict) -> Verdict:
    if isinstance(first, Obstacle):
        return first
    return second if isinstance(second, Obstacle) else first | second


def line_of(stmt: n.Stmt, loop: n.For) -> int:
    return o.Place.of(stmt.span, loop.span).line


def irregularity(loop: n.For) -> Obstacle | None:
    """Why the iterations must run in order, whatever they read and write."""
    if leaves := first_with(loop.body, Effect.BREAK | Effect.RETURN):
        return o.EndsEarly(line_of(leaves, loop))
    prints = first_with(loop.body, Effect.PRINT)
    return o.Prints(line_of(prints, loop)) if prints else None


def may_stall(nest: Nest, loop: n.For) -> bool:
    """Whether running its work out of order could meet an endless loop, from which a fault saves the serial run.

    Ranges of the outermost loop are safe: the first to fault starts before the later ones, and stops them.
    """
    endless = any(_may_be_endless(nest, inner) for inner in find(loop.body, n.For)) or may(loop.body, Effect.STALL)
    return endless and may(loop.body, Effect.FAULT)


def _may_be_endless(nest: Nest, loop: n.For) -> bool:
    """Whether data gives its length, and no array's end would stop it."""
    bounds = variables((loop.start, loop.stop, loop.step))
    if all(variable not in nest.symbols.local or variable in nest.symbols.loops for variable in bounds):
        return False
    return loop.var not in variables(tuple(element.indices for element in find(loop.body, n.Load)))


def carried(nest: Nest, loop: n.For) -> Obstacle | None:
    """A variable that passes from one iteration to the next, or out of the loop."""
    escaping = sorted(nest.escaping(loop.body), key=lambda variable: variable.temporary)
    for stmt in statements(loop.body) if escaping else ():
        if escaping[0] in bound_by(stmt):
            return o.Carried(o.Place.of(stmt.span, loop.span, escaping[0].name))
    return None


def independence(nest: Nest, root: n.For, var: n.Var | None = None) -> Verdict:
    """Whether iterations with different values of `var` can run in any order, within one run of `root`."""
    for loop in root, *(inner for inner in find(root.body, n.For) if inner.var is var):
        if obstacle := irregularity(loop) or carried(nest, loop):
            return obstacle
    return nest.oracle(root).carried_by(var or root.var)


def _has_small_step(loop: n.For) -> bool:
    return isinstance(loop.step, n.Const) and abs(loop.step.value) <= _MAX_STEP


def countable(nest: Nest, loop: n.For) -> Verdict:
    """Whether `trip_count` is right for it, and cannot overflow when the loop is divided."""
    if not _has_small_step(loop):
        return o.VariableStep()
    bounds = [nest.symbols.modular(bound) for bound in (loop.start, loop.stop)]
    start, stop = (None if p is None else nest.symbols.bounded(p) for p in bounds)
    return start | stop if start and stop else o.WideBounds()


def out_of_step(nest: Nest, loop: n.For) -> Obstacle | None:
    """Why lanes could not run the body, even if its iterations were independent."""
    if not _has_small_step(loop):
        return o.VariableStep()
    if obstacle := irregularity(loop):
        return obstacle
    for stmt in having(loop.body, Effect.CONTINUE | Effect.REBIND):
        return o.Holds("a view" if isinstance(stmt, n.View) else "a continue", line_of(stmt, loop))
    tested = {array for test in find(loop.body, n.Disjoint) for array in test.arrays}
    for stmt in find(loop.body, n.Allocate):
        if stmt.limit or stmt.array in nest.changing | tested or not is_steady(stmt.shape, (loop,)):
            return o.Holds("a temporary array whose shape changes", line_of(stmt, loop))
    changing = varying(loop)
    for inner in find(loop.body, n.For):
        if differs(inner.step, changing):
            return o.Ragged(line_of(inner, loop))
    # Lanes that take very long give way to scalar code, which then meets an error first if the source does.
    late = loop.body[before_any_store(loop, changing) :]
    ragged = [inner for inner in find(late, n.For) if differs(operands(inner), changing)]
    is_endless = may(late, Effect.STALL) or any(_may_be_endless(nest, inner) for inner in ragged)
    return o.MayStall() if is_endless and may(loop.body, Effect.FAULT) else None


def lockstep(nest: Nest, loop: n.For) -> Verdict:
    """Whether the iterations can take each step together."""
    return out_of_step(nest, loop) or independence(nest, loop)


def in_bounds(nest: Nest, facts: Facts, *elements: n.Load) -> Guard | None:
    """Whether the elements may be touched where `facts` hold, even if the source would not have."""
    total = FREE
    for element in elements:
        otherwise = f"an index of `{element.array.name}` may be out of range"
        for index, extent in zip(element.indices, nest.shape(element.array), strict=True):
            if not (needs := facts.ensuring(b.test("in_range", index, extent), otherwise)):
                return None
            total |= needs
    return total


class Accumulators(NamedTuple):
    merges: dict[Variable, str]  # the operator of each variable and array that iterations share
    selections: dict[int, Selection]  # by the id of their statements. They cover the other shared variables
    needs: Guard


def accumulators(nest: Nest, loop: n.For) -> Accumulators | None:
    """If all that iterations share is only ever updated, each by one operator whose order does not matter."""
    found = reductions(nest, loop, written_arrays(loop.body))
    is_ordered = found and (found.selections or any(map(_picks_first, found.merges.items())))
    return None if is_ordered else found


def _picks_first(merge: tuple[Variable, str]) -> bool:
    place, operator = merge
    return isinstance(place, n.Array) and place.type.element.is_float and operator != "add"


def reductions(nest: Nest, loop: n.For, arrays: set[n.Array]) -> Accumulators | None:
    """If the shared variables, and these arrays, can be worked out for parts of the loop and then merged in order."""
    if irregularity(loop) or isinstance(needs := countable(nest, loop), Obstacle):
        return None
    found = shared_updates(nest, loop, arrays)
    return found and found._replace(needs=needs)


def shared_updates(nest: Nest, loop: n.For, arrays: set[n.Array]) -> Accumulators | None:
    shared = {*nest.escaping(loop.body), *arrays.difference(bound_in(loop.body))}
    merges: dict[Variable, str] = {}
    selections: dict[int, Selection] = {}
    pending = list(loop.body)
    while pending:
        stmt = pending.pop()
        place = stmt.var if isinstance(stmt, n.Assign) else stmt.target if isinstance(stmt, n.Store) else None
        owner = place.array if isinstance(place, n.Load) else place
        read: object = operands(stmt)
        if (selection := as_selection(stmt, shared)) and shared.issuperset(nest.escaping((stmt,))):
            selections[id(stmt)], read = selection, selection.reads
        elif place and owner in shared and isinstance(stmt, n.Assign | n.Store):
            # Float sums into arrays keep their order even under fastmath, since ownership threads those.
            is_scalar = isinstance(place, n.Var)
            update = as_update(place, stmt.value, nest.options.fastmath and is_scalar, in_order=not is_scalar)
            if not update or merges.setdefault(owner, update.merge) != update.merge:
                return None
            read = update.operand, getattr(place, "indices", ())
        else:
            pending += [inner for block in blocks(stmt) for inner in block]
        if not shared.isdisjoint([*find(read, n.Var), *(load.array for load in find(read, n.Load))]):
            return None
    covered = [*merges, *(var for selection in selections.values() for var in selection.variables)]
    return Accumulators(merges, selections, FREE) if shared and len(covered) == len(shared) == len({*covered}) else None
