"""Loads object code into this process. Callers hold the compile lock.

LLVM has two linkers. JITLink maps an object in one piece, but does not tell gdb of it. RuntimeDyld does, but maps
each section wherever there is room, and aborts if the code cannot reach that far. So it gets only `far` code.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hybrid.codegen import machine, system
from hybrid.codegen.helpers import Batch
from hybrid.codegen.loading import store
from hybrid.codegen.loading.interpreter import gate_files
from hybrid.codegen.loading.keys import Key
from hybrid.codegen.sources import runtime_source
from hybrid.ir.types import DTYPES

# What the runtime and LLVM's own lowering may call, on any system.
C_LIBRARY = (
    *("malloc", "calloc", "free", "memcpy", "memmove", "memset", "memcmp"),
    *(name + suffix for name in ("fma", "fmod", "floor", "ceil", "trunc", "rint", "nearbyint") for suffix in ("", "f")),
)

_dropped: list[Any] = []
_runtime: dict[str, int] = {}
_build: list[Batch[bytes]] = []


@cache
def _machine() -> Any:
    return machine.target_machine(machine.host())


@cache
def _c_library() -> dict[str, int]:
    return system.preferred_symbols(C_LIBRARY)


def _link(
    codes: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str], far: bool = False
) -> tuple[Any, Any]:
    """An engine and its one library. An engine that served many would keep some kilobytes of each for good."""
    engine = llvm.create_lljit_compiler(_machine(), use_jit_link=not far, suppress_errors=True)
    library = llvm.JITLibraryBuilder()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    for code in codes:
        library.add_object_img(code)
    return engine, library.add_current_process().link(engine, "library")


def runtime_text(triple: str, gate: Sequence[str]) -> str:
    support = [each.support for each in DTYPES.values() if each.support]
    return runtime_source(*system.runtime_files(triple), "core", "pool", "race", "call", *gate, *support)


def start_runtime(use_cache: bool) -> None:
    """Has it compiled, which needs no GIL, while the first kernel goes through the passes."""
    if _build or _runtime:
        return
    target = machine.host()
    key = Key(target, "runtime", gate_files()).digest
    if use_cache and (code := store.read(key)):
        _build.append(Batch([lambda: code], helpers=0))
        return
    module = machine.parsed([runtime_text(target.triple, gate_files())], target)

    def build() -> bytes:
        code = machine.assemble(module, target, machine.LIGHT)
        if use_cache:
            store.write(key, code)
        return code

    _build.append(Batch([build], helpers=1))


def runtime(use_cache: bool = True) -> Mapping[str, int]:
    """The addresses of the pool, the allocator and the call gate, which are loaded once and for good."""
    if _runtime:
        return _runtime
    start_runtime(use_cache)
    (code,) = _build.pop().results()
    text = runtime_text(machine.host().triple, gate_files())
    names = re.findall(r"^(?:define (?!internal).*? )?@(hybrid_\w+|__\w+)", text, re.MULTILINE)
    engine, library = _link([code], _c_library(), names, machine.host().far)
    library.detach()  # workers and arrays outlive every Python object
    engine.detach()
    _runtime.update({name: library[name] for name in names})
    return _runtime


class Library:
    """Loaded code. Once dropped, it is unloaded by the next load.

    The garbage collector must not do that itself: it runs in any thread, and a fork would not wait for it.
    """

    def __init__(self, codes: Mapping[str, bytes], imports: Mapping[str, int], far: bool) -> None:
        """`codes` has each object under the symbol that it defines."""
        while _dropped:
            engine, library = _dropped.pop()
            library.close()
            engine.close()
        engine, library = _link(codes.values(), {**_c_library(), **runtime(), **imports}, codes, far)
        self.addresses = [int(library[symbol]) for symbol in codes]
        weakref.finalize(self, _dropped.append, (engine, library))
