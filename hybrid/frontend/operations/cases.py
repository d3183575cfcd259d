"""Using a value that is one of several kinds: the operation is translated for each, and the results meet again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations.joins import by_number
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.values import Either, Group, Scalar, Value, is_kind
from hybrid.ir import build
from hybrid.ir.errors import CompileError


def _first_either(values: Sequence[Value]) -> Group | None:
    for value in values:
        if is_kind(value, Either):
            return value
        if isinstance(value, Group) and value.cls is slice and (found := _first_either(value.items)):
            return found
    return None


def _with_case(values: Sequence[Value], either: Group, case: Value) -> list[Value]:
    return [
        replace(value, items=tuple(_with_case(value.items, either, case)))
        if isinstance(value, Group) and value.cls is slice
        else case
        if value == either
        else value
        for value in values
    ]


def each_case(cx: Context, operation: Callable[..., Value], *values: Value) -> Value:
    """`operation(*values)`. A case that it does not apply to raises TypeError, if there is another that it does."""
    if not (either := _first_either(values)):
        return operation(*values)

    def apply(case: Value) -> Value:
        return each_case(cx, operation, *_with_case(values, either, case))

    sides = {number: partial(apply, either.items[1 + number]) for number in possible_cases(cx, either, apply)}
    return by_number(cx, scalars.as_number(cx, either.items[0]), {**sides})


def possible_cases(cx: Context, either: Group, attempt: Callable[[Value], object]) -> list[int]:
    """The numbers of those for which the attempt compiles. Emits a check against each of the others."""
    tag, *cases = either.items
    errors: dict[int, CompileError] = {}
    for number, case in enumerate(cases):
        variables = cx.scope.variables
        cx.scope.variables = dict(variables)
        try:
            with cx.into(conditional=True), suppress(Unreachable):
                attempt(case)
        except CompileError as error:
            errors[number] = error
        finally:
            cx.scope.variables = variables
    if len(errors) == len(cases):
        raise errors[len(cases) - 1]
    assert isinstance(tag, Scalar)
    for number, problem in errors.items():
        cx.check(build.test("ne", tag.expr, number), TypeError, problem.message)
    return [number for number in range(len(cases)) if number not in errors]
