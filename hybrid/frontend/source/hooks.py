"""Tools that rewrite or wrap functions as they are imported.

Type checkers and pytest only add checks and explanations, so a kernel is compiled from what its author wrote.
Any other tool may have changed the meaning.
"""

from __future__ import annotations

import ast
import sys
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, cast

from hybrid.frontend.source.namespace import code_objects
from hybrid.frontend.source.snapshots import Text, loader_of

_CHECKERS = ("beartype", "jaxtyping", "typeguard")
_PYTEST, _TYPECHECKED = "_pytest.assertion.rewrite", "typeguard._transformer"


def is_checking_wrapper(function: Any) -> bool:
    """Whether this does no more than check types around a call of its `__wrapped__`."""
    if not isinstance(function, FunctionType) or not hasattr(function, "__wrapped__"):
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package in _CHECKERS or function.__code__.co_filename.startswith("<@beartype")


def unchecked(function: Any) -> Any:
    return unchecked(function.__wrapped__) if is_checking_wrapper(function) else function


def _in_place_rewriter(code: CodeType) -> str:
    """The module of a tool that is known by the names that it leaves, since it is not the loader."""
    names = {name for inner in code_objects(code) for name in (*inner.co_names, *inner.co_varnames)}
    return _PYTEST if "@pytest_ar" in names else _TYPECHECKED if "typeguard._functions" in names else ""


def only_adds_checks(function: FunctionType) -> bool:
    """Whether that is all that the tool which rewrote the function does."""
    package = type(loader_of(function)).__module__.partition(".")[0]
    return package in _CHECKERS or bool(_in_place_rewriter(function.__code__))


def rewritten(function: FunctionType, text: Text, flags: int) -> CodeType | None:
    """The module that the same tool makes of `text`, if there is a tool and it can be asked."""
    loader, code = loader_of(function), function.__code__
    data, file = text.encode() if isinstance(text, str) else text, code.co_filename
    with suppress(Exception):  # whatever the tool raises, the text is not confirmed
        if not (tool := _in_place_rewriter(code)):
            return cast(CodeType, loader.source_to_code(data, file))
        tree = ast.parse(text)
        if tool == _PYTEST:
            sys.modules[tool].rewrite_asserts(tree, data, file, getattr(loader, "config", None))
        else:
            path = [name for name in code.co_qualname.split(".") if name != "<locals>"]
            sys.modules[tool].TypeguardTransformer(path).visit(tree)
        return cast(CodeType, compile(tree, file, "exec", flags, dont_inherit=True))
    return None
