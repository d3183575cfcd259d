"""Translates a kernel, starting again whenever something more turns out to be needed as a constant."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType
from typing import Any

from hybrid import keywords
from hybrid.base import probes
from hybrid.base.kernels import Recipe
from hybrid.base.translation import Translation
from hybrid.frontend.kinds import arguments, lists, results
from hybrid.frontend.numbers.complexes import without_complex
from hybrid.frontend.objects import members, subclasses
from hybrid.frontend.operations import iteration, views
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
    Number,
    Origin,
    Origins,
    Value,
    operands_of,
)
from hybrid.frontend.syntax import expressions, functions, statements
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import written_parameters
from hybrid.ir.errors import CompileError


class Interpreter(Context):
    """Ties together the modules that call each other."""

    def evaluate(self, node: ast.expr) -> Value:
        outer, self.node = self.node, node
        self.budget.expressions += 1
        try:
            value = expressions.evaluate(node, self)
            is_new_list = type(value) is Group and value.cls is list and not value.sites
            return iteration.new_list(self, value) if is_new_list else value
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

    def lend(self, name: str, source: probes.Source) -> Value | None:
        return arguments.lend(self, name, source)

    def growable(self, iterable: Value, origins: Origins = None) -> Value:
        return lists.growable(self, iterable, origins)


def translate(function: FunctionType, args: tuple[Any, ...], recipe: Recipe, itemized: bool) -> Translation:
    source = source_of(function, None)
    home = Home(function, None, source, recipe.options.wraparound, recipe.dialect, recipe.options.fuses)
    kernel = Closure(source.definition, home, None)

    def attempts(fixed: set[Origin], budget: Callable[[], Budget]) -> Translation:
        while True:
            cx = Interpreter(functions.new_scope(kernel, None), fixed, budget(), itemized)
            try:
                return _translate(cx, kernel, args)
            except Restart:
                continue
            except RecursionError:
                raise CompileError("this function is nested too deeply", cx.span, "Split it into parts.") from None
            finally:
                vars(cx.inputs).clear()  # or the arguments would live until the garbage collector next ran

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
    given = {}
    for position, parameter in enumerate(liveness.parameters(definition.args)):
        try:
            const = _is_const(parameter.annotation, kernel.home.function)
            given[parameter.arg] = cx.inputs.load(parameter.arg, probes.Argument(position), const)
        except Unusable as problem:
            with cx.at(parameter):
                raise ArgumentError(str(problem), cx.span) from None
    functions.receive_all(cx, definition, given)
    body, result = functions.run_body(cx, definition, finish=partial(results.outgoing, cx))
    layout = results.layout_of(cx, result or NONE)
    types = tuple(part.type for part in operands_of(result or NONE))
    with cx.into(cx.prologue):
        for array in cx.inputs.dense:  # exported code has no probes
            cx.check(n.Dense(array), ValueError, f"`{array.name}` must be C-contiguous")
    function = n.Function(cx.scope.function, tuple(cx.inputs.params), (*cx.prologue, *body), types, cx.span)
    function = without_complex(function)
    if cx.repeats_elements:
        views.require_unwritten(function)
    arguments.require_apart(cx)
    positions = [at for at, probe in enumerate(cx.inputs.probes) if probes.input_probes([probe])]
    written = [positions[param] for param in written_parameters(function)]
    subclasses.check_arrays(cx, function, positions, written)
    members.check_written(cx, written)
    lent = tuple(cx.inputs.lent.values())
    return Translation(function, tuple(cx.inputs.probes), layout, tuple(cx.warnings.values()), lent=lent)


def _is_const(annotation: ast.expr | None, function: FunctionType) -> bool:
    match annotation:
        case ast.Name(name):
            return name == "Const" or user_globals(function).get(name) is keywords.Const
        case ast.Attribute(attr=name) | ast.Constant(str(name)):
            return name.rpartition(".")[2] == "Const"
    return False
