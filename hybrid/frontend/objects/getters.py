"""Attributes that code computes, when Python must run that code before the kernel because it cannot be compiled.

That gives Python's answer if running it again changes nothing, and if it reads no array that the kernel writes.
Both are judged from what the code can reach: the objects that the names in it lead to.
"""

from __future__ import annotations

import dis
import gc
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from hybrid.base.copies import NDArray, arrays_in
from hybrid.base.probes import MISSING, Failure, class_member, own_attributes, same_constant
from hybrid.frontend.source.namespace import code_objects
from hybrid.frontend.source.outsiders import is_installed, numba_kind, package_of

_ATOMS = (int, float, complex, bytes, type(None), np.generic, np.dtype, np.ndarray)
_WRAPPERS = (property, staticmethod, classmethod, MethodType, partial)
_CONTAINERS: tuple[Any, ...] = (tuple, list, set, frozenset)
_CHANGING = {"random", "numpy.random", "secrets", "time", "uuid"}
_LISTS_ALL = {"values", "items", "GET_ITER", "CALL_FUNCTION_EX", "DICT_MERGE", "DICT_UPDATE"}
_READS_ALL = {"asdict", "astuple", "fields", "copy", "deepcopy", "attrgetter"}
_UNASKED = {"__init__", "__new__", "__post_init__", "__del__", "__repr__", "__str__", "__eq__", "__setattr__"}
_HASHED_BYTES = 1 << 20


class Getter:
    """Reads one attribute. A `cached_property` is left unfilled, since the version may yet turn the call down."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pending: list[tuple[object, object]] = []  # an owner and its value, which need not be computed again

    def __call__(self, owner: object) -> Any:
        member = class_member(type(owner), self.name)
        for computed_for, value in [self.pending.pop()] if self.pending else ():
            if computed_for is owner:
                return value
        try:
            if isinstance(member, cached_property) and self.name not in vars(owner):
                return member.func(owner)
            return getattr(owner, self.name)
        except Exception as error:
            return Failure(type(error), str(error.args[0] if len(error.args) == 1 else error))

    def is_cached(self, owner: object) -> bool:
        return isinstance(class_member(type(owner), self.name), cached_property) and self.name in vars(owner)

    def is_repeatable(self, owner: object) -> bool:
        """Whether reading it once is as good as reading it any number of times. It may fill a cache."""
        if self.is_cached(owner):
            return True
        if any(map(_never_repeats, _reach(owner, self.name))):
            return False
        first, before = self(owner), _state(_reach(owner, self.name))
        second, after = self(owner), _state(_reach(owner, self.name))
        return _alike(first, second) and same_constant(before, after)

    def is_affected(self, owner: object, result: object, written: Sequence[NDArray]) -> bool:
        """Whether it might give something other than `result` once these arrays have been written."""
        if self.is_cached(owner):
            return False
        reached = _reach(owner, self.name)
        arrays = [each for each in reached if isinstance(each, np.ndarray)]
        parts = result if isinstance(result, tuple) else (result,)
        # An array that it only hands on, whole or as a view, is still the same memory.
        handed = [array for part in parts for _, array in arrays_in(part, "")]
        if all(_shares(part, arrays) or any(part is each for each in reached) for part in parts):
            arrays = [array for array in arrays if not _shares(array, handed)]
        elif not isinstance(class_member(type(owner), self.name), cached_property):
            arrays += [array for array in handed if _is_new(array)]
        return any(_shares(array, written) for array in arrays)


def _shares(value: object, arrays: Iterable[NDArray]) -> bool:
    return isinstance(value, np.ndarray) and any(np.may_share_memory(value, other) for other in arrays)


def _is_new(array: NDArray) -> bool:
    return array.base is None or (isinstance(array.base, np.ndarray) and _is_new(array.base))


def _never_repeats(value: object) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
    if isinstance(value, FunctionType | BuiltinFunctionType):
        module = value.__module__
    changing = isinstance(module, str) and any(f"{module}.".startswith(f"{name}.") for name in _CHANGING)
    return changing or value is print or value is input or hasattr(type(value), "__next__")


def _state(reached: list[Any]) -> tuple[Any, ...]:
    arrays = [each for each in reached if isinstance(each, np.ndarray) and each.nbytes <= _HASHED_BYTES]
    return *reached, *(zlib.crc32(array.tobytes()) for array in arrays)


def _alike(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return first is second or (first.shape == second.shape and first.tobytes() == second.tobytes())
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(_alike, first, second))
    return same_constant(first, second) or not isinstance(first, int | float | str | np.generic)


def _reach(owner: object, name: str) -> list[Any]:
    """Every object that the code behind the attribute may look at. Each piece of code that is found adds names."""
    names, known = {name, "__wrapped__", "py_func"}, 0
    while known < len(names):
        known, found, seen = len(names), [owner], set[int]()
        for value in found:
            if not isinstance(value, _ATOMS) and id(value) not in seen:
                seen.add(id(value))
                found += _parts(value, names)
    return found


def _parts(value: Any, names: set[str]) -> Iterator[Any]:
    if isinstance(value, str):
        names.add(value)
    elif isinstance(value, FunctionType):
        yield from _parts_of_function(value, names)
    elif isinstance(value, ModuleType):
        yield from _named(vars(value), names)
    elif isinstance(value, type):
        yield from _members(value, names | {"__init__", "__new__", "__post_init__"})
    elif isinstance(value, cached_property):
        yield value.func
    elif isinstance(value, _WRAPPERS) or not (type(value).__dictoffset__ or hasattr(type(value), "__slots__")):
        yield from _entries(value, names) if isinstance(value, dict) else gc.get_referents(value)
    elif package_of(type(value)) != "logging":
        yield from _members(type(value), names)
        yield from _attributes(value, names)


def _parts_of_function(function: FunctionType, names: set[str]) -> Iterator[Any]:
    if package_of(function) in ("numpy", "hybrid", "numba"):
        return
    own = _names_in(function.__code__)
    names |= own
    yield from (*(function.__defaults__ or ()), *(function.__closure__ or ()))
    if not is_installed(function):  # a package's own globals hold nothing of the user's
        yield from _named(function.__globals__, own)
        yield from [print] if "print" in own else ()


def _attributes(value: Any, names: set[str]) -> Iterator[Any]:
    held = dict(own_attributes(value))
    for base in type(value).__mro__:
        slots = [name for name, member in vars(base).items() if isinstance(member, MemberDescriptorType)]
        held |= {name: getattr(value, name, MISSING) for name in slots if not name.startswith("__")}
    if numba_kind(value) and (cls := getattr(value, "_numba_type_", None)):  # its fields and its code are hidden
        fields = [field for field in cls.struct if field in names or names & cls.jit_props.keys()]
        yield from (field for name in fields if isinstance(field := getattr(value, name), np.ndarray))
    everything = names & _READS_ALL or (names & {"__dict__", "vars"} and names & _LISTS_ALL)
    yield from held.values() if everything else _named(held, names)
    if isinstance(value, dict):
        yield from _entries(value, names)
    for container in _CONTAINERS:
        yield from container.__iter__(value) if isinstance(value, container) else ()


def _members(cls: type, names: set[str]) -> Iterator[Any]:
    """Those that are named, and the special methods, which need not be."""
    for base in cls.__mro__:
        if package_of(base) not in ("builtins", "numpy", "hybrid", "enum", "typing", "abc"):
            for name, member in list(vars(base).items()):
                if name in names or (name[:2] == "__" and isinstance(member, FunctionType) and name not in _UNASKED):
                    yield member


def _entries(mapping: dict[Any, Any], names: set[str]) -> list[Any]:
    """Those whose keys are named, unless there is a sign that the code finds its keys in another way."""
    named = [] if names & _LISTS_ALL else _named(mapping, names)
    return named or list(dict.values(mapping))


def _named(namespace: dict[str, Any], names: Iterable[str]) -> list[Any]:
    return [dict.__getitem__(namespace, name) for name in sorted(dict.keys(namespace) & names)]


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    """Its names, its strings, which may be names too, and the instructions that it uses."""
    names: set[str] = set()
    for inner in code_objects(code):
        constants = [item for each in inner.co_consts for item in (each if isinstance(each, tuple) else (each,))]
        names.update(inner.co_names, (each for each in constants if isinstance(each, str)))
        names.update(instruction.opname for instruction in dis.get_instructions(inner))
    return frozenset(names)
