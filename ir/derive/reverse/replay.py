"""Recompute, at the start of its reverse, what one run of a block computed. Keep only what cannot be recomputed.

By then the variables are as the run found them, and the arrays from outside as it left them. So a load gives the same
value again unless the block goes on to write that array. What follows from such a load is *lost*. A lost number is
kept where it is set or, if that is in an inner loop, after that loop. A lost array is kept whole.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, may, written_arrays
from hybrid.ir.analysis.variables import Variable, mentions
from hybrid.ir.derive.memory import Memory
from hybrid.ir.errors import Span
from hybrid.ir.traverse import blocks, bound_by, find, map_blocks, operands, variables

Keep = Callable[[n.Var, Span], tuple[n.Stmt, n.Stmt]]  # gives what saves a variable, and what sets it again


class Replay:
    def __init__(self, block: n.Block, pairs: Mapping[n.Array, n.Array]) -> None:
        """Arrays of which one is lost only with the other are in `pairs`."""
        memory, self._pairs = Memory(block), pairs
        self._block, self._memory, self._mentions = block, memory, mentions(block)
        self._local = {stmt.array for stmt in find(block, n.Allocate)}
        self._outermost = [stmt.array for stmt in block if isinstance(stmt, n.Allocate)]
        self._last_write = {memory(array): at for at, stmt in enumerate(block) for array in written_arrays((stmt,))}
        self._lost_arrays: set[n.Array] = set()
        self._at = 0
        count = -1
        while count != len(self._lost_arrays):
            count = len(self._lost_arrays)
            self.written(lambda var, span: (n.Placeholder(), n.Placeholder()))

    @property
    def kept_arrays(self) -> list[n.Array]:
        """Those that the block makes, and whose final contents the replay takes as given."""
        return [array for array in self._outermost if array in self._lost_arrays]

    def written(self, keep: Keep) -> tuple[n.Block, n.Block]:
        """The block with its saves, and its replay."""
        saving: list[n.Stmt] = []
        replay: list[n.Stmt] = []
        for at, stmt in enumerate(self._block):
            self._at = at
            self._statement(stmt, keep, saving, replay)
        return tuple(saving), tuple(replay)

    def _statement(self, stmt: n.Stmt, keep: Keep, saving: list[n.Stmt], replay: list[n.Stmt]) -> None:
        if isinstance(stmt, n.If):
            sides: list[tuple[list[n.Stmt], list[n.Stmt]]] = [([], []), ([], [])]
            for block, side in zip(blocks(stmt), sides, strict=True):
                for inner in block:
                    self._statement(inner, keep, *side)
            for target, (then, otherwise) in zip((saving, replay), zip(*sides, strict=True), strict=True):
                target.append(replace(stmt, then=tuple(then), otherwise=tuple(otherwise)))
            return
        lost: dict[Variable, None] = {}
        size = None
        while size != (size := (len(lost), len(self._lost_arrays))):
            recomputed = self._sliced((stmt,), lost, False)
        saving.append(stmt)
        replay += recomputed
        inside = mentions(stmt)
        for var in lost:
            if isinstance(var, n.Var) and (isinstance(stmt, n.Assign) or self._mentions[var] > inside[var]):
                save, restore = keep(var, stmt.span)
                saving.append(save)
                replay.append(restore)

    def _is_gone(self, array: n.Array) -> bool:
        return (root := self._memory(array)) in self._lost_arrays and root not in self._outermost

    def _is_stale(self, array: n.Array) -> bool:
        root = self._memory(array)
        if root in self._local and root not in self._lost_arrays:
            return False
        return self._is_gone(array) or self._last_write.get(root, -1) >= self._at

    def _depends(self, stmt: n.Stmt, lost: dict[Variable, None]) -> bool:
        parts = operands(stmt)
        if isinstance(stmt, n.View) and self._is_gone(stmt.base):
            return True
        return any(variable in lost for variable in variables(parts)) or any(
            self._is_stale(element.array) for element in find(parts, n.Load)
        )

    def _sliced(self, block: n.Block, lost: dict[Variable, None], is_astray: bool) -> n.Block:
        """What can be recomputed. `is_astray` says that whether control comes here is lost."""
        result: list[n.Stmt] = []
        for stmt in block:
            is_lost = is_astray or self._depends(stmt, lost)
            match stmt:
                case n.Store(n.Load(array)) | n.Reserve(array) | n.Allocate(array):
                    root = self._memory(array)
                    if is_lost and root in self._local:
                        self._lost_arrays |= {root, self._pairs.get(root, root)}
                    is_lost = root in self._lost_arrays or root not in self._local
                case n.Assign() | n.View():
                    lost.update(dict.fromkeys(bound_by(stmt) if is_lost else ()))
                    is_lost = bound_by(stmt)[0] in lost
                case n.For(body=body) | n.While(body=body) if may(body[-1:], Effect.BREAK):
                    is_lost |= self._depends(body[-1], lost)
            stmt = map_blocks(stmt, lambda inner, astray=is_lost: self._sliced(inner, lost, astray))  # type: ignore[misc]
            result += () if is_lost else (stmt,)
        return tuple(result)
