"""The functions that pickles made by release 0.1.0 name. `api.pickling` writes today's."""

from __future__ import annotations

import pickle
from typing import Any

from hybrid.api.kernel import Kernel
from hybrid.base.kernels import Recipe
from hybrid.frontend.source.snapshots import remember_text


def _variant(original: Kernel[..., Any], *recipe: Any) -> Kernel[..., Any]:
    return Kernel(original.__wrapped__, Recipe(*recipe))


def _blank() -> Kernel[..., Any]:
    return Kernel.__new__(Kernel)


def _fill(kernel: Kernel[..., Any], state: tuple[Any, ...]) -> None:
    function, *recipe = state
    Kernel.__init__(kernel, function, Recipe(*recipe))


def _load(pickled: bytes, sources: dict[str, list[list[str]]]) -> Any:
    for file, versions in sources.items():
        for lines in reversed(versions):
            remember_text(file, "".join(lines))
    return pickle.loads(pickled)
