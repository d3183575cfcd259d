"""Every operator, function and conversion against CPython and NumPy, for every pair of types."""

import contextlib
import functools
import io
import itertools
import math
import os
import random
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid
from hybrid import keywords
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.types import DTYPES
from tests.frontend.agreement import agree
from tests.scheduled import eager, native

TYPES = [bool, int, float, *(np.dtype(name).type for name in DTYPES)]
NAMESPACE = {"np": np, "math": math, **{name: getattr(keywords, name) for name in keywords.__all__}}
NAMESPACE |= {"inf": math.inf, "nan": math.nan}


def calls(prefix, names, arguments):
    return [f"{prefix}{name}({arguments})" for name in names.split()]


OPERATORS = [f"x {symbol} y" for symbol in "+ - * / // % ** << >> & | ^ < <= > >= == !=".split()]  # noqa: SIM905
BINARY = [
    *calls("np.", "add subtract multiply divide floor_divide remainder fmod power float_power gcd lcm", "x, y"),
    *calls("np.", "bitwise_and bitwise_or bitwise_xor left_shift right_shift logical_and logical_or", "x, y"),
    *calls("np.", "logical_xor less less_equal greater greater_equal equal not_equal minimum maximum", "x, y"),
    *calls("np.", "fmin fmax copysign nextafter arctan2 hypot heaviside logaddexp logaddexp2", "x, y"),
    *calls("math.", "fmod pow copysign nextafter atan2 hypot gcd lcm isclose", "x, y"),
    *calls("", "divmod power", "x, y"),
]
FLOAT_FUNCTIONS = "exp exp2 expm1 sinh cosh log log2 log10 log1p sin cos tan tanh cbrt sqrt fabs floor ceil trunc"
UNARY = [
    *("-x", "+x", "~x", "not x", "x ** 2", "round(x, 2)"),
    *calls("", "abs int float bool round log exp sqrt rsqrt sigmoid tanh popcount", "x"),
    *calls("np.", f"{FLOAT_FUNCTIONS} arcsin arccos arctan arcsinh arccosh arctanh isnan isinf isfinite", "x"),
    *calls("np.", "negative positive absolute sign signbit invert logical_not rint square bitwise_count", "x"),
    *calls("np.", "degrees radians round modf frexp nan_to_num", "x"),
    *calls("math.", f"{FLOAT_FUNCTIONS} asin acos atan asinh acosh atanh isnan isinf isfinite erf erfc", "x"),
    *calls("math.", "degrees radians isqrt modf", "x"),
    *calls("np.", " ".join(DTYPES), "x"),
]
INEXACT = re.compile(r"\*\* y|pow|exp|log[(12a]|sin|cos|tan|cbrt|hypot|erf|sigmoid")


def kind(cls):
    return np.dtype(cls).kind


@functools.cache
def edges(cls):
    if kind(cls) == "b":
        return [cls(False), cls(True)]
    if kind(cls) == "f":
        info = np.finfo(cls)
        values = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 2.675, 300, info.max, -info.max, info.smallest_subnormal]
        return [cls(value) for value in (*values, math.inf, -math.inf, math.nan)]
    info = np.iinfo(cls)
    values = {0, 1, -1, 2, -7, 5, 63, 64, 300, 2**53 + 2**29 + 1, info.min, info.max}
    return [cls(value) for value in sorted(values) if info.min <= value <= info.max]


@functools.cache
def compiled(expression):
    return compile(expression, "<oracle>", "eval")


def python(expression, x, y):
    try:
        return eval(compiled(expression), NAMESPACE, {"x": x, "y": y})
    except (ArithmeticError, ValueError) as error:
        return error


def wrapped(value):
    return (
        tuple(map(wrapped, value))
        if type(value) is tuple
        else (value + 2**63) % 2**64 - 2**63
        if type(value) is int
        else value
    )


def reference(expression, x, y):
    """What Python gives, with the departures that docs/language.md lists."""
    integers = kind(type(x)) != "f" and kind(type(y)) != "f"
    weak = type(x) in (bool, int, float) and type(y) in (bool, int, float)
    if weak and integers and expression in ("x ** y", "x << y"):
        return ValueError() if y < 0 else wrapped(pow(x, y, 2**64) if "**" in expression else x << min(y, 64))
    if (
        weak
        and (expression == "x / y" or (not integers and expression in OPERATORS))
        and not re.search("[&|^]|<<|>>", expression)
    ):
        x, y = float(x), float(y)
    if "power(" in expression and y == 0.5:  # some versions of NumPy take a square root here
        result = python(expression, x, y)
        return type(result)(math.inf) if result != result and type(result)(x) == -math.inf else result
    if expression == "x ** 2":
        expression = "x * x" if kind(type(x)) == "f" else expression
    if expression[3:-3] in list(DTYPES)[1:9] and kind(type(x)) == "f":
        info = np.iinfo(expression[3:-3])
        if not (math.isfinite(x) and info.min <= int(x) <= info.max):
            return ValueError() if x != x else OverflowError()
    result = python(expression, x, y)
    first = result[0] if type(result) is tuple else result
    if re.search("//|%|floor_divide|remainder|divmod", expression) and isinstance(first, np.integer) and y == 0:
        return ZeroDivisionError()
    if expression == "x ** y" and weak and x < 0 and math.isfinite(x) and math.isfinite(y) and y != int(y):
        return math.nan
    if re.match(r"int\(|round\(x\)|math.(floor|ceil|trunc)", expression) and result != wrapped(result):
        return OverflowError()
    if re.match(r"math.(gcd|lcm|isqrt)", expression) and max(int(x), int(y)) >= 2**63:
        return OverflowError()
    return wrapped(result)


def matches(expression, got, expected):
    if isinstance(expected, Exception) or type(got) is not type(expected):
        return type(got) is type(expected)
    if type(expected) is tuple:
        return all(matches(expression, *pair) for pair in zip(got, expected, strict=True))
    if repr(got) == repr(expected):
        return True
    if re.search("imum|fmin|fmax", expression):  # NumPy's choice between two zeros depends on the CPU
        return got == expected
    if not INEXACT.search(expression) or kind(type(got)) != "f":
        return False
    return abs(float(got) - float(expected)) <= 4 * float(np.spacing(min(abs(got), abs(expected))))


def source(expressions):
    cases = "".join(f"    if which == {i}: print(repr({expression}))\n" for i, expression in enumerate(expressions))
    return f"import math, numpy as np\ndef kernel(which, x, y):\n{cases}"


@functools.cache
def kernel_for(expressions, *types):
    """One for each pair of types, or each call would search a long list of versions."""
    return hybrid.from_source(source(expressions))


def accepted(expression, left, right):
    try:
        python(expression, left(1), right(1))
    except (TypeError, AttributeError):
        return False
    return True


def disagreements(expressions, pairs, compiled_too):
    left, right = map(type, pairs[0])
    found = []
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()) as output:
        expressions = tuple(expression for expression in expressions if accepted(expression, left, right))
        kernel = kernel_for(expressions, left, right)
        for (which, expression), (x, y) in itertools.product(enumerate(expressions), pairs):
            expected = reference(expression, x, y)
            for run in (kernel.emulate, kernel)[: 1 + compiled_too]:
                output.seek(0)
                output.truncate()
                try:
                    run(which, x, y)
                    got = eval(compiled(output.getvalue()), NAMESPACE)
                except (ArithmeticError, ValueError) as error:
                    got = error
                if not matches(expression, got, expected):
                    found.append(f"{expression} for {x!r}, {y!r}: {got!r}, but expected {expected!r}")
    return found


def some_pairs(left, right, count):
    pairs = list(itertools.product(edges(left), edges(right)))
    return random.Random(f"{left} {right}").sample(pairs, min(count, len(pairs)))


def name_of(cls):
    return f"np.{cls.__name__}" if issubclass(cls, np.generic) else cls.__name__


# Operands of two types are converted to one, so compiled code is tested on equal types and on the conversions.


@pytest.mark.parametrize("cls", TYPES, ids=name_of)
def test_functions_and_conversions_of_one_number(cls):
    assert not disagreements(UNARY, [(x, cls(1)) for x in edges(cls)], compiled_too=True)


@pytest.mark.parametrize("cls", TYPES, ids=name_of)
def test_operations_on_two_numbers_of_one_type(cls):
    assert not disagreements(OPERATORS + BINARY, some_pairs(cls, cls, 50), compiled_too=True)


@pytest.mark.parametrize("left", TYPES, ids=name_of)
def test_operations_on_two_types(left):
    for right in TYPES:
        if right is not left:
            assert not disagreements(OPERATORS + BINARY, some_pairs(left, right, 5), compiled_too=False)


@pytest.mark.parametrize("types", [(np.uint64, np.int64), (int, np.uint64), (np.int8, int), (int, float)], ids=str)
def test_operators_where_signs_or_weakness_differ(types):
    assert not disagreements(OPERATORS, some_pairs(*types, 200), compiled_too=True)


def in_lanes(expressions, left, right):
    """A kernel with one vector loop for each expression, which stores its parts in the rows of `outs[which]`."""
    x, y = (f"{name_of(cls)}({array}[i])" for cls, array in ((left, "xs"), (right, "ys")))
    loops = "".join(
        f"    for i in vectorize(starts[{which}], starts[{which + 1}]):\n"
        f"        x, y = {x}, {y}\n"
        f"        {''.join(f'outs[{which}][{part}, i], ' for part in range(parts))}= {expression}{',' * (parts == 1)}\n"
        for which, (expression, parts) in enumerate(expressions)
    )
    kernel = hybrid.from_source(f"import math, numpy as np\ndef kernel(starts, xs, ys, outs):\n{loops}")
    return eager(kernel.with_options(auto=False))


def disagreements_in_lanes(expressions, pairs):
    """Leaves out the operands on which an expression raises."""
    left, right = map(type, pairs[0])
    cases = {}
    with warnings.catch_warnings(action="ignore"):
        for expression in (each for each in expressions if accepted(each, left, right)):
            results = [(x, y, reference(expression, x, y)) for x, y in pairs]
            if rows := [(x, y, r if type(r) is tuple else (r,)) for x, y, r in results if not isinstance(r, Exception)]:
                cases[expression] = rows
    starts = np.cumsum([0, *map(len, cases.values())])
    xs, ys = (np.array([row[k] for rows in cases.values() for row in rows], cls) for k, cls in enumerate((left, right)))
    outs = tuple(np.zeros((len(rows[0][2]), len(xs)), type(rows[0][2][0])) for rows in cases.values())
    kernel = in_lanes([(expression, len(out)) for expression, out in zip(cases, outs, strict=True)], left, right)
    kernel(starts, xs, ys, outs)
    assert native(kernel, starts, xs, ys, outs).tallies()["vectorize"]
    return [
        f"{expression} for {x!r}, {y!r}: {out[:, i]!r}, but expected {expected!r}"
        for (expression, rows), out, start in zip(cases.items(), outs, starts, strict=False)
        for i, (x, y, expected) in enumerate(rows, start)
        if not matches(expression, tuple(out[:, i]), tuple(np.array(expected, out.dtype)))
    ]


def test_operators_in_vector_code():
    assert not disagreements_in_lanes(OPERATORS, some_pairs(np.int8, np.uint16, 50))


@pytest.mark.skipif(not os.environ.get("HYBRID_TEST_ALL_TYPES"), reason="slow; set HYBRID_TEST_ALL_TYPES=1")
@pytest.mark.parametrize("right", TYPES, ids=name_of)
@pytest.mark.parametrize("left", TYPES, ids=name_of)
def test_every_pair_of_types_in_scalar_and_in_vector_code(left, right):
    pairs = some_pairs(left, right, 20)
    assert not disagreements(OPERATORS + BINARY, pairs, compiled_too=True)
    assert not disagreements_in_lanes(OPERATORS + (BINARY + UNARY) * (left is right), some_pairs(left, right, 100))


def any_number(cls):
    if kind(cls) == "f":
        return st.floats(width=8 * np.dtype(cls).itemsize).map(cls)
    return (st.booleans() if kind(cls) == "b" else st.integers(np.iinfo(cls).min, np.iinfo(cls).max)).map(cls)


ANY_NUMBER = st.sampled_from(TYPES).flatmap(any_number)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(ANY_NUMBER, ANY_NUMBER)
def test_operations_on_any_values(x, y):
    assert not disagreements(OPERATORS + BINARY, [(x, y)], compiled_too=type(x) is type(y))


@pytest.mark.parametrize("expression", [*OPERATORS, "-x", "+x", "~x", "np.gcd(x, y)", "math.gcd(x, y)", "popcount(x)"])
def test_what_numpy_refuses_by_type_does_not_compile(expression):
    kernel = kernel_for((expression,))
    for left, right in itertools.product([bool, int, float, np.bool_, np.int8, np.uint64, np.float32], repeat=2):
        if accepted(expression, left, right):
            with contextlib.redirect_stdout(io.StringIO()):
                kernel.emulate(0, left(1), right(1))
        else:
            with pytest.raises(hybrid.CompileError):
                kernel.emulate(0, left(1), right(1))


RECIPES = {
    "math.factorial(x)": [(n, 0) for n in (-1, 0, 1, 20)],
    "math.comb(x, y), math.perm(x, min(y, 3))": [(5, 2), (66, 33), (3, 4), (0, 0), (-1, 0)],
    "pow(x, y, 2**61 - 1), pow(x, y, 1000), x.bit_length()": [(3, 0), (-7, 12345), (2**62, 2**62), (0, 5)],
    "math.frexp(x), math.ulp(x)": [(x, 0) for x in edges(float)],
    "math.ldexp(x, y)": list(itertools.product(edges(float), (0, 5, -1075, -1060, 1023, 2000, -(2**62)))),
    "np.ldexp(x, y)": list(itertools.product(edges(np.float32), (0, 5, -140, 300))),
    "math.remainder(x, y)": list(itertools.product(edges(float), [*edges(float), 2.0, 6.0])),
    "round(x, -1), round(x, -2), round(x, 3)": [(n, 0) for n in range(-255, 255, 5)],
    "math.dist((x, 1), (0, y))": [(3, 5.0), (0, 1.0)],
    "round(x, 2), round(x, 0), round(x, 15)": [(k / 1000, 0) for k in range(-3005, 3005, 10)],
}


@pytest.mark.parametrize("expression", RECIPES)
def test_functions_that_are_written_in_the_language(expression):
    assert not disagreements([f"({expression})"], RECIPES[expression], compiled_too=True)


def test_gamma_and_sinc_are_accurate():
    kernel = hybrid(lambda x: (math.gamma(x), math.lgamma(x), np.sinc(x)))
    for x in *np.linspace(-30.3, 171, 90).tolist(), 1.0, 2.0, 5.0, 1e-30, -200.5, math.nan:
        agree(kernel, x, close=True)
    for x, error in (0.0, ValueError), (-3.0, ValueError), (-math.inf, ValueError), (172.0, OverflowError):
        agree(kernel, x, raises=error)


@hybrid
def store(which, x, targets):
    for k in range(len(targets)):
        if which == 2 * k:
            targets[k][0] = x
        if which == 2 * k + 1:
            targets[k][:] = x


@pytest.mark.parametrize("cls", [bool, int, float, np.int64, np.uint64, np.int8, np.float32, np.float16], ids=name_of)
def test_stores_convert_as_numpy_does(cls):
    def result(function, which, x):
        targets = tuple(np.zeros(1, name) for name in DTYPES)
        try:
            with warnings.catch_warnings(action="ignore"):
                function(which, x, targets)
        except (OverflowError, ValueError) as error:
            return type(error)
        return repr(targets[which // 2][0])

    for which, x in itertools.product(range(2 * len(DTYPES)), edges(cls)):
        expected, target = result(store.py_func, which, x), np.dtype(list(DTYPES)[which // 2])
        if kind(cls) == "f" and target.kind in "iu":
            fits = math.isfinite(x) and np.iinfo(target).min <= int(x) <= np.iinfo(target).max
            expected = expected if fits else ValueError if x != x else OverflowError
        assert result(store.emulate, which, x) == result(store, which, x) == expected, (which, target, x)


def test_every_spelling_in_the_table_is_tested_here():
    tested = " ".join(OPERATORS + BINARY + UNARY + ["min(", "max(", "fma("])  # see test_variables.py and test_fma.py
    for intrinsic in INTRINSICS.values():
        for spelling in intrinsic.spellings:
            written = re.sub(r"^(builtins|hybrid)\.", "", spelling).replace("numpy.", "np.")
            assert written + "(" * ("." in spelling) in tested
