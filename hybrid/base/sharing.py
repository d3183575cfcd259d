"""Once PyTorch is loaded, kernels take its thread count, and run on its OpenMP threads.

Those keep spinning for a while after each of its operators, so threads of our own would have to fight for the cores.
"""

from __future__ import annotations

import ctypes
from typing import Any

from hybrid.codegen.system import may_be_forked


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
    return (0, 0) if may_be_forked() else (start, number)  # a team that the parent started would never answer
