"""macOS cannot be run here. Its code must at least compile, and ask only for what it has."""

import ctypes
import re
import struct

import pytest

from hybrid.api.kernel import versions_of
from hybrid.codegen import machine
from hybrid.codegen.loading import jit
from hybrid.codegen.loading.native import lower
from tests.frontend.test_cases import CASES

MAC = machine.describe("arm64-apple-macosx11.0.0", "apple-m1", cores=8)
# Each is in libSystem.tbd, the list of what macOS's C library exports.
LIBSYSTEM = {
    *("malloc", "calloc", "free", "memcpy", "memmove", "memset", "memcmp", "bzero"),
    *("memset_pattern16", "fmod", "fmodf", "fegetenv", "fesetenv", "clock_gettime", "sched_yield", "usleep"),
    *(f"pthread_{name}" for name in ("create", "detach", "self", "attr_init", "attr_setstacksize", "attr_destroy")),
    *(
        f"pthread_{name}"
        for name in ("mutex_init", "mutex_lock", "mutex_unlock", "cond_init", "cond_wait", "cond_signal")
    ),
}
NEWER_PYTHON = {"PyDict_GetItemRef", "PyList_GetItemRef", "_PyType_LookupRef"}  # than this one may be


def imports_of(code):
    """The undefined symbols of a Mach-O object for arm64, by their names in C."""
    magic, cpu, _, _, commands = struct.unpack_from("<5I", code)
    assert (magic, cpu) == (0xFEEDFACF, 0x0100000C)
    at = 32
    for _ in range(commands):
        kind, size, symbols, count, strings = struct.unpack_from("<5I", code, at)
        if kind == 2:  # LC_SYMTAB
            table = struct.iter_unpack("<IB11x", code[symbols : symbols + 16 * count])
            return {code[strings + name + 1 :].partition(b"\0")[0].decode() for name, type in table if type == 1}
        at += size
    raise AssertionError("it has no symbols")


def runtime_imports(triple, *gate):
    return imports_of(machine.object_code(jit.runtime_text(triple, gate), MAC, machine.LIGHT))


@pytest.mark.parametrize("gate", [(), ("with_gil", "gate"), ("without_gil", "gate")])
def test_the_runtime_needs_only_libsystem_and_python(gate):
    needed = runtime_imports(MAC.triple, *gate)
    assert {"pthread_create", "PyEval_SaveThread"} <= needed
    assert not {
        name
        for name in needed - LIBSYSTEM - NEWER_PYTHON
        if not re.match("_?Py", name) or not hasattr(ctypes.pythonapi, name)
    }


def test_what_linux_alone_may_ask_for_is_noticed():
    assert "madvise" in runtime_imports("aarch64-unknown-linux-gnu") - LIBSYSTEM


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_a_case_needs_only_libsystem_and_the_runtime(name):
    kernel, arguments = CASES[name]
    version = versions_of(kernel).call_for(arguments(), {}).version
    module = lower(version.translation.function, version.recipe.options, MAC, (), in_pieces=True).module
    own = re.findall(r"^define (?!internal).*?@(\w+)", jit.runtime_text(MAC.triple, ()), re.MULTILINE)
    for piece in module.pieces:
        needed = imports_of(machine.object_code(piece.text, MAC))
        assert not {name for name in needed - LIBSYSTEM - {*own} if not name.startswith("task.")}
