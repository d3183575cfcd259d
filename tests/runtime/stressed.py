"""Kernels and gauges for the tests of faults, most of which run in a process of their own."""

import os
import time
from dataclasses import replace

import numpy as np

from hybrid import allocate, hybrid, output_tensor
from hybrid.api.kernel import variant
from hybrid.codegen.machine import host


def threaded(function):
    return variant(hybrid(function), target=replace(host(), eager=True))


@threaded
def scatter(values, index, size):
    out = output_tensor((size, values.shape[1]), values.dtype)
    for i in range(values.shape[0]):
        for f in range(values.shape[1]):
            out[index[i], f] += values[i, f]
    return out


def scatter_is_right(seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    values, index = rng.random((2000, 8)).astype(dtype), rng.integers(0, 50, 2000)
    expected = np.zeros((50, 8), dtype)
    np.add.at(expected, index, values)
    return np.array_equal(scatter(values, index, 50), expected)


@hybrid
def endless(state):
    scratch = allocate((state.shape[0],), "float64")
    while state[0] >= 0:
        scratch[0] = state[0] * 0.5 + 1
        state[0] = scratch[0]


@threaded
def long_rows(state, steps):
    """The first row is quick, so a caller that takes it is then left waiting for its workers."""
    for i in range(state.shape[0]):
        for _ in range(steps * i):
            state[i] = state[i] * 0.5 + 1


def wait_for_cpu(thread):
    """Returns once the thread has computed for a while, which it can only have done in its kernel."""
    clock = time.pthread_getcpuclockid(thread.ident)
    while time.clock_gettime(clock) < 0.02:
        time.sleep(0.005)


def threads_alive():
    return len(os.listdir("/proc/self/task"))


def resident_kib():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024
