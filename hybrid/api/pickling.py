"""Pickles a kernel by name where another process can import it, and otherwise by value, with its functions' source."""

from __future__ import annotations

import io
import marshal
import pickle
import platform
import sys
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from hybrid.base.kernels import Recipe, is_kernel, recipe_of
from hybrid.frontend.source.definitions import attach, source_of
from hybrid.frontend.source.excerpts import Excerpt, excerpt_of, restored
from hybrid.ir.errors import CompileError
from hybrid.runtime.locks import compile_lock


def reduce(kernel: Any) -> str | tuple[Any, ...]:
    original = _importable(kernel)
    if original is kernel:
        return str(kernel.__wrapped__.__qualname__)
    if original:
        return _variant, (original, recipe_of(kernel))
    file = io.BytesIO()
    _Pickler(file).dump(kernel)
    return _load_on, (MAGIC_NUMBER, platform.python_version(), file.getvalue())


def _importable(kernel: Any) -> Any:
    """The kernel of the same function that its module holds, or None."""
    function = kernel.__wrapped__
    module = function.__module__ or "__main__"
    by_value = ("__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value())
    if any(f"{module}.".startswith(f"{name}.") for name in by_value):
        return None
    found: Any = sys.modules.get(module)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found if is_kernel(found) and found.__wrapped__ is function else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also collects the source of each function that goes by value, since a kernel is compiled from that."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.excerpts: dict[int, Excerpt] = {}

    def reducer_override(self, value: Any) -> Any:
        if is_kernel(value) and not _importable(value):
            # Made first and filled later, since the function's globals may hold the kernel.
            return _blank, (type(value),), (value.__wrapped__, recipe_of(value)), None, None, _fill
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name
            return _code, (marshal.dumps(value), self.excerpts.get(id(value)))
        reduction = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduction is not NotImplemented:
            with compile_lock, suppress(CompileError):  # the kernel may never call it
                self.excerpts[id(value.__code__)] = excerpt_of(source_of(value, None))
        return reduction


# Pickles name the functions below.


def _variant(original: Any, recipe: Recipe) -> Any:
    return type(original)(original.__wrapped__, recipe)


def _blank(cls: type) -> Any:
    return object.__new__(cls)


def _fill(kernel: Any, state: tuple[Any, ...]) -> None:
    kernel.__init__(*state)


def _code(marshalled: bytes, excerpt: Excerpt | None) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    if excerpt:
        attach(code, restored(excerpt))
    return code


def _load_on(magic: bytes, python: str, pickled: bytes) -> Any:
    if magic != MAGIC_NUMBER:
        raise pickle.UnpicklingError(
            f"this kernel was pickled by value on Python {python}, and cannot be loaded on Python "
            f"{platform.python_version()}: use one version at both ends, or put the kernel in a module that both import"
        )
    return pickle.loads(pickled)
