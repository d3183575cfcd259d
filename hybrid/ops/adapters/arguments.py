"""Turn what a caller passed into the arrays and numbers that a kernel takes, or say what is wrong with it."""

from __future__ import annotations

import math
import operator
import sys
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hybrid.ir.types import DTYPES, OF_DTYPE, kind_of, notice_bfloat16
from hybrid.runtime.foreign import Borrowed, dtype_of
from hybrid.runtime.tensors.tracked import Tracked

Array = NDArray[Any]
Shape = tuple[int, ...]

LARGEST = 1 << 48  # of a size, so that the kernels' sums of sizes cannot wrap


def _is_real(dtype: np.dtype[Any]) -> bool:
    """The language also has complex numbers, but the operators do not."""
    return dtype in OF_DTYPE and dtype.kind != "c"


def as_array(name: str, value: object) -> Array:
    """An array that is only read. It is copied only if it is a list, byte-swapped or unaligned."""
    if type(value) is np.ndarray and _is_real(value.dtype) and value.flags.aligned:
        return value
    array = viewed(name, value)
    notice_bfloat16()
    if not _is_real(native := array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")):
        raise TypeError(f"`{name}` has dtype {array.dtype}; it must be one of {', '.join(DTYPES)}")
    return array if isinstance(array, Tracked) else np.require(array, native, "A")


def as_dtype(value: DTypeLike) -> np.dtype[Any]:
    """NumPy's or PyTorch's."""
    notice_bfloat16()
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.dtype):
        value = dtype_of(torch.empty(0, dtype=value, device="cpu"), "dtype")
    with suppress(TypeError):
        if _is_real(dtype := np.dtype(value)):
            return dtype
    raise TypeError(f"`dtype` is {value!r}; it must be one of {', '.join(DTYPES)}")


def values_of(name: str, array: Array) -> Array:
    """For what decides a shape, and has no derivative."""
    values = array.values() if isinstance(array, Tracked) else array
    if values is None:
        raise TypeError(f"the values of `{name}` decide the shape of the result, so it cannot be batched or traced")
    return values


def viewed(name: str, value: Any) -> Array:
    if isinstance(value, Tracked):
        return cast(Array, value)
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"`{name}` is a masked array, whose mask would be ignored; pass `{name}.filled(...)`")
    try:
        return np.asarray(value if isinstance(value, list | tuple) else Borrowed([name], [value]).values[0])
    except ValueError as error:
        raise ValueError(f"`{name}` is not an array: {error}") from None


def as_target(name: str, value: object) -> Array:
    """An array that is updated in place."""
    if isinstance(value, Tracked):
        return as_array(name, value)
    borrowed = Borrowed([name], [value])
    if not isinstance(borrowed.values[0], np.ndarray):
        raise TypeError(f"`{name}` is updated in place, so it must be an array, not {type(value).__name__}")
    array = viewed(name, borrowed.values[0])
    if as_array(name, array) is not array:
        raise ValueError(f"`{name}` is updated in place, so it must be aligned and in the machine's byte order")
    if not array.flags.writeable:
        raise ValueError(f"`{name}` is read-only")
    borrowed.mark_written(borrowed.values)
    return array


def converted(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """Floats may round, but nothing is truncated or wrapped."""
    if array.dtype == dtype:
        return array
    if kind_of(dtype) != "f" and kind_of(array.dtype) == "f" and array.size:
        raise TypeError(f"`{name}` has dtype {array.dtype}, which a result of {dtype} cannot hold")
    result = array.astype(dtype)
    if kind_of(dtype) != "f" and not np.can_cast(array.dtype, dtype) and (changed := result != array).any():
        raise OverflowError(f"{first_of(name, array, changed)}, which a result of {dtype} cannot hold")
    return result


def first_of(name: str, array: Array, marked: Array) -> str:
    """Such as "`index[3, 1]` is 7"."""
    array, marked = values_of(name, array), values_of(name, marked)
    at = np.unravel_index(marked.argmax(), marked.shape)
    subscript = f"[{', '.join(map(str, at))}]" if at else ""
    return f"`{name}{subscript}` is {array[at]}"


def apart_from(target: Array, array: Array) -> Array:
    """The array as it is now, whatever is then written to the target."""
    return array.copy() if np.may_share_memory(target, array) else array


def as_int(name: str, value: Any, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"`{name}` must be at least {least}, not {number}")
    if number >= LARGEST:
        raise ValueError(f"`{name}` is too large: {number}")
    return number


def as_axis(axis: object, name: str, array: Array) -> int:
    number = as_int("axis", axis)
    if not -array.ndim <= number < array.ndim:
        raise np.exceptions.AxisError(f"`axis` is {number}, but `{name}` has shape {array.shape}")
    return number % array.ndim


def require_shape(name: str, array: Array, shape: Shape, why: str) -> None:
    if array.shape != shape:
        raise ValueError(f"`{name}` has shape {array.shape}, but must have {shape}: {why}")


def require_rank(name: str, array: Array, layout: str) -> None:
    """The layout names the axes, such as "[N, C]"."""
    if array.ndim != layout.count(",") + 1:
        raise ValueError(f"`{name}` has shape {array.shape}, but must be {layout}")


def replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def merged_around(axis: int, *arrays: Array) -> tuple[int, list[Array]]:
    """Views as [outer, axis, inner] without an outer or inner extent of 1, and where the axis then is.

    That makes the innermost loop long, and lets one compiled version serve many ranks. The arrays agree on the other
    axes. Where that would need a copy, they stay as they are.
    """
    shape = arrays[0].shape
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    before, after = (() if size == 1 else (size,) for size in (outer, inner))
    if all(array.flags.c_contiguous or not any(array.strides) for array in arrays):
        return len(before), [array.reshape(*before, array.shape[axis], *after) for array in arrays]
    return axis, list(arrays)


def lowest(dtype: np.dtype[Any]) -> Any:
    return dtype.type(-np.inf if kind_of(dtype) == "f" else 0 if kind_of(dtype) == "b" else np.iinfo(dtype).min)


def highest(dtype: np.dtype[Any]) -> Any:
    return dtype.type(np.inf if kind_of(dtype) == "f" else 1 if kind_of(dtype) == "b" else np.iinfo(dtype).max)


def sum_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """That of `np.sum`."""
    return dtype if kind_of(dtype) == "f" else np.dtype(np.uint64 if kind_of(dtype) == "u" else np.int64)


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A long sum would stall in a dtype that is only for storage."""
    return OF_DTYPE[dtype].working.dtype
