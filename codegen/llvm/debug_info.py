"""Turns the source positions that `Builder` notes on instructions into DWARF, for gdb and profilers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from hybrid.codegen.instructions.builder import POSITION_NOTE, quoted
from hybrid.ir.errors import NOWHERE, Span


class DebugInfo:
    """Adds its nodes to `metadata`, in which each line defines the node with that line's number."""

    def __init__(self, kernel: Span, positions: Sequence[Span], metadata: list[str]) -> None:
        self.kernel, self.positions, self.metadata = kernel, positions, metadata
        self.nodes: dict[str, str] = {}
        self.unit = self.node(
            f'distinct !DICompileUnit(language: DW_LANG_C, file: {self.file(kernel)}, producer: "hybrid", '
            "emissionKind: FullDebug)"
        )

    def named_metadata(self) -> str:
        flags = [
            self.node(f'!{{i32 2, !"{name}", i32 {version}}}')
            for name, version in (("Dwarf Version", 4), ("Debug Info Version", 3))
        ]
        return f"!llvm.dbg.cu = !{{{self.unit}}}\n!llvm.module.flags = !{{{', '.join(flags)}}}"

    def node(self, text: str, owner: str = "") -> str:
        """Equal nodes are shared, unless their owners differ."""
        if owner + text not in self.nodes:
            name = self.nodes[owner + text] = f"!{len(self.metadata)}"
            self.metadata.append(f"{name} = {text}")
        return self.nodes[owner + text]

    def file(self, span: Span) -> str:
        folder, name = os.path.split(span.file)
        return self.node(f"!DIFile(filename: {quoted(name)}, directory: {quoted(folder)})")

    def subprogram(self, span: Span, line: int, owner: str = "") -> str:
        file, type = self.file(span), self.node("!DISubroutineType(types: !{null})")
        return self.node(
            f"distinct !DISubprogram(name: {quoted(span.function)}, file: {file}, line: {line}, scopeLine: {line}, "
            f"type: {type}, spFlags: DISPFlagDefinition | DISPFlagLocalToUnit, unit: {self.unit})",
            owner,
        )

    def location(self, span: Span, function: str) -> str:
        """A helper's statement shows as a frame inlined at its call."""
        if span.caller:
            scope = f"{self.subprogram(span, 0)}, inlinedAt: {self.location(span.caller, function)}"
        else:
            scope = function
        return self.node(f"!DILocation(line: {span.line}, column: {span.column + 1}, scope: {scope})")

    def annotated(self, definition: str) -> str:
        """The entry and each of its tasks bear the kernel's name."""
        head, *lines = definition.split("\n")
        function = self.subprogram(self.kernel, self.kernel.line, owner=head)

        def attachment(note: re.Match[str]) -> str:
            span = self.positions[int(note[1])]
            return f", !dbg {self.location(self.kernel if span == NOWHERE else span, function)}"

        body = re.sub(rf"{POSITION_NOTE}(\d+)$", attachment, "\n".join(lines), flags=re.MULTILINE)
        return f"{head.removesuffix('{')}uwtable !dbg {function} {{\n{body}"
