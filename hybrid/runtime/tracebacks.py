"""Raises an exception from native code as if from the user's own line."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

from hybrid.ir.errors import Span


@lru_cache(maxsize=256)
def _code_at(span: Span, statement: str) -> CodeType:
    tree = ast.parse(f"def frame(_):\n    {statement}")
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.arg):
            node.lineno, node.col_offset = span.line, span.column
            node.end_lineno, node.end_col_offset = span.end_line, span.end_column
    code = next(value for value in compile(tree, span.file, "exec").co_consts if isinstance(value, CodeType))
    return code.replace(co_name=span.function, co_qualname=span.function)


def raise_at(error: BaseException, span: Span) -> None:
    """Raises through one frame for the span, and one for each call that led to it."""
    __tracebackhide__ = True
    *callers, innermost = span.frames()
    call: Callable[[], Any] = partial(FunctionType(_code_at(innermost, "raise _"), {}), error)
    for caller in reversed(callers):
        call = partial(FunctionType(_code_at(caller, "_()"), {}), call)
    del error
    try:
        call()
    finally:
        del call  # or the traceback would hold its own exception, and with it the caller's arrays
