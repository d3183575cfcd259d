"""Which memory each array variable may stand for, also through helpers."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product

from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import JUMP, Effect, effects, having
from hybrid.ir.traverse import bound_by, bound_in, find, statements


def sources(function: n.Function) -> dict[n.Array, set[n.Array]]:
    """For each array variable, the parameters and allocations whose memory it may refer to or, if a shelf, hold."""
    made = [stmt.array for stmt in find(function.body, n.Allocate)]
    return reaching(function, [*(param for param in function.params if isinstance(param, n.Array)), *made])


def reaching(function: n.Function, origins: Iterable[n.Array]) -> dict[n.Array, set[n.Array]]:
    """For each array variable, those of `origins` from which it may have been derived."""
    found = {origin: {origin} for origin in origins}
    links = [link for stmt in having(function.body, Effect.REBIND) for link in _links(stmt)]
    # What is put on a shelf under one name can be taken under any.
    links += [(base, view) for view, base in links if view.type.item and base.type.item]
    changed = True
    while changed:
        changed = False
        for view, base in links:
            if not found.setdefault(base, set()) <= found.setdefault(view, set()):
                found[view] |= found[base]
                changed = True
    return found


def _links(stmt: n.Stmt) -> list[tuple[n.Array, n.Array]]:
    """Each variable that gains memory here, and from which."""
    if isinstance(stmt, n.Call):
        return _returned_arguments(stmt) + _shelved_arguments(stmt)
    gaining = [stmt.shelf] if isinstance(stmt, n.Put) else [v for v in bound_by(stmt) if isinstance(v, n.Array)]
    return list(product(gaining, effects(stmt).shares))


def _shelved_arguments(call: n.Call) -> list[tuple[n.Array, n.Array]]:
    passed = {own: arg for own, arg in zip(call.function.params, call.args, strict=True) if isinstance(arg, n.Array)}
    if not (shelves := [own for own, arg in passed.items() if arg.type.item and isinstance(own, n.Array)]):
        return []
    inner = sources(call.function)
    return [(passed[shelf], passed[source]) for shelf in shelves for source in inner[shelf] if source in passed]


def _returned_arguments(call: n.Call) -> list[tuple[n.Array, n.Array]]:
    if not any(isinstance(result, n.Array) for result in call.results):
        return []
    inner = sources(call.function)
    passed = dict(zip(call.function.params, call.args, strict=True))
    return [
        (result, arg)
        for stmt in statements(call.function.body)
        if isinstance(stmt, n.Return)
        for result, value in zip(call.results, stmt.values, strict=True)
        if isinstance(result, n.Array) and isinstance(value, n.Array)
        for source in inner.get(value, ())
        if isinstance(arg := passed.get(source), n.Array)
    ]


Pairs = frozenset[tuple[n.Array, n.Array]]


class Sharing:
    """Which variables may stand for the same memory as each statement begins. Two buffers that are swapped never do.

    Given `params`, it follows only their memory, which is far less work.
    """

    def __init__(self, body: n.Block, params: Iterable[n.Var | n.Array]) -> None:
        # What was passed, under a name that nothing rebinds.
        self._passed = {replace(param): param for param in params if isinstance(param, n.Array)}
        self._before: dict[int, Pairs] = {}
        self._jumps: list[set[tuple[n.Array, n.Array]]] = []  # for each open loop, what its jumps carry
        self._follow(body, frozenset((param, passed) for passed, param in self._passed.items()))

    def partners(self, stmt: n.Stmt, array: n.Array) -> set[n.Array]:
        return {other for own, other in self._before[id(stmt)] if own is array}

    def arguments(self, stmt: n.Stmt, array: n.Array) -> set[n.Array]:
        """The parameters whose memory it may be."""
        return {self._passed[other] for other in self.partners(stmt, array) if other in self._passed}

    def _follow(self, block: n.Block, pairs: Pairs) -> Pairs:
        for stmt in block:
            known = self._before[id(stmt)] = pairs | self._before.get(id(stmt), pairs)
            if isinstance(stmt, n.If):
                pairs = self._follow(stmt.then, pairs) | self._follow(stmt.otherwise, pairs)
            elif isinstance(stmt, n.For | n.While):
                self._jumps.append(set())
                while not (end := self._follow(stmt.body, known) | self._jumps[-1]) <= known:
                    known |= end
                self._jumps.pop()
                pairs = self._before[id(stmt)] = known
            elif effects(stmt).does & JUMP:
                self._jumps[-1] |= pairs
            elif bound := {array for array in bound_by(stmt) if isinstance(array, n.Array)}:
                pairs = _rebound(pairs, bound, stmt, self._passed)
        return pairs


def _rebound(pairs: Pairs, bound: set[n.Array], stmt: n.Stmt, only: Collection[n.Array]) -> Pairs:
    links = _returned_arguments(stmt) if isinstance(stmt, n.Call) else product(bound, effects(stmt).shares)
    new = set(product(bound, bound))  # a helper's results may be views of each other
    for array, base in links:
        for other in {base, *(other for own, other in pairs if own is base)} - bound:
            new |= {(array, other), (other, array)}
    return frozenset(
        {
            *(pair for pair in pairs if bound.isdisjoint(pair)),
            *((x, y) for x, y in new if x is not y and (y in only or not only)),
        }
    )


def borrowed(block: n.Block) -> set[n.Array]:
    """The arrays from outside `block` of which it takes views, and its variables that may stand for those."""
    views = find(block, n.View)
    found = {view.base for view in views}.difference(bound_in(block))
    while more := {view.array for view in views if view.base in found} - found:
        found |= more
    return found


def written_parameters(function: n.Function) -> list[int]:
    """The positions of the parameters that the function may store into."""
    origins, sharing = sources(function), None
    is_unclear = any(len(blocks) > 1 and not blocks.isdisjoint(function.params) for blocks in origins.values())
    if is_unclear and not any(array.type.item for array in origins):
        sharing = Sharing(function.body, function.params)  # `u = x`, and then `u = u + 1`, does not write `x`
    written: set[n.Array] = set()
    for stmt in having(function.body, Effect.WRITE):
        places = effects(stmt).writes
        if isinstance(stmt, n.Call):
            passed = [stmt.args[position] for position in written_parameters(stmt.function)]
            places = tuple(place for place in places if place in passed)
        for array in (place.array if isinstance(place, n.Load) else place for place in places):
            written |= sharing.arguments(stmt, array) if sharing else origins.get(array, set())
    return [position for position, param in enumerate(function.params) if param in written]
