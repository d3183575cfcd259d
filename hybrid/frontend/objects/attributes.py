"""Reading attributes."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import members
from hybrid.frontend.operations import arrays, indexing, iteration, views
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.overrides import override, refuse_overrides, users_class
from hybrid.frontend.operations.variables import MISSING, reading_inputs, settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import ARRAY_METHODS, NUMBER_METHODS, SEQUENCE_METHODS
from hybrid.frontend.state.values import (
    Either,
    Group,
    Kind,
    Known,
    Lazy,
    Method,
    Number,
    Record,
    Scalar,
    Stored,
    Value,
    constant,
    describe,
    enum_of,
    from_expr,
    is_kind,
    is_list_input,
    is_number,
    is_sequence,
    pack,
    shape_of,
    type_of,
)
from hybrid.ir import build
from hybrid.ir import nodes as n

_ADVICE = {
    "strides": "Use reshape, np.broadcast_to or sliding_window_view for a view.",
    "ctypes": "Pass the array itself to a helper.",
}
_GROWS = ("append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort", "count", "copy", "truncate")


def attribute(cx: Context, owner: Value, name: str) -> Value:
    if is_kind(owner, Either):
        return each_case(cx, lambda case: attribute(cx, case, name), owner)
    found = find_attribute(cx, owner, name)
    if found is not None:
        return found
    names = dir(owner.value) if isinstance(owner, Known) else []
    if isinstance(owner, Record):
        names = dir(cx.inputs.objects[owner.probe])
    notes = [f"Did you mean `{other}`?" for other in difflib.get_close_matches(name, names, 1)]
    if name in _ADVICE:
        notes = [_ADVICE[name]]
    raise cx.error(f"{describe(owner)} has no attribute `{name}` that a kernel can use", *notes)


def find_attribute(cx: Context, owner: Value, name: str, optional: bool = False) -> Value | None:
    with reading_inputs(cx):
        if isinstance(owner, Record) or (isinstance(owner, Known) and (enum_of(owner) or not is_number(owner))):
            found = members.of_object(cx, owner, name, optional)
        elif is_sequence(owner) and users_class(owner):
            found = members.of_sequence(cx, owner, name)
        elif is_kind(owner):
            return _of_kind(cx, owner, name)
        elif isinstance(owner, Group) and owner.cls is super:
            found = members.of_super(cx, owner, name)
        else:
            return _of_builtin(cx, owner, name)
    return None if found == MISSING else found


def _of_kind(cx: Context, owner: Group, name: str) -> Value | None:
    kind: Any = owner.cls
    is_offered = cx.scope.home.is_library or hasattr(kind.python_class, name)
    if is_offered and name in kind.fields:
        return owner.items[int(kind.fields.index(name))]
    if hasattr(kind, "attribute") and (found := kind.attribute(cx, owner, name)) is not None:
        return found  # type: ignore[no-any-return]
    function = override(cx, owner, name) if is_offered else None
    return function and Method(owner, name, function)


def _of_builtin(cx: Context, owner: Value, name: str) -> Value | None:
    refuse_overrides(cx, owner, name)
    if is_sequence(owner) or is_list_input(owner):
        if name in _GROWS:
            indexing.let_grow(cx, owner)
        return Method(owner, name) if name in SEQUENCE_METHODS else None
    if isinstance(owner, Stored | Lazy):
        return _of_array(cx, owner, name)
    if enum_of(owner) and name in ("value", "real"):
        return scalars.as_integer(cx, owner, "its value")
    if is_number(owner):
        if name in NUMBER_METHODS or (
            name in ARRAY_METHODS and name not in ("fill", "flatten", "sort") and not type_of(owner).weak
        ):
            return Method(owner, name)
        numpy_only = name in ("dtype", "shape", "ndim", "size", "itemsize")
        if name in ("real", "imag") and type_of(owner).is_complex:
            return from_expr(scalars.op(cx, name, cx.let(scalars.natural(cx, owner))))
        if name in ("real", "imag") or (numpy_only and (cx.numba or not type_of(owner).weak)):
            settled, zero = (
                settle(cx, owner),
                (type_of(owner).dtype.type if numpy_only else type_of(owner).python_class)(0),
            )
            return settled if name == "real" else constant(getattr(zero, name))
        return None
    if isinstance(owner, Group) and owner.cls in (range, slice) and name in ("start", "stop", "step"):
        return owner.items[("start", "stop", "step").index(name)]
    return None


def size(cx: Context, array: Stored | Lazy) -> Number:
    one: Number = Known(1)
    return reduce(partial(iteration.calculate, cx, "mul"), shape_of(array), one)


class Flags(Kind):
    noun, python_class = "the flags of an array", object

    @staticmethod
    def attribute(cx: Context, flags: Group, name: str) -> Value | None:
        (array,) = flags.items
        assert isinstance(array, Stored)
        if name not in ("c_contiguous", "contiguous"):
            return None
        return Known(True) if views.is_dense(cx, array) else Scalar(n.Dense(array.array))


def _zeros_like(array: Stored | Lazy) -> Lazy:
    return Lazy(array.element, array.shape, array.sizes, (), lambda _: build.constant(0, array.element))


def _of_array(cx: Context, array: Stored | Lazy, name: str) -> Value | None:
    properties: dict[str, Callable[[], Value]] = {
        "shape": lambda: pack(*shape_of(array)),
        "ndim": lambda: Known(len(array.shape)),
        "size": lambda: size(cx, array),
        "dtype": lambda: Known(array.element.dtype),
        "itemsize": lambda: Known(array.element.size),
        "nbytes": lambda: iteration.calculate(cx, "mul", size(cx, array), Known(array.element.size)),
        "T": lambda: arrays.permuted(cx, array, range(len(array.shape))[::-1]),
        "real": lambda: views.part_of(cx, array, "real") if array.element.is_complex else array,
        "imag": lambda: views.part_of(cx, array, "imag") if array.element.is_complex else _zeros_like(array),
        "flags": lambda: Group(Flags, (arrays.stored(cx, array),)),
        "flat": lambda: Group(iteration.Flat, (array,)),
    }
    if name in properties:
        return properties[name]()
    return Method(array, name) if name in ARRAY_METHODS else None
