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
from hybrid.ir.traverse import blocks, bound_by, find, map_blocks, map_operands, operands, rewrite, variables, walk
from hybrid.ir.types import INT

_SHORT = 16  # nodes of an extent that is written out where it is used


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

    def visit(block: n.Block, facts: Facts, known: dict[n.Expr, n.Expr]) -> n.Block:
        result = []
        for old in block:
            stmt = _settled(nest, old, facts, known)
            changes: dict[str, Any] = {
                name: visit(getattr(stmt, name), inner, dict(known)) for name, inner in facts.enter(stmt)
            }
            result.append(replace(stmt, **changes) if changes else stmt)
            if isinstance(stmt, n.Check):
                facts = facts.given(stmt.condition)
            elif isinstance(stmt, n.Assign) and stmt is not old and is_extent(stmt):
                known[stmt.var] = stmt.value
        return tuple(result)

    def is_extent(stmt: n.Assign) -> bool:
        is_short = stmt.var.type == INT and len(walk(stmt.value)) <= _SHORT
        return is_short and stmt.var not in nest.changing and nest.symbols.is_invariant(stmt.value)

    def unsettled(nest: Nest) -> int:
        return sum(op.name == "expected" for op in find(nest.body, n.Op))

    # An extent that broadcasting gives is known only once the expectations of its operands are settled.
    while before := unsettled(nest):
        nest = nest.becomes(visit(nest.body, Facts(nest.symbols), {})).tidied()
        if unsettled(nest) >= before:
            break
    return nest


def _settled(nest: Nest, stmt: n.Stmt, facts: Facts, known: dict[n.Expr, n.Expr]) -> n.Stmt:
    """`known` has what to write for the invariant expectations, and the extents, settled on the way here."""
    unusual = f"line {stmt.span.line} has operands that overlap or broadcast, or an index that counts from the end"

    def settle(node: Any) -> Any:
        is_open = isinstance(node, n.Op) and node.name == "expected" and not isinstance(node.args[0], n.Const)
        if (is_open or isinstance(node, n.Var)) and node in known:
            return known[node]
        if not is_open:
            return fold(node)
        is_invariant = facts.symbols.is_invariant(node)
        if not (needs := (replace(facts, chancy=False) if is_invariant else facts).ensuring(node.args[0], unusual)):
            return node
        nest.rely_on(needs)
        if is_invariant:
            known[node] = b.constant(True, node.type)
        return b.constant(True, node.type)

    return map_operands(stmt, lambda part: rewrite(part, settle))
