"""One compiled version of a kernel, and the ways to look inside it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar

from hybrid.codegen import machine
from hybrid.ir.target import Target
from hybrid.runtime.foreign import is_seen_by_dynamo
from hybrid.runtime.gate import direct_call, dispatcher, plan_for
from hybrid.runtime.locks import compile_lock
from hybrid.runtime.version import Call, Version
from hybrid.runtime.versions import Versions

P = ParamSpec("P")
R = TypeVar("R")


def _outdated(version: Version) -> TypeError:
    return TypeError(
        f"this is {version.signature}; the arguments or captured values now differ from that in dtype, "
        "rank, layout or a constant, or the code has been replaced. "
        "Call the kernel itself, which compiles for each kind"
    )


def _serve(versions: Versions, version: Version, run_native: Callable[[list[Any]], Any], *bound: Any) -> Any:
    if tracked := versions.tracked_call(bound):
        return tracked.run()
    arguments, borrowed = versions.borrow(bound)
    call = version.accept(arguments, borrowed)
    if not call and borrowed and (numbers := borrowed.as_numbers()):
        call = version.accept(numbers, borrowed)
    if call:
        return call.run(run_native=run_native)
    raise _outdated(version)


class Compiled(Generic[P, R]):
    """What `kernel.compile(...)` returns. It takes arguments of the same kinds, in any size, and never compiles."""

    def __init__(self, versions: Versions, call: Call) -> None:
        version = call.version
        self._versions, self._version, self._native, self._args = versions, version, call.native, call.arguments
        self._code = versions.function.__code__
        with compile_lock:
            routes = version.variants.closed_routes()
            version.variants.finish()
            plan = plan_for(version.translation, version.written, routes, len(versions.parameters))
            run_native = direct_call(version.translation, version.written, routes)
            self._gate = dispatcher([plan] if plan else [], partial(_serve, versions, version, run_native))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if (torch := sys.modules.get("torch")) and is_seen_by_dynamo(torch):
            return torch.compiler.disable(self.__call__)(*args, **kwargs)  # type: ignore[no-any-return]
        return self._gate(*self._versions.bind(args, kwargs))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<compiled {self._version.signature}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} is machine code, which cannot be pickled: pickle the kernel itself")

    def script(self, optimized: bool = False) -> str:
        """The kernel as source that `from_source` reads back or, only for people to read, as it was optimised."""
        with compile_lock:
            from hybrid.printer import optimized_script, script_of

            if optimized:
                return optimized_script(self._native.optimized)
            if self._versions.function.__code__ is not self._code:
                raise _outdated(self._version)
            return script_of(self._itemized().translation, self._versions.function, self._args)

    def _itemized(self) -> Version:
        """Neither a script nor C has lists of any length."""
        if self._version.is_itemized:
            return self._version
        return self._versions.find(self._args, None, itemized=True).version

    def llvm(self) -> str:
        """The LLVM IR, after LLVM's own passes."""
        return self._each_piece(machine.optimized_text)

    def asm(self) -> str:
        """The machine's assembly."""
        return self._each_piece(machine.assembly)

    def _each_piece(self, show: Callable[[str, Target, int], str]) -> str:
        native = self._native
        with compile_lock:
            return "\n".join(show(piece.text, native.target, native.effort) for piece in native.lowered.module.pieces)

    def explain(self) -> str:
        """What was done to each loop, what was not and why, and how often calls took the serial version."""
        return self._version.explain(self._native)

    def export(
        self, directory: str | os.PathLike[str], *, name: str = "", target: str = "", cpu: str = ""
    ) -> tuple[Path, Path]:
        """Writes `name`.o and `name`.h, which define the C function hybrid_`name`, and returns their paths.

        `target` is x86_64-linux-gnu or aarch64-linux-gnu. By default the code runs on any CPU of this machine's
        architecture, and bears the kernel's name.
        """
        with compile_lock:
            from hybrid.runtime.exporting import export

        return export(self._itemized(), self._args, Path(directory), name, target, cpu)
