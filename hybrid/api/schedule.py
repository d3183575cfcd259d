"""Manual loop transformations. They are checked when the kernel compiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

from hybrid.ir.errors import ScheduleError
from hybrid.ir.target import Step

if TYPE_CHECKING:
    from hybrid.api.kernel import Kernel

P = ParamSpec("P")
R = TypeVar("R")

_MAX_FACTOR = 1 << 20


class Schedule(Generic[P, R]):
    """Each method gives a new schedule. A loop is named by its variable: "i", or "i#2" for the second such."""

    def __init__(self, build: Callable[[tuple[Step, ...]], Kernel[P, R]], steps: tuple[Step, ...]) -> None:
        self._build, self._steps = build, steps

    def _then(self, step: Step) -> Schedule[P, R]:
        for names in step.loops, step.names:
            if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
                raise ScheduleError(f"{step.kind}: loops are named by distinct strings, not {names}")
        if not all(name.isidentifier() for name in step.names):
            raise ScheduleError(f"{step.kind}: new names must be identifiers, not {step.names}")
        return Schedule(self._build, (*self._steps, step))

    def split(self, loop: str, factor: int, *, names: tuple[str, str] | None = None) -> Schedule[P, R]:
        """An outer loop around an inner one of `factor` iterations, or fewer at the end.

        For "x" they are "x_outer" and "x_inner", unless `names` says otherwise.
        """
        if not hasattr(factor, "__index__") or not 1 <= factor <= _MAX_FACTOR:
            raise ScheduleError(f"split: the factor must be an integer from 1 to {_MAX_FACTOR}, not {factor!r}")
        names = names or _halves(loop)
        if isinstance(names, str) or len(names) != 2:
            raise ScheduleError(f"split: `names` must be two names, not {names!r}")
        return self._then(Step("split", (loop,), tuple(names), int(factor)))

    def fuse(self, outer: str, inner: str, *, name: str | None = None) -> Schedule[P, R]:
        """One loop for two that are directly nested. For "y" and "x" it is "y_x", unless `name` says otherwise."""
        return self._then(Step("fuse", (outer, inner), (name or f"{_stem(outer)}_{_stem(inner)}",)))

    def tile(
        self,
        outer: str,
        inner: str,
        outer_factor: int,
        inner_factor: int,
        *,
        names: tuple[str, str, str, str] | None = None,
    ) -> Schedule[P, R]:
        """Splits both loops and puts the two outer halves first. `names` are the four loops in their new order."""
        if names is not None and (isinstance(names, str) or len(names) != 4):
            raise ScheduleError(f"tile: `names` must be four names, not {names!r}")
        first, second = (names[::2], names[1::2]) if names else (_halves(outer), _halves(inner))
        halved = self.split(outer, outer_factor, names=first).split(inner, inner_factor, names=second)
        return halved.reorder(first[0], second[0], first[1], second[1])

    def reorder(self, *loops: str) -> Schedule[P, R]:
        """Nests these loops in this order, outermost first. Other loops keep their places."""
        if not loops:
            raise ScheduleError("reorder: name the loops, outermost first")
        return self._then(Step("reorder", loops))

    def vectorize(self, loop: str) -> Schedule[P, R]:
        """Runs its iterations in the lanes of vectors. It need not be innermost."""
        return self._then(Step("vectorize", (loop,)))

    def parallel(self, loop: str) -> Schedule[P, R]:
        """Shares it among threads, when there is enough work."""
        return self._then(Step("parallel", (loop,)))

    def unroll(self, loop: str) -> Schedule[P, R]:
        """For a loop of constant length, or the inner loop of a split."""
        return self._then(Step("unroll", (loop,)))

    def build(self) -> Kernel[P, R]:
        """A new kernel with this schedule."""
        return self._build(self._steps)


def _stem(loop: str) -> str:
    return str(loop).replace("#", "")


def _halves(loop: str) -> tuple[str, str]:
    return f"{_stem(loop)}_outer", f"{_stem(loop)}_inner"
