"""The compile lock, and what a fork waits for so that its child inherits nothing half done.

Imports that are put off until first use belong under the lock too: a child would wait for ever for a module that
another thread was importing.
"""

from __future__ import annotations

import gc
import logging  # noqa: F401  # so that a fork takes its lock after ours: a compilation may log, or import what does
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hybrid.codegen.system import at_fork

compile_lock = threading.RLock()
_held: list[Any] = []


@contextmanager
def compiling() -> Iterator[None]:
    """Holds the lock, and rests the garbage collector: the compiler makes many objects that last, and few cycles."""
    with compile_lock:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


def _before_fork() -> None:
    compile_lock.acquire()
    _held.append(compile_lock)
    if helpers := sys.modules.get("hybrid.codegen.helpers"):
        helpers.wait_for_helpers()
    # Numba holds llvmlite's lock too, and so does the garbage collector when it frees LLVM's objects.
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        library._lock._lock.acquire()
        _held.append(library._lock._lock)


def _after_fork(release: str) -> None:
    held, _held[:] = _held[::-1], []
    for lock in held:
        getattr(lock, release)()


at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork("release"),
    after_in_child=lambda: _after_fork("_at_fork_reinit"),
)
