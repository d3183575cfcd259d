"""Code must load wherever the address space happens to have room."""

import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="counts on how Linux places mappings")
@pytest.mark.parametrize("debug", [False, True])
def test_a_kernel_loads_when_the_only_holes_lie_far_apart(run_python, debug):
    printed = run_python(f"""
        import mmap
        import numpy as np
        from hybrid import hybrid

        @hybrid(debug={debug})
        def scale(x):
            return np.sin(x) * 0.3 + 1.7

        def mapped(size):
            return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8)

        scale(np.zeros(9, np.int8))
        kept = []
        for dtype, pages in (np.float32, 1), (np.float64, 2), (np.int32, 3), (np.int16, 4):
            hole, large = mapped(pages * mmap.PAGESIZE), mapped(3 << 30)
            kept.append(large)
            for size in 1 << 24, 1 << 20, 1 << 16, mmap.PAGESIZE:  # fills every other hole above it
                for _ in range(500):
                    kept.append(mapped(size))
                    if kept[-1].ctypes.data < large.ctypes.data:
                        break
            del hole
            print(round(float(scale(np.zeros(9, dtype))[8]), 3))
    """)
    assert printed.split() == ["1.7"] * 4
