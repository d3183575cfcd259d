"""Lists that change, or whose length is known only at run time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hybrid.frontend.kinds import columns, sites
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import indexing, iteration
from hybrid.frontend.operations.folds import fold
from hybrid.frontend.operations.joins import temporaries
from hybrid.frontend.operations.variables import keepable, placed, snapshot, transfer
from hybrid.frontend.recipes import sequences
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.registry import primitive
from hybrid.frontend.state.values import (
    ABSENT,
    NONE,
    Generator,
    Group,
    Kind,
    Known,
    Lazy,
    Origins,
    Scalar,
    Sites,
    Value,
    is_sequence,
    map_leaves,
    modest,
    origins_of,
    unite,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import shelf_of


def _is_slice(key: Value) -> bool:
    return isinstance(key, Group) and key.cls is slice


def _position(cx: Context, self: Group, key: Value) -> n.Expr:
    return indexing.checked(cx, key, cx.let(columns.count(self), "length"))


def append(cx: Context, self: Group, item: Value, has_room: bool = False) -> Value:
    item = columns.conformed(cx, self.sites, item)
    length = cx.let(columns.count(self), "length")
    if not has_room:
        columns.make_room(cx, self, build.add(length, 1))
    columns.write(cx, self, length, item)
    columns.set_count(cx, self, build.add(length, 1))
    return NONE


@primitive
def _example(cx: Context, self: Group) -> Value:
    """Zeros and empty arrays, in the form of an item. A float if there is none."""

    def zero(model: Value) -> Value:
        if isinstance(model, Group):
            return empty(cx, model.sites) if model.sites else replace(model, items=tuple(map(zero, model.items)))
        transfer(cx, held := placed(model, temporaries("example")), ABSENT)
        return held

    model = sites.item_model(cx, self.sites)
    return Known(0.0) if model == ABSENT else zero(model)


class List(Kind):
    noun, python_class = "a list", list
    changers = frozenset(
        ("append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort", "truncate"),
    ) | {"__setitem__", "__delitem__", "__iadd__", "__imul__"}

    @staticmethod
    def part_models(cx: Context, family: Sites, depth: int) -> tuple[Value, ...]:
        return tuple(map(sites.model_for, (columns.COUNTS, *map(shelf_of, columns.column_types(cx, family, depth)))))

    @primitive
    def __len__(cx: Any, self: Group, /) -> Value:
        return Scalar(columns.count(self), cx.length_origins(self.sites))

    @primitive
    def __getitem__(cx: Any, self: Group, key: Value, /) -> Value:
        if _is_slice(key):
            cx.try_to_fix(modest(cx.length_origins(self.sites)))
            return cx.call(Known(sequences.sliced), [self, key])  # type: ignore[no-any-return]
        if is_sequence(key) and key.cls is tuple and key.items:  # as in `rows[k, i]`
            row = cx.call(Known(List.__getitem__), [self, key.items[0]])
            return indexing.subscript(cx, row, [*map(indexing.Part, key.items[1:])]) if key.items[1:] else row
        index, model = _position(cx, self, key), columns.item_of(cx, self.sites)
        if model == ABSENT:
            cx.fail(IndexError, "the list is empty")
        origins = unite(cx.length_origins(self.sites), origins_of(key))
        item = columns.read(cx, model, columns.columns(cx, self), index)
        return map_leaves(item, lambda leaf: replace(leaf, origins=origins) if isinstance(leaf, Scalar) else leaf)

    @primitive
    def __setitem__(cx: Any, self: Group, key: Value, item: Value, /) -> Value:
        if _is_slice(key):
            return cx.call(Known(sequences.replace_slice), [self, key, item])  # type: ignore[no-any-return]
        item = columns.conformed(cx, self.sites, item)
        columns.write(cx, self, _position(cx, self, key), item)
        return NONE

    @primitive
    def append(cx: Any, self: Group, item: Value, /) -> Value:
        return append(cx, self, item)

    @primitive
    def truncate(cx: Any, self: Group, length: Value, /) -> Value:
        """For recipes, which keep it between 0 and the length."""
        columns.set_count(cx, self, scalars.as_index(cx, length, "a length"))
        return NONE

    def __array__(self: Any) -> Any:
        model = np.asarray(self[0] if len(self) else _example(self))
        array = np.empty((len(self), *model.shape), model.dtype)
        for position in range(len(array)):
            item = self[position]
            if not isinstance(item, tuple) and model.ndim and np.shape(item) != model.shape:
                raise ValueError("the items of an array differ in length")
            array[position] = item
        return array

    __delitem__, __contains__, __eq__, __ne__ = sequences.delete, sequences.contains, sequences.equal, sequences.unequal
    __add__, __radd__, __iadd__ = sequences.joined, sequences.joined_to, sequences.add_in_place
    __mul__, __rmul__, __imul__ = sequences.repeated, sequences.repeated, sequences.repeat_in_place
    extend, insert, pop, remove = sequences.extend, sequences.insert, sequences.pop, sequences.remove
    clear, reverse, sort, copy = sequences.clear, sequences.reverse, sequences.sort, sequences.copy
    index, count, show = sequences.index, sequences.count, sequences.show


def empty(cx: Context, family: Sites, room: n.Expr = build.ZERO) -> Group:
    return columns.new(cx, List, family, room)


def growable(cx: Context, iterable: Value, origins: Origins = None) -> Group:
    """A new list of the iterable's items."""
    site = cx.site
    cx.lengths[site] = None if site in cx.fixed else origins
    family = sites.family(cx, frozenset({site}))
    if is_sequence(iterable):
        return filled(cx, family, iteration.items_of(cx, iterable))
    if not isinstance(iterable, Generator) or iteration.is_mapping(iterable):
        with cx.into():
            steps = iteration.plan(cx, iterable)
        if len(steps.counts) == 1 and not steps.unroll and not isinstance(iterable, Lazy):
            return _tabulated(cx, family, iteration.plan(cx, iterable))
    made = empty(cx, family)
    fold(cx, iterable, NONE, lambda _, item: append(cx, made, item))
    return made


def filled(cx: Context, family: Sites, items: Sequence[Value]) -> Group:
    items = [snapshot(cx, keepable(cx, item)) for item in items]
    for item in items:
        sites.learn(cx, family, item)
    made = empty(cx, family, build.lift(len(items)))
    for item in items:
        append(cx, made, item, has_room=True)
    return made


def _tabulated(cx: Context, family: Sites, steps: iteration.Plan) -> Group:
    """Its columns never move, so its loop can be scheduled like any other."""
    length = cx.let(scalars.natural(cx, steps.counts[0]), "length")
    with cx.into(conditional=True), suppress(Unreachable):
        sites.learn(cx, family, steps.item([Scalar(build.temporary("i"))]))
    made = empty(cx, family, length)
    with cx.loops([length]) as (index,), cx.into(cx.block, conditional=True), suppress(Unreachable):
        columns.write(cx, made, index, columns.conformed(cx, family, steps.item([Scalar(index)])))
    columns.set_count(cx, made, length)
    return made
