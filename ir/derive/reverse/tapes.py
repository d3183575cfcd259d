"""Carry values from a run of a loop's body, or of a branch, to its reverse.

A tape has a place for each iteration, and no counter that would make the loop serial. Only arrays whose shapes vary,
and loops whose length is not known ahead, need one that grows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.traverse import bound_in, rewrite, variables


def strides_of(shape: Sequence[n.Expr]) -> list[n.Expr]:
    return [b.product(shape[axis + 1 :]) for axis in range(len(shape))]


def position(offset: n.Expr, indices: Sequence[n.Expr], strides: Sequence[n.Expr]) -> n.Expr:
    return reduce(b.add, map(b.mul, indices, strides), offset)


def in_words(variable: n.Var | n.Array) -> str:
    return f"`{variable.name}`" if not variable.temporary else "a value" if isinstance(variable, n.Var) else "an array"


@dataclass
class Ledger:
    """What is known of the arrays of one derivative."""

    shapes: dict[n.Array, tuple[n.Expr, ...]] = field(default_factory=dict)  # in use, as its block ends
    guards: dict[n.Var, n.Expr] = field(default_factory=dict)  # for a variable that need only be kept if this holds
    subjects: dict[n.Var | n.Array, tuple[str, Span]] = field(default_factory=dict)  # what each holds, in words
    tapes: set[n.Array] = field(default_factory=set)
    blank: set[n.Array] = field(default_factory=set)  # views whose old contents nothing has read

    def allocate(self, array: n.Array, shape: tuple[n.Expr, ...], span: Span, zeroed: bool = False) -> n.Allocate:
        self.shapes[array] = shape
        return n.Allocate(array, shape, zeroed, span=span)

    def tape_for(self, kept: n.Var | n.Array, rank: int, span: Span) -> n.Array:
        tape = b.scratch(f"{kept.name}_tape", kept.type if isinstance(kept, n.Var) else kept.type.element, rank)
        self.subjects[tape] = self.subjects.get(kept, (in_words(kept), span))
        self.tapes.add(tape)
        return tape


class Tapes:
    """For a branch, which runs once if `count` is 1. `slot` is None, since it needs no axis for iterations."""

    def __init__(self, ledger: Ledger, span: Span, count: n.Expr, slot: n.Expr | None = None) -> None:
        self.ledger, self.span, self.count, self.slot = ledger, span, count, slot
        self.before: list[n.Stmt] = []  # the loop or the branch
        self.first: list[n.Stmt] = []  # in each run
        self.is_complete = True  # `count` is known ahead
        self.counter: n.Var | None = None

    def keep(self, var: n.Var, span: Span) -> tuple[n.Stmt, n.Stmt]:
        place = self.place_for(var, span)
        save = n.Assign(place, var, span=span) if isinstance(place, n.Var) else n.Store(place, b.cast(var, place.type))
        return replace(save, span=span), n.Assign(var, b.cast(place, var.type), span=span)

    def place_for(self, var: n.Var, span: Span) -> n.Var | n.Load:
        kept = replace(var)
        self.ledger.subjects |= {kept: self.ledger.subjects[var]} if var in self.ledger.subjects else {}
        self.before.append(n.Assign(kept, b.constant(0, var.type), span=span))
        return kept

    def keep_array(self, array: n.Array, forward: n.Block, reverse: n.Block) -> tuple[n.Block, n.Block]:
        made = next(stmt for stmt in forward if isinstance(stmt, n.Allocate) and stmt.array is array)
        shape = self.ledger.shapes[array]
        if self.is_complete and shape == made.shape and {*bound_in(forward), self.counter}.isdisjoint(variables(shape)):
            return self._hoisted(made, forward, reverse)
        return self._stacked(made, forward, reverse)

    def _hoisted(self, made: n.Allocate, forward: n.Block, reverse: n.Block) -> tuple[n.Block, n.Block]:
        """Each run works in its own part of an array that outlives them all."""
        array, at = made.array, () if self.slot is None else (self.slot,)
        tape = self.ledger.tape_for(array, array.type.rank + len(at), made.span)
        runs = b.test("gt", self.count, 0)  # or the shape may be nonsense
        shape = tuple(e if isinstance(e, n.Const | n.Extent) and at else b.select(runs, e, 0) for e in made.shape)
        self.before.append(self.ledger.allocate(tape, (self.count,) * len(at) + shape, made.span, made.zeroed))

        def moved(node: Any) -> Any:
            is_its = isinstance(node, n.Load) and node.array is array
            return replace(node, array=tape, indices=at + node.indices) if is_its else node

        return rewrite(tuple(stmt for stmt in forward if stmt is not made), moved), rewrite(reverse, moved)

    def _stacked(self, made: n.Allocate, forward: n.Block, reverse: n.Block) -> tuple[n.Block, n.Block]:
        """Each run ends by copying the array to the end of a tape."""
        array, span, top = made.array, made.span, b.temporary("top")
        tape, offset = self.ledger.tape_for(array, 1, span), b.temporary("offset")
        shape = tuple(e if isinstance(e, n.Const) else b.temporary("extent") for e in self.ledger.shapes[array])
        self.before += n.Allocate(tape, (b.ZERO,), False, span=span), n.Assign(top, b.ZERO, span=span)
        self.ledger.shapes[tape] = (top,)
        numbers = zip((offset, *shape), (top, *self.ledger.shapes[array]), strict=True)
        named = [n.Assign(var, value, span=span) for var, value in numbers if isinstance(var, n.Var)]
        self.ledger.subjects |= {stmt.var: self.ledger.subjects[tape] for stmt in named}
        saves, restores = zip(*(self.keep(stmt.var, span) for stmt in named), strict=True)

        def kept(at: list[n.Var]) -> n.Load:
            return b.load(tape, position(offset, at, strides_of(shape)))

        grow = n.Assign(top, b.add(top, b.product(shape)), span=span), n.Reserve(tape, top, span=span)
        push = b.over(shape, lambda at: b.store(kept(at), b.load(array, *at)), span)
        pop = b.over(shape, lambda at: b.store(b.load(array, *at), kept(at)), span)
        again = n.Allocate(array, shape, False, span=span)
        return (*forward, *named, *saves, *grow, push), (*restores, again, pop, *reverse)


class LoopTapes(Tapes):
    """`room` is a bound on `count` that is known ahead, if there is one."""

    def __init__(self, ledger: Ledger, loop: n.Stmt, count: n.Expr, slot: n.Expr, room: n.Expr | None) -> None:
        super().__init__(ledger, loop.span, count, slot)
        self.counter = loop.var if isinstance(loop, n.For) else None
        self.room, self.is_complete = room, room == count

    def place_for(self, var: n.Var, span: Span) -> n.Var | n.Load:
        assert self.slot is not None
        tape, guard = self.ledger.tape_for(var, 1, span), self.ledger.guards.get(var)
        room, used = (b.select(guard, e, 0) if guard else e for e in (self.room or b.ZERO, self.count))
        self.before.append(n.Allocate(tape, (room,), False, span=span))
        self.ledger.shapes[tape] = (used,)
        if not self.room:
            grow = n.Reserve(tape, b.add(self.slot, 1), span=span)
            self.first.append(n.If(guard, (grow,), span=span) if guard else grow)
        return b.load(tape, self.slot)
