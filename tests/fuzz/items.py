"""The forms of what a container may hold. Each can write a new value, and make the outcome depend on one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    dtype: str  # all of a list's numbers have one type, or it would convert them

    @property
    def is_ordered(self):
        """A NaN has no place in an order, and Python finds one in a list by its identity."""
        return "int" in self.dtype

    def new(self, w):
        return w.typed(self.dtype)

    def use(self, w, text):
        w.observe(text, self.dtype)


@dataclass(frozen=True)
class Pair:
    first: object
    second: object

    @property
    def is_ordered(self):
        return self.first.is_ordered and self.second.is_ordered

    def new(self, w):
        return f"({self.first.new(w)}, {self.second.new(w)})"

    def use(self, w, text):
        names = w.name("v"), w.name("v")
        w.line(f"{', '.join(names)} = {text}")
        self.first.use(w, names[0])
        self.second.use(w, names[1])


@dataclass(frozen=True)
class Row:
    """An array of one axis, which may be a view."""

    dtype: str
    is_ordered = False

    def new(self, w):
        array = w.subject(self.dtype[0] if self.dtype[0] in "fc" else "i", ranks=(1, 2))
        row = array[[*map(w.index_into, array.sizes[:-1]), w.pick(":", ":", "::-1", "1:")]]
        if array.dtype != self.dtype:
            return f"{row}.astype(np.{self.dtype})"
        return w.pick(row, row, f"{row}.copy()", f"({row} * 2)", f"np.ones({w.any_index().atom} % 4, np.{self.dtype})")

    def use(self, w, text):
        name = w.named("row", text)
        if w.chance(0.5):
            w.line(f"{name}[{w.pick(':', ':1', '1::2')}] += {w.typed(self.dtype, 0)}")
        w.observe_array(name, self.dtype)


@dataclass(frozen=True)
class ListOf:
    item: object
    is_ordered = False

    def new(self, w):
        known = [each.name for each in w.held(Named) if each.form == self]
        if known and w.chance(0.4):
            return w.pick(*known)
        if w.chance(0.5):
            return f"[{', '.join(self.item.new(w) for _ in range(w.pick(1, 1, 2, 3)))}]"
        with w.counting(size := w.size_of(w.pick(0, 2, 3, 5, 11))) as i:
            return f"[{self.item.new(w)} for {i} in range({size}){f' if {w.condition(0)}' * w.chance(0.5)}]"

    def use(self, w, text):
        name = w.named("inner", text)
        if w.chance(0.5):
            with w.block(f"if len({name}) < 12:"):
                w.line(f"{name}.append({self.item.new(w)})")
        w.observe(f"len({name})", "int")
        with w.block(f"for {(item := w.name('v'))} in {name}[-3:]:", trips=3):
            self.item.use(w, item)


@dataclass(frozen=True)
class Named:
    """A variable that holds a list."""

    name: str
    form: ListOf


def any_number(w):
    kind = w.any_kind()
    return Number(w.pick(w.dtype(kind), w.dtype(kind), {"f": "float", "i": "int", "c": "complex"}[kind]))


def any_form(w, depth=1):
    match w.pick("number", "number", "number", "int", "int", "pair", "ints", "row", "list") if depth else "number":
        case "int":
            return Number("int")
        case "pair":
            return Pair(any_number(w), any_form(w, w.chance(0.3)))
        case "ints":
            return Pair(Number("int"), Number(w.dtype("i")))
        case "row":
            return Row(w.dtype(w.any_kind()))
        case "list":
            return ListOf(any_form(w, w.chance(0.2)))
    return any_number(w)
