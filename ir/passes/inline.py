"""Replace each call by the helper's body, and jumps by plain branches where that is possible.

A loop without `Continue`, and a helper whose `Return`s all became assignments, look to the scheduler like
the same code written without them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, effects, may, never_ends
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.traverse import blocks, map_blocks, rewrite, rewrite_statements, substitute, variables
from hybrid.ir.types import BOOL

_MAX_NESTED_JUMPS = 12  # each nests what follows it; in a block with more, they test a flag one after the other


def inline_calls(function: n.Function) -> n.Function:
    return replace(function, body=rewrite_statements(function.body, _inlined))


def remove_continues(function: n.Function) -> n.Function:
    def restructure(stmt: n.Stmt) -> n.Stmt:
        if isinstance(stmt, n.For | n.While) and may(stmt.body, Effect.CONTINUE):
            return replace(stmt, body=without_jumps(stmt.body, Effect.CONTINUE, lambda _: ()))
        return stmt

    return replace(function, body=rewrite_statements(function.body, restructure))


def bindings(targets: tuple[n.Var | n.Array, ...], values: tuple[n.Expr | n.Array, ...], span: Span) -> n.Block:
    def bind(target: Any, value: Any) -> n.Stmt:
        return b.alias(target, value, span) if isinstance(target, n.Array) else n.Assign(target, value, span=span)

    return tuple(map(bind, targets, values))


def _inlined(call: n.Stmt) -> n.Stmt | n.Block:
    """The helper's own calls come last, so that each statement is copied once, however deep it lies."""
    if not isinstance(call, n.Call) or not call.function.body:  # that one is still being written: see `recursion`
        return call

    def called_from(span: Span) -> Span:
        return replace(span, caller=called_from(span.caller) if span.caller else call.span)

    def add_caller(node: Any) -> Any:
        span = getattr(node, "span", NOWHERE)
        known = span is NOWHERE or call.span in span.frames()
        return node if known else replace(node, span=called_from(span))

    helper = call.function
    helper = rewrite(substitute(helper, {old: replace(old, temporary=True) for old in variables(helper)}), add_caller)
    body = without_jumps(helper.body, Effect.RETURN, lambda stmt: bindings(call.results, stmt.values, stmt.span))
    # Or it would seem that a result which is set under a flag might be left over from an earlier call.
    scalars = [result for result in call.results if isinstance(result, n.Var)]
    cleared = [n.Assign(result, b.constant(0, result.type), span=call.span) for result in scalars]
    return *bindings(helper.params, call.args, call.span), *cleared, *rewrite_statements(body, _inlined)


def without_jumps(body: n.Block, jump: Effect, instead: Callable[[Any], n.Block]) -> n.Block:
    """`body`, where each jump to its end runs `instead(jump)` and skips the rest."""
    done = b.temporary("done", BOOL)

    def in_loop(block: n.Block) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if effects(stmt).does is jump:
                return *result, *instead(stmt), n.Assign(done, b.TRUE, span=stmt.span), n.Break(span=stmt.span)
            result.append(map_blocks(stmt, in_loop))
            if isinstance(stmt, n.For | n.While) and may((stmt,), jump):
                result.append(n.If(done, (n.Break(span=stmt.span),), span=stmt.span))
        return tuple(result)

    def convert(block: n.Block, last: bool) -> n.Block:
        """`last` says that nothing follows the block, so that no flag is needed to skip it."""
        positions = [position for position, stmt in enumerate(block) if may((stmt,), jump)]
        if len(positions) > _MAX_NESTED_JUMPS:
            cuts = pairwise((0, *(position + 1 for position in positions), len(block)))
            first, *others = (convert(block[start:stop], False) for start, stop in cuts)
            return *first, *(n.If(b.negate(done), part, span=part[0].span) for part in others if part)
        if positions:
            stmt = block[position := positions[0]]
            head, rest = block[:position], block[position + 1 :]
            if effects(stmt).does is jump:
                return *head, *instead(stmt), *(() if last else (n.Assign(done, b.TRUE, span=stmt.span),))
            if isinstance(stmt, n.If) and (not rest or any(map(never_ends, blocks(stmt)))):
                then, otherwise = (convert(side if never_ends(side) else side + rest, last) for side in blocks(stmt))
                return *head, replace(stmt, then=then, otherwise=otherwise)
            stmt = map_blocks(stmt, (lambda side: convert(side, False)) if isinstance(stmt, n.If) else in_loop)
            return *head, stmt, n.If(b.negate(done), convert(rest, last), span=stmt.span)
        return block

    result = convert(body, True)
    return (n.Assign(done, b.FALSE, span=body[0].span), *result) if done in variables(result) else result
