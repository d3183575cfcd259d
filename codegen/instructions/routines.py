"""Writes the routines of `ir/maths` as LLVM, at any vector width."""

from __future__ import annotations

from dataclasses import replace

from hybrid.codegen.instructions.builder import Builder, Value, literal, vector_of
from hybrid.ir import record
from hybrid.ir.maths.steps import Routine, Term

_WIDEST_CALL = 16  # lanes. A wider function would only spill, and take longer to compile


@record
class Routines:
    b: Builder
    fused: bool  # whether a multiply-add may be rounded once, which changes bits

    def inline(self, routine: Routine, *args: Value) -> Value:
        values = dict(zip(routine.parameters, args, strict=True))
        for term in routine.steps:
            values[term] = self._step(term, [values[operand] for operand in term.operands], args[0].lanes)
        return values[routine.steps[-1]]

    def call(self, routine: Routine, *args: Value) -> Value:
        """Defines a function for this width, if the module has none yet."""
        b, lanes, element = self.b, args[0].lanes, routine.steps[-1].type
        if lanes > _WIDEST_CALL and lanes % 2 == 0:
            halves = list(range(lanes // 2)), list(range(lanes // 2, lanes))
            return b.concatenated([self.call(routine, *(b.shuffle(arg, half) for arg in args)) for half in halves])
        name = f"@maths.{routine.name}.{lanes}{'.fused' * self.fused}"
        parameters = [Value(f"%x{position}", arg.element, lanes) for position, arg in enumerate(args)]
        head = f"define internal {vector_of(element, lanes)} {name}({', '.join(map(str, parameters))})"
        if not any(text.startswith(head) for text in b.declarations):
            inner = replace(self, b=Builder(b.declarations))
            by_lane = lanes > 1 and any(term.step == "look_up" for term in routine.steps)
            inner.b.end(f"ret {(inner._by_lane if by_lane else inner.inline)(routine, *parameters)}")
            b.declarations[f"{head} noinline willreturn memory(none) #0 {{\n{inner.b.text()}\n}}"] = None
        return b.call(name, element, *args, lanes=lanes)

    def _by_lane(self, routine: Routine, *args: Value) -> Value:
        b, lanes, element = self.b, args[0].lanes, routine.steps[-1].type
        counter, results = b.alloca("i64"), b.alloca(element, lanes)
        loop, done = b.fresh("lane"), b.fresh("done")
        b.begin(loop)
        lane = b.load(counter, "i64")
        b.store(self.call(routine, *(b.lane(arg, lane) for arg in args)), b.offset(results, lane, element))
        b.store(following := b.binary("add", lane, 1), counter)
        b.branch(b.compare("ult", following, lanes), loop, done)
        b.begin(done)
        return b.load(results, element, lanes)

    def _instead(self, routine: Routine, condition: Value, usual: Value, *args: Value) -> Value:
        b, condition = self.b, self.b.frozen(condition)
        return b.unless(
            b.any(condition), usual, lambda: b.select(condition, self.call(routine, *map(b.frozen, args)), usual)
        )

    def _look_up(self, table: tuple[float, ...], index: Value) -> Value:
        name = f"@maths.table.{hash(table) % 2**64:x}"
        items = ", ".join(str(literal(item, "double")) for item in table)
        self.b.declarations[f"{name} = private unnamed_addr constant [{len(table)} x double] [{items}]"] = None
        return self.b.load(self.b.offset(Value(name, "ptr"), index, "double"), "double")

    def _step(self, term: Term, operands: list[Value], lanes: int) -> Value:
        b, step = self.b, term.step
        match step:
            case "constant":
                return literal(term.detail, term.type, lanes)
            case "multiply_add" if self.fused:
                return b.intrinsic("fma", *operands)
            case "multiply_add":
                return b.binary("fadd", b.binary("fmul", *operands[:2]), operands[2])
            case "olt" | "ogt" | "oeq" | "uge":
                return b.compare(step, *operands)
            case "fabs" | "sqrt" | "copysign":
                return b.intrinsic(step, *operands)
            case "bitcast" | "fpext" | "fptrunc":
                return b.convert(step, operands[0], term.type)
            case "fneg":
                return b.make(f"fneg {operands[0]}", term.type, lanes)
            case "select":
                return b.select(*operands)
            case "instead":
                return self._instead(term.detail, *operands)
            case "look_up":
                return self._look_up(term.detail, *operands)
        return b.binary(step, *operands)
