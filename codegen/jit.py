"""Loads object code into this process. Callers hold the compile lock."""

from __future__ import annotations

import itertools
import re
import weakref
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hybrid.codegen import machine, store
from hybrid.codegen.keys import Key
from hybrid.codegen.sources import runtime_source

_serial = itertools.count()
_dropped: list[Any] = []
_runtime: list[Any] = []


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(machine.target_machine(machine.host()), suppress_errors=True)


def runtime(use_cache: bool = True) -> Any:
    """The pool, the allocator and the call gate, loaded once and for good. Index it by symbol."""
    if _runtime:
        return _runtime[0]
    text, host = runtime_source("core", "pool", "gate"), machine.host()
    key = Key(host, "runtime").digest
    code = store.read(key) if use_cache else None
    if not code:
        code = machine.object_code(text, host, machine.AS_WRITTEN)
        if use_cache:
            store.write(key, code)
    library = llvm.JITLibraryBuilder().add_object_img(code)
    for name in re.findall(r"^(?:define (?!internal).*? )?@(hybrid_\w+)", text, re.MULTILINE):
        library.export_symbol(name)
    # Numbered, so that an attempt cut short by Ctrl-C does not stand in the way of the next.
    tracker = library.add_current_process().link(_engine(), f"runtime{next(_serial)}")
    tracker.detach()  # workers and arrays outlive every Python object
    _runtime.append(tracker)
    return tracker


class Library:
    """Loaded code. Once dropped, it is unloaded by the next load.

    The garbage collector must not do that itself: it runs in any thread, and a fork would not wait for it.
    """

    def __init__(self, code: bytes, symbol: str) -> None:
        while _dropped:
            _dropped.pop().close()
        library = llvm.JITLibraryBuilder().add_object_img(code).add_jit_library(runtime().name).add_current_process()
        tracker = library.export_symbol(symbol).link(_engine(), f"kernel{next(_serial)}")
        self.address = int(tracker[symbol])
        weakref.finalize(self, _dropped.append, tracker)
