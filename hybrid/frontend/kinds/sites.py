"""What the lists that are made at one place hold.

Note [Sites]

A *site* is a place in the source that makes lists, or an input. Its lists start as tuples of values, so that their
items may be constants, or unlike. When more is needed, a fact is added to `fixed` and translation starts again:

    grows     a list from here changes, or its length is not a constant: make it a `List`
    holds     it is given an item like this one
    meets     lists from these sites share a variable, so they are one *family*, with one type of item
    changed   this input is changed, and must be written back
    resized   this loop changes the length of the list that it walks

A *model* is a value with blank variables, which says only what its parts are.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial

from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import indexing
from hybrid.frontend.operations.joins import join
from hybrid.frontend.operations.variables import keepable
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.scope import Path
from hybrid.frontend.state.values import (
    Conflict,
    Group,
    Number,
    Origin,
    Scalar,
    Sites,
    Stored,
    Value,
    describe,
    enum_of,
    is_number,
    type_of,
)
from hybrid.ir import nodes as n
from hybrid.ir.types import ArrayType, ScalarType, Type

# The same in every attempt, so that models can be compared.
_blank_var = cache(partial(n.Var, "blank"))
_blank_array = cache(partial(n.Array, "blank"))


def _blank_at(path: Path, type: Type) -> n.Var | n.Array:
    return _blank_array(type) if isinstance(type, ArrayType) else _blank_var(type)


def model_for(type: Type) -> Value:
    return Stored(_blank_array(type), (None,) * type.rank) if isinstance(type, ArrayType) else Scalar(_blank_var(type))


def family(cx: Context, sites: Sites) -> Sites:
    meetings = [fact.key for fact in cx.fixed if fact.kind == "meets" and isinstance(fact.key, frozenset)]
    while more := [met for met in meetings if met & sites and not met <= sites]:
        sites = sites.union(*more)
    return sites


def inner(sites: Sites, part: str) -> Sites:
    """Of a list that is part of a dict."""
    return frozenset(Origin("grows", (site.key, part)) for site in sites)


def _abstract(cx: Context, value: Value) -> Value:
    """A container is only its class and its family."""
    if is_number(value):
        return Scalar(_blank_var(type_of(value)), enum=enum_of(value))
    indexing.let_grow(cx, value)
    if isinstance(value, Stored):
        return Stored(_blank_array(value.array.type), (None,) * len(value.sizes), value.is_list)
    if isinstance(value, Group) and value.sites:
        return Group(value.cls, (), family(cx, value.sites))
    if isinstance(value, Group):
        return Group(value.cls, tuple(_abstract(cx, item) for item in value.items))
    return value


def _lossless(cx: Context, numbers: Sequence[Number]) -> ScalarType | None:
    types = [*map(type_of, numbers)]
    common = scalars.lossless_type(types)
    return None if common.is_float and not cx.numba and not any(type.is_float for type in types) else common


def _facts(cx: Context, sites: Sites) -> list[tuple[bool, Value]]:
    """Each says whether the type was declared, and gives the model."""
    found = [fact.key for fact in cx.fixed if fact.kind == "holds" and isinstance(fact.key, tuple)]
    return sorted(((declared, _abstract(cx, model)) for site, declared, model in found if site in sites), key=repr)


def _joined(cx: Context, sites: Sites, facts: list[tuple[bool, Value]]) -> Value:
    declared = [model for is_declared, model in facts if is_declared]
    models = [*declared[:1], *(model for _, model in facts)]
    model = join(cx, models, _blank_at, None, (lambda _, numbers: type_of(numbers[0])) if declared else _lossless)
    if len({model for _, model in facts}) > 1:
        cx.try_to_fix(cx.length_origins(sites))  # as a tuple of values, each item could keep its own type
    if isinstance(model, Conflict):
        cx.try_to_fix(model.origins)
        raise cx.error(f"an item of this list {model.reason}", "Keep unlike items in a tuple.")
    return _abstract(cx, model)


def is_declared(cx: Context, sites: Sites) -> bool:
    """Whether they are Numba's typed lists, which convert what they are given."""
    return any(declared for declared, _ in _facts(cx, sites))


def item_model(cx: Context, sites: Sites) -> Value:
    """ABSENT if these lists are never given an item."""
    if sites not in cx.models:
        cx.models[sites] = _joined(cx, sites, _facts(cx, sites))
    return cx.models[sites]


def learn(cx: Context, sites: Sites, item: Value, declared: bool = False) -> None:
    """Starts again if these lists have been made for less than this item."""
    item = keepable(cx, item)
    if isinstance(item, Group) and item.cls is str:
        raise cx.error(f"a list that changes cannot hold {describe(item)}", "Keep numbers, and format them later.")
    fact = declared, _abstract(cx, item)
    lesson = frozenset(Origin("holds", (site, *fact)) for site in sites)
    if sites not in cx.models:
        cx.fixed |= lesson
    elif _joined(cx, sites, [*_facts(cx, sites), fact]) != cx.models[sites]:
        cx.try_to_fix(lesson)
