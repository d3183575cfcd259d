"""Checks a kernel against CPython, which shares no code with the front end."""

import contextlib
import copy
import io
import warnings

import numpy as np
import pytest

import hybrid

CHANGEABLE = np.ndarray, np.void, list, dict, set


def outcome(function, args, keywords):
    args, printed = copy.deepcopy(args), io.StringIO()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(printed):
        try:
            return function(*args, **keywords), [a for a in args if isinstance(a, CHANGEABLE)], printed.getvalue()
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
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()), close)
    elif not isinstance(expected, np.ndarray | np.generic | float | complex):
        assert got == expected
    elif close and np.asarray(expected).dtype.kind in "fc":
        tolerance = 50 * np.finfo(np.asarray(expected).dtype).eps
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
        if np.asarray(expected).dtype.kind not in "cV":
            zero = np.asarray(expected) == 0
            np.testing.assert_array_equal(np.signbit(got) & zero, np.signbit(expected) & zero)


def agree(kernel, *args, raises=None, close=False, **keywords):
    """Both ways of running give what CPython gives: results, arguments and output, or the exception `raises`."""
    expected = outcome(kernel.py_func, args, keywords)
    assert isinstance(expected, raises or tuple), f"CPython gives {expected!r}"
    for run in kernel.emulate, kernel:
        assert_same(outcome(run, args, keywords), expected, close)


class Cases:
    """Decorates functions with the arguments to try. `make test` emulates them, and `make test-long` compiles them."""

    def __init__(self):
        self.found = []

    def __call__(self, *args, raises=None, close=False):
        def note(function):
            kernel = hybrid.script(function)
            name = (
                f"{function.__name__}-{sum(each.values[0].__name__ == function.__name__ for each in self.found) // 2}"
            )
            for run, marks in (kernel.emulate, ()), (kernel, pytest.mark.long):
                case = pytest.param(kernel, run, args, raises, close, id=name + "-compiled" * bool(marks), marks=marks)
                self.found.append(case)
            return function

        return note

    def test(self):
        @pytest.mark.parametrize(("kernel", "run", "args", "raises", "close"), self.found)
        def test_as_in_python(kernel, run, args, raises, close):
            expected = outcome(kernel.py_func, args, {})
            assert isinstance(expected, raises or tuple), f"CPython gives {expected!r}"
            assert_same(outcome(run, args, {}), expected, close)

        return test_as_in_python


def refused(match, function, *args):
    with pytest.raises(hybrid.CompileError, match=match) as caught:
        hybrid.script(function).emulate(*args)
    assert caught.value.span.file == function.__code__.co_filename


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
