"""Cuts a lone loop over an array into strips, so that Ctrl-C is noticed between them.

An innermost loop that walks memory never looks at the stop flag, which would slow it. It leaves that to the loop
around it, and here gets one if it has none.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.codegen.loops import walks_memory
from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.traverse import contains
from hybrid.ir.types import INT

STRIP = 1 << 20


def in_strips(block: n.Block) -> n.Block:
    return tuple(part for stmt in block for part in _cut(stmt))


def _cut(stmt: n.Stmt) -> n.Block:
    if isinstance(stmt, n.If):
        return (replace(stmt, then=in_strips(stmt.then), otherwise=in_strips(stmt.otherwise)),)
    if not isinstance(stmt, n.For):
        return (stmt,)
    if stmt.threaded:
        return (replace(stmt, body=in_strips(stmt.body)),)
    is_short = isinstance(stmt.stop, n.Const) and stmt.stop.value <= STRIP
    if is_short or stmt.step != b.ONE or contains(stmt.body, n.For, n.While, n.Break):
        return (stmt,)
    first, stop = b.temporary("strip"), b.temporary("stop")
    end = b.add(b.op("min", first, INT.limits[1] - STRIP), STRIP)  # which cannot wrap
    strip = replace(stmt, start=first, stop=b.op("min", end, stop))
    if strip.lanes == 1 and not walks_memory(strip):
        return (stmt,)
    return n.Assign(stop, stmt.stop, span=stmt.span), b.loop(first, stmt.start, stop, strip, step=STRIP, span=stmt.span)
