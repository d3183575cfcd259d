"""The emulator's fast spellings compute what the intrinsic table defines."""

import itertools
import math

import numpy as np
import pytest

from hybrid.emulator import emulator_for
from hybrid.ir import nodes as n
from hybrid.ir.intrinsics import INTRINSICS, convert
from hybrid.ir.types import BOOL, DTYPES, FLOAT, INT, ScalarType

TYPES = [BOOL, INT, FLOAT, *map(ScalarType, DTYPES)]


def edge_values(type):
    if type.is_bool:
        numbers = [False, True]
    elif type.is_float:
        info = np.finfo(type.dtype)
        numbers = [0.0, -0.0, 1.0, -2.5, 0.3, 127.9, -128.9, 300.0, info.max, info.tiny, math.inf, -math.inf, math.nan]
    else:
        low, high = type.limits
        rounds_twice = 2**60 + 2**36 + 1
        numbers = [k for k in (0, 1, 2, -1, -3, 7, 8, 63, 64, 100, low, high, rounds_twice) if low <= k <= high]
    return [type.python_class(number) for number in numbers]


def emulate(expr, params):
    return emulator_for(n.Function("f", params, (n.Return((expr,)),), (expr.type,)))


def assert_is(actual, expected, type, context):
    assert actual.__class__ is type.python_class, context
    assert repr(actual if type.weak else actual.item()) == repr(expected), context


@pytest.mark.parametrize("name", INTRINSICS)
def test_an_operation_matches_its_reference(name):
    intrinsic = INTRINSICS[name]
    for type in (type for type in TYPES if type.dtype.kind in intrinsic.kinds):
        params = tuple(n.Var(f"p{k}", type) for k in range(intrinsic.arity))
        result = ScalarType("bool", type.weak) if intrinsic.tests else type
        run = emulate(n.Op(name, params, result), params)
        for values in itertools.product(edge_values(type), repeat=intrinsic.arity):
            assert_is(run(*values)[0], intrinsic.evaluate(type, result, *values), result, (type, values))


@pytest.mark.parametrize("source", TYPES, ids=repr)
def test_a_cast_matches_its_reference(source):
    param = n.Var("p", source)
    for target in TYPES:
        run = emulate(n.Cast(param, target), (param,))
        for value in edge_values(source):
            number = value if source.weak else value.item()
            assert_is(run(value)[0], convert(number, source, target), target, (target, value))
