"""Kernels as PyTorch custom ops, and three ready ones that change none of their arguments. Needs PyTorch.

A kernel needs none of this for gradients. An op adds that `torch.compile` keeps it inside the graph.
"""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("hybrid.torch needs PyTorch: pip install torch", name="torch") from error
from torch import Tensor

from hybrid import hybrid, ops
from hybrid.api.kernel import Kernel, versions_of
from hybrid.ops import sparse
from hybrid.ops.adapters.arguments import Array, as_array, as_int
from hybrid.ops.adapters.indices import as_indices
from hybrid.ops.adapters.tensors import autocast, require_dtype, require_tensors, tensors_for_tensors
from hybrid.ops.adapters.windows import Padding, PerAxis, as_shape, geometry, per_axis
from hybrid.ops.rulebooks import Rulebook
from hybrid.runtime.tensors.calls import tracked_call
from hybrid.runtime.tensors.tracked import batched_as
from hybrid.runtime.versions import Versions

__all__ = ["fold", "op", "scatter_add", "sparse_conv"]

_library = torch.library.Library("hybrid", "FRAGMENT")  # type: ignore[no-untyped-call]
_ops: dict[Kernel[..., Any], Any] = {}  # PyTorch keeps each for good
_INDICES, _FLOATS = (torch.int64, torch.int32), (torch.float32, torch.float64)


def op(kernel: Kernel[..., Any]) -> Any:
    """The kernel as a custom op, with its derivatives. A number comes back as a 0-d tensor."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"`kernel` must be a function decorated with @hybrid, not {kernel!r}")
    if kernel not in _ops:
        # PyTorch's cache on disk knows a graph by the names of its ops, and the kernel's code may have changed.
        name = f"{re.sub('[^A-Za-z0-9]', '_', kernel.__name__)}_{uuid.uuid4().hex[:12]}"
        made = _ops[kernel] = _define(f"{name}(...) -> Any", _not_dispatched)
        made.__class__, made.versions = _KernelOp, versions_of(kernel)
    return _ops[kernel]


class _KernelOp(torch._ops.OpOverload):
    """No schema can be written before a kernel's first call, so this goes round the dispatcher to `hybrid::run`."""

    versions: Versions

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return tracked_call(self.versions, self.versions.bind(args, kwargs)).run(only_tensors=True)


def _not_dispatched(*args: Any) -> NoReturn:
    raise TypeError("call what `hybrid.torch.op` returned, and not its entry in `torch.ops`")


def _define(schema: str, function: Callable[..., Any]) -> Any:
    """An op that is made of what `function` calls, from which it gets its shapes and derivatives."""
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))  # type: ignore[no-untyped-call]
    for key in "CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode":  # or `torch.func` would give zeros
        _library.impl(name, function, key)  # type: ignore[no-untyped-call]
    return getattr(torch.ops.hybrid, name).default


def fold(
    input: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.fold`, from [N, C * prod(kernel_size), L], in as many dimensions as `output_size` has."""
    require_tensors(input=input)
    size = as_shape("output_size", (output_size,) * 2 if isinstance(output_size, int) else output_size)
    g = geometry(len(size), per_axis("kernel_size", kernel_size, len(size), 1), stride, padding, dilation)
    blocks, taps = g.blocks("output_size", size), math.prod(g.window)
    if input.ndim not in (2, 3) or input.shape[-2] % taps or input.shape[-1] != math.prod(blocks):
        raise ValueError(
            f"`input` has shape {tuple(input.shape)}, but must be [N, C * {taps}, {math.prod(blocks)}] "
            f"for `kernel_size` {g.window} and {blocks} blocks"
        )
    batched = input if input.ndim == 3 else input[None]
    cols = batched.reshape(batched.shape[0], batched.shape[1] // taps, *g.window, *blocks)
    image: Tensor = _col2im(cols, size, g.stride, g.before, g.after, g.dilation)
    return image if input.ndim == 3 else image[0]


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, wraparound: bool = False) -> Tensor:
    """As `torch.scatter_add` for an index of the shape of `src`, and as `torch.index_add` for a 1-D one."""
    are_tensors = isinstance(input, Tensor) and isinstance(index, Tensor) and isinstance(src, Tensor)
    if are_tensors and type(dim) is int and not torch.compiler.is_compiling():
        is_usual = (dtype := input.dtype) is src.dtype and dtype in _FLOATS and index.dtype in _INDICES
        if is_usual and index.ndim == 1 and 0 <= dim < input.ndim == src.ndim <= 2:
            try:
                return _with_slices_added(input, index, src, dim)  # type: ignore[arg-type,return-value]
            except (IndexError, TypeError, ValueError):  # the operator will say why, or wrap around
                pass
    if isinstance(index, list | tuple | np.ndarray):
        index = torch.from_numpy(as_indices("index", index).copy())
    require_tensors(input=input, index=index, src=src)
    if torch.is_autocast_enabled("cpu") and input.is_floating_point():
        input, src = autocast(torch.promote_types(input.dtype, src.dtype), input, src)
    require_dtype("input", input, src=src)
    if not -input.ndim <= as_int("dim", dim) < input.ndim:
        raise IndexError(f"`dim` is {dim}, but `input` has shape {tuple(input.shape)}")
    return _scatter_add(input, dim % input.ndim, index, src, wraparound)  # type: ignore[no-any-return]


def sparse_conv(features: Tensor, weight: Tensor, rules: Rulebook, bias: Tensor | None = None) -> Tensor:
    """As `hybrid.ops.sparse_conv`, with `rules` from `hybrid.ops.rulebook`."""
    require_tensors(features=features, weight=weight, **({} if bias is None else {"bias": bias}))
    if torch.is_autocast_enabled("cpu"):
        features, weight, bias = autocast(torch.get_autocast_dtype("cpu"), features, weight, bias)
    require_dtype("features", features, weight=weight, bias=bias)
    sparse.require_operands(tuple(features.shape), tuple(weight.shape), rules)
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"`bias` has shape {tuple(bias.shape)}, but must have one number for each of {len(weight)} filters"
        )
    pairs = (torch.from_numpy(array) for array in (rules.starts, rules.source, rules.target))
    out: Tensor = _sparse_conv(features, weight.flatten(1, -2), *pairs, rules.outputs)
    return out if bias is None else out + bias


@hybrid
def _with_slices_added(input: Array, index: Array, src: Array, dim: int) -> Array:
    """For the commonest call, which this spares the operator's preparations."""
    if src.shape != (*input.shape[:dim], len(index), *input.shape[dim + 1 :]):
        raise ValueError
    out = input.copy()
    for at in np.ndindex(src.shape):
        out[(*at[:dim], index[at[dim]], *at[dim + 1 :])] += src[at]
    return out


def _scatter_add_of(input: Tensor, dim: int, index: Tensor, src: Tensor, wraparound: bool) -> Tensor:
    out: Tensor = batched_as([input, src, index]).new_empty(input.shape, dtype=input.dtype).copy_(input)
    return ops.scatter(out, index, src.resolve_neg(), axis=dim, wraparound=wraparound)


def _col2im_of(cols: Tensor, size: Any, stride: Any, before: Any, after: Any, dilation: Any) -> Any:
    padding = list(zip(before, after, strict=True))
    return ops.col2im(cols.resolve_neg(), size, stride=stride, padding=padding, dilation=dilation)


def _im2col_of(x: Tensor, window: Any, stride: Any, before: Any, after: Any, dilation: Any) -> Any:
    return ops.im2col(x, window, stride=stride, padding=list(zip(before, after, strict=True)), dilation=dilation)


def _gather_of(x: Tensor, dim: int, index: Tensor, wraparound: bool) -> Any:
    return (ops.take if index.ndim == 1 else ops.gather)(x, index, axis=dim, wraparound=wraparound)


@tensors_for_tensors
def _sparse_conv_of(features: Any, weight: Any, starts: Any, source: Any, target: Any, outputs: int) -> Any:
    """`weight` is [K, taps, C]. An op cannot take the rulebook itself, so it takes its arrays."""
    rows, filters = as_array("features", features), as_array("weight", weight)
    return sparse.convolve(rows, filters, starts, source, target, outputs).astype(rows.dtype, copy=False)


@tensors_for_tensors
def _weight_gradient_of(features: Any, grad_out: Any, starts: Any, source: Any, target: Any) -> Any:
    rows, grad = as_array("features", features), as_array("grad_out", grad_out)
    return sparse.weight_gradient(rows, grad, starts, source, target).astype(rows.dtype, copy=False)


_WINDOWS, _PAIRS = (
    "SymInt[] stride, SymInt[] before, SymInt[] after, SymInt[] dilation",
    "Tensor starts, Tensor source, Tensor target",
)
_col2im = _define(f"col2im(Tensor cols, SymInt[] size, {_WINDOWS}) -> Tensor", _col2im_of)
_scatter_add = _define(
    "scatter_add(Tensor input, SymInt dim, Tensor index, Tensor src, bool wraparound) -> Tensor", _scatter_add_of
)
_sparse_conv = _define(
    f"sparse_conv(Tensor features, Tensor weight, {_PAIRS}, SymInt outputs) -> Tensor", _sparse_conv_of
)
# Exported graphs may name these too.
_define(f"im2col(Tensor x, SymInt[] window, {_WINDOWS}) -> Tensor", _im2col_of)
_define("gather(Tensor x, SymInt dim, Tensor index, bool wraparound) -> Tensor", _gather_of)
_define(f"sparse_conv_weight_gradient(Tensor features, Tensor grad_out, {_PAIRS}) -> Tensor", _weight_gradient_of)
