"""Loads and stores of one element in each lane, by the quickest means that touches only what it may."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hybrid.codegen.instructions.builder import Builder, Value, literal, sequence, word
from hybrid.codegen.instructions.memory import Descriptor, Operand, Ramp, as_value, stored_type
from hybrid.ir.analysis.lanes import MAX_INTERLEAVE, PIECE_BYTES
from hybrid.ir.target import Target


class Access:
    """Lanes that `mask` leaves out store nothing, and load nothing from outside the array. At least one is left in.

    If `unsure` is not 0, only so many lanes at the end may be left out. A `rare` access may cost a call.
    """

    def __init__(
        self,
        b: Builder,
        target: Target,
        array: Descriptor,
        indices: Sequence[Operand],
        mask: Value | None,
        unsure: int = 0,
        rare: bool = False,
    ) -> None:
        self.b, self.target, self.array, self.indices = b, target, array, indices
        self.type, self.unsure = array.type.element, unsure
        self.slow_masks = target.masked_memory and not target.cheap_masks
        self.outlined = rare and not target.cheap_masks
        self.lanes = max((index.lanes for index in indices), default=1)
        self.mask = mask if self.lanes > 1 else None
        self.gap = array.gap(indices)
        self.places: list[int] | None = None  # where each lane lies, in a stretch of memory with gaps or reversed

    @property
    def is_adjacent(self) -> bool:
        return self.lanes == 1 or self.gap in (-1, 1)

    @property
    def _is_close(self) -> bool:
        return 0 < abs(self.gap or 0) <= MAX_INTERLEAVE

    def load(self) -> Value:
        b, element = self.b, stored_type(self.type)
        if self.is_adjacent or (self._is_close and (self.target.masked_memory or not self.mask)):
            value = self._load_stretch(element)
        elif self.target.cheap_masks or (self.mask and self.outlined):
            self._point_at_each()
            value = self.masked("gather", literal(0, element, self.lanes), returns=True)
        else:  # quicker than the gathers of most machines, and free of branches
            value = b.vector([b.load(pointer, element, 1, self.type.size) for pointer in self._lane_pointers()])
        return b.compare("ne", value, 0) if self.type.is_bool else value

    def store(self, value: Value) -> None:
        b = self.b
        value = b.convert("zext", value, stored_type(self.type))
        if self.is_adjacent or (self._is_close and self.target.cheap_masks):
            self._point_at_stretch()
            if mask := self._stretch_mask():
                self.mask = mask
                self.masked("store", self.spread(value), returns=False)
            else:
                b.store(self.opaque(self.spread(value)), self.pointer, self.type.size)
        elif self.target.cheap_masks or (self.mask and self.outlined):
            self._point_at_each()
            self.masked("scatter", value, returns=False)
        else:
            for lane, pointer in enumerate(self._store_pointers()):
                b.store(b.lane(value, word(lane)), pointer, self.type.size)

    @property
    def is_scattered(self) -> bool:
        """Whether each lane's element is stored by an instruction of its own."""
        return not self.is_adjacent and not self.target.cheap_masks and not (self.mask and self.outlined)

    def update(self, operand: Value, combine: Callable[[Value, Value], Value]) -> None:
        """Lane by lane, which spares scattered elements the way into a vector and out again."""
        b = self.b
        for lane, pointer in enumerate(self._store_pointers()):
            old = b.load(pointer, stored_type(self.type), 1, self.type.size)
            b.store(combine(old, b.lane(operand, word(lane))), pointer, self.type.size)

    def _store_pointers(self) -> list[Value]:
        """A lane that is left out gets a place on the stack, so that there is no branch to mispredict."""
        if not self.mask:
            return self._lane_pointers()
        b = self.b
        self._point_at_each()
        places = sequence(range(0, self.lanes * PIECE_BYTES, PIECE_BYTES), "i64")
        spare = b.offset(b.alloca(f"[{self.lanes * PIECE_BYTES} x i8]"), places)
        pointers = b.select(self.mask, self.pointer, spare)
        return [b.lane(pointers, word(lane)) for lane in range(self.lanes)]

    def columns(self) -> list[Value]:
        """This element and the next few of its row, which must exist. Pieces of rows are loaded, and transposed."""
        b, count = self.b, PIECE_BYTES // self.type.size
        pieces = [b.load(pointer, stored_type(self.type), count, self.type.size) for pointer in self._lane_pointers()]
        return self._transposed([b.concatenated(pieces[first::count]) for first in range(count)])

    def store_columns(self, columns: list[Value]) -> None:
        """The reverse of `columns`."""
        b, count, rows = self.b, len(columns), self._transposed(columns)
        for lane, pointer in enumerate(self._store_pointers()):
            first = lane - lane % count
            b.store(b.shuffle(rows[lane % count], list(range(first, first + count))), pointer, self.type.size)

    def _transposed(self, rows: list[Value]) -> list[Value]:
        b, count = self.b, len(rows)

        def zipped(x: Value, y: Value, half: int, run: int) -> Value:
            """Within each piece: runs from one half of `x` and of `y`, in turn."""
            starts = [
                at + half * count // 2 + k for at in range(0, self.lanes, count) for k in range(0, count // 2, run)
            ]
            return b.shuffle(x, [s + side + k for s in starts for side in (0, self.lanes) for k in range(run)], y)

        if count == 2:
            return [zipped(rows[0], rows[1], half, 1) for half in (0, 1)]
        pairs = [(zipped(rows[0], rows[1], half, 1), zipped(rows[2], rows[3], half, 1)) for half in (0, 1)]
        return [zipped(x, y, half, 2) for x, y in pairs for half in (0, 1)]

    def _lane_pointers(self) -> list[Value]:
        """A lane that is left out gets index 0, which exists since another lane's element does."""
        b, indices, mask = self.b, self.indices, self.mask
        if mask:
            indices = [index if index.lanes == 1 else b.select(mask, as_value(b, index), 0) for index in indices]

        def of_lane(index: Operand, lane: int) -> Value:
            if isinstance(index, Ramp):
                return b.binary("add", index.first, index.step * lane)
            return b.lane(index, word(lane))

        return [self.array.address(b, [of_lane(index, lane) for index in indices])[0] for lane in range(self.lanes)]

    def _point_at_each(self) -> None:
        self.pointer, step = self.array.address(self.b, self.indices)
        if self.pointer.lanes == 1:
            self.pointer = self.b.offset(self.pointer, Ramp(word(0), step, self.lanes).vector(self.b))

    def _point_at_stretch(self) -> None:
        lanes = self.lanes
        self.pointer, step = self.array.address(self.b, self.indices, valid=lanes == 1)
        if lanes > 1 and self.gap and self.gap != 1:
            self.places = [abs(self.gap) * (lane if step > 0 else lanes - 1 - lane) for lane in range(lanes)]
            self.pointer = self.b.offset(self.pointer, min(step, 0) * (lanes - 1))

    def _stretch_mask(self) -> Value | None:
        if not self.mask and self.is_adjacent:
            return None
        return self.spread(self.mask or literal(1, "i1", self.lanes))

    def _load_stretch(self, element: str) -> Value:
        b, lanes = self.b, self.lanes
        self._point_at_stretch()
        if self.mask and self.unsure and not self.places:
            return self.in_pieces(self.mask, element)
        if self.mask:
            self.mask = self.spread(self.mask)
            value = self.masked("load", literal(0, element, self.mask.lanes), returns=True)
            return b.shuffle(value, self.places) if self.places else value
        if not self.places:
            return b.load(self.pointer, element, lanes, self.type.size)
        # The last vector overlaps the one before, so as to end with the last lane's element.
        span = max(self.places) + 1
        starts = [min(start, span - lanes) for start in range(0, span, lanes)]
        whole = b.concatenated(
            [b.load(b.offset(self.pointer, at, element), element, lanes, self.type.size) for at in starts]
        )
        return b.shuffle(whole, [at // lanes * lanes + at - starts[at // lanes] for at in self.places])

    def spread(self, value: Value) -> Value:
        if not self.places:
            return value
        lane_at = {place: lane for lane, place in enumerate(self.places)}
        width = self.lanes * abs(self.places[1] - self.places[0])
        return self.b.shuffle(value, [lane_at.get(place, self.lanes) for place in range(width)])

    def masked(self, name: str, model: Value, returns: bool) -> Value:
        mask = self.mask or literal(1, "i1", self.lanes)
        operands = (self.pointer, mask, model) if returns else (model, self.pointer, mask)
        result = model.type if returns else "void"
        function = f"@llvm.masked.{name}.{model.suffix}.{self.pointer.suffix}"
        self.b.declarations[f"declare {result} {function}({', '.join(each.type for each in operands)})"] = None

        def listed(names: Sequence[str]) -> str:
            return ", ".join(
                f"{each.type}{f' align {self.type.size}' * (each is self.pointer)} {given}"
                for each, given in zip(operands, names, strict=True)
            )

        if self.outlined and self.mask and self.pointer.lanes > 1:
            # LLVM writes a branch for each lane, which is slow to compile. One copy serves the whole module.
            parameters, wrapper = listed(("%a", "%b", "%c")), function.replace("@llvm.", "@")
            body = f"call {result} {function}({parameters})"
            body = f"%result = {body}\n  ret {result} %result" if returns else f"{body}\n  ret void"
            self.b.declarations[f"define internal {result} {wrapper}({parameters}) noinline #0 {{\n  {body}\n}}"] = None
            function = wrapper
        call = f"call {result} {function}({listed([each.name for each in operands])})"
        if returns:
            return self.b.make(call, model.element, model.lanes)
        self.b.do(call)
        return model

    def in_pieces(self, mask: Value, element: str) -> Value:
        """A masked load takes an arithmetic port, so only the last register of a tile gets one."""
        b, width, start = self.b, self.unsure, self.pointer
        *whole, self.pointer = (b.offset(start, first, element) for first in range(0, self.lanes, width))
        self.mask = b.shuffle(mask, list(range(self.lanes - width, self.lanes)))
        pieces = [b.load(at, element, width, self.type.size) for at in whole]
        pieces.append(self.masked("load", literal(0, element, width), returns=True))
        return b.concatenated(pieces)

    def opaque(self, value: Value) -> Value:
        """Keeps LLVM from turning `a[i] = max(a[i], x)` into a masked store, which is several times slower."""
        if not self.slow_masks or self.lanes == 1 or self.type.size < 4:
            return value
        floats = self.b.convert("bitcast", value, "float" if self.type.size == 4 else "double")
        return self.b.intrinsic("arithmetic.fence", floats)
