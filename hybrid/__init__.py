"""A compiler for Python loops over arrays. The module itself is the decorator."""

import sys as _sys
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import Any as _Any
from typing import cast as _cast

from hybrid import kernel as kernel
from hybrid import keywords as _keywords
from hybrid.api.decorator import Decorator as _Decorator
from hybrid.api.decorator import from_source, script
from hybrid.api.derivatives import grad as grad  # not in `__all__`, where they could hide those of JAX
from hybrid.api.derivatives import jvp as jvp
from hybrid.api.derivatives import value_and_grad as value_and_grad
from hybrid.api.derivatives import vjp as vjp
from hybrid.base.settings import emulation, get_num_threads, set_num_threads
from hybrid.ir.errors import CompileError, HybridWarning, ScheduleError
from hybrid.keywords import *  # noqa: F403
from hybrid.keywords import fma as fma  # not in `__all__`, where they could hide a program's own
from hybrid.keywords import random_at as random_at


class _CallableModule(_ModuleType):
    def __call__(self, function: _Any = None, /, **options: bool) -> _Any:
        return script(function, **options)

    def __reduce__(self) -> tuple[_Any, ...]:
        return _import_module, (__name__,)  # cloudpickle knows only plain modules


_sys.modules[__name__].__class__ = _CallableModule
hybrid = _cast(_Decorator, _sys.modules[__name__])

__all__ = [
    "CompileError",
    "HybridWarning",
    "ScheduleError",
    "emulation",
    "from_source",
    "get_num_threads",
    "hybrid",
    "script",
    "set_num_threads",
]
__all__ += _keywords.__all__
