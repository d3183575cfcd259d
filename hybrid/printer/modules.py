"""A whole script: imports, captured values, helpers and the kernel."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

from hybrid.base import probes as p
from hybrid.base.translation import Boxed, Chosen, Fixed, Layout, Packed, Returned, Rows, Translation
from hybrid.emulator.naming import Liveness, Variable, choose_names
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import never_ends
from hybrid.ir.derive.lowering import lowered
from hybrid.ir.errors import CompileError
from hybrid.ir.traverse import find, read_in, rewrite_statements, variables, walk
from hybrid.printer.expressions import Expressions, never_negative
from hybrid.printer.layout import source_of
from hybrid.printer.statements import OptimizedStatements, Statements, packed
from hybrid.printer.vocabulary import RESERVED, Unprintable, Vocabulary, assign, call, name, subscript


def script_of(translation: Translation, function: FunctionType, args: tuple[Any, ...]) -> str:
    """Source that `from_source` reads back as this version of the kernel. `args` has a value for each parameter."""
    signature = inspect.signature(function, follow_wrapped=False)
    if translation.lent:
        raise CompileError(f"a script cannot spell how `{translation.lent[0]}` is passed", translation.function.span)
    entry = lowered(translation.source, for_script=True) if translation.source else translation.function
    script = _Script(entry, Statements, fixed=tuple(signature.parameters))
    inputs = _Inputs(script, translation, signature, args)
    try:
        kernel = script.definition(script.entry, lambda values: _result(script.words, translation.layout, values))
        if not never_ends(script.entry.body) and not script.entry.results and translation.layout != Fixed(None):
            kernel.body.append(ast.Return(_result(script.words, translation.layout, ())))
    except Unprintable as error:
        raise CompileError(f"a script cannot spell the result {error}", translation.function.span) from None
    kernel.args, kernel.body = inputs.arguments, [*inputs.prologue, *kernel.body]
    decorator = script.words["hybrid"]
    kernel.decorator_list = [call(decorator, wraparound=ast.Constant(True)) if script.wraparound else decorator]
    helpers = script.helper_definitions()
    return source_of(ast.Module([*script.words.header(), *inputs.captured, *helpers, kernel], []))


def optimized_script(function: n.Function) -> str:
    """For people to read. A `parallel` loop is threaded, a `vectorize` loop has lanes, and only `check` can fail."""
    script = _Script(function, OptimizedStatements, fixed=())
    return source_of(ast.Module([*script.helper_definitions(), script.definition(script.entry, packed)], []))


def _identifier(text: str) -> str:
    text = text if text.isidentifier() else re.sub(r"\W+", "_", text).strip("_")
    return text if text.isidentifier() and not keyword.iskeyword(text) else f"{text}_" if text.isalpha() else f"v{text}"


def _without_unread_constants(function: n.Function) -> n.Function:
    """The front end assigns them only for a debugger to show."""
    read = read_in(function.body)

    def drop(stmt: n.Stmt) -> n.Stmt | n.Block:
        return () if isinstance(stmt, n.Assign) and isinstance(stmt.value, n.Const) and stmt.var not in read else stmt

    return replace(function, body=rewrite_statements(function.body, drop))


def _callees(function: n.Function) -> Iterator[n.Function]:
    """Each after those that it calls."""
    for stmt in find(function.body, n.Call):
        yield from _callees(stmt.function)
        yield stmt.function


def _always_wraps(functions: Sequence[n.Function]) -> bool:
    rules = set()
    for node in walk(tuple(functions)):
        match node:
            case n.Load(_, indices, node_rules):
                pairs = list(zip(indices, node_rules, strict=False))
            case n.Index(index, rule) | n.Slice(index, rule=rule) if index is not None:
                pairs = [(index, rule)]
            case _:
                continue
        rules |= {r for i, r in pairs if not never_negative(i) and (r is n.Negative.RAISES or type(i) is not n.Const)}
    return rules == {n.Negative.WRAPS}


class _Script:
    def __init__(self, entry: n.Function, statements: type[Statements], fixed: tuple[str, ...]) -> None:
        """`fixed` holds the names of the kernel's parameters."""
        self.entry, self._statements = _without_unread_constants(entry), statements
        self._helpers = {id(helper): _without_unread_constants(helper) for helper in _callees(entry)}
        self._helper_names: dict[int, str] = {}
        functions = [self.entry, *self._helpers.values()]
        self.wraparound = _always_wraps(functions)
        own = {param.name for param in entry.params if not param.temporary}
        self._liveness = {id(function): Liveness(function) for function in functions}
        self._names = {
            id(function): choose_names(
                function,
                self._liveness[id(function)],
                lambda variable: _identifier(variable.name),
                (RESERVED | {*fixed, entry.name}) - own.intersection(fixed) if function is self.entry else RESERVED,
            )
            for function in functions
        }
        self.names = self._names[id(self.entry)]
        self.words = Vocabulary({*fixed, _identifier(entry.name)})
        self.words.avoid({text for names in self._names.values() for text in names.values()})
        self._definitions: dict[str, ast.FunctionDef] = {}
        for key, helper in self._helpers.items():
            definition = self.definition(helper, packed)
            if (known := self._definitions.setdefault(ast.dump(definition), definition)) is definition:
                definition.name = self.words.unused(definition.name + "_" * (definition.name in RESERVED))
            self._helper_names[key] = known.name

    def helper_definitions(self) -> list[ast.FunctionDef]:
        return list(self._definitions.values())

    def definition(
        self, function: n.Function, result: Callable[[Sequence[ast.expr]], ast.expr | None]
    ) -> ast.FunctionDef:
        names = self._names[id(function)]
        printer = self._statements(Expressions(self.words, names, self.wraparound), self._helper_names, result)
        params = ", ".join(f"{names[param]}: {str(param.type)!r}" for param in function.params)
        definition = ast.parse(f"def {_identifier(function.name)}({params}): pass").body[0]
        assert isinstance(definition, ast.FunctionDef)
        definition.body = printer.block((*map(_blank, self._liveness[id(function)].unset), *function.body))
        return definition


def _blank(variable: Variable) -> n.Stmt:
    """Paths that meet may copy a value that one of them never set."""
    if isinstance(variable, n.Array):
        return n.Allocate(variable, (build.ZERO,) * variable.type.rank, zeroed=True)
    return n.Assign(variable, build.constant(0, variable.type))


def _result(words: Vocabulary, layout: Layout, values: Sequence[ast.expr]) -> ast.expr:
    match layout:
        case Returned(position, cls):
            return call(words[cls.__name__], values[position]) if cls in (bool, int, float) else values[position]
        case Fixed(value):
            return words.literal(value)
        case Packed(cls, items):
            return words.sequence(cls, [_result(words, item, values) for item in items])
        case Chosen(_, (only,)):
            return _result(words, only, values)
        case Chosen(tag, (*others, last)):
            is_last = ast.Compare(_result(words, tag, values), [ast.Eq()], [ast.Constant(len(others))])
            return ast.IfExp(is_last, _result(words, last, values), _result(words, Chosen(tag, (*others,)), values))
        case Rows(count, item, is_shelved=False):
            row = name(words.unused("row"))
            rows = ast.comprehension(row, call(words["range"], _result(words, count, values)), [], 0)
            return ast.ListComp(_result(words, item, [subscript(value, row) for value in values]), [rows])
        case Boxed(type() as cls, parts):
            return call(words.class_of(cls), *(_result(words, part, values) for part in parts))
    raise Unprintable("of this kernel")


class _Inputs:
    """Gets each parameter of the IR function from the arguments or, if it was captured, spells its value."""

    def __init__(
        self, script: _Script, translation: Translation, signature: inspect.Signature, args: tuple[Any, ...]
    ) -> None:
        self._words = script.words
        self.captured: list[ast.stmt] = []
        self.prologue: list[ast.stmt] = []
        self.arguments, roots = self._signature(signature, args)
        annotations = {arg.arg: arg for arg in ast.walk(self.arguments) if isinstance(arg, ast.arg)}
        params, used = iter(script.entry.params), variables(script.entry.body)
        seen: list[Any] = []
        paths: list[ast.expr | None] = []
        unpacking: list[ast.stmt] = []
        for probe in translation.probes:
            seen.append(value := p.fetch(probe.source, args, seen))
            paths.append(path := self._path(probe.source, roots, paths, seen))
            if not isinstance(probe.expectation, p.IsArray | p.IsTable | p.IsScalar):
                self.prologue += self._assumption(path, probe.expectation) if path else []
                continue
            param, is_table = next(params), isinstance(probe.expectation, p.IsTable)
            own = script.names[param]
            if isinstance(path, ast.Name) and not is_table:
                annotations[path.id].annotation = ast.Constant(str(param.type))
            if param not in used:
                continue
            if path is None:
                self.captured.append(assign(name(own), self._words.literal(p.as_table(value) if is_table else value)))
            elif is_table or not isinstance(path, ast.Name) or path.id != own:
                unpacking.append(assign(name(own), call(self._words["np.array"], path) if is_table else path))
        self.prologue += unpacking

    def _signature(
        self, signature: inspect.Signature, args: tuple[Any, ...]
    ) -> tuple[ast.arguments, list[ast.expr | None]]:
        """A default that cannot be spelled becomes None, and if it is in use it counts as captured."""
        roots: list[ast.expr | None] = []
        params, defaults = [], {}
        for param, value in zip(signature.parameters.values(), args, strict=True):
            roots.append(name(param.name))
            if param.default is not param.empty:
                try:
                    defaults[param.name] = self._words.literal(param.default)
                except Unprintable:
                    defaults[param.name] = ast.Constant(None)
                    roots[-1] = None if value is param.default else roots[-1]
            params.append(param.replace(annotation=param.empty, default=0 if param.name in defaults else param.empty))
        definition = ast.parse(f"def f{inspect.Signature(params)}: pass").body[0]
        assert isinstance(definition, ast.FunctionDef)
        arguments = definition.args
        positional = [arg.arg for arg in (*arguments.posonlyargs, *arguments.args)]
        arguments.defaults = [defaults[each] for each in positional if each in defaults]
        arguments.kw_defaults = [defaults.get(arg.arg) for arg in arguments.kwonlyargs]
        return arguments, roots

    def _path(
        self, source: p.Source, roots: Sequence[ast.expr | None], paths: Sequence[ast.expr | None], seen: Sequence[Any]
    ) -> ast.expr | None:
        """How the script reaches this object from its arguments, if it does."""
        if isinstance(source, p.Argument):
            return roots[source.position]
        if not isinstance(source, p.Attribute | p.Item):
            return None
        if not (parent := paths[source.parent]) or isinstance(seen[source.parent], FunctionType):
            return None
        if isinstance(source, p.Attribute) and source.name.endswith(" == 1"):  # a test of an extent, for `squeeze`
            return ast.parse(f"{ast.unparse(parent)}.{source.name}", mode="eval").body
        if isinstance(source, p.Attribute):
            return ast.Attribute(parent, source.name, ast.Load())
        return subscript(parent, self._words.literal(source.key))

    def _assumption(self, path: ast.expr, expectation: p.IsConstant | p.IsInstance) -> list[ast.stmt]:
        """The script has this argument's value built in, so it must refuse any other."""
        value: Any
        if isinstance(expectation, p.IsConstant):
            value = expectation.value
        elif expectation.length is not None:
            path, value = call(self._words["len"], path), expectation.length
        else:
            return []
        with suppress(Unprintable):
            literal = self._words.literal(value)
            if value == value:
                return [ast.Assert(ast.Compare(path, [ast.Is() if value is None else ast.Eq()], [literal]), None)]
        return []
