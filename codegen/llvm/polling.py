"""Makes every loop look at the stop flag now and then, for Ctrl-C and for a fault in another thread.

Work burns fuel, by its estimated cycles, and the flag is read when the fuel runs out. An innermost loop
has no time for that. It runs in strips of a tankful each, and pays after each strip. Setting up a
strip costs as much as a few light iterations. So a light loop inside another also has a plain copy, with no polls,
for its short runs. Where its length is known before the outer loop starts, the choice is made there, once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

from hybrid.codegen.instructions.builder import Value, literal, word
from hybrid.codegen.instructions.memory import known
from hybrid.codegen.llvm.expressions import CONTEXT, Unit
from hybrid.codegen.llvm.statements import Statements
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, scalar_cost
from hybrid.ir.traverse import blocks, bound_in, contains, find, variables

_HEAVIEST = 1 << 20  # cycles that one iteration is charged at most
_BRIEF = 1 << 12  # cycles, up to which a loop whose length is known counts as one statement
_LIGHT = 64  # cycles of one iteration, up to which setting up a strip would show

Emit = Callable[[], None]
Run = Callable[[Value], None]  # emits a loop, given where it stops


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
    return min(1 << int(own + _cycles(loop.body)[0]).bit_length(), _HEAVIEST)


def _runs_in_strips(stmt: n.Stmt) -> bool:
    return isinstance(stmt, n.For) and not stmt.threaded and has_long_loops((stmt,)) and not has_long_loops(stmt.body)


def _is_foreseeable(inner: n.For, outer: n.For) -> bool:
    """Whether the inner loop's length can be computed before the outer one starts."""
    bounds = inner.start, inner.stop, inner.step
    return (
        isinstance(inner.step, n.Const)
        and not find(bounds, n.Load)
        and all(op.name in ("add", "sub", "mul", "min", "max") for op in find(bounds, n.Op))
        and set(variables(bounds)).isdisjoint(bound_in((outer,)))
    )


def _is_light(loop: n.For) -> bool:
    return not has_long_loops(loop.body) and _weight(loop) <= _LIGHT


def _light_rows(loop: n.For) -> list[n.For]:
    """The long loops in its body, if they are all light and foreseeable, and there is little else."""
    if _weight(loop) > _LIGHT or contains(loop.body, n.While, n.Allocate):
        return []
    rows = [inner for inner in find(loop.body, n.For) if has_long_loops((inner,))]
    return rows if all(not row.threaded and _is_light(row) and _is_foreseeable(row, loop) for row in rows) else []


def _light_nest(loop: n.For, in_lanes: bool) -> list[n.For]:
    """The loop, if it is light. In a tile, also the loops of a reduction that ends in a light one."""
    levels = [loop]
    while in_lanes and len(body := levels[-1].body) == 1 and isinstance(body[0], n.For):
        levels.append(body[0])
    return levels if _is_light(levels[-1]) and all(_is_foreseeable(inner, loop) for inner in levels[1:]) else []


class Polling(Statements):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.tankful = unit.target.fuel
        self.fuel = self.b.alloca("i64", initial=str(self.tankful))
        self.copy: Literal["plain", "careful"] | None = None  # which is being emitted, of a loop that has both
        self.price: Value | None = None  # of an iteration with its rows, in a plain copy that pays for them in advance
        self.accumulators: list[n.Var] = []  # of a tile's careful copy

    def burn(self, cycles: Value) -> None:
        self.b.store(self.b.binary("sub", self.b.load(self.fuel, "i64"), cycles), self.fuel)

    @contextmanager
    def after_poll(self) -> Iterator[None]:
        with self.b.when(self.b.compare("sle", self.b.load(self.fuel, "i64"), 0)):
            self.b.store(word(self.tankful), self.fuel)
            with self._parked():
                self.leave_if_stopped(self.runtime("poll", "i64", CONTEXT, cold=True))
            yield

    @contextmanager
    def _parked(self) -> Iterator[None]:
        """Keeps the accumulators in memory for a call. Left to itself, LLVM would spill them in the plain copy too."""
        b, held = self.b, {var: self.value(var) for var in self.accumulators}
        places = [b.alloca(value.element, value.lanes, initial="") for value in held.values()]
        for value, place in zip(held.values(), places, strict=True):
            b.do(f"store volatile {value}, {place}")
        yield
        for (var, value), place in zip(held.items(), places, strict=True):
            b.store(b.make(f"load volatile {value.type}, {place}", value.element, value.lanes), self.slot(var))

    def poll(self) -> None:
        with self.after_poll():
            pass

    def pay_for_iteration(self, loop: n.For | n.While, lanes: int = 1) -> None:
        """At the start of each, unless the loop is brief or pays by the strip."""
        if isinstance(loop, n.For) and not has_long_loops(loop.body):
            return
        if self.price:
            self.burn(self.price)
            self.poll()
        elif self.copy != "plain":
            self.burn(word(_weight(loop) * lanes))
            if not any(map(_runs_in_strips, loop.body)):
                self.poll()

    def trip_count(self, start: Value, stop: Value, step: Value) -> Value:
        """Unsigned, so that no range overflows it."""
        b = self.b
        if known(step) == 1:
            return b.binary("sub", b.intrinsic("smax", stop, start), start)
        ascends = b.compare("sgt", step, 0)
        low, high = b.select(ascends, start, stop), b.select(ascends, stop, start)
        stride = b.intrinsic("abs", step, literal(0, "i1"))
        count = b.binary("add", b.binary("udiv", b.binary("sub", b.binary("sub", high, low), 1), stride), 1)
        return b.select(b.compare("slt", low, high), count, 0)

    def polled(self, loop: n.For, counter: Value, limit: Value, run: Run) -> None:
        """Has `run` count `counter` up to `limit`, or until a break."""
        plain, careful = partial(run, limit), partial(self._in_strips, loop, counter, limit, run)
        if self.copy or loop.cold or self.unit.options.debug or not has_long_loops((loop,)):
            careful()
        elif self.lanes == loop.lanes == 1 and (rows := _light_rows(loop)):
            self._choose_once(loop, rows, plain, careful)
        elif self.jumps and (levels := _light_nest(loop, self.lanes > 1)):
            self._choose_by_fuel(levels, counter, plain, careful)
        else:
            careful()

    def _choose_once(self, loop: n.For, rows: list[n.For], plain: Emit, careful: Emit) -> None:
        """If its rows are brief, each iteration pays for them in advance."""
        b, cost = self.b, word(_weight(loop))
        for row in rows:
            cost = b.binary("add", cost, b.binary("mul", self._trips(row), _weight(row)))

        def prepaid() -> None:
            self.price = cost
            plain()
            self.price = None

        is_brief = b.compare("ule", cost, self.tankful >> 8)  # rows that are skipped are paid for all the same
        self._either(loop, is_brief, prepaid, careful)

    def _choose_by_fuel(self, levels: list[n.For], counter: Value, plain: Emit, careful: Emit) -> None:
        """The nested loops run without polls whenever the fuel that is left will cover them."""
        b, loop = self.b, levels[0]
        cost, first = b.binary("mul", self._trips(loop), _weight(levels[-1])), b.load(counter, "i64")
        for inner in levels[1:]:  # an empty one still costs those around it their trips
            trips = b.intrinsic("umax", self._trips(inner), 1)
            cost = b.binary("mul", b.intrinsic("umin", cost, self.tankful), trips)

        def paid_after() -> None:
            plain()
            may_break = len(levels) == 1 and contains(loop.body, n.Break)
            self.burn(b.binary("mul", self._ran(counter, first), _weight(loop)) if may_break else cost)

        affords = b.compare("slt", cost, b.load(self.fuel, "i64"))
        self._either(loop, b.intrinsic("expect", affords, literal(1, "i1")), paid_after, careful)

    def _trips(self, loop: n.For) -> Value:
        """At most a tankful, so that costs do not overflow."""
        count = self.trip_count(*map(self.value, (loop.start, loop.stop, loop.step)))
        return self.b.intrinsic("umin", count, self.tankful)

    def _ran(self, counter: Value, first: Value) -> Value:
        return self.b.binary("sub", self.b.load(counter, "i64"), first)

    def _either(self, loop: n.For, is_cheap: Value, plain: Emit, careful: Emit) -> None:
        b = self.b
        then, otherwise, done = map(b.fresh, ("plain", "careful", "done"))
        b.branch(is_cheap, then, otherwise)
        b.begin(then)
        self.copy = "plain"
        plain()
        b.jump(done)
        b.begin(otherwise)
        self.copy = "careful"
        if self.lanes > 1:
            self.accumulators = [stmt.var for stmt in find(loop.body, n.Assign) if stmt.var in variables(stmt.value)]
        careful()
        self.copy, self.accumulators = None, []
        b.begin(done)

    def _in_strips(self, loop: n.For, counter: Value, limit: Value, run: Run) -> None:
        if self.copy == "plain" or not _runs_in_strips(loop):
            run(limit)
            return
        b, weight, again = self.b, _weight(loop), self.b.fresh("strip")
        length = max(self.tankful // weight, loop.lanes)
        b.begin(again)
        first = b.load(counter, "i64")
        run(b.binary("add", first, b.intrinsic("umin", b.binary("sub", limit, first), length)))
        ran = self._ran(counter, first)
        self.burn(b.binary("mul", ran, weight))
        with self.after_poll(), b.when(b.compare("eq", ran, length)):  # a whole strip always empties the tank
            b.jump(again)

    def on_heap(self, stmt: n.Allocate, size: Value) -> Value:
        data = super().on_heap(stmt, size)
        self.burn(self.b.binary("lshr", size, 4))  # it may have been cleared
        return data
