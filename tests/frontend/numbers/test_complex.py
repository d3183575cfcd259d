"""Complex numbers and arrays."""

import cmath

import numpy as np
import pytest

import hybrid
from tests.frontend.agreement import Cases, numbers, refused

case = Cases()
Z = numbers(5, 4, dtype="float64") + 1j * numbers(4, 5, dtype="float64").T
SINGLE = Z.astype(np.complex64)


@case(Z, 2 - 1j)
@case(SINGLE.T, np.complex64(3j))
def arithmetic(z, c):
    z[0] *= c
    z[1, 1] = z[1, 1] * z[1, 2] - 1
    return -z * c + z.conj() ** 2, z[2, 2] + np.float32(1), c.real, z == c, z[z.imag > 0], z[1:].reshape(-1), z


@case(Z)
@case(SINGLE)
def parts_are_views(z):
    z.imag[0] = z.real[1]
    z.view(z.real.dtype)[2, 3] = 7
    return z.real, z.imag + 1, np.imag(z.real), z.astype(np.complex64), np.zeros_like(z), np.full(2, 1j)


@case(Z + 0.25, close=True)
@case(SINGLE + 0.25, close=True)
def functions(z):
    circular = np.sin(z), np.cos(z), np.tan(z), np.sinh(z), np.cosh(z), np.tanh(z)
    return circular, np.exp(z), np.log(z), np.log10(z), np.sqrt(z), abs(z), np.angle(z), 1 / z, z**-3, z**0.5


@case(Z + 0.25, close=True)
@case(SINGLE, close=True)
def reductions(z):
    return z.sum(), z.mean(axis=0), z.var(), np.linalg.norm(z), z @ z.T, z[0] @ z[1], z.cumsum(), z[0].prod(), z.any()


@case(0.5 + 2j, 3, close=True)
@case(0j, 3, raises=ZeroDivisionError)
def python_numbers(c, n):
    total = 0
    for k in range(n):
        total = total * c + complex(k, 1) / c
    print(c, [c * k for k in range(n)][1])
    return total, cmath.exp(c), cmath.sqrt(-n), cmath.polar(c), bool(c), c.conjugate(), [c * k for k in range(n)]


@case([Z[0], Z[1, :2]])
def in_lists(parts):
    parts[1][0] = 5j
    return [part * 1j for part in parts]


test_as_in_python = case.test()


def test_what_has_no_meaning_or_would_drop_a_part_is_refused():
    def store(z, out):
        out[0] = z[0, 0]

    refused("cannot become float64", store, Z, np.zeros(1))
    refused("does not apply to complex", lambda z: z < 1, Z)
    refused("complex", lambda z: z.argmax(), Z)
    refused("complex", lambda z: max(z[0, 0], 1), Z)


def test_a_gradient_passes_through_complex_numbers_inside_a_kernel():
    power = hybrid.script(lambda x: ((x[0] + 1j * x[1]) ** 2).imag)
    np.testing.assert_array_equal(hybrid.grad(power).emulate(np.array([2.0, 3.0])), [6, 4])
    with pytest.raises(hybrid.CompileError, match="no derivative"):
        hybrid.grad(hybrid.script(lambda x, z: (x * z).real.sum()))(Z.real, Z)
