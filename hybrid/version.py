"""One specialisation of a kernel, and the two ways to run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hybrid import settings
from hybrid.ir.analysis.effects import written_parameters
from hybrid.ir.errors import InternalError, Span
from hybrid.ir.target import Options, Target
from hybrid.locks import compile_lock
from hybrid.probes import gather_inputs, input_probes
from hybrid.translation import Translation, assemble

if TYPE_CHECKING:
    from hybrid.codegen.native import Native
    from hybrid.foreign import Borrowed
    from hybrid.ir.schedule.manual import Step


class Version:
    def __init__(
        self, translation: Translation, options: Options, target: Target | None, steps: tuple[Step, ...]
    ) -> None:
        self.translation, self.options, self.target, self.steps = translation, options, target, steps
        self.written = written_parameters(translation.function)
        self.native: Native | None = None
        self.plans: tuple[bytes, ...] = ()  # one, if the gate can serve this version unaided
        self.run: Callable[[list[Any]], Any]
        self._emulator: Callable[..., Sequence[Any]] | None = None

    @property
    def warnings(self) -> Sequence[tuple[str, Span]]:
        return self.native.image.warnings if self.native else ()

    def inputs(self, bound: Sequence[Any]) -> list[Any] | None:
        """The IR function's arguments, or None if this version does not serve the call."""
        inputs = gather_inputs(self.translation.probes, bound)
        for position in self.written if inputs else ():
            if inputs and not inputs[position].flags.writeable:
                name = input_probes(self.translation.probes)[position].name
                raise ValueError(f"`{name}` is read-only, but `{self.translation.function.name}` writes to it")
        return inputs

    def required_inputs(self, bound: Sequence[Any]) -> list[Any]:
        inputs = self.inputs(bound)
        if inputs is None:
            raise InternalError(f"`{self.translation.function.name}` does not accept the arguments it was made for")
        return inputs

    def emulate(self, inputs: list[Any]) -> Any:
        if not self._emulator:  # no cached_property: on Python 3.11 a forked child could inherit its lock
            with compile_lock:
                from hybrid.emulator import emulator_for

                self._emulator = emulator_for(self.translation.function)
        return assemble(self.translation.layout, self._emulator(*inputs))

    def call(self, inputs: list[Any], borrowed: Borrowed | None, emulated: bool = False) -> Any:
        run = self.emulate if emulated or settings.is_emulating() else self.run
        if not borrowed:
            return run(inputs)
        borrowed.mark_written(inputs[position] for position in self.written)
        return borrowed.give_back(run(inputs))

    def compile(self, parameters: int) -> None:
        from hybrid.codegen.native import Native
        from hybrid.gate import direct_call, plan_for

        native = Native(self.translation.function, self.options, self.target, self.steps)
        plan = plan_for(self, native, parameters)
        self.run, self.plans = direct_call(self, native), (plan,) if plan else ()
        self.native = native
