"""Assigning to an item of a list, as in `shape = list(a.shape); shape[axis] = 1`.

If a list can be reached by only one name, changing an item is the same as rebinding that name to a changed copy. The
statement is rewritten to do that, so that a short list can stay a tuple of values, of which some are constants.
"""

from __future__ import annotations

import ast
import copy
from dataclasses import replace
from functools import partial

from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import indexing, iteration, operators
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.folds import Embedded
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.operations.operators import updated
from hybrid.frontend.operations.variables import settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.liveness import bound_names
from hybrid.frontend.state.values import Group, Known, Scalar, Value, describe, is_kind, is_number, is_sequence, modest

# Functions that neither keep nor return the list that they are given.
_READERS = {"tuple", "list", "len", "any", "all", "print", "output_tensor", "allocate"}
_SHORT = 16  # items
_READING_MODULES = {"np", "numpy", "math"}


def with_lists_rebound(body: list[ast.stmt], parameters: set[str]) -> list[ast.stmt]:
    module = ast.Module(body, [])
    given_new = {target for node in ast.walk(module) for target in _given_new_lists(node)}
    made = {target.id for target in given_new} & bound_names(*body) - parameters
    private = {name for name in made if _is_private(name, module, given_new)}
    return _Rebind(private).visit(copy.deepcopy(module)).body if private else body


def _is_new_list(node: ast.expr) -> bool:
    match node:
        case ast.List() | ast.ListComp() | ast.Call(ast.Name("list")):
            return True
        case ast.BinOp(left, ast.Add() | ast.Mult(), right):
            return _is_new_list(left) or _is_new_list(right)
    return False


def _given_new_lists(node: ast.AST) -> list[ast.Name]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            starred = any(isinstance(each, ast.Starred) for each in (*targets, *values))
            pairs = [] if starred else list(zip(targets, values, strict=False))
        case ast.Assign([target], value) | ast.AnnAssign(target, value=ast.expr() as value):
            pairs = [(target, value)]
        case _:
            pairs = []
    return [target for target, value in pairs if isinstance(target, ast.Name) and _is_new_list(value)]


def _is_private(name: str, module: ast.Module, given_new: set[ast.Name]) -> bool:
    for parent in ast.walk(module):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Name) and node.id == name:
                safe = _only_reads(parent, module) if isinstance(node.ctx, ast.Load) else node in given_new
                if not safe:
                    return False
    return True


def _only_reads(parent: ast.AST, module: ast.Module) -> bool:
    match parent:
        case ast.Subscript() | ast.Starred() | ast.BinOp() | ast.Compare() | ast.FormattedValue():
            return True
        case ast.Assign([ast.Tuple() | ast.List()]):
            return True
        case ast.Call(ast.Name(function), args):
            return function in _READERS or (function in ("sum", "min", "max") and len(args) == 1)
        case ast.Call(ast.Attribute(ast.Name(package))):
            return package in _READING_MODULES
    # Nothing runs after the function's own `return`.
    returned = [node for node in ast.walk(module) if isinstance(node, ast.Return)]
    nested = any(isinstance(node, ast.FunctionDef) for node in ast.walk(module))
    return not nested and any(
        parent in (node, node.value) for node in returned if not isinstance(node.value, ast.Lambda)
    )


class _Rebind(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self.names = names

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        return self._rebound(node, node.targets[0], "") if len(node.targets) == 1 else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        return self._rebound(node, node.target, operators.SYMBOLS[type(node.op)])

    def _rebound(self, node: ast.Assign | ast.AugAssign, target: ast.expr, symbol: str) -> ast.AST:
        match target:
            case ast.Subscript(ast.Name(name) as old, key) if name in self.names:
                changed = ast.copy_location(Embedded(partial(_with_item, symbol), node.value, old, key), target)
                new = ast.copy_location(ast.Name(name, ast.Store()), old)
                return ast.copy_location(ast.Assign([new], changed), node)
        return node


def _with_item(symbol: str, cx: Context, value: Value, old: Value, key: Value) -> Value:
    is_long = is_sequence(old) and len(old.items) > _SHORT and not isinstance(key, Known)
    if is_long or isinstance(key, Group) or (symbol and is_sequence(old) and not all(map(is_number, old.items))):
        indexing.let_grow(cx, old)
    if is_kind(old):
        if symbol:
            value = updated(cx, symbol, indexing.subscript(cx, old, [indexing.Part(key)]), value)
        each_case(cx, lambda own: cx.call(attributes.attribute(cx, own, "__setitem__"), [key, value]), old)
        return old
    if not is_sequence(old):
        raise cx.error(f"this was taken for a list, but it is {describe(old)}", "Wrap it in np.array().")
    index = scalars.evaluated(cx, scalars.as_integer(cx, key, "an index"))
    if isinstance(index, Scalar) and all(origin.kind in ("value", "loop") for origin in index.origins or ()):
        cx.try_to_fix(modest(index.origins))
    current = settle(cx, indexing.subscript(cx, old, [indexing.Part(index)]))
    value = settle(cx, operators.binary(cx, symbol, current, value) if symbol else value)
    position = scalars.evaluated(cx, iteration.calculate(cx, "mod", index, Known(len(old.items))))

    def item(at: int) -> Value:
        chosen = truth(cx, operators.binary(cx, "==", position, Known(at)))
        return branch(cx, chosen, lambda: value, lambda: old.items[at])

    return replace(old, items=tuple(map(item, range(len(old.items)))))
