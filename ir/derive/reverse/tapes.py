"""Carry values from a run of a loop's body, or of a branch, to its reverse.

A tape has a place for each iteration, and no counter that would make the loop serial. It grows only in a loop whose
length is not known ahead. Arrays whose shapes vary from run to run go on a stack instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.derive.changes import Steps
from hybrid.ir.errors import Span
from hybrid.ir.traverse import bound_in, cold, renamed, rewrite, variables
from hybrid.ir.types import INT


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
    subjects: dict[n.Var | n.Array, tuple[str, Span]] = field(default_factory=dict)  # what each keeps, in words
    stacks: dict[n.Array, n.Array] = field(default_factory=dict)  # each of a pair, and the other
    blank: set[n.Array] = field(default_factory=set)  # views whose old contents nothing has read

    def allocate(self, array: n.Array, shape: tuple[n.Expr, ...], span: Span, zeroed: bool = False) -> n.Allocate:
        self.shapes[array] = shape
        return n.Allocate(array, shape, zeroed, span=span)

    def tape_for(self, kept: n.Var | n.Array, rank: int, span: Span) -> n.Array:
        tape = b.scratch(f"{kept.name}_tape", kept.type if isinstance(kept, n.Var) else kept.type.element, rank)
        self.subjects[tape] = self.subjects.get(kept, (in_words(kept), span))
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
        if array in self.ledger.stacks:  # it simply goes on growing
            self.before.append(made)
            return tuple(stmt for stmt in forward if stmt is not made), reverse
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
        """Each run ends by pushing a copy of the array, and its reverse begins by popping that.

        A second stack has the shapes, after two numbers that say how full the two are.
        """
        array, span = made.array, made.span
        stack, shapes = self.ledger.tape_for(array, 1, span), b.scratch("shapes", INT)
        self.ledger.stacks |= {stack: shapes, shapes: stack}
        self.before += n.Allocate(stack, (b.ZERO,), False, span=span), n.Allocate(shapes, (b.lift(2),), True, span=span)
        top, at, shape = b.temporary("top"), b.temporary("at"), tuple(b.temporary("extent") for _ in made.shape)
        full, rank, size = [b.load(shapes, k) for k in (0, 1)], len(shape), b.product(shape)
        places = [b.load(shapes, b.add(at, 2 + axis)) for axis in range(rank)]

        def kept(indices: list[n.Var]) -> n.Load:
            return b.load(stack, position(top, indices, strides_of(shape)))

        push, pop = Steps(span), Steps(span)
        for var, value in zip((top, at, *shape), (*full, *self.ledger.shapes[array]), strict=True):
            push.set(var, value)
        push.add(n.Reserve(stack, b.add(top, size)))
        push.add(n.Reserve(shapes, b.add(at, 2 + rank)))
        for place, value in zip((*full, *places), (b.add(top, size), b.add(at, rank), *shape), strict=True):
            push.set(place, value)
        # Each ragged loop has such copies, which are too many to schedule.
        push.block += cold((b.over(shape, lambda at: b.store(kept(at), b.load(array, *at)), span),))
        pop.set(at, b.sub(b.cast(full[1], INT), rank))
        for var, place in zip(shape, places, strict=True):
            pop.set(var, place)
        pop.set(top, b.sub(b.cast(full[0], INT), size))
        for place, var in zip(full, (top, at), strict=True):
            pop.set(place, var)
        pop.add(n.Allocate(array, shape, False))
        pop.block += cold((b.over(shape, lambda at: b.store(b.load(array, *at), kept(at)), span),))
        return (*forward, *push.block), (*renamed(tuple(pop.block), (top, at, *shape)), *reverse)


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
