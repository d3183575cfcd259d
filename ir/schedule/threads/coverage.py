"""Does each iteration of a loop write an element before it reads it?

What has surely been written is a list of boxes. A read is covered if no element outside all of them meets the facts.
"""

from __future__ import annotations

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis import polynomials as ps
from hybrid.ir.analysis.effects import JUMP, may, read_by
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.polynomials import Poly
from hybrid.ir.analysis.proofs import Proof
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.traverse import bound_in, variables

_MAX_CASES = 16

Box = list[tuple[Poly, Poly]]  # the start and the stop on each axis, as integers that do not wrap


def reads_only_its_own_writes(nest: Nest, loop: n.For, array: n.Array) -> Guard | None:
    coverage = _Coverage(nest, array)
    return coverage.proof.needs if coverage.covers(loop.body, nest.facts(loop).inside(loop), []) else None


class _Coverage:
    def __init__(self, nest: Nest, array: n.Array) -> None:
        self.array, self.shape, self.symbols, self.proof = array, nest.shape(array), nest.symbols, Proof(nest.symbols)

    def covers(self, block: n.Block, facts: Facts, boxes: list[Box]) -> bool:
        for stmt, here in facts.through(block):
            if self.array not in variables(stmt):
                continue
            if not all(self.holds(boxes, element, here) for element in read_by(stmt) if element.array is self.array):
                return False
            earlier = self.swept(stmt, stmt.var) if isinstance(stmt, n.For) else []
            if not all(self.covers(getattr(stmt, name), inner, boxes + earlier) for name, inner in here.enter(stmt)):
                return False
            boxes = boxes + self.written((stmt,))
        return True

    def holds(self, boxes: list[Box], element: n.Load, facts: Facts) -> bool:
        proof = self.proof
        proof.needs |= facts.needs
        at = [proof.exact(index) for index in element.indices]
        place = [self.symbols.atom(b.temporary("anywhere")) or {} if p is None else p for p in at]
        ends = [ps.below(p, end) for p, end in zip(place, map(proof.exact, self.shape), strict=True) if end is not None]
        outside = [place + ends]
        for box in reversed(boxes):
            exits = [
                way
                for p, (start, stop) in zip(place, box, strict=True)
                for way in (ps.below(p, start), ps.minus(p, stop))
            ]
            cases = [each for case in outside for way in exits for each in proof.without_extremes([*case, way])]
            if len(left := facts.possible(cases, proof)) <= _MAX_CASES:
                outside = left
        return not outside

    def written(self, block: n.Block) -> list[Box]:
        """By any run of `block` that reaches its end."""
        boxes: list[Box] = []
        for stmt in block:
            match stmt:
                case n.Store(n.Load(array, indices)) if array is self.array:
                    place = [p for p in map(self.proof.exact, indices) if p is not None]
                    boxes += [[(p, ps.plus(p, 1)) for p in place]] * (len(place) == len(indices))
                case n.If(_, then, otherwise):
                    other = self.written(otherwise)
                    boxes += [box for box in self.written(then) if box in other]
                case n.For():
                    boxes += self.swept(stmt, stmt.stop)
        return boxes

    def swept(self, loop: n.For, until: n.Expr) -> list[Box]:
        """By the iterations before the one in which the loop's variable would be `until`."""
        if loop.step not in (b.ONE, b.lift(-1)) or may(loop.body, JUMP) or not (boxes := self.written(loop.body)):
            return []
        first, last = self.proof.exact(loop.start), self.proof.exact(until)
        if first is None or last is None:
            return []
        low, high = (first, last) if loop.step == b.ONE else (ps.plus(last, 1), ps.plus(first, 1))
        inner = bound_in((loop,))

        def moves(p: Poly) -> bool:
            return any(variable in inner for atom in ps.atoms(p) for variable in self.symbols.inputs[atom])

        found = []
        for box in boxes:
            moving = [axis for axis, ends in enumerate(box) if any(map(moves, ends))]
            if len(moving) != 1 or not (parts := self.symbols.split(box[axis := moving[0]][0], loop.var)):
                continue
            stride, rest = parts
            # Each iteration's piece must begin where its neighbour's ends.
            if stride and not moves(rest) and ps.minus(box[axis][1], box[axis][0]) == ps.number(abs(stride)):
                start, stop = (low, high) if stride > 0 else (ps.minus(high, 1), ps.minus(low, 1))
                found.append(
                    [*box[:axis], (ps.plus(rest, start, stride), ps.plus(rest, stop, stride)), *box[axis + 1 :]]
                )
        return found
