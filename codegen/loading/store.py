"""The cache's folder: bytes by key. Whatever goes wrong here, the caller just sees a miss.

An entry is machine code, so only what this user or root wrote is believed. The folder is opened once and then used
by its descriptor, so that nobody can swap it between the check and the use.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MAX_BYTES = 256 << 20
_SHARDS = 16  # a key's first digit; each is bounded alone, so that a write looks at few files
_OURS = re.compile(r"[0-9a-f]{64}\.hybrid(\.[0-9a-f]+)?")  # the folder may hold other files too


def folder() -> str:
    if chosen := os.environ.get("HYBRID_CACHE_DIR"):
        return os.path.expanduser(chosen)
    import platformdirs

    return platformdirs.user_cache_dir("hybrid")


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _trusted_folder() -> Iterator[int]:
    with _closing(os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)) as directory:
        if not _is_private(directory):
            raise PermissionError(f"another user can write to {folder()}")
        yield directory


def _seal(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def read(key: str) -> bytes | None:
    with (
        suppress(OSError),
        _trusted_folder() as directory,
        _closing(os.open(f"{key}.hybrid", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)) as file,
    ):
        entry = os.read(file, os.fstat(file).st_size)
        if _is_private(file) and entry[:32] == _seal(key, entry[32:]):
            with suppress(OSError):
                os.utime(file)  # what was used last is evicted last
            return entry[32:]
    return None


def write(key: str, contents: bytes) -> None:
    name, draft = f"{key}.hybrid", f"{key}.hybrid.{os.urandom(8).hex()}"
    with suppress(OSError):
        os.makedirs(folder(), 0o700, exist_ok=True)
        with _trusted_folder() as directory:
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory), "wb") as file:
                    file.write(_seal(key, contents) + contents)
                os.replace(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                _remove(draft, directory)
            room = MAX_BYTES // _SHARDS
            for other, status in sorted(_entries(directory, key[0]), key=lambda entry: -entry[1].st_mtime_ns):
                room -= status.st_size
                if room < 0:
                    _remove(other, directory)


def _remove(name: str, directory: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=directory)


def _entries(directory: int, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for name in os.listdir(directory):
        if name.startswith(prefix) and _OURS.fullmatch(name):
            with suppress(FileNotFoundError):
                yield name, os.stat(name, dir_fd=directory, follow_symlinks=False)


def sizes() -> list[int]:
    """The bytes of each entry. Raises OSError if the folder cannot be used."""
    with suppress(FileNotFoundError), _trusted_folder() as directory:
        return [status.st_size for _, status in _entries(directory)]
    return []


def clear() -> int:
    """Returns how many entries it removed. Raises OSError if it cannot."""
    with suppress(FileNotFoundError), _closing(os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)) as directory:
        names = [name for name, _ in _entries(directory)]
        for name in names:
            _remove(name, directory)
        return len(names)
    return 0
