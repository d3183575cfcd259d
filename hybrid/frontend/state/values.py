"""What an expression evaluates to at compile time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import field, replace
from enum import Enum, IntEnum
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeGuard

import numpy as np

from hybrid.base.probes import plain_items, same_constant, scalar_type
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.types import INT, ScalarType

if TYPE_CHECKING:
    import ast

    from hybrid.frontend.source.definitions import Definition
    from hybrid.frontend.state.scope import Home, Scope


@record
class Origin:
    """Something that could be fixed at compile time, by translating again.

    That is an input's value, a list's structure, an array's extent or layout, a loop's variable (by unrolling), or
    where a getter runs. It may also be something that was learnt too late: see Note [Sites] in kinds/sites.py.
    """

    kind: Literal[
        "value", "items", "extent", "layout", "loop", "long loop", "read ahead", "read in place",
        "grows", "holds", "meets", "changed", "resized",
    ]  # fmt: skip
    key: Hashable


# What would have to be fixed to make a value a constant. None if that would not be enough.
Origins = frozenset[Origin] | None
Size = int | Origins
Sites = frozenset[Origin]


@record(eq=False)
class Known:
    """A Python object that is the same in every call of this version. Never a tuple or a list of values."""

    value: Any
    probe: int | None = None  # where it came from, for reading its attributes

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Known) or not same_constant(self.value, other.value):
            return False
        # A function that is passed in stands for all those with its code.
        return self.probe == other.probe or not isinstance(self.value, FunctionType)

    def __hash__(self) -> int:
        return hash(type(self.value))


@record
class Scalar:
    """A run-time number. `expr` is yet to be evaluated, so it is good only until something is written."""

    expr: n.Expr
    origins: Origins = field(default=None, compare=False)
    enum: type | None = None  # it is a member of this IntEnum, and so an int64 to NumPy


@record
class Group:
    """A tuple, list or named tuple; or the arguments of a `range`, `slice`, `zip` and the like; or formatted text.

    If its class is a `Kind`, it is the parts of a value of that kind.
    """

    cls: type
    items: tuple[Value, ...]
    sites: Sites = frozenset()  # of a list: where it may have been made


class Kind:
    """A further kind of value. Its parts are named, passed, joined and returned as the items of a tuple are.

    A subclass has its methods and operators under Python's names, as recipes or primitives. Beyond Python's there are
    `__array__`, for NumPy's functions, and `__items__`, which gives what a loop is to walk in its place.
    Its `boxed` makes the Python object from those of its parts.
    """

    noun: ClassVar[str]
    python_class: ClassVar[type]
    fields: ClassVar[tuple[str, ...]] = ()  # the names by which recipes read its parts
    changers: ClassVar[frozenset[str]] = frozenset()  # the methods after which an input must be written back


class Either(Kind):
    """One of several unlike values. Its parts are the number of the case, and then each case."""


@record
class Stored:
    """An array in memory. If `is_list`, it is the user's nested list of Python numbers."""

    array: n.Array
    sizes: tuple[Size, ...]
    is_list: bool = False
    subscript: Hashable = field(default=None, compare=False)  # equal for equal views within one statement
    dense: Origins = None  # what would have to be fixed to know whether it lies in C order with no gaps

    @property
    def element(self) -> ScalarType:
        return self.array.type.element

    @property
    def shape(self) -> tuple[n.Expr, ...]:
        return tuple(
            n.Const(size, INT) if isinstance(size, int) else n.Extent(self.array, axis)
            for axis, size in enumerate(self.sizes)
        )

    @property
    def reads(self) -> tuple[Stored, ...]:
        return (self,)

    def at(self, indices: Sequence[n.Expr]) -> n.Expr:
        return n.Load(self.array, tuple(indices))


@record(eq=False)
class Lazy:
    """An array expression that has no memory yet. `at` emits the code for one element."""

    element: ScalarType
    shape: tuple[n.Expr, ...]
    sizes: tuple[Size, ...]
    reads: tuple[Stored, ...]  # each at the position being computed, after broadcasting, or else `anywhere`
    at: Callable[[Sequence[n.Expr]], n.Expr]


@record
class Record:
    """Any instance of one class, good only for reading its attributes."""

    cls: type
    probe: int


@record
class Closure:
    """A function in the language, and where its free names are to be found."""

    definition: Definition
    home: Home
    parent: Scope | None
    defaults: tuple[tuple[str, Value], ...] = ()


@record
class Method:
    owner: Value
    name: str
    function: Value | None = None  # unless it is the library's


@record
class Generator:
    """A generator expression, of which only the outermost iterable has been evaluated."""

    node: ast.GeneratorExp | ast.ListComp
    iterable: Value
    scope: Scope


@record
class Conflict:
    """What is left where paths with unlike values meet. It is an error to use it."""

    reason: str
    origins: Origins = field(default=None, compare=False)


@record
class Absent:
    """No value yet. It joins with anything."""


Number = Known | Scalar
ArrayValue = Stored | Lazy
Value = Known | Scalar | Group | Stored | Lazy | Record | Closure | Method | Generator | Conflict | Absent

NONE = Known(None)
TRUE = Known(True)
FALSE = Known(False)
ABSENT = Absent()


SURE: frozenset[Origin] = frozenset()
ANYWHERE = object()


def anywhere(array: Stored) -> Stored:
    """For the `reads` of a `Lazy`."""
    return replace(array, subscript=ANYWHERE)


def is_kind(value: Value, kind: type[Kind] = Kind) -> TypeGuard[Group]:
    return isinstance(value, Group) and issubclass(value.cls, kind)


def pack(*items: Value) -> Group:
    return Group(tuple, items)


def constant(value: Any) -> Value:
    if isinstance(value, tuple | list):
        return Group(type(value), tuple(map(constant, plain_items(value))))
    return Known(value)


def is_constant(value: Value) -> bool:
    return isinstance(value, Known) or (is_sequence(value) and all(map(is_constant, value.items)))


def python_value(value: Value) -> Any:
    """The inverse of `constant`."""
    if isinstance(value, Group):
        items = [python_value(item) for item in value.items]
        return items if issubclass(value.cls, list) else tuple(items)
    assert isinstance(value, Known)
    return value.value


def is_sequence(value: Value) -> TypeGuard[Group]:
    return isinstance(value, Group) and issubclass(value.cls, tuple | list)


def is_list_input(value: Value) -> TypeGuard[Stored]:
    return isinstance(value, Stored) and value.is_list


def sites_of(value: Value) -> Sites:
    """Where a list of any sort may have been made. Empty for anything else."""
    if isinstance(value, Stored) and value.is_list and isinstance(origins := value.sizes[0], frozenset):
        return frozenset(Origin("grows", origin.key) for origin in origins if origin.kind == "items")
    return value.sites if isinstance(value, Group) else frozenset()


def is_text(value: Value) -> bool:
    return (isinstance(value, Group) and value.cls is str) or (isinstance(value, Known) and type(value.value) is str)


def is_number(value: Value) -> TypeGuard[Number]:
    if isinstance(value, Known):
        return scalar_type(value.value) is not None or isinstance(value.value, int)
    return isinstance(value, Scalar)


def type_of(number: Number) -> ScalarType:
    return number.expr.type if isinstance(number, Scalar) else scalar_type(number.value) or INT


def enum_of(*values: Value) -> type | None:
    """The class of these members of integer enums. None if any is something else."""
    classes = set[type]()
    for value in values:
        if isinstance(value, Scalar) and value.enum:
            classes.add(value.enum)
        elif isinstance(value, Known) and isinstance(value.value, int) and isinstance(value.value, Enum):
            classes.add(type(value.value))
        else:
            return None
    return classes.pop() if len(classes) == 1 else IntEnum


def strong(type: ScalarType) -> ScalarType:
    return ScalarType(type.name)


def weakened(type: ScalarType) -> ScalarType:
    """Python's type, if one is held in just this."""
    return ScalarType(type.name, weak=type.name in ("bool", "int64", "float64", "complex128"))


def from_expr(expr: n.Expr, origins: Origins = None) -> Number:
    return Known(expr.type.python_class(expr.value)) if isinstance(expr, n.Const) else Scalar(expr, origins)


def as_element(value: Value) -> Value:
    """The number in a 0-d array, and any other value as it is."""
    return Scalar(value.at(())) if isinstance(value, Stored) and not value.sizes else value


def shape_of(array: ArrayValue) -> tuple[Number, ...]:
    return tuple(
        from_expr(extent, None if isinstance(size, int) else size)
        for extent, size in zip(array.shape, array.sizes, strict=True)
    )


def size_of(extent: Number) -> Size:
    return int(extent.value) if isinstance(extent, Known) else extent.origins


def unite(*all_origins: Origins) -> Origins:
    united = frozenset[Origin]()
    for origins in all_origins:
        if origins is None:
            return None
        united |= origins
    return united


def origins_of(*values: Value) -> Origins:
    def single(value: Value) -> Origins:
        match value:
            case Known():
                return frozenset()
            case Scalar(origins=origins):
                return origins
            case Group(items=items):
                return origins_of(*items)
            case Stored(is_list=True, sizes=(frozenset() as origins, *_)):
                return origins
        return None

    return unite(*map(single, values))


def modest(origins: Origins) -> Origins:
    """The origins, unless fixing them would mean a version for each size of array, or much unrolling."""
    return None if origins is None or any(origin.kind in ("extent", "long loop") for origin in origins) else origins


def derived(result: Value, *operands: Value) -> Value:
    """Notes that `result` would be a constant if the operands were."""
    if isinstance(result, Scalar) and result.origins is None and operands:
        return replace(result, origins=origins_of(*operands))
    return result


def case_of(value: Value) -> tuple[str, ...]:
    """Equal for the values that share a case of an `Either`. The cases are in this order."""
    if isinstance(value, Stored):
        return "c", value.element.name, str(len(value.sizes)), str(value.is_list)
    if isinstance(value, Known) and isinstance(value.value, str | Enum) and not is_number(value):
        return "a", repr(value.value), str(type(value.value))
    return ("a",) if value == NONE else ("b",) if is_number(value) else ("d",)


def leaves(value: Value) -> Iterator[Value]:
    if isinstance(value, Group):
        for item in value.items:
            yield from leaves(item)
    else:
        yield value


def map_leaves(value: Value, change: Callable[[Value], Value]) -> Value:
    if isinstance(value, Group):
        return replace(value, items=tuple(map_leaves(item, change) for item in value.items))
    return change(value)


def operands_of(value: Value) -> list[n.Expr | n.Array]:
    """The run-time parts of a value that holds no `Lazy`."""
    return [
        leaf.expr if isinstance(leaf, Scalar) else leaf.array
        for leaf in leaves(value)
        if isinstance(leaf, Scalar | Stored)
    ]


def describe(value: Value) -> str:
    """A noun phrase for error messages."""
    if is_number(value):
        return f"a number ({type_of(value)})"
    match value:
        case Known(value=ModuleType() as module):
            return f"the module `{module.__name__}`"
        case Known(value=str() | None | np.dtype() as known):
            return repr(known)
        case Known(value=known):
            return f"`{known.__name__}`" if hasattr(known, "__name__") else f"a {type(known).__name__}"
        case Group(cls, items) if is_sequence(value):
            return f"a {cls.__name__} of {len(items)}"
        case Group(cls, (_, *cases)) if cls is Either:
            return " or ".join(map(describe, cases))
        case Group(cls) if issubclass(cls, Kind):
            return cls.noun
        case Group(cls) | Record(cls):
            return "formatted text" if cls is str else f"a `{cls.__name__}` object"
        case Stored(is_list=True):
            return "a list"
        case Stored() | Lazy():
            return f"an array ({value.element}[{', '.join(':' * len(value.sizes)) or '()'}])"
        case Generator():
            return "a generator"
    return "a function"
