"""Helpers that Numba's own decorators have made, called from a function that follows Numba's rules."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.base.dialect import Dialect, Signature, dialect_for
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.source.outsiders import numba_overloads
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    NONE,
    Known,
    Lazy,
    Number,
    Record,
    Stored,
    Value,
    describe,
    is_number,
    is_sequence,
    is_text,
    python_value,
    type_of,
)
from hybrid.frontend.syntax import signatures
from hybrid.ir.types import OF_DTYPE


def dialect_of(cx: Context, function: Record) -> Dialect | None:
    """If it is a dispatcher."""
    dispatcher = cx.inputs.objects[function.probe]
    if not cx.numba or not hasattr(dispatcher, "py_func"):
        return None
    cx.inputs.pin("dispatcher", p.Attribute(function.probe, "targetoptions"))
    declared = None if dispatcher._can_compile else list(dispatcher.nopython_signatures)
    return dialect_for(declared, dispatcher.locals, dispatcher.targetoptions)


def _numba_type(cx: Context, value: Value) -> Any:
    numba = sys.modules["numba"]
    if is_number(value):
        return numba.from_dtype(type_of(value).dtype)
    if isinstance(value, Stored | Lazy):
        is_dense = isinstance(value, Lazy) or (len(value.sizes) <= 1 and value.array.type.unit_stride)
        return numba.types.Array(numba.from_dtype(value.element.dtype), len(value.sizes), "C" if is_dense else "A")
    if is_sequence(value) and value.cls is tuple:
        return numba.types.Tuple([_numba_type(cx, item) for item in value.items])
    if value == NONE or (isinstance(value, Known) and is_text(value)):
        return numba.typeof(python_value(value))
    raise cx.error(f"a function with an `@overload` cannot be given {describe(value)} in a kernel")


def implementation(cx: Context, stub: FunctionType, args: Sequence[Value], keywords: dict[str, Value]) -> Value | None:
    """The function that an `@overload` gives for these arguments. None if there is no overload."""
    if not cx.numba or not (overloads := numba_overloads(stub)):
        return None
    types, named = [_numba_type(cx, arg) for arg in args], {k: _numba_type(cx, v) for k, v in keywords.items()}
    for overload in overloads:
        try:
            found = overload(*types, **named)
        except sys.modules["numba"].TypingError as error:
            raise cx.error(f"the `@overload` of `{stub.__name__}` refuses these arguments: {error}") from None
        if isinstance(found := found[-1] if isinstance(found, tuple) else found, FunctionType):
            return Known(found)
    raise cx.error(f"no `@overload` of `{stub.__name__}` takes ({', '.join(map(describe, args))})")


def call_vectorized(cx: Context, function: Record, args: Sequence[Value]) -> Value:
    """Of what `@vectorize` has made."""
    made = cx.inputs.objects[function.probe]
    cx.inputs.pin(made.__name__, p.Attribute(function.probe, "_dispatcher"))
    element = Known(made._dispatcher.py_func)
    loops = [[OF_DTYPE[np.dtype(code)] for code in loop.replace("->", "")] for loop in made.types * made._frozen]

    def apply(*numbers: Number) -> Number:
        if not loops:
            return scalars.as_number(cx, cx.call(element, numbers))
        declared = [Signature(result, tuple(given)) for *given, result in loops]
        result, forms = signatures.best(cx, made.__name__, declared, numbers)
        given = [signatures.converted(cx, *pair) for pair in zip(numbers, forms, strict=True)]
        return scalars.as_number(cx, signatures.converted(cx, cx.call(element, given), result))

    return arrays.elementwise(cx, apply, *args)
