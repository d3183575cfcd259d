"""The ways to make a kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from hybrid.api.kernel import Kernel, with_options
from hybrid.base.kernels import Recipe
from hybrid.runtime.locks import compile_lock

P = ParamSpec("P")
R = TypeVar("R")


class Configured(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Kernel[P, R]: ...


class Decorator(Protocol):
    """What type checkers see as `hybrid`."""

    @overload
    def __call__(self, function: Callable[P, R], /, **options: bool) -> Kernel[P, R]: ...
    @overload
    def __call__(self, /, **options: bool) -> Configured: ...

    @property
    def script(self) -> Decorator: ...

    def __getattr__(self, name: str) -> Any: ...


@cache  # so that only the first decorator waits for the lock
def _frontend() -> ModuleType:
    with compile_lock:
        from hybrid import frontend

        return frontend


@cache
def _reloading() -> ModuleType:
    with compile_lock:
        from hybrid.api import reloading

        return reloading


@overload
def script(function: Callable[P, R], /, **options: bool) -> Kernel[P, R]: ...
@overload
def script(**options: bool) -> Configured: ...
def script(function: Any = None, /, **options: bool) -> Any:
    """Makes a function a kernel. The options are fastmath, fma, wraparound, auto, cache and debug."""
    chosen = with_options(Recipe(), options)
    if function is None:
        return lambda function: script(function, **options)
    function = _frontend().unchecked(function)
    if isinstance(function, staticmethod):
        return staticmethod(script(function.__func__, **options))
    if isinstance(function, Kernel):
        return function.with_options(**options)
    return registered(Kernel(function, chosen))


def registered(kernel: Kernel[P, R]) -> Kernel[P, R]:
    """Notes the source of a kernel that has just been decorated."""
    _frontend().remember_source(kernel.__wrapped__)
    _reloading().follow_autoreload()
    return kernel


def from_source(text: str) -> Kernel[..., Any]:
    """The last function of `text` as a kernel. The text is run, as a module would be."""
    return script(_frontend().function_from_source(text, sys.modules["hybrid"]))
