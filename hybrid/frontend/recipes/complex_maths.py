"""The operations on complex numbers. Each is given their parts, as NumPy's floats, and gives a pair or one number."""

import cmath
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hybrid.frontend.state.registry import COMPLEX_RECIPES, stands_for

R = TypeVar("R", bound=Callable[..., Any])
Pair = tuple[Any, Any]


def _operation(recipe: R) -> R:
    COMPLEX_RECIPES[recipe.__name__.removeprefix("_")] = recipe
    return recipe


@_operation
def _add(a: Any, b: Any, c: Any, d: Any) -> Pair:
    return a + c, b + d


@_operation
def _sub(a: Any, b: Any, c: Any, d: Any) -> Pair:
    return a - c, b - d


@_operation
def _mul(a: Any, b: Any, c: Any, d: Any) -> Pair:
    return a * c - b * d, a * d + b * c


@_operation
def _neg(a: Any, b: Any) -> Pair:
    return -a, -b


@_operation
def _div(a: Any, b: Any, c: Any, d: Any) -> Pair:
    """By Smith's method, with NumPy's reciprocal."""
    if c == 0 and d == 0:
        return a / abs(c), b / abs(d)
    if abs(c) >= abs(d):
        ratio = d / c
        scale = 1 / (c + d * ratio)
        return (a + b * ratio) * scale, (b - a * ratio) * scale
    ratio = c / d
    scale = 1 / (d + c * ratio)
    return (a * ratio + b) * scale, (b * ratio - a) * scale


@_operation
def _python_div(a: Any, b: Any, c: Any, d: Any) -> Pair:
    if abs(c) >= abs(d):
        ratio = d / c
        return (a + b * ratio) / (c + d * ratio), (b - a * ratio) / (c + d * ratio)
    ratio = c / d
    return (a * ratio + b) / (c * ratio + d), (b * ratio - a) / (c * ratio + d)


@_operation
def _eq(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a == c) & (b == d)


@_operation
def _ne(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a != c) | (b != d)


@_operation
def _abs(a: Any, b: Any) -> Any:
    return np.hypot(a, b)


@_operation
def _isnan(a: Any, b: Any) -> Any:
    return np.isnan(a) | np.isnan(b)


@_operation
def _isinf(a: Any, b: Any) -> Any:
    return np.isinf(a) | np.isinf(b)


@_operation
def _isfinite(a: Any, b: Any) -> Any:
    return np.isfinite(a) & np.isfinite(b)


@_operation
def _rint(a: Any, b: Any) -> Pair:
    return np.rint(a), np.rint(b)


@_operation
def _sign(a: Any, b: Any) -> Pair:
    size = np.hypot(a, b)
    return (abs(a), abs(b)) if size == 0 else (a / size, b / size)


def _times(factor: Any, other: Any) -> Any:
    """A zero stays, even beside an infinity."""
    return other * np.copysign(1, factor) if other == 0 else factor * other


@_operation
def _exp(a: Any, b: Any) -> Pair:
    size = np.exp(a)
    return size * np.cos(b), _times(size, np.sin(b))


@_operation
def _log(a: Any, b: Any) -> Pair:
    large, small = max(abs(a), abs(b)), min(abs(a), abs(b))
    near_one = 0.5 < large < 1.5 and small < 1  # where the size itself would lose the digits that matter
    return np.log1p((large - 1) * (large + 1) + small * small) / 2 if near_one else np.log(np.hypot(a, b)), np.arctan2(
        b, a
    )


@_operation
def _log10(a: Any, b: Any) -> Pair:
    size, angle = _log(a, b)
    return size / 2.302585092994046, angle / 2.302585092994046


@_operation
def _log2(a: Any, b: Any) -> Pair:
    size, angle = _log(a, b)
    return size / 0.6931471805599453, angle / 0.6931471805599453


@_operation
def _sqrt(a: Any, b: Any) -> Pair:
    if np.isinf(b) or (a == 0 and b == 0):
        return abs(b), b
    scale = 0.25 if abs(a) > 1 or abs(b) > 1 else 4.0  # so that the sum neither overflows nor vanishes
    root = np.sqrt((abs(a) * scale + np.hypot(a * scale, b * scale)) / 2) * (2 if scale < 1 else 0.5)
    root = type(a)(root)
    other = abs(b) / (2 * root)
    return (root, np.copysign(other, b)) if a >= 0 else (other, np.copysign(root, b))


@_operation
def _pow(a: Any, b: Any, c: Any, d: Any) -> Pair:
    if d == 0 and abs(c) <= 100 and c == np.floor(c):
        rest, one, zero = int(abs(c)), type(a)(1), type(a)(0)
        real, imag, is_first = one, zero, True
        while rest:
            if rest & 1:
                real, imag = (a, b) if is_first else _mul(real, imag, a, b)
                is_first = False
            a, b = _mul(a, b, a, b)
            rest >>= 1
        return (real, imag) if c >= 0 else _div(one, zero, real, imag)
    if a == 0 and b == 0:
        return (abs(a), abs(b)) if c > 0 else (a / a, b / b)
    size, angle = _log(a, b)
    return _exp(*_mul(size, angle, c, d))


@_operation
def _sinh(a: Any, b: Any) -> Pair:
    return np.sinh(a) * np.cos(b), _times(np.cosh(a), np.sin(b))


@_operation
def _cosh(a: Any, b: Any) -> Pair:
    return np.cosh(a) * np.cos(b), _times(np.sinh(a), np.sin(b))


@_operation
def _tanh(a: Any, b: Any) -> Pair:
    along, across, shrink = np.tanh(a), np.tan(b), 1 / np.cosh(a)
    scale = 1 + (along * across) ** 2
    return along * (1 + across * across) / scale, across / scale * shrink * shrink


@_operation
def _sin(a: Any, b: Any) -> Pair:
    real, imag = _sinh(-b, a)
    return imag, -real


@_operation
def _cos(a: Any, b: Any) -> Pair:
    return _cosh(-b, a)


@_operation
def _tan(a: Any, b: Any) -> Pair:
    real, imag = _tanh(-b, a)
    return imag, -real


@stands_for(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(np.imag(z), np.real(z))
    return angle * (180 / np.pi) if deg else angle


@stands_for(np.iscomplexobj)
def _iscomplexobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind == "c"


@stands_for(np.isrealobj)
def _isrealobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind != "c"


@stands_for(np.iscomplex)
def _iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@stands_for(np.isreal)
def _isreal(x: Any) -> Any:
    return np.equal(np.imag(x), 0)


@stands_for(cmath.phase)
def _phase(z: Any) -> float:
    return float(np.angle(complex(z)))


@stands_for(cmath.polar)
def _polar(z: Any) -> Pair:
    return abs(complex(z)), cmath.phase(z)


@stands_for(cmath.rect)
def _rect(r: float, phi: float) -> complex:
    return complex(float(r) * np.cos(float(phi)), float(r) * np.sin(float(phi)))
