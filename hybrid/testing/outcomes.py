"""What a call did, and the first way in which two calls differ."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hybrid.base.copies import NDArray
from hybrid.ir.errors import CompileError
from hybrid.ir.types import kind_of

_Numeric = np.ndarray | np.generic | int | float | complex


@dataclass
class Outcome:
    label: str  # who ran it
    values: dict[str, Any] = field(default_factory=dict)  # results and arguments, by the way to write them
    error: Exception | None = None
    printed: str = ""
    warnings: list[warnings.WarningMessage] = field(default_factory=list)


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if they are within `absolute + relative * abs(expected)`.

    Where terms cancel, an element's own size says little about its error, so if `absolute` is None it is
    `relative` times the largest finite element, or times 1 if that is more.
    """

    relative: float
    absolute: float | None = None


def observe(
    label: str, run: Callable[[], Any], arrays: Mapping[str, NDArray], containers: Mapping[str, Any] | None = None
) -> Outcome:
    """Runs a call that may update `arrays`, and the lists, dicts and sets in `containers`."""
    outcome, output = Outcome(label), io.StringIO()
    with warnings.catch_warnings(record=True, action="always") as caught, redirect_stdout(output):
        try:
            outcome.values = dict(_leaves(run(), "result"))
        except CompileError:
            raise
        except Exception as error:
            outcome.error = error
    for name, given in (containers or {}).items():
        outcome.values |= {path: v for path, v in _leaves(given, name) if isinstance(v, _Numeric | set)}
    for name, given in arrays.items():
        outcome.values |= _leaves(given, name)
    outcome.values = {name: v.copy() if isinstance(v, np.ndarray) else v for name, v in outcome.values.items()}
    outcome.printed, outcome.warnings = output.getvalue(), caught or []
    return outcome


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple | list) and value:
        for position, item in enumerate(value):
            yield from _leaves(item, f"{name}[{position}]")
    elif isinstance(value, dict) and value:  # whose order counts
        yield from _leaves(list(value), f"list({name})")
        for key, item in value.items():
            yield from _leaves(item, f"{name}[{key}]")
    elif isinstance(value, np.ndarray | np.void) and value.dtype.names:
        for key in value.dtype.names:
            yield from _leaves(value[key], f"{name}[{key!r}]")
    else:
        yield name, value


def difference(
    expected: Outcome,
    actual: Outcome,
    tolerance: Tolerance | None = None,
    undefined: Mapping[str, NDArray] | None = None,
    same_types: bool = True,
) -> str | None:
    """A sentence, or None if they agree. The elements that `undefined` marks are left out."""

    def contrast(subject: str, wanted: object, got: object) -> str:
        return f"{subject} is {got} in {actual.label}, but {wanted} in {expected.label}"

    if expected.error or actual.error:
        if expected.error and actual.error:  # of several faults, any may be reported
            return None
        raised, finished = (expected, actual) if expected.error else (actual, expected)
        return f"{raised.label} raises {type(raised.error).__name__}: {raised.error}, but {finished.label} does not"
    if expected.values.keys() != actual.values.keys():
        return contrast("the outcome", ", ".join(expected.values), ", ".join(actual.values))
    for name, wanted in expected.values.items():
        got = actual.values[name]
        if not all(isinstance(value, _Numeric) for value in (wanted, got)):
            if type(wanted) is not type(got) or wanted != got:
                return contrast(name, repr(wanted), repr(got))
            continue
        if np.shape(wanted) != np.shape(got):
            return contrast(f"the shape of {name}", np.shape(wanted), np.shape(got))
        if same_types and _type_name(wanted) != _type_name(got):
            return contrast(f"the type of {name}", _type_name(wanted), _type_name(got))
        left, right = np.asarray(wanted), np.asarray(got)
        wrong = differing(left, right, tolerance) & ~(undefined or {}).get(name, np.asarray(False))
        if wrong.any():
            index = tuple(map(int, np.argwhere(wrong)[0]))
            subject = f"{name}{list(index)}" if index else name
            count = f" ({wrong.sum()} of {wrong.size} elements differ)" if wrong.size > 1 else ""
            return contrast(subject, str(left[index]), str(right[index])) + count
    if tolerance is None and expected.printed != actual.printed:
        return contrast("what is printed", repr(expected.printed), repr(actual.printed))
    return None


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return value.dtype.name if isinstance(value, np.generic) else f"Python {type(value).__name__}"


def differing(expected: NDArray, actual: NDArray, tolerance: Tolerance | None = None) -> NDArray:
    """Without a tolerance: bit for bit, except that one NaN is as good as another."""
    if "c" in (expected.dtype.kind, actual.dtype.kind):
        return differing(expected.real, actual.real, tolerance) | differing(expected.imag, actual.imag, tolerance)
    same = np.asarray(expected == actual)
    if "f" not in (kind_of(expected.dtype), kind_of(actual.dtype)):
        return ~same
    with np.errstate(all="ignore"):
        wanted, got = expected.astype(float), actual.astype(float)
        if tolerance is None:
            same = same & (np.signbit(wanted) == np.signbit(got))
        else:
            finite = np.isfinite(wanted)
            scale = np.abs(wanted[finite]).max(initial=1.0)
            absolute = tolerance.relative * scale if tolerance.absolute is None else tolerance.absolute
            same = same | (finite & (np.abs(wanted - got) <= absolute + tolerance.relative * np.abs(wanted)))
        return np.asarray(~(same | (np.isnan(wanted) & np.isnan(got))))
