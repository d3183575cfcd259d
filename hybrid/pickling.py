"""Pickles a kernel by name where another process can import it, and otherwise by value, with its source text."""

from __future__ import annotations

import io
import linecache
import marshal
import os
import pickle
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from hybrid.frontend.snapshots import remember_lines, remember_source, versions_of
from hybrid.kernel import Kernel


def reduce(kernel: Kernel[..., Any]) -> str | tuple[Any, ...]:
    original = _importable(kernel)
    if original is kernel:
        return kernel.__wrapped__.__qualname__
    if original:
        return _variant, (original, kernel._options, kernel._target, kernel._steps)
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(kernel)
    return _load, (file.getvalue(), pickler.sources)


def _importable(kernel: Kernel[..., Any]) -> Kernel[..., Any] | None:
    """The kernel of the same function that its module holds."""
    function = kernel.__wrapped__
    module = function.__module__ or "__main__"
    by_value = ("__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value())
    if any(f"{module}.".startswith(f"{name}.") for name in by_value):
        return None
    found: Any = sys.modules.get(module)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found if isinstance(found, Kernel) and found.__wrapped__ is function else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also collects the source of each function that goes by value, since a kernel is compiled from that."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[list[str]]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Kernel) and not _importable(value):
            # Made first and filled later, since the function's globals may hold the kernel.
            state = value.__wrapped__, value._options, value._target, value._steps
            return _blank, (), state, None, None, _fill
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, by which the source is found
            return marshal.loads, (marshal.dumps(value),)
        reduction = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduction is not NotImplemented:
            remember_source(value)
            self.sources[value.__code__.co_filename] = versions_of(value)
        return reduction


# Pickles name the functions below.


def _variant(original: Kernel[..., Any], *settings: Any) -> Kernel[..., Any]:
    return Kernel(original.__wrapped__, *settings)


def _blank() -> Kernel[..., Any]:
    return Kernel.__new__(Kernel)


def _fill(kernel: Kernel[..., Any], state: tuple[Any, ...]) -> None:
    Kernel.__init__(kernel, *state)


def _load(pickled: bytes, sources: dict[str, list[list[str]]]) -> Any:
    for file, versions in sources.items():
        for lines in reversed(versions):
            remember_lines(file, lines)
        if versions and not os.path.exists(file):  # for tracebacks
            linecache.cache.setdefault(file, (sum(map(len, versions[0])), None, versions[0], file))
    return pickle.loads(pickled)
