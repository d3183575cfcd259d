"""Runs a vector loop as native code does: all lanes finish each statement before any begins the next.

A variable that the loop sets is a list, with an item for each lane. So a lane that needs what an earlier iteration
stored or assigned gets a stale value, and a loop that was wrongly vectorised gives a wrong answer here too.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from hybrid.emulator.statements import Builder
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, may
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import blocks, bound_in

_LANE = ast.Name(".lane", ast.Load())


def _steps(iterations: range, lanes: int) -> Iterator[list[int]]:
    while iterations:
        yield list(iterations[:lanes])
        iterations = iterations[lanes:]


def _advance(counters: list[int], lane: int, iterations: Iterator[int]) -> bool:
    for counter in iterations:
        counters[lane] = counter
        return True
    return False


class Lockstep:
    """Spells one vector loop. Each of the builder's variables must have a name to itself, and a value."""

    def __init__(self, builder: Builder, spellings: dict[n.Var | n.Array, ast.expr]) -> None:
        """The builder spells the variables in `spellings` as that says."""
        self.builder, self.spellings, self.lists = builder, spellings, 0
        self.held: dict[n.Var | n.Array, ast.Name] = {}
        self.plain: dict[n.Var | n.Array, ast.expr] = {}  # the spellings outside the loop
        self.inside: list[ast.Name] = []  # for each loop around a statement, the lanes that have not left it

    def loop(self, loop: n.For) -> list[ast.stmt]:
        builder, line = self.builder, self.builder.line
        scalars = self.plain = {var: builder.value(var) for var in bound_in(loop.body)}
        steps = builder.fill("steps(a, lanes)", steps=_steps, a=builder.iterations(loop), lanes=loop.lanes)
        counters, active = self._spread(loop.var), self._new_list()
        lists = {var: self._spread(var) for var in scalars}
        body = [
            line("a = range(len(counters))", a=active, counters=counters),
            *(line("a = [v] * len(active)", a=lists[var], v=scalars[var], active=active) for var in scalars),
            *self._block(loop.body, active),
            *(line("v = a[-1]", a=lists[var], v=scalars[var]) for var in scalars),
        ]
        self.spellings.clear()
        return [ast.For(ast.Name(counters.id, ast.Store()), steps, body, [])]

    def _new_list(self) -> ast.Name:
        self.lists += 1
        return ast.Name(f".lanes{self.lists}", ast.Load())

    def _spread(self, var: n.Var | n.Array) -> ast.Name:
        held = self.held[var] = self._new_list()
        self.spellings[var] = self.builder.fill("a[lane]", a=held, lane=_LANE)
        return held

    def _each(self, lanes: ast.expr, *body: ast.stmt) -> ast.stmt:
        return ast.For(ast.Name(_LANE.id, ast.Store()), lanes, list(body) or [ast.Pass()], [])

    def _gathered(self, active: ast.expr, value: ast.expr) -> tuple[ast.Name, list[ast.stmt]]:
        """A dict from each active lane to its value. No comprehension, since a value may assign to a name."""
        line, held = self.builder.line, self._new_list()
        return held, [line("a = {}", a=held), self._each(active, line("a[lane] = v", a=held, lane=_LANE, v=value))]

    def _block(self, block: n.Block, active: ast.expr) -> list[ast.stmt]:
        lines: list[ast.stmt] = []
        for stmt in block:
            lines += self._statement(stmt, active)
            if may((stmt,), Effect.BREAK):
                active, before = self._new_list(), active
                lines.append(self.builder.line("a = sorted(b.intersection(c))", a=active, b=self.inside[-1], c=before))
        return lines or [ast.Pass()]

    def _repeated(self, body: n.Block, active: ast.expr, goes_on: ast.expr) -> list[ast.stmt]:
        """Until no lane is left. A lane leaves when it breaks, or when `goes_on` is false for it."""
        line, inside, running = self.builder.line, self._new_list(), self._new_list()
        self.inside.append(inside)
        leave = ast.If(ast.UnaryOp(ast.Not(), goes_on), [line("a.remove(lane)", a=inside, lane=_LANE)], [])
        steps = [
            self._each(self.builder.fill("sorted(a)", a=inside), leave),
            line("a = sorted(b)", a=running, b=inside),
            ast.If(running, self._block(body, running), []),
        ]
        self.inside.pop()
        return [line("a = set(b)", a=inside, b=active), ast.While(inside, steps, [])]

    def _statement(self, stmt: n.Stmt, active: ast.expr) -> list[ast.stmt]:
        builder, fill = self.builder, self.builder.fill
        match stmt:
            case n.Assign(var, value):
                return [
                    self._each(
                        active, builder.line("a[lane] = v", a=self.held[var], lane=_LANE, v=builder.value(value))
                    )
                ]
            case n.Store():
                return self._store(stmt, active)
            case n.If(condition):
                truths, lines = self._gathered(active, builder.expressions.truth(condition))
                for side, test in zip(blocks(stmt), ("", "not "), strict=True):
                    taking = self._new_list()
                    lines.append(builder.line(f"a = [t for t in truths if {test}truths[t]]", a=taking, truths=truths))
                    lines.append(ast.If(taking, self._block(side, taking), []))
                return lines
            case n.For(var, body=body):
                ranges, lines = self._gathered(active, fill("iter(a)", a=builder.iterations(stmt)))
                goes_on = fill("advance(a, lane, b[lane])", advance=_advance, a=self.held[var], b=ranges, lane=_LANE)
                return [*lines, *self._repeated(body, active, goes_on)]
            case n.While(condition, body):
                return self._repeated(body, active, builder.expressions.truth(condition))
            case n.Break():
                return [builder.line("a.difference_update(b)", a=self.inside[-1], b=active)]
            case n.Allocate(array):
                spelling = self.spellings.pop(array)
                keep = builder.line("a[lane] = v", a=self.held[array], lane=_LANE, v=self.plain[array])
                made = self._each(active, *builder.block((stmt,)), keep)
                self.spellings[array] = spelling
                return [made]
            case n.Check() | n.Raise() | n.Prefetch() | n.Tally() | n.Breakpoint():
                return [self._each(active, *builder.block((stmt,)))]
        raise InternalError(f"lanes cannot run a {type(stmt).__name__}")

    def _store(self, store: n.Store, active: ast.expr) -> list[ast.stmt]:
        """All lanes read before any writes. Of several that write one element any may win, so here the first does."""
        parts, lines = [], []
        for expr in store.value, *store.target.indices:
            held, gathering = self._gathered(active, self.builder.value(expr))
            parts.append(part := n.Var("part", expr.type))
            self.spellings[part] = self.builder.fill("a[lane]", a=held, lane=_LANE)
            lines += gathering
        commit = replace(store, target=replace(store.target, indices=tuple(parts[1:])), value=parts[0])
        return [*lines, self._each(self.builder.fill("reversed(a)", a=active), *self.builder.block((commit,)))]
