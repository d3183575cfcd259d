"""A kernel's gradient as a kernel: it makes the call, and then runs the adjoint on the inputs as they were."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import written_parameters
from hybrid.ir.derive.changes import like
from hybrid.ir.derive.memory import Memory
from hybrid.ir.derive.reverse.adjoint import Adjoint
from hybrid.ir.traverse import find, operands, statements
from hybrid.ir.types import ScalarType

OVERLAP = "cannot differentiate a call that writes to memory which it also has as {}: pass a copy"


def read_parameters(derivative: n.Function) -> list[int]:
    """The positions of the arrays whose contents it needs, and not just their shapes."""
    memory = Memory(derivative.body)
    elements = find(tuple(map(operands, statements(derivative.body))), n.Load)
    read = {*(memory(e.array) for e in elements), *(memory(view.base) for view in find(derivative.body, n.View))}
    return [at for at, param in enumerate(derivative.params) if memory(param) in read]


def saved_in_words(adjoint: Adjoint, names: Sequence[str], written: Sequence[int]) -> tuple[str, ...]:
    """`names` are those of the kernel's parameters."""
    needed = [at for at in read_parameters(adjoint.function) if at < len(names)]
    read, copied = (", ".join(f"`{names[at]}`" for at in needed if (at in written) == flag) for flag in (False, True))
    saved = [f"a copy of {copied}"] * bool(copied) + list(adjoint.tapes)
    return (
        *[f"The gradient reads {read} again."] * bool(read),
        *(("It saves:", *(f"    {line}" for line in saved)) if saved else ("It saves nothing.",)),
    )


def gradient_function(function: n.Function, adjoint: n.Function, names: Sequence[str], with_value: bool) -> n.Function:
    """For a function that returns one float, and its adjoint for that output."""
    span, written, needed = function.span, written_parameters(function), read_parameters(adjoint)
    params = [replace(param) for param in function.params]
    arrays = {at: param for at, param in enumerate(params) if isinstance(param, n.Array)}
    body: list[n.Stmt] = []
    on_entry = list(params)
    for at in written:
        for other in (other for other in arrays if other >= at or other not in written):
            apart = n.Disjoint(tuple(dict.fromkeys((arrays[at], arrays[other]))))
            which = f"both `{names[at]}` and `{names[other]}`" if other != at else f"two elements of `{names[at]}`"
            body.append(n.Check(apart, n.Fault(ValueError, (OVERLAP.format(which),)), span=span))
        if at in needed:
            array, shape = arrays[at], b.shape(arrays[at])
            copy = on_entry[at] = b.scratch(array.name, array.type.element, array.type.rank)
            body += n.Allocate(copy, shape, False, span=span), b.copy(copy, array, shape, span)
    (type,) = function.results
    value, gradients = like("value", type, unit_stride=False), [like("gradient", each) for each in adjoint.results]
    seed: n.Expr | n.Array
    if isinstance(type, ScalarType):
        seed = b.constant(1, type)
    else:
        seed = b.scratch("seed", type.element, 0)
        body += n.Allocate(seed, (), False, span=span), b.store(b.load(seed), b.constant(1, type.element))
    results = (*[value] * with_value, *gradients)
    body += (
        n.Call(function, tuple(params), (value,), span=span),
        n.Call(adjoint, (*on_entry, seed), tuple(gradients), span=span),
        n.Return(results, span=span),
    )
    return n.Function(f"{function.name}_grad", tuple(params), tuple(body), tuple(r.type for r in results), span, True)
