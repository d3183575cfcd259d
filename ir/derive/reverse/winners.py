"""Rewrite a scatter that keeps the best value, such as a maximum, so that its reverse needs no value per update.

A first nest, on a copy, notes which iteration wins each element. A second then adds the winner alone, which is linear.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, having
from hybrid.ir.analysis.variables import mentions, outliving, set_in
from hybrid.ir.derive.reverse.tapes import Ledger, in_words
from hybrid.ir.derive.slopes import is_choice, takes_first
from hybrid.ir.traverse import contains, find, map_blocks, renamed, statements, substitute, swap
from hybrid.ir.types import INT

_NOBODY = b.lift(INT.limits[1])  # no loop gets that far


def with_winners(function: n.Function, ledger: Ledger) -> n.Function:
    """Only for an array that is made in the nest's own block, since each element of it is visited."""
    everywhere, growing = mentions(function.body), {stmt.array for stmt in find(function.body, n.Reserve)}

    def visit(block: n.Block) -> n.Block:
        shapes = {
            stmt.array: stmt.shape for stmt in block if isinstance(stmt, n.Allocate) and stmt.array not in growing
        }
        return tuple(new for stmt in block for new in rewritten(stmt, shapes) or (map_blocks(stmt, visit),))

    def rewritten(nest: n.Stmt, shapes: dict[n.Array, tuple[n.Expr, ...]]) -> n.Block:
        stores = find(nest, n.Store)
        if not isinstance(nest, n.For) or len(stores) != 1 or (target := stores[0].target).array not in shapes:
            return ()
        loops = [loop for loop in find(nest, n.For) if any(stmt is stores[0] for stmt in statements(loop.body))]
        rivals = [loop.var for loop in loops if loop.var not in target.indices]
        if len(loops) < 2 or not rivals or outliving(nest, everywhere):
            return ()
        if contains(nest.body, n.While) or having(nest.body, Effect.ALLOCATE | Effect.REBIND):
            return ()
        if not (found := _contest(nest, stores[0])):
            return ()
        stmt, wins, value = found
        if any(element.array is target.array for element in find((swap((nest,), stmt, ()), value), n.Load)):
            return ()
        array, shape, span = target.array, shapes[target.array], stmt.span
        best, winners = replace(array), [b.scratch("winner", INT, len(shape)) for _ in rivals]
        for kept in best, *winners:
            ledger.subjects[kept] = f"which update wins each element of {in_words(array)}", span
        places = [(n.Load(winner, target.indices), var) for winner, var in zip(winners, rivals, strict=True)]
        note = n.If(wins, tuple(b.store(*pair) for pair in (*places, (target, value))), span=span)
        add = n.Store(target, b.op("add", target, value), span=span)
        is_winner = b.all_of(*(b.test("eq", place, b.cast(var, place.type)) for place, var in places))

        def clear(at: list[n.Var]) -> n.Stmt:
            is_won = b.test("ne", b.cast(b.load(winners[0], *at), INT), _NOBODY)
            return n.If(is_won, (b.store(b.load(array, *at), b.constant(-0.0, target.type)),))

        return (
            *(n.Allocate(made, shape, made is not best, span=span) for made in (best, *winners)),
            b.copy(best, array, shape, span),
            b.over(shape, lambda at: b.store(b.load(winners[0], *at), _NOBODY), span),
            *renamed(substitute(swap((nest,), stmt, note), {array: best}), set_in(nest)),
            b.over(shape, clear, span),
            *swap((nest,), stmt, n.If(is_winner, (add,), span=span)),
        )

    return replace(function, body=visit(function.body))


def _contest(nest: n.For, store: n.Store) -> tuple[n.Stmt, n.Expr, n.Expr] | None:
    """The statement that keeps the better of an element and a value, when the value wins, and that value."""
    target, value = store.target, store.value
    if not target.type.is_float:
        return None
    if is_choice(value) and target in value.args:
        first = takes_first(value)
        return (store, b.negate(first), value.args[1]) if value.args[0] == target else (store, first, value.args[0])
    for branch in find(nest, n.If):
        if branch.then == (store,) and not branch.otherwise and target in find(branch.condition, n.Load):
            return branch, branch.condition, value
    return None
