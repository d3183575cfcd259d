"""Copy an operand that a nest reads many times, so that a vector loop reads it along aligned rows.

Legal because the nest does not write the operand, and the copy covers whatever the nest can read of it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.lanes import varying
from hybrid.ir.analysis.variables import influenced
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.tasks import portion, threaded
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import find, variables

_TASK_ELEMENTS = 1 << 15
_ALIASING_LINES = 8  # rows that are a multiple of this many lines apart fight for the same cache sets


@dataclass(eq=False)
class Block:
    """The stretch of a loop's range for which copies are held at one time."""

    loop: n.For
    granule: int
    begin: n.Var = field(default_factory=lambda: b.temporary("block"))
    end: n.Var = field(default_factory=lambda: b.temporary("end"))
    size: n.Var = field(default_factory=lambda: b.temporary("size"))


def padded(length: n.Expr, array: n.Array) -> n.Expr:
    """For a row of a copy of `array`."""
    per_line = LINE_BYTES // array.type.element.size
    lines = b.ceil_div(length, per_line)
    return b.mul(b.select(b.test("eq", b.op("mod", lines, _ALIASING_LINES), 0), b.add(lines, 1), lines), per_line)


def _reach(nest: Nest, index: n.Expr) -> n.Expr | None:
    """An invariant bound above the index, which the nest comes close to using up."""
    if isinstance(index, n.Const):
        return b.add(index, 1)
    loops = nest.symbols.loops.get(index, []) if isinstance(index, n.Var) else []
    simple = loops and all(loop.step == b.ONE and loop.stop == loops[0].stop for loop in loops)
    return (
        loops[0].stop
        if simple and isinstance(loops[0].start, n.Const) and nest.symbols.is_invariant(loops[0].stop)
        else None
    )


def packable(nest: Nest, loop: n.For) -> list[n.Load]:
    """The elements read in the loop that would be better read from a copy."""
    around = [outer for outer in nest.path(loop) if isinstance(outer, n.For)]
    changing, found = varying(loop), []
    in_reductions = find(tuple(find(loop.body, n.For)), n.Load)
    for element in dict.fromkeys(find(loop.body, n.Load)):
        moving = [index for index in element.indices if not changing.isdisjoint(variables(index))]
        if moving != [loop.var] or element.array in nest.written or element.array in nest.symbols.local:
            continue
        contiguous = element.indices[-1] is loop.var and element.array.type.unit_stride
        if contiguous and (element not in in_reductions or len(element.indices) == 1):
            continue
        used = variables(element.indices).keys()
        within = [
            inner
            for inner in find(loop.body, n.For)
            if may(inner.body, Effect.WRITE) and element in find(inner.body, n.Load)
        ]
        reused = any(influenced(other.body, (other.var,)).isdisjoint(used) for other in around + within)
        if reused and all(_reach(nest, index) is not None for index in element.indices):
            found.append(element)
    return found if may(loop.body, Effect.WRITE) else []


@dataclass
class Copy:
    """Of `array`, with `axes` in a new order. An axis that has a block holds only that much."""

    array: n.Array
    axes: list[int]
    blocks: list[Block | None]  # for each of the new axes, as is the next
    reaches: list[n.Expr]
    packed: n.Array

    @property
    def only_aligns(self) -> bool:
        """Whether the array itself can stand in for the copy."""
        return self.array.type.unit_stride and self.axes == sorted(self.axes)

    def element(self, original: n.Load) -> n.Load:
        indices = (b.sub(original.indices[axis], at) for axis, at in zip(self.axes, self._origin(), strict=True))
        return n.Load(self.packed, tuple(indices), span=original.span)

    def _origin(self) -> list[n.Expr]:
        return [block.begin if block else b.ZERO for block in self.blocks]

    def shape(self) -> tuple[n.Expr, ...]:
        *rows, length = (
            b.op("min", reach, block.size) if block else reach
            for block, reach in zip(self.blocks, self.reaches, strict=True)
        )
        return *rows, padded(length, self.array)

    def _extents(self) -> list[n.Expr]:
        """Of the part that the current blocks cover."""
        return [
            b.op("max", b.sub(b.op("min", reach, block.end), block.begin), 0) if block else reach
            for block, reach in zip(self.blocks, self.reaches, strict=True)
        ]

    def stand_in(self, view: n.Array) -> n.View:
        axes = tuple(n.Axis(axis, extent, b.ONE) for axis, extent in enumerate(self._extents()))
        return n.View(view, self.array, tuple(self._origin()), axes)

    def fill(self, nest: Nest, target: n.Array) -> n.Block:
        array, extents, counters = self.array, self._extents(), [b.temporary("pack") for _ in self.axes]
        places = dict(zip(self.axes, map(b.add, self._origin(), counters), strict=True))
        source = b.load(array, *(places[axis] for axis in sorted(places)))
        # A transposition goes a line of the copy at a time, so that the rows that it reads stay in cache.
        line, transposes = b.temporary("pack"), self.axes != sorted(self.axes)
        per_line = LINE_BYTES // array.type.element.size
        row = (line, b.op("min", b.add(line, per_line), extents[-1])) if transposes else (b.ZERO, extents[-1])
        rows = replace(b.loop(counters[-1], *row, b.store(b.load(target, *counters), source)), cold=True)
        if self.only_aligns:
            rows = replace(rows, lanes=nest.target.vector_bytes // array.type.element.size)
        for counter, extent in reversed(list(zip(counters[:-1], extents, strict=False))):
            rows = b.loop(counter, 0, extent, rows)
        whole = b.loop(line, 0, extents[-1], rows, step=per_line) if transposes else rows
        return _shared_out(nest, whole, b.product(extents))


def copy_of(nest: Nest, elements: list[n.Load], lane_axis: int, blocks: dict[n.Expr, Block]) -> Copy:
    """For elements of one array, which agree on the axes that `blocks` cut."""
    array = elements[0].array
    axes = [*(axis for axis in range(array.type.rank) if axis != lane_axis), lane_axis]
    reaches = []
    for axis in axes:
        bounds = dict.fromkeys(_reach(nest, element.indices[axis]) or b.ZERO for element in elements)
        reaches.append(b.op("min", b.combined("max", [*bounds, b.ZERO]), nest.shape(array)[axis]))
    packed = b.scratch(f"{array.name}_packed", array.type.element, len(axes))
    return Copy(array, axes, [blocks.get(elements[0].indices[axis]) for axis in axes], reaches, packed)


def _shared_out(nest: Nest, loop: n.For, elements: n.Expr) -> n.Block:
    task, tasks = b.temporary("task"), b.temporary("tasks")
    deserved = n.ThreadCount() if nest.target.eager else b.op("max", b.op("floordiv", elements, _TASK_ELEMENTS), 1)
    bounds, first, last = portion(loop, task, tasks)
    part = (*bounds, replace(loop, start=first, stop=last))
    return n.Assign(tasks, b.op("min", deserved, n.ThreadCount())), threaded(task, tasks, part, loop.span)
