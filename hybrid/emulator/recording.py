"""Emulation that records each write, and the first NaN or infinity."""

from __future__ import annotations

import ast
import math
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from hybrid.base.copies import sharing_memory
from hybrid.base.lent import Shelf
from hybrid.emulator.expressions import Expressions
from hybrid.emulator.naming import is_users
from hybrid.emulator.runtime import NDArray
from hybrid.emulator.statements import Builder, Program
from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE, Span

KEPT_WRITES = 100_000

Cell = tuple[int, int]  # the number of a region, and a position in it


def _place(line: int, loops: Mapping[str, Any]) -> str:
    return ", ".join([f"line {line}", *(f"{name}={value}" for name, value in loops.items())])


@dataclass(frozen=True, slots=True)
class Write:
    file: str
    line: int
    loops: dict[str, Any]  # outermost first; a helper's variable that repeats a name is called `helper.name`
    old: Any
    new: Any

    def __repr__(self) -> str:
        return f"<{_place(self.line, self.loops)}: {self.old!s} -> {self.new!s}>"


@dataclass(frozen=True, slots=True)
class NonFinite:
    file: str
    line: int
    loops: dict[str, Any]
    expression: str
    operands: tuple[Any, ...]
    value: Any

    def __repr__(self) -> str:
        operands = " and ".join(map(str, self.operands))
        return f"<{_place(self.line, self.loops)}: `{self.expression}` gave {self.value!s} from {operands}>"


@dataclass(frozen=True)
class _Site:
    span: Span
    loops: tuple[str, ...]


@dataclass
class Region:
    """Memory that some arguments share, or that the kernel allocated. It is counted in steps of `unit` bytes."""

    number: int
    low: int
    high: int
    unit: int
    counts: NDArray
    writes: dict[int, list[Write]] = field(default_factory=dict)

    def position(self, array: NDArray, index: Sequence[int]) -> int:
        offset = sum(step * stride for step, stride in zip(index, array.strides, strict=True))
        return int(array.ctypes.data + offset - self.low) // self.unit


class Recorder:
    """Counts every write. Keeps the first `KEPT_WRITES` of them, or of those to `only`."""

    def __init__(self, inputs: Sequence[Any], only: Cell | None = None) -> None:
        self.first_nonfinite: NonFinite | None = None
        self.chosen: list[Write] = []
        self._only, self._room = only, KEPT_WRITES
        self._regions: dict[int, Region] = {}
        self._numbers = count()
        self._callers: list[tuple[_Site, tuple[Any, ...]]] = []
        inputs = [item for value in inputs for item in (value.arrays if isinstance(value, Shelf) else (value,))]
        arrays = [value for value in inputs if isinstance(value, np.ndarray) and value.size]
        order = {id(array): position for position, array in enumerate(arrays)}
        for group in sorted(sharing_memory(arrays), key=lambda group: min(order[id(array)] for array in group)):
            self._add(group)

    def _add(self, arrays: Sequence[NDArray]) -> Region:
        lows, highs = zip(*map(byte_bounds, arrays), strict=True)
        low, high, unit = min(lows), max(highs), min(array.itemsize for array in arrays)
        region = Region(next(self._numbers), low, high, unit, np.zeros((high - low) // unit, np.int64))
        self._regions[region.number] = region
        return region

    def region_of(self, array: NDArray) -> Region | None:
        low, high = byte_bounds(array)
        return next((r for r in list(self._regions.values()) if r.low <= low and high <= r.high), None)

    def allocated(self, array: NDArray) -> None:
        # Scratch is forgotten when it is freed, since its address may be used again.
        if array.size and not array.dtype.hasobject:
            weakref.finalize(array, _forget, weakref.ref(self), self._add([array]).number)

    def enter(self, site: _Site, values: tuple[Any, ...]) -> None:
        self._callers.append((site, values))

    def leave(self) -> None:
        self._callers.pop()

    def _loops(self, site: _Site, values: tuple[Any, ...]) -> dict[str, Any]:
        loops: dict[str, Any] = {}
        for each, own in (*self._callers, (site, values)):
            for name, value in zip(each.loops, own, strict=True):
                loops[f"{each.span.function}.{name}" if name in loops else name] = value
        return loops

    def write(self, site: _Site, values: tuple[Any, ...], array: NDArray, index: tuple[int, ...], new: Any) -> Any:
        region = self.region_of(array)
        assert region
        position = region.position(array, index)
        region.counts[position] += 1
        if self._room and self._only in (None, (region.number, position)):
            self._room -= 1
            write = Write(site.span.file, site.span.line, self._loops(site, values), array[index], new)
            (self.chosen if self._only else region.writes.setdefault(position, [])).append(write)
        return new

    def computed(self, site: _Site, values: tuple[Any, ...], operands: tuple[Any, ...], result: Any) -> Any:
        if not self.first_nonfinite and not math.isfinite(result):
            passed_on = any(map(math.isnan, operands)) if math.isnan(result) else not all(map(math.isfinite, operands))
            if not passed_on:
                span, loops = site.span, self._loops(site, values)
                self.first_nonfinite = NonFinite(span.file, span.line, loops, span.text, operands, result)
        return result


def _forget(recorder: weakref.ref[Recorder], number: int) -> None:
    if alive := recorder():
        del alive._regions[number]


class _Expressions(Expressions):
    builder: _Builder

    def operation(self, op: n.Op, args: list[ast.expr]) -> ast.expr:
        if not op.type.is_float:
            return super().operation(op, args)
        operands = self.fill("t")
        result = super().operation(op, [self.fill("a[k]", a=operands, k=k) for k in range(len(args))])
        return self._watched(op.span, self.fill("(t := a)", t=operands, a=args), result)

    def cast(self, cast: n.Cast) -> ast.expr:
        if not cast.type.is_float:
            return super().cast(cast)
        return self._watched(cast.span, self.templates.part([self.value(cast.value)]), super().cast(cast))

    def _watched(self, span: Span, operands: ast.expr, result: ast.expr) -> ast.expr:
        parts = self.builder.context(self.span if span is NOWHERE else span)
        return self.fill("recorder.computed(site, values, a, b)", a=operands, b=result, **parts)


class _Builder(Builder):
    spelling = _Expressions
    expressions: _Expressions

    def __init__(self, program: RecordingProgram, function: n.Function) -> None:
        super().__init__(program, function)
        self.expressions.builder = self
        self._recorder = program.recorder
        self._loops: list[n.Var] = []

    def context(self, span: Span) -> dict[str, Any]:
        site = _Site(span, tuple(var.name for var in self._loops))
        return {"recorder": self._recorder, "site": site, "values": [self.value(var) for var in self._loops]}

    def loop_body(self, loop: n.For) -> list[ast.stmt]:
        # `for x in array` and the like count with a temporary, and begin by assigning the user's variables.
        opening = tuple(takewhile(lambda stmt: loop.var.temporary and stmt.span.line == loop.span.line, loop.body))
        named = [stmt.var for stmt in opening if isinstance(stmt, n.Assign)]
        outer, lines = self._loops, self.block(opening) if opening else []
        self._loops = [*outer, *(var for var in (loop.var, *named) if is_users(var))]
        lines += self.block(loop.body[len(opening) :])
        self._loops = outer
        return lines

    def store(self, store: n.Store) -> list[ast.stmt]:
        array, index = self.value(store.target.array), [self.value(index) for index in store.target.indices]
        snippet = "a[t] = recorder.write(site, values, a, (t := i), v)"
        return [self.line(snippet, a=array, i=index, v=self.value(store.value), **self.context(self.span))]

    def allocate(self, allocation: n.Allocate) -> list[ast.stmt]:
        note = self.line("recorder.allocated(a)", recorder=self._recorder, a=self.value(allocation.array))
        return [*super().allocate(allocation), note]

    def call(self, call: n.Call) -> list[ast.stmt]:
        enter = self.line("recorder.enter(site, values)", **self.context(self.span))
        return [enter, *super().call(call), self.line("recorder.leave()", recorder=self._recorder)]


class RecordingProgram(Program):
    """For one run, since the recorder is built in."""

    def __init__(self, entry: n.Function, recorder: Recorder) -> None:
        self.recorder = recorder
        super().__init__(entry)

    def arrays_to_watch(self) -> set[n.Array]:
        return set()

    def builder(self, function: n.Function) -> Builder:
        return _Builder(self, function)
