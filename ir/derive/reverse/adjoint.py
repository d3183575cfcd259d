"""The function from a kernel's inputs, and seeds for its outputs, to the gradients of those inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import holds_fma
from hybrid.ir.derive.changes import Steps, like
from hybrid.ir.derive.memory import active
from hybrid.ir.derive.normal import normal_form, output_types, reversible
from hybrid.ir.derive.prune import pruned
from hybrid.ir.derive.reverse.arenas import in_arenas
from hybrid.ir.derive.reverse.orders import ascending, one_sum_per_nest
from hybrid.ir.derive.reverse.seeds import read_in_place, with_plain_products
from hybrid.ir.derive.reverse.sweeps import Reverser
from hybrid.ir.derive.reverse.tapes import Ledger
from hybrid.ir.derive.reverse.winners import with_winners
from hybrid.ir.derive.slopes import change_type, nothing
from hybrid.ir.errors import Span
from hybrid.ir.passes.simplify import simplify
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.traverse import find, rewrite
from hybrid.ir.types import ArrayType


class Adjoint(NamedTuple):
    function: n.Function
    tapes: tuple[str, ...]  # what it keeps from its forward sweep, in words


def adjoint_function(function: n.Function, varied: Sequence[int], outputs: Sequence[int]) -> Adjoint:
    """It takes the parameters and a seed for each of these outputs, and gives the gradients of those `varied`."""
    every_type = output_types(function)
    types = [every_type[at] for at in outputs]
    seeds = [like("seed", type) for type in types]
    # An output is added to an array, whose adjoint is then the seed and is never written.
    sums = [b.scratch("seed", *((t.element, t.rank) if isinstance(t, ArrayType) else (t, 0))) for t in types]

    def deliver(values: Sequence[n.Expr | n.Array], span: Span) -> n.Block:
        return tuple(_added(total, values[at], span) for total, at in zip(sums, outputs, strict=True))

    ledger = Ledger()
    normal = reversible(with_winners(in_arenas(normal_form(function, deliver, filled=sums), ledger), ledger))
    sources = [function.params[at] for at in varied]
    reverser = Reverser(normal, active(normal.body, sources, sums), ledger)
    first, last = Steps(function.span), Steps(function.span)
    for param in function.params:
        if isinstance(param, n.Var) and param in reverser.active:
            first.set(reverser.of_var(param), nothing(param.type))
        elif isinstance(param, n.Array) and param in reverser.active:
            made = reverser.arrays[param] = b.scratch(
                f"{param.name}_grad", change_type(param.type.element), param.type.rank
            )
            first.add(n.Allocate(made, b.shape(param), zeroed=True))
    forward, reverse = reverser.sweeps(normal.body, normal.params)
    given = {reverser.of_array(total): seed for total, seed in zip(sums, seeds, strict=True)}

    def seeded(node: Any) -> Any:
        if isinstance(node, n.Load) and (seed := given.get(node.array)):
            return b.cast(seed if isinstance(seed, n.Var) else replace(node, array=seed), node.type)
        return node

    def gradient(param: n.Var | n.Array) -> n.Expr | n.Array:
        change = reverser.get(param)
        if isinstance(change, n.Array) and isinstance(param, n.Array) and change.type.element == param.type.element:
            return change
        return last.result(change, param)

    results = tuple(map(gradient, sources))
    body = pruned((*forward, *first.block, *rewrite(reverse, seeded), *last.block, n.Return(results)))
    wholes = {total: seed for total, seed in zip(sums, seeds, strict=True) if isinstance(seed, n.Array)}
    body = pruned(read_in_place(body, normal.body, wholes, reverser))
    tapes = _described(body, ledger)
    params, result_types = (*function.params, *seeds), tuple(result.type for result in results)
    adjoint = split_variables(n.Function(f"{function.name}_adjoint", params, body, result_types, function.span, True))
    adjoint = simplify(replace(adjoint, body=ascending(adjoint.body, reverser.mirrors)))
    body = one_sum_per_nest(with_plain_products(adjoint.body, seeds, holds_fma(normal.body)))
    return Adjoint(replace(adjoint, body=body), tapes)


def _added(total: n.Array, value: n.Expr | n.Array, span: Span) -> n.Stmt:
    def add(at: list[n.Var]) -> n.Stmt:
        term = b.load(value, *at) if isinstance(value, n.Array) else b.cast(value, total.type.element)
        return n.Store(b.load(total, *at), b.op("add", b.load(total, *at), term), span=span)

    return b.over(b.shape(value) if isinstance(value, n.Array) else (), add, span)


def _described(body: n.Block, ledger: Ledger) -> tuple[str, ...]:
    lasting = {stmt.array for stmt in body if isinstance(stmt, n.Allocate)}
    lines: dict[tuple[int, str], bool] = {}
    for made in find(body, n.Allocate):
        if made.array in ledger.subjects:
            what, span = ledger.subjects[made.array]
            key = span.frames()[0].line, what
            lines[key] = lines.get(key, False) or made.array in lasting
    return tuple(
        f"{what} (line {line}){'' if lasts else ', for one run of the block around it at a time'}"
        for (line, what), lasts in sorted(lines.items())
    )
