"""One function's source, cut from its file so that it can travel without the rest."""

from __future__ import annotations

import ast
import io
import linecache
import os
import warnings
from typing import NamedTuple

from hybrid.frontend.source.definitions import Definition, Source, first_line


class Excerpt(NamedTuple):
    file: str
    line: int
    text: str  # at its own columns
    is_lambda: bool


_SHOWN: dict[str, list[str]] = {}  # what tracebacks can show of each file


def excerpt_of(source: Source) -> Excerpt:
    node = source.definition
    lines = [line.encode() for line in source.lines[first_line(node) - 1 : node.end_lineno]]
    lines[-1] = lines[-1][: node.end_col_offset]
    if isinstance(node, ast.Lambda):
        lines[0] = b" " * node.col_offset + lines[0][node.col_offset :]
    return Excerpt(source.file, first_line(node), b"".join(lines).decode() + "\n", isinstance(node, ast.Lambda))


def restored(excerpt: Excerpt) -> Source:
    file, line, text, is_lambda = excerpt
    indented = text.lstrip("\f")[:1].isspace()
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(f"(\n{text})" if is_lambda else f"if 1:\n{text}" if indented else f"\n{text}")
    definition = next(node for node in ast.walk(tree) if isinstance(node, Definition))
    lines = ["\n"] * (line - 1) + io.StringIO(text).readlines()
    if not os.path.exists(file):
        shown = _SHOWN.setdefault(file, [])
        shown += ["\n"] * (len(lines) - len(shown))
        shown[line - 1 : len(lines)] = lines[line - 1 :]
        linecache.cache.setdefault(file, (0, None, shown, file))
    return Source(file, lines, ast.increment_lineno(definition, line - 2))
