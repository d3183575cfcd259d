"""The one generic traversal, so that a pass names only the nodes that it cares about.

It refuses whatever its tables lack. Taken for a leaf, a new node would hide what it reads from every pass.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError

N = TypeVar("N")
T = TypeVar("T")


class Parts(NamedTuple):
    """The fields of a node that hold other nodes."""

    operands: tuple[str, ...] = ()  # what it evaluates
    sets: tuple[str, ...] = ()  # variables
    blocks: tuple[str, ...] = ()


PARTS: dict[type, Parts] = {
    **dict.fromkeys((n.Var, n.Array, n.Const, n.ThreadCount, str, type(None)), Parts()),
    n.Op: Parts(("args",)),
    n.Cast: Parts(("value",)),
    n.Select: Parts(("condition", "if_true", "if_false")),
    n.Load: Parts(("array", "indices")),
    n.Extent: Parts(("array",)),
    n.Disjoint: Parts(("arrays",)),
    n.Dense: Parts(("array", "shape")),
    n.Formatted: Parts(("value",)),
    n.Fault: Parts(("message",)),
    n.Index: Parts(("value",)),
    n.Slice: Parts(("start", "stop", "step")),
    n.Axis: Parts(("extent", "step")),
    n.Assign: Parts(("value",), sets=("var",)),
    n.Store: Parts(("value", "target")),
    n.Allocate: Parts(("shape",), sets=("array",)),
    n.Reserve: Parts(("array", "rows")),
    n.Subscript: Parts(("base", "items"), sets=("array",)),
    n.View: Parts(("base", "origin", "axes"), sets=("array",)),
    n.Put: Parts(("shelf", "index", "array")),
    n.Take: Parts(("shelf", "index"), sets=("array",)),
    n.If: Parts(("condition",), blocks=("then", "otherwise")),
    n.For: Parts(("start", "stop", "step"), sets=("var",), blocks=("body",)),
    n.While: Parts(("condition",), blocks=("body",)),
    n.Return: Parts(("values",)),
    n.Call: Parts(("args",), sets=("results",)),  # not the callee, which is a scope of its own
    n.Raise: Parts(("fault",)),
    n.Check: Parts(("condition", "fault")),
    n.Print: Parts(("text",)),
    n.Prefetch: Parts(("array", "indices")),
    n.Pick: Parts(("ways", "remaining", "cycles", "least"), sets=("way", "count")),
    **dict.fromkeys((n.Break, n.Continue, n.Breakpoint, n.Tally, n.Placeholder), Parts()),
    n.Function: Parts(sets=("params",), blocks=("body",)),
}


class _ByKind(dict[type, T]):
    """Something that follows from the `Parts` of each kind of node, worked out when the kind is first met."""

    def __init__(self, derive: Callable[[Parts], T]) -> None:
        self.derive = derive

    def __missing__(self, kind: type) -> T:
        parts = PARTS.get(n.Placeholder if issubclass(kind, n.Placeholder) else kind)
        if parts is None:
            raise InternalError(f"traversal does not know the parts of a {kind.__name__}")
        return self.setdefault(kind, self.derive(parts))


def _all(parts: Parts) -> tuple[str, ...]:
    return parts.sets + parts.operands + parts.blocks


def _getter(names: tuple[str, ...]) -> Callable[[Any], tuple[Any, ...]] | None:
    if not names:
        return None
    get = operator.attrgetter(*names)
    return get if len(names) > 1 else lambda node: (get(node),)


_ALL = _ByKind(_all)
_SETS, _OPERANDS, _BLOCKS = (_ByKind(operator.attrgetter(role)) for role in ("sets", "operands", "blocks"))
_LAST_FIRST = _ByKind(lambda parts: _getter(_all(parts)[::-1]))
_VARIABLES = frozenset((n.Var, n.Array))


def remembered(question: Callable[[N], T]) -> Callable[[N], T]:
    """Keeps each answer on its node, which never changes and mostly outlives a pass. Callers must not change it."""
    key = f"{question.__module__}.{question.__name__}"

    @wraps(question)
    def ask(node: Any) -> Any:
        try:
            return node.__dict__[key]
        except KeyError:
            answer = node.__dict__[key] = question(node)
            return answer

    return ask


def walk(root: object) -> list[object]:
    """Every node in `root`, which may be a node or a tuple of them, parents first."""
    if type(root) is not tuple:
        return [root, *_below(root)] if _LAST_FIRST[type(root)] else [root]
    found: list[object] = []
    for item in root:
        found += walk(item)
    return found


@remembered
def _below(root: Any) -> list[object]:
    found: list[object] = []
    if _BLOCKS[type(root)]:
        for name in _ALL[type(root)]:
            found += walk(getattr(root, name))
        return found
    pending: list[Any] = [*_LAST_FIRST[type(root)](root)]  # type: ignore[misc]
    while pending:  # an expression may be deeper than Python's stack
        node = pending.pop()
        kind = type(node)
        if kind is tuple:
            pending += node[::-1]
        else:
            found.append(node)
            if children := _LAST_FIRST[kind]:
                pending += children(node)
    return found


def find(root: object, kind: type[T]) -> list[T]:
    if issubclass(kind, n.Stmt) and isinstance(root, n.Stmt | tuple):
        return [stmt for stmt in statements(root if isinstance(root, tuple) else (root,)) if isinstance(stmt, kind)]
    return [node for node in walk(root) if isinstance(node, kind)]


def blocks(stmt: n.Stmt) -> Sequence[n.Block]:
    names = _BLOCKS[type(stmt)]
    return [getattr(stmt, name) for name in names] if names else ()


def statements(block: Iterable[n.Stmt]) -> list[n.Stmt]:
    """Every statement at any depth, in source order."""
    found = []
    for stmt in block:
        found.append(stmt)
        if _BLOCKS[type(stmt)]:
            found += _inside(stmt)
    return found


@remembered
def _inside(stmt: n.Stmt) -> list[n.Stmt]:
    found = []
    for block in blocks(stmt):
        found += statements(block)
    return found


def contains(block: Iterable[n.Stmt], *kinds: type) -> bool:
    return any(issubclass(kind, kinds) for kind in set(map(type, statements(block))))


@remembered
def bound_by(stmt: n.Stmt) -> tuple[n.Var | n.Array, ...]:
    """The variables that this statement itself sets."""
    found: tuple[n.Var | n.Array, ...] = ()
    for name in _SETS[type(stmt)]:
        held = getattr(stmt, name)
        found += held if type(held) is tuple else (held,)
    return found


@remembered
def operands(stmt: n.Stmt) -> tuple[object, ...]:
    """What this statement itself evaluates: neither the variables that it sets nor its blocks."""
    return tuple([getattr(stmt, name) for name in _OPERANDS[type(stmt)]])


def variables(root: object) -> dict[n.Var | n.Array, None]:
    """Every variable mentioned. A dict, since an ordered set keeps compilation repeatable."""
    found: dict[Any, None] = {}
    for item in root if type(root) is tuple else (root,):
        kind = type(item)
        if kind in _VARIABLES:
            found[item] = None
        elif kind is tuple:
            found |= variables(item)
        elif _LAST_FIRST[kind]:
            found |= _variables_below(item)
    return found


@remembered
def _variables_below(root: object) -> dict[Any, None]:
    return {node: None for node in _below(root) if type(node) in _VARIABLES}


@remembered
def used_by(stmt: n.Stmt) -> Mapping[n.Var | n.Array, None]:
    """The variables in its operands."""
    return variables(operands(stmt))


def bound_in(block: Iterable[n.Stmt]) -> dict[n.Var | n.Array, None]:
    found: dict[n.Var | n.Array, None] = {}
    for stmt in block:
        found |= _bound_within(stmt)
    return found


@remembered
def _bound_within(stmt: n.Stmt) -> dict[n.Var | n.Array, None]:
    found = dict.fromkeys(bound_by(stmt))
    for block in blocks(stmt):
        found |= bound_in(block)
    return found


def read_in(block: Iterable[n.Stmt]) -> dict[n.Var | n.Array, None]:
    found: dict[n.Var | n.Array, None] = {}
    for stmt in statements(block):
        found.update(used_by(stmt))
    return found


def _map_fields(node: T, names: Iterable[str], change: Callable[[Any], Any]) -> T:
    copy = None
    for name in names:
        if (new := change(old := getattr(node, name))) is not old:
            if copy is None:  # several times quicker than `replace`, and no node checks its fields
                copy, fields = object.__new__(type(node)), node.__dict__
                copy.__dict__.update({each: fields[each] for each in node.__dataclass_fields__})  # type: ignore[attr-defined]
            copy.__dict__[name] = new
    return node if copy is None else copy


def same_or_new(old: tuple[T, ...], new: list[T]) -> tuple[T, ...]:
    return old if len(new) == len(old) and all(map(operator.is_, new, old)) else tuple(new)


def map_parts(node: T, change: Callable[[Any], Any]) -> T:
    """`node` with `change` applied to each direct part. The same object if nothing changed."""
    if isinstance(node, tuple):
        return same_or_new(node, [*map(change, node)])  # type: ignore[return-value]
    names = _ALL[type(node)]
    return _map_fields(node, names, change) if names else node


def rewrite(root: T, rule: Callable[[Any], Any]) -> T:
    """Applies `rule` to every node, children first."""

    def visit(node: Any) -> Any:
        if type(node) is tuple:
            return same_or_new(node, [*map(visit, node)])
        names = _ALL[type(node)]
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
    return _map_fields(stmt, _OPERANDS[type(stmt)], change)


def map_bound(stmt: S, change: Callable[[Any], Any]) -> S:
    return _map_fields(stmt, _SETS[type(stmt)], change)


def map_blocks(stmt: S, change: Callable[[n.Block], n.Block]) -> S:
    names = _BLOCKS[type(stmt)]
    return _map_fields(stmt, names, change) if names else stmt


def rewrite_statements(block: n.Block, rule: Callable[[n.Stmt], n.Stmt | n.Block]) -> n.Block:
    """Replaces every statement, innermost first, by the statement or block that `rule` gives for it."""
    result: list[n.Stmt] = []
    for stmt in block:
        new = rule(map_blocks(stmt, lambda inner: rewrite_statements(inner, rule)) if _BLOCKS[type(stmt)] else stmt)
        result += new if isinstance(new, tuple) else (new,)
    return same_or_new(block, result)


def cold(block: n.Block) -> n.Block:
    return rewrite_statements(block, lambda stmt: replace(stmt, cold=True) if isinstance(stmt, n.For) else stmt)


def swap(block: n.Block, old: n.Stmt, new: n.Stmt | n.Block) -> n.Block:
    """Replaces that very statement, at any depth."""
    return rewrite_statements(block, lambda stmt: new if stmt is old else stmt)


def renamed(block: n.Block, local: Iterable[n.Var | n.Array]) -> n.Block:
    """A copy of `block` with new variables for those in `local`."""
    return substitute(block, {variable: replace(variable) for variable in local})
