"""Whole kernels. A case is a kernel `name` with a function `name_args`."""

import runpy
import warnings
from pathlib import Path

import pytest

import hybrid
from tests.frontend.agreement import assert_same

CASES = {
    f"{path.stem}.{name}": (scope[name], scope[f"{name}_args"])
    for path in sorted(Path(__file__).with_name("cases").glob("*.py"))
    for scope in [runpy.run_path(str(path))]
    for name in scope
    if f"{name}_args" in scope
}
RAISING = {"field.stray_index", "forum.pad_into"}


def outcome(function, make_args):
    args = make_args()  # anew, since a copy would lose the overlaps and strides
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args), args
    except IndexError as error:
        return error


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_what_python_gives(name):
    kernel, make_args = CASES[name]
    expected = outcome(kernel.py_func, make_args)
    assert isinstance(expected, IndexError) == (name in RAISING)
    assert_same(outcome(kernel.emulate, make_args), expected)
    usual = hybrid.get_num_threads()
    try:
        for threads in 1, 2, 3:
            hybrid.set_num_threads(threads)
            assert_same(outcome(kernel, make_args), expected)
    finally:
        hybrid.set_num_threads(usual)
