"""Running kernels in CPython, with the keywords in reach and the user's globals untouched."""

from __future__ import annotations

import ast
import builtins
import hashlib
import io
import linecache
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from hybrid import keywords
from hybrid.base.kernels import is_kernel, recipe_of
from hybrid.frontend.source.snapshots import remember_text
from hybrid.ir.errors import CompileError, Span

KEYWORDS: dict[str, Any] = {name: getattr(keywords, name) for name in (*keywords.__all__, "random_at")}


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


class _Globals(dict[str, Any]):
    """Holds nothing itself, so that each lookup sees the user's globals as they are now."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        super().__init__({name: namespace[name] for name in ("__name__", "__builtins__") if name in namespace})
        self.namespace = namespace

    def __missing__(self, name: str) -> Any:
        if name not in self.namespace:
            return KEYWORDS[name]
        value = self.namespace[name]
        if is_kernel(value) and not recipe_of(value).gradients:
            return python_function(value.__wrapped__)
        return python_function(value) if isinstance(value, FunctionType) and _needs_keywords(value, set()) else value


def _needs_keywords(function: FunctionType, seen: set[FunctionType]) -> bool:
    if function in seen or (function.__module__ or "").partition(".")[0] in ("numpy", "hybrid"):
        return False
    seen.add(function)
    namespace = function.__globals__
    for name in {name for code in code_objects(function.__code__) for name in code.co_names}:
        if name in KEYWORDS and name not in namespace and not hasattr(builtins, name):
            return True
        if isinstance(helper := namespace.get(name), FunctionType) and _needs_keywords(helper, seen):
            return True
    return False


def user_globals(function: FunctionType) -> dict[str, Any]:
    namespace = function.__globals__
    return namespace.namespace if isinstance(namespace, _Globals) else namespace


def python_function(function: FunctionType) -> FunctionType:
    """The same code, in which a name that is not defined may be a keyword."""
    namespace = _Globals(user_globals(function))
    cells = tuple(_cell_with_keywords(cell, function) for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__, copy.__doc__ = function.__qualname__, function.__doc__
    return copy


def _cell_with_keywords(cell: CellType, owner: FunctionType) -> CellType:
    try:
        helper = cell.cell_contents
    except ValueError:
        return cell
    if not isinstance(helper, FunctionType) or not _needs_keywords(helper, {owner}):
        return cell
    return CellType(lambda *args, **keywords: python_function(cell.cell_contents)(*args, **keywords))


def function_from_source(text: str, package: ModuleType) -> Callable[..., Any]:
    """Runs `text` as a module, and gives its last function: a kernel, with its options, if it is decorated."""
    if not isinstance(text, str):
        raise TypeError(f"`text` must be a str of Python source, not {type(text).__name__}")
    lines = _dedented(io.StringIO(text.removeprefix("\ufeff"), None).read())
    text = "".join(lines)
    file = f"<hybrid source {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}>"
    try:
        tree = ast.parse(text, file)
        code = compile(tree, file, "exec", dont_inherit=True)
    except SyntaxError as error:
        line, column = error.lineno or 1, (error.offset or 1) - 1
        shown = lines[line - 1] if line <= len(lines) else ""
        raise CompileError(error.msg, Span(file, "<module>", line, column, line, column + 1, shown, "")) from None
    except RecursionError:
        raise CompileError("the source text is nested too deeply: split its longest expressions") from None
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not names:
        raise CompileError("the source text defines no function: write the kernel as a `def`")
    linecache.cache[file] = (len(text), None, lines, file)
    remember_text(file, text)
    namespace = {"__name__": "__hybrid_source__", "hybrid": package, "script": package, **KEYWORDS}
    exec(code, namespace)
    function: Callable[..., Any] = namespace[names[-1]]
    if not isinstance(function, FunctionType) and not is_kernel(function):
        raise CompileError(f"a decorator turns `{names[-1]}` into something that is not a function: remove it")
    return function


def _dedented(text: str) -> list[str]:
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    margin = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(margin) for line in lines]
