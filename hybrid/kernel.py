"""The decorator's result: finds or makes the version that serves a call."""

from __future__ import annotations

import functools
import inspect
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from operator import attrgetter
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from hybrid import settings
from hybrid.binding import binder_for, is_positional
from hybrid.foreign import Borrowed, are_plain
from hybrid.ir.errors import CompileError, HybridWarning, Span
from hybrid.ir.target import Options, Target
from hybrid.locks import compile_lock

if TYPE_CHECKING:
    from hybrid.compiled import Compiled
    from hybrid.emulator.trace import Trace
    from hybrid.ir.schedule.manual import Step
    from hybrid.schedule import Schedule
    from hybrid.version import Version

P = ParamSpec("P")
R = TypeVar("R")

MAX_VERSIONS = 1000


def warn(message: str, span: Span) -> None:
    warnings.warn_explicit(message, HybridWarning, span.file, span.line)


def changed_options(options: Options, changes: dict[str, bool]) -> Options:
    names = [field.name for field in fields(Options)]
    for name, value in changes.items():
        if name not in names:
            raise TypeError(f"`{name}` is not an option; the options are {', '.join(names)}")
        if value not in (True, False):
            raise TypeError(f"the option `{name}` must be True or False, not {value!r}")
    return replace(options, **{name: bool(value) for name, value in changes.items()})


def _of_function(name: str) -> property:
    return property(attrgetter(f"__wrapped__.{name}"), lambda kernel, new: setattr(kernel.__wrapped__, name, new))


class Kernel(Generic[P, R]):
    """A function that compiles itself on first use, once for each kind of arguments."""

    # `__call__` is a slot, so that once the native gate is in it no Python frame is on the way.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __hybrid_kernel__ = True
    __name__: str
    __code__, __defaults__, __kwdefaults__ = map(_of_function, ("__code__", "__defaults__", "__kwdefaults__"))

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(
        self, function: Callable[P, R], options: Options, target: Target | None = None, steps: tuple[Step, ...] = ()
    ) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"@hybrid takes a function written with def or lambda, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.__wrapped__: FunctionType
        self._options, self._target, self._steps = options, target, steps
        self._reset()

    def _reset(self) -> None:
        """Forgets all that was made for the function's earlier code."""
        self._code = self.__wrapped__.__code__
        self._versions: list[Version] = []
        self._gate: Callable[..., Any] = self._serve  # takes one value for each parameter
        self._binder: FunctionType | None = None
        self._parameters: tuple[str, ...] = ()
        self.__call__ = self._call  # type: ignore[method-assign]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<hybrid kernel {self.__wrapped__.__qualname__}>"

    def _repr_markdown_(self) -> str | None:
        """Notebooks show the source, highlighted."""
        with compile_lock:
            from hybrid.frontend.source import first_line, source_of

            try:
                source = source_of(self.__wrapped__, None)
            except CompileError:
                return None
        lines = source.lines[first_line(source.definition) - 1 : source.definition.end_lineno]
        return f"````python\n{textwrap.dedent(''.join(lines)).rstrip()}\n````"

    def __reduce__(self) -> str | tuple[Any, ...]:
        with compile_lock:
            from hybrid.pickling import reduce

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
        with compile_lock:
            from hybrid.frontend import python_function

        return python_function(self.__wrapped__)

    def emulate(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the typed IR in Python: the same answer as a call, and pdb works."""
        bound, borrowed = self._borrow(self._bind(args, kwargs))
        version, inputs = self._version_of(bound)
        return version.call(inputs, borrowed, emulated=True)  # type: ignore[no-any-return]

    def trace(self, /, *args: P.args, **kwargs: P.kwargs) -> Trace[R]:
        """Emulates the call, and records who wrote each element."""
        with compile_lock:
            from hybrid.emulator.trace import Trace

        version, inputs = self._version_for(args, kwargs)
        return Trace(version.translation, inputs)

    def compile(self, /, *args: P.args, **kwargs: P.kwargs) -> Compiled[P, R]:
        """Compiles the version for these arguments without running it."""
        return self._compile(self._borrow(self._bind(args, kwargs))[0])

    def with_options(self, **options: bool) -> Kernel[P, R]:
        """The same function with other options."""
        return Kernel(self.__wrapped__, changed_options(self._options, options), self._target, self._steps)

    def schedule(self) -> Schedule[P, R]:
        """Starts a manual schedule. This kernel stays as it is."""
        with compile_lock:
            from hybrid.schedule import Schedule

        return Schedule(self, self._steps)

    def _with_target(self, target: Target) -> Kernel[P, R]:
        return Kernel(self.__wrapped__, self._options, target, self._steps)

    def _compile(self, bound: tuple[Any, ...]) -> Compiled[P, R]:
        with compile_lock:
            from hybrid.compiled import Compiled

        self._start_llvm()
        version, _ = self._version_of(bound)
        self._make_native(version)
        return Compiled(self, version, bound)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serves a call whose arguments the gate cannot take as they stand."""
        bound = self._bind(args, kwargs)
        return self._gate(*bound)

    def _serve(self, /, *values: Any) -> Any:
        """Serves every call that the gate does not."""
        bound, borrowed = self._borrow(values)
        emulated = settings.is_emulating()
        if not emulated and not self._versions:
            self._start_llvm()
        version, inputs = self._version_of(bound)
        if emulated:
            settings.note_call(self, bound)
        else:
            self._make_native(version)
        return version.call(inputs, borrowed, emulated)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each parameter."""
        function, binder = self.__wrapped__, self._binder
        if not binder or function.__code__ is not self._code:
            binder = self._follow_code()
        if binder.__defaults__ is not function.__defaults__ or binder.__kwdefaults__ is not function.__kwdefaults__:
            binder.__defaults__, binder.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return binder(*args, **kwargs)  # type: ignore[no-any-return]

    def _follow_code(self) -> FunctionType:
        with compile_lock:
            if self.__wrapped__.__code__ is not self._code:
                self._reset()
            binder = binder_for(self.__wrapped__)
            self._parameters, self._binder = tuple(inspect.signature(binder).parameters), binder
            return binder

    def _borrow(self, bound: tuple[Any, ...]) -> tuple[tuple[Any, ...], Borrowed | None]:
        if are_plain(bound):
            return bound, None
        borrowed = Borrowed(self._parameters, bound)
        return borrowed.values, borrowed

    def _version_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Version, list[Any]]:
        return self._version_of(self._borrow(self._bind(args, kwargs))[0])

    def _version_of(self, bound: tuple[Any, ...]) -> tuple[Version, list[Any]]:
        if found := self._find(bound):
            return found
        with compile_lock:
            from hybrid.frontend import translate
            from hybrid.version import Version

            if found := self._find(bound):
                return found
            if len(self._versions) >= MAX_VERSIONS:
                raise CompileError(
                    f"`{self.__name__}` has been compiled for {MAX_VERSIONS} kinds of arguments, which is the limit",
                    self._versions[-1].translation.function.span,
                    "Each value of a Const parameter, and each new helper function passed in, makes a version.",
                )
            translation = translate(self.__wrapped__, bound, self._options)
            for message, span in translation.warnings:
                warn(message, span)
            version = Version(translation, self._options, self._target, self._steps)
            self._versions.append(version)
        return version, version.required_inputs(bound)

    def _find(self, bound: tuple[Any, ...]) -> tuple[Version, list[Any]] | None:
        for version in reversed(self._versions):
            if (inputs := version.inputs(bound)) is not None:
                return version, inputs
        return None

    def _start_llvm(self) -> None:
        """Early, so that LLVM's part of a cold start overlaps the front end's."""
        with compile_lock:
            from hybrid.codegen.jit import start_runtime

            start_runtime(self._options.cache)

    def _make_native(self, version: Version) -> None:
        if version.native:
            return
        with compile_lock:
            from hybrid.gate import dispatcher

            if version.native:
                return
            version.compile(len(self._parameters))
            plans = [plan for each in reversed(self._versions) for plan in each.plans]
            self._gate = dispatcher(plans, self._serve)
            if is_positional(self.__wrapped__):
                self.__call__ = dispatcher(plans, self._call)  # type: ignore[method-assign]
            for message, span in version.warnings:
                warn(message, span)
