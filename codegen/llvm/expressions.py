"""Where variables live in one native function, and how expressions are evaluated there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from hybrid.codegen.image import Need, Piece, Site
from hybrid.codegen.instructions import arithmetic, short_floats
from hybrid.codegen.instructions.access import Access
from hybrid.codegen.instructions.builder import Value, llvm_type, word
from hybrid.codegen.instructions.masks import MaskBuilder
from hybrid.codegen.instructions.memory import Descriptor, Operand, Ramp, as_value, known
from hybrid.codegen.llvm.pieces import CONTEXT
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import effects
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.errors import InternalError, Span
from hybrid.ir.report import Subject
from hybrid.ir.target import Options, Target
from hybrid.ir.traverse import statements
from hybrid.ir.types import ScalarType

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}

# Words of the context that kernels read; see runtime/core.ll.
STATUS, THREADS, TALLIES = range(3)


@dataclass
class Unit:
    """What the functions of one LLVM module share."""

    function: n.Function
    options: Options
    target: Target
    in_pieces: bool  # see Note [Pieces]
    declarations: dict[str, None] = field(default_factory=dict)
    definitions: list[Piece] = field(default_factory=list)  # piece 1 and on, each from its parameters
    metadata: list[str] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    tallies: dict[str, int] = field(default_factory=dict)
    positions: dict[Span, int] = field(default_factory=dict)

    races: int = 0
    scalar_loops: list[Subject] = field(default_factory=list)  # the hot ones, which are left to LLVM

    def __post_init__(self) -> None:
        body = self.function.body
        self.mutable = reassigned(body, self.function.params)
        self.escaping = {array for stmt in statements(body) for array in effects(stmt).shares}

    def define(self, text: str, need: Need = "always") -> int:
        self.definitions.append(Piece(text, need))
        return len(self.definitions)


class Scope:
    """A variable that is set once is an SSA value. Any other has a stack slot, which LLVM promotes."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.b = MaskBuilder(unit.declarations, unit.positions if unit.options.debug else None)
        self.values: dict[n.Var, Operand] = {}
        self.arrays: dict[n.Array, Descriptor] = {}
        self.in_memory: dict[n.Array, Value] = {}  # the descriptors that came as arguments
        self.slots: dict[tuple[n.Var | n.Array, int], Value] = {}
        # Inside a vector loop:
        self.lanes = 1
        self.varying: frozenset[Variable] = frozenset()
        self.mask: Value | None = None  # the lanes that are running
        self.unsure = 0  # how many lanes of a tile may be past the end of the loop
        self.around_loops = False  # outside the innermost loops, which take the time
        self.diverged = False  # whether lanes outside the mask will run again
        self.per_lane: dict[n.Array, Descriptor] = {}  # for an array that the loop makes: one with an axis of lanes
        self.read_ahead: dict[n.Load, Value] = {}

    def context(self, position: int, element: str = "i64") -> Value:
        return self.b.load(self.b.offset(CONTEXT, position, "i64"), element)

    def width(self, var: n.Var) -> int:
        return self.lanes if var in self.varying else 1

    def slot(self, var: n.Var) -> Value:
        lanes = self.width(var)
        if (var, lanes) not in self.slots:
            self.slots[var, lanes] = self.b.alloca(llvm_type(var.type), lanes)
        return self.slots[var, lanes]

    def field(self, array: n.Array, position: int) -> Value:
        """The slot for one word of its descriptor."""
        if (array, position) not in self.slots:
            self.slots[array, position] = self.b.alloca("i64" if position else "ptr")
        return self.slots[array, position]

    def assign(self, var: n.Var, operand: Operand) -> None:
        if var not in self.unit.mutable:
            self.values[var] = operand
            return
        value = as_value(self.b, operand, self.width(var))
        if self.mask and self.diverged:
            value = self.b.select(self.mask, value, self.value(var))
        self.b.store(value, self.slot(var))

    def bind(self, array: n.Array, descriptor: Descriptor) -> None:
        if array in self.unit.mutable:
            for position, value in enumerate((descriptor.data, *descriptor.fields)):
                self.b.store(value, self.field(array, position))
        else:
            self.arrays[array] = descriptor

    def array(self, array: n.Array) -> Descriptor:
        return self.arrays.get(array) or Descriptor.gather(self.b, array.type, partial(self.field, array))

    def access(self, element: n.Load) -> Access:
        indices = [self.operand(index) for index in element.indices]
        unsure, mask = 0 if self.diverged else self.unsure, self.mask
        if array := self.per_lane.get(element.array):  # every lane has the elements that any has
            mask = mask if any(index.lanes > 1 for index in indices) else None
            indices.append(Ramp(word(0), 1, self.lanes))
        array = array or self.array(element.array)
        return Access(self.b, self.unit.target, array, indices, mask, unsure, self.around_loops)

    def value(self, expr: n.Expr, lanes: int = 0) -> Value:
        return as_value(self.b, self.operand(expr), lanes)

    def alike(self, operands: list[Operand]) -> list[Value]:
        lanes = max(operand.lanes for operand in operands)
        return [as_value(self.b, operand, lanes) for operand in operands]

    def lowering(self, type: ScalarType) -> arithmetic.Arithmetic:
        return arithmetic.Arithmetic(self.b, type, self.unit.options.fastmath, self.unit.target.fma)

    def operand(self, expr: n.Expr) -> Operand:
        b = self.b
        match expr:
            case n.Var():
                return self.values.get(expr) or b.load(self.slot(expr), llvm_type(expr.type), self.width(expr))
            case n.Const(number, type):
                return short_floats.number(number, type)
            case n.Op(name, args, checked=False):
                operands = [self.operand(arg) for arg in args]
                special = self.ramp(name, operands) or self.ramp_test(name, operands)
                return special or self.lowering(args[0].type).apply(name, *self.alike(operands))
            case n.Cast(value, type, checked=False):
                if value.type.name == type.name:
                    return self.operand(value)
                return arithmetic.cast(b, self.value(value), value.type, type, self.unit.target)
            case n.Select(condition, if_true, if_false):
                return b.select(*self.alike([self.operand(part) for part in (condition, if_true, if_false)]))
            case n.Load(rules=()):
                return (self.read_ahead.get(expr) if self.read_ahead else None) or self.access(expr).load()
            case n.Extent(array, axis):
                return (self.per_lane.get(array) or self.array(array)).shape[axis]
            case n.Disjoint(arrays, leading):
                parts = [part for array in arrays for part in self.spilled(array)]
                if len(arrays) > 2:
                    table = b.alloca(f"[{len(parts)} x i64]", initial="")
                    for position, part in enumerate(parts):
                        b.store(part, b.offset(table, position, "i64"))
                    counts = word(len(arrays)), word(leading)
                    return b.external("hybrid_all_disjoint", "i1", table, *counts, attributes="nounwind memory(read)")
                name = "hybrid_disjoint" if len(arrays) == 2 else "hybrid_distinct"
                return b.external(name, "i1", *parts, attributes="nounwind willreturn memory(argmem: read)")
            case n.Dense(array, ()):
                return self.array(array).is_dense(b)
            case n.Dense(array, shape):
                return self.restrided(array, [self.value(extent) for extent in shape])[0]
            case n.ThreadCount():
                return self.context(THREADS)
        raise InternalError(f"{expr} reached code generation")

    def spilled(self, array: n.Array) -> tuple[Value, Value, Value]:
        """A descriptor in memory, its rank, and its element's size."""
        at = self.in_memory.get(array)
        if not at or array in self.unit.mutable:
            at = self.b.alloca(f"[{Descriptor.words(array.type)} x i64]", initial="")
            self.array(array).write(self.b, at)
        return at, word(array.type.rank), word(array.type.element.size)

    def restrided(self, array: n.Array, shape: Sequence[Value]) -> tuple[Value, list[Value]]:
        """Whether a view of the array can have this shape, and its strides if so."""
        b, rank = self.b, len(shape)
        words = b.alloca(f"[{2 * rank + 1} x i64]", initial="")
        for axis, extent in enumerate(shape, 1):
            b.store(extent, b.offset(words, axis, "i64"))
        fits = b.external("hybrid_restride", "i1", *self.spilled(array), words, word(rank), attributes="nounwind")
        return fits, [b.load(b.offset(words, 1 + rank + axis, "i64"), "i64") for axis in range(rank)]

    def ramp_test(self, name: str, operands: list[Operand]) -> Value | None:
        """Compares consecutive integers with one value in a few scalar steps, since the answer is a run of bits."""
        if name not in _MIRRORED or not self.unit.target.cheap_masks:
            return None
        b, (x, y) = self.b, operands
        if isinstance(y, Ramp):
            name, x, y = _MIRRORED[name], y, x
        if not isinstance(x, Ramp) or x.step != 1 or not isinstance(y, Value) or y.lanes > 1:
            return None

        def lanes_below(count: Value) -> Value:
            bits = b.convert("trunc" if x.lanes <= 64 else "zext", count, f"i{x.lanes}")
            run = b.binary("sub", b.binary("shl", b.like(bits, 1), bits), 1)
            return b.select(b.compare("ult", count, x.lanes), run, -1)

        # The values that pass go from `low` up to `high`, around the circle of int64.
        low, high = (word(-(2**63)), y) if name in ("lt", "ge") else (b.binary("add", y, 1), word(-(2**63)))
        low, high = b.binary("sub", low, x.first), b.binary("sub", high, x.first)
        run = b.binary("xor", lanes_below(low), lanes_below(high))
        inverted = b.compare("ult" if name in ("lt", "gt") else "uge", high, low)
        run = b.binary("xor", run, b.convert("sext", inverted, run.element))
        return b.make(f"bitcast {run} to <{x.lanes} x i1>", "i1", x.lanes)

    def ramp(self, name: str, operands: list[Operand]) -> Ramp | None:
        if name not in ("add", "sub", "mul", "neg") or not any(isinstance(operand, Ramp) for operand in operands):
            return None
        if any(isinstance(operand, Value) and operand.lanes > 1 for operand in operands):
            return None
        if name == "neg":
            name, operands = "sub", [word(0), *operands]
        x, y = (operand if isinstance(operand, Ramp) else Ramp(operand, 0, 1) for operand in operands)
        if name == "mul":
            x, y = (y, x) if x.lanes == 1 else (x, y)
            if y.lanes > 1 or (factor := known(y.first)) is None:
                return None
            step = x.step * factor
        else:
            step = x.step + y.step if name == "add" else x.step - y.step
        return Ramp(self.b.binary(name, x.first, y.first), step, self.lanes)
