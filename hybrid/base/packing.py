"""Lists, dicts and sets on their way into a kernel, as one array for each number or array in an item."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from hybrid.base.lent import Lent, Shelf
from hybrid.base.probes import Description, array_type, scalar_type
from hybrid.ir import record
from hybrid.ir.types import ArrayType, ScalarType

_DEEPEST = 8


class Unlike(Exception):
    """The items are not all of one type, or of one that no column can hold."""


@record
class Tuples:
    cls: type
    items: tuple[Form, ...]


@record
class Lists:
    """Its columns are the lengths, and then the item's. A dict's items are its pairs."""

    cls: type  # list, dict or set
    item: Form | None  # unless all are empty
    repeats: bool = False  # one object is there twice


Form = ScalarType | ArrayType | Tuples | Lists


def container_class(value: object) -> type | None:
    """Numba's typed containers count as Python's."""
    cls = type(value)
    if cls.__module__.startswith("numba.typed."):
        return dict if isinstance(value, Mapping) else set if isinstance(value, Set) else list
    return cls if cls in (list, dict, set) else None


def packed(container: Any) -> tuple[Any, ...]:
    """Its form, its length as an array that remembers it, and its columns. Nothing if the items are unlike."""
    try:
        items = _items(container)
        form, columns = _columns(items, 0)
    except Unlike:
        return ()
    return Description(form), Lent.of(np.array([len(items)]), container), *columns


def _items(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, Mapping) else container)


def _columns(items: Sequence[Any], depth: int) -> tuple[Form | None, list[Any]]:
    if not items:
        return None, []
    if len(set(map(type, items))) > 1 or depth > _DEEPEST:
        raise Unlike
    first = items[0]
    if scalar := scalar_type(first):
        try:
            return scalar, [np.array(items, scalar.dtype)]
        except OverflowError:
            raise Unlike from None
    if type(first) is np.ndarray:
        return (shelf := _shelved(items)).item, [shelf]
    if type(first) is tuple or (isinstance(first, tuple) and not type(first).__dictoffset__):
        if len(set(map(len, items))) > 1:
            raise Unlike
        parts = [_columns(column, depth + 1) for column in zip(*items, strict=True)]
        return Tuples(type(first), tuple(form for form, _ in parts if form)), [c for _, some in parts for c in some]
    if cls := container_class(first):
        return _nested(cls, items, depth)
    raise Unlike


def _nested(cls: type, containers: Sequence[Any], depth: int) -> tuple[Lists, list[Any]]:
    """The items of all of them follow each other in the columns."""
    rows = list(map(_items, containers))
    item, columns = _columns([each for row in rows for each in row], depth + 1)
    repeats = len(set(map(id, containers))) < len(containers)
    return Lists(cls, item, repeats), [np.array(list(map(len, rows))), *columns]


def _shelved(arrays: Sequence[Any]) -> Shelf:
    types = set(map(array_type, arrays))
    loose = {each and replace(each, unit_stride=False) for each in types}
    item = types.pop() if len(types) == 1 else loose.pop() if len(loose) == 1 else None
    if item is None:
        raise Unlike
    return Shelf.holding(arrays, item)


def written_back(container: Any, contents: Any, is_deep: bool) -> None:
    """If `is_deep`, only the containers inside it have changed."""
    if is_deep and isinstance(container, tuple | Sequence | Mapping):
        old, new = (each.values() if isinstance(each, Mapping) else each for each in (container, contents))
        for inner, changed in zip(old, new, strict=True):
            if container_class(inner) or isinstance(inner, tuple):
                written_back(inner, changed, isinstance(inner, tuple))
    elif isinstance(contents, list):
        container.clear()
        container.extend(contents)
    else:
        container.clear()
        (container.update if isinstance(contents, dict) else container.__ior__)(contents)
