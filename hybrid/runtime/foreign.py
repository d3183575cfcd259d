"""Other libraries' arrays as NumPy views of the same memory, and results as tensors where the arguments were."""

from __future__ import annotations

import sys
from array import array as PythonArray
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np

NDArray = np.ndarray[Any, Any]

_PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None)})
_DLPACK_CPU, _DLPACK_PINNED = 1, 3
_MAX_DEPTH = 8  # lists may contain themselves


def are_plain(values: Iterable[Any]) -> bool:
    """A quick test that there is nothing to convert."""
    return _PLAIN.issuperset(map(type, values))


def _mapped(value: Any, name: str, convert: Callable[[Any, str], Any], depth: int = 0) -> Any:
    """Converts the leaves of tuples, named tuples and lists. Gives the same object where nothing changes."""
    if type(value) not in (tuple, list) and not (isinstance(value, tuple) and hasattr(type(value), "_make")):
        return convert(value, name)
    held = value if type(value) is list else tuple(tuple.__iter__(value))  # past the class's own methods
    if depth > _MAX_DEPTH or {int, float, bool}.issuperset(map(type, held)):
        return value
    items = [_mapped(item, f"{name}[{position}]", convert, depth + 1) for position, item in enumerate(held)]
    if all(new is old for new, old in zip(items, held, strict=True)):
        return value
    return items if type(value) is list else tuple.__new__(type(value), items)


def _refuse_own_indexing(value: Any, name: str, base: type) -> None:
    """A view of the memory would bypass it."""
    for cls in type(value).__mro__[: type(value).__mro__.index(base)]:
        for method in "__getitem__", "__setitem__", "__torch_function__":
            if isinstance(vars(cls).get(method), FunctionType | classmethod):
                raise TypeError(
                    f"`{name}` is a {cls.__name__}, and a kernel cannot follow its own `{method}`: "
                    f"convert it to {base.__name__}"
                )


class Borrowed:
    """The arguments of one call, with a view in place of each foreign array."""

    def __init__(self, names: Iterable[str], values: Iterable[Any]) -> None:
        self._tensors: dict[int, tuple[NDArray, Any]] = {}  # by the id of the view
        self._only_tensors = True
        self.values = tuple(_mapped(value, name, self._view) for name, value in zip(names, values, strict=True))

    def _view(self, value: Any, name: str) -> Any:
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        for base in bytearray, PythonArray, tensor:
            if base and isinstance(value, base) and type(value) is not base:
                _refuse_own_indexing(value, name, base)
        if tensor and isinstance(value, tensor):
            view = _tensor_view(value, name)
            self._tensors[id(view)] = view, value
            return view
        if not isinstance(value, np.ndarray | np.generic | str):
            value = _dlpack_view(value, name) if hasattr(type(value), "__dlpack__") else _buffer_view(value)
        self._only_tensors &= not isinstance(value, np.ndarray)
        return value

    def mark_written(self, arrays: Iterable[NDArray]) -> None:
        """Tells autograd, which would otherwise compute gradients from the new contents."""
        for array in arrays:
            if id(array) in self._tensors:
                sys.modules["torch"].autograd.graph.increment_version(self._tensors[id(array)][1])

    def give_back(self, result: Any) -> Any:
        return _mapped(result, "", self._as_tensor) if self._tensors and self._only_tensors else result

    def _as_tensor(self, value: Any, _: str) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if id(value) in self._tensors:
            return self._tensors[id(value)][1]
        if min(value.strides, default=0) < 0 or not value.flags.writeable:  # no tensor can be either
            return sys.modules["torch"].from_numpy(value.copy())
        if id(value.base) in self._tensors and value.size:  # a real view, so that the two share a version counter
            base, tensor = self._tensors[id(value.base)]
            offset = tensor.storage_offset() + (value.ctypes.data - base.ctypes.data) // value.itemsize
            return tensor.as_strided(value.shape, [stride // value.itemsize for stride in value.strides], offset)
        return sys.modules["torch"].from_numpy(value)


def _tensor_view(tensor: Any, name: str) -> NDArray:
    if not tensor.is_cpu:
        raise TypeError(f"`{name}` is on the device {tensor.device}, but kernels run on the CPU: pass `{name}.cpu()`")
    if tensor.requires_grad:
        raise TypeError(
            f"`{name}` requires grad, which a kernel would lose: pass `{name}.detach()`, "
            "or use the operators of hybrid.torch"
        )
    if tensor.is_neg():  # DLPack would drop the sign
        raise TypeError(f"`{name}` is negated lazily, so its memory holds other values: pass `{name}.resolve_neg()`")
    view = _dlpack_view(tensor, name)
    if view.size and view.ctypes.data != tensor.data_ptr():
        raise TypeError(f"`{name}` has no memory of its own: pass `{name}.clone()`")
    return view if view.flags.writeable else tensor.numpy()  # early NumPy 2 takes all DLPack as read-only


def _dlpack_view(array: Any, name: str) -> NDArray:
    try:
        if array.__dlpack_device__()[0] not in (_DLPACK_CPU, _DLPACK_PINNED):
            raise BufferError("it is on another device, and kernels run on the CPU")
        view = np.from_dlpack(array)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        kind = f"{type(array).__name__} of {getattr(array, 'dtype', 'unknown dtype')}"
        raise TypeError(f"`{name}`, a {kind}, cannot be used in place: {error}") from None
    if type(array).__module__.startswith("jax"):  # immutable, whatever DLPack says
        view.flags.writeable = False
    return view


def _buffer_view(value: Any) -> Any:
    """`value` itself if it is not a buffer of numbers."""
    try:
        buffer = memoryview(value)
    except TypeError:
        return value
    return value if buffer.format.startswith("T{") else np.asarray(buffer)
