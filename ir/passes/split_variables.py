"""Give each web of assignments and the uses that they reach a variable of its own.

Later passes rely on what holds afterwards:
- A variable that is set once is in lexical scope at each use, like a `let`.
- A variable that a loop sets carries a value between iterations, or out of the loop, only if it is also
  mentioned outside that loop.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import effects
from hybrid.ir.traverse import (
    blocks,
    bound_by,
    bound_in,
    map_blocks,
    map_bound,
    map_operands,
    substitute,
    used_by,
)

Variable = n.Var | n.Array


@dataclass(eq=False)
class _Definition:
    """An assignment, or a meeting of paths that joins its `incoming` into one web if it is ever used."""

    incoming: list[_Definition] = field(default_factory=list)
    parent: _Definition | None = None
    in_scope: bool = True
    escapes: bool = False  # used outside the block that holds it
    variable: Any = None

    def web(self) -> _Definition:
        root = self
        while root.parent:
            root = root.parent
        if root is not self:
            self.parent = root
        return root

    def use(self) -> None:
        self.escapes |= not self.in_scope
        pending = [self]
        while pending:
            definition = pending.pop()
            definition.escapes |= bool(definition.incoming)
            for other in definition.incoming:
                other.escapes = True
                if other.web() is not self.web():
                    other.web().parent = self.web()
                pending.append(other)
            definition.incoming = []


State = dict[Variable, _Definition]


@dataclass
class _Record:
    stmt: n.Stmt
    uses: State
    sets: State = field(default_factory=dict)
    inner: list[list[_Record]] = field(default_factory=list)


class _Webs:
    def __init__(self) -> None:
        self.initial: State = {}
        self.exits: list[tuple[list[State], list[State]]] = []  # breaks and continues, for each open loop
        self.uses: list[_Definition] = []
        self.assignments: list[_Definition] = []

    def reaching(self, state: State, variable: Variable) -> _Definition:
        return state.get(variable) or self.initial.setdefault(variable, _Definition())

    def block(self, block: n.Block, state: State) -> tuple[list[_Record], State | None]:
        """Also gives the state at the end, or None if that is not reached. Drops what cannot be reached."""
        records: list[_Record] = []
        current: State | None = state
        for stmt in block:
            if current is None:
                break
            records.append(_Record(stmt, {}))
            current = self.statement(records[-1], current)
        for record in records:
            for definition in record.sets.values():
                definition.in_scope = False
        return records, current

    def read(self, record: _Record, state: State) -> None:
        for variable in used_by(record.stmt):
            definition = record.uses[variable] = self.reaching(state, variable)
            definition.escapes |= not definition.in_scope
            self.uses.append(definition)

    def define(self, record: _Record, state: State) -> None:
        for variable in bound_by(record.stmt):
            state[variable] = record.sets[variable] = _Definition()
            self.assignments.append(state[variable])

    def merged(self, states: list[State], changed: dict[Variable, None]) -> State | None:
        if len(states) > 1:
            return states[0] | {v: _Definition([self.reaching(state, v) for state in states]) for v in changed}
        return states[0] if states else None

    def statement(self, record: _Record, state: State) -> State | None:
        stmt = record.stmt
        if isinstance(stmt, n.For | n.While):
            return self.loop(record, stmt, state)
        self.read(record, state)
        if isinstance(stmt, n.If):
            sides = [self.block(side, dict(state)) for side in blocks(stmt)]
            record.inner = [records for records, _ in sides]
            return self.merged([end for _, end in sides if end is not None], bound_in((stmt,)))
        if isinstance(stmt, n.Break | n.Continue):
            self.exits[-1][isinstance(stmt, n.Continue)].append(state)
        self.define(record, state)
        return None if effects(stmt).ends else state

    def loop(self, record: _Record, loop: n.For | n.While, state: State) -> State | None:
        changed = bound_in(loop.body)
        head = state | {variable: _Definition([self.reaching(state, variable)]) for variable in changed}
        self.read(record, state if isinstance(loop, n.For) else head)
        inside = dict(head)
        self.define(record, inside)
        self.exits.append(([], []))
        records, end = self.block(loop.body, inside)
        breaks, continues = self.exits.pop()
        record.inner = [records]
        for again in continues if end is None else [*continues, end]:
            for variable in changed:
                head[variable].incoming.append(again[variable])
        endless = isinstance(loop, n.While) and loop.condition == b.TRUE
        return self.merged(breaks if endless else [head, *breaks], changed)


def _placeholder(variable: Variable) -> n.Stmt:
    if isinstance(variable, n.Array):
        return n.Allocate(variable, (b.ZERO,) * variable.type.rank, zeroed=True)
    return n.Assign(variable, b.constant(0, variable.type))


def split_variables(function: n.Function) -> n.Function:
    webs = _Webs()
    records, _ = webs.block(function.body, {})
    for definition in webs.uses:
        definition.in_scope = True  # scopes were judged at each use
        definition.use()
    sizes: dict[_Definition, int] = {}
    for definition in *webs.initial.values(), *webs.assignments:
        sizes[definition.web()] = sizes.get(definition.web(), 0) + 1
    taken: set[Variable] = set(function.params)
    for param in function.params:
        if param in webs.initial:
            webs.initial[param].web().variable = param

    def renamed(variable: Variable, definition: _Definition) -> Any:
        web = definition.web()
        if web.variable is None:
            web.variable = replace(variable) if variable in taken else variable
            taken.add(variable)
        return web.variable

    def rebuilt(record: _Record) -> n.Block:
        uses, sets = (
            {old: new for old, definition in state.items() if (new := renamed(old, definition)) is not old}
            for state in (record.uses, record.sets)
        )
        escaping = [
            old for old, definition in record.sets.items() if definition.escapes and sizes[definition.web()] == 1
        ]
        stmt = map_operands(record.stmt, lambda part: substitute(part, uses)) if uses else record.stmt
        stmt = map_bound(stmt, lambda part: substitute(part, sets)) if sets else stmt
        inner = map(rebuild, record.inner)
        return *(_placeholder(sets.get(old, old)) for old in escaping), map_blocks(stmt, lambda _: next(inner))

    def rebuild(block: list[_Record]) -> n.Block:
        return tuple(stmt for record in block for stmt in rebuilt(record))

    body = rebuild(records)
    unset = [web.web().variable for variable, web in webs.initial.items() if variable not in function.params]
    return replace(function, body=(*(_placeholder(variable) for variable in unset if variable), *body))
