"""A function of the IR as LLVM text: one module, or one for each piece.

The first defines `i64 hybrid_entry(context*, arguments*, results*)`, which returns the context's status.
It names no CPython symbol and no address: it needs only libm and the runtime's `hybrid_*` functions.

Arguments and results are arrays of 64-bit words. A scalar takes one. An array takes its data pointer, its
shape and its strides in bytes; as a result, it has its owner before those (see runtime/core.ll).
"""

from __future__ import annotations

import re

from hybrid.codegen.image import ENTRY, LOOP_TAG, SCALAR_LOOPS, Piece, Site, symbol_of
from hybrid.codegen.instructions.builder import Value
from hybrid.codegen.instructions.memory import Descriptor, stored_type
from hybrid.codegen.llvm.debug_info import DebugInfo
from hybrid.codegen.llvm.expressions import STATUS, Unit
from hybrid.codegen.llvm.loops import Emitter
from hybrid.codegen.llvm.outlining import outline_nests
from hybrid.codegen.llvm.pieces import fetched
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.report import Subject
from hybrid.ir.target import Options, Target

_GLOBAL = re.compile(r"@[\w.]+")


@record
class Module:
    pieces: tuple[Piece, ...]  # the first has the entry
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


def emit_module(function: n.Function, options: Options, target: Target, in_pieces: bool = False) -> Module:
    function = outline_nests(function)
    unit = Unit(function, options, target, in_pieces)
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
    body = entry.finish(lambda: entry.context(STATUS))
    functions = [f"define i64 @{ENTRY}(ptr %context, ptr noalias %arguments, ptr noalias %results) #0 {{\n{body}\n}}"]
    for number, definition in enumerate(unit.definitions, 1):
        functions.append(f"define {'internal ' * (not in_pieces)}void @{symbol_of(number)}{definition.text}")
    pieces = _in_pieces(unit, functions) if in_pieces else (_in_one(unit, functions),)
    return Module(pieces, tuple(unit.sites), tuple(unit.tallies), tuple(unit.scalar_loops))


def _in_one(unit: Unit, functions: list[str]) -> Piece:
    if unit.options.debug:
        debug = DebugInfo(unit.function.span, list(unit.positions), unit.metadata)
        functions = [*map(debug.annotated, functions), debug.named_metadata()]
    return Piece(_text(unit, [*functions, *unit.declarations], unit.metadata))


def _in_pieces(unit: Unit, functions: list[str]) -> tuple[Piece, ...]:
    """Each takes along what it names. A long routine becomes a piece too, which its callers are linked to."""
    declared = {_GLOBAL.findall(text)[0]: text for text in unit.declarations}
    routines: dict[str, int] = {}
    for name, text in declared.items():
        if text.count("\n") >= unit.target.least_piece:
            routines[name] = len(functions)
            functions = [*functions, text.replace("define internal", "define")]
            declared[name] = text.partition(" {\n")[0].replace("define internal", "declare")

    def renamed(name: re.Match[str]) -> str:
        return f"@{symbol_of(routines[name[0]])}" if name[0] in routines else name[0]

    pieces = []
    for number, function in enumerate(functions):
        parts, named = [function], set(_GLOBAL.findall(function.partition("\n")[0]))
        for part in parts:
            for name in _GLOBAL.findall(part):
                if name in declared and name not in named:
                    named.add(name)
                    parts.append(declared[name])
        text = _text(unit, parts, [unit.metadata[int(node)] for node in re.findall(r"!llvm\.loop !(\d+)", function)])
        uses = *fetched(function), *(piece for name, piece in routines.items() if name in named and piece != number)
        need = unit.definitions[number - 1].need if 0 < number <= len(unit.definitions) else "always"
        pieces.append(Piece(_GLOBAL.sub(renamed, text) if routines else text, need, uses))
    return tuple(pieces)


def _text(unit: Unit, parts: list[str], metadata: list[str]) -> str:
    bits, marker = 8 * unit.target.vector_bytes, f" {SCALAR_LOOPS}" * any(LOOP_TAG in node for node in metadata)
    attributes = (
        f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"{marker} }}'
    )
    return "\n".join([*parts, attributes, *metadata, ""])
