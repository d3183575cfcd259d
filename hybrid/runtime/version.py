"""One specialisation of a kernel, and the two ways to run a call that it serves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hybrid.base import settings
from hybrid.base.kernels import Recipe
from hybrid.base.probes import gather_inputs, input_probes
from hybrid.base.translation import Translation, assemble
from hybrid.ir.analysis.aliases import written_parameters
from hybrid.ir.errors import InternalError
from hybrid.runtime.foreign import Borrowed
from hybrid.runtime.locks import compile_lock

if TYPE_CHECKING:
    from hybrid.codegen.loading.native import Native


class Version:
    def __init__(self, translation: Translation, recipe: Recipe) -> None:
        self.translation, self.recipe = translation, recipe
        self.written = written_parameters(translation.function)
        self.plans: tuple[bytes, ...] = ()  # one, if the gate can serve this version unaided
        self.run_native: Callable[[list[Any]], Any]
        self._native: Native | None = None
        self._emulator: Callable[..., Sequence[Any]] | None = None

    @property
    def is_compiled(self) -> bool:
        return self._native is not None

    @property
    def native(self) -> Native:
        if not self._native:
            raise InternalError("the version has no native code")
        return self._native

    @property
    def signature(self) -> str:
        function = self.translation.function
        pairs = zip(input_probes(self.translation.probes), function.params, strict=True)
        return f"{function.name}({', '.join(f'{probe.name}: {param.type}' for probe, param in pairs)})"

    def accept(self, arguments: tuple[Any, ...], borrowed: Borrowed | None = None) -> Call | None:
        """None if this version does not serve these arguments."""
        inputs = gather_inputs(self.translation.probes, arguments)
        if inputs is None:
            return None
        for position in self.written:
            if not inputs[position].flags.writeable:
                name = input_probes(self.translation.probes)[position].name
                raise ValueError(f"`{name}` is read-only, but `{self.translation.function.name}` writes to it")
        return Call(self, arguments, inputs, borrowed)

    def compile(self, parameters: int) -> None:
        """The caller holds the compile lock."""
        from hybrid.codegen.loading.native import Native
        from hybrid.runtime.gate import direct_call, plan_for

        translation, recipe = self.translation, self.recipe
        native = Native(translation.function, recipe.options, recipe.target, recipe.steps)
        plan = plan_for(translation, self.written, native, parameters)
        self.run_native, self.plans = direct_call(translation, self.written, native), (plan,) if plan else ()
        self._native = native

    def emulate(self, inputs: list[Any]) -> Any:
        if not self._emulator:  # no cached_property: on Python 3.11 a forked child could inherit its lock
            with compile_lock:
                from hybrid.emulator import emulator_for

                self._emulator = emulator_for(self.translation.function)
        return assemble(self.translation.layout, self._emulator(*inputs))

    def explain(self) -> str:
        with compile_lock:
            from hybrid.frontend.library import is_library_file
            from hybrid.ir.schedule.explain import explain

            native = self.native
            report, by_llvm = native.lowered.report, native.vectorised_by_llvm()
            return explain(self.signature, report, native.tallies(), by_llvm, is_library_file)


class Call(NamedTuple):
    """A call that has found its version."""

    version: Version
    arguments: tuple[Any, ...]  # one for each parameter of the Python function, with views for foreign arrays
    inputs: list[Any]  # one for each parameter of the IR function
    borrowed: Borrowed | None

    def run(self, emulated: bool = False) -> Any:
        version, _, inputs, borrowed = self
        run = version.emulate if emulated or settings.is_emulating() else version.run_native
        if not borrowed:
            return run(inputs)
        borrowed.mark_written(inputs[position] for position in version.written)
        return borrowed.give_back(run(inputs))
