"""Forward mode: a tangent beside each variable and array that carries a derivative."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.derive.changes import Changes, Steps, like
from hybrid.ir.derive.memory import active
from hybrid.ir.derive.normal import normal_form, output_types
from hybrid.ir.derive.prune import pruned
from hybrid.ir.derive.slopes import carriers, change_type, inputs, nothing, slope
from hybrid.ir.errors import Span
from hybrid.ir.passes.inline import bindings
from hybrid.ir.traverse import map_blocks


def tangent_function(function: n.Function, varied: Sequence[int], outputs: Sequence[int]) -> n.Function:
    """Takes the parameters and a tangent for each of those `varied`, and gives the tangents of these outputs."""
    types = output_types(function)
    receivers = [like("result", types[at], unit_stride=False) for at in outputs]

    def deliver(values: Sequence[n.Expr | n.Array], span: Span) -> n.Block:
        return bindings(tuple(receivers), tuple(values[at] for at in outputs), span)

    *body, end = normal_form(function, deliver, returned=receivers).body
    assert isinstance(end, n.Return)
    sinks = [sink for value in end.values for sink in ([value] if isinstance(value, n.Array) else carriers(value))]
    sources = [function.params[at] for at in varied]
    given = [like(f"{param.name}_tangent", param.type) for param in sources]
    tangents = _Tangents(active(tuple(body), sources, sinks), "tangent")
    start: list[n.Stmt] = []
    for param in function.params:
        if param in tangents.active:
            start += tangents.entering(param, given[sources.index(param)] if param in sources else None)
    last = Steps(function.span)
    results = tuple(
        last.result(tangents.get(value) if isinstance(value, n.Array) else tangents.tangent(value, last), value)
        for value in end.values
    )
    block = pruned((*start, *tangents.block(tuple(body)), *last.block, n.Return(results)))
    params, types = (*function.params, *given), tuple(result.type for result in results)
    return n.Function(f"{function.name}_tangent", params, block, types, function.span, is_derived=True)


class _Tangents(Changes):
    def entering(self, param: Variable, given: Variable | None) -> n.Block:
        if isinstance(param, n.Var):
            assert not isinstance(given, n.Array)
            return (n.Assign(var := self.of_var(param), b.cast(given or nothing(param.type), var.type)),)
        array = self.of_array(param)
        if isinstance(given, n.Array) and given.type.element == array.type.element:
            return (b.alias(array, given),)
        made = n.Allocate(array, b.shape(param), zeroed=True)
        return (made, b.copy(array, given, b.shape(param))) if isinstance(given, n.Array) else (made,)

    def block(self, block: n.Block) -> n.Block:
        result: list[n.Stmt] = []
        for stmt in block:
            steps = Steps(stmt.span)
            match stmt:
                case n.Assign(var, value) if var in self.active:
                    steps.set(self.of_var(var), self.tangent(value, steps) or nothing(var.type))
                case n.Store(target, value) if target.array in self.active:
                    steps.set(self.of_element(target), self.tangent(value, steps) or nothing(target.type))
                case n.Allocate(array) if array in self.active:
                    steps.add(replace(stmt, array=self.of_array(array), zeroed=True))
                case n.Reserve(array) if array in self.active:
                    steps.add(replace(stmt, array=self.of_array(array)))
                case n.View(array, base) if array in self.active:
                    steps.add(replace(stmt, array=self.of_array(array), base=self.of_array(base)))
            result += *steps.block, map_blocks(stmt, self.block)
        return tuple(result)

    def tangent(self, expr: n.Expr, steps: Steps) -> n.Expr | None:
        if not self.reaches(expr):
            return None
        if isinstance(expr, n.Var | n.Load):
            return self.of_var(expr) if isinstance(expr, n.Var) else steps.name(self.of_element(expr))
        node, type = steps.shallow(expr), change_type(expr.type)
        terms = [
            slope(node, position, steps.name(expr))(b.cast(change, type))
            for position, operand in enumerate(inputs(expr))
            if operand and (change := self.tangent(operand, steps))
        ]
        return steps.name(b.combined("add", terms))
