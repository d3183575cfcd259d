"""What a recipe may ask of the front end."""

from __future__ import annotations

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import iteration, text
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import primitive
from hybrid.frontend.state.values import Known, Value, constant


@primitive
def refuse(cx: Context, problem: Value, *advice: Value) -> Value:
    """A `CompileError` at the user's line, unless constants rule this call out."""
    raise cx.error(*(text.constant_text(cx, each, "a refusal") for each in (problem, *advice)))


@primitive
def fixed(cx: Context, value: Value, role: Value) -> Value:
    """An integer or a bool as a constant int. The kernel gets a version for each value."""
    return Known(scalars.known_integer(cx, value, text.constant_text(cx, role, "a role")))


@primitive
def axis_number(cx: Context, axis: Value, rank: Value) -> Value:
    """As a constant from 0 up."""
    return Known(iteration.axis_number(cx, axis, scalars.known_integer(cx, rank, "a rank")))


@primitive
def axis_numbers(cx: Context, axis: Value, rank: Value) -> Value:
    """The sorted constants that None, an axis or a tuple of axes names."""
    return constant(tuple(iteration.axis_numbers(cx, axis, scalars.known_integer(cx, rank, "a rank"))))
