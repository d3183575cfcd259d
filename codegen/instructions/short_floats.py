"""Between the floats that are only stored and the type in which they are computed."""

from __future__ import annotations

from hybrid.codegen.instructions.builder import Builder, Value, literal, llvm_type
from hybrid.ir.types import BFLOAT16, ScalarType


def number(value: float, type: ScalarType) -> Value:
    return literal(int(type.dtype.type(value).view(f"u{type.size}")) if type == BFLOAT16 else value, llvm_type(type))


def widened(b: Builder, value: Value, type: ScalarType) -> Value:
    if type != BFLOAT16:
        return b.convert("fpext", value, llvm_type(type.working))
    return b.convert("bitcast", b.binary("shl", b.convert("zext", value, "i32"), 16), "float")


def narrowed(b: Builder, value: Value, type: ScalarType) -> Value:
    """From a float or a double, rounded once."""
    if type != BFLOAT16:
        return b.convert("fptrunc", value, llvm_type(type))
    single = b.convert("fptrunc", value, "float")
    bits = b.convert("bitcast", single, "i32")
    if value.element == "double":  # an inexact result is made the odd neighbour, which can be no tie
        size, kept = b.intrinsic("fabs", value), b.intrinsic("fabs", b.convert("fpext", single, "double"))
        below = b.binary("sub", bits, b.convert("zext", b.compare("ogt", kept, size), "i32"))
        bits = b.binary("or", below, b.convert("zext", b.compare("one", kept, size), "i32"))
    to_even = b.binary("add", b.binary("and", b.binary("lshr", bits, 16), 1), 0x7FFF)
    rounded = b.select(b.compare("uno", single, 0), b.binary("or", bits, 1 << 22), b.binary("add", bits, to_even))
    return b.convert("trunc", b.binary("lshr", rounded, 16), "i16")
