"""One compiled version of a kernel, and the ways to look inside it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from hybrid import settings
from hybrid.ir.errors import InternalError
from hybrid.kernel import compile_lock
from hybrid.probes import input_probes

if TYPE_CHECKING:
    from hybrid.ir.schedule.report import Decision
    from hybrid.kernel import Kernel
    from hybrid.version import Version

P = ParamSpec("P")
R = TypeVar("R")


class Compiled(Generic[P, R]):
    """What `kernel.compile(...)` returns. It takes arguments of the same kinds, in any size."""

    def __init__(self, kernel: Kernel[P, R], version: Version, args: tuple[Any, ...]) -> None:
        if not version.native:
            raise InternalError("the version has no native code")
        self._kernel, self._version, self._native, self._args = kernel, version, version.native, args

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        inputs = self._version.inputs(self._kernel._bind(args, kwargs))
        if inputs is None:
            raise TypeError(
                f"this is {self._signature()}; the arguments or captured values now differ from that in dtype, "
                "rank, layout or a constant. Call the kernel itself, which compiles for each kind"
            )
        run = self._version.emulate if settings.is_emulating() else self._version.run
        return run(inputs)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<compiled {self._signature()}>"

    def _signature(self) -> str:
        translation = self._version.translation
        pairs = zip(input_probes(translation.probes), translation.function.params, strict=True)
        return f"{self._kernel.__name__}({', '.join(f'{probe.name}: {param.type}' for probe, param in pairs)})"

    def script(self, optimized: bool = False) -> str:
        """The kernel as source that `from_source` reads back or, only for people to read, as it was optimised."""
        from hybrid.printer import optimized_script, script_of

        if optimized:
            return optimized_script(self._native.optimized)
        return script_of(self._version.translation, self._kernel.__wrapped__, self._args)

    def llvm(self) -> str:
        """The LLVM IR, after LLVM's own passes."""
        from hybrid.codegen import machine

        with compile_lock, machine.optimized(self._native.module.text, self._native.target) as module:
            return str(module)

    def asm(self) -> str:
        """The machine's assembly."""
        from hybrid.codegen import machine

        with compile_lock:
            return machine.assembly(self._native.module.text, self._native.target)

    def explain(self) -> str:
        """What was done to each loop, what was not and why, and how often calls took the serial version."""
        from hybrid.ir.schedule.explain import explain

        return explain(self._signature(), self._native.report, self._tallies())

    @property
    def _decisions(self) -> list[Decision]:
        return self._native.report.decisions

    def _tallies(self) -> dict[str, int]:
        return dict(zip(self._native.module.tallies, self._native.counters, strict=True))
