"""Source text as it was when a kernel was defined, since the file may be edited before the first call."""

from __future__ import annotations

import inspect
import linecache
from contextlib import suppress
from types import FunctionType
from typing import Any

Text = bytes | str  # a file as it is stored, or what was typed

_SNAPSHOTS: dict[str, list[Text]] = {}


def loader_of(function: FunctionType) -> Any:
    return function.__globals__.get("__loader__")


def _read(file: str, function: FunctionType) -> Text:
    # The loader's bytes come first, since linecache decodes and splits a zipped file otherwise than Python does.
    with suppress(Exception):
        return bytes(loader_of(function).get_data(file))
    with suppress(Exception):
        linecache.checkcache(file)
        # The REPL keeps its input apart.
        return "".join(linecache.getlines(file, function.__globals__) or inspect.findsource(function)[0])
    return ""


def remember_text(file: str, text: Text) -> None:
    versions = _SNAPSHOTS.setdefault(file, [])
    if text and versions[-1:] != [text]:
        versions.append(text)


def remember_source(function: FunctionType, file: str = "") -> None:
    file = file or function.__code__.co_filename
    remember_text(file, _read(file, function))


def versions_of(file: str) -> list[Text]:
    """Every text that the file is known to have had, the latest first."""
    return _SNAPSHOTS.get(file, [])[::-1]
