"""Fold constants, propagate copies and index arithmetic, and reuse values that are already in a variable.

After this, a subscript is written in terms of loop variables, extents and loaded values, however the user
spelled it. A loop's bounds neither load nor change as it runs, so they can be repeated.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.fold import fold, preserves_value
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.traverse import (
    bound_in,
    find,
    map_blocks,
    map_operands,
    map_parts,
    rewrite_statements,
    substitute,
    variables,
    walk,
)

_CHEAP = frozenset(
    ("add", "sub", "mul", "neg", "min", "max", "floordiv", "mod", "shl", "shr", "and", "or", "not"),
) | {"lt", "le", "gt", "ge", "eq", "ne", "in_range", "expected"}
_MAX_PROPAGATED = 48  # nodes
_CONDITION_FACTOR = 4  # a border test has two comparisons for each axis


def simplify(function: n.Function) -> n.Function:
    return replace(function, body=simplified(function.body, reassigned(function.body, function.params)))


def tidy(function: n.Function) -> n.Function:
    """Once no analysis is left to feed, a named value is better left with its name."""
    simplifier = _Simplifier(reassigned(function.body, function.params), (), max_propagated=0)
    return replace(function, body=live_part(simplifier.block(function.body, {})))


def simplified(
    block: n.Block, changing: Collection[Variable], frozen: Collection[n.Array] = (), needed: Collection[Variable] = ()
) -> n.Block:
    """Nothing in `block` stores into the arrays `frozen`. The variables `needed` are read after it."""
    return live_part(_Simplifier(changing, frozen).block(_with_named_offsets(block), {}), needed)


def _with_named_offsets(block: n.Block) -> n.Block:
    """`at = offsets[k] + i` becomes `offset = offsets[k]; at = offset + i`, in which analyses can see `i`."""
    subscripts = set(variables(tuple(element.indices for element in find(block, n.Load))))
    for stmt in reversed(find(block, n.Assign)):
        if stmt.var in subscripts and not find(stmt.value, n.Load):
            subscripts.update(variables(stmt.value))

    def split(stmt: n.Stmt) -> n.Stmt | n.Block:
        if not isinstance(stmt, n.Assign) or stmt.var not in subscripts:
            return stmt
        terms = _terms(stmt.value)
        names = {term: b.temporary("offset", term.type) for term in terms if find(term, n.Load)}
        if not names or not any(find(term, n.Var) for term in terms if term not in names):
            return stmt
        return *(n.Assign(var, term, span=stmt.span) for term, var in names.items()), substitute(stmt, names)

    return rewrite_statements(block, split)


def _terms(expr: n.Expr) -> list[n.Expr]:
    """The operands of a tree of integer sums and products."""
    if isinstance(expr, n.Cast) and preserves_value(expr):
        return _terms(expr.value)
    if isinstance(expr, n.Op) and expr.name in ("add", "sub", "mul") and expr.type.is_integer:
        return [term for arg in expr.args for term in _terms(arg)]
    return [expr]


class _Simplifier:
    def __init__(
        self, changing: Collection[Variable], frozen: Collection[n.Array], max_propagated: int = _MAX_PROPAGATED
    ) -> None:
        self.changing, self.frozen, self.max_propagated = changing, frozen, max_propagated
        self.known: dict[n.Expr, n.Expr] = {}  # variables and extents, and what to write for them
        self.done: dict[int, tuple[object, Any]] = {}

    def step(self, node: Any) -> Any:
        """Propagated values are shared by their uses, so each node is gone through once."""
        kind = type(node)
        if kind is n.Var or kind is n.Extent:
            return self.known.get(node, node)
        if kind is n.Const or kind is n.Array or kind is str:
            return node
        if kind is tuple:
            return map_parts(node, self.step)
        if id(node) not in self.done:
            self.done[id(node)] = node, fold(map_parts(node, self.step))
        return self.done[id(node)][1]

    def is_steady(self, expr: n.Expr) -> bool:
        """Whether it has the same value wherever it is in scope."""
        return not any(
            node.array not in self.frozen
            if isinstance(node, n.Load)
            else isinstance(node, Variable) and node in self.changing
            for node in walk(expr)
        )

    def is_cheap(self, expr: n.Expr) -> bool:
        if isinstance(expr, n.Var | n.Const | n.Extent):
            return True
        limit = self.max_propagated * (_CONDITION_FACTOR if expr.type.is_bool else 1)
        for count, node in enumerate(walk(expr)):
            match node:
                case n.Op(name, args) if name in _CHEAP and args[0].type.name in ("int64", "bool"):
                    pass
                case n.Op(name, args) if name in _CHEAP and node.type.is_bool and not args[0].type.is_float:
                    pass
                case n.Cast() if preserves_value(node):
                    pass
                case n.Op() | n.Cast() | n.Load():
                    return False
            if count > limit:
                return False
        return True

    def block(self, block: n.Block, available: dict[n.Expr, n.Expr]) -> n.Block:
        """`available` holds the values that are in variables, and the conditions that were checked."""
        result: list[n.Stmt] = []
        pending = list(reversed(block))

        def named(expr: n.Expr) -> n.Expr:
            if self.is_steady(expr) and self.is_cheap(expr):
                return expr
            result.append(n.Assign(var := b.temporary("bound"), expr, span=stmt.span))
            return var

        while pending:
            stmt = map_operands(pending.pop(), self.step)
            match stmt:
                case n.Assign(var, value) if var not in self.changing and self.is_steady(value):
                    if value in available or self.is_cheap(value):
                        self.known[var] = available.get(value, value)
                    else:
                        available[value] = var
                case n.Check(condition) if isinstance(condition, n.Const) and condition.value:
                    continue
                case n.Check(condition) if self.is_steady(condition):
                    if available.get(condition) is b.TRUE:
                        continue
                    available[condition] = b.TRUE
                case n.If(n.Const(taken), then, otherwise):
                    pending += reversed(then if taken else otherwise)
                    continue
                case n.If(condition, (n.Raise(fault),) as side, rest) | n.If(
                    condition, rest, (n.Raise(fault),) as side
                ):
                    passes = b.negate(condition) if side is stmt.then else condition
                    pending += (*reversed(rest), n.Check(passes, fault, span=side[0].span))
                    continue
                case n.Allocate(array, shape, limit=0) if array not in self.changing:
                    stmt = replace(stmt, shape=tuple(map(named, shape)))
                    self.known |= zip(b.shape(array), stmt.shape, strict=True)
                case n.For(_, start, stop, step):
                    if start == b.ZERO and step == b.ONE and isinstance(stop, n.Op) and stop.name == "max":
                        stop = stop.args[0] if stop.args[1] == b.ZERO else stop
                    start, stop, step = (named(e) if self.may_change(e, stmt) else e for e in (start, stop, step))
                    stmt = replace(stmt, start=start, stop=stop, step=step)
            stmt = map_blocks(stmt, lambda inner: self.block(inner, dict(available)))
            result.append(stmt)
        return tuple(result)

    def may_change(self, bound: n.Expr, loop: n.Stmt) -> bool:
        """Whether evaluating a bound again, inside its loop, could give another value."""
        changing = [variable for variable in variables(bound) if variable in self.changing]
        return bool(find(bound, n.Load) or (changing and not bound_in((loop,)).keys().isdisjoint(changing)))
