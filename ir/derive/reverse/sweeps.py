"""Reverse mode: one function that runs the kernel again, as far as it must, and then backwards.

Each statement gives a *forward* part, which saves what it overwrites, and a *reverse* part, which puts that back and
passes adjoints from the target to the operands. The reverse of a loop's body or of a branch begins with a replay.
Nothing here asks whether a value is needed: `prune` finds that out afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable, mentions, outliving, reassigned
from hybrid.ir.derive.changes import Changes, Steps
from hybrid.ir.derive.memory import Memory, private_to_iterations, read_apart_from_sums
from hybrid.ir.derive.normal import final_exit
from hybrid.ir.derive.reverse.replay import Replay
from hybrid.ir.derive.reverse.tapes import Ledger, LoopTapes, Tapes, in_words
from hybrid.ir.derive.slopes import change_type, increment, inputs, nothing, slope
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import blocks, bound_in, find, variables
from hybrid.ir.types import BOOL, FLOAT, INT, ScalarType

Sweeps = tuple[n.Block, n.Block]
_UNSIGNED = ScalarType("uint64")
_MOST_ROOM = 1 << 12  # iterations of a loop that may break, for which a tape has room from the start


class Reverser(Changes):
    """For a `reversible` function."""

    def __init__(self, function: n.Function, active: set[Variable], ledger: Ledger) -> None:
        super().__init__(active, "grad")
        body = function.body
        self.ledger = ledger
        self.mirrors: set[n.Var] = set()  # of the reverse loops, whose first statement counts backwards
        self._params, self._changing = function.params, reassigned(body, function.params)
        self._mentions = mentions((function.params, body))
        self._rows = {stmt.array: b.temporary("rows") for stmt in find(body, n.Reserve)}
        self._logs: dict[n.Array, n.Expr] = {}  # when stores to this array save the old value, if not always

    def sweeps(self, block: n.Block, outer: Sequence[Variable] = ()) -> Sweeps:
        """The adjoints of what is not `outer` start at zero."""
        parts = [self._statement(stmt, block) for stmt in block]
        own = [var for stmt in block for var in self._set_by(stmt) if var not in outer]
        start: list[n.Stmt] = [
            n.Assign(self.of_var(v), nothing(v.type)) for v in dict.fromkeys(own) if v in self.active
        ]
        for stmt in block:
            if isinstance(stmt, n.Allocate) and stmt.array in self.active:
                start.append(
                    n.Allocate(self.of_array(stmt.array), self.ledger.shapes[stmt.array], True, span=stmt.span)
                )
            elif isinstance(stmt, n.View):
                start.append(stmt)
                if stmt.array in self.active:
                    start.append(replace(stmt, array=self.of_array(stmt.array), base=self.of_array(stmt.base)))
        forward = tuple(stmt for block, _ in parts for stmt in block)
        return forward, (*start, *(stmt for _, block in reversed(parts) for stmt in block))

    def _set_by(self, stmt: n.Stmt) -> list[n.Var]:
        """The variables that it sets and that outlive it."""
        if isinstance(stmt, n.Assign):
            return [stmt.var]
        return [var for var in outliving(stmt, self._mentions) if isinstance(var, n.Var)]

    def _statement(self, stmt: n.Stmt, block: n.Block) -> Sweeps:
        span = stmt.span
        match stmt:
            case n.Assign(var):
                return self._assignment(stmt, var, b.constant(var in self._changing, BOOL))
            case n.Store(target):
                return self._assignment(stmt, target, self._logs.get(target.array, b.TRUE))
            case n.Allocate(array, shape) if array in self._rows:
                self.ledger.shapes[array] = (self._rows[array], *shape[1:])
                return (stmt, n.Assign(self._rows[array], shape[0], span=span)), ()
            case n.Allocate(array, shape):
                self.ledger.shapes[array] = shape
                return (stmt,), ()
            case n.Reserve(array, rows):
                return (stmt, n.Assign(self._rows[array], b.op("max", self._rows[array], rows), span=span)), ()
            case n.View(array, axes=axes):
                self.ledger.shapes[array] = tuple(axis.extent for axis in axes)
                return (stmt,), ()
            case n.If() | n.For() | n.While():
                carried = self._set_by(stmt)
                saves = [n.Assign(replace(var), var, span=span) for var in carried]
                forward, reverse = (
                    self._branch(stmt, carried) if type(stmt) is n.If else self._nest(stmt, carried, block)
                )
                restores = [n.Assign(var, save.var, span=span) for var, save in zip(carried, saves, strict=True)]
                return (*saves, *forward), (*reverse, *restores)
        raise InternalError(f"a {type(stmt).__name__} cannot be reversed")

    def _assignment(self, stmt: n.Assign | n.Store, place: n.Var | n.Load, saves: n.Expr) -> Sweeps:
        forward, reverse = Steps(stmt.span), Steps(stmt.span)
        if isinstance(place, n.Var):
            reverse.known[stmt.value] = reverse.copy(place)
        if saves != b.FALSE:
            old = replace(place) if isinstance(place, n.Var) else b.temporary("old", place.type)
            if isinstance(place, n.Load):
                self.ledger.subjects[old] = f"what is overwritten in {in_words(place.array)}", stmt.span
            forward.set(old, place)
            reverse.set(place, old)
            reverse.known[place] = old
            if saves != b.TRUE:
                self.ledger.guards[old] = saves
                forward.block = [n.Assign(old, b.constant(0, old.type)), n.If(saves, tuple(forward.block))]
                reverse.block = [n.If(saves, tuple(reverse.block))]
        if (place if isinstance(place, n.Var) else place.array) in self.active:
            adjoint = self.of_var(place) if isinstance(place, n.Var) else self.of_element(place)
            change, added = reverse.copy(adjoint, "grad"), increment(stmt.value, place)
            if not added:
                reverse.set(adjoint, nothing(place.type) if isinstance(place, n.Var) else b.constant(0, adjoint.type))
            self._pass_on(change, added or stmt.value, reverse)
        return (*forward.block, stmt), tuple(reverse.block)

    def _pass_on(self, change: n.Expr, expr: n.Expr, steps: Steps) -> None:
        if not self.reaches(expr):
            return
        change = b.cast(change, change_type(expr.type))
        if isinstance(expr, n.Var | n.Load):
            adjoint = self.of_var(expr) if isinstance(expr, n.Var) else self.of_element(expr)
            steps.set(adjoint, b.op("add", adjoint, change))
            return
        node, change = steps.shallow(expr), change if isinstance(change, n.Var) else steps.copy(change, "grad")
        for position, operand in enumerate(inputs(expr)):
            if operand:
                self._pass_on(slope(node, position, steps.name(expr))(change), operand, steps)

    def _run(self, block: n.Block, carried: list[n.Var], tapes: Tapes) -> Sweeps:
        """One run of a loop's body or of a branch."""
        forward, reverse = self.sweeps(block, carried)
        entry = [tapes.keep(var, tapes.span) for var in carried]
        replay = Replay(forward, self.ledger.stacks)
        forward, again = replay.written(tapes.keep)
        forward, reverse = (*(save for save, _ in entry), *forward), (*(back for _, back in entry), *again, *reverse)
        for array in replay.kept_arrays:
            forward, reverse = tapes.keep_array(array, forward, reverse)
        return (*tapes.first, *forward), reverse

    def _branch(self, branch: n.If, carried: list[n.Var]) -> Sweeps:
        sides = [Tapes(self.ledger, branch.span, b.select(branch.condition, k, 1 - k)) for k in (1, 0)]
        runs = [self._run(block, carried, tapes) for block, tapes in zip(blocks(branch), sides, strict=True)]
        forward, reverse = (replace(branch, then=one, otherwise=other) for one, other in zip(*runs, strict=True))
        return (*sides[0].before, *sides[1].before, forward), (reverse,)

    def _nest(self, loop: n.Stmt, carried: list[n.Var], block: n.Block) -> Sweeps:
        """An array that a nest fills without looking is copied ahead of it, if that is less than a value per store."""
        assert isinstance(loop, n.For | n.While)
        before, after, outer = Steps(loop.span), Steps(loop.span), self._logs
        blank = self.ledger.blank.intersection(variables(loop))
        self._logs = outer | dict.fromkeys(blank and blank - read_apart_from_sums((loop,), Memory((loop,))), b.FALSE)
        for array in self._blindly_rewritten(loop):
            shape = self.ledger.shapes[array]
            logs: n.Expr = b.FALSE
            if not any(isinstance(stmt, n.Allocate) and stmt.array is array for stmt in block):
                size = b.combined("mul", [b.cast(extent, FLOAT) for extent in (b.ONE, *shape)])
                logs = before.copy(b.test("lt", _stores_to(array, loop, bound_in((loop,))), size), "logs")
                shape = tuple(before.copy(b.select(logs, 0, extent), "extent") for extent in shape)
            self._logs[array] = logs
            copy = b.scratch(array.name, array.type.element, array.type.rank)
            self.ledger.subjects[copy] = f"what is overwritten in {in_words(array)}", loop.span
            before.block += self.ledger.allocate(copy, shape, loop.span), b.copy(copy, array, shape, loop.span)
            back = b.copy(array, copy, shape, loop.span)
            after.block.append(back if shape else n.If(b.negate(logs), (back,)))
        forward, reverse = self._loop(loop, carried)
        self._logs = outer
        return (*before.block, *forward), (*reverse, *after.block)

    def _blindly_rewritten(self, loop: n.For | n.While) -> list[n.Array]:
        """The arrays from outside that it stores to, perhaps many times at one place, but reads only to add to them."""
        memory, inside = Memory((loop,)), bound_in((loop,))
        read = read_apart_from_sums((loop,), memory)
        return [
            array
            for array in dict.fromkeys(stmt.target.array for stmt in find(loop, n.Store))
            if not (array in inside or array in self._params or array in self._rows)
            and not (array in read or array in self._logs)
            and any(
                array in variables(inner)
                and (not isinstance(inner, n.For) or array not in private_to_iterations(inner, memory))
                for inner in (*find(loop, n.For), *find(loop, n.While))
            )
        ]

    def _loop(self, loop: n.For | n.While, carried: list[n.Var]) -> Sweeps:
        span, exit = loop.span, final_exit(loop)
        if isinstance(loop, n.For) and not exit:
            count = _length(loop)
            tapes = LoopTapes(self.ledger, loop, count, _steps_between(loop.start, loop.var, loop.step), count)
            forward, reverse = self._run(loop.body, carried, tapes)
            last = b.add(loop.start, b.mul(b.sub(count, 1), loop.step))
            back = self._mirrored(loop, b.add(loop.start, last), reverse)
            return (*tapes.before, replace(loop, body=forward)), (back,)
        # It counts its iterations, and its reverse is a `for`.
        count, slot = b.temporary("count"), b.temporary(loop.var.name if isinstance(loop, n.For) else "while")
        tapes = LoopTapes(self.ledger, loop, count, slot, _room(loop))
        forward, reverse = self._run(loop.body[: len(loop.body) - len(exit)], carried, tapes)
        counted = n.Assign(slot, count, span=span), *forward, n.Assign(count, b.add(count, 1), span=span), *exit
        if isinstance(loop, n.For):
            reverse = n.Assign(loop.var, b.add(loop.start, b.mul(slot, loop.step)), span=span), *reverse
        back = self._mirrored(b.loop(slot, 0, count, span=span), b.sub(count, 1), reverse)
        return (n.Assign(count, b.ZERO, span=span), *tapes.before, replace(loop, body=counted)), (back,)

    def _mirrored(self, loop: n.For, ends: n.Expr, body: n.Block) -> n.For:
        """`ends` is the sum of the loop's first and last value."""
        self.mirrors.add(var := replace(loop.var, name=f"{loop.var.name}_back"))
        return replace(loop, var=var, body=(n.Assign(loop.var, b.sub(ends, var), span=loop.span), *body))


def _steps_between(start: n.Expr, end: n.Expr, step: n.Expr) -> n.Expr:
    """Rounded down. `end` lies in the direction of `step`, and maybe further than an int64 holds."""
    if step in (b.ONE, b.lift(-1)):
        return b.sub(end, start) if step == b.ONE else b.sub(start, end)
    gap = b.select(b.test("gt", step, 0), b.sub(end, start), b.sub(start, end))
    return b.cast(b.op("floordiv", b.cast(gap, _UNSIGNED), b.cast(b.op("abs", step), _UNSIGNED)), INT)


def _length(loop: n.For) -> n.Expr:
    start, stop, step = loop.start, loop.stop, loop.step
    if start == b.ZERO and step == b.ONE:
        return stop if isinstance(stop, n.Extent) else b.op("max", stop, 0)
    if step == b.ONE:
        return b.sub(b.op("max", stop, start), start)
    runs = b.select(b.test("gt", step, 0), b.test("lt", start, stop), b.test("gt", start, stop))
    return b.select(runs, b.add(_steps_between(start, b.sub(stop, b.op("sign", step)), step), 1), 0)


def _room(loop: n.For | n.While) -> n.Expr | None:
    """A bound on the length of a loop that may break, unless that may be absurd."""
    if isinstance(loop, n.While):
        return None
    bounds = loop.start, loop.stop
    is_modest = not find(bounds, n.Var) and all(op.name != "mul" for op in find(bounds, n.Op))
    return _length(loop) if is_modest and all(abs(c.value) <= _MOST_ROOM for c in find(bounds, n.Const)) else None


def _stores_to(array: n.Array, stmt: n.Stmt, changing: dict[Variable, None]) -> n.Expr:
    """Roughly how many, as a FLOAT. A loop whose length is not known ahead counts once."""
    if isinstance(stmt, n.Store):
        return b.constant(1, FLOAT)
    parts = [inner for block in blocks(stmt) for inner in block if array in variables(tuple(find(inner, n.Store)))]
    total = b.combined("add", [_stores_to(array, inner, changing) for inner in parts])
    if isinstance(stmt, n.For) and changing.keys().isdisjoint(variables((stmt.start, stmt.stop, stmt.step))):
        return b.op("mul", b.cast(_length(stmt), FLOAT), total)
    return total
