"""Calls native code without the gate, which takes some microseconds and reads no object's memory."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from hybrid.base import settings
from hybrid.base.lent import Shelf
from hybrid.codegen.loading import jit
from hybrid.ir import nodes as n
from hybrid.ir.types import ArrayType, ScalarType, Type

NDArray = np.ndarray[Any, Any]


def words_in(type: Type) -> int:
    """Of a result."""
    return 2 + 2 * type.rank if isinstance(type, ArrayType) else 1


def scalar_at(address: int, type: ScalarType) -> Any:
    value = np.frombuffer(ctypes.string_at(address, 8), type.dtype, 1)[0]
    return value.item() if type.weak else value


def _words_at(address: int, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(address))


def array_at(descriptor: int, type: ArrayType, owner: object = None, writeable: bool = False) -> NDArray:
    """A view, which keeps `owner` alive."""
    data, *fields = _words_at(descriptor, 1 + 2 * type.rank)
    layout = {"shape": tuple(fields[: type.rank]), "strides": tuple(fields[type.rank :])}
    interface = {"data": (data, not writeable), "typestr": f"|V{type.element.size}", **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(type.element.dtype)


@cache
def _native(name: str, *args: Any) -> Any:
    """It is called with the GIL, and raises what it has left for Python."""
    return ctypes.PYFUNCTYPE(None, *args)(jit.runtime()[f"hybrid_{name}"])


def run(code: Sequence[int], function: n.Function, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """`code` has the words of a `%Code`."""
    __tracebackhide__ = True
    words: list[int] = []
    for param, value in zip(function.params, inputs, strict=True):
        if isinstance(param, n.Array):
            words += value.ctypes.data, *value.shape, *value.strides
        else:
            words.append(int.from_bytes(param.type.dtype.type(value).tobytes(), "little"))
    given, code_words = ((ctypes.c_uint64 * len(each))(*each) for each in (words, code))
    returned = (ctypes.c_uint64 * (1 + sum(map(words_in, function.results))))()
    pointer = ctypes.c_void_p
    _native("run", pointer, pointer, pointer, ctypes.c_int64)(code_words, given, returned, settings.get_num_threads())
    return tuple(_Results(inputs).converted(function.results, ctypes.addressof(returned)))


class _Block:
    """Holds one reference."""

    def __init__(self, address: int) -> None:
        _native("retain", ctypes.c_void_p)(address)
        weakref.finalize(self, _native("release", ctypes.c_void_p), address).atexit = False


class _Results:
    """As `@convert` in runtime/gate.ll, but that no new array owns its data."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        items = (item for each in inputs if isinstance(each, Shelf) for item in each.arrays)
        self._given = {2 * position + 1: each for position, each in enumerate(inputs)} | {id(x) + 1: x for x in items}
        self._blocks: dict[int, _Block] = {}  # one for each, since only one thread at a time may count it
        self._made: dict[tuple[object, ...], NDArray] = {}

    def converted(self, types: Sequence[Type], address: int) -> Iterator[Any]:
        for type in types:
            yield self._value(type, address)
            if isinstance(type, ArrayType):
                _native("release", ctypes.c_void_p)(*_words_at(address, 1))
            address += 8 * words_in(type)

    def _value(self, type: Type, address: int) -> Any:
        if isinstance(type, ScalarType):
            return scalar_at(address, type)
        owner, *descriptor = _words_at(address, words_in(type))
        if type.item:
            data, count, step = descriptor
            places = range(data, data + count * step, step)
            return [self._value(type.item, at) if any(_words_at(at, 1)) else None for at in places]
        if (given := self._given.get(owner)) is not None:
            view = array_at(address + 8, type, given, given.flags.writeable)
            return given if _layout(view) == _layout(given) else view
        if owner not in self._blocks:
            self._blocks[owner] = _Block(owner)
        view = array_at(address + 8, type, self._blocks[owner], writeable=True)
        return self._made.setdefault(_layout(view), view)


def _layout(array: NDArray) -> tuple[object, ...]:
    steps = [stride for extent, stride in zip(array.shape, array.strides, strict=True) if extent > 1 and array.size]
    return array.ctypes.data, array.dtype, array.shape, *steps
