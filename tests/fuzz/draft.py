"""A program being written.

Sizes are chosen first, so the range of every index is known, and a program faults only where that is intended.
The program itself learns most sizes at run time.
"""

import math
import re
import textwrap
from collections import Counter
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field

ITERATIONS = 2500  # in one nest, since the emulator runs it several times
SIZES = {
    "tiny": [1, 2, 2, 3, 3, 3, 4],
    "some": [1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 11, 13],
    "wide": [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 19, 31, 32, 33, 50, 67],
    "long": [5, 17, 40, 64, 65, 130, 257, 300, 600, 1100],
}
APART = "columns", "columns", "planes", "padded", "spaced", "backwards", "upside down"  # layouts that repeat no element
REPEATING = "one row", "one column", "one value", "windows"
HEADER = "import math\n\nimport numpy as np\n\nfrom hybrid import *\nfrom tests.fuzz.data import *\n"


@dataclass(eq=False)
class Size:
    name: str
    value: int

    def __str__(self):
        return f"«{self.name}»"  # spelled when all the arrays are known


@dataclass(frozen=True)
class Int:
    """An integer expression and its range. With a `size`, it indexes an axis of exactly that size."""

    text: str
    low: int
    high: int
    size: Size | None = None

    def __str__(self):
        return self.text

    def __add__(self, other):
        other = as_int(other)
        return Int(f"{self} + {other}", self.low + other.low, self.high + other.high) if other.text != "0" else self

    def __sub__(self, other):
        other = as_int(other)
        return Int(f"{self} - {other.atom}", self.low - other.high, self.high - other.low)

    def __mul__(self, other):
        other = as_int(other)
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Int(f"{self.atom} * {other.atom}", min(corners), max(corners)) if other.text != "1" else self

    @property
    def atom(self):
        return f"({self})" if " " in self.text else self.text

    def fits(self, size):
        return self.size is size or (self.low >= 0 and self.high < size.value)


def as_int(value):
    if isinstance(value, Size):
        return Int(str(value), value.value, value.value)
    return Int(str(value), value, value) if isinstance(value, int) else value


@dataclass(eq=False)
class Array:
    name: str
    dtype: str
    sizes: list[Size]
    origin: str = "argument"  # or "result", or "local"
    below: Size | None = None  # if it holds indices
    total: Size | None = None  # if it holds CSR offsets
    written: bool = False
    layout: str = ""  # if the program asks for one
    pattern: str = ""  # of its indices, likewise

    @property
    def kind(self):
        return self.dtype[0] if self.dtype[0] in "fbc" else "i"

    @property
    def count(self):
        return math.prod(size.value for size in self.sizes)

    @property
    def shape(self):
        return f"({''.join(f'{size}, ' for size in self.sizes)})"

    def __getitem__(self, indices):
        indices = indices if isinstance(indices, tuple | list) else (indices,)
        return f"{self.name}[{', '.join(map(str, indices)) or '()'}]"


@dataclass
class Scope:
    ints: list[Int] = field(default_factory=list)
    scalars: list[tuple[str, str]] = field(default_factory=list)  # name and dtype
    arrays: list[Array] = field(default_factory=list)
    iterations: int = 1
    loops: int = 0
    held: list = field(default_factory=list)  # lists, dicts and the like


class Draft:
    def __init__(self, random):
        self.random = random
        self.float = self.pick(*["float32"] * 7, *["float64"] * 4, "float16")
        self.int = self.pick("int64", "int64", "int64", "int32", "int32", "int16", "uint8", "uint32", "uint64")
        self.mixed = self.chance(0.2)
        self.mischief = self.pick(0, 0, 0.1, 0.25)  # how often an idiom is spoiled
        self.plain = False  # arithmetic so mild that reassociating it changes little
        self.lines, self.prologue, self.helpers, self.results = [], [], [], []
        self.sizes, self.arrays, self.numbers = [], [], {}
        self.given = {}  # any other arguments, as source
        self.written_may_repeat = True  # whether an array that is written may overlap itself
        self.steps = []  # of a manual schedule that the program asks for
        self.scope = Scope()
        self._depth, self._counts = 1, Counter()

    def chance(self, probability):
        return self.random.random() >= 1 - probability  # so that Hypothesis shrinks towards "no"

    def pick(self, *options):
        return options[self.random.randrange(len(options))]

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.random.randrange(len(items))) for _ in range(len(items))]

    def name(self, stem):
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def dtype(self, kind):
        if kind == "b":
            return "bool"
        if not self.mixed:
            return self.float if kind == "f" else self.int
        if kind == "f":
            return self.pick("float32", "float64", self.float)
        return self.pick("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "int64", self.int)

    def size_of(self, value):
        self.sizes.append(Size(self.name("n"), value))
        return self.sizes[-1]

    def new_sizes(self, *classes):
        values = [0 if self.chance(0.012) else self.pick(*SIZES[name]) for name in classes]
        while math.prod(max(v, 1) for v in values) * self.scope.iterations > ITERATIONS and max(values) > 1:
            position = self.pick(*[k for k, value in enumerate(values) if value > 1])
            values[position] = values[position] * 2 // 3
        return [self.size_of(value) for value in values]

    def number(self, value):
        """A value that is known when compiling, or is not."""
        if self.chance(0.5):
            return repr(value)
        self.numbers[name := self.name("p")] = value
        return name

    def small_int(self, *options):
        value = self.pick(*options)
        return Int(self.number(value), value, value)

    def array(self, sizes, dtype, origin="argument", **details):
        stem = "index" if details.keys() & {"below", "total"} else "out" if origin == "result" else "a"
        self.arrays.append(array := Array(self.name(stem), dtype, list(sizes), origin, **details))
        if origin == "result":
            self.results.append(array.name)
            self.prologue.append(f"{array.name} = {self.allocation(array)}")
        return array

    def empty_result(self, sizes, dtype):
        """Out of sight of other statements, since what they might read from it has no particular value."""
        array = Array(self.name("out"), dtype, list(sizes), "result")
        self.results.append(array.name)
        self.prologue.append(f"{array.name} = np.empty({array.shape}, np.{dtype})")
        return array

    def allocation(self, array):
        spellings = ['output_tensor({}, "{}")', "np.zeros({}, np.{})"] * 4 + ["np.ones({}, np.{})"]
        return self.pick(*spellings).format(array.shape, array.dtype)

    def sizes_for(self, indices):
        return [i.size or self.size_of(max(i.high + 1, 0) + self.pick(0, 0, 0, 2)) for i in map(as_int, indices)]

    def visible_arrays(self):
        return [*self.arrays, *self.scope.arrays]

    def line(self, text):
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header, trips=None):
        outer = self.scope
        self.scope = Scope(*map(copy, vars(outer).values()))
        if trips is not None:
            self.scope.iterations *= max(trips, 1)
            self.scope.loops += 1
        self.line(header)
        self._depth += 1
        start = len(self.lines)
        yield
        if len(self.lines) == start:
            self.line("pass")
        self._depth -= 1
        self.scope = outer

    def text(self):
        """A module that defines `arguments()` and, last, `kernel`."""
        body = [f"    {line}" for line in self.prologue] + self.lines + ["    return «results»"]
        source = "\n".join(body).replace("«results»", ", ".join(self.results) or "None")
        source = re.sub("«(.*?)»", self._spelling_of_sizes(), source)
        arrays = [array for array in self.arrays if array.origin == "argument"]
        names = [array.name for array in arrays] + [*self.numbers, *self.given]
        params = [f"{name}: Const" if name in self.numbers and self.chance(0.1) else name for name in names]
        setup = self._setup(arrays)
        self._spoil_a_number()
        setup += [f"{name} = {value!r}" for name, value in self.numbers.items()]
        setup += [f"{name} = {source}" for name, source in self.given.items()]
        setup.append(f"return ({''.join(f'{name}, ' for name in names)})")
        arguments = "def arguments():\n" + textwrap.indent("\n".join(setup), "    ")
        return "\n\n".join([HEADER, arguments + "\n", *self.helpers, f"def kernel({', '.join(params)}):\n{source}\n"])

    def _spoil_a_number(self):
        """Strides and margins that no sane caller passes, where a guard's own arithmetic may wrap."""
        names = [name for name, value in self.numbers.items() if type(value) is int]
        if names and not self.plain and self.chance(0.08):
            name = self.pick(*names)
            extremes = (2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**62), -(2**63)) if name[0] == "p" else ()
            self.numbers[name] = self.pick(-1, 0, -3, self.numbers[name] + 1, *extremes)

    def _spelling_of_sizes(self):
        options = {}
        for size in self.sizes:
            shapes = [
                f"{array.name}.shape[{axis}]"
                for array in self.arrays
                for axis, other in enumerate(array.sizes)
                if other is size and array.origin == "argument"
            ]
            if self.chance(0.5 if size.value <= 3 else 0.08):
                options[size.name] = [str(size.value)]
            elif shapes and self.chance(0.9):
                options[size.name] = shapes if self.chance(0.3) else [self.pick(*shapes)]
            else:
                options[size.name] = [size.name]
        values = {size.name: size.value for size in self.sizes}

        def spell(match):
            spelling = self.pick(*options[match[1]])
            if spelling in values:
                self.numbers[spelling] = values[spelling]
            return spelling

        return spell

    def _setup(self, arrays):
        if not arrays:
            return []
        faulty = self.pick(*arrays) if self.chance(0.13) else None
        odd_layouts, special = self.chance(0.3), self.chance(0.25) and not self.plain
        lines = []
        for array in arrays:
            shape, seed = [size.value for size in array.sizes], self.random.randrange(1000)
            if array is faulty and shape and not (array.below or array.total):
                axis = self.random.randrange(len(shape))
                shape[axis] = max(shape[axis] - 1, 0)
            if array.total:
                value = f"offsets({seed}, {array.dtype!r}, {shape[0] - 1}, {array.total.value})"
            elif array.below:
                pattern = array.pattern or self.pick("uniform", "uniform", "skewed", "sorted")
                value = f"indices({seed}, {array.dtype!r}, {tuple(shape)}, {array.below.value}, {pattern!r})"
            else:
                value = f"numbers({seed}, {array.dtype!r}, {tuple(shape)}{', special=True' * special})"
            if array is faulty and (limit := array.below or array.total):
                stray = self.pick(
                    -1, limit.value + bool(array.total), limit.value + 1000, -9 if array.total else -(2**31)
                )
                stray = -limit.value - 1 if stray == -1 and array.pattern else stray
                value = f"planted({value}, {self.pick(-1, 0, seed)}, {stray})"
            if array.layout or (odd_layouts and self.chance(0.5)):
                value = f"laid_out({value}, {array.layout or self.pick(*APART)!r})"
            elif not array.total and (self.written_may_repeat or not array.written) and self.chance(0.05):
                value = f"laid_out({value}, {self.pick(*REPEATING)!r})"
            lines.append(f"{array.name} = {value}")
        pairs = [(a, b) for a in arrays for b in arrays if a.written and a is not b and a.dtype == b.dtype]
        alike = [(a, b) for a, b in pairs if a.sizes == b.sizes]
        if alike and self.chance(0.2):
            lines.append(" = ".join(array.name for array in self.shuffled(self.pick(*alike))))
        elif pairs and self.chance(0.15):
            names = ", ".join(array.name for array in self.pick(*pairs))
            lines.append(f"{names} = overlapping({names}, {self.pick(0, 0, 1, -1, 2, -3, 8)})")
        return lines
