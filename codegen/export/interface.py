"""What an exported kernel looks like from C, and the header that says so."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import field
from typing import Any

import numpy as np

from hybrid.codegen.sources import runtime_header
from hybrid.ir import record
from hybrid.ir.target import Target
from hybrid.ir.types import ArrayType, Type

_RULES = """\
Returns HYBRID_OK, or another status with the reason in call->message. Every tensor is checked for null, device, rank, \
dtype, alignment and layout, and every index against its extent. All that is trusted is that each pointer leads to the \
memory that it describes. After HYBRID_KERNEL_ERROR or HYBRID_NO_MEMORY, what written tensors hold is unspecified.

Arguments stay yours, and may overlap. On success you own each DLManagedTensor result: free it with \
result->deleter(result), on any thread. A result that is a view of an argument points into that argument's memory. On \
failure such results are null, and there is nothing to free.

Any number of threads may call at once, and so may the child of a fork. Worker threads start on first need, sleep when \
idle and never end: link a shared library that may be unloaded with -Wl,-z,nodelete."""


@record
class Parameter:
    """An argument, or a place for a result."""

    name: str
    type: Type
    written: bool = False
    extents: Mapping[int, int] = field(default_factory=dict)  # those that are fixed, by axis

    def declaration(self, is_result: bool) -> str:
        if isinstance(self.type, ArrayType):
            return f"{'DLManagedTensor **' if is_result else 'const DLTensor *'}{self.name}"
        return f"{self.type.traits.c} {'*' * is_result}{self.name}"

    def description(self, is_result: bool) -> str:
        if not isinstance(self.type, ArrayType):
            return self.type.name + ", as its bits" * (self.type.working != self.type) + ", result" * is_result
        axes = ", ".join(str(self.extents.get(axis, ":")) for axis in range(self.type.rank))
        use = "result" if is_result else "written" if self.written else "read"
        layout = "stride 1 on the last axis" if self.type.unit_stride else "any strides"
        return f"{self.type.element}[{axes}], {use}" + f", {layout}" * (self.type.rank > 0 and not is_result)


@record
class Interface:
    name: str
    inputs: tuple[Parameter | np.ndarray[Any, Any], ...]  # one for each parameter of the IR; an array is built in
    results: tuple[Parameter, ...]
    notes: tuple[str, ...]  # what was fixed

    @property
    def symbol(self) -> str:
        return f"hybrid_{self.name}"

    @property
    def arguments(self) -> list[Parameter]:
        return [each for each in self.inputs if isinstance(each, Parameter)]


def header(interface: Interface, origin: str, target: Target) -> str:
    parameters = [(each, False) for each in interface.arguments] + [(each, True) for each in interface.results]
    width = max((len(each.name) for each, _ in parameters), default=0)
    paragraphs = [
        f"{origin}, compiled for {target.triple} ({target.cpu}).\nLink with {interface.name}.o -lm -pthread.",
        "\n".join(f"  {each.name:{width}}  {each.description(is_result)}" for each, is_result in parameters),
        "\n".join(interface.notes),
        *(textwrap.fill(rule, 110) for rule in _RULES.split("\n\n")),
    ]
    lines = "\n\n".join(filter(None, paragraphs)).replace("*/", "* /").replace("/*", "/ *").split("\n")
    declarations = [*(each.declaration(is_result) for each, is_result in parameters), "HybridCall *call"]
    guard = f"HYBRID_KERNEL_{interface.name}_H"
    return "\n".join(
        [
            f"/* Written by hybrid, for C and C++. Do not edit. */\n#ifndef {guard}\n#define {guard}\n",
            runtime_header(),
            "/*",
            *(f" * {line}".rstrip() for line in lines),
            " */",
            f"HybridStatus {interface.symbol}(\n    " + ",\n    ".join(declarations) + ");\n",
            "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
        ]
    )
