"""Ask for rows that loaded indices pick, some iterations before they are needed.

The look-ahead repeats the loads and checks that lead to the address, for an iteration that the loop has, and
gives up quietly where a check fails. It changes nothing, so it is always legal.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips
from hybrid.ir.analysis.effects import written_arrays
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.variables import Variable, in_picked_row, picked_by
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.schedule.legality import irregularity
from hybrid.ir.schedule.nest import Nest, not_empty
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import bound_in, contains, find, operands, renamed, rewrite_statements, substitute, variables

_MAX_LINES = 8  # of one row; the hardware follows a longer one by itself
_MAX_ROWS = 8
_MAX_COLUMNS = 2  # of one row, since neighbours may lie on either side of a line's end
_MAX_GATHERED = 32  # rows that one iteration adds up
_POINT_DISTANCE, _ROW_DISTANCE, _TILE_DISTANCE = 16, 8, 3  # the less an iteration does, the further ahead


def prefetch_rows(nest: Nest) -> Nest:
    def change(loop: n.Stmt) -> n.Stmt:
        if not isinstance(loop, n.For) or loop.cold or loop.threaded or loop.lanes > 1 or loop.step != b.ONE:
            return loop
        if irregularity(loop) or id(loop) in in_tiles or (_is_brief(loop) and not nest.target.eager):
            return loop
        search = _LookAhead(nest, loop)
        block = _without_repeats(live_part(search.block(loop.body, set())))
        # The processor itself runs far enough ahead of a short, straight body.
        if len(find(block, n.Prefetch)) < (1 if contains(loop.body, n.For) else 3):
            return loop
        distance = 1 if nest.target.eager else _distance(loop)
        ahead = substitute(renamed(block, bound_in(block)), {loop.var: b.add(loop.var, distance)})
        nest.did("prefetch", loop, "prefetches the rows that its indices pick", FREE)
        wanted = b.all_of(b.test("gt", b.sub(loop.stop, loop.var), distance), _outgrows_cache(nest, block))
        return replace(loop, body=(n.If(wanted, ahead), *loop.body))

    in_tiles = {id(inner) for loop in find(nest.body, n.For) if loop.lanes > 1 for inner in find(loop.body, n.For)}
    return nest.becomes(rewrite_statements(nest.body, change))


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
    loaded = {(load.array, load.indices[:-1]) for load in find(block, n.Load)}

    def keep(stmt: n.Stmt) -> n.Stmt | n.Block:
        return () if isinstance(stmt, n.Prefetch) and (stmt.array, stmt.indices[:-1]) in loaded else stmt

    return live_part(rewrite_statements(block, keep))


class _LookAhead:
    def __init__(self, nest: Nest, loop: n.For) -> None:
        self.nest, self.inside = nest, bound_in(loop.body)
        self.stored = written_arrays(loop.body)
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
            if not in_picked_row(element, self.loaded) or column in columns or full:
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
