"""What one compiled version assumes about a call, and how it gets its inputs.

The front end records a probe for each Python object that it looks at: where the object came from, and what
must still be true of it. A version serves a call if all its probes hold. Those that expect an array, a
table or a scalar supply the IR function's parameters, in order.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from hybrid.base.lent import Shelf
from hybrid.ir import record
from hybrid.ir.types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    OF_DTYPE,
    OF_NUMPY_CLASS,
    ArrayType,
    ScalarType,
    kind_of,
    shelf_of,
)

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "<missing>"})()


class Description(NamedTuple):
    """A constant that is the same as any other which equals it."""

    value: Hashable


class Failure(NamedTuple):
    """What a getter raised when it was read. The kernel raises it if it gets as far as the attribute."""

    error: type[Exception]
    message: str


# Where an object comes from. One that is not there reads as MISSING.


@record
class Argument:
    position: int  # among all the function's parameters, with keywords and defaults already bound


@record(eq=False)
class Global:
    namespace: dict[str, Any]
    name: str


@record(eq=False)
class Cell:
    cell: CellType


@record(eq=False)
class Itself:
    """An object that the version holds on to, so that its attributes can be probed."""

    value: Any


@record(eq=False)
class Member:
    """As it stands in the class or in a base, unbound."""

    cls: type
    name: str


@record
class Attribute:
    parent: int  # the position of an earlier probe
    name: str
    read: Callable[[Any], Any] | None = None  # of the parent, in place of `getattr`
    keeps: bool = False  # a `cached_property`, to be filled if the version serves the call


@record
class Item:
    """A tuple or a list gives what it holds, whatever its class says."""

    parent: int
    key: Any


@record
class Derived:
    """A function of the objects of earlier probes."""

    function: Callable[..., Any]
    parents: tuple[int, ...]


Source = Argument | Global | Cell | Itself | Member | Attribute | Item | Derived

# What must be true of it.


@record
class IsArray:
    type: ArrayType
    relies_on: frozenset[str] = frozenset()  # the members that a subclass must have left as they are


@record
class IsTable:
    """A list of numbers, perhaps nested, that `as_table` turns into an array of this type."""

    type: ArrayType


@record
class IsScalar:
    type: ScalarType


@record(eq=False)
class IsConstant:
    """That very object, or a number, string, dtype or tuple of the same class and value."""

    value: Any


@record
class IsInstance:
    """Of exactly this class and, unless `length` is None, of this length."""

    cls: type
    length: int | None = None


Expectation = IsArray | IsTable | IsScalar | IsConstant | IsInstance


@record
class Probe:
    name: str  # as the user would write it, such as `config.weights[0]`
    source: Source
    expectation: Expectation


_SCALAR_TYPES: dict[type, ScalarType] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


def scalar_type(value: object) -> ScalarType | None:
    return _SCALAR_TYPES.get(type(value)) or OF_NUMPY_CLASS.get(type(value))


def class_member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def own_attributes(value: object) -> Mapping[str, Any]:
    """Its `__dict__`, read without running any code of its class."""
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def own_attribute(name: str, value: object) -> Any:
    return own_attributes(value).get(name, MISSING)


def plain_items(value: Any) -> Any:
    """What a tuple or a list holds, whatever its class says. Any other value as it is."""
    if type(value) in (tuple, list) or not isinstance(value, tuple | list):
        return value
    return list.copy(value) if isinstance(value, list) else tuple(tuple.__iter__(value))


def redefined(array: np.ndarray[Any, Any], names: Iterable[str]) -> str:
    """The first of these members that a subclass of ndarray has changed or added."""
    if type(array) is np.ndarray:
        return ""
    added = [own_attributes(array), *(vars(cls) for cls in type(array).__mro__ if cls not in np.memmap.__mro__)]
    return next((name for name in sorted(names) if name == "__class__" or any(name in each for each in added)), "")


def array_type(value: object) -> ArrayType | None:
    """None for anything but an array that native code can use in place."""
    if isinstance(value, Shelf):
        return shelf_of(value.item)
    if not isinstance(value, np.ndarray) or not value.flags.aligned or value.dtype not in OF_DTYPE:
        return None
    if redefined(value, ("__getitem__", "__getattribute__", "dtype", "shape", "ndim", "strides")):
        return None  # masked arrays and matrices give indexing another meaning
    unit_stride = value.ndim == 0 or value.shape[-1] <= 1 or value.strides[-1] == value.itemsize
    return ArrayType(OF_DTYPE[value.dtype], value.ndim, unit_stride)


def as_table(value: object) -> np.ndarray[Any, Any] | None:
    """A rectangular nest of lists or tuples, of Python numbers of one class, as an array. Otherwise None."""
    if type(value) not in (list, tuple):
        return None
    items: list[Any] = [value]
    shape: list[int] = []
    while (classes := set(map(type, items))) and classes <= {list, tuple} and len(shape) < 32:
        lengths = set(map(len, items))
        if len(lengths) > 1:
            return None
        shape.append(lengths.pop())
        items = [item for row in items for item in row]
    if classes not in ({bool}, {int}, {float}, set()):
        return None
    try:
        return np.array(items, _SCALAR_TYPES[classes.pop() if classes else int].dtype).reshape(shape)
    except OverflowError:
        return None


def same_constant(value: Any, expected: Any) -> bool:
    if value is expected or type(value) is not type(expected):
        return value is expected
    if isinstance(value, tuple) and not isinstance(value, Description):
        value, expected = plain_items(value), plain_items(expected)
        return len(value) == len(expected) and all(map(same_constant, value, expected))
    if isinstance(value, complex | np.complexfloating):
        return same_constant(value.real, expected.real) and same_constant(value.imag, expected.imag)
    if isinstance(value, float) or (isinstance(value, np.generic) and kind_of(value.dtype) == "f"):
        return float(value).hex() == float(expected).hex()
    return isinstance(value, int | str | np.generic | np.dtype | Description) and bool(value == expected)


def fetch(source: Source, args: Sequence[Any], earlier: Sequence[Any]) -> Any:
    """The object at `source` now, given the objects of the earlier probes."""
    if isinstance(source, Argument):
        return args[source.position]
    if isinstance(source, Global):
        return source.namespace.get(source.name, MISSING)
    if isinstance(source, Itself):
        return source.value
    if isinstance(source, Member):
        return class_member(source.cls, source.name)
    if isinstance(source, Derived):
        return source.function(*(earlier[parent] for parent in source.parents))
    try:
        if isinstance(source, Cell):
            return source.cell.cell_contents
        parent = earlier[source.parent]
        if isinstance(source, Item):
            return plain_items(parent)[source.key]
        return source.read(parent) if source.read else getattr(parent, source.name)
    except (AttributeError, LookupError, ValueError):
        return MISSING


def fetch_all(probes: Sequence[Probe], args: Sequence[Any]) -> list[Any]:
    """The object of each probe, whether or not that holds."""
    seen: list[Any] = []
    for probe in probes:
        seen.append(fetch(probe.source, args, seen))
    return seen


def gather_inputs(probes: Sequence[Probe], args: Sequence[Any]) -> list[Any] | None:
    """The values of the IR function's parameters, or None if a probe does not hold."""
    seen: list[Any] = []
    inputs: list[Any] = []
    for probe in probes:
        value = fetch(probe.source, args, seen)
        seen.append(value)
        match probe.expectation:
            case IsArray(expected, relies_on):
                holds = array_type(value) == expected and not redefined(value, relies_on)
                inputs.append(value)
            case IsTable(expected):
                inputs.append(as_table(value))
                holds = array_type(inputs[-1]) == expected
            case IsScalar(scalar):
                holds = scalar_type(value) == scalar
                inputs.append(value)
            case IsConstant(constant):
                holds = same_constant(value, constant)
            case IsInstance(cls, length):
                holds = type(value) is cls and (length is None or len(plain_items(value)) == length)
        if not holds:
            return None
    for probe, value in zip(input_probes(probes), inputs, strict=True):
        if type(value) is int and not INT.limits[0] <= value <= INT.limits[1]:
            raise OverflowError(f"`{probe.name}` is {value}, which does not fit in int64")
    for probe, value in zip(probes, seen, strict=True):
        if type(source := probe.source) is Attribute and source.keeps and not isinstance(value, Failure):
            vars(seen[source.parent]).setdefault(source.name, value)
    return inputs


def input_probes(probes: Sequence[Probe]) -> list[Probe]:
    """One probe for each parameter of the IR function."""
    return [probe for probe in probes if isinstance(probe.expectation, IsArray | IsTable | IsScalar)]
