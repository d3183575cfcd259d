"""The transcendental functions, each written once for the emulator and for native code.

They use no library and no fused multiply-add, so their bits are the same everywhere. Each errs by less than one unit
in the last place, which also means that a result that a float can hold is exact. `fused` is apart: it is the emulator's
fused multiply-add.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from hybrid.ir.maths import angles, error_function, exponentials, logarithms, powers, trigonometry
from hybrid.ir.maths.python import as_python
from hybrid.ir.maths.steps import DOUBLE, SINGLE, Routine, Term, trace

# By intrinsic: the function for float64, and the one for float32, whose result float16 rounds again.
FUNCTIONS: dict[str, tuple[Callable[..., Term], Callable[..., Term]]] = {
    "exp": (exponentials.exp, exponentials.exp),
    "log": (logarithms.log, logarithms.log),
    "log_to_base": (logarithms.log_to_base, logarithms.log_to_base_single),
    "pow": (powers.power, powers.power_single),
    "math_pow": (powers.power, powers.power_single),
    **{
        name: (getattr(module, name), getattr(module, f"{name}_single"))
        for module, names in (
            (exponentials, ("exp2", "expm1", "sinh", "cosh", "tanh", "sigmoid")),
            (logarithms, ("log2", "log10", "log1p", "asinh", "acosh", "atanh")),
            (powers, ("cbrt", "hypot")),
            (trigonometry, ("sin", "cos", "tan")),
            (angles, ("asin", "acos", "atan", "atan2")),
            (error_function, ("erf", "erfc")),
        )
        for name in names
    },
}
# For float64 under `fastmath`: less than half the steps, and within 3 ulp.
_QUICK = {"tanh": exponentials.quick_tanh, "sigmoid": exponentials.quick_sigmoid}


def routine_for(name: str, size: int, fastmath: bool = False) -> Routine:
    """`size` is that of the operands, in bytes."""
    function = _QUICK[name] if fastmath and size == 8 and name in _QUICK else FUNCTIONS[name][size < 8]
    return trace(function, *[SINGLE if size < 8 else DOUBLE] * function.__code__.co_argcount)


@cache
def python_function(name: str, size: int) -> Callable[..., float]:
    return as_python(routine_for(name, size))
