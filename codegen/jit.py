"""Loads object code into this process. Callers hold the compile lock."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hybrid.codegen import machine, store
from hybrid.codegen.keys import Key
from hybrid.codegen.sources import runtime_source

_dropped: list[Any] = []
_runtime: dict[str, int] = {}


@cache
def _machine() -> Any:
    return machine.target_machine(machine.host())


def _link(code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> tuple[Any, Any]:
    """An engine and its one library. An engine that served many would keep some kilobytes of each for good."""
    engine, library = llvm.create_lljit_compiler(_machine(), suppress_errors=True), llvm.JITLibraryBuilder()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    return engine, library.add_object_img(code).add_current_process().link(engine, "library")


def runtime(use_cache: bool = True) -> Mapping[str, int]:
    """The addresses of the pool, the allocator and the call gate, which are loaded once and for good."""
    if _runtime:
        return _runtime
    text, host = runtime_source("core", "pool", "gate"), machine.host()
    key = Key(host, "runtime").digest
    code = store.read(key) if use_cache else None
    if not code:
        code = machine.object_code(text, host, machine.AS_WRITTEN)
        if use_cache:
            store.write(key, code)
    names = re.findall(r"^(?:define (?!internal).*? )?@(hybrid_\w+)", text, re.MULTILINE)
    engine, library = _link(code, {}, names)
    library.detach()  # workers and arrays outlive every Python object
    engine.detach()
    _runtime.update({name: library[name] for name in names})
    return _runtime


class Library:
    """Loaded code. Once dropped, it is unloaded by the next load.

    The garbage collector must not do that itself: it runs in any thread, and a fork would not wait for it.
    """

    def __init__(self, code: bytes, symbol: str) -> None:
        while _dropped:
            engine, library = _dropped.pop()
            library.close()
            engine.close()
        engine, library = _link(code, runtime(), [symbol])
        self.address = int(library[symbol])
        weakref.finalize(self, _dropped.append, (engine, library))
