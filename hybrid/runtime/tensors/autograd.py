"""A routine as a differentiable function of tensors. Its derivatives are routines too, so any order works.

The function changes nothing: it writes to copies, and gives their final contents as outputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from hybrid.ir import nodes as n
from hybrid.ir.analysis.aliases import sources
from hybrid.ir.passes.inline import inline_calls
from hybrid.ir.traverse import bound_in, find
from hybrid.ir.types import ScalarType
from hybrid.runtime.derived.routines import Positions, Routine, is_float, outline
from hybrid.runtime.foreign import as_tensor, tensor_view
from hybrid.runtime.tensors import graphs

is_transformed = torch._C._are_functorch_transforms_active


def is_tracked(tensor: Tensor) -> bool:
    """Whether PyTorch needs to see what is done with it."""
    return graphs.is_differentiated(tensor) or is_transformed() or graphs.is_traced(tensor) or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]


def shared_results(function: n.Function) -> set[int]:
    """The positions of those that may be views of a parameter, or of an earlier result."""
    function = inline_calls(function)
    returns, origins, taken, found = find(function.body, n.Return), sources(function), {*function.params}, set()
    for at in range(len(function.results)):
        arrays = [value for stmt in returns if isinstance(value := stmt.values[at], n.Array)]
        memory = {origin for array in arrays for origin in origins.get(array, ())}
        found |= {at} if memory & taken else set()
        taken |= memory
    return found


class Operation:
    """Inputs are tensors, or else constants. Outputs are always tensors, and never share memory."""

    def __init__(self, routine: Routine) -> None:
        self.routine, function = routine, routine.function
        self.shared = shared_results(function)
        self.echoes: dict[int, int] = {}  # results that are always this very parameter, and so need no output
        for at in sorted(self.shared):
            first, *others = {stmt.values[at] for stmt in find(function.body, n.Return)}
            if not others and first in function.params and first not in bound_in(function.body):
                self.echoes[at] = function.params.index(first)
        self.outputs = tuple(at for at in range(len(routine.outputs)) if at not in self.echoes)
        self.floats = tuple(at for at in self.outputs if is_float(routine.outputs[at]))

    @cached_property
    def saved_on_entry(self) -> Positions:
        """The written inputs whose old contents some derivative reads."""
        if not (routine := self.routine).written or not self.floats:
            return ()
        varied = tuple(at for at, type in enumerate(routine.types) if is_float(type))
        return tuple(at for at in routine.written if at not in routine.adjoint(varied, self.floats).shape_only)

    def __call__(self, inputs: Sequence[Any]) -> tuple[Tensor, ...]:
        if is_transformed():
            return _Transformable.apply(self, None, *inputs)  # type: ignore[no-any-return,no-untyped-call]
        for value in inputs:
            if isinstance(value, Tensor) and is_tracked(value):
                return self.recorded(inputs, None)
        return self.computed(self.values(inputs))

    def recorded(self, inputs: Sequence[Any], values: list[Any] | None) -> tuple[Tensor, ...]:
        """Outside `torch.func`. The caller may have the `values` already."""
        return _Plain.apply(self, values, *inputs)  # type: ignore[no-any-return,no-untyped-call]

    def forward(self, inputs: Sequence[Any]) -> tuple[Tensor, ...]:
        if any(isinstance(value, Tensor) and graphs.is_traced(value) for value in inputs):
            return graphs.traced_call(self, inputs)
        return self.computed(self.values(inputs))

    def values(self, inputs: Sequence[Any]) -> list[Any]:
        return [*map(_value, inputs, self.routine.types, self.routine.names)]

    def computed(self, values: list[Any]) -> tuple[Tensor, ...]:
        """Leaves in `values` the arrays that the routine was given, followed by its results."""
        written = self.routine.written
        for at in written:
            values[at] = values[at].copy()
        outputs = self.routine.run(*values)
        values += outputs
        if written:
            outputs += tuple([values[at] for at in written])
        return tuple(
            [as_tensor(np.array(outputs[at], order="C", copy=at in self.shared or None)) for at in self.outputs]
        )

    def derivative(self, kind: str, varied: Positions, outputs: Positions) -> Operation:
        return operation_of(getattr(self.routine, kind)(varied, outputs))


def operation_of(routine: Routine) -> Operation:
    if not routine.operation:
        routine.operation = Operation(routine)
    return routine.operation  # type: ignore[no-any-return]


def _value(value: Any, type: Any, name: str) -> Any:
    if not isinstance(value, Tensor):
        return value
    if torch._C._functorch.is_legacy_batchedtensor(value):
        raise TypeError("kernels cannot take gradients that torch.autograd has batched: use torch.func.jacrev or vmap")
    view = tensor_view(value.resolve_neg() if value.is_neg() else value, name)
    return type.python_class(view[()]) if isinstance(type, ScalarType) else view


def _narrowed(derivative: Operation, inputs: list[Any], changes: Sequence[Tensor]) -> list[Any]:
    """Its inputs. Where it reads only the shape, that may be all that was kept."""
    is_traced = graphs.is_traced(changes[0]) or is_transformed()  # sizes may be symbols, which only a tensor can carry
    for at in derivative.routine.shape_only:
        shape = getattr(inputs[at], "shape", inputs[at])
        inputs[at] = torch.empty((*shape, 0), dtype=torch.bool) if is_traced else outline(shape)
    return [*inputs, *changes]


def _remember(ctx: Any, operation: Operation, inputs: Sequence[Any]) -> None:
    ctx.set_materialize_grads(False)
    varied = tuple(compress(count(), ctx.needs_input_grad[2:]))
    if varied and operation.floats:
        unread = operation.routine.adjoint(varied, operation.floats).shape_only
        tensors: list[Tensor | None] = [None] * len(inputs)
        kept = list(inputs)
        for at, value in enumerate(inputs):
            if at in unread:
                kept[at] = value.shape
            elif isinstance(value, Tensor):
                tensors[at], kept[at] = value, None
            elif isinstance(value, np.ndarray):  # nothing would tell us if it changed
                kept[at] = value.copy()
        ctx.save_for_backward(*tensors)
        ctx.for_backward = operation, varied, kept
    if forward_ad._current_level >= 0 or is_transformed():
        ctx.save_for_forward(*(value if isinstance(value, Tensor) else None for value in inputs))
        ctx.for_forward = operation, [None if isinstance(value, Tensor) else value for value in inputs]


def _joined(tensors: Sequence[Tensor | None], others: Sequence[Any]) -> list[Any]:
    return [other if tensor is None else tensor for tensor, other in zip(tensors, others, strict=True)]


class _Derivatives(torch.autograd.Function):
    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        operation, varied, kept = ctx.for_backward
        seeds = {at: grad for at, grad in zip(operation.outputs, grads, strict=True) if grad is not None}
        found: dict[int, Tensor] = {}
        if seeded := tuple(at for at in operation.floats if at in seeds):
            adjoint = operation.derivative("adjoint", varied, seeded)
            inputs = _narrowed(adjoint, _joined(ctx.saved_tensors, kept), [seeds[at] for at in seeded])
            found = dict(zip(varied, adjoint(inputs), strict=True))
        return None, None, *map(found.get, range(len(kept)))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        operation, constants = ctx.for_forward
        given = {at: tangent for at, tangent in enumerate(tangents[2:]) if tangent is not None}
        found: dict[int, Tensor] = {}
        if operation.floats and given:
            tangent = operation.derivative("tangent", tuple(given), operation.floats)
            inputs = _narrowed(tangent, _joined(ctx.saved_tensors, constants), [*given.values()])
            found = dict(zip(operation.floats, tangent(inputs), strict=True))
        return tuple(map(found.get, operation.outputs))


class _Plain(_Derivatives):
    """In the style that costs least."""

    @staticmethod
    def forward(ctx: Any, operation: Operation, values: list[Any] | None, *inputs: Any) -> tuple[Tensor, ...]:
        outputs = operation.computed(values) if values is not None else operation.forward(inputs)
        _remember(ctx, operation, inputs)
        return outputs


class _Transformable(_Derivatives):
    """In the style that `torch.func` needs."""

    @staticmethod
    def forward(operation: Operation, values: None, *inputs: Any) -> tuple[Tensor, ...]:
        return operation.forward(inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _remember(ctx, inputs[0], inputs[2:])

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], operation: Operation, _: None, *inputs: Any) -> tuple[Any, Any]:
        """One call for each member of the batch, since each may take its own branches."""
        if not info.batch_size:
            raise ValueError("a kernel cannot be mapped over an empty batch, which tells no shapes for its results")
        columns = [
            [value] * info.batch_size if axis is None else value.unbind(axis)
            for value, axis in zip(inputs, axes[2:], strict=True)
        ]
        outputs = tuple(map(torch.stack, zip(*map(operation, zip(*columns, strict=True)), strict=True)))
        return outputs, (0,) * len(outputs)


class _Peek(torch.autograd.Function):
    """Only inside a function is a tensor free of the wrappers of `torch.func`."""

    @staticmethod
    def forward(tensor: Tensor, found: Any) -> Tensor:
        found(None if graphs.is_traced(tensor) else _value(tensor, None, "a tensor"))
        return torch.zeros((), dtype=torch.bool)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], tensor: Tensor, found: Any) -> tuple[Any, Any]:
        found(None)
        return torch.zeros((), dtype=torch.bool), None


def values_of(tensor: Tensor) -> Any:
    """A view of its memory, or None if it stands for a batch or for any tensor of its kind."""
    if not is_transformed():
        return None if graphs.is_traced(tensor) else _value(tensor, None, "a tensor")
    found: list[Any] = []
    _Peek.apply(tensor.detach(), found.append)  # type: ignore[no-untyped-call]
    return found[0]
