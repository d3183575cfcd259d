"""Subscripts of arrays, tuples and lists."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np

from hybrid.base.dialect import is_numba_type
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays
from hybrid.frontend.operations.joins import branch, join, temporaries
from hybrid.frontend.operations.overrides import call_override, refuse_overrides
from hybrid.frontend.operations.variables import usable
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    NONE,
    Conflict,
    Either,
    Group,
    Known,
    Lazy,
    Number,
    Scalar,
    Size,
    Stored,
    Value,
    describe,
    is_constant,
    is_kind,
    is_list_input,
    is_number,
    is_sequence,
    origins_of,
    pack,
    python_value,
    sites_of,
    type_of,
    unite,
)
from hybrid.ir import build, record
from hybrid.ir import nodes as n
from hybrid.ir.types import INT, ArrayType, ScalarType

ELLIPSIS = Known(...)
EVERYTHING = Group(slice, (NONE, NONE, NONE))


@record
class Part:
    """One of the comma-separated things between the brackets."""

    value: Value
    from_end: bool = False  # written with a leading minus


def subscript(cx: Context, base: Value, parts: Sequence[Part]) -> Value:
    if is_kind(base) and (item := call_override(cx, base, "__getitem__", key_of(parts))) is not None:
        return item
    refuse_overrides(cx, base, "__getitem__")
    if isinstance(base, Stored | Lazy):
        array = arrays.stored(cx, base)
        found = locate(cx, array, parts)
        return element_of(array, found, *(part.value for part in parts)) if isinstance(found, n.Load) else found
    if is_number(base):
        if not parts and not type_of(base).weak:
            return base
        cx.misfit(IndexError, f"{describe(base)} cannot be indexed")
    if not parts:
        raise cx.error(f"{describe(base)} cannot be indexed by an empty tuple")
    if is_sequence(base):
        item = _sequence_item(cx, base, parts[0].value)
        return subscript(cx, item, parts[1:]) if parts[1:] else item
    if isinstance(base, Known) and is_numba_type(base.value):  # as in `float64[:, ::1]`
        return scalars.fold(cx, operator.getitem, base.value, tuple(_constant_key(cx, part.value) for part in parts))
    if isinstance(base, Known) and isinstance(base.value, str) and len(parts) == 1:
        return scalars.fold(cx, operator.getitem, base.value, _constant_key(cx, parts[0].value))
    if isinstance(base, Known) and type(base.value).__module__ == type(np.r_).__module__:
        raise cx.error("np.r_, np.mgrid and the like cannot be used in a kernel", "Use np.hstack or np.meshgrid.")
    raise cx.error(f"{describe(base)} cannot be indexed", "Only arrays, tuples, lists and dicts can.")


def key_of(parts: Sequence[Part]) -> Value:
    return parts[0].value if len(parts) == 1 else pack(*(part.value for part in parts))


def element_of(array: Stored, load: n.Load, *indices: Value) -> Scalar:
    return Scalar(as_python(load).expr, origins_of(array, *indices)) if array.is_list else Scalar(load)


def as_python(item: n.Expr) -> Scalar:
    """An element of a list that was passed as an array."""
    return Scalar(n.Cast(item, ScalarType(item.type.name, weak=True)))


# Arrays


def locate(cx: Context, base: Stored, parts: Sequence[Part]) -> n.Load | Stored:
    """The element or the view that a subscript names."""
    rank = len(base.sizes)
    given = sum(part.value not in (NONE, ELLIPSIS) for part in parts)
    if given > rank:
        cx.misfit(IndexError, *_rank_problem(cx, base, given))
    ellipses = [i for i, part in enumerate(parts) if part.value == ELLIPSIS]
    if len(ellipses) > 1:
        raise cx.error("an index can have only one `...`")
    gap = ellipses[0] if ellipses else len(parts)
    parts = [*parts[:gap], *[Part(EVERYTHING)] * (rank - given), *parts[gap + 1 :]]
    items = tuple(_item(cx, part, base.is_list) for part in parts)
    indices = [item for item in items if isinstance(item, n.Index)]
    if len(indices) == len(items) and not ellipses:
        return n.Load(base.array, tuple(i.value for i in indices), tuple(i.rule for i in indices), cx.span)
    if all(part.value == EVERYTHING for part in parts):
        return base
    sizes: list[Size] = []
    remaining = iter(base.sizes)
    for part, item in zip(parts, items, strict=True):
        size = 1 if item is None else next(remaining)
        if not isinstance(item, n.Index):
            sizes.append(_sliced_size(size, part.value) if item else size)
    last = items[-1]
    unit_stride = base.array.type.unit_stride and isinstance(last, n.Slice) and last.step in (None, build.ONE)
    view = n.Array("view", ArrayType(base.element, len(sizes), unit_stride or not sizes), temporary=True)
    cx.emit(n.Subscript(view, base.array, items))
    dense = base.dense if _keeps_order(items) else None
    return Stored(view, tuple(sizes), base.is_list, (base.subscript or base.array, items), dense)


def _keeps_order(items: Sequence[n.Index | n.Slice | None]) -> bool:
    """Whether the view of a dense array is dense too."""
    first, *others = [*dropwhile(lambda item: isinstance(item, n.Index), filter(None, items))] or [n.Slice()]
    whole = all(isinstance(item, n.Slice) and item.start is item.stop is item.step is None for item in others)
    return whole and isinstance(first, n.Slice) and first.step in (None, build.ONE)


def _rank_problem(cx: Context, base: Stored, given: int) -> tuple[str, ...]:
    rank = len(base.sizes)
    name = cx.span.text.rpartition("[")[0] if base.array.temporary else base.array.name
    name = name if name.count("[") == name.count("]") else "the array"
    indices = "1 index is" if given == 1 else f"{given} indices are"
    return f"`{name}` has {rank} dimension{'s' * (rank != 1)}, but {indices} given", f"{name}: {base.array.type}"


def _item(cx: Context, part: Part, wraps: bool) -> n.Index | n.Slice | None:
    value = part.value
    rule = n.Negative.WRAPS if wraps or part.from_end or cx.scope.home.wraparound else n.Negative.RAISES
    if value == NONE:
        return None
    if isinstance(value, Group) and value.cls is slice:
        start, stop, step = (None if each == NONE else _slice_bound(cx, each) for each in value.items)
        return n.Slice(start, stop, step, rule)
    if is_sequence(value) or (isinstance(value, Stored | Lazy) and value.shape):
        raise cx.error(f"a list cannot be indexed by {describe(value)}", "Convert the list with np.array().")
    number = scalars.as_number(cx, value)
    if type_of(number).is_bool and not wraps:
        raise cx.error(
            "NumPy takes one bool as an index for a new axis, which is not supported", "Use int() to index by 0 or 1."
        )
    if isinstance(number, Known) or not type_of(number).is_integer:
        number = scalars.as_integer(cx, number, "an index")
    if isinstance(number, Known) and not scalars.fits(number, INT):
        cx.fail(IndexError, f"{cx.span.text}: the index does not fit in 64 bits")
    return n.Index(scalars.natural(cx, number), rule)


def _slice_bound(cx: Context, value: Value) -> n.Expr:
    number = scalars.as_integer(cx, value, "a slice's bound")
    if isinstance(number, Known):
        return build.lift(max(-INT.limits[1], min(number.value, INT.limits[1])))
    return number.expr


def _sliced_size(size: Size, key: Value) -> Size:
    assert isinstance(key, Group)
    if not isinstance(size, int):
        return unite(size, origins_of(key))
    if all(isinstance(bound, Known) and (bound == NONE or is_number(bound)) for bound in key.items):
        start, stop, step = (None if bound == NONE else int(python_value(bound)) for bound in key.items)
        return len(range(size)[start:stop:step]) if step != 0 else None
    return origins_of(key)


def row(cx: Context, base: Stored, indices: Sequence[Number]) -> Value:
    """`base[indices]`, for indices that are known to be in range."""
    position = tuple(scalars.natural(cx, index) for index in indices)
    if len(position) == len(base.sizes):
        return element_of(base, n.Load(base.array, position), *indices)
    return view_at(cx, base, position)


def checked(cx: Context, key: Value, length: n.Expr) -> n.Expr:
    """An index that may count from the end, as one that is in range."""
    given = cx.let(scalars.as_index(cx, key, "an index"), "index")
    if isinstance(given, n.Const):
        index = cx.let(build.add(given, length)) if given.value < 0 else given
    else:
        index = cx.let(n.Select(build.test("expected", build.test("ge", given, 0)), given, build.add(given, length)))
    cx.check(build.test("in_range", index, length), IndexError, "index ", given, " is out of range for length ", length)
    return index


def view_at(cx: Context, base: Stored, position: Sequence[n.Expr]) -> Stored:
    """`base[*position, ...]`, unchecked."""
    rank, kept = len(base.sizes), range(len(position), len(base.sizes))
    view = n.Array("row", ArrayType(base.element, len(kept), base.array.type.unit_stride or not kept), temporary=True)
    axes = tuple(n.Axis(axis, n.Extent(base.array, axis), build.ONE) for axis in kept)
    cx.emit(n.View(view, base.array, (*position, *[build.ZERO] * rank)[:rank], axes))
    return Stored(view, base.sizes[len(position) :], base.is_list, dense=base.dense)


def let_grow(cx: Context, value: Value) -> None:
    """If this is a list whose items are taken one by one, starts again with one that can change."""
    cx.try_to_fix(None if is_kind(value) else sites_of(value))


def writable(cx: Context, base: Value) -> Stored:
    let_grow(cx, base)
    if is_list_input(base) or is_sequence(base):
        raise cx.error(f"{describe(base)} cannot be changed", "Use a plain list, or an array.")
    if is_number(base):
        cx.misfit(TypeError, f"{describe(base)} cannot be indexed")
    if not isinstance(base, Stored | Lazy):
        raise cx.error(f"only an array's elements can be assigned, but this is {describe(base)}")
    return arrays.stored(cx, base)


def store_element(cx: Context, target: n.Load, value: Value) -> None:
    if is_sequence(value) or (isinstance(value, Stored | Lazy) and value.shape):
        rank = target.array.type.rank
        cx.misfit(
            ValueError,
            f"`{target.span.text}` is one element, but the value is {describe(value)}",
            f"The array has {rank} dimension{'s' * (rank != 1)}.",
        )
    convert = scalars.convert if isinstance(value, Stored | Lazy) else scalars.convert_for_store
    cx.effects += 1
    cx.emit(n.Store(target, convert(cx, scalars.as_number(cx, value), target.type)))


# Tuples and lists


def _constant_key(cx: Context, key: Value) -> int | slice:
    if isinstance(key, Group) and key.cls is slice:
        role = "a bound of this slice"
        return slice(*(None if bound == NONE else scalars.known_integer(cx, bound, role) for bound in key.items))
    return scalars.known_integer(cx, key, "this index")


def _sequence_item(cx: Context, base: Group, key: Value) -> Value:
    items, kind = base.items, "list" if issubclass(base.cls, list) else "tuple"
    if isinstance(key, Group) and key.cls is slice:
        if base.sites and origins_of(key) is None:
            let_grow(cx, base)
        bounds = _constant_key(cx, key)
        assert isinstance(bounds, slice)
        if bounds.step == 0:
            cx.fail(ValueError, "slice step cannot be zero")
        return Group(list if kind == "list" else tuple, items[bounds])
    index = scalars.as_integer(cx, key, "an index")
    if isinstance(index, Known):
        if not -len(items) <= index.value < len(items):
            cx.misfit(IndexError, f"{cx.span.text}: index {index.value} is out of range for a {kind} of {len(items)}")
        return items[int(index.value)]
    is_shape = any(isinstance(item, Scalar) and isinstance(item.expr, n.Extent) for item in items)
    if is_shape and all(origin.kind == "value" for origin in index.origins or ()):
        cx.try_to_fix(index.origins)  # there are few axes, and the optimiser gains from knowing which
    position = cx.let(index.expr, "position")
    count = len(items)
    inside = build.all_of(build.test("ge", position, -count), build.test("lt", position, count))
    problem = (f"{cx.span.text}: index ", position, f" is out of range for a {kind} of {count}")
    if not items:
        cx.fail(IndexError, f"{cx.span.text}: index out of range for an empty {kind}")
    cx.check(inside, IndexError, *problem)
    wrapped = cx.let(build.select(build.test("lt", position, 0), build.add(position, count), position), "position")
    return choose(cx, items, Scalar(wrapped, index.origins))


def is_either(value: Value) -> bool:
    return is_kind(value, Either)


def choose(cx: Context, items: Sequence[Value], index: Number) -> Value:
    """`items[index]`, for an index that is known to be in range."""
    if isinstance(index, Known):
        return items[int(index.value)]
    items = [arrays.in_memory(cx, item) for item in items]
    common = join(cx, items, temporaries("item"), None)
    mixed = all(map(is_number, items)) and len({type_of(item) for item in items if is_number(item)}) > 1
    if (
        isinstance(common, Conflict)
        or any(map(is_either, (common, *getattr(common, "items", ()))))
        or (mixed and not all(map(is_constant, items)))
    ):
        short = all(origin.kind != "extent" for origin in index.origins or ())
        cx.try_to_fix(index.origins if short or isinstance(common, Conflict) else None)
    usable(cx, common, "the item")
    if isinstance(common, Scalar):  # all at once, or two constants would first join as a Python number
        type = common.expr.type
        converted = [scalars.convert(cx, scalars.as_number(cx, item), type) for item in items]
        items = [Scalar(expr, origins_of(item), common.enum) for expr, item in zip(converted, items, strict=True)]
    position = index.expr

    def between(low: int, high: int) -> Value:
        if high - low == 1:
            return items[low]
        middle = (low + high) // 2
        test = Scalar(build.test("lt", position, middle), index.origins)
        return branch(cx, test, lambda: between(low, middle), lambda: between(middle, high))

    return between(0, len(items))
