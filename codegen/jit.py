"""Loads object code into this process."""

from __future__ import annotations

import itertools
import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from hybrid.codegen import machine
from hybrid.codegen.sources import runtime_source

_serial = itertools.count()


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(machine.target_machine(machine.host()), suppress_errors=True)


@cache
def runtime() -> Any:
    """The pool, the allocator and the call gate, loaded once and for good. Index it by symbol."""
    text = runtime_source("core", "pool", "gate")
    library = llvm.JITLibraryBuilder().add_object_img(machine.object_code(text, machine.host(), effort=1))
    for name in re.findall(r"^(?:define (?!internal).*? )?@(hybrid_\w+)", text, re.MULTILINE):
        library.export_symbol(name)
    tracker = library.add_current_process().link(_engine(), "runtime")
    tracker.detach()  # workers and arrays outlive every Python object
    return tracker


def load(code: bytes, symbol: str) -> Any:
    """A library that is unloaded when it is dropped. Index it by `symbol`."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_jit_library(runtime().name).add_current_process()
    return library.export_symbol(symbol).link(_engine(), f"kernel{next(_serial)}")
