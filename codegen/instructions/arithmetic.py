"""Lowers intrinsics and casts, at any vector width. Every lowering is total: none traps or gives poison."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from hybrid.codegen.instructions.builder import Builder, Value, literal, llvm_type, word
from hybrid.codegen.instructions.short_floats import narrowed, widened
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.target import Target
from hybrid.ir.types import BFLOAT16, FLOAT, ScalarType

# Short, and often all that a loop does. The other functions are called, which keeps compilation quick.
_INLINED = {"double": ("exp", "log", "sin", "cos"), "float": ("exp", "log", "sin", "cos", "tanh", "sigmoid")}


class Arithmetic:
    """The operations on operands of one type."""

    def __init__(self, builder: Builder, type: ScalarType, fastmath: bool, fused: bool) -> None:
        self.b, self.type, self.fastmath, self.fused = builder, type, fastmath, fused
        self.flags = " reassoc contract" if fastmath else ""
        self.sign = "s" if type.is_signed else "u"

    def apply(self, name: str, *args: Value) -> Value:
        if self.type.working == self.type or name == "nextafter":
            return LOWERINGS[name](self, *args)
        result = LOWERINGS[name](self, *(widened(self.b, arg, self.type) for arg in args))
        return narrowed(self.b, result, self.type) if result.is_float else result

    def basic(self, x: Value, y: Value, name: str, on_bools: str = "") -> Value:
        return self.b.binary(f"f{name}{self.flags}" if x.is_float else on_bools if self.type.is_bool else name, x, y)

    def compare(self, x: Value, y: Value | float, name: str) -> Value:
        if x.is_float:
            return self.b.compare("une" if name == "ne" else f"o{name}", x, y)
        return self.b.compare(name if name in ("eq", "ne") else self.sign + name, x, y)

    def pick(self, x: Value, y: Value, order: str, nan: int | None = None) -> Value:
        """Python's `min` or `max` or, given the operand whose NaN chooses `x`, NumPy's."""
        if not x.is_float:
            return self.b.intrinsic(self.sign + ("min" if order == "lt" else "max"), x, y)
        if nan is None:
            return self.b.select(self.compare(y, x, order), y, x)
        missing = self.b.compare("uno", (x, y)[nan], 0)
        return self.b.select(self.b.binary("or", self.compare(x, y, order), missing), x, y)

    def neg(self, x: Value) -> Value:
        if x.is_float:
            return self.b.make(f"fneg {x}", x.element, x.lanes)
        return self.b.binary("sub", self.b.like(x, 0), x)

    def abs(self, x: Value) -> Value:
        if x.is_float:
            return self.b.intrinsic("fabs", x)
        return self.b.intrinsic("abs", x, literal(0, "i1")) if self.type.is_signed else x

    def signum(self, x: Value) -> Value:
        b = self.b
        rest = b.select(self.compare(x, 0, "eq"), b.like(x, 0), x)
        return b.select(self.compare(x, 0, "gt"), b.like(x, 1), b.select(self.compare(x, 0, "lt"), b.like(x, -1), rest))

    def divisor(self, y: Value) -> Value:
        """`y`, or 1 where the machine could trap: at 0, and at -1."""
        risky = (
            self.b.compare("ule", self.b.binary("add", y, 1), 1) if self.type.is_signed else self.compare(y, 0, "eq")
        )
        return self.b.select(risky, self.b.like(y, 1), y)

    def fmod(self, x: Value, y: Value) -> Value:
        return self.b.binary("frem", x, y) if x.is_float else self.b.binary(f"{self.sign}rem", x, self.divisor(y))

    def rounds_down(self, rest: Value, y: Value) -> Value:
        """Whether flooring differs from truncating, given the remainder of truncation."""
        opposed = self.b.binary("xor", self.compare(rest, 0, "lt"), self.compare(y, 0, "lt"))
        return self.b.binary("and", self.compare(rest, 0, "ne"), opposed)

    def mod(self, x: Value, y: Value) -> Value:
        b = self.b
        if _power_of_two(y, self.type):
            return b.binary("and", x, b.binary("sub", y, 1))
        rest = self.fmod(x, y)
        floored = b.select(self.rounds_down(rest, y), b.binary("fadd" if x.is_float else "add", rest, y), rest)
        if x.is_float:
            return b.select(self.compare(rest, 0, "eq"), b.intrinsic("copysign", rest, y), floored)
        return floored

    def floordiv(self, x: Value, y: Value) -> Value:
        b = self.b
        if power := _power_of_two(y, self.type):
            return b.binary("ashr" if self.type.is_signed else "lshr", x, power.bit_length() - 1)
        rest = self.fmod(x, y)
        if x.is_float:
            plain, exact = b.binary("fdiv", x, y), b.binary("fdiv", b.binary("fsub", x, rest), y)
            exact = b.select(self.rounds_down(rest, y), b.binary("fsub", exact, 1), exact)
            floor = b.intrinsic("floor", exact)
            floor = b.select(b.compare("ogt", b.binary("fsub", exact, floor), 0.5), b.binary("fadd", floor, 1), floor)
            floor = b.select(b.compare("oeq", exact, 0), b.intrinsic("copysign", exact, plain), floor)
            return b.select(b.compare("oeq", y, 0), plain, floor)
        quotient = b.binary(f"{self.sign}div", x, self.divisor(y))
        if self.type.is_signed:
            quotient = b.binary("sub", quotient, b.convert("zext", self.rounds_down(rest, y), x.element))
            quotient = b.select(self.compare(y, -1, "eq"), self.neg(x), quotient)
        return b.select(self.compare(y, 0, "ne"), quotient, 0)

    def shift(self, x: Value, y: Value, instruction: str) -> Value:
        count = self.b.intrinsic("umin", y, 8 * self.type.size - 1)
        if instruction == "lshr" and self.type.is_signed:
            return self.b.binary("ashr", x, count)
        return self.b.select(self.b.compare("eq", count, y), self.b.binary(instruction, x, count), 0)

    def by_lane(self, name: str, *args: Value) -> Value:
        """Calls a pure scalar function for each lane."""
        b, first = self.b, args[0]
        call = partial(b.external, name, first.element, attributes="nounwind willreturn nobuiltin memory(none)")
        if first.lanes == 1:
            return call(*args)
        result = Value("poison", first.element, first.lanes)
        for lane in map(word, range(first.lanes)):
            value = call(*(b.lane(arg, lane) for arg in args))
            result = b.make(f"insertelement {result}, {value}, {lane}", first.element, first.lanes)
        return result

    def transcendental(self, *args: Value, name: str) -> Value:
        # Most kernels have none, and need not wait for these imports.
        from hybrid.codegen.instructions.routines import Routines
        from hybrid.ir.maths import routine_for

        routines = Routines(self.b, self.fused and self.fastmath)
        write = routines.inline if name in _INLINED[args[0].element] else routines.call
        return write(routine_for(name, self.type.size, self.fastmath), *args)

    def in_words(self, name: str, extend: str, *args: Value) -> Value:
        wide = self.by_lane(name, *(self.b.convert(extend, arg, "i64") for arg in args))
        return self.b.convert("trunc", wide, args[0].element)

    def pow(self, x: Value, y: Value) -> Value:
        if x.is_float:
            return self.transcendental(x, y, name="pow")
        return self.in_words("hybrid_power", "zext", x, self.pick(y, self.b.like(y, 0), "gt"))

    def as_bits(self, x: Value) -> Value:
        return self.b.convert("bitcast", x, f"i{x.bits}")

    def nextafter(self, first: Value, second: Value) -> Value:
        b = self.b
        x, y = (widened(b, each, self.type) for each in (first, second))
        bits, other = (b.convert("bitcast", each, f"i{8 * self.type.size}") for each in (first, second))
        outwards = b.binary("xor", b.compare("olt", x, y), b.compare("olt", x, 0))
        moved = b.binary("add", bits, b.select(outwards, b.like(bits, 1), -1))
        least = b.binary("or", b.binary("and", other, 1 << 8 * self.type.size - 1), 1)
        moved = b.select(b.compare("oeq", x, 0), least, moved)
        # Of two equal operands C and ml_dtypes keep the second, and NumPy, for the types that C lacks, the first.
        moved = b.select(b.compare("oeq", x, y), other if self.type in (self.type.working, BFLOAT16) else bits, moved)
        missing = narrowed(b, b.like(x, math.nan), self.type)
        return b.select(b.compare("ord", x, y), b.convert("bitcast", moved, first.element), missing)


def _power_of_two(value: Value, type: ScalarType) -> int:
    """The value of a constant that is one, or else 0."""
    text = value.name.removesuffix(")").rpartition(" ")[2]
    return int(text) if type.is_integer and text.isdecimal() and int(text).bit_count() == 1 else 0


def _instruction(name: str) -> Callable[..., Value]:
    return lambda self, x, y: self.b.binary(name, x, y)


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda self, *args: self.b.intrinsic(name, *args)


A = Arithmetic
LOWERINGS: dict[str, Callable[..., Value]] = {
    **{name: partial(A.transcendental, name=name) for name, row in INTRINSICS.items() if row.transcendental},
    "add": partial(A.basic, name="add", on_bools="or"),
    "sub": partial(A.basic, name="sub"),
    "mul": partial(A.basic, name="mul", on_bools="and"),
    "div": _instruction("fdiv"),
    "floordiv": A.floordiv,
    "mod": A.mod,
    "fmod": A.fmod,
    "quotient": lambda self, x, y: self.b.binary("udiv", x, self.b.intrinsic("umax", y, 1)),
    "remainder": lambda self, x, y: self.b.binary("urem", x, self.b.intrinsic("umax", y, 1)),
    "pow": A.pow,
    "neg": A.neg,
    "abs": A.abs,
    "sign": A.signum,
    "invert": lambda self, x: self.b.binary("xor", x, -1),
    "not": lambda self, x: self.b.negate(x),
    "shl": partial(A.shift, instruction="shl"),
    "shr": partial(A.shift, instruction="lshr"),
    "popcount": lambda self, x: self.b.intrinsic("ctpop", self.abs(x)),
    "gcd": lambda self, x, y: self.in_words("hybrid_gcd", "zext", self.abs(x), self.abs(y)),
    "min": partial(A.pick, order="lt"),
    "max": partial(A.pick, order="gt"),
    "minimum": partial(A.pick, order="lt", nan=0),
    "maximum": partial(A.pick, order="gt", nan=0),
    "fmin": partial(A.pick, order="lt", nan=1),
    "fmax": partial(A.pick, order="gt", nan=1),
    "nextafter": A.nextafter,
    "isnan": lambda self, x: self.b.compare("uno", x, 0),
    "isinf": lambda self, x: self.b.compare("oeq", self.abs(x), math.inf),
    "isfinite": lambda self, x: self.b.compare("one", self.abs(x), math.inf),
    "signbit": lambda self, x: self.b.compare("slt", self.as_bits(x), 0),
    "in_range": lambda self, x, y: self.b.compare("ult", x, y),
    "expected": lambda self, x: x,
    **{name: _instruction(name) for name in ("and", "or", "xor")},
    **{name: partial(A.compare, name=name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: _intrinsic(name) for name in ("floor", "ceil", "trunc", "rint", "copysign", "sqrt", "fma")},
}


def cast(b: Builder, value: Value, source: ScalarType, target: ScalarType, machine: Target) -> Value:
    element = llvm_type(target)
    if source.name == target.name:
        return value
    if source == BFLOAT16:
        return cast(b, widened(b, value, source), source.working, target, machine)
    if target == BFLOAT16:
        is_exact = source.size <= 2 or source == target.working
        return narrowed(b, cast(b, value, source, target.working if is_exact else FLOAT, machine), target)
    if target.is_bool:
        return b.compare("une" if source.is_float else "ne", value, 0)
    if source.is_float and target.is_float:
        return b.convert("fpext" if source.size < target.size else "fptrunc", value, element)
    by_halves = value.lanes > 1 and not machine.converts_words and "int64" in (source.name, target.name)
    if source.is_float:
        wide = b.convert("fpext", value, llvm_type(source.working))
        whole = (
            _to_words(b, wide) if by_halves else b.convert("fptosi" if target.is_signed else "fptoui", wide, element)
        )
        return b.frozen(whole)
    if target.is_float:
        working, instruction = llvm_type(target.working), "sitofp" if source.is_signed else "uitofp"
        wide = _from_words(b, value, working) if by_halves else b.convert(instruction, value, working)
        return b.convert("fptrunc", wide, element)
    narrows = not source.is_bool and source.size > target.size
    return b.convert("trunc" if narrows else "sext" if source.is_signed else "zext", value, element)


def _to_words(b: Builder, value: Value) -> Value:
    """Through 32 bits, unless a lane needs more."""
    value = b.frozen(value)
    usual = b.convert("sext", b.convert("fptosi", value, "i32"), "i64")
    is_large = b.any(b.compare("oge", b.intrinsic("fabs", value), 2.0**31))
    return b.unless(is_large, usual, lambda: b.convert("fptosi", value, "i64"))


def _from_words(b: Builder, value: Value, element: str) -> Value:
    if element == "double":
        # Each half becomes the last bits of a power of two. Taking those off is exact, so only the sum rounds.
        low = b.binary("or", b.binary("and", value, 2**32 - 1), 0x4330_0000_0000_0000)
        high = b.binary("xor", b.binary("lshr", value, 32), 0x4530_0000_8000_0000)
        low, high = b.convert("bitcast", low, element), b.convert("bitcast", high, element)
        return b.binary("fadd", b.binary("fsub", high, 2.0**84 + 2.0**63 + 2.0**52), low)
    value = b.frozen(value)
    half = b.convert("trunc", value, "i32")
    is_large = b.any(b.compare("ne", b.convert("sext", half, "i64"), value))
    return b.unless(is_large, b.convert("sitofp", half, element), lambda: b.convert("sitofp", value, element))
