"""Stands in PyTorch's graphs for a call of any routine, as the one custom op `hybrid::run`.

The op names its routine by a digest, and a derivative by the way there. So a graph from PyTorch's cache on disk finds
the same code in another process.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from hybrid.ir.types import ArrayType, ScalarType
from hybrid.runtime.derived.routines import Routine
from hybrid.runtime.foreign import as_tensor, torch_dtype
from hybrid.runtime.locks import compile_lock

if TYPE_CHECKING:
    from hybrid.runtime.tensors.autograd import Operation

_ORDINARY = Tensor.__torch_dispatch__
_known: dict[str, Operation] = {}


def is_differentiated(tensor: Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def is_traced(tensor: Tensor) -> bool:
    if type(tensor).__torch_dispatch__ is not _ORDINARY:
        return True
    if not torch._C._len_torch_dispatch_stack():
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


def _key(routine: Routine) -> str:
    if routine.origin:
        parent, (kind, varied, outputs) = routine.origin
        return f"{_key(parent)}/{kind}:{','.join(map(str, varied))}:{','.join(map(str, outputs))}"
    with compile_lock:
        from hybrid.printer import optimized_script

        text = optimized_script(routine.version.translation.function) + repr(routine.version.recipe)
    return f"{routine.function.name}-{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:24]}"


def _found(key: str) -> Operation:
    if key not in _known:
        parent, _, step = key.rpartition("/")
        if not parent:
            raise LookupError(f"this graph calls `{key}`, which this process has not traced: compile the model again")
        kind, *lists = step.split(":")
        _known[key] = _found(parent).derivative(kind, *(tuple(map(int, filter(None, t.split(",")))) for t in lists))
    return _known[key]


def traced_call(operation: Operation, inputs: Sequence[Any]) -> tuple[Tensor, ...]:
    """Whole numbers go in a list of their own, so that they may be symbols. All else goes as a tensor."""
    _known[key := _key(operation.routine)] = operation
    tensors, numbers, are_numbers = [], [], []
    for value, type in zip(inputs, operation.routine.types, strict=True):
        are_numbers.append(isinstance(value, int | torch.SymInt))
        if are_numbers[-1]:
            numbers.append(value + 0)
        elif isinstance(type, ScalarType) and not isinstance(value, Tensor):
            value = value.item() if isinstance(value, np.generic) else value
            tensors.append(torch.scalar_tensor(value, dtype=torch_dtype(type.dtype)))
        else:
            tensors.append(value if isinstance(value, Tensor) else as_tensor(np.array(value)))
    return tuple(torch.ops.hybrid.run.default(key, tensors, numbers, are_numbers))


def _inputs(tensors: list[Tensor], numbers: list[int], are_numbers: list[bool]) -> list[Any]:
    both = iter(tensors), iter(numbers)
    return [next(both[is_number]) for is_number in are_numbers]


def _run(key: str, tensors: list[Tensor], numbers: list[int], are_numbers: list[bool]) -> list[Tensor]:
    operation = _found(key)
    return list(operation.computed(operation.values(_inputs(tensors, numbers, are_numbers))))


def _fake(key: str, tensors: list[Tensor], numbers: list[int], are_numbers: list[bool]) -> list[Tensor]:
    with compile_lock:
        from hybrid.runtime.tensors.shapes import output_shapes

    operation, inputs = _found(key), _inputs(tensors, numbers, are_numbers)
    routine, outputs = operation.routine, []
    shapes = output_shapes(routine, [tuple(each.shape) if isinstance(each, Tensor) else each for each in inputs])
    for at in operation.outputs:
        type = routine.outputs[at]
        shape = [torch.library.get_ctx().new_dynamic_size() if size is None else size for size in shapes[at]]
        outputs.append(
            torch.empty(shape, dtype=torch_dtype((type.element if isinstance(type, ArrayType) else type).dtype))
        )
    return outputs


def _with_derivatives(key: str, tensors: list[Tensor], numbers: list[int], are_numbers: list[bool]) -> list[Tensor]:
    """For a graph that is itself differentiated, as an exported one may be."""
    return list(_found(key)(_inputs(tensors, numbers, are_numbers)))


def _under_autograd(key: str, tensors: list[Tensor], numbers: list[int], are_numbers: list[bool]) -> list[Tensor]:
    if any(map(is_differentiated, tensors)):
        return _with_derivatives(key, tensors, numbers, are_numbers)
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.hybrid.run.default(key, tensors, numbers, are_numbers)  # type: ignore[no-any-return]


_SCHEMA = "(str key, Tensor[] tensors, SymInt[] numbers, bool[] are_numbers) -> Tensor[]"
torch.library.define("hybrid::run", _SCHEMA, tags=torch.Tag.pt2_compliant_tag)
torch.library.impl("hybrid::run", "CPU", _run)
torch.library.impl("hybrid::run", "Autograd", _under_autograd)
torch.library.impl("hybrid::run", "FuncTorchDynamicLayerFrontMode", _with_derivatives)
torch.library.register_fake("hybrid::run", _fake)
