import math

import mpmath
import numpy as np
import pytest

import hybrid
from hybrid.ir.derive import slopes
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.testing import gradients

UNARY = {
    **{f"np.{name}": getattr(mpmath, name) for name in ("sqrt", "cbrt", "exp", "expm1", "log", "log10", "log1p")},
    **{f"np.{name}": getattr(mpmath, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"np.arc{name}": getattr(mpmath, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
    **{f"math.{name}": getattr(mpmath, name) for name in ("erf", "erfc", "gamma")},
    "np.exp2": lambda x: 2**x,
    "np.log2": lambda x: mpmath.log(x, 2),
    "sigmoid": mpmath.sigmoid,
    "math.lgamma": mpmath.loggamma,
}
BINARY = {
    "x / y": lambda x, y: x / y,
    "x ** y": mpmath.power,
    "math.pow(x, y)": mpmath.power,
    "-x % y": lambda x, y: 2 * y - x,
    "math.fmod(x, y)": lambda x, y: x - y,
    "math.remainder(x, y)": lambda x, y: x - 2 * y,
    "math.log(x, y)": mpmath.log,
    "math.atan2(x, y)": mpmath.atan2,
    "math.hypot(x, y)": mpmath.hypot,
    "math.copysign(x, -y)": lambda x, y: -x,
    "math.nextafter(x, y) - abs(-y) + x // y": lambda x, y: x - y,
    "math.ldexp(x, 3) + np.arccosh(x + y)": lambda x, y: 8 * x + mpmath.acosh(x + y),
    "np.logaddexp2(x, y)": lambda x, y: mpmath.log(2**x + 2**y, 2),
}


def function_of(text):
    return hybrid.from_source(f"import math\nimport numpy as np\ndef f(x, y):\n    return {text}")


def slopes_of(text, x, y=0.0):
    """By reverse mode, which forward mode must agree with."""
    kernel = function_of(text)
    with hybrid.emulation():
        reverse = hybrid.grad(kernel, (0, 1))(x, y)
        forward = tuple(hybrid.jvp(kernel, (x, y), along)[1] for along in ((1.0, 0.0), (0.0, 1.0)))
    np.testing.assert_allclose(forward, reverse, rtol=1e-13, atol=1e-15)
    return reverse


def test_every_operation_on_floats_has_a_derivative():
    needed = {name for name, row in INTRINSICS.items() if "f" in row.kinds and not row.tests}
    assert needed == {*slopes._PARTIALS, *slopes._CHOICES}


@pytest.mark.parametrize("name", UNARY)
def test_a_function_has_its_first_and_second_derivative(name):
    first = hybrid.grad(function_of(f"{name}(x)"))
    for order, kernel in enumerate((first, hybrid.grad(first)), 1):
        assert kernel.emulate(0.4, 0.0) == pytest.approx(float(mpmath.diff(UNARY[name], 0.4, order)), rel=1e-12)


@pytest.mark.parametrize("text", BINARY)
def test_an_operation_has_both_partial_derivatives(text):
    expected = [float(mpmath.diff(BINARY[text], (1.3, 0.7), orders)) for orders in ((1, 0), (0, 1))]
    assert slopes_of(text, 1.3, 0.7) == pytest.approx(expected, rel=1e-12, abs=1e-20)


@pytest.mark.parametrize(
    ("text", "x", "y", "expected"),
    [
        ("max(x, y)", 1.0, 1.0, (1, 0)),
        ("min(x, y)", 1.0, 1.0, (1, 0)),
        ("np.maximum(x, y)", 1.0, 1.0, (0, 1)),
        ("np.minimum(x, y)", math.nan, 1.0, (1, 0)),
        ("np.fmax(x, y)", math.nan, 1.0, (0, 1)),
        ("abs(x)", 0.0, 0.0, (0, 0)),
        ("x * y", 0.0, 3.0, (3, 0)),
        ("x ** y", 0.0, 2.0, (0, 0)),
        ("x ** 0.0 + y ** 3", 0.0, -2.0, (0, 12)),
        ("math.hypot(x, y) + math.sqrt(x * x + y * y)", 0.0, 0.0, (0, 0)),
        ("math.sqrt(x)", 0.0, 0.0, (math.inf, 0)),
        ("float(np.where(x > 0, np.sqrt(x) * np.log(x), y))", -1.0, 2.0, (0, 1)),
        ("float(np.where(y < 9, x * y, x))", 2.0, math.inf, (1, 0)),
        ("max(1.0, math.sqrt(x))", 0.0, 0.0, (0, 0)),
        # Smooth functions whose code has a special case here.
        ("np.logaddexp(x, y)", 2.0, 2.0, (0.5, 0.5)),
        ("np.logaddexp2(x, y)", 2.0, 2.0, (0.5, 0.5)),
        ("np.logaddexp(x, y)", -math.inf, 2.0, (0, 1)),
        ("math.lgamma(x) + math.lgamma(y)", 1.0, 2.0, (-np.euler_gamma, 1 - np.euler_gamma)),
        ("math.gamma(x)", 3.0, 0.0, (2 * (1.5 - np.euler_gamma), 0)),
    ],
)
def test_the_slope_at_an_edge(text, x, y, expected):
    assert slopes_of(text, x, y) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("x", [0.0, 1e-9, 1e-4, 0.07, 0.09])
def test_sinc_is_smooth_through_zero(x):
    value = function_of("np.sinc(x)")
    for order, kernel in enumerate((value, hybrid.grad(value), hybrid.grad(hybrid.grad(value)))):
        expected = float(mpmath.diff(mpmath.sincpi, x, order))
        assert kernel.emulate(x, 0.0) == pytest.approx(expected, rel=1e-13 if order else 2e-16, abs=1e-25)


def test_a_second_derivative_survives_a_zero_in_the_first():
    assert hybrid.grad(hybrid.grad(function_of("(math.sin(x) - y) ** 2"))).emulate(0.0, 0.0) == 2


def test_the_check_of_gradients_notices_a_wrong_rule_and_a_wrong_sweep(monkeypatch):
    def failure():
        with pytest.raises(AssertionError) as caught:
            hybrid.testing.assert_gradients(function_of("np.sin(x) * y"), np.float32(0.3), 2.0)
        return str(caught.value)

    with monkeypatch.context() as patch:
        patch.setitem(slopes._PARTIALS, "sin", (lambda x, r: x.op("cos") * 1.001,))
        assert "but finite differences give" in failure()
    run = gradients._run
    monkeypatch.setattr(
        gradients,
        "_run",
        lambda routine, *rest: [each * (1 + ("seed" in routine.names)) for each in run(routine, *rest)],
    )
    assert "but reverse mode" in failure()
