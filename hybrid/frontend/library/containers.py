"""Functions that make a list, a dict or a set: Python's, and Numba's typed ones. Also Numba's other functions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from hybrid.base import dialect
from hybrid.base.packing import Lists, Tuples
from hybrid.frontend.kinds import arguments, dicts, sites
from hybrid.frontend.kinds.lists import List
from hybrid.frontend.library import iterables
from hybrid.frontend.operations import iteration
from hybrid.frontend.operations.folds import fold
from hybrid.frontend.operations.overrides import call_override
from hybrid.frontend.source.outsiders import package_of
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import Handler, implements
from hybrid.frontend.state.values import (
    FALSE,
    NONE,
    Known,
    Value,
    describe,
    is_constant,
    is_kind,
    modest,
    origins_of,
    pack,
    python_value,
)

EMPTY = pack()


def in_any_order(cx: Context, iterable: Value) -> Value:
    return (is_kind(iterable, dicts.Set) and call_override(cx, iterable, "in_any_order")) or iterable


def _table(cx: Context, cls: type, items: Value) -> Value:
    made = arguments.empty(cx, cls, sites.family(cx, frozenset({cx.site})))
    if items != EMPTY:
        fold(cx, items, NONE, lambda _, item: arguments.add_item(cx, made, item))
    return made


@implements(set, consumes=True)
def _set(cx: Context, iterable: Value = EMPTY, /) -> Value:
    return _table(cx, set, in_any_order(cx, iterable))


@implements(dict, consumes=True)
def _dict(cx: Context, iterable: Value = EMPTY, /) -> Value:
    return _table(cx, dict, (is_kind(iterable, dicts.Dict) and call_override(cx, iterable, "items")) or iterable)


@implements(list)
def _list(cx: Context, iterable: Value = EMPTY, /) -> Value:
    return iteration.new_list(cx, iterable)


@implements(sorted, consumes=True)
def _sorted(cx: Context, iterable: Value, /, *, key: Value = NONE, reverse: Value = FALSE) -> Value:
    if key != NONE and is_kind(iterable, dicts.Set):
        raise cx.error("with a `key`, the order of a set would show", "Write `sorted(sorted(s), key=...)`.")
    made = cx.growable(in_any_order(cx, iterable), modest(origins_of(iterable, key, reverse)))
    cx.call(Known(List.sort), [made], {"key": key, "reverse": reverse})
    return made


@implements(dialect.prange)
def _prange(cx: Context, *bounds: Value) -> Value:
    return iterables.make_range(cx, "parallel" if not cx.numba or cx.numba.is_parallel else "", bounds)


def _typed(cx: Context, form: Lists) -> Value:
    family = sites.family(cx, frozenset({cx.site}))
    arguments.declare(cx, form, family)
    return arguments.empty(cx, form.cls, family)


def _form(cx: Context, type: Value) -> Any:
    if not isinstance(type, Known) or not (form := dialect.form_of(type.value)):
        raise cx.error(f"a kernel has no type like {describe(type)}", "Use numbers, arrays, tuples and lists.")
    return form


def _empty_list(cx: Context, item_type: Value, allocated: Value = NONE) -> Value:
    return _typed(cx, Lists(list, _form(cx, item_type)))


def _empty_dict(cx: Context, key_type: Value, value_type: Value, n_keys: Value = NONE) -> Value:
    return _typed(cx, Lists(dict, Tuples(tuple, (_form(cx, key_type), _form(cx, value_type)))))


_NUMBA: dict[str, Handler] = {
    "prange": _prange,
    "get_num_threads": lambda cx: Known(1),
    "get_thread_id": lambda cx: Known(0),
    "literally": lambda cx, value: value,
    "literal_unroll": lambda cx, container: container,
    "List": lambda cx, iterable=EMPTY: cx.growable(iterable),
    "List.empty_list": _empty_list,
    "Dict": _dict,
    "Dict.empty": _empty_dict,
}
for _name in "get_num_threads", "get_thread_id":
    implements(getattr(dialect, _name))(_NUMBA[_name])


def of_numba(function: Any) -> Handler | None:
    """The handler of one of Numba's functions or types, which are known by name."""
    if package_of(function) != "numba":
        return None
    if name := dialect.dtype_named(function):
        return lambda cx, value: cx.call(Known(np.dtype(name).type), [value])
    is_type = isinstance(function, type) and function.__module__.startswith("numba.core.types")
    if is_type and function.__name__ != "Dispatcher":
        return partial(_make_type, function)
    return _NUMBA.get(getattr(function, "__qualname__", ""))


def _make_type(cls: type, cx: Context, *parts: Value) -> Value:
    if not all(map(is_constant, parts)):
        raise cx.error(f"`{cls.__name__}` can be given only constants")
    return Known(cls(*map(python_value, parts)))
