"""Says whether one program's derivatives are right."""

import zlib
from dataclasses import replace

import numpy as np

from hybrid import CompileError
from hybrid.api.kernel import variant
from hybrid.codegen.machine import host
from hybrid.ir import nodes as n
from hybrid.ir.traverse import find
from hybrid.ir.types import kind_of
from hybrid.testing.agreement import Trial
from hybrid.testing.gradients import GradientTrial
from tests.fuzz.judge import judge, refuse, require

# What reverse mode may do, and how that shows in the adjoint.
MECHANISMS = {
    "tape": lambda f: any(each.array.name.endswith("_tape") for each in find(f.body, n.Allocate)),
    "growing tape": lambda f: any(each.array.name.endswith("_tape") for each in find(f.body, n.Reserve)),
    "stack": lambda f: any(each.array.name == "shapes" for each in find(f.body, n.Allocate)),
    "arena": lambda f: any(view.opaque for view in find(f.body, n.View)),
    "counted loop": lambda f: any(loop.var.name == "while_back" for loop in find(f.body, n.For)),
    "undone store": lambda f: any(each.array.name.startswith("old") for each in find(f.body, n.Allocate)),
    "winners": lambda f: any(each.array.name == "winner" for each in find(f.body, n.Allocate)),
    "second order": lambda f: False,  # noted where it is tried
}


def judge_slopes(program, native=True):
    """The status is "wrote" if finite differences confirmed a slope other than zero."""
    return judge(program, native, _check_slopes)


def _check_slopes(program, kernel, args, verdict, native):
    try:
        trial = Trial(variant(kernel, target=replace(host(), **program.target)), args, {}).gradients()
    except CompileError as error:
        refuse(program, kernel, args, verdict, error)
        return
    verdict.status = "idle"
    trial.inputs = [_tamed(value, trial.random) for value in trial.inputs]
    try:
        require("slope", trial.wrong_slope())
    except CompileError as error:
        if not program.features:
            raise
        refuse(program, kernel, args, verdict, error)
        return
    if not trial.compared:
        return
    verdict.status = "wrote"
    adjoint = trial.wide.adjoint(trial.varied, trial.outputs)
    verdict.fired = {name for name, shows in MECHANISMS.items() if shows(adjoint.function)}
    lot = zlib.crc32(program.text.encode())
    require("bits", native and lot % 3 == 0 and trial.other_bits(program.threads))
    if lot % 4 == 0 and (values := trial.values(trial.wide, trial.inputs)):
        verdict.fired.add("second order")
        second = GradientTrial(adjoint, adjoint.outlined(trial.inputs) + trial.direction(values))
        require("second slope", second.wrong_slope())


def _tamed(value, random):
    """Beside a huge number, or an infinity, rounding swallows the steps of finite differences."""
    array = np.asarray(value)
    if kind_of(array.dtype) != "f":
        return value
    return np.where(abs(array) < 1e3, array, random.uniform(-4, 4, array.shape)).astype(array.dtype)
