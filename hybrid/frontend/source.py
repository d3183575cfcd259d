"""Finds a function's syntax tree, and makes sure that it is the one that Python compiled."""

from __future__ import annotations
import __future__

import ast
import dis
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType

from hybrid.frontend.namespace import code_objects
from hybrid.frontend.snapshots import remember_source, versions_of
from hybrid.ir.errors import CompileError, Span

Definition = ast.FunctionDef | ast.Lambda
Located = ast.expr | ast.stmt | ast.arg


@dataclass(frozen=True, eq=False)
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


def source_of(function: FunctionType, caller: Span | None) -> Source:
    code = function.__code__
    if code.co_flags & _ASYNC:
        raise CompileError(f"`{code.co_name}` is asynchronous, which a kernel cannot be: use a plain `def`", caller)
    source = _search(function)
    if source is None:
        remember_source(function)
        source = _search(function)
    if source is not None:
        return source
    # A name such as "<string>" is shared by unrelated texts, so another text there does not mean an edit.
    if versions_of(function) and not code.co_filename.startswith("<"):
        raise CompileError(
            f"the source of `{code.co_name}` in {code.co_filename} has changed since Python loaded it",
            caller,
            "Reload the module or restart Python.",
        )
    raise CompileError(
        f"the source of `{code.co_name}` cannot be found: it was defined in {code.co_filename}",
        caller,
        "Put it in a file or a notebook cell, or pass its text to hybrid.from_source().",
    )


_ASYNC = sum(flag for flag, name in dis.COMPILER_FLAG_NAMES.items() if name in ("COROUTINE", "ASYNC_GENERATOR"))


def _search(function: FunctionType) -> Source | None:
    code = function.__code__
    for lines in versions_of(function):
        if definition := _definition(code, "".join(lines)):
            return Source(code.co_filename, lines, definition)
    return None


@lru_cache(maxsize=32)
def _parse(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


@lru_cache(maxsize=1024)
def _definition(code: CodeType, text: str) -> Definition | None:
    line = code.co_firstlineno
    around = [stmt for stmt in _parse(text) if _first_line(stmt) <= line <= (stmt.end_lineno or line)]
    module = ast.Module(around, [])
    candidates: Sequence[Definition] = [
        node
        for node in ast.walk(module)
        if isinstance(node, Definition)
        and _first_line(node) == line
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(candidates) > 1:  # lambdas on one line: the innermost that holds all the instructions
        candidates = [node for node in candidates if isinstance(node, ast.Lambda) and _encloses(node.body, code)][-1:]
    return candidates[0] if candidates and _compiles_to(module, code) else None


def _encloses(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [
        ((at.lineno or 0, at.col_offset or 0), (at.end_lineno or 0, at.end_col_offset or 0))
        for instruction in dis.get_instructions(code)
        if (at := instruction.positions) and at.end_col_offset and instruction.opname != "RETURN_VALUE"
    ]
    return bool(places) and all(start <= first and last <= end for first, last in places)


def _compiles_to(module: ast.Module, code: CodeType) -> bool:
    if any(name.startswith("@py") for inner in code_objects(code) for name in (*inner.co_names, *inner.co_varnames)):
        return True  # pytest has rewritten the asserts, so there is nothing to compare with
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    expected = _fingerprint(code)
    return any(
        other.co_firstlineno == code.co_firstlineno and _fingerprint(other) == expected
        for other in code_objects(compiled)
    )


# How a method call is compiled depends on the imports around it, which a notebook compiles apart.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_BORROW": "LOAD_FAST"}


def _fingerprint(code: CodeType) -> list[object]:
    kept, position = list[dis.Instruction](), {}
    for instruction in dis.get_instructions(code):
        position[instruction.offset] = len(kept)
        if instruction.opname not in _INCIDENTAL:
            kept.append(instruction)

    def operand(instruction: dis.Instruction) -> object:
        value = instruction.argval
        if instruction.opcode in dis.hasjrel:
            return position.get(value)
        if isinstance(value, CodeType):
            return _fingerprint(value)
        return value if isinstance(value, frozenset) or type(value) is int else repr(value)

    signature = (code.co_varnames, code.co_argcount, code.co_kwonlyargcount)
    return [signature, *((_SYNONYMS.get(each.opname, each.opname), operand(each)) for each in kept)]
