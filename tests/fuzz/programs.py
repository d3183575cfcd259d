"""Whole programs, from a seed or as a Hypothesis strategy."""

from dataclasses import dataclass, field
from random import Random

from hypothesis import strategies as st

from tests.fuzz.grammar import Writer
from tests.fuzz.idioms import IDIOMS, SENSITIVE_IDIOMS


@dataclass(frozen=True)
class Program:
    text: str  # defines `arguments()` and `kernel`
    options: dict = field(default_factory=dict)
    target: dict = field(default_factory=dict)  # changes to the host's, which is also made eager
    threads: tuple = (1, 3)
    schedule: tuple = ()  # of (method, arguments)

    def __repr__(self):
        settings = "".join(f", {name}={value!r}" for name, value in vars(self).items() if name != "text" and value)
        return f'Program(\n"""\n{self.text}"""{settings})'


def write_program(random):
    w = Writer(random)
    options = {}
    if w.chance(0.06):
        options["fastmath"] = w.plain = True
        w.float, w.mixed, w.mischief = w.pick("float32", "float64"), False, 0
    if w.chance(0.07):
        options["wraparound"] = True
    for _ in range(w.pick(1, 1, 1, 1, 2)):
        if w.plain:
            w.pick(*IDIOMS)(w)
        elif w.chance(0.35):
            w.statements(depth=w.pick(2, 3, 3, 4))
        elif w.chance(0.08):  # a batch, or steps in time
            with w.loop(w.new_sizes("tiny")[0]):
                w.pick(*IDIOMS)(w)
        else:
            w.pick(*IDIOMS, *SENSITIVE_IDIOMS)(w)
    target = {"cores": w.pick(2, 2, 64), "vector_bytes": w.pick(16, 32, 64), "vector_registers": w.pick(16, 32)}
    target["masked_memory"] = w.chance(0.6)
    target["cheap_masks"] = target["masked_memory"] and w.chance(0.5)
    if w.chance(0.3):
        target["cache_bytes"] = w.pick(256, 4096)
    threads = (1, w.pick(2, 3, 4), w.pick(2, 3, 5, 7, 9))
    return Program(w.text(), options, target, threads)


def program_from(seed):
    return write_program(Random(seed))


programs = st.randoms(use_true_random=False).map(write_program)
