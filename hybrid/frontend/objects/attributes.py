"""Reading attributes."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from functools import partial, reduce

from hybrid.frontend.objects import members
from hybrid.frontend.operations import arrays, iteration, scalars
from hybrid.frontend.operations.overrides import refuse_overrides, users_class
from hybrid.frontend.operations.variables import MISSING, reading_inputs, settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import ARRAY_METHODS, NUMBER_METHODS, SEQUENCE_METHODS
from hybrid.frontend.state.values import (
    Group,
    Known,
    Lazy,
    Method,
    Number,
    Record,
    Stored,
    Value,
    constant,
    describe,
    enum_of,
    is_list_input,
    is_number,
    is_sequence,
    pack,
    shape_of,
    type_of,
)

_ADVICE = {
    "append": "Lists cannot grow. Allocate an array that is large enough, count what you store, and use `out[:count]`.",
    "reshape": "Reshape outside the kernel, or index the array with one index for each axis.",
    "ravel": "Use `.flatten()` for a copy, `.flat` in a loop, or np.ndindex(a.shape).",
    "sort": "Put the items in an array, and sort that.",
    "view": "Take the view outside the kernel.",
}


def attribute(cx: Context, owner: Value, name: str) -> Value:
    found = find_attribute(cx, owner, name)
    if found is not None:
        return found
    names = dir(owner.value) if isinstance(owner, Known) else []
    if isinstance(owner, Record):
        names = dir(cx.inputs.objects[owner.probe])
    notes = [f"Did you mean `{other}`?" for other in difflib.get_close_matches(name, names, 1)]
    changes_list = name in ("extend", "insert", "pop", "remove", "clear")
    if name in _ADVICE or changes_list:
        notes = [_ADVICE["append" if changes_list else name]]
    raise cx.error(f"{describe(owner)} has no attribute `{name}` that a kernel can use", *notes)


def find_attribute(cx: Context, owner: Value, name: str, optional: bool = False) -> Value | None:
    with reading_inputs(cx):
        if isinstance(owner, Record) or (isinstance(owner, Known) and (enum_of(owner) or not is_number(owner))):
            found = members.of_object(cx, owner, name, optional)
        elif is_sequence(owner) and users_class(owner):
            found = members.of_sequence(cx, owner, name)
        elif isinstance(owner, Group) and owner.cls is super:
            found = members.of_super(cx, owner, name)
        else:
            return _of_builtin(cx, owner, name)
    return None if found == MISSING else found


def _of_builtin(cx: Context, owner: Value, name: str) -> Value | None:
    refuse_overrides(cx, owner, name)
    if is_sequence(owner) or is_list_input(owner):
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
        if name == "real" or (numpy_only and not type_of(owner).weak):
            settled = settle(cx, owner)
            return settled if name == "real" else constant(getattr(type_of(owner).python_class(0), name))
        return None
    if isinstance(owner, Group) and owner.cls in (range, slice) and name in ("start", "stop", "step"):
        return owner.items[("start", "stop", "step").index(name)]
    return None


def size(cx: Context, array: Stored | Lazy) -> Number:
    one: Number = Known(1)
    return reduce(partial(iteration.calculate, cx, "mul"), shape_of(array), one)


def _of_array(cx: Context, array: Stored | Lazy, name: str) -> Value | None:
    properties: dict[str, Callable[[], Value]] = {
        "shape": lambda: pack(*shape_of(array)),
        "ndim": lambda: Known(len(array.shape)),
        "size": lambda: size(cx, array),
        "dtype": lambda: Known(array.element.dtype),
        "itemsize": lambda: Known(array.element.size),
        "nbytes": lambda: iteration.calculate(cx, "mul", size(cx, array), Known(array.element.size)),
        "T": lambda: arrays.permuted(cx, array, range(len(array.shape))[::-1]),
        "real": lambda: array,
        "flat": lambda: Group(iteration.Flat, (array,)),
    }
    if name in properties:
        return properties[name]()
    return Method(array, name) if name in ARRAY_METHODS else None
