"""Arrays in native code: the one routine that turns subscripts into addresses, and loads and stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hybrid.codegen.instructions.builder import Builder, Value, literal, llvm_type, sequence, word
from hybrid.ir.analysis.lanes import MAX_INTERLEAVE
from hybrid.ir.target import Target
from hybrid.ir.types import ArrayType, ScalarType


@dataclass(frozen=True, slots=True)
class Ramp:
    """The vector `first + step * lane`, kept apart because such indices are neighbours in memory."""

    first: Value
    step: int
    lanes: int

    def vector(self, b: Builder) -> Value:
        steps = sequence([int(word(lane * self.step).name) for lane in range(self.lanes)], "i64")
        return b.binary("add", b.splat(self.first, self.lanes), steps)


Operand = Value | Ramp


def as_value(b: Builder, operand: Operand, lanes: int = 0) -> Value:
    return operand.vector(b) if isinstance(operand, Ramp) else b.splat(operand, lanes or operand.lanes)


def known(value: Value) -> int | None:
    return None if value.name.startswith("%") or value.lanes > 1 else int(value.name)


def times(b: Builder, x: Value, y: Value) -> Value:
    left, right = known(x), known(y)
    return b.binary("mul", x, y) if left is None or right is None else word(left * right)


def stored_type(type: ScalarType) -> str:
    return "i8" if type.is_bool else llvm_type(type)


@dataclass(frozen=True)
class Descriptor:
    """Strides count bytes. In memory a descriptor is these words: data, shape, strides."""

    type: ArrayType
    data: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]

    @staticmethod
    def words(type: ArrayType) -> int:
        return 1 + 2 * type.rank

    @staticmethod
    def read(b: Builder, type: ArrayType, at: Value, model: Descriptor | None = None) -> Descriptor:
        """What is constant in `model` is not read."""
        fields = [b.load(b.offset(at, 1 + position, "i64"), "i64") for position in range(2 * type.rank)]
        if model:
            fields = [old if known(old) is not None else new for old, new in zip(model.fields, fields, strict=True)]
        if type.rank and type.unit_stride:
            fields[-1] = word(type.element.size)
        return Descriptor(type, b.load(at, "ptr"), tuple(fields[: type.rank]), tuple(fields[type.rank :]))

    @property
    def fields(self) -> tuple[Value, ...]:
        return self.shape + self.strides

    def write(self, b: Builder, at: Value) -> None:
        for position, value in enumerate((self.data, *self.fields)):
            b.store(value, b.offset(at, position, "i64"))

    def address(self, b: Builder, indices: Sequence[Operand], valid: bool = False) -> tuple[Value, int]:
        """A vector of pointers, or the first lane's pointer and the bytes from one lane to the next.

        `valid` promises LLVM that the element exists.
        """
        pointer, step = self.data, 0
        scattered = []
        for index, stride in zip(indices, self.strides, strict=True):
            if isinstance(index, Ramp) and (size := known(stride)) is not None:
                step += index.step * size
                index = index.first
            if isinstance(index, Ramp) or index.lanes > 1:
                scattered.append(b.binary("mul", as_value(b, index), b.splat(stride, index.lanes)))
            elif known(stride) == self.type.element.size:
                pointer = b.offset(pointer, index, stored_type(self.type.element), valid)
            else:
                pointer = b.offset(pointer, times(b, index, stride), inbounds=valid)
        if scattered and step:
            scattered.append(Ramp(word(0), step, scattered[0].lanes).vector(b))
        for offsets in scattered:
            pointer = b.offset(pointer, offsets)
        return pointer, 0 if scattered else step


class Access:
    """One element in each lane. Lanes that `mask` leaves out are not touched; at least one is left in.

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
        self.b, self.type, self.unsure = b, array.type.element, unsure
        self.slow_masks = target.masked_memory and not target.cheap_masks
        self.outlined = rare and not target.cheap_masks
        self.lanes = lanes = max((index.lanes for index in indices), default=1)
        self.pointer, step = array.address(b, indices, valid=lanes == 1)
        self.mask = mask if lanes > 1 else None
        self.places: list[int] | None = None  # where each lane lies, in a stretch of memory with gaps or reversed
        if lanes == 1 or self.pointer.lanes > 1 or step == self.type.size:
            return
        gap, rest = divmod(step, self.type.size)
        if rest or not (gap == -1 or (target.masked_memory and 0 < abs(gap) <= MAX_INTERLEAVE)):
            self.pointer = b.offset(self.pointer, Ramp(word(0), step, lanes).vector(b))
            return
        self.places = [abs(gap) * (lane if gap > 0 else lanes - 1 - lane) for lane in range(lanes)]
        self.pointer = b.offset(self.pointer, min(step, 0) * (lanes - 1))
        if self.mask or gap != -1:
            self.mask = self.spread(self.mask or literal(1, "i1", lanes))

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
        while len(pieces) > 1:
            pieces = [b.joined(*pair) for pair in zip(pieces[::2], pieces[1::2], strict=True)]
        return pieces[0]

    def load(self) -> Value:
        b, element = self.b, stored_type(self.type)
        if self.pointer.lanes > 1:
            value = self.masked("gather", literal(0, element, self.lanes), returns=True)
        elif self.mask and self.unsure and not self.places:
            value = self.in_pieces(self.mask, element)
        elif self.mask:
            value = self.masked("load", literal(0, element, self.mask.lanes), returns=True)
        else:
            value = b.load(self.pointer, element, self.lanes, self.type.size)
        value = b.shuffle(value, self.places) if self.places else value
        return b.compare("ne", value, 0) if self.type.is_bool else value

    def store(self, value: Value) -> None:
        value = self.spread(self.b.convert("zext", value, stored_type(self.type)))
        if self.pointer.lanes > 1 or self.mask:
            self.masked("scatter" if self.pointer.lanes > 1 else "store", value, returns=False)
        else:
            self.b.store(self.opaque(value), self.pointer, self.type.size)

    def opaque(self, value: Value) -> Value:
        """Keeps LLVM from turning `a[i] = max(a[i], x)` into a masked store, which is several times slower."""
        if not self.slow_masks or self.lanes == 1 or self.type.size < 4:
            return value
        floats = self.b.convert("bitcast", value, "float" if self.type.size == 4 else "double")
        return self.b.intrinsic("arithmetic.fence", floats)
