"""The types that each node requires of its parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import assert_never, cast

from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import INTRINSICS, convert
from hybrid.ir.traverse import operands, statements, walk
from hybrid.ir.types import FLOAT, INT, ArrayType, Type
from hybrid.ir.verify.forms import Breaches

Problems = Iterator[str]


def type_breaches(function: n.Function) -> Breaches:
    for stmt in statements(function.body):
        for node in walk(operands(stmt)):
            yield from ((stmt, problem) for problem in (_expression(node) if isinstance(node, n.Expr) else ()))
        yield from ((stmt, problem) for problem in _statement(cast(n.Statement, stmt), function))


def _fits(given: Type, wanted: Type) -> bool:
    if isinstance(given, ArrayType) and isinstance(wanted, ArrayType):
        is_as_dense = given.unit_stride >= wanted.unit_stride and wanted.packed_row in (0, given.packed_row)
        return (given.element, given.rank, given.item) == (wanted.element, wanted.rank, wanted.item) and is_as_dense
    return given == wanted


def _match(what: str, given: Iterable[Type], wanted: Iterable[Type]) -> Problems:
    given, wanted = list(given), list(wanted)
    if len(given) != len(wanted) or not all(map(_fits, given, wanted)):
        yield f"{what} must be ({', '.join(map(str, wanted))}), not ({', '.join(map(str, given))})"


def _integers(what: str, values: Iterable[n.Expr], count: int) -> Problems:
    return _match(what, (value.type for value in values), [INT] * count)


def _condition(condition: n.Expr) -> Problems:
    if not condition.type.is_bool:
        yield f"a condition must be a bool, not {condition.type}"


def _expression(expr: n.Expr) -> Problems:
    if expr.type.traits.kind in "cO":
        yield f"no expression may be of {expr.type}"
    match expr:
        case n.Const(value, type):
            python = bool if type.is_bool else float if type.is_float else int
            in_range = type.is_float or type.limits[0] <= value <= type.limits[1]
            if value.__class__ is not python or not in_range or repr(convert(value, type, type)) != repr(value):
                yield f"{type} does not hold {value!r}"
        case n.Op():
            yield from _operation(expr)
        case n.Select(condition, if_true, if_false):
            yield from _condition(condition)
            yield from _match("the other side of a select", [if_false.type], [if_true.type])
        case n.Load(array, indices, ()):
            yield from _integers(f"the indices of `{array.name}`", indices, array.type.rank)
        case n.Load(array, indices, rules):
            if not len(indices) == len(rules) == array.type.rank or not all(index.type.is_integer for index in indices):
                yield f"`{array.name}` must have an integer and a rule for each of its {array.type.rank} axes"
        case n.Extent(array, axis):
            if not 0 <= axis < array.type.rank:
                yield f"`{array.name}` has no axis {axis}"
        case n.Disjoint(arrays, leading):
            if not 1 <= leading <= len(arrays):
                yield f"{leading} of {len(arrays)} arrays cannot lead"
        case n.Dense(_, shape):
            yield from _integers("a shape", shape, len(shape))
        case n.Var() | n.Cast() | n.ThreadCount():
            pass
        case _:
            assert_never(expr)


def _operation(op: n.Op) -> Problems:
    intrinsic = INTRINSICS.get(op.name)
    if not intrinsic or len(op.args) != intrinsic.arity:
        yield f"there is no intrinsic `{op.name}` of {len(op.args)} operands"
        return
    first = op.args[0].type
    yield from _match(f"the operands of `{op.name}`", (arg.type for arg in op.args), [first] * intrinsic.arity)
    if first.traits.kind not in intrinsic.kinds:
        yield f"`{op.name}` does not work in {first}"
    if op.type.name != ("bool" if intrinsic.tests else first.name):
        yield f"`{op.name}` of {first} cannot give {op.type}"


def _statement(stmt: n.Statement, function: n.Function) -> Problems:
    match stmt:
        case n.Assign(var, value):
            yield from _match(f"the value of `{var.name}`", [value.type], [var.type])
        case n.Store(target, value):
            yield from _match(f"an element of `{target.array.name}`", [value.type], [target.type])
        case n.Allocate(array, shape):
            yield from _integers(f"the shape of `{array.name}`", shape, array.type.rank)
            yield from _packed(array, shape)
        case n.Reserve(array, rows):
            yield from _integers(f"the rows of `{array.name}`", [rows], 1)
        case n.Subscript(array, base, items):
            ranks = sum(item is not None for item in items), sum(not isinstance(item, n.Index) for item in items)
            yield from _view(array, base, *ranks)
            yield from _packed(array, ())
        case n.View(array, base, origin, axes):
            same = replace(array, type=replace(array.type, element=base.type.element))
            yield from _view(same if stmt.remap == "dtype" else array, base, len(origin), len(axes))
            yield from _packed(array, [axis.extent for axis in axes])
            numbers = [*origin, *(part for axis in axes for part in (axis.extent, axis.step))]
            yield from _integers("a view's origin, extents and steps", numbers, len(numbers))
            if any(axis.along is not None and not 0 <= axis.along < base.type.rank for axis in axes):
                yield f"a view walks an axis that `{base.name}` lacks"
        case n.Put(shelf, index, array):
            yield from _match("what is put", [index.type, array.type], [INT, shelf.type.item or INT])
        case n.Take(array, shelf, index):
            yield from _match("what is taken", [index.type, shelf.type.item or INT], [INT, array.type])
        case n.If(condition) | n.While(condition) | n.Check(condition):
            yield from _condition(condition)
        case n.For(var, start, stop, step):
            yield from _integers("a loop's variable and bounds", (var, start, stop, step), 4)
        case n.Return(values):
            yield from _match("the results", (value.type for value in values), function.results)
        case n.Call(helper, args, results):
            yield from _match("the arguments", (arg.type for arg in args), (param.type for param in helper.params))
            yield from _match("the helper's results", helper.results, (result.type for result in results))
        case n.Prefetch(array, indices):
            yield from _integers(f"the indices of `{array.name}`", indices, array.type.rank)
        case n.Pick(way, count, ways, remaining, cycles, least):
            yield from _integers("a pick's numbers", (way, count, ways, remaining), 4)
            yield from _match("a pick's cycles", (cycles.type, least.type), (FLOAT, FLOAT))
        case n.Break() | n.Continue() | n.Raise() | n.Print() | n.Breakpoint() | n.Tally() | n.Placeholder():
            pass
        case _:
            assert_never(stmt)


def _packed(array: n.Array, shape: Sequence[n.Expr]) -> Problems:
    row = array.type.packed_row
    if row and not (array.type.unit_stride and len(shape) > 1 and shape[-1] == n.Const(row, INT)):
        yield f"`{array.name}` does not have the packed rows of {row} that its type promises"


def _view(array: n.Array, base: n.Array, base_rank: int, rank: int) -> Problems:
    if (array.type.element, base_rank, rank) != (base.type.element, base.type.rank, array.type.rank):
        yield f"`{array.name}`, a {array.type}, cannot be this view of `{base.name}`, a {base.type}"
