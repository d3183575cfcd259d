"""Operators with autograd, as `torch.library` custom ops in the namespace `hybrid`. Needs PyTorch.

Each one's gradient is another of these ops, so they can be differentiated any number of times.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("hybrid.torch needs PyTorch: pip install torch", name="torch") from error
from torch import Tensor
from torch.library import custom_op

from hybrid import ops
from hybrid.ops import sparse
from hybrid.ops.adapters.arguments import Array, as_array, as_int
from hybrid.ops.adapters.indices import as_indices
from hybrid.ops.rulebooks import Rulebook
from hybrid.ops.windows import Geometry, Padding, PerAxis, as_shape, geometry, per_axis

__all__ = ["fold", "scatter_add", "sparse_conv"]


def fold(
    input: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.fold`, from [N, C * prod(kernel_size), L], in as many dimensions as `output_size` has."""
    _require_tensors(input=input)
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
    if isinstance(index, list | tuple | np.ndarray):
        index = torch.from_numpy(as_indices("index", index).copy())
    _require_tensors(input=input, index=index, src=src)
    _require_dtype("input", input, src=src)
    if not -input.ndim <= as_int("dim", dim) < input.ndim:
        raise IndexError(f"`dim` is {dim}, but `input` has shape {tuple(input.shape)}")
    return _scatter_add(input, dim % input.ndim, index, src, wraparound)  # type: ignore[no-any-return]


def sparse_conv(features: Tensor, weight: Tensor, rules: Rulebook, bias: Tensor | None = None) -> Tensor:
    """As `hybrid.ops.sparse_conv`, with `rules` from `hybrid.ops.rulebook`."""
    _require_tensors(features=features, weight=weight, **({} if bias is None else {"bias": bias}))
    _require_dtype("features", features, weight=weight, bias=bias)
    sparse.require_operands(tuple(features.shape), tuple(weight.shape), rules)
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"`bias` has shape {tuple(bias.shape)}, but must have one number for each of {len(weight)} filters"
        )
    pairs = (torch.from_numpy(array) for array in (rules.starts, rules.source, rules.target))
    out: Tensor = _sparse_conv(features, weight.flatten(1, -2), *pairs, rules.outputs)
    return out if bias is None else out + bias


def _require_tensors(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"`{name}` must be a tensor, not {type(value).__name__}")
        if not value.is_cpu:
            raise TypeError(
                f"`{name}` is on the device {value.device}, but kernels run on the CPU: pass `{name}.cpu()`"
            )


def _require_dtype(like: str, first: Tensor, /, **others: Tensor | None) -> None:
    for name, tensor in others.items():
        if tensor is not None and tensor.dtype != first.dtype:
            raise TypeError(f"`{name}` has dtype {tensor.dtype}, but `{like}` has {first.dtype}")


def _array(name: str, tensor: Tensor) -> Array:
    return as_array(name, tensor.detach().resolve_neg())


def _tensor(array: Array) -> Tensor:
    """With the strides that PyTorch would give it, which for an empty array are not NumPy's."""
    tensor = torch.from_numpy(array)
    return tensor if array.size else tensor.new_empty(array.shape)


@custom_op("hybrid::col2im", mutates_args=(), device_types="cpu")
def _col2im(
    cols: Tensor, size: list[int], stride: list[int], before: list[int], after: list[int], dilation: list[int]
) -> Tensor:
    padding = list(zip(before, after, strict=True))
    return _tensor(ops.col2im(_array("input", cols), size, stride=stride, padding=padding, dilation=dilation))


@custom_op("hybrid::im2col", mutates_args=(), device_types="cpu")
def _im2col(
    x: Tensor, window: list[int], stride: list[int], before: list[int], after: list[int], dilation: list[int]
) -> Tensor:
    padding = list(zip(before, after, strict=True))
    return _tensor(ops.im2col(_array("x", x), window, stride=stride, padding=padding, dilation=dilation))


@_col2im.register_fake
def _col2im_shape(cols: Tensor, size: list[int], *_: list[int]) -> Tensor:
    return cols.new_empty((*cols.shape[:2], *size))


@_im2col.register_fake
def _im2col_shape(x: Tensor, window: list[int], *steps: list[int]) -> Tensor:
    blocks = Geometry(tuple(window), *map(tuple, steps)).blocks("x", tuple(x.shape[2:]))
    return x.new_empty((*x.shape[:2], *window, *blocks))


def _keep_geometry(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """The axes after N and C are the window of the columns, or the size of the image."""
    ctx.geometry = list(inputs[0].shape[2 : 2 + len(inputs[1])]), *inputs[2:]


_col2im.register_autograd(lambda ctx, grad: (_im2col(grad, *ctx.geometry), *[None] * 5), setup_context=_keep_geometry)
_im2col.register_autograd(lambda ctx, grad: (_col2im(grad, *ctx.geometry), *[None] * 5), setup_context=_keep_geometry)


@custom_op("hybrid::scatter_add", mutates_args=(), device_types="cpu")
def _scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, wraparound: bool) -> Tensor:
    out = _array("input", input).copy()
    return _tensor(ops.scatter(out, _array("index", index), _array("src", src), axis=dim, wraparound=wraparound))


@custom_op("hybrid::gather", mutates_args=(), device_types="cpu")
def _gather(x: Tensor, dim: int, index: Tensor, wraparound: bool) -> Tensor:
    pick = ops.take if index.ndim == 1 else ops.gather
    return _tensor(pick(_array("x", x), _array("index", index), axis=dim, wraparound=wraparound))


@_scatter_add.register_fake
def _scatter_add_shape(input: Tensor, *_: Any) -> Tensor:
    return input.new_empty(input.shape)


@_gather.register_fake
def _gather_shape(x: Tensor, dim: int, index: Tensor, wraparound: bool) -> Tensor:
    return x.new_empty((*x.shape[:dim], *index.shape, *x.shape[dim + 1 :]) if index.ndim == 1 else index.shape)


def _keep_index(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shape, ctx.dim, ctx.wraparound = inputs[0].shape, inputs[1], inputs[-1]
    ctx.save_for_backward(inputs[2])


def _scatter_add_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    grad_src = _gather(grad, ctx.dim, *ctx.saved_tensors, ctx.wraparound) if ctx.needs_input_grad[3] else None
    return grad, None, None, grad_src, None


def _gather_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _scatter_add(grad.new_zeros(ctx.shape), ctx.dim, *ctx.saved_tensors, grad, ctx.wraparound), None, None, None


_scatter_add.register_autograd(_scatter_add_backward, setup_context=_keep_index)
_gather.register_autograd(_gather_backward, setup_context=_keep_index)


@custom_op("hybrid::sparse_conv", mutates_args=(), device_types="cpu")
def _sparse_conv(
    features: Tensor, weight: Tensor, starts: Tensor, source: Tensor, target: Tensor, outputs: int
) -> Tensor:
    """`weight` is [K, taps, C]. A custom op cannot take the rulebook itself, so it takes its arrays."""
    pairs = _array("starts", starts), _array("source", source), _array("target", target)
    out = sparse.convolve(_array("features", features), _array("weight", weight), *pairs, outputs)
    return _tensor(out).to(features.dtype)


@custom_op("hybrid::sparse_conv_weight_gradient", mutates_args=(), device_types="cpu")
def _weight_gradient(features: Tensor, grad_out: Tensor, starts: Tensor, source: Tensor, target: Tensor) -> Tensor:
    pairs = _array("starts", starts), _array("source", source), _array("target", target)
    out = sparse.weight_gradient(_array("features", features), _array("grad_out", grad_out), *pairs)
    return _tensor(out).to(features.dtype)


@_sparse_conv.register_fake
def _sparse_conv_shape(
    features: Tensor, weight: Tensor, starts: Tensor, source: Tensor, target: Tensor, outputs: int
) -> Tensor:
    return features.new_empty((outputs, weight.shape[0]))


@_weight_gradient.register_fake
def _weight_gradient_shape(features: Tensor, grad_out: Tensor, starts: Tensor, *_: Tensor) -> Tensor:
    return features.new_empty((grad_out.shape[1], starts.shape[0] - 1, features.shape[1]))


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])


def _transposed_conv(grad: Tensor, weight: Tensor, starts: Tensor, source: Tensor, target: Tensor, inputs: int) -> Any:
    return _sparse_conv(grad, weight.transpose(0, 2), starts, target, source, inputs)


def _sparse_conv_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, weight, starts, source, target = ctx.saved_tensors
    pairs, needed = (starts, source, target), ctx.needs_input_grad
    grad_features = _transposed_conv(grad, weight, *pairs, features.shape[0]) if needed[0] else None
    grad_weight = _weight_gradient(features, grad, *pairs) if needed[1] else None
    return grad_features, grad_weight, None, None, None, None


def _weight_gradient_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, grad_out, starts, source, target = ctx.saved_tensors
    pairs, needed = (starts, source, target), ctx.needs_input_grad
    of_features = _transposed_conv(grad_out, grad, *pairs, features.shape[0]) if needed[0] else None
    of_grad_out = _sparse_conv(features, grad, *pairs, grad_out.shape[0]) if needed[1] else None
    return of_features, of_grad_out, None, None, None


_sparse_conv.register_autograd(_sparse_conv_backward, setup_context=_keep_operands)
_weight_gradient.register_autograd(_weight_gradient_backward, setup_context=_keep_operands)
