"""Builds Python syntax trees from snippets of source.

Whatever the emulator adds to the user's variables has a name that starts with a dot, as CPython's own hidden
variables do, so the two cannot collide.
"""

from __future__ import annotations

import ast
import builtins
from functools import cache
from typing import Any, cast

_SCRATCH = ("x", "y", "t")


@cache
def _parsed(source: str) -> ast.stmt:
    return ast.parse(source).body[0]


class Templates:
    """In a snippet, `x`, `y` and `t` are fresh variables. Any other name is a builtin, unless it is given.

    A given part is a tree, a Python number or string, a list of parts (a tuple), or any object to refer to.
    """

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {"__builtins__": builtins}
        self._names: dict[int, str] = {}
        self.scratch_used = 0

    def part(self, value: Any) -> ast.expr:
        if isinstance(value, ast.expr):
            return value
        if type(value) is list:
            return ast.Tuple([self.part(item) for item in value], ast.Load())
        if value is None or type(value) in (bool, int, float, str):
            return ast.Constant(value)
        name = self._names.setdefault(id(value), f".global{len(self._names)}")
        self.globals[name] = value
        return ast.Name(name, ast.Load())

    def expression(self, source: str, /, **parts: Any) -> ast.expr:
        return cast(ast.Expr, self.statement(source, **parts)).value

    def statement(self, source: str, /, **parts: Any) -> ast.stmt:
        def fill(node: Any) -> Any:
            if isinstance(node, list):
                return [fill(item) for item in node]
            if not isinstance(node, ast.AST):
                return node
            if not isinstance(node, ast.Name):
                return type(node)(**{name: fill(value) for name, value in ast.iter_fields(node)})
            if node.id in _SCRATCH and node.id not in parts:
                self.scratch_used += 1
                parts[node.id] = ast.Name(f".{self.scratch_used}", ast.Load())
            part = self.part(parts[node.id] if node.id in parts else getattr(builtins, node.id))
            return ast.Name(part.id, node.ctx) if isinstance(part, ast.Name) else part

        return cast(ast.stmt, fill(_parsed(source)))
