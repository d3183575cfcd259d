"""Replace array variables that are rebound, such as swapped buffers, by positions in one growing array.

The reverse sweep must know what each variable stood for at each time. As integers, that is saved like any other value.
An arena never reuses memory, so `u = step(u)` in a loop leaves the very history that its derivative needs.
A nest that rebinds none of them gets a view of each that shares no memory with the others, to treat as any array.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import Sharing
from hybrid.ir.analysis.variables import Variable, mentions, reassigned
from hybrid.ir.derive.memory import Memory
from hybrid.ir.derive.reverse.tapes import Ledger, in_words, position, strides_of
from hybrid.ir.errors import Span
from hybrid.ir.fold import fold
from hybrid.ir.passes.simplify import simplify
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.traverse import blocks, bound_in, find, map_blocks, map_operands, rewrite, substitute, variables
from hybrid.ir.types import ArrayType


def in_arenas(function: n.Function, ledger: Ledger) -> n.Function:
    body = function.body
    memory = Memory(body)
    moving = {*(view.array for view in find(body, n.View)), *reassigned(body)}
    arrays = [variable for variable in variables(body) if isinstance(variable, n.Array)]
    for root in dict.fromkeys(memory(array) for array in arrays if array in moving):
        members = [array for array in arrays if memory(array) is root]
        body = _Arena(members, function, Sharing(body, ()), ledger).placed(body)
    return (
        function if body is function.body else split_variables(simplify(split_variables(replace(function, body=body))))
    )


def _common_shape(arrays: list[n.Array], function: n.Function) -> tuple[n.Expr, ...] | None:
    """That of all these arrays, if it is known from the start and each view is the whole of its base."""
    body = function.body
    shapes = [b.shape(array) for array in arrays if array in function.params]
    shapes += [stmt.shape for stmt in find(body, n.Allocate) if stmt.array in arrays]
    shape = shapes[0]
    if any(array.type.rank != len(shape) for array in arrays) or not bound_in(body).keys().isdisjoint(variables(shape)):
        return None
    views = [view for view in find(body, n.View) if view.array in arrays]
    known = {n.Extent(array, axis): extent for array in arrays for axis, extent in enumerate(shape)}
    given = rewrite(substitute((*shapes, *((view.origin, view.axes) for view in views)), known), fold)
    whole = (b.ZERO,) * len(shape), tuple(n.Axis(axis, extent, b.ONE) for axis, extent in enumerate(shape))
    return shape if given == (shape,) * len(shapes) + (whole,) * len(views) else None


class _Place(NamedTuple):
    offset: n.Var
    extents: Sequence[n.Expr]
    strides: list[n.Expr]


class _Arena:
    def __init__(self, arrays: list[n.Array], function: n.Function, sharing: Sharing, ledger: Ledger) -> None:
        self.span, self.sharing, self.ledger = function.span, sharing, ledger
        self.given = [array for array in arrays if array in function.params]  # only read, so copied in for their views
        self.own = [array for array in arrays if array not in self.given]
        named = next((array for array in self.own if not array.temporary), self.own[0])
        self.array, self.top = replace(named, type=ArrayType(named.type.element, 1)), b.temporary("top")
        shape = _common_shape(arrays, function)
        self.places = {
            array: _Place(b.temporary("offset"), shape, strides_of(shape))
            if shape is not None
            else _Place(
                b.temporary("offset"),
                [b.temporary("extent") for _ in range(array.type.rank)],
                [
                    b.ONE if array.type.unit_stride and axis == array.type.rank - 1 else b.temporary("stride")
                    for axis in range(array.type.rank)
                ],
            )
            for array in arrays
        }
        self.descriptors = {
            *find(tuple((place.offset, *place.extents, *place.strides) for place in self.places.values()), n.Var)
        }
        self.descriptors -= {*function.params}

    def count(self, root: object) -> int:
        found: Counter[Variable] = mentions(root)
        return sum(found[array] for array in self.own)

    def placed(self, block: n.Block) -> n.Block:
        """The arena lives in the innermost block that has all its arrays."""
        total = self.count(block)
        for at, stmt in enumerate(() if self.given else block):
            if any(self.count(inner) == total for inner in blocks(stmt)):
                placed = map_blocks(stmt, lambda inner: self.placed(inner) if self.count(inner) else inner)
                return (*block[:at], placed, *block[at + 1 :])
        span = next((stmt.span for stmt in find(block, n.View) if stmt.array in self.own), self.span)
        self.ledger.subjects[self.array] = f"each array that {in_words(self.array)} stands for", span
        start: list[n.Stmt] = [n.Allocate(self.array, (b.ZERO,), True, span=span), n.Assign(self.top, b.ZERO)]
        for param in self.given:
            start += *self.allocation(param, b.shape(param), span), self.copy_of(param)
        return (*start, *self.block(block))

    def copy_of(self, param: n.Array) -> n.Stmt:
        return b.over(b.shape(param), lambda at: b.store(self.element(param, at), b.load(param, *at)), self.span)

    def element(self, array: n.Array, indices: Sequence[n.Expr]) -> n.Load:
        place = self.places[array]
        return b.load(self.array, position(place.offset, indices, place.strides))

    def bind(self, array: n.Array, offset: n.Expr, extents: Sequence[n.Expr], strides: Sequence[n.Expr]) -> n.Block:
        place = self.places[array]
        pairs = zip((place.offset, *place.extents, *place.strides), (offset, *extents, *strides), strict=True)
        moves = [
            (var, b.temporary(var.name), value)
            for var, value in pairs
            if isinstance(var, n.Var) and var in self.descriptors
        ]
        return *(n.Assign(held, value) for _, held, value in moves), *(n.Assign(var, held) for var, held, _ in moves)

    def allocation(self, array: n.Array, shape: Sequence[n.Expr], span: Span) -> n.Block:
        end = n.Assign(self.top, b.add(self.top, b.product(self.places[array].extents)), span=span)
        return *self.bind(array, self.top, shape, strides_of(shape)), end, n.Reserve(self.array, self.top, span=span)

    def block(self, block: n.Block) -> n.Block:
        result: list[n.Stmt] = []
        untouched: set[n.Array] = set()
        for stmt in block:
            result += self.statement(stmt, untouched)
            untouched.difference_update(variables(stmt))
            untouched.update([stmt.array] if isinstance(stmt, n.Allocate) else ())
        return tuple(result)

    def statement(self, stmt: n.Stmt, untouched: set[n.Array]) -> n.Block:
        if isinstance(stmt, n.For | n.While) and bound_in((stmt,)).keys().isdisjoint(self.own):
            used = dict.fromkeys(element.array for element in find(stmt, n.Load) if element.array in self.own)
            views = {array: replace(array) for array in used if self.sharing.partners(stmt, array).isdisjoint(used)}
            self.ledger.blank.update(view for array, view in views.items() if array in untouched)
            return *(self.view(view, old, stmt.span) for old, view in views.items()), self.through(stmt, views)
        stmt = map_operands(stmt, lambda part: self.through(part, {}))
        if isinstance(stmt, n.Allocate) and stmt.array in self.places:
            return self.allocation(stmt.array, stmt.shape, stmt.span)
        if isinstance(stmt, n.View) and stmt.array in self.places:
            base = self.places[stmt.base]
            strides = [b.ZERO if a.along is None else b.mul(base.strides[a.along], a.step) for a in stmt.axes]
            offset, extents = position(base.offset, stmt.origin, base.strides), [axis.extent for axis in stmt.axes]
            return self.bind(stmt.array, offset, extents, strides_of(extents) if stmt.remap else strides)
        return (map_blocks(stmt, self.block),)

    def view(self, view: n.Array, array: n.Array, span: Span) -> n.View:
        place = self.places[array]
        axes = tuple(n.Axis(0, extent, stride) for extent, stride in zip(place.extents, place.strides, strict=True))
        return n.View(view, self.array, (place.offset,), axes, opaque=True, span=span)

    def through(self, root: Any, views: dict[n.Array, n.Array]) -> Any:
        """With elements reached through these views, or else in the arena itself."""

        def change(node: Any) -> Any:
            match node:
                case n.Load(array, indices) if array in self.own:
                    return replace(node, array=views[array]) if array in views else self.element(array, indices)
                case n.Extent(array, axis) if array in self.own:
                    return self.places[array].extents[axis]
            return node

        return rewrite(root, change)
