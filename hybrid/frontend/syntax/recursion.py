"""A helper that calls itself: its parameters and its result are widened until every call fits."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache

from hybrid.frontend.operations.joins import join, temporaries
from hybrid.frontend.operations.variables import placed, transfer, usable
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.scope import Path
from hybrid.frontend.state.values import (
    ABSENT,
    Either,
    Group,
    Scalar,
    Stored,
    Value,
    is_kind,
    is_number,
    map_leaves,
    operands_of,
)
from hybrid.ir import nodes as n
from hybrid.ir.build import new_variable
from hybrid.ir.types import Type


@dataclass(eq=False)
class Frame:
    """A helper that is being translated."""

    instance: Hashable
    name: str
    given: Value  # a tuple of its arguments
    result: Value = ABSENT  # what its own calls take it to give
    itself: n.Function | None = None  # what those calls name, once there is one


class Widened(Exception):
    """This helper must be translated again."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame


def outline(value: Value) -> Hashable:
    """Calls whose arguments differ in this are calls of different functions, as with arrays of two ranks."""
    if is_number(value) or is_kind(value, Either):
        return is_number(value)
    if isinstance(value, Group) and value.sites:  # whatever its length
        return tuple(part.type for part in operands_of(value)) if is_kind(value) else (*map(outline, value.items[:1]),)
    if isinstance(value, Group):
        return value.cls, *map(outline, value.items)
    return (value.element, len(value.sizes)) if isinstance(value, Stored) else value


@cache
def _blank(path: Path, type: Type) -> n.Var | n.Array:
    return new_variable("blank", type)


def covering(cx: Context, subject: str, *values: Value) -> Value:
    """With blank variables, so that two of these can be compared."""
    joined = usable(cx, join(cx, values, _blank, None), subject)
    return map_leaves(joined, lambda leaf: replace(leaf, origins=None) if isinstance(leaf, Scalar) else leaf)


def conformed(cx: Context, model: Value, value: Value) -> Value:
    held = placed(model, temporaries("argument"))
    transfer(cx, held, value)
    return held


def call_itself(cx: Context, frame: Frame, given: Value) -> Value:
    subject = f"an argument of `{frame.name}`"
    wider = covering(cx, subject, frame.given, given)
    if wider != frame.given:
        frame.given = wider
        raise Widened(frame)
    args = operands_of(conformed(cx, wider, given))
    result = placed(frame.result, temporaries("result"))
    results = tuple(part for part in operands_of(result) if isinstance(part, n.Var | n.Array))
    params = tuple(new_variable("parameter", arg.type) for arg in args)
    frame.itself = frame.itself or n.Function(frame.name, params, (), tuple(each.type for each in results), cx.span)
    cx.effects += 1
    cx.resized.update(site for site in cx.fixed if site.kind == "grows")  # what the call will do is not known yet
    cx.emit(n.Call(frame.itself, tuple(args), results))
    if result == ABSENT:
        cx.fail(AssertionError, f"`{frame.name}` cannot return")
    return result
