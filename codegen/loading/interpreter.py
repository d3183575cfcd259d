"""Whether the call gate knows how this Python and this NumPy lay their objects out. It reads them directly."""

from __future__ import annotations

import ctypes
import struct
import sys
from functools import cache

import numpy as np

_HEADER = object.__basicsize__
_FILES = {16: "with_gil", 32: "without_gil"}


def _fields(value: object, format: str) -> tuple[object, ...]:
    """From its type on, which ends the header."""
    return struct.unpack(format, ctypes.string_at(id(value) + _HEADER - 8, struct.calcsize(format)))


@cache
def gate_files() -> tuple[str, ...]:
    """The files of the runtime that make up the gate, or none."""
    is_free_threaded = "t" in getattr(sys, "abiflags", "") or "free-threading" in sys.version
    if sys.implementation.name != "cpython" or (32 if is_free_threaded else 16) != _HEADER:
        return ()
    if np.ndarray.__basicsize__ != _HEADER + 80 or np.dtype.__basicsize__ < _HEADER + 32:
        return ()
    array, scalar = np.zeros((2, 3), np.int16), np.float32(1.5)
    cls, data, rank, _, _, _, dtype, flags = fields = _fields(array, "PPiPPPPi")
    is_known = (
        (cls, data, rank, dtype, flags) == (id(np.ndarray), array.ctypes.data, 2, id(array.dtype), array.flags.num)
        and ctypes.string_at(fields[3], 16) == struct.pack("qq", 2, 3)  # type: ignore[arg-type]
        and _fields(array.dtype, "16xc15xq") == (b"i", 2)
        and _fields(scalar, "8xf") == _fields(1.5, "8xd") == (1.5,)
        and all(_fields(each, "8xq") == (1,) for each in ((0,), [0], {0: 0}))
    )
    return (_FILES[_HEADER], "gate") if is_known else ()
