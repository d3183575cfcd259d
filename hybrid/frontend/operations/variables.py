"""Reading and assigning names."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hybrid.base import probes
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.source.namespace import KEYWORDS, user_globals
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.inputs import Unusable
from hybrid.frontend.state.scope import Binding, Path, Scope
from hybrid.frontend.state.values import (
    ABSENT,
    Absent,
    Conflict,
    Either,
    Generator,
    Group,
    Kind,
    Known,
    Lazy,
    Method,
    Scalar,
    Stored,
    Value,
    as_element,
    case_of,
    constant,
    describe,
    from_expr,
    is_kind,
    is_number,
    map_leaves,
    operands_of,
    origins_of,
    type_of,
    weakened,
)
from hybrid.ir import build, traverse
from hybrid.ir import nodes as n
from hybrid.ir.types import INT, ScalarType, Type

T = TypeVar("T")
Place = Callable[[Path, Type], n.Var | n.Array]
Pair = tuple[Scalar | Stored, Value]
MISSING = Known(probes.MISSING)

# Reading


@contextmanager
def reading_inputs(cx: Context, *notes: str) -> Iterator[None]:
    try:
        yield
    except Unusable as problem:
        raise cx.error(str(problem), *notes) from None


def look_up(cx: Context, name: str) -> Value:
    scope: Scope | None = cx.scope
    while scope is not None:
        if name in scope.names:
            return _read_local(cx, scope, name)
        scope = scope.parent
    home = cx.scope.home
    with reading_inputs(cx, *hidden_keyword(name)):
        if name in home.function.__code__.co_freevars:
            value = cx.inputs.cell(home.function, home.probe, name)
            if value == MISSING:
                raise cx.error(f"the enclosing function has not assigned `{name}` yet")
            return value
        namespace = user_globals(home.function)
        if home.is_library and not isinstance(known := namespace.get(name, probes.MISSING), np.ndarray):
            value = constant(known)
        else:
            value = cx.inputs.load(name, probes.Global(namespace, name))
    if value != MISSING:
        return value
    builtins = getattr(home.function, "__builtins__")  # noqa: B009  # not in the stubs of every version
    if name in builtins or name in KEYWORDS:
        return Known(builtins[name] if name in builtins else KEYWORDS[name])
    similar = difflib.get_close_matches(name, [*cx.scope.names, *namespace, *KEYWORDS], 1)
    raise cx.error(f"name `{name}` is not defined", *(f"Did you mean `{other}`?" for other in similar))


def hidden_keyword(name: str) -> tuple[str, ...]:
    note = f"Your own `{name}` hides the keyword of that name: rename it, or write `hybrid.{name}`."
    return (note,) if name in KEYWORDS else ()


def _read_local(cx: Context, scope: Scope, name: str) -> Value:
    binding = scope.variables.get(name)
    unbound = f"cannot access local variable '{name}' where it is not associated with a value"
    if binding is None:
        cx.fail(UnboundLocalError, unbound)
    if scope.finished and operands_of(binding.value):
        raise cx.error(f"`{name}` belongs to `{scope.function}`, which has returned", "Pass it as an argument.")
    if not binding.certain:
        cx.check(scope.flag(name), UnboundLocalError, unbound)
    return usable(cx, binding.value, f"`{name}`" if name.isidentifier() else "the result")


def usable(cx: Context, value: Value, subject: str) -> Value:
    if isinstance(value, Conflict):
        cx.try_to_fix(value.origins)
        raise cx.error(
            f"{subject} {value.reason}",
            "Give it one type on every path.",
        )
    return value


# Keeping values while other things change


def snapshot(cx: Context, value: Value, names: Collection[str] | None = None) -> Value:
    """The value as it is now, proof against stores, and against assignments to `names` (by default, to any)."""

    def endangered(node: object) -> bool:
        if isinstance(node, n.Var | n.Array):
            return node in cx.scope.owners and (names is None or cx.scope.owners[node] in names)
        return _raises(node)

    def keep(leaf: Value) -> Value:
        if isinstance(leaf, Scalar) and any(map(endangered, traverse.walk(leaf.expr))):
            return replace(leaf, expr=cx.copy(leaf.expr))
        if isinstance(leaf, Stored) and endangered(leaf.array):
            array = replace(leaf.array, temporary=True)
            cx.emit(build.alias(array, leaf.array))
            return replace(leaf, array=array, subscript=None)
        if isinstance(leaf, Stored):
            return replace(leaf, subscript=None)  # the same subscript may now name another view
        if isinstance(leaf, Generator):
            return replace(leaf, iterable=snapshot(cx, leaf.iterable, names))
        if isinstance(leaf, Method):
            return replace(leaf, owner=snapshot(cx, leaf.owner, names))
        return arrays.copy(cx, leaf) if isinstance(leaf, Lazy) else leaf

    return map_leaves(value, keep)


def settle(cx: Context, value: Value) -> Value:
    """Evaluates what may raise, so that the value can be dropped or used twice."""

    def evaluate(leaf: Value) -> Value:
        if isinstance(leaf, Scalar) and may_raise(leaf.expr):
            return scalars.evaluated(cx, leaf)
        return leaf

    return map_leaves(value, evaluate)


def may_raise(expr: n.Expr) -> bool:
    return any(map(_raises, traverse.walk(expr)))


def _raises(node: object) -> bool:
    return isinstance(node, n.Load) or (isinstance(node, n.Op | n.Cast) and node.checked)


def in_order(cx: Context, earlier: Value, compute: Callable[[], T]) -> tuple[Value, T]:
    """Runs `compute`. If that writes or prints, `earlier` is evaluated ahead of it."""
    effects, position = cx.effects, len(cx.block)
    later = compute()
    if cx.effects != effects:
        with cx.into() as ahead:
            earlier = snapshot(cx, earlier)
        cx.block[position:position] = ahead
    return earlier, later


def keepable(cx: Context, value: Value) -> Value:
    """The value in a form that can be named, passed or returned."""
    match value:
        case Group(cls, items) if issubclass(cls, tuple | list | range | slice | str | n.Formatted | Kind):
            return replace(value, items=tuple(keepable(cx, item) for item in items))
        case Group() | Generator():
            raise cx.error(f"{describe(value)} cannot be kept for later", "Loop over it where it is made.")
        case Method(name=name):
            raise cx.error(f"the method `{name}` cannot be kept for later", f"Call it: `.{name}()`.")
    return arrays.in_memory(cx, value)


# Assigning


def placed(value: Value, place: Place, path: Path = ()) -> Value:
    """A value like this one, whose run-time parts are the variables that `place` gives."""
    match value:
        case Scalar(expr, origins, enum):
            var = place(path, expr.type)
            assert isinstance(var, n.Var)
            return Scalar(var, origins, enum)
        case Stored(array):
            new = place(path, array.type)
            assert isinstance(new, n.Array)
            return replace(value, array=new, subscript=None)
        case Group(_, items):
            return replace(value, items=tuple(placed(item, place, (*path, i)) for i, item in enumerate(items)))
    return value


def paired(target: Value, source: Value) -> Iterator[Pair]:
    """Each run-time part of `target`, with the part of `source` that goes there."""
    if isinstance(target, Scalar | Stored):
        yield target, source
    elif isinstance(target, Group):
        if target.cls is Either and source != ABSENT:
            source = _in_cases_of(target, source)
        for i, item in enumerate(target.items):
            yield from paired(item, source.items[i] if isinstance(source, Group) else source)


def _in_cases_of(either: Group, source: Value) -> Group:
    """With nothing in the cases that it lacks."""
    order = [case_of(case) for case in either.items[1:]]
    tag, *cases = source.items if is_kind(source, Either) else (Known(0), source)
    cases = [case if case_of(case) in order else as_element(case) for case in cases]
    numbers = [order.index(case_of(case)) for case in cases]
    if isinstance(tag, Known):
        tag = Known(numbers[tag.value])
    elif isinstance(tag, Scalar) and numbers != list(range(len(numbers))):
        renumbered = build.lift(numbers[0])
        for old, new in list(enumerate(numbers))[1:]:
            renumbered = build.select(build.test("eq", tag.expr, old), new, renumbered)
        tag = Scalar(renumbered)
    by_number = dict(zip(numbers, cases, strict=True))
    return Group(Either, (tag, *(by_number.get(number, ABSENT) for number in range(len(order)))))


def transfer(cx: Context, target: Value, source: Value) -> None:
    """Assigns the variables of `target`, which is at least as general as `source`."""
    pairs = list(paired(target, source))
    for part, given in _proof_against_each_other(cx, pairs) if len(pairs) > 1 else pairs:
        if isinstance(part, Stored):
            if isinstance(given, Absent):
                cx.emit(n.Allocate(part.array, (build.ZERO,) * len(part.sizes), zeroed=True))
            elif isinstance(given, Stored) and given.array is not part.array:
                cx.emit(build.alias(part.array, given.array))
        elif given != part:
            assert isinstance(part.expr, n.Var)
            number = Known(False) if isinstance(given, Absent) else scalars.as_number(cx, given)
            cx.emit(n.Assign(part.expr, scalars.convert(cx, number, part.expr.type, strict=True)))


def _proof_against_each_other(cx: Context, pairs: Sequence[Pair]) -> list[Pair]:
    """A name's variables are reused when its form changes, as from a tuple to a tuple that may be None."""
    overwritten: set[object] = set()
    safe = []
    for part, given in pairs:
        if operands_of(given) != operands_of(part):
            if not overwritten.isdisjoint(traverse.variables(tuple(operands_of(given)))):
                given = snapshot(cx, given)
            overwritten.update(operands_of(part))
        safe.append((part, given))
    return safe


def has_slot(scope: Scope, value: Value) -> bool:
    """Whether `bind` also assigns this constant to a variable, for the debugger to show."""
    if scope.hidden or not isinstance(value, Known) or not is_number(value):
        return False
    return type_of(value) != INT or scalars.fits(value, INT)


def bind(cx: Context, name: str, value: Value, since: int | None = None) -> None:
    """`name = value`. The statements of the current block from `since` on computed the value."""
    scope = cx.scope
    value = keepable(cx, value)
    if isinstance(value, Scalar) and value.expr is scope.counters.get(name):
        scope.variables[name] = Binding(value)
        return
    if cx.numba and not scope.parent and isinstance(type := cx.numba.declared(name), ScalarType):
        value = from_expr(scalars.convert(cx, scalars.as_number(cx, value), weakened(type)), origins_of(value))
    if isinstance(value, Group):
        value = snapshot(cx, value, {name})
    target = placed(value, lambda path, type: scope.slot(name, path, type))
    if is_number(value) and has_slot(scope, value):
        transfer(cx, placed(Scalar(scalars.natural(cx, value)), lambda path, type: scope.slot(name, (), type)), value)
    elif since is None or not _rename(cx, value, target, since):
        transfer(cx, target, value)
    scope.variables[name] = Binding(target)


def _rename(cx: Context, value: Value, target: Value, since: int) -> bool:
    """Makes a new array under its own name at once, instead of under a temporary one."""
    if not (isinstance(value, Stored) and isinstance(target, Stored) and value.array.temporary):
        return False
    recent = tuple(cx.block[since:])
    if value.array in cx.scope.owners or value.array not in traverse.bound_in(recent):
        return False
    if any(var.name == target.array.name and not var.temporary for var in traverse.variables(recent)):
        return False
    if target.array in traverse.variables(recent):
        return False
    cx.block[since:] = traverse.substitute(recent, {value.array: target.array})
    return True
