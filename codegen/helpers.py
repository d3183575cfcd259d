"""Threads on which LLVM works beside the one that is compiling. They need neither the GIL nor llvmlite's lock."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from llvmlite.binding import ffi

T = TypeVar("T")

_running: set[threading.Thread] = set()


def unlocked(name: str) -> Any:
    """A function of llvmlite's library. Safe only on a context and a machine that no other thread is using."""
    function = getattr(ffi.lib, f"LLVMPY_{name}")
    return getattr(function, "_cfn", function)


class Batch(Generic[T]):
    """Jobs that helpers begin at once, and that `results` finishes."""

    def __init__(self, jobs: Sequence[Callable[[], T]], helpers: int) -> None:
        self._waiting, self._count = deque(enumerate(jobs)), len(jobs)
        self._done: dict[int, T] = {}
        self._errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []
        for _ in range(min(helpers, len(jobs))):
            thread = threading.Thread(target=self._help, name="hybrid compiler")
            _running.add(thread)
            try:
                thread.start()
            except RuntimeError:  # no more threads, or the interpreter is exiting
                _running.discard(thread)
                break
            self._threads.append(thread)

    def _work(self) -> None:
        while True:
            try:
                position, job = self._waiting.popleft()
            except IndexError:
                return
            try:
                self._done[position] = job()
            except BaseException:
                self._waiting.clear()
                raise

    def _help(self) -> None:
        try:
            self._work()
        except Exception as error:
            self._errors.append(error)
        finally:
            _running.discard(threading.current_thread())

    def results(self) -> list[T]:
        self._work()
        for thread in self._threads:
            thread.join()
        if self._errors:
            raise self._errors[0]
        return [self._done[position] for position in range(self._count)]


def wait_for_helpers() -> None:
    """Some outlive the compile lock: the runtime's, and those that Ctrl-C has left behind."""
    for thread in list(_running):
        if thread.is_alive():
            thread.join()
