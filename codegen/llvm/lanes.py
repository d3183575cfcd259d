"""Emits vector loops with their tails, and the loops inside which lanes leave one by one."""

from __future__ import annotations

from contextlib import ExitStack

from hybrid.codegen.instructions.builder import Value, literal, sequence, word
from hybrid.codegen.instructions.memory import Descriptor, Ramp, known
from hybrid.codegen.llvm.fuel import has_long_loops, weight_of
from hybrid.codegen.llvm.serial import AS_IT_IS, SerialLoops, aligned
from hybrid.codegen.llvm.statements import Jumps
from hybrid.ir import build, record
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import constant_trips, is_one_vector
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.analysis.lanes import before_any_store, holds_divergence, register_lanes, varying
from hybrid.ir.fold import fold
from hybrid.ir.traverse import contains, find

_CACHES_OF_SCRATCH = 4  # that the lanes' own arrays may fill; past that, one iteration at a time is quicker
_PATIENCE = 256  # polls within one step of the lanes


@record
class _Tier:
    """One copy of a vector loop's body. It runs while `least` iterations remain, masked if that is under `lanes`."""

    lanes: int
    least: int


class VectorLoops(SerialLoops):
    def tiers(self, loop: n.For) -> list[_Tier]:
        target, trips = self.unit.target, constant_trips(loop)
        if trips is not None and trips % loop.lanes == 0:
            return [_Tier(loop.lanes, loop.lanes)]
        if holds_divergence(loop, self.varying):  # what takes the time is masked anyway
            return [_Tier(loop.lanes, max(2, loop.lanes // 4)), _Tier(1, 1)]
        narrow = min(loop.lanes, register_lanes(loop, target))
        sizes = [load.type.size for load in find(loop.body, n.Load)]
        can_mask = target.cheap_masks or (target.masked_memory and min(sizes, default=4) >= 4)
        whole = [_Tier(lanes, lanes) for lanes in dict.fromkeys((loop.lanes, narrow))]
        if not can_mask:
            return [*whole, _Tier(1, 1)]
        if not contains(loop.body, n.For):
            # A few elements make up neither for a slow masked store nor for the stall of a load that overlaps one.
            masked = [_Tier(narrow, max(4, narrow // 2))] if target.cheap_masks and narrow > 4 else []
            return [*whole, *masked, _Tier(1, 1)]
        if loop.lanes == narrow:
            return [*whole, _Tier(narrow, 1)]
        # A tile with one accumulator waits on latency, so half of it is worth a copy of its own.
        halves = [loop.lanes // 2] if loop.lanes > 2 * narrow and len(self.varying & self.unit.mutable) == 1 else []
        if target.cheap_masks:
            return [*(_Tier(lanes, lanes - narrow + 1) for lanes in (loop.lanes, *halves)), _Tier(narrow, 1)]
        return [whole[0], *(_Tier(lanes, narrow + 1) for lanes in halves), _Tier(narrow, 1)]

    def vector_loop(self, loop: n.For) -> None:
        b = self.b
        start, stop, step = (self.value(bound) for bound in (loop.start, loop.stop, loop.step))
        self.varying, self.around_loops = varying(loop), contains(loop.body, n.For)
        target = self.unit.target
        if target.masked_memory and not target.cheap_masks:
            b.mask_lane = {4: "i32", 8: "i64"}.get(target.vector_bytes // register_lanes(loop, target), "")
        arrays, has_room = self.arrays_for_lanes(loop)
        needs_scalar = bool(has_room) or self.may_outrun_a_fault(loop)
        if is_one_vector(loop) and not needs_scalar:
            self.lanes, self.per_lane = loop.lanes, arrays
            self.values[loop.var] = Ramp(start, int(step.name), loop.lanes)
            self.block(loop.body)
        else:
            count, done = self.trip_count(start, stop, step), b.alloca("i64")
            b.store(word(0), done)

            def run(end: Value) -> None:
                for position, tier in enumerate(dict.fromkeys((*self.tiers(loop), *[_Tier(1, 1)] * needs_scalar))):
                    self.lanes, self.per_lane = tier.lanes, arrays if tier.lanes > 1 else {}
                    with ExitStack() as stack:
                        if has_room and tier.lanes > 1:
                            stack.enter_context(b.when(has_room))
                        if position and not self.is_repeated:
                            left = b.binary("sub", end, b.load(done, "i64"))
                            stack.enter_context(b.when(b.compare("uge", left, tier.least)))
                            stack.enter_context(self.when_reached())
                        self.tier(loop, tier, start, end, done)

            self.polled(loop, done, count, run)
        self.lanes, self.varying, self.mask, self.unsure, self.around_loops = 1, frozenset(), None, 0, False
        self.per_lane, b.mask_lane = {}, ""

    def arrays_for_lanes(self, loop: n.For) -> tuple[dict[n.Array, Descriptor], Value | None]:
        """Makes, once, each array that the iterations make. Also gives whether that worked, unless it must."""
        b, target, arrays, has_room = self.b, self.unit.target, {}, None
        allocations = find(loop.body, n.Allocate)
        for stmt in allocations:
            wide = build.scratch(stmt.array.name, stmt.array.type.element, stmt.array.type.rank + 1)
            shape = *(fold(build.op("max", extent, 0)) for extent in stmt.shape), build.lift(loop.lanes)
            limit = max(min(target.scratch_bytes, _CACHES_OF_SCRATCH * target.cache_bytes) // len(allocations), 1)
            self.allocate(n.Allocate(wide, shape, zeroed=False, limit=limit))
            array = arrays[stmt.array] = self.array(wide)
            for extent in (extent for extent in array.shape if not known(extent)):
                is_granted = b.compare("sgt", extent, 0)
                has_room = b.binary("and", has_room, is_granted) if has_room else is_granted
        return arrays, has_room

    def tier(self, loop: n.For, tier: _Tier, start: Value, count: Value, done: Value) -> None:
        b, step = self.b, self.value(loop.step)

        def remaining() -> Value:
            return b.binary("sub", count, b.load(done, "i64"))

        def advance() -> None:
            taken = word(tier.lanes) if tier.least == tier.lanes else b.intrinsic("umin", remaining(), tier.lanes)
            b.store(b.binary("add", b.load(done, "i64"), taken), done)

        hints = AS_IT_IS + aligned(loop) * (tier.lanes == loop.lanes)
        with self.repeat(lambda: b.compare("uge", remaining(), tier.least), advance, hints):
            first = b.binary("add", start, b.binary("mul", b.load(done, "i64"), step))
            self.values[loop.var] = Ramp(first, int(step.name), tier.lanes) if tier.lanes > 1 else first
            self.mask = self.first_lanes(remaining(), tier.lanes) if tier.least < tier.lanes else None
            unsure = tier.lanes - tier.least + 1
            self.unsure = unsure if 2 * unsure <= tier.lanes and contains(loop.body, n.For) else 0
            self.pay_for_iteration(loop, tier.lanes)
            if tier.lanes > 1 and self.may_outrun_a_fault(loop):
                self.impatiently(loop)
            else:
                self.block(loop.body)

    def may_outrun_a_fault(self, loop: n.For) -> bool:
        """Whether a lane may never end, in an iteration that an earlier one's fault would have prevented."""
        is_open_ended = may(loop.body, Effect.STALL) or holds_divergence(loop, self.varying)
        return is_open_ended and may(loop.body, Effect.FAULT)

    def impatiently(self, loop: n.For) -> None:
        """Leaves the rest of the loop to scalar code, if one step takes very long before it has stored anything."""
        b, polls, leave = self.b, self.b.alloca("i64"), self.jumps[-1].leave
        b.store(word(0), polls)

        def count_poll() -> None:
            b.store(so_far := b.binary("add", b.load(polls, "i64"), 1), polls)
            with b.when(b.compare("sgt", so_far, _PATIENCE)):
                leave()

        self.on_poll, early = count_poll, before_any_store(loop, self.varying)
        self.block(loop.body[:early])
        self.on_poll = None
        self.block(loop.body[early:])

    def first_lanes(self, count: Value, lanes: int) -> Value:
        b = self.b
        count = b.convert("trunc", b.intrinsic("umin", count, lanes), "i32")
        return b.compare("slt", sequence(range(lanes), "i32"), b.splat(count, lanes))

    def divergent_loop(self, loop: n.For | n.While) -> None:
        """Goes on while any lane does. A lane that has left keeps its values, so its condition stays false."""
        b, lanes, before = self.b, self.lanes, (self.mask, self.diverged, self.around_loops)
        entered = self.mask or literal(1, "i1", lanes)
        # A condition that loads must not be evaluated again by a lane that has left.
        remembers = may(loop.body, Effect.BREAK) or (isinstance(loop, n.While) and bool(find(loop.condition, n.Load)))
        inside, counter = b.alloca("i1", lanes), b.alloca("i64")
        b.store(entered, inside)
        b.store(word(0), counter)
        if isinstance(loop, n.For):
            start, stop, step = (self.operand(bound) for bound in (loop.start, loop.stop, loop.step))
            count = self.trip_count(*self.alike([start, stop, step]))

        def staying() -> Value:
            return b.load(inside, "i1", lanes) if remembers else entered

        def wanted() -> Value:
            if isinstance(loop, n.While):
                return self.value(loop.condition, lanes)
            done = b.load(counter, "i64")
            offset = b.binary("mul", done, self.value(loop.step))
            self.values[loop.var] = self.ramp("add", [start, offset]) or b.binary("add", *self.alike([start, offset]))
            return b.splat(b.compare("ult", b.splat(done, count.lanes), count), lanes)

        def goes_on() -> Value:
            if has_long_loops((loop,)):
                self.burn(word(weight_of(loop) * lanes))
                self.poll()
            self.mask = staying()
            self.mask = b.binary("and", self.mask, wanted())
            b.store(self.mask, inside)
            return b.any(self.mask)

        def leave() -> None:
            b.store(b.binary("and", staying(), b.negate(self.mask or entered)), inside)

        self.diverged, self.around_loops = True, contains(loop.body, n.For, n.While)
        with self.repeat(goes_on, lambda: b.store(b.binary("add", b.load(counter, "i64"), 1), counter), AS_IT_IS):
            jumps = self.jumps[-1]
            self.jumps[-1] = Jumps(leave, jumps.skip, staying)
            self.block(loop.body)
            if remembers and isinstance(loop, n.While):
                with b.when(b.negate(b.any(staying()))):
                    jumps.leave()
        self.mask, self.diverged, self.around_loops = before
