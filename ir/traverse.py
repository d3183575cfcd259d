"""The one generic traversal, so that a pass names only the nodes that it cares about."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar, cast

from hybrid.ir import nodes as n

T = TypeVar("T")

_PARTS: dict[type, tuple[str, ...]] = {
    n.Op: ("args",),
    n.Cast: ("value",),
    n.Select: ("condition", "if_true", "if_false"),
    n.Load: ("array", "indices"),
    n.Extent: ("array",),
    n.Disjoint: ("arrays",),
    n.Formatted: ("value",),
    n.Fault: ("message",),
    n.Index: ("value",),
    n.Slice: ("start", "stop", "step"),
    n.Axis: ("extent", "step"),
    n.Assign: ("var", "value"),
    n.Store: ("value", "target"),
    n.Allocate: ("array", "shape"),
    n.Subscript: ("array", "base", "items"),
    n.View: ("array", "base", "origin", "axes"),
    n.If: ("condition", "then", "otherwise"),
    n.For: ("var", "start", "stop", "step", "body"),
    n.While: ("condition", "body"),
    n.Return: ("values",),
    n.Call: ("args", "results"),  # not the callee, which is a scope of its own
    n.Raise: ("fault",),
    n.Check: ("condition", "fault"),
    n.Print: ("text",),
    n.Prefetch: ("array", "indices"),
    n.Function: ("params", "body"),
}
_FIELDS = {kind: tuple(field.name for field in fields(kind)) for kind in _PARTS}
_BLOCKS: dict[type, tuple[str, ...]] = {n.If: ("then", "otherwise"), n.For: ("body",), n.While: ("body",)}
_VARIABLES = frozenset((n.Var, n.Array))
_BOUND = ("var", "results")


def _last_first(names: tuple[str, ...]) -> Callable[[Any], tuple[Any, ...]]:
    get = operator.attrgetter(*reversed(names))
    return get if len(names) > 1 else lambda node: (get(node),)


_CHILDREN = {kind: _last_first(names) for kind, names in _PARTS.items()}


def walk(root: object) -> list[object]:
    """Every node in `root`, which may be a node or a tuple of them, parents first."""
    found: list[object] = []
    pending: list[Any] = [root]
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind is tuple:
            pending += node[::-1]
        else:
            found.append(node)
            if kind in _CHILDREN:
                pending += _CHILDREN[kind](node)
    return found


def find(root: object, kind: type[T]) -> list[T]:
    if issubclass(kind, n.Stmt) and isinstance(root, n.Stmt | tuple):
        return [stmt for stmt in statements(root if isinstance(root, tuple) else (root,)) if isinstance(stmt, kind)]
    return [node for node in walk(root) if isinstance(node, kind)]


def blocks(stmt: n.Stmt) -> list[n.Block]:
    return [getattr(stmt, name) for name in _BLOCKS.get(type(stmt), ())]


def statements(block: Iterable[n.Stmt]) -> list[n.Stmt]:
    """Every statement at any depth, in source order."""
    found = []
    for stmt in block:
        found.append(stmt)
        for name in _BLOCKS.get(type(stmt), ()):
            found += statements(getattr(stmt, name))
    return found


def contains(block: Iterable[n.Stmt], *kinds: type) -> bool:
    return any(isinstance(stmt, kinds) for stmt in statements(block))


def bound_by(stmt: n.Stmt) -> tuple[n.Var | n.Array, ...]:
    """The variables that this statement itself sets."""
    if isinstance(stmt, n.Assign | n.For):
        return (stmt.var,)
    if isinstance(stmt, n.Allocate | n.Subscript | n.View):
        return (stmt.array,)
    return stmt.results if isinstance(stmt, n.Call) else ()


def _operand_names(kind: type) -> list[str]:
    skipped = (*_BLOCKS.get(kind, ()), *_BOUND, *(() if kind is n.Prefetch else ("array",)))
    return [name for name in _PARTS[kind] if name not in skipped]


_OPERANDS = {kind: _operand_names(kind) for kind in _PARTS}


def operands(stmt: n.Stmt) -> tuple[object, ...]:
    """What this statement itself evaluates: neither the variables that it sets nor its blocks."""
    return tuple(getattr(stmt, name) for name in _OPERANDS.get(type(stmt), ()))


def variables(root: object) -> dict[n.Var | n.Array, None]:
    """Every variable mentioned. A dict, since an ordered set keeps compilation repeatable."""
    return {node: None for node in walk(root) if type(node) in _VARIABLES}  # type: ignore[misc]


def bound_in(block: Iterable[n.Stmt]) -> dict[n.Var | n.Array, None]:
    return {variable: None for stmt in statements(block) for variable in bound_by(stmt)}


def read_in(block: Iterable[n.Stmt]) -> dict[n.Var | n.Array, None]:
    return variables(tuple(operands(stmt) for stmt in statements(block)))


def _map_fields(node: T, names: Iterable[str], change: Callable[[Any], Any]) -> T:
    changed = {}
    for name in names:
        if (new := change(old := getattr(node, name))) is not old:
            changed[name] = new
    if not changed:
        return node
    return type(node)(**{name: getattr(node, name) for name in _FIELDS[type(node)]} | changed)


def same_or_new(old: tuple[T, ...], new: list[T]) -> tuple[T, ...]:
    return old if len(new) == len(old) and all(map(operator.is_, new, old)) else tuple(new)


def map_parts(node: T, change: Callable[[Any], Any]) -> T:
    """`node` with `change` applied to each direct part. The same object if nothing changed."""
    if isinstance(node, tuple):
        return cast(T, same_or_new(node, [change(item) for item in node]))
    return _map_fields(node, _PARTS.get(type(node), ()), change)


def rewrite(root: T, rule: Callable[[Any], Any]) -> T:
    """Applies `rule` to every node, children first."""

    def visit(node: Any) -> Any:
        if type(node) is tuple:
            return map_parts(node, visit)
        names = _PARTS.get(type(node))
        return rule(_map_fields(node, names, visit) if names else node)

    return cast(T, visit(root))


def substitute(root: T, replacements: Mapping[Any, Any]) -> T:
    """Replaces variables, or whole expressions, outermost first."""
    kinds = {type(key) for key in replacements}

    def visit(node: Any) -> Any:
        if type(node) in kinds and node in replacements:
            return replacements[node]
        return map_parts(node, visit)

    return cast(T, visit(root)) if replacements else root


S = TypeVar("S", bound=n.Stmt)


def map_operands(stmt: S, change: Callable[[Any], Any]) -> S:
    return _map_fields(stmt, _OPERANDS.get(type(stmt), ()), change)


def map_blocks(stmt: S, change: Callable[[n.Block], n.Block]) -> S:
    return _map_fields(stmt, _BLOCKS.get(type(stmt), ()), change)


def rewrite_statements(block: n.Block, rule: Callable[[n.Stmt], n.Stmt | n.Block]) -> n.Block:
    """Replaces every statement, innermost first, by the statement or block that `rule` gives for it."""
    result: list[n.Stmt] = []
    for stmt in block:
        new = rule(map_blocks(stmt, lambda inner: rewrite_statements(inner, rule)))
        result += new if isinstance(new, tuple) else (new,)
    return same_or_new(block, result)


def swap(block: n.Block, old: n.Stmt, new: n.Stmt | n.Block) -> n.Block:
    """Replaces that very statement, at any depth."""
    return rewrite_statements(block, lambda stmt: new if stmt is old else stmt)


def renamed(block: n.Block, local: Iterable[n.Var | n.Array]) -> n.Block:
    """A copy of `block` with new variables for those in `local`."""
    return substitute(block, {variable: replace(variable) for variable in local})
