"""Matches a call's arguments to a function's parameters, as quickly as CPython does, by having CPython do it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any


def binder_for(function: FunctionType, signature: inspect.Signature) -> Callable[..., tuple[Any, ...]]:
    """A function with the same parameters and defaults that returns the value of each parameter."""
    bare = [each.replace(default=each.empty, annotation=each.empty) for each in signature.parameters.values()]
    parameters = str(inspect.Signature(bare))[1:-1]
    binder: FunctionType = eval(f"lambda {parameters}: ({''.join(f'{each.name}, ' for each in bare)})", {})
    binder.__defaults__, binder.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    binder.__qualname__ = function.__name__  # for CPython's messages
    return binder


def is_positional(function: FunctionType) -> bool:
    """Whether a call that gives as many arguments as there are parameters needs no matching."""
    code = function.__code__
    return not code.co_kwonlyargcount and not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
