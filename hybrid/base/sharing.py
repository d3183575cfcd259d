"""Once PyTorch is loaded, kernels take its thread count, and run on its OpenMP threads.

Those keep spinning for a while after each of its operators, so threads of our own would have to fight for the cores.
"""

from __future__ import annotations

import ctypes
from typing import Any

_FORKED_WITHOUT_EXEC = 0x40  # among the flags of a Linux process


def _is_forked() -> bool:
    """A team that the parent started would never answer. If we cannot tell, it may be so."""
    try:
        with open("/proc/self/stat", "rb") as file:
            return bool(int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    except (OSError, ValueError, IndexError):
        return True


def openmp_of(torch: Any) -> tuple[int, int]:
    """The addresses of `GOMP_parallel` and `omp_get_thread_num` in the library that it uses, or zeros."""
    try:
        library = ctypes.CDLL(torch._C.__file__)
        start, number = (
            ctypes.cast(function, ctypes.c_void_p).value or 0
            for function in (library.GOMP_parallel, library.omp_get_thread_num)
        )
    except (AttributeError, OSError):
        return 0, 0
    return (0, 0) if _is_forked() else (start, number)
