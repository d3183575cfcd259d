"""Random expressions and statements, over whatever is in scope."""

from contextlib import ExitStack, contextmanager

from tests.fuzz.draft import ITERATIONS, Array, Draft, Int, as_int

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_FLOAT_FORMS = (
    *["({} + {})", "({} * {})", "({} - {})"] * 4,
    *("({} / {})", "-{}", "abs({})", "np.minimum({}, {})", "np.maximum({}, {})", "max({}, {})", "min({}, {})"),
    *("np.sqrt(abs({}))", "np.floor({})"),
    "np.copysign({}, np.fmax({}, -1.0))",  # never of a NaN, whose sign is unspecified
    *("np.float32({})", "np.float64({})", "({} % 1.5)"),
)
_TRANSCENDENTAL_FORMS = (
    *("exp({})", "log({})", "tanh({})", "sigmoid({})", "np.sin({})", "np.cos({})") * 3,
    *(f"np.{name}({{}})" for name in ("exp2", "expm1", "log2", "log10", "log1p", "tan", "sinh", "cosh", "cbrt")),
    *(f"np.arc{name}({{}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
    *("math.erf({})", "math.erfc({})", "math.log(abs({}) + 1, 3)"),
    *("np.arctan2({}, {})", "np.hypot({}, {})", "np.power({}, {})"),
)
_INT_FORMS = (
    *["({} + {})", "({} * {})", "({} - {})"] * 2,
    *("({} & {})", "({} | {})", "({} ^ {})", "({} // 3)", "({} % 5)", "({} >> 1)", "({} << 2)", "abs({})"),
    *("max({}, {})", "np.minimum({}, {})", "({} // ({} | 1))", "({} % ({} | 1))", "np.int32({})", "int({})"),
)
_HELPERS = (
    "def {}(x, y):\n    return x * y + x\n",
    "def {}(x, y):\n    if x > y:\n        return x - y\n    return x + y\n",
    "def {}(x, y):\n    z = x + y\n    for _ in range(3):\n        if z > 5:\n            return z\n"
    "        z = z + y\n    return z\n",
)


class Writer(Draft):
    # Indices

    def index_array(self, indices, below):
        narrow = "uint8" if below.value < 100 else "int16"
        dtype = self.pick("int64", "int64", "int32", "int32", narrow, self.pick("uint32", "uint64"))
        return self.array(self.sizes_for(indices), dtype, below=below)

    def indirect(self, indices, below):
        """An index loaded from memory. It may be named first."""
        text = self.index_array(indices, below)[indices]
        return Int(self.named("j", text) if self.chance(0.3) else text, 0, below.value - 1, below)

    def named(self, stem, text):
        self.line(f"{(name := self.name(stem))} = {text}")
        return name

    def any_index(self):
        """Not negative."""
        ints = [index for index in self.scope.ints if index.low >= 0] or [as_int(self.pick(0, 1))]
        one, other = self.pick(*ints, ints[-1]), self.pick(*ints)
        match self.pick(*["plain"] * 8, "shifted", "sum", "strided", "flat", "mirrored", "halved", "fixed"):
            case "shifted":
                return one + self.small_int(1, 1, 2)
            case "sum":
                return one + other
            case "strided":
                return one * self.small_int(0, 2, 2, 3) + self.pick(0, 1, other)
            case "flat" if other.size and one.high * other.high < 500:
                return one * other.size + other
            case "mirrored" if one.size:
                return Int(f"{one.size} - 1 - {one.atom}", 0, one.size.value - 1, one.size)
            case "halved":
                return Int(f"{one.atom} // 2", 0, one.high // 2)
            case "fixed":
                return as_int(self.pick(0, 1))
        return one

    def index_into(self, size):
        exact = [index for index in self.scope.ints if index.size is size]
        if exact and self.chance(0.6):
            return self.pick(*exact)
        if self.scope.ints and self.chance(0.12):
            position = [self.any_index()]
            return Int(self.index_array(position, size)[position], 0, size.value - 1, size)
        for _ in range(4):
            if (index := self.any_index()).fits(size):
                return index
        near = self.pick(*exact or [index])
        spellings = [f"{near.atom} % {size}", f"({near} + 1) % {size}", f"min({near} + 1, {size} - 1)", "0", "-1"]
        if exact:
            spellings += [f"max({near} - 1, 0)", f"-1 - {near.atom}"]
        return Int(self.pick(*spellings), 0, size.value - 1)

    def element(self, kind, writing=False):
        """Of an array that is already in use, for the sake of dependences, or of a new one."""
        known = [a for a in self.visible_arrays() if a.kind == kind and not (a.below or a.total)]
        known += [array for array in known if array.written] * 2
        if known and self.chance(0.6 if len(self.arrays) < 8 else 0.95):
            array = self.pick(*known)
            indices = [self.index_into(size) for size in array.sizes]
        else:
            indices = [self.any_index() for _ in range(self.pick(1, 1, 1, 2, 2, 2, 3, 0))]
            while len(indices) > 1 and (indices[0].high + 1) * (indices[1].high + 1) * (indices[-1].high + 1) > 1e5:
                indices.pop()
            origin = "result" if writing and self.chance(0.3) else "argument"
            array = self.array(self.sizes_for(indices), self.dtype(kind), origin)
        array.written |= writing
        return array[indices], array.dtype

    # Expressions

    def value(self, kind, depth=2):
        if depth and self.chance(0.65):
            return self.combine(kind, lambda: self.value(kind, depth - 1))
        scalars = [name for name, dtype in self.scope.scalars if (dtype[0] == "f") == (kind == "f")]
        match self.pick(*["element"] * 5, "scalar", "scalar", "number", "index", "other kind"):
            case "scalar" if scalars:
                return self.pick(*scalars)
            case "number":
                return self.number(self.pick(0.5, 2.0, 0.1, 0.0, 1.0) if kind == "f" else self.pick(0, 1, 2, 3, 7))
            case "index" if self.scope.ints:
                return self.pick(*self.scope.ints).atom if kind == "i" else f"({self.any_index().atom} * 0.25)"
            case "other kind" if self.mixed:
                return f"np.{self.dtype(kind)}({self.element('i' if kind == 'f' else self.pick('f', 'i'))[0]})"
        return self.element(kind)[0]

    def combine(self, kind, operand):
        if self.chance(0.1):
            return f"({operand()} if {self.condition()} else {operand()})"
        if self.chance(0.05):
            self.helpers.append(self.pick(*_HELPERS).format(name := self.name("helper")))
            return f"{name}({operand()}, {operand()})"
        if kind == "f" and self.chance(0.04):
            form = self.pick(*_TRANSCENDENTAL_FORMS)
            return form.format(*[self.element("f")[0] for _ in range(form.count("{}"))])
        form = self.pick(*_FLOAT_FORMS if kind == "f" else _INT_FORMS)
        return form.format(*[operand() for _ in range(form.count("{}"))])

    def condition(self, depth=1):
        if depth and self.chance(0.2):
            return f"({self.condition(0)} {self.pick('and', 'or', 'and not')} {self.condition(0)})"
        if self.scope.ints and self.chance(0.6):
            index = self.any_index()
            middle = self.small_int((index.low + index.high) // 2, index.low + 1, max(index.high, 0))
            return self.pick(
                f"{index} {self.pick(*COMPARISONS)} {middle}",
                f"{index} {self.pick(*COMPARISONS)} {self.any_index()}",
                f"1 <= {index} < {middle} + 2",
                f"{index.atom} % {self.pick(2, 3)} == 0",
            )
        if self.chance(0.2):
            return self.pick("{}", "{}", "(not {})").format(self.element("b")[0])
        kind = self.pick("f", "i")
        return f"{self.element(kind)[0]} {self.pick('<', '>', '>=', '!=')} {self.pick('0', '1', self.value(kind, 0))}"

    # Loops

    @contextmanager
    def loop(self, size, start=0, varied=0.0):
        """`varied` is the chance that it does not simply count up."""
        name, high = self.name("i"), size.value - 1
        keyword = self.pick("parallel", "parallel", "vectorize", "unroll") if self.chance(0.07) else "range"
        bounds = f"{start}, {size}" if start else f"{size}"
        if self.chance(varied):
            keyword = "range"
            outer = self.pick(*[index for index in self.scope.ints if index.text[0] == "i"] or [as_int(1)])
            step = self.number(self.pick(2, 3))
            bounds = self.pick(
                f"{size} - 1, {start - 1}, -1",
                f"{size} - 1, {start - 1}, -{step}",
                f"{start}, {size}, {step}",
                f"{start + 1}, {size}",
                f"{start}, {size} - 1",
                f"{outer + start}, {size}",
                f"{start}, min({outer} + 1, {size})",
            )
        with self.block(f"for {name} in {keyword}({bounds}):", trips=size.value):
            self.scope.ints.append(index := Int(name, start, high, size))
            yield index

    @contextmanager
    def nest(self, *sizes, shuffle=0.5):
        """Gives the loop variables in the order of `sizes`, whatever the order of the loops."""
        order = self.shuffled(range(len(sizes))) if self.chance(shuffle) else range(len(sizes))
        found = {}
        with ExitStack() as loops:
            for position in order:
                found[position] = loops.enter_context(self.loop(sizes[position], varied=0.02 + self.mischief / 2))
                self.spoil(0.3)
            yield [found[position] for position in range(len(sizes))]
            self.spoil()

    def spoil(self, weight=1.0):
        """Now and then, adds something that may make a transformation illegal."""
        if self.chance(self.mischief * weight):
            self.pick(self.assignment, self.assignment, self.carried, self.exit, self.index_write)()

    # Statements

    def statements(self, depth):
        for _ in range(self.pick(1, 1, 1, 2, 2, 3)):
            simple = [*[self.assignment] * 8, *[self.carried, self.temporary, self.slices] * 2]
            simple += [self.named_index, self.exit, self.index_write, self.view, self.scratch, self.procedure]
            simple += [self.flag, self.row_sum]
            compound = [*[self.for_loop] * (12 if self.scope.loops < 2 else 5), *[self.branch] * 3, self.while_loop]
            if depth and (self.chance(0.5) or not self.scope.loops):
                self.pick(*compound)(depth - 1)
            else:
                self.pick(*simple)()

    def for_loop(self, depth):
        affordable = [size for size in self.sizes if size.value * self.scope.iterations <= ITERATIONS]
        reuse = affordable and self.chance(0.5)
        size = self.pick(*affordable) if reuse else self.new_sizes(self.pick("tiny", "some", "wide", "wide"))[0]
        with self.loop(size, varied=0.25):
            self.statements(depth)

    def while_loop(self, depth):
        (size,) = self.new_sizes("some")
        name = self.named("w", "-1")
        with self.block(f"while {name} + 1 < {size}{f' and {self.condition()}' * self.chance(0.3)}:", size.value):
            self.line(f"{name} += 1")
            self.scope.ints.append(Int(name, 0, size.value - 1, size))
            self.statements(depth)

    def branch(self, depth):
        with self.block(f"if {self.condition()}:"):
            self.statements(depth)
        if self.chance(0.4):
            with self.block("else:"):
                self.statements(depth)

    def update(self, target, dtype, value, overwrite=0.1):
        """Any kind of accumulation, in any spelling."""
        forms = ["{0} += {1}"] * 9 + ["{0} -= {1}", "{0} = {0} + {1}", "{0} = {1} + {0}"]
        if not self.plain:
            forms += ["{0} = max({0}, {1})", "{0} = min({1}, {0})", "{0} = np.maximum({0}, {1})", "{0} = {1} - {0}"]
            forms += ["{0} *= {1}", "{0} = {0} * 0.5 + {1}"] if dtype[0] == "f" else ["{0} |= {1}", "{0} ^= {1}"]
            if self.chance(0.04):
                with self.block(f"if {value} > {target}:"):
                    return self.line(f"{target} = {value}")
        return self.line(("{0} = {1}" if self.chance(overwrite) else self.pick(*forms)).format(target, value))

    def assignment(self):
        kind = self.pick("f", "f", "i")
        self.update(*self.element(kind, writing=True), self.value(kind), overwrite=0.4)

    def flag(self):
        form = self.pick("{0} = True", "{0} = {1}", "{0} |= {1}", "{0} &= {1}", "{0} ^= {1}", "{0} = {0} or {1}")
        self.line(form.format(self.element("b", writing=True)[0], f"({self.condition()})"))

    def reduced(self, terms):
        """One of NumPy's reductions that add. `terms()` gives an array."""
        forms = ["np.sum({})", "{}.sum()", "np.sum({} * {})", "np.sum(({} - {}) ** 2)", "np.dot({}, {})"]
        form = self.pick(*forms, "np.mean({})", "np.var({})", "np.std({})", "np.linalg.norm({})")
        return form.format(*[terms() for _ in range(form.count("{}"))])

    def row_sum(self):
        (size,) = self.new_sizes(self.pick("some", "wide"))

        def row():
            array, leading = self._row("f", size)
            return array[[*leading, ":"]]

        self.update(*self.element("f", writing=True), self.reduced(row), overwrite=0.5)

    def temporary(self):
        dtype = self.dtype(kind := self.pick("f", "i"))
        self.scope.scalars.append((self.named("t", f"np.{dtype}({self.value(kind)})"), dtype))

    def named_index(self):
        index = self.any_index()
        self.scope.ints.append(Int(self.named("j", index), index.low, index.high, index.size))

    def carried(self):
        """Updates a scalar that outlives the iteration."""
        if not self.scope.scalars or self.chance(0.4):
            dtype, name = self.dtype(self.pick("f", "i")), self.name("s")
            weak = "0.0" if dtype[0] == "f" else "0"
            self.prologue.append(f"{name} = {weak if self.chance(0.2) else f'np.{dtype}(1)'}")
            self.results.append(name)
            self.scope.scalars.append((name, dtype))
            if self.chance(0.3):  # the value of the iteration before
                self.assignment()
        name, dtype = self.pick(*self.scope.scalars)
        self.update(name, dtype, self.value("f" if dtype[0] == "f" else "i", 1), overwrite=0.25)

    def exit(self):
        jumps = ("break", "continue", "continue") if self.scope.loops else ()
        with self.block(f"if {self.condition()}:"):
            self.line(self.pick(*jumps * 4, "return «results»", "return «results»", "raise ValueError('stop')"))

    def index_write(self):
        """Changes an index that the loop may use, to another that is in range."""
        if not (tables := [array for array in self.arrays if array.below]):
            return self.assignment()
        table = self.pick(*tables)
        table.written = True
        return self.line(f"{table[[*map(self.index_into, table.sizes)]]} = {self.any_index().atom} % {table.below}")

    def _row(self, kind, size=None):
        """An array, and indices for all its axes but the last, which has this size."""
        known = [a for a in self.visible_arrays() if a.kind == kind and a.sizes and not (a.below or a.total)]
        known = [a for a in known if size in (None, a.sizes[-1]) and a.sizes[-1].value * self.scope.iterations < 5000]
        if known and self.chance(0.6):
            array = self.pick(*known)
            return array, [self.index_into(size) for size in array.sizes[:-1]]
        leading = [self.any_index() for _ in range(self.pick(0, 1, 1))]
        return self.array([*self.sizes_for(leading), size or self.new_sizes("wide")[0]], self.dtype(kind)), leading

    def slices(self):
        target, leading = self._row(kind := self.pick("f", "f", "i"))
        target.written = True
        cuts = self.pick([":", ":", "::-1"], ["1:", ":-1"], ["::2", "::-2"], ["2:", "1:-1", ":-2"])
        rows = [self._row(kind, target.sizes[-1]) for _ in range(2)]
        one, other = (array[[*indices, self.pick(*cuts)]] for array, indices in rows)
        value = self.pick(one, f"{one} + {other}", f"{one} * {self.value(kind, 0)}", self.value(kind, 0))
        operator = self.pick("=", "+=") if kind == "f" or not self.mixed else "="
        self.line(f"{target[[*leading, self.pick(*cuts)]]} {operator} {value}")

    def view(self):
        base, leading = self._row(self.pick("f", "i"))
        base.written = True
        name = self.named("row", base[[*leading, self.pick(":", "::-1")]])
        if self.chance(0.3):
            other, leading = self._row(base.kind, base.sizes[-1])
            if other.dtype == base.dtype:
                other.written = True
                with self.block(f"if {self.condition()}:"):
                    self.line(f"{name} = {other[[*leading, ':']]}")
        self.scope.arrays.append(Array(name, base.dtype, base.sizes[-1:], "local", written=True))
        self.assignment()

    def scratch(self):
        array = Array(self.name("scratch"), self.dtype("f"), self.new_sizes("some"), "local", written=True)
        if self.chance(0.3):
            self.line(f"{array.name} = np.empty({array.shape}, np.{array.dtype})")
            with self.loop(array.sizes[0]) as index:
                self.line(f"{array[index]} = {self.value('f', 1)}")
        else:
            self.line(f"{array.name} = {self.allocation(array)}")
        self.scope.arrays.append(array)
        with self.loop(array.sizes[0], varied=0.2) as index:
            self.update(array[index], array.dtype, self.value("f", 1), overwrite=0.5)
        self.update(*self.element("f", writing=True), array[self.index_into(array.sizes[0])])

    def procedure(self):
        """Calls a helper that writes through a view."""
        target, leading = self._row("f")
        source, others = self._row("f", target.sizes[-1])
        target.written = True
        name = self.name("add_row")
        self.helpers.append(f"def {name}(to, row, k):\n    for i in range(len(to)):\n        to[i] += row[i] * k\n")
        self.line(f"{name}({target[[*leading, ':']]}, {source[[*others, ':']]}, {self.value('f', 0)})")
