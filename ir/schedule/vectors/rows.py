"""Copy the rows that a tiled sum gathers side by side, once, so that its tiles neither look them up nor check them.

Legal when the tiles do not write what is copied, and every index and check that leads to a row is the same for all
tiles. The copy then reads just what the tiles would have.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import is_steady, written_arrays
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.analysis.lanes import differs
from hybrid.ir.analysis.variables import Variable, in_picked_row, influenced, picked_by
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.schedule.loops.tile import Tiling, tiled
from hybrid.ir.schedule.nest import Nest, not_empty, sole_loop
from hybrid.ir.schedule.vectors.pack import padded
from hybrid.ir.traverse import (
    bound_in,
    cold,
    find,
    map_blocks,
    operands,
    renamed,
    rewrite_statements,
    statements,
    substitute,
)


def copy_gathered_rows(nest: Nest) -> Nest:
    def change(blocks: n.For) -> n.Block | None:
        rows = sole_loop(blocks.body)
        vector = rows and sole_loop(rows.body)
        if not rows or not vector or rows.jam == 1 or vector.lanes == 1 or len(sums := find(vector.body, n.For)) != 1:
            return None
        return _Copies(nest, blocks, rows, vector, sums[0]).around()

    return nest.each_loop(change)


class _Copies:
    """For the loops that `order` makes: blocks of a sum, around the rows and columns of its result, around the sum."""

    def __init__(self, nest: Nest, blocks: n.For, rows: n.For, vector: n.For, total: n.For) -> None:
        self.nest, self.blocks, self.rows, self.vector, self.total = nest, blocks, rows, vector, total
        self.moving: set[Variable] = influenced((rows,), (rows.var, vector.var, *written_arrays(rows.body)))
        self.along: dict[n.Expr, n.For] = {loop.var: loop for loop in (rows, vector)}
        picked = picked_by(total) - self.moving
        self.copies = {
            element: b.scratch(f"{element.array.name}_rows", element.type, 2)
            for stmt in total.body
            if isinstance(stmt, n.Assign)
            for element in find(stmt.value, n.Load)
            if in_picked_row(element, picked)
            and element.indices[-1] in self.along
            and not differs((element.array, element.indices[:-1]), self.moving)
            and not find(stmt.value, n.Select)
        }

    def is_legal(self) -> bool:
        loops, inside = (self.rows, self.vector, self.total), statements(self.vector.body)
        controls = tuple(operands(stmt) for stmt in inside if not isinstance(stmt, n.Assign | n.Store))
        return (
            all(loop.step == b.ONE for loop in loops)
            and all(isinstance(stmt, n.Assign | n.Store | n.Check | n.If | n.For | n.Tally) for stmt in inside)
            and any(self.vector.var in element.indices for element in find(self.vector, n.Load))  # so it is bounded
            and not differs(controls, self.moving)
            and not self.nest.escaping((self.rows,))
            and is_steady((operands(self.rows), operands(self.vector)), (self.blocks,))
            and _is_one_block(self.total, self.blocks)
        )

    def around(self) -> n.Block | None:
        if not self.copies or not self.is_legal():
            return None
        nest, blocks, rows = self.nest, self.blocks, self.rows
        names = " and ".join(dict.fromkeys(f"`{element.array.name}`" for element in self.copies))
        nest.did("copy_rows", self.total, f"the rows of {names} that a block takes are copied side by side", FREE)
        limit = max(nest.target.scratch_bytes // len(self.copies) // max(nest.target.cores, 1), 1)
        made = []
        for element, copy in self.copies.items():
            loop = self.along[element.indices[-1]]
            length = padded(b.op("max", b.sub(loop.stop, loop.start), 0), copy)
            made.append(n.Allocate(copy, (blocks.step, length), zeroed=False, limit=limit))
        fill = live_part(self.filling(self.vector.body))
        unchecked = rewrite_statements((rows,), lambda stmt: () if isinstance(stmt, n.Check) else stmt)
        tiles = live_part(substitute(unchecked, {e: self.copied(e, e.indices[-1]) for e in self.copies}))
        strips = Tiling(rows.var, self.vector.var, b.lift(self.vector.lanes))  # whose vectors stay in the nearest cache
        body = *nest.tally("copy_rows"), *renamed(fill, bound_in(fill)), *tiled(tiles, strips)
        plain = rewrite_statements(nest.copy((blocks,)), _scalar)
        granted = b.all_of(*map(b.granted, self.copies.values()), *map(not_empty, self.along.values()))
        return *made, n.If(granted, (replace(blocks, body=body),), cold(plain), serves="usual")

    def copied(self, element: n.Load, column: n.Expr) -> n.Load:
        place = b.sub(self.total.var, self.total.start), b.sub(column, self.along[element.indices[-1]].start)
        return n.Load(self.copies[element], place, span=element.span)

    def filling(self, block: n.Block) -> n.Block:
        """What is the same for all tiles, with the copying at the end of the sum's body."""
        result: list[n.Stmt] = []
        for stmt in block:
            if isinstance(stmt, n.For):
                result.append(replace(stmt, body=(*self.filling(stmt.body), *map(self.row, self.copies))))
            elif isinstance(stmt, n.If | n.Check) or (isinstance(stmt, n.Assign) and stmt.var not in self.moving):
                result.append(map_blocks(stmt, self.filling))
        return tuple(result)

    def row(self, element: n.Load) -> n.For:
        loop, column = self.along[element.indices[-1]], b.temporary("column")
        move = b.store(self.copied(element, column), substitute(element, {loop.var: column}))
        lanes = self.nest.target.vector_bytes // element.type.size
        return replace(b.loop(column, loop.start, loop.stop, move), lanes=lanes, cold=True)


def _scalar(stmt: n.Stmt) -> n.Stmt:
    return replace(stmt, lanes=1, jam=1) if isinstance(stmt, n.For) else stmt


def _is_one_block(total: n.For, blocks: n.For) -> bool:
    match total.stop:
        case n.Op("add", (start, n.Op("min", (_, n.Const() as most)))):
            return start is total.start and most == blocks.step
    return False
