"""Real debuggers and coverage.py, driven as a user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hybrid

PROGRAM = """\
import numpy as np
from hybrid import hybrid


def weight(x, k):
    scaled = x * k
    return scaled + 1


@hybrid
def kernel(values, index, out):
    total = 0.0
    for e in range(values.shape[0]):
        {pause}
        row = out[index[e] + 1, :]
        share = weight(values[e], e + 2)
        total += share
        if total < 0:
            total = -total
        row[0] += share
    return total


args = np.array([1.5, 2.5], "float32"), np.array([0, {last}], "int32"), np.zeros((3, 2), "float32")
{call}
"""


@pytest.fixture
def run(tmp_path):
    def run(commands="", *, pause="total += 0", last=1, call="kernel.emulate(*args)", launcher=(), **environment):
        (tmp_path / "model.py").write_text(PROGRAM.format(pause=pause, last=last, call=call))
        inherited = {key: value for key, value in os.environ.items() if key != "PYTHONBREAKPOINT"}
        root = str(Path(hybrid.__file__).parent.parent)
        done = subprocess.run(
            [sys.executable, *launcher, "model.py"],
            input=commands.replace("; ", "\n") + "\n",
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=inherited | {"PYTHONPATH": root, "HOME": str(tmp_path)} | environment,
            timeout=120,
        )
        return done.stdout + done.stderr

    return run


def stops(output):
    """Where pdb stopped: file, line and function."""
    return [
        (Path(file).name, int(line), name) for file, line, name in re.findall(r"> (\S+)\((\d+)\)(\S+?)\(\)", output)
    ]


def lines_stopped_at(output):
    return [line for file, line, _ in stops(output) if file == "model.py"]


@pytest.mark.parametrize(
    ("call", "environment"),
    [
        ("kernel.emulate(*args)", {}),
        ("with hybrid.emulation(): kernel(*args)", {}),
        ("kernel(*args)", {"HYBRID_EMULATE": "1"}),
    ],
)
def test_breakpoint_stops_in_the_kernel_with_its_own_names_and_types(run, call, environment):
    output = run("p e, total; c; p e, total, np.shape(row); c", pause="breakpoint()", call=call, **environment)
    line = 14 if sys.version_info >= (3, 13) else 15  # as in any function
    assert stops(output) == [("model.py", line, "kernel")] * 2
    assert "(0, np.float32(0.0))" in output
    assert "(1, np.float32(4.0), (2,))" in output


def test_next_follows_the_source(run):
    output = run("tbreak 15; c; n; n; n; n; n; n; q", launcher=("-m", "pdb"))
    assert lines_stopped_at(output)[1:8] == [15, 16, 17, 18, 20, 13, 14]


def test_step_enters_a_helper_and_nothing_else(run):
    output = run("tbreak 15; c; s; s; s; p x, k; s; p scaled; s; s; s; s; s; q", launcher=("-m", "pdb"))
    places = [(15, "kernel"), (16, "kernel"), (5, "weight"), (6, "weight"), (7, "weight"), (7, "weight")]
    places += [(17, "kernel"), (18, "kernel"), (20, "kernel"), (13, "kernel")]
    assert stops(output)[1:11] == [("model.py", *place) for place in places]
    assert "(np.float32(1.5), 2)" in output
    assert "np.float32(3.0)" in output


def test_post_mortem_lands_on_the_faulty_line(run):
    output = run("c; p e, index[e], share; q; q", last=7, launcher=("-m", "pdb"))
    assert "index 8 is out of bounds for axis 0 with size 3" in output
    assert stops(output)[1] == ("model.py", 15, "kernel")
    assert "(1, np.int32(7), np.float32(4.0))" in output


def test_coverage_sees_the_lines_that_ran(run, tmp_path):
    pytest.importorskip("coverage")
    run(launcher=("-m", "coverage", "run", "--branch"))
    run(launcher=("-m", "coverage", "json"))
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]["model.py"]
    assert report["missing_lines"] == [19]
    assert report["missing_branches"] == [[18, 19]]


def test_emulation_never_loads_llvm(run):
    call = "import sys; kernel(*args); kernel.trace(*args); print('llvmlite' in sys.modules)"
    assert run(call=call, HYBRID_EMULATE="1") == "False\n"


def test_compiled_breakpoint_warns_once_and_points_to_emulation(run):
    output = run(pause="breakpoint()", call="kernel(*args); print(kernel(*args))", launcher=("-W", "always"))
    assert len(re.findall(r"model.py:14: HybridWarning: .*emulate", output)) == 1
    assert output.startswith("12.5\n")
