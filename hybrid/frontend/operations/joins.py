"""Where paths meet: one type for each value, and the conversions that each path needs for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from hybrid.frontend.operations import scalars
from hybrid.frontend.operations.overrides import call_override
from hybrid.frontend.operations.variables import Place, has_slot, keepable, may_raise, placed, transfer, usable
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.scope import Binding, Edge, Path, new_variable
from hybrid.frontend.state.values import (
    ABSENT,
    Absent,
    Closure,
    Conflict,
    Group,
    Known,
    Lazy,
    Number,
    Origins,
    Record,
    Scalar,
    Stored,
    Value,
    as_element,
    describe,
    enum_of,
    is_number,
    is_sequence,
    modest,
    origins_of,
    type_of,
    unite,
)
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import BOOL, FLOAT, INT, ScalarType, Type

DEAD = Binding(Conflict("is read by a function that was made before it was assigned"))


def common_type(numbers: Sequence[Number]) -> ScalarType | None:
    """By NumPy's promotion. None if that would turn integers into floats."""
    types = [type_of(number) for number in numbers]
    if all(type.weak for type in types):
        return max(types, key=(BOOL, INT, FLOAT).index)
    common = scalars.result_type(*types)
    if common.is_float:
        return common if any(type.is_float for type in types) else None
    return common if all(scalars.fits(number, common) for number in numbers) else INT


def join(values: Sequence[Value], place: Place, choice: Origins, path: Path = ()) -> Value:
    """A value that can stand for any of these. `choice` holds the origins of what chooses among them."""
    values = [value for value in values if not isinstance(value, Absent)]
    if not values:
        return ABSENT
    for value in values:
        if isinstance(value, Conflict):
            return value
    if any(map(is_number, values)):
        values = list(map(as_element, values))
    first = values[0]
    if not isinstance(first, Scalar | Stored | Group) and all(value == first for value in values):
        return first
    if len(numbers := [value for value in values if is_number(value)]) == len(values):
        if type := common_type(numbers):
            joined = Scalar(build.temporary("", type), unite(choice, origins_of(*values)), enum_of(*values))
            return placed(joined, place, path)
    elif len(arrays := [value for value in values if isinstance(value, Stored)]) == len(values):
        if len({(array.element, len(array.sizes), array.is_list) for array in arrays}) == 1:
            return placed(_common_array(arrays), place, path)
    elif isinstance(first, Group):
        rows = [value.items for value in values if isinstance(value, Group) and value.cls is first.cls]
        if len(rows) == len(values) and len(set(map(len, rows))) == 1:
            columns = zip(*rows, strict=True)
            items = tuple(join(column, place, choice, (*path, i)) for i, column in enumerate(columns))
            return next((item for item in items if isinstance(item, Conflict)), Group(first.cls, items))
    kinds = list(dict.fromkeys(map(describe, values)))
    reason = f"is {kinds[0]} on one path and {kinds[1] if kinds[1:] else 'a different one'} on another"
    return Conflict(reason, _remedy(values, choice))


def _remedy(values: Sequence[Value], choice: Origins) -> Origins:
    """What to fix so that these values need not meet."""
    if not all(is_number(value) or isinstance(value, Stored) for value in values):
        return modest(choice)  # strings, functions and the lengths of tuples are constants
    # Types are no reason to specialise on a value; but unrolling a short loop lets a sum of rows start from 0.
    unrolls = all(origin.kind in ("loop", "items") for origin in choice or ())
    return choice if unrolls and len(set(map(is_number, values))) == 2 else None


def _common_array(arrays: Sequence[Stored]) -> Stored:
    type = replace(arrays[0].array.type, unit_stride=all(each.array.type.unit_stride for each in arrays))
    columns = zip(*(each.sizes for each in arrays), strict=True)
    sizes = tuple(column[0] if len(set(column)) == 1 else None for column in columns)
    return Stored(n.Array("", type), sizes, arrays[0].is_list)


def temporaries(name: str) -> Place:
    def place(path: Path, type: Type) -> n.Var | n.Array:
        return new_variable(name, type)

    return place


# Variables


def join_bindings(cx: Context, name: str, bindings: Sequence[Binding | None], choice: Origins) -> Binding | None:
    if all(binding is bindings[0] for binding in bindings):
        return bindings[0]
    values = [binding.value for binding in bindings if binding]
    value = join(values, lambda path, type: cx.scope.slot(name, path, type), choice)
    return Binding(value, certain=all(binding and binding.certain for binding in bindings))


def carry(cx: Context, edge: Edge, name: str, joined: Binding | None) -> None:
    """Makes an edge leave a name as `joined` expects to find it."""
    source = edge.variables.get(name)
    if joined is None or joined is source or isinstance(joined.value, Conflict):
        return
    with cx.into(edge.block):
        if source is None or not _already_assigned(cx, source, joined.value):
            transfer(cx, joined.value, source.value if source else ABSENT)
        if not joined.certain and (source is None or source.certain):
            cx.emit(n.Assign(cx.scope.flag(name), n.Const(source is not None, BOOL)))


def _already_assigned(cx: Context, source: Binding, target: Value) -> bool:
    value = source.value
    same_type = is_number(value) and is_number(target) and type_of(value) == type_of(target)
    return source.certain and same_type and has_slot(cx.scope, value)


def merge(cx: Context, edges: Sequence[Edge], live: Collection[str] | None, choice: Origins = None) -> None:
    """Goes on from where these edges meet."""
    if not edges:
        raise Unreachable
    variables = dict(edges[0].variables)
    changed = {
        name: None for edge in edges[1:] for name, own in edge.variables.items() if variables.get(name) is not own
    }
    changed |= {name: None for edge in edges[1:] for name in sorted(variables.keys() - edge.variables.keys())}
    for name in changed:
        if live is not None and name not in live:
            variables[name] = DEAD
        elif joined := join_bindings(cx, name, [edge.variables.get(name) for edge in edges], choice):
            variables[name] = joined
            for edge in edges:
                carry(cx, edge, name, joined)
    cx.scope.variables = variables


# Conditions


def truth(cx: Context, value: Value) -> Number:
    """`bool(value)`."""
    if (answer := call_override(cx, value, "__bool__")) is not None:
        return truth(cx, answer)
    if not is_number(value) and (length := call_override(cx, value, "__len__")) is not None:
        return truth(cx, length)
    if isinstance(value, Known):
        return Known(bool(value.value))
    if is_sequence(value):
        return Known(bool(value.items))
    if isinstance(value, Closure) or (isinstance(value, Record) and not {"__bool__", "__len__"} & {*dir(value.cls)}):
        return Known(True)
    if isinstance(value, Stored) and value.is_list:
        return Scalar(build.test("ne", value.shape[0], 0), origins_of(value))
    if isinstance(value, Stored | Lazy) and value.shape:
        cx.misfit(ValueError, "the truth value of an array is ambiguous", "Use `.any()` or `.all()`.")
    if not isinstance(value, Scalar | Stored | Lazy):
        raise cx.error(f"{describe(value)} cannot be a condition", "Compare it with something, as in `x is not None`.")
    return Scalar(scalars.convert(cx, scalars.as_number(cx, value), BOOL), origins_of(value))


def branch(
    cx: Context,
    test: Number,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    live: Collection[str] | None = None,
) -> Value:
    """Emits one side or both, as an `If` or, where expressions are enough, as a `Select`. `test` is a BOOL."""
    if isinstance(test, Known):
        return then() if test.value else otherwise()
    scope, before = cx.scope, cx.scope.variables
    blocks, edges = [], []
    for side in (then, otherwise):
        scope.variables = dict(before)
        with cx.into(conditional=True) as block:
            blocks.append(block)
            try:
                value = keepable(cx, side())
            except Unreachable:
                continue
            edges.append(Edge(block, scope.variables, value))
    result = usable(cx, join([edge.value for edge in edges], temporaries("chosen"), test.origins), "this")
    if edges:
        merge(cx, edges, live, test.origins)
    plain = not any(blocks)
    for edge in edges:
        with cx.into(edge.block):
            transfer(cx, result, edge.value)
    match blocks:
        case [[n.Assign(value=if_true)], [n.Assign(value=if_false)]] if plain and isinstance(result, Scalar):
            return replace(result, expr=n.Select(test.expr, if_true, if_false))
    if any(blocks) or may_raise(test.expr):
        cx.emit(n.If(test.expr, tuple(blocks[0]), tuple(blocks[1])))
    if not edges:
        raise Unreachable
    return result
