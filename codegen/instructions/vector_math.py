"""`exp`, `log`, `tanh` and `sigmoid` as straight-line float64 code.

A vector body and its scalar tail run the same operations, and so give the same bits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from hybrid.codegen.instructions.builder import Builder, Value

# ln 2 in two parts. The first ends in enough zero bits that its product with an exponent is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2**52
_MANTISSA_BITS, _BIAS = 52, 1023
_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD


@dataclass
class Functions:
    b: Builder
    short: bool  # the result will be rounded to float32, so fewer terms do
    fused: bool  # the machine has FMA

    def multiply_add(self, x: Value, y: Value | float, z: Value | float) -> Value:
        if self.fused:
            return self.b.intrinsic("fma", x, y, z)
        return self.b.binary("fadd", self.b.binary("fmul", x, y), z)

    def series(self, x: Value, coefficients: list[float]) -> Value:
        """Even and odd terms go separately, which halves the latency."""
        square = self.b.binary("fmul", x, x)
        halves = []
        for part in coefficients[1::2], coefficients[::2]:
            total = self.b.like(x, part[-1])
            for coefficient in reversed(part[:-1]):
                total = self.multiply_add(total, square, coefficient)
            halves.append(total)
        return self.multiply_add(halves[0], x, halves[1])

    def clamp(self, x: Value, low: float, high: float) -> Value:
        """Keeps NaN."""
        x = self.b.select(self.b.compare("olt", x, low), self.b.like(x, low), x)
        return self.b.select(self.b.compare("ogt", x, high), self.b.like(x, high), x)

    def two_to(self, exponent: Value) -> Value:
        bits = self.b.binary("shl", self.b.binary("add", exponent, _BIAS), _MANTISSA_BITS)
        return self.b.convert("bitcast", bits, "double")

    def reduced(self, x: Value) -> tuple[Value, Value]:
        """An integer k and a small p, with exp(x) = 2**k * (1 + p)."""
        b = self.b
        shifted = self.multiply_add(x, 1 / math.log(2), _ROUNDER)
        whole = b.binary("fsub", shifted, _ROUNDER)
        rest = self.multiply_add(whole, -_LN2_LOW, self.multiply_add(whole, -_LN2_HIGH, x))
        tail = self.series(rest, [1 / math.factorial(power) for power in range(2, 9 if self.short else 14)])
        exponent = b.binary(
            "sub", b.convert("bitcast", shifted, "i64"), b.convert("bitcast", b.like(x, _ROUNDER), "i64")
        )
        return exponent, self.multiply_add(b.binary("fmul", rest, rest), tail, rest)

    def exp(self, x: Value) -> Value:
        b = self.b
        exponent, excess = self.reduced(self.clamp(x, -200, 200) if self.short else self.clamp(x, -750, 750))
        result = b.binary("fadd", excess, 1)
        if not self.short:  # 2**k itself may be out of range
            half = b.binary("ashr", exponent, 1)
            result, exponent = b.binary("fmul", result, self.two_to(half)), b.binary("sub", exponent, half)
        return b.binary("fmul", result, self.two_to(exponent))

    def tanh(self, x: Value) -> Value:
        b = self.b
        exponent, excess = self.reduced(b.binary("fmul", self.clamp(b.intrinsic("fabs", x), 0, 20), 2))
        scale = self.two_to(exponent)
        expm1 = self.multiply_add(scale, excess, b.binary("fsub", scale, 1))
        return b.intrinsic("copysign", b.binary("fdiv", expm1, b.binary("fadd", expm1, 2)), x)

    def sigmoid(self, x: Value) -> Value:
        b = self.b
        small = self.exp(b.intrinsic("copysign", x, -1))
        return b.binary("fdiv", b.select(b.compare("oge", x, 0), b.like(x, 1), small), b.binary("fadd", small, 1))

    def log(self, x: Value) -> Value:
        """With x = 2**k * (1 + f) and s = f / (2 + f): log(1 + f) = 2 atanh(s) = f - s * (f - 2s²/3 - 2s⁴/5 ...)."""
        b = self.b
        tiny = b.compare("olt", x, 2.0**-1000)
        bits = b.convert("bitcast", b.select(tiny, b.binary("fmul", x, 2.0**100), x), "i64")
        exponent = b.binary("ashr", b.binary("sub", bits, _BITS_OF_SQRT_HALF), _MANTISSA_BITS)
        mantissa = b.convert("bitcast", b.binary("sub", bits, b.binary("shl", exponent, _MANTISSA_BITS)), "double")
        k = b.convert("sitofp", b.convert("trunc", exponent, "i32"), "double")
        k = b.select(tiny, b.binary("fsub", k, 100), k)
        f = b.binary("fsub", mantissa, 1)
        s = b.binary("fdiv", f, b.binary("fadd", f, 2))
        square = b.binary("fmul", s, s)
        tail = self.series(square, [2 / odd for odd in range(3, 13 if self.short else 25, 2)])
        small = self.multiply_add(s, b.binary("fsub", b.binary("fmul", square, tail), f), b.binary("fmul", k, _LN2_LOW))
        result = self.multiply_add(k, _LN2_HIGH, b.binary("fadd", f, small))
        result = b.select(b.compare("oeq", x, math.inf), x, result)
        return b.select(
            b.compare("ogt", x, 0), result, b.select(b.compare("oeq", x, 0), b.like(x, -math.inf), math.nan)
        )
