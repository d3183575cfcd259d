"""Functions of numbers that need loops or branches.

They are given Python numbers. They use no `**`, since a power of two must be exact.
"""

import math


def factorial(n: int) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return perm(n, n)


def perm(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    if k > n:
        return 0
    result = 1
    for i in range(k):
        result = _product(result, n - i)
    return result


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    if k > n:
        return 0
    result = 1
    for i in range(min(k, n - k)):
        shared = math.gcd(result, i + 1)
        result = _product(result // shared, (n - i) // ((i + 1) // shared))
    return result


def _product(a: int, b: int) -> int:
    if a > 0x7FFF_FFFF_FFFF_FFFF // b:
        raise OverflowError("the result does not fit in int64")
    return a * b


def power_modulo(base: int, exponent: int, modulus: int) -> int:
    if modulus <= 0 or exponent < 0:
        raise ValueError("in a kernel, pow() needs a positive modulus and an exponent that is not negative")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = _product_modulo(result, base, modulus)
        base, exponent = _product_modulo(base, base, modulus), exponent >> 1
    return result


def _product_modulo(a: int, b: int, modulus: int) -> int:
    if modulus <= 1 << 31:
        return a * b % modulus
    result = 0
    while b:  # by doubling, so that nothing overflows
        if b & 1:
            result = (result - modulus + a) % modulus
        a, b = (a - modulus + a) % modulus, b >> 1
    return result


def round_to_multiple(n: int, unit: int) -> int:
    """A tie goes to the even multiple."""
    count, rest = divmod(n, unit)
    return (count + (rest > unit - rest or (rest == unit - rest and count % 2 == 1))) * unit


def frexp(x: float) -> tuple[float, int]:
    if x == 0 or not math.isfinite(x):
        return x, 0
    exponent = 0
    for bits in 256, 32, 4, 1:
        scale = float(1 << bits)
        while abs(x) >= scale / 2:
            x, exponent = x / scale, exponent + bits
        while abs(x) * scale < 1:
            x, exponent = x * scale, exponent - bits
    return x, exponent


def scaled(x: float, exponent: int) -> float:
    """`x * 2**exponent`, rounded once."""
    x, own = frexp(x)
    exponent = max(-1100, min(max(-2200, min(exponent, 2200)) + own, 1100))
    half = exponent // 2
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def _power_of_two(exponent: int) -> float:
    result, factor, rest = 1.0, 2.0 if exponent > 0 else 0.5, abs(exponent)
    while rest:
        if rest & 1:
            result *= factor
        factor, rest = factor * factor, rest >> 1
    return result


def ldexp(x: float, exponent: int) -> float:
    result = scaled(x, exponent)
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


def ulp(x: float) -> float:
    x = abs(x)
    above = math.nextafter(x, math.inf)
    if math.isinf(above):
        return x if math.isinf(x) else x - math.nextafter(x, 0.0)
    return above - x


def remainder(x: float, y: float) -> float:
    below = math.fmod(abs(x), abs(y))
    above = abs(y) - below
    if below == above:  # a tie goes to the even multiple
        return math.copysign(1.0, x) * (below - 2.0 * math.fmod(0.5 * (abs(x) - below), abs(y)))
    return math.copysign(1.0, x) * (-above if above < below else below)


# Gamma, by the approximation of Lanczos with the coefficients that CPython and Boost use.


def _lanczos_sum(x: float) -> float:
    coefficients = (
        (23531376880.410759688572007674451636754734846804940, 0.0),
        (42919803642.649098768957899047001988850926355848959, 39916800.0),
        (35711959237.355668049440185451547166705960488635843, 120543840.0),
        (17921034426.037209699919755754458931112671403265390, 150917976.0),
        (6039542586.3520280050642916443072979210699388420708, 105258076.0),
        (1439720407.3117216736632230727949123939715485786772, 45995730.0),
        (248874557.86205415651146038641322942321632125127801, 13339535.0),
        (31426415.585400194380614231628318205362874684987640, 2637558.0),
        (2876370.6289353724412254090516208496135991145378768, 357423.0),
        (186056.26539522349504029498971604569928220784236328, 32670.0),
        (8071.6720023658162106380029022722506138218516325024, 1925.0),
        (210.82427775157934587250973392071336271166969580291, 66.0),
        (2.5066282746310002701649081771338373386264310793408, 1.0),
    )
    numerator = denominator = 0.0
    if x < 5.0:
        for upper, lower in reversed(coefficients):
            numerator, denominator = numerator * x + upper, denominator * x + lower
    else:
        for upper, lower in coefficients:
            numerator, denominator = numerator / x + upper, denominator / x + lower
    return numerator / denominator


def _sin_pi(x: float) -> float:
    """For a positive `x`."""
    whole = round(math.fmod(x, 2.0))
    sine = math.sin(math.pi * (math.fmod(x, 2.0) - whole))
    return -sine if whole == 1 else sine


def _log_gamma(x: float) -> float:
    g = 6.024680040776729583740234375
    return math.log(_lanczos_sum(x)) - g + (x - 0.5) * (math.log(x + g - 0.5) - 1)


def _zero_with_slope_of(x: float) -> float:
    """Gives an exact special case its derivative. For an `x` that is 0, or has no digit below 2**-200."""
    return x - x // 6.223015277861142e-61 * 6.223015277861142e-61


def lgamma(x: float) -> float:
    if not math.isfinite(x):
        return abs(x)
    is_special, size = x <= 2.0 and math.fmod(x, 1.0) == 0, abs(x)
    if is_special and x <= 0.0:
        raise ValueError("math domain error")
    if size < 1e-20:
        return -math.log(size)
    result = _log_gamma(size)
    if is_special:
        return _zero_with_slope_of(result)
    if x < 0.0:
        result = math.log(math.pi) - math.log(abs(_sin_pi(size))) - math.log(size) - result
    if math.isinf(result):
        raise OverflowError("math range error")
    return result


def gamma(x: float) -> float:
    if x != x or x == math.inf:
        return x
    whole, size = math.fmod(x, 1.0) == 0, abs(x)
    if whole and x <= 0.0:
        raise ValueError("math domain error")
    if whole and x <= 23.0:
        result = math.exp(_zero_with_slope_of(_log_gamma(x)))
        for factor in range(2, int(x)):
            result *= factor
    elif size < 1e-20:
        result = 1.0 / x
    elif size > 200.0:
        result = -0.0 / _sin_pi(size) if x < 0.0 else math.inf
    else:
        shift = 5.524680040776729583740234375
        y = size + shift
        error = ((y - size) - shift if size > shift else (y - shift) - size) * (shift + 0.5) / y
        root = math.pow(y, size / 2.0 - 0.25)
        if x < 0.0:
            result = math.pi / _sin_pi(size) / -size * math.exp(y) / _lanczos_sum(size)
            result = (result - error * result) / root / root
        else:
            result = _lanczos_sum(size) / math.exp(y)
            result = (result + error * result) * root * root
    if math.isinf(result):
        raise OverflowError("math range error")
    return result
