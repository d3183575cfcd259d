"""Python's operators, on values of any kind."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hybrid.frontend.numbers import numba_rules, scalars
from hybrid.frontend.operations import arrays, indexing, iteration, text
from hybrid.frontend.operations.cases import each_case
from hybrid.frontend.operations.joins import branch, truth
from hybrid.frontend.operations.overrides import (
    NOT_IMPLEMENTED,
    NUMPY_HOOKS,
    call_override,
    override,
    refuse_overrides,
    users_class,
)
from hybrid.frontend.operations.variables import settle
from hybrid.frontend.state import limits
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import (
    FALSE,
    NONE,
    TRUE,
    Either,
    Group,
    Kind,
    Known,
    Lazy,
    Number,
    Scalar,
    Stored,
    Value,
    derived,
    describe,
    enum_of,
    from_expr,
    is_kind,
    is_list_input,
    is_number,
    is_sequence,
    is_text,
    origins_of,
    pack,
    type_of,
)
from hybrid.ir import build
from hybrid.ir.types import BOOL, INT

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.MatMult: "@",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


def is_python_sequence(value: Value) -> bool:
    return is_sequence(value) or is_list_input(value)


def _is_numeric(value: Value) -> bool:
    return is_number(value) or (isinstance(value, Stored | Lazy) and not is_list_input(value))


def _is_numpy(value: Value) -> bool:
    return not type_of(value).weak if is_number(value) else _is_numeric(value)


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    if is_kind(right, Either) or (is_kind(left, Either) and symbol not in ("in", "not in")):
        return each_case(cx, partial(binary, cx, symbol), left, right)
    if symbol in ("is not", "not in"):
        return negate(cx, binary(cx, "is" if symbol == "is not" else "in", left, right))
    if symbol == "is":
        return _identical(cx, left, right)
    if symbol == "in":
        return _contains(cx, right, left)
    if not (is_kind(left) or is_kind(right)) and (result := _by_own_method(cx, symbol, left, right)) is not None:
        return result
    if is_kind(left) or is_kind(right):
        if (result := _by_kind(cx, symbol, left, right)) is not None:
            return result
        if _is_numpy(left) or _is_numpy(right):
            left, right = (arrays.as_array(cx, side) if is_kind(side) else side for side in (left, right))
    if symbol == "@":
        return cx.call(Known(np.matmul), [left, right])
    name = scalars.SPELLED[symbol].name
    if _is_numeric(left) and _is_numeric(right):
        return derived(arrays.elementwise(cx, array_operator(cx, symbol, left, right), left, right), left, right)
    if is_python_sequence(left) or is_python_sequence(right):
        repeats = symbol == "*" and any(is_number(side) and not type_of(side).is_float for side in (left, right))
        if (_is_numpy(left) or _is_numpy(right)) and not repeats:
            return arrays.elementwise(cx, partial(scalars.arithmetic, cx, name), left, right)
        if (result := _on_sequences(cx, symbol, left, right)) is not None:
            return result
    if symbol == "%" and is_text(left):
        return text.percent_format(cx, text.constant_text(cx, left, "a format"), right)
    if symbol == "+" and is_text(left) and is_text(right):
        return text.concatenate([left, right])
    if isinstance(left, Known) and isinstance(right, Known):
        return scalars.fold(cx, scalars.python_operator(name), left.value, right.value)
    if symbol in ("==", "!=") and any(map(_equals_no_number, (left, right))) and _whole(left) and _whole(right):
        settle(cx, pack(left, right))
        return Known(symbol == "!=")
    cx.try_to_fix(origins_of(left, right) if is_text(left) or is_text(right) else None)
    raise cx.error(f"`{symbol}` does not apply to {describe(left)} and {describe(right)}")


def method_name(symbol: str) -> str:
    """Such as `add`, for `__add__`, `__radd__` and `__iadd__`."""
    name = "matmul" if symbol == "@" else scalars.python_operator(scalars.SPELLED[symbol].name).__name__
    return name.rstrip("_")


def _by_kind(cx: Context, symbol: str, left: Value, right: Value) -> Value | None:
    name = method_name(symbol)
    for own, method, other in (left, name, right), (right, _MIRRORED.get(name, f"r{name}"), left):
        if is_kind(own) and (result := call_override(cx, own, f"__{method}__", other)) not in (None, NOT_IMPLEMENTED):
            return result
    for side in left, right:
        cx.try_to_fix(cx.length_origins(side.sites) if is_kind(side) and side.sites else None)
    return None


def _by_own_method(cx: Context, symbol: str, left: Value, right: Value) -> Value | None:
    """None if the operator is the built-in one."""
    if not any(isinstance(side, Stored | Lazy) or users_class(side) for side in (left, right)):
        return None
    name = method_name(symbol)
    compares = name in _MIRRORED
    forward, backward = override(cx, left, f"__{name}__"), override(cx, right, f"__{_MIRRORED.get(name, f'r{name}')}__")
    if _is_numpy(left) or _is_numpy(right):
        for side in left, right:
            refuse_overrides(cx, side, *NUMPY_HOOKS)
    if not forward and not backward:
        return None
    first = users_class(left) or (type_of(left).python_class if is_number(left) else _class_of(left))
    second = users_class(right) or object
    yields = second is not first and issubclass(second, first)  # a subclass on the right has the first turn
    if not forward and not yields:
        if (isinstance(left, Stored | Lazy) and not is_list_input(left)) or (is_number(left) and is_number(right)):
            return None
        if compares and is_python_sequence(left) and is_python_sequence(right):
            return None
        if _is_numpy(left):
            raise cx.error(f"`{symbol}` between a NumPy number and {describe(right)} may be either's", "Swap the two.")
    attempts = [(forward, [left, right]), (backward if compares or first is not second else None, [right, left])]
    for method, operands in attempts[::-1] if yields and (compares or backward != forward) else attempts:
        if method and (result := cx.call(method, operands)) != NOT_IMPLEMENTED:
            return result
    raise cx.error(f"`{symbol}` does not apply to {describe(left)} and {describe(right)}", "Their own methods decline.")


def _equals_no_number(value: Value) -> bool:
    plain = value == NONE or (isinstance(value, Known) and is_text(value))
    return plain or is_python_sequence(value)


def _whole(value: Value) -> bool:
    """Whether `==` looks at the value as a whole, and needs no text to be formatted."""
    return is_number(value) or _equals_no_number(value)


def array_operator(cx: Context, symbol: str, left: Value, right: Value) -> Callable[..., Number]:
    """The operator on numbers, or on the elements of these operands."""
    function = _element_operator(cx, symbol, left, right)

    def fusing(*operands: Number) -> Number:
        result = function(*operands)
        return replace(result, expr=scalars.fused(result.expr)) if isinstance(result, Scalar) else result

    return fusing if cx.scope.home.fuses else function


def _element_operator(cx: Context, symbol: str, left: Value, right: Value) -> Callable[..., Number]:
    """NumPy takes some powers of arrays by other functions, with other edge cases."""
    if cx.numba:
        return _numba_operator(cx, scalars.SPELLED[symbol].name, left, right)
    if symbol == "**" and isinstance(left, Stored | Lazy) and left.shape:
        if right == Known(0.5) and left.element.is_float:
            return lambda base, _: scalars.numpy_operation(cx, np.sqrt, base)
        if right == Known(2) and left.element.is_bool:
            return lambda base, _: scalars.arithmetic(cx, "pow", base, Known(np.int8(2)))
    return partial(scalars.arithmetic, cx, scalars.SPELLED[symbol].name)


def _numba_operator(cx: Context, name: str, *operands: Value) -> Callable[..., Number]:
    return partial(numba_rules.operator if all(map(is_number, operands)) else numba_rules.on_elements, cx, name)


def _class_of(sequence: Value) -> type:
    return list if not isinstance(sequence, Group) or issubclass(sequence.cls, list) else tuple


def _on_sequences(cx: Context, symbol: str, left: Value, right: Value) -> Value | None:
    if symbol == "*":
        sequence, count = (left, right) if is_python_sequence(left) else (right, left)
        items, count = iteration.items_of(cx, sequence), scalars.as_integer(cx, count, "the number of repeats")
        if _class_of(sequence) is list and items:
            return iteration.new_list(cx, Group(iteration.Repeated, (*items, scalars.evaluated(cx, count))))
        times = scalars.known_integer(cx, count, "the number of repeats")
        if len(items) * times > limits.ITEMS:
            raise cx.error(f"this makes more than {limits.ITEMS} items", "Use an array, such as np.full(n, value).")
        return Group(_class_of(sequence), items * times if items else ())
    if not (is_python_sequence(left) and is_python_sequence(right)):
        return None
    first, second = iteration.items_of(cx, left), iteration.items_of(cx, right)
    if _class_of(left) is not _class_of(right):
        return None
    if symbol == "+":
        return Group(_class_of(left), first + second)
    if symbol in ("==", "!="):
        pairs = zip(first, second, strict=False)
        equal = FALSE if len(first) != len(second) else _every(cx, [binary(cx, "==", *pair) for pair in pairs])
        return equal if symbol == "==" else negate(cx, equal)
    return _ordered(cx, symbol, first, second) if symbol in ("<", "<=", ">", ">=") else None


def _ordered(cx: Context, symbol: str, left: Sequence[Value], right: Sequence[Value]) -> Value:
    if not left or not right:
        return binary(cx, symbol, Known(len(left)), Known(len(right)))
    tie = truth(cx, binary(cx, "==", left[0], right[0]))
    return branch(
        cx, tie, lambda: _ordered(cx, symbol, left[1:], right[1:]), lambda: binary(cx, symbol, left[0], right[0])
    )


def _every(cx: Context, tests: Sequence[Value]) -> Number:
    truths = [truth(cx, test) for test in tests]
    if FALSE in truths:
        return FALSE
    conditions = [each.expr for each in truths if isinstance(each, Scalar)]
    while len(conditions) > 8:  # in stages, to keep the expression shallow
        conditions[:8] = [cx.let(build.all_of(*conditions[:8]))]
    return from_expr(build.all_of(*conditions), origins_of(*truths))


def negate(cx: Context, value: Value) -> Number:
    test = truth(cx, value)
    return Known(not test.value) if isinstance(test, Known) else Scalar(build.negate(test.expr), test.origins)


def _identical(cx: Context, left: Value, right: Value) -> Value:
    if isinstance(left, Known) and isinstance(right, Known):
        return Known(left.value is right.value or (left == right and type(left.value) is int))
    for known, other in (left, right), (right, left):
        if known in (TRUE, FALSE) and is_number(other) and type_of(other) == BOOL:
            return other if known == TRUE else negate(cx, other)
        if isinstance(known, Known) and enum_of(known) and enum_of(known) is enum_of(other):
            return scalars.arithmetic(cx, "eq", known, scalars.as_number(cx, other))
        if known in (TRUE, FALSE) or (isinstance(known, Known) and not is_number(known) and not is_text(known)):
            settle(cx, other)
            return FALSE
    raise cx.error(f"`is` cannot compare {describe(left)} with {describe(right)}", "`==` compares their values.")


def _contains(cx: Context, container: Value, item: Value) -> Value:
    item = settle(cx, arrays.in_memory(cx, item))
    if (found := call_override(cx, container, "__contains__", item)) is not None:
        return truth(cx, found)
    if is_text(container):
        strings = [text.constant_text(cx, side, "an operand of `in`") for side in (container, item)]
        return Known(operator.contains(*strings))
    if isinstance(container, Stored | Lazy) and (not is_list_input(container) or len(container.shape) == 1):
        if not is_number(item):
            raise cx.error(f"`in` cannot look for {describe(item)} among numbers")
        return truth(cx, cx.call(Known(np.any), [binary(cx, "==", arrays.as_array(cx, container), item)]))
    if isinstance(container, Group) and container.cls is range:
        start, stop, step = (scalars.evaluated(cx, part) for part in iteration.range_parts(cx, container))
        index = scalars.evaluated(cx, scalars.as_integer(cx, item, "what is looked for in a range"))
        offset = iteration.calculate(cx, "sub", index, start)
        position, rest = (iteration.calculate(cx, name, offset, step) for name in ("floordiv", "mod"))
        count = iteration.range_length(cx, start, stop, step)
        tests = ("==", rest, Known(0)), (">=", position, Known(0)), ("<", position, count)
        return _every(cx, [binary(cx, *test) for test in tests])
    others = iteration.items_of(cx, container)
    return negate(cx, _every(cx, [negate(cx, binary(cx, "==", item, other)) for other in others]))


def unary(cx: Context, op: ast.unaryop, operand: Value) -> Value:
    name = _UNARY[type(op)]
    if is_kind(operand, Either):
        return each_case(cx, partial(unary, cx, op), operand)
    if (result := call_override(cx, operand, f"__{name}__")) is not None:
        return result
    refuse_overrides(cx, operand, *NUMPY_HOOKS)
    if not _is_numeric(operand):
        raise cx.error(f"this operator does not apply to {describe(operand)}")

    def positive(x: Number) -> Number:
        if type_of(x).weak:
            return from_expr(scalars.convert(cx, x, INT)) if type_of(x).is_bool or enum_of(x) else x
        return from_expr(scalars.promoted(cx, np.positive, [x])[0])

    function = _numba_operator(cx, name, operand) if cx.numba else partial(scalars.arithmetic, cx, name)
    function = positive if isinstance(op, ast.UAdd) else function
    return derived(arrays.elementwise(cx, function, operand), operand)


def updated(cx: Context, symbol: str, old: Value, operand: Value) -> Value:
    """`old` itself if it is changed in place."""
    indexing.let_grow(cx, old)
    in_place = f"__i{method_name(symbol)}__"
    if (result := call_override(cx, old, in_place, operand)) is not None and result != NOT_IMPLEMENTED:
        return old if is_kind(old) else result
    if is_list_input(old) or (isinstance(old, Group) and issubclass(old.cls, list | Kind)):
        raise cx.error(f"`{symbol}=` does not apply to {describe(old)}", f"Write `x = x {symbol} y`.")
    if not isinstance(old, Stored):
        return binary(cx, symbol, old, operand)
    for side in old, operand:
        refuse_overrides(cx, side, *NUMPY_HOOKS)
    if symbol == "@":
        arrays.store(cx, old, binary(cx, symbol, old, operand))
    else:
        arrays.store(cx, old, operand, array_operator(cx, symbol, old, operand))
    return old
