"""The decorator's result."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import fields, replace
from operator import attrgetter
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from hybrid.api.schedule import Schedule
from hybrid.base.kernels import Recipe, recipe_of
from hybrid.base.settings import emulation
from hybrid.ir.errors import CompileError
from hybrid.ir.target import Options, Step
from hybrid.runtime.locks import compile_lock
from hybrid.runtime.versions import Versions

if TYPE_CHECKING:
    from hybrid.api.compiled import Compiled
    from hybrid.emulator.trace import Trace

P = ParamSpec("P")
R = TypeVar("R")


def with_options(recipe: Recipe, changes: dict[str, bool]) -> Recipe:
    names = [field.name for field in fields(Options)]
    for name, value in changes.items():
        if name not in names:
            raise TypeError(f"`{name}` is not an option; the options are {', '.join(names)}")
        if value not in (True, False):
            raise TypeError(f"the option `{name}` must be True or False, not {value!r}")
    return replace(recipe, options=replace(recipe.options, **{name: bool(value) for name, value in changes.items()}))


def _of_function(name: str) -> property:
    return property(attrgetter(f"__wrapped__.{name}"), lambda kernel, new: setattr(kernel.__wrapped__, name, new))


class Kernel(Generic[P, R]):
    """A function that compiles itself on first use, once for each kind of arguments."""

    # `__call__` is a slot, so that once the native gate is in it no Python frame is on the way.
    __slots__ = ("__call__", "__dict__", "__hybrid__", "__weakref__")
    __name__: str
    __code__, __defaults__, __kwdefaults__ = map(_of_function, ("__code__", "__defaults__", "__kwdefaults__"))

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], recipe: Recipe) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"@hybrid takes a function written with def or lambda, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.__wrapped__: FunctionType
        self.__hybrid__ = Versions(function, recipe, functools.partial(setattr, self, "__call__"))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<hybrid kernel {'gradient of ' * len(recipe_of(self).gradients)}{self.__wrapped__.__qualname__}>"

    def _repr_markdown_(self) -> str | None:
        """Notebooks show the source, highlighted."""
        with compile_lock:
            from hybrid.frontend.source.definitions import first_line, source_of

            try:
                source = source_of(self.__wrapped__, None)
            except CompileError:
                return None
        lines = source.lines[first_line(source.definition) - 1 : source.definition.end_lineno]
        return f"````python\n{textwrap.dedent(''.join(lines)).rstrip()}\n````"

    def __reduce__(self) -> str | tuple[Any, ...]:
        with compile_lock:
            from hybrid.api.pickling import reduce

        return reduce(self)

    def __copy__(self) -> Kernel[P, R]:
        return self  # as a function does

    def __deepcopy__(self, memo: object) -> Kernel[P, R]:
        return self

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__, follow_wrapped=False)

    @property
    def py_func(self) -> Callable[P, R]:
        """The function as CPython runs it, with the keywords in reach."""
        if recipe_of(self).gradients:
            raise AttributeError("a gradient has no Python function, but `emulate` runs it in Python")
        with compile_lock:
            from hybrid.frontend import python_function

        return python_function(self.__wrapped__)

    def emulate(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the typed IR in Python: the same answer as a call, and pdb works."""
        if tracked := self.__hybrid__.tracked_call(self.__hybrid__.bind(args, kwargs)):
            with emulation():
                return tracked.run()  # type: ignore[no-any-return]
        return self.__hybrid__.call_for(args, kwargs).run(emulated=True)  # type: ignore[no-any-return]

    def trace(self, /, *args: P.args, **kwargs: P.kwargs) -> Trace[R]:
        """Emulates the call, and records who wrote each element."""
        with compile_lock:
            from hybrid.emulator.trace import Trace

        call = self.__hybrid__.call_for(args, kwargs)
        return Trace(call.version.translation, call.inputs)

    def compile(self, /, *args: P.args, **kwargs: P.kwargs) -> Compiled[P, R]:
        """Compiles the version for these arguments without running it."""
        with compile_lock:
            from hybrid.api.compiled import Compiled

        return Compiled(self.__hybrid__, self.__hybrid__.call_for(args, kwargs, native=True))

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What is done to each loop for these arguments or, given none, in each version compiled so far."""
        compiled = [] if args or kwargs else self.__hybrid__.compiled()
        if not compiled:
            if tracked := self.__hybrid__.tracked_call(self.__hybrid__.bind(args, kwargs)):
                return tracked.explain()
            call = self.__hybrid__.call_for(args, kwargs, native=True)
            return call.version.explain(call.native)
        return "\n\n".join(text for each in compiled for text in each.explain_all())

    def with_options(self, **options: bool) -> Kernel[P, R]:
        """The same function with other options."""
        return Kernel(self.__wrapped__, with_options(recipe_of(self), options))

    def schedule(self) -> Schedule[P, R]:
        """Starts a manual schedule. This kernel stays as it is."""
        if recipe_of(self).gradients:
            raise TypeError("a gradient is scheduled automatically")
        return Schedule(self._with_steps, recipe_of(self).steps)

    def _with_steps(self, steps: tuple[Step, ...]) -> Kernel[P, R]:
        return variant(self, steps=steps)


def versions_of(kernel: Kernel[..., Any]) -> Versions:
    """For the rest of hybrid. It is no attribute, since those are promises to users."""
    return kernel.__hybrid__


def variant(kernel: Kernel[P, R], **changes: Any) -> Kernel[P, R]:
    """The same function, with these changes to its `Recipe`."""
    return Kernel(kernel.__wrapped__, replace(recipe_of(kernel), **changes))
