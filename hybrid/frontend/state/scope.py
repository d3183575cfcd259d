"""The variables of one run of a function or a comprehension."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import FunctionType

from hybrid.base.dialect import Dialect
from hybrid.base.packing import Form
from hybrid.frontend.source.definitions import Source
from hybrid.frontend.source.outsiders import is_library_file
from hybrid.frontend.state.liveness import Liveness, Names
from hybrid.frontend.state.values import NONE, Origin, Value
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.build import new_variable
from hybrid.ir.errors import Span
from hybrid.ir.traverse import rewrite_statements
from hybrid.ir.types import BOOL, Type

Path = tuple[int, ...]  # a position in nested tuples


@dataclass(frozen=True)
class Home:
    """The Python function whose text is being run, which also supplies the globals and the closure."""

    function: FunctionType
    probe: int | None
    source: Source
    wraparound: bool
    dialect: Dialect | None = None
    fuses: bool = False

    @cached_property
    def is_library(self) -> bool:
        """Whether nothing that it reads by name can change, so that no probe is needed."""
        return is_library_file(self.function.__code__.co_filename)


@record
class Binding:
    """If not `certain`, the name's flag tells at run time whether it is assigned."""

    value: Value
    certain: bool = True


Variables = dict[str, Binding]


@dataclass(eq=False)
class Edge:
    """A path to a place where paths meet. What it must do to fit in is appended to `block` later."""

    block: list[n.Stmt]
    variables: Variables
    value: Value = NONE


@record(eq=False)
class Jump(n.Placeholder):
    """Stands in the IR for a `break`, `continue` or `return`, until its edge is complete."""

    edge: Edge


def resolve_jumps(block: list[n.Stmt], edges: list[Edge]) -> n.Block:
    if not edges:
        return tuple(block)
    complete = set(edges)

    def resolve(stmt: n.Stmt) -> n.Stmt | n.Block:
        if isinstance(stmt, Jump) and stmt.edge in complete:
            return tuple(replace(each, span=stmt.span) for each in stmt.edge.block)
        return stmt

    return rewrite_statements(tuple(block), resolve)


@dataclass
class Exits:
    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)


@dataclass(eq=False)
class Scope:
    function: str
    home: Home
    caller: Span | None
    parent: Scope | None
    names: Names
    body: Sequence[ast.stmt]
    liveness: Liveness
    hidden: bool = False  # its variables are temporaries of the enclosing IR function
    finished: bool = False
    result_form: Form | None = None  # if a signature says what it returns
    variables: Variables = field(default_factory=dict)
    loops: list[Exits] = field(default_factory=list)
    returns: list[Edge] = field(default_factory=list)
    return_origins: set[Origin] = field(default_factory=set)  # of the conditions that choose among the returns
    slots: dict[Hashable, n.Var | n.Array] = field(default_factory=dict)
    owners: dict[n.Var | n.Array, str] = field(default_factory=dict)
    counters: dict[str, n.Var] = field(default_factory=dict)  # loop variables that stand for a name as they are
    spans: dict[ast.AST, Span] = field(default_factory=dict)

    def slot(self, name: str, path: Path, type: Type) -> n.Var | n.Array:
        """The IR variable for this name while it has this type. Paths that agree on a type thus need no copy."""
        key = (name, path, type)
        if key not in self.slots:
            label = "_".join([name.lstrip("."), *map(str, path)])
            self.adopt(name, path, new_variable(label, type, temporary=self.hidden or bool(path)))
        return self.slots[key]

    def adopt(self, name: str, path: Path, variable: n.Var | n.Array) -> None:
        self.slots[name, path, variable.type] = variable
        self.owners[variable] = name

    def flag(self, name: str) -> n.Var:
        flag = self.slots.setdefault(name, n.Var(f"has_{name}", BOOL, temporary=True))
        assert isinstance(flag, n.Var)
        return flag

    def may_have_left(self) -> bool:
        """Whether some run-time condition can skip the statement that is being translated."""
        return bool(self.returns) or any(exits.breaks or exits.continues for exits in self.loops)
