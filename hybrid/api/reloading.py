"""Has IPython's %autoreload update kernels in place, as it does functions."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from hybrid.api.kernel import Kernel, versions_of
from hybrid.base.kernels import recipe_of
from hybrid.frontend.source.magics import autoreload


def follow_autoreload() -> None:
    """A reload defines the new kernels before it updates the old ones, so it is enough to call this for each."""
    if (extension := autoreload()) and (_applies, _update) not in extension.UPDATE_RULES:
        extension.UPDATE_RULES.append((_applies, _update))


def _applies(old: object, new: object) -> bool:
    return isinstance(old, Kernel | FunctionType) and isinstance(new, Kernel | FunctionType)


def _update(old: Any, new: Any) -> None:
    # By way of the function, which `with_options` and schedules share.
    functions = [each.__wrapped__ if isinstance(each, Kernel) else each for each in (old, new)]
    autoreload().update_function(*functions)
    if isinstance(old, Kernel) and old is not new:
        functools.update_wrapper(old, old.__wrapped__)
        versions_of(old).start_afresh(recipe_of(new if isinstance(new, Kernel) else old))
