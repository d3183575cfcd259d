"""Derives ir/maths/constants.py. To write it afresh: python -m tests.ir.maths.derive"""

from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[3] / "ir" / "maths" / "constants.py"
HEADER = '''"""Written by tests/ir/maths/derive.py. Coefficients go from the lowest power up."""\n\n# fmt: off\n'''


def parts(value, *places):
    """Multiples of 2**-place, each rounded down, and then the rest."""
    found = []
    for place in places:
        found.append(mp.floor(mp.ldexp(value - sum(found), place)) / 2**place)
    return [*found, value - sum(found)]


def pair(value):
    return [value, value - float(value)]


def fit(function, low, high, count, weight=None, below=0):
    """`count` coefficients over `below` more and a leading 1, by least squares at Chebyshev's nodes.

    Gives both lists and the largest error times `weight`. Without one, that is the relative error.
    """
    size = 3 * (count + below) + 1
    nodes = [low + (high - low) * (1 + mp.cospi((k + 0.49) / size)) / 2 for k in range(size)]
    values = [function(x) for x in nodes]
    weights = [weight(x) if weight else 1 / y for x, y in zip(nodes, values, strict=True)]
    divisors = [1] * size
    for _ in range(4 if below else 1):  # a ratio is fitted as if its divisor were the last one found
        rows = [
            [w / q * term for term in (*(x**k for k in range(count)), *(-y * x**k for k in range(below)), y * x**below)]
            for x, y, w, q in zip(nodes, values, weights, divisors, strict=True)
        ]
        system = mp.matrix([row[:-1] for row in rows])
        solution = list(mp.lu_solve(system.T * system, system.T * mp.matrix([row[-1] for row in rows])))
        upper, lower = solution[:count], [*solution[count:], 1]
        divisors = [mp.polyval(lower[::-1], x) for x in nodes]
    samples = zip(nodes, values, weights, divisors, strict=True)
    return upper, lower, max(abs(w * (mp.polyval(upper[::-1], x) / q - y)) for x, y, w, q in samples)


def of_root(function):
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(x):
    return mp.erfc(x) * mp.exp(x * x)


def flat_erfc(t):
    x = 3 * (1 + t) / (1 - t)
    return scaled_erfc(x) * (x + 0.5)


def numbers():
    yield "LN2", "ln 2. The first part has room to be multiplied by an exponent", parts(mp.ln2, 42)
    yield "LN2_SINGLE", "likewise", parts(mp.ln2, 16)
    yield "LOG2_E", "1 / ln 2", pair(1 / mp.ln2)
    yield "LOG10_E", "1 / ln 10", pair(1 / mp.ln10)
    yield "MINUS_SIXTH", "-1 / 6", pair(mp.mpf(-1) / 6)
    yield "TWO_OVER_PI", "2 / pi", pair(2 / mp.pi)
    yield "HALF_PI", "pi / 2", pair(mp.pi / 2)
    yield "QUARTER_PI", "pi / 4. The first part has room to be multiplied by 3", parts(mp.pi / 4, 50)
    yield "PI_PARTS", "pi. The first part has 31 bits", parts(mp.pi, 29)
    yield "HALF_PI_PARTS", "pi / 2. Each part but the last has 31 bits at most", parts(mp.pi / 2, 30, 53, 84)
    with mp.workprec(1600):
        digits = [int(mp.ldexp(2 / mp.pi, 24 * place)) % 2**24 for place in range(-2, 62)]
    yield "TWO_OVER_PI_DIGITS", "2 / pi in base 2**24, with three digits before the point", digits


def fits():
    """Each with the number of leading coefficients that need two doubles."""
    r, s2, q2 = mp.ln2 / 2 * 1.001, (3 - mp.sqrt(8)) ** 2 * 1.001, (mp.pi / 4) ** 2 * 1.001
    t2, half = (mp.sqrt(2) - 1) ** 2 * 1.001, mp.mpf(0.5)
    for name, count in ("EXP", 10), ("EXP_SINGLE", 5):
        found = fit(lambda x: (mp.expm1(x) - x) / x**2, -r, r, count, lambda x: x * x / mp.exp(x))
        yield name, "(exp(x) - 1 - x) / x**2", found, 0
    found = fit(lambda x: (mp.expm1(x) - x - x * x / 2) / x**3, -r, r, 10, lambda x: x * x)
    yield "EXPM1", "(exp(x) - 1 - x - x**2 / 2) / x**3", found, 0
    yield "ROUGH_EXP2", "(2**x - 1) / x", fit(lambda x: (2**x - 1) / x, -half, half, 7), 0
    found = fit(of_root(lambda x: mp.tanh(x * mp.ln2 / 2) / x), 0, half**2, 2, below=1)
    yield "ROUGH_TANH", "tanh(x ln 2 / 2) / x, in x**2", found, 0
    for name, count in ("LOG", 7), ("LOG_SINGLE", 3):
        found = fit(of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3), 0, s2, count, lambda z: z / 2)
        yield name, "2 (atanh(x) - x) / x**3, in x**2", found, 0
    found = fit(of_root(lambda s: (mp.atanh(s) - s - s**3 / 3) / s**5), 0, s2, 7, lambda z: z * z)
    yield "LONG_LOG", "(atanh(x) - x - x**3 / 3) / x**5, in x**2", found, 0
    found = fit(of_root(lambda s: 2 * mp.atanh(s) / s / mp.ln2), 0, s2, 5)
    yield "ROUGH_LOG2", "2 atanh(x) / (x ln 2), in x**2", found, 0
    found = fit(of_root(lambda x: (mp.sin(x) - x + x**3 / 6) / x**5), 0, q2, 6, lambda z: z * z)
    yield "SIN", "(sin(x) - x + x**3 / 6) / x**5, in x**2", found, 0
    found = fit(of_root(lambda x: (mp.cos(x) - 1 + x * x / 2) / x**4), 0, q2, 6, lambda z: z * z)
    yield "COS", "(cos(x) - 1 + x**2 / 2) / x**4, in x**2", found, 0
    yield "ROUGH_SIN", "sin(x) / x, in x**2", fit(of_root(mp.sinc), 0, 4 * q2, 5), 0
    found = fit(of_root(lambda x: (mp.atan(x) - x) / x**3), 0, t2, 11, lambda z: z)
    yield "ATAN", "(atan(x) - x) / x**3, in x**2", found, 0
    yield "ROUGH_ATAN", "atan(x) / x, in x**2", fit(of_root(lambda x: mp.atan(x) / x), 0, t2, 6), 0
    erf = of_root(lambda x: mp.erf(x) / x)
    yield "ERF", "erf(x) / x, in x**2", fit(erf, 0, 1, 13), 3
    found = fit(flat_erfc, mp.mpf(-2.5) / 3.5, mp.mpf(24.5) / 30.5, 24)
    yield "ERFC", "erfc(x) exp(x**2) (x + 1/2), in (x - 3) / (x + 3)", found, 4
    yield "ROUGH_ERF", "erf(x) / x, in x**2", fit(erf, 0, 16, 7, below=6), 0
    yield "ROUGH_ERFC", "erfc(x) exp(x**2)", fit(scaled_erfc, 0, 10.5, 6, below=6), 0


def assignment(name, values):
    items = [repr(float(value)) for value in values]
    count = 8 if max(map(len, items)) < 12 else 4
    rows = "".join(f"    {', '.join(items[at : at + count])},\n" for at in range(0, len(items), count))
    return f"{name} = (\n{rows})\n"


@mp.workprec(400)
def text():
    lines = [HEADER]
    for name, meaning, values in numbers():
        lines += f"# {meaning}\n", assignment(name, values)
    for name, meaning, (upper, lower, error), long in fits():
        lines.append(f"# {meaning}. Its share of the error is 2**{float(mp.log(error, 2)):.0f}\n")
        if len(lower) > 1:
            lines += assignment(f"{name}_ABOVE", upper), assignment(f"{name}_BELOW", lower)
        else:
            lines.append(assignment(name, upper))
        if long:
            lines.append(assignment(f"{name}_CORRECTIONS", [pair(each)[1] for each in upper[:long]]))
    return "".join(lines)


if __name__ == "__main__":
    TARGET.write_text(text())
