"""Programs that make a derivative work hard: floats and arrays, overwritten and rebound under any control flow."""

from contextlib import contextmanager

from tests.fuzz.draft import HEADER

# Each takes any finite numbers, and gives one of moderate size.
UNARY = (
    *(f"np.{name}({{}})" for name in ("sin", "cos", "tanh", "arctan", "arcsinh", "cbrt", "abs", "negative", "floor")),
    *(f"np.{name}(np.sin({{}}) / 2)" for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tan", "log1p")),
    *(f"np.{name}(np.sin({{}}) / 2)" for name in ("arcsin", "arccos", "arctanh")),
    *(f"np.{name}(2.5 + np.cos({{}}))" for name in ("log", "log2", "log10", "sqrt", "arccosh", "reciprocal")),
    *("math.erf({})", "math.erfc({})", "sigmoid({})", "np.float32({})", "math.lgamma(2.5 + np.cos({}))"),
    *("np.where({0} > 0.1, np.sqrt({0}), 0.5)", "np.clip({}, -0.5, 1)", "np.sin({}) ** 3", "math.modf({})[0]"),
)
BINARY = (
    *("({} + {})", "({} - {})", "({} * np.tanh({}))", "np.sin({} * {})", "({} / (2 + np.cos({})))"),
    *(f"{name}({{}}, {{}})" for name in ("min", "max", "np.minimum", "np.maximum", "np.fmin", "np.fmax")),
    *(f"np.{name}({{}}, {{}})" for name in ("hypot", "arctan2", "logaddexp", "copysign")),
    *("({} % (2 + np.cos({})))", "np.fmod({}, 2 + np.cos({}))", "(2 + np.cos({})) ** np.sin({})"),
    *("math.log(3 + np.cos({}), 4 + np.sin({}))", "blend({}, {})"),
)
HELPERS = """
def blend(x, y):
    if x > y:
        return np.float64(x * np.sin(y))
    for _ in range(2):
        x = np.tanh(np.float64(x) + y)
        if x > 0.9:
            return np.float64(y)
    return np.float64(x)


def smooth(u, w):
    u[0] *= np.cos(w)
    if w > 0.5:
        return u
    return np.tanh(u * w)
"""


class Tangle:
    def __init__(self, w):
        self.w, self.pick, self.chance = w, w.pick, w.chance
        self.lines, self.depth, self.loops = [], 1, 0
        self.rows, self.ints, self.scalars = ["a", "b", "c"], [], ["s", "t"]  # every row has n elements, or more
        self.rebinds = w.chance(0.5)

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def block(self, header, counter=None):
        outer = self.rows, self.ints, self.scalars, self.loops
        self.line(header)
        self.rows, self.scalars = [*self.rows], [*self.scalars]
        self.ints, self.loops, self.depth = (
            self.ints + [counter] * bool(counter),
            self.loops + bool(counter),
            self.depth + 1,
        )
        yield
        (self.rows, self.ints, self.scalars, self.loops), self.depth = outer, self.depth - 1

    def index(self):
        i = self.pick(*self.ints[-1:] * 3, *self.ints, "0", "n - 1")
        return self.pick(i, i, i, f"p[{i}]", f"p[{i}]", f"({i} + 1) % n")

    def element(self):
        return f"m[{self.index()}, {self.index()}]" if self.chance(0.2) else f"{self.pick(*self.rows)}[{self.index()}]"

    def value(self, depth=2):
        if not depth or self.chance(0.25):
            return self.pick(self.element(), self.element(), self.pick(*self.scalars), self.pick(*self.scalars, "0.7"))
        if self.chance(0.06):
            return self.pick("{}.sum()", "np.mean({})", "np.max({})", "np.prod(np.sin({}))", "np.sort({})[0]").format(
                self.pick(*self.rows)
            )
        if self.chance(0.1):
            return f"np.float64({self.value(depth - 1)} if {self.condition()} else {self.value(depth - 1)})"
        return self.pick(*UNARY, *BINARY, *BINARY).format(self.value(depth - 1), self.value(depth - 1))

    def condition(self):
        if self.chance(0.3):
            return f"({self.index()}) % 2 == {self.pick(0, 1)}"
        return f"{self.value(0)} {self.pick('<', '>')} {self.pick(self.value(0), '0.3', '-1')}"

    def statements(self, depth):
        for _ in range(self.pick(1, 2, 2, 3)):
            simple = [self.update, self.update, self.update, self.let, self.whole, self.scratch]
            simple += [self.rebind] * 2 * self.rebinds + [self.jump] * (self.loops > 0 or self.chance(0.3))
            compound = [self.branch] * 2 + [self.for_loop, self.for_loop, self.for_loop, self.while_loop] * (
                self.loops < 3
            )
            self.pick(*simple, *compound * (depth > 0) * (3 if self.depth == 1 else 1))(depth - 1)

    def update(self, _):
        place, value = self.element() if self.chance(0.65) else self.pick(*self.scalars), self.value()
        value = f"np.float64({value})"
        forms = "{0} = {1}", "{0} += {1}", "{0} += {1}", "{0} -= {1}", "{0} *= np.cos({1})", "{0} = max({0}, {1})"
        self.line(self.pick(*forms, "{0} = np.minimum({1}, {0})").format(place, value))

    def let(self, _):
        self.line(f"{(name := self.w.name('v'))} = np.float64({self.value()})")
        self.scalars.append(name)

    def whole(self, _):
        x, y = self.pick(*self.rows), self.pick(*self.rows)
        forms = (
            "{0}[:n] = np.sin({1}[:n] * {2})",
            "{0}[1:n] += {1}[: n - 1] * 0.5",
            "{0}[:] = {2}",
            "{0}[:n] = {1}[:n][::-1]",
        )
        self.line(self.pick(*forms).format(x, y, self.value(1)))

    def scratch(self, _):
        made = "np.zeros(n)", f"np.ones(n + {self.index()})", f"np.cos({self.pick(*self.rows)})", f"m[{self.index()}]"
        self.line(f"{(name := self.w.name('row'))} = {self.pick(*made, f'm[:, {self.index()}]')}")
        self.rows.append(name)

    def rebind(self, _):
        x, y = self.w.shuffled(self.rows)[:2]
        forms = "{0}, {1} = {1}, {0}", "{0} = np.sin({0}[:n] + {1}[:n])", "{0} = {1}[::-1]", "{0} = smooth({1}, {2})"
        self.line(self.pick(*forms, f"{{0}} = m[{self.index()}]").format(x, y, self.pick(*self.scalars)))

    def jump(self, _):
        with self.block(f"if {self.condition()}:"):
            self.line(self.pick(*["break", "break", "continue"] * (self.loops > 0), self.leave()))

    def leave(self):
        return f"return np.float64({self.value(1)}), {self.pick(*self.rows)}"

    def branch(self, depth):
        for header in (f"if {self.condition()}:", "else:")[: self.pick(1, 2)]:
            with self.block(header):
                self.statements(depth)

    def for_loop(self, depth):
        i, outer = self.w.name("i"), self.index()
        bounds = "n", "n", "n", "2", "1, n", f"{outer}", f"{outer}, n", "n - 1, -1, -1", "0, n, 2", "n - 1, 0, -step"
        with self.block(f"for {i} in range({self.pick(*bounds)}):", i):
            self.statements(depth)

    def while_loop(self, depth):
        self.line(f"{(i := self.w.name('i'))} = 0")
        with self.block(f"while {i} < n - 1 and ({i} == 0 or {self.condition()}):", i):
            self.line(f"{i} += 1")
            self.statements(depth)

    def text(self):
        for _ in range(self.pick(1, 2)):
            self.statements(self.pick(2, 3, 3))
        self.line(self.leave())
        return (
            f"""{HEADER}{HELPERS}

def arguments():
    r, n = np.random.default_rng({self.w.random.randrange(1000)}), {self.pick(2, 3, 4, 5, 5, 9)}
    return *r.normal(size=(2, n)), r.normal(size=(n, n)), r.integers(0, n, n), *r.normal(size=2), {self.pick(1, 2, 3)}


def kernel(a, b, m, p, s, t, step):
    n = len(p)
    c = np.zeros(n)
"""
            + "\n".join(self.lines)
            + "\n"
        )
