"""Runs the loops behind a large array expression with NumPy, thousands of iterations at a time.

The bits are those of one iteration after another. At anything unusual, such as a fault or an overlap, it leaves the
rest to the loop itself.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hybrid.emulator import runtime
from hybrid.emulator.runtime import NDArray
from hybrid.emulator.summaries import Place, Summary
from hybrid.ir import nodes as n
from hybrid.ir.errors import NOWHERE
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.traverse import walk
from hybrid.ir.types import INT, ScalarType

_BLOCK = 1 << 17  # iterations at once, which bounds the memory that it takes
_PART = 1 << 13

_ARITHMETIC: dict[str, Any] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_CHOICES: dict[str, Callable[[Any, Any], Any]] = {
    "min": lambda x, y: np.where(x > y, y, x),
    "max": lambda x, y: np.where(x < y, y, x),
    "minimum": lambda x, y: np.where((x < y) | (x != x), x, y),
    "maximum": lambda x, y: np.where((x > y) | (x != x), x, y),
    "fmin": lambda x, y: np.where((x < y) | (y != y), x, y),
    "fmax": lambda x, y: np.where((x > y) | (y != y), x, y),
    "in_range": lambda x, y: (x >= 0) & (x < y),
}
_ONE_AT_A_TIME = frozenset(("fma", "popcount", "times", "quotient", "remainder"))
_MAY_OVERFLOW = frozenset(("add", "sub", "mul", "neg", "abs", "floordiv"))
_SCANS = {"add": np.add, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_EXTREMES = {name: np.minimum if "min" in name else np.maximum for name in _CHOICES if name != "in_range"}


class _Unusual(Exception):
    pass


class _Ramp(NamedTuple):
    """An integer that moves by so much along each loop. As a subscript it gives a view, and not a copy."""

    first: int
    steps: tuple[int, ...]


class Wholesale:
    def __init__(
        self, summary: Summary, watched: Sequence[n.Array], overflow_site: Callable[[n.Op], runtime.Site | None]
    ) -> None:
        self.summary, self.watched, self.overflow_site = summary, watched, overflow_site
        self.variables = [place for place in summary.changes if isinstance(place, n.Var)]
        uses = Counter(walk((*summary.checks, *map(tuple, summary.changes.values()))))
        self.repeated = {node for node, count in uses.items() if count > 1}

    def __call__(
        self, bounds: Sequence[tuple[int, int]], inputs: Sequence[Any], masks: Sequence[NDArray]
    ) -> tuple[Any, ...]:
        """Gives the first iteration that is left to the outermost loop, and then the values of `variables`."""
        values = dict(zip(self.summary.inputs, inputs, strict=True))
        written = dict(zip(self.watched, masks, strict=True))
        (start, stop), *inner = bounds
        extents = [high - low for low, high in inner]
        rows = _BLOCK // math.prod(extents) if min(extents, default=1) > 0 else 0
        try:
            while rows and start < stop:  # with no `rows`, the next loop is long enough for a turn of its own
                shape = min(rows, stop - start), *extents
                _Block(self, values, written, [start, *(low for low, _ in inner)], shape).run()
                start += shape[0]
        except _Unusual:
            pass
        return start, *(values[var] for var in self.variables)


class _Block:
    """Values are NumPy scalars, ramps, or arrays with an axis for each loop, of length 1 where they do not change."""

    def __init__(
        self,
        nest: Wholesale,
        inputs: dict[Any, Any],
        masks: dict[n.Array, NDArray],
        starts: Sequence[int],
        shape: tuple[int, ...],
    ) -> None:
        self.nest, self.changes, self.inputs, self.masks, self.shape = nest, nest.summary.changes, inputs, masks, shape
        self.known: dict[n.Expr, Any] = {
            loop.var: _Ramp(start, tuple(int(loop is other) for other in nest.summary.loops))
            for loop, start in zip(nest.summary.loops, starts, strict=True)
        }
        self.results: dict[Place, Any] = {}
        self.scanning: set[Place] = set()
        self.overflows: list[runtime.Site] = []
        self.is_optional = False  # whether some iterations would not evaluate the expression at hand
        self.targets = {place: self.view(place) for place in self.changes if isinstance(place, n.Load)}

    def run(self) -> None:
        """Changes nothing until all is known."""
        views = list(self.targets.values())
        for position, view in enumerate(views):
            _require(not runtime.overlaps_itself(view) and not runtime.overlap(1, *views[position:]))
        for check in self.nest.summary.checks:
            _require(self.value(check).all())
        for place, change in self.changes.items():
            if self.carried_axes(place):
                self.value(place)
            else:
                self.results[place] = self.value(change.value)
        where = {place: self.value(self.changes[place].condition) for place in self.targets}
        if len(views) > 1:  # a result may be a view of another target
            self.results = {place: np.array(result) for place, result in self.results.items()}
        for site in self.overflows:
            site.warn(None)
        for place, result in self.results.items():
            if isinstance(place, n.Var):
                self.inputs[place] = place.type.python_class(np.ravel(result)[0])
                continue
            chosen = where[place] if where[place].ndim else bool(where[place])  # NumPy is quick only for True itself
            np.copyto(self.targets[place], result, where=chosen)
            if place.array in self.masks:
                np.copyto(self.view(place, self.masks[place.array]), True, where=chosen)

    def carried_axes(self, place: Place) -> list[int]:
        """The loops whose iterations all use the same place."""
        own = self.targets[place].shape if isinstance(place, n.Load) else (1,) * len(self.shape)
        return [axis for axis, extent in enumerate(self.shape) if own[axis] < extent]

    def value(self, expr: n.Expr) -> Any:
        found = self.operand(expr)
        if not isinstance(found, _Ramp):
            return found
        parts = np.ix_(
            *(np.arange(extent if step else 1) * step for extent, step in zip(self.shape, found.steps, strict=True))
        )
        return sum(parts, np.int64(found.first))

    def operand(self, expr: n.Expr) -> Any:
        if expr in self.known:
            return self.known[expr]
        if isinstance(expr, Place) and expr in self.changes and self.carried_axes(expr):
            found = self.scan(expr)
        else:
            found = self.evaluate(expr)
        if expr in self.nest.repeated or isinstance(expr, Place) or expr.type == INT:
            self.known[expr] = found  # any other is dropped once used, so that its memory serves again
        return found

    def evaluate(self, expr: n.Expr) -> Any:
        match expr:
            case n.Var():
                return expr.type.dtype.type(self.inputs[expr])
            case n.Const(number, type):
                return type.dtype.type(number)
            case n.Extent(array, axis) if not array.type.item:
                return np.int64(self.inputs[array].shape[axis])
            case n.Load():
                return self.load(expr)
            case n.Cast(value, type):
                return (
                    self.operand(value) if value.type.name == type.name else _cast(self.value(value), value.type, type)
                )
            case n.Select(condition, if_true, if_false):
                if not (chosen := self.value(condition)).ndim:
                    return self.operand(if_true if chosen else if_false)
                was_optional, self.is_optional = self.is_optional, True
                result = np.where(chosen, self.value(if_true), self.value(if_false))
                self.is_optional = was_optional
                return result
            case n.Op():
                return self.ramp(expr) or self.operation(expr)
        raise _Unusual

    def ramp(self, op: n.Op) -> _Ramp | None:
        if op.type != INT or op.span is not NOWHERE or op.name not in ("add", "sub", "mul"):
            return None
        x, y = (self.as_ramp(arg) for arg in op.args)
        if not x or not y or not any(x.steps + y.steps) or (op.name == "mul" and any(x.steps) and any(y.steps)):
            return None
        if op.name == "mul":
            first, steps = x.first * y.first, [p * y.first + q * x.first for p, q in zip(x.steps, y.steps, strict=True)]
        else:
            sign = 1 if op.name == "add" else -1
            first, steps = x.first + sign * y.first, [p + sign * q for p, q in zip(x.steps, y.steps, strict=True)]
        return _Ramp(first, tuple(steps)) if max(map(abs, (first, *steps))) < 2**48 else None

    def as_ramp(self, expr: n.Expr) -> _Ramp | None:
        found = self.operand(expr)
        if isinstance(found, _Ramp):
            return found
        return None if found.ndim else _Ramp(int(found), (0,) * len(self.shape))

    def operation(self, op: n.Op) -> Any:
        name, type, args = op.name, op.args[0].type, [self.value(arg) for arg in op.args]
        if type.is_float and name in _ARITHMETIC:
            return _ARITHMETIC[name](*args, out=self.spare(op, args))
        if name in _EXTREMES:  # NumPy's own are quicker, and differ only in which of two zeros or NaNs they keep
            result = _EXTREMES[name](*args)
            if not type.is_float or not (np.isnan(result).any() or (args[0] == args[1]).any()):
                return result
        if name in _CHOICES:
            return _CHOICES[name](*args)
        if type.is_float and INTRINSICS[name].transcendental:
            from hybrid.ir.maths import routine_for  # most kernels need not wait for it
            from hybrid.ir.maths.python import on_arrays

            return _in_parts(partial(on_arrays, routine_for(name, type.size)), args, type)
        _require(name not in _ONE_AT_A_TIME and name != "pow" and not (name == "shl" and type.weak))
        reference = INTRINSICS[name].reference
        result = reference(*args)
        site = self.nest.overflow_site(op) if type.is_integer and name in _MAY_OVERFLOW else None
        if site and site not in runtime.warned.get() and _overflows(name, args, result, type):
            _require(not self.is_optional)
            self.overflows.append(site)
        return result

    def spare(self, op: n.Op, args: list[Any]) -> NDArray | None:
        """An operand that nothing else holds, and that the result may overwrite. New memory is slow to touch."""
        for expr, arg in zip(op.args, args, strict=True):
            is_own = isinstance(expr, n.Op) and expr.name in _ARITHMETIC and expr not in self.known
            if is_own and arg.ndim and all(other.shape in ((), arg.shape) for other in args):
                return arg  # type: ignore[no-any-return]
        return None

    def view(self, element: n.Load, mask: NDArray | None = None) -> NDArray:
        array = self.inputs[element.array] if mask is None else mask
        ramps = [ramp for ramp in map(self.as_ramp, element.indices) if ramp]
        _require(len(ramps) == array.ndim)
        for (first, steps), extent in zip(ramps, array.shape, strict=True):
            moves = [step * (count - 1) for step, count in zip(steps, self.shape, strict=True)]
            _require(
                0 <= first + sum(min(move, 0) for move in moves) <= first + sum(max(move, 0) for move in moves) < extent
            )
        axes = range(len(self.shape))
        shape = [self.shape[axis] if any(ramp.steps[axis] for ramp in ramps) else 1 for axis in axes]
        strides = [sum(r.steps[axis] * stride for r, stride in zip(ramps, array.strides, strict=True)) for axis in axes]
        corner: Any = (*[slice(ramp.first, ramp.first + 1) for ramp in ramps], ...)
        return np.lib.stride_tricks.as_strided(array[corner], shape, strides)

    def load(self, element: n.Load) -> Any:
        array, mask = self.inputs[element.array], self.masks.get(element.array)
        if all(map(self.as_ramp, element.indices)):
            found = touched = self.view(element)
            _require(mask is None or self.view(element, mask).all())
        else:
            indices = tuple(map(self.value, element.indices))
            _require(all(at.min() >= 0 and at.max() < extent for at, extent in zip(indices, array.shape, strict=True)))
            _require(mask is None or mask[indices].all())
            found, touched = array[indices], array
        for place, target in self.targets.items():
            if place != element and np.may_share_memory(touched, target):
                is_same = touched is found and touched.__array_interface__ == target.__array_interface__
                _require(is_same and self.nest.summary.stores_last and not self.carried_axes(place))
        return found

    def scan(self, place: Place) -> Any:
        """The value with which each iteration begins, of a place that each adds to. Notes the last."""
        update = self.changes[place].value
        if not isinstance(update, n.Op) or update.args[0] != place or place in self.scanning:
            raise _Unusual
        self.scanning.add(place)
        first, axes = self.evaluate(place), self.carried_axes(place)
        front = range(len(axes))
        terms = np.moveaxis(np.broadcast_to(self.value(update.args[-1]), self.shape), axes, front)
        rest = terms.shape[len(axes) :]
        kept = [1 if axis in axes else extent for axis, extent in enumerate(self.shape)]
        steps = np.concatenate([np.broadcast_to(first, kept).reshape(1, *rest), terms.reshape(-1, *rest)])
        if update.name in _EXTREMES:  # which of two zeros or NaNs it keeps is NumPy's affair
            steps = _EXTREMES[update.name].accumulate(steps)
            _require(not place.type.is_float or (abs(steps) > 0).all())
        else:
            _require(update.name in _SCANS and place.type == place.type.working)
            if place.type.is_integer and update.name in _MAY_OVERFLOW:
                bound = _SCANS[update.name].reduce(np.maximum(abs(steps.astype(np.float64)), 1))
                _require((bound < place.type.limits[1] / 2).all())
            steps = _SCANS[update.name].accumulate(steps, dtype=steps.dtype)
        self.results[place] = steps[-1].reshape(kept)
        return np.moveaxis(steps[:-1].reshape(terms.shape), front, axes)


def _require(is_usual: object) -> None:
    if not is_usual:
        raise _Unusual


def _in_parts(function: Callable[..., Any], args: list[Any], type: ScalarType) -> Any:
    """A routine has dozens of steps, which are several times as quick on what fits the cache."""
    result = np.empty(np.broadcast_shapes(*map(np.shape, args)), type.dtype)
    flat, columns = (
        result.reshape(-1),
        [np.broadcast_to(arg, result.shape).reshape(-1) if arg.ndim else arg for arg in args],
    )
    for start in range(0, flat.size, _PART):
        flat[start : start + _PART] = function(
            *(each[start : start + _PART] if each.ndim else each for each in columns)
        )
    return result[()]


def _overflows(name: str, args: list[Any], result: Any, type: ScalarType) -> bool:
    low, high = type.limits
    if name in ("add", "sub", "mul"):  # their extremes are at the corners
        corners = itertools.product(*((int(arg.min()), int(arg.max())) for arg in args))
        if all(low <= INTRINSICS[name].reference(*corner) <= high for corner in corners):
            return False
    rough = np.nan_to_num(INTRINSICS[name].reference(*(arg.astype(np.float64) for arg in args)), posinf=0, neginf=0)
    return bool((abs(rough - result) > (high - low) / 2).any())


def _cast(value: Any, source: ScalarType, target: ScalarType) -> Any:
    low, high = target.limits if target.is_integer else (0, 0)
    if source.is_float and target.is_integer and not low <= float(value.min()) <= float(value.max()) <= high:
        whole = np.trunc(value.astype(np.float64))
        value = np.where((whole >= low) & (whole < high + 1), whole, 0)
    return value.astype(target.dtype)
