"""Remove the checks that the facts prove or that the guard can make for the whole nest."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import obstacles as o
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.fold import fold
from hybrid.ir.schedule.loops.widen import widen_indices
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import blocks, bound_by, find, map_blocks, map_operands, operands, rewrite, variables


def discharge_checks(nest: Nest) -> Nest:
    def visit(block: n.Block, facts: Facts) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            if isinstance(stmt, n.Check):
                failure = f"`{stmt.span.text}` (line {stmt.span.line}) may raise {stmt.fault.error.__name__}"
                if needs := facts.ensuring(stmt.condition, failure):
                    nest.rely_on(needs)
                    continue
                facts = facts.given(stmt.condition)
            elif isinstance(stmt, n.If):
                stmt = replace(stmt, condition=_one_sided(nest, stmt.condition, facts))
            changes: dict[str, Any] = {name: visit(getattr(stmt, name), inner) for name, inner in facts.enter(stmt)}
            result.append(replace(stmt, **changes) if changes else stmt)
        return tuple(result)

    nest = widen_indices(nest)
    return nest.becomes(visit(nest.body, Facts(nest.symbols)))


def gather_checks(nest: Nest) -> Nest:
    """Checks that stand together can share a branch."""

    def visit(block: n.Block) -> n.Block:
        return checks_first(tuple(map_blocks(stmt, visit) for stmt in block), nest.changing)

    return nest.becomes(visit(nest.body))


def checks_first(block: n.Block, changing: set[Variable]) -> n.Block:
    """Moves checks above the assignments and stores that they do not depend on."""
    result: list[n.Stmt] = []
    for stmt in block:
        position = len(result)
        if isinstance(stmt, n.Check) and not find(operands(stmt), n.Load) and changing.isdisjoint(variables(stmt)):
            needed = variables(stmt).keys()
            while (
                position
                and isinstance(last := result[position - 1], n.Assign | n.Store)
                and needed.isdisjoint(bound_by(last))
            ):
                position -= 1
        result.insert(position, stmt)
    return tuple(result)


def report_checks(nest: Nest) -> None:
    def visit(block: n.Block, loop: n.For | None) -> None:
        for stmt in block:
            if loop and isinstance(stmt, n.Check):
                nest.report.refused(
                    "check", loop, o.Unproven(o.Place.of(stmt.span, loop.span).text, stmt.fault.error.__name__)
                )
            for inner in blocks(stmt):
                visit(inner, stmt if isinstance(stmt, n.For) else loop)

    visit(nest.body, None)


def _one_sided(nest: Nest, condition: n.Expr, facts: Facts) -> n.Expr:
    """`i != 0` becomes `i > 0` where `i` cannot be negative. A border is then a stretch of the loop."""

    def sharpen(node: Any) -> Any:
        if isinstance(node, n.Op) and node.name in ("eq", "ne") and not facts.symbols.is_invariant(node):
            for always, equal, unequal in ("ge", "le", "gt"), ("le", "ge", "lt"):
                if needs := facts.proves(replace(node, name=always)):
                    nest.rely_on(needs)
                    return replace(node, name=equal if node.name == "eq" else unequal)
        return node

    return rewrite(condition, sharpen)


def settle_expectations(nest: Nest) -> Nest:
    """Assumes each `expected` condition that the guard can test."""

    def visit(block: n.Block, facts: Facts) -> n.Block:
        result = []
        for stmt, here in facts.through(block):
            stmt = _settled(nest, stmt, here)
            changes: dict[str, Any] = {name: visit(getattr(stmt, name), inner) for name, inner in here.enter(stmt)}
            result.append(replace(stmt, **changes) if changes else stmt)
        return tuple(result)

    def unsettled(nest: Nest) -> int:
        return sum(op.name == "expected" for op in find(nest.body, n.Op))

    # An extent that broadcasting gives is known only once the expectations of its operands are settled.
    while before := unsettled(nest):
        nest = nest.becomes(visit(nest.body, Facts(nest.symbols))).tidied()
        if unsettled(nest) >= before:
            break
    return nest


def _settled(nest: Nest, stmt: n.Stmt, facts: Facts) -> n.Stmt:
    unusual = f"line {stmt.span.line} has operands that overlap or broadcast, or an index that counts from the end"

    def settle(node: Any) -> Any:
        if isinstance(node, n.Op) and node.name == "expected" and not isinstance(node.args[0], n.Const):
            likely = replace(facts, chancy=False) if facts.symbols.is_invariant(node) else facts
            if not (needs := likely.ensuring(node.args[0], unusual)):
                return node
            nest.rely_on(needs)
            return b.constant(True, node.type)
        return fold(node)

    return map_operands(stmt, lambda part: rewrite(part, settle))
