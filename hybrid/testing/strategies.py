"""Draws arguments that fit their specs. Imported late, since Hypothesis is optional."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hybrid.base.copies import NDArray
from hybrid.ir.types import ScalarType, kind_of
from hybrid.testing.specs import Spec, evaluate, parse

# Mostly small, and sometimes just past the width of a vector.
_EXTENTS = st.sampled_from([1, 2, 3, 0, 4, 5, 2, 3, 6, 7, 8, 9, 17, 33])
_ELEMENTS = 4096  # in one array, unless its spec asks for more
_MODERATE = 100
_LAYOUTS = ("rows", "columns", "spaced", "backwards")


def argument_strategy(given: Mapping[str, Any]) -> st.SearchStrategy[dict[str, Any]]:
    specs = {name: parse(name, spec) for name, spec in given.items() if isinstance(spec, str)}
    others = {
        name: spec if isinstance(spec, st.SearchStrategy) else st.just(spec)
        for name, spec in given.items()
        if name not in specs
    }
    numbers = _in_order({name: spec for name, spec in specs.items() if spec.shape is None})
    mentioned = dict.fromkeys(name for spec in specs.values() for name in spec.names())
    for name in mentioned:
        if name in specs and name not in numbers:
            raise ValueError(f"`{name}` is an array, so it cannot be an extent or a bound")
    free = [name for name in mentioned if name not in given]
    shaped = {name: spec for name, spec in specs.items() if name not in numbers}

    @st.composite
    def arguments(draw: st.DrawFn) -> dict[str, Any]:
        values = {name: draw(strategy) for name, strategy in others.items()}
        values |= {name: draw(_EXTENTS) for name in free}
        special = draw(st.sampled_from([False, False, True]))  # NaN would otherwise swamp every sum
        # Mostly all alike, since each mixture is one more compilation.
        layouts = draw(st.sampled_from([("rows",), ("spaced",), ("backwards",), ("rows",), _LAYOUTS]))
        try:
            for name, spec in numbers.items():
                values[name] = _number(draw, spec, values, special, is_size=name in mentioned)
            _make_affordable(
                values, shaped, [name for name in free if not any(name in s.names() for s in numbers.values())]
            )
            values |= {
                name: _laid_out(_array(draw, name, spec, values, special), draw(st.sampled_from(layouts)))
                for name, spec in shaped.items()
            }
        except ZeroDivisionError:
            assume(False)
        return {name: values[name] for name in given}

    return arguments()


def _in_order(numbers: dict[str, Spec]) -> dict[str, Spec]:
    """Each after those that it mentions."""
    ordered: dict[str, Spec] = {}
    while waiting := {name: spec for name, spec in numbers.items() if name not in ordered}:
        ready = {name: spec for name, spec in waiting.items() if waiting.keys().isdisjoint(spec.names())}
        if not ready:
            raise ValueError(f"{', '.join(waiting)}: a number cannot be defined in terms of itself")
        ordered |= ready
    return ordered


def _make_affordable(values: dict[str, Any], shaped: Mapping[str, Spec], adjustable: list[str]) -> None:
    for spec in shaped.values():
        names = [name for name in spec.names() if name in adjustable]
        while names and math.prod(evaluate(extent, values) for extent in spec.shape or ()) > _ELEMENTS:
            if values[largest := max(names, key=values.__getitem__)] <= 3:
                break
            values[largest] //= 2


def _elements(type: ScalarType, low: Any, high: Any, special: bool) -> st.SearchStrategy[Any]:
    assume(low is None or high is None or low <= high)
    if type.is_bool:
        return st.sampled_from([bool(value) for value in range(low, high + 1)])
    if type.is_integer:
        centre = min(max(0, low), high)
        wide = special or high - low < 1 << 16
        return (
            st.integers(low, high) if wide else st.integers(max(low, centre - _MODERATE), min(high, centre + _MODERATE))
        )
    width: Any = 8 * type.size
    odd = [
        value for value in (math.nan, math.inf, -math.inf) if (low is None or value > 0) and (high is None or value < 0)
    ]
    least = float(type.dtype.type(min(high or 0, 0) - _MODERATE)) if low is None else low
    greatest = float(type.dtype.type(max(low or 0, 0) + _MODERATE)) if high is None else high
    finite = st.floats(least, greatest, width=width)
    return finite | st.sampled_from(odd) if special and odd else finite


def _number(draw: st.DrawFn, spec: Spec, values: Mapping[str, Any], special: bool, is_size: bool) -> Any:
    if spec.type is None:
        assert spec.value
        return evaluate(spec.value, values)
    low, high = spec.limits(values)
    if is_size and spec.type.is_integer and not spec.high:
        return spec.type.python_class(draw(_EXTENTS) + (low - 1 if spec.low and low > 0 else 0) or max(low, 0))
    return spec.type.python_class(draw(_elements(spec.type, low, high, special)))


def _array(draw: st.DrawFn, name: str, spec: Spec, values: Mapping[str, Any], special: bool) -> NDArray:
    assert spec.type and spec.shape is not None
    shape = tuple(evaluate(extent, values) for extent in spec.shape)
    if not all(isinstance(extent, int | np.integer) for extent in shape):
        raise ValueError(f"the extents of `{name}` must be integers, not {shape}")
    assume(min(shape, default=0) >= 0)
    if 0 in shape:
        return np.zeros(shape, spec.type.dtype)
    elements = _elements(spec.type, *spec.limits(values), special)
    array = draw(arrays(spec.type.dtype, tuple(map(int, shape)), elements=elements))
    if draw(st.booleans()):
        # Hypothesis fills most of an array with one value, which hides a misplaced element. Noise does not.
        array = _noise(np.random.default_rng(draw(st.integers(0, 255))), array, *spec.limits(values))
    return array


def _noise(random: np.random.Generator, array: NDArray, low: Any, high: Any) -> NDArray:
    """Replaces the finite elements."""
    if kind_of(array.dtype) != "f":
        if high - low >= 1 << 16:
            centre = min(max(0, low), high)
            low, high = max(low, centre - _MODERATE), min(high, centre + _MODERATE)
        return np.array(random.integers(low, high, array.shape, array.dtype, endpoint=True))
    least = min(high or 0, 0) - 4 if low is None else low
    greatest = max(low or 0, 0) + 4 if high is None else high
    noise = np.clip(random.uniform(least, greatest, array.shape), least, greatest).astype(array.dtype)
    return np.where(np.isfinite(array), noise, array)


def _laid_out(array: NDArray, layout: str) -> NDArray:
    if layout == "rows" or array.ndim == 0 or not array.size:
        return array
    if layout == "columns":
        return np.asfortranarray(array)
    return np.repeat(array, 2, -1)[..., ::2] if layout == "spaced" else array[..., ::-1].copy()[..., ::-1]
