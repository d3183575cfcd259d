"""Calls of Python's, NumPy's and our own functions. Importing a module here registers its handlers."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from hybrid.frontend.library import (
    aggregates,
    containers,
    creation,
    iterables,
    numpy_maths,
    products,
    python,
    python_maths,
    reductions,
    shapes,
)
from hybrid.frontend.numbers import numba_rules, scalars
from hybrid.frontend.operations import arrays, overrides, text
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.recipes import complex_maths
from hybrid.frontend.source.outsiders import numba_kind, package_of, public_name
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import (
    ARRAY_METHODS,
    FUNCTIONS,
    NUMBER_METHODS,
    SEQUENCE_METHODS,
    UFUNC_METHODS,
    Handler,
)
from hybrid.frontend.state.values import (
    Known,
    Lazy,
    Method,
    Stored,
    Value,
    derived,
    is_constant,
    is_list_input,
    is_number,
    is_sequence,
    modest,
    origins_of,
    python_value,
    type_of,
)
from hybrid.ir.errors import CompileError
from hybrid.ir.types import FLOAT, OF_NUMPY_CLASS

__all__ = [
    "aggregates",
    "call",
    "call_method",
    "complex_maths",
    "creation",
    "iterables",
    "numpy_maths",
    "products",
    "python",
    "python_maths",
    "reductions",
    "shapes",
    "unsupported",
]

# Pure functions that can be called only on constants.
_FOLDED = {
    *map(id, (np.dtype, np.iinfo, np.finfo, np.issubdtype, np.promote_types, np.can_cast)),
    *map(id, (chr, ord, sorted, bin, hex, issubclass)),
    *(id(value) for value in vars(math).values() if callable(value)),
}
_ADVICE = {
    "filter": "Write a generator expression or a loop.",
    "collections.deque": "Use a list, and the position of its first item.",
    "collections.defaultdict": "Use a dict, with `get` or `setdefault`.",
    "collections.Counter": "Use a dict, with `get`; or np.bincount.",
    "itertools.combinations": "Write nested loops.",
    "numpy.nditer": "Loop over `.flat`, or use np.ndenumerate.",
}
_signature = cache(inspect.signature)


def call(cx: Context, function: object, args: Sequence[Value], keywords: dict[str, Value]) -> Value | None:
    """None if this is no library function."""
    if (result := call_numba(cx, function, args, keywords)) is not None:
        return result
    is_ours = package_of(function) == "hybrid" and getattr(function, "__module__", "").startswith("hybrid.frontend.")
    if is_ours:  # a primitive
        handler = FUNCTIONS.get(id(function))
        return handler and _run(cx, handler, getattr(function, "__name__", ""), args, keywords)
    if id(function) not in FUNCTIONS and not isinstance(getattr(function, "__self__", None), np.ufunc):
        return _call(cx, function, args, keywords)

    def apply(*values: Value) -> Value:
        named = dict(zip(keywords, values[len(args) :], strict=True))
        if (result := _call(cx, function, values[: len(args)], named)) is None:
            raise unsupported(cx, function)
        return result

    return each_case(cx, apply, *args, *keywords.values())


def call_numba(cx: Context, function: object, args: Sequence[Value], keywords: dict[str, Value]) -> Value | None:
    handler = containers.of_numba(function)
    return handler and _run(cx, handler, public_name(function), args, keywords)


def _call(cx: Context, function: object, args: Sequence[Value], keywords: dict[str, Value]) -> Value | None:
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        name = getattr(function, "__name__", "")
        if name not in UFUNC_METHODS:
            return None
        overrides.in_library(cx, name, True, [*args, *keywords.values()])
        args, keywords = _for_numpy(cx, args, keywords)
        return _run(cx, UFUNC_METHODS[name], name, args, keywords, ufunc)
    if type(function) is type and function in OF_NUMPY_CLASS and id(function) not in FUNCTIONS:
        numpy_maths.register_scalar_type(function)  # bfloat16 joins late
    if id(function) not in FUNCTIONS and id(function) not in _FOLDED:
        return None
    name, is_numpy = (
        getattr(function, "__name__", ""),
        package_of(function) == "numpy" or isinstance(function, np.ufunc),
    )
    if (own := overrides.in_library(cx, name, is_numpy, [*args, *keywords.values()])) is not None:
        return own
    if is_numpy and not isinstance(function, type):
        args, keywords = _for_numpy(cx, args, keywords)
    constants = all(map(is_constant, (*args, *keywords.values())))
    if id(function) in _FOLDED and constants and python_maths.folds_exactly(function, args):
        named = {name: python_value(value) for name, value in keywords.items()}
        return scalars.fold(cx, function, *map(python_value, args), **named)  # type: ignore[arg-type]
    if function in (min, max, any, all) and len(args) == 1 and "key" not in keywords:
        args = [containers.in_any_order(cx, args[0])]
    if handler := FUNCTIONS.get(id(function)):
        return _run(cx, handler, name, args, keywords)
    if id(function) in _FOLDED and package_of(function) != "math":
        cx.try_to_fix(modest(origins_of(*args, *keywords.values())))
        raise cx.error(f"`{name}` can be given only constants")
    return None


def call_method(cx: Context, method: Method, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    owner, name = method.owner, method.name
    if isinstance(owner, Known) and isinstance(owner.value, str):
        if name == "format":
            return text.brace_format(cx, owner.value, args, keywords)
        if keywords or not all(map(is_constant, args)):
            raise cx.error(f"`str.{name}` can be given only constants, by position")
        return scalars.fold(cx, getattr(owner.value, name), *map(python_value, args))
    is_list = is_sequence(owner) or is_list_input(owner)
    table = (
        SEQUENCE_METHODS
        if is_list
        else NUMBER_METHODS
        if is_number(owner) and name in NUMBER_METHODS
        else ARRAY_METHODS
    )
    if table is ARRAY_METHODS:
        overrides.in_library(cx, name, True, [owner, *args, *keywords.values()])
        args, keywords = _for_numpy(cx, args, keywords)

    def apply(*values: Value) -> Value:
        named = dict(zip(keywords, values[len(args) :], strict=True))
        return _run(cx, table[name], name, [owner, *values[: len(args)]], named)

    return each_case(cx, apply, *args, *keywords.values())


def _for_numpy(cx: Context, args: Sequence[Value], keywords: dict[str, Value]) -> tuple[list[Value], dict[str, Value]]:
    named = {name: scalars.for_numpy(cx, value) for name, value in keywords.items()}
    return [scalars.for_numpy(cx, arg) for arg in args], named


def _run(
    cx: Context, handler: Handler, name: str, args: Sequence[Value], keywords: dict[str, Value], *leading: object
) -> Value:
    signature = _signature(handler)
    try:
        signature.bind(cx, *leading, *args, **keywords)
    except TypeError as error:
        accepted = ", ".join(
            str(each).partition(":")[0] for each in list(signature.parameters.values())[1 + len(leading) :]
        )
        raise cx.error(f"{name}(): {error}", f"In a kernel, it takes ({accepted}).") from None
    if cx.numba:
        args = [_widened(cx, arg) if k < numba_rules.IN_FLOAT64.get(name, 0) else arg for k, arg in enumerate(args)]
    return derived(handler(cx, *leading, *args, **keywords), *args, *keywords.values())


def _widened(cx: Context, value: Value) -> Value:
    type = value.element if isinstance(value, Stored | Lazy) else type_of(value) if is_number(value) else FLOAT
    return arrays.astype(cx, value, FLOAT) if type.is_float and type.size < FLOAT.size else value


def unsupported(cx: Context, function: object) -> CompileError:
    shown = public_name(function)
    if kind := numba_kind(function):
        advice = "Use it outside the kernel, or write it as a plain or an @njit function."
        return cx.error(f"`{shown}` is {kind}, which cannot be called in a kernel", advice)
    advice = _ADVICE.get(shown, "Call it outside the kernel and pass in the result, or write it as a loop.")
    return cx.error(f"`{shown}` cannot be called in a kernel", advice)
