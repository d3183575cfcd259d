"""Dicts and sets: lists of their entries, in the order in which they came, and a hash table of their numbers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hybrid.frontend.kinds import columns, lists, sites
from hybrid.frontend.kinds.lists import List
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.recipes.primitives import refuse
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import primitive
from hybrid.frontend.state.values import Group, Kind, Known, Sites, Value, python_value
from hybrid.ir.types import INT

_DEAD = -1  # the hash of an entry that has been deleted is this, or less
_LISTS = "entry_keys", "entry_values", "hashes", "slots"


@primitive
def _made(cx: Context, cls: Value, *parts: Value) -> Value:
    return Group(python_value(cls), parts)


@primitive
def _as_key(cx: Context, keys: Group, key: Value) -> Value:
    return columns.conformed(cx, keys.sites, key) if sites.is_declared(cx, keys.sites) else scalars.present(cx, key)


def _hash(key: Any) -> int:
    """Not negative, and the same for equal numbers of any types. In int64, since a Python constant would not wrap."""
    if isinstance(key, tuple):
        bits = np.int64(0)
        for part in key:
            bits = bits * 31 + _hash(part)
    elif isinstance(key, (float, np.floating)):
        number = np.float64(key)
        bits = np.int64(number) if abs(number) < 2.0**63 and number == np.floor(number) else number.view(np.int64)
    elif isinstance(key, (int, np.integer, np.bool_)):
        bits = np.int64(key)
    else:
        refuse("a key must be a number or a tuple of numbers", "For names, use a named tuple or an IntEnum.")
    bits = (bits ^ (bits >> 32)) * -0x61C8864680B583EB
    return int((bits ^ (bits >> 29)) & 0x7FFF_FFFF_FFFF_FFFF)


def _search(table: Any, key: Any, code: int) -> tuple[int, int]:
    """The number of the key's entry or -1, and the slot at which the search ended."""
    mask = len(table.slots) - 1
    slot = code & mask
    while (entry := table.slots[slot]) >= 0:
        if table.hashes[entry] == code and table.entry_keys[entry] == key:
            break
        slot = (slot + 1) & mask
    return entry, slot


def _entry(table: Any, key: Any) -> int:
    key = _as_key(table.entry_keys, key)
    return _search(table, key, _hash(key))[0]


def _rebuild(table: Any) -> None:
    """Drops the dead entries, and leaves at least three slots for each of the others."""
    kept = 0
    for entry in range(len(table.hashes)):
        if table.hashes[entry] > _DEAD:
            table.entry_keys[kept], table.entry_values[kept] = table.entry_keys[entry], table.entry_values[entry]
            table.hashes[kept] = table.hashes[entry]
            kept += 1
    for entries in table.entry_keys, table.entry_values, table.hashes:
        entries.truncate(kept)
    size = 8
    while size < 3 * kept:
        size *= 2
    table.slots.truncate(0)
    for _ in range(size):
        table.slots.append(-1)
    for entry in range(kept):
        slot = table.hashes[entry] & (size - 1)
        while table.slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        table.slots[slot] = entry


def _put(table: Any, key: Any, value: Any) -> None:
    key = _as_key(table.entry_keys, key)
    code = _hash(key)
    entry, slot = _search(table, key, code)
    if entry >= 0:
        table.entry_values[entry] = value
        return
    table.slots[slot] = len(table.hashes)
    table.entry_keys.append(key)
    table.entry_values.append(value)
    table.hashes.append(code)
    table.size[0] += 1
    if 2 * len(table.hashes) > len(table.slots):
        _rebuild(table)


def _kill(table: Any, entry: int) -> None:
    table.hashes[entry] = _DEAD
    table.size[0] -= 1


def _found(table: Any, key: Any) -> int:
    if (entry := _entry(table, key)) < 0:
        raise KeyError(f"{key}")
    return entry


class _Table(Kind):
    fields = (*_LISTS, "size")

    @staticmethod
    def part_models(cx: Context, family: Sites, depth: int) -> tuple[Value, ...]:
        parts = (columns.whole_model(cx, Group(List, (), each), depth) for each in _families(cx, family))
        return *parts, sites.model_for(columns.COUNTS)

    def __len__(self: Any) -> int:
        return int(self.size[0])

    def __contains__(self, key: Any) -> bool:
        return _entry(self, key) >= 0

    def clear(self: Any) -> None:
        self.hashes.truncate(0)
        self.size[0] = 0
        _rebuild(self)


class Entries(Kind):
    """What a loop over a dict walks: its keys, values or items, with none dead among them."""

    noun, python_class = "a view of a dict", object
    fields = "table", "which", "length"

    def __len__(self: Any) -> Any:
        return self.length

    def __getitem__(self: Any, entry: int) -> Any:
        table = self.table
        if len(table) != self.length or len(table.hashes) != self.length:
            raise RuntimeError("dictionary changed size during iteration")
        if self.which == "items":
            return table.entry_keys[entry], table.entry_values[entry]
        return table.entry_keys[entry] if self.which == "keys" else table.entry_values[entry]


class View(Kind):
    noun, python_class = "a view of a dict", object
    fields = "table", "which"

    def __items__(self: Any) -> Any:
        if len(self.table) != len(self.table.hashes):
            _rebuild(self.table)
        return _made(Entries, self.table, self.which, len(self.table))

    def __len__(self: Any) -> int:
        return len(self.table)

    def __contains__(self: Any, value: Any) -> bool:
        return value in self.table if self.which == "keys" else any(each == value for each in self)


class Dict(_Table):
    noun, python_class = "a dict", dict
    changers = frozenset(("__setitem__", "__delitem__", "clear", "pop", "popitem", "setdefault", "update"))
    __setitem__ = _put

    @staticmethod
    def boxed(keys: list[Any], values: list[Any], hashes: list[int], *_: Any) -> Any:
        return {key: value for key, value, code in zip(keys, values, hashes, strict=True) if code > _DEAD}

    def __getitem__(self: Any, key: Any) -> Any:
        return self.entry_values[_found(self, key)]

    def __delitem__(self, key: Any) -> None:
        _kill(self, _found(self, key))

    def __items__(self) -> Any:
        return self.keys()

    def keys(self) -> Any:
        return _made(View, self, "keys")

    def values(self) -> Any:
        return _made(View, self, "values")

    def items(self) -> Any:
        return _made(View, self, "items")

    def get(self: Any, key: Any, default: Any = None) -> Any:
        return default if (entry := _entry(self, key)) < 0 else self.entry_values[entry]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self: Any, key: Any, *default: Any) -> Any:
        if default and key not in self:
            return default[0]
        _kill(self, entry := _found(self, key))
        return self.entry_values[entry]

    def popitem(self: Any) -> Any:
        if not len(self):
            raise KeyError("popitem(): dictionary is empty")
        entry = len(self.hashes) - 1
        while self.hashes[entry] < 0:
            entry = -2 - self.hashes[entry] if self.hashes[entry] < _DEAD else entry - 1
        _kill(self, entry)
        self.hashes[-1] = -2 - max(entry - 1, 0)  # where the next search is to go on
        return self.entry_keys[entry], self.entry_values[entry]

    def update(self, other: Any) -> None:
        for key, value in other.items() if isinstance(other, dict) else other:
            self[key] = value

    def copy(self) -> Any:
        return {key: value for key, value in self.items()}


class Set(_Table):
    noun, python_class = "a set", set
    changers = frozenset(("add", "clear", "discard", "remove", "update", "difference_update", "__ior__", "__isub__"))

    @staticmethod
    def boxed(*parts: Any) -> Any:
        return set(Dict.boxed(*parts))

    def __items__(self) -> Any:
        refuse("a set has no order that a kernel could keep to", "Loop over `sorted()` of it, or use a dict's keys.")

    def in_any_order(self: Any) -> Any:
        return _made(View, self, "keys")

    def add(self, key: Any) -> None:
        _put(self, key, None)

    def remove(self, key: Any) -> None:
        _kill(self, _found(self, key))

    def discard(self, key: Any) -> None:
        if (entry := _entry(self, key)) >= 0:
            _kill(self, entry)

    def update(self, other: Any) -> None:
        for key in _in_any_order(other):
            self.add(key)

    def difference_update(self, other: Any) -> None:
        for key in list(_in_any_order(other)):
            self.discard(key)

    def copy(self) -> Any:
        return {key for key in self.in_any_order()}

    def union(self, other: Any) -> Any:
        both = self.copy()
        both.update(other)
        return both

    def intersection(self, other: Any) -> Any:
        return {key for key in _in_any_order(other) if key in self}

    def difference(self, other: Any) -> Any:
        rest = self.copy()
        rest.difference_update(other)
        return rest

    def symmetric_difference(self, other: Any) -> Any:
        return self.union(other).difference(self.intersection(other))

    def isdisjoint(self, other: Any) -> bool:
        return not any(key in self for key in _in_any_order(other))

    def issuperset(self, other: Any) -> bool:
        return all(key in self for key in _in_any_order(other))

    def issubset(self, other: Any) -> bool:
        return len(self.intersection(other)) == len(self)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, set) and len(self) == len(other) and self.issuperset(other)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(other) and self.issubset(other)

    def __gt__(self, other: Any) -> bool:
        return len(self) > len(other) and self.issuperset(other)

    __or__, __and__, __sub__, __xor__ = union, intersection, difference, symmetric_difference
    __ior__, __isub__ = update, difference_update
    __le__, __ge__ = issubset, issuperset


def _in_any_order(items: Any) -> Any:
    return Set.in_any_order(items) if isinstance(items, set) else items


def _families(cx: Context, family: Sites) -> list[Sites]:
    families = [sites.inner(family, name) for name in _LISTS]
    for numbers in families[2:]:
        sites.learn(cx, numbers, sites.model_for(INT))
    return families


def empty(cx: Context, cls: type, family: Sites) -> Group:
    *entries, slots = _families(cx, family)
    parts = [*(lists.empty(cx, each) for each in entries), lists.filled(cx, slots, [Known(-1)] * 4)]
    size = arrays.allocate(cx, [Known(1)], columns.COUNTS.element, zeroed=True)
    return Group(cls, (*parts, replace(size, sizes=(None,))), family)


def declare(cx: Context, family: Sites, key: Value, value: Value) -> None:
    for name, model in zip(_LISTS, (key, value), strict=False):
        sites.learn(cx, sites.inner(family, name), model, declared=True)
