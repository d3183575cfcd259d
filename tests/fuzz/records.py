"""Arrays of records."""

from dataclasses import dataclass

from tests.fuzz.picks import index_array, mask


@dataclass(frozen=True)
class Records:
    name: str
    size: object
    fields: tuple  # of (name, dtype)


def _records(w):
    if (known := w.held(Records)) and w.chance(0.8):
        return w.pick(*known)
    fields = tuple(
        w.shuffled([("x", w.dtype("f")), ("k", w.dtype("i")), ("y", w.dtype(w.any_kind())), ("tag", "int8")])
    )
    dtype = w.define("RECORD", f"{{}} = np.dtype({list(fields)}, align={w.chance(0.5)})\n")
    size = w.size_of(w.pick(1, 3, 5, 17))
    if w.chance(0.25):
        w.prologue.append(f"{(name := w.name('records'))} = np.zeros({size}, {dtype})")
        w.results.append(name)
    else:
        source = f"filled({w.random.randrange(1000)}, {dtype}, {size.value})"
        name = w.give("records", w.pick(source, f"laid_out({source}, {w.pick('backwards', 'spaced')!r})"))
    w.lasting.append(made := Records(name, size, fields))
    return made


def use_records(w):
    records = _records(w)
    name, size, (field, dtype) = records.name, records.size, w.pick(*records.fields)
    with w.loop(size, varied=0.2):
        here, there = (f"{name}[{w.index_into(size)}]" for _ in range(2))
        match w.pick("field", "field", "named", "copy", "swap", "tuple"):
            case "field":
                w.update(
                    w.pick(f"{here}[{field!r}]", f"{name}[{field!r}][{w.index_into(size)}]"), dtype, w.typed(dtype)
                )
            case "named":  # a view
                record = w.named("record", here)
                w.update(f"{there}[{field!r}]", dtype, w.typed(dtype))
                w.update(f"{record}[{field!r}]", dtype, w.typed(dtype))
                w.observe(f"{record}[{field!r}]", dtype)
            case "copy":
                w.line(f"{here} = {there}")
            case "swap":
                w.line(f"{here}, {there} = {there}, {here}{w.pick('', '.copy()')}")
            case "tuple":
                w.line(f"{here} = ({', '.join(w.typed(own, 0) for _, own in records.fields)})")
        w.body()


def use_whole(w):
    records = _records(w)
    name, size, (field, dtype) = records.name, records.size, w.pick(*records.fields[:3])
    match w.pick("column", "column", "shift", "picked", "scattered"):
        case "column" if field != "tag":
            w.touch(w.adopt("column", f"{name}[{field!r}]", dtype, [size.value]))
        case "picked":
            key = mask(w, [size]) if w.chance(0.5) else index_array(w, [w.size_of(3)], size)
            w.observe_array(f"{name}[{key}][{field!r}]", dtype)
        case "scattered":
            w.line(f"{name}[{index_array(w, [size], size)}] = {name}[::-1].copy()")
        case _:
            w.line(w.pick("{0}[1:] = {0}[:-1].copy()", "{0}[{1!r}] += 1", "{0}[::2][{1!r}] = 3").format(name, field))


def record_value(w, kind, depth):
    known = [(each, field) for each in w.held(Records) for field, dtype in each.fields if dtype[0] == kind]
    if not known:
        return None
    records, field = w.pick(*known)
    return f"{records.name}[{w.index_into(records.size)}][{field!r}]"


RECORDS = (use_records, use_whole)
