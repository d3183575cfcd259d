"""Finds a function's syntax tree, and makes sure that it is the one that Python compiled."""

from __future__ import annotations
import __future__

import ast
import dis
import io
import warnings
import weakref
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.util import decode_source
from types import CodeType, FunctionType

from hybrid.frontend.source import hooks
from hybrid.frontend.source.bytecode import fingerprint
from hybrid.frontend.source.magics import autoreload, magic_bodies
from hybrid.frontend.source.namespace import code_objects
from hybrid.frontend.source.snapshots import Text, loader_of, remember_source, versions_of
from hybrid.ir import record
from hybrid.ir.errors import CompileError, Span

Definition = ast.FunctionDef | ast.Lambda
Located = ast.expr | ast.stmt | ast.arg


@record(eq=False)
class Source:
    file: str
    lines: list[str]
    definition: Definition

    def span(self, node: Located, function: str, caller: Span | None) -> Span:
        first, last, end = node.lineno, node.end_lineno or node.lineno, node.end_col_offset or 0
        if last > first and isinstance(node, ast.stmt) and hasattr(node, "body"):
            last, end = first, len(self.lines[first - 1].rstrip().encode())
        pieces = [line.encode() for line in self.lines[first - 1 : min(last, first + 8)]]
        if last <= first + 8:
            pieces[-1] = pieces[-1][:end]
        pieces[0] = pieces[0][node.col_offset :][:400]
        text = " ".join(piece.decode(errors="ignore").strip() for piece in pieces)
        line = self.lines[first - 1].rstrip("\r\n")
        return Span(self.file, function, first, node.col_offset, last, end, line, text, caller)


_ASYNC = sum(flag for flag, name in dis.COMPILER_FLAG_NAMES.items() if name in ("COROUTINE", "ASYNC_GENERATOR"))
_FOUND: dict[int, Source] = {}  # by identity: equal code objects may come from different files


def attach(code: CodeType, source: Source) -> None:
    """Records that this is the code's source, for as long as the code lives."""
    _FOUND[id(code)] = source
    weakref.finalize(code, _FOUND.pop, id(code), None)


def source_of(function: FunctionType, caller: Span | None) -> Source:
    code = function.__code__
    if code.co_flags & _ASYNC:
        raise CompileError(f"`{code.co_name}` is asynchronous, which a kernel cannot be: use a plain `def`", caller)
    if id(code) not in _FOUND:
        try:
            with warnings.catch_warnings(action="ignore"):  # Python gave them when it compiled the text
                attach(code, _search(function, caller))
        except RecursionError:
            message = f"`{code.co_name}` in {code.co_filename} is nested too deeply, or is beside code that is"
            raise CompileError(message, caller, "Split the longest expressions into separate statements.") from None
    return _FOUND[id(code)]


def _search(function: FunctionType, caller: Span | None) -> Source:
    name, home = function.__code__.co_name, function.__code__.co_filename
    for file, text in _texts(function):
        if definition := _definition(function, text, caller):
            try:
                decoded = text if isinstance(text, str) else decode_source(text)
            except (SyntaxError, UnicodeError) as error:
                message = f"the source of `{name}` in {file} cannot be decoded: {error}"
                raise CompileError(message, caller, "Save the file as UTF-8.") from None
            return Source(file, io.StringIO(decoded, None).readlines(), definition)
    # A name such as "<string>" is shared by unrelated texts, so another text there does not mean an edit.
    if versions_of(home) and not home.startswith("<"):
        raise CompileError(
            f"the source of `{name}` in {home} has changed since Python loaded it",
            caller,
            "Reload the module or restart Python. If the file has not changed, turn off the tool that rewrites it.",
        )
    raise CompileError(
        f"the source of `{name}` cannot be found: it was defined in {home}",
        caller,
        "Put it in a file or in a notebook cell without magics, or pass its text to hybrid.from_source().",
    )


def _texts(function: FunctionType) -> Iterator[tuple[str, Text]]:
    """Each text that may hold the function, with its file's name."""
    home = function.__code__.co_filename
    # %autoreload compiles a function that is new to its module under the name "<string>".
    module = function.__globals__.get("__file__") if autoreload() else None
    for file in (home, module) if module and module != home else (home,):
        known = versions_of(file)
        yield from ((file, text) for text in known)
        remember_source(function, file)
        yield from ((file, text) for text in versions_of(file) if text not in known)
    if home.startswith("<"):
        yield from ((home, text) for text in magic_bodies())


def _definition(function: FunctionType, text: Text, caller: Span | None) -> Definition | None:
    """The function's node in `text`, if that compiles to the code that is loaded."""
    code = function.__code__
    line, expected = code.co_firstlineno, fingerprint(code)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | code.co_flags & __future__.annotations.compiler_flag

    def is_twin(other: CodeType) -> bool:
        return other.co_name == code.co_name and fingerprint(other) == expected

    def find_in(codes: Iterable[CodeType]) -> Definition | None:
        twins = [other for other in codes if other.co_firstlineno == line and is_twin(other)]
        return _node_of(code if code in twins else twins[0], around) if twins else None

    around = [stmt for stmt in _parse(text) if first_line(stmt) <= line <= (stmt.end_lineno or line)]
    if definition := find_in(_compiled(around, flags)):
        return definition
    if around and (module := hooks.rewritten(function, text, flags)) and (definition := find_in(code_objects(module))):
        if hooks.only_adds_checks(function):
            return definition
        raise CompileError(
            f"the import hook {type(loader_of(function)).__name__} has rewritten `{code.co_name}`, "
            "which may no longer mean what its source says",
            caller,
            "Import its module without the hook.",
        )
    # %autoreload leaves an unedited function at its old lines, and compiles an edited one alone, from ast.unparse.
    for stmt in _parse(text) if autoreload() else ():
        if any(_is_named(node, code.co_name) for node in ast.walk(stmt)):
            own, tidied = _compiled([stmt], flags), _compiled(ast.parse(ast.unparse(stmt)).body, flags)
            for pair in zip(own, tidied if len(tidied) == len(own) else own, strict=True):
                if any(map(is_twin, pair)):
                    return _node_of(pair[0], [stmt])
    return None


@lru_cache(maxsize=32)
def _parse(text: Text) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def _compiled(body: list[ast.stmt], flags: int) -> list[CodeType]:
    try:
        return list(code_objects(compile(ast.Module(body, []), "<source>", "exec", flags, dont_inherit=True)))
    except SyntaxError:
        return []


def first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _is_named(node: ast.AST, name: str) -> bool:
    return isinstance(node, Definition) and getattr(node, "name", "<lambda>") == name


def _node_of(code: CodeType, body: list[ast.stmt]) -> Definition | None:
    """The node that `code` was compiled from. An import hook may have added or removed decorators."""
    candidates = [
        node
        for node in ast.walk(ast.Module(body, []))
        if isinstance(node, Definition)
        and _is_named(node, code.co_name)
        and first_line(node) <= code.co_firstlineno <= node.lineno
    ]
    if len(candidates) > 1:  # lambdas on one line: the innermost that holds all the instructions
        candidates = [node for node in candidates if isinstance(node, ast.Lambda) and _encloses(node.body, code)]
    return candidates[-1] if candidates else None


def _encloses(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [
        ((at.lineno or 0, at.col_offset or 0), (at.end_lineno or 0, at.end_col_offset or 0))
        for instruction in dis.get_instructions(code)
        if (at := instruction.positions) and at.end_col_offset and instruction.opname != "RETURN_VALUE"
    ]
    return bool(places) and all(start <= first and last <= end for first, last in places)
