"""Arrays of records: their bytes, with a last axis for those of one record, and a view of each field.

With no other axis it is one record, which as in NumPy is a view.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import arrays, indexing, picking, views
from hybrid.frontend.operations.indexing import ELLIPSIS, EVERYTHING, Part
from hybrid.frontend.operations.variables import snapshot
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import primitive
from hybrid.frontend.state.values import (
    NONE,
    Group,
    Kind,
    Known,
    Lazy,
    Number,
    Stored,
    Value,
    as_element,
    describe,
    is_kind,
    is_number,
    is_sequence,
    map_leaves,
    python_value,
    shape_of,
)
from hybrid.ir import build
from hybrid.ir.types import OF_DTYPE, ScalarType

BYTE = ScalarType("uint8")


def is_record_dtype(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and bool(dtype.names) and not dtype.hasobject


def bytes_of(records: Any) -> Any:
    return np.asarray(records)[..., None].view(np.uint8)


def over(cx: Context, dtype: np.dtype[Any], raw: Stored) -> Group:
    """A field that no kernel can use, such as a string, is None."""

    def field(own: np.dtype[Any], offset: int, *_: object) -> Value:
        if not (own.base in OF_DTYPE or is_record_dtype(own)) or not own.itemsize:
            return NONE
        span = Group(slice, (Known(offset), Known(offset + own.itemsize), NONE))
        part = _stored(indexing.locate(cx, raw, [Part(ELLIPSIS), Part(span)]))
        if own.names:
            return over(cx, own, part)
        row = views.reinterpreted(cx, part, OF_DTYPE[own.base])
        if len(own.shape) > 1:
            return views.reshaped(cx, row, [*shape_of(row)[:-1], *map(Known, own.shape)])
        return row if own.shape else _stored(indexing.locate(cx, row, [Part(ELLIPSIS), Part(Known(0))]))

    assert dtype.fields and dtype.names
    return Group(Records, (Known(dtype), raw, *(field(*dtype.fields[name]) for name in dtype.names)))


def allocate(cx: Context, shape: Sequence[Number], dtype: np.dtype[Any]) -> Group:
    return over(cx, dtype, arrays.allocate(cx, [*shape, Known(dtype.itemsize)], BYTE, zeroed=True))


def _stored(value: object) -> Stored:
    assert isinstance(value, Stored)
    return value


def _dtype(self: Group) -> np.dtype[Any]:
    return python_value(self.items[0])  # type: ignore[no-any-return]


def _raw(self: Group) -> Stored:
    return _stored(self.items[1])


def _field(cx: Context, self: Group, name: str) -> Value:
    names = _dtype(self).names or ()
    if name not in names:
        raise cx.error(f"there is no field `{name}`", f"The fields are {', '.join(names)}.")
    if (field := self.items[2 + names.index(name)]) == NONE:
        raise cx.error(f"a kernel cannot use the field `{name}`, which is {_dtype(self)[name]}")
    return field


def _name_in(self: Group, key: Value) -> str | None:
    if isinstance(key, Known) and isinstance(key.value, str):
        return key.value
    is_numbered = len(_raw(self).sizes) == 1 and isinstance(key, Known) and is_number(key)
    return dict(enumerate(_dtype(self).names or ())).get(python_value(key)) if is_numbered else None


def _parts(key: Value) -> list[Part]:
    parts = [Part(each, from_end=True) for each in (key.items if is_sequence(key) and key.cls is tuple else (key,))]
    return [*parts, Part(EVERYTHING)] if any(part.value == ELLIPSIS for part in parts) else parts


def _selected(cx: Context, self: Group, key: Value) -> Group:
    raw, parts = _raw(self), _parts(key)
    if sum(part.value not in (NONE, ELLIPSIS) for part in parts) >= len(raw.sizes) + (parts[-1].value is EVERYTHING):
        cx.misfit(IndexError, f"too many indices for records with {len(raw.sizes) - 1} dimensions")
    if picking.picks(raw, parts):
        return over(cx, _dtype(self), arrays.stored(cx, picking.gather(cx, raw, parts)))
    if not all(is_number(part.value) for part in parts):
        return over(cx, _dtype(self), _stored(indexing.locate(cx, raw, parts)))
    # Checked once, and then the same for each field. Those that nothing reads cost nothing.
    position = [indexing.checked(cx, part.value, extent) for part, extent in zip(parts, raw.shape, strict=False)]

    def row(leaf: Value) -> Value:
        return indexing.view_at(cx, leaf, position) if isinstance(leaf, Stored) else leaf

    return Group(Records, tuple(map_leaves(item, row) for item in self.items))


def _assign(cx: Context, target: Value, value: Value) -> None:
    if isinstance(target, Stored):
        arrays.store(cx, target, value)
        return
    assert isinstance(target, Group)
    names = _dtype(target).names or ()
    if is_kind(value, Records) and _dtype(value) == _dtype(target):
        arrays.store(cx, _raw(target), _raw(value))
    elif is_number(value) or (is_sequence(value) and len(value.items) == len(names) and value.cls is not list):
        for position, name in enumerate(names):
            _assign(cx, _field(cx, target, name), value.items[position] if isinstance(value, Group) else value)
    else:
        raise cx.error(f"{describe(value)} cannot be stored in records", "Give a record, or a value for each field.")


class Records(Kind):
    noun, python_class = "an array of records", np.ndarray

    @staticmethod
    def boxed(dtype: np.dtype[Any], raw: Any, *_: Any) -> Any:
        return raw.view(dtype)[..., 0][()]

    @staticmethod
    def attribute(cx: Context, self: Group, name: str) -> Value | None:
        raw = _raw(self)
        if name in (_dtype(self).names or ()) and (len(raw.sizes) == 1 or not hasattr(np.ndarray, name)):
            return as_element(_field(cx, self, name))
        if name in ("dtype", "itemsize"):
            return self.items[0] if name == "dtype" else Known(_dtype(self).itemsize)
        if name in ("shape", "ndim", "size"):
            outline = Lazy(BYTE, raw.shape[:-1], raw.sizes[:-1], (), lambda _: build.constant(0, BYTE))
            return attributes.attribute(cx, outline, name)
        return None

    @primitive
    def __len__(cx: Any, self: Group, /) -> Value:
        return shape_of(_raw(self))[0] if len(_raw(self).sizes) > 1 else Known(len(self.items) - 2)

    @primitive
    def __getitem__(cx: Any, self: Group, key: Value, /) -> Value:
        name = _name_in(self, key)
        return _selected(cx, self, key) if name is None else as_element(_field(cx, self, name))

    @primitive
    def __setitem__(cx: Any, self: Group, key: Value, value: Value, /) -> Value:
        value = snapshot(cx, value, ())
        if (name := _name_in(self, key)) is not None:
            _assign(cx, _field(cx, self, name), value)
        elif not picking.picks(_raw(self), _parts(key)):
            _assign(cx, _selected(cx, self, key), value)
        else:
            _assign(cx, picked := _selected(cx, self, key), value)
            picking.assign(cx, _raw(self), _parts(key), _raw(picked))
        return NONE

    @primitive
    def __setattr__(cx: Any, self: Group, name: Value, value: Value, /) -> Value:  # type: ignore[misc]
        _assign(cx, _field(cx, self, python_value(name)), value)
        return NONE

    @primitive
    def copy(cx: Any, self: Group, /) -> Value:
        return over(cx, _dtype(self), arrays.copy(cx, _raw(self)))
