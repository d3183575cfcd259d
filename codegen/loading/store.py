"""The cache's folder: bytes by key. Whatever goes wrong here, the caller just sees a miss.

An entry is machine code, so only what this user or root wrote is believed.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hybrid.codegen.system import Folder, opened_folder

MAX_BYTES = 256 << 20
_SHARDS = 16  # a key's first digit; each is bounded alone, so that a write looks at few files
_OURS = re.compile(r"[0-9a-f]{64}\.hybrid(\.[0-9a-f]+)?")  # the folder may hold other files too


def folder() -> str:
    if chosen := os.environ.get("HYBRID_CACHE_DIR"):
        return os.path.expanduser(chosen)
    import platformdirs

    return platformdirs.user_cache_dir("hybrid")


@contextmanager
def _trusted_folder() -> Iterator[Folder]:
    with opened_folder(folder()) as opened:
        if not opened.is_private():
            raise PermissionError(f"another user can write to {folder()}")
        yield opened


def _seal(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def read(key: str) -> bytes | None:
    name = f"{key}.hybrid"
    with suppress(OSError), _trusted_folder() as opened, open(name, "rb", opener=opened.opener) as file:
        entry = file.read(os.fstat(file.fileno()).st_size)
        if opened.is_private(file.fileno()) and entry[:32] == _seal(key, entry[32:]):
            with suppress(OSError):
                opened.touch(name)  # what was used last is evicted last
            return entry[32:]
    return None


def write(key: str, contents: bytes) -> None:
    name, draft = f"{key}.hybrid", f"{key}.hybrid.{os.urandom(8).hex()}"
    with suppress(OSError):
        os.makedirs(folder(), 0o700, exist_ok=True)
        with _trusted_folder() as opened:
            try:
                with open(draft, "xb", opener=opened.opener) as file:
                    file.write(_seal(key, contents) + contents)
                opened.rename(draft, name)
            finally:
                opened.remove(draft)
            room = MAX_BYTES // _SHARDS
            for other, status in sorted(_entries(opened, key[0]), key=lambda entry: -entry[1].st_mtime_ns):
                room -= status.st_size
                if room < 0:
                    opened.remove(other)


def _entries(opened: Folder, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for name in opened.names():
        if name.startswith(prefix) and _OURS.fullmatch(name):
            with suppress(FileNotFoundError):
                yield name, opened.status(name)


def sizes() -> list[int]:
    """The bytes of each entry. Raises OSError if the folder cannot be used."""
    with suppress(FileNotFoundError), _trusted_folder() as opened:
        return [status.st_size for _, status in _entries(opened)]
    return []


def clear() -> int:
    """Returns how many entries it removed. Raises OSError if it cannot."""
    with suppress(FileNotFoundError), opened_folder(folder()) as opened:
        names = [name for name, _ in _entries(opened)]
        for name in names:
            opened.remove(name)
        return len(names)
    return 0
