"""Lays a syntax tree out as text, with long lines wrapped. This is the only use of astor."""

from __future__ import annotations

import ast
import textwrap
import warnings
from typing import Any

_WIDTH = 100
_LONG = 1000  # nodes


def source_of(module: ast.Module) -> str:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # astor's own, on Python 3.12 and 3.13
        import astor
        from astor.source_repr import split_lines

        class Generator(astor.SourceGenerator):  # type: ignore[misc]
            def visit_Subscript(self, node: ast.Subscript) -> None:
                # astor would put a tuple in brackets, and a slice is not allowed there.
                items = node.slice.elts if isinstance(node.slice, ast.Tuple) and node.slice.elts else [node.slice]
                self.write(node.value, "[")
                self.comma_list(items, isinstance(node.slice, ast.Tuple) and len(node.slice.elts) == 1)
                self.write("]")

            def visit_List(self, node: ast.List) -> None:
                parts = list(ast.walk(node))
                if len(parts) < _LONG or any(isinstance(p, ast.Constant) and isinstance(p.value, str) for p in parts):
                    super().visit_List(node)
                else:  # astor takes quadratic time to wrap a captured table
                    self.write(
                        textwrap.fill(ast.unparse(node), _WIDTH - 20, subsequent_indent="    ", break_on_hyphens=False)
                    )

            def visit_JoinedStr(self, node: ast.JoinedStr) -> None:
                self.write(ast.unparse(node))  # astor crashes on these on Python 3.14

            def visit_Constant(self, node: Any) -> None:
                self.write("..." if node.value is ... else repr(node.value))

        def wrapped(pieces: list[str]) -> str:
            return "".join(split_lines(pieces, maxline=_WIDTH))

        return str(astor.to_source(module, pretty_source=wrapped, source_generator_class=Generator))
