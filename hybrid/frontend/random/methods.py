"""The methods of each kind of generator: their parameters, their checks and the types of their results."""

from __future__ import annotations

import math
import random
from typing import Any, ClassVar

import numpy as np

from hybrid.frontend.random import distributions, sampling
from hybrid.frontend.random.engines import next_double, next_fraction, seed_twister
from hybrid.frontend.random.lending import given_back
from hybrid.frontend.random.words import word
from hybrid.frontend.recipes.primitives import fixed, refuse
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import Group, Kind, Known, Value

_INTEGERS = int, np.integer, np.bool_
_GREATEST_MEAN = 2.0**63 - 10 * math.sqrt(2.0**63)


def _repeated(draw: Any, size: Any, dtype: Any) -> Any:
    if size is None:
        return draw()
    out = np.empty(size, dtype)
    flat = out.reshape(out.size)
    for place in range(len(flat)):
        flat[place] = draw()
    return out


def _floats(stream: Any, draw: Any, size: Any, dtype: Any = np.float64, out: Any = None) -> Any:
    if out is not None:
        refuse("a random draw cannot be given `out` in a kernel", "Assign it: `out[...] = rng.random(out.shape)`.")
    cls = np.dtype(dtype).type
    if cls is not np.float32 and cls is not np.float64:
        refuse("random floats can only be float32 or float64", "Convert them with `astype`.")
    drawn = _repeated(lambda: draw(stream, cls), size, cls)
    return float(drawn) if size is None and not (stream.keeps_float32 and cls is np.float32) else drawn


def _real(parameter: Any) -> float:
    if np.ndim(parameter):
        refuse(
            "the parameters of a distribution must be numbers in a kernel",
            "Draw in a loop, or scale standard draws: `loc + scale * rng.standard_normal(loc.shape)`.",
        )
    return float(parameter)


def _spread(stream: Any, parameter: Any) -> float:
    value = _real(parameter)
    if stream.checks and math.copysign(1.0, value) < 0 and not math.isnan(value):
        raise ValueError(f"the scale of a distribution cannot be negative, but is {value}")
    return value


def _integer(bound: Any) -> Any:
    if isinstance(bound, np.ndarray) and bound.ndim == 0:
        return _integer(bound[()])
    if not isinstance(bound, _INTEGERS):
        refuse("this draw needs an integer in a kernel", "Use int(), and a loop for an array of them.")
    return bound


def _integers(stream: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Any:
    element = np.dtype(dtype)
    if element.kind not in "biu":
        refuse("random integers need an integer dtype or bool", "Convert them with `astype`.")
    if high is None:
        return _integers(stream, 0, low, size, dtype, endpoint)
    first, end = _integer(low), _integer(high)
    last = end if endpoint else end - 1
    least, most = (0, 1) if element.kind == "b" else (np.iinfo(element).min, np.iinfo(element).max)
    out = np.empty(() if size is None else size, element)
    if out.size and (first > end if endpoint else first >= end):
        raise ValueError("there is no integer between `low` and `high`")
    if out.size and (first < least or last > most):
        raise ValueError(f"`low` or `high` is out of bounds for {element.name}")
    start, width = word(first), 1 if element.kind == "b" else 8 * element.itemsize
    span, pool = word(last) - start, np.uint64(1)
    if size is None:
        drawn = element.type(start + _offset(stream, span, width, pool)[0])
        return dtype(drawn) if dtype is int or dtype is bool else drawn
    flat = out.reshape(out.size)
    for place in range(len(flat)):
        offset, pool = _offset(stream, span, width, pool)
        flat[place] = element.type(start + offset)
    return out


def _offset(stream: Any, span: Any, width: int, pool: Any) -> tuple[Any, Any]:
    if width < 32:
        return sampling.narrow_up_to(stream, span, width, stream.is_legacy, pool)
    return sampling.up_to(stream, span, stream.is_legacy), pool


def _along_first_axis(axis: Any) -> None:
    if fixed(axis, "`axis`"):
        refuse("only the first axis can be shuffled or sampled in a kernel", "Use `np.swapaxes` before and after.")


def _as_array(items: Any) -> Any:
    return np.arange(items.start, items.stop, items.step) if isinstance(items, range) else np.asarray(items)


def _shuffle(stream: Any, x: Any) -> None:
    if not isinstance(x, (np.ndarray, list)):
        refuse("only an array or a list can be shuffled", "For an integer or a tuple, use `permutation`.")
    sampling.shuffle(x, lambda count: sampling.below(stream, count, True))


def _permutation(stream: Any, x: Any) -> Any:
    items = np.arange(x) if isinstance(x, _INTEGERS) else _as_array(x).copy()
    _shuffle(stream, items)
    return items


def _choice(stream: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
    if not isinstance(a, range) and np.ndim(a) == 0:
        return _positions(stream, int(_integer(a)), size, replace, p)
    items = _as_array(a)
    if stream.is_legacy and items.ndim > 1:
        refuse("`choice` needs an array of one dimension", "Choose among `len(a)`, and index with that.")
    chosen = items[_positions(stream, len(items), size, replace, p)]
    if size is not None:
        return np.asarray(chosen)
    return chosen.copy() if items.ndim > 1 else chosen


def _positions(stream: Any, population: int, size: Any, replace: Any, p: Any) -> Any:
    count = 1 if size is None else np.empty(size, np.bool_).size
    if population <= 0 and count:
        raise ValueError("there is nothing to choose from")
    if fixed(replace, "`replace`"):
        if p is None:
            return _repeated(lambda: sampling.below(stream, population, stream.is_legacy), size, np.int64)
        shares = sampling.cumulative_shares(np.asarray(p), population)
        return _repeated(lambda: sampling.weighted(stream, shares), size, np.int64)
    if p is not None:
        refuse("`choice` cannot have both `p` and `replace=False` in a kernel", "Draw in a loop, and zero each weight.")
    if count > population:
        raise ValueError("a sample without replacement cannot be larger than the population")
    chosen = _permutation(stream, population) if stream.is_legacy else sampling.distinct(stream, population, count)
    return int(chosen[0]) if size is None else chosen[:count].reshape(size)


class Stream(Kind):
    """Recipes can read its traits, and call its `draw_` members, though a kernel cannot."""

    fields = "words", "engine"
    is_legacy = False
    checks = True  # the parameters of distributions
    keeps_float32 = False  # where NumPy makes a Python float of one
    draw_normal: ClassVar[Any]
    draw_exponential: ClassVar[Any]

    @classmethod
    def attribute(cls, cx: Context, self: Group, name: str) -> Value | None:
        if cx.scope.home.is_library:
            return Known(getattr(cls, name)) if isinstance(getattr(cls, name, None), bool) else None
        if hasattr(cls.python_class, name) and not hasattr(cls, name):
            raise cx.error(f"`{name}` of {cls.noun} cannot be used in a kernel", cls.advice())
        return None

    @classmethod
    def advice(cls) -> str:
        offered = ", ".join(name for name in dir(cls.python_class) if hasattr(cls, name) and name[0] != "_")
        return f"Use it outside the kernel and pass in the result, or build it from these: {offered}."


class _NumPyStream(Stream):
    @staticmethod
    def boxed(words: Any, engine: str) -> Any:
        return given_back(words)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        start, width = _real(low), _real(high) - _real(low)
        if self.checks and not math.isfinite(width):
            raise OverflowError("`high - low` is not finite")
        if not self.is_legacy and math.copysign(1.0, width) < 0:
            raise ValueError("`high` is less than `low`")
        return _repeated(lambda: start + width * next_double(self), size, np.float64)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        centre, spread = _real(loc), _spread(self, scale)
        return _repeated(lambda: centre + spread * float(self.draw_normal(np.float64)), size, np.float64)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        centre, spread = _real(mean), _spread(self, sigma)
        return _repeated(lambda: float(np.exp(centre + spread * self.draw_normal(np.float64))), size, np.float64)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        spread = _spread(self, scale)
        return _repeated(lambda: spread * float(self.draw_exponential(np.float64)), size, np.float64)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        mean = _real(lam)
        if not 0 <= mean <= _GREATEST_MEAN:
            raise ValueError(f"`lam` is {mean}, which is negative, NaN or too large")
        return _repeated(lambda: distributions.poisson(self, mean), size, np.int64)


class Generator(_NumPyStream):
    noun, python_class = "a random generator", np.random.Generator
    draw_normal, draw_exponential = distributions.ziggurat_normal, distributions.ziggurat_exponential

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return _floats(self, next_fraction, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return _floats(self, distributions.ziggurat_normal, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Any:
        if method != "zig":
            refuse("`method` can only be 'zig' in a kernel", "For 'inv', write `-np.log1p(-rng.random(size))`.")
        return _floats(self, distributions.ziggurat_exponential, size, dtype, out)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
    ) -> Any:
        return _integers(self, low, high, size, dtype, fixed(endpoint, "`endpoint`"))

    def shuffle(self, x: Any, axis: Any = 0) -> None:
        _along_first_axis(axis)
        _shuffle(self, x)

    def permutation(self, x: Any, axis: Any = 0) -> Any:
        _along_first_axis(axis)
        return _permutation(self, x)

    def choice(
        self, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
    ) -> Any:
        _along_first_axis(axis)
        if not fixed(shuffle, "`shuffle`"):
            refuse("`choice` cannot be given `shuffle=False` in a kernel", "Leave it out.")
        return _choice(self, a, size, replace, p)


class GeneratorInNumba(Generator):
    keeps_float32 = True


class RandomState(_NumPyStream):
    noun, python_class = "`np.random` or a RandomState", np.random.RandomState
    is_legacy = True
    draw_normal, draw_exponential = distributions.polar_normal, distributions.inverse_exponential

    def seed(self: Any, seed: Any = None) -> None:
        if not isinstance(seed, _INTEGERS) or self.engine != "MT19937":
            refuse("a kernel can seed only an MT19937, and only with one integer", "Seed it before the call.")
        if self.checks and not 0 <= seed < 2**32:
            raise ValueError("a seed must be between 0 and 2**32 - 1")
        seed_twister(self.words, seed)

    def random_sample(self, size: Any = None) -> Any:
        return _floats(self, next_fraction, size)

    random = random_sample

    def rand(self, *shape: Any) -> Any:
        return self.random_sample(shape if shape else None)

    def standard_normal(self, size: Any = None) -> Any:
        return _floats(self, distributions.polar_normal, size)

    def randn(self, *shape: Any) -> Any:
        return self.standard_normal(shape if shape else None)

    def standard_exponential(self, size: Any = None) -> Any:
        return _floats(self, distributions.inverse_exponential, size)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return _integers(self, low, high, size, dtype, False)

    def shuffle(self, x: Any) -> None:
        _shuffle(self, x)

    def permutation(self, x: Any) -> Any:
        return _permutation(self, x)

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return _choice(self, a, size, replace, p)


class NumPyInNumba(RandomState):
    noun, checks = "`np.random`", False

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        drawn = _integers(self, low, high, size, dtype, False)
        if size is None or high is None or dtype is not int:
            return drawn
        return drawn.astype(f"i{max(np.asarray(low).itemsize, np.asarray(high).itemsize)}")

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return _choice(self, a, size, True if size is None else replace, p)


class PythonInNumba(Stream):
    noun, python_class = "`random`", random.Random

    def seed(self: Any, a: Any) -> None:
        seed_twister(self.words, _integer(a))

    def random(self) -> Any:
        return next_double(self)

    def uniform(self, a: Any, b: Any) -> Any:
        return _real(a) + (_real(b) - _real(a)) * next_double(self)

    def gauss(self, mu: Any, sigma: Any) -> Any:
        return _real(mu) + _real(sigma) * float(distributions.polar_normal(self, np.float64))

    normalvariate = gauss

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> Any:
        first, end = (0, int(_integer(start))) if stop is None else (int(_integer(start)), int(_integer(stop)))
        count = len(range(first, end, step))
        if count == 0:
            raise ValueError("empty range for randrange()")
        return first + int(step) * sampling.below_by_upper_bits(self, count)

    def randint(self, a: Any, b: Any) -> Any:
        return self.randrange(a, int(_integer(b)) + 1)

    def shuffle(self, x: Any) -> None:
        sampling.shuffle(x, lambda count: sampling.below_by_upper_bits(self, count))
