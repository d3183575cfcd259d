"""Inputs that Python takes apart before the call, and that the kernel puts together again before its body runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.base.dialect import form_of
from hybrid.base.packing import Form, Lists, Tuples, container_class, packed, written_back
from hybrid.frontend.kinds import columns, dicts, lists, records, sites
from hybrid.frontend.kinds.lists import List
from hybrid.frontend.operations import iteration
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.inputs import ArgumentError, Unusable
from hybrid.frontend.state.values import Group, Kind, Known, Origin, Sites, Stored, Value, operands_of, weakened
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import INT, ArrayType, ScalarType

KINDS: dict[type, type] = {list: List, dict: dicts.Dict, set: dicts.Set}
_FEW = 8  # items, which unless they are arrays are better taken one by one

# For other classes, by the name of the class: each takes the context and the position of the object's probe.
LENDERS: dict[str, Callable[[Context, int], Value]] = {}


class WriteBack(Kind):
    @staticmethod
    def boxed(count: Any, contents: Any, is_deep: bool) -> None:
        written_back(count.lender, contents, is_deep)


@contextmanager
def before_body(cx: Context) -> Iterator[None]:
    effects, resized = cx.effects, cx.resized.copy()
    with cx.into(cx.prologue):
        yield
    cx.effects, cx.resized = effects, resized


def lend(cx: Context, name: str, source: p.Source) -> Value | None:
    inputs = cx.inputs
    value = inputs.fetch(source)
    if container_class(value):
        return _container(cx, name, source, value)
    is_records = isinstance(value, np.ndarray | np.void) and records.is_record_dtype(value.dtype)
    lender = LENDERS.get(f"{type(value).__module__}.{type(value).__name__}")
    if not lender and not (is_records and type(value) in (np.ndarray, np.recarray, np.memmap, np.void, np.record)):
        return None
    position = inputs.probe(name, source, p.IsInstance(type(value)))
    inputs.lent[position] = name
    if lender:
        return lender(cx, position)
    dtype = inputs.pin(f"{name}.dtype", p.Attribute(position, "dtype")).value
    raw = inputs.load(name, p.Attribute(position, "bytes", records.bytes_of))
    assert isinstance(raw, Stored)
    with before_body(cx):
        return records.over(cx, dtype, raw)


def _is_better_as_it_is(cx: Context, value: list[Any], key: Any) -> bool:
    if Origin("grows", key) in cx.fixed:
        return False
    if cx.itemized or Origin("items", key) in cx.fixed or p.as_table(value) is not None:
        return True
    return len(value) <= _FEW and not isinstance(value[0], np.ndarray)


def _container(cx: Context, name: str, source: p.Source, value: Any) -> Value | None:
    inputs, key = cx.inputs, cx.inputs.key(source)
    if (type(value) is list and _is_better_as_it_is(cx, value, key)) or not (parts := packed(value)):
        if type(value) is not list and container_class(value) is list:
            raise Unusable(f"`{name}` holds items that a kernel cannot use: pass numbers, arrays, tuples or lists")
        return None
    position = inputs.probe(name, source, p.IsInstance(type(value)))
    inputs.lent[position] = name
    whole = inputs.probe(name, p.Derived(packed, (position,)), p.IsInstance(tuple, len(parts)))
    form = Lists(container_class(value) or list, inputs.pin(name, p.Item(whole, 0)).value.value)
    count, *given = operands_of(Group(tuple, tuple(inputs.load(name, p.Item(whole, k)) for k in range(1, len(parts)))))
    assert isinstance(count, n.Array)
    site = Origin("grows", key)
    cx.lengths[site] = None if site in cx.fixed or type(value) is not list else frozenset({Origin("items", key)})
    if type(value) not in KINDS:
        declared = inputs.pin(name, p.Derived(_declared_form, (position,))).value.value
        if declared:
            declare(cx, declared, sites.family(cx, frozenset({site})))
    builder = _Builder(cx, iter(given))
    with before_body(cx):
        made = builder.outermost(form, site, cx.let(n.Cast(build.load(count, 0), INT), "length"))
    cx.lent_sites.update(builder.sites)
    if changed := [each for each in builder.sites if Origin("changed", each) in cx.fixed]:
        _require_writable(cx, name, builder, changed)
        inputs.returned[position] = Group(WriteBack, (Stored(count, (None,)), made, Known(site not in changed)))
    return made


def _declared_form(container: Any) -> p.Description:
    return p.Description(form_of(container._numba_type_) if container._typed else None)


def _require_writable(cx: Context, name: str, builder: _Builder, changed: list[Origin]) -> None:
    if cx.itemized:
        raise Unusable(f"`{name}` cannot be changed here, since it holds tensors or has a derivative: pass a copy")
    if len(changed) > 1 or builder.depths[changed[0]] > 1:
        raise Unusable(f"only `{name}`, or only the lists right inside it, can be changed: return a new one instead")
    if changed[0] in builder.repeated:
        raise Unusable(f"`{name}` holds one list twice, which the kernel may change: pass copies")


def model_of(cx: Context, form: Form, family: Sites) -> Value:
    """For one of Numba's declared types. A container inside it has a family of its own."""
    if isinstance(form, Tuples):
        parts = (model_of(cx, item, sites.inner(family, str(k))) for k, item in enumerate(form.items))
        return Group(form.cls, tuple(parts))
    if isinstance(form, Lists):
        declare(cx, form, own := sites.family(cx, sites.inner(family, "item")))
        return Group(KINDS[form.cls], (), own)
    return sites.model_for(weakened(form) if isinstance(form, ScalarType) else form)


def declare(cx: Context, form: Lists, family: Sites) -> None:
    if form.item and form.cls is list:
        sites.learn(cx, family, model_of(cx, form.item, family), declared=True)
    elif form.item:
        pair = model_of(cx, form.item, family)
        assert isinstance(pair, Group)
        dicts.declare(cx, family, *pair.items)


def empty(cx: Context, cls: type, family: Sites) -> Group:
    return lists.empty(cx, family) if cls is list else dicts.empty(cx, KINDS[cls], family)


def add_item(cx: Context, container: Group, item: Value) -> Value:
    """An item of a dict is a pair."""
    name = "append" if container.cls is List else "add" if container.cls is dicts.Set else "__setitem__"
    given = iteration.items_of(cx, item) if container.cls is dicts.Dict else [item]
    return cx.call(Known(getattr(container.cls, name)), [container, *given])


class _Builder:
    """Reads columns in the order in which `packed` gives them."""

    def __init__(self, cx: Context, given: Iterator[Any]) -> None:
        self.cx, self.given = cx, given
        self.depths: dict[Origin, int] = {}
        self.repeated: set[Origin] = set()

    @property
    def sites(self) -> list[Origin]:
        return list(self.depths)

    def outermost(self, form: Lists, site: Origin, length: n.Expr) -> Value:
        cx, family = self.cx, sites.family(self.cx, frozenset({site}))
        if form.cls is list and (model := _plain_model(form.item)) and Origin("changed", site) not in cx.fixed:
            sites.learn(cx, family, model)
            if sites.item_model(cx, family) == model:  # then the columns serve as they are
                self.depths[site] = 0
                return columns.new(cx, List, family, length, list(self.given))
        return self._reader(form, site, 0)(length)

    def _reader(self, form: Lists, site: Origin, depth: int) -> Callable[[n.Expr], Value]:
        """Gives what emits the making of one container, of the next so many items."""
        cx, family = self.cx, sites.family(self.cx, frozenset({site}))
        self.depths[site] = depth
        self.repeated.update([site] * form.repeats)
        cursor = cx.copy(build.ZERO, "cursor")
        read = self._item(form.item, site, depth) if form.item else None

        def make(length: n.Expr) -> Value:
            made = empty(cx, form.cls, family)
            if read:
                with cx.loops([length]) as (step,):
                    add_item(cx, made, read(cx.let(build.add(cursor, step))))
                cx.emit(n.Assign(cursor, build.add(cursor, length)))
            return made

        return make

    def _item(self, form: Form, site: Origin, depth: int) -> Callable[[n.Expr], Value]:
        cx = self.cx
        if isinstance(form, Tuples):
            parts = [self._item(item, Origin("grows", (site.key, k)), depth) for k, item in enumerate(form.items)]
            return lambda index: Group(form.cls, tuple(part(index) for part in parts))
        column = next(self.given)
        if isinstance(form, Lists):
            make = self._reader(form, Origin("grows", (site.key, "row")), depth + 1)
            return lambda index: make(cx.let(n.Cast(build.load(column, index), INT), "length"))
        return lambda index: columns.read(cx, sites.model_for(form), [column], index)


def _plain_model(form: Form | None) -> Value | None:
    """None if there is no item, or it holds a container."""
    if isinstance(form, Tuples):
        parts = [*map(_plain_model, form.items)]
        return Group(form.cls, tuple(filter(None, parts))) if all(parts) else None
    return sites.model_for(form) if isinstance(form, ScalarType | ArrayType) else None


def require_apart(cx: Context) -> None:
    """Each input that is written back must be an object of its own, since the kernel has a copy of it."""
    inputs = cx.inputs
    for position in inputs.returned:
        cls, name = type(inputs.objects[position]), inputs.probes[position].name
        others = [at for at, seen in enumerate(inputs.objects) if type(seen) is cls and at != position]
        if others and inputs.pin(name, p.Derived(_is_among, (position, *others))).value:
            raise ArgumentError(f"the kernel changes `{name}`, which it has under two names: pass it once", cx.span)


def _is_among(value: object, *others: object) -> bool:
    return any(value is other for other in others)
