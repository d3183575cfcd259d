"""Arrays in native code: the one routine that turns subscripts into addresses."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hybrid.codegen.instructions.builder import Builder, Value, literal, llvm_type, sequence, word
from hybrid.ir import record
from hybrid.ir.types import ArrayType, ScalarType


@record(slots=True)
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


def c_strides(b: Builder, shape: Sequence[Value], item_bytes: int) -> tuple[tuple[Value, ...], Value]:
    """Those of a new array, and its bytes."""
    strides, size = [], word(item_bytes)
    for extent in reversed(shape):
        strides.append(size)
        size = times(b, size, extent)
    return tuple(reversed(strides)), size


def stored_type(type: ScalarType) -> str:
    return "i8" if type.is_bool else llvm_type(type)


@record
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
        return Descriptor.gather(b, type, lambda position: b.offset(at, position, "i64") if position else at, model)

    @staticmethod
    def gather(
        b: Builder, type: ArrayType, place: Callable[[int], Value], model: Descriptor | None = None
    ) -> Descriptor:
        """From words that may lie apart."""
        fixed = {at: field for at, field in enumerate(model.fields if model else ()) if known(field) is not None}
        if type.rank and type.unit_stride:
            fixed[2 * type.rank - 1] = word(type.element.size)
        if type.packed_row:
            fixed[type.rank - 1] = word(type.packed_row)
            fixed[2 * type.rank - 2] = word(type.packed_row * type.element.size)
        fields = [fixed.get(at) or b.load(place(1 + at), "i64") for at in range(2 * type.rank)]
        return Descriptor(type, b.load(place(0), "ptr"), tuple(fields[: type.rank]), tuple(fields[type.rank :]))

    @property
    def fields(self) -> tuple[Value, ...]:
        return self.shape + self.strides

    def write(self, b: Builder, at: Value) -> None:
        for position, value in enumerate((self.data, *self.fields)):
            b.store(value, b.offset(at, position, "i64"))

    def is_dense(self, b: Builder) -> Value:
        """As NumPy's `c_contiguous`."""
        wanted, size = c_strides(b, self.shape, self.type.element.size)
        dense = literal(1, "i1")
        for extent, stride, right in zip(self.shape, self.strides, wanted, strict=True):
            dense = b.binary("and", dense, b.binary("or", b.compare("eq", stride, right), b.compare("eq", extent, 1)))
        return b.binary("or", dense, b.compare("eq", size, 0))

    def gap(self, indices: Sequence[Operand]) -> int | None:
        """The elements from each lane's to the next one's, if that is a known number."""
        step = 0
        for index, stride in zip(indices, self.strides, strict=True):
            if isinstance(index, Ramp) and (size := known(stride)) is not None:
                step += index.step * size
            elif index.lanes > 1:
                return None
        return None if step % self.type.element.size else step // self.type.element.size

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
