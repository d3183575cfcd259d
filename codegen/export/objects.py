"""An object file for programs without Python: the kernel, the runtime, and one C function around them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from hybrid.codegen import machine
from hybrid.codegen.export.interface import Interface, Parameter
from hybrid.codegen.image import ENTRY, Site
from hybrid.codegen.instructions.builder import Builder, Value, literal, word
from hybrid.codegen.instructions.memory import Descriptor, stored_type
from hybrid.codegen.instructions.short_floats import widened
from hybrid.codegen.llvm.emit import Module
from hybrid.codegen.sources import runtime_source
from hybrid.codegen.system import runtime_files
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError
from hybrid.ir.target import Target
from hybrid.ir.types import DTYPES, ArrayType, ScalarType, Type, float_info

# As in runtime/export.h and runtime/core.ll.
_OK, _BAD_ARGUMENT, _KERNEL_ERROR, _NO_MEMORY = range(4)
_MESSAGE_BYTES = 1020
_CONTEXT_WORDS, _FAULT_VALUES = 69, 5
_NULL = Value("null", "ptr")

_AVX2 = "+avx2,+fma"
_CPUS = {  # the default comes first; of the features, only those that the scheduler asks about
    "x86_64-linux-gnu": {
        "x86-64": "",
        "x86-64-v2": "",
        "x86-64-v3": _AVX2,
        "x86-64-v4": f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl",
    },
    "aarch64-linux-gnu": {"generic": ""},
}


def export_target(triple: str = "", cpu: str = "") -> Target:
    own = machine.host().triple.replace("-unknown-", "-").replace("-pc-", "-")
    triple = triple.replace("-unknown-", "-").replace("-pc-", "-") or own
    if triple not in _CPUS:
        raise ValueError(f"cannot export for {triple}; the targets are {' and '.join(_CPUS)}")
    if cpu == "native" and triple == own:
        return machine.host()
    cpus = _CPUS[triple]
    cpu = cpu or next(iter(cpus))
    if cpu not in cpus:
        known = ", ".join([*cpus, *["native"] * (triple == own)])
        raise ValueError(f"cannot export for the CPU {cpu}; for {triple} there are {known}")
    return machine.describe(triple.replace("-", "-unknown-", 1), cpu, cpus[cpu], cores=4)


def exported_object(module: Module, interface: Interface, target: Target, effort: int) -> bytes:
    """Its one strong symbol is the interface's, so any number of such objects link together."""
    texts = [
        module.pieces[0].text,
        _Wrapper(module, interface).text(),
        runtime_source(*runtime_files(target.triple), "core", "pool", "race", "export"),
    ]
    needed = [traits.support for traits in DTYPES.values() if traits.support and traits.llvm in module.pieces[0].text]
    linked = machine.parsed([*texts, *map(runtime_source, needed)], target)
    for value in (*linked.functions, *linked.global_variables):
        if not value.is_declaration and value.name.startswith("hybrid_"):
            value.linkage, value.name = "internal", value.name.replace("_", ".", 1)
        elif not value.is_declaration and value.name.startswith("__"):
            value.linkage, value.visibility = "weak_any", "hidden"
    linked.get_function("exported").name = interface.symbol
    return machine.assemble(linked, target, effort)


def _dlpack_dtype(type: ScalarType) -> Value:
    return literal(type.traits.dlpack | 8 * type.size << 8 | 1 << 16, "i32")


def _passed_as(type: Type) -> str:
    if isinstance(type, ArrayType):
        return "ptr"
    return stored_type(type) if type.working == type else f"i{8 * type.size}"


def _words(type: Type) -> int:
    return Descriptor.words(type) if isinstance(type, ArrayType) else 1


def _verbatim(text: str) -> str:
    return text.replace("%", "%%").replace("\0", "")


class _Wrapper:
    """Writes the C function: checks the arguments, runs the kernel, and hands over the results or a message."""

    def __init__(self, module: Module, interface: Interface) -> None:
        self.module, self.interface = module, interface
        self.declarations = dict.fromkeys(["declare i32 @snprintf(ptr, i64, ptr, ...)"])
        self.b = b = Builder(self.declarations)
        self.globals: list[str] = []
        self.shapes: list[tuple[str, tuple[Value, ...]]] = []
        self.places = [Value(f"%result{position}", "ptr") for position in range(len(interface.results))]
        self.reserved: dict[int, Value] = {}
        spare = b.alloca(f"{{ i32, [{_MESSAGE_BYTES} x i8] }}", initial="")
        b.store(literal(0, "i32"), spare)
        self.call = b.select(b.compare("eq", Value("%call", "ptr"), _NULL), spare, Value("%call", "ptr"))
        self.message = b.offset(self.call, 4)

    def text(self) -> str:
        b, interface = self.b, self.interface
        b.store(literal(0, "i8"), self.message)
        self.check_places()
        arguments, given = self.arguments()
        self.reserve()
        context = b.alloca(f"[{_CONTEXT_WORDS} x i64]", initial="")
        results = b.alloca(f"[{sum(1 + _words(each.type) for each in interface.results)} x i64]", initial="")
        tallies = self.data(bytes(8 * len(self.module.tallies)), "global")
        b.external("hybrid_begin", "void", context, b.load(self.call, "i32"), tallies)
        status = b.external(ENTRY, "i64", context, arguments, results)
        with b.when(b.compare("ne", status, 0)):
            for number, site in enumerate(self.module.sites, 1):
                with b.when(b.compare("eq", status, number)):
                    self.report(site, b.offset(context, _FAULT_VALUES, "i64"))
            b.end("unreachable")
        self.publish(results)
        b.end(f"ret i32 {_OK}")
        parameters = ", ".join(map(str, [*given, *self.places, "ptr %call"]))
        definition = f"define i32 @exported({parameters}) nounwind uwtable {{\n{b.text()}\n}}"
        return "\n".join([definition, *self.globals, *self.declarations])

    def data(self, contents: bytes, kind: str = "constant") -> Value:
        name, escaped = f"@data.{len(self.globals)}", "\\" * bool(contents) + contents.hex("\\")
        self.globals.append(f'{name} = private {kind} [{len(contents)} x i8] c"{escaped}", align 8')
        return Value(name, "ptr")

    def string(self, text: str) -> Value:
        return self.data(text.encode(errors="replace") + b"\0")

    def fail(self, status: int, format: str, values: Sequence[Value] = ()) -> None:
        args = ", ".join(map(str, (self.message, word(_MESSAGE_BYTES), self.string(format), *values)))
        self.b.make(f"call i32 (ptr, i64, ptr, ...) @snprintf({args})", "i32")
        for managed in self.reserved.values():
            self.b.external("free", "void", managed)
        self.b.end(f"ret i32 {status}")

    def check_places(self) -> None:
        b, pairs = self.b, list(zip(self.interface.results, self.places, strict=True))
        for result, place in pairs:
            if isinstance(result.type, ArrayType):
                with b.when(b.compare("ne", place, _NULL)):
                    b.store(_NULL, place)
        for result, place in pairs:
            with b.when(b.compare("eq", place, _NULL)):
                self.fail(_BAD_ARGUMENT, f"`{result.name}` is null")

    def arguments(self) -> tuple[Value, list[Value]]:
        """The kernel's words, and the C parameters that they come from."""
        b, inputs, given = self.b, self.interface.inputs, list[Value]()
        sizes = [_words(each.type) if isinstance(each, Parameter) else 1 + 2 * each.ndim for each in inputs]
        words = b.alloca(f"[{sum(sizes)} x i64]", initial="")
        for position, each in enumerate(inputs):
            at = b.offset(words, sum(sizes[:position]), "i64")
            if not isinstance(each, Parameter):
                self.build_in(each, at)
                continue
            given.append(Value(f"%argument{position}", _passed_as(each.type)))
            if isinstance(each.type, ArrayType):
                self.accept(each, each.type, given[-1], at)
            else:
                b.store(given[-1], at)
        return words, given

    def build_in(self, array: np.ndarray[Any, Any], at: Value) -> None:
        dense = array.copy(order="C")
        data = self.data(dense.tobytes(), "global")  # writable, as a result may be a view of it
        for position, value in enumerate((data, *map(word, dense.shape + dense.strides))):
            self.b.store(value, self.b.offset(at, position, "i64"))

    def accept(self, parameter: Parameter, type: ArrayType, tensor: Value, at: Value) -> None:
        b, element = self.b, type.element
        needs = literal(type.rank, "i32"), _dlpack_dtype(element), self.string(element.name), word(element.size)
        output = at, self.message, word(_MESSAGE_BYTES)
        name, dense = self.string(parameter.name), literal(type.unit_stride, "i1")
        with b.when(b.negate(b.external("hybrid_accept", "i1", tensor, name, *needs, dense, *output))):
            b.end(f"ret i32 {_BAD_ARGUMENT}")
        shape = Descriptor.read(b, type, at).shape
        self.shapes.append((parameter.name, shape))
        for axis, extent in parameter.extents.items():
            with b.when(b.compare("ne", shape[axis], extent)):
                problem = f"`{parameter.name}` has extent %lld on axis {axis}, but must have {extent}"
                self.fail(_BAD_ARGUMENT, problem, [shape[axis]])

    def reserve(self) -> None:
        for position, result in enumerate(self.interface.results):
            if isinstance(result.type, ArrayType):
                managed = self.b.external("hybrid_reserve", "ptr", word(result.type.rank))
                with self.b.when(self.b.compare("eq", managed, _NULL)):
                    self.fail(_NO_MEMORY, f"there is no memory for `{result.name}`")
                self.reserved[position] = managed

    def publish(self, at: Value) -> None:
        b = self.b
        for position, (result, place) in enumerate(zip(self.interface.results, self.places, strict=True)):
            if isinstance(result.type, ArrayType):
                managed, element = self.reserved[position], result.type.element
                facts = word(result.type.rank), _dlpack_dtype(element), word(element.size)
                b.external("hybrid_publish", "void", managed, at, *facts)
                b.store(managed, place)
                at = b.offset(at, 1 + _words(result.type), "i64")
            else:
                b.store(b.load(at, _passed_as(result.type)), place)
                at = b.offset(at, 1, "i64")

    def report(self, site: Site, at: Value) -> None:
        """As in "pad.py:7: IndexError: ... (x is [2, 3], out is [2, 2])"."""
        b, fault = self.b, site.action
        if not isinstance(fault, n.Fault):
            raise CompileError("exported code cannot print: remove this call, or return the value", site.span)
        format = _verbatim(f"{os.path.basename(site.span.file)}:{site.span.line}: {fault.error.__name__}")
        format += ": " * bool(fault.message)
        values: list[Value] = []
        for part in fault.message:
            if isinstance(part, str):
                format += _verbatim(part)
            else:
                assert not isinstance(part.value, n.Array)
                directive, value = self.shown(part.value.type, b.offset(at, len(values), "i64"))
                format += directive
                values.append(value)
        if issubclass(fault.error, IndexError) and self.shapes:  # most often a tensor has the wrong shape
            shapes = (f"{name} is [{', '.join(['%lld'] * len(shape))}]" for name, shape in self.shapes)
            format += f" ({', '.join(shapes)})"
            values += [extent for _, shape in self.shapes for extent in shape]
        self.fail(_NO_MEMORY if issubclass(fault.error, MemoryError) else _KERNEL_ERROR, format, values)

    def shown(self, type: ScalarType, at: Value) -> tuple[str, Value]:
        b = self.b
        value = b.load(at, stored_type(type))
        if type.is_bool:
            return "%s", b.select(b.compare("ne", value, 0), self.string("True"), self.string("False"))
        if type.is_float:
            return f"%.{float_info(type.dtype).precision + 1}g", b.convert("fpext", widened(b, value, type), "double")
        if type.is_signed:
            return "%lld", b.convert("sext", value, "i64")
        return "%llu", b.convert("zext", value, "i64")
