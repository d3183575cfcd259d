"""The one table of scalar operations: how each is spelled and typed, what it computes, and how it fails.

All operands of an `Op` have one type, and the result has it too unless the intrinsic `tests`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from hybrid.ir import record
from hybrid.ir.types import ScalarType, kind_of


class Faults(Enum):
    """When a checked operation raises."""

    NEVER = auto()
    DIVISION = auto()  # ZeroDivisionError, on integers and on Python floats
    POWER = auto()  # integers: ValueError for a negative exponent; Python floats: as CPython's `**`
    SHIFT = auto()  # ValueError for a negative count, on Python ints
    DOMAIN = auto()  # as `math.log`: ValueError if numbers give NaN, or finite numbers an infinity
    RANGE = auto()  # as `math.exp`: likewise, but the infinity is an OverflowError, unless at a pole


@record
class Intrinsic:
    name: str
    kinds: str  # the `Traits.kind`s that it works in
    reference: Callable[..., Any]  # on NumPy scalars, with warnings off; never raises
    spellings: tuple[str, ...] = ()  # an operator's symbol, or a dotted name
    arity: int = 1
    tests: bool = False  # gives a bool
    faults: Faults = Faults.NEVER
    transcendental: bool = (
        False  # on floats it is a routine of `ir/maths`, which NumPy's may differ from in the last place
    )

    def evaluate(self, operand: ScalarType, result: ScalarType, *values: Any) -> Any:
        """The unchecked operation, on Python numbers."""
        with np.errstate(all="ignore"):
            return result.dtype.type(self.reference(*map(operand.dtype.type, values))).item()


def _routine(name: str) -> Callable[..., Any]:
    def reference(*args: Any) -> Any:
        from hybrid.ir.maths import python_function  # most kernels need not wait for it

        return type(args[0])(python_function(name, args[0].itemsize)(*map(float, args)))

    return reference


def _fma(*args: Any) -> Any:
    from hybrid.ir.maths.fused import fma  # as above

    return fma(*args)


def _power(base: Any, exponent: Any) -> Any:
    if kind_of(base.dtype) == "f":
        return _routine("pow")(base, exponent)
    return np.power(base, max(exponent, type(exponent)(0)))


def _unsigned(divide: Callable[[Any, Any], Any], count: Any, parts: Any) -> Any:
    unsigned = np.dtype(f"u{count.itemsize}").type
    return divide(count.astype(unsigned), max(parts.astype(unsigned), unsigned(1))).astype(count.dtype)


def _transcendental(name: str, numpy_name: str = "", faults: Faults = Faults.DOMAIN, arity: int = 1) -> Intrinsic:
    spellings = (f"numpy.{numpy_name or name}", f"math.{name}")
    return Intrinsic(name, "f", _routine(name), spellings, arity, faults=faults, transcendental=True)


def _comparison(name: str, symbol: str, numpy_name: str) -> Intrinsic:
    return Intrinsic(name, "biuf", getattr(operator, name), (symbol, f"numpy.{numpy_name}"), 2, tests=True)


_TABLE = (
    Intrinsic("add", "biuf", operator.add, ("+", "numpy.add"), 2),
    Intrinsic("sub", "iuf", operator.sub, ("-", "numpy.subtract"), 2),
    Intrinsic("mul", "biuf", operator.mul, ("*", "numpy.multiply"), 2),
    Intrinsic("fma", "f", _fma, ("hybrid.fma",), 3),
    Intrinsic("div", "f", operator.truediv, ("/", "numpy.divide"), 2, faults=Faults.DIVISION),
    Intrinsic("floordiv", "iuf", operator.floordiv, ("//", "numpy.floor_divide"), 2, faults=Faults.DIVISION),
    Intrinsic("mod", "iuf", operator.mod, ("%", "numpy.remainder"), 2, faults=Faults.DIVISION),
    Intrinsic("fmod", "iuf", np.fmod, ("numpy.fmod", "math.fmod"), 2, faults=Faults.DOMAIN),
    Intrinsic("pow", "iuf", _power, ("**", "numpy.power"), 2, faults=Faults.POWER, transcendental=True),
    Intrinsic("math_pow", "f", _power, ("math.pow",), 2, faults=Faults.RANGE, transcendental=True),
    Intrinsic("neg", "iuf", operator.neg, ("numpy.negative",)),
    Intrinsic("abs", "biuf", np.abs, ("builtins.abs", "numpy.absolute", "numpy.fabs", "math.fabs")),
    Intrinsic("sign", "iuf", np.sign, ("numpy.sign",)),
    Intrinsic("and", "biu", operator.and_, ("&", "numpy.bitwise_and"), 2),
    Intrinsic("or", "biu", operator.or_, ("|", "numpy.bitwise_or"), 2),
    Intrinsic("xor", "biu", operator.xor, ("^", "numpy.bitwise_xor"), 2),
    Intrinsic("invert", "iu", operator.invert, ("~", "numpy.invert")),
    Intrinsic("not", "b", np.logical_not, ("not", "numpy.logical_not"), tests=True),
    Intrinsic("shl", "iu", np.left_shift, ("<<", "numpy.left_shift"), 2, faults=Faults.SHIFT),
    Intrinsic("shr", "iu", np.right_shift, (">>", "numpy.right_shift"), 2, faults=Faults.SHIFT),
    Intrinsic("popcount", "iu", lambda x: type(x)(np.bitwise_count(x)), ("hybrid.popcount",)),
    Intrinsic("gcd", "iu", np.gcd, ("numpy.gcd", "math.gcd"), 2),
    _comparison("lt", "<", "less"),
    _comparison("le", "<=", "less_equal"),
    _comparison("gt", ">", "greater"),
    _comparison("ge", ">=", "greater_equal"),
    _comparison("eq", "==", "equal"),
    _comparison("ne", "!=", "not_equal"),
    Intrinsic("min", "biuf", min, ("builtins.min",), 2),
    Intrinsic("max", "biuf", max, ("builtins.max",), 2),
    # Spelled out because NumPy's choice on a tie of zeros depends on the CPU.
    Intrinsic("minimum", "biuf", lambda a, b: a if a < b or a != a else b, ("numpy.minimum",), 2),
    Intrinsic("maximum", "biuf", lambda a, b: a if a > b or a != a else b, ("numpy.maximum",), 2),
    Intrinsic("fmin", "biuf", lambda a, b: a if a < b or b != b else b, ("numpy.fmin",), 2),
    Intrinsic("fmax", "biuf", lambda a, b: a if a > b or b != b else b, ("numpy.fmax",), 2),
    Intrinsic("floor", "f", np.floor, ("numpy.floor",)),
    Intrinsic("ceil", "f", np.ceil, ("numpy.ceil",)),
    Intrinsic("trunc", "f", np.trunc, ("numpy.trunc",)),
    Intrinsic("rint", "f", np.rint, ("numpy.rint",)),
    Intrinsic("copysign", "f", np.copysign, ("numpy.copysign", "math.copysign"), 2),
    Intrinsic("nextafter", "f", np.nextafter, ("numpy.nextafter", "math.nextafter"), 2),
    Intrinsic("isnan", "f", np.isnan, ("numpy.isnan", "math.isnan"), tests=True),
    Intrinsic("isinf", "f", np.isinf, ("numpy.isinf", "math.isinf"), tests=True),
    Intrinsic("isfinite", "f", np.isfinite, ("numpy.isfinite", "math.isfinite"), tests=True),
    Intrinsic("signbit", "f", np.signbit, ("numpy.signbit",), tests=True),
    Intrinsic("sqrt", "f", np.sqrt, ("numpy.sqrt", "math.sqrt", "hybrid.sqrt"), faults=Faults.DOMAIN),
    # Before "log", since the later of two rows keeps a spelling that they share.
    Intrinsic("log_to_base", "f", _routine("log_to_base"), ("math.log",), 2, transcendental=True),
    *(_transcendental(name, faults=Faults.RANGE) for name in ("exp", "exp2", "expm1", "sinh", "cosh")),
    *(_transcendental(name) for name in ("log", "log2", "log10", "log1p", "sin", "cos", "tan")),
    *(_transcendental(name, faults=Faults.NEVER) for name in ("tanh", "cbrt")),
    *(_transcendental(f"a{name}", f"arc{name}") for name in ("sin", "cos", "cosh", "tanh")),
    *(_transcendental(f"a{name}", f"arc{name}", Faults.NEVER) for name in ("tan", "sinh")),
    _transcendental("atan2", "arctan2", Faults.NEVER, arity=2),
    _transcendental("hypot", faults=Faults.NEVER, arity=2),
    Intrinsic("erf", "f", _routine("erf"), ("math.erf",), transcendental=True),
    Intrinsic("erfc", "f", _routine("erfc"), ("math.erfc",), transcendental=True),
    Intrinsic("sigmoid", "f", _routine("sigmoid"), ("hybrid.sigmoid",), transcendental=True),
    # A product in which zero wins over infinity and NaN. It never leaves `ir/derive`.
    Intrinsic("times", "f", lambda a, b: a * b if a != 0 and b != 0 else type(a)(0), arity=2),
    # 0 <= a < b, for a `b` that is not negative.
    Intrinsic("in_range", "i", lambda a, b: 0 <= a < b, arity=2, tests=True),
    # `//` and `%` of counts, in a fifth of the instructions. Operands are taken for unsigned, and a divisor of 0 for 1.
    Intrinsic("quotient", "i", partial(_unsigned, operator.floordiv), arity=2),
    Intrinsic("remainder", "i", partial(_unsigned, operator.mod), arity=2),
    # The condition itself. The scheduler may assume it, and leave the other case to the serial version.
    Intrinsic("expected", "b", lambda condition: condition, tests=True),
)
INTRINSICS = {intrinsic.name: intrinsic for intrinsic in _TABLE}


def convert(value: Any, source: ScalarType, target: ScalarType) -> Any:
    """What an unchecked `Cast` computes, on Python numbers."""
    if source.is_float and target.is_integer:
        low, high = target.limits
        return int(value) if low - 1 < value < high + 1 else 0
    with np.errstate(all="ignore"):
        return source.dtype.type(value).astype(target.dtype).item()
