"""The transcendental functions have the emulator's bits in all native code."""

import re
from dataclasses import replace

import numpy as np
import pytest

from hybrid import hybrid, vectorize
from hybrid.api.kernel import variant
from hybrid.codegen.instructions.arithmetic import Arithmetic
from hybrid.codegen.instructions.builder import Builder, Value
from hybrid.codegen.machine import assembly, describe, host
from hybrid.ir.maths import FUNCTIONS, routine_for
from hybrid.ir.types import ScalarType
from tests.ir.maths.samples import DTYPES, EXACT, edge_cases, inputs, kernel_for, results
from tests.scheduled import MACHINES, agree, bits, eager, fired


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_the_emulator_and_scalar_and_vector_code_give_the_same_bits(name, dtype):
    args = [np.concatenate(parts) for parts in zip(edge_cases(name, dtype), inputs(name, dtype, 101), strict=True)]
    vector, scalar = kernel_for(name), kernel_for(name, "range").with_options(auto=False)
    assert "vectorize" in fired(vector, args[0].copy(), *args)
    assert bits(results(vector, *args)) == bits(results(scalar, *args)) == bits(results(vector.emulate, *args))


@hybrid
def mixed(x, chosen, out):
    for i in vectorize(x.shape[0]):
        if chosen[i]:
            out[i] = np.sin(x[i]) + np.log(x[i]) * np.tan(x[i]) + np.arctan(x[i])


def mixed_arguments(dtype):
    (x,) = inputs("sin", dtype, 13)
    return x, np.arange(len(x)) % 3 > 0, np.zeros_like(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("machine", MACHINES)
def test_rare_paths_under_a_mask(machine, dtype):
    agree(eager(mixed, machine), *mixed_arguments(dtype))


def test_very_wide_vectors_share_a_narrower_function():
    kernel, args = variant(mixed, target=replace(host(), vector_bytes=256)), mixed_arguments(np.float32)
    agree(kernel, *args)
    assert set(re.findall(r"maths\.atan_single_float\.(\d+)", kernel.compile(*args).asm())) - {"1"} == {"16"}


def test_the_oldest_cpu_and_a_debug_build_give_the_same_bits():
    for kernel in variant(mixed, target=describe(host().triple)), mixed.with_options(debug=True):
        agree(kernel, *mixed_arguments(np.float64))


@pytest.mark.parametrize(
    "target",
    [describe("aarch64-unknown-linux-gnu"), describe("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma")],
    ids=["neon", "avx2"],
)
def test_no_function_fuses_or_calls_a_library(target):
    b, total = Builder(declarations := {}), Value("%x", "double", 4)
    for name in FUNCTIONS:
        arithmetic = Arithmetic(b, ScalarType("float64"), False, target.fma)
        total = arithmetic.apply(name, total, *[Value("%y", "double", 4)] * (len(routine_for(name, 8).parameters) - 1))
    b.end(f"ret {total}")
    function = f"define {total.type} @all({total.type} %x, {total.type} %y) #0 {{\n{b.text()}\n}}"
    text = assembly("\n".join([function, *declarations, "attributes #0 = { nounwind }"]), target)
    assert not re.search(r"\t(vfn?m(add|sub)|fn?m(add|sub)|fml[as])", text)
    assert {callee.partition(".")[0] for callee in re.findall(r"\t(?:callq|bl)\t(\S+)", text)} == {"maths"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_square_is_one_multiplication(dtype):
    @hybrid
    def squares(x, out):
        for i in range(x.shape[0]):
            out[i] = x[i] ** 2 + x[i] ** 2.0

    x = np.ones(9, dtype)
    assert "maths." not in squares.compile(x, x.copy()).asm()
