"""Gives IR variables their Python names.

One name of the user's may stand for several variables, one for each type that it takes. They share the name
wherever they are not live together, so that a debugger or a reader sees the variable that the source has.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count

from hybrid.ir import nodes as n
from hybrid.ir.traverse import bound_by, used_by, variables

Variable = n.Var | n.Array
_Live = frozenset[Variable]
_NONE: _Live = frozenset()


class Liveness:
    """Which variables of one name are live together, and which may be read before they are set."""

    def __init__(self, function: n.Function) -> None:
        self.clashes: defaultdict[Variable, set[Variable]] = defaultdict(set)
        self._exposed: dict[int, _Live] = {}
        at_entry = self._block(function.body, _NONE, _NONE, _NONE, note=True)
        self.unset = [variable for variable in variables(function.body) if variable in at_entry]
        self.unset = [variable for variable in self.unset if variable not in function.params]
        for variable in (*function.params, *self.unset):
            self._note(variable, at_entry.union(function.params))

    def _note(self, variable: Variable, live: _Live) -> None:
        for other in live:
            if other.name == variable.name and other is not variable:
                self.clashes[variable].add(other)
                self.clashes[other].add(variable)

    def _block(self, block: n.Block, live: _Live, on_break: _Live, on_continue: _Live, note: bool) -> _Live:
        """What is live before `block`, given what is live after it."""
        for stmt in reversed(block):
            match stmt:
                case n.If(_, then, otherwise):
                    sides = [self._block(side, live, on_break, on_continue, note) for side in (then, otherwise)]
                    live = sides[0] | sides[1]
                case n.For() | n.While():
                    live = self._loop(stmt, live, note)
                case n.Break():
                    live = on_break
                case n.Continue():
                    live = on_continue
                case n.Return() | n.Raise():
                    live = _NONE
                case _ if bound := bound_by(stmt):
                    if note:
                        copied = {stmt.value} if isinstance(stmt, n.Assign) and isinstance(stmt.value, n.Var) else set()
                        for variable in bound:
                            self._note(variable, live.union(bound) - copied)
                    live = live.difference(bound)
            live = live.union(used_by(stmt))
        return live

    def _loop(self, loop: n.For | n.While, after: _Live, note: bool) -> _Live:
        if id(loop) not in self._exposed:
            self._exposed[id(loop)] = self._block(loop.body, _NONE, _NONE, _NONE, note=False)
        head = after | self._exposed[id(loop)].difference(bound_by(loop))
        if isinstance(loop, n.While):
            head = head.union(variables(loop.condition))
        if note:
            at_start = self._block(loop.body, head, after, head, note=True)
            for variable in bound_by(loop):
                self._note(variable, at_start)
        return head


def is_users(variable: Variable) -> bool:
    """One of the user's variables, or an item of one that holds a tuple, such as `index_0`."""
    return not variable.temporary or re.fullmatch(r"\w+_\d+", variable.name) is not None


def choose_names(
    function: n.Function, liveness: Liveness, spell: Callable[[Variable], str], reserved: frozenset[str] = frozenset()
) -> dict[Variable, str]:
    """`spell` gives the name that a variable would like. A temporary always has a name to itself."""
    everyone = sorted(variables((function.params, function.body)), key=lambda variable: variable.temporary)
    wanted = {spell(variable) for variable in everyone}
    holders: defaultdict[str, list[Variable]] = defaultdict(list)
    candidates: dict[str, Iterator[str]] = {}
    names: dict[Variable, str] = {}

    def spellings(base: str) -> Iterator[str]:
        numbered = (name for number in count(2) if (name := f"{base}_{number}") not in wanted)
        return (name for group in ([base], numbered) for name in group if name not in reserved)

    def may_share(variable: Variable, other: Variable) -> bool:
        return not variable.temporary and other.name == variable.name and other not in liveness.clashes[variable]

    for variable in everyone:
        base = spell(variable)
        # Temporaries go on from where the last of their kind stopped, which keeps long functions linear.
        options = candidates.setdefault(base, spellings(base)) if variable.temporary else spellings(base)
        names[variable] = next(name for name in options if all(may_share(variable, o) for o in holders[name]))
        holders[names[variable]].append(variable)
    return names
