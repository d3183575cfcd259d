"""Turn a function that calls itself into a loop, with its frames in arrays.

So no depth can overflow a thread's stack, and whatever handles loops handles recursion. The statements around each
such call are cut into steps, and a variable says which comes next. All other statements stay as they are.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import JUMP, Effect, may
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.passes.inline import bindings, inline_calls, without_jumps
from hybrid.ir.traverse import (
    blocks,
    bound_by,
    bound_in,
    cold,
    find,
    read_in,
    rewrite_statements,
    statements,
    substitute,
    swap,
    used_by,
)
from hybrid.ir.types import INT, ScalarType, shelf_of

MAX_DEPTH = 100_000
_FIRST_FRAMES = 32


@dataclass(eq=False)
class _Step:
    """It ends in a call if it has one, and goes on to one of `then`: the first, if `test` holds."""

    body: list[n.Stmt] = field(default_factory=list)
    then: tuple[_Step, ...] = ()
    test: n.Expr = b.TRUE
    call: n.Call | None = None
    live: set[Variable] = field(default_factory=set)


def without_recursion(function: n.Function, itself: n.Function) -> n.Function:
    """`itself` is what its own calls name: a function with no body, whose parameters are the first of its own."""
    results = tuple(b.new_variable("result", type) for type in function.results)
    body = inline_calls(function).body
    body = without_jumps(body, Effect.RETURN, lambda stmt: bindings(results, stmt.values, stmt.span))
    cutter = _Cutter(itself)
    cutter.cut(body, ())
    calls = [step.call for step in cutter.steps if step.call]
    steady = _steady(function.params, body, calls)
    _find_live(cutter.steps, results)
    stack, span = _Stack(), function.span
    state, numbers = b.temporary("step"), {step: number for number, step in enumerate(cutter.steps)}
    own = bound_in(cutter.code()).keys() | set(function.params[: len(itself.params)])

    def ending(step: _Step) -> n.Block:
        if not (call := step.call):
            first, *others = [numbers[each] for each in step.then] or [len(numbers)]
            return (n.Assign(state, b.select(step.test, first, others[0]) if others else b.lift(first)),)
        (after,) = step.then
        saved = [v for v in read_in(cutter.code()) if v in after.live & own and v not in (*steady, *call.results)]
        saves, restores = stack.frame(saved)
        after.body[:0] = *restores, *bindings(call.results, results, call.span)
        pairs = [pair for pair in zip(function.params, call.args, strict=False) if pair[0] not in steady]
        held = tuple(replace(param, temporary=True) for param, _ in pairs)
        return (
            *bindings(held, tuple(arg for _, arg in pairs), call.span),
            *stack.push(numbers[after], saves, call.span),
            *bindings(tuple(param for param, _ in pairs), held, call.span),
            n.Assign(state, b.ZERO),
        )

    endings = {step: ending(step) for step in cutter.steps}
    steps = [n.If(b.test("eq", state, numbers[step]), (*step.body, *endings[step])) for step in cutter.steps]
    leave = n.If(b.test("eq", stack.depth, 0), (n.Break(),))
    loop = n.While(b.TRUE, (*steps, n.If(b.test("eq", state, len(numbers)), (leave, *stack.pop(state)))))
    whole = (*stack.start(), n.Assign(state, b.ZERO), loop, n.Return(results))
    return replace(function, body=rewrite_statements(stack.completed(whole), lambda stmt: _placed(stmt, span)))


def _placed(stmt: n.Stmt, span: Span) -> n.Stmt:
    return replace(stmt, span=span) if stmt.span is NOWHERE else stmt


def _steady(params: tuple[Variable, ...], body: n.Block, calls: list[n.Call]) -> set[Variable]:
    """The parameters that every call passes on as they are, and the other names that those get."""
    changing = reassigned(body, params)
    first: dict[object, object] = {param: param for param in params if param not in changing}
    for stmt in statements(body):
        match stmt:
            case n.Assign(name, n.Var() as source) if name not in changing and source in first:
                first[name] = first[source]
            case n.View(array, base) if array not in changing and base in first and stmt == b.alias(array, base):
                first[array] = first[base]
    moved = {p for call in calls for p, arg in zip(params, call.args, strict=False) if first.get(arg) is not p}
    return {name for name, param in first.items() if param not in moved and isinstance(name, n.Var | n.Array)}


class _Cutter:
    def __init__(self, itself: n.Function) -> None:
        self.itself, self.steps = itself, [_Step()]

    def code(self) -> n.Block:
        ends = [(n.If(step.test, ()), *[step.call] * bool(step.call)) for step in self.steps]
        return tuple(stmt for step, end in zip(self.steps, ends, strict=True) for stmt in (*step.body, *end) if stmt)

    def go(self, *then: _Step, test: n.Expr = b.TRUE, next: _Step) -> None:
        """Ends the current step, and begins another."""
        self.steps[-1].then, self.steps[-1].test = then, test
        self.steps.append(next)

    def cut(self, block: n.Block, loop: tuple[_Step, ...]) -> None:
        """`loop` has the steps to which `continue` and `break` lead."""
        for stmt in block:
            if not any(call.function is self.itself for call in find(stmt, n.Call)) and not may((stmt,), JUMP):
                self.steps[-1].body.append(stmt)
                continue
            inside, other, after = _Step(), _Step(), _Step()
            match stmt:
                case n.Call():
                    self.steps[-1].call = stmt
                    self.go(after, next=after)
                case n.Break() | n.Continue():
                    self.go(loop[isinstance(stmt, n.Break)], next=after)
                case n.If(condition, then, otherwise):
                    self.go(inside, other, test=condition, next=inside)
                    self.cut(then, loop)
                    self.go(after, next=other)
                    self.cut(otherwise, loop)
                    self.go(after, next=after)
                case n.While(condition, body):
                    self.go(other, next=other)
                    self.go(inside, after, test=condition, next=inside)
                    self.cut(body, (other, after))
                    self.go(other, next=after)
                case n.For():
                    self.cut(_as_while(stmt), loop)


def _as_while(loop: n.For) -> n.Block:
    var, (following, stop, step) = replace(loop.var), map(b.temporary, ("next", "stop", "step"))
    start = bindings((following, stop, step), (loop.start, loop.stop, loop.step), loop.span)
    more = b.select(b.test("gt", step, 0), b.test("lt", following, stop), b.test("gt", following, stop))
    advance = bindings((var, following), (following, b.add(following, step)), loop.span)
    return *start, n.While(more, (*advance, *substitute(loop.body, {loop.var: var})), span=loop.span)


def _find_live(steps: list[_Step], results: tuple[Variable, ...]) -> None:
    """The variables that may be read, in this frame, from the start of each step."""
    changed = True
    while changed:
        changed = False
        for step in reversed(steps):
            live = set[Variable]().union(*(each.live for each in step.then)) if step.then else set(results)
            live = _live_before((*step.body, step.call or n.If(step.test, ())), live)
            changed |= live != step.live
            step.live = live


def _live_before(block: n.Block, live: set[Variable]) -> set[Variable]:
    for stmt in reversed(block):
        inside = [_live_before(inner, live) for inner in blocks(stmt)]
        live = set[Variable]().union(*inside, () if isinstance(stmt, n.If) else live)
        live = live.difference(bound_by(stmt)).union(used_by(stmt))
    return live


class _Stack:
    """Row `depth` of a table for each type of number, and of a shelf for each array."""

    def __init__(self) -> None:
        self.depth, self._grow = b.temporary("depth"), n.Tally("grow")
        self._steps = b.scratch("steps", INT)
        self._tables: dict[ScalarType, n.Array] = {}
        self._widths: defaultdict[n.Array, int] = defaultdict(int)
        self._shelves: dict[n.Array, n.Array] = {}

    def frame(self, saved: list[Variable]) -> tuple[n.Block, n.Block]:
        """What saves these, and what restores them."""
        pairs: list[tuple[n.Stmt, n.Stmt]] = []
        used: defaultdict[n.Array, int] = defaultdict(int)
        for variable in saved:
            if isinstance(variable, n.Array):
                shelf = self._shelves.setdefault(variable, n.Array("frames", shelf_of(variable.type), temporary=True))
                pairs.append((n.Put(shelf, self.depth, variable), n.Take(variable, shelf, self.depth)))
                continue
            table = self._tables.setdefault(ScalarType(variable.type.name), b.scratch("frames", variable.type, 2))
            place = b.load(table, self.depth, used[table])
            used[table] += 1
            self._widths[table] = max(self._widths[table], used[table])
            pairs.append((b.store(place, variable), n.Assign(variable, b.cast(place, variable.type))))
        return tuple(save for save, _ in pairs), tuple(restore for _, restore in pairs)

    def push(self, resume: int, saves: n.Block, span: Span) -> n.Block:
        too_deep = n.Fault(RecursionError, (f"maximum recursion depth of {MAX_DEPTH} exceeded",))
        check = n.Check(b.test("lt", self.depth, MAX_DEPTH), too_deep, span=span)
        is_full = b.test("ge", self.depth, n.Extent(self._steps, 0))
        keep = b.store(b.load(self._steps, self.depth), resume)
        return n.If(is_full, (check, self._grow)), *saves, keep, n.Assign(self.depth, b.add(self.depth, 1))

    def pop(self, state: n.Var) -> n.Block:
        return n.Assign(self.depth, b.sub(self.depth, 1)), n.Assign(state, n.Cast(b.load(self._steps, self.depth), INT))

    def _rows(self) -> dict[n.Array, tuple[n.Expr, ...]]:
        """Each array, and the shape of its rows."""
        tables = {table: (b.lift(width),) for table, width in self._widths.items()}
        return {**tables, **dict.fromkeys(self._shelves.values(), ()), self._steps: ()}

    def start(self) -> n.Block:
        made = (n.Allocate(array, (b.lift(_FIRST_FRAMES), *row), True) for array, row in self._rows().items())
        return *made, n.Assign(self.depth, b.ZERO)

    def completed(self, block: n.Block) -> n.Block:
        """Once all its arrays are known."""
        rows, growth = b.op("min", b.mul(self.depth, 4), MAX_DEPTH), list[n.Stmt]()
        for array, row in self._rows().items():
            larger = replace(array)
            growth += n.Allocate(larger, (rows, *row), True), *cold((b.copy(larger, array, (self.depth, *row)),))
            growth.append(b.alias(array, larger))
        return swap(block, self._grow, tuple(growth))
