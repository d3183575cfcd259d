"""One compiled version of a kernel, and the ways to look inside it."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar

from hybrid.codegen import machine
from hybrid.gate import dispatcher
from hybrid.ir.errors import InternalError
from hybrid.locks import compile_lock
from hybrid.probes import input_probes

if TYPE_CHECKING:
    from hybrid.ir.schedule.report import Decision
    from hybrid.kernel import Kernel
    from hybrid.version import Version

P = ParamSpec("P")
R = TypeVar("R")


def _signature(version: Version) -> str:
    function = version.translation.function
    pairs = zip(input_probes(version.translation.probes), function.params, strict=True)
    return f"{function.name}({', '.join(f'{probe.name}: {param.type}' for probe, param in pairs)})"


def _outdated(version: Version) -> TypeError:
    return TypeError(
        f"this is {_signature(version)}; the arguments or captured values now differ from that in dtype, "
        "rank, layout or a constant, or the code has been replaced. "
        "Call the kernel itself, which compiles for each kind"
    )


def _serve(kernel: Kernel[..., Any], version: Version, *values: Any) -> Any:
    bound, borrowed = kernel._borrow(values)
    inputs = version.inputs(bound)
    if inputs is None:
        raise _outdated(version)
    return version.call(inputs, borrowed)


class Compiled(Generic[P, R]):
    """What `kernel.compile(...)` returns. It takes arguments of the same kinds, in any size."""

    def __init__(self, kernel: Kernel[P, R], version: Version, args: tuple[Any, ...]) -> None:
        if not version.native:
            raise InternalError("the version has no native code")
        self._kernel, self._version, self._native, self._args = kernel, version, version.native, args
        self._code = kernel.__code__
        self._gate = dispatcher(version.plans, partial(_serve, kernel, version))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._gate(*self._kernel._bind(args, kwargs))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<compiled {_signature(self._version)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} is machine code, which cannot be pickled: pickle the kernel itself")

    def script(self, optimized: bool = False) -> str:
        """The kernel as source that `from_source` reads back or, only for people to read, as it was optimised."""
        with compile_lock:
            from hybrid.printer import optimized_script, script_of

            if optimized:
                return optimized_script(self._native.optimized)
            if self._kernel.__code__ is not self._code:
                raise _outdated(self._version)
            return script_of(self._version.translation, self._kernel.__wrapped__, self._args)

    def llvm(self) -> str:
        """The LLVM IR, after LLVM's own passes."""
        native = self._native
        with compile_lock, machine.optimized(native.lowered.module.text, native.target, native.effort) as module:
            return str(module)

    def asm(self) -> str:
        """The machine's assembly."""
        with compile_lock:
            return machine.assembly(self._native.lowered.module.text, self._native.target, self._native.effort)

    def explain(self) -> str:
        """What was done to each loop, what was not and why, and how often calls took the serial version."""
        with compile_lock:
            from hybrid.ir.schedule.explain import explain

            return explain(_signature(self._version), self._native.lowered.report, self._tallies())

    def export(
        self, directory: str | os.PathLike[str], *, name: str = "", target: str = "", cpu: str = ""
    ) -> tuple[Path, Path]:
        """Writes `name`.o and `name`.h, which define the C function hybrid_`name`, and returns their paths.

        `target` is x86_64-linux-gnu or aarch64-linux-gnu. By default the code runs on any CPU of this machine's
        architecture, and bears the kernel's name.
        """
        with compile_lock:
            from hybrid.exporting import export

        return export(self._version, self._args, Path(directory), name, target, cpu)

    @property
    def _decisions(self) -> list[Decision]:
        return self._native.lowered.report.decisions

    def _tallies(self) -> dict[str, int]:
        return dict(zip(self._native.image.tallies, self._native.counters, strict=True))
