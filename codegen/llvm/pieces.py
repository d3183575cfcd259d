"""Cuts the regions of a function that may never run out of it, so that each is compiled only when first reached.

Note [Pieces]. Most of a scheduled kernel is alternatives: the serial twin, the other ways of a race, the tail of a
vector loop. A *piece* is a function `void (context, closure, task)` in a module of its own, which its caller gets
from `hybrid_piece`. Tasks are pieces too, so that LLVM can work on several at once.

A region is entered at its first label, and defines no value that is used after it. The closure carries the values
that it reads and copies of the stack slots that are live, so the caller's own still go into registers.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate

from hybrid.codegen.image import Need
from hybrid.codegen.instructions.builder import SLOT, Builder, Value, word

CONTEXT = Value("%context", "ptr")
EXIT = "exit"  # the label of a function's one way out

_MOST_COPIED = 32  # elements of an array on the stack. A larger one would not be in registers, so it is shared
_PARAMETERS = {"%arguments": "ptr", "%results": "ptr", "%closure": "ptr", "%task": "i64"}
_COUNT = re.compile(r"(\d+) x ")
_TARGET = re.compile(r"label %(\w+)")
_USED = re.compile(r"%(?:v\d+|arguments|results|closure|task)\b")
_DEFINED = re.compile(r"^  (%v\d+) = ", re.MULTILINE)


@dataclass
class Region:
    start: int  # among the builder's lines
    stop: int
    older_slots: int = 0  # how many were made before it
    need: Need = "always"
    inner: list[Region] = field(default_factory=list)


def fetch(b: Builder, piece: int) -> Value:
    """Its code. Leaves the function if the call was stopped before there was any."""
    code = b.external("hybrid_piece", "ptr", CONTEXT, word(piece), attributes="nounwind")
    with b.when(b.compare("eq", code, Value("null", "ptr"))):
        b.jump(EXIT)
    return code


def fetched(text: str) -> list[int]:
    return [int(piece) for piece in re.findall(r"@hybrid_piece\(ptr %context, i64 (\d+)\)", text)]


def cut_out(b: Builder, regions: list[Region], define: Callable[[str, Need], int]) -> None:
    """Leaves a call in place of each region. `define` is `Unit.define`."""
    if regions:
        b.lines = _Cutter(b, regions, define).without(Region(0, len(b.lines), inner=regions))


def _all(regions: list[Region]) -> list[Region]:
    return [each for region in regions for each in (region, *_all(region.inner))]


class _Slots:
    """Where a function's slots are used and live. Sets of them are the bits of an int."""

    def __init__(self, b: Builder, may_leave: Iterable[str]) -> None:
        self.bit = {name: 1 << position for position, name in enumerate(b.slots)}
        self.mentions: dict[str, tuple[int, int]] = {}  # the first line and the last
        self.in_memory: set[str] = set()  # those with any use but a load or a store of the whole
        reads, writes, after = {"start": 0}, {"start": 0}, {"start": list[str]()}
        label = "start"
        for number, line in enumerate(b.lines):
            if line[0] != " ":
                label = line[:-1]
                reads[label], writes[label], after[label] = 0, 0, []
            elif line.startswith("  br "):
                after[label] += _TARGET.findall(line)
            elif "%slot" in line:
                names = SLOT.findall(line)
                for name in names:
                    self.mentions[name] = self.mentions.get(name, (number,))[0], number
                type = b.slots[name := names[-1]].type
                if line.endswith(f" = load {type}, ptr {name}"):
                    reads[label] |= self.bit[name] & ~writes[label]
                elif line.startswith(f"  store {type} ") and line.endswith(f", ptr {name}"):
                    writes[label] |= self.bit[name]
                    self.in_memory.update(names[:-1])
                else:
                    self.in_memory.update(names)
        self.live = dict.fromkeys(reads, 0)
        leaving, settled = set(may_leave), False
        while not settled:
            settled = True
            for label in reversed(reads):
                live = 0
                for successor in after[label]:
                    live |= self.live[successor]
                live = live & ~writes[label] | reads[label] | (self.live[EXIT] if label in leaving else 0)
                if live != self.live[label]:
                    self.live[label], settled = live, False

    def is_live(self, name: str, labels: Iterable[str]) -> bool:
        return name in self.in_memory or any(self.live[label] & self.bit[name] for label in labels)


class _Cutter:
    def __init__(self, b: Builder, regions: list[Region], define: Callable[[str, Need], int]) -> None:
        self.lines, self.define = b.lines, define
        self.b = Builder(b.declarations)  # a plain one, which takes a slot of masks for what it really holds
        self.b.slots, self.b.types, self.b.count = b.slots, b.types, b.count
        self.slots = _Slots(b, (b.lines[region.start][:-1] for region in _all(regions)))

    def without(self, region: Region) -> list[str]:
        """Its lines, with calls for the regions inside."""
        lines, at = list[str](), region.start
        for inner in region.inner:
            lines += self.lines[at : inner.start] + self.call(inner)
            at = inner.stop
        return lines + self.lines[at : region.stop]

    def is_shared(self, name: str, region: Region) -> bool:
        first, last = self.slots.mentions[name]
        return self.slots.bit[name] < 1 << region.older_slots or first < region.start or last >= region.stop

    def call(self, region: Region) -> list[str]:
        b, slots, lines = self.b, self.slots, self.without(region)
        text, entry = "\n".join(lines), lines[0][:-1]
        own = {line[:-1] for line in lines if line[0] != " "}
        exits = [label for label in dict.fromkeys([EXIT, *_TARGET.findall(text)]) if label not in own]
        defined = set(_DEFINED.findall(text))
        values = {n: _PARAMETERS.get(n) or b.types[n] for n in _USED.findall(text) if n not in defined}
        stored = {line.rpartition(" ")[2] for line in lines if line.startswith("  store ")}
        given, taken = list[str](), list[str]()
        for name in dict.fromkeys(SLOT.findall(text)):
            if name not in slots.mentions or (name in slots.in_memory and not self.is_shared(name, region)):
                continue  # an inner region's closure, or its own scratch
            if name in slots.in_memory and _elements(b.slots[name].type) > _MOST_COPIED:
                values[name] = "ptr"
                continue
            given += [name] * slots.is_live(name, [entry])
            is_written = name in slots.in_memory or name in stored
            taken += [name] * (is_written and slots.is_live(name, exits))
        closure = _Closure({"exit": "i64", **values, **{name: b.slots[name].type for name in (*given, *taken)}})

        b.lines, b.open = [], True  # the piece
        for name in values:
            closure.get(b, "%piece", name, into=name)
        for name in given:
            b.store(closure.get(b, "%piece", name), Value(name, "ptr"))
        b.jump(entry)
        b.lines += lines
        for number, label in enumerate(exits):
            b.begin(label)
            closure.put(b, "%piece", "exit", word(number))
            b.jump(f"after.{entry}")
        b.begin(f"after.{entry}")
        for name in taken:
            closure.put(b, "%piece", name, b.load(Value(name, "ptr"), closure.types[name]))
        b.end("ret void")
        piece = self.define(
            f"(ptr %context, ptr noalias %piece, i64) noinline #0 {{\n{b.text(but=values)}\n}}", region.need
        )

        b.lines, b.open = [], False  # and its call
        b.begin(entry)
        at = b.alloca(closure.layout, initial="").name
        for name, type in values.items():
            closure.put(b, at, name, Value(name, type))
        for name in given:
            closure.put(b, at, name, b.load(Value(name, "ptr"), closure.types[name]))
        b.call(fetch(b, piece).name, "void", CONTEXT, Value(at, "ptr"), word(0))
        for name in taken:
            b.store(closure.get(b, at, name), Value(name, "ptr"))
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(exits) if number)
        b.end(f"switch {closure.get(b, at, 'exit')}, label %{EXIT} [ {cases} ]")
        return b.lines


class _Closure:
    """Nothing in it is aligned, so that wide vectors ask nothing of the stack."""

    def __init__(self, types: dict[str, str]) -> None:
        self.types = types
        *starts, words = accumulate((_words(type) for type in types.values()), initial=0)
        self.starts, self.layout = dict(zip(types, starts, strict=True)), f"[{words} x i64]"

    def field(self, b: Builder, at: str, name: str) -> Value:
        return b.offset(Value(at, "ptr"), self.starts[name], "i64")

    def put(self, b: Builder, at: str, name: str, value: Value) -> None:
        b.store(value, self.field(b, at, name), align=1)

    def get(self, b: Builder, at: str, name: str, into: str = "") -> Value:
        value = Value(into or b.fresh("%v"), self.types[name])
        b.do(f"{value.name} = load {value.type}, {self.field(b, at, name)}, align 1")
        return value


def _elements(type: str) -> int:
    return math.prod(int(count) for count in _COUNT.findall(type))


def _words(type: str) -> int:
    """Enough for a value of this type. Masks of many lanes are integers of as many bits."""
    bits = int(found[1]) if (found := re.search(r"\bi(\d+)", type)) else 64
    return _elements(type) * -(-bits // 64)
