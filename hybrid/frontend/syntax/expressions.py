"""Evaluating expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, singledispatch

from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations import arrays, indexing, iteration, operators, picking, text
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.folds import Embedded
from hybrid.frontend.operations.indexing import Part
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.operations.operators import SYMBOLS
from hybrid.frontend.operations.overrides import override, refuse_overrides
from hybrid.frontend.operations.variables import bind, hidden_keyword, in_order, look_up, settle
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import CONSUMERS, FUNCTIONS
from hybrid.frontend.state.values import (
    NONE,
    Generator,
    Group,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    is_list_input,
    is_number,
    is_sequence,
    origins_of,
    pack,
    type_of,
)
from hybrid.frontend.syntax import functions
from hybrid.ir import build
from hybrid.ir.errors import CompileError

_CHAIN = 16  # a longer chain of operators is evaluated in parts, which keeps the IR shallow


@singledispatch
def evaluate(node: ast.expr, cx: Context) -> Value:
    raise cx.error("this kind of expression is not supported")


def evaluate_all(
    cx: Context, nodes: Sequence[ast.expr], each: Callable[[ast.expr], Value] | None = None
) -> list[Value]:
    """From left to right, with `*` expanded."""
    values: tuple[Value, ...] = ()
    for node in nodes:

        def later(node: ast.expr = node) -> tuple[Value, ...]:
            if not isinstance(node, ast.Starred):
                return ((each or cx.evaluate)(node),)
            with cx.at(node):
                return iteration.items_of(cx, cx.evaluate(node.value))

        earlier, more = in_order(cx, pack(*values), later)
        assert isinstance(earlier, Group)
        values = earlier.items + more
    return list(values)


@evaluate.register
def _constant(node: ast.Constant, cx: Context) -> Value:
    return Known(node.value)


@evaluate.register
def _name(node: ast.Name, cx: Context) -> Value:
    return look_up(cx, node.id)


@evaluate.register
def _embedded(node: Embedded, cx: Context) -> Value:
    return node.run(cx, *evaluate_all(cx, node.operands))


@evaluate.register
def _display(node: ast.Tuple | ast.List, cx: Context) -> Value:
    try:
        with cx.tentatively():
            items = evaluate_all(cx, node.elts)
    except CompileError:
        if isinstance(node, ast.Tuple) or not any(isinstance(item, ast.Starred) for item in node.elts):
            raise
        return _spliced(cx, node.elts)
    return Group(tuple if isinstance(node, ast.Tuple) else list, tuple(settle(cx, item) for item in items))


def _spliced(cx: Context, items: Sequence[ast.expr]) -> Value:
    """A list, for when what a `*` stands for has no constant length."""
    made = cx.growable(pack())
    for item in items:
        name, given = ("extend", item.value) if isinstance(item, ast.Starred) else ("append", item)
        cx.call(attributes.attribute(cx, made, name), [cx.evaluate(given)])
    return made


@evaluate.register
def _set(node: ast.Set, cx: Context) -> Value:
    return cx.call(Known(set), [settle(cx, pack(*evaluate_all(cx, node.elts)))])


@evaluate.register
def _dict(node: ast.Dict, cx: Context) -> Value:
    if None in node.keys:
        raise cx.error("`**` is not supported in a dict", "Use `.update()`.")
    pairs = [ast.copy_location(ast.Tuple([k, v]), node) for k, v in zip(node.keys, node.values, strict=True) if k]
    return cx.call(Known(dict), [pack(*evaluate_all(cx, pairs))])


@evaluate.register
def _attribute(node: ast.Attribute, cx: Context) -> Value:
    return attributes.attribute(cx, cx.evaluate(node.value), node.attr)


@evaluate.register
def _walrus(node: ast.NamedExpr, cx: Context) -> Value:
    if cx.scope.hidden:
        raise cx.error("`:=` is not supported inside a generator", "Write the generator as a loop.")
    bind(cx, node.target.id, cx.evaluate(node.value))
    cx.effects += 1
    return look_up(cx, node.target.id)


# Subscripts


@evaluate.register
def _slice(node: ast.Slice, cx: Context) -> Value:
    bounds = (node.lower, node.upper, node.step)
    given = iter(evaluate_all(cx, [bound for bound in bounds if bound]))
    return Group(slice, tuple(next(given) if bound else NONE for bound in bounds))


def _leading_minus(node: ast.expr | None) -> bool:
    while isinstance(node, ast.BinOp | ast.Slice | ast.IfExp):
        node = node.left if isinstance(node, ast.BinOp) else node.lower if isinstance(node, ast.Slice) else node.body
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)


def _flat_element(cx: Context, flat: Value, key: Value) -> tuple[Value, list[Part]]:
    """The array and the subscript that `array.flat[key]` stands for."""
    assert isinstance(flat, Group)
    array = arrays.stored(cx, arrays.as_array(cx, flat.items[0]))
    rest = indexing.checked(cx, key, scalars.natural(cx, scalars.evaluated(cx, attributes.size(cx, array))))
    position: list[Part] = []
    for extent in reversed(array.shape[1:]):
        position.insert(0, Part(Scalar(cx.let(build.op("mod", rest, extent)))))
        rest = cx.let(build.op("floordiv", rest, extent))
    return array, [Part(Scalar(rest))] * bool(array.shape) + position


def subscript_operands(cx: Context, node: ast.Subscript, base: Value) -> tuple[Value, list[Part]]:
    if isinstance(base, Group) and base.cls is iteration.Flat:
        return _flat_element(cx, *in_order(cx, base, lambda: cx.evaluate(node.slice)))
    written = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    values, signs = list[Value](), list[bool]()
    for index in written:
        earlier, more = in_order(cx, pack(base, *values), partial(evaluate_all, cx, [index]))
        assert isinstance(earlier, Group)
        base, *values = (*earlier.items, *more)
        signs += [_leading_minus(index)] * len(more)
    parts = list(map(Part, values, signs))
    is_row = is_list_input(key := parts[0].value) and key.array not in cx.inputs.params if parts else False
    if len(parts) == 1 and is_row and not isinstance(node.slice, ast.Tuple):
        cx.try_to_fix(origins_of(parts[0].value))  # it may be a tuple in a list, which was passed as an array
    if not isinstance(node.slice, ast.Tuple) and is_sequence(key := parts[0].value) and issubclass(key.cls, tuple):
        parts = [Part(value) for value in key.items]
    return base, parts


@evaluate.register
def _subscript(node: ast.Subscript, cx: Context) -> Value:
    base = cx.evaluate(node.value)
    if method := override(cx, base, "__getitem__"):
        return each_case(cx, lambda *both: cx.call(method, both), *in_order(cx, base, lambda: cx.evaluate(node.slice)))
    return for_each_subscript(cx, partial(read_subscript, cx), *subscript_operands(cx, node, base))


def read_subscript(cx: Context, base: Value, parts: list[Part]) -> Value:
    if isinstance(base, Stored | Lazy) and picking.picks(base, parts):
        refuse_overrides(cx, base, "__getitem__")
        return picking.gather(cx, base, parts)
    return indexing.subscript(cx, base, parts)


def for_each_subscript(cx: Context, use: Callable[..., Value], base: Value, parts: list[Part], *more: Value) -> Value:
    """`use(base, parts, *more)`, for each case of any of them. None is no index, unless it is a constant."""

    def apply(base: Value, *values: Value) -> Value:
        own = [replace(part, value=value) for part, value in zip(parts, values, strict=False)]
        return use(base, own, *values[len(parts) :])

    return each_case(cx, apply, base, *(scalars.present(cx, part.value) for part in parts), *more)


# Operators


@evaluate.register
def _binary(node: ast.BinOp, cx: Context) -> Value:
    chain = [node]
    while isinstance(inner := chain[-1].left, ast.BinOp):
        chain.append(inner)
    value = cx.evaluate(chain[-1].left)
    for count, link in enumerate(reversed(chain), 1):
        with cx.at(link):
            left, right = in_order(cx, value, partial(cx.evaluate, link.right))
            value = operators.binary(cx, SYMBOLS[type(link.op)], left, right)
            if count % _CHAIN == 0 and isinstance(value, Scalar):
                value = scalars.evaluated(cx, value)
    return value


@evaluate.register
def _unary(node: ast.UnaryOp, cx: Context) -> Value:
    if isinstance(node.op, ast.Not):
        return operators.negate(cx, condition(cx, node.operand))
    return operators.unary(cx, node.op, cx.evaluate(node.operand))


def condition(cx: Context, node: ast.expr) -> Number:
    """`bool(node)`. The operands of `and` and `or` need no common type for that."""
    with cx.at(node):
        if isinstance(node, ast.BoolOp):
            steps = [partial(condition, cx, value) for value in node.values]
            return truth(cx, _short_circuit(cx, isinstance(node.op, ast.And), steps))
        return truth(cx, cx.evaluate(node))


def _short_circuit(cx: Context, conjunction: bool, steps: Sequence[Callable[[], Value]]) -> Value:
    if len(steps) > _CHAIN:  # both operators are associative, and halves nest less deeply
        halves = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        steps = [partial(_short_circuit, cx, conjunction, half) for half in halves]
    first = steps[0]()
    if len(steps) == 1:
        return first
    if is_number(first) and type_of(first).is_bool:
        decided: Value = Known(type_of(first).python_class(not conjunction))
    else:
        decided = first = scalars.evaluated(cx, first) if is_number(first) else first
    sides = [lambda: _short_circuit(cx, conjunction, steps[1:]), lambda: decided]
    then, otherwise = sides if conjunction else sides[::-1]
    return branch(cx, truth(cx, first), then, otherwise)


@evaluate.register
def _boolean(node: ast.BoolOp, cx: Context) -> Value:
    steps = [partial(cx.evaluate, value) for value in node.values]
    return _short_circuit(cx, isinstance(node.op, ast.And), steps)


@evaluate.register
def _comparison(node: ast.Compare, cx: Context) -> Value:
    def compare(left: Value, position: int) -> Value:
        operand, symbol = node.comparators[position], SYMBOLS[type(node.ops[position])]
        if symbol.endswith("in") and isinstance(operand, ast.Set):
            operand = ast.copy_location(ast.Tuple(operand.elts), operand)
        left, right = in_order(cx, left, lambda: cx.evaluate(operand))
        if position + 1 == len(node.ops):
            return operators.binary(cx, symbol, left, right)
        middle = settle(cx, right)
        steps = [lambda: operators.binary(cx, symbol, left, middle), lambda: compare(middle, position + 1)]
        return _short_circuit(cx, True, steps)

    return compare(cx.evaluate(node.left), 0)


@evaluate.register
def _conditional(node: ast.IfExp, cx: Context) -> Value:
    return branch(cx, condition(cx, node.test), lambda: cx.evaluate(node.body), lambda: cx.evaluate(node.orelse))


# Functions and generators


@evaluate.register
def _lambda(node: ast.Lambda, cx: Context) -> Value:
    return functions.closure(cx, node)


@evaluate.register
def _generator(node: ast.GeneratorExp, cx: Context) -> Value:
    return Generator(node, cx.evaluate(node.generators[0].iter), cx.scope)


@evaluate.register
def _list_comprehension(node: ast.ListComp, cx: Context) -> Value:
    return iteration.new_list(cx, Generator(node, cx.evaluate(node.generators[0].iter), cx.scope))


@evaluate.register
def _table_comprehension(node: ast.SetComp | ast.DictComp, cx: Context) -> Value:
    is_set = isinstance(node, ast.SetComp)
    item = node.elt if isinstance(node, ast.SetComp) else ast.copy_location(ast.Tuple([node.key, node.value]), node)
    items = cx.evaluate(ast.copy_location(ast.GeneratorExp(item, node.generators), node))
    return cx.call(Known(set if is_set else dict), [items])


@evaluate.register
def _call(node: ast.Call, cx: Context) -> Value:
    if not isinstance(method := node.func, ast.Attribute):
        return each_case(cx, partial(_call_of, node, cx), cx.evaluate(method))

    def of_owner(owner: Value) -> Value:
        with cx.at(method):
            function = attributes.attribute(cx, owner, method.attr)
        return each_case(cx, partial(_call_of, node, cx), function)

    return each_case(cx, of_owner, cx.evaluate(method.value))


def _call_of(node: ast.Call, cx: Context, function: Value) -> Value:
    if any(keyword.arg is None for keyword in node.keywords):
        raise cx.error("`**` is not supported in a call", "Name each keyword argument.")

    def argument(arg: ast.expr) -> Value:
        # A list that is only summed, say, is never built, so its length need not be known.
        consumed = isinstance(function, Known) and id(function.value) in CONSUMERS and node.args[:1] == [arg]
        if consumed and isinstance(arg, ast.ListComp):
            return Generator(arg, cx.evaluate(arg.generators[0].iter), cx.scope)
        return cx.evaluate(arg)

    written = [*node.args, *(keyword.value for keyword in node.keywords)]
    function, values = in_order(cx, function, lambda: evaluate_all(cx, written, argument))
    count = len(values) - len(node.keywords)
    names = [keyword.arg or "" for keyword in node.keywords]
    try:
        return cx.call(function, values[:count], dict(zip(names, values[count:], strict=True)))
    except CompileError as error:
        from_library = isinstance(function, Known) and id(function.value) in FUNCTIONS
        if from_library or not isinstance(node.func, ast.Name) or not (notes := hidden_keyword(node.func.id)):
            raise
        raise CompileError(error.message, error.span, *error.notes, *notes) from None


# Text


@evaluate.register
def _f_string(node: ast.JoinedStr, cx: Context) -> Value:
    return each_case(cx, lambda *pieces: text.concatenate(pieces), *evaluate_all(cx, node.values))


@evaluate.register
def _field(node: ast.FormattedValue, cx: Context) -> Value:
    value = cx.evaluate(node.value)
    spec = text.constant_text(cx, cx.evaluate(node.format_spec), "a format") if node.format_spec else ""
    return text.formatted(cx, value, chr(node.conversion) if node.conversion > 0 else "", spec)
