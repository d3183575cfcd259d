"""Copies of arguments that keep their strides, and the memory that they share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from hybrid.base.probes import plain_items

NDArray = np.ndarray[Any, Any]
Allocator = Callable[[int], NDArray]  # gives that many bytes, a multiple of the widest element's size, and so aligned


def _new_bytes(count: int) -> NDArray:
    return np.zeros(count, np.uint8)


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, tuple | list):
        return dict(enumerate(plain_items(value)))
    if type(value) is dict:
        return value
    if isinstance(value, np.ndarray | ModuleType) or callable(value):
        return {}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    slots = [name for cls in type(value).__mro__ for name in getattr(cls, "__slots__", ()) if name[:2] != "__"]
    return {name: getattr(value, name) for name in (*slots, *getattr(value, "__dict__", ())) if hasattr(value, name)}


def arrays_in(value: Any, name: str, enclosing: tuple[int, ...] = ()) -> Iterator[tuple[str, NDArray]]:
    """The arrays in `value`, at any depth, each with the way to write it."""
    if isinstance(value, np.ndarray):
        yield name, value
    elif id(value) not in enclosing:
        for key, part in _parts(value).items():
            path = f"{name}[{key!r}]" if isinstance(value, tuple | list | dict) else f"{name}.{key}"
            yield from arrays_in(part, path, (*enclosing, id(value)))


def fresh_copy(value: Any, allocate: Allocator = _new_bytes) -> Any:
    arrays = {id(array): array for _, array in arrays_in(value, "")}
    copies = {key: array.copy() for key, array in arrays.items() if array.dtype.hasobject}
    copies |= {key: array for key, array in arrays.items() if not array.size}
    for group in sharing_memory([array for key, array in arrays.items() if key not in copies]):
        copies |= _copy_together(group, allocate)
    return _rebuilt(value, copies, ())


def sharing_memory(arrays: list[NDArray]) -> list[list[NDArray]]:
    """Groups of arrays whose stretches of memory overlap."""
    groups: list[list[NDArray]] = []
    end = 0
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups


def _copy_together(group: list[NDArray], allocate: Allocator) -> dict[int, NDArray]:
    widest = max(array.itemsize for array in group)
    low = byte_bounds(group[0])[0] // widest * widest
    size = max(byte_bounds(array)[1] for array in group) - low
    memory = allocate(size + -size % widest)
    copies = {}
    for array in group:
        twin: NDArray = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - low, array.strides)
        twin[...] = array
        twin.flags.writeable = array.flags.writeable
        copies[id(array)] = twin
    return copies


def _rebuilt(value: Any, copies: dict[int, NDArray], enclosing: tuple[int, ...]) -> Any:
    if isinstance(value, np.ndarray):
        return copies[id(value)]
    if id(value) in enclosing:
        return value
    old = _parts(value)
    new = {key: _rebuilt(part, copies, (*enclosing, id(value))) for key, part in old.items()}
    if isinstance(value, list):
        items = copy.copy(value)
        list.__setitem__(items, slice(None), new.values())
        return items
    if type(value) in (dict, set):
        return new if type(value) is dict else value.copy()
    if all(new[key] is old[key] for key in old):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), new.values())
    twin = copy.copy(value)
    for name, part in new.items():
        object.__setattr__(twin, name, part)
    return twin
