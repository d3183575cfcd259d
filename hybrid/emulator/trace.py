"""`kernel.trace(...)`: who wrote this element?"""

from __future__ import annotations

import io
import operator
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, Generic, TypeVar

import numpy as np

from hybrid.base.copies import fresh_copy
from hybrid.base.translation import Translation, assemble
from hybrid.emulator.recording import KEPT_WRITES, NonFinite, Recorder, RecordingProgram, Region, Write
from hybrid.emulator.runtime import NDArray
from hybrid.ir.errors import HybridWarning
from hybrid.ir.passes.expose_checks import expose_checks

R = TypeVar("R")


class Trace(Generic[R]):
    """One emulated call. Its methods take an argument or a result of that call, or a view of one."""

    def __init__(self, translation: Translation, inputs: Sequence[Any]) -> None:
        self._function = expose_checks(translation.function)
        self._inputs, self._before = inputs, fresh_copy(list(inputs))
        self._recorder = Recorder(inputs)
        self.result: R = assemble(translation.layout, RecordingProgram(self._function, self._recorder).run(*inputs))

    @property
    def first_nonfinite(self) -> NonFinite | None:
        """The first operation that made a NaN or an infinity, and did not just pass one on."""
        return self._recorder.first_nonfinite

    def counts(self, array: NDArray) -> NDArray:
        """How many times each element was written."""
        if isinstance(array, np.ndarray) and not array.size:
            return np.zeros(array.shape, np.int64)
        region = self._region(array)
        size = region.counts.itemsize
        start, strides = region.position(array, (0,) * array.ndim), [s // region.unit * size for s in array.strides]
        return np.ndarray(array.shape, np.int64, region.counts, start * size, strides).copy()

    def writes(self, array: NDArray, index: int | Sequence[int]) -> list[Write]:
        """The writes to `array[index]`, in order. If there were too many to keep, the call is repeated on copies."""
        steps = tuple(map(operator.index, index if isinstance(index, Sequence | np.ndarray) else [index]))
        if isinstance(array, np.ndarray):
            if len(steps) != array.ndim:
                raise IndexError(f"an element of this array takes {array.ndim} indices, not {len(steps)}")
            array[steps]  # NumPy's own error, if it is out of range
        region = self._region(array)
        position = region.position(array, [step % extent for step, extent in zip(steps, array.shape, strict=True)])
        writes, count = region.writes.get(position, []), region.counts[position]
        if len(writes) < count:
            inputs = fresh_copy(self._before)
            recorder = Recorder(inputs, only=(region.number, position))
            with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
                RecordingProgram(self._function, recorder).run(*inputs)
            writes = recorder.chosen
        if len(writes) < count:
            warnings.warn(f"these are the first {KEPT_WRITES} of {count} writes", HybridWarning, stacklevel=2)
        return list(writes)

    def plot(self, array: NDArray) -> Any:
        """Draws `counts(array)` with matplotlib, and returns the figure. Axes before the last two are summed."""
        try:
            from matplotlib import colormaps, pyplot, ticker
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("plot() needs matplotlib: pip install matplotlib", name=error.name) from None
        counts = np.atleast_1d(self.counts(array))
        rank = counts.ndim
        figure, axes = pyplot.subplots(layout="constrained")
        axes.set_title(f"Writes by {self._function.name}")
        axes.set_xlabel(f"axis {rank - 1}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        if rank == 1:
            axes.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True)
            axes.set_ylabel("writes")
        elif counts.size:
            counts = counts.sum(tuple(range(rank - 2)))
            colours = colormaps["viridis"].with_extremes(under="white")
            image = axes.imshow(
                counts, colours, vmin=0.5, vmax=max(counts.max(), 1) + 0.5, aspect="auto", interpolation="nearest"
            )
            label = "writes, over the earlier axes" if rank > 2 else "writes"
            figure.colorbar(image, label=f"{label} (white: none)", ticks=ticker.MaxNLocator(integer=True))
            axes.set_ylabel(f"axis {rank - 2}")
        return figure

    def _region(self, array: NDArray) -> Region:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"give an array that is an argument or a result of the call, not {type(array).__name__}")
        if not (region := self._recorder.region_of(array)) or array.itemsize < region.unit:
            raise ValueError("this array is not an argument or a result of the traced call, nor a view of one")
        return region
