"""Where paths meet: one type for each value, and the conversions that each path needs for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations.overrides import call_override
from hybrid.frontend.operations.variables import Place, has_slot, keepable, may_raise, placed, transfer, usable
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.scope import Binding, Edge, Path
from hybrid.frontend.state.values import (
    ABSENT,
    NONE,
    Absent,
    Closure,
    Conflict,
    Either,
    Group,
    Known,
    Lazy,
    Number,
    Origin,
    Origins,
    Record,
    Scalar,
    Stored,
    Value,
    as_element,
    case_of,
    describe,
    enum_of,
    from_expr,
    is_kind,
    is_number,
    is_sequence,
    modest,
    origins_of,
    sites_of,
    type_of,
    unite,
)
from hybrid.ir import build, record
from hybrid.ir import nodes as n
from hybrid.ir.build import new_variable
from hybrid.ir.types import BOOL, INT, ScalarType, Type

Promote = Callable[[Context, Sequence[Number]], ScalarType | None]
DEAD = Binding(Conflict("is read by a function that was made before it was assigned"))


def common_type(cx: Context, numbers: Sequence[Number]) -> ScalarType | None:
    """By NumPy's promotion. None if that would turn integers into floats."""
    types = [type_of(number) for number in numbers]
    if all(type.weak for type in types):
        return max(types, key=scalars.PYTHON_TYPES.index)
    if cx.numba:
        return scalars.lossless_type(types)
    common = scalars.result_type(*types)
    if common.is_float or common.is_complex:
        return common if any(type.is_float or type.is_complex for type in types) else None
    return common if all(scalars.fits(number, common) for number in numbers) else INT


def join(cx: Context, values: Sequence[Value], place: Place, choice: Origins, promote: Promote = common_type) -> Value:
    """A value that can stand for any of these. `choice` holds the origins of what chooses among them."""
    return _Join(cx, place, choice, promote).of(values, ())


@record
class _Join:
    cx: Context
    place: Place
    choice: Origins
    promote: Promote

    def of(self, values: Sequence[Value], path: Path) -> Value:
        values = [value for value in values if not isinstance(value, Absent)]
        if not values:
            return ABSENT
        for value in values:
            if isinstance(value, Conflict):
                return value
        if any(map(is_number, values)):
            values = list(map(as_element, values))
        return self._alike(values, path) or self._either(values, path) or self._conflict(values)

    def _alike(self, values: Sequence[Value], path: Path) -> Value | None:
        first = values[0]
        if not isinstance(first, Scalar | Stored | Group) and all(value == first for value in values):
            return first
        if len(numbers := [value for value in values if is_number(value)]) == len(values):
            if type := self.promote(self.cx, numbers):
                joined = Scalar(build.temporary("", type), unite(self.choice, origins_of(*values)), enum_of(*values))
                return placed(joined, self.place, path)
        elif len(arrays := [value for value in values if isinstance(value, Stored)]) == len(values):
            if len({(array.element, len(array.sizes), array.is_list) for array in arrays}) == 1:
                return placed(_common_array(arrays), self.place, path)
        elif isinstance(first, Group) and first.cls is not Either:
            groups = [value for value in values if isinstance(value, Group) and value.cls is first.cls]
            sites = {group.sites for group in groups}
            if len(groups) < len(values) or len({len(group.items) for group in groups}) > 1:
                return None
            if len(sites) > 1 and is_kind(first):
                return None
            columns = zip(*(group.items for group in groups), strict=True)
            items = tuple(self.of(column, (*path, i)) for i, column in enumerate(columns))
            conflicts = (item for item in items if isinstance(item, Conflict))
            return next(conflicts, Group(first.cls, items, frozenset().union(*sites)))
        return None

    def _either(self, values: Sequence[Value], path: Path) -> Value | None:
        """Numbers and arrays of any types may meet. None, strings and the members of enums may meet anything."""
        given = [case for value in values for case in (value.items[1:] if is_kind(value, Either) else (value,))]
        given = list(map(as_element, given)) if any(map(is_number, given)) else given
        keys = sorted(set(map(case_of, given)))
        others = [case for case in given if case_of(case)[0] != "a"]
        most = limits.CASES if all(is_number(case) or _is_array(case) for case in others) else 1
        if not 2 <= len(keys) <= limits.CONSTANT_CASES or len(set(map(case_of, others))) > most:
            return None
        if (remedy := self._instead_of_cases(given)) and not remedy <= self.cx.fixed:
            return Conflict(_reason(values), remedy)
        cases = [self.of([c for c in given if case_of(c) == key], (*path, 1 + k)) for k, key in enumerate(keys)]
        tags = [value.items[0] for value in values if is_kind(value, Either)]
        tag = placed(Scalar(build.temporary("", INT), unite(self.choice, origins_of(*tags))), self.place, (*path, 0))
        return next((case for case in cases if isinstance(case, Conflict)), Group(Either, (tag, *cases)))

    def _instead_of_cases(self, values: Sequence[Value]) -> Origins:
        """What is better fixed: a flag, or a short loop in which a sum of rows starts from 0."""
        choice = modest(self.choice) or ()
        if any(case_of(value)[0] == "a" and value != NONE for value in values):
            return modest(self.choice)
        if NONE in values:
            return modest(self.choice) if self.cx.itemized or all(map(self.cx.inputs.is_flag, choice)) else None
        unrolls = all(origin.kind in ("loop", "items") for origin in choice)
        return modest(self.choice) if unrolls and any(map(is_number, values)) else None

    def _conflict(self, values: Sequence[Value]) -> Conflict:
        """With what to fix so that these values need not meet, or can."""
        choice, sites = modest(self.choice), [sites_of(value) for value in values]
        if all(is_number(value) or _is_array(value) for value in values):
            choice = None  # types are no reason to specialise on a value
        elif all(sites):
            every = frozenset[Origin]().union(*sites)
            if any(map(is_kind, values)) or not choice or choice <= self.cx.fixed:
                choice = every | {Origin("meets", every)}
        return Conflict(_reason(values), choice)  # strings, functions and the lengths of tuples are constants


def _is_array(value: Value) -> bool:
    return isinstance(value, Stored) and not value.is_list


def _reason(values: Sequence[Value]) -> str:
    kinds = list(dict.fromkeys(map(describe, values)))
    return f"is {kinds[0]} on one path and {kinds[1] if kinds[1:] else 'a different one'} on another"


def _common_array(arrays: Sequence[Stored]) -> Stored:
    type = replace(arrays[0].array.type, unit_stride=all(each.array.type.unit_stride for each in arrays))
    columns = zip(*(each.sizes for each in arrays), strict=True)
    sizes = tuple(column[0] if len(set(column)) == 1 else None for column in columns)
    return Stored(n.Array("", type), sizes, arrays[0].is_list, dense=unite(*(each.dense for each in arrays)))


def temporaries(name: str) -> Place:
    def place(path: Path, type: Type) -> n.Var | n.Array:
        return new_variable(name, type)

    return place


# Variables


def join_bindings(cx: Context, name: str, bindings: Sequence[Binding | None], choice: Origins) -> Binding | None:
    if all(binding is bindings[0] for binding in bindings):
        return bindings[0]
    values = [binding.value for binding in bindings if binding]
    value = join(cx, values, lambda path, type: cx.scope.slot(name, path, type), choice)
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
    if is_kind(value, Either):
        tag, *cases = value.items
        truths = [partial(truth, cx, case) for case in cases]
        return truth(cx, by_number(cx, scalars.as_number(cx, tag), dict(enumerate(truths))))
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
        problem = "the truth value of an array is ambiguous, unless it has just one element"
        if any(isinstance(size, int) and size != 1 for size in value.sizes):
            cx.misfit(ValueError, problem, "Use `.any()` or `.all()`.")
        is_single = build.all_of(*(scalars.op(cx, "eq", extent, build.ONE) for extent in value.shape))
        cx.check(is_single, ValueError, f"{problem}: use .any() or .all()")
        value = from_expr(value.at([build.ZERO] * len(value.shape)))
        return truth(cx, value)
    if not isinstance(value, Scalar | Stored | Lazy):
        raise cx.error(f"{describe(value)} cannot be a condition", "Compare it with something, as in `x is not None`.")
    return Scalar(scalars.convert(cx, scalars.as_number(cx, value), BOOL), origins_of(value))


def by_number(cx: Context, tag: Number, sides: dict[int, Callable[[], Value]]) -> Value:
    """The side that has this number, which is that of one of them."""
    (number, first), *others = sides.items()
    if not others:
        return first()
    test = from_expr(scalars.op(cx, "eq", scalars.natural(cx, tag), build.lift(number)), origins_of(tag))
    return branch(cx, test, first, lambda: by_number(cx, tag, dict(others)))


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
    result = usable(cx, join(cx, [edge.value for edge in edges], temporaries("chosen"), test.origins), "this")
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
