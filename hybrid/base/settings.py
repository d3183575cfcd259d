"""Process-wide switches: the thread count, and whether calls are emulated."""

from __future__ import annotations

import ctypes
import operator
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from hybrid.codegen.system import at_fork, cpu_quota, usable_cpus

MAX_THREADS = 1024


class _Shared(ctypes.Structure):
    """Read by the native call gate, as `%Settings` in gate.ll."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("threads", "emulating", "most_followed"))


def _initial_threads() -> int:
    text = os.environ.get("HYBRID_NUM_THREADS", "").strip()
    if not text:
        # This is how Dask, joblib, Ray and torchrun give each worker process its share of the cores.
        share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(usable_cpus(), MAX_THREADS, (share.isdecimal() and int(share)) or MAX_THREADS)
    if not text.isdecimal() or not 1 <= int(text) <= MAX_THREADS:
        raise ValueError(f"HYBRID_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {text!r}")
    return int(text)


_ALWAYS = os.environ.get("HYBRID_EMULATE", "").strip().lower() not in ("", "0", "false", "no", "off")
_emulating: ContextVar[_Emulating | None] = ContextVar("hybrid_emulating", default=None)
_lock = threading.RLock()
# PyTorch's count is followed up to `most_followed`, which is 0 once we have a setting of our own.
_followed = 0 if os.environ.get("HYBRID_NUM_THREADS", "").strip() else min(cpu_quota() or MAX_THREADS, MAX_THREADS)
shared = _Shared(_initial_threads(), _ALWAYS, _followed)
at_fork(after_in_child=lambda: _lock._at_fork_reinit())  # type: ignore[attr-defined]


class _Emulating:
    """While one exists, the gate asks Python before each call. A task started in the block keeps it alive."""

    def __init__(self, calls: list[tuple[Any, tuple[Any, ...]]] | None = None) -> None:
        self.calls = calls
        self.count(1)

    def __del__(self) -> None:
        self.count(-1)

    def count(self, change: int, lock: threading.RLock = _lock, settings: _Shared = shared) -> None:
        with lock:
            settings.emulating += change


@contextmanager
def _inside(block: _Emulating) -> Iterator[None]:
    token = _emulating.set(block)
    del block  # or a traceback through here would keep every call on the slow path
    try:
        yield
    finally:
        _emulating.reset(token)


def set_num_threads(count: int) -> None:
    """Sets how many threads a kernel may use. Results do not depend on it, except under `fastmath`.

    Until this is called, kernels follow `torch.set_num_threads` if PyTorch is loaded.
    """
    count = operator.index(count)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    shared.threads, shared.most_followed = count, 0


def get_num_threads() -> int:
    """How many threads a kernel may use."""
    if shared.most_followed and (ask := getattr(sys.modules.get("torch"), "get_num_threads", None)):
        return int(min(ask(), shared.most_followed))
    return int(shared.threads)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = shared.threads, shared.most_followed
    set_num_threads(count)
    try:
        yield
    finally:
        shared.threads, shared.most_followed = before


@contextmanager
def emulation() -> Iterator[None]:
    """Within this block, in this thread or task, every kernel call is emulated."""
    with _inside(_Emulating()):
        yield


@contextmanager
def recording() -> Iterator[list[tuple[Any, tuple[Any, ...]]]]:
    """Emulates, and lists each call: the kernel's `Versions`, and the arguments."""
    calls: list[tuple[Any, tuple[Any, ...]]] = []
    with _inside(_Emulating(calls)):
        yield calls


def note_call(versions: Any, args: tuple[Any, ...]) -> None:
    if (block := _emulating.get()) and block.calls is not None:
        block.calls.append((versions, args))


def is_emulating() -> bool:
    return _ALWAYS or _emulating.get() is not None
