"""A writer that mixes features of the language into whatever else it writes."""

from contextlib import contextmanager
from dataclasses import replace

from tests.fuzz.draft import ITERATIONS, Array, Int
from tests.fuzz.grammar import Writer

_EXACT_FORMS = {
    "f": (*["({} + {})", "({} * {})", "({} - {})"] * 3, "({} / {})", "-{}", "abs({})", "np.floor({})"),
    "i": (*["({} + {})", "({} * {})"] * 2, "({} - {})", "({} & {})", "({} ^ {})", "({} // 3)", "({} % 5)", "abs({})"),
}
_DIGEST = """def {}(into, x):
    for k, v in enumerate(x.flat):
        into[k % 7] += v * (k % 5 + 1.0)
    into[7] += x.itemsize + 10 * x.ndim + 100 * x.shape[0] + 1000 * x.shape[-1]
"""


class Weaver(Writer):
    """`features` gives each one's name its `Feature`.

    If it is `exact` it writes nothing that is a listed departure, so plain Python must agree to the bit.
    """

    def __init__(self, random, features, exact):
        super().__init__(random)
        self.features, self.exact, self.used = features, exact, set()
        self.lasting = []  # like `scope.held`, but made in the prologue
        self.written_may_repeat = False  # NumPy stores to such an array in no particular order
        self.scope.iterations = 10 if exact else 3  # a feature's statement is itself a loop
        self._defined, self._digests, self._weaving = {}, {}, 0
        if exact:
            self.int = self.pick("int64", "int64", self.int)

    # Where the features come in

    def weave(self):
        name = self.pick(*self.features)
        self.used.add(name)
        self._weaving += 1
        self.pick(*self.features[name].statements)(self)
        self._weaving -= 1

    def statements(self, depth):
        if self.chance(0.5):
            self.weave()
        if (depth and not self.scope.loops) or self.chance(0.5):
            super().statements(min(depth, 2 - self.scope.loops // 2))
        elif depth and self.chance(0.3):
            self.pick(self.for_loop, self.branch)(depth - 1)
        if self.chance(0.4):
            self.weave()

    def spoil(self, weight=1.0):
        if self.chance(0.3 * weight) and not self._weaving:
            self.weave()
        super().spoil(weight)

    def body(self):
        """What goes inside a block of a feature's own."""
        if self._weaving < 2 and self.chance(0.4):
            self.weave()
        elif self.chance(0.5):
            self.pick(self.assignment, self.assignment, self.carried, self.exit)()

    def value(self, kind, depth=2):
        if kind == "c":
            self.used.add("complex numbers")
            return self.features["complex numbers"].value(self, kind, depth)
        name = self.pick(*self.features)
        if self.chance(0.15) and (read := self.features[name].value) and (text := read(self, kind, depth)):
            self.used.add(name)
            return text
        return super().value(kind, depth)

    # Keeping clear of the departures

    def combine(self, kind, operand):
        if not self.exact:
            return super().combine(kind, operand)
        if self.chance(0.1):
            dtype = self.dtype(kind)
            return f"(np.{dtype}({operand()}) if {self.condition()} else np.{dtype}({operand()}))"
        form = self.pick(*_EXACT_FORMS[kind])
        return form.format(*[operand() for _ in range(form.count("{}"))])

    def update(self, target, dtype, value, overwrite=0.1):
        if not self.exact and dtype[0] != "c":
            return super().update(target, dtype, value, overwrite)
        sign = "" if self.chance(overwrite) else self.pick("+", "+", "-")
        if target.isidentifier():
            return self.line(f"{target} = np.{dtype}({f'{target} {sign} ' * bool(sign)}{value})")
        return self.line(f"{target} {sign}= {value}")

    def carried(self):
        if self.exact and not self.scope.scalars:
            return self.temporary()
        if not self.exact:
            return super().carried()
        name, dtype = self.pick(*self.scope.scalars)
        self.update(name, dtype, self.value("f" if dtype[0] == "f" else "i", 1))
        return self.observe(name, dtype)

    def row_sum(self):
        return self.assignment() if self.exact else super().row_sum()

    # What the features share

    def dtype(self, kind):
        if kind != "c":
            return super().dtype(kind)
        self.used.add("complex numbers")
        return "complex128" if super().dtype("f") == "float64" else "complex64"

    def any_kind(self):
        return self.pick("f", "f", "i", *["c", "c"] * ("complex numbers" in self.features))

    def typed(self, dtype, depth=1):
        """A value of exactly this dtype, or Python type."""
        kind = dtype[0] if dtype[0] in "fc" else "i"
        return f"{'np.' * (dtype not in ('int', 'float', 'complex'))}{dtype}({self.value(kind, depth)})"

    def define(self, stem, text):
        """A helper, once however often it is asked for."""
        if text not in self._defined:
            self._defined[text] = self.name(stem)
            self.helpers.append(text.replace("{}", self._defined[text]))
        return self._defined[text]

    def give(self, stem, source):
        """An argument that shares no memory with another."""
        self.given[name := self.name(stem)] = source
        return name

    def held(self, cls):
        return [each for each in (*self.lasting, *self.scope.held) if isinstance(each, cls)]

    def subject(self, kind=None, ranks=(1, 1, 2, 2, 3)):
        """An array that is small enough to be worked on whole. It may be written."""
        kind = kind or self.any_kind()
        known = [a for a in self.visible_arrays() if a.kind == kind and len(a.sizes) in ranks]
        known = [a for a in known if not (a.below or a.total) and a.count * self.scope.iterations <= 8 * ITERATIONS]
        if known and self.chance(0.65):
            array = self.pick(*known, known[-1])
        else:
            values = [self.pick(1, 2, 3, 4, 4, 6) for _ in range(self.pick(*ranks) - 1)]
            values.append(0 if self.chance(0.02) else self.pick(1, 2, 3, 4, 6, 8, 9 if values else 20))
            array = self.array(map(self.size_of, values), self.dtype(kind), self.pick(*["argument"] * 5, "result"))
        array.written = True
        return array

    def adopt(self, stem, text, dtype, shape):
        """Names an array, for any later statement to read and write."""
        array = Array(self.named(stem, text), dtype, [*map(self.size_of, shape)], "local", written=True)
        self.scope.arrays.append(array)
        return array

    def touch(self, array):
        place = array[[self.index_into(size) for size in array.sizes]]
        self.update(place, array.dtype, self.value(array.kind, 1), overwrite=0.4)

    def _digest(self, dtype):
        wide = "complex128" if dtype[0] == "c" else "float64"
        if wide not in self._digests:
            self._digests[wide] = name = self.name("digest")
            self.prologue.append(f"{name} = np.zeros(8, np.{wide})")
            self.results.append(name)
        return self._digests[wide]

    def observe(self, number, dtype):
        """Makes the outcome depend on a number."""
        if dtype[0] == "f" and self.chance(0.3):
            return self.update(*self.element("f", writing=True), number)
        index = self.any_index()
        return self.line(f"{self._digest(dtype)}[{index.atom} % 8] += {number} * ({index} + 1.0)")

    def observe_array(self, text, dtype):
        """Makes it depend on the shape and the elements of an array with at least one axis."""
        if self.is_outermost and self.chance(0.6):
            return self.keep(text)
        return self.line(f"{self.define('digest_of', _DIGEST)}({self._digest(dtype)}, {text})")

    @property
    def is_outermost(self):
        return self._depth == 1 and not any("«results»" in line for line in self.lines)

    def keep(self, text):
        self.results.append(self.named("kept", text))

    @contextmanager
    def counting(self, size):
        """The variable of a comprehension."""
        outer, index = self.scope, Int(self.name("i"), 0, size.value - 1, size)
        self.scope = replace(outer, ints=[*outer.ints, index])
        yield index
        self.scope = outer
