"""Give each iteration of a loop its own copy of a scratch array that was allocated above the loop.

Legal when every element that an iteration reads is one that it has already written, and nothing reads the
array afterwards. The first allocation stays, for its errors and for the serial version. The copies of all threads
together must fit the limit on scratch memory.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import effects, read_by
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.fold import fold
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import accumulators, independence
from hybrid.ir.schedule.loops.checks import settle_expectations
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.coverage import reads_only_its_own_writes
from hybrid.ir.traverse import blocks, bound_in, find, rewrite, statements, substitute, swap
from hybrid.ir.types import FLOAT


class Privatized(NamedTuple):
    nest: Nest
    has_room: n.Expr  # to be tested before it


def privatize_scratch(nest: Nest, code: n.Block) -> Privatized | None:
    """None unless that frees a loop to run in any order. `code` is all that is around the nest, and the nest."""
    loaded = dict.fromkeys(element.array for element in find(nest.body, n.Load))
    arrays = [array for array in loaded if array in nest.written and _is_scratch(nest, array, code)]
    if not arrays:
        return None
    nest, copies = settle_expectations(nest.tidied()), []
    for array in arrays:
        if found := _owner(nest, array):
            loop, needs = found
            copies.append(own := replace(array))
            allocation = n.Allocate(own, nest.shapes[array], zeroed=False, span=loop.span)
            nest.did("privatize", loop, "each iteration has its own copy of the scratch array above it", needs)
            body = (allocation, *substitute(loop.body, {array: own}))
            nest = nest.becomes(swap(nest.body, loop, replace(loop, body=body)))
    holders = [loop for loop in find(nest.body, n.For) if any(s.array in copies for s in find(loop, n.Allocate))]
    if not any(isinstance(independence(nest, loop), Guard) or accumulators(nest, loop) for loop in holders):
        return None
    each = rewrite(nest.total_bytes(copies), fold)
    if isinstance(each, n.Const) and 0 <= each.value <= n.SURE_BYTES:
        return Privatized(nest, b.TRUE)
    total = b.op("mul", b.cast(each, FLOAT), b.cast(n.ThreadCount(), FLOAT))
    return Privatized(nest, b.test("le", total, b.constant(nest.target.scratch_bytes, FLOAT)))


def _reads(block: n.Block, array: n.Array) -> int:
    return sum(element.array is array for stmt in statements(block) for element in read_by(stmt))


def _is_scratch(nest: Nest, array: n.Array, code: n.Block) -> bool:
    """Whether it is allocated once, before the nest, has no other name, and is not read after the nest."""
    if array in nest.symbols.local or not any(stmt.array is array for stmt in find(code, n.Allocate)):
        return False
    if array not in nest.shapes or any(array in effects(stmt).shares for stmt in statements(code)):
        return False
    return _reads(nest.body, array) > 0 and not _is_read_after(nest.body[0], code, array)


def _is_read_after(root: n.Stmt, block: n.Block, array: n.Array) -> bool:
    """Within `block`, which holds `root`. That includes another run of `root`, whose guard might fail."""
    position = next(at for at, stmt in enumerate(block) if _holds((stmt,), root))
    stmt = block[position]
    if _reads(block[position + 1 :], array):
        return True
    if stmt is root:
        return False
    if isinstance(stmt, n.For | n.While) and array not in bound_in(stmt.body):
        return True
    return _is_read_after(root, next(inner for inner in blocks(stmt) if _holds(inner, root)), array)


def _holds(block: n.Block, stmt: n.Stmt) -> bool:
    return any(each is stmt for each in statements(block))


def _owner(nest: Nest, array: n.Array) -> tuple[n.For, Guard] | None:
    """The innermost loop whose iterations all use the array, but pass nothing on in it."""
    for loop in reversed(find(nest.body, n.For)):
        if _reads(loop.body, array) < _reads(nest.body, array):
            continue
        reuse = nest.oracle(loop).conflict([(loop.var, "<")], lambda first, _: first.element.array is array)
        if isinstance(reuse, Obstacle) and (needs := reads_only_its_own_writes(nest, loop, array)):
            return loop, needs
    return None
