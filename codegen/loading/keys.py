"""Names an entry of the cache by all that can change its code."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.target import Target
from hybrid.ir.types import ScalarType

# Variables and classes are told apart by identity, not by name. Types are only numbered to save time.
_NUMBERED = frozenset((n.Var, n.Array, Span, ScalarType))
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

    An entry refers by position to the exception `classes` and the `spans` that were met on the way. Where a span lies
    is left out, unless `is_placed`, so that code may move.
    """

    def __init__(self, target: Target, *inputs: object, is_placed: bool = False) -> None:
        self.classes: list[type] = []
        self.spans: list[Span] = []
        self._is_placed = is_placed
        self._numbers: dict[object, int] = {}
        self._words: list[str] = []
        self._add(
            (replace(target, cores=5 if target.cores > 4 else 4), NOWHERE, *inputs)
        )  # all that the scheduler asks
        self.digest = hashlib.sha256(_compiler() + "\n".join(self._words).encode(errors="surrogatepass")).hexdigest()

    def _add(self, value: Any) -> None:
        words, kind = self._words, type(value)
        if kind is tuple or kind is list:
            words.append(f"({len(value)}")
            for item in value:
                self._add(item)
            return
        if kind in _NUMBERED or isinstance(value, type):
            if (number := self._numbers.get(value)) is not None:
                words.append(f"#{number}")
                return
            self._numbers[value] = len(self._numbers)
        if kind is Span:
            self.spans.append(value)
        if isinstance(value, type):
            self.classes.append(value)
            words.append(f"class {value.__module__} {value.__qualname__}")
        elif kind is Span and not self._is_placed:  # tallies are shared by places that read alike
            self._add((value.text, self._numbers.setdefault(value.line, len(self._numbers)), value.caller))
        elif isinstance(value, tuple):
            self._add(tuple(value))
        elif hasattr(kind, "__dataclass_fields__"):
            words.append(kind.__name__)
            for name in kind.__dataclass_fields__:
                self._add(getattr(value, name))
        else:
            words.append(repr(value))
