"""A kind of node that the tables lack is refused, and the tables lack nothing."""

from dataclasses import dataclass, fields, is_dataclass
from typing import get_args, get_type_hints

import pytest

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import traverse
from hybrid.ir.analysis.effects import effects
from hybrid.ir.errors import InternalError
from hybrid.ir.passes.dead_code import live_part

NODES = [cls for cls in vars(n).values() if is_dataclass(cls) and cls.__module__ == n.__name__ and cls is not n.Stmt]


@dataclass
class Append(n.Stmt):
    value: n.Expr


def classes_in(annotation):
    return {annotation} if isinstance(annotation, type) else set().union(*map(classes_in, get_args(annotation)))


@pytest.mark.parametrize("cls", NODES, ids=lambda cls: cls.__name__)
def test_every_field_that_holds_nodes_is_listed(cls):
    held = {field.name: classes_in(get_type_hints(cls)[field.name]) for field in fields(cls)}
    parts = traverse.PARTS[cls]
    assert set(parts.blocks) == {name for name, classes in held.items() if n.Stmt in classes}
    with_nodes = {name for name, classes in held.items() if classes.intersection(NODES) - {n.Function}}
    assert {*parts.operands, *parts.sets} == with_nodes
    assert issubclass(cls, n.Stmt) == (cls in get_args(n.Statement))


@pytest.mark.parametrize(
    "use",
    [
        traverse.walk,
        traverse.statements,
        traverse.bound_in,
        traverse.read_in,
        lambda block: traverse.rewrite(block, lambda node: node),
        lambda block: traverse.substitute(block, {b.ONE: b.ZERO}),
        lambda block: traverse.rewrite_statements(block, lambda stmt: stmt),
        live_part,  # which would otherwise drop the assignment
    ],
)
def test_an_unknown_statement_is_not_taken_for_a_leaf(use):
    x = b.temporary("x")
    with pytest.raises(InternalError, match="parts of a Append"):
        use((n.Assign(x, b.ONE), n.If(b.TRUE, (Append(x),))))


def test_an_unknown_statement_is_not_taken_to_have_no_effect():
    with pytest.raises(AssertionError, match="Append"):
        effects(Append(b.ONE))
    with pytest.raises(InternalError, match="not known"):
        effects(n.Placeholder())
