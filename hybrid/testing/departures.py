"""Names the departure from Python that can explain why the emulator and CPython disagree."""

from __future__ import annotations

import re
import traceback
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hybrid.emulator.runtime import NEVER_WRITTEN, OVERFLOWS
from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.passes.inline import inline_calls
from hybrid.ir.traverse import find, operands, statements, walk
from hybrid.ir.types import FLOAT, INT, ScalarType
from hybrid.testing.outcomes import Outcome

_JOIN = "where paths meet, values are converted to one type"
_ERRORS = (
    (IndexError, "wraparound=True", "a negative index raises IndexError"),
    (IndexError, "its axis has size 0 instead", "an empty mask must match its array too"),
    (ZeroDivisionError, "", "division of NumPy integers by zero raises"),
    (ValueError, "negative power", "an integer to a computed negative power raises"),
    (ValueError, "NaN to integer", "a NaN converted to an integer raises"),
    (OverflowError, "fit in|out of bounds for", "a value that an integer type cannot hold raises"),
)
_WARNINGS = (
    (f"{OVERFLOWS} int64", "Python ints are int64, and wrap"),
    (NEVER_WRITTEN, "an element of np.empty that was never written has no particular value"),
)


class Departure(NamedTuple):
    name: str
    file: str
    line: int


_ADDS_UP = re.compile(
    r"(sum|dot|mean|var|std|prod|matmul|norm|inner|trace|average|cov|corrcoef|convolve|correlate|trapezoid|reduce|"
    r"det|solve|inv|cholesky|matrix_power)\(.*\)$|@"
)


def possible_departures(function: n.Function, emulated: Outcome) -> list[Departure]:
    """Those that the run is known to have met or, failing that, those that the kernel has the makings of."""
    met = list(_met(emulated))
    written = (Departure(name, span.file, span.line) for name, span in _written(function))
    return list(dict.fromkeys(met or written))


def possible_joins(function: n.Function) -> list[Departure]:
    """Where a number may have changed its type, though constants were folded and left no conversion to see."""
    return [
        Departure(_JOIN, stmt.span.file, stmt.span.line)
        for stmt in statements(inline_calls(function).body)
        if any(op.name in ("min", "max") for op in find(operands(stmt), n.Op)) or find(operands(stmt), n.Select)
    ]


def _met(emulated: Outcome) -> Iterator[Departure]:
    for warning in emulated.warnings:
        for sign, name in _WARNINGS:
            if sign in str(warning.message):
                yield Departure(name, warning.filename, warning.lineno)
    for cls, sign, name in _ERRORS:
        if isinstance(emulated.error, cls) and re.search(sign, str(emulated.error)):
            frame = traceback.extract_tb(emulated.error.__traceback__)[-1]
            yield Departure(name, frame.filename, frame.lineno or 0)


def _written(function: n.Function) -> Iterator[tuple[str, Span]]:
    types: defaultdict[str, set[ScalarType]] = defaultdict(set)
    for param in function.params:
        if isinstance(param, n.Var):
            types[param.name].add(param.type)
    several_returns = len(find(function.body, n.Return)) > 1
    for stmt in statements(function.body):
        match stmt:
            case n.Assign(var, value):
                types[var.name].add(var.type)
                retyped = not var.temporary and len(types[var.name]) > 1
                if _is_converted(value) and (retyped or var.name in ("chosen", ".result")):
                    yield _JOIN, stmt.span
            case n.Return(values) if several_returns and any(map(_is_converted, values)):
                yield _JOIN, stmt.span
            case n.Call(helper):
                yield from _written(helper)
        for node in walk(operands(stmt)):
            if isinstance(node, n.Op) and _is_transcendental(node):
                yield "a transcendental function may differ in the last place", stmt.span
            if name := _departure_of(node):
                yield name, stmt.span


def _is_converted(expr: object) -> bool:
    return isinstance(expr, n.Cast) or (isinstance(expr, n.Const) and expr.type != INT)


def _departure_of(node: object) -> str | None:
    if isinstance(node, n.Select) and any(map(_is_converted, (node.if_true, node.if_false))):
        return None if node.type.is_bool else _JOIN
    if not isinstance(node, n.Op):
        return None
    if node.name in ("min", "max") and any(map(_is_converted, node.args)):
        return _JOIN
    if not node.args[0].type.is_float:
        return None
    if node.name == "fma":
        return "fma=True rounds a product and a sum once"
    if node.name in ("add", "mul") and _ADDS_UP.search(node.span.text):
        return "sums, dot and @ add in an order of their own"
    if node.name == "mul" and node.args[0] == node.args[1] and re.search(r"\*\*|pow", node.span.text):
        return "x**2 is x * x"
    if node.name == "pow" and node.type == FLOAT:
        return "a complex power is NaN"
    if node.name in ("minimum", "maximum", "fmin", "fmax"):
        return "np.minimum and np.maximum return the second operand on a tie"
    from_int = any(isinstance(arg, n.Cast) and arg.value.type == INT for arg in node.args)
    if from_int and node.args[0].type == FLOAT and (node.name == "div" or INTRINSICS[node.name].tests):
        return "Python ints become float64 before / or a comparison with a float"
    return None


def inexact_types(function: n.Function) -> set[ScalarType]:
    """The types in which plain Python, with other libraries and no fused products, may round the other way."""
    return {op.type for op in find(inline_calls(function), n.Op) if _is_transcendental(op) or op.name == "fma"}


def _is_transcendental(op: n.Op) -> bool:
    return INTRINSICS[op.name].transcendental and op.type.is_float
