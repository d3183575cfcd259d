"""The keywords, as ordinary Python. What they do here is what they mean in a kernel."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy import float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

__all__ = [
    "Const",
    "allocate",
    "bind",
    "ceil_div",
    "compute",
    "const_range",
    "exp",
    "float16",
    "float32",
    "float64",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "likely",
    "log",
    "max_num_threads",
    "ninf",
    "output_tensor",
    "parallel",
    "popcount",
    "power",
    "range",
    "round",
    "rsqrt",
    "scan",
    "serial",
    "sigmoid",
    "sqrt",
    "tanh",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unroll",
    "vectorize",
]

T = TypeVar("T")
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

range = builtins.range
round = builtins.round

Const: TypeAlias = Annotated[Any, "compile a version for each value"]


def serial(*bounds: SupportsIndex) -> builtins.range:
    """`range`."""
    return range(*bounds)


def parallel(*bounds: SupportsIndex) -> builtins.range:
    """`range`, with a request to run on several threads."""
    return range(*bounds)


def vectorize(*bounds: SupportsIndex) -> builtins.range:
    """`range`, with a request for vector instructions."""
    return range(*bounds)


def unroll(*bounds: SupportsIndex) -> builtins.range:
    """`range`, with a request to unroll."""
    return range(*bounds)


def const_range(*bounds: SupportsIndex) -> builtins.range:
    """`range`, whose variable may be used where a constant is needed."""
    return range(*bounds)


def bind(thread: str, extent: SupportsIndex) -> builtins.range:
    """`parallel(extent)`. The name of the GPU thread axis is ignored."""
    return range(extent)


def output_tensor(shape: Shape, dtype: DTypeLike = "float32") -> NDArray[Any]:
    """A new array of zeros."""
    return np.zeros(shape, dtype)


def allocate(shape: Shape, dtype: DTypeLike = "float32", scope: str = "global") -> NDArray[Any]:
    """A new array of zeros. The storage scope is ignored."""
    return np.zeros(shape, dtype)


def _keeping_weak(function: Callable[..., Any], *args: Any) -> Any:
    result = function(*args)
    return result.item() if all(type(arg) in (bool, int, float) for arg in args) else result


def log(x: Any) -> Any:
    """`np.log`, except that a Python number gives a Python number."""
    return _keeping_weak(np.log, x)


def exp(x: Any) -> Any:
    """`np.exp`, except that a Python number gives a Python number."""
    return _keeping_weak(np.exp, x)


def sqrt(x: Any) -> Any:
    """`np.sqrt`, except that a Python number gives a Python number."""
    return _keeping_weak(np.sqrt, x)


def tanh(x: Any) -> Any:
    """`np.tanh`, except that a Python number gives a Python number."""
    return _keeping_weak(np.tanh, x)


def power(x: Any, y: Any) -> Any:
    """`np.power`, except that Python numbers give a Python number."""
    return _keeping_weak(np.power, x, y)


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`."""
    return _keeping_weak(lambda x: 1 / np.sqrt(x), x)


def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""

    def logistic(x: Any) -> Any:
        dtype = np.promote_types(np.result_type(x), float16)
        wide = np.asarray(x, float64)
        small = np.exp(-abs(wide))
        return (np.where(wide >= 0, 1, small) / (1 + small)).astype(dtype)

    return _keeping_weak(logistic, x)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` of floats, rounded once."""
    from hybrid.ir.maths import fused  # late, to keep `import hybrid` quick

    def each(*operands: Any) -> Any:
        dtype = np.result_type(*(x if type(x) in (bool, int, float) else np.asarray(x) for x in operands))
        if dtype.kind in "biuc":
            raise TypeError(f"`fma` takes floats, but these operands are {dtype}")
        items = np.broadcast(*(np.asarray(operand, dtype) for operand in operands))
        return np.fromiter((fused.fma(*item) for item in items), dtype).reshape(items.shape)[()]

    return _keeping_weak(each, a, b, c)


def popcount(x: Any) -> Any:
    """The number of one bits in `abs(x)`, in the type of `x`."""
    return x.bit_count() if isinstance(x, int) else np.bitwise_count(x).astype(x.dtype)


def ceil_div(a: Any, b: Any) -> Any:
    """`a / b` rounded up, for a positive `b`."""
    return (a + b - 1) // b


def likely(condition: T) -> T:
    """The condition itself."""
    return condition


def _mixed(bits: Any) -> Any:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _as_words(number: Any) -> Any:
    if isinstance(number, int):
        if not -(2**63) <= number < 2**64:
            raise OverflowError(f"{number} does not fit in 64 bits")
        return uint64(number % 2**64)
    if not isinstance(number, np.ndarray | np.generic) or number.dtype.kind not in "biu":
        raise TypeError(f"`random_at` takes only integers and arrays of them, but is given {number!r}")
    return number.astype(uint64)


def random_at(key: Any, /, *counters: Any) -> Any:
    """A random float in [0, 1) that depends only on these integers, and will never change. Arrays broadcast."""
    bits: Any = uint64(0x243F6A8885A308D3)
    with np.errstate(over="ignore"):
        for number in key, *counters:
            # Without the second round, the sequences of two keys would be shifted copies of one another.
            bits = _mixed(_mixed(bits + _as_words(number) * 0x9E3779B97F4A7C15) ^ bits)
    fraction = (bits >> 11) * 2.0**-53
    return fraction if fraction.ndim else float(fraction)


def _limits(dtype: DTypeLike) -> tuple[Any, Any]:
    from hybrid.ir.types import float_info, kind_of  # late, to keep `import hybrid` quick

    resolved: np.dtype[Any] = np.dtype(dtype)
    info = float_info(resolved) if kind_of(resolved) == "f" else np.iinfo(resolved)
    return resolved.type(info.min), resolved.type(info.max)


def inf(dtype: DTypeLike) -> Any:
    """The largest finite value of a dtype."""
    return _limits(dtype)[1]


def ninf(dtype: DTypeLike) -> Any:
    """The lowest finite value of a dtype."""
    return _limits(dtype)[0]


def max_num_threads(allow_none: bool = True) -> int:
    """A fixed number, so that no result depends on the machine."""
    return 1024


def _common_dtype(values: Iterable[Any]) -> np.dtype[Any]:
    examples = {type(value): value for value in values}.values()
    return np.result_type(*examples) if examples else np.dtype(float64)


def compute(shape: Shape, element: Callable[..., Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """The array with `out[i, j, ...] = element(i, j, ...)`."""
    positions = list(np.ndindex(np.empty(shape, bool).shape))
    values = [element(*at) for at in positions]
    out = np.empty(shape, _common_dtype(values) if dtype is None else dtype)
    for at, value in zip(positions, values, strict=True):
        out[at] = value
    return out


def scan(
    shape: Shape, first: Callable[..., Any], step: Callable[..., Any], dtype: DTypeLike | None = None
) -> NDArray[Any]:
    """The array with `out[0, *at] = first(*at)` and `out[t, *at] = step(out[t - 1], t, *at)`."""
    length, *rest = np.empty(shape, bool).shape
    initial = compute((min(length, 1), *rest), lambda _, *at: first(*at), dtype)
    out = np.empty(shape, initial.dtype)
    out[:1] = initial
    for t in range(1, length):
        for at in np.ndindex(*rest):
            value = step(out[t - 1], t, *at)
            if dtype is None and np.result_type(out, value) != out.dtype:
                return _scan_wider(shape, first, step, np.result_type(out, value))
            out[(t, *at)] = value
    return out


def _scan_wider(
    shape: Shape, first: Callable[..., Any], step: Callable[..., Any], dtype: np.dtype[Any]
) -> NDArray[Any]:
    return scan(shape, lambda *at: dtype.type(first(*at)), step)
