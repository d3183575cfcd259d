"""Derivatives with NumPy alone, spelled as in JAX."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

from hybrid.api.kernel import Kernel, variant, versions_of
from hybrid.base.kernels import Gradient, recipe_of
from hybrid.runtime.locks import compile_lock

if TYPE_CHECKING:
    from hybrid.api.linearized import Linearized, Pullback


def grad(kernel: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel[..., Any]:
    """A kernel that makes the same call, and gives the gradient of its result, which must be one float.

    `argnums` is the position of an argument, or a tuple of them for a tuple of gradients.
    """
    return _gradient(kernel, argnums, with_value=False)


def value_and_grad(kernel: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel[..., Any]:
    """As `grad`, but the kernel gives the pair of the result and the gradient."""
    return _gradient(kernel, argnums, with_value=True)


def vjp(kernel: Callable[..., Any], /, *args: Any) -> tuple[Any, Pullback]:
    """Makes the call, and gives its result and a function from seeds for its outputs to the arguments' gradients."""
    call = _linearized(kernel, args)
    pullback = call.pullback()
    return call.run(), pullback


def jvp(kernel: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Makes the call, and gives its result and how that changes along `tangents`, of which any may be None.

    The tangent of an argument that the kernel writes is updated in place too.
    """
    for name, value in ("args", args), ("tangents", tangents):
        if not isinstance(value, tuple | list):
            raise TypeError(f"`{name}` must be a tuple with an item for each argument, not {type(value).__name__}")
    if len(args) != len(tangents):
        raise TypeError(f"there are {len(args)} arguments, but {len(tangents)} tangents: pass None for no tangent")
    return _linearized(kernel, tuple(args)).run_with(tangents)


def _unbound(kernel: Callable[..., Any]) -> tuple[Kernel[..., Any], tuple[Any, ...]]:
    """With its `self`, if it is a method."""
    function, owner = (kernel.__func__, (kernel.__self__,)) if isinstance(kernel, MethodType) else (kernel, ())
    if not isinstance(function, Kernel):
        raise TypeError(f"only a function decorated with @hybrid can be differentiated, not {kernel!r}")
    return function, owner


def _gradient(kernel: Callable[..., Any], argnums: int | Sequence[int], with_value: bool) -> Kernel[..., Any]:
    function, owner = _unbound(kernel)

    def checked(number: int) -> int:
        if operator.index(number) < 0:
            raise ValueError(f"`argnums` counts from 0, so it cannot be {number}")
        return operator.index(number) + len(owner)

    chosen = tuple(map(checked, argnums)) if isinstance(argnums, Sequence) else checked(argnums)
    made = variant(function, gradients=(*recipe_of(function).gradients, Gradient(chosen, with_value)))
    return MethodType(made, *owner) if owner else made  # type: ignore[return-value]


def _linearized(kernel: Callable[..., Any], args: tuple[Any, ...]) -> Linearized:
    function, owner = _unbound(kernel)
    with compile_lock:
        from hybrid.api.linearized import Linearized

    return Linearized(versions_of(function), owner, args)
