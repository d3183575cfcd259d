"""How a call's arrays lie in memory, as one word for each, and the layouts that such words stand for.

Note [Fingerprints]
The gate works these words out too (codegen/runtime/gate.ll), and picks code by them alone. So a layout is read from
the words, never from the arrays: whatever the code assumes, the gate has then tested.

An axis *moves* unless its extent is 1 or its stride 0. The *row* is the moving axis whose stride is least in size, or
the last of those. An array that is not large has the word 0, and so has one in C order with long rows.

    bits 0-2    the row's extent, if that is at most 4 and the array has another axis
    bit 3       the row's stride is not one element, or there is no row
    bit 4       the row is short and dense, and the next moving axis steps over exactly one row
    bits 8-39   four for each axis, the last one lowest: 9 if its extent is 1, or else 8 if its stride is 0, or else
                how many later moving axes have a stride that is greater in size
    bits 40-    one more than the number of the first earlier array that is the very same view

Of an array with more than 8 axes, only the last of these is noted.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hybrid.ir.types import ArrayLayout, ArrayType, Layouts, Type

Fingerprints = tuple[int, ...]

_MAX_SHORT, _MAX_RANK = 4, 8
_SHORT, _SPACED, _PACKED = 7, 8, 16
_DIGITS, _TWIN = 8, 40
_REPEATED, _SINGLE = 8, 9


def fingerprints(inputs: Sequence[Any], large: int) -> Fingerprints:
    arrays = [value for value in inputs if isinstance(value, np.ndarray)]
    return tuple(
        _own(np.asarray(array)) | _twin(array, arrays[:number]) << _TWIN if math.prod(array.shape) >= large else 0
        for number, array in enumerate(arrays)
    )


def _own(array: np.ndarray[Any, Any]) -> int:
    if array.ndim > _MAX_RANK:
        return 0
    shape, strides, size = array.shape, array.strides, array.itemsize
    steps = {axis: abs(stride) for axis, stride in enumerate(strides) if stride and shape[axis] > 1}
    digits = 0
    for axis, extent in enumerate(shape):
        wider = sum(other > axis and step > abs(strides[axis]) for other, step in steps.items())
        digits = digits << 4 | (wider if axis in steps else _SINGLE if extent == 1 else _REPEATED)
    if not steps:
        return digits << _DIGITS | _SPACED
    *outer, row = sorted(steps, key=lambda axis: -steps[axis])
    short = shape[row] if array.ndim > 1 and shape[row] <= _MAX_SHORT else 0
    is_packed = bool(outer) and strides[outer[-1]] == short * size
    return digits << _DIGITS | short | (_SPACED if strides[row] != size else _PACKED * is_packed)


def _twin(array: np.ndarray[Any, Any], earlier: Sequence[np.ndarray[Any, Any]]) -> int:
    for number, other in enumerate(earlier, 1):
        alike = (other.shape, other.strides, other.dtype) == (array.shape, array.strides, array.dtype)
        if alike and np.asarray(other).ctypes.data == np.asarray(array).ctypes.data:
            return number
    return 0


def layouts_of(words: Fingerprints, types: Sequence[Type], written: Collection[int], only_order: bool) -> Layouts:
    """Leaves out what would gain nothing, so that many fingerprints share their code.

    With `only_order`, no index or extent becomes a constant, and no two arrays become one.
    """
    arrays = {position: type for position, type in enumerate(types) if isinstance(type, ArrayType)}
    positions, word_at = list(arrays), dict(zip(arrays, words, strict=True))
    first = {at: positions[(word >> _TWIN) - 1] if word >> _TWIN else at for at, word in word_at.items()}
    layouts: list[ArrayLayout | None] = [None] * len(types)
    for position, type in arrays.items():
        layout = layouts[position] = _layout(word_at[position], type, only_order)
        if first[position] != position and not only_order and any(first[at] == first[position] for at in written):
            layouts[position] = replace(layout or _plain(type), same_as=first[position])
    return tuple(layouts) if any(layouts) else ()


def _plain(type: ArrayType) -> ArrayLayout:
    return ArrayLayout(tuple(range(type.rank)), type.unit_stride, (0,) * type.rank)


def _layout(word: int, type: ArrayType, only_order: bool) -> ArrayLayout | None:
    if not 0 < type.rank <= _MAX_RANK:
        return None
    digits = [word >> _DIGITS + 4 * place & 15 for place in reversed(range(type.rank))]
    axes: list[int] = []
    for axis in reversed(range(type.rank)):
        if digits[axis] < _REPEATED:
            axes.insert(digits[axis], axis)
    is_dense, is_turned = not word & _SPACED, axes != sorted(axes)
    if only_order:
        still = [axis for axis in range(type.rank) if axis not in axes]
        return replace(_plain(type), axes=(*still, *axes), unit_stride=is_dense) if is_turned else None
    # An extent of 1 further out, as in a batch of one, is not worth compiling for.
    if not (is_turned or word & _SHORT or _REPEATED in digits or (type.rank > 1 and digits[-1] == _SINGLE)):
        return None
    extents = [word & _SHORT if [axis] == axes[-1:] else int(digits[axis] == _SINGLE) for axis in range(type.rank)]
    return ArrayLayout(tuple(axes), is_dense or not axes, tuple(extents), bool(word & _PACKED))
