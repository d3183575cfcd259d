"""Turns arguments and captured objects into values, and records a probe for all that is assumed about them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Set
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from hybrid.base import probes as p
from hybrid.base.dialect import is_numba_type
from hybrid.base.kernels import is_kernel
from hybrid.frontend.source.outsiders import package_of
from hybrid.frontend.state import limits
from hybrid.frontend.state.values import (
    SURE,
    Group,
    Known,
    Lazy,
    Origin,
    Origins,
    Record,
    Scalar,
    Size,
    Stored,
    Value,
    python_value,
)
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError
from hybrid.ir.types import INT, ScalarType

LIBRARIES = ("numpy", "ml_dtypes", "math", "cmath", "builtins", "itertools", "operator")
_IMMUTABLE_CLASS = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_CONSTANT_CLASSES = (str, type, ModuleType, BuiltinFunctionType, np.dtype, np.ufunc, np.finfo, Enum, type(...))


class Unusable(Exception):
    """The message says which object a kernel cannot work with, and what to do about it."""


class ArgumentError(CompileError, TypeError):
    """An argument is of a kind that no kernel can take."""


class ReadAhead(NamedTuple):
    """A getter that Python runs before the kernel."""

    probe: int
    otherwise: Origin  # to fix if that will not do


class Inputs:
    def __init__(self, fixed: Set[Origin], lend: Callable[[str, p.Source], Value | None]) -> None:
        self.fixed, self._lend = fixed, lend
        self.lent: dict[int, str] = {}  # the names of those that Python takes apart, by the position of the probe
        self.returned: dict[int, Value] = {}  # and what goes out with the result, to be written back
        self.probes: list[p.Probe] = []
        self.params: list[n.Var | n.Array] = []
        self.objects: list[Any] = []  # what each probe saw
        self._keys: list[Hashable] = []  # names for the probes that stay the same from one attempt to the next
        self._positions: dict[Hashable, int] = {}
        self._values: dict[Hashable, Value] = {}
        self._fetched: dict[Hashable, Any] = {}
        self._open: list[int] = []
        self.read_ahead: list[ReadAhead] = []
        self.relied_on: dict[n.Array | None, set[str]] = {}
        self.dense: list[n.Array] = []  # the parameters that are taken to be
        self.args: tuple[Any, ...] = ()

    def key(self, source: p.Source) -> Hashable:
        match source:
            case p.Global(namespace, name):
                return id(namespace), name
            case p.Cell(cell):
                return id(cell)
            case p.Itself(value):
                return id(value)
            case p.Member(cls, name):
                return id(cls), name
            case p.Attribute(parent, name, read, keeps):
                return self._keys[parent], ".", name, id(type(read)), keeps
            case p.Item(parent, key):
                return self._keys[parent], "[]", key
            case p.Derived(function, parents):
                return function, *(self._keys[parent] for parent in parents)
        return source

    def fetch(self, source: p.Source) -> Any:
        """Only once, since a getter may be costly, and need not give the same object twice."""
        key = self.key(source)
        if key not in self._fetched:
            self._fetched[key] = p.fetch(source, self.args, self.objects)
        return self._fetched[key]

    def is_single(self, origin: Origin) -> bool:
        """Whether the extent of an argument that this stands for is 1. A version serves all others alike."""
        assert isinstance(origin.key, tuple)
        position, axis = self._positions[origin.key[0]], origin.key[1]
        test = p.Attribute(position, f"shape[{axis}] == 1", lambda array: array.shape[axis] == 1)
        return bool(self.pin(f"{self.probes[position].name}.{test.name}", test).value)

    def is_flag(self, origin: Origin) -> bool:
        """Whether fixing it makes at most two versions."""
        return origin.kind == "value" and isinstance(self._fetched.get(origin.key), bool | np.bool_)

    def has(self, source: p.Source) -> bool:
        return self.key(source) in self._positions

    def position(self, source: p.Source) -> int:
        return self._positions[self.key(source)]

    def position_of(self, value: Known | Record) -> int:
        """The probe through which its attributes are read."""
        if value.probe is not None:
            return value.probe
        assert isinstance(value, Known)
        label = getattr(value.value, "__name__", type(value.value).__name__)
        return self.probe(label, p.Itself(value.value), p.IsConstant(value.value))

    def probe(self, name: str, source: p.Source, expectation: p.Expectation) -> int:
        key = self.key(source)
        if key not in self._positions:
            self._positions[key] = len(self.probes)
            self.objects.append(self.fetch(source))
            self.probes.append(p.Probe(name, source, expectation))
            self._keys.append(key)
        return self._positions[key]

    def pin(self, name: str, source: p.Source) -> Known:
        value = self.fetch(source)
        return Known(value, self.probe(name, source, p.IsConstant(value)))

    def attribute(self, parent: int, name: str, const: bool = False) -> Value:
        return self.load(f"{self.probes[parent].name}.{name}", p.Attribute(parent, name), const)

    def own(self, parent: int, name: str, const: bool) -> Value:
        """An attribute that the instance itself holds."""
        source = p.Attribute(parent, name, partial(p.own_attribute, name))
        return self.load(f"{self.probes[parent].name}.{name}", source, const)

    def member(self, cls: type, name: str) -> Known:
        """What the class has under this name. Of mere data, only that it stays data is assumed."""
        source, label = p.Member(cls, name), f"{cls.__name__}.{name}"
        value = self.fetch(source)
        if cls.__flags__ & _IMMUTABLE_CLASS:
            return Known(value)
        if isinstance(value, FunctionType):
            return self._function(label, source, value)
        if value is None or value is p.MISSING or callable(value) or hasattr(type(value), "__get__"):
            return self.pin(label, source)
        return Known(value, self.probe(label, source, p.IsInstance(type(value))))

    def rely_on(self, array: Stored | Lazy, name: str) -> None:
        """Notes that this member of the array is taken to be NumPy's own."""
        self.relied_on.setdefault(array.array if isinstance(array, Stored) else None, set()).add(name)

    def keywords(self, parent: int, name: str) -> dict[str, Value]:
        """An attribute that is None or a dict of keyword arguments."""
        source, label = p.Attribute(parent, name), f"{self.probes[parent].name}.{name}"
        mapping = self.fetch(source)
        position = self.probe(label, source, p.IsInstance(type(mapping), None if mapping is None else len(mapping)))
        return {key: self.load(key, p.Item(position, key)) for key in mapping or ()}

    def load(self, name: str, source: p.Source, const: bool = False) -> Value:
        """`Known(MISSING)` if there is no such object."""
        key = self.key(source)
        if key not in self._values:
            self._values[key] = self._load(name, source, key, const)
        return self._values[key]

    def _load(self, name: str, source: p.Source, key: Hashable, const: bool) -> Value:
        value = self.fetch(source)
        if isinstance(value, p.Failure):
            return self.pin(name, source)
        if not const and (lent := self._lend(name, source)) is not None:
            return lent
        if (scalar := p.scalar_type(value)) and scalar.is_complex and not const:
            position = self.probe(name, source, p.IsInstance(type(value)))
            return complex_of(scalar, *(self.attribute(position, part) for part in ("real", "imag")))
        if scalar:
            origin = Origin("value", key)
            huge = scalar == INT and not INT.limits[0] <= value <= INT.limits[1]
            if const or origin in self.fixed or (huge and not isinstance(source, p.Argument)):
                return self.pin(name, source)
            self.probe(name, source, p.IsScalar(scalar))
            var = n.Var(_identifier(name), scalar, temporary=not isinstance(source, p.Argument))
            self.params.append(var)
            return Scalar(var, frozenset({origin}))
        if isinstance(value, np.ndarray):
            return self._array(name, source, key, value)
        if isinstance(value, tuple | list) and not hasattr(type(value), "n_fields"):  # as in sys.float_info
            return self._sequence(name, source, key, value, const)
        if isinstance(value, range | slice):
            position = self.probe(name, source, p.IsInstance(type(value)))
            parts = tuple(self.attribute(position, part) for part in ("start", "stop", "step"))
            return Group(type(value), (*parts, Known("")) if isinstance(value, range) else parts)
        if isinstance(value, FunctionType) and package_of(value) not in (*LIBRARIES, "hybrid"):
            return self._function(name, source, value)
        if value is None or value is p.MISSING or isinstance(value, _CONSTANT_CLASSES) or is_kernel(value):
            return self.pin(name, source)
        if is_numba_type(value):
            return self.pin(name, source)
        if callable(value) and package_of(value) in (*LIBRARIES, "hybrid") and not isinstance(value, MethodType):
            return self.pin(name, source)
        if advice := _advice(value):
            raise Unusable(f"`{name}` is a {type(value).__name__}, which a kernel cannot use: {advice}")
        return Record(type(value), self.probe(name, source, p.IsInstance(type(value))))

    def _function(self, name: str, source: p.Source, function: FunctionType) -> Known:
        # A lambda in a call is a new object each time, so only its code and globals are pinned.
        anew = not isinstance(source, p.Global | p.Member)
        position = self.probe(name, source, p.IsInstance(FunctionType) if anew else p.IsConstant(function))
        for part in ("__code__", "__globals__") if anew else ("__code__",):
            self.pin(f"{name}.{part}", p.Attribute(position, part))
        return Known(function, position)

    def cell(self, function: FunctionType, position: int | None, name: str) -> Value:
        """A free variable of the function that the probe at `position` saw."""
        index = function.__code__.co_freevars.index(name)
        if position is None or isinstance(self.probes[position].expectation, p.IsConstant):
            assert function.__closure__
            return self.load(name, p.Cell(function.__closure__[index]))
        cells = self.probe(name, p.Attribute(position, "__closure__"), p.IsInstance(tuple))
        cell = self.probe(name, p.Item(cells, index), p.IsInstance(type(self.objects[cells][index])))
        return self.load(name, p.Attribute(cell, "cell_contents"))

    def _array(self, name: str, source: p.Source, key: Hashable, value: np.ndarray[Any, Any]) -> Stored:
        array_type = p.array_type(value)
        if array_type is None:
            raise Unusable(f"`{name}` {_array_advice(value)}")
        position = self.probe(name, source, p.IsArray(array_type))
        array = n.Array(_identifier(name), array_type, temporary=not isinstance(source, p.Argument))
        self.params.append(array)
        sizes: list[Size] = []
        for axis in range(value.ndim):
            origin = Origin("extent", (key, axis))
            if origin in self.fixed:
                shape = self.probe(f"{name}.shape", p.Attribute(position, "shape"), p.IsInstance(tuple))
                sizes.append(self.pin(f"{name}.shape[{axis}]", p.Item(shape, axis)).value)
            else:
                sizes.append(frozenset({origin}))
        return Stored(array, tuple(sizes), dense=self._density(name, position, array, Origin("layout", key)))

    def _density(self, name: str, position: int, array: n.Array, origin: Origin) -> Origins:
        if array.type.rank <= 1 or not array.type.unit_stride:
            return SURE if array.type.unit_stride else None
        if origin not in self.fixed:
            return frozenset({origin})
        flags = self.probe(name, p.Attribute(position, "flags"), p.IsInstance(type(self.objects[position].flags)))
        if not self.pin(f"{name}.flags.c_contiguous", p.Attribute(flags, "c_contiguous")).value:
            return None
        self.dense.append(array)
        return SURE

    def _sequence(self, name: str, source: p.Source, key: Hashable, value: Any, const: bool) -> Value:
        origin = Origin("items", key)
        length = len(p.plain_items(value))
        as_array = length > (0 if isinstance(value, list) else limits.TUPLE_AS_TABLE)
        if as_array and not const and origin not in self.fixed and (table_type := p.array_type(p.as_table(value))):
            self.probe(name, source, p.IsTable(table_type))
            array = n.Array(_identifier(name), table_type, temporary=not isinstance(source, p.Argument))
            self.params.append(array)
            return Stored(array, (frozenset({origin}),) * table_type.rank, is_list=True)
        if length > limits.ITEMS:
            raise Unusable(f"`{name}` has {length} items, and the limit is {limits.ITEMS}: pass an array")
        if id(value) in self._open or len(self._open) > limits.HELPER_DEPTH:
            raise Unusable(f"`{name}` contains itself or is nested too deeply: pass an array")
        position = self.probe(name, source, p.IsInstance(type(value), length))
        fields = getattr(type(value), "_fields", ())
        labels = [f".{fields[i]}" if i < len(fields) else f"[{i}]" for i in range(length)]
        self._open.append(id(value))
        try:
            items = tuple(self.load(name + label, p.Item(position, i), const) for i, label in enumerate(labels))
        finally:
            self._open.pop()
        return Group(type(value), items, frozenset({Origin("grows", key)} if type(value) is list else ()))


def complex_of(type: ScalarType, *parts: Value) -> Scalar:
    exprs = [part.expr if isinstance(part, Scalar) else n.Const(float(python_value(part)), type.real) for part in parts]
    return Scalar(n.Op("complex", tuple(exprs), type))


def _identifier(name: str) -> str:
    return name if name.isidentifier() else re.sub(r"\W+", "_", name).strip("_")


def _advice(value: object) -> str:
    if isinstance(value, Mapping):
        return "its keys must be numbers or tuples of them, and its values alike; or pass a named tuple"
    if isinstance(value, Set):
        return "its items must be numbers or tuples of them, and alike"
    if isinstance(value, bytes | bytearray | memoryview):
        return "pass np.frombuffer(..., np.uint8)"
    if package_of(type(value)) == "torch" and hasattr(value, "requires_grad"):
        return "pass it as an argument"
    if isinstance(value, np.generic) or (hasattr(type(value), "__float__") and not hasattr(type(value), "__len__")):
        return "convert it with int() or float()"
    if any(hasattr(type(value), protocol) for protocol in ("__array__", "__dlpack__")):
        return "convert it with np.asarray()"
    return "pass a list or an array" if hasattr(type(value), "__next__") else ""


def _array_advice(array: np.ndarray[Any, Any]) -> str:
    if hasattr(array, "mask"):
        return "is a masked array, which a kernel cannot use: pass its `.data` and `.mask` separately"
    if array.dtype.names:
        return "has fields that a kernel cannot use: pass each field separately"
    if not array.dtype.isnative:
        return "has a foreign byte order: convert it with `.astype(a.dtype.newbyteorder())`"
    if p.array_type(np.empty(0, array.dtype)) is None:
        return f"has dtype {array.dtype}, which a kernel cannot use: convert it to bool, integers or floats with astype"
    if not array.flags.aligned:
        return "is not aligned in memory: pass a `.copy()`"
    return f"is a {type(array).__name__}, which gives indexing another meaning: convert it with np.asarray()"
