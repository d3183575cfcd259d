"""Variables that are not always the same sort of thing: None at times, or widened by a loop."""

from contextlib import nullcontext

from tests.fuzz.items import Number, any_form

_UNLESS = "def {}(holds, value):\n    if holds:\n        return value\n"
_FIRST_ABOVE = """def {}(row, limit):
    for k in range(len(row)):
        if row[k] > limit:
            return k
    return None
"""


def _use(w, name, form):
    if w.chance(0.3):
        form.use(w, w.named("v", f"{form.new(w)} if {name} is None else {name}"))
    else:
        with nullcontext() if w.chance(0.04) else w.block(f"if {name} is not None:"):
            form.use(w, name)


def set_at_times(w):
    form, name = any_form(w), w.name("maybe")
    if w.chance(0.5):
        w.prologue.append(f"{name} = None")
        w.results.append(name)
    else:
        w.line(f"{name} = None")
    with w.loop(w.new_sizes("some")[0]) if w.chance(0.7) else nullcontext():
        if isinstance(form, Number) and form.dtype[0] != "c" and w.chance(0.5):
            with w.block(f"if {name} is None or {(new := w.named('v', form.new(w)))} > {name}:"):
                w.line(f"{name} = {new}")
        else:
            with w.block(f"if {w.condition()}:"):
                w.line(f"{name} = {form.new(w)}")
        if w.chance(0.3):
            with w.block(f"elif {w.condition()}:"):
                _use(w, name, form)
                w.line(f"{name} = None")
        w.body()
    _use(w, name, form)


def returned_at_times(w):
    if w.chance(0.5):
        form = any_form(w)
        call = f"{w.define('unless', _UNLESS)}({w.condition()}, {form.new(w)})"
    else:
        form, row = Number("int"), w.subject("f", ranks=(1,))
        call = f"{w.define('first_above', _FIRST_ABOVE)}({row.name}, {w.value('f', 0)})"
    _use(w, w.named("maybe", call), form)


def widen(w):
    """The first value is converted before the loop, which changes nothing if the loop would convert it first."""
    wide = w.pick("float32", "float64", "float64", *["complex128"] * ("complex numbers" in w.features))
    steps, size = w.size_of(w.pick(1, 2, 4)), w.size_of(w.pick(1, 3, 9))
    rows, out = w.array([steps, size], wide), w.array([size], wide, written=True)
    narrow = w.pick("int8", "int16", "float16" if wide == "float32" else "float32")
    is_number = w.chance(0.5)
    first = (
        w.pick("0", "0.0", "1.5")
        if is_number
        else w.pick(f"np.ones({size}, np.{narrow})", w.array([size], narrow).name)
    )
    name = w.named("total", first)
    with w.loop(steps, varied=0.2) as i:
        with w.block(f"if {w.condition()}:") if w.chance(0.2) else nullcontext():
            w.line(w.pick("{0} = {0} + {1}", "{0} = {1} - {0}", *["{0} += {1}"] * is_number).format(name, rows[i]))
        if w.chance(0.3):
            w.line(f"{out.name}[:] -= {name}")
    w.line(f"{out.name}[:] += {name}")


NONES = (set_at_times, set_at_times, returned_at_times)
WIDENINGS = (widen,)
