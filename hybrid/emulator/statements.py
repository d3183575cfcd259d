"""IR functions as Python functions, with the user's file, lines and names."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hybrid.base.lent import Shelf
from hybrid.emulator import runtime
from hybrid.emulator.expressions import Expressions
from hybrid.emulator.naming import Liveness, Variable, choose_names, is_users
from hybrid.emulator.summaries import summarize
from hybrid.emulator.templates import Templates
from hybrid.emulator.unwritten import arrays_to_watch
from hybrid.emulator.wholesale import Wholesale
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import mentions
from hybrid.ir.build import ONE, ZERO, constant
from hybrid.ir.errors import NOWHERE, CompileError, InternalError, Span

_ONE_TRUE = bytearray(b"\1")


class Program:
    """A kernel and its helpers. Checks must already be exposed."""

    def __init__(self, entry: n.Function, least_at_once: int = 0) -> None:
        """Array expressions of so many elements go to NumPy; with 0, none do."""
        self.entry, self.least_at_once = entry, least_at_once
        self.templates = Templates()
        self.templates.globals |= _for_debuggers(entry.span.file)
        self.watched = self.arrays_to_watch()
        self._functions: dict[int, Callable[..., Any]] = {}
        self._entry = self.python_function(entry)

    def arrays_to_watch(self) -> set[n.Array]:
        return arrays_to_watch(self.entry)

    def builder(self, function: n.Function) -> Builder:
        return Builder(self, function)

    def python_function(self, function: n.Function) -> Callable[..., Any]:
        if id(function) not in self._functions:
            self._functions[id(function)] = self.builder(function).build()
        return self._functions[id(function)]

    def run(self, *inputs: Any) -> tuple[Any, ...]:
        token = runtime.warned.set(set())
        try:
            with np.errstate(all="ignore"):
                result = self._entry(*(each.arrays if isinstance(each, Shelf) else each for each in inputs))
        finally:
            runtime.warned.reset(token)
        count = len(self.entry.results)
        return () if count == 0 else (result,) if count == 1 else result


class Builder:
    """Builds one function. Within a program, the masks of watched arrays follow the arguments and the results."""

    spelling = Expressions

    def __init__(self, program: Program, function: n.Function) -> None:
        self.program, self.function = program, function
        self.liveness, self.mentions = Liveness(function), mentions(function)
        self.names = self.choose_names()
        watched = [v for v in self.names if isinstance(v, n.Array) and v in program.watched]
        self.masks: dict[n.Array, ast.expr] = {a: ast.Name(f".written{k}", ast.Load()) for k, a in enumerate(watched)}
        self.expressions = self.spelling(program.templates, self.names, self.masks, not function.is_derived)
        self.value = self.expressions.value
        self.fill, self.line = program.templates.expression, program.templates.statement
        self.span = function.span
        self.is_entry = function is program.entry

    def choose_names(self) -> dict[Variable, str]:
        params = self.function.params
        return choose_names(
            self.function, self.liveness, lambda v: v.name if is_users(v) or v in params else f".{v.name}."
        )

    def set_at_entry(self) -> list[Variable]:
        """Paths that meet may copy a value that one of them never set."""
        return self.liveness.unset

    def build(self) -> Callable[..., Any]:
        function, span = self.function, self.function.span
        params = [self.value(param) for param in function.params]
        prologue: list[ast.stmt] = []
        if self.is_entry:
            prologue += [line for param in function.params for line in self._mark_written(param)]
        else:
            params += self._masks_of(function.params)
        for variable in self.set_at_entry():
            if isinstance(variable, n.Var):
                blank = self.value(constant(0, variable.type))
            else:
                blank = self.program.templates.part(np.zeros((0,) * variable.type.rank, variable.type.element.dtype))
            prologue += [self.line("v = blank", v=self.value(variable), blank=blank), *self._mark_written(variable)]
        body = self.block(function.body)
        for line in prologue:
            for node in ast.walk(line):
                ast.copy_location(node, body[0])
        definition = ast.parse("def function(): pass").body[0]
        assert isinstance(definition, ast.FunctionDef)
        definition.name, definition.body = function.name, prologue + body
        definition.args.args = [ast.arg(param.id) for param in params if isinstance(param, ast.Name)]
        definition.lineno, definition.end_lineno = span.line, span.line
        module = ast.fix_missing_locations(ast.Module([definition], []))
        try:
            code = compile(module, span.file, "exec", dont_inherit=True)
        except SyntaxError as error:
            if "nested" not in str(error):
                raise InternalError(f"emulating `{function.name}`: {error}") from error
            raise CompileError("these loops nest too deeply for CPython to emulate them", span) from None
        (inner,) = [const for const in code.co_consts if isinstance(const, CodeType)]
        return FunctionType(inner, self.program.templates.globals)

    def block(self, block: n.Block) -> list[ast.stmt]:
        lines: list[ast.stmt] = []
        for stmt in block:
            self.span = span = self.expressions.span = self._position(stmt.span)
            self.program.templates.scratch_used = 0
            lines += [_place(line, span) for line in self.statement(stmt)]
        return lines or [_place(ast.Pass(), self.span)]

    def _position(self, span: Span) -> Span:
        """A frame shows one function, so code that came from another stands where it was called."""
        own = self.function.span
        frames = [f for f in span.frames() if (f.file, f.function) == (own.file, own.function)]
        if frames:
            return frames[-1]
        return span if span is not NOWHERE and span.file == own.file else self.span

    def statement(self, stmt: n.Stmt) -> list[ast.stmt]:
        value, truth = self.value, self.expressions.truth
        match stmt:
            case n.Assign(var, source):
                return [self.line("v = a", v=value(var), a=value(source))]
            case n.Store():
                return self.store(stmt)
            case n.Allocate():
                return self.allocate(stmt)
            case n.View(array, base, axes=axes) if stmt.remap:
                parts = {"a": value(base), "shape": [value(axis.extent) for axis in axes], "make": runtime.remapped}
                return [self.line("v = make(a, shape, dtype)", v=value(array), dtype=array.type.element.dtype, **parts)]
            case n.Put(shelf, index, array):
                return [self.line("a[i] = v", a=value(shelf), i=value(index), v=value(array))]
            case n.Take(array, shelf, index):
                return [self.line("v = a[i]", v=value(array), a=value(shelf), i=value(index))]
            case n.View(array, base):
                pairs = [(value(array), value(base))]
                if array in self.masks:  # first, because the array may take the name of its base
                    pairs.insert(0, (self.masks[array], self.masks[base]))
                return [self.line("v = a", v=name, a=self.view(source, stmt)) for name, source in pairs]
            case n.If(condition, then, otherwise):
                return [ast.If(truth(condition), self.block(then), self.block(otherwise) if otherwise else [])]
            case n.For():
                return self.loop(stmt)
            case n.While(condition, body):
                return [ast.While(truth(condition), self.block(body), [])]
            case n.Break():
                return [ast.Break()]
            case n.Continue():
                return [ast.Continue()]
            case n.Return(values):
                results = [*map(value, values), *([] if self.is_entry else self._masks_of(values))]
                return [self.line("return a", a=results[0] if len(results) == 1 else results or None)]
            case n.Call():
                return self.call(stmt)
            case n.Raise(fault):
                return [self._raise(fault)]
            case n.Check(condition, fault):
                return [ast.If(ast.UnaryOp(ast.Not(), truth(condition)), [self._raise(fault)], [])]
            case n.Print(text):
                return [self.line("print(text, end='')", text=self.expressions.text(text))]
            case n.Breakpoint():
                return [self.line("sys.breakpointhook()", sys=sys)]
            case n.Prefetch() | n.Tally():
                return []
        raise InternalError(f"cannot emulate {stmt}")

    def loop(self, loop: n.For) -> list[ast.stmt]:
        counter = ast.Name(self.names[loop.var], ast.Store())
        summary = summarize(loop, self.mentions) if loop.var.temporary and self.program.least_at_once else None
        if not summary:
            return [ast.For(counter, self.iterations(loop), self.loop_body(loop), [])]
        watched = [array for array in summary.inputs if isinstance(array, n.Array) and array in self.masks]
        run = Wholesale(summary, watched, self.expressions.overflow_site)
        first, bounds = (
            self.value(loop.var),
            [[self.value(each.start), self.value(each.stop)] for each in summary.loops],
        )
        count = reduce(lambda a, b: self.fill("a * b", a=a, b=b), [self.fill("b - a", a=a, b=b) for a, b in bounds])
        given = [bounds, [*map(self.value, summary.inputs)], [self.masks[array] for array in watched]]
        call = self.fill("run(*given)", run=run, given=given)
        results = [ast.Name(self.names[var], ast.Store()) for var in (loop.var, *run.variables)]
        # Under a debugger, `step` would enter it.
        test = self.fill("a >= least and not tracer()", a=count, least=self.program.least_at_once, tracer=sys.gettrace)
        return [
            self.line("v = a", v=first, a=self.value(loop.start)),
            ast.If(test, [ast.Assign([ast.Tuple([*results], ast.Store())], call)], []),
            ast.For(counter, self.fill("range(a, b)", a=first, b=self.value(loop.stop)), self.loop_body(loop), []),
        ]

    def iterations(self, loop: n.For) -> ast.expr:
        return self.fill("range(a, b, c)", a=self.value(loop.start), b=self.value(loop.stop), c=self.value(loop.step))

    def loop_body(self, loop: n.For) -> list[ast.stmt]:
        return self.block(loop.body)

    def store(self, store: n.Store) -> list[ast.stmt]:
        array = store.target.array
        parts = {
            "a": self.value(array),
            "i": self.expressions.index(store.target.indices),
            "v": self.value(store.value),
        }
        if array in self.masks:
            return [self.line("a[(t := i)], mask[t] = v, True", mask=self.masks[array], **parts)]
        return [self.line("a[i] = v", **parts)]

    def allocate(self, allocation: n.Allocate) -> list[ast.stmt]:
        array = allocation.array
        parts = {"v": self.value(array), "zeros": np.zeros}
        shape = [self.value(extent) for extent in allocation.shape]
        line = self.line("v = zeros(shape, dtype)", shape=shape, dtype=array.type.element.dtype, **parts)
        if allocation.zeroed or array not in self.masks:
            return [line, *self._mark_written(array)]
        return [line, self.line("mask = zeros(v.shape, bool)", mask=self.masks[array], **parts)]

    def view(self, base: ast.expr, view: n.View) -> ast.expr:
        if view.array.type.item:
            return base
        walked = {axis.along: axis for axis in view.axes if axis.along is not None}
        simple = all(
            axis.along is None or (isinstance(axis.step, n.Const) and axis.step.value > 0) for axis in view.axes
        )
        if not simple or len(walked) < sum(axis.along is not None for axis in view.axes):
            return self.general_view(runtime.view, base, view)
        if [*walked] == [axis.along for axis in view.axes] == [*range(len(view.origin))] and all(
            (start, axis.extent, axis.step) == (ZERO, n.Extent(view.base, k), ONE)
            for k, (start, axis) in enumerate(zip(view.origin, view.axes, strict=True))
        ):
            return base
        items = [
            self.fill(
                "slice((t := a), t + n * s, s)",
                a=self.value(a),
                n=self.value(walked[k].extent),
                s=self.value(walked[k].step),
            )
            if k in walked
            else self.value(a)
            for k, a in enumerate(view.origin)
        ]
        result = self.fill("a[i]", a=base, i=[*items, Ellipsis])
        if (order := [sorted(walked).index(along) for along in walked]) != sorted(order):
            result = self.fill("a.transpose(order)", a=result, order=order)
        if len(walked) < len(view.axes):
            result = self.fill("a[i]", a=result, i=[None if axis.along is None else slice(None) for axis in view.axes])
        return result

    def general_view(self, make: Callable[..., Any], base: ast.expr, view: n.View) -> ast.expr:
        axes = [[axis.along, self.value(axis.extent), self.value(axis.step)] for axis in view.axes]
        return self.fill("make(a, origin, axes)", make=make, a=base, origin=[*map(self.value, view.origin)], axes=axes)

    def call(self, call: n.Call) -> list[ast.stmt]:
        callee = self.program.python_function(call.function)
        result = ast.Call(
            self.program.templates.part(callee), [*map(self.value, call.args), *self._masks_of(call.args)], []
        )
        names = [*map(self.value, call.results), *self._masks_of(call.results)]
        targets: list[ast.expr] = [ast.Name(name.id, ast.Store()) for name in names if isinstance(name, ast.Name)]
        if not targets:
            return [ast.Expr(result)]
        return [ast.Assign([targets[0] if len(targets) == 1 else ast.Tuple(targets, ast.Store())], result)]

    def _raise(self, fault: n.Fault) -> ast.stmt:
        message = [self.expressions.text(fault.message)] if fault.message else []
        if fault.if_negative:
            first = next(part.value for part in fault.message if isinstance(part, n.Formatted))
            message = [self.fill("a + hint * bool(v < 0)", a=message[0], hint=fault.if_negative, v=self.value(first))]
        return self.line("raise error(*message)", error=fault.error, message=message)

    def _masks_of(self, values: tuple[n.Expr | n.Array, ...]) -> list[ast.expr]:
        return [self.masks[value] for value in values if isinstance(value, n.Array) and value in self.masks]

    def _mark_written(self, array: n.Var | n.Array) -> list[ast.stmt]:
        if not isinstance(array, n.Array) or array not in self.masks:
            return []
        snippet = "mask = ndarray(a.shape, bool, true, 0, (0,) * a.ndim)"
        return [self.line(snippet, mask=self.masks[array], a=self.value(array), ndarray=np.ndarray, true=_ONE_TRUE)]


def _for_debuggers(file: str) -> dict[str, Any]:
    """The imports and functions of the kernel's module. A copy of its data would go stale, and keep arrays alive."""
    modules = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    own = next((namespace for namespace in modules if namespace.get("__file__") == file), None)
    found = own or vars(sys.modules["__main__"])  # a notebook or the prompt
    return {
        name: value
        for name, value in list(found.items())
        if (isinstance(value, ModuleType | FunctionType) and name != "__builtins__") or (own and name == "__name__")
    }


def _place(line: ast.stmt, span: Span) -> ast.stmt:
    """Gives `line` a position. Its parts inherit it later, unless they are statements with their own."""
    line.lineno, line.col_offset = span.line, span.column
    line.end_lineno, line.end_col_offset = span.end_line, span.end_column
    return line
