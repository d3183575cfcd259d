"""Finds the state that a generator, or a function of `np.random` or of `random`, draws from."""

from __future__ import annotations

import os
import random
import threading
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.codegen.system import at_fork
from hybrid.frontend.objects import attributes
from hybrid.frontend.operations.variables import reading_inputs
from hybrid.frontend.random import methods
from hybrid.frontend.random.engines import LAYOUTS, OWN, POSITION, TWISTER_WORDS
from hybrid.frontend.random.lending import borrowed, engine_of
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.inputs import Unusable
from hybrid.frontend.state.values import Group, Known, Record, Value, is_kind

_ENGINES = {getattr(np.random, name): name for name in LAYOUTS}
_NUMPYS_GLOBAL: Any = getattr(np.random.mtrand.rand, "__self__")  # noqa: B009  # the stubs make it a plain function
_PYTHONS_GLOBAL: Any = getattr(random.getstate, "__self__")  # noqa: B009
_SYNONYMS = {"ranf": "random_sample", "sample": "random_sample"}


def lend(cx: Context, position: int) -> Value:
    inputs = cx.inputs
    owner, name = inputs.objects[position], inputs.probes[position].name
    engine = inputs.pin(f"type({name}.bit_generator)", p.Derived(_engine_class, (position,))).value
    if engine not in _ENGINES:
        raise Unusable(f"`{name}` draws from a {engine.__name__}, which a kernel cannot use: use {', '.join(LAYOUTS)}")
    for at, stream in inputs.returned.items():
        source = inputs.probes[at].source
        if is_kind(stream, methods.Stream) and isinstance(source, p.Derived):
            sharing = inputs.pin(name, p.Derived(_what_is_shared, (position, *source.parents))).value
            if sharing == "all":
                return stream
            if sharing == "engine":
                raise Unusable(f"`{name}` and `{inputs.probes[at].name}` share a bit generator: use only one of them")
    source = p.Derived(borrowed, (position,))
    kind = methods.Generator if isinstance(owner, np.random.Generator) else methods.RandomState
    kind = methods.GeneratorInNumba if kind is methods.Generator and cx.numba else kind
    stream = Group(kind, (inputs.load(name, source), Known(_ENGINES[engine])))
    inputs.returned[inputs.position(source)] = stream
    return stream


def _engine_class(owner: object) -> type:
    return type(engine_of(owner))


def _what_is_shared(owner: object, other: object) -> str:
    return "all" if owner is other else "engine" if engine_of(owner) is engine_of(other) else ""


def _unseeded() -> Any:
    words = np.zeros(OWN + TWISTER_WORDS, np.uint64)
    words[POSITION], words[OWN:] = TWISTER_WORDS, np.frombuffer(os.urandom(4 * TWISTER_WORDS), np.uint32)
    return words


class _NumbaStates(threading.local):
    """As in Numba, each thread and each forked process starts from the system's entropy."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.numpy, self.python = _unseeded(), _unseeded()


_numba_states = _NumbaStates()
at_fork(after_in_child=_numba_states.renew)


def _numba_stream(cx: Context, kind: type[methods.Stream], name: str, attribute: str) -> Value:
    inputs = cx.inputs
    source = p.Attribute(inputs.position_of(Known(_numba_states)), attribute)
    words = inputs.load(name, source)
    inputs.lent[inputs.position(source)] = name
    return Group(kind, (words, Known("MT19937")))


def method_for(cx: Context, function: Known | Record, target: Any) -> Value:
    """The method of a stream that a call of `target` comes down to."""
    inputs, owner, name = cx.inputs, getattr(target, "__self__", None), target.__name__
    owner = owner if isinstance(owner, np.random.Generator | np.random.RandomState | random.Random) else _NUMPYS_GLOBAL
    is_global = owner is _NUMPYS_GLOBAL or owner is _PYTHONS_GLOBAL
    if isinstance(function, Record):  # of which only the class is known
        inputs.pin(name, p.Attribute(function.probe, "__func__"))
        inputs.pin(name, p.Derived(_is_of_numpy_or_python, (function.probe,)))
    if isinstance(owner, random.Random):
        if not (cx.numba and is_global):
            raise cx.error(
                f"`{name}` of the module `random` cannot be called in a kernel",
                "Pass in `np.random.default_rng()`, or use `np.random` or `random_at`.",
            )
        return attributes.attribute(cx, _numba_stream(cx, methods.PythonInNumba, "random", "python"), name)
    with reading_inputs(cx):
        if not is_global:
            stream = inputs.attribute(inputs.position_of(function), "__self__")
        elif cx.numba:
            stream = _numba_stream(cx, methods.NumPyInNumba, "np.random", "numpy")
        else:
            stream = inputs.load("np.random", p.Itself(owner))
    return attributes.attribute(cx, stream, _SYNONYMS.get(name, name))


def _is_of_numpy_or_python(method: Any) -> tuple[bool, bool]:
    return method.__self__ is _NUMPYS_GLOBAL, method.__self__ is _PYTHONS_GLOBAL
