"""What the layers below `Kernel` may know of one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hybrid.ir.target import Options, Step, Target

if TYPE_CHECKING:
    from hybrid.base.dialect import Dialect


@dataclass(frozen=True)
class Gradient:
    """Stands for `grad` or `value_and_grad`."""

    argnums: int | tuple[int, ...]
    with_value: bool


@dataclass(frozen=True)
class Recipe:
    """How a function is to be compiled."""

    options: Options = field(default_factory=Options)
    target: Target | None = None  # this machine, unless a test says otherwise
    steps: tuple[Step, ...] = ()
    gradients: tuple[Gradient, ...] = ()  # taken one of the other, to get the kernel from the function
    dialect: Dialect | None = None  # if it follows Numba's rules


def is_kernel(value: object) -> bool:
    return hasattr(type(value), "__hybrid__")


def recipe_of(kernel: Any) -> Recipe:
    recipe: Recipe = kernel.__hybrid__.recipe
    return recipe
