"""Decides which of a version's inputs the C caller passes, builds the others in, and writes the two files."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.base.translation import Layout, Packed, Returned, require_plain
from hybrid.codegen.export.interface import Interface, Parameter, header
from hybrid.codegen.export.objects import export_target, exported_object
from hybrid.codegen.loading.native import lower
from hybrid.codegen.machine import effort_for
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError
from hybrid.ir.types import ArrayType
from hybrid.runtime.locks import compile_lock
from hybrid.runtime.version import Version

# Keywords and common macros of C and C++ that Python allows as names, and the name of the last parameter.
_RESERVED = re.compile(
    r"alignas|alignof|and_eq|asm|auto|bitand|bitor|bool|call|case|catch|char|co_\w+|compl|complex|concept|const\w*|"
    r"decltype|default|delete|do|double|\w+_cast|enum|errno|explicit|export|extern|false|float|friend|goto|inline|int|"
    r"linux|long|mutable|namespace|new|noexcept|not_eq|nullptr|operator|or_eq|private|protected|public|register|"
    r"requires|restrict|short|signed|sizeof|static|static_assert|struct|switch|template|this|thread_local|throw|true|"
    r"typedef|typeid|typename|typeof|union|unix|unsigned|using|virtual|void|volatile|xor|xor_eq|\w+_t|I|NULL"
)


def export(
    version: Version,
    args: tuple[Any, ...],
    directory: Path,
    name: str,
    triple: str,
    cpu: str,
    fixed: Collection[int] = (),
    extents: Mapping[int, Mapping[int, int]] | None = None,
) -> tuple[Path, Path]:
    """The arguments at the positions `fixed` are built in. `extents` are demanded of others, by position and axis."""
    origin, options = version.translation.function, version.recipe.options
    require_plain(version.translation, "be exported")
    types = (*origin.results, *(param.type for param in origin.params))
    if any(type.element.is_complex for type in types if isinstance(type, ArrayType)):
        raise CompileError("exported code cannot take or give complex arrays", origin.span, "Use pairs of floats.")
    name, target = name or origin.name, export_target(triple, cpu)
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise ValueError(f"`{name}` cannot be part of a C name: choose a name of ASCII letters, digits and _")
    function, interface = _specialised(version, args, name, fixed, extents or {})
    with compile_lock:
        module = lower(function, options, target, version.recipe.steps).module
        code = exported_object(module, interface, target, effort_for(options))
    directory.mkdir(parents=True, exist_ok=True)
    paths = directory / f"{name}.o", directory / f"{name}.h"
    paths[0].write_bytes(code)
    paths[1].write_text(header(interface, f"{origin.name} of {os.path.basename(origin.span.file)}", target), "utf-8")
    return paths


def argument_of(probes: Sequence[p.Probe], probe: p.Probe) -> int | None:
    """The position of the argument that the probe's object is part of, or None if it is captured."""
    source = probe.source
    while isinstance(source, p.Attribute | p.Item):
        if isinstance(source, p.Attribute) and source.name.startswith("__"):  # the insides of a function
            return None
        source = probes[source.parent].source
    return source.position if isinstance(source, p.Argument) else None


def constant_extents(probes: Sequence[p.Probe], array: p.Probe) -> dict[int, int]:
    """The extents, by axis, that were compiled in."""
    return {
        probe.source.key: probe.expectation.value
        for probe in probes
        if isinstance(probe.source, p.Item)
        and isinstance(probe.expectation, p.IsConstant)
        and isinstance(shape := probes[probe.source.parent].source, p.Attribute)
        and probes[shape.parent] is array
    }


def _specialised(
    version: Version, args: tuple[Any, ...], name: str, fixed: Collection[int], extents: Mapping[int, Mapping[int, int]]
) -> tuple[n.Function, Interface]:
    function, probes = version.translation.function, version.translation.probes
    if not (call := version.accept(args)):
        raise TypeError(f"what `{function.name}` uses has changed in kind since it was compiled: compile it again")
    notes = [
        f"{probe.name} = {reprlib.repr(probe.expectation.value)}"
        for probe in probes
        if isinstance(probe.expectation, p.IsConstant) and argument_of(probes, probe) is not None
    ]
    params, prologue, inputs = list[n.Var | n.Array](), list[n.Stmt](), list[Any]()
    taken: set[str] = set()
    given = zip(p.input_probes(probes), function.params, call.inputs, strict=True)
    for position, (probe, param, value) in enumerate(given):
        argument, written = argument_of(probes, probe), position in version.written
        if argument is not None and argument not in fixed:
            demanded = {**extents.get(argument, {}), **constant_extents(probes, probe)}
            inputs.append(Parameter(_c_name(probe.name, taken), param.type, written, demanded))
        elif isinstance(param, n.Var):
            prologue.append(n.Assign(param, n.Const(np.asarray(value).item(), param.type)))
            notes.append(f"{probe.name} = {value}")
            continue
        elif written:
            raise CompileError(
                f"`{function.name}` writes to `{probe.name}`, of which exported code would have only a copy",
                function.span,
                "Pass it as an argument.",
            )
        else:
            inputs.append(value)
            notes.append(f"{probe.name}, a copy of {value.dtype}{list(value.shape)}")
        params.append(param)
    labels = dict(_result_names(version.translation.layout, "result"))
    results = [Parameter(_c_name(labels[position], taken), type) for position, type in enumerate(function.results)]
    described = ("Built in:", *(f"  {note}" for note in notes)) if notes else ()
    function = replace(function, params=tuple(params), body=(*prologue, *function.body))
    return function, Interface(name, tuple(inputs), tuple(results), described)


def _result_names(layout: Layout, name: str) -> Iterator[tuple[int, str]]:
    if isinstance(layout, Returned):
        yield layout.position, name
    elif isinstance(layout, Packed):
        for label, item in zip(getattr(layout.cls, "_fields", range(len(layout.items))), layout.items, strict=True):
            yield from _result_names(item, f"{name}_{label}")


def _c_name(python: str, taken: set[str]) -> str:
    name = re.sub(r"\W+", "_", python, flags=re.ASCII).strip("_")
    name = name if name.isidentifier() else f"argument{name}"
    name += "_" * bool(_RESERVED.fullmatch(name))
    while name in taken:
        name += "_"
    taken.add(name)
    return name
