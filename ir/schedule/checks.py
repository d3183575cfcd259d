"""Remove the checks that the facts prove or that the guard can make for the whole nest."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.passes.fold import fold
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import find, map_operands, rewrite


def discharge_checks(nest: Nest) -> Nest:
    def visit(block: n.Block, facts: Facts) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if isinstance(stmt, n.Check):
                failure = f"`{stmt.span.text}` (line {stmt.span.line}) may raise {stmt.fault.error.__name__}"
                if facts.ensure(stmt.condition, failure):
                    continue
                facts = facts.given(stmt.condition)
            changes: dict[str, Any] = {name: visit(getattr(stmt, name), inner) for name, inner in facts.enter(stmt)}
            result.append(replace(stmt, **changes) if changes else stmt)
        return tuple(result)

    return nest.becomes(visit(nest.body, Facts(nest.symbols)))


def settle_expectations(nest: Nest) -> Nest:
    """Assumes each `expected` condition that the guard can test."""

    def visit(block: n.Block, facts: Facts) -> n.Block:
        result = []
        for stmt, here in facts.through(block):
            stmt = _settled(stmt, here)
            changes: dict[str, Any] = {name: visit(getattr(stmt, name), inner) for name, inner in here.enter(stmt)}
            result.append(replace(stmt, **changes) if changes else stmt)
        return tuple(result)

    if not any(op.name == "expected" for op in find(nest.body, n.Op)):
        return nest
    return nest.becomes(visit(nest.body, Facts(nest.symbols))).tidied()


def _settled(stmt: n.Stmt, facts: Facts) -> n.Stmt:
    unusual = f"line {stmt.span.line} has operands that overlap or broadcast, or an index that counts from the end"

    def settle(node: Any) -> Any:
        if isinstance(node, n.Op) and node.name == "expected" and not isinstance(node.args[0], n.Const):
            likely = replace(facts, chancy=False) if facts.symbols.is_invariant(node) else facts
            return b.constant(True, node.type) if likely.ensure(node.args[0], unusual) else node
        return fold(node)

    return map_operands(stmt, lambda part: rewrite(part, settle))
