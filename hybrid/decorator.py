"""The ways to make a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from hybrid.ir.target import Options
from hybrid.kernel import Kernel, changed_options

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


@overload
def script(function: Callable[P, R], /, **options: bool) -> Kernel[P, R]: ...
@overload
def script(**options: bool) -> Configured: ...
def script(function: Any = None, /, **options: bool) -> Any:
    """Makes a function a kernel. The options are fastmath, wraparound, auto, cache and debug."""
    chosen = changed_options(Options(), options)
    if function is None:
        return lambda function: script(function, **options)
    if isinstance(function, staticmethod):
        return staticmethod(script(function.__func__, **options))
    if isinstance(function, Kernel):
        return function.with_options(**options)
    kernel = Kernel(function, chosen)
    from hybrid.frontend import remember_source

    remember_source(kernel.__wrapped__)
    return kernel


def from_source(text: str) -> Kernel[..., Any]:
    """The last function of `text` as a kernel. The text is run, as a module would be."""
    from hybrid.frontend import function_from_source

    return script(function_from_source(text))
