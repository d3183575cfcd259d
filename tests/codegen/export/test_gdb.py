import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hybrid.api.kernel import variant
from hybrid.codegen.machine import host
from tests.codegen.export import kernels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="gdb's JIT interface needs ELF")

LINES = Path(kernels.__file__).read_text().splitlines()
IN_HELPER, IN_KERNEL = (
    next(number for number, line in enumerate(LINES, 1) if line.endswith(f"# in the {place}"))
    for place in ("helper", "kernel")
)


@pytest.fixture
def stopped_in_helper(tool, tmp_path, child_environment):
    def debug(*program):
        steps = ["set breakpoint pending on", f"break kernels.py:{IN_HELPER}", "run", "backtrace"]
        command = [tool("gdb"), "-nx", "-batch", "-iex=set debuginfod enabled off"]
        command += [*(f"-ex={step}" for step in steps), "--args", *program]
        done = subprocess.run(command, cwd=tmp_path, env=child_environment, capture_output=True, text=True, timeout=240)
        frames = rf"#0 +twice \(\) at \S*kernels.py:{IN_HELPER}\n#1 .*debugged \(\) at \S*kernels.py:{IN_KERNEL}\n"
        assert re.search(frames, done.stdout), done.stdout + done.stderr
        assert "doubled = 2 * value" in done.stdout
        return done.stdout

    return debug


def test_gdb_breaks_in_the_jit(stopped_in_helper):
    stopped_in_helper(sys.executable, "-c", "from tests.codegen.export.kernels import *; debugged(np.ones(3))")


def test_gdb_breaks_in_an_exported_object(stopped_in_helper, tool, tmp_path):
    kernels.debugged.compile(np.ones(3)).export(tmp_path)
    (tmp_path / "main.c").write_text("""
        #include "debugged.h"
        int main(void) {
            double data[3] = {0};
            int64_t size = 3;
            DLTensor x = {data, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &size, 0, 0};
            return hybrid_debugged(&x, 0);
        }
    """)
    subprocess.run([tool("gcc"), "main.c", "debugged.o", "-lm", "-pthread"], cwd=tmp_path, check=True)
    assert " in main ()" in stopped_in_helper("./a.out")


def test_debug_changes_no_result_of_threaded_and_vector_code():
    rng = np.random.default_rng(0)
    args = rng.standard_normal((300, 37)).astype(np.float16), rng.integers(0, 50, 300), 100, 2
    eager = variant(kernels.scatter.with_options(debug=True), target=replace(host(), eager=True))
    compiled = eager.schedule().vectorize("f").parallel("i").build().compile(*args)
    assert compiled(*args).tobytes() == kernels.scatter.emulate(*args).tobytes()
    assert all(phrase in compiled.llvm() for phrase in ("!DILocation(line: 27", "@task.1"))
