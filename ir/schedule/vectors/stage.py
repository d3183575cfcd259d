"""Run a loop in stages, each on packed copies (see `pack`) of one block of its operands, so that those stay small.

Legal for the outermost loop, and for any by which it could be divided among threads. Where even the least block
is too large, or there is no memory, the operands are read in place.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.schedule.legality import countable, irregularity
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.disjoint import Separable, is_row_loop, separable_loops, thread_disjoint
from hybrid.ir.schedule.vectors.pack import Block, Copy, copy_of
from hybrid.ir.traverse import cold, rewrite_statements
from hybrid.ir.types import BOOL, FLOAT, INT

_AIM = 4  # a block takes about this fraction of the limit, which leaves room for padding
_SHORT = 256  # a loop of at most this constant length is better left with its constant bounds


class Stages:
    """`narrowed` marks the loop while the other transformations work on it, and `expanded` then replaces the mark."""

    def __init__(self, nest: Nest, root: n.For, wanted: list[tuple[n.For, int, list[n.Load]]]) -> None:
        """`wanted` has vector loops within `root`, each with its lanes and the elements to pack."""
        self.nest, self.root, self.ready = nest, root, b.temporary("packed", BOOL)
        self.separable, needs = separable_loops(nest, root)
        indices = {index for _, _, elements in wanted for element in elements for index in element.indices}
        lanes = {loop.var: count for loop, count, _ in wanted}
        self.blocks: dict[n.Expr, Block] = {}
        for loop in root, *self.separable:
            if loop.var in indices and _can_cut(loop) and isinstance(counted := countable(nest, loop), Guard):
                block = self.blocks[loop.var] = Block(loop, lanes.get(loop.var, 1))
                needs |= counted | Guard(ceilings=dict.fromkeys((block.begin, block.end), loop.stop))
        groups: dict[tuple[n.Array, int, tuple[Block | None, ...]], list[tuple[n.For, n.Load]]] = {}
        for loop, _, elements in wanted:
            for element in elements:
                cuts = tuple(map(self.blocks.get, element.indices))
                groups.setdefault((element.array, element.indices.index(loop.var), cuts), []).append((loop, element))
                nest.did("pack", loop, f"reads `{element.array.name}` from an aligned copy with this axis last", needs)
        self.copies: list[Copy] = []
        self.replacements: dict[int, dict[n.Load, n.Load]] = {id(loop): {} for loop, _, _ in wanted}
        for (_, lane_axis, _), group in groups.items():
            self.copies.append(copy := copy_of(nest, [element for _, element in group], lane_axis, self.blocks))
            for loop, element in group:
                self.replacements[id(loop)][element] = copy.element(element)
        self.limit = max(nest.target.scratch_bytes // len(self.copies), 1)

    def narrowed(self, root: n.Stmt) -> n.If:
        def narrow(stmt: n.Stmt) -> n.Stmt:
            if not isinstance(stmt, n.For) or not (block := self.blocks.get(stmt.var)):
                return stmt
            # The old bounds change nothing, but analyses need them.
            return replace(stmt, start=b.op("max", block.begin, stmt.start), stop=b.op("min", block.end, stmt.stop))

        return n.If(self.ready, rewrite_statements((root,), narrow))

    def expanded(self, block: n.Block) -> n.Block:
        def expand(stmt: n.Stmt) -> n.Stmt | n.Block:
            return self._around(stmt.then) if isinstance(stmt, n.If) and stmt.condition is self.ready else stmt

        return rewrite_statements(block, expand)

    def _around(self, body: n.Block) -> n.Block:
        memory = {id(copy): replace(copy.packed) if copy.only_aligns else copy.packed for copy in self.copies}
        pending = list(self.copies)
        for block in (*reversed(self.blocks.values()), None):  # each copy is made as rarely as it can be
            due = [copy for copy in pending if not block or block in copy.blocks]
            pending = [copy for copy in pending if block and block not in copy.blocks]
            body = *(stmt for copy in due for stmt in self._provide(copy, memory[id(copy)])), *body
            if block:
                loop, end = (
                    block.loop,
                    n.Assign(block.end, b.op("min", b.add(block.begin, block.size), block.loop.stop)),
                )
                # At least one block, since the rest of the nest may hold checks.
                stop = b.op("max", loop.stop, b.add(loop.start, 1))
                body = (b.loop(block.begin, loop.start, stop, end, *self.nest.tally("block"), *body, step=block.size),)
        if needed := [b.granted(copy.packed) for copy in self.copies if not copy.only_aligns]:
            body = (n.If(b.all_of(*needed), body, (*self.nest.tally("not packed"), *self._in_place()), serves="usual"),)
        allocations = [n.Allocate(memory[id(c)], c.shape(), zeroed=False, limit=self.limit) for c in self.copies]
        return *self._sizes(), *allocations, *body

    def _provide(self, copy: Copy, memory: n.Array) -> n.Block:
        fill = copy.fill(self.nest, memory)
        if not copy.only_aligns:
            return fill
        in_place = *self.nest.tally("not packed"), copy.stand_in(copy.packed)
        return (n.If(b.granted(memory), (*fill, b.alias(copy.packed, memory)), in_place),)

    def _sizes(self) -> n.Block:
        """Inner loops are cut only where one iteration of the outer ones is too much."""
        result, settled = [], set()
        for block in reversed(self.blocks.values()):
            fitting: list[n.Expr] = [b.constant(1 << 40, FLOAT)]
            for copy in (copy for copy in self.copies if block in copy.blocks):
                others = [
                    b.op("min", reach, other.size) if other else reach
                    for other, reach in zip(copy.blocks, copy.reaches, strict=True)
                    if not other or other in settled
                ]
                factors = [b.cast(b.op("max", extent, 1), FLOAT) for extent in (*others, b.ONE)]
                aim = self.limit / _AIM / copy.array.type.element.size / block.granule
                fitting.append(b.op("div", b.constant(aim, FLOAT), b.combined("mul", factors)))
            granules = b.op("max", b.cast(b.combined("min", fitting), INT), 1)
            result.append(n.Assign(block.size, b.mul(granules, block.granule)))
            settled.add(block)
        return tuple(result)

    def _in_place(self) -> n.Block:
        """Scalar, which is quick to compile. The guard already covers the separable loops."""
        if not self.separable or is_row_loop(self.separable[0]):
            return cold((self.root,))
        quiet = replace(self.nest.draft(), options=replace(self.nest.options, auto=False))
        return cold(thread_disjoint(quiet, self.root, Separable(self.separable[:2], FREE)))


def _can_cut(loop: n.For) -> bool:
    is_short = isinstance(loop.stop, n.Const) and loop.stop.value <= _SHORT
    from_inside = isinstance(loop.start, n.Const) and loop.start.value >= 0
    return from_inside and not is_short and not irregularity(loop)
