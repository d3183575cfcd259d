"""Straight-line arithmetic, recorded by running a Python function on `Term`s.

Each step is one IEEE 754 or integer operation, so whatever takes the same steps gets the same bits.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from hybrid.ir import record

SINGLE, DOUBLE, BOOL = "float", "double", "i1"  # types go by LLVM's names; integers are unsigned
BITS_OF = {SINGLE: "i32", DOUBLE: "i64"}
FLOAT_OF = {bits: type for type, bits in BITS_OF.items()}
MANTISSA_BITS = {SINGLE: 23, DOUBLE: 52}
BIAS = {SINGLE: 127, DOUBLE: 1023}

_serials = itertools.count()


class Term:
    """The result of one step. A Python number given as an operand takes the type of the other operand."""

    def __init__(self, step: str, type: str, *operands: Term, detail: Any = None) -> None:
        self.step, self.type, self.operands, self.detail = step, type, operands, detail
        self.serial = next(_serials)

    def like(self, value: Term | float) -> Term:
        if isinstance(value, Term):
            return value
        if self.type == SINGLE:
            (value,) = struct.unpack("f", struct.pack("f", value))
        return Term("constant", self.type, detail=float(value) if self.type in BITS_OF else value)

    def _with(self, step: str, other: Term | float, type: str = "") -> Term:
        return Term(step, type or self.type, self, self.like(other))

    def __add__(self, other: Term | float) -> Term:
        return self._with("fadd" if self.type in BITS_OF else "add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self._with("fsub" if self.type in BITS_OF else "sub", other)

    def __mul__(self, other: Term | float) -> Term:
        return self._with("fmul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self._with("fdiv", other)

    def __radd__(self, other: float) -> Term:
        return self + other

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Term:
        return self * other

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return Term("fneg", self.type, self)

    def __abs__(self) -> Term:
        return Term("fabs", self.type, self)

    def __and__(self, other: Term | int) -> Term:
        return self._with("and", other)

    def __or__(self, other: Term | int) -> Term:
        return self._with("or", other)

    def __xor__(self, other: Term | int) -> Term:
        return self._with("xor", other)

    def __invert__(self) -> Term:
        """Of a condition."""
        return self ^ True

    def __lshift__(self, count: int) -> Term:
        return self._with("shl", count)

    def __rshift__(self, count: int) -> Term:
        return self._with("lshr", count)

    def __lt__(self, other: Term | float) -> Term:
        return self._with("olt", other, BOOL)

    def __gt__(self, other: Term | float) -> Term:
        return self._with("ogt", other, BOOL)

    def __bool__(self) -> bool:
        raise TypeError("a step cannot branch: use `where`")

    def equals(self, other: Term | float) -> Term:
        return self._with("oeq", other, BOOL)

    def is_nan(self) -> Term:
        return ~self.equals(self)

    def reaches(self, limit: int) -> Term:
        """`>=`, of integers."""
        return self._with("uge", limit, BOOL)

    def sqrt(self) -> Term:
        return Term("sqrt", self.type, self)

    def with_sign_of(self, other: Term) -> Term:
        return self._with("copysign", other)

    def multiply_add(self, factor: Term | float, addend: Term | float) -> Term:
        """Rounded twice, though `fastmath` may fuse it."""
        return Term("multiply_add", self.type, self, self.like(factor), self.like(addend))

    def bits(self) -> Term:
        return Term("bitcast", BITS_OF[self.type], self)

    def as_float(self) -> Term:
        return Term("bitcast", FLOAT_OF[self.type], self)

    def widened(self) -> Term:
        return Term("fpext", DOUBLE, self)

    def narrowed(self) -> Term:
        return Term("fptrunc", SINGLE, self)


def where(condition: Term, if_true: Term | float, if_false: Term | float) -> Term:
    """Two Python numbers give a double."""
    model = next((each for each in (if_true, if_false) if isinstance(each, Term)), Term("constant", DOUBLE))
    return Term("select", model.type, condition, model.like(if_true), model.like(if_false))


def instead(condition: Term, function: Callable[..., Term], args: Sequence[Term], usual: Term) -> Term:
    """`where(condition, function(*args), usual)`, but the call is made only if some lane needs it."""
    routine = trace(function, *(arg.type for arg in args))
    return Term("instead", usual.type, condition, usual, *args, detail=routine)


def look_up(table: Sequence[float], index: Term) -> Term:
    """The index wraps around the table, whose length is a power of two."""
    return Term("look_up", DOUBLE, index & (len(table) - 1), detail=table)


@record(eq=False)
class Routine:
    name: str
    parameters: tuple[Term, ...]
    steps: tuple[Term, ...]  # each after its operands; the last is the result


@cache
def trace(function: Callable[..., Term], *types: str) -> Routine:
    parameters = tuple(Term("parameter", type) for type in types)
    needed: set[Term] = set()
    waiting = [function(*parameters)]
    while waiting:
        if (term := waiting.pop()) not in needed:
            needed.add(term)
            waiting += term.operands
    steps = sorted(needed - set(parameters), key=lambda term: term.serial)
    return Routine(f"{function.__name__.lstrip('_')}_{types[0]}", parameters, tuple(steps))
