"""A function of the IR as an LLVM module.

The module defines `i64 hybrid_entry(context*, arguments*, results*)`, which returns the context's status.
It names no CPython symbol and no address: it needs only libm and the runtime's `hybrid_*` functions.

Arguments and results are arrays of 64-bit words. A scalar takes one. An array takes its data pointer, its
shape and its strides in bytes; as a result, it has its owner before those (see runtime/core.ll).
"""

from __future__ import annotations

from dataclasses import dataclass

from hybrid.codegen.image import ENTRY, SCALAR_LOOPS, Site
from hybrid.codegen.instructions.builder import Value
from hybrid.codegen.instructions.memory import Descriptor, stored_type
from hybrid.codegen.llvm.debug_info import DebugInfo
from hybrid.codegen.llvm.expressions import STATUS, Unit
from hybrid.codegen.llvm.loops import Emitter
from hybrid.codegen.llvm.outlining import outline_nests
from hybrid.codegen.sources import runtime_source
from hybrid.ir import nodes as n
from hybrid.ir.report import Subject
from hybrid.ir.target import Options, Target
from hybrid.ir.types import DTYPES


@dataclass(frozen=True)
class Module:
    text: str
    sites: tuple[Site, ...]  # site 1 is the first
    tallies: tuple[str, ...]
    scalar_loops: tuple[Subject, ...]  # by the number that each is tagged with


class _Entry(Emitter):
    def view(self, stmt: n.View) -> None:
        """The type of a parameter's view may promise strides that the parameter's own does not."""
        super().view(stmt)
        array = stmt.array
        if stmt.base in self.unit.function.params and array not in self.unit.mutable:
            at, _, _ = self.spilled(array)
            self.bind(array, Descriptor.read(self.b, array.type, at, self.array(array)))


def emit_module(function: n.Function, options: Options, target: Target) -> Module:
    function = outline_nests(function)
    unit = Unit(function, options, target)
    entry = _Entry(unit)
    b, at = entry.b, Value("%arguments", "ptr")
    for position, param in enumerate(function.params):
        if isinstance(param, n.Array):
            entry.bind(param, Descriptor.read(b, param.type, at))
            entry.in_memory[param] = at
            b.store(Value(f"inttoptr (i64 {2 * position + 1} to ptr)", "ptr"), entry.owner(param))
        else:
            value = b.load(at, stored_type(param.type))
            entry.assign(param, b.compare("ne", value, 0) if param.type.is_bool else value)
        at = b.offset(at, Descriptor.words(param.type) if isinstance(param, n.Array) else 1, "i64")
    entry.block(function.body)
    entry.finish()
    b.end(f"ret {entry.context(STATUS)}")
    marker = f" {SCALAR_LOOPS}" * bool(unit.scalar_loops)
    bits = 8 * target.vector_bytes
    parts = [
        f"define i64 @{ENTRY}(ptr %context, ptr noalias %arguments, ptr noalias %results) #0 {{\n{b.text()}\n}}",
        *unit.definitions,
    ]
    if options.debug:
        debug = DebugInfo(function.span, list(unit.positions), unit.metadata)
        parts = [*map(debug.annotated, parts), debug.named_metadata()]
    parts += [
        "\n".join(unit.declarations),
        f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"{marker} }}',
        "\n".join(unit.metadata),
    ]
    supported = [traits for traits in DTYPES.values() if traits.support]
    parts += [runtime_source(traits.support) for traits in supported if any(traits.llvm in part for part in parts)]
    return Module("\n\n".join(parts) + "\n", tuple(unit.sites), tuple(unit.tallies), tuple(unit.scalar_loops))
