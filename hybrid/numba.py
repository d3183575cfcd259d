"""Numba's decorators, for code that is to keep Numba's answers: `from hybrid.numba import njit, prange`.

Any other name, such as `int32` or `typed`, is Numba's own, and needs Numba installed.
"""

from __future__ import annotations

from functools import cache, cached_property
from importlib import import_module
from typing import Any

from hybrid.api.decorator import registered
from hybrid.api.kernel import Kernel
from hybrid.base.dialect import dialect_for, get_num_threads, get_thread_id, prange
from hybrid.base.kernels import Recipe, is_kernel
from hybrid.base.settings import set_num_threads
from hybrid.ir.target import Options

__all__ = ["get_num_threads", "get_thread_id", "jit", "njit", "prange", "set_num_threads"]

# Kernels are always cached, checked and free of the GIL, and helpers are always inlined.
_WITHOUT_EFFECT = (
    *("boundscheck", "cache", "debug", "forceinline", "inline", "looplift", "nogil", "nopython", "pipeline_class"),
    *("no_cfunc_wrapper", "no_cpython_wrapper", "no_rewrites", "target_backend", "_dbg_extend_lifetimes"),
    *("_dbg_optnone", "_nrt"),
)


class _Ported(Kernel[..., Any]):
    """Code that stays with Numba, such as a `@guvectorize` function, can call it, and then Numba compiles it."""

    for_numba: tuple[Any, dict[str, Any]] = None, {}

    @cached_property
    def _original(self) -> Any:
        signatures, options = self.for_numba
        return _numba().core.decorators.jit(signatures, **options)(self.__wrapped__)

    @property
    def _numba_type_(self) -> Any:
        return _numba().typeof(self._original)


@cache
def _numba() -> Any:
    numba = import_module("numba")
    overload = import_module("numba.extending").overload
    overload(prange)(lambda *bounds: lambda *bounds: range(*bounds))
    overload(get_num_threads)(lambda: lambda: 1)
    overload(get_thread_id)(lambda: lambda: 0)
    return numba


def jit(signature_or_function: Any = None, locals: Any = None, **options: Any) -> Any:
    """As `numba.jit`. The result is a kernel, which follows Numba's rules for numbers and for negative indices."""
    for name in options.keys() - {*_WITHOUT_EFFECT, "error_model", "fastmath", "forceobj", "parallel"}:
        raise TypeError(f"`{name}` is not an option of Numba's")
    is_bare = callable(signature_or_function) and hasattr(signature_or_function, "__name__")
    signatures = None if is_bare else signature_or_function
    dialect = dialect_for(signatures, locals, options)
    flags = options.get("fastmath")
    fastmath = bool({"fast", "reassoc"} & set(flags)) if isinstance(flags, set | dict) else bool(flags)

    def decorate(function: Any) -> Any:
        if str(function.__module__).startswith("numba."):  # its own code, if this has been put in its place
            return import_module("numba.core.decorators").jit(signatures, locals=locals or {}, **options)(function)
        if options.get("forceobj"):  # which in Numba runs as Python does
            return function
        function = function.__wrapped__ if is_kernel(function) else function
        kernel = _Ported(function, Recipe(Options(fastmath=fastmath, wraparound=True), dialect=dialect))
        kernel.for_numba = signatures, {"locals": locals or {}, **options, "cache": False}
        return registered(kernel)

    return decorate(signature_or_function) if is_bare else decorate


njit = jit


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("numba"), name)
