"""Turns a routine into a Python function of Python floats, which never raises."""

from __future__ import annotations

import math
from collections.abc import Callable
from ctypes import c_float
from functools import cache
from struct import Struct
from typing import Any

from hybrid.ir.maths.steps import DOUBLE, SINGLE, Routine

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
