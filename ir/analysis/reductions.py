"""Recognises updates that can be worked out in parts, and merged to the same bits."""

from __future__ import annotations

import math
from collections.abc import Set
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.fold import fold
from hybrid.ir.traverse import find, rewrite, substitute
from hybrid.ir.types import ScalarType

_EXACT = ("add", "sub", "mul", "min", "max", "minimum", "maximum", "and", "or", "xor")
_MERGES = {"sub": "add", "minimum": "min", "maximum": "max"}
_EXTREMES = {"min": math.inf, "minimum": math.inf, "max": -math.inf, "maximum": -math.inf}  # and their identities
_TESTS = ("lt", "le", "gt", "ge", "eq", "ne", "isnan")
_MAX_NAMED = 6  # each may double the size of the values after it


@record
class Update:
    """`place = operator(place, operand)`. Partial results are combined by `merge`."""

    merge: str
    operand: n.Expr


def _bare(expr: n.Expr) -> n.Expr:
    return _bare(expr.value) if isinstance(expr, n.Cast) and expr.value.type.name == expr.type.name else expr


def as_update(place: n.Var | n.Load, value: n.Expr, fastmath: bool, in_order: bool = False) -> Update | None:
    """Integer operators wrap, so they commute exactly. Float sums do only under `fastmath`.

    Float extremes are exact if successive parts are merged `in_order`, which settles ties of zeros, and NaN.
    """
    value = _bare(value)
    if in_order and place.type.is_float and isinstance(value, n.Op) and value.name in _EXTREMES:
        return Update(value.name, value.args[1]) if _bare(value.args[0]) == place else None
    operators = _EXACT if not place.type.is_float else ("add", "sub") if fastmath else ()
    if not isinstance(value, n.Op) or value.name not in operators:
        return None
    left, right = value.args
    if _bare(left) == place:
        return Update(_MERGES.get(value.name, value.name), right)
    return Update(_MERGES.get(value.name, value.name), left) if _bare(right) == place and value.name != "sub" else None


def identity(merge: str, type: ScalarType) -> n.Const:
    if type.is_float:
        return b.constant(_EXTREMES.get(merge, -0.0), type)
    low, high = type.limits
    return b.constant({"mul": 1, "min": high, "max": low, "and": -1 if low else high}.get(merge, 0), type)


@record
class Selection:
    """`if test: best = candidate`, perhaps with `companions` that note more about the winner.

    The test ranks values, so the winner is also the winner among those of any parts, taken in their order. Each part
    must start from the value that `best` has before the loop, since a NaN there may never be replaced.
    """

    best: n.Var
    candidate: n.Expr
    test: n.Expr  # of those two alone
    companions: tuple[n.Assign, ...]

    @property
    def variables(self) -> list[n.Var]:
        return [self.best, *(stmt.var for stmt in self.companions)]

    @property
    def reads(self) -> tuple[n.Expr, ...]:
        return self.candidate, *(stmt.value for stmt in self.companions)

    def prefers(self, later: n.Expr, earlier: n.Expr) -> n.Expr:
        later, earlier = b.cast(later, self.candidate.type), b.cast(earlier, self.best.type)
        return substitute(self.test, {self.candidate: later, self.best: earlier})

    def takes(self, later: float, earlier: float) -> bool:
        values = (b.constant(value, self.best.type) for value in (later, earlier))
        return rewrite(self.prefers(*values), fold) in (b.TRUE, n.Const(True, self.test.type))

    @property
    def is_strict(self) -> bool:
        """Whether no value is preferred to itself."""
        return not self.takes(0, 0) and not (self.best.type.is_float and self.takes(math.nan, math.nan))

    def written_out(self, *notes: n.Stmt) -> n.Block:
        """With statements that run whenever the candidate wins."""
        value = b.temporary("candidate", self.candidate.type)
        updates = *self.companions, *notes, n.Assign(self.best, b.cast(value, self.best.type))
        return n.Assign(value, self.candidate), n.If(self.prefers(value, self.best), updates)


def as_selection(stmt: n.Stmt, shared: Set[Variable]) -> Selection | None:
    found: list[Selection] = []
    match stmt:
        case n.Assign(var, value) if var in shared and var.type.is_float:
            if isinstance(op := _bare(value), n.Op) and op.name in (*_EXTREMES, "fmin", "fmax"):
                left, right = map(_bare, op.args)
                test = _picks_first(op)
                found += [Selection(var, right, b.negate(test), ())] * (left is var)
                found += [Selection(var, left, test, ())] * (right is var)
        case n.If(condition, then, ()):
            assigned = _shared_assignments(then, shared)
            for own in assigned:
                if own.var in find(condition, n.Var):
                    others = tuple(rewrite(other, fold) for other in assigned if other is not own)
                    found.append(Selection(own.var, _bare(own.value), condition, others))
    return next(filter(_ranks, found), None)


def _shared_assignments(block: n.Block, shared: Set[Variable]) -> list[n.Assign]:
    """If it only assigns. Other variables, such as those behind `best, at = x, i`, are replaced by their values."""
    values: dict[n.Expr, n.Expr] = {}
    found = []
    for stmt in block:
        if not isinstance(stmt, n.Assign):
            return []
        if stmt.var in shared:
            found.append(replace(stmt, value=substitute(stmt.value, values)))
        elif len(values) < _MAX_NAMED:
            values[stmt.var] = substitute(stmt.value, values)
        else:
            return []
    return found


def _picks_first(op: n.Op) -> n.Expr:
    """As `intrinsics` defines each."""
    (x, y), order = op.args, "lt" if "min" in op.name else "gt"
    if op.name in ("min", "max"):
        return b.negate(b.test(order, y, x))
    return b.any_of(b.test(order, x, y), b.test("isnan", y if op.name.startswith("f") else x))


def _ranks(selection: Selection) -> bool:
    """The test only compares the two values, so a few cases tell all that it does."""
    pair, takes = (selection.best, selection.candidate), selection.takes

    def only_compares(test: n.Expr) -> bool:
        match _bare(test):
            case n.Op("and" | "or" | "not", args, type) if type.is_bool:
                return all(map(only_compares, args))
            case n.Op(name, args) if name in _TESTS:
                return all(_bare(arg) in pair for arg in args)
        return False

    if isinstance(selection.candidate, n.Const) or not only_compares(selection.test) or takes(0, 1) == takes(1, 0):
        return False
    return not (selection.best.type.is_float and takes(math.nan, 0) and takes(0, math.nan))
