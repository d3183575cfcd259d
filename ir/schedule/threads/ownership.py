"""Thread a scatter: each task owns part of the output and makes, in order, the updates that land there.

An element's *key* is its index on one axis of its array, and a table gives each key, valid or not, an owner.
The loop's body is divided into *units*, which reach the written arrays through one key each and hand no value
on. A unit runs in the task that owns its key; what lies between units only reads, so any task may repeat it.
Each element is thus read and written by one task, in the serial order, whatever the operator.

A check protects the rest of its block. So a unit takes in checks only if it runs to the end of that block.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.effects import Effect, having, may, written_arrays, written_elements
from hybrid.ir.analysis.variables import Variable, picked_by, reassigned
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.schedule.legality import irregularity
from hybrid.ir.schedule.loops.checks import checks_first
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import (
    blocks,
    bound_in,
    contains,
    find,
    map_blocks,
    operands,
    read_in,
    renamed,
    same_or_new,
    swap,
    variables,
)


@record(slots=True)
class _Unit(n.Placeholder):
    """Stands in a loop's body only until `Scatter` writes it out."""

    key: n.Expr
    body: n.Block


class _Indivisible(Exception):
    pass


@record
class Scatter:
    loop: n.For
    axes: dict[n.Array, int]
    divided: n.Block

    def _written_out(self, block: n.Block, unit: Callable[[n.Expr, n.Block], n.Block]) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if isinstance(stmt, _Unit):
                result += unit(stmt.key, stmt.body)
            else:
                result.append(map_blocks(stmt, lambda inner: self._written_out(inner, unit)))
        return same_or_new(block, result)

    def keeps_iterations_whole(self) -> bool:
        """Whether an iteration's keys come from the same values, and so will mostly have one owner."""
        return len({frozenset(variables(unit.key)) for unit in find(self.divided, _Unit)}) == 1

    def updates(self, is_mine: Callable[[n.Expr], n.Expr]) -> n.Block:
        """The body for one task."""
        return self._written_out(self.divided, lambda key, body: (n.If(is_mine(key), body, span=self.loop.span),))

    def keys(self, at: n.Expr, note: Callable[[n.Expr], n.Block], needed: list[n.Var]) -> n.Block:
        """Just enough of iteration `at` to `note` its keys. The variables `needed` are those that `note` sets."""
        block = list(_without_spare_loops(self.divided, self._written_out(self.divided, lambda key, _: note(key))))
        # If some task surely runs the whole iteration, the checks that no key needs are left to that task.
        if any(isinstance(stmt, _Unit) for stmt in block):
            block = [stmt for position, stmt in enumerate(block) if not _is_spare(block, position)]
        changing = reassigned(self.loop.body)
        for position, stmt in reversed(list(enumerate(block))):
            steady_key = isinstance(stmt, _Unit) and changing.isdisjoint(variables(stmt.key)) and stmt.key
            if steady_key and any(isinstance(s, _Unit) and s.key == steady_key for s in block[:position]):
                del block[position]
        block_with_notes = self._written_out(tuple(block), lambda key, _: note(key))
        state = changing.union(stmt.array for stmt in find(self.loop.body, n.Allocate))
        plain = _as_search(live_part(block_with_notes, needed), state)
        own = [variable for variable in bound_in(plain) if variable not in needed]
        return renamed((n.Assign(self.loop.var, at), *plain), [self.loop.var, *own])


def _without_spare_loops(block: n.Block, search: n.Block) -> n.Block:
    """Drops the loops that give no key anything, and that the owner of a unit after them will run."""

    def is_spare(loop: n.For) -> bool:
        if contains(loop.body, _Unit) or may(loop.body, Effect.WRITE | Effect.ALLOCATE):
            return False
        return read_in(swap(search, loop, ())).keys().isdisjoint(bound_in((loop,)))

    units = [position for position, stmt in enumerate(block) if isinstance(stmt, _Unit)]
    last = units[-1] if units and not contains(block[: units[-1]], n.Break) else 0
    return tuple(
        map_blocks(stmt, lambda inner: _without_spare_loops(inner, search))
        for position, stmt in enumerate(block)
        if not (position < last and isinstance(stmt, n.For) and is_spare(stmt))
    )


def _is_spare(block: list[n.Stmt], position: int) -> bool:
    """A check after which no key needs a load."""
    if not isinstance(block[position], n.Check):
        return False
    later = [stmt for stmt in block[position:] if not isinstance(stmt, _Unit | n.Check)]
    keys = variables(tuple(stmt.key for stmt in block[position:] if isinstance(stmt, _Unit)))
    return all(isinstance(stmt, n.Assign) and stmt.var not in keys for stmt in later)


def _as_search(block: n.Block, state: set[Variable]) -> n.Block:
    """Scalar code, with one iteration of each loop whose iterations all find the same keys."""
    result: list[n.Stmt] = []
    for stmt in block:
        stmt = map_blocks(stmt, lambda inner: _as_search(inner, state))
        if isinstance(stmt, n.For):
            stmt = replace(stmt, lanes=1, jam=1, recast="", cold=True)
            stored = written_arrays(stmt.body)
            carries = not state.isdisjoint([*bound_in(stmt.body), *stored])
            if stmt.var not in variables(stmt.body) and not carries and stmt.step == b.ONE:
                stmt = replace(stmt, stop=b.op("min", stmt.stop, b.add(stmt.start, 1)))
        if not isinstance(stmt, n.Tally):
            result.append(stmt)
    return tuple(result)


def as_scatter(nest: Nest, loop: n.For) -> Scatter | None:
    """If the loop's own variable picks, through loaded values, where it stores."""
    if irregularity(loop) or nest.escaping(loop.body) or loop.step != b.ONE or loop.lanes * loop.jam > 1:
        return None
    if having(loop.body, Effect.CONTINUE):
        return None
    inside = bound_in(loop.body)
    loaded = picked_by(loop) - {inner.var for inner in find(loop.body, n.For)}
    axes: dict[n.Array, int] = {}
    for element in written_elements(loop.body):
        if element.array not in inside:
            picked = [axis for axis, index in enumerate(element.indices) if not loaded.isdisjoint(variables(index))]
            if not picked:
                return None
            axes.setdefault(element.array, picked[0])
    try:
        return Scatter(loop, axes, _Divider(nest, axes).divide(loop.body)) if axes else None
    except _Indivisible:
        return None


@dataclass
class _Divider:
    nest: Nest
    axes: dict[n.Array, int]

    def keys(self, root: object) -> list[n.Expr]:
        elements = [element for element in find(root, n.Load) if element.array in self.axes]
        return list(dict.fromkeys(element.indices[self.axes[element.array]] for element in elements))

    def unit(self, block: n.Block) -> _Unit | None:
        keys = self.keys(block)
        if len(keys) != 1 or find(keys[0], n.Load) or any(v in bound_in(block) for v in variables(keys[0])):
            return None
        stores_outside = written_arrays(block).difference(self.axes, bound_in(block))
        if self.nest.escaping(block) or stores_outside or may(block, Effect.BREAK):
            return None
        return _Unit(keys[0], block)

    def divide(self, block: n.Block) -> n.Block:
        block = checks_first(block, self.nest.changing)  # so that they do not cut units short
        result: list[n.Stmt] = []
        position = 0
        while position < len(block):
            stmt, rest = block[position], block[position:]
            if unit := self.unit(rest):
                return *result, unit
            if not self.keys(stmt):
                result.append(stmt)
            elif unit := self.leading_unit(rest):
                result.append(unit)
                position += len(unit.body) - 1
            elif blocks(stmt) and not self.keys(operands(stmt)):
                result.append(map_blocks(stmt, self.divide))
            else:
                raise _Indivisible
            position += 1
        return tuple(result)

    def leading_unit(self, block: n.Block) -> _Unit | None:
        """The longest one without a check of its own."""
        key, end = self.keys(block[0]), 0
        while end < len(block) and not isinstance(block[end], n.Check) and self.keys(block[end]) in ([], key):
            end += 1
        return next(filter(None, (self.unit(block[:length]) for length in range(end, 0, -1))), None)
