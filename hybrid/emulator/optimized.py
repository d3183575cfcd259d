"""Emulates IR that passes have changed, in the way most likely to expose a pass's mistake.

Accesses that claim to be in range are checked, memory that claims to be overwritten starts as poison, tasks
that claim to be independent run backwards, lanes run in lockstep, and the ways to run a loop take turns.
"""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hybrid.base.settings import get_num_threads
from hybrid.emulator import runtime
from hybrid.emulator.expressions import Expressions
from hybrid.emulator.lockstep import Lockstep
from hybrid.emulator.naming import Variable
from hybrid.emulator.runtime import NDArray
from hybrid.emulator.statements import Builder, Program
from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import bound_in, find, variables
from hybrid.ir.types import kind_of


def _in_range(array: NDArray, index: tuple[int, ...]) -> tuple[int, ...]:
    for position, extent in zip(index, array.shape, strict=True):
        if not 0 <= position < extent:
            raise InternalError(f"unchecked access at {index}, in an array of shape {array.shape}")
    return index


def _view(base: NDArray, origin: Sequence[int], axes: Sequence[tuple[int | None, int, int]]) -> NDArray:
    if any(extent < 0 for _, extent, _ in axes):
        raise InternalError(f"a view has a negative extent: {axes}")
    if all(extent for _, extent, _ in axes):
        for farthest in (min, max):
            corner = list(origin)
            for along, extent, step in axes:
                if along is not None:
                    corner[along] += farthest(0, (extent - 1) * step)
            _in_range(base, tuple(corner))
    return runtime.view(base, origin, axes)


def _new(shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool, limit: int) -> NDArray:
    if 0 < limit < math.prod(max(int(extent), 1) for extent in shape) * dtype.itemsize:
        shape = (0,) * len(shape)
    return (
        np.zeros(shape, dtype)
        if zeroed
        else np.full(shape, {"f": -12345.0, "b": True}.get(kind_of(dtype), 0x5A), dtype)
    )


class _Expressions(Expressions):
    in_lanes: dict[Variable, ast.expr]  # how to spell the variables that differ between them

    def value(self, expr: n.Expr | n.Array) -> ast.expr:
        if isinstance(expr, n.Var | n.Array) and expr in self.in_lanes:
            return self.in_lanes[expr]
        if isinstance(expr, n.ThreadCount):
            return self.fill("count()", count=get_num_threads)
        return super().value(expr)

    def load(self, load: n.Load) -> ast.expr:
        return self.fill("a[i]", a=self.value(load.array), i=self.verified_index(load))

    def verified_index(self, load: n.Load) -> ast.expr:
        index = [self.value(index) for index in load.indices]
        return self.fill("verify(a, i)", verify=_in_range, a=self.value(load.array), i=index)

    def overflow_site(self, op: n.Op) -> None:
        return None


class _Builder(Builder):
    spelling = _Expressions
    expressions: _Expressions

    def __init__(self, program: Program, function: n.Function) -> None:
        super().__init__(program, function)
        self.expressions.in_lanes = {}

    def choose_names(self) -> dict[Variable, str]:
        return {each: f".{each.name}.{number}" for number, each in enumerate(variables(self.function))}

    def set_at_entry(self) -> list[Variable]:
        """Lanes start from what each variable held before the loop, whether or not they read that."""
        in_lanes = bound_in(loop for loop in find(self.function.body, n.For) if loop.lanes > 1)
        return [
            each for each in dict.fromkeys((*super().set_at_entry(), *in_lanes)) if each not in self.function.params
        ]

    def statement(self, stmt: n.Stmt) -> list[ast.stmt]:
        if isinstance(stmt, n.For) and stmt.lanes > 1:
            return Lockstep(self, self.expressions.in_lanes).loop(stmt)
        if isinstance(stmt, n.Pick):
            way, count, ways, left = map(self.value, (stmt.way, stmt.count, stmt.ways, stmt.remaining))
            turn = self.fill("next(turns) % ways", turns=itertools.count(), ways=ways)
            return [self.line("a, b = turn, min(left, left // 3 + 1)", a=way, b=count, turn=turn, left=left)]
        return super().statement(stmt)

    def iterations(self, loop: n.For) -> ast.expr:
        return self.fill("reversed(a)" if loop.threaded else "a", a=super().iterations(loop))

    def store(self, store: n.Store) -> list[ast.stmt]:
        index = self.expressions.verified_index(store.target)
        return [self.line("a[i] = v", a=self.value(store.target.array), i=index, v=self.value(store.value))]

    def allocate(self, allocation: n.Allocate) -> list[ast.stmt]:
        array, shape = allocation.array, [self.value(extent) for extent in allocation.shape]
        new = partial(_new, dtype=array.type.element.dtype, zeroed=allocation.zeroed, limit=allocation.limit)
        return [self.line("v = new(shape)", v=self.value(array), new=new, shape=shape)]

    def view(self, base: ast.expr, view: n.View) -> ast.expr:
        return base if view.array.type.item else self.general_view(_view, base, view)


class OptimizedProgram(Program):
    def arrays_to_watch(self) -> set[n.Array]:
        return set()

    def builder(self, function: n.Function) -> Builder:
        return _Builder(self, function)
