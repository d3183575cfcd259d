"""Writes one LLVM function as text, which is several times faster than building it from objects."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.types import DTYPES, ScalarType

SLOT = re.compile(r"%slot\d+")
POSITION_NOTE = " ; at "
_UNLIKELY = '!{!"branch_weights", i32 1, i32 1000}'  # keeps spills off the usual path
_FLOATS = {traits.llvm: traits for traits in DTYPES.values() if traits.kind == "f"}
_MANGLED = {"ptr": "p0", **{name: traits.mangled for name, traits in _FLOATS.items()}}


def llvm_type(type: ScalarType) -> str:
    """In a register. In memory a bool is an i8."""
    return type.traits.llvm


def quoted(text: str) -> str:
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in encoded) + '"'


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Value:
    """Never changed. It is no dataclass, since one is made and printed for each instruction."""

    __slots__ = ("element", "lanes", "name", "type")

    def __init__(self, name: str, element: str, lanes: int = 1) -> None:
        self.name, self.element, self.lanes = name, element, lanes
        self.type = element if lanes == 1 else f"<{lanes} x {element}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and (self.name, self.type) == (other.name, other.type)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_float(self) -> bool:
        return self.element in _FLOATS

    @property
    def bits(self) -> int:
        """Of each float."""
        return 8 * _FLOATS[self.element].dtype.itemsize

    @property
    def suffix(self) -> str:
        """The type as the name of an LLVM intrinsic spells it."""
        return f"v{self.lanes}" * (self.lanes > 1) + _MANGLED.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def literal(number: float, element: str, lanes: int = 1) -> Value:
    if element in _FLOATS:
        rounded = struct.unpack("f", struct.pack("f", number))[0] if element == "float" else number
        return _constant("0x" + struct.pack(">d", rounded).hex(), element, lanes)
    return _integer(int(number), element, lanes)


@lru_cache(maxsize=1024)
def _integer(number: int, element: str, lanes: int) -> Value:
    half = 1 << int(element[1:]) - 1
    return _constant(str((number + half) % (2 * half) - half), element, lanes)


def _constant(text: str, element: str, lanes: int) -> Value:
    return Value(text if lanes == 1 else f"splat ({element} {text})", element, lanes)


def word(number: int) -> Value:
    return _integer(int(number), "i64", 1)


def sequence(numbers: Iterable[int], element: str) -> Value:
    items = [f"{element} {number}" for number in numbers]
    return Value(f"<{', '.join(items)}>", element, len(items))


class Slot(NamedTuple):
    type: str
    initial: str
    align: int


class Builder:
    """A Python number given as an operand takes the type of the first operand.

    Given `positions`, it notes on each instruction the number of its source position there, for `debug_info`.
    """

    def __init__(self, declarations: dict[str, None], positions: dict[Span, int] | None = None) -> None:
        self.declarations, self.positions = declarations, positions
        self.span = NOWHERE
        self.slots: dict[str, Slot] = {}
        self.types: dict[str, str] = {}  # of each value
        self.lines: list[str] = []
        self.count = 0
        self.block = "start"
        self.open = True  # the current block has no terminator yet

    def text(self, but: Container[str] = ()) -> str:
        """The body, with the slots that it uses, `but` for some that are another function's."""
        code, head = "\n".join(self.lines), ["entry:"]
        for name in dict.fromkeys(SLOT.findall(code)):
            if name not in but:
                type, initial, align = self.slots[name]
                head.append(f"  {name} = alloca {type}" + f", align {align}" * bool(align))
                head += [f"  store {type} {initial}, ptr {name}"] * bool(initial)
        return "\n".join([*head, "  br label %start", "start:", code])

    def fresh(self, hint: str) -> str:
        self.count += 1
        return f"{hint}{self.count}"

    def do(self, instruction: str) -> None:
        if not self.open:
            self.begin(self.fresh("dead"))
        if self.positions is not None:
            instruction += f"{POSITION_NOTE}{self.positions.setdefault(self.span, len(self.positions))}"
        self.lines.append(f"  {instruction}")

    @contextmanager
    def at(self, span: Span) -> Iterator[None]:
        """What the compiler made up counts as part of the statement around it."""
        outer, self.span = self.span, self.span if span is NOWHERE else span
        yield
        self.span = outer

    def make(self, instruction: str, element: str, lanes: int = 1) -> Value:
        self.count += 1
        name = f"%v{self.count}"
        self.do(f"{name} = {instruction}")
        value = Value(name, element, lanes)
        self.types[name] = value.type
        return value

    # Control

    def begin(self, label: str) -> None:
        if self.open:
            self.jump(label)
        self.lines.append(f"{label}:")
        self.block, self.open = label, True

    def end(self, terminator: str) -> None:
        self.do(terminator)
        self.open = False

    def jump(self, label: str, metadata: str = "") -> None:
        if self.open:
            self.end(f"br label %{label}{metadata}")

    def branch(self, condition: Value, then: str, otherwise: str) -> None:
        self.end(f"br {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        self.branch(condition, then, after)
        self.begin(then)
        yield
        self.begin(after)

    def unless(self, is_rare: Value, usual: Value, instead: Callable[[], Value]) -> Value:
        before, rare, after = self.block, self.fresh("rare"), self.fresh("after")
        self.end(f"br {is_rare}, label %{rare}, label %{after}, !prof {_UNLIKELY}")
        self.begin(rare)
        other, last = instead(), self.block
        self.begin(after)
        return self.make(
            f"phi {usual.type} [{usual.name}, %{before}], [{other.name}, %{last}]", usual.element, usual.lanes
        )

    # Memory

    def alloca(self, element: str, lanes: int = 1, initial: str = "zeroinitializer", align: int = 0) -> Value:
        name = self.fresh("%slot")
        self.slots[name] = Slot(vector_of(element, lanes), initial, align)
        return Value(name, "ptr")

    def load(self, pointer: Value, element: str, lanes: int = 1, align: int = 0) -> Value:
        return self.make(
            f"load {vector_of(element, lanes)}, {pointer}" + f", align {align}" * bool(align), element, lanes
        )

    def store(self, value: Value, pointer: Value, align: int = 0) -> None:
        self.do(f"store {value}, {pointer}" + f", align {align}" * bool(align))

    def offset(self, pointer: Value, count: Value | int, unit: str = "i8", inbounds: bool = False) -> Value:
        count = word(count) if isinstance(count, int) else count
        instruction = f"getelementptr {'inbounds ' * inbounds}{unit}, {pointer}, {count}"
        return self.make(instruction, "ptr", max(pointer.lanes, count.lanes))

    # Arithmetic

    def like(self, model: Value, operand: Value | float) -> Value:
        return operand if isinstance(operand, Value) else literal(operand, model.element, model.lanes)

    def binary(self, instruction: str, a: Value, b: Value | float) -> Value:
        return self.make(f"{instruction} {a}, {self.like(a, b).name}", a.element, a.lanes)

    def compare(self, predicate: str, a: Value, b: Value | float) -> Value:
        return self.make(f"{'fcmp' if a.is_float else 'icmp'} {predicate} {a}, {self.like(a, b).name}", "i1", a.lanes)

    def frozen(self, value: Value) -> Value:
        """With some fixed value for poison, which a lane that is masked off may hold."""
        return self.make(f"freeze {value}", value.element, value.lanes)

    def negate(self, condition: Value) -> Value:
        return self.binary("xor", condition, 1)

    def select(self, condition: Value, a: Value, b: Value | float) -> Value:
        return self.make(f"select {condition}, {a}, {self.like(a, b)}", a.element, a.lanes)

    def convert(self, instruction: str, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        return self.make(f"{instruction} {value} to {vector_of(element, value.lanes)}", element, value.lanes)

    def call(self, name: str, element: str, *args: Value, lanes: int = 1) -> Value:
        """Calls a function that the module declares or defines. The result of a void one is not to be used."""
        instruction = f"call {vector_of(element, lanes)} {name}({', '.join(map(str, args))})"
        if element != "void":
            return self.make(instruction, element, lanes)
        self.do(instruction)
        return Value("", element)

    def external(self, name: str, element: str, *args: Value, lanes: int = 1, attributes: str = "") -> Value:
        types = ", ".join(arg.type for arg in args)
        self.declarations[f"declare {vector_of(element, lanes)} @{name}({types}) {attributes}".strip()] = None
        return self.call(f"@{name}", element, *args, lanes=lanes)

    def intrinsic(self, name: str, a: Value, *others: Value | float) -> Value:
        args = [a, *(self.like(a, other) for other in others)]
        return self.external(f"llvm.{name}.{a.suffix}", a.element, *args, lanes=a.lanes)

    # Vectors

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if not value.name.startswith("%"):
            return Value(f"splat ({value})", value.element, lanes)
        first = self.make(
            f"insertelement {vector_of(value.element, lanes)} poison, {value}, i32 0", value.element, lanes
        )
        return self.make(
            f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer", value.element, lanes
        )

    def shuffle(self, value: Value, picks: list[int], second: Value | None = None) -> Value:
        """Picks from `value.lanes` on are of `second`, or else zero."""
        other = second or f"{value.type} zeroinitializer"
        return self.make(f"shufflevector {value}, {other}, {sequence(picks, 'i32')}", value.element, len(picks))

    def concatenated(self, pieces: list[Value]) -> Value:
        """Of vectors of one length, padded with copies of the last to a power of two of them."""
        while len(pieces) > 1:
            pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
            pieces = [self.shuffle(first, list(range(2 * first.lanes)), second) for first, second in pairs]
        return pieces[0]

    def vector(self, scalars: list[Value]) -> Value:
        result = Value("poison", scalars[0].element, len(scalars))
        for lane, scalar in enumerate(scalars):
            result = self.make(f"insertelement {result}, {scalar}, i32 {lane}", result.element, result.lanes)
        return result

    def lane(self, value: Value, position: Value) -> Value:
        return value if value.lanes == 1 else self.make(f"extractelement {value}, {position}", value.element)

    def bits(self, mask: Value) -> Value:
        """One bit for each lane."""
        return mask if mask.lanes == 1 else self.make(f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}")

    def any(self, mask: Value) -> Value:
        return mask if mask.lanes == 1 else self.compare("ne", self.bits(mask), 0)

    def opaque(self, condition: Value) -> Value:
        """The same condition, from which LLVM can conclude nothing."""
        hidden = self.make(
            f'call i32 asm "", "=r,0"({self.convert("zext", condition, "i32")}) nounwind memory(none)', "i32"
        )
        return self.compare("ne", hidden, 0)
