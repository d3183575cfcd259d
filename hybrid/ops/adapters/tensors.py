"""Let an operator take PyTorch's tensors: with derivatives, under its transforms, and with tensors for results."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from hybrid.runtime.foreign import Borrowed, are_plain, is_seen_by_dynamo, mapped, with_tensors
from hybrid.runtime.tensors.tracked import Tracked
from hybrid.runtime.versions import tensor_calls

P = ParamSpec("P")
R = TypeVar("R")


def tensors_for_tensors(operator: Callable[P, R]) -> Callable[P, R]:
    names = operator.__code__.co_varnames

    @functools.wraps(operator)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (torch := sys.modules.get("torch")) and is_seen_by_dynamo(torch):
            return torch.compiler.disable(call)(*args, **kwargs)
        if are_plain(values := (*args, *kwargs.values())):
            return operator(*args, **kwargs)
        if (calls := tensor_calls()) and calls.any_tracked(values):
            positional = map(_wrapped, args, (*names, *[""] * len(args)))
            result = operator(*positional, **{name: _wrapped(value, name) for name, value in kwargs.items()})
            return with_tensors(mapped(result, "", lambda each, _: each.tensor if type(each) is Tracked else each), {})
        result = operator(*args, **kwargs)
        if (args and type(args[0]) is np.ndarray) or any(result is value for value in values):
            return result
        arrays = [value for value in values if hasattr(value, "__dlpack__")]
        return Borrowed([""] * len(arrays), arrays).give_back(result)

    return call


def _wrapped(value: Any, name: str) -> Any:
    torch = sys.modules["torch"]
    if isinstance(value, list | tuple) and any(getattr(item, "requires_grad", False) for item in value):
        value = torch.stack([*map(torch.as_tensor, value)])
    return Tracked(value, name) if isinstance(value, torch.Tensor) else value


def require_tensors(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, sys.modules["torch"].Tensor):
            raise TypeError(f"`{name}` must be a tensor, not {type(value).__name__}")
        if not value.is_cpu:
            raise TypeError(
                f"`{name}` is on the device {value.device}, but kernels run on the CPU: pass `{name}.cpu()`"
            )


def require_dtype(like: str, first: Any, /, **others: Any) -> None:
    for name, tensor in others.items():
        if tensor is not None and tensor.dtype != first.dtype:
            raise TypeError(f"`{name}` has dtype {tensor.dtype}, but `{like}` has {first.dtype}")


def autocast(dtype: Any, *tensors: Any) -> list[Any]:
    """As PyTorch does, this leaves float64 alone."""
    return [
        each.to(dtype) if each is not None and each.is_floating_point() and each.itemsize < 8 else each
        for each in tensors
    ]
