"""Reading attributes."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable
from enum import Enum
from functools import partial, reduce
from types import FunctionType, ModuleType

import numpy as np

from hybrid import probes
from hybrid.frontend import arrays, iteration
from hybrid.frontend.context import Context
from hybrid.frontend.inputs import LIBRARIES, package_of
from hybrid.frontend.library.registry import ARRAY_METHODS, NUMBER_METHODS, SEQUENCE_METHODS
from hybrid.frontend.values import (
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
    is_list_input,
    is_number,
    is_sequence,
    pack,
    shape_of,
    type_of,
)
from hybrid.frontend.variables import MISSING, reading_inputs, settle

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


def find_attribute(cx: Context, owner: Value, name: str) -> Value | None:
    if is_sequence(owner) or is_list_input(owner):
        fields = getattr(owner.cls, "_fields", ()) if isinstance(owner, Group) else ()
        if name in fields and isinstance(owner, Group):
            return owner.items[fields.index(name)]
        if isinstance(owner, Group) and isinstance(found := getattr(owner.cls, name, None), property):
            return cx.call(Known(found.fget), [owner])
        own = isinstance(owner, Group) and named_tuple_method(owner.cls, name)
        return Method(owner, name) if own or name in SEQUENCE_METHODS else None
    if isinstance(owner, Stored | Lazy):
        return _of_array(cx, owner, name)
    if isinstance(owner, Record) or (isinstance(owner, Known) and isinstance(owner.value, Enum)):
        return _of_object(cx, owner, name)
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
    return _of_object(cx, owner, name) if isinstance(owner, Known) else None


def named_tuple_method(cls: type, name: str) -> FunctionType | None:
    found = inspect.getattr_static(cls, name, None)
    return found if isinstance(found, FunctionType) and name not in SEQUENCE_METHODS else None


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


def _of_object(cx: Context, owner: Known | Record, name: str) -> Value | None:
    with reading_inputs(cx):
        found = _load(cx, owner, name)
    return None if found == MISSING else found


def _load(cx: Context, owner: Known | Record, name: str) -> Value:
    if isinstance(owner, Record):
        return cx.inputs.attribute(owner.probe, name)
    value = owner.value
    if isinstance(value, str) and not isinstance(value, Enum):
        return Method(owner, name) if hasattr(value, name) else MISSING
    from_library = package_of(value) in LIBRARIES or isinstance(value, np.dtype | np.finfo | np.iinfo | np.ufunc)
    if isinstance(value, ModuleType) and name in vars(value):
        label, source = f"{value.__name__}.{name}", probes.Global(vars(value), name)
        return cx.inputs.pin(label, source) if from_library else cx.inputs.load(label, source)
    if isinstance(value, Enum) or from_library or owner.probe is None:
        return constant(getattr(value, name, probes.MISSING))
    return cx.inputs.attribute(owner.probe, name)
