"""Runs a routine in Python, on floats or on arrays. It never raises."""

from __future__ import annotations

import math
from collections.abc import Callable
from ctypes import c_float
from functools import cache
from struct import Struct
from typing import Any

import numpy as np

from hybrid.ir.maths.steps import BOOL, DOUBLE, SINGLE, Routine, Term

_SPELLINGS = {
    "fadd": "{0} + {1}",
    "fsub": "{0} - {1}",
    "fmul": "{0} * {1}",
    "fdiv": "{0} / {1} if {1} else {0} * copysign(inf, {1})",
    "sqrt": "sqrt({0}) if {0} >= 0 else nan",
    "fneg": "-{0}",
    "fabs": "abs({0})",
    "copysign": "copysign({0}, {1})",
    "add": "({0} + {1}) & {ones}",
    "sub": "({0} - {1}) & {ones}",
    "shl": "({0} << {1}) & {ones}",
    "lshr": "{0} >> {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "olt": "{0} < {1}",
    "ogt": "{0} > {1}",
    "oeq": "{0} == {1}",
    "uge": "{0} >= {1}",
    "select": "{1} if {0} else {2}",
    "bitcast": "unpack_{type}(pack_{source}({0}))[0]",
    "fpext": "{0}",
    "fptrunc": "{0}",
    "multiply_add": "{0} * {1} + {2}",
    "look_up": "{detail}[{0}]",
    "instead": "{detail}({args}) if {0} else {1}",
}
# A double has more than twice the digits of a single, so rounding these twice is the same as rounding once.
_INEXACT = ("fadd", "fsub", "fmul", "fdiv", "sqrt", "fptrunc")
_IN_SINGLES = {step: f"single({_SPELLINGS[step]}).value" for step in _INEXACT} | {
    "multiply_add": "single(single({0} * {1}).value + {2}).value"
}
_ONES = {"i32": 2**32 - 1, "i64": 2**64 - 1}
_NAMES = {
    "single": c_float,
    **{name: getattr(math, name) for name in ("sqrt", "copysign", "inf", "nan")},
    **{
        f"{action}_{type}": getattr(Struct(code), action)
        for type, code in ((SINGLE, "=f"), (DOUBLE, "=d"), ("i32", "=I"), ("i64", "=Q"))
        for action in ("pack", "unpack")
    },
}


@cache
def as_python(routine: Routine) -> Callable[..., float]:
    scope: dict[str, Any] = dict(_NAMES)
    names = {parameter: f"x{position}" for position, parameter in enumerate(routine.parameters)}
    lines = [f"def {routine.name}({', '.join(names.values())}):"]
    for position, term in enumerate(routine.steps):
        if term.step == "constant":
            names[term] = f"({term.detail!r})"
            continue
        names[term], detail = f"v{position}", f"detail{position}"
        if term.detail is not None:
            scope[detail] = as_python(term.detail) if term.step == "instead" else term.detail
        operands = [names[operand] for operand in term.operands]
        spelling = (term.type == SINGLE and _IN_SINGLES.get(term.step)) or _SPELLINGS[term.step]
        types = {"type": term.type, "source": term.operands[0].type, "ones": _ONES.get(term.type)}
        text = spelling.format(*operands, detail=detail, args=", ".join(operands[2:]), **types)
        lines.append(f"    {names[term]} = {text}")
    lines.append(f"    return {names[routine.steps[-1]]}")
    exec(compile("\n".join(lines), f"<hybrid's {routine.name}>", "exec"), scope)
    function: Callable[..., float] = scope[routine.name]
    return function


_DTYPES = {SINGLE: np.float32, DOUBLE: np.float64, "i32": np.uint32, "i64": np.uint64, BOOL: np.bool_}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("fadd", "add"), np.add),
    **dict.fromkeys(("fsub", "sub"), np.subtract),
    "fmul": np.multiply,
    "fdiv": np.divide,
    "sqrt": np.sqrt,
    "fneg": np.negative,
    "fabs": np.absolute,
    "copysign": np.copysign,
    "shl": np.left_shift,
    "lshr": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "olt": np.less,
    "ogt": np.greater,
    "oeq": np.equal,
    "uge": np.greater_equal,
    "select": np.where,
    "multiply_add": lambda x, y, z: x * y + z,
}


@cache
def _last_uses(routine: Routine) -> dict[Term, Term]:
    return {operand: term for term in routine.steps for operand in term.operands}


def on_arrays(routine: Routine, *args: Any) -> Any:
    """The same steps for each element of arrays that broadcast together. NumPy's warnings must be off."""
    last = _last_uses(routine)
    result: Any
    values: dict[Term, Any] = {
        term: np.asarray(arg, _DTYPES[term.type]) for term, arg in zip(routine.parameters, args, strict=True)
    }
    for term in routine.steps:
        operands, dtype = [values[operand] for operand in term.operands], _DTYPES[term.type]
        match term.step:
            case "constant":
                result = np.array(term.detail & _ONES[term.type] if term.type in _ONES else term.detail, dtype)
            case "bitcast":
                result = operands[0].view(dtype)
            case "fpext" | "fptrunc":
                result = operands[0].astype(dtype)
            case "look_up":
                result = np.take(term.detail, operands[0])
            case "instead":
                needed, result, *rest = operands
                result = np.where(needed, on_arrays(term.detail, *rest), result) if needed.any() else result
            case step:
                result = _ON_ARRAYS[step](*operands)
        values[term] = result
        for operand in term.operands:
            if last[operand] is term:
                values.pop(operand, None)  # its memory is used again while it is still in the cache
    return values[routine.steps[-1]]
