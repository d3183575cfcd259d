"""Emits statements other than loops, and the one exit path of each function."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple

from hybrid.codegen.image import Need, Site
from hybrid.codegen.instructions.builder import Value, literal, word
from hybrid.codegen.instructions.memory import Descriptor, c_strides, known, stored_type, times
from hybrid.codegen.llvm.checks import enough_for, leading_checks
from hybrid.codegen.llvm.expressions import TALLIES, Scope, Unit
from hybrid.codegen.llvm.pieces import CONTEXT, EXIT, Region, cut_out
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import scalar_cost
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.errors import CompileError, InternalError, Span
from hybrid.ir.text import shown
from hybrid.ir.traverse import find, statements

MAX_FAULT_VALUES = 32  # as in runtime/core.ll
_STACK_BYTES = 4096  # for one array, and
_FRAME_BYTES = 32768  # for all of one function's
_KNOWN_CHECKS = 48  # on one path, that LLVM may reason from: its time grows with the cube of their number
_MAX_TOGETHER = 8
_NULL = Value("null", "ptr")
_MISPREDICTION = 8  # cycles, on average, of asking whether any lane takes a branch
_RACE_WORDS, _STRETCH_WORDS = 512, 4  # as in runtime/race.ll


class Jumps(NamedTuple):
    """The ways out of an iteration."""

    leave: Callable[[], None]
    skip: Callable[[], None]
    staying: Callable[[], Value] | None = None  # the lanes that have not left, if they may leave one by one


class Statements(Scope, ABC):
    """Each array variable has an owner: a counted block, or an odd number that stands for a parameter."""

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.owners: dict[n.Array, Value] = {}
        self.counted: dict[n.Array, None] = {}  # whose owner this function must release
        self.jumps: list[Jumps] = []  # for each loop
        self.stack_left = _FRAME_BYTES
        self.checks_passed = 0
        self.regions: list[Region] = []
        self.is_repeated = False  # inside a loop, where a call might show

    @abstractmethod
    def loop(self, stmt: n.For | n.While) -> None: ...

    def finish(self, returned: Callable[[], object] = lambda: "void") -> str:
        self.b.begin(EXIT)
        for array in self.counted:
            self.runtime("release", "void", self.b.load(self.owners[array], "ptr"))
        self.b.end(f"ret {returned()}")
        cut_out(self.b, self.regions, self.unit.define)
        return self.b.text()

    @contextmanager
    def when_reached(self, need: Need = "likely") -> Iterator[None]:
        """For code that may never run, and that can afford a call when it does. See Note [Pieces]."""
        b, outer, was_repeated = self.b, self.regions, self.is_repeated
        b.begin(b.fresh("region"))
        start, older_slots, self.regions, self.is_repeated = len(b.lines) - 1, len(b.slots), [], False
        yield
        b.begin(b.fresh("rejoin"))
        region = Region(start, len(b.lines) - 1, older_slots, need, self.regions)
        own_lines = region.stop - start - sum(inner.stop - inner.start for inner in region.inner)
        outer += [region] if self.unit.in_pieces and own_lines >= self.unit.target.least_piece else region.inner
        self.regions, self.is_repeated = outer, was_repeated

    def runtime(self, name: str, element: str, *args: Value, cold: bool = False) -> Value:
        return self.b.external(f"hybrid_{name}", element, *args, attributes="nounwind" + " cold" * cold)

    def owner(self, array: n.Array) -> Value:
        if array not in self.owners:
            self.owners[array] = self.b.alloca("ptr")
        return self.owners[array]

    def block(self, block: n.Block) -> None:
        b, checks_passed, mask = self.b, self.checks_passed, self.mask
        staying = self.jumps[-1].staying if self.jumps else None
        position, most = 0, 1 if self.unit.options.debug else _MAX_TOGETHER
        while position < len(block):
            stmt, checks = (
                block[position],
                leading_checks(block[position : position + most], self.varying if self.lanes > 1 else None),
            )
            position += len(checks) or 1
            with b.at(stmt.span):
                self.check_all(checks) if len(checks) > 1 else self.statement(stmt)
            if staying and mask and may((stmt,), Effect.BREAK):
                self.masked(b.binary("and", mask, staying()), block[position:])
                break
        self.checks_passed = checks_passed
        for stmt in block if not self.jumps else ():  # in a loop, the next iteration takes scratch over
            if isinstance(stmt, n.Allocate) and stmt.limit and stmt.array in self.counted:
                self.runtime("release", "void", self.b.load(self.owner(stmt.array), "ptr"))
                self.b.store(_NULL, self.owner(stmt.array))

    def statement(self, stmt: n.Stmt) -> None:
        b = self.b
        match stmt:
            case n.Assign(var, value):
                self.assign(var, self.operand(value))
            case n.Store(target, value):
                self.store(target, value)
            case n.If():
                self.branch(stmt)
            case n.For() | n.While():
                self.loop(stmt)
            case n.Check(condition, fault):
                self.fail_if(b.negate(self.value(condition)), fault, stmt.span)
            case n.Raise(fault):
                self.fail_if(literal(1, "i1"), fault, stmt.span)
            case n.Allocate(array, zeroed=zeroed) if array in self.per_lane:
                if zeroed:
                    self.clear(self.per_lane[array])
            case n.Allocate():
                self.allocate(stmt)
            case n.View():
                self.view(stmt)
            case n.Put(shelf, index, array):
                owner, descriptor = self.place_on(shelf, index)
                self.copy_owner(self.owner(array), owner)
                self.array(array).write(b, descriptor)
            case n.Take(array, shelf, index):
                owner, descriptor = self.place_on(shelf, index)
                self.share(array, owner, Descriptor.read(b, array.type, descriptor))
            case n.Break():
                self.jumps[-1].leave()
            case n.Continue():
                self.jumps[-1].skip()
            case n.Return(values):
                self.give_results(values)
            case n.Print():
                self.print(stmt)
            case n.Prefetch(array, indices, level):
                pointer, _ = self.array(array).address(b, [b.lane(self.value(index), word(0)) for index in indices])
                locality = 4 - level
                b.external("llvm.prefetch.p0", "void", pointer, *(literal(flag, "i32") for flag in (0, locality, 1)))
            case n.Tally(label):
                position = self.unit.tallies.setdefault(label, len(self.unit.tallies))
                b.do(f"atomicrmw add {b.offset(self.context(TALLIES, 'ptr'), position, 'i64')}, i64 1 monotonic")
            case n.Pick():
                self.pick(stmt)
            case n.Breakpoint():
                pass
            case _:
                raise InternalError(f"{type(stmt).__name__} reached code generation")

    def store(self, target: n.Load, value: n.Expr) -> None:
        b, access = self.b, self.access(target)
        match value:
            case n.Op(name, (old, operand)) if old == target and access.is_scattered and not target.type.is_bool:
                access.update(self.value(operand), partial(self.lowering(target.type).apply, name))
                return
        stored = self.value(value)
        if target.array in self.per_lane and self.mask and self.diverged and not access.mask:
            stored = b.select(self.mask, b.splat(stored, self.lanes), self.value(target))
        # Iterations in lockstep are independent, so a single element is stored by a single lane.
        access.store(b.splat(stored, access.lanes) if access.lanes > 1 else self.in_first(self.mask, stored))

    def branch(self, stmt: n.If) -> None:
        b, condition = self.b, self.value(stmt.condition)
        if condition.lanes == 1:
            labels, after = (b.fresh("then"), b.fresh("else")), b.fresh("after")
            b.branch(condition, *labels)
            for label, side in zip(labels, (stmt.then, stmt.otherwise), strict=True):
                b.begin(label)
                with self.arm(stmt, side):
                    self.block(side)
                b.jump(after)
            b.begin(after)
            return
        for taken, side in (condition, stmt.then), (b.negate(condition), stmt.otherwise):
            self.masked(b.binary("and", self.mask, taken) if self.mask else taken, side)

    def arm(self, branch: n.If, side: n.Block) -> AbstractContextManager[None]:
        if side is branch.then and (branch.serves == "long" or (branch.serves == "short" and not self.is_repeated)):
            return self.when_reached("race" if branch.serves == "long" else "rare")
        return self.when_reached("rare") if side is branch.otherwise and branch.serves == "usual" else nullcontext()

    def masked(self, lanes: Value, block: n.Block) -> None:
        """Runs the block in these lanes alone."""
        before, self.mask, self.diverged = (self.mask, self.diverged), lanes, True
        if _is_harmless(block):
            self.block(block)
        else:
            with self.b.when(self.b.any(lanes)):  # what is the same in all lanes is safe only if some lane needs it
                self.block(block)
        self.mask, self.diverged = before

    def pick(self, stmt: n.Pick) -> None:
        b, record = self.b, f"@race.{self.unit.races}"
        self.unit.races += 1
        self.unit.declarations[f"{record} = internal global [{_RACE_WORDS} x i64] zeroinitializer, align 64"] = None
        stretch, way = b.alloca(f"[{_STRETCH_WORDS} x i64]"), b.alloca("i64")
        numbers = [self.value(expr) for expr in (stmt.ways, stmt.remaining, stmt.cycles, stmt.least)]
        self.assign(stmt.count, self.runtime("pick", "i64", Value(record, "ptr"), stretch, way, *numbers))
        self.assign(stmt.way, b.load(way, "i64"))

    def in_first(self, lanes: Value | None, value: Value) -> Value:
        """The value in the first of these lanes."""
        b = self.b
        if value.lanes == 1:
            return value
        return b.lane(value, b.intrinsic("cttz", b.bits(lanes), literal(0, "i1")) if lanes else word(0))

    # Faults

    def site(self, span: Span, action: n.Fault | n.Text) -> Value:
        self.unit.sites.append(Site(span, action))
        return word(len(self.unit.sites))

    def write_words(self, values: list[Value], at: Value) -> None:
        for position, value in enumerate(values):
            widened = self.b.convert("zext", value, "i8") if value.element == "i1" else value
            self.b.store(widened, self.b.offset(at, position, "i64"))

    def leave_if_stopped(self, status: Value) -> None:
        with self.b.when(self.b.compare("ne", status, 0)):
            self.b.jump(EXIT)

    def check_all(self, checks: list[n.Check]) -> None:
        """With one branch, on the usual path."""
        b, (conditions, is_exact) = self.b, enough_for(checks)
        failures = self.alike([b.negate(self.value(condition)) for condition in conditions])
        with b.when(b.intrinsic("expect", self.any_fails(reduce(partial(b.binary, "or"), failures)), 0)):
            passed = self.checks_passed
            for check in checks:
                self.statement(check)
            self.checks_passed = passed
            if is_exact:
                b.jump(EXIT)

    def any_fails(self, failed: Value) -> Value:
        b = self.b
        self.checks_passed += 1
        fails = b.any(self.among_running(failed))
        return fails if self.checks_passed <= _KNOWN_CHECKS else b.opaque(fails)

    def among_running(self, lanes: Value) -> Value:
        return self.b.binary("and", lanes, self.mask) if self.mask and lanes.lanes > 1 else lanes

    def fail_if(self, failed: Value, fault: n.Fault, span: Span) -> None:
        b = self.b
        if len(shown(fault.message)) > MAX_FAULT_VALUES:
            raise CompileError(f"an error message can show at most {MAX_FAULT_VALUES} values", span)
        with b.when(self.any_fails(failed)):
            running = self.among_running(failed) if failed.lanes > 1 else self.mask
            values = [self.in_first(running, self.value(e)) for e in shown(fault.message) if not isinstance(e, n.Array)]
            self.write_words(values, self.runtime("fault", "ptr", CONTEXT, self.site(span, fault), cold=True))
            b.jump(EXIT)

    # Arrays

    def allocate(self, stmt: n.Allocate) -> None:
        b, array = self.b, stmt.array
        shape = tuple(self.value(extent) for extent in stmt.shape)
        if item := array.type.item:
            self.new_shelf(stmt, shape[0], 8 * (1 + Descriptor.words(item)))
            return
        strides, size = c_strides(b, shape, array.type.element.size)
        extents: list[Any] = [known(extent) for extent in shape]
        room = min(n.SURE_BYTES, stmt.limit) if stmt.limit else min(_STACK_BYTES, self.stack_left)
        is_small = all(extent is not None and extent > 0 for extent in extents) and (
            math.prod(extents) * array.type.element.size <= room
        )
        if is_small and array not in self.unit.escaping and array not in self.unit.mutable:
            self.stack_left -= 0 if stmt.limit else math.prod(extents) * array.type.element.size
            layout = f"[{math.prod(extents)} x {stored_type(array.type.element)}]"
            data = b.alloca(layout, initial="", align=64 * bool(stmt.limit))
            if stmt.zeroed:
                self.clear(Descriptor(array.type, data, shape, strides))
        elif stmt.limit:
            fits = b.compare("ole", self.reach(array, shape), stmt.limit)
            data = self.on_heap(stmt, b.select(fits, size, 0))
            granted = b.binary("and", fits, b.compare("ne", data, _NULL))
            shape = tuple(b.select(granted, extent, 0) for extent in shape)
        else:
            data = self.on_heap_or_fail(stmt, shape, size)
        self.bind(array, Descriptor(array.type, data, shape, strides))

    def new_shelf(self, stmt: n.Allocate, count: Value, place_bytes: int) -> None:
        """Each place has an owner and a descriptor."""
        b, shelf = self.b, stmt.array
        data = self.runtime("new_shelf", "ptr", count, word(place_bytes))
        self.fail_if(b.compare("eq", data, _NULL), n.Fault(MemoryError, ("cannot allocate a list",)), stmt.span)
        self.runtime("release", "void", b.load(self.owner(shelf), "ptr"))
        b.store(data, self.owner(shelf))
        self.counted[shelf] = None
        self.bind(shelf, Descriptor(shelf.type, data, (count,), (word(place_bytes),)))

    def clear(self, dense: Descriptor) -> None:
        size = times(self.b, dense.shape[0], dense.strides[0]) if dense.shape else word(dense.type.element.size)
        self.b.external("llvm.memset.p0.i64", "void", dense.data, literal(0, "i8"), size, literal(0, "i1"))

    def reach(self, array: n.Array, shape: tuple[Value, ...]) -> Value:
        """Its bytes as a float, which cannot wrap. As in NumPy, an extent of 0 does not excuse the others."""
        b, total = self.b, literal(array.type.element.size, "double")
        for extent in shape:
            total = b.binary("fmul", total, b.convert("sitofp", b.intrinsic("smax", extent, 1), "double"))
        return total

    def on_heap(self, stmt: n.Allocate, size: Value) -> Value:
        owner = self.owner(stmt.array)
        self.counted[stmt.array] = None
        data = self.runtime("allocate", "ptr", self.b.load(owner, "ptr"), size, word(stmt.zeroed))
        self.b.store(data, owner)
        return data

    def on_heap_or_fail(self, stmt: n.Allocate, shape: tuple[Value, ...], size: Value) -> Value:
        b = self.b
        if shape:
            dimensions: n.Text = ("(", *[part for e in stmt.shape for part in (n.Formatted(e), ", ")][:-1], ")")
            dimensions = dimensions if len(shape) <= MAX_FAULT_VALUES else ("that",)
            invalid = b.compare("oge", self.reach(stmt.array, shape), 2.0**63 - 2**20)
            for extent in shape:
                invalid = b.binary("or", invalid, b.compare("slt", extent, 0))
            self.fail_if(
                invalid, n.Fault(ValueError, ("the shape ", *dimensions, " is negative or too big")), stmt.span
            )
        else:
            dimensions = ("()",)
        data = self.on_heap(stmt, size)
        no_memory = n.Fault(MemoryError, ("cannot allocate an array of shape ", *dimensions))
        self.fail_if(b.compare("eq", data, _NULL), no_memory, stmt.span)
        return data

    def view(self, stmt: n.View) -> None:
        b, base = self.b, self.array(stmt.base)
        data, _ = base.address(b, [self.value(index) for index in stmt.origin])
        shape, size = tuple(self.value(axis.extent) for axis in stmt.axes), stmt.array.type.element.size
        match stmt.remap:
            case "flat":
                strides = c_strides(b, shape, size)[0]
            case "strided":
                strides = tuple(self.restrided(stmt.base, shape)[1])
            case "dtype":
                strides = base.strides if size == base.type.element.size else (*base.strides[:-1], word(size))
            case _:
                strides = tuple(
                    word(0) if axis.along is None else times(b, base.strides[axis.along], self.value(axis.step))
                    for axis in stmt.axes
                )
        self.share(stmt.array, self.owner(stmt.base), Descriptor(stmt.array.type, data, shape, strides))

    def share(self, array: n.Array, owner: Value, descriptor: Descriptor) -> None:
        self.copy_owner(owner, self.owner(array))
        self.counted[array] = None
        self.bind(array, descriptor)

    def copy_owner(self, source: Value, target: Value) -> None:
        owner = self.b.load(source, "ptr")
        self.runtime("retain", "void", owner)
        self.runtime("release", "void", self.b.load(target, "ptr"))
        self.b.store(owner, target)

    def place_on(self, shelf: n.Array, index: n.Expr) -> tuple[Value, Value]:
        """Where its owner is, and its descriptor."""
        at, _ = self.array(shelf).address(self.b, [self.value(index)])
        return at, self.b.offset(at, 1, "i64")

    def print(self, stmt: n.Print) -> None:
        b, words = self.b, list[Value]()
        for part in shown(stmt.text):
            words += [self.spilled(part)[0] if isinstance(part, n.Array) else self.value(part)]
        at = b.alloca(f"[{len(words) + 1} x i64]", initial="")
        self.write_words(words, at)
        self.leave_if_stopped(self.runtime("print", "i64", CONTEXT, self.site(stmt.span, stmt.text), at))

    def give_results(self, values: tuple[n.Expr | n.Array, ...]) -> None:
        b, at = self.b, Value("%results", "ptr")
        for value in values:
            if isinstance(value, n.Array):
                owner = b.load(self.owner(value), "ptr")
                self.runtime("retain", "void", owner)
                b.store(owner, at)
                self.array(value).write(b, b.offset(at, 1, "i64"))
            else:
                self.write_words([self.value(value)], at)
            at = b.offset(at, 1 + (Descriptor.words(value.type) if isinstance(value, n.Array) else 0), "i64")
        b.jump(EXIT)


def _is_harmless(block: n.Block) -> bool:
    """Whether it may run with no lane in the mask, and is quicker to run than to skip."""
    inside = statements(block)
    if not all(isinstance(stmt, n.Assign | n.If | n.Break) for stmt in inside) or find(block, n.Load):
        return False
    return sum(map(scalar_cost, inside)) <= _MISPREDICTION
