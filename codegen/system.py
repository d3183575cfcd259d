"""All that depends on the operating system. Its native half is runtime/linux.ll, darwin.ll or windows.ll."""

from __future__ import annotations

import ctypes
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

_IS_WINDOWS = sys.platform == "win32"
_FORKED_WITHOUT_EXEC = 0x40  # among the flags of a Linux process


# Processors


def cpu_quota(path: str = "/sys/fs/cgroup/cpu.max") -> int | None:
    """A container may see every CPU, but get the time of only a few."""
    with suppress(OSError, ValueError), open(path) as file:
        quota, period = map(int, file.read().split())
        return -(-quota // period)
    return None


def usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, cpu_quota() or cpus)


def private_cache_bytes() -> int | None:
    """Of one core."""
    with suppress(OSError, ValueError), open("/sys/devices/system/cpu/cpu0/cache/index2/size") as file:
        return int(file.read().strip().removesuffix("K")) << 10
    return None


# Forks


def at_fork(**handlers: Callable[[], object]) -> None:
    """As `os.register_at_fork`, where there are forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def may_be_forked() -> bool:
    """Only Linux can say that this process is not."""
    with suppress(OSError, ValueError, IndexError), open("/proc/self/stat", "rb") as file:
        return bool(int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    return True


# Native code


def runtime_files(triple: str) -> tuple[str, ...]:
    """Those that define what the rest of the runtime asks of this system."""
    return ("windows",) if "-windows" in triple else ("posix", "linux" if "-linux" in triple else "darwin")


def loadable_triple(triple: str) -> str:
    """LLVM's loader of Windows' own object format cannot reach far, so there the JIT takes ELF."""
    return f"{triple}-elf" if "-windows" in triple else triple


def loads_far_apart(triple: str) -> bool:
    """Whether code and its constants may lie anywhere. llvmlite has no linker for Windows that keeps them together."""
    return "-windows" in triple


def preferred_symbols(names: Iterable[str]) -> dict[str, int]:
    """A Windows process may have several C libraries, so the one that Python uses is named."""
    library = ctypes.CDLL("ucrtbase") if _IS_WINDOWS else None
    return {
        name: ctypes.cast(library[name], ctypes.c_void_p).value or 0
        for name in names
        if library and hasattr(library, name)
    }


# Folders


class Folder:
    """On POSIX it is opened once and then used by its descriptor, so nobody can swap it after it has been checked."""

    def __init__(self, path: str, descriptor: int | None) -> None:
        self._path, self._descriptor = path, descriptor

    def _at(self, name: str) -> str:
        return os.path.join(self._path, name) if self._descriptor is None else name

    def is_private(self, file: int | None = None) -> bool:
        """Whether only this user or root can write to it, or to that file. Windows leaves this to its access lists."""
        if self._descriptor is None:
            return True
        status = os.fstat(self._descriptor if file is None else file)
        return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)

    def opener(self, name: str, flags: int) -> int:
        """For `open`. It follows no link, and waits for no pipe."""
        flags |= getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
        return os.open(self._at(name), flags, 0o644, dir_fd=self._descriptor)

    def names(self) -> list[str]:
        return os.listdir(self._path if self._descriptor is None else self._descriptor)

    def status(self, name: str) -> os.stat_result:
        return os.stat(self._at(name), dir_fd=self._descriptor, follow_symlinks=False)

    def touch(self, name: str) -> None:
        os.utime(self._at(name), dir_fd=self._descriptor)

    def rename(self, old: str, new: str) -> None:
        os.replace(self._at(old), self._at(new), src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._at(name), dir_fd=self._descriptor)


@contextmanager
def opened_folder(path: str) -> Iterator[Folder]:
    if _IS_WINDOWS:
        yield Folder(path, None)
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield Folder(path, descriptor)
    finally:
        os.close(descriptor)
