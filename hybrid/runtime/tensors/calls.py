"""A kernel's call on tensors: as a plain call on their memory or, if PyTorch is following them, as an operation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from hybrid.base import probes as p
from hybrid.base.places import require_seen_through
from hybrid.base.translation import assemble
from hybrid.ir.types import ScalarType
from hybrid.runtime.derived.routines import is_float, routine_of
from hybrid.runtime.foreign import Borrowed, dtype_of, mapped, refuse_own_indexing, view_like
from hybrid.runtime.tensors.autograd import Operation, is_tracked, is_transformed, operation_of, values_of
from hybrid.runtime.tensors.graphs import is_traced
from hybrid.runtime.tensors.tracked import Tracked
from hybrid.runtime.version import Call, Version

_SYMBOLS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}  # and what fixes each


class Versions(Protocol):
    """What this layer needs of a kernel."""

    parameters: tuple[str, ...]
    made: list[Version]
    gate: Callable[..., Any]

    def find(self, arguments: tuple[Any, ...], borrowed: Borrowed | None, itemized: bool) -> Call: ...


def any_tracked(values: Any) -> bool:
    """Also inside tuples and lists."""
    found: list[bool] = []

    def note(value: Any, _: str) -> Any:
        found.append(is_tracked(value) if isinstance(value, Tensor) else isinstance(value, (Tracked, *_SYMBOLS)))
        return value

    mapped(tuple(values), "", note)
    return any(found)


def tracked_call(versions: Versions, bound: tuple[Any, ...]) -> TrackedCall:
    search = _Search(versions, bound)
    return TrackedCall(search.version, search.inputs, search.gives_tracked)


class _Search:
    """Finds the version by stand-ins, since a tensor may have no memory, or a batch of it."""

    def __init__(self, versions: Versions, bound: tuple[Any, ...]) -> None:
        self.gives_tracked = False
        self._symbols: list[Any] = []
        borrowed = Borrowed(versions.parameters, bound, self._stand_in)
        self.version, _, inputs, _ = versions.find(borrowed.values, borrowed, itemized=True)
        self.inputs = [borrowed.original(value) for value in inputs]
        require_seen_through(probes := self.version.translation.probes)
        if self._symbols:
            self._follow_symbols(probes, bound)
        if name := borrowed.first_unused(inputs):
            raise TypeError(f"`{name}` is built into the kernel as a constant, so it cannot be a tensor here")

    def _stand_in(self, value: Any, name: str) -> tuple[Any, Any] | None:
        if type(value) in _SYMBOLS:
            self._symbols.append(value)
            return _hint(value), None
        if isinstance(value, Tracked):
            value, self.gives_tracked = value.tensor, True
        if not isinstance(value, Tensor):
            return None
        dtype, shape = dtype_of(value, name), [*value.shape]
        if not is_traced(value):
            refuse_own_indexing(value, name, Tensor)
        if is_traced(value) or is_transformed():
            self._symbols += (size for size in shape if isinstance(size, torch.SymInt))
            shape = [*map(_hint, shape)]
        row = np.zeros(shape[-1:], dtype)  # which takes no memory until it is touched
        return np.ndarray(shape, dtype, row, 0, (0,) * (len(shape) - 1) + row.strides), value

    def _follow_symbols(self, probes: tuple[p.Probe, ...], bound: tuple[Any, ...]) -> None:
        """A number stays a symbol, unless the version holds for one value alone."""
        inputs = iter(range(len(self.inputs)))
        for probe, value in zip(probes, p.fetch_all(probes, bound), strict=True):
            at = next(inputs) if p.input_probes([probe]) else None
            if isinstance(value, torch.SymInt) and at is not None:
                self.inputs[at] = value
            elif type(value) in _SYMBOLS or isinstance(probe.expectation, p.IsTable):
                mapped(value, "", lambda item, _: _SYMBOLS[type(item)](item) if type(item) in _SYMBOLS else item)


class TrackedCall:
    """An input is a tensor, or else a constant. With `gives_tracked`, array results are `Tracked`."""

    def __init__(self, version: Version, inputs: list[Any], gives_tracked: bool = False) -> None:
        self.routine, self.inputs = routine_of(version), inputs
        self._layout, self._gives_tracked = version.translation.layout, gives_tracked

    def run(self, only_tensors: bool = False, values: list[Any] | None = None) -> Any:
        """`values` has a view in place of each tensor, if those are ordinary and one requires grad."""
        routine, inputs = self.routine, self.inputs
        operation = operation_of(routine)
        if values is None and len(operation.shared) > len(operation.echoes) and self._has_memory():
            values = operation.values(inputs)
        if routine.written:
            inputs = self._before_writing(operation, values)
        outputs = operation.recorded(inputs, values) if values else operation(inputs)
        first = len(outputs) - len(routine.written)
        for position, at in enumerate(routine.written, first):
            if isinstance(target := self.inputs[at], Tensor):
                target.copy_(outputs[position])
            else:
                target[...] = values_of(outputs[position])
        results: list[Any] = [*outputs[:first]]
        for at, parameter in operation.echoes.items():
            results.insert(at, self.inputs[parameter])
        if values and operation.shared:
            for at in sorted(operation.shared.difference(operation.echoes)):
                owners = zip(values, (*self.inputs, *results[:at]), strict=False)
                results[at] = _as_view(values[len(inputs) + at], owners, results[at])
        for at, result in enumerate(results):
            if not isinstance(type := routine.outputs[at], ScalarType):
                results[at] = Tracked(result) if self._gives_tracked and isinstance(result, Tensor) else result
            elif not (only_tensors or type.is_float or (number := values_of(result)) is None):
                results[at] = type.python_class(number[()])
        return assemble(self._layout, results)

    def _has_memory(self) -> bool:
        tensors = [each for each in self.inputs if isinstance(each, Tensor)]
        return not (is_transformed() or torch.jit.is_tracing() or any(map(is_traced, tensors)))  # type: ignore[attr-defined,no-untyped-call]

    def _before_writing(self, operation: Operation, values: list[Any] | None) -> list[Any]:
        """The inputs, with a copy of each that is both written and needed later."""
        routine, inputs = self.routine, list(self.inputs)
        routine.require_apart(values or [values_of(each) if isinstance(each, Tensor) else each for each in inputs])
        for at in routine.written:
            if isinstance(inputs[at], Tensor):
                inputs[at] = inputs[at].clone() if at in operation.saved_on_entry else inputs[at]
            elif is_float(routine.types[at]) or any(isinstance(each, Tensor) and is_traced(each) for each in inputs):
                raise TypeError(
                    f"`{routine.names[at]}` is written, but PyTorch cannot follow an array: make it a tensor argument"
                )
        return inputs

    def explain(self) -> str:
        """The call and its gradient."""
        routine, operation = self.routine, operation_of(self.routine)
        varied = tuple(at for at, each in enumerate(self.inputs) if isinstance(each, Tensor) and each.requires_grad)
        texts = [routine.explain()]
        if varied and operation.floats:
            texts.append(routine.adjoint(varied, operation.floats).explain())
        return "\n\n".join(texts)


def _as_view(array: Any, owners: Iterable[tuple[Any, Any]], copy: Tensor) -> Tensor:
    """The same view of a tensor as `array` is of that tensor's values, if PyTorch can have one."""
    for base, tensor in owners if array.size and min(array.strides, default=0) >= 0 else ():
        if isinstance(tensor, Tensor) and isinstance(base, np.ndarray) and base.dtype == array.dtype:
            (low, high), (start, end) = map(np.lib.array_utils.byte_bounds, (base, array))
            is_alike = base.strides == tuple(stride * base.itemsize for stride in tensor.stride())
            if is_alike and low <= start and end <= high and base.flags.forc:
                return view_like(array, base, tensor)  # type: ignore[no-any-return]
    return copy


def _hint(number: Any) -> Any:
    """A value that it may have, taken without telling PyTorch that we looked."""
    if type(number) not in _SYMBOLS:
        return number
    return 2 if number.node.hint is None else number.node.hint
