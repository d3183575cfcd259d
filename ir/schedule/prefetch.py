"""Ask for rows that loaded indices pick, some iterations before they are needed.

The look-ahead repeats the loads and checks that lead to the address, for an iteration that the loop has, and
gives up quietly where a check fails. It changes nothing, so it is always legal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips
from hybrid.ir.analysis.effects import written_arrays
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.lanes import varying
from hybrid.ir.analysis.variables import Variable, in_picked_row, picked_by
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.schedule.costs import carried_inside, lane_gap
from hybrid.ir.schedule.legality import irregularity
from hybrid.ir.schedule.nest import Nest, not_empty
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import (
    bound_in,
    contains,
    find,
    map_blocks,
    operands,
    renamed,
    rewrite_statements,
    same_or_new,
    substitute,
    variables,
)

_MAX_LINES = 8  # of one row; the hardware follows a longer one by itself
_STREAM_BYTES = 1024
_MAX_ROWS = 8
_MAX_COLUMNS = 2  # of one row, since neighbours may lie on either side of a line's end
_MAX_GATHERED = 32  # rows that one iteration adds up
_TILE_SUMS = 4  # that share a vector; with fewer, the loads themselves run far enough ahead
_COLUMN_DISTANCE = 8
_POINT_DISTANCE, _ROW_DISTANCE, _TILE_DISTANCE = 32, 16, 6  # the less an iteration does, the further ahead


def prefetch_rows(nest: Nest) -> Nest:
    def visit(block: n.Block, rule: str) -> n.Block:
        result = []
        for stmt in block:
            if isinstance(stmt, n.For) and stmt.lanes == 1 and stmt.prefetch != "never":
                own = stmt.prefetch or rule
                ahead = _look_ahead(nest, stmt, own == "always")
                stmt = map_blocks(stmt, partial(visit, rule=own))
                if ahead:
                    nest.did("prefetch", stmt, "prefetches what its indices pick", FREE)
                    wanted = b.TRUE if own == "always" else _outgrows_cache(nest, ahead)
                    stmt = replace(stmt, body=(n.If(wanted, ahead), *stmt.body))
            elif not isinstance(stmt, n.For):
                stmt = map_blocks(stmt, partial(visit, rule=rule))
            result.append(stmt)
        return same_or_new(block, result)

    return nest.becomes(visit(nest.body, ""))


def worth_prefetching(nest: Nest, loop: n.For) -> n.Expr | None:
    """When it might pay, if the loop or one inside it picks anything."""
    in_tiles = {id(inner) for tile in find(loop, n.For) if tile.lanes > 1 for inner in find(tile, n.For)}
    scalar = [inner for inner in find(loop, n.For) if id(inner) not in in_tiles]
    ahead = tuple(stmt for inner in scalar for stmt in _look_ahead(nest, inner, True))
    return _outgrows_cache(nest, ahead) if ahead else None


def prefetch_columns(nest: Nest) -> Nest:
    """A register tile takes a short piece of each row of its shared operand, and the hardware does not follow that."""

    def change(tile: n.For) -> n.Block | None:
        if tile.lanes == 1:
            return None
        is_wide = len(carried_inside(tile)) >= _TILE_SUMS
        return rewrite_statements((tile,), partial(_down_columns, nest, tile)) if is_wide else (tile,)

    return nest.each_loop(change)


def _down_columns(nest: Nest, tile: n.For, loop: n.Stmt) -> n.Stmt:
    if not isinstance(loop, n.For) or loop is tile or contains(loop.body, n.For) or constant_trips(loop) is not None:
        return loop
    changing, inside, row = varying(tile), bound_in(loop.body).keys(), b.add(loop.var, _COLUMN_DISTANCE)
    hints = [
        n.Prefetch(element.array, (*element.indices[:-2], row, b.add(element.indices[-1], column)), level=1)
        for element in dict.fromkeys(find(loop.body, n.Load))
        if element.indices[-2:-1] == (loop.var,) and element.array not in changing and not find(element.indices, n.Load)
        if lane_gap(nest, element, tile, changing) == 1 and inside.isdisjoint(variables(element))
        for column in range(0, tile.lanes, LINE_BYTES // element.type.size)
    ]
    return replace(loop, body=(*loop.body, *hints)) if hints else loop


def row_hints(nest: Nest, loop: n.For, tile: n.For) -> n.Block:
    """Asks for the rows that this iteration's tile will take, from just before that."""
    hints = _LookAhead(nest, loop, False).hints(tile, {*bound_in(loop.body)}.difference(bound_in((tile,))))
    return (n.If(_outgrows_cache(nest, hints), hints),) if hints else ()


def streamed(nest: Nest, loop: n.For, first: n.Expr, count: int) -> n.Block:
    """Asks well ahead of these iterations for what is read in order, since the hardware lags behind bursts."""
    changing, inside = varying(loop), bound_in(loop.body).keys()
    hints: dict[object, n.Block] = {}
    for element in find(loop.body, n.Load):
        if not inside.isdisjoint(variables(element)) or find(element.indices, n.Load):
            continue
        if 0 < (size := (lane_gap(nest, element, loop, changing) or 0) * element.type.size) <= LINE_BYTES:
            offsets = range(_STREAM_BYTES // size, _STREAM_BYTES // size + count, LINE_BYTES // size)
            places = [substitute(element.indices, {loop.var: b.add(first, offset)}) for offset in offsets]
            row = element.array, tuple(index for index in element.indices[:-1] if loop.var not in variables(index))
            hints[row] = tuple(n.Prefetch(element.array, indices, level=1) for indices in places)
    return tuple(hint for row in list(hints.values())[:_MAX_ROWS] for hint in row)


def _look_ahead(nest: Nest, loop: n.For, is_bold: bool) -> n.Block:
    if loop.cold or loop.threaded or loop.step != b.ONE or irregularity(loop):
        return ()
    if _is_brief(loop) and not nest.target.eager:
        return ()
    block = _without_repeats(live_part(_LookAhead(nest, loop, is_bold).block(loop.body, set())))
    # The processor itself may run far enough ahead of a short, straight body.
    if len(find(block, n.Prefetch)) < (1 if is_bold or contains(loop.body, n.For) else 3):
        return ()
    distance = 1 if nest.target.eager else _distance(loop)
    ahead = substitute(renamed(block, bound_in(block)), {loop.var: b.add(loop.var, distance)})
    is_segment = not nest.symbols.is_invariant(loop.start) and any(map(_is_loaded(nest), variables(loop.start)))
    if is_segment and not contains(ahead, n.While):  # the next segment is likely to follow it in memory
        return _checked(nest, ahead)
    return (n.If(b.test("gt", b.sub(loop.stop, loop.var), distance), ahead),)


def _is_loaded(nest: Nest) -> Callable[[Variable], bool]:
    return {stmt.var for stmt in find(nest.body, n.Assign) if find(stmt.value, n.Load)}.__contains__


def _checked(nest: Nest, block: n.Block) -> n.Block:
    """For an iteration that the loop may not have, of which no fact holds."""
    for position, stmt in enumerate(block):
        if loads := find(operands(stmt), n.Load):
            rest: n.Block = map_blocks(stmt, partial(_checked, nest)), *_checked(nest, block[position + 1 :])
            for load in sorted(loads, key=lambda load: -len(find(load, n.Load))):  # those in its indices go outside
                tests = [b.test("in_range", *pair) for pair in zip(load.indices, nest.shape(load.array), strict=True)]
                rest = (n.If(b.all_of(*tests), rest),)
            return *(map_blocks(earlier, partial(_checked, nest)) for earlier in block[:position]), *rest
    return tuple(map_blocks(stmt, partial(_checked, nest)) for stmt in block)


def _is_brief(loop: n.For) -> bool:
    return (trips := constant_trips(loop)) is not None and trips <= _distance(loop)


def _distance(loop: n.For) -> int:
    inner = find(loop.body, n.For)
    if any(contains(each.body, n.For) for each in inner):
        return _TILE_DISTANCE
    return _ROW_DISTANCE if inner else _POINT_DISTANCE


def _outgrows_cache(nest: Nest, block: n.Block) -> n.Expr:
    arrays = dict.fromkeys(hint.array for hint in find(block, n.Prefetch))
    if nest.target.eager or any(array in nest.symbols.local for array in arrays):
        return b.TRUE
    return b.test("gt", nest.total_bytes(arrays), nest.target.cache_bytes)


def _without_repeats(block: n.Block) -> n.Block:
    """Drops the hints for rows that the look-ahead itself loads from."""

    def row(access: n.Load | n.Prefetch) -> object:
        return access.array, access.indices[:-1] or access.indices

    loaded = set(map(row, find(block, n.Load)))

    def keep(stmt: n.Stmt) -> n.Stmt | n.Block:
        return () if isinstance(stmt, n.Prefetch) and row(stmt) in loaded else stmt

    return live_part(rewrite_statements(block, keep))


class _LookAhead:
    """A bold one asks for single elements too, and takes an index that the loop will change for a good guess."""

    def __init__(self, nest: Nest, loop: n.For, is_bold: bool) -> None:
        self.nest, self.inside, self.is_bold = nest, bound_in(loop.body), is_bold
        self.stored = written_arrays(loop.body)
        if is_bold:  # a small array may lie on the stack, where LLVM knows what is not yet set
            self.stored = {array for array in self.stored if all(isinstance(e, n.Const) for e in nest.shape(array))}
        self.loaded = picked_by(loop)
        self.tiles: dict[n.Var, n.For] = {}  # the vector loops that the look-ahead has entered
        self.rows: dict[tuple[n.Array, tuple[n.Expr, ...]], set[n.Expr]] = {}  # and the columns asked for in each

    def computable(self, root: object, available: set[Variable]) -> bool:
        reads_stores = any(load.array in self.stored for load in find(root, n.Load))
        return not reads_stores and all(v in available or v not in self.inside for v in variables(root))

    def holds_rows(self, loop: n.For) -> bool:
        """Whether it is a window of several rows, rather than the loop along one."""
        return (
            loop.lanes == 1
            and all(map(self.nest.symbols.is_invariant, (loop.start, loop.stop, loop.step)))
            and any(inner.lanes > 1 for inner in find(loop.body, n.For))
            and not irregularity(loop)
        )

    def gathers(self, loop: n.For) -> bool:
        """Whether it loads an index in each iteration, and takes a row of a tile from there."""
        picked = picked_by(loop)
        return (
            loop.lanes == 1
            and loop.step == b.ONE
            and not irregularity(loop)
            and any(in_picked_row(load, picked) for load in find(loop.body, n.Load))
        )

    def in_tile(self, loop: n.For, available: set[Variable]) -> n.Stmt:
        self.tiles[loop.var] = loop
        inner = self.block(loop.body, set(available))
        del self.tiles[loop.var]
        return n.If(not_empty(loop), inner)

    def block(self, block: n.Block, available: set[Variable]) -> n.Block:
        """Follows the block for as long as it can tell which way control goes."""
        result: list[n.Stmt] = []
        for position, stmt in enumerate(block):
            if isinstance(stmt, n.Check):
                if not self.computable(stmt.condition, available):
                    break
                return *result, n.If(stmt.condition, self.block(block[position + 1 :], available))
            if isinstance(stmt, n.If) and self.computable(stmt.condition, available):
                result.append(n.If(stmt.condition, self.block(stmt.then, set(available))))
                continue
            if isinstance(stmt, n.For) and self.computable(operands(stmt), available):
                if stmt.lanes > 1 and any(map(self.gathers, find(stmt.body, n.For))):
                    result.append(self.in_tile(stmt, available))
                    continue
                if self.gathers(stmt) if self.tiles else self.holds_rows(stmt):
                    result += self.hints(stmt, available)  # for the rows that stay the same throughout it
                    inner = self.block(stmt.body, {*available, stmt.var})
                    stop = b.op("min", stmt.stop, b.add(stmt.start, _MAX_GATHERED)) if self.tiles else stmt.stop
                    result.append(replace(stmt, stop=stop, body=inner, cold=True, jam=1))
                    continue
            result += self.hints(stmt, available)
            if (
                isinstance(stmt, n.Assign)
                and stmt.var not in self.nest.changing
                and self.computable(stmt.value, available)
            ):
                available.add(stmt.var)
                result.append(stmt)
        return tuple(result)

    def hints(self, stmt: n.Stmt, available: set[Variable]) -> n.Block:
        loops = self.tiles | {inner.var: inner for inner in find(stmt, n.For)}
        result: list[n.Stmt] = []
        for element in dict.fromkeys(find(stmt, n.Load)):
            *row, column = element.indices or (b.ZERO,)
            key = element.array, tuple(row)
            columns = self.rows.get(key, set())
            full = len(columns) == _MAX_COLUMNS if columns else len(self.rows) == _MAX_ROWS
            is_point = self.is_bold and not self.loaded.isdisjoint(variables(column))
            if not (is_point or in_picked_row(element, self.loaded)) or column in columns or full:
                continue
            if find(element.indices, n.Load) or not self.computable(key, available):
                continue
            inner = loops.get(column) if isinstance(column, n.Var) else None
            if inner and element.array.type.unit_stride and self.computable((inner.start, inner.stop), available):
                at, per_line = b.temporary("line"), LINE_BYTES // element.type.size
                stop = b.op("min", inner.stop, b.add(inner.start, _MAX_LINES * per_line))
                lines = b.loop(at, inner.start, stop, n.Prefetch(element.array, (*row, at)), step=per_line)
                # A row that does not start a line spills into one more.
                result += replace(lines, cold=True), n.Prefetch(element.array, (*row, b.sub(stop, 1)))
            elif self.computable(column, available):
                result.append(n.Prefetch(element.array, element.indices))
            else:
                continue
            self.rows[key] = {*columns, column}
        return tuple(result)
