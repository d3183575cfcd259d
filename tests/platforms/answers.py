"""What the emulator gives on one machine, in a file, and whether native code gives the same on another."""

import pickle
import platform
import runpy
import sys
import warnings
from dataclasses import replace
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybrid import CompileError, from_source
from hybrid.api.kernel import variant
from hybrid.base.copies import arrays_in
from hybrid.codegen.loading import interpreter
from hybrid.codegen.machine import host
from hybrid.testing.agreement import Trial, using_threads
from hybrid.testing.outcomes import Outcome, difference, observe

CASES = Path(__file__).parent.parent / "frontend" / "cases"
MAX_LINES = 16  # of a fuzzed kernel, since QEMU compiles fifteen times as slowly
OWN_FIELDS = ("fuel", "max_layouts", "races", "least_piece", "scratch_bytes")  # of a target: those of no machine
IS_PLATFORM = {
    "aarch64": lambda: platform.machine() == "aarch64" and host().vector_bytes == 16,
    "windows": lambda: sys.platform == "win32",
    "free-threaded": lambda: not sys._is_gil_enabled() and "gate" in interpreter.gate_files(),
    "without-gate": lambda: not interpreter.gate_files(),
}


class Job(NamedTuple):
    name: str  # of a case, or a seed
    text: str = ""
    options: dict | None = None
    target: dict | None = None

    def kernel_and_arguments(self):
        """The second makes them anew each time, since a copy would lose their overlaps."""
        if not self.text:
            file, name = self.name.split(".")
            return cases_in(file)[name].with_options(cache=False), cases_in(file)[f"{name}_args"]
        kernel = from_source(self.text).with_options(cache=False, **self.options)
        return variant(kernel, target=replace(host(), eager=True, **self.target)), kernel.py_func.__globals__[
            "arguments"
        ]


@cache
def cases_in(file):
    return runpy.run_path(str(CASES / f"{file}.py"))


def floats_in(args):
    return [array for _, array in arrays_in(args, "") if array.dtype.kind == "f" and array.flags.writeable]


def outcome(label, function, args):
    """In a form that any process can load."""
    found = observe(label, lambda: (function(*args), [*args]), {})
    kept = {name: value for name, value in found.values.items() if type(value).__module__ in ("numpy", "builtins")}
    values = {
        name: value
        for name, value in kept.items()
        if isinstance(value, np.ndarray | np.generic | int | float | complex | str | set)
    }
    return Outcome(label, values, found.error and Exception(repr(found.error)), found.printed)


def fuzzed(seed):
    """None for a program that is long or refused, or whose answer is not fixed."""
    from tests.fuzz.programs import mixed_from

    program = mixed_from(seed)
    if program.kernel_lines > MAX_LINES or program.options.get("fastmath"):
        return None
    job = Job(
        f"seed {seed}", program.text, program.options, {k: v for k, v in program.target.items() if k in OWN_FIELDS}
    )
    kernel, arguments = job.kernel_and_arguments()
    try:
        trial = Trial(kernel, arguments(), {})
    except CompileError:
        return None
    return None if any(mask.any() for mask in trial.undefined.values()) else job


def record(file, programs, seed):
    with warnings.catch_warnings(action="ignore"):
        names = [(path.stem, name) for path in sorted(CASES.glob("*.py")) for name in cases_in(path.stem)]
        jobs = [Job(f"{stem}.{name}") for stem, name in names if f"{name}_args" in cases_in(stem)]
        jobs += islice(filter(None, map(fuzzed, count(seed))), programs)
        pairs = [(job, *job.kernel_and_arguments()) for job in jobs]
        label = f"the emulator on {platform.system()} {platform.machine()}"
        answers = [(job, floats_in(args()), outcome(label, kernel.emulate, args())) for job, kernel, args in pairs]
    file.write_bytes(pickle.dumps(answers))


def replay(file, share, shares, expected_platform):
    """Gives whether any differ."""
    failures, pairs = 0, pickle.loads(file.read_bytes())[share::shares]
    for job, floats, expected in pairs:
        with warnings.catch_warnings(action="ignore"):
            kernel, arguments = job.kernel_and_arguments()
        for threads in 1, 3:
            for own, recorded in zip(floats_in(args := arguments()), floats, strict=True):
                own[...] = recorded  # NumPy's own draws depend on the system's logarithm
            with using_threads(threads):
                found = outcome(f"native code on {threads} threads", kernel, args)
            if problem := ("InternalError" in str(found.error) and found.error) or difference(expected, found):
                print(f"{job.name}: {problem}", flush=True)
                failures += 1
                break
    assert not expected_platform or IS_PLATFORM[expected_platform](), f"this is not {expected_platform}"
    programs = sum(bool(job.text) for job, *_ in pairs)
    print(
        f"{len(pairs) - programs} cases and {programs} fuzzed programs on {host().triple}, of which {failures} differ"
    )
    return bool(failures)
