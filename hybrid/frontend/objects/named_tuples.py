"""Making an instance of a subclass of tuple."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from types import FunctionType

from hybrid.frontend.operations import iteration
from hybrid.frontend.operations.overrides import refuse_overrides
from hybrid.frontend.operations.variables import settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import implements
from hybrid.frontend.state.values import Group, Known, Value, describe, pack


def construct(cx: Context, cls: Known, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    refuse_overrides(cx, cls, "__call__")
    refuse_overrides(cx, Group(cls.value, ()), "__init__")
    new = cx.inputs.member(cls.value, "__new__")
    function = cx.inputs.attribute(cx.inputs.position_of(new), "__func__") if type(new.value) is staticmethod else new
    return cx.call(function, [cls, *args], keywords)


def is_generated(function: object) -> bool:
    """Whether it is the `__new__` that `namedtuple` writes, which has no source."""
    return isinstance(function, FunctionType) and function.__code__.co_names == ("_tuple_new",)


def from_fields(cx: Context, new: Known, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    signature = inspect.signature(new.value)
    try:
        given = signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise cx.error(f"{new.value.__qualname__.partition('.')[0]}(): {error}") from None
    names = list(signature.parameters)
    if len(given) < len(names):
        defaults = cx.inputs.attribute(cx.inputs.position_of(new), "__defaults__", const=True)
        given = dict(zip(reversed(names), reversed(iteration.items_of(cx, defaults)), strict=False)) | given
    cls, *items = (given[name] for name in names)
    return _new(cx, cls, pack(*items))


@implements(tuple.__new__)
def _new(cx: Context, cls: Value, iterable: Value, /) -> Value:
    if not (isinstance(cls, Known) and isinstance(cls.value, type) and issubclass(cls.value, tuple)):
        raise cx.error(f"a subclass of tuple is needed here, but this is {describe(cls)}")
    items = iteration.items_of(cx, iterable)
    if len(getattr(cls.value, "_fields", items)) != len(items):
        raise cx.error(f"{describe(cls)} is given {len(items)} items, which is not one for each field")
    return settle(cx, Group(cls.value, items))
