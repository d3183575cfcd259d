"""Complex numbers and arrays.

NumPy may fuse the products in a complex product, so they are kept exact: one factor has only 0 and 1 in its parts, or
both come from tables of short numbers that nothing writes.
"""

from tests.fuzz.picks import SLICES

_UNITS = "1j", "(1 - 1j)", "(-1 + 1j)", "(-1 - 1j)"


def _table(w, shape):
    source = f"numbers({w.random.randrange(1000)}, {w.dtype('c')!r}, {shape})"
    return w.give("factors", w.pick(source, f"laid_out({source}, {w.pick('backwards', 'spaced')!r})"))


def _complex(w, depth):
    if depth and w.chance(0.6):
        forms = *["({0} + {1})", "({0} - {1})", "({0} * {2})"] * 2, "({2} * {0})", "-{0}", "np.conj({0})"
        form = w.pick(*forms, "{0}.conjugate()", "({0} + {3})", "({3} - {0})", "({0} * 0.5)", "({0} / 2)")
        parts = (lambda: _complex(w, depth - 1),) * 2 + (lambda: w.pick(*_UNITS), lambda: w.value(w.pick("f", "i"), 0))
        return form.format(*[part() if f"{{{k}}}" in form else "" for k, part in enumerate(parts)])
    match w.pick(*["element"] * 5, "number", "parts", "product", "chosen"):
        case "number":
            return w.number(w.pick(0.5 + 2j, 1j, 3 - 0.25j))
        case "parts":
            return f"complex({w.value('f', 0)}, {w.value(w.pick('f', 'i'), 0)})"
        case "product":
            return f"({_table(w, (5,))}[{w.any_index().atom} % 5] * {_table(w, (3,))}[{w.any_index().atom} % 3])"
        case "chosen":
            return f"({w.typed(dtype := w.dtype('c'), 0)} if {w.condition(0)} else {w.typed(dtype, 0)})"
    return w.element("c")[0]


def complex_value(w, kind, depth):
    if kind == "c":
        return _complex(w, depth)
    if kind == "i":
        return f"int({w.element('c')[0]} {w.pick('==', '!=')} {w.element('c')[0]})"
    return w.pick("({}).real", "({}).imag", "np.imag({})").format(_complex(w, min(depth, 1)))


def assign(w):
    w.update(*w.element("c", writing=True), w.value("c"), overwrite=0.4)


def sweep(w):
    array = w.subject("c")
    with w.nest(*array.sizes) as at:
        if w.chance(0.2):
            w.line(f"{array[at]} *= {w.pick(*_UNITS)}")
        w.update(array[at], array.dtype, w.value("c"), overwrite=0.4)


def accumulate(w):
    name = w.named("z", w.typed(dtype := w.dtype("c"), 0))
    with w.loop(w.new_sizes("wide")[0], varied=0.2):
        w.update(name, dtype, w.value("c", 1))
        w.body()
    w.keep(name) if w.is_outermost else w.observe(name, dtype)


def whole(w):
    array = w.subject("c")
    other = w.pick(array, w.array(array.sizes, w.dtype("c"))).name + w.pick("", "[::-1]")
    real, shape = w.array(array.sizes[-1:], w.dtype("f")).name, tuple(size.value for size in array.sizes)
    forms = "{0} + {1}", "{1} * {2}", "np.conj({1}) - {3}", "{3} + 1j * {0}.imag", "np.where({3} > 0, {0}, {1})"
    value = w.pick(*forms, "{1}.astype(np.complex64)").format(array.name, other, w.pick(*_UNITS), real)
    if w.chance(0.2):
        value = f"{_table(w, shape)} * {_table(w, shape[-1:])}"
    if w.chance(0.3):
        w.observe_array(value, array.dtype)
    else:
        w.line(f"{array.name}{w.pick('[...] =', '[:] +=', ' -=')} {value}")


def parts(w):
    """Views of one part, through which any statement about floats may write."""
    array, cut = w.subject("c"), w.pick(":", *SLICES)
    dtype, part = "float32" if array.dtype == "complex64" else "float64", w.pick("real", "imag")
    if w.chance(0.25):
        return w.line(f"{array.name}.{part} = {w.pick(f'{array.name}.imag[::-1] * 2', w.value('f', 1))}")
    rows, *others = (size.value for size in array.sizes)
    view = w.adopt("part", f"{array[cut]}.{part}", dtype, (len(range(rows)[SLICES[cut]]), *others))
    with w.nest(*view.sizes) as at:
        source = array[[w.index_into(size) for size in array.sizes]]
        return w.update(view[at], dtype, f"{source}.{w.pick('real', 'imag')} + {w.value('f', 0)}", overwrite=0.5)


COMPLEXES = (assign, assign, sweep, sweep, accumulate, whole, whole, parts)
