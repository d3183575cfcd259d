"""The types of IR values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

DTYPE_NAMES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
)
_DTYPES = {name: np.dtype(name) for name in DTYPE_NAMES}


@dataclass(frozen=True, slots=True)
class ScalarType:
    """A NumPy scalar type or, when `weak`, Python's bool, int or float, held as bool, int64 or float64."""

    name: str
    weak: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return _DTYPES[self.name]

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_bool(self) -> bool:
        return self.name == "bool"

    @property
    def is_float(self) -> bool:
        return self.name[0] == "f"

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "iu"

    @property
    def is_signed(self) -> bool:
        return self.name[0] == "i"

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or bool type."""
        bits = 1 if self.is_bool else 8 * self.size
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.is_signed else (0, (1 << bits) - 1)

    @property
    def python_class(self) -> type:
        """The class of this type's values in Python."""
        return {"bool": bool, "int64": int, "float64": float}[self.name] if self.weak else self.dtype.type

    def holds(self, other: ScalarType) -> bool:
        """Whether every value of the integer or bool type `other` is a value of this one."""
        return self.limits[0] <= other.limits[0] and other.limits[1] <= self.limits[1]

    def __str__(self) -> str:
        return self.python_class.__name__ if self.weak else self.name


@dataclass(frozen=True, slots=True)
class ArrayType:
    """`unit_stride` promises that neighbours on the last axis are neighbours in memory."""

    element: ScalarType
    rank: int
    unit_stride: bool = True

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(':' * self.rank) or '()'}]"


Type = ScalarType | ArrayType

BOOL = ScalarType("bool", weak=True)
INT = ScalarType("int64", weak=True)
FLOAT = ScalarType("float64", weak=True)
