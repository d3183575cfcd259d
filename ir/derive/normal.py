"""The form that is differentiated: one body, with no effect but on its own variables, that runs to its end.

A derivative is only ever run on inputs for which the kernel has just succeeded. So checks go, and so does printing.
Arguments that the kernel writes are copied, and their final contents count as further results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import Sharing, sources, written_parameters
from hybrid.ir.analysis.effects import Effect, having, may
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.derive.memory import Memory
from hybrid.ir.derive.prune import pruned
from hybrid.ir.errors import NOWHERE, CompileError, Span
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.passes.expose_checks import expose_checks
from hybrid.ir.passes.inline import inline_calls, remove_continues, without_jumps
from hybrid.ir.passes.simplify import simplified, simplify
from hybrid.ir.passes.split_variables import split_variables
from hybrid.ir.passes.unshelve import unshelve
from hybrid.ir.passes.views import resolve_views
from hybrid.ir.traverse import (
    bound_in,
    find,
    map_blocks,
    map_operands,
    rewrite,
    rewrite_statements,
    substitute,
    variables,
)
from hybrid.ir.types import BOOL, Type

Deliver = Callable[[Sequence[n.Expr | n.Array], Span], n.Block]
# For each enclosing statement: what is before it, and what is set in it.
Around = tuple[tuple[list[n.Stmt], dict[Variable, None]], ...]


def output_types(function: n.Function) -> tuple[Type, ...]:
    """Of its results, and then of the parameters that it writes."""
    return (*function.results, *(function.params[position].type for position in written_parameters(function)))


def normal_form(
    function: n.Function, deliver: Deliver, filled: Sequence[n.Array] = (), returned: Sequence[Variable] = ()
) -> n.Function:
    """`deliver` writes what stands for a `Return` of all outputs.

    It stores into the further parameters `filled`, or sets the variables that are `returned` at the very end.
    """
    written = [param for at in written_parameters(function) if isinstance(param := function.params[at], n.Array)]
    function = _with_plain_memory(remove_continues(inline_calls(expose_checks(function))))
    body, origins = function.body, sources(function)
    # A derivative may be given another layout than the kernel had.
    reshaped = {origin for view in find(body, n.View) if view.remap for origin in origins[view.base]}
    copied = [*written, *(param for param in function.params if isinstance(param, n.Array) and param in reshaped)]
    copies = {param: replace(param, type=replace(param.type, unit_stride=True)) for param in copied}
    outputs = [copies[param] for param in written]
    rebound = {p: replace(p) for p in bound_in(body) if p in function.params and isinstance(p, n.Array)}
    body = (*(b.alias(own, copies.get(p, p)) for p, own in rebound.items()), *substitute(body, copies | rebound))
    body += () if function.results else (n.Return(span=function.span),)
    body = without_jumps(body, Effect.RETURN, lambda stmt: deliver((*stmt.values, *outputs), stmt.span))
    for param, copy in copies.items():
        body = (n.Allocate(copy, b.shape(param), False), b.copy(copy, param, b.shape(param), function.span), *body)
    body = (*transparent(body), *[n.Return(tuple(returned))] * bool(returned))
    function = replace(function, params=(*function.params, *filled), body=body, results=())
    function = _simplified(function)  # which also turns `if ...: raise` into checks
    body = rewrite_statements(function.body, _without_effects)
    function = _simplified(replace(function, body=_without_overlap_tests(body, Memory(body))))
    frozen = {param for param in function.params if isinstance(param, n.Array) and param not in filled}
    body = simplified(function.body, reassigned(function.body, function.params), frozen)
    return split_variables(replace(function, body=pruned(body, filled)))


def _with_plain_memory(function: n.Function) -> n.Function:
    """With no shelves, and no views but those that every layout allows. A copy serves for the others, or nothing."""
    if may(function.body, Effect.SHELVE):
        function = unshelve(split_variables(function))
    for stmt in having(function.body, Effect.SHELVE):
        problem = "a list that holds arrays or lists, or that shares a name with another, has no derivative"
        raise CompileError(problem, stmt.span, "Use an array or a tuple.")
    for view in (view for view in find(function.body, n.View) if view.remap == "dtype"):
        problem = "a kernel that takes or gives complex or record arrays, or views another dtype, has no derivative"
        raise CompileError(problem, view.span, "Pass the parts or the fields as arrays of their own.")
    branches = [stmt for stmt in find(function.body, n.If) if _is_view_or_copy(stmt)]
    if len(branches) < len(find(function.body, n.Dense)) - len(find(tuple(find(function.body, n.Check)), n.Dense)):
        raise CompileError("a kernel that asks how an array lies in memory has no derivative", function.span)
    if not branches:
        return function
    sharing, views = Sharing(function.body, ()), {array: stmt for stmt in branches for array in bound_in(stmt.then)}
    own = {id(store) for stmt in branches for store in find(stmt, n.Store)}
    for store in find(function.body, n.Store):
        written = () if id(store) in own else (store.target.array, *sharing.partners(store, store.target.array))
        for array in views.keys() & written:
            problem = "this may be a view or a copy, and its memory is written later, so it has no derivative"
            raise CompileError(problem, views[array].span, "Take a `.copy()` first.")

    def copying(stmt: n.Stmt) -> n.Stmt | n.Block:
        return stmt.otherwise if isinstance(stmt, n.If) and _is_view_or_copy(stmt) else stmt

    return replace(function, body=rewrite_statements(function.body, copying))


def _is_view_or_copy(branch: n.If) -> bool:
    return isinstance(branch.condition, n.Dense) and branch.condition.only_saves_a_copy


def _simplified(function: n.Function) -> n.Function:
    return simplify(resolve_views(split_variables(function)))


def transparent(body: n.Block) -> n.Block:
    return rewrite_statements(body, lambda stmt: replace(stmt, opaque=False) if isinstance(stmt, n.View) else stmt)


def _without_effects(stmt: n.Stmt) -> n.Stmt | n.Block:
    if isinstance(stmt, n.For) and stmt.request and not stmt.var.temporary:
        return replace(stmt, request="")  # what suits a loop need not suit its derivative
    return () if isinstance(stmt, n.Check | n.Raise | n.Print | n.Breakpoint) else stmt


def _without_overlap_tests(body: n.Block, memory: Memory) -> n.Block:
    """Whatever is written is now the function's own."""

    def settled(node: Any) -> Any:
        if isinstance(node, n.Disjoint):
            return b.constant(len(set(map(memory, node.arrays))) == len(node.arrays), BOOL)
        return node

    return rewrite(body, settled)


def reversible(function: n.Function) -> n.Function:
    """Adds what the reverse sweep relies on.

    A loop is left only by an `if ...: break` at its end. Conditions, bounds, shapes and the subscripts of stores keep
    their values until their block ends. A costly operation has a variable, so that its derivative can use the result.
    """
    function = split_variables(replace(function, body=rewrite_statements(function.body, _with_one_exit)))
    return replace(function, body=_named(function.body, reassigned(function.body, function.params)))


def final_exit(loop: n.For | n.While) -> n.Block:
    """The `if ...: break` of a reversible loop, if it has one."""
    return loop.body[-1:] if may(loop.body[-1:], Effect.BREAK) else ()


def _with_one_exit(loop: n.Stmt) -> n.Stmt:
    if not isinstance(loop, n.For | n.While) or not may(loop.body, Effect.BREAK):
        return loop
    stop, span = b.temporary("stop", BOOL), loop.span
    body = without_jumps(loop.body, Effect.BREAK, lambda stmt: (n.Assign(stop, b.TRUE, span=stmt.span),))
    return replace(loop, body=(n.Assign(stop, b.FALSE, span=span), *body, n.If(stop, (n.Break(span=span),), span=span)))


def _is_costly(node: object) -> bool:
    if not isinstance(node, n.Op) or not node.type.is_float:
        return False
    return node.name in ("div", "sqrt") or INTRINSICS[node.name].transcendental


def _named(block: n.Block, changing: set[Variable], around: Around = ()) -> n.Block:
    result: list[n.Stmt] = []
    span = NOWHERE

    def name(expr: n.Expr, outer: Around = ()) -> n.Var:
        """As far out as it has the same value, so that a tape's shape is known there."""
        place = next((before for before, bound in outer if bound.keys().isdisjoint(variables(expr))), result)
        place.append(n.Assign(var := b.temporary("value", expr.type), expr, span=span))
        return var

    def steady(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(steady, part))
        if isinstance(part, n.Axis):
            return n.Axis(part.along, steady(part.extent), steady(part.step))
        is_steady = not find(part, n.Load) and changing.isdisjoint(variables(part))
        return part if is_steady or isinstance(part, n.Array) else name(part, () if find(part, n.Load) else around)

    for stmt in block:
        span = stmt.span
        if isinstance(stmt, n.Assign | n.Store):
            whole = stmt.value if isinstance(stmt, n.Assign) else None
            value = rewrite(stmt.value, lambda e, whole=whole: name(e) if _is_costly(e) and e is not whole else e)  # type: ignore[misc]
            stmt = replace(stmt, value=value)
            if isinstance(stmt, n.Store):
                stmt = substitute(stmt, {stmt.target: replace(stmt.target, indices=steady(stmt.target.indices))})
        elif isinstance(stmt, n.For | n.Allocate | n.View) or (type(stmt) is n.If and not may((stmt,), Effect.BREAK)):
            stmt = map_operands(stmt, steady)
        stmt = map_blocks(stmt, partial(_named, changing=changing, around=(*around, (result, bound_in((stmt,))))))
        result.append(stmt)
    return tuple(result)
