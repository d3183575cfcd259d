"""Writes the plans that the native call gate follows (codegen/runtime/gate.ll), and connects it to Python."""

from __future__ import annotations

import ctypes
import struct
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from hybrid.base import probes as p
from hybrid.base import settings
from hybrid.base.sharing import openmp_of
from hybrid.base.translation import Fixed, Returned, Translation, assemble
from hybrid.codegen.loading import jit
from hybrid.codegen.loading.interpreter import gate_files
from hybrid.codegen.system import at_fork
from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.text import exception, render, shown
from hybrid.ir.types import BOOL, FLOAT, INT, ArrayType, Type
from hybrid.runtime import side_door
from hybrid.runtime.fingerprints import Fingerprints, fingerprints
from hybrid.runtime.locks import compile_lock
from hybrid.runtime.side_door import array_at, scalar_at, words_in
from hybrid.runtime.tracebacks import raise_at

if TYPE_CHECKING:
    from hybrid.codegen.loading.native import Native

_ALIGNED, _WRITEABLE = 0x100, 0x400
_FASTCALL_WITH_KEYWORDS = 0x82
_NUMPY_API = {"new_scalar": 60, "new_array": 94, "set_base": 282}
NEVER_LARGE = 1 << 62  # elements
_MAX_PROBES = 4096  # the gate keeps them on the stack


def _python_api(name: str, result: Any, *args: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *args)((name, ctypes.pythonapi))


def _forever(value: Any) -> Any:
    _python_api("Py_IncRef", None, ctypes.py_object)(value)
    return value


def _define(name: str, value: int) -> None:
    ctypes.c_uint64.from_address(jit.runtime()[f"hybrid_{name}"]).value = value


@cache
def _follow_forks() -> None:
    reset_pool = ctypes.CFUNCTYPE(None)(jit.runtime()["hybrid_reset_pool"])

    def after_fork() -> None:
        reset_pool()
        _define("main_thread", threading.get_ident())

    _define("main_thread", threading.main_thread().ident or 0)
    at_fork(after_in_child=after_fork)


@cache
def _functions() -> dict[str, Callable[[tuple[Any, ...]], Any]]:
    """Sets the gate up. Gives, for each of its entries, a maker of built-in functions."""
    runtime, pointer = jit.runtime(), ctypes.c_void_p

    def meet_torch() -> int:
        """The gate asks this until PyTorch has been imported to the end, and from then on asks PyTorch."""
        if not (ask := getattr(torch := sys.modules.get("torch"), "get_num_threads", None)):
            return 0
        ctypes.CFUNCTYPE(None, pointer, pointer)(runtime["hybrid_borrow_team"])(*openmp_of(torch))
        _define("ask_torch", id(_forever(ask)))
        _define("modules", 0)
        return int(ask())

    capsule: Any = sys.modules["numpy._core._multiarray_umath"]._ARRAY_API
    table = _python_api("PyCapsule_GetPointer", ctypes.POINTER(pointer), ctypes.py_object, pointer)(capsule, None)
    for name, position in _NUMPY_API.items():
        _define(name, table[position])
    new_capsule = _python_api("PyCapsule_New", ctypes.py_object, pointer, ctypes.c_char_p, pointer)
    _define("handler_capsule", id(_forever(new_capsule(runtime["hybrid_handler"], _forever(b"mem_handler"), None))))
    _define("settings", ctypes.addressof(_forever(settings.shared)))
    _define("modules", id(_forever(sys.modules)))
    _define("torch_name", id(_forever(sys.intern("torch"))))
    _define("ask_torch", id(_forever(meet_torch)))
    _define("missing", id(_forever(p.MISSING)))
    _define("ndarray_type", id(np.ndarray))
    _define("byte_dtype", id(np.dtype(np.uint8)))

    new_function = _python_api("PyCFunction_NewEx", ctypes.py_object, pointer, ctypes.py_object, pointer)

    def maker(entry: str) -> Callable[[tuple[Any, ...]], Any]:
        name = ctypes.addressof(_forever(ctypes.create_string_buffer(b"kernel")))
        method = _forever((ctypes.c_uint64 * 4)(name, runtime[f"hybrid_{entry}"], _FASTCALL_WITH_KEYWORDS, 0))
        return lambda contents: new_function(method, contents, None)

    return {entry: maker(entry) for entry in ("call", "dispatch")}


def _values(text: n.Text, address: int) -> list[Any]:
    values: list[Any] = []
    for position, part in enumerate(shown(text)):
        at = address + 8 * position
        if isinstance(part, n.Array):
            values.append(array_at(ctypes.c_uint64.from_address(at).value, part.type).copy("K"))
        else:
            values.append(scalar_at(at, part.type))
    return values


def _serve(native: Native, number: int, address: int) -> None:
    __tracebackhide__ = True
    if number < 0:
        with compile_lock:
            return native.load([-number], settings.get_num_threads())
    site = native.image.sites[number - 1]
    if isinstance(site.action, n.Fault):
        raise_at(exception(site.action, _values(site.action.message, address)), site.span)
    else:
        print(render(site.action, _values(site.action, address)), end="")


def _format(array: ArrayType) -> int:
    dtype = INT.dtype if array.item else array.element.dtype
    return (
        ord(dtype.char if dtype.kind == "V" else dtype.kind)
        | array.element.size << 8
        | array.unit_stride << 16
        | array.rank << 24
    )


class Routes(NamedTuple):
    """Which of a version's code serves which calls."""

    general: Native | None  # for those with no large array
    large: int  # elements, a power of two
    known: Mapping[Fingerprints, Native]
    is_closed: bool  # whether all other calls get the general code too, or else are refused

    def find(self, inputs: Sequence[Any]) -> Native | None:
        """What the gate would choose."""
        words = fingerprints(inputs, self.large)
        return self.known.get(words) or (self.general if self.is_closed or not any(words) else None)


class _Plan(bytes):
    """The words of a `%Plan`, and the objects whose addresses are among them."""

    referenced: list[Any]


class _Writer:
    def __init__(self) -> None:
        self.referenced: list[Any] = []

    def address(self, value: Any) -> int:
        self.referenced.append(value)
        return id(value)

    def source(self, source: p.Source, probes: Sequence[p.Probe]) -> tuple[int, int, int]:
        match source:
            case p.Argument(position):
                return 0, position, 0
            case p.Global(namespace, name):
                return 1, self.address(namespace), self.address(sys.intern(name))
            case p.Cell(cell):
                return 2, self.address(cell), 0
            case p.Attribute(parent, name, None):
                return 3, parent, self.address(sys.intern(name))
            case p.Attribute(parent, name, read, keeps):  # Python is left to fill a cache
                return 5, parent, self.address(partial(p.own_attribute, name) if keeps else read)
            case p.Item(parent, key):
                cls = getattr(probes[parent].expectation, "cls", dict)
                if issubclass(cls, tuple | list):
                    return 6 if issubclass(cls, tuple) else 7, parent, key
                return 4, parent, self.address(key)
            case p.Member(cls, name):
                return 8, self.address(cls), self.address(sys.intern(name))
            case p.Itself(value):
                return 9, self.address(value), 0
        raise InternalError(f"the call gate cannot read {source}")

    def expectation(self, expectation: p.Expectation, written: bool, vetted: bool) -> tuple[int, int, int, int]:
        match expectation:
            case p.IsConstant(value):
                return int(type(value) in (int, str) or isinstance(value, np.dtype)), self.address(value), 0, 0
            case p.IsArray(array) | p.IsTable(array):
                return 2 if vetted else 3, id(np.ndarray), _format(array), _ALIGNED | _WRITEABLE * written
            case p.IsInstance(cls, length):
                return 8 if length is None else 4, self.address(cls), length or 0, 0
            case p.IsScalar(scalar):
                return {INT: 5, BOOL: 6}.get(scalar, 7), id(scalar.python_class), scalar.size, 0

    def result(self, type: Type) -> tuple[int, int, int]:
        if isinstance(type, ArrayType) and type.item:
            return 5, self.table(self.result(type.item)), 1
        if isinstance(type, ArrayType):
            return 4, self.address(type.element.dtype), type.rank
        return {BOOL: 0, INT: 1, FLOAT: 2}.get(type, 3), self.address(type.dtype), 0

    def code(self, native: Native | None) -> tuple[int, int, int]:
        return (native.entry, self.address(partial(_serve, native)), native.table) if native else (0, 0, 0)

    def routes(self, routes: Routes, types: Sequence[Type]) -> int:
        places, start = [], 0
        for type in types:
            places += [start, _format(type)] if isinstance(type, ArrayType) else []
            start += 1 + 2 * type.rank if isinstance(type, ArrayType) else 1
        words = [len(places) // 2, len(routes.known), routes.is_closed, *places]
        for prints, native in routes.known.items():
            words += self.code(native) + prints
        return self.table(words)

    def table(self, words: Sequence[int]) -> int:
        self.referenced.append(table := ctypes.create_string_buffer(struct.pack(f"{len(words)}Q", *words)))
        return ctypes.addressof(table)

    def plan(self, translation: Translation, written: Sequence[int], routes: Routes, count: int, vetted: bool) -> _Plan:
        function, layout, probes = translation.function, translation.layout, translation.probes
        plain = layout == (Returned(0) if function.results else Fixed(None)) and len(function.results) <= 1
        given = [param.type for param in function.params]
        size = max(sum(map(words_in, types)) for types in (function.results, given))
        finish = 0 if plain else self.address(partial(assemble, layout))
        words = [*self.code(routes.general), count, len(probes), len(function.results), size + 1, finish]
        words += routes.large, self.routes(routes, given)
        inputs = p.input_probes(probes)
        writable = [id(inputs[position]) for position in written]
        for probe in probes:
            words += self.source(probe.source, probes) + self.expectation(
                probe.expectation, id(probe) in writable, vetted
            )
        for result in function.results:
            words += self.result(result)
        plan = _Plan(struct.pack(f"{len(words)}Q", *words))
        plan.referenced = self.referenced
        return plan


def plan_for(translation: Translation, written: Sequence[int], routes: Routes, parameters: int) -> bytes | None:
    """The plan for calls that give one value for each parameter, or None if Python must convert them first."""
    probes = translation.probes
    if len(probes) > _MAX_PROBES or not gate_files():
        return None
    if any(isinstance(probe.expectation, p.IsTable) or isinstance(probe.source, p.Derived) for probe in probes):
        return None
    return _Writer().plan(translation, written, routes, parameters, vetted=False)


def matching_plan(translation: Translation, written: Sequence[int], parameters: int, answer: object) -> bytes | None:
    """A plan that runs nothing, and gives `answer` for the calls that the translation serves."""
    idle = replace(translation, function=replace(translation.function, results=()), layout=Fixed(answer))
    code: Any = SimpleNamespace(entry=jit.runtime().get("hybrid_nothing"), table=0)
    return plan_for(idle, written, Routes(code, NEVER_LARGE, {}, is_closed=True), parameters)


def dispatcher(plans: Sequence[bytes], fallback: Callable[..., Any]) -> Callable[..., Any]:
    """A built-in function that serves a call by the first plan that fits, or else by `fallback`."""
    return _functions()["dispatch"]((fallback, *plans)) if gate_files() else fallback


def _by_side_door(translation: Translation, routes: Routes, inputs: list[Any]) -> Any:
    writer = _Writer()
    results = side_door.run(writer.code(routes.find(inputs)), translation.function, inputs)
    return assemble(translation.layout, results)


def direct_call(translation: Translation, written: Sequence[int], routes: Routes) -> Callable[[list[Any]], Any]:
    """Runs the code on inputs that `gather_inputs` has vetted."""
    _follow_forks()
    if not gate_files():
        return partial(_by_side_door, translation, routes)
    inputs = p.input_probes(translation.probes)
    probes = [p.Probe(probe.name, p.Argument(position), probe.expectation) for position, probe in enumerate(inputs)]

    def refused(*values: Any) -> NoReturn:
        raise InternalError(f"the call gate refused {[type(value).__name__ for value in values]}")

    plan = _Writer().plan(replace(translation, probes=tuple(probes)), written, routes, len(probes), vetted=True)
    call = _functions()["call"]((refused, plan))
    # np.longlong and np.int64 are one type to us, but two classes to the gate.
    classes = [e.type.python_class if isinstance(e := probe.expectation, p.IsScalar) else None for probe in probes]
    return lambda values: call(*[cls(value) if cls else value for cls, value in zip(classes, values, strict=True)])
