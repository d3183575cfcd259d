"""Converting arguments and results as a signature of Numba's says."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hybrid.base.dialect import Signature
from hybrid.base.packing import Form, Tuples
from hybrid.frontend.numbers import scalars
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.inputs import ArgumentError
from hybrid.frontend.state.values import (
    Stored,
    Value,
    as_element,
    describe,
    from_expr,
    is_number,
    is_sequence,
    origins_of,
    type_of,
    weakened,
)
from hybrid.ir.types import ArrayType, ScalarType

# Any number of the cheaper conversions is better than one of the dearer.
_PROMOTION, _SAFE, _UNSAFE, _IMPOSSIBLE = 1, 1000, 1000_000, 1000_000_000


def _cost(value: Value, form: Form | None) -> int:
    if isinstance(form, ArrayType):
        fits = isinstance(value, Stored) and (value.element, len(value.sizes)) == (form.element, form.rank)
        return 0 if fits else _IMPOSSIBLE
    if isinstance(form, Tuples):
        fits = is_sequence(value) and len(value.items) == len(form.items)
        return sum(map(_cost, getattr(value, "items", ()), form.items)) if fits else _IMPOSSIBLE
    if not isinstance(form, ScalarType):
        return 0
    if not is_number(number := as_element(value)) or (type_of(number).is_complex and not form.is_complex):
        return _IMPOSSIBLE
    own = type_of(number)
    if own.name == form.name:
        return 0
    if not np.can_cast(own.dtype, form.dtype):
        return _UNSAFE
    return _PROMOTION if own.traits.kind == form.traits.kind else _SAFE


def best(cx: Context, name: str, signatures: Sequence[Signature], args: Sequence[Value]) -> Signature:
    def cost(signature: Signature) -> int:
        is_short = len(signature.parameters) != len(args)
        return _IMPOSSIBLE if is_short else sum(map(_cost, args, signature.parameters))

    if cost(chosen := min(signatures, key=cost)) >= _IMPOSSIBLE:
        raise ArgumentError(f"no signature of `{name}` takes ({', '.join(map(describe, args))})", cx.span)
    return chosen


def converted(cx: Context, value: Value, form: Form | None) -> Value:
    if isinstance(form, Tuples) and is_sequence(value) and len(value.items) == len(form.items):
        return replace(value, items=tuple(converted(cx, *pair) for pair in zip(value.items, form.items, strict=True)))
    if isinstance(form, ScalarType):
        return from_expr(scalars.convert(cx, scalars.as_number(cx, value), weakened(form)), origins_of(value))
    return value
