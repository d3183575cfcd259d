"""Attributes of the user's objects, found by Python's rules, with a probe for each class member on the way.

A getter (a property, a descriptor, `__getattr__`) is compiled as a helper, so it runs where Python would run it.
If it cannot be, or if it loops, Python runs it before the kernel, on the conditions that `getters` tests.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from functools import cached_property, partial
from types import DynamicClassAttribute, FunctionType, ModuleType
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.base.kernels import is_kernel
from hybrid.frontend.objects.getters import Getter
from hybrid.frontend.operations.overrides import override, refuse_overrides
from hybrid.frontend.operations.variables import MISSING, look_up
from hybrid.frontend.source.outsiders import package_of
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.inputs import LIBRARIES, ReadAhead
from hybrid.frontend.state.registry import SEQUENCE_METHODS, implements
from hybrid.frontend.state.values import NONE, Group, Known, Method, Origin, Record, Value, constant
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError
from hybrid.ir.traverse import statements

Read = Callable[[], Value]


def of_object(cx: Context, owner: Known | Record, name: str, optional: bool) -> Value:
    """MISSING if there is none. If `optional`, that goes for an AttributeError from a getter too."""
    if isinstance(owner, Known) and (found := _of_constant(cx, owner, name)) is not None:
        return found
    inputs, position = cx.inputs, cx.inputs.position_of(owner)
    instance, const = inputs.objects[position], isinstance(owner, Known) and isinstance(owner.value, enum.Enum)
    cls = type(instance)
    computed = partial(_computed, cx, position, name, const, optional)
    if _has_hook(cls) and (first := override(cx, owner, "__getattribute__")):
        return computed(lambda: cx.call(first, [owner, Known(name)]))
    member = inputs.member(cls, name)
    if isinstance(member.value, cached_property):
        return computed(None)
    if const and name in ("name", "value") and member.value is vars(enum.Enum)[name]:
        return inputs.attribute(position, f"_{name}_", const)
    if _is_getter(member.value):
        if not _is_data_descriptor(member.value) and (own := inputs.own(position, name, const)) != MISSING:
            return own
        return computed(lambda: _get(cx, member, owner, Known(cls)))
    if isinstance(instance, type):
        inherited = inputs.member(instance, name)
        if _is_getter(inherited.value) and not isinstance(inherited.value, property | DynamicClassAttribute):
            return computed(lambda: _get(cx, inherited, NONE, owner))
        member = member if inherited == MISSING else inherited
    if member == MISSING and p.class_member(cls, "__getattr__") is not p.MISSING:
        hook = override(cx, owner, "__getattr__")
        if hook and (own := inputs.own(position, name, const)) != MISSING:
            return own
        if hook:
            return computed(lambda: cx.call(hook, [owner, Known(name)]))
    if isinstance(instance, ModuleType) and "__getattr__" in vars(instance):
        return computed(None)
    return inputs.attribute(position, name, const)


def _has_hook(cls: type) -> bool:
    return isinstance(p.class_member(cls, "__getattribute__"), FunctionType)


def _of_constant(cx: Context, owner: Known, name: str) -> Value | None:
    """None for the user's classes, functions and enum members, which are read as other objects are."""
    value = owner.value
    if isinstance(value, str) and hasattr(str, name) and name != "__class__" and not override(cx, owner, name):
        return Method(owner, name)
    from_library = package_of(value) in LIBRARIES or isinstance(value, np.dtype | np.finfo | np.iinfo | np.ufunc)
    if isinstance(value, ModuleType) and cx.scope.home.is_library:
        return constant(getattr(value, name, p.MISSING))
    if isinstance(value, ModuleType) and name in vars(value):
        label, source = f"{value.__name__}.{name}", p.Global(vars(value), name)
        return cx.inputs.pin(label, source) if from_library else cx.inputs.load(label, source)
    is_definition = isinstance(value, type | FunctionType | ModuleType)
    if from_library or (package_of(type(value)) in LIBRARIES and not is_definition):
        return constant(getattr(value, name, p.MISSING))
    return None


def of_sequence(cx: Context, owner: Group, name: str, after: type | None = None) -> Value:
    """An attribute of a tuple or a list of the user's class."""
    refuse_overrides(cx, owner, "__getattribute__")
    member = cx.inputs.member(after or owner.cls, name)
    fields = getattr(owner.cls, "_fields", ())
    if type(member.value).__name__ == "_tuplegetter" and name in fields:
        return owner.items[fields.index(name)]
    if member == MISSING:
        return cx.call(hook, [owner, Known(name)]) if (hook := override(cx, owner, "__getattr__")) else MISSING
    if name == "__class__":
        return Known(owner.cls)
    if not override(cx, owner, name) and not after:
        return Method(owner, name) if name in SEQUENCE_METHODS else MISSING
    return _bound(cx, member, name, owner, owner.cls)


def _bound(cx: Context, member: Known, name: str, owner: Value, cls: type) -> Value:
    """What a class's member is to an instance that does not hide it."""
    if _is_getter(member.value) and not isinstance(member.value, cached_property):
        return _get(cx, member, owner, Known(cls))
    if isinstance(member.value, staticmethod | classmethod):
        function = cx.inputs.attribute(cx.inputs.position_of(member), "__func__")
        return function if isinstance(member.value, staticmethod) else Method(Known(cls), name, function)
    if name == "__new__":
        return member
    return Method(owner, name, member) if callable(member.value) and hasattr(member.value, "__get__") else MISSING


@implements(super)
def _super(cx: Context, *given: Value) -> Value:
    if not given:
        arguments = cx.scope.home.source.definition.args
        given = tuple(
            look_up(cx, name) for name in ("__class__", *(a.arg for a in arguments.posonlyargs + arguments.args))
        )
    if len(given) < 2 or not (isinstance(given[0], Known) and isinstance(given[1], Known | Record | Group)):
        raise cx.error("`super` needs a class and an instance of it")
    return Group(super, given[:2])


def of_super(cx: Context, proxy: Group, name: str) -> Value:
    start, owner = proxy.items
    assert isinstance(start, Known) and isinstance(owner, Known | Record | Group)
    cls = owner.cls if not isinstance(owner, Known) else type(owner.value)
    cls = owner.value if isinstance(owner, Known) and start.value not in cls.__mro__ else cls
    bases = getattr(cls, "__mro__", ())
    for base in bases[bases.index(start.value) + 1 :] if start.value in bases else ():
        member = cx.inputs.member(base, name)
        if name in vars(base):
            is_field = isinstance(owner, Group) and type(member.value).__name__ == "_tuplegetter"
            if isinstance(owner, Group) and is_field:
                return of_sequence(cx, owner, name, base)
            return _bound(cx, member, name, owner, cls)
    return MISSING


# Getters


def _is_getter(member: object) -> bool:
    return isinstance(member, property) or (
        isinstance(p.class_member(type(member), "__get__"), FunctionType) and not is_kernel(member)
    )


def _is_data_descriptor(member: object) -> bool:
    return hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")


def _get(cx: Context, descriptor: Known, owner: Value, cls: Value) -> Value:
    position = cx.inputs.position_of(descriptor)
    kind = type(descriptor.value)
    if p.class_member(kind, "__get__") in (property.__get__, DynamicClassAttribute.__get__, enum.property.__get__):
        return cx.call(cx.inputs.attribute(position, "fget"), [owner])
    return cx.call(cx.inputs.member(kind, "__get__"), [Record(kind, position), owner, cls])


def _computed(cx: Context, position: int, name: str, const: bool, optional: bool, inline: Read | None) -> Value:
    key = cx.inputs.key(p.Attribute(position, name))
    ahead, in_place = Origin("read ahead", key), Origin("read in place", key)
    label = f"{cx.inputs.probes[position].name}.{name}"
    if optional:  # there is no `try` to compile it with
        inline = None
    if inline and (ahead not in cx.fixed or in_place in cx.fixed):
        start, effects = len(cx.block), cx.effects
        try:
            with cx.in_getter():
                result = inline()
        except CompileError as error:
            if in_place not in cx.fixed:
                cx.try_to_fix(frozenset({ahead}))
            reason = f"`{label}` must be computed inside the kernel, since it has effects or reads what that writes."
            raise CompileError(error.message, error.span, *error.notes, reason) from None
        if in_place not in cx.fixed and cx.effects == effects and _loops(tuple(cx.block[start:])):
            cx.try_to_fix(frozenset({ahead}))  # once for each call is quicker, and NumPy's own answer
        return result
    if in_place in cx.fixed:
        raise cx.error(
            f"`{label}` has effects or reads an array that the kernel writes, and it cannot be compiled here",
            "Read it outside the kernel and pass in the value, or make it a method.",
        )
    value = _read_ahead(cx, position, name, const, in_place)
    if isinstance(value, Known) and isinstance(value.value, p.Failure):
        if optional and issubclass(value.value.error, AttributeError):
            return MISSING
        cx.fail(*value.value)
    return value


def _loops(block: n.Block) -> bool:
    return any(
        isinstance(stmt, n.For | n.While) or (isinstance(stmt, n.Call) and _loops(stmt.function.body))
        for stmt in statements(block)
    )


def _read_ahead(cx: Context, position: int, name: str, const: bool, in_place: Origin) -> Value:
    inputs, getter = cx.inputs, Getter(name)
    owner = inputs.objects[position]
    # A cache is filled only where Python is sure to fill it. Then the getter runs once, as it does there.
    caches = isinstance(p.class_member(type(owner), name), cached_property)
    keeps = caches and not cx.conditional and not cx.scope.may_have_left()
    source = p.Attribute(position, name, getter, keeps)
    if inputs.has(source):
        return inputs.load(name, source)
    if not keeps and not getter.is_repeatable(owner):
        cx.try_to_fix(frozenset({in_place}))
    value = inputs.load(f"{inputs.probes[position].name}.{name}", source, const)
    inputs.read_ahead.append(ReadAhead(inputs.position(source), in_place))
    return value


def check_written(cx: Context, written: list[int]) -> None:
    """Once the kernel is translated, makes sure that its stores to these probes' arrays affect no getter."""
    inputs = cx.inputs
    for position, in_place in inputs.read_ahead:
        name, source = inputs.probes[position].name, inputs.probes[position].source
        assert isinstance(source, p.Attribute) and isinstance(source.read, Getter)
        getter = source.read
        if source.keeps:
            getter.pending.append((inputs.objects[source.parent], inputs.objects[position]))
        if written:
            test = p.Derived(partial(_is_affected, getter), (source.parent, position, *written))
            if inputs.pin(name, test).value:
                cx.try_to_fix(frozenset({in_place}))


def _is_affected(getter: Getter, owner: object, result: object, *written: Any) -> bool:
    return getter.is_affected(owner, result, written)
