"""Forward and backward through five kernels, and what a call on tensors costs, beside PyTorch's own."""

from __future__ import annotations

import ctypes
import re
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.inputs import normal
from benchmarks.timing import ms, race, table
from hybrid import hybrid

FLOOR, MEAN = 1.3, 4.0
_BATCH = 1000  # one tiny call is too short for the clock


def _steps(name: str) -> dict[str, Callable[[], object]]:
    """For each contestant, a call that gives the gradient of every float argument."""
    import torch

    from benchmarks import training_kernels

    args = getattr(training_kernels, f"{name}_args")()
    tensors = [torch.from_numpy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    active = [tensor.requires_grad_() for tensor in tensors[:2]]
    functions = {"ours": getattr(training_kernels, name), "torch": getattr(training_kernels, f"{name}_torch")}
    seed = normal(*functions["ours"](*args).shape)
    steps = {
        who: lambda function=function: torch.autograd.grad(function(*tensors), active, torch.from_numpy(seed))
        for who, function in functions.items()
    }
    if peers.installed("jax"):
        from benchmarks import training_jax

        steps["jax"] = training_jax.step(name, args, seed)
    return steps


def _peak_megabytes(step: Callable[[], object]) -> str:
    """How far one call raises the resident memory of the process. Needs Linux and its C library."""

    def status(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def rise() -> int:
        time.sleep(0.1)
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before = status("VmRSS")
        step()
        return status("VmHWM") - before

    try:
        return f"{max(rise() for _ in range(3)) / 1024:.0f}"  # what a peer frees late can hide a rise
    except (AttributeError, OSError):
        return ""


@hybrid
def add_rows(values, index, size):
    out = np.zeros((size, values.shape[1]), values.dtype)
    for e in range(len(index)):
        for f in range(values.shape[1]):
            out[index[e], f] += values[e, f]
    return out


def _tiny_calls() -> None:
    import torch

    from hybrid import ops
    from hybrid.torch import scatter_add

    out, index = torch.zeros(2, 3), torch.tensor([0, 1, 0, 1])
    calls = {
        "`index_add`": lambda values: out.index_add(0, index, values),
        "a kernel": lambda values: add_rows(values, index, 2),
        "`hybrid.torch.scatter_add`": lambda values: scatter_add(out, 0, index, values),
        "`ops.scatter`": lambda values: ops.scatter(out.clone(), index, values),
    }
    columns = []
    for requires_grad in False, True:
        values = torch.ones(4, 3, requires_grad=requires_grad)
        for call in calls.values():
            call(values)
        # One by one, since `race` drops a contestant that is far behind.
        batches = {who: partial(timeit.timeit, partial(call, values), number=_BATCH) for who, call in calls.items()}
        seconds = [race({who: batch}, rounds=3)[who] / _BATCH for who, batch in batches.items()]
        columns += [f"{each * 1e6:.3g}" for each in seconds], [f"{each / seconds[0]:.1f}" for each in seconds]
    header = "A call on 4 x 3 values", "µs", "Times `index_add`", "With autograd, µs", "Times `index_add`"
    table(header, zip(calls, *columns, strict=True))


def _after_an_operator() -> None:
    import torch

    from benchmarks.training_kernels import recur, recur_args

    args, other = [*map(torch.from_numpy, recur_args())], torch.ones(1 << 16)
    times: dict[bool, list[float]] = {False: [], True: []}
    for follows in (False, True) * 5:
        time.sleep(0.1)  # until PyTorch's threads have stopped spinning
        for _ in range(40):
            if follows:
                other.exp_().zero_()
            start = time.perf_counter()
            recur(*args)
            times[follows].append(time.perf_counter() - start)
    alone, after = map(statistics.median, times.values())
    print(f"Right after a threaded PyTorch operator, `recur` takes {after / alone:.2f} of its time alone.\n")


def main() -> bool:
    """Whether our gradients were right."""
    if not peers.installed("torch"):
        return True
    from benchmarks.training_kernels import NAMES

    ratios, wrong = [], []

    def row(name: str) -> list[str]:
        steps = _steps(name)
        gradients = {who: [np.asarray(each) for each in step()] for who, step in steps.items()}
        marks = {
            who: " (wrong)"
            * any(
                np.linalg.norm(a - b) > 1e-4 * np.linalg.norm(b) for a, b in zip(own, gradients["torch"], strict=True)
            )
            for who, own in gradients.items()
        }
        del gradients
        seconds = race(steps, rounds=5)
        ratios.append(seconds["torch"] / seconds["ours"])
        wrong.append(marks["ours"])
        times = [ms(seconds[who]) + marks[who] if who in steps else "" for who in ("ours", "torch", "jax")]
        peaks = [_peak_megabytes(steps[who]) if who in steps else "" for who in ("ours", "torch", "jax")]
        return [name, *times, f"{ratios[-1]:.2f}", *peaks]

    header = "Forward and backward", "Ours, ms", "PyTorch, ms", "JAX, ms", "Ratio to PyTorch"
    table((*header, "Ours, MiB", "PyTorch, MiB", "JAX, MiB"), map(row, NAMES))
    print(
        f"Geometric mean {statistics.geometric_mean(ratios):.2f}, with a target of {MEAN}, and of {FLOOR} for each.\n"
    )
    _tiny_calls()
    _after_an_operator()
    return not any(wrong)
