"""The shapes of a routine's outputs, from those of its inputs, which may be PyTorch's symbols."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import LEAVE, may
from hybrid.ir.derive.normal import normal_form
from hybrid.ir.errors import Span
from hybrid.ir.traverse import bound_in
from hybrid.runtime.derived.routines import Routine

State = dict[Any, Any]  # the value of each variable and extent, or None where it depends on the data

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "abs", "lt", "le", "gt", "ge", "eq", "ne")
    },
    "floordiv": lambda x, y: None if guard_or_false(y == 0) else x // y,
    "mod": lambda x, y: None if guard_or_false(y == 0) else x % y,
    "shl": lambda x, y: x * 2**y if type(y) is int and 0 <= y < 64 else None,
    "shr": lambda x, y: x // 2**y if type(y) is int and 0 <= y < 64 else None,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "and": operator.and_,
    "or": operator.or_,
    "not": torch.sym_not,
    "expected": lambda condition: condition,
}


@lru_cache(maxsize=64)
def _measuring(routine: Routine) -> n.Function:
    """The part of the routine that decides the extents, which it returns in one row."""
    extents = [b.temporary("extent") for type in routine.outputs for _ in range(getattr(type, "rank", 0))]

    def deliver(values: Sequence[n.Expr | n.Array], span: Span) -> n.Block:
        return tuple(
            map(n.Assign, extents, (e for value in values if isinstance(value, n.Array) for e in b.shape(value)))
        )

    return normal_form(routine.function, deliver, returned=extents)


def output_shapes(routine: Routine, inputs: Sequence[Any]) -> list[tuple[Any, ...]]:
    """An input is a whole number, or the shape of a tensor. An extent is None if it depends on the data."""
    function, state = _measuring(routine), State()
    for param, given in zip(function.params, inputs, strict=True):
        if isinstance(param, n.Array):
            state |= zip(b.shape(param), given, strict=True)
        elif not isinstance(given, tuple):
            state[param] = given
    _follow(function.body, state)
    ends = [value for stmt in function.body if isinstance(stmt, n.Return) for value in stmt.values]
    extents = (_value(value, state) for value in ends)
    return [tuple(next(extents, None) for _ in range(getattr(type, "rank", 0))) for type in routine.outputs]


def _value(expr: Any, state: State) -> Any:
    if expr.type.is_float:
        return None
    match expr:
        case n.Const(value):
            return value
        case n.Cast(value, type) if type.is_integer and value.type.is_integer and type.holds(value.type):
            return _value(value, state)
        case n.Select(condition, if_true, if_false) if (truth := _value(condition, state)) is not None:
            return _value(if_true if truth else if_false, state)
        case n.Op(name, args) if name in _OPERATIONS and (
            args[0].type.name == "int64" or name in ("and", "or", "not", "expected")
        ):
            values = [_value(arg, state) for arg in args]
            return None if any(value is None for value in values) else _OPERATIONS[name](*values)
    return state.get(expr)


def _follow(block: n.Block, state: State) -> None:
    for stmt in block:
        match stmt:
            case n.Assign(var, value):
                state[var] = _value(value, state)
            case n.Allocate(array, shape):
                state |= zip(b.shape(array), [_value(extent, state) for extent in shape], strict=True)
            case n.View(array, axes=axes):
                state |= zip(b.shape(array), [_value(axis.extent, state) for axis in axes], strict=True)
            case n.If(condition, then, otherwise) if (truth := _value(condition, state)) is not None:
                _follow(then if truth else otherwise, state)
            case n.If(_, then, otherwise):
                _follow(then, other := dict(state))
                _follow(otherwise, state)
                _forget_differences(state, other)
            case n.For(body=body) | n.While(body=body):
                _settle(body, state)


def _settle(body: n.Block, state: State) -> None:
    """Keeps what no iteration changes, such as the shapes of two buffers that are swapped."""
    parts = [body[: at + 1] for at, stmt in enumerate(body) if may((stmt,), LEAVE)]
    for stmt in (part[-1] for part in parts):  # it may be left half done
        for variable in bound_in((stmt,)):
            state.update(dict.fromkeys(b.shape(variable) if isinstance(variable, n.Array) else (variable,)))
    changed = True
    while changed:
        changed = False
        for part in *parts, body:
            _follow(part, after := dict(state))
            changed |= _forget_differences(state, after)


def _forget_differences(state: State, other: State) -> bool:
    """Whether there were any."""
    stale = [
        key
        for key, value in state.items()
        if value is not None
        and (new := other.get(key)) is not value
        and (new is None or not guard_or_false(new == value))
    ]
    state.update(dict.fromkeys(stale))
    return bool(stale)
