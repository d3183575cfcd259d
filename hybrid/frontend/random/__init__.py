"""Random numbers, as recipes. All but `random_at` is imported at its first use, since it needs `numpy.random`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import BuiltinMethodType, MethodType

from hybrid.frontend.kinds.arguments import LENDERS
from hybrid.frontend.random import keyed
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import Known, Record, Value

__all__ = ["call", "keyed"]


def _lend(cx: Context, position: int) -> Value:
    from hybrid.frontend.random import streams

    return streams.lend(cx, position)


LENDERS["numpy.random._generator.Generator"] = LENDERS["numpy.random.mtrand.RandomState"] = _lend


def _is_random(function: object) -> bool:
    legacy = sys.modules.get("numpy.random.mtrand")
    if any(function is getattr(legacy, name) for name in ("seed", "ranf", "sample") if legacy):
        return True  # the others are methods
    cls = type(function.__self__) if isinstance(function, MethodType | BuiltinMethodType) else object
    return LENDERS.get(f"{cls.__module__}.{cls.__name__}") is _lend or cls.__module__ == "random"


def call(cx: Context, function: Known | Record, args: Sequence[Value], keywords: dict[str, Value]) -> Value | None:
    """None unless this is a function of `np.random` or of `random`, or a bound method of a generator."""
    target = function.value if isinstance(function, Known) else cx.inputs.objects[function.probe]
    if not _is_random(target):
        return None
    from hybrid.frontend.random import streams

    return cx.call(streams.method_for(cx, function, target), args, keywords)
