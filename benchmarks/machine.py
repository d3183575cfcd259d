"""What the benchmarks ran on, and the limits of that machine."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

import hybrid
from benchmarks.timing import race

_STREAM_BYTES = 256 << 20  # well past the caches
_MATRIX = 1536
_TRIES = 15


def description() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = []
    for package in ("numpy", "llvmlite", "torch", "jax", "numba", "spconv"):
        try:
            versions.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            versions.append(f"{package} is not installed (skipped)")
    return (
        f"{names[0] if names else platform.processor() or platform.machine()}, {os.cpu_count()} CPUs, "
        f"{hybrid.get_num_threads()} threads, {platform.system()}. "
        f"Python {platform.python_version()}, {', '.join(versions)}."
    )


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    flops_per_second: float

    def __str__(self) -> str:
        return (
            f"Measured in this run: {self.bytes_per_second / 1e9:.1f} GB/s of memory bandwidth (the better of a copy "
            f"and an update in place), and {self.flops_per_second / 1e9:.0f} GFLOP/s (a float32 BLAS matrix product, "
            "which fuses its multiplications and additions)."
        )

    def share(self, moved_bytes: int, flops: int, seconds: float) -> str:
        """How near a run came to whichever limit binds it."""
        memory, arithmetic = moved_bytes / self.bytes_per_second, flops / self.flops_per_second
        return f"{max(memory, arithmetic) / seconds:.0%} of {'bandwidth' if memory >= arithmetic else 'arithmetic'}"


def _best_seconds(calls: dict[str, Callable[[], object]]) -> float:
    """A limit is what the machine does at its best, not on average."""
    return min(seconds for _ in range(_TRIES) for seconds in race(calls, rounds=1).values())


def measure_limits() -> Limits:
    """Both probes are NumPy's code, so that the compiler is not its own yardstick."""
    threads = hybrid.get_num_threads()
    source, target = (np.array_split(np.ones(_STREAM_BYTES // 4, np.float32), threads) for _ in range(2))
    with ThreadPoolExecutor(threads) as pool:

        def on_all_threads(function: Callable[..., object], *parts: object) -> Callable[[], object]:
            return lambda: list(pool.map(function, *parts))

        streams = {
            "copy": on_all_threads(np.copyto, target, source),
            "update": on_all_threads(np.negative, target, target),
        }
        stream_seconds = _best_seconds(streams)
    a, b, product = np.ones((3, _MATRIX, _MATRIX), np.float32)
    product_seconds = _best_seconds({"product": lambda: np.matmul(a, b, out=product)})
    return Limits(2 * _STREAM_BYTES / stream_seconds, 2 * _MATRIX**3 / product_seconds)
