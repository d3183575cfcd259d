"""Loads object code into this process. Callers hold the compile lock.

LLVM has two linkers. JITLink maps an object in one piece, but does not tell gdb of it. RuntimeDyld does, but maps
each section wherever there is room, and aborts if the code cannot reach that far. So it gets only `far` code.
"""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hybrid.codegen import machine
from hybrid.codegen.loading import store
from hybrid.codegen.loading.keys import Key
from hybrid.codegen.sources import runtime_source
from hybrid.ir.errors import InternalError

_dropped: list[Any] = []
_runtime: dict[str, int] = {}
_build: list[_RuntimeBuild] = []


@cache
def _machine() -> Any:
    return machine.target_machine(machine.host())


def _link(code: bytes, imports: Mapping[str, int], exports: Iterable[str], far: bool = False) -> tuple[Any, Any]:
    """An engine and its one library. An engine that served many would keep some kilobytes of each for good."""
    engine = llvm.create_lljit_compiler(_machine(), use_jit_link=not far, suppress_errors=True)
    library = llvm.JITLibraryBuilder()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    return engine, library.add_object_img(code).add_current_process().link(engine, "library")


class _RuntimeBuild(threading.Thread):
    """Compiles the runtime, which needs no GIL, while the first kernel goes through the passes."""

    def __init__(self, use_cache: bool) -> None:
        super().__init__(name="hybrid runtime")
        self.text, self.use_cache = runtime_source("core", "pool", "race", "gate"), use_cache
        self.key = Key(machine.host(), "runtime").digest
        self.code = store.read(self.key) if use_cache else None
        if not self.code:
            self.module = machine.parsed([self.text], machine.host(), machine.LIGHT)
            try:
                self.start()
            except RuntimeError:  # no more threads, or the interpreter is exiting
                self.run()

    def run(self) -> None:
        self.code = machine.assemble(self.module, machine.host(), machine.LIGHT)
        if self.use_cache:
            store.write(self.key, self.code)

    def wait(self) -> None:
        if self.is_alive():
            self.join()


def start_runtime(use_cache: bool) -> _RuntimeBuild:
    if not _build:
        _build.append(_RuntimeBuild(use_cache))
    return _build[0]


def wait_for_runtime() -> None:
    """Until no thread of ours is compiling it."""
    for build in _build:
        build.wait()


def runtime(use_cache: bool = True) -> Mapping[str, int]:
    """The addresses of the pool, the allocator and the call gate, which are loaded once and for good."""
    if _runtime:
        return _runtime
    build = start_runtime(use_cache)
    build.wait()
    text, code = build.text, build.code
    if not code:
        raise InternalError("the runtime did not compile")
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

    def __init__(self, code: bytes, symbol: str, far: bool) -> None:
        while _dropped:
            engine, library = _dropped.pop()
            library.close()
            engine.close()
        engine, library = _link(code, runtime(), [symbol], far)
        self.address = int(library[symbol])
        weakref.finalize(self, _dropped.append, (engine, library))
