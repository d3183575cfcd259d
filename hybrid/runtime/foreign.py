"""Other libraries' arrays as NumPy views of the same memory, and results as tensors where the arguments were."""

from __future__ import annotations

import builtins
import math
import sys
from array import array as PythonArray
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from hybrid.runtime.locks import compile_lock

NDArray = np.ndarray[Any, Any]

_PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None)})
_DLPACK_CPU, _DLPACK_PINNED = 1, 3
_DLPACK_CAN_WRITE = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
_REPLACED_BY_EXPORT = (builtins, "min", min), (builtins, "max", max), (math, "pow", math.pow)
_MAX_DEPTH = 8  # lists may contain themselves


def are_plain(values: Iterable[Any]) -> bool:
    """A quick test that there is nothing to convert."""
    return _PLAIN.issuperset(map(type, values))


def is_seen_by_dynamo(torch: Any) -> bool:
    """Whether `torch.compile` is reading the caller's code, which must then step out of its sight."""
    return hasattr(torch, "compiler") and torch.compiler.is_dynamo_compiling()


@contextmanager
def with_pythons_builtins() -> Iterator[None]:
    """`torch.export` replaces a few while it traces, and the front end knows them by identity."""
    found = [(module, name, getattr(module, name), own) for module, name, own in _REPLACED_BY_EXPORT]
    try:
        for module, name, _, own in found:
            setattr(module, name, own)
        yield
    finally:
        for module, name, theirs, _ in found:
            setattr(module, name, theirs)


def is_exporting() -> bool:
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and compiler.is_exporting()


def mapped(value: Any, name: str, convert: Callable[[Any, str], Any], depth: int = 0) -> Any:
    """Converts the leaves of tuples, named tuples and lists. Gives the same object where nothing changes."""
    if type(value) not in (tuple, list) and not (isinstance(value, tuple) and hasattr(type(value), "_make")):
        return convert(value, name)
    held = value if type(value) is list else tuple(tuple.__iter__(value))  # past the class's own methods
    if depth > _MAX_DEPTH or {int, float, bool}.issuperset(map(type, held)):
        return value
    items = [mapped(item, f"{name}[{position}]", convert, depth + 1) for position, item in enumerate(held)]
    if all(new is old for new, old in zip(items, held, strict=True)):
        return value
    return items if type(value) is list else tuple.__new__(type(value), items)


def _has_new_list(new: Any, old: Any) -> bool:
    if new is old or not isinstance(new, tuple | list):
        return False
    return isinstance(new, list) or any(map(_has_new_list, tuple.__iter__(new), tuple.__iter__(old)))


def refuse_own_indexing(value: Any, name: str, base: type) -> None:
    """A view of the memory would bypass it."""
    for cls in type(value).__mro__[: type(value).__mro__.index(base)]:
        for method in "__getitem__", "__setitem__", "__torch_function__":
            if isinstance(vars(cls).get(method), FunctionType | classmethod):
                raise TypeError(
                    f"`{name}` is a {cls.__name__}, and a kernel cannot follow its own `{method}`: "
                    f"convert it to {base.__name__}"
                )


StandIn = Callable[[Any, str], tuple[Any, Any] | None]  # gives what the front end is to see, and for which tensor


class Borrowed:
    """The arguments of one call, with a view in place of each foreign array."""

    def __init__(self, names: Iterable[str], values: Iterable[Any], stand_in: StandIn | None = None) -> None:
        self._tensors: dict[int, tuple[Any, Any, str]] = {}  # the view, its tensor and its name, by the id of the view
        self._only_tensors, self._stand_in = True, stand_in
        given = tuple(values)
        self.values = tuple(mapped(value, name, self._view) for name, value in zip(names, given, strict=True))
        self.copied_a_list = _has_new_list(self.values, given)

    def _view(self, value: Any, name: str) -> Any:
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)
        if self._stand_in and (found := self._stand_in(value, name)):
            if found[1] is not None:
                self._tensors[id(found[0])] = *found, name
            return found[0]
        if type(value) in _PLAIN:
            self._only_tensors &= type(value) is not np.ndarray
            return value
        for base in bytearray, PythonArray, tensor:
            if base and isinstance(value, base) and type(value) is not base:
                refuse_own_indexing(value, name, base)
        if tensor and isinstance(value, tensor):
            if value.requires_grad and sys.modules["torch"].is_grad_enabled():
                raise TypeError(
                    f"`{name}` requires grad, which only a call of the kernel keeps: pass `{name}.detach()`"
                )
            view = tensor_view(value, name)
            self._tensors[id(view)] = view, value, name
            return view
        if not isinstance(value, np.ndarray | np.generic | str):
            value = _dlpack_view(value, name) if hasattr(type(value), "__dlpack__") else _buffer_view(value)
        self._only_tensors &= not isinstance(value, np.ndarray)
        return value

    def as_numbers(self) -> tuple[Any, ...] | None:
        """The values with a number for each 0-d tensor, if there is one."""

        def number(value: Any, name: str) -> Any:
            if id(value) not in self._tensors or value.ndim:
                return value
            scalar = value[()]
            self._tensors[id(scalar)] = scalar, *self._tensors[id(value)][1:]
            return scalar

        values = mapped(self.values, "", number)
        return None if values is self.values else values

    def original(self, value: Any) -> Any:
        return self._tensors[id(value)][1] if id(value) in self._tensors else value

    def first_unused(self, inputs: Iterable[Any]) -> str:
        """The name of a tensor that is not among these."""
        used = {id(self.original(value)) for value in inputs}
        return next((name for _, tensor, name in self._tensors.values() if id(tensor) not in used), "")

    def mark_written(self, arrays: Iterable[NDArray]) -> None:
        """Tells autograd, which would otherwise compute gradients from the new contents."""
        for array in arrays:
            if id(array) in self._tensors:
                sys.modules["torch"].autograd.graph.increment_version(self._tensors[id(array)][1])

    def give_back(self, result: Any) -> Any:
        if not self._tensors or not self._only_tensors:
            return result
        return with_tensors(result, {key: entry[:2] for key, entry in self._tensors.items()})


def with_tensors(result: Any, lent: dict[int, tuple[NDArray, Any]]) -> Any:
    """With a tensor for each array. `lent` has each view and its tensor, by the id of the view."""

    def convert(value: Any, _: str) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if id(value) in lent:
            return lent[id(value)][1]
        if min(value.strides, default=0) < 0 or not value.flags.writeable:  # no tensor can be either
            return as_tensor(value.copy())
        if id(value.base) in lent and value.size:  # a real view, so that the two share a version counter
            return view_like(value, *lent[id(value.base)])
        return as_tensor(value)

    return convert(result, "") if type(result) is np.ndarray else mapped(result, "", convert)


def view_like(view: NDArray, base: NDArray, tensor: Any) -> Any:
    """That view of a tensor which lies in memory as `base` does."""
    offset = tensor.storage_offset() + (view.ctypes.data - base.ctypes.data) // view.itemsize
    return tensor.as_strided(view.shape, [stride // view.itemsize for stride in view.strides], offset)


def as_tensor(array: NDArray) -> Any:
    """Of the same memory, or with the strides that PyTorch gives an empty one."""
    torch = sys.modules["torch"]
    tensor = (
        torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        if array.dtype.kind == "V"
        else torch.from_numpy(array)
    )
    return tensor if array.size else tensor.new_empty(array.shape)


def torch_dtype(dtype: Any) -> Any:
    return getattr(sys.modules["torch"], np.dtype(dtype).name)


def dtype_of(tensor: Any, name: str) -> np.dtype[Any]:
    """Refuses a tensor that no kernel can take."""
    if not tensor.is_cpu:
        raise TypeError(f"`{name}` is on the device {tensor.device}, but kernels run on the CPU: pass `{name}.cpu()`")
    if (dtype := _dtype_for(tensor.dtype)) is None or tensor.layout is not sys.modules["torch"].strided:
        raise TypeError(f"`{name}`, a Tensor of {tensor.dtype} in {tensor.layout}, cannot be used in place")
    return dtype


@cache
def _dtype_for(dtype: Any) -> np.dtype[Any] | None:
    with compile_lock:
        from hybrid.ir.types import DTYPES, load_bfloat16

        if (name := str(dtype).removeprefix("torch.")) == "bfloat16":
            return load_bfloat16().dtype
    return np.dtype(name) if name in (*DTYPES, "complex64", "complex128") else None


class _Capsule:
    """`tensor.numpy()` would keep the tensor from ever being resized, and `tensor.__dlpack__` is slow."""

    __slots__ = ("held",)

    def __dlpack__(self, **_: Any) -> Any:
        return self.held  # type: ignore[attr-defined]


def tensor_view(tensor: Any, name: str) -> NDArray:
    dtype, torch = dtype_of(tensor, name), sys.modules["torch"]
    if tensor.is_neg() or tensor.is_conj():  # DLPack would drop the sign
        raise TypeError(f"`{name}` is negated lazily, so its memory holds other values: pass `{name}.resolve_neg()`")
    if dtype.kind == "V":
        return tensor_view(tensor.detach().view(torch.int16), name).view(dtype)
    if not tensor.data_ptr() and tensor.numel():
        raise TypeError(f"`{name}` has no memory of its own: pass `{name}.clone()`")
    return quick_view(tensor)


def quick_view(tensor: Any) -> NDArray:
    """For a tensor that `tensor_view` would take as it is."""
    if not _DLPACK_CAN_WRITE:
        return tensor.detach().numpy()  # type: ignore[no-any-return]
    capsule: Any = _Capsule()
    capsule.held = sys.modules["torch"]._C._to_dlpack_versioned(tensor)
    return np.from_dlpack(capsule)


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
