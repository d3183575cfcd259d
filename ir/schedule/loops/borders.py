"""Split an innermost loop where a condition on its variable changes, so that the interior has no test.

The pieces run the same iterations in the same order, so this is legal whenever the loop does not break.
"""

from __future__ import annotations

from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.cost import is_one_vector
from hybrid.ir.analysis.effects import OBSERVABLE, Effect, may
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, contains, renamed, statements, substitute, swap, variables

_MAX_STATEMENTS = 40


def split_borders(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.Stmt | n.Block | None:
        if loop.lanes * loop.jam > 1 and contains(loop.body, n.For):
            return loop  # iterations in lockstep must agree on the bounds of the loops inside
        if is_one_vector(loop):
            return loop
        if loop.step != b.ONE or loop.request == "parallel" or contains(loop.body, n.For):
            return None
        if may(loop.body, Effect.STALL | Effect.BREAK | Effect.ALLOCATE):
            return None
        steady = nest.symbols.modular(loop.start) is not None and nest.symbols.modular(loop.stop) is not None
        if steady and not nest.escaping(loop.body) and len(list(statements(loop.body))) <= _MAX_STATEMENTS:
            for stmt in loop.body:
                if isinstance(stmt, n.If) and loop.var in variables(stmt.condition):
                    return _split(nest, loop, stmt, True) or _split(nest, loop, stmt, False)
        return None

    return nest.each_loop(change)


def _over(value: n.Expr, divisor: int) -> n.Expr:
    return value if divisor == 1 else b.op("floordiv", value, divisor)


def _split(nest: Nest, loop: n.For, branch: n.If, truth: bool) -> n.Block | None:
    """If the branch's condition is `truth` on exactly one stretch of the loop."""
    symbols, inner = nest.symbols, bound_in(loop.body)
    facts = nest.facts(loop).inside(loop)
    proof = facts.proof()
    cases, exact = proof.cases_of(branch.condition, truth)
    cases = facts.possible(cases, proof)
    if not exact or len(cases) != 1 or any(variable in inner for variable in variables(branch.condition)):
        return None
    low, high, others = loop.start, loop.stop, []
    for p in cases[0]:
        parts = symbols.split(p, loop.var)
        if not parts or not proof.is_bounded(p):
            return None
        factor, rest = parts  # factor * var + rest >= 0
        if factor > 0:
            low = b.op("max", low, _over(symbols.expression(ps.plus(ps.minus({}, rest), factor - 1)), factor))
        elif factor < 0:
            high = b.op("min", high, _over(symbols.expression(ps.plus(rest, -factor)), -factor))
        else:
            others.append(b.test("ge", symbols.expression(p), 0))
    low = b.op("min", low, loop.stop)
    high = b.op("max", high, low)
    high = b.select(b.all_of(*others), high, low) if others else high

    def piece(start: n.Expr, stop: n.Expr, taken: bool) -> n.For:
        body, var = swap(loop.body, branch, branch.then if taken else branch.otherwise), replace(loop.var)
        body = substitute(renamed(body, inner), {loop.var: var})
        return replace(loop, var=var, start=start, stop=stop, body=body)

    nest.did("split_border", loop, f"split at the borders of the test on line {branch.span.line}", proof.needs)
    pieces = piece(loop.start, low, not truth), piece(low, high, truth), piece(high, loop.stop, not truth)
    return tuple(part for part in pieces if may(part.body, OBSERVABLE))
