"""All the versions of one kernel, and the way from a call to the one that serves it.

A call goes one way: `bind` gives each parameter a value, `resolve` finds or makes the version for those, and the
`Call` that it gives runs. Once a version is compiled, the native gate does all this for the calls that it can.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from hybrid.base import settings
from hybrid.base.kernels import Recipe
from hybrid.ir.errors import CompileError, HybridWarning, InternalError, Span
from hybrid.runtime.binding import binder_for, is_positional
from hybrid.runtime.foreign import Borrowed, are_plain
from hybrid.runtime.locks import compile_lock

if TYPE_CHECKING:
    from hybrid.runtime.version import Call, Version

MAX_VERSIONS = 1000


def _warn(found: Iterable[tuple[str, Span]]) -> None:
    for message, span in found:
        warnings.warn_explicit(message, HybridWarning, span.file, span.line)


class Versions:
    def __init__(self, function: FunctionType, recipe: Recipe, install: Callable[[Callable[..., Any]], None]) -> None:
        """`install` is given the quickest way to serve the kernel's calls, whenever that changes."""
        self.function, self._install = function, install
        self.start_afresh(recipe)

    def start_afresh(self, recipe: Recipe) -> None:
        """Forgets all that was made for the function's earlier code."""
        self.recipe, self._code = recipe, self.function.__code__
        self.made: list[Version] = []
        self._gate: Callable[..., Any] = self._serve  # takes one value for each parameter
        self._binder: FunctionType | None = None
        self._parameters: tuple[str, ...] = ()
        self._install(self._call)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each parameter."""
        function, binder = self.function, self._binder
        if not binder or function.__code__ is not self._code:
            binder = self._follow_code()
        if binder.__defaults__ is not function.__defaults__ or binder.__kwdefaults__ is not function.__kwdefaults__:
            binder.__defaults__, binder.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return binder(*args, **kwargs)  # type: ignore[no-any-return]

    def borrow(self, bound: tuple[Any, ...]) -> tuple[tuple[Any, ...], Borrowed | None]:
        """The values with a view in place of each foreign array, and the record of those."""
        if are_plain(bound):
            return bound, None
        borrowed = Borrowed(self._parameters, bound)
        return borrowed.values, borrowed

    def resolve(self, bound: tuple[Any, ...], *, native: bool = False) -> Call:
        """With `native`, the version is also compiled for the layout of these arrays."""
        arguments, borrowed = self.borrow(bound)
        if native and not self.made:
            self._start_llvm()
        call = self._find(arguments, borrowed) or self._translate(arguments, borrowed)
        if native and not call.version.native_for(call.inputs):
            self._compile(call)
        return call

    def call_for(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, native: bool = False) -> Call:
        return self.resolve(self.bind(args, kwargs), native=native)

    @property
    def parameter_count(self) -> int:
        return len(self._parameters)

    def compiled(self) -> list[Version]:
        """Those that have native code for the function as it now is."""
        return [version for version in self.made if version.is_compiled and self.function.__code__ is self._code]

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serves a call whose arguments the gate cannot take as they stand."""
        bound = self.bind(args, kwargs)
        return self._gate(*bound)

    def _serve(self, /, *bound: Any) -> Any:
        """Serves every call that the gate does not."""
        emulated = settings.is_emulating()
        call = self.resolve(bound, native=not emulated)
        if emulated:
            settings.note_call(self, call.arguments)
        return call.run(emulated)

    def _follow_code(self) -> FunctionType:
        with compile_lock:
            if self.function.__code__ is not self._code:
                self.start_afresh(self.recipe)
            binder = binder_for(self.function)
            self._parameters, self._binder = tuple(inspect.signature(binder).parameters), binder
            return binder

    def _find(self, arguments: tuple[Any, ...], borrowed: Borrowed | None) -> Call | None:
        for version in reversed(self.made):
            if call := version.accept(arguments, borrowed):
                return call
        return None

    def _translate(self, arguments: tuple[Any, ...], borrowed: Borrowed | None) -> Call:
        with compile_lock:
            from hybrid.frontend import translate
            from hybrid.runtime.version import Version

            if call := self._find(arguments, borrowed):
                return call
            name = self.function.__name__
            if len(self.made) >= MAX_VERSIONS:
                raise CompileError(
                    f"`{name}` has been compiled for {MAX_VERSIONS} kinds of arguments, which is the limit",
                    self.made[-1].translation.function.span,
                    "Each value of a Const parameter, and each new helper function passed in, makes a version.",
                )
            translation = translate(self.function, arguments, self.recipe.options)
            _warn(translation.warnings)
            self.made.append(version := Version(translation, self.recipe))
        if call := version.accept(arguments, borrowed):
            return call
        raise InternalError(f"`{name}` does not accept the arguments it was made for")

    def _start_llvm(self) -> None:
        """Early, so that LLVM's part of a cold start overlaps the front end's."""
        with compile_lock:
            from hybrid.codegen.loading.jit import start_runtime

            start_runtime(self.recipe.options.cache)

    def _compile(self, call: Call) -> None:
        with compile_lock:
            from hybrid.runtime.gate import dispatcher

            if call.version.native_for(call.inputs):
                return
            call.version.compile(call.inputs, len(self._parameters))
            plans = [plan for each in reversed(self.made) for plan in each.plans]
            self._gate = dispatcher(plans, self._serve)
            if is_positional(self.function):
                self._install(dispatcher(plans, self._call))
            _warn(call.version.variants.new_warnings())
