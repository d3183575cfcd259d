"""Checks one call's derivatives: against finite differences, against each other, and compiled against emulated."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hybrid.base import settings
from hybrid.base.copies import NDArray
from hybrid.base.translation import Returned, Translation
from hybrid.emulator.runtime import NEVER_WRITTEN
from hybrid.ir import nodes as n
from hybrid.ir.derive.lowering import lowered
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import rewrite
from hybrid.ir.types import ArrayType, ScalarType, Type, float_info
from hybrid.runtime.derived.routines import Routine, is_float
from hybrid.testing.outcomes import Tolerance, differing

_STEP = 2.0**-18
_NUDGE = 2.0**-12  # off the very edge of a branch, where a difference says nothing
_AGREEMENT = 1e-6


def _wide_type(type: Any) -> Any:
    if isinstance(type, ArrayType):
        return replace(type, element=_wide_type(type.element))
    return ScalarType("float64", type.weak) if type.is_float else type


def widened(function: n.Function) -> n.Function:
    """With every float a float64, so that differences are accurate."""
    variable = cache(lambda old: replace(old, type=_wide_type(old.type)))

    def wide(node: Any) -> Any:
        match node:
            case n.Var() | n.Array():
                return variable(node)
            case n.Const() | n.Op() | n.Cast():
                return replace(node, type=_wide_type(node.type))
            case n.Call():
                return replace(node, function=widened(node.function))
        return node

    return replace(rewrite(function, wide), results=tuple(map(_wide_type, function.results)))


def _as_type(value: Any, type: Type) -> Any:
    return np.array(value, type.element.dtype, order="C") if isinstance(type, ArrayType) else type.python_class(value)


def _run(derivative: Routine, inputs: Sequence[Any], changes: Sequence[Any]) -> list[NDArray]:
    given = derivative.outlined(inputs)
    return [np.asarray(result) for result in derivative.run(*map(_as_type, [*given, *changes], derivative.types))]


class GradientTrial:
    """All float inputs vary, and all float outputs count. It works on separate copies of the inputs."""

    def __init__(self, routine: Routine, inputs: Sequence[Any]) -> None:
        self.routine, self.inputs, self.random = routine, inputs, np.random.default_rng(0)
        self.varied = tuple(at for at, type in enumerate(routine.types) if is_float(type))
        self.outputs = tuple(at for at, type in enumerate(routine.outputs) if is_float(type))
        self.compared = 0  # slopes other than zero that a difference has confirmed
        self.wide = self._twin(widened(routine.function))

    def _twin(self, function: n.Function, **changes: Any) -> Routine:
        translation = Translation(lowered(function), (), Returned(0), source=function)
        return Routine(translation, replace(self.routine.version.recipe, **changes), self.routine.names)

    def values(self, routine: Routine, inputs: Sequence[Any]) -> list[NDArray] | None:
        """The float outputs, or None if the call raises or reads memory that was never written."""
        copies = [*map(_as_type, inputs, routine.types)]
        with warnings.catch_warnings(record=True) as warned, redirect_stdout(io.StringIO()):
            warnings.simplefilter("always")
            try:
                outputs = *routine.version.emulate(copies), *(copies[at] for at in routine.written)
            except InternalError:
                raise
            except Exception:
                return None
        is_defined = not any(NEVER_WRITTEN in str(warning.message) for warning in warned)
        return [np.asarray(outputs[at], np.float64) for at in self.outputs] if is_defined else None

    def direction(self, values: Sequence[Any]) -> list[NDArray]:
        """A random direction, which leaves infinities and NaN alone."""
        return [np.where(np.isfinite(value), self.random.standard_normal(np.shape(value)), 0) for value in values]

    def _moved(self, inputs: Sequence[Any], direction: Sequence[NDArray], step: float) -> list[Any]:
        moved = list(inputs)
        for at, change in zip(self.varied, direction, strict=True):
            moved[at] = np.asarray(inputs[at], np.float64) + step * change
        return moved

    def wrong_slope(self) -> str | None:
        """Outputs that are not smooth here, or not finite, are passed over."""
        if not self.varied or not self.outputs:
            return None
        with np.errstate(all="ignore"), settings.emulation():
            floats = [np.asarray(self.inputs[at], np.float64) for at in self.varied]
            point, direction = self._moved(self.inputs, self.direction(floats), _NUDGE), self.direction(floats)
            if (values := self.values(self.wide, point)) is None:
                return None
            tangents = _run(self.wide.tangent(self.varied, self.outputs), point, direction)
            return self._against_differences(point, direction, values, tangents) or self._against_reverse(
                point, direction, values, tangents
            )

    def _against_differences(
        self, point: list[Any], direction: list[NDArray], values: list[NDArray], tangents: list[NDArray]
    ) -> str | None:
        near = [self.values(self.wide, self._moved(point, direction, k * _STEP)) for k in (-3, -1, 1, 3)]
        for at, (value, tangent) in enumerate(zip(values, tangents, strict=True)):
            around = [each[at] for each in near if each is not None and each[at].shape == value.shape]
            if len(around) < len(near):
                continue
            slopes = np.diff([*around[:2], value, *around[2:]], axis=0).T / (np.array([2, 1, 1, 2]) * _STEP)
            slope, spread = slopes[..., 1:3].mean(-1).T, np.ptp(slopes, -1).T
            noise = 1e3 * np.finfo(float).eps / _STEP * np.maximum(abs(value), 1)
            is_smooth = spread <= 1e-2 * abs(slope) + noise
            wrong = is_smooth & ~(abs(tangent - slope) <= 2 * spread + _AGREEMENT * abs(slope) + noise)
            self.compared += int((is_smooth & (abs(slope) > 1e2 * noise)).sum())
            if wrong.any():
                where = np.unravel_index(wrong.argmax(), wrong.shape)
                return (
                    f"forward mode gives {tangent[where]} for {self._output(at)}{[*map(int, where)] or ''}, "
                    f"but finite differences give {slope[where]}"
                )
        return None

    def _against_reverse(
        self, point: list[Any], direction: list[NDArray], values: list[NDArray], tangents: list[NDArray]
    ) -> str | None:
        """Both modes must give the same number for `seed @ jacobian @ direction`."""
        seeds = self.direction([value + tangent for value, tangent in zip(values, tangents, strict=True)])
        gradients = _run(self.wide.adjoint(self.varied, self.outputs), point, seeds)
        forward, reverse = (
            np.concatenate([(weight * change)[weight != 0] for weight, change in zip(*pair, strict=True)])
            for pair in ((seeds, tangents), (direction, gradients))
        )
        if not np.isfinite(reverse).all() and not all(np.isfinite(each).all() for each in (*values, *tangents)):
            return None
        if abs(forward.sum() - reverse.sum()) <= _AGREEMENT * (abs(forward).sum() + abs(reverse).sum() + 1e-3):
            return None
        return f"along one direction, forward mode gives {forward.sum()}, but reverse mode {reverse.sum()}"

    def _output(self, at: int) -> str:
        written = self.outputs[at] - len(self.routine.outputs)
        return (
            f"`{self.routine.names[self.routine.written[written]]}`"
            if -written <= len(self.routine.written)
            else "the result"
        )

    def other_bits(self, thread_counts: Sequence[int]) -> str | None:
        """How compiled code, threaded and vectorised wherever it may be, differs from the emulator."""
        from hybrid.codegen.machine import host

        if not self.varied or not self.outputs or (values := self.values(self.routine, self.inputs)) is None:
            return None
        recipe = self.routine.version.recipe
        eager = self._twin(self.routine.function, target=replace(recipe.target or host(), eager=True))
        floats = [np.asarray(self.inputs[at], np.float64) for at in self.varied]
        for mode, derive, changes in (
            ("reverse", eager.adjoint, self.direction(values)),
            ("forward", eager.tangent, self.direction(floats)),
        ):
            derivative = derive(self.varied, self.outputs)
            with settings.emulation():
                expected = _run(derivative, self.inputs, changes)
            for threads in thread_counts:
                with settings.using_threads(threads):
                    actual = _run(derivative, self.inputs, changes)
                for one, other in zip(expected, actual, strict=True):
                    digits = max(float(float_info(each).eps) for each in (one.dtype, np.dtype(np.float32))) ** 0.5
                    if differing(one, other, Tolerance(digits) if recipe.options.fastmath else None).any():
                        return f"{mode} mode gives {one} in the emulator, but {other} compiled on {threads} thread(s)"
        return None
