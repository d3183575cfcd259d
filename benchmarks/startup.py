"""What it costs to import hybrid, and to get from the start of a process to a first result, beside Numba.

python -m benchmarks.startup
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 7
ROOT = Path(__file__).parent.parent

IMPORT = """
import time, numpy
start = time.perf_counter()
import hybrid
print(time.perf_counter() - start)
"""
FIRST_RESULT = """
import time, numpy as np
{imports}

@{decorator}
def scatter_add(values, index, size):
    out = np.zeros((size, values.shape[1]), values.dtype)
    for i in range(values.shape[0]):
        for f in range(values.shape[1]):
            out[index[i], f] += values[i, f]
    return out

values, index = np.ones((100, 8), np.float32), np.arange(100) % 10
start = time.perf_counter()
assert scatter_add(values, index, 10).sum() == 800
print(time.perf_counter() - start)
"""
COMPILERS = {
    "hybrid": FIRST_RESULT.format(imports="import hybrid", decorator="hybrid"),
    "numba": FIRST_RESULT.format(imports="import numba", decorator="numba.njit(cache=True)"),
}


def measure(source: str, folder: Path, cold: bool = False) -> tuple[float, float]:
    """The least seconds that the process took, and the least that it printed. A first run fills the caches."""
    script = folder / f"script{len(list(folder.iterdir()))}.py"
    script.write_text(source)
    # An installed package has its bytecode compiled, so let this one have it too.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"PYTHONPATH": str(ROOT), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    runs = []
    for turn in range(1 + REPEATS):
        cache = str(folder / f"{script.stem}-cache{turn if cold else 0}")
        # Where that is possible, hybrid has to find its folder as it does for users.
        own = "" if sys.platform == "linux" else cache
        environment |= {"XDG_CACHE_HOME": cache, "HYBRID_CACHE_DIR": own, "NUMBA_CACHE_DIR": cache}
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, "-u", script], env=environment, stdout=subprocess.PIPE) as process:
            assert process.stdout
            printed = float(process.stdout.readline())  # the time to exit does not count
            runs.append((time.perf_counter() - start, printed))
    return min(whole for whole, _ in runs[1:]), min(printed for _, printed in runs[1:])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        numpy_alone, _ = measure("import numpy; print(0)", folder)
        _, importing = measure(IMPORT, folder)
        print("| Start-up | Process start to result, ms | Of which the first call, ms |\n|---|--:|--:|")
        print(f"| Python and NumPy alone | {1e3 * numpy_alone:.0f} | |")
        for compiler, source in COMPILERS.items():
            for cold in (True, False) if importlib.util.find_spec(compiler) else ():
                whole, call = measure(source, folder, cold)
                print(f"| {compiler}, cache {'empty' if cold else 'warm'} | {1e3 * whole:.0f} | {1e3 * call:.0f} |")
        print(f"\n`import hybrid` adds {1e3 * importing:.0f} ms to NumPy's import.")


if __name__ == "__main__":
    main()
