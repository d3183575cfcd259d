"""Names an entry of the cache by all that can change its code."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.target import Target

_PACKAGES = "hybrid.ir", "hybrid.codegen"  # a change to the front end shows in the typed IR


def _sources(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc", ".ll")):
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


@cache
def _compiler() -> bytes:
    # Python and NumPy count, since they fold the constants.
    digest = hashlib.sha256(repr((sys.version, np.__version__, llvmlite.__version__, llvm.llvm_version_info)).encode())
    for package in _PACKAGES:
        for file in _sources(files(package)):
            digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.digest()


class Key:
    """A digest of IR, records and plain values that is the same in every process.

    `classes` are the exception classes met on the way. An entry refers to them by position.
    """

    def __init__(self, target: Target, *inputs: object) -> None:
        self.classes: list[type] = []
        self._numbers: dict[object, int] = {}
        self._words: list[str] = []
        self._add((replace(target, cores=5 if target.cores > 4 else 4), *inputs))  # all that the scheduler asks
        self.digest = hashlib.sha256(_compiler() + "\n".join(self._words).encode(errors="surrogatepass")).hexdigest()

    def _add(self, value: Any) -> None:
        words = self._words
        if isinstance(value, n.Var | n.Array | Span | type):
            # Variables and classes are told apart by identity, not by name. Spans are only numbered to save time.
            if value in self._numbers:
                words.append(f"#{self._numbers[value]}")
                return
            self._numbers[value] = len(self._numbers)
        if isinstance(value, type):
            self.classes.append(value)
            words.append(f"class {value.__module__} {value.__qualname__}")
        elif isinstance(value, tuple | list):
            words.append(f"({len(value)}")
            for item in value:
                self._add(item)
        elif is_dataclass(value):
            words.append(type(value).__name__)
            for name in value.__dataclass_fields__:
                self._add(getattr(value, name))
        else:
            words.append(repr(value))
