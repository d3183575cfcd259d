"""Subscripts with index arrays and masks."""

import numpy as np

SLICES = {":": np.s_[:], "::-1": np.s_[::-1], "1:": np.s_[1:], "::2": np.s_[::2], ":-1": np.s_[:-1]}
_CHANGE = "def {}(array, key):\n    array[0] += 1\n    key[:] = key[::-1].copy()\n    return array.ravel()[0]\n"


def _table(w, sizes, below):
    known = [a for a in w.arrays if a.below is below and a.sizes == sizes]
    if known and w.chance(0.5):
        return w.pick(*known)
    if w.chance(0.45):
        return w.array(sizes, w.pick("int64", "int64", "int32", "int16"), below=below, pattern="negative")
    return w.array(sizes, w.pick("int64", "int64", "int32", "uint16", "uint32", "uint64"), below=below)


def index_array(w, sizes, below):
    """An expression of this shape, whose elements index an axis of size `below`."""
    w.used.add("index arrays")
    match w.pick(*["table"] * 5, "reversed", "shifted", "row", "nested", "data", "listed", "counted"):
        case "reversed":
            return f"{_table(w, sizes, below).name}[::-1]"
        case "shifted":
            return f"(({_table(w, sizes, below).name} + {w.any_index().atom}) % {below})"
        case "row":
            return _table(w, [*w.sizes_for([row := w.any_index()]), *sizes], below)[row]
        case "nested":
            between = w.size_of(w.pick(2, 5))
            return _table(w, [between], below)[_table(w, sizes, between).name]
        case "data":
            return f"({w.array(sizes, w.dtype('i')).name} % {below})"
        case "listed" if len(sizes) == 1 and sizes[0].value < 5:
            items = (w.pick("0", "-1", f"{w.any_index().atom} % {below}") for _ in range(sizes[0].value))
            return f"[{', '.join(items)}]"
        case "counted" if len(sizes) == 1:
            forms = "(np.arange({0}) % {1} - {1})", "[k * 2 % {1} for k in range({0})]"
            return w.pick(*forms).format(sizes[0], below)
    return _table(w, sizes, below).name


def mask(w, sizes, depth=1):
    w.used.add("masks")
    if depth and w.chance(0.25):
        return w.pick("({} & {})", "({} | {})", "({} ^ ~{})").format(mask(w, sizes, 0), mask(w, sizes, 0))
    alike = [a for a in w.visible_arrays() if a.sizes == list(sizes) and a.kind in "fi"]
    if w.chance(0.35):
        return w.array(sizes, "bool").name + w.pick("", "", "[::-1]")
    array = w.pick(*alike) if alike and w.chance(0.8) else w.array(sizes, w.dtype(w.pick("f", "i")))
    name = array.name + w.pick("", "", "[::-1]")
    return f"({name} {w.pick('<', '>', '>=', '!=')} {w.pick('0', '1', '1', '99', w.value(array.kind, 0))})"


def _subscript(w, base, masked, assigned=False):
    """What goes between the brackets, and the shape that it gives. With a mask, only the rank of that is right."""
    rank, parts, axis = len(base.sizes), [], 0
    sure, common = w.random.randrange(rank), [w.size_of(w.pick(1, 2, 3, 5)) for _ in range(w.pick(1, 1, 1, 2))]
    if w.chance(0.3) and len(common) == 1:
        common = [base.sizes[sure]]
    while axis < rank:
        size, width = base.sizes[axis], 1
        if axis == sure and masked:
            width = w.pick(rank - axis, w.random.randrange(rank - axis) + 1)
            sizes = base.sizes[axis : axis + width]
            parts.append((mask(w, sizes), np.ones([size.value for size in sizes], bool)))
        elif axis == sure or w.chance(0.1 if masked else 0.3):
            one = w.size_of(1)
            sizes = [one] if masked else common if axis == sure else w.pick(common, common[-1:], [common[-1], one])
            sizes = sizes if len(common) == 1 or sizes[-1] is not one else [one]
            index = index_array(w, sizes, size)
            if assigned and len(sizes) > 1:  # or its layout decides which of NumPy's repeated stores comes last
                index = f"np.ascontiguousarray({index})"
            parts.append((index, np.zeros([size.value for size in sizes], int)))
        elif w.chance(0.35):
            parts.append((str(w.index_into(size)), 0))
        else:
            parts.append((cut := w.pick(":", ":", *SLICES), SLICES[cut]))
        axis += width
    if w.chance(0.3):  # it stands for the whole axes from here on, of which there may be none
        start = end = w.random.randrange(len(parts) + 1)
        while end < len(parts) and parts[end][0] == ":":
            end += 1
        parts[start:end] = [("...", ...)]
    elif parts[-1][0] == ":":
        parts.pop()
    if w.chance(0.2):
        parts.insert(w.random.randrange(len(parts) + 1), ("None", None))
    try:
        shape = np.zeros([size.value for size in base.sizes])[tuple(key for _, key in parts)].shape
    except IndexError:  # into an empty axis
        shape = (1,)
    return [text for text, _ in parts], shape


def _source(w, base, key, shape, masked):
    """Something to store in `base[key]`."""
    match w.pick("number", "number", "itself", "twin", "array", "array", "own elements"):
        case "itself":
            return w.pick("{0} + {0}", "{0}[::-1]").format(base[key])
        case "twin":
            return w.array(base.sizes, base.dtype)[key]
        case "array" if not masked:
            return w.array(map(w.size_of, shape[w.pick(0, 0, -1) :]), base.dtype).name
        case "own elements" if not masked and shape[-1] <= base.sizes[-1].value:
            return base[[*map(w.index_into, base.sizes[:-1]), f":{shape[-1]}"]]
    return w.typed(base.dtype)


def gather(w, masked=False):
    key, shape = _subscript(w, base := w.subject(), masked)
    match w.pick("seen", "seen", "fused", "named"):
        case "fused" if not masked:
            same = base.sizes == base.sizes[:1] and shape == (base.sizes[0].value,)
            target = base if same else w.array(map(w.size_of, shape), base.dtype, written=True)
            w.line(f"{target.name}[...] {w.pick('=', '+=')} {base[key]}{w.pick('', f' + {target.name}')}")
        case "named" if not masked and len(shape) <= 3:
            picked = w.adopt("picked", base[key] + ".copy()" * (len(shape) > 1), base.dtype, shape)
            w.touch(w.pick(picked, base))
            w.observe_array(picked.name, base.dtype)
        case _:
            source = w.pick("{0}", "{0}", "({0} + {0}[::-1])").format(base.name)
            w.observe_array(f"{source}[{', '.join(key)}]" + w.pick("", "", " * 2", ".T"), base.dtype)


def scatter(w, masked=False):
    key, shape = _subscript(w, base := w.subject(), masked, assigned=True)
    sign = w.pick("", "", "+", "+", "-", {"f": "*", "i": "^", "c": "+"}[base.kind])
    w.line(f"{base[key]} {sign}= {_source(w, base, key, shape, masked)}")


def apply_at(w, masked=False):
    key, shape = _subscript(w, base := w.subject(), masked)
    own = {"f": ["multiply"], "i": ["maximum", "minimum", "bitwise_xor", "multiply"], "c": []}[base.kind]
    name = w.pick("add", "add", "subtract", "negative", *own)
    source = "" if name == "negative" else f", {_source(w, base, key, shape, masked)}"
    if source and not masked and len(base.sizes) == 1 < len(shape):  # NumPy would read past the end of one row
        source = f", np.broadcast_to({source[2:]}, {tuple(shape)})"
    parts = ", ".join(repr(SLICES[part]) if part in SLICES else part for part in key)
    w.line(f"np.{name}.at({base.name}, ({parts}){source})")


def use_late(w, masked=False):
    """What was picked is a copy, whatever then happens to the array or to the indices."""
    base = w.subject(ranks=(1, 2))
    size, cut = base.sizes[0], w.pick(":", "::-1")
    key = w.named("key", f"np.array({mask(w, [size]) if masked else index_array(w, [size], size)})")
    name = w.define("changed", _CHANGE)
    forms = "{0}[{1}] + {2}({0}, {1})", "{0}[{1}] * 2 - {2}({0}[{3}], {1})"
    if w.chance(0.3):
        w.line(f"{base.name}[{key}] {w.pick('=', '+=')} {name}({base[cut]}, {key})")
    else:
        w.observe_array(w.pick(*forms).format(base.name, key, name, cut), base.dtype)


def permute_itself(w):
    """The indices change, between two uses or while they are in use."""
    size = w.size_of(w.pick(2, 5, 9))
    table = w.array([size], "int64", below=size, written=True).name
    forms = "{0}[:] = {0}[{0}]", "{0}[{0}] = np.arange({1})", "{0}[{0}] = {0}[::-1]", "{0}[{0}[::-1]] //= 2"
    w.line(w.pick(*forms).format(table, size))


def find(w):
    base = w.subject()
    holds, flat = mask(w, base.sizes), len(base.sizes) == 1
    match w.pick("nonzero", "nonzero", "flat", "rows", "loop"):
        case "nonzero":
            found = w.named("found", w.pick("np.nonzero({})", "np.where({})", "{}.nonzero()").format(holds))
            w.line(f"{base[found]} {w.pick('=', '+=')} {w.typed(base.dtype)}")
            w.observe_array(f"{found}[{w.pick(0, -1)}]", "int64")
        case "flat":
            found = f"np.flatnonzero({holds})"
            w.observe_array(*w.pick((found, "int64"), (f"{base.name}{'.ravel()' * (not flat)}[{found}]", base.dtype)))
        case "rows":
            w.observe_array(f"np.argwhere({w.pick(holds, base.name)})", "int64")
        case "loop":
            names = [w.name("j") for _ in base.sizes]
            source = w.pick(f"np.argwhere({holds})", f"zip(*np.nonzero({holds}))")
            with w.block(f"for {', '.join(names)}, in {source}:", trips=base.count):
                w.update(base[names], base.dtype, w.value(base.kind, 1))
                w.body()


def _masked(statement):
    return lambda w: statement(w, masked=True)


INDEX_ARRAYS = (gather, gather, gather, scatter, scatter, scatter, apply_at, apply_at, use_late, permute_itself)
MASKS = (*map(_masked, (gather, gather, scatter, scatter, scatter, apply_at, use_late)), find, find)
