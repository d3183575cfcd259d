"""Arrays that stand for other objects while a kernel runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hybrid.ir.types import ArrayType


class Lent(np.ndarray[Any, Any]):
    """The kernel returns it along with its results, so that what has changed can be written back."""

    lender: Any

    @staticmethod
    def of(array: np.ndarray[Any, Any], lender: Any) -> Lent:
        lent = array.view(Lent)
        lent.lender = lender
        return lent


class Shelf(np.ndarray[Any, Any]):
    """The first column of a table with the owner and the descriptor of each array. It may have spare rows."""

    item: ArrayType  # type: ignore[assignment]
    arrays: Sequence[Any]

    @staticmethod
    def holding(arrays: Sequence[Any], item: ArrayType) -> Shelf:
        # The gate knows an owner that is an object by its lowest bit.
        rows = [(id(each) + 1, each.ctypes.data, *each.shape, *each.strides) for each in arrays]
        shelf = np.array(rows * (2 if len(rows) == 1 else 1), np.int64)[:, 0].view(Shelf)
        shelf.item, shelf.arrays = item, arrays
        shelf.flags.writeable = all(each.flags.writeable for each in arrays)
        return shelf
