"""All the versions of one kernel, and the way from a call to the one that serves it.

A call goes one way: `bind` gives each parameter a value, `resolve` finds or makes the version for those, and the
`Call` that it gives runs. Once a version is compiled, the native gate does all this for the calls that it can.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from hybrid.base import settings
from hybrid.base.kernels import Recipe
from hybrid.ir.errors import CompileError, InternalError, warn_at
from hybrid.runtime.binding import binder_for, is_positional
from hybrid.runtime.foreign import Borrowed, are_plain, is_exporting, is_seen_by_dynamo, with_pythons_builtins
from hybrid.runtime.locks import compile_lock, compiling

if TYPE_CHECKING:
    from hybrid.runtime.tensors.calls import TrackedCall
    from hybrid.runtime.version import Call, Version

MAX_VERSIONS = 1000


@cache
def _tensor_calls() -> ModuleType:
    with compile_lock:
        from hybrid.runtime.tensors import calls

        return calls


def tensor_calls() -> ModuleType | None:
    """None until the program has imported PyTorch."""
    return _tensor_calls() if hasattr(sys.modules.get("torch"), "compiler") else None


class Versions:
    def __init__(self, function: FunctionType, recipe: Recipe, install: Callable[[Callable[..., Any]], None]) -> None:
        """`install` is given the quickest way to serve the kernel's calls, whenever that changes."""
        self.function, self._install = function, install
        self.start_afresh(recipe)

    def start_afresh(self, recipe: Recipe) -> None:
        """Forgets all that was made for the function's earlier code."""
        self.recipe, self._code = recipe, self.function.__code__
        self.made: list[Version] = []
        self._takes_numbers = False
        self._quick: Callable[[tuple[Any, ...]], Any] | None = None  # for tensors, and for so many versions
        self._quick_count = 0
        # So many arguments need no binding.
        self._positional = self._code.co_argcount if is_positional(self.function) else -1
        self.gate: Callable[..., Any] = self._serve  # takes one value for each parameter
        self._binder: FunctionType | None = None
        self.parameters: tuple[str, ...] = ()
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
        borrowed = Borrowed(self.parameters, bound)
        return borrowed.values, borrowed

    def resolve(self, bound: tuple[Any, ...], *, native: bool = False, itemized: bool = False) -> Call:
        """With `native`, the version is also compiled for the layout of these arrays."""
        arguments, borrowed = self.borrow(bound)
        if native and not self.made:
            self._start_llvm()
        call = self.find(arguments, borrowed, itemized)
        if native and not call.version.native_for(call.inputs):
            self._compile(call)
        return call

    def find(self, arguments: tuple[Any, ...], borrowed: Borrowed | None, itemized: bool = False) -> Call:
        """If `itemized`, each array in a list is a parameter of its own, as in a tuple.

        A 0-d tensor is an array, unless the kernel can only take it as a number.
        """
        itemized = itemized or bool(self.recipe.gradients or (borrowed and borrowed.copied_a_list))
        with with_pythons_builtins() if is_exporting() else nullcontext():
            return self._find_or_translate(arguments, borrowed, itemized)

    def _find_or_translate(self, arguments: tuple[Any, ...], borrowed: Borrowed | None, itemized: bool) -> Call:
        if call := self._find(arguments, borrowed, itemized):
            return call
        if not borrowed or not (numbers := borrowed.as_numbers()):
            return self._translate(arguments, borrowed, itemized)
        if self._takes_numbers and (call := self._find(numbers, borrowed, itemized)):
            return call
        try:
            return self._translate(arguments, borrowed, itemized)
        except CompileError:
            self._takes_numbers = True
        return self._translate(numbers, borrowed, itemized)

    def tracked_call(self, bound: tuple[Any, ...]) -> TrackedCall | None:
        """If PyTorch is following one of the arguments."""
        if are_plain(bound) or not (calls := tensor_calls()) or not calls.any_tracked(bound):
            return None
        return calls.tracked_call(self, bound)  # type: ignore[no-any-return]

    def call_for(self, args: tuple[Any, ...], kwargs: dict[str, Any], **wishes: bool) -> Call:
        return self.resolve(self.bind(args, kwargs), **wishes)

    def compiled(self) -> list[Version]:
        """Those that have native code for the function as it now is."""
        return [version for version in self.made if version.is_compiled and self.function.__code__ is self._code]

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serves a call whose arguments the gate cannot take as they stand."""
        if (torch := sys.modules.get("torch")) and is_seen_by_dynamo(torch):
            return torch.compiler.disable(self._call)(*args, **kwargs)
        is_bound = self._quick and not kwargs and len(args) == self._positional and self.function.__code__ is self._code
        bound = args if is_bound else self.bind(args, kwargs)
        if self._quick and (result := self._quick(bound)) is not NotImplemented:
            return result
        return self.gate(*bound)

    def _serve(self, /, *bound: Any) -> Any:
        """Serves every call that the gate does not."""
        result = tracked.run() if (tracked := self.tracked_call(bound)) else self._serve_plainly(bound)
        if self._quick_count != len(self.made):
            self._prepare_for_tensors(bound)
        return result

    def _prepare_for_tensors(self, bound: tuple[Any, ...]) -> None:
        tensor = getattr(sys.modules.get("torch"), "Tensor", ())
        if not settings.is_emulating() and any(isinstance(value, tensor) for value in bound) and self.compiled():
            with compile_lock:
                from hybrid.runtime.tensors.quick import quick_call

                self._quick = quick_call(self)
                self._quick_count = len(self.made)

    def _serve_plainly(self, bound: tuple[Any, ...]) -> Any:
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
            self.parameters, self._binder = tuple(inspect.signature(binder).parameters), binder
            return binder

    def _find(self, arguments: tuple[Any, ...], borrowed: Borrowed | None, itemized: bool) -> Call | None:
        for version in reversed(self.made):
            if (version.is_itemized or not itemized) and (call := version.accept(arguments, borrowed)):
                return call
        return None

    def _translate(self, arguments: tuple[Any, ...], borrowed: Borrowed | None, itemized: bool) -> Call:
        with compiling():
            from hybrid.frontend import translate
            from hybrid.runtime.version import Version

            if call := self._find(arguments, borrowed, itemized):
                return call
            name = self.function.__name__
            if len(self.made) >= MAX_VERSIONS:
                raise CompileError(
                    f"`{name}` has been compiled for {MAX_VERSIONS} kinds of arguments, which is the limit",
                    self.made[-1].translation.function.span,
                    "Each value of a Const parameter, and each new helper function passed in, makes a version.",
                )
            translation = translate(self.function, arguments, self.recipe, itemized)
            warn_at(translation.warnings)
            recipe = self.recipe
            if recipe.gradients:
                from hybrid.runtime.derived.gradients import differentiated

                translation, recipe = differentiated(translation, recipe, self.function)
            self.made.append(version := Version(translation, recipe))
            version.is_itemized |= itemized
        if call := version.accept(arguments, borrowed):
            return call
        raise InternalError(f"`{name}` does not accept the arguments it was made for")

    def _start_llvm(self) -> None:
        """Early, so that LLVM's part of a cold start overlaps the front end's."""
        with compiling():
            from hybrid.codegen.loading.jit import start_runtime

            start_runtime(self.recipe.options.cache)

    def _compile(self, call: Call) -> None:
        with compiling():
            from hybrid.runtime.gate import dispatcher

            if call.version.native_for(call.inputs):
                return
            call.version.compile(call.inputs, len(self.parameters))
            plans = [plan for each in reversed(self.made) for plan in each.plans]
            self.gate = dispatcher(plans, self._serve)
            if is_positional(self.function):
                self._install(dispatcher(plans, self._call))
            warn_at(call.version.variants.new_warnings())
