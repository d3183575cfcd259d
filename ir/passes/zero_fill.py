"""Drop the zero fill of a fresh array that is overwritten before it is read, or else do it piece by piece.

Filling each piece just before its first use keeps it in cache, and lets threads share the work. A fault may
leave the array half written, but then nobody sees it.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.effects import LEAVE, Effect, effects, may, read_by, written_elements
from hybrid.ir.analysis.symbols import Symbols
from hybrid.ir.analysis.variables import reassigned
from hybrid.ir.errors import Span
from hybrid.ir.report import Report
from hybrid.ir.traverse import blocks, find, map_blocks, statements, variables

Region = tuple[n.Expr | None, ...]  # the index on each axis, or None for the whole axis
_MAX_DEAD_ENDS = 100  # axes that are indexed alike can be tried in any order, and the orders are many


@record
class _Written:
    """All of `region` that lies before `frontier` on `axis`."""

    region: Region
    axis: int
    frontier: n.Expr


def trim_zero_fills(function: n.Function, report: Report) -> n.Function:
    changing = reassigned(function.body, function.params)
    symbols = Symbols(function.body, changing)

    def visit(block: n.Block) -> n.Block:
        block = tuple(map_blocks(stmt, visit) for stmt in block)
        for position in reversed(range(len(block))):
            stmt = block[position]
            if not isinstance(stmt, n.Allocate) or not stmt.zeroed or stmt.array in changing:
                continue
            fill, rest, whole = _Fill(stmt, symbols), block[position + 1 :], (None,) * len(stmt.shape)
            if fill.overwrites(rest, whole, ()):
                report.did("remove_fill", stmt, "not zeroed: every element is written before it is read")
            elif (filled := fill.sunk(rest, whole)) is not None:
                report.did("sink_fill", stmt, "zeroed piece by piece, each just before its use")
                rest = filled
            else:
                continue
            block = (*block[:position], replace(stmt, zeroed=False), *rest)
        return block

    return replace(function, body=visit(function.body))


def _narrowed(region: Region, axis: int, index: n.Expr) -> Region:
    return *region[:axis], index, *region[axis + 1 :]


class _Fill:
    def __init__(self, allocation: n.Allocate, symbols: Symbols) -> None:
        self.array, self.shape, self.symbols = allocation.array, allocation.shape, symbols
        self.dead_ends = 0

    def gap(self, x: n.Expr, y: n.Expr) -> int | None:
        p, q = self.symbols.modular(x), self.symbols.modular(y)
        return None if p is None or q is None else ps.constant_of(ps.minus(p, q))

    def within(self, element: n.Load, region: Region) -> bool:
        return all(at is None or self.gap(index, at) == 0 for index, at in zip(element.indices, region, strict=True))

    def elements(self, root: object) -> list[n.Load]:
        return [element for element in find(root, n.Load) if element.array is self.array]

    def escapes(self, stmt: n.Stmt) -> bool:
        return any(self.array in effects(s).shares for s in statements((stmt,)))

    def reads_only(self, root: object, written: tuple[_Written, ...]) -> bool:
        def is_written(element: n.Load, part: _Written) -> bool:
            return (
                self.within(element, part.region)
                and -1024 < (self.gap(element.indices[part.axis], part.frontier) or 0) < 0
            )

        return all(any(is_written(element, part) for part in written) for element in self.elements(root))

    def overwrites(self, block: n.Block, region: Region, written: tuple[_Written, ...]) -> bool:
        """Whether `block` writes all of `region`, and until then reads only what is `written`."""
        done: _Written | None = None
        for stmt in block:
            if may((stmt,), LEAVE) or self.escapes(stmt):
                return False
            if self.array not in variables(stmt):
                continue
            known = (*written, done) if done else written
            if self.statement_overwrites(stmt, region, known):
                return True
            if not (done := self.advanced(stmt, region, known, done)):
                return False
            if self.gap(done.frontier, self.shape[done.axis]) == 0:
                return True
        return False

    def statement_overwrites(self, stmt: n.Stmt, region: Region, written: tuple[_Written, ...]) -> bool:
        if isinstance(stmt, n.Store) and None not in region and stmt.target.array is self.array:
            return self.within(stmt.target, region) and self.reads_only((stmt.value, stmt.target.indices), written)
        if isinstance(stmt, n.If) and self.reads_only(stmt.condition, written):
            return all(self.overwrites(side, region, written) for side in blocks(stmt))
        return False

    def advanced(
        self, stmt: n.Stmt, region: Region, written: tuple[_Written, ...], done: _Written | None
    ) -> _Written | None:
        """How far `stmt` carries the writing of `region` along one axis."""
        stores = [element for element in written_elements((stmt,)) if element.array is self.array]
        frontier = done.frontier if done else b.ZERO
        axes = [done.axis] if done else [axis for axis, at in enumerate(region) if at is None]

        def reaches(axis: int, index: n.Expr, block: n.Block, known: tuple[_Written, ...]) -> bool:
            if not stores or self.gap(stores[0].indices[axis], index) != 0 or self.dead_ends > _MAX_DEAD_ENDS:
                return False
            found = self.overwrites_alone(block, _narrowed(region, axis, index), known)
            self.dead_ends += not found
            return found

        if isinstance(stmt, n.For) and self.runs_on_from(stmt, frontier):
            for axis in axes:
                if reaches(axis, stmt.var, stmt.body, (*written, _Written(region, axis, stmt.var))):
                    return _Written(region, axis, stmt.stop)
        for axis in axes:
            if reaches(axis, frontier, (stmt,), written):
                return _Written(region, axis, b.add(frontier, 1))
        return None

    def runs_on_from(self, loop: n.For, frontier: n.Expr) -> bool:
        """Whether it takes every value from there to its stop."""
        is_dense = loop.step == b.ONE and self.gap(loop.start, frontier) == 0
        return is_dense and self.symbols.modular(loop.stop) is not None and not may(loop.body, Effect.BREAK)

    def overwrites_alone(self, block: n.Block, region: Region, written: tuple[_Written, ...]) -> bool:
        """Also after `region` is written, `block` reads nothing but that and what is `written`."""
        for stmt in statements(block):
            read = [element for element in read_by(stmt) if element.array is self.array]
            if not all(self.within(e, region) or self.reads_only(e, written) for e in read):
                return False
        return self.overwrites(block, region, written)

    def sunk(self, block: n.Block, region: Region) -> n.Block | None:
        """`block`, with `region` zeroed inside the first loop that uses the array. None if it cannot be."""
        position = next((at for at, stmt in enumerate(block) if self.array in variables(stmt)), None)
        if position is None or not isinstance(loop := block[position], n.For):
            return None
        if may(block[:position], LEAVE) or may(loop.body, LEAVE) or self.escapes(loop):
            return None
        for axis, at in enumerate(region):
            spans_axis = loop.start == b.ZERO and loop.step == b.ONE and self.gap(loop.stop, self.shape[axis]) == 0
            piece = _narrowed(region, axis, loop.var)
            if at is None and spans_axis and all(self.within(element, piece) for element in self.elements(loop)):
                body = self.sunk(loop.body, piece) or (self.zeros(piece, loop.span), *loop.body)
                return *block[:position], replace(loop, body=body), *block[position + 1 :]
        return None

    def zeros(self, region: Region, span: Span) -> n.Stmt:
        def clear(counters: list[n.Var]) -> n.Stmt:
            free = iter(counters)
            element = b.load(self.array, *(at or next(free) for at in region))
            return n.Store(element, b.constant(0, element.type), span=span)

        return b.over([extent for extent, at in zip(self.shape, region, strict=True) if at is None], clear, span)
