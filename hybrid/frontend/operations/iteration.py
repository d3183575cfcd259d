"""What it takes to walk an iterable: how many steps on each level, and the item at a position."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, indexing
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.joins import branch
from hybrid.frontend.operations.overrides import call_override, override, refuse_overrides
from hybrid.frontend.operations.variables import snapshot
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.liveness import Liveness, bound_names
from hybrid.frontend.state.scope import Scope
from hybrid.frontend.state.values import (
    NONE,
    SURE,
    Either,
    Generator,
    Group,
    Known,
    Lazy,
    Number,
    Origins,
    Scalar,
    Sites,
    Stored,
    Value,
    derived,
    describe,
    from_expr,
    is_kind,
    is_number,
    is_sequence,
    origins_of,
    pack,
    shape_of,
)
from hybrid.ir import build, record
from hybrid.ir.errors import CompileError
from hybrid.ir.types import INT

ZERO, ONE = Known(0), Known(1)


class Flat:
    """The class of `array.flat`."""


class Repeated:
    """The class of `items * count`."""


class Unsettled(Exception):
    """How many items there are is not a constant, unless these are fixed."""

    def __init__(self, origins: Origins) -> None:
        self.origins = origins


@record
class Plan:
    counts: tuple[Number, ...]
    item: Callable[[Sequence[Number]], Value]
    unroll: bool = False  # the items may differ in type, or are wanted as constants
    sites: Sites = frozenset()  # of the lists that it walks
    recount: Callable[[], Number] | None = None  # as they are now

    def known_counts(self) -> list[int] | None:
        counts = [int(count.value) for count in self.counts if isinstance(count, Known)]
        return counts if len(counts) == len(self.counts) else [0] if 0 in counts else None

    def positions(self, counts: Sequence[int]) -> Iterator[Sequence[Number]]:
        if 0 not in counts:
            yield from (list(map(Known, position)) for position in itertools.product(*map(range, counts)))


def calculate(cx: Context, name: str, left: Number, right: Number) -> Number:
    """Arithmetic on Python ints, without adding 0 or multiplying by 1."""
    if right == (ZERO if name in ("add", "sub") else ONE) and name in ("add", "sub", "mul", "floordiv"):
        return left
    if (name, left) in (("add", ZERO), ("mul", ONE)):
        return right
    if name in ("min", "max"):
        result = from_expr(scalars.op(cx, name, scalars.natural(cx, left), scalars.natural(cx, right)))
    else:
        result = scalars.arithmetic(cx, name, left, right)
    return scalars.as_number(cx, derived(result, left, right))


def range_parts(cx: Context, value: Group) -> tuple[Number, Number, Number]:
    start, stop, step = (scalars.as_number(cx, part) for part in value.items[:3])
    return start, stop, step


def range_length(cx: Context, start: Number, stop: Number, step: Number) -> Number:
    if isinstance(start, Known) and isinstance(stop, Known) and isinstance(step, Known):
        return Known(max(0, -((start.value - stop.value) // step.value)))

    def steps(low: Number, high: Number, stride: Number) -> Value:
        distance = calculate(cx, "sub", high, low)
        if stride != ONE:
            distance = calculate(cx, "add", calculate(cx, "floordiv", calculate(cx, "sub", distance, ONE), stride), ONE)
        return calculate(cx, "max", distance, ZERO)

    upward = calculate(cx, "gt", step, ZERO)
    count = branch(
        cx, upward, lambda: steps(start, stop, step), lambda: steps(stop, start, calculate(cx, "sub", ZERO, step))
    )
    return scalars.evaluated(cx, scalars.as_number(cx, count))


def plan(cx: Context, value: Value) -> Plan:
    value = scalars.present(cx, value)
    if is_kind(value):
        return _of_kind(cx, value)
    refuse_overrides(cx, value, "__iter__")
    if is_sequence(value):
        items = value.items
        return Plan((Known(len(items)),), lambda at: indexing.choose(cx, items, at[0]), unroll=True)
    if isinstance(value, Known) and isinstance(value.value, str):
        return plan(cx, pack(*map(Known, value.value)))
    if isinstance(value, Stored | Lazy) and value.shape:
        array = arrays.stored(cx, value)
        return Plan(shape_of(array)[:1], lambda at: indexing.row(cx, array, at))
    if isinstance(value, Group) and value.cls in _PLANS:
        return _PLANS[value.cls](cx, value)
    if isinstance(value, Generator):
        return _generator(cx, value)
    if is_number(value) or isinstance(value, Stored | Lazy):
        cx.misfit(TypeError, f"{describe(value)} cannot be iterated over")
    raise cx.error(f"{describe(value)} cannot be iterated over")


def _of_kind(cx: Context, value: Group) -> Plan:
    if (instead := call_override(cx, value, "__items__")) is not None:
        return plan(cx, instead)
    if value.cls is Either:
        length = each_case(cx, lambda case: _single_level(cx, case).counts[0], value)
        count = scalars.evaluated(cx, scalars.as_number(cx, length))
        return Plan((count,), lambda at: each_case(cx, lambda case: plan(cx, case).item(at), value))
    if not override(cx, value, "__getitem__"):
        raise cx.error(f"{describe(value)} cannot be iterated over")

    def recount() -> Number:
        return scalars.evaluated(cx, scalars.as_number(cx, cx.call(Known(len), [value])))

    def item(at: Sequence[Number]) -> Value:
        return indexing.subscript(cx, value, [indexing.Part(at[0])])

    return Plan((recount(),), item, sites=value.sites, recount=recount)


def _repeated(cx: Context, value: Group) -> Plan:
    *items, count = value.items
    times = calculate(cx, "max", scalars.as_number(cx, count), ZERO)
    cx.check(scalars.op(cx, "lt", scalars.natural(cx, times), build.lift(1 << 50)), MemoryError, "the list is too long")

    def item(at: Sequence[Number]) -> Value:
        return indexing.choose(cx, items, ZERO if len(items) == 1 else calculate(cx, "mod", at[0], Known(len(items))))

    return Plan((calculate(cx, "mul", times, Known(len(items))),), item)


def is_mapping(generator: Generator) -> bool:
    """Whether it gives one item for each of its iterable's."""
    return len(generator.node.generators) == 1 and not generator.node.generators[0].ifs


def _generator(cx: Context, generator: Generator) -> Plan:
    if not is_mapping(generator):
        raise cx.error("a generator with `if` or a second `for` cannot be looped over", "Write its loops in place.")
    inner = plan(cx, generator.iterable)

    def item(at: Sequence[Number]) -> Value:
        given = inner.item(at)
        with cx.at(cx.node, comprehension_scope(cx, generator, [])):
            cx.assign(generator.node.generators[0].target, given)
            return snapshot(cx, cx.evaluate(generator.node.elt))

    return replace(inner, item=item)


def _map(cx: Context, value: Group) -> Plan:
    function, *iterables = value.items
    inner = _zip(cx, pack(Known(False), *iterables))
    return replace(inner, item=lambda at: snapshot(cx, cx.call(function, items_of(cx, inner.item(at))), ()))


def _range(cx: Context, value: Group) -> Plan:
    start, stop, step = (scalars.evaluated(cx, part) for part in range_parts(cx, value))
    return Plan(
        (range_length(cx, start, stop, step),),
        lambda at: calculate(cx, "add", start, calculate(cx, "mul", at[0], step)),
        unroll=value.items[3] == Known("const"),
    )


def _enumerate(cx: Context, value: Group) -> Plan:
    inner, start = plan(cx, value.items[0]), scalars.evaluated(cx, scalars.as_number(cx, value.items[1]))

    def item(at: Sequence[Number]) -> Value:
        counter = at[0] if at else ZERO
        for index, count in zip(at[1:], inner.counts[1:], strict=True):
            counter = calculate(cx, "add", calculate(cx, "mul", counter, count), index)
        return pack(calculate(cx, "add", start, counter), inner.item(at))

    return replace(inner, item=item)


def _single_level(cx: Context, value: Value) -> Plan:
    inner = plan(cx, value)
    if len(inner.counts) != 1:
        raise cx.error(f"{describe(value)} is a nest of loops, so it cannot be zipped", "Use enumerate() instead.")
    return inner


def _zip(cx: Context, value: Group) -> Plan:
    strict, *parts = value.items
    inner = [_single_level(cx, part) for part in parts]
    count = inner[0].counts[0] if inner else ZERO
    for other in inner[1:]:
        if strict == Known(True):
            left, right = (scalars.natural(cx, length) for length in (count, other.counts[0]))
            arrays.require_equal(cx, left, right, "zip() arguments differ in length")
        count = calculate(cx, "min", count, other.counts[0])

    def recount() -> Number:
        counts = [each.recount() if each.recount else each.counts[0] for each in inner]
        return reduce(partial(calculate, cx, "min"), counts)

    unroll, sites = any(each.unroll for each in inner), SURE.union(*(each.sites for each in inner))
    return Plan((count,), lambda at: pack(*(each.item(at) for each in inner)), unroll, sites, recount)


def _reversed(cx: Context, value: Group) -> Plan:
    inner = _single_level(cx, value.items[0])
    last = calculate(cx, "sub", inner.counts[0], ONE)
    return Plan(inner.counts, lambda at: inner.item([calculate(cx, "sub", last, at[0])]), inner.unroll)


def _product(cx: Context, value: Group) -> Plan:
    inner = [plan(cx, part) for part in value.items]

    def item(at: Sequence[Number]) -> Value:
        indices = iter(at)
        return pack(*(each.item([next(indices) for _ in each.counts]) for each in inner))

    return Plan(tuple(count for each in inner for count in each.counts), item, all(each.unroll for each in inner))


def _ndindex(cx: Context, value: Group) -> Plan:
    return Plan(tuple(scalars.as_number(cx, extent) for extent in value.items), lambda at: pack(*at))


def _elements(cx: Context, value: Group) -> Plan:
    array = arrays.stored(cx, arrays.as_array(cx, value.items[0]))
    if value.cls is Flat:
        return Plan(shape_of(array), lambda at: indexing.row(cx, array, at))
    return Plan(shape_of(array), lambda at: pack(pack(*at), indexing.row(cx, array, at)))


_PLANS: dict[type, Callable[[Context, Group], Plan]] = {
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    map: _map,
    reversed: _reversed,
    itertools.product: _product,
    np.ndindex: _ndindex,
    np.ndenumerate: _elements,
    Flat: _elements,
    Repeated: _repeated,
}


def items_of(cx: Context, value: Value) -> tuple[Value, ...]:
    """All the items, of which there must be a constant number."""
    try:
        return _counted_items(cx, scalars.present(cx, value))
    except Unsettled as unsettled:
        cx.try_to_fix(unsettled.origins)
        advice = "Compute it from arguments, shapes and constants only, or take the items by index or in a loop."
        problem = f"the number of these items must be known when compiling, and the limit is {limits.ITEMS}"
        raise cx.error(problem, advice) from None


def new_list(cx: Context, iterable: Value) -> Value:
    """A tuple of values if that will do, since those may be constants, and need not be alike."""
    if cx.site in cx.fixed:
        return cx.growable(iterable)
    try:
        with cx.tentatively():
            return Group(list, _counted_items(cx, iterable), frozenset({cx.site}))
    except Unsettled as unsettled:
        origins = unsettled.origins
    try:
        return cx.growable(iterable, origins)
    except CompileError:
        cx.try_to_fix(origins)
        raise


def _counted_items(cx: Context, value: Value) -> tuple[Value, ...]:
    if is_sequence(value):
        refuse_overrides(cx, value, "__iter__")
        return value.items
    if isinstance(value, Generator):
        scope = comprehension_scope(cx, value, [])
        with cx.at(cx.node, scope):
            items = tuple(_generate(cx, value, value.iterable, 0))
        scope.finished = True
        return items
    steps = plan(cx, value)
    if (counts := steps.known_counts()) is None:
        raise Unsettled(origins_of(*steps.counts))
    if math.prod(counts) > limits.ITEMS:
        raise Unsettled(None)
    return tuple(snapshot(cx, steps.item(at), ()) for at in steps.positions(counts))


def comprehension_scope(cx: Context, generator: Generator | None, body: Sequence[ast.stmt]) -> Scope:
    outer = generator.scope if generator else cx.scope
    targets = [clause.target for clause in generator.node.generators] if generator else []
    names = bound_names(*targets, *body)
    return Scope(
        outer.function,
        outer.home,
        outer.caller,
        outer,
        names,
        body,
        Liveness(body, names - bound_names(*targets)),
        hidden=True,
    )


def _generate(cx: Context, generator: Generator, iterable: Value, level: int) -> Iterator[Value]:
    clause, *inner = generator.node.generators[level:]
    items = _counted_items(cx, iterable)
    if len(items) * cx.copies > limits.FORCED_UNROLLING:
        raise Unsettled(None)
    for position, item in enumerate(items):
        with cx.following((clause, position), len(items)):
            cx.assign(clause.target, item)
            if not all(_known_truth(cx, test) for test in clause.ifs):
                continue
            if inner:
                yield from _generate(cx, generator, cx.evaluate(inner[0].iter), level + 1)
            else:
                yield snapshot(cx, cx.evaluate(generator.node.elt))


def _known_truth(cx: Context, test: ast.expr) -> bool:
    with cx.at(test):
        if isinstance(holds := cx.condition(test), Scalar):
            raise Unsettled(holds.origins)
        return bool(holds.value)


def extents(cx: Context, shape: Value) -> list[Number]:
    """What a `shape` argument says."""
    single = is_number(shape) or (isinstance(shape, Stored | Lazy) and not shape.shape)
    parts = [scalars.as_integer(cx, part, "an extent") for part in ((shape,) if single else items_of(cx, shape))]
    if len(parts) > limits.RANK:
        raise cx.error(f"this shape has {len(parts)} axes, and the limit is {limits.RANK}")
    return [scalars.evaluated(cx, part) if isinstance(part, Scalar) else _in_int64(cx, part) for part in parts]


def _in_int64(cx: Context, extent: Known) -> Known:
    if not scalars.fits(extent, INT):
        cx.fail(ValueError, "Maximum allowed dimension exceeded")
    return extent


def axis_number(cx: Context, axis: Value, rank: int) -> int:
    number = scalars.known_integer(cx, axis, "an axis")
    if not -rank <= number < rank:
        cx.misfit(ValueError, f"axis {number} is out of bounds for array of dimension {rank}")
    return number % rank


def axis_numbers(cx: Context, axis: Value, rank: int) -> list[int]:
    """The axes that an `axis` argument names, in order."""
    named = map(Known, range(rank)) if axis == NONE else [axis] if is_number(axis) else items_of(cx, axis)
    numbers = sorted(axis_number(cx, each, rank) for each in named)
    if len(set(numbers)) < len(numbers):
        cx.misfit(ValueError, "duplicate value in 'axis'")
    return numbers
