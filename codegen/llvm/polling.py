"""Makes every loop look at the stop flag now and then, for Ctrl-C and for a fault in another thread.

Work burns fuel, by its estimated cycles, and the flag is read when the fuel runs out. An innermost loop
has no time for that. It runs in strips of a tankful each, and pays after each strip. Setting up a
strip costs as much as a few light iterations. So a light loop inside another also has a plain copy, with no polls,
for its short runs. Where its length is known before the outer loop starts, the choice is made there, once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

from hybrid.codegen.instructions.builder import Value, literal, word
from hybrid.codegen.llvm.expressions import Unit
from hybrid.codegen.llvm.fuel import has_long_loops, light_nest, light_rows, runs_in_strips, weight_of
from hybrid.codegen.llvm.pieces import CONTEXT
from hybrid.codegen.llvm.statements import Statements
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, having
from hybrid.ir.traverse import find, variables

Emit = Callable[[], None]
Run = Callable[[Value], None]  # emits a loop, given where it stops


class Polling(Statements):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.tankful = unit.target.fuel
        self.fuel = self.b.alloca("i64", initial=str(self.tankful))
        self.copy: Literal["plain", "careful"] | None = None  # which is being emitted, of a loop that has both
        self.price: Value | None = None  # of an iteration with its rows, in a plain copy that pays for them in advance
        self.accumulators: list[n.Var] = []  # of a tile's careful copy
        self.on_poll: Emit | None = None

    def burn(self, cycles: Value) -> None:
        self.b.store(self.b.binary("sub", self.b.load(self.fuel, "i64"), cycles), self.fuel)

    @contextmanager
    def after_poll(self) -> Iterator[None]:
        with self.b.when(self.b.compare("sle", self.b.load(self.fuel, "i64"), 0)):
            self._refuel()
            yield

    def _refuel(self) -> None:
        self.b.store(word(self.tankful), self.fuel)
        with self._parked():
            self.leave_if_stopped(self.runtime("poll", "i64", CONTEXT, cold=True))
        if self.on_poll:
            self.on_poll()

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
            self.burn(word(weight_of(loop) * lanes))
            if not any(map(runs_in_strips, loop.body)):
                self.poll()

    def trip_count(self, start: Value, stop: Value, step: Value) -> Value:
        """Unsigned, so that no range overflows it."""
        b = self.b
        if step == literal(1, "i64", step.lanes):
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
        elif self.lanes == loop.lanes == 1 and (rows := light_rows(loop)):
            self._choose_once(loop, rows, plain, careful)
        elif self.is_repeated and (levels := light_nest(loop, self.varying if self.lanes > 1 else None)):
            self._choose_by_fuel(levels, counter, plain, careful)
        else:
            careful()

    def _choose_once(self, loop: n.For, rows: list[n.For], plain: Emit, careful: Emit) -> None:
        """If its rows are brief, each iteration pays for them in advance."""
        b, cost = self.b, word(weight_of(loop))
        for row in rows:
            cost = b.binary("add", cost, b.binary("mul", self._trips(row), weight_of(row)))

        def prepaid() -> None:
            self.price = cost
            plain()
            self.price = None

        is_brief = b.compare("ule", cost, self.tankful >> 8)  # rows that are skipped are paid for all the same
        self._either(loop, is_brief, prepaid, careful)

    def _choose_by_fuel(self, levels: list[n.For], counter: Value, plain: Emit, careful: Emit) -> None:
        """The nested loops run without polls whenever a tankful will cover them."""
        b, loop = self.b, levels[0]
        cost, first = b.binary("mul", self._trips(loop), weight_of(levels[-1])), b.load(counter, "i64")
        for inner in levels[1:]:  # an empty one still costs those around it their trips
            trips = b.intrinsic("umax", self._trips(inner), 1)
            cost = b.binary("mul", b.intrinsic("umin", cost, self.tankful), trips)

        def paid_after() -> None:
            plain()
            may_break = len(levels) == 1 and having(loop.body, Effect.BREAK)
            self.burn(b.binary("mul", self._ran(counter, first), weight_of(loop)) if may_break else cost)

        def with_full_tank() -> Value:
            self._refuel()
            return b.compare("slt", cost, self.tankful)

        affords = b.intrinsic("expect", b.compare("slt", cost, b.load(self.fuel, "i64")), literal(1, "i1"))
        self._either(loop, affords, paid_after, careful, with_full_tank)

    def _trips(self, loop: n.For) -> Value:
        """At most a tankful, so that costs do not overflow."""
        count = self.trip_count(*map(self.value, (loop.start, loop.stop, loop.step)))
        return self.b.intrinsic("umin", count, self.tankful)

    def _ran(self, counter: Value, first: Value) -> Value:
        return self.b.binary("sub", self.b.load(counter, "i64"), first)

    def _either(
        self, loop: n.For, is_cheap: Value, plain: Emit, careful: Emit, second_chance: Callable[[], Value] | None = None
    ) -> None:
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
        if second_chance:
            b.branch(second_chance(), then, still := b.fresh("careful"))
            b.begin(still)
        with self.when_reached():
            careful()
        self.copy, self.accumulators = None, []
        b.begin(done)

    def _in_strips(self, loop: n.For, counter: Value, limit: Value, run: Run) -> None:
        if self.copy == "plain" or not runs_in_strips(loop):
            run(limit)
            return
        b, weight, again = self.b, weight_of(loop), self.b.fresh("strip")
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
