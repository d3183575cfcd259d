"""Matches a call's arguments to a function's parameters, as quickly as CPython does, by having CPython do it."""

from __future__ import annotations

import inspect
from types import FunctionType


def binder_for(function: FunctionType) -> FunctionType:
    """A function with the same parameters, but no defaults, that returns the value of each parameter."""
    bare = inspect.signature(FunctionType(function.__code__, {}, closure=function.__closure__))
    binder: FunctionType = eval(f"lambda {str(bare)[1:-1]}: ({''.join(f'{name}, ' for name in bare.parameters)})", {})
    binder.__qualname__ = function.__name__  # for CPython's messages
    return binder


def is_positional(function: FunctionType) -> bool:
    """Whether a call that gives as many arguments as there are parameters needs no matching."""
    code = function.__code__
    return not code.co_kwonlyargcount and not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)


def place_of_positional(function: FunctionType, position: int) -> tuple[int, int | None]:
    """The parameter that gets this argument and, if that is `*args`, its place there."""
    code = function.__code__
    if position >= code.co_argcount and code.co_flags & inspect.CO_VARARGS:
        return code.co_argcount, position - code.co_argcount
    return position, None
