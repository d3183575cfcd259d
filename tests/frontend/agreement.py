"""Checks a kernel against CPython, which shares no code with the front end."""

import contextlib
import copy
import io
import warnings

import numpy as np

import hybrid


def outcome(function, args, keywords):
    args, printed = copy.deepcopy(args), io.StringIO()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(printed):
        try:
            return function(*args, **keywords), [a for a in args if isinstance(a, np.ndarray)], printed.getvalue()
        except (hybrid.CompileError, NameError) as error:
            if not isinstance(error, UnboundLocalError):
                raise
            return error
        except Exception as error:
            return error


def assert_same(got, expected, close=False):
    if isinstance(expected, Exception) or isinstance(got, Exception):
        assert type(got) is type(expected), f"{got!r}, but expected {expected!r}"
        return
    assert type(got) is type(expected), f"{got!r}, but expected {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, close)
    elif not isinstance(expected, np.ndarray | np.generic | float):
        assert got == expected
    elif close and np.asarray(expected).dtype.kind == "f":
        tolerance = 50 * np.finfo(np.asarray(expected).dtype).eps
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
        zero = np.asarray(expected) == 0
        np.testing.assert_array_equal(np.signbit(got) & zero, np.signbit(expected) & zero)


def agree(kernel, *args, raises=None, close=False, **keywords):
    """Both ways of running give what CPython gives: results, arguments and output, or the exception `raises`."""
    expected = outcome(kernel.py_func, args, keywords)
    assert isinstance(expected, raises or tuple), f"CPython gives {expected!r}"
    for run in kernel.emulate, kernel:
        assert_same(outcome(run, args, keywords), expected, close)


def gives(expected, kernel, *args, **keywords):
    """For the departures from Python. `expected` is a result, or a class of exception."""
    for run in kernel.emulate, kernel:
        got = outcome(run, args, keywords)
        if isinstance(expected, type):
            assert type(got) is expected, repr(got)
        else:
            assert_same(got if isinstance(got, Exception) else got[0], expected)


def numbers(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if np.dtype(dtype).kind in "ub" else -9
    return np.random.default_rng(shape).integers(low, 2 if dtype == "bool" else 10, shape).astype(dtype)
