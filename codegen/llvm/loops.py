"""Emits loops: serial ones, vector ones with their tails, and threaded ones as tasks for the pool."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hybrid.codegen.image import LOOP_TAG
from hybrid.codegen.instructions.builder import Value, llvm_type, sequence, word
from hybrid.codegen.instructions.memory import Descriptor, Ramp, known
from hybrid.codegen.llvm.expressions import CONTEXT, STATUS
from hybrid.codegen.llvm.polling import Polling
from hybrid.ir import nodes as n
from hybrid.ir.analysis.lanes import register_lanes, varying
from hybrid.ir.report import Subject
from hybrid.ir.traverse import bound_in, contains, find, read_in

_UNROLL, _SHORT_BODY = 4, 4  # copies, and statements in each
_ROLLED: tuple[str, ...] = ('!"llvm.loop.unroll.disable"',)
_AS_IT_IS = (*_ROLLED, '!"llvm.loop.isvectorized", i32 1')


@dataclass(frozen=True)
class _Tier:
    """One copy of a vector loop's body. It runs while `least` iterations remain, masked if that is under `lanes`."""

    lanes: int
    least: int


class Emitter(Polling):
    """Emits one native function."""

    def loop(self, stmt: n.For | n.While) -> None:
        if isinstance(stmt, n.While):
            with self.repeat(lambda: self.value(stmt.condition), lambda: None, _ROLLED):
                self.pay_for_iteration(stmt)
                self.block(stmt.body)
        elif stmt.threaded:
            self.fork(stmt)
        elif stmt.lanes > 1:
            self.vector_loop(stmt)
        else:
            self.serial_loop(stmt)

    @contextmanager
    def repeat(
        self, goes_on: Callable[[], Value], advance: Callable[[], None], hints: tuple[str, ...]
    ) -> Iterator[None]:
        b = self.b
        head, body, latch, done = map(b.fresh, ("head", "body", "latch", "done"))
        b.begin(head)
        b.branch(goes_on(), body, done)
        b.begin(body)
        self.jumps.append((lambda: b.jump(done), lambda: b.jump(latch)))
        yield
        self.jumps.pop()
        b.begin(latch)
        advance()
        b.jump(head, self.loop_metadata(hints))
        b.begin(done)

    def loop_metadata(self, hints: tuple[str, ...]) -> str:
        if not hints:
            return ""
        number = len(self.unit.metadata)
        nodes = "".join(f", !{{{hint}}}" for hint in hints)
        self.unit.metadata.append(f"!{number} = distinct !{{!{number}{nodes}}}")
        return f", !llvm.loop !{number}"

    def serial_loop(self, loop: n.For) -> None:
        b = self.b
        start, stop, step = (self.value(bound) for bound in (loop.start, loop.stop, loop.step))
        count = self.trip_count(start, stop, step)
        innermost = not contains(loop.body, n.For, n.While)
        is_open = innermost and not loop.cold and self.lanes == 1  # to LLVM's loop passes
        hints = () if is_open else _AS_IT_IS
        if is_open and not self.varying:  # the scalar tail of a vector loop is not hot
            hints = (f'!"{LOOP_TAG}", i32 {len(self.unit.scalar_loops)}',)
            self.unit.scalar_loops.append(Subject.of(loop))
        counter, unit_step = b.alloca("i64"), known(step) == 1
        b.store(start if unit_step else word(0), counter)

        def advance() -> None:
            b.store(b.binary("add nsw" if unit_step else "add nuw", b.load(counter, "i64"), 1), counter)

        def run(end: Value) -> None:
            if unit_step and is_open and not self.unit.options.debug and _is_short_and_checked(loop):
                self.several_at_a_time(loop, counter, end)
            below = "slt" if unit_step else "ult"
            with self.repeat(lambda: b.compare(below, b.load(counter, "i64"), end), advance, hints):
                at = b.load(counter, "i64")
                self.values[loop.var] = at if unit_step else b.binary("add", start, b.binary("mul", at, step))
                self.pay_for_iteration(loop)
                around_loops, self.around_loops = self.around_loops, not innermost
                self.block(loop.body)
                self.around_loops = around_loops

        self.polled(loop, counter, b.binary("add", start, count) if unit_step else count, run)

    def several_at_a_time(self, loop: n.For, counter: Value, stop: Value) -> None:
        """Runs all but the last few iterations, in order. LLVM does not unroll a loop that a check can leave."""
        b = self.b
        with self.repeat(
            lambda: b.compare("uge", b.binary("sub", stop, b.load(counter, "i64")), _UNROLL),
            lambda: b.store(b.binary("add nsw", b.load(counter, "i64"), _UNROLL), counter),
            _ROLLED,
        ):
            for offset in range(_UNROLL):
                self.values[loop.var] = b.binary("add nsw", b.load(counter, "i64"), offset)
                self.block(loop.body)

    def tiers(self, loop: n.For, changing: set[n.Var]) -> list[_Tier]:
        target = self.unit.target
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
        halves = [loop.lanes // 2] if loop.lanes > 2 * narrow and len(changing & self.unit.mutable) == 1 else []
        if target.cheap_masks:
            return [*(_Tier(lanes, lanes - narrow + 1) for lanes in (loop.lanes, *halves)), _Tier(narrow, 1)]
        return [whole[0], *(_Tier(lanes, narrow + 1) for lanes in halves), _Tier(narrow, 1)]

    def vector_loop(self, loop: n.For) -> None:
        b = self.b
        start, stop, step = (self.value(bound) for bound in (loop.start, loop.stop, loop.step))
        count, done = self.trip_count(start, stop, step), b.alloca("i64")
        b.store(word(0), done)
        self.varying, self.around_loops = varying(loop), contains(loop.body, n.For)

        def run(end: Value) -> None:
            for tier in self.tiers(loop, self.varying):
                self.lanes = tier.lanes
                self.tier(loop, tier, start, end, done)

        self.polled(loop, done, count, run)
        self.lanes, self.varying, self.mask, self.unsure, self.around_loops = 1, set(), None, 0, False

    def tier(self, loop: n.For, tier: _Tier, start: Value, count: Value, done: Value) -> None:
        b, step = self.b, self.value(loop.step)

        def remaining() -> Value:
            return b.binary("sub", count, b.load(done, "i64"))

        def advance() -> None:
            taken = word(tier.lanes) if tier.least == tier.lanes else b.intrinsic("umin", remaining(), tier.lanes)
            b.store(b.binary("add", b.load(done, "i64"), taken), done)

        with self.repeat(lambda: b.compare("uge", remaining(), tier.least), advance, _AS_IT_IS):
            first = b.binary("add", start, b.binary("mul", b.load(done, "i64"), step))
            self.values[loop.var] = Ramp(first, int(step.name), tier.lanes) if tier.lanes > 1 else first
            self.mask = self.first_lanes(remaining(), tier.lanes) if tier.least < tier.lanes else None
            unsure = tier.lanes - tier.least + 1
            self.unsure = unsure if 2 * unsure <= tier.lanes and contains(loop.body, n.For) else 0
            self.pay_for_iteration(loop, tier.lanes)
            self.block(loop.body)

    def first_lanes(self, count: Value, lanes: int) -> Value:
        b = self.b
        count = b.convert("trunc", b.intrinsic("umin", count, lanes), "i32")
        return b.compare("slt", sequence(range(lanes), "i32"), b.splat(count, lanes))

    def fork(self, loop: n.For) -> None:
        """A threaded loop counts tasks from 0. Each gets the variables that it reads in a closure."""
        b, task = self.b, Emitter(self.unit)
        private = bound_in((loop,))
        shared = [variable for variable in read_in(loop.body) if variable not in private]
        sizes = [Descriptor.words(variable.type) if isinstance(variable, n.Array) else 1 for variable in shared]
        closure = b.alloca(f"[{sum(sizes) + 1} x i64]", initial="")
        for position, variable in enumerate(shared):
            here = b.offset(closure, sum(sizes[:position]), "i64")
            there = task.b.offset(Value("%closure", "ptr"), sum(sizes[:position]), "i64")
            if isinstance(variable, n.Array):
                descriptor = self.array(variable)
                descriptor.write(b, here)
                task.arrays[variable] = Descriptor.read(task.b, variable.type, there, descriptor)
            else:
                b.store(self.value(variable), here)
                task.values[variable] = task.b.load(there, llvm_type(variable.type))
        task.values[loop.var] = Value("%task", "i64")
        task.block(loop.body)
        body = task.finish()
        name = f"@task.{len(self.unit.definitions)}"
        signature = f"{name}(ptr %context, ptr noalias %closure, i64 %task)"
        self.unit.definitions.append(f"define internal void {signature} noinline #0 {{\n{body}\n  ret void\n}}")
        count = self.value(loop.stop)
        alone = b.compare("eq", count, 1)
        with b.when(alone):
            b.call(name, "void", CONTEXT, closure, word(0))
            self.burn(word(self.tankful // 8))  # it has a tank of its own, and may have used nearly all without a poll
        with b.when(b.negate(alone)):
            self.runtime("run_tasks", "i64", CONTEXT, Value(name, "ptr"), closure, count)
        self.leave_if_stopped(self.context(STATUS))
        self.poll()


def _is_short_and_checked(loop: n.For) -> bool:
    """Whether counting and branching take much of its time, as in a histogram."""
    kinds = {type(stmt) for stmt in loop.body}
    return len(loop.body) <= _SHORT_BODY and {n.Check, n.Store} <= kinds <= {n.Assign, n.Check, n.Store}
