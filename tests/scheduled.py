"""Runs a kernel with every legal transformation forced on, and holds it to the emulator's bits."""

from dataclasses import replace
from functools import cache

import numpy as np

from hybrid.api.kernel import variant, versions_of
from hybrid.codegen.machine import host
from hybrid.testing.agreement import using_threads

# What the scheduler believes of the machine. LLVM makes the code run on whichever this really is.
MACHINES = {
    "host": {},
    "avx512": {
        "vector_bytes": 64,
        "vector_registers": 32,
        "masked_memory": True,
        "cheap_masks": True,
        "converts_words": True,
    },
    "avx2": {
        "vector_bytes": 32,
        "vector_registers": 16,
        "masked_memory": True,
        "cheap_masks": False,
        "converts_words": False,
    },
    "neon": {"vector_bytes": 16, "vector_registers": 32, "masked_memory": False, "cheap_masks": False},
}


@cache
def eager(kernel, machine="host", cores=2, races=False, **limits):
    return variant(kernel, target=replace(host(), eager=True, cores=cores, races=races, **MACHINES[machine], **limits))


def copied(args):
    """Each array keeps its strides."""

    def copy(array):
        if array.base is None or array.flags.c_contiguous or not isinstance(array.base, np.ndarray):
            return array.copy("A")
        offset = array.ctypes.data - array.base.ctypes.data
        return np.ndarray(array.shape, array.dtype, array.base.copy("A"), offset, array.strides)

    return [copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def bits(value):
    array = np.asarray(value)
    return (
        array.dtype,
        array.shape,
        np.where(array != array, np.zeros_like(array), array).tobytes(),
        (array != array).tobytes(),
    )


def native(kernel, *args):
    """The code that serves these arguments."""
    return versions_of(kernel).call_for(args, {}, native=True).native


def agree(kernel, *args, threads=3):
    """Returns how often each fast path ran in this call."""
    ours, theirs = copied(args), copied(args)
    code = native(kernel, *ours)
    before = code.tallies()
    with using_threads(threads):
        got = kernel(*ours)
    expected = kernel.emulate(*theirs)
    for mine, other in zip((got, *ours), (expected, *theirs), strict=True):
        assert mine is other is None or bits(mine) == bits(other)
    return {label: count - before[label] for label, count in code.tallies().items() if count > before[label]}


def fired(kernel, *args):
    return {decision.transformation for decision in native(kernel, *args).lowered.report.decisions}


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)
