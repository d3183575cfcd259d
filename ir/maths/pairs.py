"""Numbers held as the sum of two doubles, which gives about 75 bits without a fused multiply-add."""

from __future__ import annotations

from collections.abc import Sequence

from hybrid.ir import record
from hybrid.ir.maths.floats import leading, polynomial
from hybrid.ir.maths.steps import Term, where


@record
class Pair:
    """An operation errs by about the last place of `low`, so a large one should be `normalised` away."""

    high: Term
    low: Term

    @staticmethod
    def of(x: Term) -> Pair:
        return Pair(x, x.like(-0.0))  # adding this zero is no step at all to LLVM

    def like(self, parts: Sequence[float]) -> Pair:
        return Pair(self.high.like(parts[0]), self.high.like(parts[1]))

    def rounded(self) -> Term:
        return self.high + self.low

    def normalised(self) -> Pair:
        return ordered_sum(self.high, self.low)

    def times(self, factor: Term | float) -> Pair:
        """For a factor by which `high` multiplies exactly, such as a power of two."""
        return Pair(self.high * factor, self.low * factor)

    def added_to(self, larger: Term | float) -> Pair:
        """Quicker than `+`, for an addend that is zero or at least as large."""
        total = ordered_sum(self.high.like(larger), self.high)
        return Pair(total.high, total.low + self.low)

    def split(self) -> tuple[Term, Term]:
        head = leading(self.high)
        return head, (self.high - head) + self.low

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Term | float) -> Pair:
        other = other if isinstance(other, Pair) else Pair.of(self.high.like(other))
        total = exact_sum(self.high, other.high)
        return Pair(total.high, total.low + (self.low + other.low))

    def __mul__(self, other: Pair) -> Pair:
        (a, a_rest), (b, b_rest) = self.split(), other.split()
        return Pair(a * b, a_rest.multiply_add(other.rounded(), a * b_rest))

    def __truediv__(self, other: Pair) -> Pair:
        inverse = 1 / other.rounded()
        quotient, (head, rest) = leading(self.rounded() * inverse), other.split()
        return Pair(quotient, ((self.high - quotient * head) + (self.low - quotient * rest)) * inverse)

    def sqrt(self) -> Pair:
        root = self.rounded().sqrt()
        head = leading(root)
        return Pair(head, ((self.high - head * head) + self.low) / (root + head + 2.0**-1000))  # never 0 / 0


def ordered_sum(larger: Term, smaller: Term) -> Pair:
    total = larger + smaller
    return Pair(total, (larger - total) + smaller)


def exact_sum(a: Term, b: Term | float) -> Pair:
    total = a + b
    share = total - a
    return Pair(total, (a - (total - share)) + (b - share))


def either(condition: Term, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(where(condition, if_true.high, if_false.high), where(condition, if_true.low, if_false.low))


def long_polynomial(x: Pair, coefficients: Sequence[float], corrections: Sequence[float]) -> Pair:
    """The first coefficients come with what rounding took from them, and their terms are summed in pairs."""
    total = Pair.of(polynomial(x.rounded(), coefficients[len(corrections) :]))
    for parts in reversed(list(zip(coefficients, corrections, strict=False))):
        total = total * x + x.like(parts)
    return total
