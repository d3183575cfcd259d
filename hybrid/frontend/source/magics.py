"""Finds the text that IPython's magics have run."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any


def autoreload() -> Any:
    """The module of %autoreload, if it is loaded."""
    return sys.modules.get("IPython.extensions.autoreload")


def magic_bodies() -> Iterator[str]:
    """What was handed to magics such as %%time, the latest first. They run it without filing its text anywhere."""
    shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    for entry in reversed(list(linecache.cache.values())) if shell else ():
        for line in entry[2] if len(entry) == 4 and entry[1] is None else ():
            if "get_ipython().run_" in line:
                yield from _bodies_in(line, shell)


def _bodies_in(line: str, shell: Any) -> list[str]:
    with suppress(SyntaxError):
        match getattr(ast.parse(line.strip(), mode="single").body[0], "value", None):
            case ast.Call(args=[*_, ast.Constant(str(body))]):
                return [shell.transform_cell(body)]
    return []
