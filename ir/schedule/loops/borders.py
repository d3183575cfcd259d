"""Split a loop where a condition on its variable changes, or an index is clamped, so that the interior is plain.

The pieces run the same iterations in the same order, so this is legal whenever the loop does not break.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.cost import constant_trips, is_one_vector
from hybrid.ir.analysis.effects import OBSERVABLE, Effect, is_steady, may, written_elements
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.lanes import MAX_INTERLEAVE
from hybrid.ir.analysis.proofs import Proof
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.schedule.legality import countable, independence, irregularity
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, cold, contains, find, renamed, rewrite, statements, substitute, swap, variables

_MAX_STATEMENTS = 40
_MAX_PIVOTS = 2  # loops deep
_LONG = 8  # iterations


def split_borders(nest: Nest) -> Nest:
    def change(loop: n.For) -> n.Stmt | n.Block | None:
        if loop.lanes * loop.jam > 1 and contains(loop.body, n.For):
            return loop  # iterations in lockstep must agree on the bounds of the loops inside
        if is_one_vector(loop) or loop.cold:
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
    inner = bound_in(loop.body)
    facts = nest.facts(loop).inside(loop)
    proof = facts.proof()
    cases, exact = proof.cases_of(branch.condition, truth)
    cases = facts.possible(cases, proof)
    if not exact or len(cases) != 1 or any(variable in inner for variable in variables(branch.condition)):
        return None
    if not (stretch := _stretch(nest, loop, cases[0], proof)):
        return None
    low, high = stretch

    def piece(start: n.Expr, stop: n.Expr, taken: bool) -> n.For:
        return _piece(loop, start, stop, swap(loop.body, branch, branch.then if taken else branch.otherwise))

    nest.did("split_border", loop, f"split at the borders of the test on line {branch.span.line}", proof.needs)
    pieces = piece(loop.start, low, not truth), piece(low, high, truth), piece(high, loop.stop, not truth)
    return tuple(part for part in pieces if may(part.body, OBSERVABLE))


def _piece(loop: n.For, start: n.Expr, stop: n.Expr, body: n.Block) -> n.For:
    var = replace(loop.var)
    body = substitute(renamed(body, bound_in(loop.body)), {loop.var: var})
    return replace(loop, var=var, start=start, stop=stop, body=body)


def _stretch(nest: Nest, loop: n.For, constraints: list[ps.Poly], proof: Proof) -> tuple[n.Expr, n.Expr] | None:
    """The start and the stop of the iterations in which each of these is at least 0."""
    symbols, low, high, others = nest.symbols, loop.start, loop.stop, []
    for p in constraints:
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
    return low, b.select(b.all_of(*others), high, low) if others else high


def split_pivots(nest: Nest) -> Nest:
    """In `d[i, j] = d[i, k] + d[k, j]`, the iterations on either side of `k` are independent."""

    def change(loop: n.For) -> n.Block | None:
        if loop.cold or (pivot := _pivot(nest, loop)) is None or isinstance(needs := countable(nest, loop), Obstacle):
            return None
        if isinstance(independence(nest, loop), Guard) or not (small := nest.symbols.bounded(pivot)):
            return None
        at = nest.symbols.expression(pivot)
        low, high = b.op("min", at, loop.stop), b.op("max", b.add(at, 1), loop.start)
        before, after = _piece(loop, loop.start, low, loop.body), _piece(loop, high, loop.stop, loop.body)
        middle = _piece(loop, b.op("max", at, loop.start), b.op("min", b.add(at, 1), loop.stop), loop.body)
        pieces = before, *cold((middle,)), after
        draft = nest.becomes(swap(nest.body, loop, pieces))
        if not all(isinstance(independence(draft, side), Guard) for side in (before, after)):
            return None
        nest.did("split_pivot", loop, "split at the iteration whose elements the others read", needs | small)
        return pieces

    for _ in range(_MAX_PIVOTS):
        nest = nest.each_loop(change)
    return nest


def _pivot(nest: Nest, loop: n.For) -> ps.Poly | None:
    """The one fixed index at which the loop reads an axis that it writes along."""
    if loop.step != b.ONE or loop.request or irregularity(loop) or nest.escaping(loop.body):
        return None
    stored = written_elements(loop.body)
    axes = {(element.array, element.indices.index(loop.var)) for element in stored if loop.var in element.indices}
    indices = {load.indices[axis] for array, axis in axes for load in find(loop.body, n.Load) if load.array is array}
    fixed = [index for index in indices if index is not loop.var]
    if len(fixed) != 1 or not is_steady(fixed[0], (loop,)) or len(statements(loop.body)) > _MAX_STATEMENTS:
        return None
    return nest.symbols.modular(fixed[0])


def split_clamps(nest: Nest) -> Nest:
    """For the last long loop along which stores move. Without its clamps, its loads are neighbours too."""

    def moves_stores(loop: n.For) -> bool:
        indices = tuple(element.indices for element in written_elements(loop.body))
        return loop.var in variables(indices) and (constant_trips(loop) or _LONG) >= _LONG

    def change(loop: n.For) -> n.Block | None:
        if (
            loop.step != b.ONE
            or loop.request
            or loop.cold
            or not moves_stores(loop)
            or any(map(moves_stores, find(loop.body, n.For)))
        ):
            return None
        if irregularity(loop) or nest.escaping(loop.body) or len(statements(loop.body)) > 4 * _MAX_STATEMENTS:
            return None
        return _without_clamps(nest, loop) if is_steady((loop.start, loop.stop), (loop,)) else None

    return nest.each_loop(change)


def _without_clamps(nest: Nest, loop: n.For) -> n.Block | None:
    symbols, inside, proof = nest.symbols, bound_in(loop.body), nest.facts(loop).proof()
    constraints: list[ps.Poly] = []

    def at_worst(p: ps.Poly | None) -> ps.Poly | None:
        """Its least value over the loops inside."""
        for inner in find(loop.body, n.For):
            if p is None or not (parts := symbols.split(p, inner.var)):
                return None
            if parts[0]:
                end = proof.exact(inner.start if parts[0] > 0 else b.sub(inner.stop, 1))
                is_plain = end is not None and inner.step == b.ONE and len(symbols.loops[inner.var]) == 1
                p = ps.plus(parts[1], end or {}, parts[0]) if is_plain else None
        return p if p is not None and inside.keys().isdisjoint(variables(symbols.expression(p))) else None

    def unclamped(node: Any) -> Any:
        if not isinstance(node, n.Op) or node.name not in ("min", "max", "mod") or node.type.name != "int64":
            return node
        moving, limit = node.args if loop.var in variables(node.args[0]) or node.name == "mod" else node.args[::-1]
        if loop.var not in variables(moving) or loop.var in variables(limit):
            return node
        p, q = symbols.modular(moving), symbols.modular(limit)
        if p is None or q is None or not proof.is_bounded(p) or not proof.is_bounded(q):
            return node
        if node.name == "mod" and q != symbols.modular(loop.stop):  # it may go round many times
            return node
        bounds = {"max": [ps.minus(p, q)], "min": [ps.minus(q, p)], "mod": [p, ps.below(p, q)]}[node.name]
        slacks = [slack for slack in map(at_worst, bounds) if slack is not None]
        rates = [symbols.split(slack, loop.var) for slack in slacks]
        if len(slacks) < len(bounds) or not all(rate and abs(rate[0]) <= MAX_INTERLEAVE for rate in rates):
            return node
        constraints.extend([slack for slack in slacks if slack not in constraints])
        return b.cast(moving, node.type)

    def in_indices(node: Any) -> Any:
        if isinstance(node, n.For):
            return replace(node, start=rewrite(node.start, unclamped), stop=rewrite(node.stop, unclamped))
        return replace(node, indices=rewrite(node.indices, unclamped)) if isinstance(node, n.Load) else node

    interior = rewrite(loop.body, in_indices)
    if not constraints or not (stretch := _stretch(nest, loop, constraints, proof)):
        return None
    low, high = stretch
    nest.did("split_clamps", loop, "split where its indices begin to be clamped", proof.needs)
    first, last = cold((_piece(loop, loop.start, low, loop.body), _piece(loop, high, loop.stop, loop.body)))
    return first, _piece(loop, low, high, interior), last
