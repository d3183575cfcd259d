"""Compiled code stores to an element of an argument only if the serial run does: another thread may be using it.

All that lies before or after the stored elements is read-only, so a store of an unchanged value is a crash.
"""

import pytest

from tests.fuzz.draft import HEADER
from tests.fuzz.programs import Program
from tests.scheduled import MACHINES

# Each kernel's body, its arguments, and a transformation that must have been tried on it.
KERNELS = {
    "private copies": (
        "for i in range(len(x)):\n    out[1, x[i]] += 1",
        "np.arange(500) % 7 + 3, np.zeros((3, 20), np.int64)",
        "thread_private",
    ),
    "private maxima": (
        "for i in range(len(x)):\n    out[x[i]] = max(out[x[i]], i)",
        "np.arange(500) % 7 + 3, np.zeros(20, np.int64)",
        "thread_private",
    ),
    "a flag that is never raised": (
        "for i in range(len(x)):\n    if x[i] > 1:\n        out[0] = 1",
        "np.zeros(100), np.zeros(1, np.int64)",
        "promote",
    ),
    "sums of no terms": (
        "for i in range(len(out)):\n    for k in range(x[i]):\n        out[i] += k",
        "np.array([0, 0, 3, 2, 0, 0]), np.zeros(6)",
        "promote",
    ),
    "a condition in lanes": (
        "for i in range(len(x)):\n    if x[i] > 0:\n        out[i] = x[i]",
        "np.float32(abs(np.arange(77) - 40) < 7), np.zeros(77, np.float32)",
        "vectorize",
    ),
    "a tail": (
        "for i in range(3, len(x) - 2):\n    out[i] += x[i]",
        "np.ones(77, np.float32), np.zeros(77, np.float32)",
        "vectorize",
    ),
    "a tile that skips its terms": (
        "for i in range(len(x)):\n    for j in range(out.shape[1]):\n        for k in range(x.shape[1]):\n"
        "            if x[i, k] > 0:\n                out[i, j] += x[i, k] * j",
        "np.eye(9, 2, -3, np.float32), np.zeros((9, 37), np.float32)",
        "promote",
    ),
}


@pytest.mark.parametrize("machine", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize("name", KERNELS)
def test_untouched_elements_are_not_stored_to(worker, name, machine):
    body, arguments, transformation = KERNELS[name]
    kernel = "def kernel(x, out):\n    " + body.replace("\n", "\n    ")
    text = f"{HEADER}\ndef arguments():\n    return {arguments}\n\n{kernel}\n"
    verdict = worker.judge(Program(text, target=MACHINES[machine], threads=(1, 3)))
    assert verdict.status in ("wrote", "idle") and not verdict.kind, verdict.failure
    assert transformation in verdict.fired
