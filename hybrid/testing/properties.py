"""Property tests of a kernel, from a short description of its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hybrid.api.kernel import Kernel, versions_of
from hybrid.ir.types import float_info, kind_of
from hybrid.testing.agreement import Trial
from hybrid.testing.outcomes import Tolerance, difference

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def arguments(**specs: Any) -> SearchStrategy[dict[str, Any]]:
    """A Hypothesis strategy for a dict of arguments.

    A spec is a strategy, a string such as "float32[n, 3]" or "int64[e] < n", or any other value, used as it is.
    """
    try:
        from hybrid.testing.strategies import argument_strategy
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("this needs Hypothesis: pip install hypothesis", name=error.name) from None
    return argument_strategy(specs)


def check(
    kernel: Kernel[..., Any],
    /,
    reference: Callable[..., Any] | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    max_examples: int = 50,
    **specs: Any,
) -> None:
    """Runs `assert_agree` on arguments drawn from `specs`, and compares the kernel with `reference`.

    The kernel may raise only where `reference` does. A failure is shrunk, and shown as code that repeats it.
    By default `rtol` is half the digits of the narrowest float, and `atol` is `rtol` times the largest element or 1.
    """
    __tracebackhide__ = True
    strategy = arguments(**specs)
    _require_call(kernel, specs)
    # The kernel's own mistakes are sought first and alone, since shrinking them needs no compilation.
    _search(kernel, strategy, max_examples, lambda trial: _assert_matches(trial, reference, rtol, atol))
    _search(kernel, strategy, max_examples, Trial.assert_agree)


def check_gradients(kernel: Kernel[..., Any], /, *, max_examples: int = 20, **specs: Any) -> None:
    """Runs `assert_gradients` on arguments drawn from `specs`, as `check` does `assert_agree`."""
    __tracebackhide__ = True
    strategy = arguments(**specs)
    _require_call(kernel, specs)
    _search(kernel, strategy, max_examples, lambda trial: _assert_matches(trial, None, None, None))
    _search(kernel, strategy, max_examples, Trial.assert_gradients)


def _require_call(kernel: Kernel[..., Any], specs: dict[str, Any]) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"the first argument must be a function decorated with @hybrid, not {kernel!r}")
    _call_with(kernel, specs)


def _search(
    kernel: Kernel[..., Any], strategy: SearchStrategy[dict[str, Any]], examples: int, test: Callable[[Trial], None]
) -> None:
    __tracebackhide__ = True
    from hypothesis import HealthCheck, given, settings

    @settings(
        max_examples=examples,
        deadline=None,  # the first example of each layout compiles
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=[check for check in HealthCheck if check is not HealthCheck.filter_too_much],
    )
    @given(strategy)
    def holds(values: dict[str, Any]) -> None:
        trial = Trial(kernel, *_call_with(kernel, values))
        try:
            test(trial)
        except AssertionError as error:
            raise _Falsified(f"{error}\n\n{_as_code(kernel, values)}", trial.emulated.error) from None

    try:
        holds()
    except _Falsified as failure:
        raise AssertionError(failure.args[0]) from failure.args[1]


class _Falsified(Exception):
    """Holds the message, and what the kernel raised."""


def _call_with(kernel: Kernel[..., Any], values: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """By position where possible, so that a reference may have its own names for them."""
    parameters, args, kwargs = kernel.__signature__.parameters.values(), [], dict(values)
    for parameter in parameters:
        if parameter.name not in kwargs or parameter.kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            break
        args.append(kwargs.pop(parameter.name))
    versions_of(kernel).bind(tuple(args), kwargs)
    return tuple(args), kwargs


def _assert_matches(trial: Trial, reference: Callable[..., Any] | None, rtol: float | None, atol: float | None) -> None:
    actual = replace(trial.emulated, label="the kernel", printed="")
    if reference is None:
        if actual.error:
            raise AssertionError(f"{trial.kernel.__name__} raises {type(actual.error).__name__}: {actual.error}")
        return
    expected = replace(trial.run("the reference", reference), printed="")
    if expected.error and actual.error and not isinstance(actual.error, type(expected.error)):
        raise AssertionError(f"{trial.kernel.__name__} raises {actual.error!r}, but the reference {expected.error!r}")
    if actual.values.get("result", 0) is None:  # it works in place, so the reference may return what it likes
        expected.values = {name: value for name, value in expected.values.items() if name in actual.values}
        expected.values["result"] = None
    if rtol is None:
        dtypes: list[Any] = [np.asarray(value).dtype for value in (*actual.values.values(), 0.0)]
        rtol = max(float(float_info(dtype).eps) for dtype in dtypes if kind_of(dtype) == "f") ** 0.5
    if found := difference(expected, actual, Tolerance(rtol, atol), trial.undefined, same_types=False):
        raise AssertionError(f"{trial.kernel.__name__}: {found}")


def _as_code(kernel: Kernel[..., Any], values: dict[str, Any]) -> str:
    args, kwargs = _call_with(kernel, values)
    names = [name for name in kernel.__signature__.parameters if name in values][: len(args)]
    call = f"{kernel.__name__}({', '.join([*names, *(f'{name}={name}' for name in kwargs)])})"
    return "\n".join([*(f"{name} = {_spelled(value)}" for name, value in values.items()), call])


def _spelled(value: Any) -> str:
    if isinstance(value, np.ndarray):
        dtype = f'"{value.dtype}"'
        text = (
            f"np.array({_spelled(value.tolist())}, {dtype})"
            if value.any() or np.signbit(value).any()
            else f"np.zeros({value.shape}, {dtype})"
        )
        if value.flags.c_contiguous:
            return text
        if value.flags.f_contiguous:
            return f"np.asfortranarray({text})"
        return (
            f"{text}[..., ::-1].copy()[..., ::-1]" if value.strides[-1] < 0 else f"np.repeat({text}, 2, -1)[..., ::2]"
        )
    if type(value) is list:
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, np.generic):
        return f"np.{type(value).__name__}({_spelled(value.item())})"
    if isinstance(value, float) and not np.isfinite(value):
        return repr(value).replace("nan", "np.nan").replace("inf", "np.inf")
    return repr(value)
