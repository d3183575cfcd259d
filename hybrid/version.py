"""One specialisation of a kernel, and the two ways to run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hybrid.ir.analysis.effects import written_parameters
from hybrid.ir.errors import InternalError, Span
from hybrid.ir.target import Options, Target
from hybrid.probes import gather_inputs, input_probes
from hybrid.translation import Translation, assemble

if TYPE_CHECKING:
    from hybrid.codegen.native import Native
    from hybrid.ir.schedule.manual import Step


class Version:
    def __init__(
        self, translation: Translation, options: Options, target: Target | None, steps: tuple[Step, ...]
    ) -> None:
        self.translation, self.options, self.target, self.steps = translation, options, target, steps
        self.written = written_parameters(translation.function)
        self.native: Native | None = None
        self.run: Callable[[list[Any]], Any]

    @property
    def warnings(self) -> Sequence[tuple[str, Span]]:
        return self.native.warnings if self.native else ()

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

    @cached_property
    def _emulator(self) -> Callable[..., Sequence[Any]]:
        from hybrid.emulator import emulator_for

        return emulator_for(self.translation.function)

    def emulate(self, inputs: list[Any]) -> Any:
        return assemble(self.translation.layout, self._emulator(*inputs))

    def compile(self) -> None:
        from hybrid.codegen.native import compile_native
        from hybrid.gate import direct_call

        native = compile_native(self.translation.function, self.options, self.target, self.steps)
        self.run = direct_call(self, native)
        self.native = native
