"""Executing statements."""

from __future__ import annotations

import ast
import importlib
from dataclasses import replace
from functools import partial, singledispatch
from typing import NoReturn

from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import arrays, indexing, iteration, operators, picking, text, views
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.indexing import Part
from hybrid.frontend.operations.joins import branch
from hybrid.frontend.operations.overrides import call_override, override, refuse_overrides
from hybrid.frontend.operations.variables import bind, in_order, keepable, look_up, settle, snapshot
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.liveness import bound_names
from hybrid.frontend.state.scope import Edge, Jump
from hybrid.frontend.state.values import (
    NONE,
    Either,
    Group,
    Known,
    Lazy,
    Scalar,
    Stored,
    Value,
    describe,
    is_kind,
    modest,
    operands_of,
    pack,
    shape_of,
)
from hybrid.frontend.syntax import functions, loops, signatures
from hybrid.frontend.syntax.expressions import evaluate_all, for_each_subscript, read_subscript, subscript_operands
from hybrid.ir import build
from hybrid.ir import nodes as n

_UNSUPPORTED: dict[type[ast.stmt], tuple[str, ...]] = {
    ast.Try: ("`try`", "Test for the condition with `if`, or catch the exception outside the kernel."),
    ast.TryStar: ("`try`", "Test for the condition with `if`, or catch the exception outside the kernel."),
    ast.With: ("`with`", "Put it around the call of the kernel."),
    ast.Match: ("`match`", "Use `if` and `elif`."),
    ast.ClassDef: ("`class`", "Define it outside the kernel."),
    ast.Global: (
        "`global`",
        "Globals can be read without it. To change one, return the value or store it in an array.",
    ),
    ast.Nonlocal: ("`nonlocal`", "Return the new value, or store it in an array."),
}


@singledispatch
def execute(node: ast.stmt, cx: Context) -> None:
    subject, *advice = _UNSUPPORTED.get(type(node), ("this kind of statement",))
    raise cx.error(f"{subject} is not supported", *advice)


@execute.register
def _pass(node: ast.Pass, cx: Context) -> None:
    pass


@execute.register
def _expression(node: ast.Expr, cx: Context) -> None:
    settle(cx, arrays.in_memory(cx, cx.evaluate(node.value)))


@execute.register
def _definition(node: ast.FunctionDef, cx: Context) -> None:
    if node.decorator_list:
        raise cx.error("a function inside a kernel cannot have a decorator", "It is compiled without one.")
    bind(cx, node.name, functions.closure(cx, node))


@execute.register
def _import(node: ast.Import | ast.ImportFrom, cx: Context) -> None:
    def module(name: str) -> Known:
        try:
            return Known(importlib.import_module(name, cx.scope.home.function.__globals__.get("__package__")))
        except (ImportError, TypeError) as error:
            raise cx.error(str(error)) from None

    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            value = attributes.attribute(cx, module("." * node.level + (node.module or "")), alias.name)
        else:
            value = module(alias.name)
            value = value if alias.asname else module(alias.name.partition(".")[0])
        bind(cx, alias.asname or alias.name.partition(".")[0], value)


# Assignment


@execute.register
def _assignment(node: ast.Assign | ast.AnnAssign, cx: Context) -> None:
    if node.value is None:
        return
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    position = len(cx.block)
    value = cx.evaluate(node.value)
    if len(targets) == 1 and isinstance(targets[0], ast.Name):
        bind(cx, targets[0].id, value, since=position)
        return
    if len(targets) > 1:
        value = snapshot(cx, value, bound_names(*targets))
    for target in targets:
        assign(cx, target, value)


def assign(cx: Context, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        bind(cx, target.id, value)
        return
    with cx.at(target):
        if isinstance(target, ast.Tuple | ast.List):
            items = snapshot(cx, pack(*_unpack(cx, target.elts, value)), bound_names(target))
            assert isinstance(items, Group)
            for part, item in zip(target.elts, items.items, strict=True):
                assign(cx, part.value if isinstance(part, ast.Starred) else part, item)
            return
        value, (base, parts) = in_order(cx, value, lambda: _operands(cx, target))
    if is_kind(base) and base.cls is not Either:  # a list may hold None as it is
        _store(cx, target, base, parts, value)
    else:
        for_each_subscript(cx, partial(_store, cx, target), base, parts, value)


def _operands(cx: Context, target: ast.expr) -> tuple[Value, list[Part]]:
    """Of an item or a field that is to change."""
    with cx.at(target):
        if isinstance(target, ast.Attribute):
            if is_kind(owner := cx.evaluate(target.value)) and override(cx, owner, "__setattr__"):
                return owner, [Part(Known(target.attr))]
            if isinstance(owner, Stored) and owner.element.is_complex and target.attr in ("real", "imag"):
                return views.part_of(cx, owner, target.attr), [Part(indexing.ELLIPSIS)]
            raise cx.error("a kernel cannot assign to an attribute", "Return the value, or store it in an array.")
        assert isinstance(target, ast.Subscript)
        base = cx.evaluate(target.value)
        if is_kind(base) and getattr(base.cls, "python_class", list) is not list:
            base, key = in_order(cx, base, lambda: cx.evaluate(target.slice))
            return base, [Part(key)]
        base, parts = subscript_operands(cx, target, base)
        if isinstance(base, Group) and len(parts) > 1 and isinstance(target.slice, ast.Tuple):  # `arrays[k, i]`
            base, parts = indexing.subscript(cx, base, parts[:1]), parts[1:]
        return base, parts


def _store(cx: Context, target: ast.expr, base: Value, parts: list[Part], value: Value) -> Value:
    with cx.at(target):
        if is_kind(base) and call_override(cx, base, "__setitem__", indexing.key_of(parts), value) is not None:
            return NONE
        array = indexing.writable(cx, base)
        if picking.picks(array, parts):
            picking.assign(cx, array, parts, value)
            return NONE
        place = indexing.locate(cx, array, parts)
    if isinstance(place, n.Load):
        indexing.store_element(cx, place, value)
    else:
        arrays.store(cx, place, value)
    return NONE


def _unpack(cx: Context, targets: list[ast.expr], value: Value) -> list[Value]:
    stars = [i for i, target in enumerate(targets) if isinstance(target, ast.Starred)]
    wanted, value = len(targets) - len(stars), scalars.present(cx, value)
    if is_kind(value) and not stars:
        steps = iteration.plan(cx, value)
        length = scalars.natural(cx, steps.counts[0])
        cx.check(
            scalars.op(cx, "eq", length, build.lift(wanted)), ValueError, f"expected {wanted} values, got ", length
        )
        return [steps.item([Known(i)]) for i in range(wanted)]
    if isinstance(value, Stored | Lazy) and value.shape and not stars and isinstance(shape_of(value)[0], Scalar):
        refuse_overrides(cx, value, "__iter__")
        array, length = arrays.stored(cx, value), value.shape[0]
        right = scalars.op(cx, "eq", length, scalars.natural(cx, Known(wanted)))
        cx.check(right, ValueError, f"expected {wanted} values to unpack, got ", length)
        return [indexing.row(cx, array, [Known(i)]) for i in range(wanted)]
    items = list(iteration.items_of(cx, value))
    if len(items) < wanted or (len(items) > wanted and not stars):
        cx.misfit(ValueError, f"expected {'at least ' * len(stars)}{wanted} values to unpack, got {len(items)}")
    for star in stars:
        rest = slice(star, star + len(items) - wanted)
        items[rest] = [iteration.new_list(cx, pack(*items[rest]))]
    return items


@execute.register
def _augmented(node: ast.AugAssign, cx: Context) -> None:
    symbol, target = operators.SYMBOLS[type(node.op)], node.target
    if not isinstance(target, ast.Name):
        for_each_subscript(cx, partial(_update_item, cx, node), *_operands(cx, target))
        return
    with cx.at(target):
        old = look_up(cx, target.id)
    old, operand = in_order(cx, old, lambda: cx.evaluate(node.value))
    if (result := each_case(cx, partial(operators.updated, cx, symbol), old, operand)) is not old:
        assign(cx, target, result)


def _update_item(cx: Context, node: ast.AugAssign, base: Value, parts: list[Part]) -> Value:
    symbol, target = operators.SYMBOLS[type(node.op)], node.target
    with cx.at(target):
        array = None if is_kind(base) else indexing.writable(cx, base)
        if array and not picking.picks(array, parts):
            place = indexing.locate(cx, array, parts)
        else:  # it is read, changed and stored again, so an index that is repeated counts once
            kept = snapshot(cx, pack(array or base, *(part.value for part in parts)), bound_names(node.value))
            assert isinstance(kept, Group)
            base, parts = kept.items[0], [replace(p, value=v) for p, v in zip(parts, kept.items[1:], strict=True)]
            old, place = snapshot(cx, read_subscript(cx, base, parts), ()), None
    if isinstance(place, n.Load):
        _update_element(cx, place, symbol, node.value)
        return NONE
    old, operand = in_order(cx, place or old, lambda: cx.evaluate(node.value))
    result = each_case(cx, partial(operators.updated, cx, symbol), old, operand)
    return NONE if place else _store(cx, target, base, parts, result)


def _update_element(cx: Context, target: n.Load, symbol: str, operand_node: ast.expr) -> None:
    parts = pack(Scalar(target), Stored(target.array, ()), *map(Scalar, target.indices))
    kept, operand = in_order(cx, parts, lambda: cx.evaluate(operand_node))
    old, array, *indices = operands_of(kept)
    assert isinstance(array, n.Array) and not isinstance(old, n.Array)
    target = replace(target, array=array, indices=tuple(i for i in indices if not isinstance(i, n.Array)))
    indexing.store_element(cx, target, operators.binary(cx, symbol, Scalar(old), operand))


@execute.register
def _delete(node: ast.Delete, cx: Context) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            base, parts = _operands(cx, target)
            indexing.let_grow(cx, base)
            if is_kind(base) and call_override(cx, base, "__delitem__", indexing.key_of(parts)) is not None:
                continue
        if not isinstance(target, ast.Name):
            raise cx.error("only a name, or an item of a list or a dict, can be deleted")
        cx.evaluate(target)
        del cx.scope.variables[target.id]


# Control


@execute.register
def _if(node: ast.If, cx: Context) -> None:
    def side(body: list[ast.stmt]) -> Value:
        cx.execute(body)
        return NONE

    test, scope = cx.condition(node.test), cx.scope
    returns = len(scope.returns)
    try:
        branch(cx, test, lambda: side(node.body), lambda: side(node.orelse), scope.liveness.after[node])
    finally:
        if isinstance(test, Scalar) and len(scope.returns) > returns:
            scope.return_origins |= modest(test.origins) or set()


@execute.register
def _for(node: ast.For, cx: Context) -> None:
    loops.for_loop(cx, node)


@execute.register
def _while(node: ast.While, cx: Context) -> None:
    loops.while_loop(cx, node)


def jump(cx: Context, edges: list[Edge], value: Value = NONE) -> NoReturn:
    edges.append(Edge([], cx.scope.variables, value))
    cx.emit(Jump(edges[-1]))
    raise Unreachable


@execute.register
def _break(node: ast.Break, cx: Context) -> None:
    jump(cx, cx.scope.loops[-1].breaks)


@execute.register
def _continue(node: ast.Continue, cx: Context) -> None:
    jump(cx, cx.scope.loops[-1].continues)


@execute.register
def _return(node: ast.Return, cx: Context) -> None:
    value = keepable(cx, cx.evaluate(node.value)) if node.value else NONE
    jump(cx, cx.scope.returns, signatures.converted(cx, value, cx.scope.result_form))


@execute.register
def _raise(node: ast.Raise, cx: Context) -> None:
    if node.exc is None:
        raise cx.error("a bare `raise` is not supported", "Name the exception.")
    call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
    error, *args = evaluate_all(cx, [call.func, *call.args])
    if not (isinstance(error, Known) and isinstance(error.value, type) and issubclass(error.value, BaseException)):
        raise cx.error(f"only a class of exception can be raised, but this is {describe(error)}")
    if len(args) > 1 or call.keywords:
        raise cx.error("an exception can be given only a message", "Put the values in an f-string.")
    cx.emit(n.Raise(n.Fault(error.value, text.to_ir(cx, args[0]) if args else ())))
    raise Unreachable


@execute.register
def _assert(node: ast.Assert, cx: Context) -> None:
    test = cx.condition(node.test)

    def fail() -> NoReturn:
        cx.emit(n.Raise(n.Fault(AssertionError, text.to_ir(cx, cx.evaluate(node.msg)) if node.msg else ())))
        raise Unreachable

    branch(cx, test, lambda: NONE, fail)
    match cx.block[-1:]:
        case [n.If(condition, (), (n.Raise(fault),))] if isinstance(test, Scalar):
            cx.block[-1] = n.Check(condition, fault, span=cx.span)
