"""A function of the IR as something to call and to differentiate, with one value for each of its parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.base import settings
from hybrid.base.kernels import Recipe
from hybrid.base.translation import Packed, Returned, Translation, require_plain
from hybrid.emulator.runtime import overlaps_itself
from hybrid.ir import nodes as n
from hybrid.ir.derive.forward import tangent_function
from hybrid.ir.derive.gradient import OVERLAP, read_parameters, saved_in_words
from hybrid.ir.derive.lowering import lowered
from hybrid.ir.derive.normal import output_types
from hybrid.ir.derive.reverse.adjoint import adjoint_function
from hybrid.ir.errors import warn_at
from hybrid.ir.traverse import substitute
from hybrid.ir.types import ArrayType, ScalarType, Type
from hybrid.ir.verify import Form, is_verifying, verify
from hybrid.runtime.locks import compile_lock
from hybrid.runtime.version import Version

Positions = tuple[int, ...]
_OVERLAP_EFFORT = 1 << 16  # candidates that NumPy tries before we take two arrays to overlap


def is_float(type: Type) -> bool:
    return (type.element if isinstance(type, ArrayType) else type).is_float


def outline(shape: Sequence[int]) -> Any:
    """Stands for an array of which only the shape is needed. Its extra axis is empty, so it takes no memory."""
    return np.empty((*shape, 0), bool)


def derivative_recipe(recipe: Recipe, keeps_tapes: bool) -> Recipe:
    """Steps name the kernel's own loops. And a tape only fits a replay that rounds as the forward sweep did."""
    options = replace(recipe.options, auto=True, fastmath=recipe.options.fastmath and not keeps_tapes)
    return Recipe(options, recipe.target)


def finished(function: n.Function) -> n.Function:
    function = lowered(function)
    if is_verifying():
        verify(function, "derive", {Form.UNSCHEDULED})
    return function


def routine_of(version: Version) -> Routine:
    """It shares the version's native code."""
    if not version.routine:
        require_plain(version.translation, "have a derivative")
        with compile_lock:
            names = [probe.name for probe in p.input_probes(version.translation.probes)]
            version.routine = version.routine or Routine(version.translation, version.recipe, names, version)
    return version.routine  # type: ignore[no-any-return]


class Routine:
    """Its *outputs* are its results, and then the final contents of the parameters that it writes."""

    def __init__(self, translation: Translation, recipe: Recipe, names: list[str], twin: Version | None = None) -> None:
        function = translation.function
        probes = tuple(
            p.Probe(name, p.Argument(at), p.IsArray(t) if isinstance(t := param.type, ArrayType) else p.IsScalar(t))
            for at, (name, param) in enumerate(zip(names, function.params, strict=True))
        )
        layout = Packed(tuple, tuple(map(Returned, range(len(function.results)))))
        self.version = Version(replace(translation, probes=probes, layout=layout), recipe, twin)
        self.function, self.names, self.written = translation.source or function, names, self.version.written
        self.types = [param.type for param in function.params]
        self.outputs = output_types(function)
        self.shape_only: Positions = ()  # the parameters for which it takes an `outline`
        self.origin: tuple[Routine, tuple[str, Positions, Positions]] | None = None  # of a derivative
        self.operation: Any = None  # see `tensors.autograd.operation_of`
        self.run: Callable[..., tuple[Any, ...]] = self._serve  # gives the results
        self._derivatives: dict[tuple[str, Positions, Positions], Routine] = {}

    def _serve(self, *values: Any) -> tuple[Any, ...]:
        inputs = [_as_type(value, type) for value, type in zip(values, self.types, strict=True)]
        return self.version.emulate(inputs) if settings.is_emulating() else self._compiled(inputs).run_native(inputs)  # type: ignore[no-any-return]

    def outlined(self, inputs: Sequence[Any]) -> list[Any]:
        """With an `outline` for each of which it needs only the shape."""
        return [outline(np.shape(value)) if at in self.shape_only else value for at, value in enumerate(inputs)]

    def _compiled(self, inputs: list[Any]) -> Version:
        version = self.version
        if not version.native_for(inputs):
            with compile_lock:
                from hybrid.runtime.gate import dispatcher  # late, since it loads LLVM

                version.compile(inputs, len(inputs))
                self.run = dispatcher(version.plans, self._serve)
                warn_at(version.variants.new_warnings())
        return version

    def explain(self) -> str:
        """Of the code that was compiled last or, if none was, of that which takes any layout."""
        made = [*self.version.variants.made.values()]
        return self.version.explain(made[-1] if made else self.version.native)

    def explain_derivatives(self) -> list[str]:
        """Those that have been compiled."""
        found: list[str] = []
        for routine in [*self._derivatives.values()]:
            found += *routine.version.explain_all(), *routine.explain_derivatives()
        return found

    def adjoint(self, varied: Positions, outputs: Positions) -> Routine:
        """From the inputs on entry and a seed for each of these outputs, the gradients of those inputs."""
        return self._derivatives.get(key := ("adjoint", varied, outputs)) or self._derived(key)

    def tangent(self, varied: Positions, outputs: Positions) -> Routine:
        """From the inputs on entry and a tangent for each of those `varied`, the tangents of these outputs."""
        return self._derivatives.get(key := ("tangent", varied, outputs)) or self._derived(key)

    def _derived(self, key: tuple[str, Positions, Positions]) -> Routine:
        kind, varied, outputs = key
        with compile_lock:
            arrays = [param for param in self.function.params if isinstance(param, n.Array)]
            dense = substitute(self.function, {a: replace(a, type=replace(a.type, unit_stride=True)) for a in arrays})
            if kind == "adjoint":
                adjoint = adjoint_function(dense, varied, outputs)
                function, notes = adjoint.function, saved_in_words(adjoint, self.names, self.written)
                recipe, names = derivative_recipe(self.version.recipe, bool(adjoint.tapes)), ["seed"] * len(outputs)
            else:
                function, notes = tangent_function(dense, varied, outputs), ()
                recipe, names = derivative_recipe(self.version.recipe, False), [f"d{self.names[at]}" for at in varied]
            read = read_parameters(function)
            unread = {
                at: param for at, param in enumerate(dense.params) if isinstance(param, n.Array) and at not in read
            }
            outlines = {a: replace(a, type=ArrayType(ScalarType("bool"), a.type.rank + 1)) for a in unread.values()}
            function = substitute(function, outlines)
            translation = Translation(finished(function), (), Returned(0), source=function, notes=notes)
            routine = Routine(translation, recipe, self.names + names)
            routine.shape_only, routine.origin = tuple(unread), (self, key)
            return self._derivatives.setdefault(key, routine)

    def require_apart(self, inputs: Sequence[Any]) -> None:
        """A derivative works on copies of what is written, which overlapping arguments would not see."""
        for at in self.written:
            array, name = inputs[at], self.names[at]
            if array is None:  # a tensor whose memory is not known
                continue
            if not array.flags.c_contiguous and overlaps_itself(array):
                raise ValueError(OVERLAP.format(f"two elements of `{name}`"))
            for other, value in enumerate(inputs):
                if other != at and isinstance(value, np.ndarray) and _overlap(array, value):
                    raise ValueError(OVERLAP.format(f"both `{name}` and `{self.names[other]}`"))


def _as_type(value: Any, type: Type) -> Any:
    if isinstance(type, ScalarType):
        return type.python_class(value)
    if p.array_type(value) == type:
        return value
    dtype, shape = type.element.dtype, np.shape(value)
    if 0 in shape:  # NumPy would give it strides of 0
        return np.ndarray(shape, dtype, np.empty(1, dtype), 0, (dtype.itemsize * type.unit_stride,) * type.rank)
    copy = np.empty(shape, dtype) if type.unit_stride else np.empty((*shape, 2), dtype)[..., 0]
    copy[...] = value
    return copy


def _overlap(first: Any, second: Any) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
