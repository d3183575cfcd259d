"""What each stage has removed, and what the marks on loops promise to code generation."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import LEAVE, Effect, having, is_steady, may
from hybrid.ir.analysis.lanes import differs, varying
from hybrid.ir.analysis.variables import mentions
from hybrid.ir.traverse import bound_in, find, operands, statements, walk

Breaches = Iterator[tuple[n.Stmt | n.Function, str]]


class Form(Enum):
    """Something that is true of a function from one pass on, or until one. The value says how it is broken."""

    UNSCHEDULED = "only the scheduler may write this"
    EXPOSED = "a check is not exposed"
    INLINED = "a call is left"
    WITHOUT_CONTINUE = "a continue is left"
    SPLIT = "a variable that is set once is out of scope"


def _broken_by(node: object) -> Form | None:
    match node:
        case n.Op(checked=True) | n.Cast(checked=True) | n.Load(rules=[_, *_]) | n.Subscript():
            return Form.EXPOSED
        case n.Call():
            return Form.INLINED
        case n.Continue():
            return Form.WITHOUT_CONTINUE
        case n.For() if node.threaded or node.lanes > 1:
            return Form.UNSCHEDULED
        case n.ThreadCount() | n.Prefetch() | n.Tally() | n.Pick():
            return Form.UNSCHEDULED
        case n.Allocate() if node.limit:
            return Form.UNSCHEDULED
    return None


def form_breaches(function: n.Function, forms: Collection[Form]) -> Breaches:
    for stmt in statements(function.body):
        if isinstance(stmt, n.Placeholder) or (isinstance(stmt, n.For) and (stmt.jam != 1 or stmt.recast)):
            yield stmt, "a mark has outlived its pass"
        for node in stmt, *walk(operands(stmt)):
            if (form := _broken_by(node)) and form in forms:
                yield stmt, form.value


def loop_breaches(function: n.Function, is_split: bool) -> Breaches:
    """What can be told from the text. Whether iterations are independent is for the emulator to try."""
    marked = [loop for loop in find(function.body, n.For) if loop.threaded or loop.lanes > 1]
    everywhere = mentions(function.body)
    for loop in marked:
        if may(loop.body, LEAVE):
            yield loop, "control leaves an iteration that does not run in order"
        inside, counters = mentions(loop), {inner.var for inner in find(loop, n.For)}
        for variable in bound_in(loop.body) if is_split else ():
            if variable not in counters and everywhere[variable] > inside[variable]:
                yield loop, f"`{variable.name}` outlives an iteration that does not run in order"
        if loop.threaded and (loop.start, loop.step, loop.lanes) != (b.ZERO, b.ONE, 1):
            yield loop, "tasks must be counted from 0, one at a time"
        if loop.lanes > 1:
            yield from ((loop, problem) for problem in _out_of_step(loop))


def _out_of_step(loop: n.For) -> Iterator[str]:
    if loop.lanes.bit_count() != 1 or not isinstance(loop.step, n.Const):
        yield "lanes must number a power of two, and have a constant step"
    for stmt in having(loop.body, Effect.CONTINUE | Effect.REBIND | Effect.PRINT):
        yield f"lanes cannot run a {type(stmt).__name__}"
    changing = varying(loop)
    if not all(is_steady(stmt.shape, (loop,)) for stmt in find(loop.body, n.Allocate)):
        yield "its lanes disagree on the shape of an array"
    for inner in find(loop.body, n.For):
        if inner.threaded or inner.lanes > 1:
            yield "a loop inside its lanes is marked too"
        if differs(inner.step, changing):
            yield "its lanes disagree on the step of a loop inside"
