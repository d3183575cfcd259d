"""Runs one program in every way there is, and says whether they agree."""

import re
import traceback
import warnings
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from hybrid import CompileError, ScheduleError, from_source
from hybrid.api.kernel import variant, versions_of
from hybrid.base.copies import fresh_copy
from hybrid.base.kernels import recipe_of
from hybrid.codegen.machine import host
from hybrid.emulator import emulator_for
from hybrid.ir.report import SERIAL
from hybrid.printer import optimized_script, script_of
from hybrid.testing.agreement import Trial, using_threads
from hybrid.testing.departures import possible_departures
from hybrid.testing.outcomes import difference, differing, observe
from tests.fuzz.guards import Guarded, read_only_around
from tests.fuzz.stores import stored_bytes

# `script()` refuses some of these as arguments and results.
_UNSPELLABLE = frozenset(("lists", "dicts and sets", "records", "None"))


@dataclass
class Verdict:
    """`status` is "wrote", "idle", "raised", "refused" or, if the generator slipped, "invalid"."""

    status: str = "invalid"
    kind: str = ""  # of failure, which shrinking must keep
    failure: str = ""
    departs: bool = False  # from plain Python, in a listed way
    fired: set = field(default_factory=set)
    ran: set = field(default_factory=set)


class _Failure(Exception):
    pass


def judge(program, native=True, cross_check=None):
    """Without `native`, nothing that is run can crash the process. `cross_check` replaces the checks of values."""
    verdict = Verdict()
    with warnings.catch_warnings(action="ignore"):
        try:
            kernel = from_source(program.text).with_options(cache=False, **program.options)
            args = kernel.__wrapped__.__globals__["arguments"]()
        except Exception as error:
            return replace(verdict, failure=repr(error))
        try:
            (cross_check or _cross_check)(program, kernel, args, verdict, native)
        except _Failure as failure:
            verdict.kind, verdict.failure = failure.args
        except Exception as error:
            verdict.kind = f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
            verdict.failure = traceback.format_exc(limit=-6)
    return verdict


def require(kind, found):
    if found:
        raise _Failure(kind, found)


def refuse(program, kernel, args, verdict, error):
    """That is a failure if the program is meant to be supported, and plain Python can run it."""
    verdict.status, verdict.failure = "refused", str(error)
    if program.exact and not observe("plain Python", lambda: kernel.py_func(*fresh_copy(args)), {}).error:
        raise _Failure(f"refused: {re.sub('`.*?`', '', error.message)}", str(error))


def _cross_check(program, kernel, args, verdict, native):
    try:
        trial = Trial(kernel, args, {})
    except CompileError as error:
        refuse(program, kernel, args, verdict, error)
        return
    verdict.status = "raised" if trial.emulated.error else "wrote" if _wrote(trial, args) else "idle"
    found, departures = trial.python_difference()
    if program.exact and departures:  # only those that the run is known to have met
        departures = possible_departures(replace(trial.function, body=()), trial.emulated)
    verdict.departs = bool(departures)
    require("plain Python", not departures and found)
    _check_script(program, trial, args)
    at_once = trial.emulated_by("array expressions by NumPy", emulator_for(trial.function, least_at_once=1))
    require("wholesale", difference(trial.emulated, at_once))

    eager = _scheduled(variant(kernel, target=replace(host(), eager=True, **program.target)), program.schedule, trial)
    compiled = versions_of(eager).call_for(args, {}, native=True).version.native if native else None
    optimized = compiled.optimized if native else [*trial.stages(eager)][-1][1]
    optimized_script(optimized)
    with using_threads(program.threads[-1]):
        if found := trial.difference(trial.after_pass("the optimised IR", optimized)):
            raise _Failure("passes", f"{found}\n{trial.blame(eager, program.threads[-1])}")
        stored = None if trial.emulated.error else _check_stores(kernel, args, trial.function, optimized)
    if not native:
        return
    verdict.fired = {decision.transformation for decision in compiled.lowered.report.decisions}
    verdict.fired |= {"unshelve"} if program.features and _unshelves(trial, eager) else set()
    verdict.fired |= {f"schedule().{step.kind}" for step in recipe_of(eager).steps}
    for position, threads in enumerate(program.threads):
        memory = Guarded(at_end=position != 1)
        outcome = trial.compiled(eager, threads, memory.copy)
        if found := trial.difference(outcome):
            raise _Failure("compiled", f"{found}\n{trial.blame(eager, threads)}")
        require("stray write", not memory.gaps_are_intact() and f"{outcome.label} writes between the elements")
    grain = 8 if ".view(" in program.text else 1  # a store to part of an element must not misalign the argument
    for at_end in (False, True) if stored and not trial.tolerance else ():
        outcome = trial.compiled(eager, program.threads[-1], read_only_around(stored, at_end, grain))
        require("compiled", trial.difference(outcome))
    eager.explain(*args)
    tallies = compiled.tallies().items()
    verdict.ran = {"serial fallback" if label.startswith(SERIAL) else label for label, count in tallies if count}


def _unshelves(trial, kernel):
    pairs = pairwise(trial.stages(kernel))
    return next(after is not before for (_, before), (name, after) in pairs if name == "unshelve")


def _check_stores(kernel, args, serial, optimized):
    """An element of an argument is stored to only if the serial run does so. Gives what that run stores."""
    allowed, made = (stored_bytes(kernel, args, function) for function in (serial, optimized))
    if any((ours & ~theirs).any() for ours, theirs in zip(made, allowed, strict=True)):
        raise _Failure("passes", "the optimised IR stores to an element of an argument that the serial run does not")
    return allowed


def _scheduled(kernel, steps, trial):
    """Keeps those of the steps that are not refused."""
    for method, arguments in steps:
        try:
            candidate = getattr(kernel.schedule(), method)(*arguments).build()
            list(trial.stages(candidate))
        except ScheduleError:
            continue
        kernel = candidate
    return kernel


def _wrote(trial, args):
    before = trial.run("nothing", lambda *_: None).values
    return any(
        differing(np.asarray(before[name]), np.asarray(value)).any() if name in before else np.any(value)
        for name, value in trial.emulated.values.items()
        if value is not None
    )


def _check_script(program, trial, args):
    version = versions_of(trial.kernel).call_for(args, {}).version
    try:
        text = script_of(version.translation, trial.kernel.__wrapped__, args)
    except CompileError as error:
        if _UNSPELLABLE.isdisjoint(program.features) or not error.message.startswith("a script cannot spell"):
            raise
        return
    try:
        outcome = trial.run("its script", from_source(text).emulate)
    except CompileError as error:
        raise _Failure("script", f"its script is refused: {error}\n{text}") from None
    found = difference(trial.emulated, outcome)
    if not found and type(outcome.error) is not type(trial.emulated.error):
        found = f"its script raises {outcome.error!r}, not {trial.emulated.error!r}"
    require("script", found and f"{found}\n{text}")
