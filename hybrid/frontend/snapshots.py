"""Source text as it was when a kernel was defined, since the file may be edited before the first call."""

from __future__ import annotations

import inspect
import linecache
from types import FunctionType

_SNAPSHOTS: dict[str, list[list[str]]] = {}


def remember_lines(file: str, lines: list[str]) -> None:
    versions = _SNAPSHOTS.setdefault(file, [])
    if lines and versions[-1:] != [lines]:
        versions.append(lines)


def remember_source(function: FunctionType) -> None:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    if not lines:
        try:
            lines = inspect.findsource(function)[0]  # the REPL keeps its input apart
        except (OSError, TypeError):
            return
    remember_lines(file, lines)


def versions_of(function: FunctionType) -> list[list[str]]:
    """Every text that the function's file is known to have had, the latest first."""
    return _SNAPSHOTS.get(function.__code__.co_filename, [])[::-1]
