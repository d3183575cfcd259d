"""A tensor that PyTorch is following, in the guise of an array, so that an operator's NumPy code serves for it too.

Each step is done on the tensor. One that is not listed here raises, and so cannot lose a derivative.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hybrid.runtime.foreign import as_tensor, dtype_of, torch_dtype


def _lifted(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return as_tensor(np.array(value))
    return value.tensor if isinstance(value, Tracked) else value


class Tracked(NDArrayOperatorsMixin):
    def __init__(self, tensor: Any, name: str = "") -> None:
        self.tensor, self.dtype, self.shape = tensor, dtype_of(tensor, name), tuple(tensor.shape)
        self.ndim, self.itemsize = len(self.shape), self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride * self.itemsize for stride in self.tensor.stride())

    @property
    def flags(self) -> SimpleNamespace:
        return SimpleNamespace(c_contiguous=self.tensor.is_contiguous())

    def values(self) -> Any:
        """As an array, to look at. None under `vmap` or while a graph is traced, when it has no one set of them."""
        from hybrid.runtime.tensors.autograd import values_of

        return values_of(self.tensor)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __index__(self) -> int:
        return int(self.tensor.__index__())

    def __getitem__(self, index: Any) -> Tracked:
        return Tracked(self.tensor[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[index] = _lifted(value.item() if isinstance(value, np.generic) else value)

    def reshape(self, *shape: Any) -> Tracked:
        return Tracked(self.tensor.reshape(shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))

    def ravel(self) -> Tracked:
        return self.reshape(self.size)

    def transpose(self, *axes: int) -> Tracked:
        return Tracked(self.tensor.permute(axes))

    def swapaxes(self, first: int, second: int) -> Tracked:
        return Tracked(self.tensor.transpose(first, second))

    def copy(self) -> Tracked:
        return self.astype(self.dtype, order="C")

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> Tracked:
        tensor = self.tensor.to(torch_dtype(dtype), copy=copy)
        tensor = tensor.contiguous() if order == "C" else tensor
        return self if tensor is self.tensor else Tracked(tensor)

    def any(self) -> bool:
        return bool(self.tensor.any())

    def tolist(self) -> Any:
        return self.tensor.tolist()

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a NumPy array would lose a derivative: pass tensors alone, also for what is written")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = (), where: Any = None, casting: str = ""
    ) -> Any:
        torch, targets = sys.modules["torch"], [each if isinstance(each, Tracked) else self.__array__() for each in out]
        result = getattr(torch, ufunc.__name__)(*(torch.as_tensor(_lifted(each)) for each in operands))
        for target in targets:
            result = result.to(target.tensor.dtype)
            target.tensor.copy_(result if where is None else torch.where(_lifted(where), result, target.tensor))
        return targets[0] if targets else Tracked(result)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is np.result_type:
            return function(*(each.dtype if isinstance(each, Tracked) else each for each in args))
        if function is np.may_share_memory:
            arrays = [each.values() if isinstance(each, Tracked) else each for each in args]
            return all(each is not None for each in arrays) and function(*arrays)
        if function is np.flip:
            return Tracked(self.tensor.flip(args[1]))
        if function in (np.where, np.moveaxis, np.broadcast_to, np.atleast_1d) and not kwargs:
            return Tracked(getattr(sys.modules["torch"], function.__name__)(*map(_lifted, args)))
        return NotImplemented


def batched_as(tensors: Sequence[Any]) -> Any:
    """A 0-d tensor which, under `vmap`, is a batch if any of these is. So is what its `new_empty` makes."""
    return sum(tensor.new_zeros((), dtype=torch_dtype(bool)) for tensor in tensors)


def made_beside(operands: Sequence[Any], make: Callable[..., Any], shape: Sequence[int], dtype: Any) -> Any:
    """`np.zeros` or `np.empty`, for an array into which something of these operands is to be written."""
    tensors = [each.tensor for each in operands if isinstance(each, Tracked)]
    if not tensors:
        return make(shape, dtype)
    return Tracked(getattr(batched_as(tensors), f"new_{make.__name__}")(tuple(shape), dtype=torch_dtype(dtype)))


def lent_beside(operands: Sequence[Any], array: Any) -> Any:
    """An array that will never change, as a tensor if an operand is one: a backward pass would keep a copy of it."""
    return Tracked(as_tensor(array)) if any(isinstance(each, Tracked) for each in operands) else array
