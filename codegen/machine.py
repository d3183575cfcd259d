"""Describes real machines, and has LLVM optimise and assemble for them."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.binding.newpassmanagers import NewPassManager

from hybrid.codegen import system
from hybrid.codegen.helpers import unlocked
from hybrid.codegen.image import LOOP_TAG, SCALAR_LOOPS
from hybrid.ir.errors import InternalError
from hybrid.ir.target import Options, Target

# How hard LLVM tries. The hand-written runtime needs little, and more would slow a cold start.
DEBUGGABLE, LIGHT, FULL = range(3)


def effort_for(options: Options) -> int:
    return DEBUGGABLE if options.debug else FULL


@cache
def _initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


def describe(triple: str, cpu: str = "", features: str = "", cores: int = 2) -> Target:
    has = set(features.split(","))
    if triple.startswith(("aarch64", "arm64")):
        return Target(triple, cpu, features, 16, 32, converts_words=True, fma=True, cores=cores)
    wide = {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"} <= has
    vector_bytes = 64 if wide else 32 if "+avx2" in has else 16
    return Target(
        triple,
        cpu,
        features,
        vector_bytes,
        vector_registers=32 if wide else 16,
        masked_memory=vector_bytes > 16,
        cheap_masks=wide,
        converts_words=wide,
        fma="+fma" in has,
        far=system.loads_far_apart(triple),
        cores=cores,
    )


@cache
def host() -> Target:
    _initialize()
    try:
        # LLVM takes SSE4a's bit fields for cheap shuffles, but they can take a hundred cycles.
        features = llvm.get_host_cpu_features().flatten().replace("+sse4a", "-sse4a")
    except RuntimeError:
        features = ""
    triple = system.loadable_triple(llvm.get_process_triple())
    target = describe(triple, llvm.get_host_cpu_name(), features, os.cpu_count() or 1)
    return replace(target, cache_bytes=system.private_cache_bytes() or target.cache_bytes)


def target_machine(target: Target, effort: int = FULL) -> Any:
    _initialize()
    if not target.triple.startswith(llvm.get_process_triple()):
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    reloc, model = ("static", "large") if target.far else ("pic", "small")  # ARM has no large model for "pic"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=effort, reloc=reloc, codemodel=model
    )


_idle: dict[tuple[Target, int], list[Any]] = {}


@contextmanager
def _borrowed_machine(target: Target, effort: int) -> Iterator[Any]:
    """One takes milliseconds to warm up, and only one thread at a time may use it."""
    idle = _idle.setdefault((target, effort), [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = target_machine(target, effort)
    yield machine
    idle.append(machine)


@cache
def _data_layout(target: Target) -> str:
    with _borrowed_machine(target, FULL) as machine:
        return str(machine.target_data)


def parsed(texts: Sequence[str], target: Target) -> Any:
    """The texts linked into one module, in a context of its own so that dropping it frees everything."""
    context = llvm.create_context()
    try:
        modules = [llvm.parse_assembly(text, context) for text in texts]
        for module in modules:
            module.triple, module.data_layout = target.triple, _data_layout(target)
        for other in modules[1:]:
            modules[0].link_in(other)
        modules[0].verify()
    except RuntimeError as error:
        raise InternalError(f"LLVM refused the generated code: {error}") from None
    return modules[0]


def _optimize(module: Any, machine: Any, effort: int) -> Any:
    if effort == DEBUGGABLE:
        return module
    functions = [function for function in module.functions if not function.is_declaration] if effort == FULL else []
    # Vector loops need only cleaning up, in half the time of the whole pipeline. Scalar ones gain from its
    # unrolling, its vector sums and its forwarding of stores. A still shorter list of our own would save a fifth of
    # LLVM's time, but with the passes that llvmlite offers, some kernels then take nearly twice as long.
    whole = any(SCALAR_LOOPS.encode() in attribute for function in functions for attribute in function.attributes)
    tuning = llvm.create_pipeline_tuning_options(speed_level=2 if whole else 1)
    tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = True
    with llvm.create_pass_builder(machine, tuning) as builder:
        if effort == LIGHT:
            manager = llvm.create_new_module_pass_manager()
            manager.add_always_inliner_pass()
            manager.add_sinking_pass()
            _run_once(manager, module, builder)
        elif whole:
            _run_once(builder.getModulePassManager(), module, builder)
        else:
            for function in functions:
                _run_once(builder.getFunctionPassManager(), function, builder)
    return module


def _run_once(manager: Any, unit: Any, builder: Any) -> None:
    """A second run would abort the process."""
    unlocked("RunNewFunctionPassManager" if isinstance(unit, llvm.ValueRef) else "RunNewModulePassManager")(
        manager, unit, builder
    )
    # llvmlite's own `close` frees nothing, because of the order of the class's bases.
    NewPassManager._dispose(manager)
    manager.detach()


def _optimized(text: str, target: Target, effort: int = FULL) -> Any:
    with _borrowed_machine(target, effort) as machine:
        return _optimize(parsed([text], target), machine, effort)


def optimized_text(text: str, target: Target, effort: int) -> str:
    with _optimized(text, target, effort) as module:
        return str(module)


def vectorised_loops(text: str, target: Target, effort: int) -> dict[int, bool]:
    """For the tag of each loop that LLVM's passes keep, whether they make vector code for it."""
    result = optimized_text(text, target, effort)
    tags = dict(re.findall(rf'^(!\d+) = !{{!"{LOOP_TAG}", i32 (\d+)}}', result, re.MULTILINE))
    loops = dict(re.findall(r"^(!\d+) = distinct !{(.*)}", result, re.MULTILINE))
    # The vectoriser also marks the scalar remainder, and loops that it has only interleaved.
    bodies = re.findall(r"^vector\.body[^\n]*\n(.*?)!llvm\.loop (!\d+)", result, re.MULTILINE | re.DOTALL)
    wide = [loop for body, loop in bodies if re.search(r"<\d+ x ", body)]
    done = {node for loop in wide for node in loops[loop].split(", ")}
    return {int(tag): node in done for node, tag in tags.items()}


def assemble(module: Any, target: Target, effort: int) -> bytes:
    """Optimises the module and disposes of it."""
    with module, _borrowed_machine(target, effort) as machine, ffi.OutputString() as error:
        buffer = unlocked("TargetMachineEmitToMemory")(machine, _optimize(module, machine, effort), 1, error)
        if not buffer:
            raise InternalError(f"LLVM could not assemble the code: {error}")
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def object_code(text: str, target: Target, effort: int = FULL) -> bytes:
    return assemble(parsed([text], target), target, effort)


def assembly(text: str, target: Target, effort: int = FULL) -> str:
    with _optimized(text, target, effort) as module, _borrowed_machine(target, effort) as machine:
        return str(machine.emit_assembly(module))
