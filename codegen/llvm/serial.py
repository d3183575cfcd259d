"""Emits loops whose iterations run one after another, and which all lanes go through together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hybrid.codegen.image import LOOP_TAG
from hybrid.codegen.instructions.access import Access
from hybrid.codegen.instructions.builder import Value, word
from hybrid.codegen.instructions.memory import known
from hybrid.codegen.llvm.polling import Polling
from hybrid.codegen.llvm.statements import Jumps
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import is_one_vector, only_prefetches, scalar_cost
from hybrid.ir.analysis.effects import read_by
from hybrid.ir.analysis.lanes import PIECE_BYTES, row_reads, row_writes
from hybrid.ir.report import Subject
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import contains, find, statements

_UNROLL, _LIGHT = 4, 6  # copies, and cycles in each
ROLLED: tuple[str, ...] = ('!"llvm.loop.unroll.disable"',)
AS_IT_IS = (*ROLLED, '!"llvm.loop.isvectorized", i32 1')


def aligned(loop: n.For | n.While) -> tuple[str, ...]:
    """A short loop that straddles two lines of the cache can take twice as long. Hints do not repay the padding."""
    return () if only_prefetches(loop) or holds_loops(loop) else (f'!"llvm.loop.align", i32 {LINE_BYTES}',)


def holds_loops(loop: n.For | n.While) -> bool:
    return contains(loop.body, n.While) or not all(map(is_one_vector, find(loop.body, n.For)))


class SerialLoops(Polling):
    def while_loop(self, loop: n.While) -> None:
        was_repeated = self.is_repeated
        with self.repeat(lambda: self.value(loop.condition), lambda: None, ROLLED + aligned(loop)):
            if _is_race(loop):  # which goes round only for long stretches
                self.is_repeated = was_repeated
            self.pay_for_iteration(loop)
            self.block(loop.body)

    @contextmanager
    def repeat(
        self, goes_on: Callable[[], Value], advance: Callable[[], None], hints: tuple[str, ...]
    ) -> Iterator[None]:
        b = self.b
        head, body, latch, done = map(b.fresh, ("head", "body", "latch", "done"))
        b.begin(head)
        b.branch(goes_on(), body, done)
        b.begin(body)
        self.jumps.append(Jumps(lambda: b.jump(done), lambda: b.jump(latch)))
        was_repeated, self.is_repeated = self.is_repeated, True
        yield
        self.is_repeated = was_repeated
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
        hints = () if is_open else AS_IT_IS
        # The scalar tail of a vector loop is not hot, and LLVM does nothing more for a loop that a check can leave.
        if is_open and not self.varying and not contains(loop.body, n.Check):
            hints = (f'!"{LOOP_TAG}", i32 {len(self.unit.scalar_loops)}',)
            self.unit.scalar_loops.append(Subject.of(loop))
        counter, unit_step = b.alloca("i64"), known(step) == 1
        b.store(start if unit_step else word(0), counter)

        def advance() -> None:
            b.store(b.binary("add nsw" if unit_step else "add nuw", b.load(counter, "i64"), 1), counter)

        def run(end: Value) -> None:
            if (
                unit_step
                and self.lanes == 1
                and not loop.cold
                and not self.unit.options.debug
                and _is_mostly_counting(loop)
            ):
                self.several_at_a_time(loop, counter, end, [], [])
            elif self.lanes > 1:
                reads, writes = (self.apart(loop, rows(loop, self.varying)) for rows in (row_reads, row_writes))
                if reads or writes:
                    self.several_at_a_time(loop, counter, end, reads, writes)
            below = "slt" if unit_step else "ult"
            with self.repeat(lambda: b.compare(below, b.load(counter, "i64"), end), advance, hints + aligned(loop)):
                at = b.load(counter, "i64")
                self.values[loop.var] = at if unit_step else b.binary("add", start, b.binary("mul", at, step))
                self.pay_for_iteration(loop)
                around_loops, self.around_loops = self.around_loops, not innermost
                self.block(loop.body)
                self.around_loops = around_loops

        self.polled(loop, counter, b.binary("add", start, count) if unit_step else count, run)

    def apart(self, loop: n.For, rows: list[n.Load]) -> list[n.Load]:
        """Those elements for which each lane goes along a row of its own."""
        self.values[loop.var] = word(0)  # only the other indices matter
        return [
            element
            for element in rows
            if (access := self.access(element)).lanes * element.type.size >= PIECE_BYTES and not access.is_adjacent
        ]

    def several_at_a_time(
        self, loop: n.For, counter: Value, stop: Value, reads: list[n.Load], writes: list[n.Load]
    ) -> None:
        """Runs all but the last few iterations, in order. It takes `reads` and `writes` a piece of a row at a time.

        LLVM does not unroll a loop that a check can leave.
        """
        b, around_loops, self.around_loops = self.b, self.around_loops, False
        ahead: dict[n.Load, list[Value]] = {element: [] for element in reads}
        behind: dict[n.Load, list[tuple[Access, Value]]] = {element: [] for element in writes}
        with self.repeat(
            lambda: b.compare("uge", b.binary("sub", stop, b.load(counter, "i64")), _UNROLL),
            lambda: b.store(b.binary("add nsw", b.load(counter, "i64"), _UNROLL), counter),
            ROLLED + aligned(loop),
        ):
            for offset in range(_UNROLL):
                self.values[loop.var] = b.binary("add nsw", b.load(counter, "i64"), offset)
                if not reads and not writes:
                    self.block(loop.body)
                    continue
                for stmt in loop.body:
                    for element in read_by(stmt) if not isinstance(stmt, n.Check) else ():
                        if element in ahead and element not in self.read_ahead:
                            ahead[element] = ahead[element] or self.access(element).columns()
                            self.read_ahead[element] = ahead[element].pop(0)
                    if isinstance(stmt, n.Store) and stmt.target in behind:
                        self.store_later(stmt, behind[stmt.target])
                    else:
                        self.block((stmt,))
                self.read_ahead.clear()
        self.around_loops = around_loops

    def store_later(self, store: n.Store, waiting: list[tuple[Access, Value]]) -> None:
        value = self.read_ahead[store.target] = self.value(store.value, self.lanes)
        waiting.append((self.access(store.target), value))
        if len(waiting) * store.target.type.size == PIECE_BYTES:
            waiting[0][0].store_columns([column for _, column in waiting])
            waiting.clear()


def _is_race(loop: n.While) -> bool:
    return contains((stmt for stmt in loop.body if not contains((stmt,), n.For, n.While)), n.Pick)


def _is_mostly_counting(loop: n.For) -> bool:
    """Whether it is as light and straight as a histogram, and LLVM would not unroll it."""
    inside = statements(loop.body)
    is_straight = all(
        isinstance(s, n.Assign | n.Store | n.Check) or (isinstance(s, n.For) and is_one_vector(s)) for s in inside
    )
    return (
        is_straight
        and contains(loop.body, n.Check, n.For)
        and contains(loop.body, n.Store)
        and sum(map(scalar_cost, inside)) <= _LIGHT
    )
