"""Methods that a class of the user's puts in place of Python's or NumPy's. A kernel calls them, or refuses."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType

from hybrid.base.probes import MISSING
from hybrid.frontend.source.outsiders import package_of
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import Known, Lazy, Origin, Record, Stored, Value, enum_of, is_kind, is_sequence

NOT_IMPLEMENTED = Known(NotImplemented)
NUMPY_HOOKS = ("__array_ufunc__", "__array_function__", "__array_wrap__")
CONVERSION_HOOKS = ("__array__", "__array_interface__", "__getitem__", "__iter__", "__len__", *NUMPY_HOOKS)
_METHODS = {"amin": "min", "amax": "max", "around": "round"}
_NATIVE = ("builtins", "numpy", "enum", "collections")


def users_class(value: Value) -> type | None:
    """The value's class, if that may have methods of its own."""
    cls = value.cls if isinstance(value, Record) or is_sequence(value) else enum_of(value)
    cls = type(value.value) if isinstance(value, Known) else cls
    return cls if cls and package_of(cls) not in ("builtins", "numpy", "ml_dtypes") else None


def override(cx: Context, value: Value, name: str) -> Known | None:
    """The class's own member of this name, if it has one. An array's class is not known, so its need is noted."""
    if isinstance(value, Stored | Lazy):
        cx.inputs.rely_on(value, name)
    if is_kind(value):
        own = next((vars(base)[name] for base in value.cls.__mro__[:-2] if name in vars(base)), None)
        if name in getattr(value.cls, "changers", ()):
            cx.try_to_fix(frozenset(Origin("changed", site) for site in value.sites & cx.lent_sites))
        return Known(own) if isinstance(own, FunctionType) else None
    if not (cls := users_class(value)):
        return None
    found = cx.inputs.member(cls, name)
    if found.value is MISSING or package_of(found.value) in ("enum", "collections"):
        return None
    native = [base for base in cls.__mro__ if package_of(base) in _NATIVE and name in vars(base)]
    return None if any(vars(base)[name] is found.value for base in native[:-1] or native) else found


def call_override(cx: Context, value: Value, name: str, *args: Value) -> Value | None:
    """None if the value's class leaves this to its built-in base."""
    method = override(cx, value, name)
    return cx.call(method, [value, *args]) if method else None


def refuse_overrides(cx: Context, value: Value, *names: str) -> None:
    """For what a kernel can do only as the built-in class does."""
    for name in names:
        if override(cx, value, name) and (cls := users_class(value)):
            raise cx.error(
                f"`{cls.__name__}` has its own `{name}`, which a kernel cannot follow here",
                "Use its fields or items, or convert it outside the kernel.",
            )


def in_library(cx: Context, name: str, is_numpy: bool, args: Sequence[Value]) -> Value | None:
    """A library function may hand its work to methods of its arguments. Gives the result if one of those does it."""
    if name in ("abs", "len", "int", "float") and len(args) == 1 and not is_numpy:
        return call_override(cx, args[0], f"__{name}__")
    methods: tuple[str, ...]
    if is_numpy:
        methods = (_METHODS.get(name, name), *NUMPY_HOOKS)
    elif name in ("round", "divmod", "pow", "reversed", "floor", "ceil", "trunc", "index"):
        methods = (f"__{name}__",)
    else:
        return None
    for arg in args:
        refuse_overrides(cx, arg, *methods)
    return None
