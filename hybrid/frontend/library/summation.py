"""The orders in which NumPy's reductions add floats up. They depend on shapes alone, and never on the machine.

A few terms go from left to right, as in NumPy. More are added in float64, and for a float64 result the error of each
addition is kept too. Many along an array's last axis are dealt out to lanes, in parts that threads can share.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from hybrid.frontend.state.context import Context
from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.fold import fold
from hybrid.ir.traverse import rewrite
from hybrid.ir.types import ScalarType

FEW, MANY = 8, 32  # terms
LANES = 16
PART_TERMS = 1 << 14
MAX_PARTS = 64
FLOAT64 = ScalarType("float64")
_NOTHING = b.constant(0, FLOAT64)

Read = Callable[[Sequence[n.Expr]], n.Expr]
Total = Sequence[n.Var | n.Load]  # the sum, and perhaps its error


def count_of(shape: Sequence[n.Expr]) -> n.Expr:
    return rewrite(b.product(shape), fold)


@dataclass
class LeftToRight:
    cx: Context
    type: ScalarType  # of the terms

    def total(self, shape: Sequence[n.Expr], term: Read) -> n.Expr:
        total = self.cx.copy(b.constant(0, self.type.working), "total")
        with self.cx.loops(shape) as indices:
            self.cx.emit(n.Assign(total, self._op("add", total, b.cast(term(indices), total.type))))
        return total

    def mean(self, shape: Sequence[n.Expr], term: Read, ddof: n.Expr = _NOTHING) -> n.Expr:
        total, count = b.cast(self.total(shape, term), FLOAT64), b.cast(count_of(shape), FLOAT64)
        if ddof != _NOTHING:
            count = self._op("maximum", self._op("sub", count, ddof), _NOTHING)
        return b.cast(self._op("div", total, count), self.type)

    def _op(self, name: str, *args: n.Expr) -> n.Expr:
        return n.Op(name, args, args[0].type, span=self.cx.span)


@dataclass
class Accurate(LeftToRight):
    keeps_error: bool
    in_lanes: bool

    def total(self, shape: Sequence[n.Expr], term: Read) -> n.Expr:
        total = self._zero()
        if self.in_lanes:
            self._add_parts(total, shape, term)
        else:
            with self.cx.loops(shape) as indices:
                self._add(total, term(indices))
        if not self.keeps_error:
            return total[0]
        # Once the sum is infinite, its error is NaN.
        return self.cx.let(n.Select(b.test("isfinite", total[1]), self._op("add", *total), total[0]))

    def _add_parts(self, total: Total, shape: Sequence[n.Expr], term: Read) -> None:
        """Each part is a stretch of the first axis."""
        cx, granule = self.cx, LANES if len(shape) == 1 else 1
        wanted = b.op("max", b.op("min", b.op("floordiv", count_of(shape), PART_TERMS), MAX_PARTS), 1)
        if (wanted := rewrite(wanted, fold)) == b.ONE:
            self._add_rows(total, shape, term)
            return
        size = cx.let(b.mul(b.ceil_div(b.ceil_div(shape[0], granule), wanted), granule), "size")
        parts, totals = cx.let(b.op("min", wanted, shape[0]), "parts"), self._arrays("parts", MAX_PARTS)
        with cx.loops([parts]) as (part,):
            first, own = b.mul(part, size), self._zero()
            length = b.op("max", b.op("min", size, b.sub(shape[0], first)), 0)
            self._add_rows(own, [length, *shape[1:]], lambda at: term([b.add(first, at[0]), *at[1:]]))
            for place, value in zip(_at(totals, part), own, strict=True):
                self._set(place, value)
        with cx.loops([parts]) as (part,):
            self._add(total, *_at(totals, part))

    def _add_rows(self, total: Total, shape: Sequence[n.Expr], term: Read) -> None:
        """Column c goes to lane c % LANES. The upper half of the lanes then joins the lower, until one is left."""
        cx, lanes = self.cx, self._arrays("lanes", LANES, zeroed=True)
        steps, rest = (rewrite(b.op(name, shape[-1], LANES), fold) for name in ("floordiv", "mod"))
        with cx.loops(shape[:-1]) as row:
            if steps != b.ZERO:
                with cx.loops([steps]) as (step,), self._lanes(LANES) as lane:
                    self._add(_at(lanes, lane), term([*row, b.add(b.mul(step, LANES), lane)]))
            if rest != b.ZERO:
                with self._when(b.test("gt", rest, 0)), self._lanes(LANES) as lane:
                    last = cx.copy(_NOTHING, "term")  # all lanes add, since a masked store would stall
                    with self._when(b.test("lt", lane, rest)):
                        self._set(last, term([*row, b.add(b.mul(steps, LANES), lane)]))
                    self._add(_at(lanes, lane), last)
        half = LANES
        while (half := half // 2) > 1:
            with self._lanes(half) as lane:
                self._add(_at(lanes, lane), *_at(lanes, b.add(lane, half)))
        for place, value in zip(total, _at(lanes, 0), strict=True):
            self._set(place, value)
        self._add(total, *_at(lanes, 1))

    def _add(self, total: Total, term: n.Expr, error: n.Expr | None = None) -> None:
        """Knuth's two-sum finds what rounding lost."""
        if not self.keeps_error:
            self._set(total[0], self._op("add", total[0], term))
            return
        cx, op = self.cx, self._op
        old, term = cx.copy(total[0], "old"), cx.let(term, "term")
        new = cx.copy(op("add", old, term), "new")
        kept = cx.copy(op("sub", new, old), "kept")
        lost = op("add", op("sub", old, op("sub", new, kept)), op("sub", term, kept))
        self._set(total[1], op("add", total[1], op("add", lost, error) if error else lost))
        self._set(total[0], new)

    def _set(self, place: n.Var | n.Load, value: n.Expr) -> None:
        self.cx.emit(n.Assign(place, value) if isinstance(place, n.Var) else n.Store(place, value))

    def _zero(self) -> list[n.Var]:
        return [self.cx.copy(_NOTHING, name) for name in ("total", "error")[: 1 + self.keeps_error]]

    def _arrays(self, name: str, length: int, zeroed: bool = False) -> list[n.Array]:
        made = [b.scratch(each, FLOAT64) for each in (name, f"{name}_error")[: 1 + self.keeps_error]]
        for array in made:
            self.cx.emit(n.Allocate(array, (b.lift(length),), zeroed))
        return made

    @contextmanager
    def _lanes(self, count: int) -> Iterator[n.Var]:
        lane = b.temporary("lane")
        with self.cx.into() as body:
            yield lane
        self.cx.emit(replace(b.loop(lane, 0, count, *body), request="vectorize"))

    @contextmanager
    def _when(self, condition: n.Expr) -> Iterator[None]:
        with self.cx.into() as body:
            yield
        self.cx.emit(n.If(condition, tuple(body)))


def _at(arrays: list[n.Array], index: b.Operand) -> list[n.Load]:
    return [b.load(array, index) for array in arrays]


def in_best_order(
    cx: Context, shape: Sequence[n.Expr], type: ScalarType, along_rows: bool, emit: Callable[[LeftToRight], None]
) -> None:
    """Has `emit` write its code for each order that sums over `shape` may need."""
    chain = Accurate(cx, FLOAT64, keeps_error=type.name == "float64", in_lanes=False)
    orders = [(0, LeftToRight(cx, type)), (FEW, chain), *[(MANY, replace(chain, in_lanes=True))] * along_rows]

    def choose(count: n.Expr, *, among: int) -> None:
        least, order = orders[among - 1]
        enough = fold(b.test("ge", count, least)) if least else b.TRUE
        with cx.into() as then:
            if enough != b.FALSE:
                emit(order)
        with cx.into() as otherwise:
            if enough != b.TRUE:
                choose(count, among=among - 1)
        cx.block += (
            then + otherwise if isinstance(enough, n.Const) else [n.If(enough, (*then,), (*otherwise,), span=cx.span)]
        )

    choose(count_of(shape), among=len(orders))
