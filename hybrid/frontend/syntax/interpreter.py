"""Translates a kernel, starting again whenever something more turns out to be needed as a constant."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import count
from types import CellType, FunctionType
from typing import Any

from hybrid import keywords
from hybrid.base import probes
from hybrid.base.translation import Fixed, Layout, Packed, Returned, Translation
from hybrid.frontend.objects import members, subclasses
from hybrid.frontend.source.definitions import source_of
from hybrid.frontend.source.namespace import user_globals
from hybrid.frontend.state import limits, liveness
from hybrid.frontend.state.budget import Budget, Exhausted, Lengthy, Rehearsal
from hybrid.frontend.state.context import Context, Restart
from hybrid.frontend.state.inputs import ArgumentError, Unusable
from hybrid.frontend.state.scope import Home
from hybrid.frontend.state.values import (
    NONE,
    Closure,
    Group,
    Known,
    Number,
    Origin,
    Scalar,
    Stored,
    Value,
    describe,
    enum_of,
    is_list_input,
    is_sequence,
    is_text,
    operands_of,
    origins_of,
)
from hybrid.frontend.syntax import expressions, functions, statements
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import written_parameters
from hybrid.ir.errors import CompileError
from hybrid.ir.target import Options


class Interpreter(Context):
    """Ties together the modules that call each other."""

    def evaluate(self, node: ast.expr) -> Value:
        outer, self.node = self.node, node
        self.budget.expressions += 1
        try:
            return expressions.evaluate(node, self)
        except RecursionError:
            raise self.error("this is nested too deeply", "Split it into separate statements.") from None
        finally:
            self.node = outer

    def condition(self, node: ast.expr) -> Number:
        return expressions.condition(self, node)

    def assign(self, target: ast.expr, value: Value) -> None:
        statements.assign(self, target, value)

    def execute(self, body: Sequence[ast.stmt]) -> None:
        for position, node in enumerate(body, 1):
            with self.at(node):
                self.budget.spend(1, ahead=len(body) - position)
                statements.execute(node, self)

    def call(self, function: Value, args: Sequence[Value], keywords: dict[str, Value] | None = None) -> Value:
        return functions.call(self, function, args, keywords or {})


def translate(function: FunctionType, args: tuple[Any, ...], options: Options) -> Translation:
    source = source_of(function, None)
    kernel = Closure(source.definition, Home(function, None, source, options.wraparound), None)

    def attempts(fixed: set[Origin], budget: Callable[[], Budget]) -> Translation:
        while True:
            cx = Interpreter(functions.new_scope(kernel, None), fixed, budget())
            try:
                return _translate(cx, kernel, args)
            except Restart:
                continue
            except RecursionError:
                raise CompileError("this function is nested too deeply", cx.span, "Split it into parts.") from None

    fixed: set[Origin] = set()
    try:
        with suppress(Lengthy):
            return attempts(fixed, lambda: Budget(rehearsed=False))
        try:
            attempts(set(fixed), Rehearsal)
        except Exhausted:
            raise
        except Exception:  # it leaves things out, so nothing else that it finds can be trusted
            pass
        return attempts(fixed, Budget)
    except Exhausted:
        raise CompileError(
            f"the kernel has more than {limits.STATEMENTS} statements, counting every copy",
            source.span(source.definition, function.__name__, None),
            "A helper is copied at each call, and an unrolled body for each iteration. Use a loop instead.",
        ) from None


def _translate(cx: Context, kernel: Closure, args: tuple[Any, ...]) -> Translation:
    definition = kernel.definition
    cx.inputs.args = args
    # First, since other code may have other parameters.
    cx.inputs.pin(cx.scope.function, probes.Cell(CellType(kernel.home.function)))
    cx.inputs.pin(f"{cx.scope.function}.__code__", probes.Attribute(0, "__code__"))
    for position, parameter in enumerate(liveness.parameters(definition.args)):
        try:
            const = _is_const(parameter.annotation, kernel.home.function)
            value = cx.inputs.load(parameter.arg, probes.Argument(position), const)
        except Unusable as problem:
            with cx.at(parameter):
                raise ArgumentError(str(problem), cx.span) from None
        functions.receive(cx, definition, parameter.arg, value)
    body, result = functions.run_body(cx, definition)
    layout = _layout(cx, result or NONE, count())
    results = tuple(part.type for part in operands_of(result or NONE))
    function = n.Function(cx.scope.function, tuple(cx.inputs.params), body, results, cx.span)
    positions = [at for at, probe in enumerate(cx.inputs.probes) if probes.input_probes([probe])]
    written = [positions[param] for param in written_parameters(function)]
    subclasses.check_arrays(cx, function, positions, written)
    members.check_written(cx, written)
    return Translation(function, tuple(cx.inputs.probes), layout, tuple(cx.warnings.values()))


def _is_const(annotation: ast.expr | None, function: FunctionType) -> bool:
    match annotation:
        case ast.Name(name):
            return name == "Const" or user_globals(function).get(name) is keywords.Const
        case ast.Attribute(attr=name) | ast.Constant(str(name)):
            return name.rpartition(".")[2] == "Const"
    return False


def _require_rebuildable(cx: Context, value: Group) -> None:
    """A result is made anew from its items, so it must consist of nothing else."""
    inputs, cls = cx.inputs, value.cls
    extras = False
    for position, seen in enumerate(inputs.objects[:] if cls.__dictoffset__ else ()):
        if type(seen) is cls:
            inputs.probe("__dict__", probes.Attribute(position, "__dict__"), probes.IsInstance(dict, 0))
            extras |= bool(vars(seen))
    if extras or (cls is not list and issubclass(cls, list)):
        raise cx.error(f"a kernel cannot return {describe(value)}, which is more than its items", "Return a tuple.")


def _layout(cx: Context, value: Value, positions: count[int]) -> Layout:
    if is_sequence(value):
        _require_rebuildable(cx, value)
        return Packed(value.cls, tuple(_layout(cx, item, positions) for item in value.items))
    if is_list_input(value) or is_text(value):
        cx.try_to_fix(origins_of(value))
    if isinstance(value, Scalar | Stored) and not is_list_input(value):
        return Returned(next(positions), None if (cls := enum_of(value)) is IntEnum else cls)
    if isinstance(value, Known) and not isinstance(value.value, FunctionType):
        return Fixed(value.value)
    raise cx.error(f"a kernel cannot return {describe(value)}", "Return numbers, arrays and tuples of them.")
