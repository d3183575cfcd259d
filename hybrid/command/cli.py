"""The `hybrid` command: shows a kernel's code, exports it for C, and looks after the cache."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from hybrid.api.kernel import Kernel, versions_of
from hybrid.base import probes as p
from hybrid.base import settings
from hybrid.codegen.loading import store
from hybrid.command import specimens
from hybrid.command.specimens import Specimen
from hybrid.ir.errors import CompileError

_STAGES: dict[str, Callable[[Any], str]] = {
    "script": lambda compiled: compiled.script(),
    "optimized": lambda compiled: compiled.script(optimized=True),
    "llvm": lambda compiled: compiled.llvm(),
    "asm": lambda compiled: compiled.asm(),
    "explain": lambda compiled: compiled.explain(),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hybrid", description="A compiler for Python loops over arrays.")
    commands = parser.add_subparsers(required=True, metavar="command")

    def about_a_kernel(name: str, run: Callable[[argparse.Namespace], None], help: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=help, description=help)
        command.add_argument("kernel", help="file.py:kernel or package.module:kernel")
        command.add_argument("--args", nargs="*", default=[], metavar="ARG", help=f"such as {specimens.FORMS}")
        command.set_defaults(run=run)
        return command

    show = about_a_kernel("show", _show, "print a kernel's code")
    show.add_argument("--stage", choices=_STAGES, default="script", help="default: script")
    export = about_a_kernel("export", _export, "write an object file and a header for C and C++")
    export.add_argument("-o", "--output", type=Path, default=Path(), metavar="DIR", help="default: this folder")
    export.add_argument("--name", default="", help="of the files, and after hybrid_ of the function")
    export.add_argument("--target", default="", help="x86_64-linux-gnu or aarch64-linux-gnu; default: this machine's")
    export.add_argument("--cpu", default="", help="native, x86-64-v2, x86-64-v3 or x86-64-v4; default: any")
    cache = commands.add_parser("cache", help="describe or empty the cache of compiled kernels")
    cache.add_argument("action", choices=("info", "clear"))
    cache.set_defaults(run=_cache)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        options.run(options)
    except BrokenPipeError:  # as with `| head`; or Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (CompileError, ArithmeticError, ImportError, IndexError, OSError, TypeError, ValueError) as error:
        print(f"hybrid: {type(error).__name__}: {error}", file=sys.stderr)
        return 1
    return 0


def _module(name: str) -> ModuleType:
    if not name.endswith(".py"):
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(name)
    path = Path(name).resolve(strict=True)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    return module


def _named(reference: str, kinds: tuple[type, ...]) -> Any:
    where, _, name = reference.rpartition(":")
    if not where:
        raise ValueError(f"name the kernel as file.py:kernel or package.module:kernel, not {reference!r}")
    module = _module(where)
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, kinds):
        home = sys.modules.get(found.__module__, module) if isinstance(found, FunctionType) else module
        others = ", ".join(key for key, value in vars(home).items() if isinstance(value, Kernel))
        raise ValueError(f"`{name}` is not a kernel; {home.__name__} has {others or 'none'}")
    return found


def _arguments(words: Sequence[str]) -> tuple[list[Specimen], dict[str, Specimen]]:
    parsed = [specimens.parse(word) for word in words]
    return [specimen for name, specimen in parsed if not name], {name: specimen for name, specimen in parsed if name}


def _call(function: Callable[..., Any], args: list[Specimen], kwargs: dict[str, Specimen]) -> Any:
    return function(*(each.value for each in args), **{name: each.value for name, each in kwargs.items()})


def _show(options: argparse.Namespace) -> None:
    from hybrid.api.compiled import Compiled

    function, arguments = _named(options.kernel, (Kernel, FunctionType)), _arguments(options.args)
    if isinstance(function, Kernel):
        found = [_call(function.compile, *arguments)]
    else:  # such as an operator, which checks its arguments and then calls kernels
        with settings.recording() as calls:
            _call(function, *arguments)
        found = [Compiled(versions, versions.resolve(bound, native=True)) for versions, bound in calls]
    if not found:
        raise ValueError(f"`{function.__name__}` is not a kernel, and called none")
    print(*dict.fromkeys(_STAGES[options.stage](each).rstrip() for each in found), sep="\n\n\n", flush=True)


def _export(options: argparse.Namespace) -> None:
    from hybrid.runtime.exporting import export

    kernel, (args, kwargs) = _named(options.kernel, (Kernel,)), _arguments(options.args)
    versions = versions_of(kernel)
    call = _call(lambda *a, **k: versions.call_for(a, k, native=True, itemized=True), args, kwargs)
    bound = dict(enumerate(map(_as_one, versions.bind(tuple(args), kwargs))))
    kinds = {position: specimen.extents for position, specimen in bound.items() if not specimen.is_literal}
    _refuse_accidental_constants(call.version.translation.probes, kinds)
    where = options.output, options.name, options.target, options.cpu
    print(*export(call.version, call.arguments, *where, bound.keys() - kinds.keys(), kinds), sep="\n")


def _as_one(bound: Any) -> Specimen:
    """What one parameter got: a specimen, its default, or several specimens for `*args`."""
    if isinstance(bound, Specimen):
        return bound
    items = bound.values() if isinstance(bound, dict) else bound if isinstance(bound, tuple) else ()
    return Specimen(bound, all(item.is_literal for item in items if isinstance(item, Specimen)))


def _refuse_accidental_constants(probes: Sequence[p.Probe], kinds: dict[int, dict[int, int]]) -> None:
    """A specimen's own value or size means nothing, so the code must not depend on it."""
    from hybrid.runtime.exporting import argument_of

    for probe in probes:
        position = argument_of(probes, probe)
        if isinstance(probe.expectation, p.IsConstant) and position in kinds:
            assert position is not None
            if not (isinstance(probe.source, p.Item) and probe.source.key in kinds[position]):
                raise ValueError(f"the kernel needs `{probe.name}` as a constant: give it as a number in --args")


def _cache(options: argparse.Namespace) -> None:
    if options.action == "clear":
        print(f"Removed {store.clear()} entries from {store.folder()}")
        return
    print(f"Folder:  {store.folder()}")
    try:
        sizes = store.sizes()
    except OSError as error:
        print(f"Not in use: {error}")
    else:
        print(f"Entries: {len(sizes)}\nSize:    {sum(sizes) / 2**20:.1f} MiB of at most {store.MAX_BYTES >> 20} MiB")
