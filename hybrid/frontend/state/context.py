"""The state of one translation: where IR goes, where we are in the source, and how to give up."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from hybrid.base.dialect import Dialect
from hybrid.base.probes import Source
from hybrid.frontend.source.definitions import Located
from hybrid.frontend.state import limits
from hybrid.frontend.state.budget import Budget
from hybrid.frontend.state.inputs import Inputs
from hybrid.frontend.state.scope import Scope, Variables
from hybrid.frontend.state.values import Number, Origin, Origins, Sites, Value, unite
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError, Span


class Unreachable(Exception):
    """Control does not get past the statement that was just emitted."""


class Restart(Exception):
    """More has been marked as constant, so the translation must begin again."""


class Context(ABC):
    def __init__(self, scope: Scope, fixed: set[Origin], budget: Budget, itemized: bool) -> None:
        self.scope = scope
        self.fixed = fixed
        self.budget = budget
        self.itemized = itemized  # what goes in and out should be only numbers, arrays and tuples, at any price
        self.repeats_elements = False  # some view does
        # Of lists: see Note [Sites].
        self.models: dict[Sites, Value] = {}  # of the items of each family that has been made
        self.lengths: dict[Origin, Origins] = {}  # what would have to be fixed for a length to be a constant
        self.lent_sites: set[Origin] = set()
        self.inputs = Inputs(fixed, self.lend)
        self.prologue: list[n.Stmt] = []  # runs before the kernel's body
        self.resized: Counter[Origin] = Counter()  # by the site of a list: the statements that change its length
        self.node: Located = scope.home.source.definition
        self.block: list[n.Stmt] = []
        self.conditional = False  # under a run-time condition
        self.depth = 0
        self.getters = 0  # those being translated
        self.effects = 0  # counts the writes and prints, so that their absence can be noticed
        self.copies = 1  # of the current statement, made by unrolling
        self.trail: tuple[Hashable, ...] = ()  # the calls and unrolled iterations that led here
        self.loop_heads: dict[Hashable, tuple[int, Variables]] = {}
        self.helpers: list[Any] = []  # those being translated
        self.warnings: dict[tuple[str, int], tuple[str, Span]] = {}

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def condition(self, node: ast.expr) -> Number: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, function: Value, args: Sequence[Value], keywords: dict[str, Value] | None = None) -> Value: ...

    @abstractmethod
    def lend(self, name: str, source: Source) -> Value | None:
        """An input of a further `Kind`, or None if it is to be taken as any other."""

    @abstractmethod
    def growable(self, iterable: Value, origins: Origins = None) -> Value:
        """A new list of any length. If `origins` were fixed, its length would be known."""

    # Position

    @property
    def site(self) -> Origin:
        """Names this place in the source, and how we came here, the same way in each attempt."""
        node = self.node
        place = self.scope.home.source.file, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        return Origin("grows", (place, self.trail))

    @property
    def span(self) -> Span:
        scope = self.scope
        if self.node not in scope.spans:
            scope.spans[self.node] = scope.home.source.span(self.node, scope.function, scope.caller)
        return scope.spans[self.node]

    @property
    def numba(self) -> Dialect | None:
        """If the code at hand follows Numba's rules."""
        return self.scope.home.dialect

    @contextmanager
    def at(self, node: Located, scope: Scope | None = None) -> Iterator[None]:
        saved = self.node, self.scope
        self.node, self.scope = node, scope or self.scope
        try:
            yield
        finally:
            self.node, self.scope = saved

    @contextmanager
    def following(self, step: Hashable, copies: int = 1) -> Iterator[None]:
        saved = self.trail, self.copies
        self.trail, self.copies = (*self.trail, step), self.copies * copies
        try:
            yield
        finally:
            self.trail, self.copies = saved

    @contextmanager
    def in_getter(self) -> Iterator[None]:
        self.getters += 1
        try:
            yield
        finally:
            self.getters -= 1

    # Emitting

    @contextmanager
    def into(self, block: list[n.Stmt] | None = None, conditional: bool = False) -> Iterator[list[n.Stmt]]:
        """Sends statements to another block, by default a new one."""
        if self.depth >= limits.NESTING:
            raise self.error(f"this is nested more than {limits.NESTING} deep", "Split it into separate statements.")
        saved = self.block, self.conditional, self.depth
        self.block = [] if block is None else block
        self.conditional |= conditional
        self.depth += 1
        try:
            yield self.block
        finally:
            self.block, self.conditional, self.depth = saved

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """What is emitted is kept only if nothing is raised."""
        start, variables = len(self.block), dict(self.scope.variables)
        block, scope = self.block, self.scope
        try:
            yield
        except Unreachable:
            raise
        except Exception:
            del block[start:]
            scope.variables = variables
            raise

    def emit(self, stmt: n.Stmt) -> None:
        self.block.append(replace(stmt, span=self.span))

    def copy(self, expr: n.Expr, name: str = "value") -> n.Var:
        var = build.temporary(name, expr.type)
        self.emit(n.Assign(var, expr))
        return var

    def let(self, expr: n.Expr, name: str = "value") -> n.Expr:
        """Evaluates `expr` here and now, unless it is trivial."""
        return expr if isinstance(expr, n.Var | n.Const | n.Extent) else self.copy(expr, name)

    def check(self, condition: n.Expr, error: type[Exception], *message: str | n.Expr) -> None:
        if condition != build.TRUE:
            text = tuple(part if isinstance(part, str) else n.Formatted(part) for part in message)
            self.emit(n.Check(condition, n.Fault(error, text)))

    @contextmanager
    def loops(self, shape: Sequence[n.Expr], start: n.Expr = build.ZERO) -> Iterator[tuple[n.Var, ...]]:
        """Emits a nest of loops over a shape. The outermost begins at `start`."""
        indices = tuple(build.temporary("ijklmn"[axis % 6]) for axis in range(len(shape)))
        with self.into() as body:
            yield indices
        for axis in reversed(range(len(shape))):
            body = [build.loop(indices[axis], build.ZERO if axis else start, shape[axis], *body, span=self.span)]
        self.block += body

    # Giving up

    def error(self, message: str, *notes: str) -> CompileError:
        return CompileError(message, self.span, *notes)

    def warn(self, message: str) -> None:
        self.warnings.setdefault((message, self.span.line), (message, self.span))

    def fail(self, error: type[BaseException], message: str) -> NoReturn:
        """Raises at run time, if control gets here."""
        self.emit(n.Raise(n.Fault(error, (message,))))
        raise Unreachable

    def misfit(self, error: type[Exception], message: str, *notes: str) -> NoReturn:
        """A wrong rank or length. A run-time condition may be there to keep control away, so it gets the chance."""
        if self.conditional or self.scope.may_have_left():
            self.fail(error, message)
        raise self.error(message, *notes)

    def length_origins(self, sites: Sites) -> Origins:
        return unite(*map(self.lengths.get, sites))

    def try_to_fix(self, origins: Origins) -> None:
        """Starts again with these as constants. Returns if there is nothing to gain."""
        if origins and not origins <= self.fixed:
            self.fixed |= origins
            raise Restart
