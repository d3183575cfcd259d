"""Give an operator's results as PyTorch tensors where its array arguments were."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from hybrid.runtime.foreign import Borrowed

P = ParamSpec("P")
R = TypeVar("R")


def tensors_for_tensors(operator: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(operator)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result = operator(*args, **kwargs)
        if args and type(args[0]) is np.ndarray:
            return result
        arrays = [value for value in (*args, *kwargs.values()) if hasattr(value, "__dlpack__")]
        return Borrowed([""] * len(arrays), arrays).give_back(result)  # type: ignore[no-any-return]

    return call
