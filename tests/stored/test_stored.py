"""What users have saved from an earlier release keeps working: `script()` text, the C interface and pickles."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hybrid
from hybrid.base.kernels import recipe_of
from tests.stored import originals

HERE = Path(__file__).parent
RESULTS = {
    "scatter": np.array([[0, 2], [12, 16]], np.float32),
    "smooth": (np.array([12, 8, 8, 12], np.int16), originals.Range(np.int16(8), np.int64(0))),
    "collatz": (8, 0.5, True, np.uint8(203), np.float32(0.25)),
    "histogram": (np.array([1, 0, 0.5], np.float32), np.float32(0.5)),
}
PROGRAM = r"""
#include <stdio.h>
#include "histogram.h"

int main(void) {
    int32_t bins[] = {0, 2, 0};
    double ones[] = {1, 9, 1, 9, 1};
    uint64_t count = 0;
    int64_t three = 3, two = 2, one = 1;
    DLTensor values = {bins, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &three, NULL, 0};
    DLTensor weights = {ones, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &three, &two, 0};
    DLTensor total = {&count, {kDLCPU, 0}, 1, {kDLUInt, 64, 1}, &one, NULL, 0};
    DLManagedTensor *out;
    float first;
    HybridCall call = {0};
    if (hybrid_histogram(&values, &weights, 3, &total, 0x3800, true, &out, &first, &call) != HYBRID_OK) return 1;
    float *counts = out->dl_tensor.data;
    printf("%g %g %g, %g, %d\n", counts[0], counts[1], counts[2], first, (int)count);
    out->deleter(out);
    if (hybrid_histogram(&total, &weights, 3, &total, 0, true, &out, &first, NULL) != HYBRID_BAD_ARGUMENT) return 2;
    if (hybrid_histogram(&values, &weights, 2, &total, 0, true, &out, &first, &call) != HYBRID_KERNEL_ERROR) return 3;
    puts(call.message);
}
"""


@pytest.mark.parametrize("name", RESULTS)
def test_a_saved_script_still_loads(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "originals", originals)  # where the script gets its named tuple
    kernel, arguments = hybrid.from_source((HERE / f"{name}.script").read_text()), originals.ARGUMENTS[name]
    assert repr(kernel(*arguments)) == repr(kernel.emulate(*arguments)) == repr(RESULTS[name])


def test_a_pickled_variant_of_an_importable_kernel_still_loads():
    kernel = pickle.loads((HERE / "histogram.pickle").read_bytes())
    same = originals.histogram.with_options(wraparound=True).schedule().split("i", 2).build()
    assert recipe_of(kernel) == recipe_of(same)
    assert repr(kernel(*originals.ARGUMENTS["histogram"])) == repr(RESULTS["histogram"])


@pytest.fixture
def exported(tmp_path):
    if sys.platform != "linux":
        pytest.skip("export is for Linux")
    return originals.histogram.compile(*originals.ARGUMENTS["histogram"]).export(tmp_path)


def test_the_header_declares_what_it_did(exported):
    now, saved = (
        re.sub(r"(?s)/\*.*?\*/", "", path.read_text()).split() for path in (exported[1], HERE / "histogram.h")
    )
    assert now == saved


def test_a_program_written_against_the_saved_header_runs_with_a_new_object(exported, tool, tmp_path):
    code, header = exported
    header.unlink()
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([tool("gcc"), f"-I{HERE}", "main.c", code, "-lm", "-pthread"], cwd=tmp_path, check=True)
    printed = subprocess.run(["./a.out"], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert re.match(r"1 0 0\.5, 0\.5, 3\noriginals\.py:\d+: IndexError: .*index 2 is out of bounds", printed)
