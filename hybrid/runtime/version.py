"""One specialisation of a kernel, and the two ways to run a call that it serves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hybrid.base import settings
from hybrid.base.kernels import Recipe
from hybrid.base.probes import gather_inputs, input_probes
from hybrid.base.translation import Translation, assemble, is_plain
from hybrid.ir.analysis.aliases import written_parameters
from hybrid.ir.errors import InternalError
from hybrid.runtime.foreign import Borrowed
from hybrid.runtime.locks import compile_lock

if TYPE_CHECKING:
    from hybrid.codegen.loading.native import Native
    from hybrid.runtime.gate import Routes
    from hybrid.runtime.variants import Variants


class Version:
    def __init__(self, translation: Translation, recipe: Recipe, twin: Version | None = None) -> None:
        """A `twin` has the same function, and shares its native code."""
        self.translation, self.recipe = translation, recipe
        self.written = written_parameters(translation.function)
        self.is_itemized = not translation.lent and is_plain(translation.layout)  # or as far as it can be
        self.plans: tuple[bytes, ...] = ()  # one, if the gate can serve this version unaided
        self.run_native: Callable[[list[Any]], Any]
        self.routine: Any = None  # see `routines.routine_of`
        self._variants = twin.variants if twin else None
        self._routes: Routes | None = None  # those that `plans` and `run_native` follow
        self._emulator: Callable[..., Sequence[Any]] | None = None

    @property
    def is_compiled(self) -> bool:
        return bool(self._variants and self._variants.made)

    @property
    def variants(self) -> Variants:
        if not self._variants:
            with compile_lock:
                from hybrid.runtime.variants import Variants

                self._variants = self._variants or Variants(self.translation.function, self.written, self.recipe)
        return self._variants

    @property
    def native(self) -> Native:
        """The code that takes any layout. It is compiled if it was not."""
        with compile_lock:
            return self.variants.general()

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

    def native_for(self, inputs: list[Any]) -> Native | None:
        """The code to which the gate sends these inputs, or None if `compile` must see them first."""
        routes = self._routes
        return routes and routes.find(inputs)

    def compile(self, inputs: list[Any], parameters: int) -> None:
        """The caller holds the compile lock."""
        from hybrid.runtime.gate import direct_call, plan_for

        routes = self.variants.routes_with(inputs)
        plan = plan_for(self.translation, self.written, routes, parameters)
        self.run_native, self.plans = direct_call(self.translation, self.written, routes), (plan,) if plan else ()
        self._routes = routes

    def emulate(self, inputs: list[Any]) -> Any:
        if not self._emulator:  # no cached_property: on Python 3.11 a forked child could inherit its lock
            with compile_lock:
                from hybrid.emulator import emulator_for

                self._emulator = emulator_for(self.translation.function)
        return assemble(self.translation.layout, self._emulator(*inputs))

    def explain(self, native: Native) -> str:
        """Describes one of its variants, but counts the calls of all."""
        with compile_lock:
            from hybrid.frontend.source.outsiders import is_library_file
            from hybrid.ir.schedule.explain import explain

            report, by_llvm = native.lowered.report, native.vectorised_by_llvm()
            loops = explain(self.signature, report, self.variants.tallies(), by_llvm, is_library_file)
            return "\n".join((loops, *self.translation.notes))

    def explain_all(self) -> list[str]:
        """Each variant so far, and each derivative."""
        own = [self.explain(native) for native in [*self.variants.made.values()]]
        return own + (self.routine.explain_derivatives() if self.routine else [])


class Call(NamedTuple):
    """A call that has found its version."""

    version: Version
    arguments: tuple[Any, ...]  # one for each parameter of the Python function, with views for foreign arrays
    inputs: list[Any]  # one for each parameter of the IR function
    borrowed: Borrowed | None

    @property
    def native(self) -> Native:
        """The code that serves it."""
        if not (native := self.version.native_for(self.inputs)):
            raise InternalError("the call has no native code")
        return native

    def run(self, emulated: bool = False, run_native: Callable[[list[Any]], Any] | None = None) -> Any:
        version, _, inputs, borrowed = self
        run = version.emulate if emulated or settings.is_emulating() else run_native or version.run_native
        if not borrowed:
            return run(inputs)
        borrowed.mark_written(inputs[position] for position in version.written)
        return borrowed.give_back(run(inputs))
