"""The types of IR values, and the one table of what is known of each dtype."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np


class Traits(NamedTuple):
    dtype: np.dtype[Any]
    kind: str  # b, i, u, f or c, as in `Intrinsic.kinds`
    llvm: str  # in a register
    mangled: str  # as the name of an LLVM intrinsic has it
    c: str
    dlpack: int  # its DLDataTypeCode
    computed_in: str = ""  # a wider dtype, if this one is only stored. C then gets its bits
    support: str = ""  # a file of codegen/runtime, with what LLVM may call to convert it


_SIZES = 8, 16, 32, 64
DTYPES = {
    traits.dtype.name: traits
    for traits in (
        Traits(np.dtype(bool), "b", "i1", "i1", "bool", 6),
        *(Traits(np.dtype(f"int{bits}"), "i", f"i{bits}", f"i{bits}", f"int{bits}_t", 0) for bits in _SIZES),
        *(Traits(np.dtype(f"uint{bits}"), "u", f"i{bits}", f"i{bits}", f"uint{bits}_t", 1) for bits in _SIZES),
        Traits(np.dtype("float16"), "f", "half", "f16", "uint16_t", 2, computed_in="float32", support="half"),
        Traits(np.dtype("float32"), "f", "float", "f32", "float", 2),
        Traits(np.dtype("float64"), "f", "double", "f64", "double", 2),
    )
}
# Complex numbers are pairs of floats once the front end is done. Only an array of them may come in or go out.
_COMPLEX = {f"complex{bits}": Traits(np.dtype(f"complex{bits}"), "c", f"i{bits}", "", "", 5) for bits in (64, 128)}
_TRAITS = DTYPES | _COMPLEX | {"object": Traits(np.dtype(object), "O", "ptr", "", "", 0)}  # `load_bfloat16` adds one


_PYTHON_CLASSES = {"bool": bool, "int64": int, "float64": float, "complex128": complex}


@dataclass(frozen=True, slots=True)
class ScalarType:
    """A NumPy scalar type or, when `weak`, Python's bool, int or float, held as bool, int64 or float64."""

    name: str
    weak: bool = False

    @property
    def traits(self) -> Traits:
        return _TRAITS[self.name]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _TRAITS[self.name].dtype

    @property
    def working(self) -> ScalarType:
        """The type in which its arithmetic and its sums are done, as in NumPy."""
        return ScalarType(wider) if (wider := self.traits.computed_in) else self

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_bool(self) -> bool:
        return self.name == "bool"

    @property
    def is_float(self) -> bool:
        return _TRAITS[self.name].kind == "f"

    @property
    def is_complex(self) -> bool:
        return _TRAITS[self.name].kind == "c"

    @property
    def real(self) -> ScalarType:
        """The type of each part of a complex number. Any other type itself."""
        return ScalarType(f"float{4 * self.size}", self.weak) if self.is_complex else self

    @property
    def is_integer(self) -> bool:
        return _TRAITS[self.name].kind in "iu"

    @property
    def is_signed(self) -> bool:
        return _TRAITS[self.name].kind == "i"

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or bool type."""
        bits = 1 if self.is_bool else 8 * self.size
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.is_signed else (0, (1 << bits) - 1)

    @property
    def python_class(self) -> type:
        """The class of this type's values in Python."""
        return _PYTHON_CLASSES[self.name] if self.weak else self.dtype.type

    def holds(self, other: ScalarType) -> bool:
        """Whether every value of the integer or bool type `other` is a value of this one."""
        return self.limits[0] <= other.limits[0] and other.limits[1] <= self.limits[1]

    def __str__(self) -> str:
        return self.python_class.__name__ if self.weak else self.name


@dataclass(frozen=True, slots=True)
class ArrayType:
    """`unit_stride` promises that neighbours on the last axis are neighbours in memory.

    A `packed_row` other than 0 promises more: it is the last extent, and the stride before the last, in elements.
    """

    element: ScalarType
    rank: int
    unit_stride: bool = True
    packed_row: int = 0
    item: ArrayType | None = None  # if it is a *shelf*: a row of arrays, which only `Put` and `Take` reach

    def __str__(self) -> str:
        if self.item:
            return f"list[{self.item}]"
        return f"{self.element}[{', '.join(':' * self.rank) or '()'}]"


Type = ScalarType | ArrayType


def shelf_of(item: ArrayType) -> ArrayType:
    return ArrayType(ScalarType("object"), 1, unit_stride=False, item=item)


@dataclass(frozen=True, slots=True)
class ArrayLayout:
    """What is known of an argument beyond its type. It is not empty."""

    axes: tuple[int, ...]  # by falling stride. Along any other, every index gives the same element
    unit_stride: bool  # of the last of `axes`
    extents: tuple[int, ...]  # for each of the argument's axes, or 0 where it is not known
    is_packed: bool = False  # the last of `axes` has a known extent, and the one before steps over exactly that
    same_as: int | None = None  # the position of an earlier parameter, which is the very same view


Layouts = tuple[ArrayLayout | None, ...]  # one for each parameter, or none at all for code that takes any

BOOL = ScalarType("bool", weak=True)
INT = ScalarType("int64", weak=True)
FLOAT = ScalarType("float64", weak=True)
COMPLEX = ScalarType("complex128", weak=True)

# In this machine's byte order only.
OF_DTYPE = {traits.dtype: ScalarType(name) for name, traits in (DTYPES | _COMPLEX).items()}
# NumPy has a class for each of C's integers, so two classes may be one dtype.
OF_NUMPY_CLASS = {dtype.type: OF_DTYPE[dtype] for dtype in (*OF_DTYPE, *map(np.dtype, np.typecodes["AllInteger"]))}
BFLOAT16 = ScalarType("bfloat16")


@cache
def load_bfloat16() -> ScalarType:
    """Adds it to the tables. That waits until it is needed, since `ml_dtypes` is optional and slow to import."""
    try:
        import ml_dtypes
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("bfloat16 needs ml_dtypes: pip install ml_dtypes", name=error.name) from None
    # Registers hold its bits, since LLVM's own conversions flush small numbers on some CPUs.
    _TRAITS[BFLOAT16.name] = Traits(
        np.dtype(ml_dtypes.bfloat16), "f", "i16", "i16", "uint16_t", 4, computed_in="float32"
    )
    OF_DTYPE[BFLOAT16.dtype] = OF_NUMPY_CLASS[BFLOAT16.dtype.type] = BFLOAT16
    return BFLOAT16


def notice_bfloat16() -> None:
    """A program can only have such values once it has imported their package."""
    if hasattr(sys.modules.get("ml_dtypes"), "bfloat16"):
        load_bfloat16()


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes bfloat16 for no float."""
    return "f" if dtype.kind == "V" and dtype.name == BFLOAT16.name else dtype.kind


def float_info(dtype: np.dtype[Any]) -> Any:
    return (sys.modules["ml_dtypes"] if dtype.kind == "V" else np).finfo(dtype)


def common_dtype(*given: Any) -> np.dtype[Any]:
    """As `np.result_type` of dtypes and Python numbers. That lacks the rules of bfloat16, which its ufuncs have."""
    dtypes = [each for each in given if isinstance(each, np.dtype)]
    if (common := next((dtype for dtype in dtypes if dtype.kind == "V"), None)) is None:
        return np.result_type(*given)
    for dtype in dtypes:
        common = np.add.resolve_dtypes((common, dtype, None))[-1]
    return common
