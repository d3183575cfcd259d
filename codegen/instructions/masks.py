"""Keeps the masks of vector code as wide as the values that they choose between.

Without mask registers, LLVM packs a vector of booleans into bytes wherever it is combined or leaves its block, and
unpacks it for each use. That can take longer than the loop's own work.
"""

from __future__ import annotations

from hybrid.codegen.instructions.builder import Builder, Value
from hybrid.ir.errors import Span

_FLOAT_OF = {"i32": "float", "i64": "double"}
_LANE_OF = {"i32": "i32", "float": "i32", "i64": "i64", "double": "i64"}
_REGISTER_BITS = 256


class MaskBuilder(Builder):
    """Masks are still vectors of i1 to its callers. Behind each may stand integers, whose signs it is."""

    def __init__(self, declarations: dict[str, None], positions: dict[Span, int] | None = None) -> None:
        super().__init__(declarations, positions)
        self.mask_lane = ""  # the integer for a mask that has no width of its own; with none, LLVM has its way
        self._behind: dict[str, Value] = {}
        self._natural: dict[str, str] = {}  # the integer that a comparison gives
        self._slots: dict[str, str] = {}

    def _is_mask(self, value: Value) -> bool:
        return bool(self.mask_lane) and value.element == "i1" and value.lanes > 1

    def _lane_for(self, *masks: Value) -> str:
        own = {self._natural[mask.name] for mask in masks if mask.name in self._natural}
        return own.pop() if len(own) == 1 else self.mask_lane

    def _widened(self, mask: Value, lane: str) -> Value:
        if (wide := self._behind.get(mask.name)) and wide.element == lane:
            return wide
        wide = self.convert("sext", mask, lane)
        if not mask.name.startswith("%"):
            return wide
        # The fence costs nothing, and keeps LLVM from narrowing it again.
        fenced = self.intrinsic("arithmetic.fence", self.convert("bitcast", wide, _FLOAT_OF[lane]))
        return self.convert("bitcast", fenced, lane)

    def _signs(self, wide: Value) -> Value:
        mask = self.compare("slt", wide, 0)
        self._behind[mask.name] = wide
        return mask

    def compare(self, predicate: str, a: Value, b: Value | float) -> Value:
        mask = super().compare(predicate, a, b)
        if self._is_mask(mask) and a.element in _LANE_OF:
            self._natural[mask.name] = _LANE_OF[a.element]
        return mask

    def negate(self, condition: Value) -> Value:
        if condition.name in self._behind:
            return super().negate(condition)
        opposite = Builder.binary(self, "xor", condition, 1)  # LLVM turns the comparison round
        if condition.name in self._natural:
            self._natural[opposite.name] = self._natural[condition.name]
        return opposite

    def binary(self, instruction: str, a: Value, b: Value | float) -> Value:
        if not self._is_mask(a) or instruction not in ("and", "or", "xor"):
            return super().binary(instruction, a, b)
        b = self.like(a, b)
        lane = self._lane_for(a, b)
        return self._signs(super().binary(instruction, self._widened(a, lane), self._widened(b, lane)))

    def select(self, condition: Value, a: Value, b: Value | float) -> Value:
        if not self._is_mask(a) or condition.lanes == 1:
            return super().select(condition, a, b)
        b = self.like(a, b)
        lane = self._lane_for(condition, a, b)
        test, x, y = (self._widened(mask, lane) for mask in (condition, a, b))
        otherwise = self.binary("and", self.binary("xor", test, -1), y)
        return self._signs(self.binary("or", self.binary("and", test, x), otherwise))

    def any(self, mask: Value) -> Value:
        if not self._is_mask(mask):
            return super().any(mask)
        wide = self._widened(mask, self._lane_for(mask))
        while wide.lanes % 2 == 0 and wide.lanes * int(wide.element[1:]) > _REGISTER_BITS:
            half = wide.lanes // 2
            wide = self.binary("or", *(self.shuffle(wide, list(range(at, at + half))) for at in (0, half)))
        return super().any(self.compare("slt", wide, 0))

    def alloca(self, element: str, lanes: int = 1, initial: str = "zeroinitializer", align: int = 0) -> Value:
        if not self._is_mask(Value("", element, lanes)):
            return super().alloca(element, lanes, initial, align)
        slot = super().alloca(self.mask_lane, lanes, initial)
        self._slots[slot.name] = self.mask_lane
        return slot

    def load(self, pointer: Value, element: str, lanes: int = 1, align: int = 0) -> Value:
        if lane := self._slots.get(pointer.name):
            return self._signs(super().load(pointer, lane, lanes))
        return super().load(pointer, element, lanes, align)

    def store(self, value: Value, pointer: Value, align: int = 0) -> None:
        lane = self._slots.get(pointer.name)
        super().store(self._widened(value, lane) if lane else value, pointer, align)
