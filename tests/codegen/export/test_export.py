import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hybrid import CompileError, hybrid
from hybrid.command.cli import main
from tests.codegen.export import kernels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="export is for Linux")

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SIGNATURES = {
    "pad": ["float32[:,2,:,:]", "float32[:,:,:,:]", "margin=1"],
    "scatter": ["float32[:,:]", "int32[:]", "int", "stride=2"],
    "pieces": ["float32[::any]", "float", "bool", "int8"],
    "power": ["int", "int"],
}
MESSAGES = {
    "pad": "0 ",
    "small": r"2 kernels.py:19: IndexError: out\[n, c, h, w\]: index \d+ is out of bounds for axis [23] with size \d+ "
    r"\(x is \[1, 2, 80, 600\], out is \[1, 2, 80, 600\]\)",
    "null": "1 `out` is null",
    "rank": "1 `x` has 3 dimensions, but must have 4",
    "dtype": "1 `x` must be float32, but has DLPack type code 2 with 64 bits and 1 lanes",
    "device": "1 `x` is on device type 2, but must be on the CPU",
    "shape": "1 `x` has a null shape",
    "data": "1 `x` has null data, but is not empty",
    "unaligned": "1 `x` is not aligned to 4 bytes",
    "negative": "1 `x` has a negative or impossibly large extent or stride on axis 2",
    "huge": "1 `x` has a negative or impossibly large extent or stride on axis 1",
    "channels": "1 `x` has extent 1 on axis 1, but must have 2",
    "transposed": "1 `x` must have stride 1 on its last axis",
    "empty": "0 ",
    "no place": "1 `result` is null",
    "bad size": r"2 kernels.py:24: ValueError: the shape \(-1, 32\) is negative or too big",
    "no memory": r"3 kernels.py:24: MemoryError: .*",
    "index": r"2 kernels.py:27: IndexError: .* index 100 is out of bounds for axis 0 with size 100 .*",
    "pieces": "0 ",
    "raise": r"2 kernels.py:34: ValueError: 100.5 is over 100% \(False, -7\)",
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def export(name, folder, *options):
    assert main(["export", f"{kernels.__name__}:{name}", "--args", *SIGNATURES[name], "-o", str(folder), *options]) == 0


def check_program(folder, compiler, command, *options):
    for name in SIGNATURES:
        export(name, folder, *options)
    rng = np.random.default_rng(0)
    x, index = rng.standard_normal((1, 2, 80, 600), np.float32), rng.integers(0, 50, 3000, np.int32)
    x.tofile(folder / "x.bin")
    index.tofile(folder / "index.bin")
    objects = [f"{name}.o" for name in SIGNATURES]
    run(*compiler, *STRICT, "-I.", HERE / "program.cpp", *objects, "-lm", "-pthread", "-o", "program", cwd=folder)
    messages = dict(line.split("=", 1) for line in run(*command, cwd=folder).splitlines())
    assert messages.keys() == MESSAGES.keys()
    for label, pattern in MESSAGES.items():
        assert re.fullmatch(pattern, messages[label]), messages[label]
    assert (folder / "pad.bin").read_bytes() == np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]).tobytes()
    assert (folder / "scatter.bin").read_bytes() == kernels.scatter.emulate(x.reshape(-1, 32), index, 100, 2).tobytes()
    half, *_ = kernels.pieces.emulate(x.ravel()[9::-2], 1.5, True, np.int8(-7))
    assert (folder / "half.bin").read_bytes() == half.tobytes()


def test_a_cpp_program_runs_four_kernels_and_leaks_nothing(tool, tmp_path, monkeypatch):
    monkeypatch.setenv("LSAN_OPTIONS", "allocator_may_return_null=1")
    check_program(tmp_path, [tool("g++"), "-fsanitize=leak"], ["./program", "fork"])


def test_on_arm_the_results_have_the_emulators_bits(tool, tmp_path):
    compiler, command = [tool("aarch64-linux-gnu-g++"), "-static"], [tool("qemu-aarch64"), "./program"]
    check_program(tmp_path, compiler, command, "--target", "aarch64-linux-gnu")


def test_plain_c_needs_only_libc_libm_and_pthreads(tool, tmp_path):
    compiled = hybrid(lambda x, shape: np.sin(x[shape[0], shape[1]])).compile(np.zeros((2, 2)), (0, 0))
    with pytest.raises(ValueError, match="choose a name"):
        compiled.export(tmp_path)
    assert compiled.export(tmp_path, name="sine", cpu="native") == (tmp_path / "sine.o", tmp_path / "sine.h")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "sine.h"
        int main(void) {
            double data[] = {0, 0, 0.5, 0}, result;
            int64_t shape[] = {2, 2};
            DLTensor x = {data, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape, NULL, 0};
            return hybrid_sine(&x, 1, 0, &result, NULL) || !printf("%.6f", result);
        }
    """)
    run(tool("gcc"), "-std=c99", *STRICT, "main.c", "sine.o", "-nodefaultlibs", "-lm", "-lpthread", "-lc", cwd=tmp_path)
    run(tool("gcc"), "-shared", "sine.o", "-Wl,-z,defs", "-lm", "-pthread", "-o", "sine.so", cwd=tmp_path)
    assert run("./a.out", cwd=tmp_path) == f"{np.sin(0.5):.6f}"


def test_the_header_agrees_with_the_real_dlpack_header(tool, tmp_path):
    dlpack = Path(pytest.importorskip("torch").__file__).parent / "include" / "ATen" / "dlpack.h"
    ours = ["DLTensor", "DLManagedTensor", "DLDevice", "DLDataType"]
    fields = ["data", "device", "ndim", "dtype", "shape", "strides", "byte_offset"]
    facts = [*(f"sizeof({name})" for name in ours), *(f"offsetof(DLTensor, {name})" for name in fields)]
    facts += ["offsetof(DLManagedTensor, deleter)", "kDLCPU", "kDLCUDA", "kDLInt", "kDLUInt", "kDLFloat", "kDLBool"]
    prints = "".join(f'printf("%d ", (int){fact});' for fact in facts)
    (tmp_path / "main.c").write_text(
        f'#include <stddef.h>\n#include <stdio.h>\n#include "power.h"\nint main() {{{prints}}}'
    )
    export("power", tmp_path)
    layouts = set()
    for options in (), ("-include", dlpack):
        run(tool("gcc"), *options, "main.c", cwd=tmp_path)
        layouts.add(run("./a.out", cwd=tmp_path))
    assert len(layouts) == 1


def test_the_header_says_what_is_passed_built_in_and_owned(tmp_path):
    export("scatter", tmp_path)
    header = (tmp_path / "scatter.h").read_text()
    for phrase in "int32[:], read, stride 1", "stride = 2", "BIAS = 0.1", "WEIGHTS, a copy", "result->deleter(result)":
        assert phrase in header


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_wide_vectors_are_used_only_on_request(tool, tmp_path):
    for options, wide in ((), False), (("--cpu", "x86-64-v3"), True):
        export("scatter", tmp_path, *options)
        assert ("%ymm" in run(tool("objdump"), "-d", "scatter.o", cwd=tmp_path)) == wide


@pytest.mark.parametrize(
    ("kernel", "message"), [(kernels.talkative, "cannot print"), (kernels.remembering, "writes to `TOTALS`")]
)
def test_what_needs_python_is_refused(tmp_path, kernel, message):
    with pytest.raises(CompileError, match=message):
        kernel.compile(1.0).export(tmp_path)
    assert not list(tmp_path.iterdir())
