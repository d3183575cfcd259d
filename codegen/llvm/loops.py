"""Sends each loop to the code that emits its kind, and emits threaded ones as tasks for the pool."""

from __future__ import annotations

from hybrid.codegen.image import symbol_of
from hybrid.codegen.instructions.builder import Value, llvm_type, word
from hybrid.codegen.instructions.memory import Descriptor
from hybrid.codegen.llvm.expressions import STATUS
from hybrid.codegen.llvm.lanes import VectorLoops
from hybrid.codegen.llvm.pieces import CONTEXT, fetch
from hybrid.ir import nodes as n
from hybrid.ir.analysis.lanes import diverges
from hybrid.ir.traverse import bound_in, read_in


class Emitter(VectorLoops):
    """Emits one native function."""

    def loop(self, stmt: n.For | n.While) -> None:
        if self.lanes > 1 and diverges(stmt, self.varying):
            self.divergent_loop(stmt)
        elif isinstance(stmt, n.While):
            self.while_loop(stmt)
        elif stmt.threaded:
            self.fork(stmt)
        elif stmt.lanes > 1:
            self.vector_loop(stmt)
        else:
            self.serial_loop(stmt)

    def fork(self, loop: n.For) -> None:
        """A threaded loop counts tasks from 0. Each gets the variables that it reads in a closure."""
        b, task = self.b, Emitter(self.unit)
        private = bound_in((loop,))
        shared = [variable for variable in read_in(loop.body) if variable not in private]
        sizes = [Descriptor.words(variable.type) if isinstance(variable, n.Array) else 1 for variable in shared]
        closure = b.alloca(f"[{sum(sizes) + 1} x i64]", initial="")
        for position, variable in enumerate(shared):
            here = b.offset(closure, sum(sizes[:position]), "i64")
            there = task.b.offset(Value("%closure", "ptr"), sum(sizes[:position]), "i64")
            if isinstance(variable, n.Array):
                descriptor = self.array(variable)
                descriptor.write(b, here)
                task.arrays[variable] = Descriptor.read(task.b, variable.type, there, descriptor)
            else:
                b.store(self.value(variable), here)
                task.values[variable] = task.b.load(there, llvm_type(variable.type))
        task.values[loop.var] = Value("%task", "i64")
        task.block(loop.body)
        text = f"(ptr %context, ptr noalias %closure, i64 %task) noinline #0 {{\n{task.finish()}\n}}"
        piece = self.unit.define(text)
        code = fetch(b, piece) if self.unit.in_pieces else Value(f"@{symbol_of(piece)}", "ptr")
        count = self.value(loop.stop)
        alone = b.compare("eq", count, 1)
        with b.when(alone):
            b.call(code.name, "void", CONTEXT, closure, word(0))
            self.burn(word(self.tankful // 8))  # it has a tank of its own, and may have used nearly all without a poll
        with b.when(b.negate(alone)):
            self.runtime("run_tasks", "i64", CONTEXT, code, closure, count)
        self.leave_if_stopped(self.context(STATUS))
        self.poll()
