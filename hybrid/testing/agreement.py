"""Runs one call in plain Python, in the emulator and compiled, and compares the three."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hybrid.api.kernel import Kernel, variant, versions_of
from hybrid.base import settings
from hybrid.base.copies import NDArray, arrays_in, fresh_copy
from hybrid.base.kernels import recipe_of
from hybrid.base.probes import input_probes
from hybrid.base.settings import using_threads
from hybrid.base.translation import assemble
from hybrid.emulator import emulator_for
from hybrid.ir import nodes as n
from hybrid.ir.errors import HybridWarning, InternalError
from hybrid.ir.passes.inline import inline_calls
from hybrid.ir.traverse import find
from hybrid.ir.types import ScalarType, float_info
from hybrid.runtime.derived.routines import routine_of
from hybrid.testing.departures import Departure, inexact_types, possible_departures, possible_joins
from hybrid.testing.gradients import GradientTrial
from hybrid.testing.outcomes import Outcome, Tolerance, difference, differing, observe

_THREAD_COUNTS = (1, 2, 3, 5)
_eager: WeakKeyDictionary[Kernel[..., Any], Kernel[..., Any]] = WeakKeyDictionary()


def assert_agree(kernel: Kernel[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Asserts that this call does the same in plain Python, in the emulator, and compiled on several threads.

    Each runs on its own copies of the arguments. If Python differs in a way that the language lists as a
    departure, that is a `HybridWarning` and no failure.
    """
    __tracebackhide__ = True
    Trial(kernel, args, kwargs).assert_agree()


def assert_gradients(kernel: Kernel[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Asserts that the derivatives of this call match finite differences in both modes, and do not depend on threads.

    All floats that the kernel takes vary, and all that it returns or writes count. The arguments stay as they are.
    """
    __tracebackhide__ = True
    trial = Trial(kernel, args, kwargs)
    if trial.emulated.error:
        raise trial.emulated.error
    trial.assert_gradients()


class Trial:
    """One call of a kernel, to be run in several ways."""

    def __init__(self, kernel: Kernel[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"the first argument must be a function decorated with @hybrid, not {kernel!r}")
        self.kernel, self._call = kernel, (args, kwargs)
        self._versions = versions_of(kernel)
        self._version, _, inputs, _ = self._versions.call_for(args, kwargs)
        self.function = self._version.translation.function
        given = {id(array) for array in self._arrays(args, kwargs).values()}
        names = [probe.name for probe in input_probes(self._version.translation.probes)]
        self._captured = {names[k]: inputs[k] for k in self._version.written if id(inputs[k]) not in given}

    def _arrays(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, NDArray]:
        named = zip(self.kernel.__signature__.parameters, self._versions.bind(args, kwargs), strict=True)
        given = {id(array) for _, array in arrays_in((args, tuple(kwargs.values())), "")}  # not the defaults
        return {path: array for name, value in named for path, array in arrays_in(value, name) if id(array) in given}

    def run(self, label: str, function: Callable[..., Any], copy: Callable[[Any], Any] = fresh_copy) -> Outcome:
        """Calls `function` on copies of the arguments. Captured arrays cannot be copied, so they are restored."""
        args, values = copy((self._call[0], tuple(self._call[1].values())))
        kwargs = dict(zip(self._call[1], values, strict=True))
        saved = [(array, array.copy()) for array in self._captured.values()]
        named = zip(self.kernel.__signature__.parameters, self._versions.bind(args, kwargs), strict=True)
        containers = {name: value for name, value in named if isinstance(value, list | dict | set)}
        arrays = self._arrays(args, kwargs) | self._captured
        try:
            return observe(label, lambda: function(*args, **kwargs), arrays, containers)
        finally:
            for array, before in saved:
                array[...] = before

    @cached_property
    def emulated(self) -> Outcome:
        return self.run("the emulator", self.kernel.emulate)

    def after_pass(self, label: str, function: n.Function) -> Outcome:
        return self.emulated_by(label, emulator_for(function, optimized=True))

    def emulated_by(self, label: str, emulator: Callable[..., tuple[Any, ...]]) -> Outcome:
        def run(*args: Any, **kwargs: Any) -> Any:
            return assemble(self._version.translation.layout, emulator(*self._versions.call_for(args, kwargs).inputs))

        return self.run(label, run)

    def compiled(self, kernel: Kernel[..., Any], threads: int, copy: Callable[[Any], Any] = fresh_copy) -> Outcome:
        def run(*args: Any, **kwargs: Any) -> Any:
            call = versions_of(kernel).call_for(args, kwargs, native=True)
            if not settings.is_emulating():
                return kernel(*args, **kwargs)
            return call.version.run_native(call.inputs)

        with using_threads(threads):
            return self.run(f"compiled code on {threads} thread{'s' * (threads > 1)}", run, copy)

    @cached_property
    def tolerance(self) -> Tolerance | None:
        """For compiled code, which only `fastmath` lets differ."""
        return _half_the_digits(self._loose_types())

    @cached_property
    def python_tolerance(self) -> Tolerance | None:
        """A function or a fused sum may round otherwise in plain Python, and the kernel may magnify that."""
        return _half_the_digits(self._loose_types() | inexact_types(self.function))

    def _loose_types(self) -> set[ScalarType]:
        if not recipe_of(self.kernel).options.fastmath:
            return set()
        return {op.type for op in find(inline_calls(self.function), n.Op) if op.type.is_float}

    @cached_property
    def undefined(self) -> dict[str, NDArray]:
        """The elements that depend on what `np.empty` happened to hold."""
        poisoned = self.after_pass("the emulator", self.function).values
        pairs = {name: (np.asarray(self.emulated.values.get(name)), np.asarray(v)) for name, v in poisoned.items()}
        return {name: differing(a, b) for name, (a, b) in pairs.items() if a.shape == b.shape and a.dtype == b.dtype}

    def difference(self, other: Outcome) -> str | None:
        """From the emulator."""
        return self._difference(other, self.tolerance)

    def _difference(self, other: Outcome, tolerance: Tolerance | None) -> str | None:
        for outcome in (self.emulated, other):
            if isinstance(outcome.error, InternalError):
                return f"{outcome.label} fails: {outcome.error}"
        found = difference(self.emulated, other, tolerance)
        return found and difference(self.emulated, other, tolerance, self.undefined)

    def stages(self, kernel: Kernel[..., Any]) -> Iterable[tuple[str, n.Function]]:
        from hybrid.codegen.machine import host
        from hybrid.ir.pipeline import stages

        recipe = versions_of(kernel).call_for(*self._call).version.recipe
        return stages(self.function, recipe.options, recipe.target or host(), recipe.steps)

    def blame(self, kernel: Kernel[..., Any], threads: int) -> str:
        with using_threads(threads):
            for name, function in self.stages(kernel):
                if self.difference(self.after_pass(name, function)):
                    return f"the first pass that changes the answer is `{name}`"
        return "every pass keeps the answer, so the fault is in code generation"

    def python_difference(self) -> tuple[str | None, list[Departure]]:
        """How plain Python differs from the emulator, and the departures that can explain it."""
        python = self.run("plain Python", self.kernel.py_func)
        if not (found := self._difference(python, self.python_tolerance)):
            return None, []
        only_types = not difference(self.emulated, python, self.python_tolerance, same_types=False)
        departures = possible_departures(self.function, self.emulated)
        return found, departures or (possible_joins(self.function) if only_types else [])

    def gradients(self) -> GradientTrial:
        return GradientTrial(routine_of(self._version), self._versions.call_for(*self._call).inputs)

    def assert_gradients(self) -> None:
        __tracebackhide__ = True
        trial = self.gradients()
        if found := trial.wrong_slope():
            raise AssertionError(
                f"{self.kernel.__name__}: {found}\nUnless rounding swallows small changes, this is a bug in hybrid."
            )
        if found := trial.other_bits(_THREAD_COUNTS):
            raise AssertionError(f"{self.kernel.__name__}: {found}\nThis is a bug in hybrid.")

    def assert_agree(self) -> None:
        __tracebackhide__ = True
        name = self.kernel.__name__
        for warning in self.emulated.warnings:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        if gradients := recipe_of(self.kernel).gradients:  # it has no plain Python, but what it comes from has slopes
            Trial(variant(self.kernel, gradients=gradients[:-1]), *self._call).assert_gradients()
        found, departures = (None, []) if gradients else self.python_difference()
        if found and not departures:
            raise AssertionError(f"{name}: {found}\nNo listed departure explains this, so it may be a bug in hybrid.")
        for departure in departures:
            message = (
                f"`{name}` departs from plain Python, {'perhaps ' * (len(departures) > 1)}because {departure.name}"
            )
            warnings.warn_explicit(message, HybridWarning, departure.file, departure.line)
        # Small calls would stay on one thread, so a twin is compiled to thread and vectorise whatever it may.
        runs = [(self.kernel, settings.get_num_threads()), *((_eager_twin(self.kernel), k) for k in _THREAD_COUNTS)]
        for kernel, threads in runs:
            if found := self.difference(self.compiled(kernel, threads)):
                raise AssertionError(f"{name}: {found}\nThis is a bug in hybrid: {self.blame(kernel, threads)}.")


def _half_the_digits(types: set[ScalarType]) -> Tolerance | None:
    """Of the narrowest type in which results may differ at all."""
    return Tolerance(max(float(float_info(type.dtype).eps) for type in types) ** 0.5) if types else None


def _eager_twin(kernel: Kernel[..., Any]) -> Kernel[..., Any]:
    from hybrid.codegen.machine import host

    if kernel not in _eager:
        _eager[kernel] = variant(kernel, target=replace(recipe_of(kernel).target or host(), eager=True))
    return _eager[kernel]
