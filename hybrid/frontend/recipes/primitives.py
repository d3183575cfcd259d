"""What a recipe may ask of the front end, and the helpers for shapes that all recipes share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import iteration, text
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements, primitive
from hybrid.frontend.state.values import Known, Value, constant, is_constant, origins_of, pack, python_value
from hybrid.ir.types import OF_DTYPE, kind_of

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
R = TypeVar("R", bound=Callable[..., Any])


def on_constants(function: R) -> R:
    """Has Python run this function at compile time. The kernel gets a version for each value of its arguments."""

    @implements(function)
    def handler(cx: Context, *args: Value) -> Value:
        if not all(map(is_constant, args)):
            cx.try_to_fix(origins_of(*args))
            raise cx.error("an option of this function must be a constant", "Write its value in the call.")
        return scalars.fold(cx, function, *map(python_value, args))

    return function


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


@primitive
def misfit(cx: Context, error: Value, problem: Value) -> Value:
    """A wrong rank or dtype: a `CompileError`, or NumPy's exception where a run-time condition may keep it away."""
    cx.misfit(python_value(error), text.constant_text(cx, problem, "a refusal"))


@primitive
def option(cx: Context, value: Value, name: Value, *choices: Value) -> Value:
    """A string that must be one of these."""
    role, allowed = f"`{python_value(name)}`", [python_value(choice) for choice in choices]
    if (chosen := text.constant_text(cx, value, role)) not in allowed:
        raise cx.error(f"{role} must be {', '.join(map(repr, allowed[:-1]))} or {allowed[-1]!r}, not {chosen!r}")
    return Known(chosen)


@primitive
def integer(cx: Context, value: Value, role: Value) -> Value:
    """As a Python int. Unlike `int`, it refuses a float."""
    return scalars.as_integer(cx, value, text.constant_text(cx, role, "a role"))


@primitive
def replaced(cx: Context, items: Value, axis: Value, *new: Value) -> Value:
    """A shape or a position, with these in place of one axis."""
    old, at = iteration.items_of(cx, items), scalars.known_integer(cx, axis, "an axis")
    return pack(*old[:at], *new, *old[at + 1 :])


@on_constants
def is_inexact(dtype: DType) -> bool:
    return kind_of(dtype) in "fc"


@on_constants
def inexact(dtype: DType) -> DType:
    """That of a mean."""
    return dtype if is_inexact(dtype) else np.dtype(np.float64)


@on_constants
def working(dtype: DType) -> DType:
    """A long sum would stall in a dtype that is only for storage."""
    return OF_DTYPE[dtype].working.dtype


def vector(x: Any) -> Array:
    array = np.asarray(x)
    if array.ndim != 1:
        misfit(ValueError, f"this takes an array with one axis, not {array.ndim}")
    return array


def with_rank(x: Any, least: int) -> Array:
    """With axes of length 1 in front, if it has too few."""
    array = np.asarray(x)
    return array[(*(None,) * (least - array.ndim), ...)]


def with_axis(x: Any, axis: int | None) -> tuple[Array, int]:
    """The array and the number of an axis. None stands for the flattened array."""
    array = np.ravel(x) if axis is None else with_rank(x, 1)
    return array, 0 if axis is None else axis_number(axis, array.ndim)


def as_tuple(x: Any) -> tuple[Any, ...]:
    """For what may be one number or several."""
    return tuple(x) if isinstance(x, (tuple, list, range)) or np.ndim(x) else (x,)


def sliced(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return a[(*(slice(None),) * axis, slice(start, stop))]


def common_shape(first: Shape, second: Shape) -> Shape:
    excess = len(first) - len(second)
    pairs = tuple(zip((1,) * -excess + first, (1,) * excess + second, strict=True))
    for m, n in pairs:
        if m != n and m != 1 and n != 1:
            raise ValueError(f"operands could not be broadcast together: an axis has sizes {m} and {n}")
    return tuple(n if m == 1 else m for m, n in pairs)


def spread(at: Shape, shape: Shape) -> Shape:
    """Where an array of this shape has the element that broadcasting puts at a position."""
    return tuple(0 if n == 1 else i for i, n in zip(at[len(at) - len(shape) :], shape, strict=True))
