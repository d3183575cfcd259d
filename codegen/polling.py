"""Makes every loop look at the stop flag now and then, for Ctrl-C and for a fault in another thread.

Work burns fuel, by its estimated cycles, and the flag is read when the fuel runs out. An innermost loop
has no time for that. It runs in strips of a tankful each, and pays after each strip.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from hybrid.codegen.builder import Value, word
from hybrid.codegen.expressions import CONTEXT, Unit
from hybrid.codegen.statements import Statements
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, scalar_cost
from hybrid.ir.traverse import blocks

FUEL = 1 << 20  # cycles, which leaves room for a cache miss in each
_BRIEF = 1 << 12  # cycles, up to which a loop of known length counts as one statement


def _cycles(block: n.Block) -> tuple[float, bool]:
    """What the block costs apart from the loops that pay for themselves, and whether it has any."""
    total, has_long_loops = 0.0, False
    for stmt in block:
        parts = [_cycles(part) for part in blocks(stmt)]
        inner, is_long = sum(cost for cost, _ in parts), any(found for _, found in parts)
        if isinstance(stmt, n.For | n.While):
            trips = _most_trips(stmt)
            is_long = is_long or trips is None or trips * (inner + 1) > _BRIEF
            inner = 0 if is_long or not trips else trips * (inner + 1)
        elif isinstance(stmt, n.Allocate):  # it pays by its size, and a strip would not look at the flag
            is_long = math.prod(e.value if isinstance(e, n.Const) else _BRIEF for e in stmt.shape) >= _BRIEF
        total += scalar_cost(stmt) + inner
        has_long_loops |= is_long
    return total, has_long_loops


def _most_trips(loop: n.For | n.While) -> int | None:
    if isinstance(loop, n.While) or loop.threaded:
        return None
    if loop.body and all(isinstance(stmt, n.Prefetch) for stmt in loop.body):
        return 1  # a few lines of one row
    return constant_trips(loop)


def has_long_loops(block: n.Block) -> bool:
    return _cycles(block)[1]


def _weight(loop: n.For | n.While) -> int:
    """Of one iteration. A power of two, so that it takes a shift."""
    own = scalar_cost(loop) if isinstance(loop, n.While) else 0
    return min(1 << int(own + _cycles(loop.body)[0]).bit_length(), FUEL)


def _runs_in_strips(stmt: n.Stmt) -> bool:
    return isinstance(stmt, n.For) and not stmt.threaded and has_long_loops((stmt,)) and not has_long_loops(stmt.body)


class Polling(Statements):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.fuel = self.b.alloca("i64", initial=str(FUEL))

    def burn(self, cycles: Value) -> None:
        self.b.store(self.b.binary("sub", self.b.load(self.fuel, "i64"), cycles), self.fuel)

    @contextmanager
    def after_poll(self) -> Iterator[None]:
        with self.b.when(self.b.compare("sle", self.b.load(self.fuel, "i64"), 0)):
            self.b.store(word(FUEL), self.fuel)
            self.leave_if_stopped(self.runtime("poll", "i64", CONTEXT, cold=True))
            yield

    def poll(self) -> None:
        with self.after_poll():
            pass

    def pay_for_iteration(self, loop: n.For | n.While, lanes: int = 1) -> None:
        """At the start of each, unless the loop is brief or pays by the strip."""
        if isinstance(loop, n.While) or has_long_loops(loop.body):
            self.burn(word(_weight(loop) * lanes))
            if not any(map(_runs_in_strips, loop.body)):
                self.poll()

    @contextmanager
    def strips(self, loop: n.For, counter: Value, limit: Value) -> Iterator[Value]:
        """Gives where to stop counting up `counter`. Repeats what it holds, until `limit` or a break."""
        if not _runs_in_strips(loop):
            yield limit
            return
        b, weight, again = self.b, _weight(loop), self.b.fresh("strip")
        length = max(FUEL // weight, loop.lanes)
        b.begin(again)
        first = b.load(counter, "i64")
        yield b.binary("add", first, b.intrinsic("umin", b.binary("sub", limit, first), length))
        ran = b.binary("sub", b.load(counter, "i64"), first)
        self.burn(b.binary("mul", ran, weight))
        with self.after_poll(), b.when(b.compare("eq", ran, length)):  # a whole strip always empties the tank
            b.jump(again)

    def on_heap(self, stmt: n.Allocate, size: Value) -> Value:
        data = super().on_heap(stmt, size)
        self.burn(self.b.binary("lshr", size, 4))  # it may have been cleared
        return data
